"""The arrays that the evidence kernels read and write. Times are in units of the median gap."""

from typing import NamedTuple

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.memory import Memory
from dmhant.data.splits import Context
from dmhant.evidence.kinds import FRIENDS, SHARED

UNKNOWN = 1e15  # The time or age of an event that has none: far from every other.
ROW_FACTS = 5 + len(SHARED)


class Events(NamedTuple):
    """The memory. An event is visible when `keys[mode, event] < cutoff`; see `Queries`."""

    # User by user:
    starts: np.ndarray  # (N + 1,)
    cascade: np.ndarray
    time: np.ndarray
    facts: np.ndarray  # (E, 4): place, age, log age, log place
    rank: np.ndarray  # Its place in order of time
    keys: np.ndarray  # (2, E): when it became known; whether it is not a training event
    # Cascade by cascade:
    offsets: np.ndarray  # (M + 1,)
    members: np.ndarray
    member_keys: np.ndarray
    # In order of time:
    timeline: np.ndarray
    timeline_event: np.ndarray  # Its number, user by user
    timeline_user: np.ndarray


class Ties(NamedTuple):
    """The graph, as CSR rows of friends."""

    starts: np.ndarray
    friend: np.ndarray
    direction: np.ndarray  # Bit 0: the friend follows this user. Bit 1: this user follows the friend.
    degrees: np.ndarray  # (N, 2): followers, and users followed


class Queries(NamedTuple):
    """A batch, position by position."""

    offsets: np.ndarray  # (B + 1,)
    users: np.ndarray
    time: np.ndarray  # NaN where unknown
    age: np.ndarray
    elapsed: np.ndarray  # The sum of the known gaps
    now: np.ndarray  # The moment from which activity is seen; NaN where unknown
    horizon: np.ndarray  # Activity from here on is not seen
    mode: np.ndarray
    cutoff: np.ndarray
    hidden_offsets: np.ndarray  # (B + 1,) CSR rows of the remembered cascades that are left out
    hidden: np.ndarray


class Walk(NamedTuple):
    """What one thread knows about the prefix that it has reached. Touched cascades take slots in turn."""

    counters: np.ndarray  # See the names in `walk.py`
    slot: np.ndarray  # (M,) each cascade's slot, UNTOUCHED or HIDDEN
    touched: np.ndarray  # (M,) each slot's cascade
    similarity: np.ndarray  # (M, kinds)
    value: np.ndarray  # (M, kinds) the similarity, raised and spread
    anchor: np.ndarray  # (M, 3) its place, its time there less its time in the prefix, its time in the prefix
    length: np.ndarray  # (M,) visible events
    scale: np.ndarray  # (kinds,) what makes each kind's mean over users 1
    ties: np.ndarray  # (N, kinds) as of each user's stamp
    stamp: np.ndarray  # (N,) the step at which a user's ties last changed
    fade: np.ndarray  # (longest, kinds) how ties have faded since each position
    row: np.ndarray  # (ROW_FACTS,) facts on the prefix as a whole
    here: np.ndarray  # (3,) the prefix's age, its logarithm, and that of the next place
    mutual: np.ndarray  # (N,) zeros between steps
    reached: np.ndarray  # (N + 1,) the users with a common friend, during a step


def ages_of(cascades: Cascades, times: np.ndarray) -> np.ndarray:
    """The time since each cascade's first recorded one."""
    return times - np.fmin.reduceat(times, cascades.offsets[:-1])[cascades.owner]


def events_of(memory: Memory, times: np.ndarray, training: Cascades) -> Events:
    cascades, order = memory.cascades, memory.by_user
    # An untimed root is known once its cascade's next event is.
    known = np.where(np.isnan(times), np.fmin.reduceat(times, cascades.offsets[:-1])[cascades.owner], times)
    trained = np.zeros(max(cascades.keys.max(), training.keys.max()) + 1, np.int64)
    trained[training.keys] = training.lengths
    keys = np.stack(
        [np.nan_to_num(known, nan=UNKNOWN), cascades.position >= trained[cascades.keys][cascades.owner]]
    )
    ages = ages_of(cascades, times)
    facts = np.column_stack([cascades.position, ages, np.log(ages + 0.01), np.log1p(cascades.position)])
    time = np.nan_to_num(times, nan=UNKNOWN)[order]
    by_time = np.argsort(time, kind="stable")
    return Events(
        memory.user_offsets,
        cascades.owner[order].astype(np.int32),
        time,
        np.nan_to_num(facts, nan=-UNKNOWN).astype(np.float32)[order],
        np.argsort(by_time).astype(np.int32),
        np.ascontiguousarray(keys[:, order]),
        cascades.offsets,
        cascades.users,
        keys,
        time[by_time],
        by_time,
        cascades.users[order][by_time],
    )


def ties_of(context: Context) -> Ties:
    both = (context.follows.T + 2 * context.follows).tocsr()
    degrees = np.column_stack([context.follows.sum(axis=0), context.follows.sum(axis=1)]).astype(np.float32)
    return Ties(
        both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data.astype(np.int8), degrees
    )


def new_walk(parts: int, n_cascades: int, n_users: int, longest: int) -> Walk:
    """A `Walk` for each of `parts` threads, stacked along a first axis."""

    def zeros(dtype: type, *shape: int) -> np.ndarray:
        return np.zeros((parts, *shape), dtype)

    return Walk(
        zeros(np.int64, 8),
        zeros(np.int32, n_cascades) - 1,
        zeros(np.int32, n_cascades),
        zeros(np.float32, n_cascades, len(SHARED)),
        zeros(np.float32, n_cascades, len(SHARED)),
        zeros(np.float64, n_cascades, 3),
        zeros(np.int32, n_cascades),
        zeros(np.float32, len(SHARED)),
        zeros(np.float32, n_users, len(FRIENDS)),
        zeros(np.int64, n_users) - 1,
        zeros(np.float32, longest, len(FRIENDS)),
        zeros(np.float32, ROW_FACTS),
        zeros(np.float32, 3),
        zeros(np.float32, n_users),
        zeros(np.int32, n_users + 1),
    )
