"""From what a user asks about, in their own ids, to prefixes in the run's terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmhant.data.cascades import Cascades
from dmhant.data.dataset import TRAIN
from dmhant.data.events import first_events
from dmhant.data.features import Features
from dmhant.data.prepared import Prepared
from dmhant.data.read.raw import RawCascades
from dmhant.data.read.times import parse_times
from dmhant.runs.further import Directory
from dmhant.runs.prefixes import with_stored_events
from dmhant.util import progress
from dmhant.util.errors import DataError, suggestion

NAMED = 3  # How many unknown users a note names.
NEAR = 2000  # Near matches of an id are sought among so many on each side of it, in sorted order.


class Query(NamedTuple):
    ids: np.ndarray  # Of the cascades, as the user gave them
    prefixes: Cascades
    origins: np.ndarray  # What a relative clock subtracted from each one's times
    is_stored: bool = False  # Whether it is a stored cascade as it stands


class QueryReader:
    """`counts_unknown` says whether the model reads users whom it does not know."""

    def __init__(self, data: Prepared, counts_unknown: bool) -> None:
        self.data, self.directory, self.counts_unknown = data, Directory(data), counts_unknown

    def one(
        self, users: Sequence[Any] | str | None, times: Any, cascade: Any, text: Any, whole: bool = False
    ) -> Query:
        """`text` may also be an embedding. With `whole`, a known cascade has its later stored events too."""
        ids = np.array([None if cascade is None else str(cascade).strip()], object)
        if users is None and cascade is not None and times is None:
            prefix = self._stored(str(cascade))
            features = (text is not None and self.content_of(text)) or prefix.item_features
            return Query(
                ids, replace(prefix, item_features=features), self.data.dataset.origins[prefix.keys], True
            )
        raw = self._listed(users, times, cascade)
        raw = self.directory.described(raw, None if text is None else {raw.cascade_ids[0]: text})
        return self._query(raw, True, whole)._replace(ids=ids)

    def many(self, source: Any, times: Any, items: Any, whole: bool = False) -> Query:
        raw = self.directory.read(source, times, items)
        for note in raw.notes:
            progress.note(note)
        return self._query(raw, items is not None, whole)

    def content_of(self, text: Any) -> Features:
        """The features of one item."""
        raw = self._listed(["anyone"], None, "item")
        return self.directory.item_features(self.directory.described(raw, {"item": text}))

    def _stored(self, cascade: str) -> Cascades:
        keys = self.directory.keys
        if cascade.strip() not in keys:
            raise DataError(
                f"The run has no cascade {cascade!r}.{suggestion(cascade, keys, most=3)} "
                "For a new one, give its users."
            )
        return self.data.dataset.cascades.take(np.array([keys[cascade.strip()]]))

    def _listed(self, users: Any, times: Any, cascade: Any) -> RawCascades:
        """One prefix, in the order given."""
        if isinstance(users, str):  # An id may hold commas or spaces, so the text is tried whole first.
            users = [users] if users in self.directory.numbers else [u for u in users.split(",") if u.strip()]
        users = list(users) if np.iterable(users) else []
        if not users or any(isinstance(user, list | tuple) for user in users):
            raise DataError(
                "A prefix is a list of one or more user ids. For several prefixes use predict_many."
            )
        names, codes = np.unique([str(user).strip() for user in users], return_inverse=True)
        stamps, dated = np.full(len(codes), np.nan), False
        if times is not None:
            stamps, _, dated = parse_times(
                times.split(",") if isinstance(times, str) else times, self.data.dataset.settings
            )
        if len(stamps) != len(codes):
            raise DataError(
                f"There are {len(codes)} users but {len(stamps)} times: give one time for each user."
            )
        if (np.diff(stamps[~np.isnan(stamps)]) < 0).any():
            raise DataError("The times go backwards: list the users in the order in which they joined.")
        first = first_events(np.zeros_like(codes), codes)
        if len(first) < len(codes):
            progress.note("A user is in the prefix more than once; only their first place counts.")
        return RawCascades(
            cascade_ids=np.array([str(cascade).strip()], object),
            offsets=np.array([0, len(first)]),
            names=pa.array(names.tolist()),
            codes=codes[first],
            times=stamps[first],
            parts=np.array([TRAIN]),
            named=cascade is not None,
            dated=dated,
            where=lambda event: f"Time {first[event] + 1}",
        )

    def _query(self, raw: RawCascades, prefer_given: bool, whole: bool) -> Query:
        if self.data.context.clock == "none" and not np.isnan(raw.times).all():
            progress.note("The run was trained without times, so the times given are not used.")
        further = self.directory.placed(raw)
        if further.new_users:
            progress.note(self._note_on(further.new_users))
        prefixes = with_stored_events(further.cascades, self.data.dataset.cascades, prefer_given, whole)
        if (added := len(prefixes.users) - len(further.cascades.users)) > 0:
            progress.note(
                f"Added the stored{' earlier' * (not whole)} events of known cascades to their "
                f"prefixes: {added:,}."
            )
        return Query(raw.cascade_ids, prefixes, further.origins)

    def _note_on(self, unknown: list[str]) -> str:
        sentences = [
            f"The run does not know the user {user!r}.{self._near_matches(user)}" for user in unknown[:NAMED]
        ]
        sentences += [f"{len(unknown) - NAMED:,} more are unknown too."] * (len(unknown) > NAMED)
        if self.counts_unknown:
            return " ".join([*sentences, "An unknown user counts as someone with no past."])
        return " ".join(
            [*sentences, "Unknown users are left out; a prefix with no others is answered by popularity."]
        )

    @cached_property
    def _loose_ids(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids without case and leading zeros, sorted, and the ids themselves in that order."""
        ids = self.data.dataset.user_ids
        loose = np.array([user.casefold().lstrip("0") for user in ids], object)
        order = np.argsort(loose, kind="stable")
        return loose[order], ids[order]

    def _near_matches(self, user: str) -> str:
        (loose, ids), wanted = self._loose_ids, user.casefold().lstrip("0")
        place = int(np.searchsorted(loose, wanted))
        if place < len(ids) and loose[place] == wanted:
            return f" Did you mean {ids[place]!r}?"
        return suggestion(user, ids[max(place - NEAR, 0) : place + NEAR], most=3)
