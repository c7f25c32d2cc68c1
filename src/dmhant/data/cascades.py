"""Cascades, packed end to end in flat arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of several runs starts when they are laid end to end, and then their total."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges `start … start + length − 1`, end to end."""
    offsets = offsets_of(lengths)
    index = np.repeat(starts - offsets[:-1], lengths)
    index += np.arange(offsets[-1], dtype=np.int32 if offsets[-1] < 2**31 else np.int64)
    return index


@dataclass(frozen=True, eq=False)
class Cascades:
    """M non-empty cascades with E events in all. Cascade m is events `offsets[m]:offsets[m + 1]`, in order.

    Attributes:
        offsets: (M + 1,) int64.
        users: (E,) int64 user numbers.
        times: (E,) float64; NaN where unknown.
        keys: (M,) int64, each cascade's number in its data set (−1 if it is in none). Parts of one
            cascade share their key, which is how a memory leaves a cascade out.
        first: (M,) int64, the position of the first target: 1, or more where earlier events are
            targets of an earlier period.
    """

    offsets: np.ndarray
    users: np.ndarray
    times: np.ndarray
    keys: np.ndarray
    first: np.ndarray

    @classmethod
    def packed(cls, lengths: np.ndarray, users: np.ndarray, times: np.ndarray) -> Cascades:
        """Cascades numbered from 0, with every user after the root as a target."""
        count = len(lengths)
        return cls(
            offsets_of(lengths),
            np.asarray(users, np.int64),
            np.asarray(times, np.float64),
            np.arange(count),
            np.ones(count, np.int64),
        )

    @classmethod
    def of(cls, users: Sequence[Any], times: Sequence[Any] | None = None) -> Cascades:
        """From a list of user numbers per cascade, and perhaps a list of times per cascade."""
        flat = np.concatenate(users)
        stamps = np.full(len(flat), np.nan) if times is None else np.concatenate(times)
        return cls.packed(np.array([len(cascade) for cascade in users]), flat, stamps)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> np.ndarray:
        """The users of one cascade."""
        return self.users[self.offsets[index] : self.offsets[index + 1]]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def owner(self) -> np.ndarray:
        """(E,) the cascade of each event."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def position(self) -> np.ndarray:
        """(E,) each event's place in its cascade; the root's is 0."""
        return np.arange(len(self.users)) - self.offsets[self.owner]

    @property
    def n_targets(self) -> int:
        return int(np.maximum(self.lengths - self.first, 0).sum())

    def take(self, index: np.ndarray, lengths: np.ndarray | None = None) -> Cascades:
        """The cascades at `index`, or only their first `lengths` events."""
        lengths = self.lengths[index] if lengths is None else lengths
        events = spans(self.offsets[index], lengths)
        return Cascades(
            offsets_of(lengths), self.users[events], self.times[events], self.keys[index], self.first[index]
        )

    def cut(self, max_length: int) -> Cascades:
        return self.take(np.arange(len(self)), np.minimum(self.lengths, max_length))

    def thinned(self, targets: int | None) -> Cascades:
        """Evenly spaced cascades with about this many targets in all; with None, every one."""
        if targets is None or self.n_targets <= targets:
            return self
        scored = np.flatnonzero(self.lengths > self.first)
        count = -(-len(scored) * targets // self.n_targets)
        return self.take(scored[np.arange(count) * len(scored) // count])

    def __add__(self, other: Cascades) -> Cascades:
        return Cascades(
            np.concatenate([self.offsets, other.offsets[1:] + self.offsets[-1]]),
            *(
                np.concatenate([getattr(self, f), getattr(other, f)])
                for f in ("users", "times", "keys", "first")
            ),
        )

    def canonical_order(self) -> np.ndarray:
        """An order by first recorded time, then by content, so that a file's own order changes nothing."""
        starts = np.nan_to_num(self.start_times(), nan=np.inf)
        order = np.argsort(starts)
        same = starts[order[1:]] == starts[order[:-1]]
        tied = np.append(same, False) | np.insert(same, 0, False)
        index = np.sort(order[tied])
        rivals = self.take(index)
        stamps = np.nan_to_num(rivals.times + 0.0).view(np.int64)  # Adding 0 turns −0 into 0.
        order[tied] = index[np.lexsort((rivals._hashes(stamps), rivals._hashes(rivals.users), starts[index]))]
        return order

    def _hashes(self, values: np.ndarray) -> np.ndarray:
        """(M,) a hash of each cascade's sequence of integers."""
        mixed = (values.astype(np.int64) * 1_000_003 + self.position + 1).view(np.uint64)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
        mixed *= np.uint64(0xBF58476D1CE4E5B9)
        return np.add.reduceat(mixed, self.offsets[:-1])

    def start_times(self) -> np.ndarray:
        """(M,) each cascade's first recorded time; NaN if it has none."""
        return np.fmin.reduceat(self.times, self.offsets[:-1])
