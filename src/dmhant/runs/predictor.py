"""From prefixes in the user's own ids to ranked users with probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from dmhant.data.batches import groups_of, query_batch
from dmhant.data.cascades import UNKNOWN_USER, Cascades
from dmhant.data.dataset import TRAIN
from dmhant.data.events import first_events
from dmhant.data.memory import Memory
from dmhant.data.prepared import Prepared
from dmhant.data.read.raw import RawCascades
from dmhant.data.read.sources import read_cascades
from dmhant.data.read.times import parse_times
from dmhant.evaluation.probabilities import candidate_logits, likeliest, newcomer_chances
from dmhant.models.base import Model
from dmhant.models.protocols import Explains, HasMemory, is_live
from dmhant.models.scoring import scores_of
from dmhant.runs.further import Directory
from dmhant.runs.prefixes import with_matching_keys, with_stored_events
from dmhant.util import progress
from dmhant.util.errors import ConfigError, DataError, suggestion

MemoryScope = Literal["all", "evaluation"]

NAMED = 3  # How many unknown users a note names.
NEAR = 2000  # Near matches of an id are sought among so many on each side of it, in sorted order.


class Predictor:
    """A model and the data that it remembers. It keeps nothing from one call to the next."""

    def __init__(self, model: Model, data: Prepared, device: torch.device) -> None:
        self.model, self.data, self.device = model, data, device
        self.directory = Directory(data.dataset)

    def one(
        self,
        users: Sequence[Any] | str | None,
        times: Any,
        top: int,
        explain: bool,
        cascade: Any,
        scope: MemoryScope,
    ) -> pd.DataFrame:
        if users is None and cascade is not None and times is None:
            prefix = self._stored(str(cascade))
        else:
            prefix = self._prefixes(self._listed(users, times, cascade))
        return pd.DataFrame(self._rank(prefix, top, explain, scope)[1])

    def many(self, source: Any, times: Any, top: int, explain: bool, scope: MemoryScope) -> pd.DataFrame:
        raw = read_cascades(source, self.data.dataset.settings, times)
        for note in raw.notes:
            progress.note(note)
        found, columns = self._rank(self._prefixes(raw), top, explain, scope)
        prefix, place = np.nonzero(found)
        return pd.DataFrame({"cascade": raw.cascade_ids[prefix], "rank": place + 1, **columns})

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

    def _prefixes(self, raw: RawCascades) -> Cascades:
        if self.data.context.clock == "none" and not np.isnan(raw.times).all():
            progress.note("The run was trained without times, so the times given are not used.")
        further = self.directory.placed(raw)
        if further.new_users:
            progress.note(self._note_on(further.new_users))
        prefixes = with_stored_events(further.cascades, self.data.dataset.cascades)
        if (added := len(prefixes.users) - len(further.cascades.users)) > 0:
            progress.note(f"Added the stored earlier events of known cascades to their prefixes: {added:,}.")
        return prefixes

    def _note_on(self, unknown: list[str]) -> str:
        sentences = [
            f"The run does not know the user {user!r}.{self._near_matches(user)}" for user in unknown[:NAMED]
        ]
        sentences += [f"{len(unknown) - NAMED:,} more are unknown too."] * (len(unknown) > NAMED)
        if isinstance(self.model, HasMemory):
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

    def _memory(self, scope: MemoryScope) -> Memory:
        if scope not in ("all", "evaluation"):
            raise ConfigError(f"memory should be 'all' or 'evaluation'; got {scope!r}.")
        return self.data.memory("all" if scope == "all" else "test", is_live(self.model))

    @torch.no_grad()
    def _rank(
        self, prefixes: Cascades, top: int, explain: bool, scope: MemoryScope
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Which of each prefix's `top` places have a user, and the table's columns for those."""
        if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
            raise ConfigError(f"top should be a whole number from 1 up; got {top!r}.")
        memory, model, dataset = self._memory(scope), self.model, self.data.dataset
        if isinstance(model, HasMemory):
            prefixes = with_matching_keys(prefixes, memory)
        prefixes = replace(
            prefixes, users=np.where(prefixes.users < memory.n_users, prefixes.users, UNKNOWN_USER)
        )
        ranked, reasons = [], []
        for group in groups_of(prefixes.lengths):
            batch, done, parts = query_batch(prefixes.take(group), self.device, memory), 0, []
            if scope == "evaluation":
                batch = replace(batch, n_candidates=self.data.n_known(batch.moments(memory)[batch.host_rows]))
            for block in scores_of(model, batch):
                rows, done = slice(done, done + len(block)), done + len(block)
                parts.append(likeliest(candidate_logits(block, batch, rows, model.logits), int(top)))
            ranked.append([torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True)])
            if explain and isinstance(model, Explains):
                reasons += model.explain(batch, [row[row >= 0] for row in ranked[-1][0]], dataset)
        users, among_known = (np.concatenate(column) for column in zip(*ranked, strict=True))
        found = users >= 0
        if np.isnan(among_known[found]).any():
            raise DataError("The model's scores hold NaN, so no user can be ranked.")
        new = newcomer_chances(self.data, prefixes.lengths)[np.nonzero(found)[0]]
        columns = {"user": dataset.user_ids[users[found]], "probability": among_known[found] * (1 - new)}
        if self.data.context.known_only:
            columns["someone_new"] = new
        if explain and isinstance(model, Explains):
            columns |= {key: [reason[key] for reason in reasons] for key in ("explanation", "evidence")}
        elif explain:
            progress.note("This model gives no explanations; the default model does.")
        return found, columns
