"""Ranking's first stage: a rough chance for every user, which picks those whose features are read.

A systematic sample of the others stands for all of them, so that probabilities still add up rightly.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from dmhant.evidence.cursor import HIDDEN, Cursor, advance, describe, first_from, new_cursor
from dmhant.evidence.features import COLUMN
from dmhant.evidence.index import EventIndex, FriendIndex
from dmhant.evidence.queries import Queries
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.ops.kernels.jit import compiled, inlined, kernel, share

OVERLAP, RECENT_OVERLAP, LAST_USER = COLUMN["overlap"], COLUMN["recent overlap³"], COLUMN["after last user"]
LATEST_EVENTS = 8192
LATEST_USERS = 32  # Of the prefix, whose friends are looked at
BIN_SHIFT = 19  # Chances are counted in bins by their float32 exponent and four more bits.


class Mixture(NamedTuple):
    """The rough chance is a mixture of distributions over users, with these weights."""

    uniform: float = 0.05
    popular: float = 0.12
    overlap: float = 0.5
    recent_overlap: float = 0.1
    last_user: float = 0.03
    friends: float = 0.1
    latest: float = 0.1


@inlined
def _move_counts(index: EventIndex, counts: Any, counted: int, wanted: int) -> None:
    """From each user's events among the timeline's first `counted`, to those among its first `wanted`."""
    for event in range(min(counted, wanted), max(counted, wanted)):
        counts[np.uint32(index.timeline_user[event])] += 1 if wanted > counted else -1


@compiled
def _rough_chances(
    index: EventIndex, graph: FriendIndex, queries: Queries, cursor: Cursor, mixture: Mixture, counts: Any,
    n_visible: int, out: Any,
) -> None:  # fmt: skip
    state = cursor.states[0]
    n_users, root = state.n_candidates, queries.offsets[state.cascade]
    uniform, per_event = (
        np.float32(mixture.uniform / n_users),
        np.float32(mixture.popular / max(n_visible, 1)),
    )
    for user in range(len(out)):
        known = counts[user] > 0 or graph.starts[user + 1] > graph.starts[user] or not queries.known_only
        out[user] = (uniform + per_event * counts[user]) * known
    for slot in range(state.n_touched):
        votes, scale, touched = cursor.votes[slot], cursor.normaliser, cursor.touched[slot]
        vote = mixture.overlap * votes[OVERLAP] * scale[OVERLAP]
        vote += mixture.recent_overlap * votes[RECENT_OVERLAP] * scale[RECENT_OVERLAP]
        vote += mixture.last_user * votes[LAST_USER] * scale[LAST_USER]
        start, chance = index.cascade_starts[touched.cascade], np.float32(vote / n_users)
        for event in range(np.uint64(start), np.uint64(start + touched.length)):
            out[np.uint32(index.members[event])] += chance
    n_latest = min(state.position + 1 - root, LATEST_USERS)
    for user in queries.users[state.position + 1 - n_latest : state.position + 1]:
        if user >= 0:
            start, stop = graph.starts[user], graph.starts[user + 1]
            for edge in range(start, stop):
                out[np.uint32(graph.friends[edge])] += np.float32(
                    mixture.friends / (n_latest * (stop - start))
                )
    if index.in_time_order:  # The k-th latest event weighs 1 / (k + 16).
        n_latest = min(state.n_past, LATEST_EVENTS)
        weight = np.float32(mixture.latest / np.log(n_latest / 16 + 2))
        for back in range(n_latest):
            past = np.uint64(state.n_past - 1 - back)
            if cursor.slots[np.uint32(index.timeline_cascade[past])] != HIDDEN:
                out[np.uint32(index.timeline_user[past])] += weight / np.float32(back + 16)
    for user in queries.users[root : state.position + 1]:
        if user >= 0:
            out[user] = 0


@compiled
def _select(chances: Any, size: int, users: Any, corrections: Any) -> None:
    """Put the `size` likeliest users first in `users`, and a sample of the rest after."""
    bits, histogram = chances.view(np.int32), np.zeros(1 << (31 - BIN_SHIFT), np.int32)
    for user in range(len(bits)):
        histogram[np.uint32(bits[user] >> BIN_SHIFT)] += 1
    edge, room = len(histogram) - 1, size  # The bin in which the shortlist ends, and its places for that bin
    while edge > 1 and histogram[edge] < room:
        edge, room = edge - 1, room - histogram[edge]
    users[:], corrections[:], taken, rest = -1, 0, 0, 0.0
    for user in range(len(bits)):
        level = bits[user] >> BIN_SHIFT
        if level > edge or (level == edge and room > 0):
            users[taken], chances[user] = user, 0
            taken, room = taken + 1, room - (level == edge)
        rest += chances[user]
    step = rest / (len(users) - size)
    ahead, drawn = step / 2, size
    for user in range(len(bits) if rest > 0 else 0):
        ahead -= chances[user]
        while ahead < 0 and drawn < len(users):
            users[drawn], corrections[drawn] = user, np.log(step / chances[user])
            ahead, drawn = ahead + step, drawn + 1


@kernel
def shortlist(
    parts: int, index: EventIndex, graph: FriendIndex, queries: Queries, mixture: Mixture, first: int,
    size: int, users: Any, features: Any, corrections: Any, facts: Any,
) -> None:  # fmt: skip
    """For rows from `first` on: `size` shortlisted users, then the sample, with their features.

    With `size` 0, the users are simply all candidates in order.
    """
    for part in prange(parts):
        cursor, eligible = new_cursor(index, graph, queries), np.empty(users.shape[1], np.bool_)
        times = index.timeline_known_at
        counts, counted = np.diff(index.user_starts).astype(np.float32), len(times)
        chances = np.empty(len(counts), np.float32)
        for k in range(*share(len(users), part, parts)):
            advance(index, graph, queries, cursor, first + k)
            facts[k], n_users = cursor.facts, cursor.states[0].n_candidates
            if size:
                n_visible = first_from(times, 0, len(times), queries.cutoff[cursor.states[0].position])
                _move_counts(index, counts, counted, n_visible)
                counted = n_visible
                _rough_chances(index, graph, queries, cursor, mixture, counts, n_visible, chances)
                _select(chances[:n_users], size, users[k], corrections[k])
            else:
                for user in range(users.shape[1]):
                    users[k, user], corrections[k, user] = user if user < n_users else -1, 0
            describe(index, graph, queries, cursor, users[k], features[k], eligible)
            for place in range(len(eligible)):
                if not eligible[place]:
                    users[k, place], corrections[k, place] = -1, NOT_DRAWN
