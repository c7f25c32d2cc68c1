"""Intervals and tests over whole cascades, since the targets of one cascade are not independent."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from dmhant.evaluation.metrics import METRICS, Ranks
from dmhant.util.errors import DataError


def paired_differences(
    first: Ranks | list[Ranks],
    second: Ranks | list[Ranks],
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
    metrics: str | Sequence[str] = METRICS,
) -> dict[str, dict[str, float]]:
    """For each metric: `first`, `second`, their `difference`, its interval `low` to `high`, and `p`.

    Both must rank the same targets. A list stands for the mean over several seeds. The interval is a
    bootstrap's, and covers the choice of test cascades; the two-sided `p` also covers that of the seeds.
    """
    sides = [side if isinstance(side, list) else [side] for side in (first, second)]
    cascade = sides[0][0].cascade
    if not all(np.array_equal(ranks.cascade, cascade) for side in sides for ranks in side):
        raise DataError(
            "Only rankings of the same targets can be compared: use the same data, split and length."
        )
    _, group, sizes = np.unique(cascade, return_inverse=True, return_counts=True)
    values = [[ranks.per_target(metrics) for ranks in side] for side in sides]
    means = [{name: np.mean([v[name] for v in side], axis=0) for name in side[0]} for side in values]
    sums = np.array([np.bincount(group, means[0][name] - means[1][name]) for name in means[0]])
    rng = np.random.default_rng(seed)
    picks = (
        np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes)) for _ in range(draws)
    )
    samples = [sums @ pick / (sizes @ pick) for pick in picks]
    lows, highs = np.quantile(samples, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {
        name: {
            "first": float(means[0][name].mean()),
            "second": float(means[1][name].mean()),
            "difference": float(totals.sum() / len(cascade)),
            "low": float(low),
            "high": float(high),
            "p": _p_value(totals, sizes, [[run[name].mean() for run in side] for side in values]),
        }
        for name, totals, low, high in zip(means[0], sums, lows, highs, strict=True)
    }


def _p_value(totals: np.ndarray, sizes: np.ndarray, by_seed: list[list[float]]) -> float:
    """A t-test of a pooled difference. A bootstrap's p is too coarse to survive a correction for many tests.

    The variance is the jackknife's over cascades, plus that of each side's mean over its seeds, with Welch's
    degrees of freedom.

    Args:
        totals, sizes: Each cascade's summed difference, and its number of targets.
        by_seed: For each side, the figure of each seed.
    """
    n_differing = np.count_nonzero(totals.round(12))
    if n_differing < 2:
        return 1.0
    least = 2.0 ** (1 - int(n_differing))  # The chance that all these cascades lean one way by luck
    left_out = (totals.sum() - totals) / (sizes.sum() - sizes)
    parts = [((len(sizes) - 1) * left_out.var(), len(sizes) - 1)]
    parts += [(np.var(side, ddof=1) / len(side), len(side) - 1) for side in by_seed if len(side) > 1]
    variances, degrees = np.array(parts).T
    if not (variance := variances.sum()):
        return least
    t = totals.sum() / sizes.sum() / np.sqrt(variance)
    return max(float(2 * stdtr(variance**2 / (variances**2 / degrees).sum(), -abs(t))), least)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's correction: any of the results falls below a level by chance at most that often.

    >>> holm([0.04, 0.01, 0.03]).tolist()
    [0.06, 0.03, 0.06]
    """
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)
