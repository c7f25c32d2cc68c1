"""Text with a row on each line, whatever its separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dmhant.data.clock import Where
from dmhant.data.read.arrays import TEXT
from dmhant.data.read.columns import plain, shown
from dmhant.data.read.files import arrow_reader
from dmhant.util.errors import DataError
from dmhant.util.text import counted

SEPARATORS = "\t;|, "  # A later one is more likely to occur inside a cell.
STAND_IN = "\x1f"  # For a separator of several bytes, since the parsers take one
HEAD_LINES = 100  # How far down a header is looked for
COMMENT = r"[#%]+(\s|$)"
DATA = re.compile(r"\d{6}|\d{4}-\d\d-")  # How a time or a long id starts, and no name of a column
FREE_TEXT = r".*(text|body|title|content|comment|message|features|tags)"  # May hold unquoted separators


class RawTable(NamedTuple):
    """A table of any kind.

    Attributes:
        read: Gives the columns at some places, and a function that names the origin of a row.
        sample: The first rows, as text.
    """

    name: str
    header: list[str]
    read: Callable[[list[int]], tuple[list[Any], Where]]
    sample: list[list[Any]]
    notes: tuple[str, ...] = ()

    def noting(self, note: str) -> "RawTable":
        return self._replace(notes=(*self.notes, note))

    def error(self, fault: str) -> DataError:
        rows = "".join(f"\n  {shown(row)}" for row in (self.header, *self.sample[:2]))
        return DataError(f"{self.name} {fault} Its header and first rows were read as:{rows}")


class Delimited:
    """UTF-8 text, which starts below line `above` of its file. `separator` counts if the text has it."""

    def __init__(self, name: str, content: bytes, separator: str | None = None, above: int = 0) -> None:
        if separator and separator.encode() not in content[: 2**18]:
            separator = None
        if separator and len(separator.encode()) > 1:
            content, separator = content.replace(separator.encode(), STAND_IN.encode()), STAND_IN
        self.name, self.content, self.above, self.stated = name, content, above, separator
        self.head = content[: 2**20].decode(errors="ignore").split("\n", HEAD_LINES)[:HEAD_LINES]
        if not "".join(self.head).strip():
            raise DataError(f"{name} is empty, or its first {HEAD_LINES} lines are.")
        self.rows = cache(self._rows)
        self.separator = separator or max(SEPARATORS, key=lambda mark: self.usual_width(mark)[1])

    def _rows(self, separator: str) -> dict[int, list[str]]:
        """The cells of each first line that has any, read on its own, without the empty ones at its end."""
        rows = {}
        for line, text in enumerate(self.head):
            text = (text.replace("\t", " ") if separator == " " else text)[: csv.field_size_limit() - 1]
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            row = [cell.strip() for cell in cells]
            while row and not row[-1]:
                row.pop()
            if row:
                rows[line] = row
        return rows

    def body(self, separator: str, top: int = 0) -> dict[int, list[str]]:
        """Those rows from line `top` on that are no comments."""
        rows = self.rows(separator).items()
        return {line: row for line, row in rows if line >= top and not re.match(COMMENT, self.head[line])}

    def usual_width(self, separator: str, top: int = 0) -> tuple[int, int]:
        """The commonest number of cells above 1, or the largest such, and how many rows have it."""
        widths = Counter(len(row) for row in self.body(separator, top).values() if len(row) > 1)
        return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))

    def find_header(self, fits: Callable[[list[str]], bool]) -> RawTable | None:
        """The table below the first line that `fits`. A row of data does not, nor a line of a post in one."""
        rows, width = self.body(self.separator), self.usual_width(self.separator)[0]
        first_full = next((line for line, row in rows.items() if len(row) == width), HEAD_LINES)
        for line, separator in product(range(len(self.head)), self.separator + SEPARATORS.strip(" ")):
            names = self.rows(separator).get(line, [""])
            if re.match(COMMENT, self.head[line]):
                names = names if names[0].strip("#%") else names[1:]
                if len(names) != self.usual_width(separator, line + 1)[0]:
                    continue
            in_post = line > first_full and len(names) < width and self.head[line - 1].strip()
            if len(names) > 1 and not in_post and not any(map(DATA.match, names)) and fits(names):
                return self.table(separator, line + 1, names)
        return None

    def table(self, separator: str, top: int, names: list[str] | None = None) -> RawTable:
        """The rows from line `top` on, under the `names` in the line above, or else under 1, 2, …"""
        rows, width = list(self.body(separator, top).values()), self.usual_width(separator, top)[0]
        if names and width == len(names) + 1 and all(row[0] == str(n) for n, row in enumerate(rows, 1)):
            names = ["", *names]  # R writes row numbers without a name.
        header = names or [str(place + 1) for place in range(max([width, *map(len, rows)]))]

        def read(places: list[int]) -> tuple[list[pa.Array], Where]:
            # The last name may stand for several cells, unless it is read: they would be another column's.
            several = len(header) - 1 not in places
            alike = several and width > len(header) + 1 and all(len(row) == width for row in rows)
            ragged = several and bool(re.fullmatch(FREE_TEXT, plain(header[-1])))
            columns, lines = self._read(separator, top, width if alike else len(header), places, ragged)
            return columns, lambda row: self._where(top + lines[row])

        table = RawTable(self.name, header, read, rows)
        if texts := [self.head[line][:60] for line in self.rows(separator) if line < top - bool(names)]:
            return table.noting(f"Skipped {counted(len(texts), 'line')} that open {self.name}: {texts[0]!r}.")
        return table

    def _where(self, line: int) -> str:
        return f"{self.name}, line {self.above + line + 1}"

    def _read(self, separator: str, top: int, width: int, places: list[int], ragged: bool) -> tuple[Any, Any]:
        """The columns, and each row's line below `top`. Unless `ragged`, a row has at most `width` cells."""
        content = self.content.replace(b"\t", b" ") if separator == " " else self.content
        start = sum(map(len, io.BytesIO(content).readlines(2**20)[:top]))
        if columns := _read_regular(content, start, separator, width, places, '"'):
            return columns, range(len(content))
        text = io.StringIO(content[start:].decode())
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        lines, rows, least = [0], [], max(places[:2]) + 1
        try:
            for row in reader:
                short, long = len(row) < least, not ragged and "".join(row[width:]).strip()
                comment = r"[#%]" if short else COMMENT  # A cascade may be a hashtag.
                if row and re.match(comment, row[0]) and (len(row) != width or separator == " "):
                    row = []
                elif (short or long) and "".join(row).strip():
                    raise DataError(
                        f"{self._where(top + lines[-1])}: expected {width} cells, found {len(row)}: "
                        f"{shown(row)}. Correct or remove the line; put a cell with the separator in quotes."
                    )
                rows.append([row[place] if place < len(row) else "" for place in places])
                lines.append(reader.line_num)
        except csv.Error as error:
            # Tab-separated text is often written without quoting, so that a quote is just a character.
            if separator == "\t" and (columns := _read_regular(content, start, "\t", width, places, False)):
                return columns, range(len(content))
            raise DataError(
                f"{self._where(top + lines[-1])}: a double quote is not closed where its cell ends "
                f"({error}). Close it, and write a quote inside a cell twice."
            ) from None
        return [pa.array([row[column] for row in rows], TEXT) for column in range(len(places))], lines


def _read_regular(content: bytes, start: int, separator: str, width: int, at: list[int], quote: Any) -> Any:
    """The columns `at` some places, quickly, if each line from byte `start` on is one row of full width."""
    if separator == " " and any(content.find(mark, start) >= 0 for mark in (b"# ", b"% ", b"  ", b"\n ")):
        return None
    names, body = [str(place) for place in range(width)], memoryview(content)[start:]
    types, wanted = dict.fromkeys(names, TEXT), [names[place] for place in at]
    try:
        table = pyarrow.csv.read_csv(
            arrow_reader(body),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quote, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=wanted),
        )
    except pa.ArrowInvalid:
        return None
    if quote and content.find(b'"', start) >= 0:  # Arrow lets a stray quote swallow the lines after it.
        data = np.frombuffer(body, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        lines = np.count_nonzero(data[:-1] == ord("\n")) + 1
        if len(quotes) % 2 or lines != len(table) or (data[quotes[::2] - 1] == ord(" ")).any():
            return None
    return table.columns
