"""Dates in spellings other than plain ISO 8601. An ambiguous one is refused, never guessed."""

import re
import shlex
import warnings
from collections.abc import Callable
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from pandas.tseries.api import guess_datetime_format

from dmhant.data.read.arrays import first_true
from dmhant.util.errors import DataError

Refuse = Callable[[int, str], DataError]

FIX = "Write dates year first, such as 2024-01-31 18:30:00+01:00, or state their format in data.time_format."
YEAR_LAST = r"(?P<lead>^|\s)(?P<a>\d\d?)(?P<mark>[/.-])(?P<b>\d\d?)[/.-](?P<year>\d{4}|\d\d)(?P<end>\D|$)"
# Year, month and day in that order, or a month by name
CLEAR = r"(?i)\d{4}[/.-](0?[1-9]|1[0-2])[/.-]\d|^\d{8}[T ]\d|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
NOT_READ = np.iinfo(np.int64).min


def parse_dates(text: pa.Array, refuse: Refuse) -> pa.Array:
    """Arrow timestamps, null where the text is."""
    coded = text.dictionary_encode()

    def refuse_distinct(code: int, reason: str) -> DataError:
        return refuse(pc.index(coded.indices, code).as_py(), f"{reason} {FIX}")

    dates = _year_first(coded.dictionary, refuse_distinct)
    # The parsers below would read GMT+1 as POSIX does, an hour behind.
    dates = pc.replace_substring_regex(dates, r"(?:GMT|UTC) ?([+-][\d:]+)(?: \(.*\))?$", r"\1")
    if (bad := first_true(pc.invert(pc.match_substring_regex(dates, CLEAR)))) is not None:
        raise refuse_distinct(bad, "is neither a number nor a whole date.")
    values = dates.to_numpy(zero_copy_only=False)
    nanoseconds = _in_one_spelling(values)
    for code in np.flatnonzero(nanoseconds == NOT_READ).tolist():
        try:
            nanoseconds[code] = _one_date(values[code])
        except LookupError as zone:
            row = pc.index(coded.indices, code).as_py()
            raise refuse(row, f"names the zone {zone}, which is ambiguous. Write its offset.") from None
        except (ValueError, ArithmeticError):
            raise refuse_distinct(code, "is no whole, valid date from the years 1678 to 2261.") from None
    return pa.array(nanoseconds, pa.timestamp("ns")).take(coded.indices)


def _year_first(dates: pa.Array, refuse: Refuse) -> pa.Array:
    """Rewrite 31/01/2024 and 1/31/24, in the one order of day and month that fits the whole column."""
    found = pc.extract_regex(dates, YEAR_LAST)
    rows = np.flatnonzero(np.asarray(found.is_valid()))
    if not len(rows):
        return dates
    found = found.drop_null()
    a, b, year = (np.asarray(found.field(name).cast(pa.int64())) for name in ("a", "b", "year"))
    dotted = pc.all(pc.equal(found.field("mark"), ".")).as_py()
    day_first, month_first = first_true(a > 12), first_true(b > 12)
    if day_first is not None and month_first is not None:
        raise refuse(rows[max(day_first, month_first)], "breaks the order of day and month before it.")
    if day_first is None and month_first is None and not dotted and (bad := first_true(a != b)) is not None:
        spellings = sorted({_spelling(dates[rows[bad]].as_py(), order) for order in (True, False)} - {""})
        advice = "".join(f" {shlex.quote(f'data.time_format={spelling}')} fits." for spelling in spellings)
        raise refuse(rows[bad], f"is ambiguous: the day or the month may come first.{advice}")
    two_digits = pc.min(pc.binary_length(found.field("a"))).as_py() == 2
    if month_first is None and not dotted and two_digits and year.max() <= 31:
        raise refuse(rows[0], "is ambiguous: the day or the year may come first.")
    month_day = r"\4-\2" if month_first is None else r"\2-\4"
    dates = pc.replace_substring_regex(dates, YEAR_LAST, rf"\1\5-{month_day}\6")
    dates = pc.replace_substring_regex(dates, r"(^|\s)([7-9]\d-\d\d?-\d)", r"\119\2")
    return pc.replace_substring_regex(dates, r"(^|\s)(\d\d-\d\d?-\d)", r"\120\2")


def _spelling(date: str, day_first: bool = False) -> str:
    """A date's format, or "". One with a zone's name, even as literal text, would read it as UTC."""
    with warnings.catch_warnings(action="ignore"):
        spelling = guess_datetime_format(date, dayfirst=day_first) or ""
    return "" if re.search("%Z|[A-Za-z]{2}", re.sub("%[^Z]", " ", spelling)) else spelling


def _in_one_spelling(values: np.ndarray) -> np.ndarray:
    """Nanoseconds of the dates that are spelled like the first, all at once; `NOT_READ` for the others."""
    try:
        spelling = _spelling(values[0])
        if "%Y" in spelling and "%d" in spelling.rpartition("%m")[2]:
            dates = pd.to_datetime(values, format=spelling, utc=True, errors="coerce")
            return dates.as_unit("ns").asi8.copy()
    except (ValueError, ArithmeticError):
        pass  # Reading them one by one names the culprit.
    return np.full(len(values), NOT_READ)


def _one_date(text: str) -> int:
    """Parsing against two default dates shows whether the text gives all of year, month and day."""
    first, second = (
        parser.parse(text, default=default, tzinfos=_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if first != second:
        raise ValueError(text)
    return pd.Timestamp(first).as_unit("ns").value


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:
        raise LookupError(zone)
    return seconds or 0
