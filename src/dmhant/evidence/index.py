"""A memory as the arrays that the kernels read. They are built once for each memory, and never written."""

from typing import NamedTuple

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.context import adjacency
from dmhant.data.memory import Memory
from dmhant.evidence.content import ContentIndex, Items
from dmhant.evidence.features import DEGREE_GAIN, DEGREES
from dmhant.evidence.replies import ReplyIndex
from dmhant.evidence.rhythm import RhythmIndex
from dmhant.evidence.scale import TimeScale

UNKNOWN = 1e15  # The time or age of an event that has none: far from every other.
FOLLOWS, FOLLOWED = 1, 2  # Bits of `FriendIndex.direction`: the friend follows this user, or is followed.


EVENT = np.dtype(
    [
        ("time", np.float64),
        ("cascade", np.int32),
        ("place", np.float32),  # In its cascade; the root's is 0.
        ("log_place", np.float32),
        ("age", np.float32),  # Of its cascade
        ("log_age", np.float32),
    ],
    align=True,
)


class EventIndex(NamedTuple):
    """The memory's events in three orders. An event is seen by a prefix if it is known before the cutoff."""

    # User by user:
    user_starts: np.ndarray  # (N + 1,)
    events: np.ndarray  # of `EVENT`
    known_at: np.ndarray
    # Cascade by cascade:
    cascade_starts: np.ndarray  # (M + 1,)
    members: np.ndarray
    member_known_at: np.ndarray
    # In order of time:
    timeline_known_at: np.ndarray
    timeline_time: np.ndarray
    timeline_user: np.ndarray
    timeline_cascade: np.ndarray
    in_time_order: bool  # Whether each user's events are: only on an absolute clock


class Details(NamedTuple):
    """What a log tells besides who joined when. A parallel kernel cannot be handed nested tuples, so it is
    given the parts, and each thread puts them together.
    """

    items: Items  # Of the batch
    content: ContentIndex
    rhythm: RhythmIndex
    replies: ReplyIndex


class FriendIndex(NamedTuple):
    """The graph, as CSR rows of friends."""

    starts: np.ndarray
    friends: np.ndarray
    direction: np.ndarray
    degrees: np.ndarray  # (N, degree features) as the scorer reads them


def ages_of(cascades: Cascades, times: np.ndarray) -> np.ndarray:
    """The time since each cascade's first recorded one."""
    return times - np.fmin.reduceat(times, cascades.offsets[:-1])[cascades.owner]


def event_index(memory: Memory, scale: TimeScale) -> EventIndex:
    cascades, by_user = memory.cascades, memory.by_user
    ages = ages_of(cascades, scale(cascades.times))
    times, known_at = (np.nan_to_num(scale(t), nan=UNKNOWN) for t in (cascades.times, cascades.known_times))
    events = np.empty(len(times), EVENT)
    events["time"], events["cascade"] = times, cascades.owner
    events["place"], events["log_place"] = cascades.position, np.log1p(cascades.position)
    events["age"], events["log_age"] = np.nan_to_num([ages, np.log(ages + 0.01)], nan=-UNKNOWN)
    timeline = memory.timeline if memory.clock == "absolute" else np.argsort(known_at, kind="stable")
    members = cascades.users.astype(np.int32)
    return EventIndex(
        user_starts=memory.user_offsets,
        events=events[by_user],
        known_at=known_at[by_user],
        cascade_starts=cascades.offsets,
        members=members,
        member_known_at=known_at,
        timeline_known_at=known_at[timeline],
        timeline_time=times[timeline],
        timeline_user=members[timeline],
        timeline_cascade=cascades.owner[timeline].astype(np.int32),
        in_time_order=memory.clock == "absolute",
    )


def friend_index(memory: Memory) -> FriendIndex:
    follows = adjacency(memory.edges, memory.n_users)
    both = (FOLLOWS * follows.T + FOLLOWED * follows).tocsr()
    degrees = np.column_stack([follows.sum(axis=0 if feature.incoming else 1) for feature in DEGREES])
    return FriendIndex(
        starts=both.indptr.astype(np.int64),
        friends=both.indices.astype(np.int32),
        direction=both.data.astype(np.int8),
        degrees=np.log1p(DEGREE_GAIN * degrees, dtype=np.float32),
    )
