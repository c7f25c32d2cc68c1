"""Layouts that list a cascade at a time. File names or `data.format` choose one; content never does."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmhant.data.read.arrays import as_text, to_arrow
from dmhant.data.read.columns import USUAL, matching, named
from dmhant.data.read.files import File
from dmhant.data.read.ids import number_users
from dmhant.data.read.raw import Events, RawCascades, gather
from dmhant.data.read.tables import json_records
from dmhant.data.settings import SECONDS_PER_UNIT, DataSettings
from dmhant.util.errors import DataError

WORD = r"[^\s,]++"
TREE_NODE = r"\[u?'([^']*)', *u?'[^']*', *u?'([^']*)'\]"  # [user, post, delay]


class Line(NamedTuple):
    """One cascade. Only its root may lack a time; `cut` is a further user at the end, who has none."""

    users: list[str]
    times: list[str | None]
    id: str | None = None
    cut: str = ""


class Unreadable(Exception):
    """Holds the piece of a line that contradicts the layout."""


def _pairs(grammar: str, line: str, _: DataSettings) -> Line:
    """Users and times in turn, after a root that may lack its time. In the `grammar`, W is a word."""
    line, pattern = line.strip().rstrip(", \t"), grammar.replace("W", WORD)
    fit = re.match(pattern, line)
    words, cut = re.findall(WORD, fit[0] if fit else ""), line[fit.end() if fit else 0 :].lstrip(", \t")
    if cut and not any(re.fullmatch(pattern, line + time) for time in (" 0", ",0")):
        raise Unreadable(cut)
    if len(words) % 2:
        words.insert(1, None)
    return Line(words[::2], words[1::2], cut=cut)


def _netinf(line: str, _: DataSettings) -> Line:
    """Pairs are set apart by commas or semicolons. InfoPath puts an id and a semicolon before them."""
    head, semicolon, rest = line.partition(";")
    cascade, pairs = (head.strip(), rest) if semicolon and "," not in head else (None, line)
    words = [word.strip() for word in re.split("[,;]", pairs.rstrip(",; \t"))]
    if len(words) % 2 or any(" " in word for word in words):
        raise Unreadable(line)
    return Line(words[::2], [*words[1::2]], cascade)


def _deephawkes(line: str, settings: DataSettings) -> Line:
    fields = line.split()
    if len(fields) < 5 or not fields[3].isdecimal():
        raise Unreadable(" ".join(fields[:5]))
    cascade, root, start, _, *paths = fields
    steps = [path.rpartition(":") for path in paths]
    joins = [(path.rpartition("/")[2], _number(wait if path else "", path + wait)) for path, _, wait in steps]
    users, waits = _after_root(root, joins)
    if not re.match(r"\d{4}-\d", start):
        begin = _number(start, start)
        return Line(users, [str(begin + wait) for wait in waits], cascade)
    try:
        day, unit = datetime.fromisoformat(start), SECONDS_PER_UNIT[settings.time_unit or "d"]
        return Line(users, [str(day + timedelta(seconds=wait * unit)) for wait in waits], cascade)
    except (ValueError, OverflowError):
        raise Unreadable(start) from None


def _tree(text: str, _: DataSettings) -> Line:
    """A whole file, with `parent->child` on each line."""
    links = []
    for line in filter(str.strip, text.split("\n")):
        if not (link := re.fullmatch(rf"{TREE_NODE} *-> *{TREE_NODE}", line.strip())):
            raise Unreadable(line)
        links.append(link.groups())
    root, begin = next((link[2:] for link in links if link[0] == "ROOT"), links[0][:2])
    joins = [(user, _number(delay, delay) - _number(begin, begin)) for _, _, user, delay in links]
    users, waits = _after_root(root, joins)
    return Line(users, [*map(str, waits)])


def _after_root(root: str, joins: list[tuple[str, float]]) -> tuple[list[str], list[float]]:
    """The root goes first, even if another user seems to act as early, or no path names it alone."""
    if own := [join for join in joins if join[0] == root]:
        joins.remove(min(own))
    return [root, *(user for user, _ in joins)], [0, *(max(wait, 0) for _, wait in joins)]


def _json_list(record: Any, settings: DataSettings) -> Line:
    record = record if isinstance(record, dict) else {"users": record}

    def field(kind: type, name: str | None, pattern: str) -> Any:
        keys = [key for key, value in record.items() if isinstance(value, kind)]
        places = (name and named(keys, name)) or matching(keys, pattern)
        return record[keys[places[0]]] if places else None

    users = field(list, settings.columns.user, "cascades?|(user|node)(id)?s?|uids|sequence|seq")
    times = field(list, settings.columns.time, "|".join(USUAL["time"])) or [None] * len(users or ())
    if not users or len(users) != len(times) or not all(isinstance(x, str | None) for x in users + times):
        raise Unreadable(record)
    return Line(users, times, field(str, settings.columns.cascade, "id|cid|cascade(id)?"))


def _number(text: str, piece: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise Unreadable(piece) from None


class Layout(NamedTuple):
    """`files` is a pattern for the usual names. If not `ordered`, times give the order."""

    parse: Callable[[Any, DataSettings], Line]
    shape: str
    files: str = ""
    ordered: bool = True


MS_HGAT, TOPO_LSTM, FOREST = r"W(\s+W){0,2}(\s*,\s*W\s+W)*", r"W(\s+W\s+W)*", r"W(,W)?(\s+W,W)*"
PART = "(train|val|valid|test)"
LAYOUTS = {
    "ms-hgat": Layout(partial(_pairs, MS_HGAT), "user time,user time,…", r"cascades\.txt"),
    "topo-lstm": Layout(partial(_pairs, TOPO_LSTM), "root user time …", rf"{PART}\.txt"),
    "forest": Layout(partial(_pairs, FOREST), "user,time user,time …", rf"cascade{PART}?\.txt"),
    "json-lists": Layout(
        _json_list, '{"cascade": [user, …], "timestamp": [time, …]}', rf"cascade_{PART}\.json"
    ),
    "deephawkes": Layout(_deephawkes, "id root start size a/b:wait …", r"dataset\.txt", ordered=False),
    "netinf": Layout(_netinf, "id;user,time,user,time,…", ordered=False),
    "trees": Layout(_tree, "['user', 'post', 'delay']->['user', 'post', 'delay']", ordered=False),
}


def _records(text: str, format: str, name: str) -> Iterator[tuple[int, Any]]:
    """What the text has on each cascade, with the number of its line."""
    if format == "json-lists":
        return json_records(text, name)
    lines = [text] if format == "trees" else text.split("\n")
    # NetInf's nodes come first, down to an empty line.
    nodes = re.match(r"\s*([^,;\n]+,[^;\n]*\n)+?[ \t]*\n", text) if format == "netinf" else None
    top = nodes[0].count("\n") if nodes else 0
    return ((n, line) for n, line in enumerate(lines[top:], top + 1) if line.strip().strip(", \t"))


def read_layout(
    files: list[tuple[File, int]], format: str, settings: DataSettings, strict: bool
) -> RawCascades:
    """Read files of one layout, each with its part of the split."""
    layout, notes, lines, places, ids, parts = LAYOUTS[format], [], [], [], [], []
    for file, part in files:
        text = file.utf8(settings.encoding, strict).decode().rstrip()
        stem = file.path.name.partition(".")[0]
        for count, (number, record) in enumerate(_records(text, format, str(file.path)), 1):
            place = str(file.path) if format == "trees" else f"{file.path}, line {number}"
            try:
                lines.append(layout.parse(record, settings))
                if lines[-1].cut and not number == text.count("\n") + 1 > 1:
                    raise Unreadable(lines[-1].cut)
            except Unreadable as fault:
                raise DataError(
                    f"{place}: {str(fault)[:60]!r} does not fit the {format} layout, `{layout.shape}`. "
                    f"Correct the line, or set data.format to the file's layout: {', '.join(LAYOUTS)}."
                ) from None
            if lines[-1].cut:
                notes.append(f"{file.path.name} stops mid-record: skipped its last id, which has no time.")
            label = f"{stem}:" * (len(files) > 1) + str(count if format == "json-lists" else number)
            ids.append(stem if format == "trees" else lines[-1].id or label)
            places.append(place)
            parts.append(part)
    name = str(files[0][0].path)
    if not lines:
        raise DataError(f"{name} holds no cascades.")
    owner = np.repeat(np.arange(len(lines)), [len(line.users) for line in lines])

    def where(event: int) -> str:
        return places[owner[event]]

    users = number_users([[user for line in lines for user in line.users]], where)
    times, named = to_arrow([time for line in lines for time in line.times]), format == "trees" or lines[0].id
    events = Events(name, as_text(ids), owner, users, times, where, bool(named), np.array(parts, np.int8))
    return gather(events, settings, strict, "listed" if layout.ordered else "times", tuple(notes))
