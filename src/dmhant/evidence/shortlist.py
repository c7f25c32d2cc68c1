"""Ranking's first stage: a rough chance for users within reach, which picks whose features are read.

A systematic sample of the others stands for all of them, so that probabilities still add up rightly. The work
for a row is bounded by the shortlist's size, whatever the number of users.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from dmhant.evidence.content import N_ALIKE
from dmhant.evidence.cursor import (
    HIDDEN,
    Cursor,
    advance,
    is_in_prefix,
    new_cursor,
    shares_of_work,
)
from dmhant.evidence.describe import describe
from dmhant.evidence.features import COLUMN
from dmhant.evidence.index import Details, EventIndex, FriendIndex
from dmhant.evidence.queries import Queries
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.ops.kernels.jit import compiled, first_from, inlined, kernel
from dmhant.ops.kernels.simd import prefetch

OVERLAP, RECENT_OVERLAP = COLUMN["overlap"], COLUMN["recent overlap³"]
LAST_USER, SAME_GAPS = COLUMN["after last user"], COLUMN["same gaps"]
# For each place on the shortlist, so many members of similar cascades, and latest events, are looked at.
MEMBERS_PER_PLACE, EVENTS_PER_PLACE = 32, 8
MOST_PLACES = 1024  # Further places need no wider look: what it would add has too little chance to be listed.
LATEST_USERS = 32  # Of the prefix, whose friends are looked at
BIN_SHIFT = 19  # Chances are counted in bins by their float32 exponent and four more bits.
N_BINS = 1 << (31 - BIN_SHIFT)
AHEAD = 32  # A user's entries are prefetched this many places earlier.
SLIGHT = np.float32(1e-20)


class Sources(NamedTuple):
    """The rough chance is a mixture of distributions over users, with these weights, times a `tilt`."""

    popular_users: np.ndarray  # The most active first
    tilt: np.ndarray  # A factor for a user with so many events; the last is for all with more
    uniform: float = 0.05
    popular: float = 0.12
    overlap: float = 0.5
    recent_overlap: float = 0.1
    last_user: float = 0.03
    same_gaps: float = 0.05
    friends: float = 0.1
    latest: float = 0.1
    content: float = 0.15


class Pool(NamedTuple):
    """The users within reach of one row. Its length is passed beside it."""

    users: np.ndarray  # (N + 1,) in the order in which they were reached
    chances: np.ndarray  # (N,) by user; 0 outside the pool
    listed: np.ndarray  # (N,) the chances in the order of `users`; 0 for those who are no candidates


@inlined
def _reach(users: Any, chances: Any, length: int, user: int, chance: float) -> int:
    users[np.uint64(length)] = user
    length += chances[np.uint32(user)] == 0
    chances[np.uint32(user)] += chance
    return length


@inlined
def _last_bin(histogram: Any, total: int) -> tuple[int, int]:
    """The bin, from the top, in which `total` is reached; and how much of it is then left for that bin."""
    edge = len(histogram) - 1
    while edge > 1 and histogram[edge] < total:
        edge, total = edge - 1, total - histogram[edge]
    return edge, total


@compiled
def _reach_similar(index: EventIndex, cursor: Cursor, sources: Sources, pool: Pool, most: int) -> int:
    """Start the pool with about `most` members of the cascades that vote the strongest."""
    state, scale, users, chances = cursor.states[0], cursor.normaliser, pool.users, pool.chances
    votes, histogram = np.empty(state.n_touched, np.float32), np.zeros(N_BINS, np.int32)
    bits = votes.view(np.int32)
    for slot in range(state.n_touched):
        vote = sources.overlap * cursor.votes[slot, OVERLAP] * scale[OVERLAP]
        vote += sources.recent_overlap * cursor.votes[slot, RECENT_OVERLAP] * scale[RECENT_OVERLAP]
        vote += sources.last_user * cursor.votes[slot, LAST_USER] * scale[LAST_USER]
        vote += sources.same_gaps * cursor.votes[slot, SAME_GAPS] * scale[SAME_GAPS]
        votes[slot] = vote / state.n_candidates + SLIGHT
        histogram[bits[slot] >> BIN_SHIFT] += cursor.touched[slot].length
    (edge, room), length = _last_bin(histogram, most), 0
    for slot in range(state.n_touched):
        touched, level = cursor.touched[slot], bits[slot] >> BIN_SHIFT
        count = touched.length if level > edge else min(touched.length, room) if level == edge else 0
        start, room = index.cascade_starts[touched.cascade], room - count * (level == edge)
        for event in range(np.uint64(start), np.uint64(start + count)):
            coming: Any = min(np.int64(event) + AHEAD, len(index.members) - 1)
            prefetch(chances, index.members[coming])
            length = _reach(users, chances, length, index.members[event], votes[slot])
    return length


@compiled
def _gather(
    index: EventIndex, graph: FriendIndex, queries: Queries, cursor: Cursor, sources: Sources, size: int,
    pool: Pool,
) -> int:  # fmt: skip
    """Fill the pool from similar cascades and items, friends, the latest events and the popular users."""
    state, users, chances = cursor.states[0], pool.users, pool.chances
    places = min(size, MOST_PLACES)
    length = _reach_similar(index, cursor, sources, pool, MEMBERS_PER_PLACE * places)
    for cascade in cursor.likeness.alike:
        if cascade < 0:
            break
        start, stop = index.cascade_starts[cascade], index.cascade_starts[cascade + 1]
        stop = first_from(index.member_known_at, start, stop, queries.cutoff[state.position])
        chance = np.float32(sources.content / (N_ALIKE * (stop - start)))
        for event in range(start, min(stop, start + size // 8)):
            length = _reach(users, chances, length, index.members[event], chance)
    n_latest = min(state.position + 1 - queries.offsets[state.cascade], LATEST_USERS)
    for user in queries.users[state.position + 1 - n_latest : state.position + 1]:
        degree = graph.starts[user + 1] - graph.starts[user] if user >= 0 else 0
        chance = np.float32(sources.friends / (n_latest * max(degree, 1)))
        for edge in range(graph.starts[user], graph.starts[user] + min(degree, size)):
            length = _reach(users, chances, length, graph.friends[edge], chance)
    if index.in_time_order:  # The k-th latest event weighs 1 / (k + 16).
        n_latest = min(state.n_past, EVENTS_PER_PLACE * places)
        weight = np.float32(sources.latest / np.log(n_latest / 16 + 2))
        for back in range(n_latest):
            past = np.uint64(state.n_past - 1 - back)
            prefetch(chances, index.timeline_user[max(state.n_past - 1 - back - AHEAD, 0)])
            if cursor.slots[np.uint32(index.timeline_cascade[past])] != HIDDEN:
                chance = weight / np.float32(back + 16)
                length = _reach(users, chances, length, index.timeline_user[past], chance)
    for user in sources.popular_users[: size + size // 2]:
        length = _reach(users, chances, length, user, SLIGHT)
    return length


@inlined
def _move_counts(index: EventIndex, counts: Any, counted: int, wanted: int) -> None:
    """From each user's events among the timeline's first `counted`, to those among its first `wanted`."""
    for event in range(min(counted, wanted), max(counted, wanted)):
        counts[np.uint32(index.timeline_user[event])] += 1 if wanted > counted else -1


@compiled
def _select(pool_users: Any, chances: Any, size: int, users: Any, corrections: Any) -> None:
    """Put the pool's `size` likeliest users first in `users`, and a sample of its others after."""
    bits, histogram = chances.view(np.int32), np.zeros(N_BINS, np.int32)
    for place in range(len(bits)):
        histogram[np.uint32(bits[place] >> BIN_SHIFT)] += 1
    (edge, room), taken, rest = _last_bin(histogram, size), 0, 0.0
    users[:], corrections[:] = -1, 0
    for place in range(len(bits)):
        level = bits[place] >> BIN_SHIFT
        if level > edge or (level == edge and room > 0):
            users[taken], chances[place] = pool_users[place], 0
            taken, room = taken + 1, room - (level == edge)
        rest += chances[place]
    step = rest / max(len(users) - size, 1)
    ahead, drawn = step / 2, size
    for place in range(len(bits) if rest > 0 else 0):
        ahead -= chances[place]
        while ahead < 0 and drawn < len(users):
            users[drawn], corrections[drawn] = pool_users[place], np.log(step / chances[place])
            ahead, drawn = ahead + step, drawn + 1


