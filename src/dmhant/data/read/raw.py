"""Cascades as a reader finds them: in order and without repeats, but not yet a data set."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.clock import Where, refuse_mixed_scales, scale_of
from dmhant.data.dataset import TRAIN
from dmhant.data.events import first_events
from dmhant.data.interactions import NO_INTERACTIONS, interactions_of
from dmhant.data.read.arrays import TEXT, as_words, cast_to_first, first_true, keep_used, matches
from dmhant.data.read.ids import is_placeholder
from dmhant.data.read.ties import UNTIMED, order_ties
from dmhant.data.read.times import Stamps, parse_stamps
from dmhant.data.settings import Clock, DataSettings
from dmhant.util.errors import DataError
from dmhant.util.text import counted

# The listed order stands whatever the times say; or among equal times; or, in a table, only without times.
Order = Literal["listed", "times", "table"]
WIDELY = 0.1  # Times that contradict the listed order of more than this share of cascades are damaged.
NOTES = {
    "rows_without_cascade": ("row", "Left out {} without a cascade."),
    "rows_without_user": ("row", "Left out {} without a user."),
    "ignored_events": ("event", "Left out {} of {ignored} (data.ignore_users)."),
    "repeated_events": ("event", "Found {} of users who were already in the cascade, which are no targets."),
    "tied_events": ("event", "Found {} tied in time within a cascade, whose order is {ties} (data.ties)."),
    "untimed_roots": ("event", "Took {} without a time as the root of its cascade."),
    "roots_from_sources": ("root", "Took {} from the source of the first event (data.columns.source)."),
    "raised_times": ("time", "Kept the listed order, and raised {} to that of the event before."),
    "contradicted_cascades": ("cascade", "Set the times aside: they contradict the listed order of {}."),
}


class Events(NamedTuple):
    """Events as listed. `cascades` are places in `cascade_ids`, and `users` is as from `number_users`."""

    name: str
    cascade_ids: pa.Array
    cascades: np.ndarray
    users: tuple[pa.Array, list[np.ndarray]]  # A second column holds the sources.
    times: pa.ChunkedArray | None
    where: Where
    named: bool = True
    parts: np.ndarray | None = None
    texts: pa.ChunkedArray | None = None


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
        clock: The one that the times suggest.
        interactions: Repeated events and replies, with places in `cascade_ids` and in `names`.
        texts: (M,) objects, if the items have text; "" for one that has none.
        embedding: (M, d), if the items have one; NaN likewise.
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
    clock: Clock = "absolute"
    interactions: np.ndarray = field(default_factory=NO_INTERACTIONS.copy)
    texts: np.ndarray | None = None
    embedding: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.cascade_ids)

    @cached_property
    def users(self) -> np.ndarray:
        """(E,) objects: each event's user id, as text."""
        return self.names.to_numpy(zero_copy_only=False)[self.codes]


