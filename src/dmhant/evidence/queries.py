"""A batch as the kernels read it, and the facts about a prefix that need no kernel."""

from typing import NamedTuple

import numpy as np
import torch

from dmhant.data.batches import Batch
from dmhant.data.memory import Memory
from dmhant.evidence.features import SHARED
from dmhant.evidence.rhythm import hours_of_week
from dmhant.evidence.scale import TimeScale

UNTIMED_SHARE = 0.05  # Training sees this share of cascades without their times, as predictions may come,
STALE_SHARE = 0.1  # and this share with a memory whose activity stopped a while ago.


class Queries(NamedTuple):
    # For each cascade:
    offsets: np.ndarray  # (B + 1,)
    hidden: np.ndarray  # Its place in the memory, where it is left out; or −1
    began: np.ndarray  # Its first recorded time, or ∞
    # For each position:
    cascade: np.ndarray
    users: np.ndarray
    time: np.ndarray  # NaN where unknown
    age: np.ndarray
    elapsed: np.ndarray  # The sum of the known gaps
    now: np.ndarray  # The moment from which activity is seen; NaN where unknown
    hour_of_week: np.ndarray  # NaN where unknown
    horizon: np.ndarray  # Events from here on do not count as activity,
    cutoff: np.ndarray  # and from here on are not seen at all.
    # For each row:
    rows: np.ndarray  # Its position
    n_candidates: np.ndarray
    # For all:
    history: int  # The most events of one user that are read
    window: int  # The most users of a prefix that are read, besides its root
    known_only: bool  # Whether a user with no event and no friend yet is no candidate


class PlainFacts(NamedTuple):
    """(P,) each."""

    log_position: np.ndarray
    is_root: np.ndarray
    is_repeat: np.ndarray
    is_untimed: np.ndarray
    log_time_left: np.ndarray  # Cascades are cut off where the record stops, and habits drift on the way.
    log_degree: np.ndarray
    log_gap: np.ndarray
    log_previous_gap: np.ndarray
    log_age: np.ndarray
    log_mean_gap: np.ndarray


CONTENT_FACTS = ("has_content", "log_mean_likeness", "log_mean_likeness³")
# The kernels write these, and then the logarithm of each `Shared` feature's total over all users.
MEMORY_FACTS = (
    "log_popularity",
    "sum_log_popularity",
    "log_cascades_alike",
    "log_silence",
    "log_quiet",
    *CONTENT_FACTS,
)
PREFIX_FACTS = (*PlainFacts._fields, *MEMORY_FACTS, *(f"total {feature.name}" for feature in SHARED))


def queries_of(
    batch: Batch,
    memory: Memory,
    scale: TimeScale,
    vary: bool,
    history: int,
    window: int,
    known_only: bool,
) -> Queries:
    """With `vary`, some cascades lose their times or see a stale memory."""
    cascades, absolute = batch.cascades, memory.clock == "absolute"
    time, moments, end = scale(cascades.times), batch.moments(memory), scale(memory.end)
    now, just_after = scale(moments), np.nextafter(end, np.inf)
    if absolute:  # Rounding must not hide the latest event. In a frozen memory, activity fades no further.
        now = np.where(moments > memory.end, np.maximum(now, just_after) if memory.live else just_after, now)
    horizon = now
    if vary:
        draw, wait = torch.rand(2, len(cascades), dtype=torch.float64).numpy()[:, cascades.owner]
        time = np.where((draw < UNTIMED_SHARE) & (absolute | (cascades.position > 0)), np.nan, time)
        now = now if absolute else time
        stale = absolute & (draw > 1 - STALE_SHARE) & (not memory.live)
        horizon = np.where(stale, now - (end / 4) * wait**2, now)
    elapsed = np.cumsum(np.nan_to_num(_gaps(time, cascades.position)))
    began = np.fmin.reduceat(time, cascades.offsets[:-1])
    return Queries(
        offsets=cascades.offsets,
        hidden=memory.places_of(cascades.keys),
        began=np.nan_to_num(began, nan=np.inf),
        cascade=cascades.owner,
        users=cascades.users,
        time=time,
        age=(time if batch.now is None else scale(moments)) - began[cascades.owner],
        elapsed=elapsed - elapsed[cascades.offsets[cascades.owner]],
        now=now,
        hour_of_week=hours_of_week(np.where(np.isnan(time), np.nan, moments), scale.day),
        horizon=np.nan_to_num(horizon, nan=-np.inf),
        cutoff=memory.cutoffs(now),
        rows=batch.host_rows,
        n_candidates=batch.candidate_counts(memory.n_users),
        history=history,
        window=window,
        known_only=known_only,
    )


def _gaps(time: np.ndarray, position: np.ndarray) -> np.ndarray:
    return np.where(position == 0, np.nan, np.diff(time, prepend=0))


def plain_facts(
    queries: Queries, position: np.ndarray, degrees: np.ndarray, time_left: np.ndarray
) -> np.ndarray:
    """(R, plain facts), given each user's number of edges, and each position's time to the record's end."""

    def log_span(span: np.ndarray) -> np.ndarray:
        return np.log(np.nan_to_num(span, nan=1) + 1e-3)

    users, is_root, gap = queries.users, position == 0, _gaps(queries.time, position)
    facts = PlainFacts(
        log_position=np.log1p(position),
        is_root=is_root,
        is_repeat=~is_root & (users == np.roll(users, 1)) & (users >= 0),
        is_untimed=np.isnan(queries.time),
        log_time_left=np.log1p(np.nan_to_num(np.maximum(time_left, 0))),
        log_degree=np.log1p(degrees[users] * (users >= 0)),
        log_gap=log_span(gap),
        log_previous_gap=log_span(np.where(is_root, np.nan, np.roll(gap, 1))),
        log_age=log_span(queries.age),
        log_mean_gap=log_span(queries.age / np.maximum(position, 1)),
    )
    return np.column_stack(facts)[queries.rows].astype(np.float32)
