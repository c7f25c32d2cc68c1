"""Cascades from Python lists."""

from typing import Any

import numpy as np

from dmhant.data.cascades import offsets_of
from dmhant.data.read.arrays import as_text, first_true, to_arrow
from dmhant.data.read.ids import number_users
from dmhant.data.read.raw import Events, RawCascades, gather
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError


def from_lists(cascades: Any, times: Any, settings: DataSettings, strict: bool) -> RawCascades:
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
    coded, column = number_users([users], where), to_arrow(stamps) if stamps else None
    events = Events("The list", as_text(labels), owner, coded, column, where, named=ids is not None)
    return gather(events, settings, strict, "times")


def _listed(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | set | frozenset | dict) or not hasattr(values, "__iter__"):
        raise DataError(
            f"{what} must be a list, not {type(values).__name__}. "
            "Cascades look like [['ana', 'ben'], ['ben', 'cy']]."
        )
    dates = getattr(getattr(values, "dtype", None), "kind", "") in ("M", "m")
    return values.tolist() if hasattr(values, "tolist") and not dates else list(values)
