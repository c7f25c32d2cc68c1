"""Tables that describe items (`data.items`) and users (`data.user_features`)."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.clock import Where
from dmhant.data.content import term_counts
from dmhant.data.features import Features
from dmhant.data.read.arrays import TEXT, as_words, cast_to_first, first_true, matches, to_arrow
from dmhant.data.read.columns import TAG_COLUMNS, TEXT_COLUMNS, USUAL, matching, named, plain, shown
from dmhant.data.read.delimited import RawTable
from dmhant.data.read.files import read_file
from dmhant.data.read.ids import number_cascades
from dmhant.data.read.raw import RawCascades
from dmhant.data.read.tables import is_frame, open_table
from dmhant.data.read.times import parse_stamps
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError
from dmhant.util.text import counted

VECTOR = r"(embeddings?|embs?|vectors?|vecs?|features?|feat|dim|[defvx])"
WIDEST = 4096  # Numbers in an embedding, and columns in a table of users
WORD_COLUMNS = 64  # A user's free text is hashed to so many numbers.


class _Rows(NamedTuple):
    """A table's rows whose id is known. `places` has each row's place among the known ids."""

    table: RawTable
    columns: dict[str, pa.ChunkedArray]
    places: np.ndarray
    where: Where
    notes: tuple[str, ...]

    def one_each(self, values: np.ndarray, count: int, role: str) -> np.ndarray:
        """Numbers by place, with NaN (or −1) where there is no row."""
        out = np.full((count, *values.shape[1:]), np.nan if values.dtype.kind == "f" else -1, values.dtype)
        out[self.places[::-1]] = values[::-1]
        differs = ~np.isclose(out[self.places], values, rtol=0, atol=0, equal_nan=True)
        if (row := first_true(differs.reshape(len(values), -1).any(axis=1))) is not None:
            raise DataError(f"{self.where(row)}: this {role} has an earlier row with other values. Keep one.")
        return out


def with_items(raw: RawCascades, source: Any, settings: DataSettings, strict: bool) -> RawCascades:
    """`raw` with its items' text and embeddings, from a table, a mapping by id, an array or a list."""
    if not (isinstance(source, str | PathLike) or is_frame(source)):
        source = _as_frame(source, raw)
    rows = _rows_of(source, "cascade", raw.cascade_ids, settings, strict)
    names, asked = list(rows.columns), settings.columns.text
    worded = [*named(names, asked), *matching(names, f"{TEXT_COLUMNS}|{TAG_COLUMNS}")]
    numbered = [name for name in names if re.fullmatch(rf"{VECTOR}?\d+", plain(name))]
    numbered.sort(key=lambda name: int(re.sub(r"\D", "", name)))
    listed = [name for name in names if re.fullmatch(f"(text|item)?{VECTOR}", plain(name))][:1]
    vector = numbered if len(numbered) > 1 else [name for name in listed if _holds_lists(rows.columns[name])]
    texts = list(dict.fromkeys(names[place] for place in sorted(worded)))
    if not (texts or vector):
        texts = [name for name in names if _numbers(rows.columns[name]) is None]
        if len(texts) != 1:
            raise rows.table.error(
                "has no column that describes items. Name one `text` or `tags`, or give an `embedding` as "
                "lists, or as columns e0, e1, …"
            )
    notes = rows.notes
    if unused := [name for name in names if name not in texts + vector]:
        notes += (f"Did not use {shown(unused)} of {rows.table.name}, as no text, tags or embedding.",)
    if vector:
        raw = replace(raw, embedding=rows.one_each(_vectors(rows, vector), len(raw), "cascade"))
    if texts:
        parts = [(rows.places, as_words(rows.columns[name])) for name in texts]
        raw = replace(raw, texts=_joined_texts(raw.texts, parts, len(raw)))
    return replace(raw, notes=raw.notes + notes)


