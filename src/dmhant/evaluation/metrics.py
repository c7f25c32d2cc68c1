"""Hits@k and MAP@k, from counts of better and equal candidates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmhant.util.errors import DataError

CUTOFFS = (10, 50, 100)
METRICS = tuple(f"{kind}@{k}" for kind in ("hits", "map") for k in CUTOFFS)
MISS = 2**40  # The `better` of a target that cannot be ranked.


class Ranks(NamedTuple):
    """For each target: how many candidates scored better, how many others the same, and its cascade."""

    better: np.ndarray
    tied: np.ndarray
    cascade: np.ndarray

    def per_target(self, cutoffs: Sequence[int] = CUTOFFS) -> dict[str, np.ndarray]:
        """Each metric's value at each target: its expectation if ties are put in a random order."""
        if not len(cutoffs) or min(cutoffs) < 1:
            raise DataError(f"Cut-offs must be 1 or more; got {list(cutoffs)}.")
        harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, max(cutoffs) + 1))])
        places = self.tied + 1
        spans = {k: (np.minimum(self.better, k), np.minimum(self.better + places, k)) for k in cutoffs}
        hits = {f"hits@{k}": (last - first) / places for k, (first, last) in spans.items()}
        return hits | {
            f"map@{k}": (harmonic[last] - harmonic[first]) / places for k, (first, last) in spans.items()
        }

    @property
    def missed(self) -> np.ndarray:
        return self.better == MISS

    def metrics(self, cutoffs: Sequence[int] = CUTOFFS) -> dict[str, float]:
        """`targets`, and each metric pooled over all of them, as a fraction.

        >>> Ranks(np.array([0, 3]), np.array([0, 0]), np.array([0, 0])).metrics([2])
        {'targets': 2, 'hits@2': 0.5, 'map@2': 0.5}
        """
        means = {name: float(values.mean()) for name, values in self.per_target(cutoffs).items()}
        return {"targets": len(self.better), **means}


def label(metric: str) -> str:
    return metric.replace("hits", "Hits").replace("map", "MAP")


def selection_score(metrics: dict[str, float]) -> float:
    """The one number by which epochs and settings are chosen: the mean of the six metrics."""
    return sum(metrics[name] for name in METRICS) / len(METRICS)
