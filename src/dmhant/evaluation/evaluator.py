"""Ranking the targets of the validation or the test part."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dmhant.data.batches import Batch, Device, batch_of, groups_of
from dmhant.data.prepared import Part, Prepared
from dmhant.evaluation.metrics import MISS, Ranks
from dmhant.evaluation.ranking import count_against
from dmhant.util import progress
from dmhant.util.errors import DataError

# From a batch to blocks of its rows' scores: a column for each user of its memory, and perhaps the end.
Scores = Callable[[Batch], Iterable[Tensor]]

SAMPLED_RUN = 16  # A sample takes up to this many consecutive targets of a cascade.


class Evaluator:
    """Its batches are built once, for about `most` rankable targets if that is given.

    A newcomer is a miss whatever the scores, so the batches have no row for one.

    Attributes:
        keys, positions, ends: Each target's cascade, its place there, and whether it is the end symbol.
        scored: Which target each row of the batches is.
    """

    def __init__(
        self, data: Prepared, part: Part, device: Device, live: bool, most: int | None = None
    ) -> None:
        self.data, self.part, self.device, self.live = data, part, device, live
        self.memory, cascades = data.memory(part, live), getattr(data.splits, part)
        pieces = cascades.pieces(len(cascades.users))
        n_rankable = max(cascades.n_targets - data.newcomers(cascades).sum(), 1)
        if most and most < n_rankable:
            pieces = cascades.pieces(SAMPLED_RUN).thinned(most * cascades.n_targets // n_rankable)
        self.batches: list[Batch] = []
        targets, scored, repeats, count = [], [], [], 0
        for group in groups_of(pieces.stop):
            batch = batch_of(pieces.take(group), data.context, device)
            inputs, rows = batch.cascades, batch.host_rows
            targets.append([inputs.keys[inputs.owner[rows]], inputs.position[rows] + 1, batch.ends])
            repeats.append(batch.whole.keys[data.context.endings(batch.whole)[0]])
            for kept, remembering in self._with_memories(batch):
                self.batches.append(remembering.only(kept))
                scored.append(count + np.flatnonzero(kept))
            count += len(rows)
        self.keys, self.positions, ends = np.concatenate(targets, axis=1)
        self.ends, self.scored = ends.astype(bool), np.concatenate([np.zeros(0, np.int64), *scored])
        self._repeats = np.concatenate(repeats)

    def _with_memories(self, batch: Batch) -> Iterator[tuple[np.ndarray, Batch]]:
        """The rankable rows, by the memory that they may read: an untimed root has no place in a live one."""
        moments = batch.cascades.times[batch.host_rows]
        batch = replace(batch, n_candidates=self.data.n_known(moments))
        rankable, unplaced = (
            batch.ends | (batch.host_targets < batch.n_candidates),
            np.isnan(moments) & self.live,
        )
        for kept, scope in ((rankable & ~unplaced, self.part), (rankable & unplaced, "train")):
            if kept.any():
                yield kept, replace(batch, memory=self.data.memory(scope, self.live))

    def sample(self, most: int | None) -> Evaluator:
        return Evaluator(self.data, self.part, self.device, self.live, most)

    def blocks(self, scores: Scores) -> Iterator[tuple[Batch, slice, Tensor]]:
        """Each block of scores, with its batch and its rows there."""
        for batch in progress.bar(self.batches, desc="Ranking"):
            done = 0
            for block in scores(batch):
                done += len(block)
                if done <= len(batch.rows):
                    yield batch, slice(done - len(block), done), block
            if done != len(batch.rows):
                raise DataError(f"The model gave {done} rows of scores for {len(batch.rows)} targets.")

    def ranks(self, scores: Scores) -> dict[str, Ranks]:
        """The ranks under the `users` accounting, and under `published` if the end has a score."""
        # Allocated ahead: a small tensor kept from each block stops the heap from reusing the large ones.
        counts, done = torch.empty(len(self.scored), 5, dtype=torch.int64, device=self.device), 0
        n_users, published = self.memory.n_users, False
        for batch, rows, block in self.blocks(scores):
            targets = np.where(batch.ends[rows], block.shape[1] - 1, batch.host_targets[rows])
            n_candidates = batch.candidate_counts(n_users)[rows]
            counts[done : done + len(block)] = count_against(
                block, targets, n_users, n_candidates, batch.prefixes[rows]
            )
            done, published = done + len(block), block.shape[1] > n_users
        found = np.tile([MISS, 1, 0, 0, 0], (len(self.keys), 1))
        found[self.scored] = counts.cpu().numpy()
        above, level, broken, end_above, end_level = found.T
        if broken.any():
            raise DataError(
                f"Scores hold NaN at {np.count_nonzero(broken)} of {len(broken)} targets; NaN has no rank."
            )
        real, repeats = ~self.ends, self._repeats
        ranks = {"users": Ranks(above[real], level[real] - 1, self.keys[real])}
        if published:
            ranks["published"] = Ranks(
                np.concatenate([above + end_above, np.full(len(repeats), MISS)]),
                np.concatenate([level + end_level - 1, np.zeros_like(repeats)]),
                np.concatenate([self.keys, repeats]),
            )
        return ranks

    def figures(self, ranks: dict[str, Ranks]) -> dict[str, dict[str, float]]:
        """The metrics of each accounting. Where only known users are ranked, also the newcomers' share."""
        figures = {name: part.metrics() for name, part in ranks.items()}
        if self.data.context.known_only:
            figures["users"]["newcomers"] = float(ranks["users"].missed.mean())
        return figures

    def metrics(self, scores: Scores) -> dict[str, float]:
        """The real-user figures, by which everything is selected."""
        return self.figures(self.ranks(scores))["users"]
