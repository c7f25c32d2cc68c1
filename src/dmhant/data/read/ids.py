"""Ids of users and cascades. They are text, whatever they look like.

Spaces around an id are not part of it; nothing else about it changes. A missing id is "".
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.clock import Where
from dmhant.data.read.arrays import TEXT, cast_to_first, first_true, matches, sorted_names, to_arrow
from dmhant.util.errors import DataError

# With a decimal mark or a plus sign, since 3e12 may be hexadecimal; or too long for the float that it was
ROUNDED = r"^[+-]?(\d+[.,]\d*[eE][+]?\d+|\d+[eE][+]\d+|\d{16,}[.,]0+)$"
# The digits that a spreadsheet and a float keep, and what share of longer ids must be zeros from there on
KEPT_DIGITS = {15: 0.05, 17: 0.5}
EXPORT_AGAIN = "Export the data again, with the column as text (in pandas, read it with dtype=str)."


def number_cascades(column: Any, where: Where, what: str = "cascade") -> tuple[pa.Array, np.ndarray]:
    """The distinct ids, in order of first mention, and each row's place among them."""
    ids, codes = _distinct_ids(column, what, where)
    if len((merged := ids.dictionary_encode()).dictionary) < len(ids):
        ids, codes = merged.dictionary, np.asarray(merged.indices)[codes]
    _refuse_damaged(ids, [codes], what, where)
    return ids, codes


def number_users(columns: Iterable[Any], where: Where) -> tuple[pa.Array, list[np.ndarray]]:
    """The distinct ids in all the columns, sorted, and each column as places among them."""
    found, codes = zip(*(_distinct_ids(column, "user", where) for column in columns), strict=True)
    names, places = sorted_names(pa.concat_arrays(found))
    starts = np.cumsum([0, *map(len, found)])
    numbered = [places[start:][column] for start, column in zip(starts, codes, strict=False)]
    _refuse_damaged(names, numbered, "user", where)
    return names, numbered


def is_placeholder(names: pa.Array, ignored: Iterable[str]) -> np.ndarray:
    """Which names are among the `ignored`, also as a float (-1.0) or in the brackets that a list loses."""
    spellings = [form.format(name) for name in ignored for form in ("{}", "{}.0", "[{}]")]
    return np.asarray(pc.is_in(names, pa.array(spellings, TEXT)))


def _distinct_ids(values: Any, what: str, where: Where) -> tuple[pa.Array, np.ndarray]:
    """The distinct values as trimmed text, which may make two alike, and each row's place among them."""
    column = to_arrow(values)
    try:
        if pa.types.is_floating(column.type):
            floats = column.fill_null(0).to_numpy()
            exact = (floats == np.floor(floats)) & (np.abs(floats) < 2 ** (np.finfo(floats.dtype).nmant + 1))
            if (bad := first_true(~exact)) is not None:
                fault = f"{floats[bad]} is a floating-point number and may have lost digits"
                raise DataError(f"{where(bad)}: the {what} id {fault}. {EXPORT_AGAIN}")
            column = column.cast(pa.int64())
        found, codes = _intern(column)
        return pc.utf8_trim_whitespace(found.cast(TEXT).fill_null("")), codes
    except pa.ArrowException:
        raise DataError(f"{where(0)}: a {what} id is text or a whole number, not {column.type}.") from None


def _intern(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    if column.type == TEXT and all(pc.all(pc.ascii_is_decimal(part)).as_py() for part in column.chunks):
        zeros = column.filter(pc.starts_with(column, "0"))
        if pc.all(pc.equal(zeros, "0"), min_count=0).as_py():  # Plain numbers hash twice as fast.
            column = cast_to_first(column, pa.uint64(), TEXT)
    coded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return coded.dictionary, np.asarray(coded.indices.fill_null(0))


def _refuse_damaged(names: pa.Array, columns: list[np.ndarray], what: str, where: Where) -> None:
    """Raise if an id has been through a floating-point number."""

    def refuse(faulty: np.ndarray, fault: str) -> None:
        if len(faulty):
            rows, places = np.nonzero(np.isin(np.transpose(columns), faulty))
            name = names[columns[places[0]][rows[0]]]
            raise DataError(f"{where(int(rows[0]))}: the {what} id {name} {fault}. {EXPORT_AGAIN}")

    rounded = "looks rounded by a spreadsheet or a table library, so different ids may have become one"
    digits = np.asarray(pc.ascii_is_decimal(names))
    others = np.flatnonzero(~digits)
    floats = others[matches(names.take(others), r"^[+-]?\d[\d.,eE+]*$")]
    refuse(floats[matches(names.take(floats), ROUNDED)], rounded)
    whole = pc.extract_regex(names.take(floats), r"^(?P<whole>-?\d+)[.,]0+$").flatten()[0]
    if len(whole):
        twice = np.asarray(pc.is_in(whole, names.filter(pc.is_in(names, whole))))
        refuse(floats[twice], "also appears without its decimals, as when two exports are joined")

    lengths = np.asarray(pc.binary_length(names))
    for kept, share in KEPT_DIGITS.items():
        long = np.flatnonzero(digits & (lengths > kept))
        zeroed = long[np.asarray(pc.binary_length(pc.ascii_rtrim(names.take(long), "0"))) <= kept]
        found, expected = len(zeroed), (0.1 ** (lengths[long] - kept)).sum() + 1e-30
        many = found > max(share * len(long), 3 * expected)
        # By the Chernoff bound, chance gives this many less than once in a million times.
        if many and found * np.log(found / expected / np.e) + expected > 14:
            refuse(zeroed, f"{rounded}: {found:,} ids have only zeros after {kept} digits")
