"""Reading off candidates' features at the prefix that a cursor has reached."""

from typing import Any

import numpy as np

from dmhant.evidence.columns import (
    CLOSEST_START,
    CONTENT_PLACES,
    CONTENT_START,
    DEGREES_START,
    FRIENDS_COLUMNS,
    FRIENDS_START,
    N_CONTENT,
    N_DEGREES,
    N_FEATURES,
    N_FRIENDS,
    N_OWN,
    N_REPLIES,
    N_SHARED,
    OWN_COLUMNS,
    OWN_START,
    OWN_WIDTH,
    REPLIES_START,
    RHYTHM_START,
    SHARED_COLUMNS,
    SHARED_WIDTH,
    Falls,
    friends_vector,
    own_vector,
    shared_vector,
)
from dmhant.evidence.cursor import HIDDEN, Cursor, events_read, is_in_prefix, or_unknown, ties_now
from dmhant.evidence.features import (
    CLOSEST_GAIN,
    COLUMN,
    CONTENT_PRIOR,
    LEADING_TERMS,
    OWN_GAIN,
    REPLIES_GAIN,
    SHARED_GAIN,
    TERM_PRIOR,
    TERMS,
)
from dmhant.evidence.index import UNKNOWN, Details, EventIndex, FriendIndex
from dmhant.evidence.queries import Queries
from dmhant.evidence.replies import replies_of
from dmhant.evidence.rhythm import RhythmIndex, read_rhythm
from dmhant.ops.kernels.jit import inlined, stepwise
from dmhant.ops.kernels.simd import fade, fill, largest, load, log, minimum, prefetch, store, total, where

TERM_BITS = 1 << np.arange(LEADING_TERMS, dtype=np.int32)
TERMS_SUM, TERMS_BEST, TERMS_WORST, TERMS_WEIGHED = (COLUMN[feature.name] for feature in TERMS)
AHEAD = 6  # Among many users, reading a candidate mostly waits for memory, so we ask this many earlier.


@inlined
def _ask_ahead(
    index: EventIndex, graph: FriendIndex, rhythm: RhythmIndex, cursor: Cursor, users: Any, k: int
) -> None:
    """Prefetch where a far candidate's events are, and the events of a near one."""
    far, near = users[min(k + 2 * AHEAD, len(users) - 1)], max(users[min(k + AHEAD, len(users) - 1)], 0)
    prefetch(index.user_starts, far)
    prefetch(graph.starts, far)
    prefetch(rhythm.starts, far)
    prefetch(cursor.joined_at, far)
    first, last = index.user_starts[near], index.user_starts[near + 1] - 1
    prefetch(index.known_at, last)
    for event in range(first, min(first + 16, last) + 1, 2):  # Two fill a cache line.
        prefetch(index.events, event)
    prefetch(index.events, last)
    last = rhythm.starts[near + 1] - 1
    prefetch(rhythm.times, last)
    prefetch(rhythm.profiles, last * rhythm.profiles.shape[1])
    prefetch(rhythm.profiles, (last + 1) * rhythm.profiles.shape[1] - 1)


@inlined
def _shared_weight(falls: Falls, x: Any) -> Any:
    return fade(minimum(x * shared_vector(falls.below), x * shared_vector(falls.above)))


@inlined
def _own_weight(falls: Falls, x: Any) -> Any:
    return fade(minimum(x * own_vector(falls.below), x * own_vector(falls.above)))


@inlined
def _write_content(cursor: Cursor, sums: Any, alike: Any, very_alike: Any, closest: float, out: Any) -> None:
    means, share = cursor.likeness.means, 1 / (sums + CONTENT_PRIOR)
    store(cursor.lifts, 0, OWN_WIDTH, log((alike * (1 / means[0]) + CONTENT_PRIOR) * share))
    very_alike *= 1 / max(means[1], 1e-20)
    store(cursor.lifts, OWN_WIDTH, OWN_WIDTH, log((very_alike + CONTENT_PRIOR) * share))
    for k in range(N_CONTENT):
        out[CONTENT_START + k] = cursor.lifts[CONTENT_PLACES[k]]
    store(out, CLOSEST_START, 1, log(fill(out, closest * CLOSEST_GAIN + 1, 1)))


@inlined
def _write_terms(terms: Any, counts: Any, n_events: int, out: Any) -> None:
    shares = load(terms, 0, LEADING_TERMS, LEADING_TERMS)
    weights = load(terms, LEADING_TERMS, LEADING_TERMS, LEADING_TERMS)
    lifts = log((counts + 1) / (shares * n_events + 1))
    out[TERMS_SUM], out[TERMS_BEST], out[TERMS_WORST] = total(lifts), largest(lifts), -largest(0 - lifts)
    out[TERMS_WEIGHED] = total(log((counts / shares + TERM_PRIOR) * (1 / (n_events + TERM_PRIOR))) * weights)


