"""Cascades, packed end to end in flat arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dmhant.data.features import Features, joined, rows_of

UNKNOWN_USER = -1  # In a prefix from outside, stands for a user whom the run has never seen.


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
        users: (E,) int64 user numbers, or `UNKNOWN_USER`.
        times: (E,) float64; NaN where unknown.
        keys: (M,) int64, each cascade's number in its data set (−1 if it is in none). Parts of one
            cascade share their key, which is how a memory leaves a cascade out.
        first: (M,) int64, the position of the first target: 1, or more where earlier events are
            targets of an earlier period.
        censored: (M,) bool, whether the record stops before the cascade is known to have ended.
        event_features, item_features: Named arrays with a row for each event, and for each cascade.
    """

    offsets: np.ndarray
    users: np.ndarray
    times: np.ndarray
    keys: np.ndarray
    first: np.ndarray
    censored: np.ndarray
    event_features: Features = field(default_factory=dict)
    item_features: Features = field(default_factory=dict)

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
            np.zeros(count, bool),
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
    def is_target(self) -> np.ndarray:
        """(E,) bool."""
        return self.position >= self.first[self.owner]

    @property
    def target_counts(self) -> np.ndarray:
        return np.maximum(self.lengths - self.first, 0)

    @property
    def n_targets(self) -> int:
        return int(self.target_counts.sum())

    @cached_property
    def known_times(self) -> np.ndarray:
        """(E,) when each event is known to have happened: an untimed root, once the next event is."""
        return np.where(np.isnan(self.times), self.start_times()[self.owner], self.times)

    def arranged(self, index: np.ndarray, lengths: np.ndarray, events: np.ndarray) -> Cascades:
        """The cascades at `index`, made of so many of these events each."""
        return Cascades(
            offsets_of(lengths),
            self.users[events],
            self.times[events],
            self.keys[index],
            self.first[index],
            self.censored[index],
            rows_of(self.event_features, events),
            rows_of(self.item_features, index),
        )

    def take(self, index: np.ndarray, lengths: np.ndarray | None = None) -> Cascades:
        """The cascades at `index`, or only their first `lengths` events."""
        lengths = self.lengths[index] if lengths is None else lengths
        taken = self.arranged(index, lengths, spans(self.offsets[index], lengths))
        return replace(taken, censored=taken.censored | (lengths < self.lengths[index]))

    def where(self, kept: np.ndarray) -> Cascades:
        """Only the events at which `kept` is true, and the cascades that have any."""
        lengths = np.bincount(self.owner[kept], minlength=len(self))
        return self.arranged(np.flatnonzero(lengths), lengths[lengths > 0], np.flatnonzero(kept))

    def cut(self, max_length: int | None) -> Cascades:
        if max_length is None:
            return self
        return self.take(np.arange(len(self)), np.minimum(self.lengths, max_length))

    def pieces(self, size: int) -> Pieces:
        """Every target once, in runs of at most `size` consecutive ones."""
        counts = -(-self.target_counts // size)
        cascade = np.repeat(np.arange(len(self)), counts)
        start = self.first[cascade] + size * spans(np.zeros_like(counts), counts)
        return Pieces(self, cascade, start, np.minimum(start + size, self.lengths[cascade]))

    def __add__(self, other: Cascades) -> Cascades:
        names = ("users", "times", "keys", "first", "censored")
        return Cascades(
            np.concatenate([self.offsets, other.offsets[1:] + self.offsets[-1]]),
            **{name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names},
            event_features=joined(
                self.event_features, len(self.users), other.event_features, len(other.users)
            ),
            item_features=joined(self.item_features, len(self), other.item_features, len(other)),
        )

    def canonical_order(self) -> np.ndarray:
        """An order by first recorded time, then by content, so that a file's own order changes nothing."""
        starts = np.nan_to_num(self.start_times(), nan=np.inf)
        order = np.argsort(starts)
        same = starts[order[1:]] == starts[order[:-1]]
        tied = np.append(same, False) | np.insert(same, 0, False)
        index = np.sort(order[tied])
        rivals = self.take(index)
        order[tied] = index[np.lexsort((*rivals.hashes(), starts[index]))]
        return order

    def hashes(self) -> np.ndarray:
        """(2, M): a hash of each cascade's times, and one of its users."""
        stamps = np.nan_to_num(self.times + 0.0).view(np.int64)  # Adding 0 turns −0 into 0.
        return np.stack([self._hashes(stamps), self._hashes(self.users)])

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


@dataclass(frozen=True, eq=False)
class Pieces:
    """Runs of targets: piece k is positions `start[k]:stop[k]` of cascade `cascade[k]` of `source`.

    They let a sample or a training step hold part of a long cascade.
    """

    source: Cascades
    cascade: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def __len__(self) -> int:
        return len(self.cascade)

    @property
    def sizes(self) -> np.ndarray:
        return self.stop - self.start

    def thinned(self, targets: int | None) -> Pieces:
        """Evenly spaced pieces with about this many targets in all; with None, every one."""
        if targets is None or self.sizes.sum() <= targets:
            return self
        count = -(-len(self) * targets // self.sizes.sum())
        kept = np.arange(count) * len(self) // count
        return Pieces(self.source, self.cascade[kept], self.start[kept], self.stop[kept])

    def take(self, index: np.ndarray) -> Cascades:
        """Each of these pieces as a cascade, with all that precedes its targets."""
        return replace(self.source.take(self.cascade[index], self.stop[index]), first=self.start[index])
