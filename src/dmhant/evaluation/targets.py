"""Where a model does well: each target's rank and probability, figures by kind, and calibration."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dmhant.data.batches import Batch
from dmhant.data.cascades import Cascades
from dmhant.data.prepared import Prepared
from dmhant.evaluation.evaluator import Evaluator, Scores
from dmhant.evaluation.metrics import Ranks
from dmhant.evaluation.probabilities import candidate_logits, likeliest, newcomer_chances

CALIBRATED_TOP = 10  # The users of each prediction whose probabilities are checked
CALIBRATION_EDGES = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)
OPENING = 3  # Users


class Outcomes(NamedTuple):
    """What a model said of each real target of a part.

    Attributes:
        events: The target's place among the part's events.
        probability: The chance given to its user; to someone new, if that user is a newcomer.
        top_chances, top_hits: For the likeliest users at the ranked targets: their chances among known users,
            and whether each came next.
    """

    cascades: Cascades
    events: np.ndarray
    ranks: Ranks
    probability: np.ndarray
    newcomer_chance: np.ndarray
    top_chances: np.ndarray
    top_hits: np.ndarray


def outcomes_of(evaluator: Evaluator, scores: Scores, are_logits: bool) -> Outcomes:
    own, top_chances, top_hits = [np.zeros(0)], [np.zeros(0)], [np.zeros(0, bool)]

    def recording(batch: Batch) -> Iterator[Tensor]:
        done = 0
        for block in scores(batch):
            rows, done = slice(done, done + len(block)), done + len(block)
            logits, real = candidate_logits(block, batch, rows, are_logits), ~batch.ends[rows]
            targets = batch.targets[rows, None].clamp(max=logits.shape[1] - 1)
            own.append(logits.softmax(1, dtype=torch.float64).gather(1, targets)[:, 0].cpu().numpy())
            users, chances = likeliest(logits, CALIBRATED_TOP)
            listed = (users >= 0).cpu().numpy() & real[:, None]
            top_chances.append(chances.cpu().numpy()[listed])
            top_hits.append((users == targets).cpu().numpy()[listed])
            yield block

    ranks, real = evaluator.ranks(recording)["users"], ~evaluator.ends
    among_known = np.zeros(len(real))
    among_known[evaluator.scored] = np.concatenate(own)
    cascades = getattr(evaluator.data.splits, evaluator.part)
    events = np.flatnonzero(cascades.is_target)
    new = newcomer_chances(evaluator.data, cascades.position[events])
    probability = np.where(ranks.missed, new, among_known[real] * (1 - new))
    return Outcomes(
        cascades, events, ranks, probability, new, np.concatenate(top_chances), np.concatenate(top_hits)
    )


def target_table(outcomes: Outcomes, data: Prepared) -> pd.DataFrame:
    cascades, events, ranks, dataset = outcomes.cascades, outcomes.events, outcomes.ranks, data.dataset
    times = cascades.times[events]
    columns = {
        "cascade": dataset.cascade_ids[ranks.cascade],
        "user": dataset.user_ids[cascades.users[events]],
        "position": cascades.position[events],
        "time": pd.to_datetime(times, unit="s", utc=True)
        if dataset.dated and data.context.clock == "absolute"
        else times,
        "rank": np.where(ranks.missed, np.inf, ranks.better + 1 + ranks.tied / 2),
        "probability": outcomes.probability,
        "newcomer": ranks.missed,
    }
    return pd.DataFrame(columns)


def _doublings(counts: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
    """Groups 0, 1, 2 to 3, 4 to 7 and so on, and their names."""
    groups = np.frexp(counts)[1]
    return groups, {
        k: str(k) if k < 2 else f"{2 ** (k - 1)} to {2**k - 1}" for k in np.unique(groups).tolist()
    }


def _by_length(outcomes: Outcomes, _: Prepared) -> tuple[np.ndarray, dict[int, str]]:
    return _doublings(outcomes.cascades.position[outcomes.events])


def _by_activity(outcomes: Outcomes, data: Prepared) -> tuple[np.ndarray, dict[int, str]]:
    counts = np.bincount(data.splits.train.users, minlength=data.dataset.n_users)
    return _doublings(counts[outcomes.cascades.users[outcomes.events]])


def _by_opening(outcomes: Outcomes, data: Prepared) -> tuple[np.ndarray, dict[int, str]]:
    def openings(cascades: Cascades) -> np.ndarray:
        return cascades.cut(OPENING).hashes()[1]

    train, cascades = data.splits.train, outcomes.cascades
    # The time split cuts cascades in two.
    others = train.take(np.flatnonzero(~np.isin(train.keys, cascades.keys)))
    repeats = np.isin(openings(cascades), openings(others) if len(others) else [])
    groups = repeats[cascades.owner[outcomes.events]].astype(int)
    return groups, {k: ("new", "repeats a training one")[k] for k in np.unique(groups).tolist()}


class Slicing(NamedTuple):
    title: str
    groups: Callable[[Outcomes, Prepared], tuple[np.ndarray, dict[int, str]]]


SLICINGS = {
    "length": Slicing("users in the prefix", _by_length),
    "activity": Slicing("user's training events", _by_activity),
    "opening": Slicing(f"first {OPENING} users", _by_opening),
}


def sliced(outcomes: Outcomes, data: Prepared, by: str) -> list[dict[str, Any]]:
    """The metrics of each group of targets."""
    groups, names = SLICINGS[by].groups(outcomes, data)
    return [
        {"group": name, **Ranks(*(column[groups == group] for column in outcomes.ranks)).metrics()}
        for group, name in names.items()
    ]


def likelihood(outcomes: Outcomes) -> dict[str, float]:
    """The mean log probability of the targets that were given any, and how many were given none."""
    possible = outcomes.probability[outcomes.probability > 0]
    mean = float(np.log(possible).mean()) if len(possible) else 0.0
    return {"log_likelihood": mean, "impossible_targets": len(outcomes.probability) - len(possible)}


def calibration(outcomes: Outcomes) -> list[dict[str, Any]]:
    """How many of the likeliest users were expected to come next, and how many did, by their probability."""
    bins = np.digitize(outcomes.top_chances, CALIBRATION_EDGES[1:-1])
    groups = {
        f"{CALIBRATION_EDGES[k]:g} to {CALIBRATION_EDGES[k + 1]:g}": (
            outcomes.top_chances[bins == k],
            outcomes.top_hits[bins == k],
        )
        for k in np.unique(bins)
    }
    if outcomes.newcomer_chance.any():
        groups["someone new"] = outcomes.newcomer_chance, outcomes.ranks.missed
    return [
        {
            "probability": name,
            "predictions": len(hits),
            "expected": float(chances.sum()),
            "observed": int(hits.sum()),
        }
        for name, (chances, hits) in groups.items()
    ]
