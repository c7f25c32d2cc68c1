"""PMRCA (He et al., SIGIR 2025), in its authors' causal version: LightGCN with two contrastive losses.

The graph's nodes are the N users, then the training cascades.
"""

import numpy as np
import torch
from scipy import sparse
from scipy.cluster.vq import kmeans, vq
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import memberships, table, training_numbers
from dmhant.models.baselines.recent_settings import PMRCASettings
from dmhant.ops.contrast import info_nce


def clusters(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The centres that k-means finds among the rows of x, at most `count`, and each row's centre."""
    points = x.detach().cpu().numpy()
    centres = kmeans(points, min(count, len(points)), iter=1, thresh=1e-4, rng=ops.draw_seed())[0]
    return torch.as_tensor(centres).to(x), torch.as_tensor(vq(points, centres)[0], device=x.device).long()


class PMRCA(SequenceModel):
    """A user's LightGCN vector asks a transformer's states of the prefix's plain embeddings."""

    settings: PMRCASettings

    def __init__(self, settings: PMRCASettings, context: Context) -> None:
        super().__init__(settings, context)
        width, joined = settings.width, memberships(context)
        adjacency = joined + joined.T
        scale = sparse.diags_array(np.maximum(adjacency.sum(axis=1), 1) ** -0.5)
        self.graph = nn.Graph(scale @ adjacency @ scale)
        self.embedding = table(joined.shape[0], width, settings.spread)
        self.sizes = [context.n_users, len(context.cascades)]
        self.prototypes: list[tuple[Tensor, Tensor]] = []  # Of users and of cascades, found before each epoch
        self.positions = nn.Positions(context.max_length, width)
        self.sequence, self.align = (
            nn.SelfAttention(width, settings.heads, settings.dropout, settings.head_width) for _ in range(2)
        )
        self.output = nn.Output(width, context.class_counts)

    def begin_epoch(self, epoch: int) -> None:
        self.prototypes = [clusters(x, self.settings.prototypes) for x in self.embedding.split(self.sizes)]

    def graph_states(self) -> tuple[Tensor, ...]:
        """The mean of the layers Âˡ E from l = 0 on, and layer 1."""
        layers: list[Tensor] = [self.embedding]
        for _ in range(self.settings.layers):
            layers.append(ops.aggregate(self.graph, layers[-1]))
        return sum(layers[1:], layers[0]) / len(layers), layers[1]

    def read(self, batch: Batch, smoothed: Tensor) -> Tensor:
        intent = self.sequence(batch, self.embedding.index_select(0, batch.users))
        return self.align(
            batch, nn.lookup(smoothed, batch.users) + self.positions(batch.position), source=intent
        )

    def encode(self, batch: Batch) -> Tensor:
        return self.read(batch, self.states()[0])

    def loss(self, batch: Batch) -> Tensor:
        (smoothed, first), settings = self.states(), self.settings
        loss = self.output.loss(self.read(batch, smoothed).index_select(0, batch.rows), batch)
        # Each cascade of the batch is contrasted, and so is its last user.
        anchors = batch.whole.users[batch.whole.offsets[1:] - 1], training_numbers(self.context, batch.whole)
        kinds = zip(
            anchors, self.embedding.split(self.sizes), first.split(self.sizes), self.prototypes, strict=True
        )
        for chosen, own, heard, (centres, centre_of) in kinds:
            nodes = torch.as_tensor(chosen, device=own.device)
            between_layers = info_nce(heard.index_select(0, nodes), own, nodes, settings.temperature)
            to_prototypes = info_nce(
                own.index_select(0, nodes), centres, centre_of[nodes], settings.temperature
            )
            loss = loss + settings.layer_weight * between_layers + settings.prototype_weight * to_prototypes
        return loss
