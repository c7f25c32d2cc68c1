"""Hits@k, MAP@k, NDCG and MRR, from counts of better and equal candidates."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dmhant.util.errors import ConfigError, DataError
from dmhant.util.text import quoted

CUTOFFS = (10, 50, 100)
METRICS = tuple(f"{kind}@{k}" for kind in ("hits", "map") for k in CUTOFFS)
MISS = 2**40  # The `better` of a target that cannot be ranked.
# What a target is worth at each rank. A prefix has one target, so its average precision is 1/rank.
_GAINS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "hits": np.ones_like,
    "map": np.reciprocal,
    "mrr": np.reciprocal,
    "ndcg": lambda rank: 1 / np.log2(rank + 1),
}
_NAME = re.compile(r"(hits|map|mrr|ndcg)@[1-9][0-9]{0,11}|mrr|ndcg")


def metric_names(metrics: str | Sequence[str]) -> tuple[str, ...]:
    """Checked names, from a list or from text with commas.

    >>> metric_names("Hits@5, NDCG@10,mrr")
    ('hits@5', 'ndcg@10', 'mrr')
    """
    typed = [metrics] if isinstance(metrics, str) else metrics
    names = [name.strip().lower() for text in typed for name in str(text).split(",") if name.strip()]
    for name in names or [""]:
        if not _NAME.fullmatch(name):
            raise ConfigError(
                f"Unknown metric {quoted(name)}. There are hits@K, map@K, ndcg@K and mrr@K for any K "
                "from 1 up, and ndcg and mrr without a cut-off."
            )
    return tuple(dict.fromkeys(names))


class Ranks(NamedTuple):
    """For each target: how many candidates scored better, how many others the same, and its cascade."""

    better: np.ndarray
    tied: np.ndarray
    cascade: np.ndarray

    def per_target(self, metrics: str | Sequence[str] = METRICS) -> dict[str, np.ndarray]:
        """Each metric's value at each target: its expectation if ties are put in a random order."""
        places, values = self.tied + 1, {}
        worst = int((self.better + places)[~self.missed].max(initial=1))
        for name in metric_names(metrics):
            kind, _, cutoff = name.partition("@")
            k = min(int(cutoff or worst), worst)
            totals = np.concatenate([[0], np.cumsum(_GAINS[kind](np.arange(1.0, k + 1)))])
            first, last = np.minimum(self.better, k), np.minimum(self.better + places, k)
            values[name] = (totals[last] - totals[first]) / places
        return values

    @property
    def missed(self) -> np.ndarray:
        return self.better == MISS

    def figures(self, metrics: str | Sequence[str] = METRICS) -> dict[str, float]:
        """`targets`, and each metric pooled over all of them, as a fraction.

        >>> Ranks(np.array([0, 1, MISS, MISS]), np.zeros(4, int), np.zeros(4, int)).figures("hits@1,mrr")
        {'targets': 4, 'hits@1': 0.25, 'mrr': 0.375}
        """
        means = {name: float(values.mean()) for name, values in self.per_target(metrics).items()}
        return {"targets": len(self.better), **means}

    def metrics(self, cutoffs: Sequence[int] = CUTOFFS) -> dict[str, float]:
        """The `figures` of Hits and MAP at these cut-offs.

        >>> Ranks(np.array([0, 3]), np.array([0, 0]), np.array([0, 0])).metrics([2])
        {'targets': 2, 'hits@2': 0.5, 'map@2': 0.5}
        """
        if not len(cutoffs) or min(cutoffs) < 1:
            raise DataError(f"Cut-offs must be 1 or more; got {list(cutoffs)}.")
        return self.figures([f"{kind}@{k}" for kind in ("hits", "map") for k in cutoffs])


def label(metric: str) -> str:
    return metric.upper().replace("HITS", "Hits")


def selection_score(metrics: dict[str, float]) -> float:
    """The one number by which epochs and settings are chosen: the mean of the six metrics."""
    return sum(metrics[name] for name in METRICS) / len(METRICS)
