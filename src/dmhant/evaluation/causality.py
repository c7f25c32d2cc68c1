"""The check that a model's score for one step does not read the steps after it."""

from dataclasses import replace

import numpy as np
import torch

from dmhant.data.batches import batch_of
from dmhant.data.cascades import Cascades
from dmhant.evaluation.evaluator import Evaluator, Scores
from dmhant.util.errors import TrainingError

CASCADES, LONGEST = 6, 8
CANDIDATES = 256  # So few that a model with a shortlist scores them all


def check_causality(scores: Scores, evaluator: Evaluator, name: str) -> None:
    """Raise if changing, or removing, the later events of a few cascades moves a score before them."""
    data = evaluator.data
    pool = data.context.cascades + getattr(data.splits, evaluator.part)
    longest = np.argsort(-np.minimum(pool.lengths, LONGEST), kind="stable")[:CASCADES]
    cascades = pool.take(longest, np.minimum(pool.lengths[longest], LONGEST))
    cascades = replace(cascades, first=np.ones(len(cascades), np.int64))
    seen = np.maximum(cascades.lengths // 2, 1)  # Scores after this many events are compared.
    later = cascades.position >= seen[cascades.owner]
    others = replace(
        cascades,
        users=np.where(
            later, (cascades.users + 1 + cascades.position) % data.context.n_users, cascades.users
        ),
        times=cascades.times
        + later * (1 + np.nan_to_num(np.fmax.reduce(cascades.times) - np.fmin.reduce(cascades.times))),
    )
    shorter = cascades.take(np.arange(len(cascades)), np.minimum(seen + 1, cascades.lengths))

    def early_scores(version: Cascades) -> torch.Tensor:
        batch = batch_of(version, device=evaluator.device)
        n_candidates = np.full(len(batch.rows), min(CANDIDATES, data.context.n_users))
        batch = replace(batch, memory=data.memory("train", evaluator.live), n_candidates=n_candidates)
        early = batch.cascades.position[batch.host_rows] < seen[batch.cascades.owner[batch.host_rows]]
        return torch.cat(list(scores(batch))).cpu()[early]

    before = early_scores(cascades)
    for change, version in (("changed", others), ("removed", shorter)):
        after = early_scores(version)
        if not torch.allclose(before, after, rtol=1e-3, atol=2e-3, equal_nan=True):
            raise TrainingError(
                f"{name} is not causal, so it gets no figures: when a cascade's later events were {change}, "
                f"an earlier score moved by {float((before - after).nan_to_num().abs().max()):.3g}. "
                "A score may read only its own cascade up to its own position, and may use no randomness."
            )
