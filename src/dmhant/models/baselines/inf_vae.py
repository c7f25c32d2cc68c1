"""Inf-VAE (Sankar et al., WSDM 2020): a variational graph autoencoder tied to co-attention."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import CoAttention, linked, prefix_means, prefix_sums, squares, table
from dmhant.models.baselines.settings import InfVAESettings

PAIRS = 8192  # Edges, and as many other pairs, that stand for all N² pairs in one update.
EDGE_WEIGHT = 100


class GraphVAE(torch.nn.Module):
    """Graph convolutions of widths 4d, 2d and d, then for μ and log ς². An edge has the logit z_uᵀz_v."""

    def __init__(self, context: Context, width: int) -> None:
        super().__init__()
        self.friends, self.graph = context.friends, nn.Graph.normalised(context.friends)
        self.edges = np.stack(context.friends.nonzero())
        # The input is the identity.
        self.first = torch.nn.init.xavier_uniform_(table(context.n_users, 4 * width))
        sizes = pairwise((4 * width, 2 * width, width, 2 * width))
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*size, bias=False) for size in sizes)
        self.drop = nn.Dropout(0.2)

    def forward(self) -> tuple[Tensor, Tensor]:
        x = ops.aggregate(self.graph, self.first)
        for layer in self.layers:
            x = ops.aggregate(self.graph, layer(self.drop(x.relu())))
        mean, log_variance = x.chunk(2, 1)
        return mean, log_variance

    def loss(self, mean: Tensor, log_variance: Tensor) -> Tensor:
        rng, n_users, n_edges = np.random.default_rng(ops.draw_seed()), len(mean), self.edges.shape[1]
        edges, pairs = (
            self.edges[:, rng.integers(n_edges, size=PAIRS)],
            rng.integers(n_users, size=(2, PAIRS)),
        )
        z = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        left, right = (
            z.index_select(0, ends) for ends in torch.as_tensor(np.hstack([edges, pairs]), device=z.device)
        )
        present, absent = (left * right).sum(1).chunk(2)
        strangers = z.new_tensor(~linked(self.friends, *pairs))
        total = (
            EDGE_WEIGHT * n_edges * softplus(-present).mean()
            + n_users**2 * (softplus(absent) * strangers).mean()
        )
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        # The evidence lower bound, per pair of users.
        weight = n_users**2 + (EDGE_WEIGHT - 1) * n_edges
        return (total + n_users * divergence) / weight + 1e-4 / 2 * squares(self.parameters())


class InfVAE(SequenceModel):
    """c = Σ α_j x_j and y_v = cᵀr_v; senders s and receivers r are pulled towards the social means μ.

    Each epoch's first step also updates the autoencoder; the other steps hold μ fixed.
    """

    def __init__(self, settings: InfVAESettings, context: Context) -> None:
        super().__init__(settings, context)
        self.social = GraphVAE(context, settings.width) if context.edges.size else None
        self.attention = CoAttention(context, settings.width, settings.spread, settings.dropout)
        self.output = nn.Output(settings.width, context.class_counts)  # Its weights are the receivers.
        if settings.targets == "later":  # Logits of single users, so start near their base rates.
            self.output.bias.data += np.log(context.cascades.lengths.mean() / context.n_classes)
        self.mean: Tensor | None = None  # μ, which the first step of each epoch sets.

    def begin_epoch(self, epoch: int) -> None:
        self.mean = None
        if epoch == 1 and self.social:
            optimiser = torch.optim.Adam(self.social.parameters(), 0.01, fused=True)
            for _ in range(self.settings.pretraining):
                self.social.loss(*self.social()).backward()
                torch.nn.utils.clip_grad_norm_(self.social.parameters(), 1.0)
                optimiser.step()
                optimiser.zero_grad()

    def encode(self, batch: Batch) -> Tensor:
        return prefix_means(batch, *self.attention(batch))

    def set_loss(self, batch: Batch) -> Tensor:
        """The mean over rows of the summed binary cross-entropy; all later members are positives."""
        hidden, output = self.encode_rows(batch), self.output
        hidden, classes = (
            torch.nn.functional.pad(hidden, (0, 1), value=1),
            torch.cat([output.weight, output.bias], 1),
        )
        own = classes.new_zeros(len(batch.users), classes.shape[1])
        own = own.index_copy(0, batch.rows, classes.index_select(0, batch.targets))
        sums = prefix_sums(batch, own)
        later = (sums.index_select(0, batch.offsets[batch.cascade + 1] - 1) - sums + own).index_select(
            0, batch.rows
        )
        drawn = classes
        if output.negatives:
            drawn = classes.index_select(
                0, torch.randint(len(classes), (output.negatives,), device=own.device)
            )
        return (softplus(hidden @ drawn.T).sum() * len(classes) / len(drawn) - (hidden * later).sum()) / len(
            hidden
        )

    def loss(self, batch: Batch) -> Tensor:
        n_users, settings = self.context.n_users, self.settings
        loss = settings.penalty / 2 * self.attention.form.weight.square().sum()
        if self.social:
            mean = self.mean
            if mean is None:
                mean, log_variance = self.social()
                loss, self.mean = loss + self.social.loss(mean, log_variance), mean.detach()
            senders, receivers = self.attention.sender - mean, self.output.weight[:n_users] - mean
            loss = loss + settings.tie * (senders.square().sum() + 0.01 * receivers.square().sum()) / (
                2 * n_users
            )
        return loss + (self.set_loss(batch) / n_users if settings.targets == "later" else super().loss(batch))
