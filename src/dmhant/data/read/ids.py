"""Ids of users and cascades. They are text, whatever they look like."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.read.arrays import TEXT, Where, first_true, intern, sorted_names, take, to_arrow
from dmhant.util.errors import DataError


def encode_ids(values: Any, what: str, where: Where) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids as text, in order of first mention, and each value's place among them.

    Spaces around an id are not part of it; nothing else about it changes.
    """

    def first_use(code: int) -> str:
        return where(int(np.argmax(codes == code)))

    column = to_arrow(values)
    try:
        found, codes = intern(column)
        if pa.types.is_floating(found.type):
            found = _whole_numbers(found, what, first_use)
        found = found.cast(TEXT).fill_null("")
    except pa.ArrowException:
        raise DataError(
            f"{where(0)}: a {what} id must be text or a whole number, not {column.type}."
        ) from None
    names = pc.utf8_trim_whitespace(found)
    if not names.equals(found):
        names, places = intern(to_arrow(names))
        codes = places[codes]
    if (bad := first_true(pc.equal(names, ""))) is not None:
        raise DataError(f"{first_use(bad)}: the {what} id is empty. Fill it in or remove the row.")
    plus = (np.frombuffer(names.buffers()[2] or b"", np.uint8) == ord("+")).any()  # Spares most ids the regex
    if plus and (bad := first_true(pc.match_substring_regex(names, r"^\d[.,]\d+E\+\d\d$"))) is not None:
        raise DataError(
            f"{first_use(bad)}: the {what} id {names[bad]} looks rounded by a spreadsheet, so different "
            "ids may have become one. Export the data again, with the column formatted as text."
        )
    return names, codes


def number_ids(values: Any, what: str, where: Where) -> tuple[pa.Array, np.ndarray]:
    """As `encode_ids`, with the ids in sorted order."""
    names, codes = encode_ids(values, what, where)
    names, places = sorted_names(names)
    return names, take(places, codes)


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
