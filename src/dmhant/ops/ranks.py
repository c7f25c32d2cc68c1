"""Ranking by counting."""

import torch
from torch import Tensor

from dmhant.data.batches import Prefixes
from dmhant.ops.backend import on_numba
from dmhant.ops.kernels.ranks import count_rows


def count_ranks(scores: Tensor, marks: Tensor, n_candidates: Tensor, prefixes: Prefixes) -> Tensor:
    """Count the users outside each row's prefix who score above, and exactly at, that row's mark.

    Args:
        scores: (R, C).
        marks: (R,).
        n_candidates: (R,) the first so many columns are counted.

    Returns:
        (R, 3) int64: the users above the mark, those at it, and the NaN scores.
    """
    if on_numba(scores):
        counts = torch.empty(len(scores), 3, dtype=torch.int32 if scores.itemsize <= 4 else torch.int64)
        bounds = prefixes.starts, prefixes.stops
        count_rows(scores.contiguous(), marks.contiguous(), n_candidates, prefixes.users, *bounds, counts)
        return counts.long()
    ranked = candidate_mask(scores, n_candidates, prefixes)
    tests = (scores > marks[:, None], scores == marks[:, None], scores.isnan())
    return torch.stack([(test & ranked).sum(1) for test in tests], dim=1)


def candidate_mask(scores: Tensor, n_candidates: Tensor, prefixes: Prefixes) -> Tensor:
    """(R, C) bool: the columns that are ranked."""
    columns = torch.arange(scores.shape[1], device=scores.device)
    return (prefixes.mask(torch.zeros_like(scores)) == 0) & (columns < n_candidates[:, None])
