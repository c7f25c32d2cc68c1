"""Numbering and ordering of columns: with Arrow and NumPy, or from `LARGE` rows on with compiled loops."""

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


def _words(text: pa.Array) -> int:
    """How many 8-byte words hold any of these texts and its length; 0 if the kernels are not for them."""
    if text.type != TEXT or text.null_count or not len(text):
        return 0
    words = longest(text) // 8 + 1
    return words if words <= 6 else 0


def intern(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct values in order of first mention, and each value's place among them."""
    if len(column) >= LARGE and (words := _words(column)):
        from dmhant.data.read import kernels

        return kernels.intern(column, words)
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return coded.dictionary, np.asarray(coded.indices.fill_null(0))


def sorted_names(names: pa.Array, rows: int = 0) -> tuple[pa.Array, np.ndarray]:
    """The distinct names, sorted, and the place of each given name among them. They come from `rows` rows."""
    if rows >= LARGE and (words := _words(names)):
        from dmhant.data.read import kernels

        keys = kernels.sort_keys(names, words)
        order = stable_order(keys[-1])
        for key in keys[-2::-1]:
            order = order[stable_order(key[order])]
    else:
        order = np.asarray(pc.array_sort_indices(names)).view(np.int64)
    ordered = names.take(order)
    new = np.ones(len(names), bool)
    new[1:] = pc.not_equal(ordered[1:], ordered[:-1])
    places = np.empty(len(names), np.int32)
    places[order] = np.cumsum(new) - 1
    return ordered.filter(new), places


def first_events(
    owner: np.ndarray, count: int, keys: np.ndarray | None, users: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each user's first event in each of `count` cascades, ordered by cascade, then key, then row.

    Returns the rows, their users, and each cascade's number of them.
    """
    if len(owner) < LARGE:
        rows = np.lexsort((owner,) if keys is None else (keys, owner))
        _, firsts = np.unique(owner[rows].astype(np.int64) << 32 | users[rows], return_index=True)
        rows = rows[np.sort(firsts)]
        return rows, users[rows], np.bincount(owner[rows], minlength=count)

    from dmhant.data.read import kernels

    def finish(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own, runs, lengths = rows[bounds[0] : bounds[-1]], bounds - bounds[0], np.diff(bounds)
        if keys is not None:
            kernels.sort_runs(runs, keys.take(own), own)
        members = users.take(own)
        kept = kernels.drop_repeats(runs, own, members, np.full(n_users, -1, np.int32), lengths)
        return own[:kept], members[:kept], lengths

    rows, offsets, n_users = np.empty(len(owner), np.int32), np.zeros(count + 1, np.int64), users.max() + 1
    kernels.group(owner.astype(np.int32, copy=False), rows, offsets)
    cuts = np.searchsorted(offsets, np.linspace(0, len(owner), 17))
    shares = (partial(finish, offsets[start : end + 1]) for start, end in zip(cuts, cuts[1:], strict=False))
    rows, users, lengths = map(np.concatenate, zip(*side_by_side(len(owner), *shares), strict=True))
    return rows, users, lengths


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
