"""Ranking by counting."""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from dmhant.data.batches import Prefixes
from dmhant.ops.backend import on_numba
from dmhant.ops.kernels.jit import kernel, share


def count_ranks(scores: Tensor, marks: Tensor, n_users: int, prefixes: Prefixes) -> Tensor:
    """Count the users outside each row's prefix who score above, and exactly at, that row's mark.

    Args:
        scores: (R, C); the first `n_users` columns are counted.
        marks: (R,).

    Returns:
        (R, 3) int64: the users above the mark, those at it, and the NaN scores.
    """
    if on_numba(scores):
        counts = torch.empty(len(scores), 3, dtype=torch.int64)
        bounds = prefixes.starts, prefixes.stops
        _count(scores.contiguous(), marks.contiguous(), n_users, prefixes.users, *bounds, counts)
        return counts
    scores = scores[:, :n_users]
    outside = torch.ones_like(scores, dtype=torch.bool).scatter_(1, prefixes.table(), False)
    tests = (scores > marks[:, None], scores == marks[:, None], scores.isnan())
    return torch.stack([(test & outside).sum(1) for test in tests], dim=1)


@kernel
def _count(
    parts: int, scores: Any, marks: Any, n_users: int, users: Any, starts: Any, stops: Any, counts: Any
) -> None:
    for part in prange(parts):
        for row in range(*share(len(scores), part, parts)):
            line, mark, above, level, broken = scores[row], marks[row], 0, 0, 0
            for user in range(n_users):
                above += line[user] > mark
                level += line[user] == mark
                broken += line[user] != line[user]
            for position in range(starts[row], stops[row]):
                score = line[users[position]]
                above -= score > mark
                level -= score == mark
                broken -= score != score
            counts[row, 0], counts[row, 1], counts[row, 2] = above, level, broken
