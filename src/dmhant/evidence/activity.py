"""Every user's activity as of any moment, by moving back and forth along the memory's timeline."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dmhant.data.memory import Memory
from dmhant.ops.kernels.jit import compiled


class RunningTotals(NamedTuple):
    """For each event of the timeline, its user's total before and after it; and each user's last total."""

    users: np.ndarray
    before: np.ndarray
    after: np.ndarray
    final: np.ndarray


def event_counts(memory: Memory) -> RunningTotals:
    return _totals(memory, np.zeros(len(memory.timeline)), False)


def log_activity(memory: Memory, lifetime: float, origin: float) -> RunningTotals:
    """log Σ exp((t − origin) / lifetime): the decayed count of events, up to a term that all users share."""
    return _totals(memory, (memory.cascades.known_times[memory.timeline] - origin) / lifetime, True)


def _totals(memory: Memory, log_weights: np.ndarray, in_logs: bool) -> RunningTotals:
    users = memory.cascades.users[memory.timeline]
    before, after = np.empty((2, len(users)), np.float32)
    running = np.full(memory.n_users, -np.inf if in_logs else 0.0)
    _accumulate(users, log_weights, in_logs, running, before, after)
    return RunningTotals(users, before, after, running.astype(np.float32))


@compiled
def _accumulate(users: Any, log_weights: Any, in_logs: bool, running: Any, before: Any, after: Any) -> None:
    for event, user in enumerate(users):
        before[event] = running[user]
        running[user] = np.logaddexp(running[user], log_weights[event]) if in_logs else running[user] + 1
        after[event] = running[user]


def totals_before(
    memory: Memory, totals: RunningTotals, moments: np.ndarray, blocks: Iterable[slice]
) -> Iterator[np.ndarray]:
    """For each block of `moments`, the (moments, N) totals of the events strictly before each."""
    counted = np.full(len(moments), len(totals.users))
    if memory.clock == "absolute":
        counted = np.searchsorted(memory.derived(timeline_times), moments)  # NaN comes after all.
    current, at = totals.final.copy(), len(totals.users)
    for rows in blocks:
        out = np.empty((rows.stop - rows.start, len(current)), np.float32)
        at = _move(totals, current, at, counted[rows], out)
        yield out


def timeline_times(memory: Memory) -> np.ndarray:
    return memory.cascades.known_times[memory.timeline]


@compiled
def _move(totals: RunningTotals, current: Any, at: int, stops: Any, out: Any) -> int:
    for row, stop in enumerate(stops):
        for event in range(at, stop):
            current[totals.users[event]] = totals.after[event]
        for event in range(at - 1, stop - 1, -1):
            current[totals.users[event]] = totals.before[event]
        at = stop
        for user in range(len(current)):
            out[row, user] = current[user]
    return at
