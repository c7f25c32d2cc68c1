"""SIEVE (AAAI 2026): graph convolution on snapshots of who joined what, with uncertain nodes weighed down.

Each snapshot's n nodes are the N users, then the training cascades.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import attend_over_time, glorot, memberships, sinusoids, table
from dmhant.models.baselines.recent_settings import SIEVESettings
from dmhant.nn.output import blocks
from dmhant.ops.contrast import info_nce

SAMPLE = 1024  # Nodes that stand for all users, or for all cascades, in a contrast


def sample_of(x: Tensor) -> Tensor:
    return torch.randperm(len(x), device=x.device)[:SAMPLE]


def perturbed(x: Tensor, noise: float) -> Tensor:
    """Each row moved by `noise` in a random direction."""
    return x + noise * normalize(torch.randn_like(x))


def surprises(x: Tensor, y: Tensor, temperature: float) -> Tensor:
    """(n,) −log softmax_j(cos(x_i, y_j) / τ) at j = i. A sample of the other j stands for all of them."""
    x, y, drawn = normalize(x) / temperature, normalize(y), sample_of(y)
    own, rivals, nodes = (x * y).sum(1), y[drawn], torch.arange(len(x), device=x.device)
    others = torch.cat(
        [
            (x[rows] @ rivals.T).masked_fill(nodes[rows, None] == drawn, -torch.inf).logsumexp(1)
            for rows in blocks(len(x), len(drawn))
        ]
    )
    return torch.logaddexp(own, others + math.log(len(x) / len(drawn))) - own


class SIEVE(SequenceModel):
    """An event attends over its user's states in the snapshots before its time; a transformer reads those."""

    settings: SIEVESettings
    uncertainty: Tensor

    def __init__(self, settings: SIEVESettings, context: Context) -> None:
        super().__init__(settings, context)
        width, self.time = settings.width, nn.TimeSlices(context.cascades, settings.slices)
        self.sizes = [context.n_users, len(context.cascades)]
        nodes, slice_of = sum(self.sizes), self.time.of_events(context.cascades)
        # Snapshot k has the events of the slices before k.
        seen = (memberships(context, np.flatnonzero(slice_of < k)) for k in range(len(self.time) + 1))
        self.snapshots = torch.nn.ModuleList(nn.Graph.normalised(joined + joined.T) for joined in seen)
        self.embedding, self.drop = table(nodes, width), nn.Dropout(settings.dropout)
        self.thresholds = torch.nn.Parameter(torch.full((nodes,), 0.5))
        self.register_buffer("uncertainty", torch.zeros(nodes))
        self.hidden, self.last = glorot(width, width), glorot(width, width)
        self.moments = table(len(self.time) + 1, width)
        self.block = nn.SelfAttention(width, settings.heads, settings.dropout, settings.head_width, 4 * width)
        self.output = nn.Output(width, context.class_counts)

    @torch.no_grad()
    def begin_epoch(self, epoch: int) -> None:
        """A node's uncertainty is the contrastive loss between its embedding and a perturbed copy."""
        temperature = self.settings.temperature
        for x, out in zip(self.embedding.split(self.sizes), self.uncertainty.split(self.sizes), strict=True):
            y = perturbed(x, self.settings.noise)
            out.copy_((surprises(x, y, temperature) + surprises(y, x, temperature)) / 2)

    def edge_weights(self, graph: nn.Graph) -> Tensor:
        """Â times γ σ(m), or β if m < 0. m is exp(−the sender's uncertainty) − the receiver's threshold."""
        confidence = (-self.uncertainty).exp().index_select(0, graph.source)
        margin = confidence - self.thresholds.index_select(0, graph.target)
        gain = 2 * (-self.uncertainty.median()).exp()
        return graph.weight * torch.where(
            margin >= 0, gain * margin.sigmoid(), self.settings.unreliable_weight
        )

    def convolve(self, graph: nn.Graph, x: Tensor) -> Tensor:
        weights = self.edge_weights(graph)
        for layer in [self.hidden] * (self.settings.layers - 1) + [self.last]:
            x = layer(self.drop(ops.aggregate(graph, x, weights)).relu_())
        return ops.aggregate(graph, x, weights)

    def graph_states(self) -> tuple[Tensor, ...]:
        """Each snapshot's (n, d) states, and in training their contrastive loss.

        One snapshot at a time stays in the processor's cache, which all of them as one graph would not.
        """
        x = self.hidden(self.embedding)
        states = tuple(self.convolve(cast(nn.Graph, graph), x) for graph in self.snapshots)
        return (*states, self.contrast(reduce(torch.add, states) / len(states))) if self.training else states

    def contrast(self, mean: Tensor) -> Tensor:
        """Users, and cascades, should each know their own perturbed state among the others'."""
        total, settings = mean.new_zeros(()), self.settings
        for states in mean.split(self.sizes):
            x = states.index_select(0, sample_of(states))
            own = torch.arange(len(x), device=x.device)
            total = total + info_nce(x, perturbed(x.detach(), settings.noise), own, settings.temperature)
        return total

    def read(self, batch: Batch, states: Sequence[Tensor]) -> Tensor:
        x = torch.stack([nn.lookup(snapshot, batch.users) for snapshot in states], 1)
        x = attend_over_time(x, self.moments, self.time(batch.times, batch.position))
        return self.block(batch, x * x.shape[1] ** 0.5 + sinusoids(batch.position, x.shape[1]))

    def encode(self, batch: Batch) -> Tensor:
        return self.read(batch, self.states())

    def loss(self, batch: Batch) -> Tensor:
        *states, contrast = self.states()
        hidden = self.read(batch, states).index_select(0, batch.rows)
        return self.output.loss(hidden, batch) + self.settings.contrast_weight * contrast
