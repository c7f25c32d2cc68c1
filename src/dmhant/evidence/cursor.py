"""Moving along a cascade, user by user, and keeping what is needed to describe any candidate.

A step updates only the remembered cascades and the friends that the new prefix user touches. Each thread of
each call has a cursor of its own, so scoring shares no state.
"""

from typing import Any, NamedTuple

import numpy as np

from dmhant.evidence.columns import (
    FRIENDS_COLUMNS,
    FRIENDS_WIDTH,
    N_SHARED,
    OWN_WIDTH,
    REPLIES_WIDTH,
    SHARED_COLUMNS,
    SHARED_WIDTH,
    friends_vector,
    shared_vector,
)
from dmhant.evidence.content import Likeness, compare_items, new_likeness
from dmhant.evidence.features import HUB, REPLY_WINDOW
from dmhant.evidence.index import FOLLOWED, FOLLOWS, UNKNOWN, Details, EventIndex, FriendIndex
from dmhant.evidence.queries import MEMORY_FACTS, Queries
from dmhant.evidence.replies import ReplySums, add_replies
from dmhant.evidence.rhythm import N_RHYTHM, bins_at
from dmhant.ops.kernels.jit import balanced, compiled, first_from, inlined, stepwise
from dmhant.ops.kernels.simd import exp, fill, log, store, where

UNTOUCHED, HIDDEN = -1, -2  # In place of a remembered cascade's slot
SAME = 1e-6  # Times that are closer than this differ by rounding only.
QUIET = 64  # How busy the present is, is told by the time that this many events took.
FRIEND_COST, CANDIDATE_COST = 40, 50  # About so many times what matching one event takes
N_MEMORY_FACTS = len(MEMORY_FACTS)
LOG_POPULARITY, SUM_LOG_POPULARITY, LOG_CASCADES_ALIKE, LOG_SILENCE, LOG_QUIET, HAS_CONTENT = range(6)

STATE = np.dtype(
    [
        ("cascade", np.int64),  # Of the batch
        ("position", np.int64),  # Of the prefix's last user
        ("oldest", np.int64),  # The first position of the window
        ("n_candidates", np.int64),
        ("n_touched", np.int64),
        ("step", np.int64),  # How many users have met their friends, in all prefixes so far
        ("first_step", np.int64),  # The step of this prefix's root
        ("n_past", np.int64),  # How many events of the timeline are activity
        ("age", np.float32),
        ("log_age", np.float32),
        ("log_place", np.float32),  # Of the next user
    ],
    align=True,
)
TOUCHED = np.dtype(
    [
        ("cascade", np.int32),
        ("length", np.int32),  # Its visible events
        ("anchor_place", np.float32),
        ("anchor_shift", np.float64),  # The anchor's time there less its time in the prefix
        ("anchor_time", np.float64),  # In the prefix
    ],
    align=True,
)


class Cursor(NamedTuple):
    """What is known of the prefix that has been reached. The cascades that it touches take slots in turn."""

    states: np.ndarray  # One `STATE`
    facts: np.ndarray  # `MEMORY_FACTS`, then the totals
    joined_at: np.ndarray  # (N,) each user's latest position in the batch, among those passed
    slots: np.ndarray  # (M,) each remembered cascade's slot, UNTOUCHED or HIDDEN
    touched: np.ndarray  # (slots,) of `TOUCHED`
    similarity: np.ndarray  # (slots, shared features)
    votes: np.ndarray  # (slots, shared features) the similarity, cubed and divided as each feature asks
    normaliser: np.ndarray  # (shared features,) what makes each one's mean over the candidates 1
    ties: np.ndarray  # (N, friend features) as of each user's `tie_step`
    tie_step: np.ndarray  # (N,) the step at which a user's ties last changed
    step_position: np.ndarray  # (window + 2,) the position of each step of this prefix
    fade: np.ndarray  # (window + 2, friend features) how ties have faded since each step
    mutual: np.ndarray  # (N,) zeros between steps
    reached: np.ndarray  # (N + 1,) the users with a common friend, during a step
    matched: np.ndarray  # Those of one candidate's events that are in touched cascades
    likeness: Likeness
    replies: ReplySums
    bins: np.ndarray  # Where each `Rhythm` feature is read
    lifts: np.ndarray  # (2, own features) one candidate's, from which the `Content` features are picked


