"""From prefixes in the user's own ids to ranked users with probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from dmhant.data.batches import groups_of, query_batch
from dmhant.data.cascades import Cascades
from dmhant.data.prepared import Prepared
from dmhant.data.read.raw import RawCascades
from dmhant.data.read.sources import read_cascades
from dmhant.data.read.times import parse_times
from dmhant.models.base import Model
from dmhant.ops import top_users
from dmhant.util import progress
from dmhant.util.errors import ConfigError, DataError, suggestion

Memory = Literal["all", "evaluation"]


class Predictor:
    def __init__(self, model: Model, data: Prepared, device: torch.device) -> None:
        self.model, self.data, self.device = model, data, device
        self._memory: str | None = None

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {user: number for number, user in enumerate(self.data.dataset.user_ids)}

    @cached_property
    def _keys(self) -> dict[str, int]:
        return {cascade: key for key, cascade in enumerate(self.data.dataset.cascade_ids)}

    def one(
        self, users: Sequence[Any] | str, times: Any, top: int, explain: bool, cascade: Any, memory: Memory
    ) -> pd.DataFrame:
        if isinstance(users, str):  # An id may hold commas or spaces, so the text is tried whole first.
            users = [users] if users in self._numbers else [user for user in users.split(",") if user.strip()]
        if not np.iterable(users) or not len(users) or any(isinstance(user, list | tuple) for user in users):
            raise DataError(
                "A prefix is a list of one or more user ids. For several prefixes use predict_many."
            )
        numbers = self._numbered([str(user) for user in users])
        stamps = np.full(len(numbers), np.nan)
        if times is not None:
            stamps, _, dated = parse_times(times.split(",") if isinstance(times, str) else times)
            self.data.dataset.check_times(dated)
        if len(stamps) != len(numbers):
            raise DataError(
                f"There are {len(numbers)} users but {len(stamps)} times: give one time for each user."
            )
        if (np.diff(stamps[~np.isnan(stamps)]) < 0).any():
            raise DataError("The times go backwards: list the users in the order in which they joined.")
        first = np.sort(np.unique(numbers, return_index=True)[1])
        if len(first) < len(numbers):
            progress.note("A user is in the prefix more than once; only their first place counts.")
        prefix = Cascades.of([numbers[first]], [stamps[first]])
        prefix.keys[0] = -1 if cascade is None else self._keys.get(str(cascade), -1)
        return pd.DataFrame(self._rank(prefix, top, explain, memory)[1])

    def many(self, source: Any, times: Any, top: int, explain: bool, memory: Memory) -> pd.DataFrame:
        raw = read_cascades(source, self.data.dataset.settings, times)
        self.data.dataset.check_times(raw.dated)
        for note in raw.notes:
            progress.note(note)
        prefixes = Cascades.packed(
            np.diff(raw.offsets), self._numbered(raw.names.to_pylist())[raw.codes], raw.times
        )
        prefixes.keys[:] = known_keys(raw, self._keys)
        found, columns = self._rank(prefixes, top, explain, memory)
        query, place = np.nonzero(found)
        return pd.DataFrame({"cascade": raw.cascade_ids[query], "rank": place + 1, **columns})

    def _numbered(self, ids: list[str]) -> np.ndarray:
        numbers = np.array([self._numbers.get(user, self._numbers.get(user.strip(), -1)) for user in ids])
        if unknown := [user for user, number in zip(ids, numbers, strict=True) if number < 0]:
            more = f" {len(unknown) - 3} more are unknown too." if len(unknown) > 3 else ""
            raise DataError(" ".join(self._unknown(user) for user in unknown[:3]) + more)
        return numbers

    def _unknown(self, user: str) -> str:
        alike = [
            known for known in self._numbers if known.casefold().lstrip("0") == user.casefold().lstrip("0")
        ]
        hint = f" Did you mean {alike[0]!r}?" if alike else suggestion(user, self._numbers, most=3)
        return f"The run does not know the user {user!r}.{hint}"

    def _on_the_runs_clock(self, prefixes: Cascades) -> Cascades:
        clock, times, roots = self.data.context.clock, prefixes.times.copy(), prefixes.offsets[:-1]
        if clock == "none" and not np.isnan(times).all():
            progress.note("The run was trained without times, so the times given are not used.")
            times[:] = np.nan
        if clock == "relative":
            times -= np.nan_to_num(times[roots])[prefixes.owner]
            times[roots] = 0
        return replace(prefixes, times=times)

    def _recall(self, memory: Memory) -> None:
        if memory not in ("all", "evaluation"):
            raise ConfigError(f"memory should be 'all' or 'evaluation'; got {memory!r}.")
        if self.model.has_memory and memory != self._memory:
            evaluators = self.data.known_by("test") if self.model.live else self.data.context.cascades
            self.model.remember(self.data.dataset.cascades if memory == "all" else evaluators)
            self._memory = memory

    @torch.no_grad()
    def _rank(
        self, prefixes: Cascades, top: int, explain: bool, memory: Memory
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Which of each prefix's `top` places have a user, and the table's columns for those."""
        if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
            raise ConfigError(f"top should be a whole number from 1 up; got {top!r}.")
        self._recall(memory)
        prefixes, dataset = self._on_the_runs_clock(prefixes), self.data.dataset
        top, ranked, reasons = min(top, dataset.n_users), [], []
        for group in groups_of(prefixes):
            batch, start, parts = query_batch(prefixes.take(group), self.device, memory == "all"), 0, []
            for block in self.model.scores(batch):
                before = batch.prefixes[start : start + len(block)]
                parts.append(
                    top_users(block if self.model.logits else block.log(), top, dataset.n_users, before)
                )
                start += len(block)
            ranked.append([torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True)])
            if explain:
                chosen = [row[row >= 0] for row in ranked[-1][0]]
                reasons.append(self.model.explain(batch, chosen, dataset))
        users, probabilities = (np.concatenate(column) for column in zip(*ranked, strict=True))
        found = users >= 0
        if np.isnan(probabilities[found]).any():
            raise DataError("The model's scores hold NaN, so no user can be ranked.")
        columns = {
            "user": dataset.user_ids[users[found]],
            "probability": probabilities[found].astype(np.float64),
        }
        if explain and reasons[0] is None:
            progress.note(f"{self.model.settings.name} gives no explanations; dmhant-plus and evidence do.")
        elif explain:
            each = [reason for group in reasons for row in group or () for reason in row]
            columns |= {key: [reason[key] for reason in each] for key in ("explanation", "evidence")}
        return found, columns


def known_keys(raw: RawCascades, keys: dict[str, int]) -> np.ndarray:
    """Each cascade's key in a data set, or −1. A line number or a place in a list is no id."""
    return np.array([keys.get(name, -1) if raw.named else -1 for name in raw.cascade_ids], np.int64)
