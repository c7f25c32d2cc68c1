"""Text with a row on each line, whatever its separator."""

import csv
import io
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dmhant.data.arrays import TEXT, Where
from dmhant.data.text import read_text
from dmhant.errors import DataError

SEPARATORS = "\t;|, "  # A later one is more likely to occur inside a cell.
HEAD_LINES = 100  # How far down a header is looked for


class Delimited:
    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read_text(path)
        self.head = self.text[: 2**20].split("\n", HEAD_LINES)[:HEAD_LINES]
        if not self.text or self.text.isspace():
            raise DataError(f"{path} is empty.")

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
        """The columns at `places`, as text, below the first `skip` lines. Rows with nothing in them are left out.

        A row has at most `width` cells, and at least those at the first two places.
        """
        text = self.text.replace("\t", " ") if separator == " " else self.text
        start = sum(len(line) + 1 for line in self.head[:skip])
        if (columns := _regular(text, start, separator, width, places)) is not None:
            lines = np.arange(len(columns[0]))
        else:
            rows = list(self._irregular(text[start:], separator, skip, width, places))
            columns = [pa.array([cells[column] for _, cells in rows], TEXT) for column in range(len(places))]
            lines = np.array([line for line, _ in rows])
        if pc.any(_blank(columns[0])).as_py():
            kept = ~np.asarray(reduce(pc.and_, map(_blank, columns)))
            columns, lines = [column.filter(kept) for column in columns], lines[kept]
        return columns, lambda row: f"{self.path}, line {skip + lines[row] + 1}"

    def _irregular(
        self, text: str, separator: str, skip: int, width: int, places: list[int]
    ) -> Iterator[tuple[int, list[str]]]:
        """Rows with their lines, one by one: for ragged rows, cells of several lines, and naming a bad line."""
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
                        f"{self.path}, line {skip + line + 1}: expected {width} cells separated by {separator!r}, "
                        f"found {len(row)} in {separator.join(row)[:60]!r}. Correct or remove the line; a cell "
                        "that holds the separator needs double quotes around it."
                    )
                yield line, [row[place] if place < len(row) else "" for place in places]
                line = reader.line_num
        except csv.Error as error:
            raise DataError(
                f"{self.path}, line {skip + line + 1}: a double quote is not closed where its cell ends ({error}). "
                "Close it, and write a quote inside a cell twice."
            ) from None


def _regular(text: str, start: int, separator: str, width: int, places: list[int]) -> list[pa.Array] | None:
    """The columns, quickly, if each line is one row of full width."""
    quoted = text.find('"', start) >= 0
    if quoted and (text.find(f'{separator} "', start) >= 0 or text.count('"', start) % 2):
        return None
    names = [str(place) for place in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode())[len(text[:start].encode()) :],
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, TEXT),
                include_columns=[names[p] for p in places],
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and len(table) != text.count("\n", start) + (not text.endswith("\n")):
        return None
    return [column.combine_chunks() for column in table.columns]


def _blank(column: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column))
