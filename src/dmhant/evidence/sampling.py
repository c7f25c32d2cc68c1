"""The candidates that a training target stands against, and the correction for how they were drawn."""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from dmhant.evidence.cursor import Cursor, advance, new_cursor, shares_of_work
from dmhant.evidence.describe import describe
from dmhant.evidence.features import COLUMN, FEATURES, SHARED_GAIN
from dmhant.evidence.index import Details, EventIndex, FriendIndex
from dmhant.evidence.queries import Queries
from dmhant.ops.kernels.jit import compiled, first_from, inlined, kernel

LATEST_EVENTS = 512
SIMILAR, VERY_SIMILAR, FRIENDS_IN = COLUMN["overlap"], COLUMN["recent overlap³"], COLUMN["friends in"]
FRIENDS_GAIN = FEATURES[FRIENDS_IN].gain
NOT_DRAWN = -1e9  # The correction of a place that holds no candidate


class Draws(NamedTuple):
    """How many candidates come from each source."""

    given: int  # The targets, which come first
    uniform: int
    popular: int  # The user of a visible event
    similar: int  # A member of a cascade, drawn by its "overlap" with the prefix
    very_similar: int  # Likewise by "recent overlap³"
    friends: int  # A friend of a prefix user
    latest: int  # The user of one of the LATEST_EVENTS

    @classmethod
    def of(cls, given: int, total: int, graph: bool, absolute_clock: bool) -> "Draws":
        weights = np.array([4, 3, 3, 2, 3 * graph, 2 * absolute_clock])
        return cls(
            given, *np.diff(np.ceil(total * weights.cumsum() / weights.sum()), prepend=0).astype(int).tolist()
        )


@inlined
def _pick(start: int, stop: int, chance: float) -> int:
    return start + min(int(chance * (stop - start)), stop - start - 1)


@compiled
def _draw_similar(index: EventIndex, cursor: Cursor, column: int, chances: Any, users: Any) -> None:
    n_touched = cursor.states[0].n_touched
    running = np.zeros(n_touched + 1)
    for slot in range(n_touched):
        running[slot + 1] = running[slot] + cursor.votes[slot, column] * cursor.touched[slot].length
    for k in range(len(users)):
        slot = first_from(running, 1, n_touched + 1, chances[k, 0] * (running[-1] + 1e-6) + 1e-30) - 1
        if slot < n_touched:
            start = index.cascade_starts[cursor.touched[slot].cascade]
            users[k] = index.members[_pick(start, start + cursor.touched[slot].length, chances[k, 1])]


@compiled
def _sample_row(
    index: EventIndex, graph: FriendIndex, queries: Queries, details: Details, cursor: Cursor, draws: Draws,
    chances: Any, users: Any, features: Any, corrections: Any,
) -> None:  # fmt: skip
    state, times = cursor.states[0], index.timeline_known_at
    eligible, position, n_users = np.empty(len(users), np.bool_), state.position, state.n_candidates
    n_visible = first_from(times, 0, len(times), queries.cutoff[position])
    n_read = position - state.oldest + 2  # The window and the root
    popular = draws.given + draws.uniform  # Where each source's draws begin
    similar = popular + draws.popular
    very_similar = similar + draws.similar
    friends = very_similar + draws.very_similar
    latest = friends + draws.friends
    users[draws.given :] = -1
    for k in range(draws.given, popular):
        users[k] = _pick(0, n_users, chances[k, 0])
    for k in range(popular, similar if n_visible else 0):
        users[k] = index.timeline_user[_pick(0, n_visible, chances[k, 0])]
    _draw_similar(index, cursor, SIMILAR, chances[similar:very_similar], users[similar:very_similar])
    _draw_similar(index, cursor, VERY_SIMILAR, chances[very_similar:friends], users[very_similar:friends])
    for k in range(friends, latest):
        user = queries.users[cursor.step_position[_pick(0, n_read, chances[k, 0])]]
        if graph.starts[user + 1] > graph.starts[user]:
            users[k] = graph.friends[_pick(graph.starts[user], graph.starts[user + 1], chances[k, 1])]
    first_latest = max(state.n_past - LATEST_EVENTS, 0)
    first_latest = first_from(times, 0, first_latest, times[first_latest])  # Equal times count alike.
    for k in range(latest, len(users) if state.n_past else 0):
        users[k] = index.timeline_user[_pick(first_latest, state.n_past, chances[k, 0])]

    describe(index, graph, queries, details, cursor, users, features, eligible)
    for k, user in enumerate(users):
        if not eligible[k] or user >= n_users:
            users[k], corrections[k] = 0, NOT_DRAWN
            continue
        start, stop = index.user_starts[user], index.user_starts[user + 1]
        expected = draws.uniform / n_users
        visible = first_from(index.known_at, start, stop, queries.cutoff[position]) - start
        expected += draws.popular * visible / max(n_visible, 1)
        alike = draws.similar * np.expm1(features[k, SIMILAR])
        expected += (alike + draws.very_similar * np.expm1(features[k, VERY_SIMILAR])) / (
            SHARED_GAIN * n_users
        )
        expected += draws.friends * np.expm1(features[k, FRIENDS_IN]) / (FRIENDS_GAIN * n_read)
        if draws.latest and state.n_past:
            n_latest = first_from(index.known_at, start, stop, queries.horizon[position])
            n_latest -= first_from(index.known_at, start, stop, times[first_latest])
            expected += draws.latest * n_latest / (state.n_past - first_latest)
        corrections[k] = -np.log(expected)


@kernel
def sample(
    parts: int, index: EventIndex, graph: FriendIndex, queries: Queries, items: Any, content: Any,
    rhythm: Any, replies: Any, draws: Draws, chances: Any,
    users: Any, features: Any, corrections: Any, facts: Any,
) -> None:  # fmt: skip
    """For each row, draw candidates beside the targets that `users` begins with, and give their features.

    A correction is minus the log of a user's expected number of draws. `chances` are (R, n, 2) uniform.
    """
    bounds = shares_of_work(index, graph, queries, 0, users.shape, parts)
    for part in prange(parts):
        details = Details(items, content, rhythm, replies)
        cursor = new_cursor(index, graph, queries, details)
        for row in range(bounds[part], bounds[part + 1]):
            advance(index, graph, queries, details, cursor, row)
            facts[row] = cursor.facts
            _sample_row(
                index,
                graph,
                queries,
                details,
                cursor,
                draws,
                chances[row],
                users[row],
                features[row],
                corrections[row],
            )