@compiled
def _choose(
    queries: Queries, cursor: Cursor, sources: Sources, pool: Pool, length: int, counts: Any, n_events: int,
    size: int, users: Any, corrections: Any,
) -> None:  # fmt: skip
    """A row's candidates, given each user's `counts` of the `n_events` visible. It empties the pool."""
    n_users, reached, chances, listed = cursor.states[0].n_candidates, pool.users, pool.chances, pool.listed
    n_inside = len(users) - (len(users) - size) // 4  # A quarter of the sample stands for those out of reach.
    stride = n_users / max(len(users) - n_inside, 1)
    for place in range(n_inside, len(users)):
        drawn = int((place - n_inside + 0.5) * stride)
        users[place], corrections[place] = -1 if chances[drawn] else drawn, np.log(stride)
    per_user, per_event, tilt = sources.uniform / n_users, sources.popular / max(n_events, 1), sources.tilt
    for place in range(length):
        user, coming = np.uint32(reached[place]), reached[np.uint64(min(place + AHEAD, length - 1))]
        prefetch(counts, coming)
        prefetch(chances, coming)
        prefetch(cursor.joined_at, coming)
        is_candidate = user < n_users and not is_in_prefix(queries, cursor, user)
        factor = tilt[np.uint32(min(counts[user], len(tilt) - 1))] * is_candidate
        listed[place] = (chances[user] + per_user + per_event * counts[user]) * factor
        chances[user] = 0
    _select(reached, listed[:length], size, users[:n_inside], corrections[:n_inside])


