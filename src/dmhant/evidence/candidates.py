"""The kernels that gather evidence: for drawn candidates in training, and for given ones in ranking."""

from typing import Any

import numpy as np
from numba import prange

from dmhant.evidence.kinds import Tables
from dmhant.evidence.records import Events, Queries, Ties, Walk
from dmhant.evidence.walk import (
    RECENT,
    START,
    TOUCHED,
    K,
    S,
    W,
    advance,
    begin,
    compress,
    describe,
    part_of,
)
from dmhant.ops.kernels.jit import compiled, inlined, kernel

# Candidates are drawn uniformly, by popularity, by two kinds of similarity, among friends, and among the
# latest WINDOW events. `bounds[k]:bounds[k + 1]` are the columns of source k; column 0 is the target.
UNIFORM, POPULAR, SIMILAR, VERY_SIMILAR, FRIENDLY, LATEST = range(6)
WINDOW = 512


@compiled
def _describe_range(
    tables: Tables, events: Events, ties: Ties, queries: Queries, walk: Walk, users: Any, out: Any
) -> None:
    for k in range(len(users)):
        describe(tables, events, ties, queries, walk, users[k], out, k * K)
        compress(tables, out, k * K)


@kernel
def describe_users(
    parts: int, tables: Tables, events: Events, ties: Ties, queries: Queries, walk: Walk, users: Any, out: Any
) -> None:
    """(users, K) evidence at the place that `walk` has reached."""
    for part in prange(parts):
        for first in range(64 * np.int64(part), len(users), 64 * parts):
            _describe_range(
                tables, events, ties, queries, walk, users[first : first + 64], out[first : first + 64]
            )


@inlined
def _pick(start: int, stop: int, draw: float) -> int:
    return start + min(int(draw * (stop - start)), stop - start - 1)


@compiled
def draw(
    events: Events,
    ties: Ties,
    queries: Queries,
    walk: Walk,
    position: int,
    bounds: Any,
    draws: Any,
    users: Any,
) -> None:
    """Fill `users[1:]`; −1 where a source has nobody to give."""
    touched, latest = walk.counters[TOUCHED], walk.counters[RECENT]
    running = np.zeros(touched + 1)
    users[1:] = -1
    for source in range(len(bounds) - 1):
        if source in (SIMILAR, VERY_SIMILAR):
            for slot in range(touched):
                running[slot + 1] = running[slot] + walk.value[slot, source - SIMILAR] * walk.length[slot]
        for k in range(bounds[source], bounds[source + 1]):
            first, second = draws[k, 0], draws[k, 1]
            if source == UNIFORM:
                users[k] = _pick(0, len(walk.stamp), first)
            elif source == POPULAR:
                users[k] = events.members[_pick(0, len(events.members), first)]
            elif source == LATEST and _pick(latest - WINDOW, latest, first) >= 0:
                users[k] = events.timeline_user[_pick(latest - WINDOW, latest, first)]
            elif source == FRIENDLY:
                user = queries.users[_pick(walk.counters[START], position + 1, first)]
                if ties.starts[user + 1] > ties.starts[user]:
                    users[k] = ties.friend[_pick(ties.starts[user], ties.starts[user + 1], second)]
            elif source != LATEST:
                slot = np.searchsorted(running, first * (running[-1] + 1e-6), side="right") - 1
                if slot < touched:
                    start = events.offsets[walk.touched[slot]]
                    users[k] = events.members[_pick(start, start + walk.length[slot], second)]


@compiled
def _sample_cascade(
    tables: Tables, events: Events, ties: Ties, queries: Queries, walk: Walk, cascade: int, rows: Any,
    bounds: Any, draws: Any, users: Any, evidence: Any, corrections: Any, row_facts: Any,
) -> None:  # fmt: skip
    n_users, start, shares = len(walk.stamp), queries.offsets[cascade], np.diff(bounds)
    begin(queries, walk, cascade)
    joined = np.full(n_users, len(queries.users), np.int32)
    for position in range(queries.offsets[cascade + 1] - 1, start - 1, -1):
        joined[queries.users[position]] = position
    for row in range(np.searchsorted(rows, start), np.searchsorted(rows, queries.offsets[cascade + 1])):
        position, out = rows[row], evidence[row]
        advance(tables, events, ties, queries, walk, position)
        row_facts[row] = walk.row
        draw(events, ties, queries, walk, position, bounds, draws[row], users[row])
        for k, user in enumerate(users[row]):
            if not 0 <= user < n_users or joined[user] <= position:
                users[row, k], out[k], corrections[row, k] = 0, 0, -1e9
                continue
            describe(tables, events, ties, queries, walk, user, out, k * K)
            expected = shares[UNIFORM] / n_users + shares[FRIENDLY] * out[k, S + W] / (position - start + 1)
            expected += (shares[SIMILAR] * out[k, 0] + shares[VERY_SIMILAR] * out[k, 1]) / n_users
            for event in range(events.starts[user], events.starts[user + 1]):
                is_latest = 0 < walk.counters[RECENT] - events.rank[event] <= WINDOW
                expected += shares[POPULAR] / len(events.members) + shares[LATEST] / WINDOW * is_latest
            corrections[row, k] = -np.log(expected)
            compress(tables, out, k * K)


@kernel
def sample(
    parts: int, tables: Tables, events: Events, ties: Ties, queries: Queries, walks: Walk, owners: Any,
    rows: Any, bounds: Any, draws: Any, users: Any, evidence: Any, corrections: Any, row_facts: Any,
) -> None:  # fmt: skip
    """For each row, draw candidates beside the target in `users[:, 0]`, and give their evidence.

    A correction is minus the log of how often a user is expected to be drawn. Thread `owners[b]` takes
    cascade b.
    """
    for part in prange(parts):
        for cascade in range(len(owners)):
            if owners[cascade] == part:
                _sample_cascade(
                    tables, events, ties, queries, part_of(walks, part), cascade, rows, bounds, draws, users,
                    evidence, corrections, row_facts,
                )  # fmt: skip
