"""When users are active, repeated events included: the `Rhythm` and `Lately` features.

Each user's profile of the day and the week is kept as it stood after each of their events, so reading a
candidate takes one search, however long their history is.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dmhant.data.cascades import offsets_of
from dmhant.data.memory import Memory
from dmhant.evidence.features import HOUR_SPREAD, LATELY, RHYTHM, RHYTHM_MEMORIES, RHYTHM_PRIOR
from dmhant.evidence.scale import TimeScale
from dmhant.ops.kernels.jit import compiled, first_from, inlined
from dmhant.ops.kernels.simd import fill, load, log, store

HOURS, WEEKDAYS, BINS = 24, 7, 32  # A profile has the hours and then the weekdays.
STEPS = 32  # A logarithm is stored as a whole number of 1 / STEPS.
N_RHYTHM, N_LATELY = len(RHYTHM), len(LATELY)
KEEPS = np.array([1 - 1 / events for events in RHYTHM_MEMORIES], np.float32)
PROFILE_OF = np.array([RHYTHM_MEMORIES.index(feature.events) * BINS for feature in RHYTHM])
HOURS_AHEAD = np.array([feature.hours_ahead for feature in RHYTHM])
IS_WEEKLY = np.array([feature.weekly for feature in RHYTHM])
BACK = np.array([feature.back for feature in LATELY])
SINCE_ROOT = np.array([feature.since_root for feature in LATELY])


class RhythmIndex(NamedTuple):
    starts: np.ndarray  # (N + 1,) all zero without an absolute clock
    times: np.ndarray  # Of each user's events, in order
    profiles: np.ndarray  # (events, memories × BINS) int8: log of the user's share over everyone's


def hours_of_week(times: np.ndarray, day: float | None) -> np.ndarray:
    """From 0 to below 168; NaN where unknown."""
    return times / (day or np.nan) % WEEKDAYS * HOURS % (WEEKDAYS * HOURS)


def activity_of(memory: Memory) -> tuple[np.ndarray, np.ndarray]:
    """(N + 1,) where each user's events start, and their times in order; repeated events are among them."""
    cascades, more = memory.cascades, memory.interactions
    events = pd.DataFrame(
        {"user": np.append(cascades.users, more["user"]), "time": np.append(cascades.times, more["time"])}
    )
    events = events[: None if memory.clock == "absolute" else 0].dropna()
    users, times = events["user"].to_numpy(), events["time"].to_numpy()
    order = np.lexsort((times, users))
    order = order[(np.diff(users[order], prepend=-1) != 0) | (np.diff(times[order], prepend=0) != 0)]
    return offsets_of(np.bincount(users[order], minlength=memory.n_users)), times[order]


def rhythm_index(memory: Memory, scale: TimeScale) -> RhythmIndex:
    (starts, times), day = memory.derived(activity_of), scale.day
    profiles = np.zeros((len(times) if day else 0, len(KEEPS) * BINS), np.int8)
    if day:
        users = np.repeat(np.arange(memory.n_users), np.diff(starts))
        # A user with one event needs no running sums.
        slots = np.cumsum(np.diff(starts) > 1) * (np.diff(starts) > 1)
        order, sums = (
            np.argsort(times, kind="stable"),
            np.zeros((slots.max() + 1, len(KEEPS), BINS), np.float32),
        )
        _profile(
            order, slots[users], (hours_of_week(times, day) * 4).astype(np.int64), _spreads(), sums, profiles
        )
    return RhythmIndex(starts, scale(times), profiles)


def _spreads() -> np.ndarray:
    """(quarter hours of a week, BINS): what an event adds to each hour and weekday, and to the count."""
    hour = (np.arange(4 * WEEKDAYS * HOURS)[:, None] + 0.5) / 4
    apart = (np.arange(HOURS) + 0.5 - hour + HOURS / 2) % HOURS - HOURS / 2
    near = np.exp(-0.5 * (apart / HOUR_SPREAD) ** 2)
    parts = near / near.sum(axis=1)[:, None], hour // HOURS == np.arange(WEEKDAYS), np.ones_like(hour)
    return np.hstack(parts, dtype=np.float32)


@compiled
def _profile(order: Any, slots: Any, quarters: Any, spreads: Any, sums: Any, profiles: Any) -> None:
    everyone = spreads.sum(axis=0) / np.float32(len(spreads) / 100)  # It starts flat.
    logs = np.empty(BINS, np.float32)
    for event in order:
        usual = load(everyone, 0, BINS, BINS) / everyone[-1]
        added = load(spreads, quarters[event] * BINS, BINS, BINS)
        for memory, keep in enumerate(KEEPS):
            at = (slots[event] * len(KEEPS) + memory) * BINS
            store(sums, at, BINS, load(sums, at, BINS, BINS) * (keep * (slots[event] > 0)) + added)
            weight = sums[slots[event], memory, -1] + RHYTHM_PRIOR
            store(logs, 0, BINS, log((load(sums, at, BINS, BINS) / usual + RHYTHM_PRIOR) / weight) * STEPS)
            for place in range(BINS):
                profiles[event, memory * BINS + place] = min(max(np.rint(logs[place]), -127), 127)
        store(everyone, 0, BINS, load(everyone, 0, BINS, BINS) + added)


@inlined
def bins_at(hour_of_week: float, out: Any) -> None:
    """Where in a profile each `Rhythm` feature is read; −1 at an unknown time."""
    for k in range(N_RHYTHM):
        hour = int(hour_of_week) + HOURS_AHEAD[k] + WEEKDAYS * HOURS if hour_of_week >= 0 else 0
        place = HOURS + hour // HOURS % WEEKDAYS if IS_WEEKLY[k] else hour % HOURS
        out[k] = PROFILE_OF[k] + place if hour_of_week >= 0 else -1


@inlined
def read_rhythm(
    index: RhythmIndex, user: int, bins: Any, now: float, horizon: float, began: float, out: Any, at: int
) -> None:
    """Write the `Rhythm` and then the `Lately` features into the row `out`, from `at` on."""
    start = index.starts[user]
    stop = first_from(index.times, start, index.starts[user + 1], horizon)
    for k in range(N_RHYTHM):
        out[at + k] = index.profiles[stop - 1, bins[k]] / STEPS if stop > start and bins[0] >= 0 else 0
    at += N_RHYTHM
    for k in range(N_LATELY):
        if SINCE_ROOT[k]:
            out[at + k] = 10 * (stop - first_from(index.times, start, stop, began))
        else:
            out[at + k] = 1e4 / (now - index.times[stop - BACK[k]] + 0.003) if stop - BACK[k] >= start else 0
    store(out, at, N_LATELY, log(load(out, at, N_LATELY, 8) + fill(out, 1, 8)) * 0.5)
