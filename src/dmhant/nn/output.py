"""Masked prediction of the next user."""

import weakref
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from dmhant.data.batches import Batch
from dmhant.ops import linear_cross_entropy
from dmhant.ops.graph import constants

BLOCK = 2 << 20  # Scores are handed to the evaluator about this many at a time.
PRODUCT_ROWS = 64  # With fewer, a product spends its time on reading the weights.
TILED_FROM, TILE = 100_000, 2048  # Classes from which logits are made in tiles that stay in the cache


def blocks(rows: int, classes: int, fewest: int = 1) -> Iterator[slice]:
    """Ranges of rows whose scores stay in the cache, unless there must be `fewest` in each."""
    step = max(BLOCK // classes, fewest)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def lookup(table: Tensor, index: Tensor) -> Tensor:
    """Rows of a model's graph states. Held ones gather sparse gradients: a step costs only its rows."""
    if table.is_leaf and not isinstance(table, nn.Parameter):
        return nn.functional.embedding(index, table, sparse=True)
    return table.index_select(0, index)


class Output(nn.Module):
    """ŷ = softmax(W h + b) over the classes outside the prefix, and its cross-entropy (Eq. 21 and 22).

    Args:
        width: d; or 0 for a model that works W out itself, and gives it as `weight` in each call.
        counts: (C,) how often each class is a training target; b starts at the logarithm.

    Attributes:
        negatives: If not 0, the loss is a sampled softmax over the batch's targets and this many draws.
        sparse: Whether that loss gives sparse gradients.
    """

    frequency: Tensor
    cumulative: Tensor

    def __init__(self, width: int, counts: np.ndarray) -> None:
        super().__init__()
        smoothed = (counts + 0.5) / (counts + 0.5).sum()
        if width:
            self.weight = nn.Parameter(torch.randn(len(counts), width) * 0.01)
        self.bias = nn.Parameter(
            torch.tensor(np.log(smoothed / smoothed.mean()), dtype=torch.float32)[:, None]
        )
        self.negatives, self.sparse = 0, False
        constants(self, frequency=smoothed, cumulative=smoothed.cumsum())

    def forward(self, hidden: Tensor, weight: Tensor | None = None) -> Tensor:
        """(R, d) → (R, C) logits, before any mask."""
        weight = self.weight if weight is None else weight
        return torch.addmm(self.bias[:, 0], hidden, weight.T)

    def in_blocks(self, hidden: Tensor, weight: Tensor | None = None) -> Iterator[Tensor]:
        """The logits, some rows at a time."""
        weight = self.weight if weight is None else weight
        spans = blocks(len(hidden), len(weight), PRODUCT_ROWS)
        if len(weight) < TILED_FROM or torch.is_grad_enabled() or not hidden.is_cpu:
            return (self(hidden[rows], weight) for rows in spans)
        spare: list[np.ndarray] = []
        return (self._tiled(hidden[rows], weight, spare) for rows in spans)

    def _tiled(self, hidden: Tensor, weight: Tensor, spare: list[np.ndarray]) -> Tensor:
        """New memory takes as long as the product, so a block's goes to `spare` once nothing reads it."""
        memory = spare.pop() if spare else np.empty((len(hidden), len(weight)), hidden.numpy().dtype)
        lent = memory[: len(hidden)]
        weakref.finalize(lent, spare.append, memory)
        logits = torch.from_numpy(lent)
        tiles = zip(self.bias.split(TILE), weight.split(TILE), logits.split(TILE, 1), strict=True)
        for bias, tile, out in tiles:
            torch.addmm(bias[:, 0], hidden, tile.T, out=out)
        return logits

    def loss(self, hidden: Tensor, batch: Batch, weight: Tensor | None = None) -> Tensor:
        """The mean cross-entropy of the batch's targets, given (R, d) states at its rows."""
        weight = self.weight if weight is None else weight
        if self.negatives:
            return self._sampled_loss(hidden, batch, weight) / len(hidden)
        bias = self.bias.squeeze(1)
        return linear_cross_entropy(hidden, weight, bias, batch.targets, batch.prefixes) / len(hidden)

    def _sampled_loss(self, hidden: Tensor, batch: Batch, weight: Tensor) -> Tensor:
        draws = torch.rand(self.negatives, dtype=torch.float64, device=hidden.device)
        drawn = torch.searchsorted(self.cumulative[:-1], draws)
        # Column 0 is a blank, which stands for every prefix user who was not drawn.
        classes = torch.cat([drawn[:1], batch.targets, drawn])
        columns = torch.arange(len(classes), device=hidden.device)
        column_of = columns.new_zeros(len(weight)).scatter_reduce_(0, classes, columns, "amax")
        chance = -torch.expm1((len(classes) - 1) * torch.log1p(-self.frequency[classes]))
        weight, bias = (
            nn.functional.embedding(classes, p, sparse=self.sparse and p.is_leaf) for p in (weight, self.bias)
        )
        bias = (bias[:, 0] - chance.log().to(bias.dtype)).masked_fill(column_of[classes] != columns, -1e30)
        prefixes = replace(batch.prefixes, users=column_of[batch.users])
        return linear_cross_entropy(hidden, weight, bias, column_of[batch.targets], prefixes)
