"""Walking along a cascade, user by user, and reading off any candidate's evidence on the way.

A step updates only the cascades and the users that the new prefix user touches. Every kind of one table is
a lane of one vector.
"""

from typing import Any

import numpy as np

from dmhant.evidence.kinds import FRIENDS, HUB, KINDS, OWN, SHARED, Match, Tables, Tie
from dmhant.evidence.records import UNKNOWN, Events, Queries, Ties, Walk
from dmhant.ops.kernels.jit import compiled, inlined
from dmhant.ops.kernels.simd import exp, fill, load, log, store, where

S, W, F, K = len(SHARED), len(OWN), len(FRIENDS), len(KINDS)
UNTOUCHED, HIDDEN = -1, -2
START, NEXT, TOUCHED, STEP, FIRST_STEP, RECENT = range(6)  # The walk's counters.
SAME = 1e-6
QUIET = 64  # How busy the present is, is told by the time that this many events took.


@inlined
def _shared_reach(tables: Tables, row: int, x: float) -> Any:
    return load(tables.shared, (row + (x > 0)) * S, S, S) * abs(x)


@inlined
def _own_reach(tables: Tables, row: int, x: float) -> Any:
    return load(tables.own, (row + (x > 0)) * W, W, W) * abs(x)


@inlined
def _or_unknown(x: float) -> float:
    """A difference of times: UNKNOWN if either is, and exactly 0 if only rounding parts them."""
    return 0.0 if abs(x) < SAME else x if abs(x) < UNKNOWN / 2 else UNKNOWN


@inlined
def _visible(events: Events, queries: Queries, walk: Walk, event: int, position: int) -> bool:
    seen = events.keys[queries.mode[position], event] < queries.cutoff[position]
    return seen and walk.slot[events.cascade[event]] != HIDDEN


@compiled
def part_of(walks: Walk, p: int) -> Walk:
    """One thread's walk."""
    w = walks
    return Walk(
        w[0][p], w[1][p], w[2][p], w[3][p], w[4][p], w[5][p], w[6][p], w[7][p],
        w[8][p], w[9][p], w[10][p], w[11][p], w[12][p], w[13][p], w[14][p],
    )  # fmt: skip


@inlined
def _forget_cascades(walk: Walk) -> None:
    for slot in range(walk.counters[TOUCHED]):
        walk.slot[walk.touched[slot]] = UNTOUCHED
    walk.counters[TOUCHED], walk.row[1] = 0, 0


@compiled
def begin(queries: Queries, walk: Walk, cascade: int) -> None:
    """Stand before the root of one of the queries."""
    walk.slot[:] = UNTOUCHED
    walk.counters[TOUCHED], walk.row[1] = 0, 0
    for k in range(queries.hidden_offsets[cascade], queries.hidden_offsets[cascade + 1]):
        walk.slot[queries.hidden[k]] = HIDDEN
    walk.counters[START] = walk.counters[NEXT] = queries.offsets[cascade]
    walk.counters[FIRST_STEP] = walk.counters[STEP] + 1


@inlined
def _match_cascades(
    tables: Tables, events: Events, queries: Queries, walk: Walk, joined: int, position: int
) -> None:
    """Add the user at `joined` to the similarity of each of their cascades, as seen from `position`."""
    user, time, is_root = queries.users[joined], queries.time[joined], joined == walk.counters[START]
    popularity = 0
    for event in range(events.starts[user], events.starts[user + 1]):
        popularity += _visible(events, queries, walk, event, position)
    walk.row[0] = np.log1p(popularity)
    walk.row[1] += walk.row[0]
    rare, matches = 1 / np.sqrt(popularity + 1), tables.matches
    decay = exp(load(tables.shared, 0, S, S) * (joined - position))
    base = load(matches, Match.RARE.value * S, S, S) * rare + load(matches, Match.EACH.value * S, S, S)
    base += load(matches, Match.RARER.value * S, S, S) * (rare * rare)
    base += load(matches, Match.ROOT.value * S, S, S) * (rare * is_root)
    for event in range(events.starts[user], events.starts[user + 1]):
        if not _visible(events, queries, walk, event, position):
            continue
        cascade, place, offset = events.cascade[event], events.facts[event, 0], events.time[event] - time
        slot, match = walk.slot[cascade], base
        if slot == UNTOUCHED:
            slot = walk.slot[cascade] = walk.counters[TOUCHED]
            walk.touched[slot] = cascade
            walk.counters[TOUCHED] += 1
            store(walk.similarity, slot * S, S, fill(matches, 0, S))
        else:
            in_step = abs(offset - walk.anchor[slot, 1]) < SAME and time > walk.anchor[slot, 2]
            match += load(matches, Match.IN_STEP.value * S, S, S) * (
                1.0 * (in_step and abs(offset) < UNKNOWN / 2)
            )
            match += load(matches, Match.IN_ORDER.value * S, S, S) * (
                rare * (0 < place - walk.anchor[slot, 0] <= 3)
            )
        match += load(matches, Match.SAME_ROOT.value * S, S, S) * (1.0 * (is_root and place == 0))
        match += (
            load(matches, Match.NEAR.value * S, S, S)
            * exp(fill(matches, abs(_or_unknown(offset)) / -5, S))
            * rare
        )
        store(walk.similarity, slot * S, S, load(walk.similarity, slot * S, S, S) + match * decay)
        walk.anchor[slot, 0], walk.anchor[slot, 1], walk.anchor[slot, 2] = place, offset, time


