"""Each target's rank among all candidates outside its prefix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmhant.data.batches import Prefixes
from dmhant.data.cascades import offsets_of
from dmhant.evaluation.metrics import CUTOFFS, Ranks
from dmhant.ops import count_ranks
from dmhant.util.errors import DataError


def count_against(
    scores: Tensor, targets: np.ndarray, n_users: int, n_candidates: np.ndarray, prefixes: Prefixes
) -> Tensor:
    """(R, 5): the candidates above each row's target, those level with it, and the NaN scores; then whether
    the end symbol, if a column after the `n_users` has it, is above the target, and whether it is level.
    """
    columns, limits = (torch.as_tensor(array, device=scores.device) for array in (targets, n_candidates))
    marks, end = scores.gather(1, columns[:, None]), scores[:, n_users:]
    counts = count_ranks(scores, marks[:, 0], limits, prefixes)
    counts[:, 2] += end.isnan().sum(1)
    return torch.column_stack([counts, (end > marks).sum(1), (end == marks).sum(1)])


def ranks_of(
    scores: Any, targets: Sequence[int], prefixes: Sequence[Sequence[int]], cascades: Any = None
) -> Ranks:
    """Rank anyone's scores under our rules.

    Args:
        scores: (R, N) array or tensor; higher is likelier.
        targets: (R,) the column of the user who came next.
        prefixes: For each row, the columns of the users who were already in.
        cascades: (R,) each row's cascade, for intervals; by default each row is its own.
    """
    matrix = scores.detach().cpu() if isinstance(scores, Tensor) else torch.tensor(np.asarray(scores))
    if matrix.dtype != torch.float32:
        matrix = matrix.double()
    wanted, seen = np.asarray(targets), [np.unique(np.asarray(prefix)) for prefix in prefixes]
    if matrix.ndim != 2 or not len(matrix) == len(wanted) == len(seen) > 0 or wanted.ndim != 1:
        raise DataError(
            f"Give one row of scores, one target and one prefix per prediction; got scores of shape "
            f"{tuple(matrix.shape)}, {len(wanted)} targets and {len(seen)} prefixes."
        )
    columns = np.concatenate([wanted, *(prefix for prefix in seen if len(prefix))])
    if columns.dtype.kind not in "iu" or columns.min() < 0 or columns.max() >= matrix.shape[1]:
        raise DataError(f"Targets and prefixes must be column numbers from 0 to {matrix.shape[1] - 1}.")
    for row, (target, prefix) in enumerate(zip(wanted, seen, strict=True)):
        if target in prefix:
            raise DataError(f"Row {row}: its target, {target}, is already in its prefix.")
    flat = torch.from_numpy(columns.astype(np.int64))
    offsets = torch.from_numpy(offsets_of(np.array([len(prefix) for prefix in seen]))) + len(wanted)
    before = Prefixes(flat, offsets[:-1], offsets[1:], max(map(len, seen)))
    n_users = matrix.shape[1]
    counts = count_against(matrix, wanted.astype(np.int64), n_users, np.full(len(wanted), n_users), before)
    above, level, broken = counts.numpy().T[:3]
    if broken.any():
        raise DataError(f"Row {np.flatnonzero(broken)[0]} of the scores holds NaN, which has no rank.")
    return Ranks(above, level - 1, np.arange(len(wanted)) if cascades is None else np.asarray(cascades))


def evaluate(
    scores: Any, targets: Sequence[int], prefixes: Sequence[Sequence[int]], cutoffs: Sequence[int] = CUTOFFS
) -> dict[str, float]:
    """Hits@k and MAP@k of anyone's scores; the arguments are those of `ranks_of`.

    >>> evaluate([[9.0, 0.5, 0.7, 0.1]], targets=[1], prefixes=[[0]], cutoffs=[1, 2])
    {'targets': 1, 'hits@1': 0.0, 'hits@2': 1.0, 'map@1': 0.0, 'map@2': 0.5}
    """
    return ranks_of(scores, targets, prefixes).metrics(cutoffs)