@compiled
def new_cursor(index: EventIndex, graph: FriendIndex, queries: Queries, details: Details) -> Cursor:
    n_users, n_cascades = len(index.user_starts) - 1, len(index.cascade_starts) - 1
    n_tied = n_users if len(graph.friends) else 0
    n_steps = min(queries.window, len(queries.users)) + 2
    n_replying = n_users if len(details.replies.times) else 0
    n_slots = min(n_cascades, n_steps * queries.history)
    states = np.zeros(1, STATE)
    states[0].cascade = -1
    return Cursor(
        states=states,
        facts=np.zeros(N_MEMORY_FACTS + N_SHARED, np.float32),
        joined_at=np.full(n_users, -1, np.int32),
        slots=np.full(n_cascades, UNTOUCHED, np.int32),
        touched=np.empty(n_slots, TOUCHED),
        similarity=np.empty((n_slots, SHARED_WIDTH), np.float32),
        votes=np.empty((n_slots, SHARED_WIDTH), np.float32),
        normaliser=np.empty(SHARED_WIDTH, np.float32),
        ties=np.empty((n_tied, FRIENDS_WIDTH), np.float32),
        tie_step=np.full(n_tied, -1, np.int32),
        step_position=np.empty(n_steps, np.int64),
        fade=np.empty((n_steps, FRIENDS_WIDTH), np.float32),
        mutual=np.zeros(n_tied, np.float32),
        reached=np.empty(n_tied + 1, np.int32),
        matched=np.empty(min(queries.history, n_cascades) + 1, np.uint32),
        likeness=new_likeness(n_cascades),
        replies=ReplySums(
            np.empty((n_replying, REPLIES_WIDTH), np.float32), np.full(n_replying, -1, np.int32)
        ),
        bins=np.empty(N_RHYTHM, np.int64),
        lifts=np.empty(2 * OWN_WIDTH, np.float32),
    )


@inlined
def or_unknown(x: float) -> float:
    """A difference of times: UNKNOWN if either is, and exactly 0 if only rounding parts them."""
    return 0.0 if abs(x) < SAME else x if abs(x) < UNKNOWN / 2 else UNKNOWN


