"""Rows as CSV or as an aligned table, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dmhant.util.files import write_text

Rows = Sequence[Mapping[str, Any]]


def counted(count: int, thing: str) -> str:
    """`1 edge`, or `1,200 edges`."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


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


def plain_table(rows: Rows) -> str:
    """Text to the left and numbers to the right, under a header."""
    columns = []
    for name in _columns(rows):
        values = [row.get(name, "") for row in rows]
        cells = [
            name,
            *(f"{value:.4g}" if isinstance(value, float) else printable(str(value)) for value in values),
        ]
        align = str.rjust if any(isinstance(value, int | float) for value in values) else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
