"""Who has answered whom, as dated ties: the `Replies` features."""

from typing import Any, NamedTuple

import numpy as np

from dmhant.data.cascades import offsets_of
from dmhant.data.memory import Memory
from dmhant.evidence.columns import REPLIES_COLUMNS, REPLIES_WIDTH
from dmhant.evidence.scale import TimeScale
from dmhant.ops.kernels.jit import first_from, inlined
from dmhant.ops.kernels.simd import exp, fill, load, store

REPLY = np.dtype([("other", np.uint32), ("cascade", np.int32), ("answered", np.bool_)], align=True)


class ReplyIndex(NamedTuple):
    """Each user's replies, given and received, in order of time."""

    starts: np.ndarray  # (N + 1,)
    replies: np.ndarray  # of `REPLY`; `answered` if the other user answered this one
    times: np.ndarray  # −∞ where unknown


class ReplySums(NamedTuple):
    """A cursor's sums for each user. They count only if their stamp is the current position."""

    sums: np.ndarray
    stamps: np.ndarray


def reply_index(memory: Memory, scale: TimeScale) -> ReplyIndex:
    rows = memory.interactions[memory.interactions["source"] >= 0]
    users = np.append(rows["source"], rows["user"])
    times = np.tile(np.nan_to_num(scale(rows["time"]), nan=-np.inf), 2)
    replies, order = np.empty(len(users), REPLY), np.lexsort((times, users))
    replies["other"], replies["answered"] = (
        np.append(rows["user"], rows["source"]),
        np.repeat([1, 0], len(rows)),
    )
    replies["cascade"] = np.tile(memory.places_of(rows["key"]), 2)
    return ReplyIndex(offsets_of(np.bincount(users, minlength=memory.n_users)), replies[order], times[order])


@inlined
def _columns(array: Any, row: int = 0) -> Any:
    return load(array, row * REPLIES_WIDTH, REPLIES_WIDTH, REPLIES_WIDTH)


@inlined
def replies_of(found: ReplySums, user: int, stamp: int) -> Any:
    if len(found.stamps) and found.stamps[user] == stamp:
        return _columns(found.sums, user)
    return fill(found.sums, 0, REPLIES_WIDTH)


@inlined
def add_replies(
    index: ReplyIndex, found: ReplySums, stamp: int, user: int, is_root: bool, back: int, hidden: int,
    now: float, horizon: float, history: int,
) -> None:  # fmt: skip
    """Add the replies of a prefix user, who is so many places `back`, to the sums of the other party."""
    columns, first = REPLIES_COLUMNS, index.starts[user]
    stop = first_from(index.times, first, index.starts[user + 1], max(horizon, -1e300))
    weight = exp(_columns(columns.decay_rate) * -back) * (1 - _columns(columns.root_only) * (1.0 - is_root))
    for number in range(max(stop - history, first), stop):
        reply = index.replies[number]
        if reply.cascade != hidden:
            idle = now - index.times[number] if index.times[number] > -np.inf else 1e15
            tie = _columns(columns.by_direction, reply.answered) * exp(_columns(columns.time_rate) * -idle)
            sums = replies_of(found, reply.other, stamp) + weight * tie
            store(found.sums, reply.other * REPLIES_WIDTH, REPLIES_WIDTH, sums)
            found.stamps[reply.other] = stamp
