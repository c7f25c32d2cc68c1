"""Batches: cascades packed end to end, with no padding.

Letters used for shapes throughout the package: N users, C classes (N, and one more with the end symbol),
B cascades, P positions, R scored positions ("rows"), F edges, d the width.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from dmhant.data.cascades import Cascades, spans
from dmhant.data.context import Context
from dmhant.data.memory import Memory

Device = torch.device | str


@dataclass(frozen=True, eq=False)
class Prefixes:
    """The users who are already in, for each of R rows: `users[starts[r]:stops[r]]`, without repeats."""

    users: Tensor
    starts: Tensor
    stops: Tensor
    longest: int

    def __getitem__(self, rows: slice) -> Prefixes:
        return replace(self, starts=self.starts[rows], stops=self.stops[rows])

    def table(self) -> Tensor:
        """(R, longest) users, each row filled up with its last one."""
        steps = torch.arange(self.longest, device=self.users.device)
        return self.users[torch.minimum(self.starts[:, None] + steps, self.stops[:, None] - 1)]

    def mask(self, scores: Tensor) -> Tensor:
        """A copy of (R, C) scores with −∞ for the users who are already in, of those who have a column."""
        users, width = self.table(), scores.shape[1]
        spare = users.masked_fill((users < 0) | (users >= width), width)
        return torch.nn.functional.pad(scores, (0, 1)).scatter_(1, spare, -torch.inf)[:, :width]


@dataclass(frozen=True, eq=False)
class Batch:
    """B cascades as P input positions. Position p has seen its cascade up to and including p.

    Attributes:
        whole: The cascades with every event, their features, and whether they are censored. A loss may read
            all of it; a score may read only the events up to its own row.
        cascades: The inputs as NumPy arrays, for work on the host.
        users, times, position, cascade: (P,); `cascade` numbers from 0 in this batch. Times are float64.
        offsets: (B + 1,) where each cascade starts.
        rows: (R,) the positions whose next user is scored, in order.
        targets: (R,) that user, or the context's N for the end symbol.
        prefixes: Who is already in at each row.
        host_rows, host_targets: `rows` and `targets` as NumPy arrays.
        ends: (R,) bool, whether the target is the end symbol.
        memory: What a model with a memory counts from. In training it is None: the training events.
        n_candidates: (R,) only the first so many users are ranked at each row; None for all.
        is_query: Whether these are prefixes from outside, which are happening now if they have no times.
        now: (B,) for a forecast, the present of each prefix, which is no earlier than its last event.
    """

    whole: Cascades
    cascades: Cascades
    users: Tensor
    times: Tensor
    position: Tensor
    cascade: Tensor
    offsets: Tensor
    rows: Tensor
    targets: Tensor
    prefixes: Prefixes
    host_rows: np.ndarray
    host_targets: np.ndarray
    ends: np.ndarray
    memory: Memory | None = None
    n_candidates: np.ndarray | None = None
    is_query: bool = False
    now: np.ndarray | None = None

    @property
    def longest(self) -> int:
        return self.prefixes.longest

    @cached_property
    def event_features(self) -> dict[str, Tensor]:
        """Each as (P, …)."""
        return {name: self._put(array) for name, array in self.cascades.event_features.items()}

    @cached_property
    def item_features(self) -> dict[str, Tensor]:
        """Each as (B, …)."""
        return {name: self._put(array) for name, array in self.cascades.item_features.items()}

    def _put(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.users.device)

    def candidate_counts(self, n_users: int) -> np.ndarray:
        """(R,) `n_candidates`, given how many users there are in all."""
        return np.full(len(self.host_rows), n_users) if self.n_candidates is None else self.n_candidates

    def moments(self, memory: Memory) -> np.ndarray:
        """(P,) the present at each position: its time, or for an untimed query the memory's end."""
        times = self.cascades.times
        if self.now is not None:
            times = times.copy()
            times[self.host_rows] = self.now
            return times
        if not (self.is_query and memory.clock == "absolute"):
            return times
        untimed = np.isnan(times[self.cascades.offsets[1:] - 1])[self.cascades.owner]
        return np.where(untimed, np.nextafter(memory.end, np.inf), times)

    def only(self, kept: np.ndarray) -> Batch:
        """The same inputs, scored only at the rows at which `kept` is true."""
        index = self._put(np.flatnonzero(kept))
        return replace(
            self,
            rows=self.rows[index],
            targets=self.targets[index],
            prefixes=replace(
                self.prefixes, starts=self.prefixes.starts[index], stops=self.prefixes.stops[index]
            ),
            host_rows=self.host_rows[kept],
            host_targets=self.host_targets[kept],
            ends=self.ends[kept],
            n_candidates=None if self.n_candidates is None else self.n_candidates[kept],
        )

    @cached_property
    def slot(self) -> Tensor:
        """(P,) each position's place in a flattened (B, longest) grid."""
        return self.cascade * self.longest + self.position

    def pad(self, x: Tensor) -> Tensor:
        """(P, …) to (B, longest, …), with zeros after each cascade's end."""
        grid = x.new_zeros(len(self.cascades) * self.longest, *x.shape[1:])
        return grid.index_copy(0, self.slot, x).unflatten(0, (len(self.cascades), self.longest))

    def unpad(self, x: Tensor) -> Tensor:
        """(B, longest, …) to (P, …)."""
        return x.flatten(0, 1).index_select(0, self.slot)


