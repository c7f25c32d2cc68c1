"""DeepCas (Li et al., WWW 2017), with a next-user output in place of its regression."""

import math

import numpy as np
import torch
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.cascades import offsets_of
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import linked, ordered_pairs, walk_vectors
from dmhant.models.baselines.settings import DeepCasSettings
from dmhant.ops.recurrent import gru
from dmhant.ops.walks import prefix_walks

GROUP = 10  # Walks that share a weight.


class DeepCas(SequenceModel):
    """A prefix is Σ_k Σ_l ω_k λ_l h_kl; h_kl is a bidirectional GRU's state at place l of walk k."""

    vectors: Tensor

    def __init__(self, settings: DeepCasSettings, context: Context) -> None:
        super().__init__(settings, context)
        width = settings.width
        self.register_buffer("vectors", torch.zeros(context.n_users, width))
        # Adam moves `embedding_rate · change` at that share of the learning rate.
        self.change = torch.nn.Parameter(torch.zeros(context.n_users, width))
        self.cells = torch.nn.ModuleList(torch.nn.GRUCell(width, width) for _ in range(2))
        self.places = torch.nn.Parameter(torch.zeros(settings.walk_length))  # θ
        self.decay = torch.nn.Parameter(torch.zeros(1))  # a
        self.drop, self.output = nn.Dropout(settings.dropout), nn.Output(2 * width, context.class_counts)

    def begin_epoch(self, epoch: int) -> None:
        if epoch == 1:
            vectors = walk_vectors(self.context, self.settings.width)
            self.vectors.copy_(vectors.where(vectors.any(1, keepdim=True), 0.5 * torch.randn_like(vectors)))

    def walks(self, batch: Batch) -> np.ndarray:
        """(R, walks, length) positions, then −1. They are new in each training step, and fixed in scoring."""
        cascades, settings = batch.cascades, self.settings
        weights = 0.01 + linked(self.context.friends, *(cascades.users[at] for at in ordered_pairs(cascades)))
        rest = settings.walks, settings.walk_length, ops.draw_seed() if self.training else 0
        return prefix_walks(cascades.users, cascades.position, weights, batch.host_rows, *rest)

    def weights(self, sizes: Tensor) -> Tensor:
        """(R, groups, length): ω λ for prefixes of these sizes."""
        q = self.decay.sigmoid() ** ((1 + sizes[:, None].log()) / math.log(2))
        groups = torch.arange(math.ceil(self.settings.walks / GROUP), device=q.device)
        return (q * (1 - q) ** groups)[..., None] * self.places.softmax(0)

    def encode_rows(self, batch: Batch) -> Tensor:
        walks, weights = self.walks(batch), self.weights(batch.position[batch.rows] + 1)
        real = walks >= 0
        visited, offsets = walks[real], offsets_of(real.sum(2).ravel())
        slots = np.arange(weights.numel()).reshape(weights.shape)[:, np.arange(walks.shape[1]) // GROUP][real]
        weight = weights.flatten().index_select(0, torch.as_tensor(slots, device=weights.device))
        change = self.settings.embedding_rate * self.change.index_select(0, batch.users)
        x, halves = self.drop(self.vectors[batch.users] + change), []
        ones, steps = np.ones(len(visited), np.float32), np.arange(len(visited))
        directions = (steps, offsets), (steps[::-1], offsets[-1] - offsets[::-1])
        for cell, (order, bounds) in zip(self.cells, directions, strict=True):
            assert isinstance(cell, torch.nn.GRUCell)
            pool = nn.Graph((ones, order.copy(), offsets[:: walks.shape[1]])).to(x.device)
            halves.append(ops.aggregate(pool, gru(cell, x, visited[order], bounds), weight))
        return torch.cat(halves, 1)

    def loss(self, batch: Batch) -> Tensor:
        sizes = [weight.abs().sum() for weight in self.parameters() if weight is not self.change]
        return super().loss(batch) + self.settings.penalty * torch.stack(sizes).sum()
