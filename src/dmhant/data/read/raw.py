"""Cascades as a reader finds them: in time order and without repeats, but not yet a data set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dmhant.data.cascades import offsets_of
from dmhant.data.clock import refuse_mixed_scales
from dmhant.data.dataset import TRAIN
from dmhant.data.events import first_events
from dmhant.data.read.arrays import TEXT, Where, first_true, side_by_side, take
from dmhant.data.read.ids import number_ids
from dmhant.data.read.ties import tie_breakers
from dmhant.data.read.times import parse_stamps
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError
from dmhant.util.text import counted

UNTIMED = np.iinfo(np.int64).min  # The sort key of an event that keeps its listed place


@dataclass(frozen=True, eq=False)
class RawCascades:
    """M cascades with E events in all, in the order in which the input first names them.

    Attributes:
        cascade_ids: (M,) objects: text.
        offsets: (M + 1,) int64. Cascade m is events `offsets[m]:offsets[m + 1]`.
        names: The distinct user ids, sorted, as Arrow text.
        codes: (E,) each event's user, as a place in `names`.
        times: (E,) float64; NaN where missing.
        parts: (M,) int8: the split that the files give.
        counts: What was read and what was set aside.
        notes: Sentences on what was set aside or assumed.
        untimed: Where an event that is no root first lacks a time, if other events have times.
        named: Whether the input gave the cascades' ids; if not, they are line numbers or places in a list.
        dated: Whether the times were dates.
        where: Names the origin of an event, such as "events.csv, line 12".
    """

    cascade_ids: np.ndarray
    offsets: np.ndarray
    names: pa.Array
    codes: np.ndarray
    times: np.ndarray
    parts: np.ndarray
    counts: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    untimed: str | None = None
    named: bool = True
    dated: bool = False
    where: Where = "Event {}".format

    def __len__(self) -> int:
        return len(self.cascade_ids)

    @cached_property
    def users(self) -> np.ndarray:
        """(E,) objects: each event's user id, as text."""
        return self.names.to_numpy(zero_copy_only=False)[self.codes]


def gather(
    cascades: Callable[[], tuple[Any, np.ndarray]],
    users: Any,
    times: Any,
    where: Where,
    *,
    parts: np.ndarray | None = None,
    notes: tuple[str, ...] = (),
    named: bool = True,
    table: DataSettings | None = None,
) -> RawCascades:
    """Group events, in any order, into cascades. `cascades()` gives their ids, and each event's.

    `table` has the settings of a table, whose rows state no order among equal times.
    """
    (names, codes), (ids, owner), stamps = side_by_side(
        len(users),
        lambda: number_ids(users, "user", where),
        cascades,
        lambda: None if times is None else parse_stamps(times, where),
    )
    keys, untimed = stamps and stamps.exact, None
    if stamps and (missing := np.isnan(stamps.times)).any():
        keys, stray = _with_missing_times(owner, stamps.exact, stamps.times, len(ids))
        untimed = None if stray is None or missing.all() else where(stray)
        if stray is None and (roots := int(missing.sum())) < len(ids):
            notes += (f"Took {counted(roots, 'event')} without a time as the root of its cascade.",)
    rows, tied = first_events(owner, codes, keys), 0
    if table and stamps and keys is not None:
        cascade, key = owner[rows], keys[rows]
        repeats_time = (cascade[1:] == cascade[:-1]) & (key[1:] == key[:-1]) & (key[1:] != UNTIMED)
        follows = np.insert(repeats_time, 0, False)
        ties = np.flatnonzero(follows | np.append(repeats_time, False))
        if tied := len(ties):
            verb = "Shuffled" if table.ties == "shuffled" else "Kept the listed order of"
            notes += (
                f"{verb} {tied:,} events that share their time with another of their cascade (data.ties).",
            )
        if tied and table.ties == "shuffled":
            hashes = tie_breakers(
                pa.array(ids, TEXT), cascade[ties], names, codes[rows[ties]], table.split_seed
            )
            rows[ties] = rows[ties][np.lexsort((hashes, np.cumsum(~follows[ties])))]
    offsets = offsets_of(np.bincount(owner[rows], minlength=len(ids)))
    if stamps and not stamps.dated:
        judged, roots = stamps.times.copy(), rows[offsets[:-1]]
        if not np.nan_to_num(judged[roots]).any():
            judged[judged == 0] = np.nan
        refuse_mixed_scales(judged, where)
    if repeats := len(owner) - len(rows):
        notes += (f"Dropped {counted(repeats, 'event')} of users who were already in the cascade.",)
    return RawCascades(
        np.asarray(ids, object),
        offsets,
        names,
        codes[rows],
        take(stamps.times, rows) if stamps else np.full(len(rows), np.nan),
        np.full(len(ids), TRAIN, np.int8) if parts is None else parts,
        {
            "cascades": len(ids),
            "users": len(names),
            "events": len(owner),
            "repeated_events": repeats,
            "tied_events": tied,
        },
        notes,
        untimed,
        named,
        bool(stamps and stamps.dated),
        lambda event: where(int(rows[event])),
    )