@inlined
def events_read(index: EventIndex, queries: Queries, user: int, position: int) -> tuple[int, int, int, int]:
    """The range of a user's events that is read, and how many visible ones lie before and after it."""
    first = index.user_starts[user]
    last = first_from(index.known_at, first, index.user_starts[user + 1], queries.cutoff[position])
    stop = last
    if last - first > queries.history and index.in_time_order and queries.horizon[position] > -np.inf:
        # A frozen memory may reach past the present, and the events around that matter most.
        present = first_from(index.known_at, first, last, queries.horizon[position])
        stop = min(max(present + queries.history // 4, first + queries.history), last)
    start = max(stop - queries.history, first)
    return start, stop, start - first, last - stop


@inlined
def is_in_prefix(queries: Queries, cursor: Cursor, user: int) -> bool:
    return cursor.joined_at[user] >= queries.offsets[cursor.states[0].cascade]


@inlined
def _forget_cascades(cursor: Cursor) -> None:
    state = cursor.states[0]
    for slot in range(state.n_touched):
        cursor.slots[cursor.touched[slot].cascade] = UNTOUCHED
    state.n_touched, cursor.facts[SUM_LOG_POPULARITY] = 0, 0


@stepwise
def _match_cascades(index: EventIndex, queries: Queries, cursor: Cursor, joined: int, position: int) -> None:
    """Add the user at `joined` to the similarity of each of their cascades, as seen from `position`."""
    state, user, time, match = cursor.states[0], queries.users[joined], queries.time[joined], SHARED_COLUMNS
    is_root = joined == queries.offsets[state.cascade]
    start, stop, before, after = events_read(index, queries, user, position) if user >= 0 else (0, 0, 0, 0)
    popularity = before + after
    for number in range(np.uint64(start), np.uint64(stop)):
        popularity += cursor.slots[np.uint32(index.events[number].cascade)] != HIDDEN
    cursor.facts[LOG_POPULARITY] = np.log1p(popularity)
    cursor.facts[SUM_LOG_POPULARITY] += cursor.facts[LOG_POPULARITY]
    rare, decay = 1 / np.sqrt(popularity + 1), exp(shared_vector(match.decay_rate) * (joined - position))
    base = (
        shared_vector(match.each)
        + shared_vector(match.rare) * rare
        + shared_vector(match.rarer) * (rare * rare)
    )
    base += shared_vector(match.root) * (rare * is_root)
    for number in range(np.uint64(start), np.uint64(stop)):
        event = index.events[number]
        slot, shift, weight = cursor.slots[np.uint32(event.cascade)], event.time - time, base
        if slot == HIDDEN:
            continue
        if slot == UNTOUCHED:
            slot = cursor.slots[event.cascade] = state.n_touched
            state.n_touched += 1
            cursor.touched[slot].cascade = event.cascade
            store(cursor.similarity, slot * SHARED_WIDTH, SHARED_WIDTH, fill(cursor.votes, 0, SHARED_WIDTH))
        else:
            previous = cursor.touched[slot]
            in_step = abs(shift - previous.anchor_shift) < SAME and time > previous.anchor_time
            weight += shared_vector(match.in_step) * (1.0 * (in_step and abs(shift) < UNKNOWN / 2))
            weight += shared_vector(match.in_order) * (rare * (0 < event.place - previous.anchor_place <= 3))
        weight += shared_vector(match.same_root) * (1.0 * (is_root and event.place == 0))
        if abs(shift) < 100:  # Beyond that, nothing is left.
            weight += shared_vector(match.near) * (rare * np.exp(np.float32(abs(shift) / -5)))
        store(
            cursor.similarity,
            slot * SHARED_WIDTH,
            SHARED_WIDTH,
            shared_vector(cursor.similarity, slot) + weight * decay,
        )
        anchor = cursor.touched[slot]
        anchor.anchor_place, anchor.anchor_shift, anchor.anchor_time = event.place, shift, time


@inlined
def ties_now(cursor: Cursor, user: int) -> Any:
    """A user's `Friends` features, before their gain."""
    step = cursor.tie_step[user] - cursor.states[0].first_step if len(cursor.tie_step) else -1
    if step < 0:
        return fill(cursor.ties, 0, FRIENDS_WIDTH)
    return friends_vector(cursor.ties, user) * friends_vector(cursor.fade, step)


@inlined
def _add_tie(cursor: Cursor, user: int, tie: Any) -> None:
    store(cursor.ties, user * FRIENDS_WIDTH, FRIENDS_WIDTH, ties_now(cursor, user) + tie)
    cursor.tie_step[user] = cursor.states[0].step


@stepwise
def _meet_friends(graph: FriendIndex, queries: Queries, cursor: Cursor, joined: int) -> None:
    """Add the user at `joined` to the ties of their friends, and of their friends' friends."""
    state, user, columns = cursor.states[0], queries.users[joined], FRIENDS_COLUMNS
    state.step += 1
    cursor.step_position[state.step - state.first_step] = joined
    for step in range(state.step - state.first_step + 1):
        earlier = cursor.step_position[step]
        by_place = friends_vector(columns.decay_rate) * (earlier - joined)
        by_time = friends_vector(columns.time_rate) * (queries.elapsed[earlier] - queries.elapsed[joined])
        store(cursor.fade, step * FRIENDS_WIDTH, FRIENDS_WIDTH, exp(by_place + by_time))
    if user < 0:
        return
    degree, is_root = graph.starts[user + 1] - graph.starts[user], joined == queries.offsets[state.cascade]
    scarce, n_reached = 1 / np.log(degree + 2), 0
    for edge in range(graph.starts[user], graph.starts[user + 1]):
        friend, direction = graph.friends[edge], graph.direction[edge]
        tie = friends_vector(columns.friend) * (1 / degree) + friends_vector(columns.root_friend) * (
            1.0 * is_root
        )
        tie += friends_vector(columns.follows) * (scarce * (direction & FOLLOWS > 0))
        _add_tie(
            cursor, friend, tie + friends_vector(columns.followed) * (scarce * (direction & FOLLOWED > 0))
        )
        circle = graph.starts[friend + 1] - graph.starts[friend]
        if circle <= HUB and degree <= HUB:
            weight = np.float32(scarce / circle)
            # Unsigned indices spare the test for a negative one.
            for further in range(np.uint64(graph.starts[friend]), np.uint64(graph.starts[friend + 1])):
                other = np.uint32(graph.friends[further])
                cursor.reached[np.uint64(n_reached)] = other
                n_reached += cursor.mutual[other] == 0
                cursor.mutual[other] += weight
    for number in range(n_reached):
        other = np.uint32(cursor.reached[number])
        _add_tie(cursor, other, friends_vector(columns.mutual) * cursor.mutual[other])
        cursor.mutual[other] = 0


@inlined
def _enter_cascade(queries: Queries, cursor: Cursor, cascade: int) -> None:
    state = cursor.states[0]
    _forget_cascades(cursor)
    if state.cascade >= 0 and queries.hidden[state.cascade] >= 0:
        cursor.slots[queries.hidden[state.cascade]] = UNTOUCHED
    if queries.hidden[cascade] >= 0:
        cursor.slots[queries.hidden[cascade]] = HIDDEN
    state.cascade, state.position, state.oldest = cascade, queries.offsets[cascade] - 1, -1


@stepwise
def _meet_item(queries: Queries, details: Details, cursor: Cursor, position: int) -> None:
    """Compare the cascade's item with the remembered ones, as of its first recorded time."""
    cascade, means = cursor.states[0].cascade, cursor.likeness.means
    root = queries.offsets[cascade]
    cutoff = min(queries.cutoff[root], queries.cutoff[min(root + 1, position)])
    compare_items(details.content, details.items, cascade, queries.hidden[cascade], cutoff, cursor.likeness)
    cursor.facts[HAS_CONTENT] = means[0] > 0
    for power in range(2):
        cursor.facts[HAS_CONTENT + 1 + power] = np.log1p(means[power] * 1e5)


@stepwise
def _meet_replies(queries: Queries, details: Details, cursor: Cursor, position: int) -> None:
    cascade = cursor.states[0].cascade
    root, now, horizon = queries.offsets[cascade], queries.now[position], queries.horizon[position]
    first = max(position - REPLY_WINDOW, root)
    for step in range(first, position + 1):
        joined = root if step == first else step
        user = queries.users[joined]
        if user >= 0:
            add_replies(
                details.replies, cursor.replies, position, user, joined == root, position - joined,
                queries.hidden[cascade], now, horizon, queries.history,
            )  # fmt: skip


@stepwise
def advance(
    index: EventIndex, graph: FriendIndex, queries: Queries, details: Details, cursor: Cursor, row: int
) -> None:
    """Move on to a later row."""
    state, position = cursor.states[0], queries.rows[row]
    if queries.cascade[position] != state.cascade:
        _enter_cascade(queries, cursor, queries.cascade[position])
        _meet_item(queries, details, cursor, position)
    root, first_new = queries.offsets[state.cascade], state.position + 1
    for joined in range(first_new, position + 1):
        if queries.users[joined] >= 0:
            cursor.joined_at[queries.users[joined]] = joined
    # The window moves in strides, since the sums must be made afresh when it does.
    stride = max(queries.window // 4, 1)
    oldest = root + 1 + -(-max(position - root - queries.window, 0) // stride) * stride
    moved = oldest != state.oldest
    state.position, state.oldest, state.n_candidates = position, oldest, queries.n_candidates[row]

    if len(graph.friends):
        if moved:
            state.first_step = state.step + 1
            _meet_friends(graph, queries, cursor, root)
        for joined in range(oldest if moved else first_new, position + 1):
            _meet_friends(graph, queries, cursor, joined)
    if moved or queries.cutoff[first_new - 1] != queries.cutoff[position]:
        _forget_cascades(cursor)  # If a live memory has grown, earlier users may be in more cascades.
        _match_cascades(index, queries, cursor, root, position)
        first_new = oldest
    else:
        decay = exp(shared_vector(SHARED_COLUMNS.decay_rate) * (first_new - 1 - position))
        for slot in range(state.n_touched):
            similarity = shared_vector(cursor.similarity, slot) * decay
            store(
                cursor.similarity, slot * SHARED_WIDTH, SHARED_WIDTH, where(similarity > 1e-10, similarity, 0)
            )
    for joined in range(first_new, position + 1):
        _match_cascades(index, queries, cursor, joined, position)

    state.age = or_unknown(queries.age[position])
    state.log_age = np.log(state.age + 0.01) if state.age < UNKNOWN / 2 else state.age
    state.log_place = np.log(position - root + 2)
    _count_votes(index, cursor, queries.cutoff[position])
    _look_back(index, queries, cursor, position)
    bins_at(queries.hour_of_week[position], cursor.bins)
    if len(details.replies.times):
        _meet_replies(queries, details, cursor, position)


@compiled
def shares_of_work(
    index: EventIndex, graph: FriendIndex, queries: Queries, first: int, shape: tuple[int, int], parts: int
) -> np.ndarray:
    """(parts + 1,) bounds that share out (rows, candidates), from the row `first` on, by estimated work."""
    work, reached, n_events = np.zeros(shape[0] + 1, np.int64), -1, 0
    for k, position in enumerate(queries.rows[first : first + shape[0]]):
        root, n_new = queries.offsets[queries.cascade[position]], 0
        n_events *= reached >= root
        for user in queries.users[max(reached + 1, root, position - queries.window) : position + 1]:
            if user >= 0:
                n_new += FRIEND_COST * (graph.starts[user + 1] - graph.starts[user])
                n_events += min(index.user_starts[user + 1] - index.user_starts[user], queries.history)
        n_read = n_events * min(queries.window / (position + 1 - root), 1)
        is_live = queries.cutoff[position] < np.inf
        work[k + 1] = work[k] + n_new + n_read * (1 if is_live else 0.3) + CANDIDATE_COST * shape[1]
        reached = position
    return balanced(work, parts)


@inlined
def _count_votes(index: EventIndex, cursor: Cursor, cutoff: float) -> None:
    state, totals = cursor.states[0], fill(cursor.votes, 0, SHARED_WIDTH)
    for slot in range(state.n_touched):
        touched = cursor.touched[slot]
        start, stop = index.cascade_starts[touched.cascade], index.cascade_starts[touched.cascade + 1]
        touched.length = first_from(index.member_known_at, start, stop, cutoff) - start
        vote = shared_vector(cursor.similarity, slot)
        vote = where(vote > 1e-10, vote, 0)  # Denormal products would be slow.
        vote = where(shared_vector(SHARED_COLUMNS.cubed) > 0, vote * vote * vote, vote)
        vote = where(shared_vector(SHARED_COLUMNS.per_member) > 0, vote * (1 / touched.length), vote)
        vote = where(vote > 1e-11, vote, 0)
        store(cursor.votes, slot * SHARED_WIDTH, SHARED_WIDTH, vote)
        totals += vote * touched.length
    store(cursor.normaliser, 0, SHARED_WIDTH, state.n_candidates / (totals + 1e-6))
    store(cursor.facts, N_MEMORY_FACTS, N_SHARED, log(totals + 1e-6))
    cursor.facts[LOG_CASCADES_ALIKE] = np.log1p(state.n_touched)


@inlined
def _look_back(index: EventIndex, queries: Queries, cursor: Cursor, position: int) -> None:
    """How long ago the latest event of another cascade, and the QUIET-th latest, were."""
    times, found, latest, earliest = index.timeline_time, 0, 0.0, 0.0
    past = cursor.states[0].n_past = first_from(
        index.timeline_known_at, 0, len(times), queries.horizon[position]
    )
    while past > 0 and found < QUIET:
        past -= 1
        if times[past] < UNKNOWN and cursor.slots[index.timeline_cascade[past]] != HIDDEN:
            earliest = queries.now[position] - times[past]
            latest = latest if found else earliest
            found += 1
    cursor.facts[LOG_SILENCE], cursor.facts[LOG_QUIET] = np.log1p(latest), np.log1p(earliest)
