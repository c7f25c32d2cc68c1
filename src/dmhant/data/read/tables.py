"""Tables of any kind behind one face: a header, and columns on request."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmhant.data.read.arrays import Where, as_text
from dmhant.data.read.delimited import SEPARATORS, Delimited
from dmhant.data.read.text import check_file, check_rows, read_text
from dmhant.util.errors import DataError
from dmhant.util.text import counted

PARQUET, JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", *PARQUET, *JSON_LINES)


class Table(NamedTuple):
    """`read(places)` gives those columns, and a function that names the origin of a row."""

    name: str
    header: list[str]
    read: Callable[[list[int]], tuple[list[Any], Where]]
    notes: tuple[str, ...] = ()


def is_frame(source: Any) -> bool:
    """Whether this is a DataFrame, of pandas or of a library that speaks Arrow."""
    return hasattr(source, "columns") and (hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__"))


def typed_table(source: Any) -> Table | None:
    """A DataFrame, or a Parquet or JSON Lines file, which all name their columns; None for any other file."""
    if is_frame(source):
        return _frame(
            source if hasattr(source, "iloc") else pa.table(source).to_pandas(integer_object_nulls=True)
        )
    suffix = source.suffix.lower()
    return _parquet(source) if suffix in PARQUET else _json_lines(source) if suffix in JSON_LINES else None


def headed_table(file: Delimited, fit: Callable[[list[str]], int]) -> Table:
    """The table below the first line that `fit` rates highest as a header; if it rates none, the widest."""
    rows = [
        (
            (rating := fit(row), separator != " " and len(row) > 1, 0 if rating else len(row)),
            line,
            separator,
            row,
        )
        for separator in SEPARATORS
        for line, row in enumerate(file.first_rows(separator))
    ]
    _, line, separator, header = max(rows, key=lambda row: row[0])
    return Table(
        str(file.path),
        header,
        lambda places: file.read(separator, line + 1, len(header), places),
        skipped(file, separator, line, "the header"),
    )


def skipped(file: Delimited, separator: str, lines: int, what: str) -> tuple[str, ...]:
    """A note on the text among the first lines."""
    texts = [line for line in file.head[:lines] if line.replace(separator, "").strip()]
    if not texts:
        return ()
    return (f"Skipped {counted(len(texts), 'line')} above {what} of {file.path.name}: {texts[0][:60]!r}.",)


def _frame(frame: Any) -> Table:
    check_rows(len(frame), "The DataFrame")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def read(places: list[int]) -> tuple[list[Any], Where]:
        chosen = frame.iloc[:, places].dropna(how="all")
        columns = [chosen.iloc[:, place] for place in range(len(places))]
        return columns, lambda row: f"The DataFrame, row {chosen.index[row]}"

    return Table("The DataFrame", [str(name) for name in frame.columns], read)


def _parquet(path: Path) -> Table:
    import pyarrow.parquet

    def attempt(action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{path} cannot be read as Parquet: {error}") from None

    def read(places: list[int]) -> tuple[list[Any], Where]:
        names = [header[place] for place in places]
        table = attempt(lambda: pyarrow.parquet.read_table(path, columns=names, partitioning=None))
        kept = ~np.logical_and.reduce([np.asarray(column.is_null()) for column in table.columns])
        return table.filter(kept).columns, lambda row: f"{path}, row {np.flatnonzero(kept)[row] + 1}"

    check_file(path)
    metadata = attempt(lambda: pyarrow.parquet.read_metadata(path))
    check_rows(metadata.num_rows, str(path))
    header = metadata.schema.to_arrow_schema().names
    return Table(str(path), header, read)


def _json_lines(path: Path) -> Table:
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: None
    )  # Digits stay as typed.
    records = {}
    for line, text in enumerate(read_text(path).split("\n"), 1):
        try:
            record = decoder.decode(text) if text.strip() else {}
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(
                f"{path}, line {line}: {text[:60]!r} is not a JSON object. JSON Lines has one on each line, "
                'such as {"cascade": "c1", "user": "ana", "time": 0}.'
            )
        if any(value not in (None, "") for value in record.values()):
            records[line] = record
    if not records:
        raise DataError(f"{path} is empty.")
    header, lines = list({key: None for record in records.values() for key in record}), list(records)

    def column(key: str) -> pa.Array:
        values = [record.get(key) for record in records.values()]
        for line, value in zip(lines, values, strict=True):
            if value is not None and not isinstance(value, str):
                raise DataError(
                    f"{path}, line {line}: {key!r} must be text or a number, not {str(value)[:60]}."
                )
        return as_text(values)

    def read(places: list[int]) -> tuple[list[Any], Where]:
        return [column(header[place]) for place in places], lambda row: f"{path}, line {lines[row]}"

    return Table(str(path), header, read)
