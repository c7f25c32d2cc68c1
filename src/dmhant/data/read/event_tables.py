"""Event tables: a row for each time that a user joins a cascade."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.clock import scale_of
from dmhant.data.read.arrays import TEXT, to_arrow
from dmhant.data.read.columns import TEXT_COLUMNS, USUAL, candidates, matching, plain
from dmhant.data.read.delimited import Delimited, RawTable
from dmhant.data.read.ids import number_cascades, number_users
from dmhant.data.read.raw import Events, RawCascades, gather
from dmhant.data.read.tables import LISTS, open_table
from dmhant.data.read.ties import refuse_sorted_users
from dmhant.data.read.times import parse_times
from dmhant.data.settings import Columns, DataSettings
from dmhant.util.errors import DataError, suggestion

NO_UNIT = (
    r"(?i)[-–—_=:/]+|id|[(\[]([-–—]|id|name|text)?[)\]]"  # What a row of units has under a column of ids
)


def read_events(source: Any, settings: DataSettings, strict: bool) -> RawCascades:
    """From a DataFrame or a `File`. Unless `strict`, the table need not be as the settings say."""
    table = open_table(source, settings, strict)
    if isinstance(table, list):
        table = _with_header(table, settings, strict)
    places = _event_columns(table, settings.columns, strict)
    names = {role: table.header[place] for role, place in places.items()}
    unusual = [role for role in USUAL if role in names and not matching([names[role]], USUAL[role][0])]
    if unusual:
        roles = ", ".join(f"{role} from {name!r}" for role, name in names.items())
        table = table.noting(f"Took the {roles} (data.columns).")
    if "time" not in places and settings.clock != "none":
        _refuse_unnamed_times(table, places)
    elif "time" in places and len(days := set(matching(table.header, "date|day")) - {*places.values()}) == 1:
        places["date"] = days.pop()

    unused = [table.header[at] for at in matching(table.header, TEXT_COLUMNS) if at not in places.values()]
    if strict and unused and not (settings.columns.text or settings.items):
        setting = shlex.quote(f"data.columns.text={unused[0]}")
        table = table.noting(
            f"The column {unused[0]!r} is not used. If it is the item's text, set {setting}."
        )

    values, where = table.read(list(places.values()))
    columns = dict(zip(places, values, strict=True))
    with ThreadPoolExecutor(min(pa.cpu_count(), 2)) as pool:
        cascades = pool.submit(number_cascades, columns["cascade"], where)
        users = pool.submit(number_users, [columns[at] for at in ("user", "source") if at in places], where)
    ids, owner = cascades.result()
    events = Events(table.name, ids, owner, users.result(), _times(columns), where)
    events = events._replace(texts=to_arrow(columns["text"]) if "text" in columns else None)
    _refuse_more_header(events, names["cascade"], names["user"])
    if strict and "cascade" in unusual and not settings.columns.cascade and len(ids) > 0.95 * len(owner) > 4:
        raise table.error(f"has a new {names['cascade']!r} in most rows. Set data.columns.cascade=NAME.")
    raw = gather(events, settings, strict, "table", table.notes)
    if not np.isnan(raw.times).all():
        return raw
    if strict and settings.ties == "shuffled":
        refuse_sorted_users(table.name, raw.offsets, raw.names, raw.codes)
    empty = ("The time column is empty: took events in the order listed.",) * ("time" in places)
    return replace(raw, notes=raw.notes + empty)


def _with_header(sheets: list[Delimited], settings: DataSettings, strict: bool) -> RawTable:
    """The table whose header names a cascade and a user; if there is none, the likeliest, for its error."""
    columns = settings.columns
    numbered = [f"{role}={name}" for role, name in columns if name and name.isdecimal()]
    if numbered and settings.header is None and strict:
        raise DataError(
            f"{sheets[0].name}: data.columns.{numbered[0]} is a number. If it counts the columns of a table "
            "without a header, set data.header=false. If it is a name in the header, set data.header=true."
        )
    if settings.header is False:
        columns = Columns()  # A row of data may hold the numbers that name the columns.

    def fits(names: list[str]) -> bool:
        found = candidates(names, columns, strict)
        return bool(found["cascade"] and found["user"])

    if settings.header is not False or not strict:
        tables = [table for sheet in sheets if (table := sheet.find_header(fits))]
        if len(tables) > 1:
            raise DataError(f"Both {tables[0].name} and {tables[1].name} hold events. Put all on one sheet.")
        if tables:
            return tables[0]
    text = max(sheets, key=lambda sheet: len(sheet.content))
    least = min(text.usual_width(text.separator)[0], 2 if settings.header is False else 3)  # Fewer: a title
    top, row = next((item for item in text.body(text.separator).items() if len(item[1]) >= least), (0, [""]))
    return text.table(text.separator, *((top, None) if settings.header is False else (top + 1, row)))


def _event_columns(table: RawTable, columns: Columns, strict: bool) -> dict[str, int]:
    """The place of the cascade, of the user and, where there are any, of the time, source and text."""
    header, found = table.header, candidates(table.header, columns, strict)
    for role, asked in columns:
        places = found.get(role, [])
        if len(places) > 1:
            raise DataError(
                f"{table.name}: the {role} may be in {' or '.join(repr(header[place]) for place in places)}. "
                f"Choose with data.columns.{role}=NAME, and give each column a name of its own."
            )
        if not places and (role in ("cascade", "user") or (asked and strict)):
            lack = f"{asked!r}.{suggestion(asked, header)}" if asked else f"for the {role} by a usual name."
            raise table.error(f"has no column {lack} {_advice(table, role, any(found.values()))}")
    chosen = {role: found[role][0] for role, _ in columns if found.get(role)}
    if len(set(chosen.values())) < len(chosen):
        raise DataError(f"{table.name}: data.columns gives one column two roles. Name one for each.")
    return chosen


def _advice(table: RawTable, role: str, headed: bool) -> str:
    """The setting that would most likely give a table its missing column."""
    if table.header[0].startswith("{"):
        return "For JSON Lines, set data.format=jsonl."
    if role == "user" and any(str(cell).startswith("['") for row in table.sample[:1] for cell in row):
        return f"Set data.columns.user=NAME.{LISTS}"
    if len(table.header) == 1:
        return "State what separates its cells in data.separator."
    if table.header[0] == "1" and table.header[-1] == str(len(table.header)):
        return f"Its columns are numbered from 1: set data.columns.{role}=NUMBER."
    advice = f"Set data.columns.{role}=NAME."
    if role == "user" and matching(table.header, "(source|src|from)(user|node)?(id)?"):
        advice += " Of a source and a target, the target is the user; name the other in data.columns.source."
    if not headed:
        advice += (
            " If it has no header, set data.header=false, and number its columns from 1, as in "
            f"data.columns.{role}=2. A file with a cascade on each line needs data.format."
        )
    return advice


def _times(columns: dict[str, Any]) -> pa.ChunkedArray | None:
    """The time column, joined to the date column if it holds only times of day."""
    times, days = (to_arrow(columns[role]) if role in columns else None for role in ("time", "date"))
    if times and days and re.match(r"\s*\d\d?:\d\d", next((str(time) for time in times if time.as_py()), "")):
        return pc.binary_join_element_wise(days.cast(TEXT), times.cast(TEXT), pa.scalar(" ", TEXT))
    return times


def _refuse_unnamed_times(table: RawTable, places: dict[str, int]) -> None:
    """Without times the order of the rows counts, which would be wrong if times stood under another name."""
    rows, numbers, moments = table.sample, list[str](), list[str]()
    for place, name in enumerate(table.header):
        if place in places.values() or re.fullmatch(r"|id|index|unnamed\d+|indexlevel\d+", plain(name)):
            continue
        cells = [row[place] for row in rows if place < len(row) and row[place]]
        if cells and all(re.match(r"\d{1,4}(\D{1,2})\d\d?(\1|月|월 ?)\d", cell) for cell in cells):
            moments.append(name)  # Dates, though perhaps ambiguous ones
            continue
        with suppress(DataError):
            times, _, dated = parse_times(cells)
            if len(times := np.unique(times[~np.isnan(times)])) > 1:
                is_moment = "1970" in (scale_of(times[-1]) or "") and not plain(name).endswith("id")
                (moments if dated or is_moment else numbers).append(name)
    fault, otherwise = "has no time column by a usual name", "data.clock=none takes events as listed."
    if moments:
        setting = shlex.quote(f"data.columns.time={moments[0]}")
        raise table.error(f"{fault}, but {moments[0]!r} may hold times. Set {setting}; or else {otherwise}")
    if numbers:
        raise table.error(f"{fault}. If one holds times, set data.columns.time=NAME; if not, {otherwise}")


def _refuse_more_header(events: Events, cascade: str, user: str) -> None:
    """A row of units would pass for an event, as would the header again in files joined end to end."""
    names, (users, *_) = events.users
    first = [events.cascade_ids[code] for code in events.cascades[:1]] + [names[code] for code in users[:1]]
    if first and all(re.fullmatch(NO_UNIT, cell.as_py()) for cell in first):
        raise DataError(f"{events.where(0)}: this is a row of units or dashes, and no event. Remove it.")
    for code in np.flatnonzero(pc.is_in(events.cascade_ids, pa.array([cascade, f"\ufeff{cascade}"], TEXT))):
        row = int(np.argmax(events.cascades == code))
        if not cascade.isdecimal() and names[users[row]].as_py().lstrip("\ufeff") == user:
            raise DataError(f"{events.where(row)}: the header comes again. Remove the line.")
