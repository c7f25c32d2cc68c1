"""A reconstruction of H-Diffu (Feng et al., IEEE TKDE 2023) from its abstract: the equations are ours."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import Model
from dmhant.models.baselines.common import CoAttention, linked, prefix_means
from dmhant.models.baselines.settings import HDiffuSettings
from dmhant.nn.output import PRODUCT_ROWS, blocks

EDGES, STRANGERS = 256, 5  # Drawn for the social loss in each step, and for each of those edges.
REACH = 4.0  # The largest ‖v‖/√K; further out, float32 loses ⟨x, x⟩ = −K.


def lift(v: Tensor, k: Tensor) -> Tensor:
    """(…, d) → (…, d + 1): the exponential map from the origin to the sheet ⟨x, x⟩ = −K."""
    norm = (v.square().sum(-1, keepdim=True) + 1e-12).sqrt()
    angle = (norm / k.sqrt()).clamp(max=REACH)
    return torch.cat([k.sqrt() * angle.cosh(), v * (k.sqrt() * angle.sinh() / norm)], -1)


def dual(x: Tensor) -> Tensor:
    """Negates x₀, so that dual(x) · y = ⟨x, y⟩. A squared distance is −2K − 2⟨x, y⟩."""
    return torch.cat([-x[..., :1], x[..., 1:]], -1)


class HDiffu(Model):
    """Ranks users by distance from the prefix's centroid, in a hyperbolic space of learned curvature.

    Friendships are embedded in a second such space, through the same senders and receivers.
    """

    def __init__(self, settings: HDiffuSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.attention = CoAttention(context, settings.width, 0.1, settings.dropout)
        start = nn.Output(settings.width, context.class_counts)
        self.receiver, self.bias = start.weight, start.bias
        # Of the cascade space and the social one: both start at K = 1.
        self.curvatures = torch.nn.Parameter(torch.full((2,), math.log(math.e - 1)))
        self.edges = np.stack(context.friends.nonzero())

    def k(self, social: bool = False) -> Tensor:
        return torch.nn.functional.softplus(self.curvatures[int(social)])

    def graph_states(self) -> tuple[Tensor, ...]:
        return (lift(self.receiver, self.k()),)

    def centroids(self, batch: Batch) -> Tensor:
        """(R, d + 1) points on the sheet."""
        x, logits = self.attention(batch)
        mean = prefix_means(batch, lift(x, self.k()), logits).index_select(0, batch.rows)
        # A mean of points on the sheet has −⟨c, c⟩ ≥ K; the bound only absorbs rounding.
        return mean * (self.k() / (-(dual(mean) * mean).sum(1, keepdim=True)).maximum(self.k() / 2)).sqrt()

    def social_loss(self) -> Tensor:
        """The cross-entropy of picking a user's friend, by distance, from among a few strangers."""
        rng, k, device = np.random.default_rng(ops.draw_seed()), self.k(social=True), self.bias.device
        users, friends = self.edges[:, rng.integers(self.edges.shape[1], size=EDGES)]
        others = np.column_stack([friends, rng.integers(self.context.n_users, size=(EDGES, STRANGERS))])
        known = linked(self.context.friends, users.repeat(STRANGERS + 1), others.ravel()).reshape(
            others.shape
        )
        known[:, 0] = False
        senders, receivers = (
            lift(torch.nn.functional.embedding(torch.as_tensor(index, device=device), vectors), k)
            for index, vectors in ((users[:, None], self.attention.sender), (others, self.receiver))
        )
        logits = 2 * (dual(senders) * receivers).sum(2)
        return (
            -logits.masked_fill(torch.as_tensor(known, device=device), -torch.inf).log_softmax(1)[:, 0].mean()
        )

    def loss(self, batch: Batch) -> Tensor:
        hidden, bias = 2 * dual(self.centroids(batch)), self.bias.squeeze(1)
        loss = ops.linear_cross_entropy(hidden, self.states()[0], bias, batch.targets, batch.prefixes) / len(
            hidden
        )
        return loss + self.settings.social_weight * self.social_loss() if self.edges.size else loss

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        hidden, bias = 2 * dual(self.centroids(batch)), self.bias[:, 0] + 2 * self.k()
        return (
            torch.addmm(bias, hidden[rows], self.states()[0].T)
            for rows in blocks(len(hidden), len(bias), PRODUCT_ROWS)
        )
