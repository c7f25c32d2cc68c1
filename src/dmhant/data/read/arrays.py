"""Numbering and ordering of columns, with Arrow and NumPy."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()


def first_true(mask: Any) -> int | None:
    found = np.flatnonzero(np.asarray(mask))
    return int(found[0]) if len(found) else None


def as_text(values: Any) -> pa.Array:
    """Python objects as text, with None, NaN and NaT as null."""
    import pandas as pd

    texts = (
        None if pd.isna(value) is True else str(value).encode(errors="backslashreplace") for value in values
    )
    return pa.array(texts, TEXT)


def to_arrow(values: Any) -> pa.ChunkedArray:
    """Any column in Arrow. Values of mixed or unknown types become text."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            values = as_text(values)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_string(values.type) or str(values.type) == "string_view":
        values = values.cast(TEXT)
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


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
