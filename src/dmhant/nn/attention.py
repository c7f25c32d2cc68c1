"""Self-attention within a cascade."""

import torch
from torch import Tensor, nn

from dmhant.data.batches import Batch
from dmhant.nn.drop import Dropout
from dmhant.ops import causal_attention


def project_apart(qkv: nn.Linear, x: Tensor, source: Tensor) -> Tensor:
    """[queries; keys; values] from a layer without a bias: the first from x, the others from `source`."""
    inner = qkv.out_features // 3
    to_queries, to_others = qkv.weight.split([inner, 2 * inner])
    return torch.cat([x @ to_queries.T, source @ to_others.T], 1)


class SelfAttention(nn.Module):
    """Causal multi-head self-attention, then two fully connected layers (Eq. 13 to 18).

    Y = LN(X + [head_1; …; head_H] Wᴼ); the output is LN(Y + ReLU(Y W₁ + b₁) W₂ + b₂).

    Args:
        width: d.
        heads: H.
        dropout: Applied to both branches before they are added.
        head_width: d / H unless given.
        hidden: The width between the two fully connected layers; d unless given.
        activation: In place of ReLU.

    Shapes: a batch, x (P, d) → (P, d), or only the given `rows` of that. With a `source` (P, d), keys and
    values are made from it, and only the queries from x.

    >>> from dmhant.data.batches import batch_of
    >>> from dmhant.data.cascades import Cascades
    >>> SelfAttention(16, heads=4)(batch_of(Cascades.of([[0, 1, 2], [2, 3]])), torch.randn(3, 16)).shape
    torch.Size([3, 16])
    """

    def __init__(
        self,
        width: int,
        heads: int = 8,
        dropout: float = 0.0,
        head_width: int | None = None,
        hidden: int | None = None,
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        self.heads = heads
        inner = heads * (head_width or width // heads)
        self.qkv = nn.Linear(width, 3 * inner, bias=False)
        self.merge = nn.Linear(inner, width, bias=False)
        hidden = hidden or width
        self.feed = nn.Sequential(nn.Linear(width, hidden), activation(), nn.Linear(hidden, width))
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.drop = Dropout(dropout)

    def forward(
        self, batch: Batch, x: Tensor, rows: Tensor | None = None, source: Tensor | None = None
    ) -> Tensor:
        qkv = self.qkv(x) if source is None else project_apart(self.qkv, x, source)
        heads = causal_attention(qkv.view(len(x), 3, self.heads, -1), batch, rows)
        x = x if rows is None else x.index_select(0, rows)
        x = self.norms[0](x + self.drop(self.merge(heads.flatten(1))))
        return self.norms[1](x + self.drop(self.feed(x)))

    def weights(
        self, batch: Batch, x: Tensor, rows: Tensor | None = None, source: Tensor | None = None
    ) -> Tensor:
        """(B, H, longest, longest) how much each position attends to each; `forward` never forms this.

        It takes `forward`'s arguments, but gives all rows. Those past a cascade's end mean nothing.
        """
        qkv = self.qkv(x) if source is None else project_apart(self.qkv, x, source)
        queries, keys, _ = batch.pad(qkv.view(len(x), 3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        logits = queries @ keys.mT / keys.shape[-1] ** 0.5
        return logits.masked_fill(torch.ones_like(logits, dtype=torch.bool).triu(1), -torch.inf).softmax(-1)


class Positions(nn.Embedding):
    """A learned vector per position: `Positions(max_length, d)(batch.position)`. Later ones share one."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.02)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.clamp(max=max(self.num_embeddings - 2, 0)))