def _with_missing_times(
    owner: np.ndarray, exact: np.ndarray, times: np.ndarray, count: int
) -> tuple[np.ndarray, int | None]:
    """Sort keys that put an untimed root first, and the first untimed event that is no root.

    An untimed event is the root if it is listed first, or if every cascade has one such event or starts at 0.
    A cascade with any other untimed event keeps the order of the input.
    """
    missing, rows = np.isnan(times), np.arange(len(owner))
    gaps = np.bincount(owner[missing], minlength=count)
    rooted = gaps == 1
    rooted[owner[(times == 0) & (gaps[owner] == 0)]] = True
    stray = np.zeros(len(owner), bool)
    if not rooted.all():
        listed_first = np.full(count, len(owner))
        np.minimum.at(listed_first, owner, rows)
        stray = missing & (rows != listed_first[owner])
    as_listed = np.bincount(owner[stray], minlength=count) > 0
    return np.where(missing | as_listed[owner], UNTIMED, exact), first_true(stray)


def from_lists(cascades: Any, times: Any = None) -> RawCascades:
    """From a list, or a mapping by id, of cascades: each a list of users or of (user, time) pairs."""
    ids = list(cascades) if hasattr(cascades, "keys") else None
    lists = _listed(cascades if ids is None else cascades.values(), "The cascades")
    if ids is not None and hasattr(times, "keys"):
        times = [times.get(key, ()) for key in ids]
    labels = [str(key) for key in ids or range(len(lists))]
    lists = [_listed(cascade, f"Cascade {label}") for label, cascade in zip(labels, lists, strict=True)]
    lengths = np.array([len(cascade) for cascade in lists], np.int64)
    if not len(lists):
        raise DataError("There are no cascades.")
    if not lengths.all():
        raise DataError(f"Cascade {labels[lengths.argmin()]} is empty. Give it a user or leave it out.")
    owner, offsets = np.repeat(np.arange(len(lists)), lengths), offsets_of(lengths)

    def where(event: int) -> str:
        return f"Cascade {labels[owner[event]]}, position {event - offsets[owner[event]]}"

    users, stamps = [event for cascade in lists for event in cascade], None
    if any(issubclass(kind, tuple | list) for kind in set(map(type, users))):
        pairs = [event if isinstance(event, tuple | list) else (event, None) for event in users]
        if (bad := first_true([len(pair) != 2 for pair in pairs])) is not None:
            raise DataError(f"{where(bad)}: expected a user or a (user, time) pair, found {pairs[bad]!r}.")
        if times is not None:
            raise DataError("Times are given twice: in (user, time) pairs and in `times`. Keep one.")
        users, stamps = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    elif times is not None:
        rows = [_listed(row, "Each cascade's times") for row in _listed(times, "`times`")]
        if [len(row) for row in rows] != lengths.tolist():
            raise DataError("`times` must hold a list for each cascade, with one time for each of its users.")
        stamps = [time for row in rows for time in row]
    return gather(lambda: (labels, owner), users, stamps, where, named=ids is not None)


def _listed(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | set | frozenset | dict) or not hasattr(values, "__iter__"):
        raise DataError(
            f"{what} must be a list, not {type(values).__name__}. "
            "Cascades look like [['ana', 'ben'], ['ben', 'cy']]."
        )
    numeric = hasattr(values, "tolist") and getattr(getattr(values, "dtype", None), "kind", "") not in (
        "M",
        "m",
    )
    return values.tolist() if numeric else list(values)
