"""Tables of any kind behind one face: DataFrames, Parquet, JSON, workbooks and delimited text."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile
from python_calamine import CalamineWorkbook

from dmhant.data.clock import Where
from dmhant.data.read.arrays import as_text
from dmhant.data.read.delimited import HEAD_LINES, Delimited, RawTable
from dmhant.data.read.files import File, arrow_reader, check_rows, check_size, reading
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError

PARQUET, JSON = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", *PARQUET, *JSON, *WORKBOOKS)
LISTS = " For a list of users in each record, set data.format=json-lists."


def is_frame(source: Any) -> bool:
    """Whether this is a DataFrame, of pandas or of a library that speaks Arrow."""
    return hasattr(source, "columns") and (hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__"))


def open_table(
    source: Any, settings: DataSettings, strict: bool, lists: bool = False
) -> RawTable | list[Delimited]:
    """A DataFrame or a `File` as a table if it names its columns; otherwise as text, one for each sheet.

    With `lists`, a cell of JSON may be a list or a truth value.
    """
    if is_frame(source):
        return _frame(source)
    if source.name.endswith(PARQUET):
        return _parquet(source)
    if source.name.endswith(WORKBOOKS):
        return _sheets(source)
    content = source.utf8(settings.encoding, strict)
    if source.name.endswith(JSON):
        return _json(content.decode(), str(source.path), lists)
    return [Delimited(str(source.path), content, settings.separator)]


def _frame(frame: Any) -> RawTable:
    frame = frame if hasattr(frame, "iloc") else pa.table(frame).to_pandas(integer_object_nulls=True)
    check_rows(len(frame), "The DataFrame")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def read(places: list[int]) -> tuple[list[Any], Where]:
        return [frame.iloc[:, at] for at in places], lambda row: f"The DataFrame, row {frame.index[row]}"

    sample = [as_text(row).to_pylist() for row in frame[:HEAD_LINES].itertuples(index=False, name=None)]
    return RawTable("The DataFrame", [str(name) for name in frame.columns], read, sample)


def _parquet(file: File) -> RawTable:
    def read(places: list[int]) -> tuple[list[Any], Where]:
        names = [parquet.schema_arrow.names[place] for place in places]
        with reading(file.path, "Parquet"):
            return parquet.read(names).select(names).columns, lambda row: f"{file.path}, row {row + 1}"

    with reading(file.path, "Parquet"):
        parquet = ParquetFile(arrow_reader(file.content))
        check_rows(parquet.metadata.num_rows, str(file.path))
        rows = [row for batch in islice(parquet.iter_batches(HEAD_LINES), 1) for row in batch.to_pylist()]
    sample = [as_text(row.values()).to_pylist() for row in rows]
    return RawTable(str(file.path), parquet.schema_arrow.names, read, sample)


def _sheets(file: File) -> list[Delimited]:
    def as_typed(cell: Any) -> str:
        """A number of more digits than a workbook keeps stays a float, and so is refused as an id."""
        whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
        return re.sub(r"[\r\n]", " ", str(int(cell) if whole else cell))

    sheets, stream = [], io.BytesIO(file.content)
    with reading(file.path, "a workbook"):
        if zipfile.is_zipfile(stream):
            check_size(sum(member.file_size for member in zipfile.ZipFile(stream).infolist()), file.path)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.content))
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            writer = csv.writer(text := io.StringIO(), lineterminator="\n")
            writer.writerows(map(as_typed, row) for row in rows)
            if text.getvalue().strip(',\n "'):
                sheets.append(Delimited(f"{file.path}, sheet {name!r}", text.getvalue().encode(), ","))
    if not sheets:
        raise DataError(f"{file.path} is empty.")
    return sheets


def json_records(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """The items of one array, or values that follow one another, with their lines. Numbers stay as typed."""
    constants = {"Infinity": "inf", "-Infinity": "-inf", "NaN": None}
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=constants.get)
    array = re.match(r"\s*\[(?=\s*[\[{\]])", text)
    gap, end = re.compile(r"[\s,]*"), array.end() if array else 0
    start, line = 0, 1
    while True:
        previous, start = start, gap.match(text, end).end()  # type: ignore[union-attr]
        line += text.count("\n", previous, start)
        if (text.startswith("]", start) and not text[start + 1 :].strip()) if array else start == len(text):
            return
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise DataError(
                f"{name}, line {line}: {text[start : start + 60]!r} is not a JSON object, or is cut short. "
                'Give an array of them, or one on each line: {"cascade": "c1", "user": "ana", "time": 0}.'
            ) from None
        yield line, record


def _json(text: str, name: str, lists: bool) -> RawTable:
    """The text is parsed anew for each use, since all its records would take many times its size."""

    def flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for key, value in record.items():
            if isinstance(value, dict) and prefix.count(".") < 20:
                yield from flat(value, f"{prefix}{key}.")
            elif lists and isinstance(value, list | bool):
                yield prefix + key, " ".join(map(str, value)) if isinstance(value, list) else str(int(value))
            elif value is not None:
                yield prefix + key, value

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for line, record in json_records(text, name):
            if not isinstance(record, dict):
                raise DataError(f"{name}, line {line}: {str(record)[:60]} is not a JSON object.{LISTS}")
            yield line, dict(flat(record))

    def read(places: list[int]) -> tuple[list[Any], Where]:
        keys = [header[place] for place in places]
        lines, *columns = zip(*((line, *map(record.get, keys)) for line, record in records()), strict=True)
        for key, column in zip(keys, columns, strict=True):
            for line, value in zip(lines, column, strict=True):
                if not isinstance(value, str | None):
                    raise DataError(f"{name}, line {line}: {key!r} must be text or a number.{LISTS}")
        return [as_text(column) for column in columns], lambda row: f"{name}, line {lines[row]}"

    header = list({key: None for _, record in records() for key in record})
    if not header:
        raise DataError(f"{name} is empty.")
    sample = [[str(record.get(key, "")) for key in header] for _, record in islice(records(), HEAD_LINES)]
    return RawTable(name, header, read, sample)
