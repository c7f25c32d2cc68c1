"""NDM, the neural diffusion model (Yang et al., IEEE TKDE 2021)."""

import torch
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import earlier, table
from dmhant.models.baselines.settings import NDMSettings

WINDOW = 3


class NDM(SequenceModel):
    """Attention over the prefix gives each user's active vector; the last three are convolved into logits."""

    def __init__(self, settings: NDMSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, inner = settings.width, settings.heads * settings.head_width
        self.embedding = table(context.n_users, width, settings.spread)
        self.qkv, self.merge = torch.nn.Linear(width, 3 * inner, bias=False), torch.nn.Linear(inner, width)
        self.norm, self.drop = torch.nn.LayerNorm(width), nn.Dropout(settings.dropout)
        self.output = nn.Output((WINDOW + settings.root) * width, context.class_counts)

    def encode(self, batch: Batch) -> Tensor:
        x = self.embedding.index_select(0, batch.users)
        heads = ops.causal_attention(self.qkv(x).view(len(x), 3, self.settings.heads, -1), batch)
        active = self.norm(x + self.drop(self.merge(heads.flatten(1))))
        parts = [earlier(batch, active, steps) for steps in range(WINDOW)]
        if self.settings.root:
            parts.append(x.index_select(0, batch.offsets[batch.cascade]))
        return torch.cat(parts, 1)
