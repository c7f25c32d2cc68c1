"""Events from outside, in a run's own terms: its user numbers, its cascade keys and its clock."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.clock import on_clock, refuse_other_scale
from dmhant.data.content import EMBEDDING
from dmhant.data.events import first_events
from dmhant.data.features import Features
from dmhant.data.interactions import renumbered
from dmhant.data.prepared import Prepared
from dmhant.data.read.attributes import with_items
from dmhant.data.read.raw import RawCascades
from dmhant.data.read.sources import read_cascades
from dmhant.data.read.times import parse_times
from dmhant.util import progress
from dmhant.util.errors import DataError


class Further(NamedTuple):
    """Cascades that were read after training.

    Attributes:
        cascades: With the key of the stored cascade that each continues, or −1.
        new_users: The ids that the run does not know. They are numbered in this order, after its own.
        origins: What a relative clock subtracted from each cascade's times.
        interactions: Their repeated events and replies, under each cascade's place among them.
    """

    cascades: Cascades
    new_users: list[str]
    origins: np.ndarray
    interactions: np.ndarray


class Directory:
    """Looks ids up in a data set, and describes new items as its own were."""

    def __init__(self, data: Prepared) -> None:
        self.dataset, self.encoder = data.dataset, data.encoder

    def read(self, source: Any, times: Any, items: Any) -> RawCascades:
        """A table's column of text is read if the run has text, also where that came from `data.items`."""
        settings, columns = self.dataset.settings, self.dataset.settings.columns
        text = (columns.text or "text") if self.dataset.texts is not None else None
        settings = settings.model_copy(update={"columns": columns.model_copy(update={"text": text})})
        return self.described(read_cascades(source, settings, times), items)

    def described(self, raw: RawCascades, items: Any) -> RawCascades:
        return raw if items is None else with_items(raw, items, self.dataset.settings, strict=False)

    def item_features(self, raw: RawCascades) -> Features:
        stored = self.dataset.cascades.item_features.get(EMBEDDING)
        if raw.embedding is not None and stored is not None:
            if raw.embedding.shape[1] != stored.shape[1]:
                raise DataError(
                    f"The run's embeddings have {stored.shape[1]} numbers, not {raw.embedding.shape[1]}."
                )
            return {EMBEDDING: raw.embedding}
        has_text = raw.texts is not None and any(raw.texts)
        if self.encoder and raw.texts is not None and has_text:
            return self.encoder(raw.texts)
        if has_text or raw.embedding is not None:
            own = "text" if self.encoder else "no content" if stored is None else "embeddings"
            progress.note(f"The run was trained with {own}, so the content given is not used.")
        return {}

    @cached_property
    def numbers(self) -> dict[str, int]:
        return dict(zip(self.dataset.user_ids.tolist(), range(self.dataset.n_users), strict=True))

    @cached_property
    def keys(self) -> dict[str, int]:
        return {cascade: key for key, cascade in enumerate(self.dataset.cascade_ids.tolist())}

    @cached_property
    def _span(self) -> tuple[float, float]:
        times = self.dataset.cascades.times
        return float(np.fmin.reduce(times)), float(np.fmax.reduce(times))

    def numbered(self, ids: list[str], new_users: list[str]) -> np.ndarray:
        """These users' numbers. Unknown ones are numbered as in `new_users`, to which they are added."""
        added = {user: self.dataset.n_users + place for place, user in enumerate(new_users)}
        numbers = [
            self.numbers[user]
            if user in self.numbers
            else added.setdefault(user, self.dataset.n_users + len(added))
            for user in ids
        ]
        new_users[:] = added
        return np.array(numbers, np.int64)

    def _refuse_dates(self, dated: bool) -> None:
        if dated and not self.dataset.dated and self.dataset.settings.clock != "none":
            raise DataError(
                f"The times given are dates, but those of {self.dataset.name} were numbers, whose "
                "start is not "
                "known. Give numbers on the same clock."
            )

    def moment(self, value: Any) -> float:
        """One time, as a number or a date."""
        (time,), _, dated = parse_times([value], self.dataset.settings)
        self._refuse_dates(dated)
        if np.isnan(time):
            raise DataError(f"{value!r} is no time.")
        if not dated and self.dataset.settings.clock == "absolute":
            refuse_other_scale(np.array([time]), self._span, lambda _: "now")
        return float(time)

    def placed(self, raw: RawCascades) -> Further:
        dataset, new_users = self.dataset, list[str]()
        self._refuse_dates(raw.dated)
        numbers = self.numbered(raw.names.to_pylist(), new_users)
        # A line number or a place in a list is no id.
        keys = np.array([self.keys.get(name, -1) if raw.named else -1 for name in raw.cascade_ids], np.int64)
        cascades = replace(
            Cascades.packed(np.diff(raw.offsets), numbers[raw.codes], raw.times),
            keys=keys,
            item_features=self.item_features(raw),
        )
        # A known cascade's times are on the clock of its earlier events, unless they start again from 0.
        origins = np.where(keys >= 0, dataset.origins[keys] * (cascades.start_times() != 0), np.nan)
        cascades, origins = on_clock(cascades, dataset.settings.clock, origins)
        if dataset.settings.clock == "relative" and (early := cascades.times < 0).any():
            event = int(early.argmax())
            raise DataError(
                f"{raw.where(event)}: the time {raw.times[event]:.15g} is before that of its cascade's root, "
                f"{origins[cascades.owner[event]]:.15g}. Give it on the clock of the earlier events."
            )
        if not raw.dated:
            refuse_other_scale(cascades.times, self._span, raw.where)
        return Further(cascades, new_users, origins, renumbered(raw.interactions, numbers))


def merged(stored: Cascades, further: Cascades, into: np.ndarray) -> Cascades:
    """`stored`, with each of the `further` cascades merged `into` one of them, or else added at the end.

    Events are in order of time, with untimed further ones last. A user's first event counts.
    """
    both, is_new = stored + further, into < 0
    into = np.where(is_new, len(stored) + np.cumsum(is_new) - 1, into)
    owner = np.concatenate([np.arange(len(stored)), into])[both.owner]
    opens = np.concatenate([np.ones(len(stored), bool), is_new])  # Whose root is the merged cascade's
    times = np.where(np.isnan(both.times) & opens[both.owner] & (both.position == 0), -np.inf, both.times)
    events = first_events(owner, both.users, times)
    return both.arranged(np.flatnonzero(opens), np.bincount(owner[events]), events)
