"""Telling a graph that was made from the cascades, and so holds their answers, from one of friendships."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from dmhant.data.cascades import Cascades

NEARLY_ALL = 0.95
FEWEST_EDGES, SAMPLE = 30, 20_000  # By which a graph is judged
# Active friends share cascades too, but then about as many pairs share none as share just one.
NONE_PER_ONE = 0.1

# Whether the cascades relate the two ends of each edge, in either direction
Relation = Callable[[np.ndarray, Cascades], np.ndarray]


def _among(edges: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    pairs = np.minimum(first, second) << 32 | np.maximum(first, second)
    return np.isin(edges.min(0) << 32 | edges.max(0), pairs)


def _consecutive(edges: np.ndarray, cascades: Cascades) -> np.ndarray:
    later = np.flatnonzero(cascades.position > 0)
    return _among(edges, cascades.users[later - 1], cascades.users[later])


def _root_and_member(edges: np.ndarray, cascades: Cascades) -> np.ndarray:
    return _among(edges, cascades.users[cascades.offsets[cascades.owner]], cascades.users)


def _share_a_cascade(edges: np.ndarray, cascades: Cascades) -> np.ndarray:
    return _cascades_shared(edges, cascades) > 0


def _cascades_shared(edges: np.ndarray, cascades: Cascades) -> np.ndarray:
    shape = max(edges.max(), cascades.users.max()) + 1, len(cascades)
    joined = sparse.csr_array((np.ones(len(cascades.users), bool), (cascades.users, cascades.owner)), shape)
    chunks = np.array_split(edges, edges.shape[1] // 100_000 + 1, axis=1)
    return np.concatenate([np.diff(joined[a].multiply(joined[b]).tocsr().indptr) for a, b in chunks])


def relation_behind(edges: np.ndarray, cascades: Cascades) -> Relation | None:
    """The narrowest relation among the cascades' users that accounts for nearly every edge, if any does."""
    if edges.shape[1] < FEWEST_EDGES:
        return None
    sample = edges[:, :: edges.shape[1] // SAMPLE + 1]
    none, one = np.bincount(_cascades_shared(sample, cascades), minlength=2)[:2]
    if none > (1 - NEARLY_ALL) * sample.shape[1] or none > NONE_PER_ONE * one:
        return None
    narrower = (_consecutive, _root_and_member)
    return next((r for r in narrower if r(sample, cascades).mean() >= NEARLY_ALL), _share_a_cascade)