def gather(
    events: Events, settings: DataSettings, strict: bool, order: Order, notes: tuple[str, ...] = ()
) -> RawCascades:
    """Group events into cascades. `strict` insists on `data.time_format`."""
    ids, names = events.cascade_ids, events.users[0]
    ignored = is_placeholder(names, settings.ignore_users)
    events, from_zero, counts = _real_events(events, ignored)
    owner, (users, *sources) = events.cascades, events.users[1]
    stamps = Stamps(np.full(len(users), np.nan), users)
    if events.times is not None:
        stamps = parse_stamps(events.times, events.where, settings.time_format, strict)
    keys, stray = _sort_keys(owner, stamps, len(ids))
    rows = first_events(owner, users, None if order == "listed" else keys)
    counts["repeated_events"] = len(users) - len(rows)
    cascades = owner[rows]
    if order == "table" and keys is not None:
        counts["tied_events"] = order_ties(rows, keys[rows], (ids, cascades), (names, users), settings)
    codes, times, answered = users[rows], stamps.times[rows], None
    if stray is None and keys is not None and (roots := int(np.isnan(times).sum())) < len(ids):
        counts["untimed_roots"] = roots
    if sources:
        answered = np.where(ignored | matches(names, "^$"), -1, np.arange(len(names)))[sources[0]]
        source = answered[rows]
        index, added = _roots_first(cascades, codes, source, None if keys is None else keys[rows])
        codes, times = np.where(added, source[index], codes[index]), np.where(added, np.nan, times[index])
        rows, cascades = rows[index], cascades[index]
        counts["roots_from_sources"] = int(added.sum())

    def where(event: int) -> str:
        return events.where(int(rows[event]))

    if order == "listed":
        times = _in_listed_order(cascades, times, stamps.dated, where, counts)
    bounds = np.searchsorted(cascades, np.arange(len(ids) + 1, dtype=cascades.dtype))
    present = np.diff(bounds) > 0
    offsets = np.append(0, bounds[1:][present])
    clock = _suggested_clock(times, offsets[:-1], from_zero[present], stamps.dated)
    if not stamps.dated:
        refuse_mixed_scales(times if clock == "absolute" else _waits(times), where)

    used, places = keep_used(names, codes)
    facts = {"ignored": ", ".join(names.filter(ignored).to_pylist()), "ties": settings.ties}
    for key, (thing, text) in NOTES.items():
        notes += (text.format(counted(counts[key], thing), **facts),) if counts.setdefault(key, 0) else ()
    n_events = len(rows) + counts["repeated_events"]
    return RawCascades(
        ids.filter(present).to_numpy(zero_copy_only=False),
        offsets,
        names.filter(used),
        codes if used.all() else places[codes],
        times,
        (np.full(len(ids), TRAIN, np.int8) if events.parts is None else events.parts)[present],
        {"cascades": int(present.sum()), "users": int(used.sum()), "events": n_events, **counts},
        notes,
        None if stray is None else events.where(stray),
        events.named,
        stamps.dated and clock != "none",
        where,
        "none" if stray is not None else clock,
        _interactions(events, rows, stamps.times, answered, np.cumsum(present) - 1, places),
        None if events.texts is None else as_words(events.texts.take(rows[offsets[:-1]])),
    )


