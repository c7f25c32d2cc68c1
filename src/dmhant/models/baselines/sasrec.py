"""SASRec (Kang and McAuley, ICDM 2018), a recommender of next items, with users as the items."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.recent_settings import SASRecSettings
from dmhant.nn.attention import project_apart


class Block(torch.nn.Module):
    """S = LN(X) + Attention(LN(X) Wᵠ, X Wᴷ, X Wⱽ), then F = LN(S) + FFN(LN(S))."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.drop, linear = heads, nn.Dropout(dropout), torch.nn.Linear
        self.qkv = linear(width, 3 * width, bias=False)
        self.feed = torch.nn.Sequential(
            linear(width, width), torch.nn.ReLU(), self.drop, linear(width, width)
        )
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(width) for _ in range(2))

    def forward(self, batch: Batch, x: Tensor) -> Tensor:
        queries = self.norms[0](x)
        qkv = project_apart(self.qkv, queries, x).view(len(x), 3, self.heads, -1)
        x = self.norms[1](queries + self.drop(ops.causal_attention(qkv, batch).flatten(1)))
        return x + self.drop(self.feed(x))


class SASRec(SequenceModel):
    """Blocks of self-attention on √d M[u] + P[i]. The table M is also the output layer's."""

    settings: SASRecSettings

    def __init__(self, settings: SASRecSettings, context: Context) -> None:
        super().__init__(settings, context)
        width = settings.width
        self.positions, self.drop = nn.Positions(context.max_length, width), nn.Dropout(settings.dropout)
        self.blocks = torch.nn.ModuleList(
            Block(width, settings.heads, settings.dropout) for _ in range(settings.blocks)
        )
        self.norm, self.output = torch.nn.LayerNorm(width), nn.Output(width, context.class_counts)

    def encode(self, batch: Batch) -> Tensor:
        x = self.output.weight.index_select(0, batch.users) * self.settings.width**0.5
        x = self.drop(x + self.positions(batch.position))
        for block in self.blocks:
            x = block(batch, x)
        return self.norm(x)

    def binary_loss(self, batch: Batch, drawn: Tensor) -> Tensor:
        """−log σ(r_target) − log(1 − σ(r_drawn)), given (R,) `drawn`; a member of the cascade is no rival."""
        hidden, output, size = self.encode_rows(batch), self.output, self.context.n_classes
        own, other = (
            (hidden * output.weight.index_select(0, classes)).sum(1) + output.bias[classes, 0]
            for classes in (batch.targets, drawn)
        )
        cascade = batch.cascade[batch.rows] * size
        members = torch.cat([batch.cascade * size + batch.users, cascade + batch.targets])
        return -(logsigmoid(own) + logsigmoid(-other) * ~torch.isin(cascade + drawn, members)).mean()

    def loss(self, batch: Batch) -> Tensor:
        if self.settings.loss == "binary":
            return self.binary_loss(batch, torch.randint_like(batch.targets, self.context.n_classes))
        return super().loss(batch)
