"""Numbers and dates as times: the one place that reads them, for files, Python and the command line.

A spelling that could mean two times is refused, never guessed.
"""

import re
import shlex
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from dmhant.data.clock import Where
from dmhant.data.read.arrays import MISSING, TEXT, cast_to_first, first_true, matches, to_arrow
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
ISO_DATES = [pa.timestamp(unit, zone) for unit in ("s", "ns") for zone in (None, "UTC")]
PLAIN_TYPES = (pa.int64(), pa.float64(), *ISO_DATES)

# Numbers by their decimal mark; the other mark, spaces or apostrophes may group the digits.
GROUPING = "'’ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
NUMBERS = {
    mark: rf"^[+-]?((\d+|[1-9]\d?\d?([{other}{GROUPING}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}
YEAR_LAST = r"(?P<lead>^|\s)(?P<a>\d\d?)(?P<mark>[/.-])(?P<b>\d\d?)[/.-](?P<year>\d{4}|\d\d)(?P<end>\D|$)"
YEAR_FIRST = r"\d{4}[/.-](0?[1-9]|1[0-2])[/.-]\d|^\d{8}[T ]\d"
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WHOLE_DATE = rf"(?i){YEAR_FIRST}|\b\d\d?(st|nd|rd|th)?( of)?\W*{MONTH}|{MONTH}\W*\d\d?([^\d:]|$)"
FIX = "Write dates year first, such as 2024-01-31 18:30:00+01:00, or state their format in data.time_format."

Refuse = Callable[[Any, str], None]  # Raises for the first time that a mask marks, with the reason


class Stamps(NamedTuple):
    """(E,) float64 times, NaN where missing, and (E,) keys that keep an order too fine for float64."""

    times: np.ndarray
    exact: np.ndarray
    dated: bool = False  # Whether they were written as dates, so that their unit is known


def parse_times(values: Any, settings: DataSettings | None = None) -> Stamps:
    """Times as float64, NaN where missing. Numbers keep their unit; dates become seconds since 1970.

    A date without a zone counts as UTC. Dates may be in the settings' `time_format`, but need not be.
    """
    time_format = settings.time_format if settings else None
    return parse_stamps(to_arrow(values), lambda index: f"Time {index + 1}", time_format, strict=False)


def parse_stamps(column: pa.ChunkedArray, where: Where, time_format: str | None, strict: bool) -> Stamps:
    """`strict` insists that dates in text have the `time_format`, if there is one."""

    def refuse(faulty: Any, reason: str) -> None:
        if (index := first_true(faulty)) is not None:
            raise DataError(f"{where(index)}: the time {str(column[index])[:60]!r} {reason}")

    typed, text = column.cast(pa.timestamp("ms")) if pa.types.is_date(column.type) else column, None
    is_number = pa.types.is_floating(typed.type) or pa.types.is_signed_integer(typed.type)
    if not (hasattr(typed.type, "tz") or pa.types.is_duration(typed.type) or (is_number and not time_format)):
        text = cast_to_first(column, TEXT)
        refuse([text is None], "is neither a number nor a date.")
        if not time_format or (typed := _in_format(_tidy(text), time_format, refuse, strict)) is None:
            text, typed = _from_text(text, refuse)

    if pa.types.is_floating(typed.type):
        times = typed.cast(pa.float64()).to_numpy() + 0.0  # Adding 0 turns −0 into 0.
        refuse(np.isinf(times), "is not finite. Correct it or remove the event.")
        return Stamps(times, times if text is None else _all_digits(times, text))
    exact = typed.cast(pa.int64()).fill_null(0).to_numpy()
    unit = PER_SECOND[getattr(typed.type, "unit", "s")]
    times = exact // unit + exact % unit / unit if unit > 1 else exact.astype(np.float64)
    if typed.null_count:
        times[np.asarray(typed.is_null())] = np.nan
    return Stamps(times, exact, pa.types.is_timestamp(typed.type))


def _all_digits(times: np.ndarray, text: pa.ChunkedArray) -> np.ndarray:
    """The times as integers of 19 digits, if their text has more than a float holds."""
    if (pc.max(pc.binary_length(text)).as_py() or 0) <= 16:
        return times
    decimals = max(19 - len(str(int(np.nan_to_num(np.abs(times)).max()))), 0)
    fixed = cast_to_first(text, pa.decimal128(38, decimals))
    whole = fixed and cast_to_first(fixed.combine_chunks().view(pa.decimal128(38)), pa.int64())
    return np.asarray(whole.fill_null(0)) if whole else times


def _tidy(text: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING, TEXT)), None, text)


def _in_format(text: Any, time_format: str, refuse: Refuse, strict: bool) -> pa.ChunkedArray | None:
    """The dates; or None, unless `strict`, if none has the format."""
    try:
        dates = pd.to_datetime(text.to_pandas(), format=time_format, utc=True, errors="coerce")
    except (ValueError, re.error, KeyError) as error:
        raise DataError(f"data.time_format={time_format} cannot be used: {error}") from None
    if not strict and dates.isna().all():
        return None
    misfits = dates.isna() & np.asarray(text.is_valid())
    refuse(misfits, f"does not fit data.time_format, {time_format}. Correct the one or the other.")
    return to_arrow(dates)


