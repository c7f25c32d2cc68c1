"""Numbering and ordering of millions of values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.errors import DataError

TEXT = pa.large_string()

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


def to_arrow(values: Any) -> pa.Array:
    """Any column as one Arrow array. Values of mixed or unknown types become text."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            values = as_text(values)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def encode_ids(values: Any, what: str, where: Where) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids as text, in order of first mention, and each value's place among them.

    Spaces around an id are not part of it; nothing else about it changes.
    """

    def first_use(code: int) -> str:
        return where(int(np.argmax(codes == code)))

    column = to_arrow(values)
    try:
        coded = column.dictionary_encode(null_encoding="encode")
        found, codes = coded.dictionary, np.asarray(coded.indices.fill_null(0))
        if pa.types.is_floating(found.type):
            found = _whole_numbers(found, what, first_use)
        found = found.cast(TEXT).fill_null("")
    except pa.ArrowException:
        raise DataError(
            f"{where(0)}: a {what} id must be text or a whole number, not {column.type}."
        ) from None
    names = pc.utf8_trim_whitespace(found)
    if not names.equals(found):
        coded = names.dictionary_encode()
        names, codes = coded.dictionary, np.asarray(coded.indices)[codes]
    if (bad := first_true(pc.equal(names, ""))) is not None:
        raise DataError(f"{first_use(bad)}: the {what} id is empty. Fill it in or remove the row.")
    if (bad := first_true(pc.match_substring_regex(names, r"^\d[.,]\d+E\+\d\d$"))) is not None:
        raise DataError(
            f"{first_use(bad)}: the {what} id {names[bad]} looks rounded by a spreadsheet, so different ids may "
            "have become one. Export the data again, with the column formatted as text."
        )
    return names, codes


def number_ids(values: Any, what: str, where: Where) -> tuple[pa.Array, np.ndarray]:
    """As `encode_ids`, with the ids in sorted order."""
    names, codes = encode_ids(values, what, where)
    names, places = sorted_names(names)
    return names, places[codes]


def _whole_numbers(ids: pa.Array, what: str, where: Where) -> pa.Array:
    """Ids that a table library turned into floats, if that lost nothing."""
    floats = ids.fill_null(0).to_numpy()
    bad = first_true(
        (floats != np.floor(floats)) | (np.abs(floats) >= 2 ** (np.finfo(floats.dtype).nmant + 1))
    )
    if bad is not None:
        raise DataError(
            f"{where(bad)}: the {what} id {floats[bad]} is a floating-point number and may have lost digits. "
            "Store ids as text (in pandas, read them with dtype=str)."
        )
    return ids.cast(pa.int64())


def sorted_names(names: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct names in sorted order, and the place of each given name among them."""
    order = np.asarray(pc.array_sort_indices(names)).view(np.int64)
    ordered = names.take(order)
    new = np.ones(len(names), bool)
    new[1:] = pc.not_equal(ordered[1:], ordered[:-1])
    places = np.empty(len(names), np.int32)
    places[order] = np.cumsum(new) - 1
    return ordered.filter(new), places


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of integers.

    Each pass packs a digit of the key above the row's number and sorts the values themselves, which NumPy
    does several times faster than it sorts indices.
    """
    if not len(keys) or (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys))
    rest = np.subtract(keys, keys.min(), dtype=np.int64).view(np.uint64)
    row_bits, order = len(keys).bit_length(), None
    for shift in range(0, int(rest.max()).bit_length(), 64 - row_bits):
        packed = rest if order is None else rest[order]
        packed = packed >> np.uint64(shift)
        packed <<= np.uint64(row_bits)
        packed |= np.arange(len(keys), dtype=np.uint64)
        packed.sort()
        packed &= np.uint64((1 << row_bits) - 1)
        order = packed.view(np.int64) if order is None else order[packed.view(np.int64)]
    assert order is not None
    return order


def distinct(keys: np.ndarray) -> np.ndarray:
    """The distinct integers, sorted; on tens of millions this is far quicker than `np.unique`'s hashing."""
    ordered = np.sort(keys)
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))