@kernel
def shortlist(
    parts: int, index: EventIndex, graph: FriendIndex, queries: Queries, items: Any, content: Any,
    rhythm: Any, replies: Any, sources: Sources, first: int,
    size: int, users: Any, features: Any, corrections: Any, facts: Any,
) -> None:  # fmt: skip
    """For rows from `first` on: `size` shortlisted users, then the sample, with their features.

    With `size` 0, the users are simply all candidates in order.
    """
    bounds = shares_of_work(index, graph, queries, first, users.shape, parts)
    for part in prange(parts):
        details = Details(items, content, rhythm, replies)
        cursor, eligible = new_cursor(index, graph, queries, details), np.empty(users.shape[1], np.bool_)
        times, n_users = index.timeline_known_at, len(index.user_starts) - 1
        counts, counted = np.diff(index.user_starts).astype(np.int32), len(times)
        pool = Pool(
            np.empty(n_users + 1, np.int32), np.zeros(n_users, np.float32), np.empty(n_users, np.float32)
        )
        for k in range(bounds[part], bounds[part + 1]):
            advance(index, graph, queries, details, cursor, first + k)
            facts[k], n_candidates = cursor.facts, cursor.states[0].n_candidates
            if size:
                n_visible = first_from(times, 0, len(times), queries.cutoff[cursor.states[0].position])
                _move_counts(index, counts, counted, n_visible)
                counted = n_visible
                length = _gather(index, graph, queries, cursor, sources, size, pool)
                _choose(
                    queries, cursor, sources, pool, length, counts, n_visible, size, users[k], corrections[k]
                )
            else:
                for user in range(users.shape[1]):
                    users[k, user], corrections[k, user] = user if user < n_candidates else -1, 0
            describe(index, graph, queries, details, cursor, users[k], features[k], eligible)
            for place in range(len(eligible)):
                if not eligible[place]:
                    users[k, place], corrections[k, place] = -1, NOT_DRAWN
