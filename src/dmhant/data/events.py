"""From loose events to cascades: in order of time, and with each user once."""

import numpy as np


def first_events(cascades: np.ndarray, users: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
    """The index of each user's first event in each cascade, ordered by cascade, then time, then index.

    Args:
        cascades: (E,) each event's cascade, a number below 2**31.
        users: (E,) each event's user, likewise.
        times: (E,) any numbers that order the events; NaN comes last.
    """
    events = np.arange(len(users)) if times is None else np.argsort(times, kind="stable")
    events = events[_stable_order(cascades[events])]
    by_user = _stable_order(users[events])
    user, cascade = users[events[by_user]], cascades[events[by_user]]
    return np.delete(events, by_user[1:][(user[1:] == user[:-1]) & (cascade[1:] == cascade[:-1])])


def _stable_order(numbers: np.ndarray) -> np.ndarray:
    """A stable argsort. NumPy sorts values several times faster than indices, so each carries its index."""
    return np.sort(numbers.astype(np.int64) << 32 | np.arange(len(numbers))) & 0xFFFFFFFF