def read_user_features(source: Any, user_ids: np.ndarray, settings: DataSettings) -> tuple[Features, tuple]:
    """Arrays by column, and notes. Dates become numbers, a category its hash, and words a vector."""
    if not (isinstance(source, str | PathLike) or is_frame(source)):
        raise DataError("data.user_features is a file or a DataFrame, with a column of user ids.")
    rows, features = _rows_of(source, "user", user_ids, settings, True), {}
    for name, column in rows.columns.items():
        if _holds_lists(column) and re.fullmatch(f"(user)?{VECTOR}", plain(name)):
            values = _vectors(rows, [name])
        elif (numbers := _numbers(column)) is not None:
            values = numbers
        elif re.fullmatch(f"{TEXT_COLUMNS}|{TAG_COLUMNS}|bio|about(me)?|interests", plain(name)):
            values = _word_vectors(as_words(column))
        else:
            values = _dates_or_categories(as_words(column), name, rows.where)
        features[name] = rows.one_each(values, len(user_ids), "user")
    return features, rows.notes


def _dates_or_categories(cells: np.ndarray, name: str, where: Where) -> np.ndarray:
    given, text = cells != "", pa.array(cells, TEXT)
    if matches(text, r"\d[/.-]\d+[/.-]\d|(?i)\b(19|20)\d\d\b.*\d|\d.*\b(19|20)\d\d\b")[given].all():
        return parse_stamps(to_arrow(text), where, None, strict=False).times
    if (is_number := matches(text, r"^[+-]?\d+([.,]\d+)?$"))[given].mean() > 0.8 and len(
        set(cells[is_number])
    ) > 5:
        row = int((given & ~is_number).argmax())
        raise DataError(
            f"{where(row)}: {name!r} holds numbers, but here {cells[row][:30]!r}. Correct it or leave "
            "it empty."
        )
    labels, codes = np.unique(cells, return_inverse=True)
    return np.array([zlib.crc32(label.casefold().encode()) if label else -1 for label in labels])[codes]


def _as_frame(source: Any, raw: RawCascades) -> pd.DataFrame:
    if isinstance(source, Mapping | pd.Series):
        ids, values = [str(key) for key in source.keys()], [value for _, value in source.items()]  # noqa: SIM118
    elif np.iterable(source):
        values = list(source.toarray() if hasattr(source, "toarray") else source)
        ids = _ids_of_rows(len(values), raw.cascade_ids.tolist())
    else:
        raise DataError(f"Items are a table, a mapping or an array, not {type(source).__name__}.")
    values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    is_vector = any(isinstance(x, list | tuple) and x and not isinstance(x[0], str) for x in values)
    return pd.DataFrame(
        {"cascade": ids, "embedding" if is_vector else "text": pd.Series(values, dtype=object)}
    )


def _ids_of_rows(count: int, ids: list[str]) -> list[str]:
    """Row i is cascade i where ids are such numbers; otherwise the cascades must come in sorted order."""
    numbers = [str(row) for row in range(count)]
    if set(ids) <= set(numbers) and len(ids) >= count / 2:
        return numbers
    if len(ids) != count:
        raise DataError(f"The array of items has {count:,} rows, for {counted(len(ids), 'cascade')}.")
    if ids not in (sorted(ids), sorted(ids, key=lambda name: (len(name), name))):
        raise DataError(
            "The array of items may follow the order in which the events name the cascades, or their sorted "
            "order, and these differ. Give dict(zip(cascade_ids, array)) instead."
        )
    return ids


def _rows_of(source: Any, role: str, known: np.ndarray, settings: DataSettings, strict: bool) -> _Rows:
    def key_of(header: list[str]) -> list[int]:
        patterns = (USUAL[role][0], f"(?=.*id$)({USUAL[role][1]})", "id", USUAL[role][1])
        tiers = [
            named(header, getattr(settings.columns, role)),
            *(matching(header, p) for p in patterns),
        ]
        return next(filter(None, tiers), [])

    # The file need not be saved as the events were.
    opened = source if is_frame(source) else read_file(Path(source).expanduser())
    table: Any = open_table(opened, settings.model_copy(update={"separator": None}), False, lists=True)
    if isinstance(table, list):
        found = filter(None, (sheet.find_header(lambda header: bool(key_of(header))) for sheet in table))
        table = next(found, None) or table[0].table(
            table[0].separator, 1, table[0].rows(table[0].separator).get(0)
        )
    if not key_of(table.header):
        raise table.error(f"has no column of {role} ids. Name it `{role}`.")
    key = key_of(table.header)[0]
    others = [
        at
        for at, name in enumerate(table.header)
        if at != key and not re.fullmatch(r"(unnamed\d+)?", plain(name))
    ]
    if not 0 < len(others) <= WIDEST:
        raise table.error(f"has {len(others):,} columns besides its ids; it should have 1 to {WIDEST:,}.")
    (ids, *columns), where = table.read([key, *others])
    distinct, codes = number_cascades(ids, where, role)
    places = np.asarray(pc.index_in(distinct, pa.array(known, TEXT)).fill_null(-1))[codes]
    kept, notes = np.flatnonzero(places >= 0), table.notes
    if not len(kept):
        raise DataError(
            f"{table.name} shares no {role} ids with the events: it has {distinct[:3].to_pylist()}, they "
            f"have {known[:3].tolist()}. Use the same ids in both."
        )
    if strict and (lacking := len(known) - len(np.unique(places[kept]))):
        notes += (f"{table.name} has no row for {counted(lacking, role)}.",)
    by_name = {
        table.header[at]: to_arrow(column).take(kept) for at, column in zip(others, columns, strict=True)
    }
    return _Rows(table, by_name, places[kept], lambda row: where(int(kept[row])), notes)