def batch_of(cascades: Cascades, context: Context | None = None, device: Device = "cpu") -> Batch:
    """A batch that scores every target of `cascades`, and the end symbol if `context` has one."""
    repeated, ended = context.endings(cascades) if context else np.zeros((2, len(cascades)), bool)
    n_inputs = np.maximum(np.where(ended, cascades.lengths + repeated, cascades.lengths - 1), 1)
    length, position = np.repeat(cascades.lengths, n_inputs), spans(np.zeros_like(n_inputs), n_inputs)
    event = np.repeat(cascades.offsets[:-1], n_inputs) + np.minimum(position, length - 1)
    inputs = cascades.arranged(np.arange(len(cascades)), n_inputs, event)

    ends = np.zeros(len(event), bool)
    ends[inputs.offsets[1:][ended] - 1] = True
    rows = np.flatnonzero(ends | (position + 1 < length) & (position + 1 >= cascades.first[inputs.owner]))
    following = cascades.users[np.minimum(event[rows] + 1, len(cascades.users) - 1)]
    targets = np.where(ends[rows], context.n_users if context else 0, following)
    return _batch(cascades, inputs, rows, targets, ends[rows], device, np.minimum(position + 1, length)[rows])


def query_batch(prefixes: Cascades, device: Device = "cpu", memory: Memory | None = None) -> Batch:
    """A batch with one row per cascade, after its last user. Its targets mean nothing."""
    rows = prefixes.offsets[1:] - 1
    batch = _batch(prefixes, prefixes, rows, np.zeros_like(rows), np.zeros(len(rows), bool), device)
    return replace(batch, memory=memory, is_query=True)


def network_view(
    batch: Batch, context: Context, users: np.ndarray | None = None
) -> tuple[Batch | None, np.ndarray]:
    """The batch as a model with weights per user can read it, and (R,) which of its rows stands for each.

    Users whom training did not know are left out of the prefixes; a row that has no other is −1. Of an uncut
    cascade only the latest events are read: at most `max_length` − 1, and at least half as many.
    `users` are the inputs' users in the context's numbers, if those differ from the batch's.
    """
    inputs, rows = batch.cascades if users is None else replace(batch.cascades, users=users), batch.host_rows
    known = (inputs.users >= 0) & (inputs.users < context.n_users)
    window = context.max_length - 1 if context.uncut else batch.longest
    if users is None and known.all() and batch.longest <= window:
        return batch, np.arange(len(rows))
    count = np.concatenate([[0], np.cumsum(known)])
    starts, stops = count[inputs.offsets[inputs.owner[rows]]], count[rows + 1]  # Among the known events
    readable, stride = np.flatnonzero(stops > starts), max(window // 2, 1)
    source = np.full(len(rows), -1)
    if not len(readable):
        return None, source
    starts, stops = starts[readable], stops[readable]
    starts = starts + -(-np.maximum(stops - starts - window, 0) // stride) * stride
    opens = np.flatnonzero(np.diff(starts, prepend=-1))  # The rows at which a new window begins
    lengths = np.maximum.reduceat(stops, opens) - starts[opens]
    events = np.flatnonzero(known)[spans(starts[opens], lengths)]
    windows = inputs.arranged(inputs.owner[rows[readable[opens]]], lengths, events)
    places = windows.offsets[np.searchsorted(starts[opens], starts)] + stops - starts - 1
    places, first, source[readable] = np.unique(places, return_index=True, return_inverse=True)
    targets, ends = batch.host_targets[readable[first]], batch.ends[readable[first]]
    view = _batch(batch.whole, windows, places, targets, ends, batch.users.device)
    return replace(view, is_query=batch.is_query), source


def _batch(
    whole: Cascades,
    inputs: Cascades,
    rows: np.ndarray,
    targets: np.ndarray,
    ends: np.ndarray,
    device: Device,
    prefix_sizes: np.ndarray | None = None,
) -> Batch:
    put, starts = partial(torch.as_tensor, device=device), inputs.offsets[inputs.owner[rows]]
    users, stops = put(inputs.users), rows + 1 if prefix_sizes is None else starts + prefix_sizes
    return Batch(
        whole=whole,
        cascades=inputs,
        users=users,
        times=put(inputs.times),
        position=put(inputs.position),
        cascade=put(inputs.owner),
        offsets=put(inputs.offsets),
        rows=put(rows),
        targets=put(targets),
        prefixes=Prefixes(users, put(starts), put(stops), int(inputs.lengths.max())),
        host_rows=rows,
        host_targets=targets,
        ends=ends,
    )


def groups_of(sizes: np.ndarray, total: float = 4096) -> list[np.ndarray]:
    """The numbers of consecutive items, in groups whose sizes add up to about `total`."""
    before = np.cumsum(sizes) - sizes
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(before // total)) + 1)
