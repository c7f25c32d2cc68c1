"""Numbering and ordering of columns, with Arrow and NumPy."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]


def first_true(mask: Any) -> int | None:
    found = np.flatnonzero(np.asarray(mask))
    return int(found[0]) if len(found) else None


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Which texts hold the regular expression. A null does not."""
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def as_text(values: Any) -> pa.Array:
    """Python objects as text, with None, NaN and NaT as null."""
    texts = (
        None if pd.isna(item) is True else str(item).encode(errors="backslashreplace") for item in values
    )
    return pa.array(texts, TEXT)


def to_arrow(values: Any) -> pa.ChunkedArray:
    """Any column in Arrow. Values of mixed or unknown types become text."""
    if not isinstance(column := values, pa.Array | pa.ChunkedArray):
        try:
            column = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            column = as_text(values)
        is_date = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
        if is_date and str(getattr(values, "dtype", "object")) == "object":
            column = as_text(values)  # Arrow rounds Python's objects to the first one's precision.
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    column = column.cast(TEXT) if str(column.type) in ("string", "string_view") else column
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def as_words(column: Any) -> np.ndarray:
    """Objects: each cell as text on one line, with a list's items one after another; "" where missing."""
    column = to_arrow(column)
    if pa.types.is_nested(column.type):
        cells = column.to_pylist()
        column = pa.array([" ".join(map(str, cell or ())) for cell in cells], TEXT)
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(column.cast(TEXT).fill_null(""), r"\s+", " "))
    return np.asarray(pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING, TEXT)), "", text), object)


def cast_to_first(values: Any, *types: pa.DataType) -> Any:
    """The values as the first type that takes them all, or None."""
    for kind in types:
        with suppress(pa.ArrowException):
            values[:1000].cast(kind)  # Arrow is slow to fail on a long column.
            return values.cast(kind)
    return None


def sorted_names(names: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct names, sorted, and the place of each given name among them."""
    places = np.asarray(pc.rank(names, tiebreaker="dense"), np.int32) - 1
    one_of_each = np.empty(places.max(initial=-1) + 1, np.int64)
    one_of_each[places] = np.arange(len(names))
    return names.take(one_of_each), places


def keep_used(names: pa.Array, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the names the codes use, and each name's place among those, or −1."""
    used = np.zeros(len(names), bool)
    used[codes] = True
    return used, np.where(used, np.cumsum(used) - 1, -1).astype(np.int32)


def distinct(keys: np.ndarray) -> np.ndarray:
    """The distinct integers, sorted; on tens of millions this is far quicker than `np.unique`'s hashing."""
    ordered = np.sort(keys)
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))
