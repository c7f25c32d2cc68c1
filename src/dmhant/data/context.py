"""The training context: all that a model is built from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from dmhant.data.cascades import Cascades
from dmhant.data.features import Features, rows_of
from dmhant.data.interactions import NO_INTERACTIONS, renumbered
from dmhant.data.memory import Memory
from dmhant.data.settings import Clock, SplitKind

WINDOW = 200  # A network's `max_length` where cascades are not cut.


def adjacency(edges: np.ndarray, n_users: int) -> sparse.csr_array:
    """(N, N), binary: row a marks the users whom a follows."""
    return sparse.csr_array((np.ones(edges.shape[1], np.float32), tuple(edges)), shape=(n_users, n_users))


@dataclass(frozen=True, eq=False)
class Context:
    """It holds no validation or test event.

    Attributes:
        n_users: N, the users whom training knows.
        edges: (2, F): `edges[0]` follows `edges[1]`. F is 0 without a graph.
        cascades: The training cascades, for graphs, counts and memories.
        clock: `none` when there are no times.
        max_length: Where cascades are cut. If they are `uncut`, how many latest events a network reads.
        end_symbol: Whether batches have the end symbol, class N, as a target.
        repeat_last: Whether the last user is repeated before it.
        known_only: Whether only known users are ranked, so that a user's very first event is a miss.
        graph_from_cascades: Whether the edges merely repeat who is in which training cascade.
        user_features: Named arrays with a row for each user.
        interactions: The repeated events and replies of the training period.
        day: Its length in the data's unit, on an absolute clock whose unit is known.
    """

    n_users: int
    edges: np.ndarray
    cascades: Cascades
    clock: Clock = "none"
    split: SplitKind = "random"
    max_length: int = WINDOW
    end_symbol: bool = False
    repeat_last: bool = False
    uncut: bool = False
    known_only: bool = False
    graph_from_cascades: bool = False
    user_features: Features = field(default_factory=dict)
    interactions: np.ndarray = field(default_factory=NO_INTERACTIONS.copy)
    day: float | None = None

    @property
    def n_classes(self) -> int:
        return self.n_users + self.end_symbol

    @cached_property
    def follows(self) -> sparse.csr_array:
        """(N, N), binary: row a marks the users whom a follows."""
        return adjacency(self.edges, self.n_users)

    @cached_property
    def friends(self) -> sparse.csr_array:
        """(N, N), binary and symmetric."""
        return self.follows.maximum(self.follows.T).tocsr()

    @cached_property
    def class_counts(self) -> np.ndarray:
        """How often each class is a training target."""
        targets = self.cascades.users[self.cascades.position > 0]
        counts = np.bincount(targets, minlength=self.n_classes)
        counts[self.n_users :] = self.endings(self.cascades)[1].sum()
        return counts

    def endings(self, cascades: Cascades) -> tuple[np.ndarray, np.ndarray]:
        """(M,) twice: whether the published accounting repeats the last user, and whether it adds the end."""
        room = np.inf if self.uncut else self.max_length
        over = ~cascades.censored & self.end_symbol
        repeated = over & (cascades.lengths < room) & self.repeat_last
        return repeated, over & (cascades.lengths + repeated < room)

    def among(self, numbers: np.ndarray) -> Context:
        """The context of some users alone, given (N,) their rising new `numbers`, and −1 for the others."""
        kept = self.cascades.where(numbers[self.cascades.users] >= 0)
        edges, users = numbers[self.edges], np.flatnonzero(numbers >= 0)
        return replace(
            self,
            n_users=len(users),
            edges=edges[:, (edges >= 0).all(axis=0)],
            cascades=replace(kept, users=numbers[kept.users]),
            user_features=rows_of(self.user_features, users),
            interactions=renumbered(self.interactions, numbers),
        )

    def memory(self, live: bool) -> Memory:
        """A memory of the training events."""
        return Memory(
            self.cascades, self.n_users, self.edges, self.clock, live, self.user_features, self.interactions
        )
