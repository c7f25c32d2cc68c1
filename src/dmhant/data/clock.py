"""Putting times on a data set's clock, and refusing those that are on another scale."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.settings import Clock
from dmhant.util.errors import DataError

_EPOCH_UNITS = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
# The ranges in which present-day moments fall, by the way that they are written
SCALES = {
    **{f"{unit} since 1970": (3e8 * factor, 4e9 * factor) for unit, factor in _EPOCH_UNITS.items()},
    "a date in digits (YYYYMMDD)": (19_700_101, 21_001_231),
    "a date in digits (YYYYMMDDhhmmss)": (19_700_101e6, 21_001_232e6),
    "a spreadsheet's serial date": (25_569, 73_050),
}
FEWEST_TO_JUDGE = 8  # Fewer times than this do not show what their scale is.

Where = Callable[[int], str]  # Names the place of an entry for a message, such as "events.csv, line 12".


def on_clock(
    cascades: Cascades, clock: Clock | None, origins: np.ndarray | None = None
) -> tuple[Cascades, np.ndarray]:
    """The cascades with their times as `clock` counts them, and (M,) what was subtracted from each's.

    A relative clock counts from the root, whose time is 0 even if it had none. Where these are further events
    of known cascades, `origins` has what was subtracted from the earlier ones, and NaN for a new cascade.
    """
    if clock != "relative":
        times = cascades.times if clock == "absolute" else np.full(len(cascades.times), np.nan)
        return replace(cascades, times=times), np.zeros(len(cascades))
    is_new = np.ones(len(cascades), bool) if origins is None else np.isnan(origins)
    roots = cascades.offsets[:-1]
    origins = np.where(is_new, np.nan_to_num(cascades.times[roots]), 0 if origins is None else origins)
    times = cascades.times - origins[cascades.owner]
    times[roots[is_new]] = 0
    return replace(cascades, times=times), origins


def scale_of(time: float) -> str | None:
    return next((name for name, (low, high) in SCALES.items() if low <= time <= high), None)


def length_of_day(times: np.ndarray, seconds_per_unit: float | None) -> float | None:
    """A day in the unit of these moments. Where that is not stated, their size may show it."""
    lengths = {f"{unit} since 1970": 86_400 * factor for unit, factor in _EPOCH_UNITS.items()}
    shown = lengths.get(scale_of(np.fmin.reduce(times)) or "")
    return 86_400 / seconds_per_unit if seconds_per_unit else shown


def _described(time: float) -> str:
    scale = scale_of(time)
    return f"{time:.15g}" + (f", which looks like {scale}" if scale else "")


def refuse_mixed_scales(times: np.ndarray, where: Where) -> None:
    """Raise if most times are moments on one scale, and the others are at least ten times off."""
    known = times[~np.isnan(times)]
    if len(known) < FEWEST_TO_JUDGE:
        return
    usual = float(np.quantile(known[:: len(known) // 10_001 + 1], 0.5, method="lower"))
    if not scale_of(usual) or (usual / 10 <= known.min() and known.max() <= usual * 10):
        return
    near, far = (known > usual / 3) & (known < usual * 3), (known < usual / 10) | (known > usual * 10)
    # Waits since a root spread over all sizes; two scales leave a gap. So may a few waits of about a day in
    # seconds, which are as large as serial dates: there the others must be rare, or moments themselves.
    could_be_waits = usual < SCALES["seconds since 1970"][0] and not scale_of(known[far.argmax()])
    if (near | far).all() and not (could_be_waits and far.mean() > 0.05):
        first, count = np.flatnonzero(~np.isnan(times))[far.argmax()], int(far.sum())
        others = f"So are {count - 1:,} more. Write all on one scale" if count > 1 else "Correct or remove it"
        raise DataError(
            f"{where(int(first))}: the time {_described(times[first])}, is on another scale than most, "
            f"such as {_described(usual)}. {others}."
        )


def refuse_other_scale(times: np.ndarray, span: tuple[float, float], where: Where) -> None:
    """Raise if further times lie so far from the `span` of a data set's that their unit must differ."""
    first, last = span
    if last - first < first:  # Moments, which are all of about one size
        low, high = first / 10, last * 10
    else:
        reach = 500 * max(abs(first), abs(last), 1)
        low, high = -reach, reach
    if (outside := (times < low) | (times > high)).any():
        event = int(outside.argmax())
        raise DataError(
            f"{where(event)}: the time {_described(times[event])}, is not on the scale of the run's times. "
            f"They go from {first:.15g} to {_described(last)}. Give times on that scale."
        )