def _holds_lists(column: pa.ChunkedArray) -> bool:
    return pa.types.is_nested(column.type) or (
        column.type == TEXT and bool(matches(column, r"\d[,; ]+[-+.\d]").any())
    )


def _numbers(column: Any) -> np.ndarray | None:
    """Floats, with NaN where missing; None if a cell is no number. A comma may be the decimal mark."""
    if column.type == TEXT:
        text = pa.array(as_words(column), TEXT)
        column = pc.replace_substring(pc.if_else(pc.equal(text, ""), None, text), ",", ".")
    elif pa.types.is_temporal(column.type):
        column = column.cast(pa.timestamp("s"), safe=False).cast(pa.int64())
    numbers = cast_to_first(column, pa.float64())
    values = None if numbers is None else numbers.to_numpy(zero_copy_only=False).astype(np.float32)
    return None if values is None else np.where(np.isinf(values), np.nan, values)


def _vectors(rows: _Rows, names: list[str]) -> np.ndarray:
    """(rows, d) from several columns of numbers, or from one of lists."""
    if len(names) > 1:
        columns = [_numbers(rows.columns[name]) for name in names]
        if (bad := first_true([column is None for column in columns])) is not None:
            raise DataError(
                f"{rows.table.name}: the embedding's column {names[bad]!r} has a cell that is no number."
            )
        return np.column_stack(columns)  # type: ignore[arg-type]
    lists = rows.columns[names[0]].combine_chunks()
    if lists.type == TEXT:
        text = pc.utf8_trim(pa.array(as_words(lists), TEXT), "[]() ")
        lists = pc.split_pattern_regex(pc.if_else(pc.equal(text, ""), None, text), "[,; ]+")
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    width, numbers = lengths.max(), _numbers(to_arrow(lists.flatten()))
    if (row := first_true((lengths > 0) & (lengths != width))) is not None:
        raise DataError(
            f"{rows.where(row)}: the embedding has {lengths[row]} numbers, where others have {width}."
        )
    if numbers is None or not 0 < width <= WIDEST:
        raise DataError(f"{rows.table.name}: each {names[0]!r} should be a list of 1 to {WIDEST:,} numbers.")
    vectors = np.full((len(lengths), width), np.nan, np.float32)
    vectors[lengths > 0] = numbers.reshape(-1, width)
    return vectors


def _word_vectors(texts: np.ndarray) -> np.ndarray:
    counts, vectors = term_counts(texts).tocoo(), np.zeros((len(texts), WORD_COLUMNS), np.float32)
    sign = 1 - 2 * (counts.col // WORD_COLUMNS % 2)
    np.add.at(vectors, (counts.row, counts.col % WORD_COLUMNS), sign)
    return np.where((texts == "")[:, None], np.nan, vectors)


def _joined_texts(
    given: np.ndarray | None, parts: list[tuple[np.ndarray, np.ndarray]], count: int
) -> np.ndarray:
    """Each item's distinct texts, column by column. So an item may have a row for each of its tags."""
    pieces: list[dict[str, None]] = [{} for _ in range(count)]
    for places, texts in parts if given is None else [(np.arange(count), given), *parts]:
        for place, text in zip(places.tolist(), texts, strict=True):
            pieces[place][text] = None
    return np.array([" ".join(filter(None, piece)) for piece in pieces], object)
