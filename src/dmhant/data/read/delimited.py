"""Text with a row on each line, whatever its separator."""

import csv
import io
import mmap
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dmhant.data.read.arrays import TEXT, Where, to_arrow
from dmhant.data.read.text import read_text
from dmhant.util.errors import DataError

SEPARATORS = "\t;|, "  # A later one is more likely to occur inside a cell.
HEAD_LINES = 100  # How far down a header is looked for


class Delimited:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.head = read_text(path, 2**18).split("\n", HEAD_LINES)[:HEAD_LINES]
        if not "".join(self.head).strip():
            raise DataError(f"{path} is empty, or its first {HEAD_LINES} lines are.")

    def below(self, lines: int) -> str:
        return read_text(self.path)[sum(len(line) + 1 for line in self.head[:lines]) :]

    def first_rows(self, separator: str) -> list[list[str]]:
        """The cells of the first lines, each line read on its own, without the empty cells that end it."""
        rows = []
        for line in self.head:
            line = (line.replace("\t", " ") if separator == " " else line)[: csv.field_size_limit() - 1]
            row = [
                cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
            while row and not row[-1]:
                row.pop()
            rows.append(row)
        return rows

    def read(self, separator: str, skip: int, width: int, places: list[int]) -> tuple[list[pa.Array], Where]:
        """The columns at `places`, as text, below the first `skip` lines. Empty rows are left out.

        A row has at most `width` cells, and at least those at the first two places.
        """
        columns = self._regular(separator, skip, width, places)
        if columns is not None:
            lines: Any = range(len(columns[0]))
        else:
            rows = list(self._irregular(separator, skip, width, places))
            columns = [pa.array([cells[column] for _, cells in rows], TEXT) for column in range(len(places))]
            lines = [line for line, _ in rows]
        if any(pc.any(_blank(chunk)).as_py() for chunk in to_arrow(columns[0]).chunks):
            kept = ~np.asarray(reduce(pc.and_, map(_blank, columns)))
            columns, lines = [column.filter(kept) for column in columns], np.asarray(lines)[kept]
        return columns, lambda row: f"{self.path}, line {skip + lines[row] + 1}"

    def _regular(self, separator: str, skip: int, width: int, places: list[int]) -> list[Any] | None:
        """The columns, quickly, if each line is one row of full width."""
        names = [str(place) for place in range(width)]
        wanted = [names[place] for place in places]
        try:
            table = pyarrow.csv.read_csv(
                # Not a Python buffer: a thread of Arrow's may free it while Python exits, which aborts.
                pa.memory_map(str(self.path)),
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=skip),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), include_columns=wanted),
            )
        except (pa.ArrowInvalid, OSError, UnicodeError):
            return None
        with self.path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if separator == " " and content.find(b"\t") >= 0:
            return None
        start = len("\n".join(self.head[:skip]))  # At or before the end of the header
        if content.find(b'"', start) >= 0:  # Arrow lets a stray quote swallow the lines after it.
            data = np.frombuffer(content, np.uint8)
            quotes = np.flatnonzero(data == ord('"'))
            lines = np.count_nonzero(data[:-1] == ord("\n")) + 1
            if len(quotes) % 2 or lines != skip + len(table) or (data[quotes[::2] - 1] == ord(" ")).any():
                return None
        return table.columns

    def _irregular(
        self, separator: str, skip: int, width: int, places: list[int]
    ) -> Iterator[tuple[int, list[str]]]:
        """Rows with their lines, one by one: for ragged rows, cells of several lines, and errors."""
        text = self.below(skip).replace("\t", " ") if separator == " " else self.below(skip)
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        line, least = 0, max(places[:2]) + 1
        try:
            for row in reader:
                if (
                    len(row) != width
                    and "".join(row).strip()
                    and (len(row) < least or "".join(row[width:]).strip())
                ):
                    raise DataError(
                        f"{self.path}, line {skip + line + 1}: expected {width} cells separated by "
                        f"{separator!r}, found {len(row)} in {separator.join(row)[:60]!r}. Correct or remove "
                        "the line; a cell that holds the separator needs double quotes around it."
                    )
                yield line, [row[place] if place < len(row) else "" for place in places]
                line = reader.line_num
        except csv.Error as error:
            raise DataError(
                f"{self.path}, line {skip + line + 1}: a double quote is not closed where its cell ends "
                f"({error}). Close it, and write a quote inside a cell twice."
            ) from None


def _blank(column: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column))
