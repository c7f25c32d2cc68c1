"""DeepWalk (Perozzi et al., KDD 2014) with a softmax classifier on top."""

import torch
from torch import Tensor

from dmhant import nn
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import prefix_means, require_graph, walk_vectors
from dmhant.models.baselines.settings import DeepWalkSettings


class DeepWalk(SequenceModel):
    """A prefix is the mean of its users' frozen skip-gram vectors."""

    vectors: Tensor

    def __init__(self, settings: DeepWalkSettings, context: Context) -> None:
        super().__init__(settings, context)
        require_graph(context, "deep-walk")
        self.register_buffer("vectors", torch.zeros(context.n_users, settings.width))
        self.drop, self.output = nn.Dropout(settings.dropout), nn.Output(settings.width, context.class_counts)

    def begin_epoch(self, epoch: int) -> None:
        if epoch == 1:
            self.vectors.copy_(walk_vectors(self.context, self.settings.width))

    def encode(self, batch: Batch) -> Tensor:
        return self.drop(prefix_means(batch, self.vectors[batch.users]))
