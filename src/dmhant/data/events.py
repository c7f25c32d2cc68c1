"""From loose events to cascades: in order of time, and with each user once."""

import numpy as np


def first_events(cascades: np.ndarray, users: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
    """The index of each user's first event in each cascade, ordered by cascade, then time, then index.

    Args:
        cascades: (E,) each event's cascade, a number from 0 to below 2**31.
        users: (E,) each event's user, likewise.
        times: (E,) any numbers that order the events; NaN comes last.
    """
    events, cascades = _by_cascade_and_time(cascades, times)
    by_user, user = _stable_sort(users[events])
    cascade = cascades[by_user]
    return np.delete(events, by_user[1:][(user[1:] == user[:-1]) & (cascade[1:] == cascade[:-1])])


def _by_cascade_and_time(cascades: np.ndarray, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """What `np.lexsort` gives, sooner, and the cascades in that order.

    One sort goes by cascade and a rounded time; only events that it cannot tell apart are sorted exactly.
    """
    if times is None or (times[1:] >= times[:-1]).all():
        return _stable_sort(cascades)
    bits = min(62 - len(times).bit_length() - int(cascades.max()).bit_length(), 40)
    known = np.isfinite(times)
    low, high = (float(times[known].min()), float(times[known].max())) if known.any() else (0.0, 0.0)
    rounded = np.fmax(np.fmin(times, high) - low, 0) * ((2**bits - 1) / (high - low or 1))
    events, keys = _stable_sort(cascades.astype(np.int64) << bits | rounded.astype(np.int64))
    same = keys[1:] == keys[:-1]
    close = np.flatnonzero(np.append(same, False) | np.insert(same, 0, False))
    events[close] = events[close][np.lexsort((times[events[close]], keys[close]))]
    return events, (keys >> bits).astype(np.int32)


def _stable_sort(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order and the sorted numbers. Each carries its index: NumPy sorts values faster than indices."""
    bits = len(numbers).bit_length()
    packed = np.left_shift(numbers, bits, dtype=np.int64)
    packed |= np.arange(len(numbers), dtype=np.int32)
    packed.sort()
    return packed & (2**bits - 1), (packed >> bits).astype(numbers.dtype, copy=False)
