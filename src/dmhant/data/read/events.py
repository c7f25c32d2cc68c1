"""Event tables: a row for each time that a user joins a cascade."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.read.arrays import TEXT, Where, to_arrow
from dmhant.data.read.columns import USUAL, candidates, event_columns, matching, plain
from dmhant.data.read.delimited import Delimited
from dmhant.data.read.ids import encode_ids
from dmhant.data.read.raw import RawCascades, gather
from dmhant.data.read.tables import Table, headed_table, typed_table
from dmhant.data.read.ties import refuse_sorted_users
from dmhant.data.read.times import parse_stamps
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError


def read_events(source: Any, settings: DataSettings, strict: bool) -> RawCascades:
    """From a DataFrame or the path of a table. `strict` insists on the names in `data.columns`."""

    def fit(row: list[str]) -> int:
        found = candidates(row, settings.columns, strict)
        return bool(found["cascade"]) + bool(found["user"]) if len(row) > 1 else 0

    table = typed_table(source) or headed_table(Delimited(source), fit)
    places = event_columns(table.header, settings.columns, strict, table.name)
    (cascades, users, *times), where = table.read(list(places.values()))
    if not len(users):
        raise DataError(f"{table.name} has a header but no events.")
    if times:
        times = [_with_dates(table, places, times[0])]
    elif settings.clock != "none":
        _refuse_unnamed_times(table, places)

    notes = table.notes
    if any(not matching([table.header[place]], USUAL[role][0]) for role, place in places.items()):
        roles = ", ".join(f"{role} from {table.header[place]!r}" for role, place in places.items())
        notes += (f"Took the {roles} (data.columns).",)

    def owners() -> tuple[pa.Array, np.ndarray]:
        ids, owner = encode_ids(cascades, "cascade", where)
        _refuse_second_header(table, places, ids, owner, users, where)
        return ids, owner

    raw = gather(owners, users, times[0] if times else None, where, notes=notes, table=settings)
    if strict and settings.ties == "shuffled" and np.isnan(raw.times).all():
        owner = np.repeat(np.arange(len(raw)), np.diff(raw.offsets))
        refuse_sorted_users(table.name, owner, raw.names, raw.codes)
    if times and np.isnan(raw.times).all():
        return replace(raw, notes=(*raw.notes, "The time column is empty: took events in the order listed."))
    return raw


def _with_dates(table: Table, places: dict[str, int], times: Any) -> Any:
    """Join times of day to the dates of a `date` or `day` column."""
    dates = [place for place in matching(table.header, "date|day") if place not in places.values()]
    if len(dates) != 1 or not re.match(r"\s*\d\d?:\d\d", str(next(iter(to_arrow(times).drop_null()), ""))):
        return times
    columns = table.read([*places.values(), *dates])[0]
    return pc.binary_join_element_wise(
        *(to_arrow(columns[place]).cast(TEXT) for place in (3, 2)), pa.scalar(" ", TEXT)
    )


def _refuse_unnamed_times(table: Table, places: dict[str, int]) -> None:
    """Without times the order of the rows counts, which would be wrong if times stood under another name."""
    others = [
        place
        for place, name in enumerate(table.header)
        if place not in places.values()
        and not re.fullmatch(r"|id|index|unnamed\d+|indexlevel\d+", plain(name))
    ]
    for place, column in zip(
        others, table.read([*places.values(), *others])[0][2:] if others else (), strict=True
    ):
        try:
            times = parse_stamps(to_arrow(column)[:100], str).times
        except DataError as error:
            if "ambiguous" not in str(error):
                continue
        else:
            if not (np.diff(times[~np.isnan(times)]) != 0).any():
                continue
        raise DataError(
            f"{table.name} has no time column by a usual name, but {table.header[place]!r} may hold times. "
            f"Set data.columns.time={table.header[place]}, or data.clock=none to take events in the "
            "order listed."
        )


def _refuse_second_header(
    table: Table, places: dict[str, int], ids: pa.Array, owner: np.ndarray, users: Any, where: Where
) -> None:
    """Files joined end to end repeat their header, which would pass for an event."""
    code = pc.index(ids, pa.scalar(table.header[places["cascade"]], TEXT)).as_py()
    for row in np.flatnonzero(owner == code)[:1] if code >= 0 else ():
        if str(to_arrow(users)[row]).strip() == table.header[places["user"]]:
            raise DataError(f"{where(row)}: the header comes again. Remove the line.")
