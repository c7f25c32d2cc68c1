"""Self-attention within a cascade."""

import torch
from torch import Tensor, nn

from dmhant.data.batches import Batch
from dmhant.nn.drop import Dropout
from dmhant.ops import causal_attention


class SelfAttention(nn.Module):
    """Causal multi-head self-attention, then two fully connected layers (Eq. 13 to 18).

    Y = LN(X + [head_1; …; head_H] Wᴼ); the output is LN(Y + ReLU(Y W₁ + b₁) W₂ + b₂).

    Args:
        width: d.
        heads: H.
        dropout: Applied to both branches before they are added.
        head_width: d / H unless given.

    Shapes: a batch, x (P, d) → (P, d), or only the given `rows` of that.

    >>> from dmhant.data.batches import batch_of
    >>> from dmhant.data.cascades import Cascades
    >>> SelfAttention(16, heads=4)(batch_of(Cascades.of([[0, 1, 2], [2, 3]])), torch.randn(3, 16)).shape
    torch.Size([3, 16])
    """

    def __init__(
        self, width: int, heads: int = 8, dropout: float = 0.0, head_width: int | None = None
    ) -> None:
        super().__init__()
        self.heads = heads
        inner = heads * (head_width or width // heads)
        self.qkv = nn.Linear(width, 3 * inner, bias=False)
        self.merge = nn.Linear(inner, width, bias=False)
        self.feed = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.drop = Dropout(dropout)

    def forward(self, batch: Batch, x: Tensor, rows: Tensor | None = None) -> Tensor:
        heads = causal_attention(self.qkv(x).view(len(x), 3, self.heads, -1), batch, rows)
        x = x if rows is None else x.index_select(0, rows)
        x = self.norms[0](x + self.drop(self.merge(heads.flatten(1))))
        return self.norms[1](x + self.drop(self.feed(x)))

    def weights(self, batch: Batch, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """(B, H, longest, longest) how much each position attends to each; `forward` never forms this.

        It takes `forward`'s arguments, but gives all rows. Those past a cascade's end mean nothing.
        """
        queries, keys, _ = batch.pad(self.qkv(x).view(len(x), 3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        logits = queries @ keys.mT / keys.shape[-1] ** 0.5
        return logits.masked_fill(torch.ones_like(logits, dtype=torch.bool).triu(1), -torch.inf).softmax(-1)


class Positions(nn.Embedding):
    """A learned vector per position: `Positions(max_length, d)(batch.position)`. Later ones share one."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.02)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.clamp(max=max(self.num_embeddings - 2, 0)))
