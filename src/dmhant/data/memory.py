"""Remembered cascades, indexed by user, and the rule for which of them a query must not see."""

from functools import cached_property

import numpy as np
from scipy import sparse

from dmhant.data.cascades import Cascades, offsets_of, spans


def _prefix_hashes(cascades: Cascades) -> np.ndarray:
    """(E,) for each event, a 64-bit hash of its cascade's users up to it."""
    x = ((cascades.users << 32) + cascades.position + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(x ^ (x >> np.uint64(29)))])
    return running[1:] - running[cascades.offsets[cascades.owner]]


def _matches(order: np.ndarray, keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All pairs (i, j) where `wanted[i]` is item j's key, given the items' `order` and sorted `keys`."""
    starts = np.searchsorted(keys, wanted)
    counts = np.searchsorted(keys, wanted, side="right") - starts
    return np.repeat(np.arange(len(wanted)), counts), order[spans(starts, counts)]


class Memory:
    def __init__(self, cascades: Cascades, n_users: int) -> None:
        self.cascades, self.n_users = cascades, n_users
        self.by_user = np.argsort(cascades.users, kind="stable")  # Events, user by user.
        self.user_offsets = offsets_of(np.bincount(cascades.users, minlength=n_users))
        order = np.argsort(cascades.keys)
        self._by_key = order, cascades.keys[order]

    @cached_property
    def members(self) -> sparse.csr_array:
        """(M, N), binary."""
        cascades = self.cascades
        ones = np.ones(len(cascades.users), np.float32)
        return sparse.csr_array((ones, cascades.users, cascades.offsets), (len(cascades), self.n_users))

    @cached_property
    def _by_prefix(self) -> tuple[np.ndarray, np.ndarray]:
        hashes = _prefix_hashes(self.cascades)
        order = np.argsort(hashes)
        return order, hashes[order]

    def events_of(self, user: int) -> np.ndarray:
        return self.by_user[self.user_offsets[user] : self.user_offsets[user + 1]]

    def hidden(self, queries: Cascades, by_prefix: bool) -> sparse.csr_array:
        """(B, M), binary: the remembered cascades that would give each query's own future away.

        They are the one with the query's key and, if `by_prefix`, any that begins with all of its two or
        more users.
        """
        query, cascade = _matches(*self._by_key, queries.keys)
        if by_prefix:
            long = np.flatnonzero(queries.lengths > 1)
            which, event = _matches(*self._by_prefix, _prefix_hashes(queries)[queries.offsets[1:] - 1][long])
            query, cascade = np.append(query, long[which]), np.append(cascade, self.cascades.owner[event])
        return sparse.csr_array(
            (np.ones(len(query), bool), (query, cascade)), (len(queries), len(self.cascades))
        )
