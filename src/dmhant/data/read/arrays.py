"""Numbering and ordering of columns, with Arrow and NumPy."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
LARGE = 1_000_000

# Names the place of an entry for a message, such as "events.csv, line 12".
Where = Callable[[int], str]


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


def side_by_side(rows: int, *tasks: Callable[[], Any]) -> list[Any]:
    """The results of independent tasks, from Arrow's number of threads if there are many rows."""
    if rows < LARGE or pa.cpu_count() == 1:
        return [task() for task in tasks]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(lambda task: task(), tasks))


def take(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[index]`, a piece at a time."""
    taken = np.empty(len(index), values.dtype)
    pieces = (slice(start, start + 2**16) for start in range(0, len(index), 2**16))
    side_by_side(len(index), *(partial(values.take, index[p], out=taken[p], mode="wrap") for p in pieces))
    return taken


def longest(text: pa.Array | pa.ChunkedArray) -> int:
    """The most bytes in any of these texts."""
    return max((pc.max(pc.binary_length(chunk)).as_py() or 0 for chunk in to_arrow(text).chunks), default=0)


def intern(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct values in order of first mention, and each value's place among them."""
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return coded.dictionary, np.asarray(coded.indices.fill_null(0))


def sorted_names(names: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct names, sorted, and the place of each given name among them."""
    places = np.asarray(pc.rank(names, tiebreaker="dense"), np.int32) - 1
    one_of_each = np.empty(places.max(initial=-1) + 1, np.int64)
    one_of_each[places] = np.arange(len(names))
    return names.take(one_of_each), places


def distinct(keys: np.ndarray) -> np.ndarray:
    """The distinct integers, sorted; on tens of millions this is far quicker than `np.unique`'s hashing."""
    ordered = np.sort(keys)
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))