def _from_text(text: pa.ChunkedArray, refuse: Refuse) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """The tidied text, and its numbers or dates."""
    if (typed := cast_to_first(text, *PLAIN_TYPES)) is None:
        typed = cast_to_first(text := _tidy(text), *PLAIN_TYPES)
    if typed is not None:
        return text, typed
    middle = text.drop_null()[(len(text) - text.null_count - 1) // 2]  # The first may be the faulty one.
    if not re.match("|".join(NUMBERS.values()), middle.as_py(), re.ASCII):
        return text, _dates(text.combine_chunks(), refuse)
    misfits = {mark: np.asarray(text.is_valid()) & ~matches(text, form) for mark, form in NUMBERS.items()}
    mark = min(misfits, key=lambda mark: misfits[mark].sum())
    refuse(misfits[mark], "is not a number like the others. Write all as plain numbers, or all as dates.")
    if not any(map(np.any, misfits.values())):
        reason = "is ambiguous: its mark may group thousands or start decimals. Write 1234 or 1.234."
        refuse(matches(text, "[.,]"), reason)
    text = pc.replace_substring(pc.replace_substring_regex(text, rf"[^\deE+{mark}-]", ""), ",", ".")
    return text, cast_to_first(text, pa.int64(), pa.float64())


def _dates(text: pa.Array, refuse: Refuse) -> pa.ChunkedArray:
    """Dates in spellings other than plain ISO 8601. Each distinct one is read once."""
    coded = text.dictionary_encode()

    def refuse_distinct(faulty: Any, reason: str) -> None:
        refuse(pa.array(faulty).take(coded.indices).fill_null(False), f"{reason} {FIX}")

    def read(values: pd.Series, spelling: str) -> pd.Series:
        dates = pd.to_datetime(values, format=spelling, utc=True, errors="coerce")
        return dates.where(dates.dt.year.between(1678, 2261)).dt.as_unit("ns")

    text = _year_first(coded.dictionary, refuse_distinct)
    refuse_distinct(~matches(text, WHOLE_DATE), "is neither a number nor a whole date.")
    # pandas would read GMT+1 as POSIX does, an hour behind.
    values = pc.replace_substring_regex(text, r" ?(?:GMT|UTC)( ?[+-][\d:]+)?(?: \(.*\))?", r"\1").to_pandas()
    dates = read(values, _spelling(values[0]) or "mixed")  # One spelling is far quicker than "mixed".
    dates = dates.fillna(read(values[dates.isna()], "mixed"))
    refuse_distinct(dates.isna() & matches(text, r":\d\d.* [A-Z]{3,5}\b"), "names a zone, not its offset.")
    refuse_distinct(dates.isna(), "is no whole, valid date from the years 1678 to 2261.")
    return to_arrow(dates).take(coded.indices)


def _year_first(dates: pa.Array, refuse: Refuse) -> pa.Array:
    """Rewrite 31/01/2024 and 1/31/24, in the one order of day and month that fits the whole column."""
    found = pc.extract_regex(dates, YEAR_LAST).flatten()
    a, b, year = (found[group].cast(pa.float64()).to_numpy(zero_copy_only=False) for group in (1, 3, 4))
    dotted, month_first = pc.all(pc.equal(found[2], ".")).as_py(), (b > 12).any()
    contradicted = np.maximum.accumulate(a > 12) & np.maximum.accumulate(b > 12)
    refuse(contradicted, "breaks the order of day and month before it.")
    if not (dotted or month_first or (a > 12).any()) and (unequal := abs(a - b) > 0).any():
        spellings = sorted({_spelling(dates[unequal.argmax()].as_py(), day) for day in (True, False)} - {""})
        advice = "".join(f" {shlex.quote(f'data.time_format={spelling}')} fits." for spelling in spellings)
        refuse(unequal, f"is ambiguous: the day or the month may come first.{advice}")
    if not (dotted or month_first or (year > 31).any() or matches(found[1], r"^\d$").any()):
        refuse(year <= 31, "is ambiguous: the day or the year may come first.")
    dates = pc.replace_substring_regex(dates, YEAR_LAST, r"\1\5-\2-\4\6" if month_first else r"\1\5-\4-\2\6")
    dates = pc.replace_substring_regex(dates, r"(^|\s)([7-9]\d-\d\d?-\d)", r"\119\2")
    return pc.replace_substring_regex(dates, r"(^|\s)(\d\d-\d\d?-\d)", r"\120\2")


def _spelling(date: str, day_first: bool = False) -> str:
    """A date's format, or "". One with a zone's name, even as literal text, would read it as UTC."""
    with warnings.catch_warnings(action="ignore"):
        spelling = guess_datetime_format(date, dayfirst=day_first) or ""
    return "" if re.search("%Z|[A-Za-z]{2}", re.sub("%[^Z]", " ", spelling)) else spelling
