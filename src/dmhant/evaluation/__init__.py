"""Ranks, metrics and intervals, for our models and for anyone's scores."""

from dmhant.evaluation.intervals import paired_differences
from dmhant.evaluation.metrics import CUTOFFS, METRICS, Ranks
from dmhant.evaluation.ranking import evaluate, ranks_of

__all__ = ["CUTOFFS", "METRICS", "Ranks", "evaluate", "paired_differences", "ranks_of"]
