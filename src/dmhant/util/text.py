"""Rows as CSV or as an aligned table, in which users' text stays text."""

import csv
import io
import re
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dmhant.util.files import write_text

Rows = Sequence[Mapping[str, Any]]


def counted(count: int, thing: str) -> str:
    """`1 edge`, or `1,200 edges`."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def shortened(text: str, most: int = 200) -> str:
    """Text for a message, with its middle left out if it is longer than `most`."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def quoted(value: Any) -> str:
    """A value for a message: its `repr`, kept short however large or deep it is."""
    return shortened(repr(value) if isinstance(value, str) else reprlib.repr(value))


def _columns(rows: Rows) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _inert(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not re.fullmatch(r"-\d+", cell) else cell


def to_csv(rows: Rows, separator: str = ",") -> str:
    text, columns = io.StringIO(), _columns(rows)
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def write_csv(rows: Rows, path: Path) -> None:
    write_text(path, to_csv(rows))


def printable(text: str) -> str:
    """Text with its line breaks and control codes spelled out, for a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def plain_table(rows: Rows, float_format: str = ".4g", right: Sequence[str] = ()) -> str:
    """Text to the left, and numbers and the columns `right` to the right, under a header."""
    from tabulate import tabulate  # Slow to import, and most commands print no table.

    def cell(value: Any) -> str:
        return format(value, float_format) if isinstance(value, float) else printable(str(value))

    columns = _columns(rows)
    sides = [
        "right" if c in right or any(isinstance(row.get(c), int | float) for row in rows) else "left"
        for c in columns
    ]
    cells = [[cell(row.get(column, "")) for column in columns] for row in rows]
    return tabulate(cells, [*map(cell, columns)], "plain", disable_numparse=True, colalign=sides)