@inlined
def _ties_now(walk: Walk, user: int) -> Any:
    since = walk.stamp[user] - walk.counters[FIRST_STEP]
    if since < 0:
        return fill(walk.ties, 0, F)
    return load(walk.ties, user * F, F, F) * load(walk.fade, since * F, F, F)


@inlined
def _add_tie(walk: Walk, user: int, tie: Any) -> None:
    store(walk.ties, user * F, F, _ties_now(walk, user) + tie)
    walk.stamp[user] = walk.counters[STEP]


@inlined
def _meet_friends(tables: Tables, ties: Ties, queries: Queries, walk: Walk, joined: int) -> None:
    """Add the user at `joined` to the ties of their friends, and of their friends' friends."""
    start, user, kinds = walk.counters[START], queries.users[joined], tables.ties
    walk.counters[STEP] += 1
    for earlier in range(start, joined + 1):
        steps = load(tables.friends, 0, F, F) * (earlier - joined)
        time = load(tables.friends, F, F, F) * (queries.elapsed[earlier] - queries.elapsed[joined])
        store(walk.fade, (earlier - start) * F, F, exp(steps + time))
    degree = ties.starts[user + 1] - ties.starts[user]
    scarce, reached = 1 / np.log(degree + 2), 0
    for k in range(ties.starts[user], ties.starts[user + 1]):
        friend, tie = ties.friend[k], load(kinds, Tie.FRIEND.value * F, F, F) * (1 / degree)
        tie += load(kinds, Tie.FOLLOWS.value * F, F, F) * (scarce * (ties.direction[k] & 1))
        tie += load(kinds, Tie.FOLLOWED.value * F, F, F) * (scarce * (ties.direction[k] >> 1))
        _add_tie(walk, friend, tie + load(kinds, Tie.ROOT_FRIEND.value * F, F, F) * (1.0 * (joined == start)))
        circle = ties.starts[friend + 1] - ties.starts[friend]
        if circle <= HUB and degree <= HUB:
            weight = np.float32(scarce / circle)
            for other in range(np.uint64(ties.starts[friend]), np.uint64(ties.starts[friend + 1])):
                far = np.uint32(ties.friend[other])
                walk.reached[np.uint64(reached)] = far
                reached += walk.mutual[far] == 0
                walk.mutual[far] += weight
    for k in range(reached):
        far = np.uint32(walk.reached[k])
        _add_tie(walk, far, load(kinds, Tie.MUTUAL.value * F, F, F) * walk.mutual[far])
        walk.mutual[far] = 0


