"""Cascades as they stood at given moments, and what came after."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dmhant.data.batches import Batch, Device, groups_of, query_batch
from dmhant.data.cascades import Cascades, spans
from dmhant.data.memory import Memory

BATCH_EVENTS = 16_384


def sort_keys(groups: np.ndarray, times: np.ndarray) -> np.ndarray:
    """NumPy orders complex numbers by their real part first, so one search finds a time within a group."""
    keys = np.empty(np.broadcast_shapes(np.shape(groups), np.shape(times)), np.complex128)
    keys.real, keys.imag = groups, times
    return keys


@dataclass(frozen=True, eq=False)
class Moments:
    """R moments: cascade `index[r]` of `source` with its events up to and including the time `now[r]`.

    Attributes:
        end: The time at which the record of what came after stops.
    """

    source: Cascades
    index: np.ndarray
    now: np.ndarray
    end: float = np.inf

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray | slice) -> Moments:
        return replace(self, index=self.index[rows], now=self.now[rows])

    @cached_property
    def _keys(self) -> np.ndarray:
        return sort_keys(self.source.owner, np.nan_to_num(self.source.known_times, nan=-np.inf))

    def count_until(self, times: np.ndarray) -> np.ndarray:
        """For (R, …) times, how many users had joined by then."""
        index = self.index.reshape(-1, *[1] * (times.ndim - 1))
        return np.searchsorted(self._keys, sort_keys(index, times), "right") - self.source.offsets[index]

    @cached_property
    def roots(self) -> np.ndarray:
        """(R,) each one's first event in `source`."""
        return self.source.offsets[self.index]

    @cached_property
    def seen(self) -> np.ndarray:
        return self.count_until(self.now)

    @cached_property
    def ages(self) -> np.ndarray:
        return self.now - self.source.known_times[self.roots]

    def further(self, horizons: np.ndarray) -> np.ndarray:
        """(R, n) how many joined within (R, n) horizons; NaN where one passes the record's end."""
        until = self.now[:, None] + horizons
        return np.where(until <= self.end, self.count_until(until) - self.seen[:, None], np.nan)

    def joiners(self, horizon: float | np.ndarray) -> np.ndarray:
        """Who joined within the horizon, each as `row << 32 | user`."""
        counts = self.count_until(self.now + horizon) - self.seen
        return (
            np.repeat(np.arange(len(self)), counts) << 32
            | self.source.users[spans(self.roots + self.seen, counts)]
        )

    def waits(self, users: np.ndarray) -> np.ndarray:
        """(R, n): the time from now until each of these users joined; ∞ if they never did."""
        codes, wanted = self.source.owner << 32 | self.source.users, self.index[:, None] << 32 | users
        order = np.argsort(codes)
        events = order[np.searchsorted(codes, wanted, sorter=order).clip(max=len(codes) - 1)]
        return np.where(codes[events] == wanted, self.source.known_times[events] - self.now[:, None], np.inf)

    def batches(self, memory: Memory, device: Device) -> list[tuple[np.ndarray, Batch]]:
        """Groups of rows, each with the batch of their prefixes."""
        groups = groups_of(self.seen + 8, BATCH_EVENTS) if len(self) else []
        prefixes = (self.source.take(self.index[rows], self.seen[rows]) for rows in groups)
        return [
            (rows, replace(query_batch(taken, device, memory), now=self.now[rows]))
            for rows, taken in zip(groups, prefixes, strict=True)
        ]
