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

from dmhant.data.cascades import Cascades, offsets_of, spans
from dmhant.data.splits import Context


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
        """A copy of (R, C) scores with −∞ for the users who are already in."""
        return scores.scatter(1, self.table(), -torch.inf)


@dataclass(frozen=True, eq=False)
class Batch:
    """B cascades as P input positions. Position p has seen its cascade up to and including p.

    Attributes:
        cascades: The inputs as NumPy arrays, for work on the host.
        users, times, position, cascade: (P,); `cascade` numbers from 0 in this batch. Times are float64.
        offsets: (B + 1,) where each cascade starts.
        rows: (R,) the positions whose next user is scored, in order.
        targets: (R,) that user, or N for the end symbol.
        prefixes: Who is already in at each row.
        host_rows, host_targets: `rows` and `targets` as NumPy arrays.
        repeats: (B,) whether the published accounting has a repeated last user here: a certain miss,
            which carries no loss and is not among the rows.
        is_query: Whether these are prefixes from outside, which may be copies of remembered cascades, and
            which are taken to be happening now if they have no times.
    """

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
    repeats: np.ndarray
    is_query: bool = False

    @property
    def longest(self) -> int:
        return self.prefixes.longest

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


def batch_of(cascades: Cascades, context: Context | None = None, device: torch.device | str = "cpu") -> Batch:
    """A batch that scores every target of `cascades`, and the end symbol if `context` has one."""
    lengths = cascades.lengths
    repeated = ended = np.zeros(len(cascades), bool)
    if context is not None and context.end_symbol:
        repeated = (lengths < context.max_length) & context.repeat_last
        ended = lengths + repeated < context.max_length
    n_inputs = np.maximum(np.where(ended, lengths + repeated, lengths - 1), 1)
    real = np.repeat(lengths, n_inputs)
    position = spans(np.zeros_like(n_inputs), n_inputs)
    event = np.repeat(cascades.offsets[:-1], n_inputs) + np.minimum(position, real - 1)
    inputs = replace(
        cascades, offsets=offsets_of(n_inputs), users=cascades.users[event], times=cascades.times[event]
    )

    scored = (position + 1 < real) & (position + 1 >= cascades.first[inputs.owner])
    targets = cascades.users[np.minimum(event + 1, len(cascades.users) - 1)]
    if context is not None:
        last = inputs.offsets[1:][ended] - 1
        scored[last], targets[last] = True, context.n_users
    rows = np.flatnonzero(scored)
    return _on_device(inputs, rows, targets[rows], np.minimum(position + 1, real)[rows], repeated, device)


def query_batch(prefixes: Cascades, device: torch.device | str = "cpu", is_query: bool = True) -> Batch:
    """A batch with one row per cascade, after its last user. Its targets mean nothing."""
    rows = prefixes.offsets[1:] - 1
    batch = _on_device(
        prefixes, rows, np.zeros_like(rows), prefixes.lengths, np.zeros(len(rows), bool), device
    )
    return replace(batch, is_query=is_query)


def _on_device(
    inputs: Cascades, rows: np.ndarray, targets: np.ndarray, sizes: np.ndarray, repeats: np.ndarray,
    device: torch.device | str,
) -> Batch:  # fmt: skip
    put, starts = partial(torch.as_tensor, device=device), inputs.offsets[inputs.owner[rows]]
    users = put(inputs.users)
    return Batch(
        cascades=inputs,
        users=users,
        times=put(inputs.times),
        position=put(inputs.position),
        cascade=put(inputs.owner),
        offsets=put(inputs.offsets),
        rows=put(rows),
        targets=put(targets),
        prefixes=Prefixes(users, put(starts), put(starts + sizes), int(inputs.lengths.max())),
        host_rows=rows,
        host_targets=targets,
        repeats=repeats,
    )


def groups_of(cascades: Cascades, positions: int = 4096) -> list[np.ndarray]:
    """Consecutive cascades in groups of about `positions` events, for scoring."""
    return np.split(np.arange(len(cascades)), np.flatnonzero(np.diff(cascades.offsets[:-1] // positions)) + 1)
