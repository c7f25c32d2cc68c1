"""Each target's rank among all candidates outside its prefix."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmhant.data.batches import Batch, Prefixes
from dmhant.data.cascades import offsets_of
from dmhant.evaluation.metrics import CUTOFFS, MISS, Ranks
from dmhant.ops import count_ranks
from dmhant.util.errors import DataError


def rank_batches(
    scores: Callable[[Batch], Iterable[Tensor]], batches: Iterable[Batch], n_users: int
) -> dict[str, Ranks]:
    """The ranks under the `users` accounting, and under `published` if scores have a column for the end."""
    counted, cascades, repeats, published = [], [], [], False
    for batch in batches:
        # Allocated ahead: a small tensor kept from each block stops the heap from reusing the large ones.
        start, counts = 0, batch.targets.new_empty(len(batch.rows), 6)
        counted.append(counts)
        for block in scores(batch):
            rows = slice(start, start + len(block))
            if rows.stop <= len(counts):
                counts[rows] = _count(block, batch.targets[rows], n_users, batch.prefixes[rows])
            start, published = rows.stop, block.shape[1] > n_users
        if start != len(batch.rows):
            raise DataError(f"The model gave {start} rows of scores for {len(batch.rows)} targets.")
        cascades.append(batch.cascades.keys[batch.cascades.owner[batch.host_rows]])
        repeats.append(batch.cascades.keys[batch.repeats])
    above, level, broken, is_end, end_above, end_level = torch.cat(counted).cpu().numpy().T
    if broken.any():
        raise DataError(
            f"Scores hold NaN at {np.count_nonzero(broken)} of {len(broken)} targets; NaN has no rank."
        )
    cascade, missed, real = np.concatenate(cascades), np.concatenate(repeats), is_end == 0
    ranks = {"users": Ranks(above[real], level[real] - 1, cascade[real])}
    if published:
        ranks["published"] = Ranks(
            np.concatenate([above + end_above, np.full(len(missed), MISS)]),
            np.concatenate([level + end_level - 1, np.zeros_like(missed)]),
            np.concatenate([cascade, missed]),
        )
    return ranks


def _count(block: Tensor, targets: Tensor, n_users: int, prefixes: Prefixes) -> Tensor:
    marks = block.gather(1, targets.clamp(max=block.shape[1] - 1)[:, None])
    counts, end = count_ranks(block, marks[:, 0], n_users, prefixes), block[:, n_users:]
    counts[:, 2] += end.isnan().sum(1)
    return torch.column_stack([counts, targets == n_users, (end > marks).sum(1), (end == marks).sum(1)])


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
    above, level, broken = _count(matrix, flat[: len(wanted)], matrix.shape[1], before).numpy().T[:3]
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
