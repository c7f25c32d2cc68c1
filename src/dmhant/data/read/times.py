"""Numbers and dates as times: the one place that reads them, for files, Python and the command line."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.clock import Where
from dmhant.data.read.arrays import TEXT, as_text, first_true, to_arrow
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError

MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
DATE_TYPES = [pa.timestamp(unit, zone) for unit in ("s", "ns") for zone in (None, "UTC")]
PLAIN_TYPES = (pa.int64(), pa.float64(), *DATE_TYPES)

# Numbers by their decimal mark; the other mark, spaces or apostrophes may group the digits.
GROUPING = "'’ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
NUMBERS = {
    mark: rf"^[+-]?(\d*|[1-9]\d{{0,2}}([{other}{GROUPING}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}

Refuse = Callable[[int, str], DataError]


class Stamps(NamedTuple):
    """(E,) float64 times, NaN where missing, and (E,) int64 keys that keep an order too fine for float64."""

    times: np.ndarray
    exact: np.ndarray
    dated: bool = False  # Whether they were written as dates, so that their unit is known


def parse_times(values: Any, settings: DataSettings | None = None) -> Stamps:
    """Times as float64, NaN where missing. Numbers keep their unit; dates become seconds since 1970.

    A date without a zone counts as UTC. Dates may be in the settings' `time_format`, but need not be.
    """
    return parse_stamps(
        values, lambda index: f"Time {index + 1}", settings.time_format if settings else None, strict=False
    )


def parse_stamps(values: Any, where: Where, time_format: str | None = None, strict: bool = True) -> Stamps:
    """`strict` insists that dates in text have the `time_format`, if there is one."""
    column = to_arrow(values)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        if not hasattr(values, "type") and getattr(values, "dtype", object) == object:  # noqa: E721
            # Arrow would round Python's objects to the first one's precision.
            column, time_format = to_arrow(as_text(values)), None
        elif pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("ms"))

    def refuse(index: int, reason: str) -> DataError:
        return DataError(f"{where(index)}: the time {str(column[index])[:60]!r} {reason}")

    kind, text = column.type, None
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        typed = column
    elif time_format and (dates := _in_format(column, time_format, refuse, strict)) is not None:
        typed = dates
    elif pa.types.is_floating(kind):
        typed = column
    elif not pa.types.is_integer(kind) or (typed := _cast(column, pa.int64())) is None:
        if (text := _cast(column, TEXT)) is None:
            raise refuse(0, "is neither a number nor a date.")
        text, typed = _from_text(text, refuse)

    if pa.types.is_floating(typed.type):
        times = np.require(typed.cast(pa.float64()).to_numpy(), requirements="W")
        times += 0.0  # Turns −0 into 0
        if (bad := first_true(np.isinf(times))) is not None:
            raise refuse(bad, "is not finite. Correct it or remove the event.")
        return Stamps(times, _float_keys(times, text))
    whole = typed.cast(pa.int64())
    exact = (whole.fill_null(0) if typed.null_count else whole).to_numpy()
    if (unit := PER_SECOND[getattr(typed.type, "unit", "s")]) > 1:
        seconds, rest = np.divmod(exact, unit)
        times = seconds + rest / unit
    else:
        times = exact.astype(np.float64)
    if typed.null_count:
        times[np.asarray(typed.is_null())] = np.nan
    return Stamps(times, exact, pa.types.is_timestamp(typed.type))


def _cast(values: pa.ChunkedArray, *types: pa.DataType) -> pa.ChunkedArray | None:
    """The values as the first type that takes them all."""
    for kind in types:
        try:
            values[:1000].cast(kind)  # Arrow is slow to fail on a long column.
            return values.cast(kind)
        except pa.ArrowException:
            continue
    return None


def _tidy(text: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING, TEXT)), None, text)


def _in_format(column: Any, time_format: str, refuse: Refuse, strict: bool) -> pa.ChunkedArray | None:
    """The dates; or None, unless `strict`, if none has the format."""
    import pandas as pd

    if (text := _cast(column, TEXT)) is None:
        return None
    text = _tidy(text)
    try:
        dates = pd.to_datetime(text.to_pandas(), format=time_format, utc=True, errors="coerce")
    except (ValueError, re.error, KeyError) as error:
        raise DataError(f"data.time_format={time_format} cannot be used: {error}") from None
    if not strict and dates.isna().all():
        return None
    if (bad := first_true(dates.isna() & np.asarray(text.is_valid()))) is not None:
        raise refuse(bad, f"does not fit data.time_format, {time_format}. Correct the one or the other.")
    return to_arrow(dates)


def _from_text(text: pa.ChunkedArray, refuse: Refuse) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """The tidied text, and its numbers or dates."""
    if (typed := _cast(text, *PLAIN_TYPES)) is not None:
        return text, typed
    text = _tidy(text)
    if (typed := _cast(text, *PLAIN_TYPES)) is not None:
        return text, typed
    if not looks_numeric(text.drop_null()[0].as_py()):
        from dmhant.data.read.dates import parse_dates

        return text, to_arrow(parse_dates(text.combine_chunks(), refuse))

    digit = pc.match_substring_regex(text, r"^[+-]?[.,]?\d")
    misfits = {
        mark: first_true(pc.invert(pc.and_(digit, pc.match_substring_regex(text, pattern))).fill_null(False))
        for mark, pattern in NUMBERS.items()
    }
    marks = [mark for mark, misfit in misfits.items() if misfit is None]
    if not marks:
        raise refuse(
            max(misfit or 0 for misfit in misfits.values()),
            "is not a number like the times before it. Write all times as plain numbers, or all as dates.",
        )
    if (
        len(marks) == 2
        and (bad := first_true(pc.match_substring_regex(text, "[.,]").fill_null(False))) is not None
    ):
        raise refuse(
            bad, "is ambiguous: its mark may group thousands or start decimals. Write 1234 or 1.234."
        )
    text = pc.replace_substring(pc.replace_substring_regex(text, rf"[^\deE+{marks[0]}-]", ""), ",", ".")
    return text, _cast(text, pa.int64(), pa.float64())


def looks_numeric(text: str) -> bool:
    return bool(re.match(r"[+-]?[.,]?\d", text)) and any(re.match(form, text) for form in NUMBERS.values())


def _float_keys(times: np.ndarray, text: pa.ChunkedArray | None) -> np.ndarray:
    """Integers in the order of the times; from the digits, where they are more than a float holds."""
    if text is not None and (pc.max(pc.binary_length(text)).as_py() or 0) > 16:
        whole_digits = len(str(int(np.nan_to_num(np.abs(times)).max())))
        fixed = _cast(text, pa.decimal128(38, max(19 - whole_digits, 0)))
        if fixed is not None:
            words = np.frombuffer(fixed.fill_null(0).combine_chunks().buffers()[1], np.int64)
            low, high = words[: 2 * len(text)].reshape(-1, 2).T
            if (high == low >> 63).all():
                return low
    bits = times.view(np.int64)
    return bits if bits.min(initial=0) >= 0 else np.where(bits < 0, ~bits | np.iinfo(np.int64).min, bits)
