"""Ids of users and cascades. They are text, whatever they look like."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.clock import Where
from dmhant.data.read.arrays import TEXT, first_true, sorted_names, to_arrow
from dmhant.util.errors import DataError

# With a decimal mark or a plus sign, since 3e12 may be hexadecimal; or too long for the float that it was
ROUNDED = r"^[+-]?(\d+[.,]\d*[eE][+]?\d+|\d+[eE][+]\d+|\d{16,}[.,]0+)$"
# The digits that a spreadsheet and a float keep, and what share of longer ids must be zeros from there on
KEPT_DIGITS = {15: 0.05, 17: 0.5}
EXPORT_AGAIN = "Export the data again, with the column as text (in pandas, read it with dtype=str)."


def encode_ids(values: Any, what: str, where: Where) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids as text, in order of first mention, and each value's place among them.

    Spaces around an id are not part of it; nothing else about it changes. A missing id is "".
    """

    def refuse(code: int, reason: str) -> DataError:
        return DataError(f"{where(int(np.argmax(codes == code)))}: the {what} id {reason}. {EXPORT_AGAIN}")

    column = to_arrow(values)
    try:
        found, codes = _intern(column)
        if pa.types.is_floating(found.type):
            floats = found.fill_null(0).to_numpy()
            exact = (floats == np.floor(floats)) & (np.abs(floats) < 2 ** (np.finfo(floats.dtype).nmant + 1))
            if (bad := first_true(~exact)) is not None:
                raise refuse(bad, f"{floats[bad]} is a floating-point number and may have lost digits")
            found = found.cast(pa.int64())
        found = found.cast(TEXT).fill_null("")
    except pa.ArrowException:
        raise DataError(f"{where(0)}: a {what} id is text or a whole number, not {column.type}.") from None
    names = pc.utf8_trim_whitespace(found)
    if column.null_count or not names.equals(found):
        names, places = _intern(to_arrow(names))
        names, codes = names.cast(TEXT), places[codes]
    if damage := _damage(names):
        raise refuse(*damage)
    return names, codes


def number_users(columns: Iterable[Any], where: Where) -> tuple[pa.Array, list[np.ndarray]]:
    """The distinct ids in all the columns, sorted, and each column as places among them."""
    encoded = [encode_ids(column, "user", where) for column in columns]
    names, places = sorted_names(pa.concat_arrays([ids for ids, _ in encoded]))
    starts = np.cumsum([0, *(len(ids) for ids, _ in encoded)])
    numbered = [places[start:][codes] for start, (_, codes) in zip(starts, encoded, strict=False)]
    if len(encoded) > 1 and (damage := _damage(names)):
        row = int(np.argmax((np.stack(numbered) == damage[0]).any(axis=0)))
        raise DataError(f"{where(row)}: the user id {damage[1]}. {EXPORT_AGAIN}")
    return names, numbered


def is_placeholder(names: pa.Array, ignored: Iterable[str]) -> np.ndarray:
    """Which names are among the `ignored`, also as a float (-1.0) or in the brackets that a list loses."""
    spellings = [form.format(name) for name in ignored for form in ("{}", "{}.0", "[{}]")]
    return np.asarray(pc.is_in(names, pa.array(spellings, TEXT)))


def _intern(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    if column.type == TEXT and all(pc.all(pc.ascii_is_decimal(part)).as_py() for part in column.chunks):
        zeros = column.filter(pc.starts_with(column, "0"))
        if pc.all(pc.equal(zeros, "0"), min_count=0).as_py():  # Plain numbers hash three times as fast.
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.uint64())
    coded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return coded.dictionary, np.asarray(coded.indices.fill_null(0))


def _damage(names: pa.Array) -> tuple[int, str] | None:
    """An id that has been through a floating-point number, and what shows it."""
    rounded = "looks rounded by a spreadsheet or a table library, so different ids may have become one"
    digits = np.asarray(pc.ascii_is_decimal(names))
    floats = np.flatnonzero(~digits)
    floats = floats[np.asarray(pc.match_substring_regex(names.take(floats), r"^[+-]?\d[\d.,eE+]*$"))]
    texts = names.take(floats)
    if (bad := first_true(pc.match_substring_regex(texts, ROUNDED))) is not None:
        return floats[bad], f"{texts[bad]} {rounded}"
    whole = pc.extract_regex(texts, r"^(?P<whole>-?\d+)[.,]0+$").flatten()[0]
    if len(whole) and (bad := first_true(pc.is_in(whole, names.filter(pc.is_in(names, whole))))) is not None:
        return floats[bad], f"{texts[bad]} also appears as {whole[bad]}, as when two exports are joined"

    lengths = np.asarray(pc.binary_length(names))
    for kept, share in KEPT_DIGITS.items():
        long = np.flatnonzero(digits & (lengths > kept))
        zeroed = long[np.asarray(pc.binary_length(pc.ascii_rtrim(names.take(long), "0"))) <= kept]
        found, expected = len(zeroed), (0.1 ** (lengths[long] - kept)).sum() + 1e-30
        many = found > max(share * len(long), 3 * expected)
        # By the Chernoff bound, chance gives this many less than once in a million times.
        if many and found * np.log(found / expected / np.e) + expected > 14:
            evidence = f"{found:,} ids have only zeros after {kept} digits"
            return zeroed[0], f"{names[zeroed[0]]} {rounded}: {evidence}"
    return None
