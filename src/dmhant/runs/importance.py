"""What the scorer relies on: how far its likelihood of validation targets falls without an input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from dmhant.evaluation.evaluator import Evaluator
from dmhant.evidence.extractor import Candidates
from dmhant.evidence.features import FEATURES, GROUPS
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.models.evidence import Evidence

TARGETS, DRAWS = 1000, 63
MEANINGS = {
    "shared": "past cascades shared with those who are in",
    "order": "who came after whom in them, and how soon",
    "friends": "friends who are in",
    "standing": "how many cascades a user joins, and how early",
    "activity": "how active a user has been of late",
    "age": "how old the cascades were that a user joined",
    "content": "how like this item a user's past items are",
    "rhythm": "a user's hours and days, and latest actions",
    "replies": "past replies to and from those who are in",
    "attributes": "how like those who are in a user's attributes are",
}


def importances(model: Evidence, validation: Evaluator) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """A row for each group of features, and for each feature, that the data has; the most important first."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        drawn = [model.extractor.sample(batch, DRAWS) for batch in validation.sample(TARGETS).batches]
    is_open = (model.scorer.scale[: len(FEATURES)] > 0).cpu().numpy()
    varies = np.any([np.ptp(part.features, axis=(0, 1)) > 0 for part in drawn], axis=0)
    used = np.flatnonzero(is_open & varies).tolist()
    by_group = {group: [k for k in used if FEATURES[k].group == group] for group in GROUPS}
    groups = _losses(model, drawn, {group: columns for group, columns in by_group.items() if columns})
    features = _losses(model, drawn, {FEATURES[k].name: [k] for k in used})
    group_of = {feature.name: feature.group for feature in FEATURES}
    return (
        [{"evidence": name, "nats": loss, "meaning": MEANINGS[name]} for name, loss in groups],
        [{"feature": name, "nats": loss, "evidence": group_of[name]} for name, loss in features],
    )


def _losses(
    model: Evidence, drawn: list[Candidates], columns: Mapping[str, Sequence[int]]
) -> list[tuple[str, float]]:
    whole = _surprise(model, drawn, [])
    losses = [(name, _surprise(model, drawn, levelled) - whole) for name, levelled in columns.items()]
    return sorted(losses, key=lambda entry: -entry[1])


def _surprise(model: Evidence, drawn: list[Candidates], levelled: Sequence[int]) -> float:
    """The mean −log p of the targets, if at each of them all candidates had the same `levelled` features."""
    surprises = []
    for part in drawn:
        features = part.features.copy()
        features[..., levelled] = features[:, 1:, levelled].mean(1, keepdims=True)
        logits = model.logits_of(part._replace(features=features))[0] + model.on_device(part.corrections)
        surprises.append(-logits.log_softmax(1)[:, 0][model.on_device(part.corrections[:, 0] > NOT_DRAWN)])
    return float(torch.cat(surprises).mean())
