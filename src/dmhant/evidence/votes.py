"""The neighbour vote's kernel: past cascades that are like the prefix vote for their members."""

from typing import Any

import numpy as np
from numba import prange

from dmhant.evidence.cursor import events_read
from dmhant.evidence.index import EventIndex
from dmhant.evidence.queries import Queries
from dmhant.ops.kernels.jit import first_from, kernel, share


@kernel
def neighbour_votes(
    parts: int, index: EventIndex, queries: Queries, first: int, decay: float, power: float, out: Any
) -> None:
    """Write each user's votes in `out`, which has a row for each of the queries' from `first` on."""
    n_cascades = len(index.cascade_starts) - 1
    for part in prange(parts):
        similarity, touched = np.zeros(n_cascades), np.empty(n_cascades, np.int64)
        for k in range(*share(len(out), part, parts)):
            position, votes, n_touched = queries.rows[first + k], out[k], 0
            votes[:] = 0
            root, hidden = (
                queries.offsets[queries.cascade[position]],
                queries.hidden[queries.cascade[position]],
            )
            for joined in range(max(root, position - queries.window), position + 1):
                if queries.users[joined] < 0:
                    continue
                start, stop, before, after = events_read(index, queries, queries.users[joined], position)
                popularity = before + after
                for event in range(start, stop):
                    popularity += index.events[event].cascade != hidden
                weight = decay ** (position - joined) / np.sqrt(popularity + 1)
                for event in range(start, stop if weight > 0 else start):
                    cascade = index.events[event].cascade
                    if cascade != hidden:
                        if similarity[cascade] == 0:
                            touched[n_touched], n_touched = cascade, n_touched + 1
                        similarity[cascade] += weight
            for cascade in touched[:n_touched]:
                start, stop = index.cascade_starts[cascade], index.cascade_starts[cascade + 1]
                stop = first_from(index.member_known_at, start, stop, queries.cutoff[position])
                vote, similarity[cascade] = similarity[cascade] ** power / (stop - start), 0
                for event in range(np.uint64(start), np.uint64(stop)):
                    votes[np.uint32(index.members[event])] += vote
