"""From prefixes to ranked users with probabilities."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from dmhant.data.batches import groups_of, query_batch
from dmhant.data.cascades import UNKNOWN_USER, Cascades
from dmhant.data.memory import Memory
from dmhant.data.prepared import Prepared
from dmhant.evaluation.probabilities import candidate_logits, likeliest, newcomer_chances
from dmhant.models.base import Model
from dmhant.models.protocols import Explains, HasMemory, is_live
from dmhant.models.scoring import scores_of
from dmhant.runs.prefixes import with_matching_keys
from dmhant.util import progress
from dmhant.util.errors import ConfigError, DataError, whole_number

MemoryScope = Literal["all", "evaluation"]


class Predictor:
    """A model and the data that it remembers. It keeps nothing from one call to the next."""

    def __init__(self, model: Model, data: Prepared, device: torch.device) -> None:
        self.model, self.data, self.device = model, data, device

    def one(self, prefix: Cascades, top: int, explain: bool, scope: MemoryScope) -> pd.DataFrame:
        return pd.DataFrame(self._rank(prefix, top, explain, scope)[1])

    def many(
        self, ids: np.ndarray, prefixes: Cascades, top: int, explain: bool, scope: MemoryScope
    ) -> pd.DataFrame:
        found, columns = self._rank(prefixes, top, explain, scope)
        prefix, place = np.nonzero(found)
        return pd.DataFrame({"cascade": ids[prefix], "rank": place + 1, **columns})

    def _memory(self, scope: MemoryScope) -> Memory:
        if scope not in ("all", "evaluation"):
            raise ConfigError(f"memory should be 'all' or 'evaluation'; got {scope!r}.")
        return self.data.memory("all" if scope == "all" else "test", is_live(self.model))

    @torch.no_grad()
    def _rank(
        self, prefixes: Cascades, top: int, explain: bool, scope: MemoryScope
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Which of each prefix's `top` places have a user, and the table's columns for those."""
        top = whole_number(top, "top")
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
                parts.append(likeliest(candidate_logits(block, batch, rows, model.logits), top))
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