def _interactions(
    events: Events, firsts: np.ndarray, times: np.ndarray, answered: np.ndarray | None, keys: np.ndarray,
    numbers: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """The replies, and the rows that come later than their user's first, under new `keys` and `numbers`."""
    users, is_kept = events.users[1][0], np.ones(len(times), bool)
    is_kept[firsts] = False
    if is_kept.any():  # A row that merely stands twice is no further event.
        related = np.flatnonzero(np.isin(events.cascades, events.cascades[is_kept]))
        pairs = events.cascades[related].astype(np.int64) << 32 | users[related]
        is_kept[related] = times[related] > pd.Series(times[related]).groupby(pairs).transform("min")
    rows = np.flatnonzero(is_kept if answered is None else is_kept | (answered >= 0))
    sources = np.full(len(rows), -1) if answered is None else np.append(numbers, -1)[answered[rows]]
    return interactions_of(keys[events.cascades[rows]], numbers[users[rows]], sources, times[rows])


def _real_events(events: Events, ignored: np.ndarray) -> tuple[Events, np.ndarray, dict[str, int]]:
    """The rows that are events, the cascades that lose a row at time 0 or none, and counts of the others."""
    (names, users), times, from_zero = events.users, events.times, np.zeros(len(events.cascade_ids), bool)
    unnamed, nameless = (np.asarray(pc.equal(ids, "")) for ids in (events.cascade_ids, names))
    if len(names) and not (unnamed.any() or nameless.any() or ignored.any()):
        return events, from_zero, {}
    no_cascade, no_user, is_ignored = unnamed[events.cascades], nameless[users[0]], ignored[users[0]]
    at_zero = no_cascade | no_user | is_ignored
    if not len(kept := np.flatnonzero(~at_zero)):
        raise DataError(f"{events.name} has no events: rows with a cascade, and a user who is not ignored.")
    if times is not None:
        text = cast_to_first(times.filter(at_zero), TEXT)
        at_zero[at_zero] = text is not None and ~matches(text, r"[^\s0.,]")
        times = times.take(kept)
    from_zero[events.cascades[at_zero]] = True
    counts = {
        "rows_without_cascade": int((no_cascade & ~(no_user & at_zero)).sum()),  # An empty row is no loss.
        "rows_without_user": int((no_user & ~no_cascade).sum()),
        "ignored_events": int((is_ignored & ~no_cascade).sum()),
    }
    events, where = events._replace(users=(names, [column[kept] for column in users])), events.where
    events = events._replace(
        cascades=events.cascades[kept],
        times=times,
        where=lambda at: where(int(kept[at])),
        texts=events.texts and events.texts.take(kept),
    )
    return events, from_zero, counts


def _sort_keys(owner: np.ndarray, stamps: Stamps, count: int) -> tuple[np.ndarray | None, int | None]:
    """Keys that put an untimed root first, or None without times; and the first other untimed event.

    An untimed event is the root if it is listed first, or if every cascade has one such event or starts at 0.
    A cascade with any other untimed event keeps the order of the input.
    """
    missing = np.isnan(stamps.times)
    if missing.all() or not missing.any():
        return None if missing.all() else stamps.exact, None
    rows, gaps = np.arange(len(owner)), np.bincount(owner[missing], minlength=count)
    rooted = (gaps == 1) | (np.bincount(owner, minlength=count) == 0)
    rooted[owner[(stamps.times == 0) & (gaps[owner] == 0)]] = True
    listed_first = np.full(count, len(owner))
    np.minimum.at(listed_first, owner, rows)
    stray = missing & (rows != listed_first[owner]) & ~rooted.all()
    as_listed = np.bincount(owner[stray], minlength=count) > 0
    return np.where(missing | as_listed[owner], UNTIMED, stamps.exact), first_true(stray)


def _roots_first(
    cascades: np.ndarray, users: np.ndarray, sources: np.ndarray, keys: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The events in a new order, and which of them stand for their source, who is added as the root.

    Among a cascade's earliest events, the root is one with no source. Failing that, it is a source who is
    none of their users.
    """
    events, first = np.arange(len(users)), np.searchsorted(cascades, cascades)
    earliest = events[events == first if keys is None else keys == keys[first]]
    cascade, user, source = (column[earliest].astype(np.int64) for column in (cascades, users, sources))
    outside = ~np.isin(cascade << 32 | source, cascade << 32 | user)
    rank = np.select([(source < 0) | (source == user), outside], [0, 1], 2)
    best = first_events(cascade, np.zeros_like(cascade), rank)
    index = np.concatenate([earliest[best], events])
    added = np.concatenate([rank[best] == 1, np.zeros(len(events), bool)])
    order = first_events(cascades[index], np.where(added, sources[index], users[index]))
    return index[order], added[order]


def _in_listed_order(
    cascades: np.ndarray, times: np.ndarray, dated: bool, where: Where, counts: dict[str, int]
) -> np.ndarray:
    """Times that never fall within a cascade; or none, if they contradict its order widely."""
    falls = (np.diff(times) < 0) & (np.diff(cascades) == 0)
    if not falls.any():
        return times
    if (contradicted := len(np.unique(cascades[1:][falls]))) > max(1, WIDELY * len(np.unique(cascades))):
        counts["contradicted_cascades"] = contradicted
        return np.full(len(times), np.nan)
    if not dated:  # Raising an outlier would hide it.
        refuse_mixed_scales(_waits(times), where)
    raised = pd.Series(times).groupby(cascades).cummax().to_numpy(copy=True)
    counts["raised_times"] = int((raised > times).sum())
    return raised


def _waits(times: np.ndarray) -> np.ndarray:
    return np.where(times == 0, np.nan, times)


def _suggested_clock(times: np.ndarray, roots: np.ndarray, from_zero: np.ndarray, dated: bool) -> Clock:
    """Relative if every cascade starts at 0 or untimed, unless moments follow: a root's 0 then turns NaN."""
    if np.isnan(times).all():
        return "none"
    if dated or (np.nan_to_num(times[roots]).astype(bool) & ~from_zero).any():
        return "absolute"
    later = times[times > 0]
    scale = scale_of(later.min(initial=np.inf))
    if scale and "since 1970" in scale and scale == scale_of(later.max()):
        times[roots] = _waits(times[roots])
        return "absolute"
    return "relative"