@inlined
def _own_sums(
    index: EventIndex, queries: Queries, cursor: Cursor, start: int, stop: int, out: Any
) -> tuple[Any, int, int]:
    """The `Own` sums over a range of events; how many of them are visible; and how many it has `matched`.

    The features of content share the weights, and go straight to the candidate's row `out`.
    """
    state, axes = cursor.states[0], OWN_COLUMNS
    now, horizon = queries.now[state.position], queries.horizon[state.position]
    present = own_vector(axes.age) * state.age + own_vector(axes.log_age) * state.log_age
    present += own_vector(axes.log_place) * state.log_place
    sums, n_visible, n_matched = fill(cursor.votes, 0, OWN_WIDTH), stop - start, 0
    alike, very_alike, closest = sums, sums, np.float32(0)
    has_content, term_counts = cursor.likeness.means[0] > 0, fill(out, 0, LEADING_TERMS)
    for number in range(np.uint64(start), np.uint64(stop)):
        event = index.events[number]
        slot = cursor.slots[np.uint32(event.cascade)]
        if slot == HIDDEN:
            n_visible -= 1
            continue
        cursor.matched[np.uint64(n_matched)] = number
        n_matched += slot >= 0
        x = fill(cursor.votes, event.log_place, OWN_WIDTH)
        x = where(own_vector(axes.age) == 0, x, event.age)
        x = where(own_vector(axes.log_age) == 0, x, event.log_age)
        x = where(own_vector(axes.moment) == 0, x, event.time - now if event.time < horizon else UNKNOWN)
        weight = _own_weight(axes.falls, x - present)
        sums += weight
        if has_content:
            cosine = cursor.likeness.cosines[np.uint32(event.cascade)]
            alike, very_alike = alike + weight * cosine, very_alike + weight * (cosine * cosine * cosine)
            held = (
                load(TERM_BITS, 0, LEADING_TERMS, LEADING_TERMS)
                & cursor.likeness.held[np.uint32(event.cascade)]
            )
            term_counts, closest = where(held == 0, term_counts, term_counts + 1), max(closest, cosine)
    if has_content and n_visible:
        _write_content(cursor, sums, alike, very_alike, closest, out)
        _write_terms(cursor.likeness.terms, term_counts, n_visible, out)
    return sums, n_visible, n_matched


@inlined
def _shared_sums(index: EventIndex, queries: Queries, cursor: Cursor, n_matched: int) -> Any:
    position, axes, sums = cursor.states[0].position, SHARED_COLUMNS, fill(cursor.votes, 0, SHARED_WIDTH)
    time, now, horizon = queries.time[position], queries.now[position], queries.horizon[position]
    for k in range(np.uint64(n_matched)):
        event = index.events[cursor.matched[k]]
        slot = np.uint32(cursor.slots[np.uint32(event.cascade)])
        touched = cursor.touched[slot]
        lag = event.time - touched.anchor_shift - time if event.time < UNKNOWN else UNKNOWN
        x = fill(cursor.votes, event.place - touched.anchor_place, SHARED_WIDTH)
        x = where(shared_vector(axes.lag) == 0, x, or_unknown(lag))
        x = where(shared_vector(axes.moment) == 0, x, event.time - now if event.time < horizon else UNKNOWN)
        sums += shared_vector(cursor.votes, slot) * _shared_weight(axes.falls, x)
    return sums


@stepwise
def describe(
    index: EventIndex,
    graph: FriendIndex,
    queries: Queries,
    details: Details,
    cursor: Cursor,
    users: Any,
    out: Any,
    eligible: Any,
) -> None:
    """Write the (users, features) that the scorer reads, and whether each user is a candidate.

    A user who is none, such as −1, gets zeros.
    """
    position = cursor.states[0].position
    now, horizon = queries.now[position], queries.horizon[position]
    began = queries.began[cursor.states[0].cascade]
    for k, user in enumerate(users):
        _ask_ahead(index, graph, details.rhythm, cursor, users, k)
        row, eligible[k] = out[k], user >= 0 and not is_in_prefix(queries, cursor, user)
        store(row, 0, N_FEATURES, fill(row, 0, N_FEATURES))
        if not eligible[k]:
            continue
        start, stop, before, after = events_read(index, queries, user, position)
        own, n_visible, n_matched = _own_sums(index, queries, cursor, start, stop, row)
        own += own_vector(OWN_COLUMNS.counts_all) * (before + after)
        own += own_vector(OWN_COLUMNS.counts_earlier) * (before * (horizon > -np.inf))
        store(row, OWN_START, N_OWN, log(own * OWN_GAIN + 1))
        if n_matched:
            shared = _shared_sums(index, queries, cursor, n_matched) * shared_vector(cursor.normaliser)
            store(row, 0, N_SHARED, log(shared * SHARED_GAIN + 1))
        has_friends = graph.starts[user + 1] > graph.starts[user]
        if has_friends:
            ties = ties_now(cursor, user) * friends_vector(FRIENDS_COLUMNS.gain)
            store(row, FRIENDS_START, N_FRIENDS, log(ties + 1))
            store(row, DEGREES_START, N_DEGREES, load(graph.degrees, user * N_DEGREES, N_DEGREES, N_DEGREES))
        if len(details.rhythm.times):
            read_rhythm(
                details.rhythm,
                user,
                cursor.bins,
                now,
                horizon,
                began,
                row,
                RHYTHM_START,
            )
        if len(details.replies.times):
            store(
                row,
                REPLIES_START,
                N_REPLIES,
                log(replies_of(cursor.replies, user, position) * REPLIES_GAIN + 1),
            )
        eligible[k] = before + n_visible + after > 0 or has_friends or not queries.known_only