@compiled
def advance(tables: Tables, events: Events, ties: Ties, queries: Queries, walk: Walk, position: int) -> None:
    """Move on until the user at `position` has joined."""
    start, first = walk.counters[START], walk.counters[NEXT]
    for joined in range(first, position + 1):
        _meet_friends(tables, ties, queries, walk, joined)
    mode, cutoff = queries.mode[position], queries.cutoff[position]
    if first > start and (queries.mode[first - 1] != mode or queries.cutoff[first - 1] != cutoff):
        _forget_cascades(walk)  # Live memory has grown, so earlier users may be in more cascades.
        first = start
    decay = exp(load(tables.shared, 0, S, S) * (first - 1 - position))
    for slot in range(walk.counters[TOUCHED]):
        similarity = load(walk.similarity, slot * S, S, S) * decay
        store(walk.similarity, slot * S, S, where(similarity > 1e-10, similarity, 0))
    for joined in range(first, position + 1):
        _match_cascades(tables, events, queries, walk, joined, position)
    walk.counters[NEXT] = position + 1

    totals = fill(walk.value, 0, S)
    for slot in range(walk.counters[TOUCHED]):
        begins, ends = events.offsets[walk.touched[slot]], events.offsets[walk.touched[slot] + 1]
        while events.member_keys[mode, ends - 1] >= cutoff:
            ends -= 1
        walk.length[slot] = ends - begins
        value = load(walk.similarity, slot * S, S, S)
        value = where(load(tables.shared, S, S, S) > 0, value * value * value, value)
        value = where(load(tables.shared, 2 * S, S, S) > 0, value * (1 / (ends - begins)), value)
        value = where(value > 1e-11, value, 0)  # Denormal products would be slow.
        store(walk.value, slot * S, S, value)
        totals += value * (ends - begins)
    store(walk.scale, 0, S, len(walk.stamp) / (totals + 1e-6))
    store(walk.row, 5, S, log(totals + 1e-6))
    walk.row[2] = np.log1p(walk.counters[TOUCHED])
    age = walk.here[0] = _or_unknown(queries.age[position])
    walk.here[1], walk.here[2] = np.log(age + 0.01) if age < UNKNOWN else age, np.log(position - start + 2)
    _look_back(events, queries, walk, position)


@compiled
def _look_back(events: Events, queries: Queries, walk: Walk, position: int) -> None:
    """How long ago the latest event, and the QUIET-th latest, were."""
    now, found = queries.now[position], 0
    rank = walk.counters[RECENT] = np.searchsorted(events.timeline, queries.horizon[position])
    walk.row[3] = walk.row[4] = 0
    while rank > 0 and found < QUIET:
        rank -= 1
        if _visible(events, queries, walk, events.timeline_event[rank], position):
            walk.row[4] = np.log1p(now - events.timeline[rank])
            walk.row[3] = walk.row[3] if found else walk.row[4]
            found += 1


@inlined
def describe(
    tables: Tables, events: Events, ties: Ties, queries: Queries, walk: Walk, user: int, out: Any, at: int
) -> None:
    """Write the user's evidence, before its logarithm, to `out` from offset `at`."""
    position = walk.counters[NEXT] - 1
    time, now, horizon = queries.time[position], queries.now[position], queries.horizon[position]
    age, log_age, log_place = walk.here[0], walk.here[1], walk.here[2]
    keys, cutoff, facts = events.keys[queries.mode[position]], queries.cutoff[position], events.facts
    shared, own = fill(out, 0, S), fill(out, 0, W)
    # Unsigned indices spare the test for a negative one.
    for event in range(np.uint64(events.starts[user]), np.uint64(events.starts[user + 1])):
        slot, then = walk.slot[np.uint32(events.cascade[event])], events.time[event]
        if slot == HIDDEN or keys[event] >= cutoff:
            continue
        moment = then - now if then < horizon else UNKNOWN
        distance = _own_reach(tables, 0, moment) + _own_reach(tables, 2, facts[event, 1] - age)
        distance += _own_reach(tables, 4, facts[event, 2] - log_age) + _own_reach(
            tables, 6, facts[event, 3] - log_place
        )
        own += exp(0 - distance - load(tables.own, 8 * W, W, W) * (100 * facts[event, 0]))
        if slot >= 0:
            lag = then - walk.anchor[slot, 1] - time if then < UNKNOWN else UNKNOWN
            apart = _shared_reach(tables, 3, facts[event, 0] - walk.anchor[slot, 0])
            apart += _shared_reach(tables, 5, _or_unknown(lag)) + _shared_reach(tables, 7, moment)
            shared += load(walk.value, slot * S, S, S) * exp(0 - apart)
    store(out, at, S, shared * load(walk.scale, 0, S, S))
    store(out, at + S, W, own)
    store(out, at + S + W, F, _ties_now(walk, user))
    store(out, at + K - 2, 2, load(ties.degrees, 2 * user, 2, 2))


@inlined
def compress(tables: Tables, out: Any, at: int) -> None:
    """x ← log(1 + scale · x), in place."""
    store(out, at, S, log(load(out, at, S, S) * 5 + 1))
    store(out, at + S, W, log(load(out, at + S, W, W) * 10 + 1))
    store(out, at + S + W, F, log(load(out, at + S + W, F, F) * load(tables.friends, 2 * F, F, F) + 1))
