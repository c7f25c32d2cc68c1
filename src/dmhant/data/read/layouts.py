"""Layouts with a cascade on each line. File names or `data.format` choose one; content never does."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dmhant.data.dataset import TEST, TRAIN, VALID
from dmhant.data.read.raw import RawCascades, gather
from dmhant.data.read.text import read_text
from dmhant.util.errors import DataError


class Line(NamedTuple):
    """One cascade. Only its root may lack a time."""

    users: list[str]
    times: list[str | None]
    id: str | None = None


class Unreadable(Exception):
    """Holds the piece of a line that contradicts the layout."""


class CutShort(Unreadable):
    """A line whose last user has no time, which is excused at the very end of a file."""

    def __init__(self, user: str, rest: Line) -> None:
        super().__init__(user)
        self.rest = rest


def _from_fields(fields: list[list[str]]) -> Line:
    """From `[user, time]` fields, of which the first may be a bare `[root]`."""
    if len(fields) > 1 and len(fields[-1]) == 1:
        raise CutShort(fields[-1][0], _from_fields(fields[:-1]))
    for place, field in enumerate(fields):
        if (len(field) != 2 and (place or len(field) != 1)) or not all(field):
            raise Unreadable(" ".join(field))
    return Line([field[0] for field in fields], [field[1] if field[1:] else None for field in fields])


def _ms_hgat(line: str) -> Line:
    fields = [field.split() for field in line.rstrip(", \t").split(",")]
    if len(fields[0]) == 3:
        fields[:1] = fields[0][:1], fields[0][1:]
    return _from_fields(fields)


def _topo_lstm(line: str) -> Line:
    root, *rest = line.split()
    if "," in line:
        raise Unreadable(next(word for word in line.split() if "," in word))
    return _from_fields([[root], *(rest[start : start + 2] for start in range(0, len(rest), 2))])


def _forest(line: str) -> Line:
    return _from_fields([field.split(",") for field in line.split()])


def _deephawkes(line: str) -> Line:
    fields = line.split()
    if len(fields) < 5 or not fields[3].isdecimal():
        raise Unreadable(" ".join(fields[:5]))
    cascade, root, start, _, *paths = fields
    users, waits = [], []
    for path in paths:
        route, _, wait = path.rpartition(":")
        users.append(route.rpartition("/")[2])
        waits.append(_number(wait if route else "", path))
    # The root goes first even if another user acts within the same second, or no path names it alone.
    if root in users:
        place = min((place for place, user in enumerate(users) if user == root), key=waits.__getitem__)
        del users[place], waits[place]
    begin = _number(start, start)
    return Line([root, *users], [str(begin + wait) for wait in (0, *waits)], cascade)


def _number(text: str, piece: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise Unreadable(piece) from None


class Layout(NamedTuple):
    parse: Callable[[str], Line]
    shape: str
    files: dict[str, int]  # The first is required, and tells the layout.


LAYOUTS = {
    "ms-hgat": Layout(_ms_hgat, "user time,user time,…", {"cascades.txt": TRAIN}),
    "topo-lstm": Layout(
        _topo_lstm,
        "root user time user time …",
        {"train.txt": TRAIN, "val.txt": VALID, "valid.txt": VALID, "test.txt": TEST},
    ),
    "forest": Layout(
        _forest,
        "user,time user,time …",
        {"cascade.txt": TRAIN, "cascadevalid.txt": VALID, "cascadetest.txt": TEST},
    ),
    "deephawkes": Layout(_deephawkes, "id root start size a/b:seconds …", {"dataset.txt": TRAIN}),
}


def read_lines(files: dict[Path, int], format: str) -> RawCascades:
    """Read files of one layout, each with its part of the split."""
    layout, notes = LAYOUTS[format], []
    lines: list[Line] = []
    places: list[tuple[Path, int]] = []
    for path in files:
        texts = read_text(path).rstrip().split("\n")
        for number, text in enumerate(texts, 1):
            if not text.strip(", \t") or text.isspace():
                continue
            try:
                lines.append(layout.parse(text))
            except Unreadable as fault:
                if not (isinstance(fault, CutShort) and number == len(texts) > 1):
                    raise DataError(
                        f"{path}, line {number}: {str(fault)[:60]!r} does not fit the {format} layout, "
                        f"`{layout.shape}`. Correct the line, or set data.format to the file's layout."
                    ) from None
                lines.append(fault.rest)
                notes.append(f"{path.name} stops mid-record: skipped its last field, an id without a time.")
            places.append((path, number))
    if not lines:
        raise DataError(f"{next(iter(files))} holds no cascades.")
    owner = np.repeat(np.arange(len(lines)), [len(line.users) for line in lines])
    ids = [
        line.id or (f"{path.stem}:{number}" if len(files) > 1 else str(number))
        for line, (path, number) in zip(lines, places, strict=True)
    ]
    return gather(
        lambda: (ids, owner),
        [user for line in lines for user in line.users],
        [time for line in lines for time in line.times],
        lambda event: "{}, line {}".format(*places[owner[event]]),
        parts=np.array([files[path] for path, _ in places], np.int8),
        notes=tuple(notes),
        named=lines[0].id is not None,
    )
