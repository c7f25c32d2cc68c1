"""Forecasts in a run's own ids, clock and units."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dmhant.data.cascades import UNKNOWN_USER
from dmhant.data.prepared import Prepared
from dmhant.evidence import explain
from dmhant.forecast.forecaster import Forecaster, Joiners, Outlook
from dmhant.forecast.moments import Moments
from dmhant.forecast.spans import span_of
from dmhant.forecast.training import evidence_in
from dmhant.models.base import Model
from dmhant.runs.prefixes import with_matching_keys
from dmhant.runs.queries import Query, QueryReader
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.errors import ConfigError, DataError, whole_number
from dmhant.util.text import plain_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KEYS = ("cascade", "so_far", "size", "low", "high", "anyone", "users")
PLOTTED_HORIZONS = 80


@dataclass(frozen=True, eq=False)
class Forecast(Mapping[str, Any]):
    """One cascade's forecast. It can also be read as a mapping, in which `users` is a list of records.

    Attributes:
        cascade: Its id, if it has one.
        so_far: How many are in it now.
        size: The further joiners within the horizon: the point forecast with the least log error.
        low, high: An 80% interval for them.
        anyone: The chance that there is at least one.
        users: The likeliest, as a table of `user`, `probability` and perhaps `explanation`.
        plot: Draws the growth so far and the forecast's band.
    """

    cascade: str | None
    so_far: int
    size: float
    low: int
    high: int
    anyone: float
    users: pd.DataFrame
    plot: Callable[[], Figure] = field(repr=False)

    def __getitem__(self, key: str) -> Any:
        if key not in KEYS:
            raise KeyError(key)
        return self.users.to_dict("records") if key == "users" else getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(KEYS)

    def __len__(self) -> int:
        return len(KEYS)

    def __repr__(self) -> str:
        lines = [
            f"In so far: {self.so_far:,}. Further joiners: about {self.size:,.{1 if self.size < 20 else 0}f} "
            f"(80% interval {self.low:,} to {self.high:,}). Chance that anyone joins: {self.anyone:.0%}.",
            *([plain_table(self["users"], ".3g")] if len(self.users) else []),
        ]
        return "\n".join(lines)


class Forecasts:
    """A trained forecaster and the data that it remembers. It keeps nothing from one call to the next."""

    def __init__(self, forecaster: Forecaster, data: Prepared, queries: QueryReader) -> None:
        self.forecaster, self.data, self.queries = forecaster, data, queries
        self.is_absolute, self.unit = data.context.clock == "absolute", data.dataset.seconds_per_unit
        self.memory = data.memory("all", self.is_absolute)
        self._just_after_end = float(np.nextafter(self.memory.end, np.inf))

    def one(self, query: Query, now: Any, horizon: Any, top: int, reasons: bool) -> Forecast:
        # A stored cascade stands as at the record's end; given users, as at the last of their times.
        ahead, moments = self.horizon(horizon), self._moments(query, self._now(query, now, query.is_stored))
        outlook = self.forecaster.outlook(moments, self.memory)
        sizes, (users,) = self.forecaster.sizes(outlook, ahead), self._users(outlook, ahead, top, reasons)
        name, columns = query.ids[0], ["user", "probability", *["explanation"] * reasons]
        figures = (column[0].item() for column in sizes)
        plot = partial(self._plot, name, outlook, ahead)
        return Forecast(name, int(moments.seen[0]), *figures, pd.DataFrame(users, columns=columns), plot)  # type: ignore[call-arg]

    def many(
        self, query: Query, now: Any, observe: Any, horizon: Any, top: int, reasons: bool
    ) -> pd.DataFrame:
        if now is not None and observe is not None:
            raise ConfigError("Give `now`, or `observe` to count from each root; not both.")
        if observe is None:
            present = self._now(query, now, shared=True)
        else:
            present = self._starts(query) + span_of(observe, self.unit, "observe")
        ahead, moments = self.horizon(horizon), self._moments(query, present)
        outlook = self.forecaster.outlook(moments, self.memory)
        sizes, users = self.forecaster.sizes(outlook, ahead), self._users(outlook, ahead, top, reasons)
        return pd.DataFrame({"cascade": query.ids, "so_far": moments.seen, **sizes._asdict(), "users": users})

    def horizon(self, value: Any) -> float:
        horizon = span_of(value, self.unit, "horizon")
        if not 0 < horizon <= self.forecaster.longest:
            raise ConfigError(
                f"horizon should be above 0 and at most {self._words(self.forecaster.longest)}, which "
                "is as long "
                f"as the run's record; got {value}. Nothing shows what happens beyond that."
            )
        return horizon

    def _words(self, span: float) -> str:
        return explain.span_in_words(span, self.unit)

    def _starts(self, query: Query) -> np.ndarray:
        """Where a lone root has no time, it is starting as the record ends."""
        return np.nan_to_num(query.prefixes.start_times(), nan=self._just_after_end)

    def _now(self, query: Query, now: Any, shared: bool) -> np.ndarray:
        """With `shared`, an absolute clock has one present: the latest event of the record or the query."""
        prefixes = query.prefixes
        if now is not None:
            moment = self.queries.directory.moment(now)
            return moment - query.origins
        latest = np.nan_to_num(
            np.fmax.reduceat(prefixes.times, prefixes.offsets[:-1]), nan=self._just_after_end
        )
        return (
            np.full(len(latest), max(latest.max(), self.memory.end))
            if shared and self.is_absolute
            else latest
        )

    def _moments(self, query: Query, now: np.ndarray) -> Moments:
        prefixes, longest, memory = query.prefixes, self.forecaster.longest, self.memory
        is_untimed = np.isnan(prefixes.times)
        times = np.where(
            is_untimed & (prefixes.lengths == 1)[prefixes.owner], now[prefixes.owner], prefixes.times
        )
        prefixes = replace(
            prefixes,
            times=times,
            users=np.where(prefixes.users < memory.n_users, prefixes.users, UNKNOWN_USER),
        )
        moments = Moments(with_matching_keys(prefixes, memory), np.arange(len(prefixes)), now)
        first, record = self.forecaster.extractor.scale.origin, self._words(longest)
        is_too_old = moments.ages > max(longest, memory.end - first)
        has_gaps = np.logical_or.reduceat(is_untimed & (prefixes.position > 0), prefixes.offsets[:-1])
        faults = {
            "has users without a time. A forecast needs to know when each joined": has_gaps,
            "has not started by then. Choose a later `now`": moments.ages < 0,
            "is asked about before the run's record begins": now < first,
            f"is asked about over {record} after the record ends. First `update`": now > memory.end + longest,
            f"is older by then than the run's record is long, {record}": is_too_old,
        }
        for fault, faulty in faults.items():
            if faulty.any():
                name = query.ids[faulty.argmax()]
                raise DataError(f"{'The cascade' if name is None else f'Cascade {name}'} {fault}.")
        if query.is_stored and self.is_absolute and now[0] > memory.end:
            progress.note(
                f"The record ends {self._words(now[0] - memory.end)} earlier; nobody is taken to have "
                "joined since."
            )
        return moments

    def _users(self, outlook: Outlook, horizon: float, top: int, reasons: bool) -> list[list[dict[str, Any]]]:
        if not whole_number(top, "top", 0):
            return [[] for _ in range(len(outlook.moments))]
        found = self.forecaster.likeliest(outlook, horizon, int(top))
        ids = self.data.dataset.user_ids[found.users]
        rows = [
            [
                {"user": name, "probability": chance}
                for user, name, chance in zip(*row, strict=True)
                if user >= 0
            ]
            for row in zip(found.users.tolist(), ids, found.chances.tolist(), strict=True)
        ]
        for row, sentences in zip(
            rows, self._reasons(outlook.moments, found) if reasons else (), strict=False
        ):
            for entry, sentence in zip(row, sentences, strict=True):
                entry["explanation"] = sentence
        return rows

    def _reasons(self, moments: Moments, found: Joiners) -> Iterator[list[str]]:
        for rows, batch in moments.batches(self.memory, "cpu"):
            users, prefixes = [row[row >= 0] for row in found.users[rows]], batch.cascades
            for k, (_, alike) in enumerate(self.forecaster.extractor.inspect(batch, users)):
                place = (
                    prefixes[k],
                    prefixes.keys[k],
                    moments.now[rows[k]],
                    alike,
                    self.memory,
                    self.data.dataset,
                )
                yield [explain.in_words(explain.facts_on(user, *place), self.unit) for user in users[k]]

    def _plot(self, name: str | None, outlook: Outlook, horizon: float) -> Figure:
        from dmhant.forecast.plot import growth_figure

        moments, same = outlook.moments, np.zeros(PLOTTED_HORIZONS, int)
        horizons = horizon * np.linspace(0, 1, PLOTTED_HORIZONS) ** 3
        sizes = self.forecaster.sizes(outlook.of(same), horizons)
        times = moments.source.known_times[: moments.seen[0]]
        return growth_figure(
            f"Cascade {name}" * bool(name), times - times[0], moments.ages + horizons, sizes, self.unit
        )


def why_no_forecasts(config: Config, model: Model) -> str:
    if model.context.clock == "none":
        return (
            "A forecast needs times, and this run's data has none. `predict` and `seeds` work without them."
        )
    cause = f"{config.model.name} has no evidence to forecast from"
    if evidence_in(model):
        cause = "it was trained by version 0.1, or with train.forecasts=false"
    return (
        f"This run cannot forecast: {cause}. Train again with the default model and settings, as in "
        "`dmhant train data.path=events.csv`, or use `dmhant forecast --data events.csv`."
    )
