"""CE-GCN (Wang et al., DASFAA 2022): graph convolution over users and cascades together."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import (
    GC2,
    TAG,
    Waits,
    counted,
    earlier,
    memberships,
    precedences,
    reposts,
)
from dmhant.models.baselines.settings import CEGCNSettings


def enhanced_graph(context: Context) -> sparse.csr_array:
    """N users, then the training cascades. A user hears their cascades, successors and later friends."""
    joined = memberships(context)
    later_friends = context.follows.multiply(precedences(context)).nonzero()
    listeners, speakers = np.concatenate([reposts(context.cascades), later_friends], 1)
    return joined + counted(listeners, speakers, joined.shape[0])


class CEGCN(SequenceModel):
    """Self-attention on [a user merged with their attention to earlier users; time; position]."""

    def __init__(self, settings: CEGCNSettings, context: Context) -> None:
        super().__init__(settings, context)
        width = settings.width
        self.gc = GC2([enhanced_graph(context)], width, 0.1)
        self.match, self.merge = torch.nn.Linear(width, 2 * width), torch.nn.Linear(2 * width, width)
        self.waits = Waits(context, settings.bins)
        self.positions, self.drop = nn.Positions(context.max_length, TAG), nn.Dropout(settings.dropout)
        self.block = nn.SelfAttention(width + 2 * TAG, settings.heads, 0.1, settings.head_width)
        self.output = nn.Output(width + 2 * TAG, context.class_counts)

    def graph_states(self) -> tuple[Tensor, ...]:
        return (self.gc.spread(),)

    def attend_earlier(self, batch: Batch, x: Tensor) -> Tensor:
        """a_i = Σ over j < i of α_ij x_j. A query is asked one position early, and its answer moved back."""
        queries, keys = self.match(x).tanh().chunk(2, 1)
        answers = ops.causal_attention(torch.stack([queries.roll(-1, 0), keys, x], 1)[:, :, None], batch)
        return earlier(batch, answers[:, 0])

    def encode(self, batch: Batch) -> Tensor:
        x = self.gc(self.states()[0], batch.cascades.users)
        merged = self.merge(torch.cat([x, self.attend_earlier(batch, x)], 1)).tanh()
        x = torch.cat([merged, self.waits.of(batch), self.positions(batch.position)], 1)
        return self.drop(self.block(batch, self.drop(x)))
