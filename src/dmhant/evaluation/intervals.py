"""Bootstrap intervals over whole cascades, since the targets of one cascade are not independent."""

import numpy as np

from dmhant.evaluation.metrics import Ranks
from dmhant.util.errors import DataError


def paired_differences(
    first: Ranks | list[Ranks],
    second: Ranks | list[Ranks],
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
) -> dict[str, dict[str, float]]:
    """For each metric: `first`, `second`, their `difference`, and its interval from `low` to `high`.

    Both must rank the same targets. A list stands for the mean over several seeds.
    """
    sides = [side if isinstance(side, list) else [side] for side in (first, second)]
    cascade = sides[0][0].cascade
    if not all(np.array_equal(ranks.cascade, cascade) for side in sides for ranks in side):
        raise DataError(
            "Only rankings of the same targets can be compared: use the same data, split and length."
        )
    _, group, sizes = np.unique(cascade, return_inverse=True, return_counts=True)
    values = [[ranks.per_target() for ranks in side] for side in sides]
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
            "difference": float(total / len(cascade)),
            "low": float(low),
            "high": float(high),
        }
        for name, total, low, high in zip(means[0], sums.sum(1), lows, highs, strict=True)
    }
