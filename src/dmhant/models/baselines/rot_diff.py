"""RotDiff (Qiao et al., CIKM 2023): one hyperbolic point per user, rotated into each of their roles.

A point is held by its d spatial coordinates, so a rotation keeps its distance from the origin.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.baselines.common import TiedModel, reposts, table
from dmhant.models.baselines.recent_settings import RotDiffSettings
from dmhant.ops.graph import constants

NEGATIVES = 20  # A pair is held against this many users, estimated by the mean over a shared draw of POOL.
POOL = 64
EDGES, PRETRAINING_EDGES = 1024, 65_536  # Drawn from each graph in a step, and in an update before training
TURN = math.pi / 1000  # The angle between two consecutive positions


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Turn each pair of coordinates of x (n, d) by its angle, (d / 2,), or each row by its own, (n, 1)."""
    pairs = torch.view_as_complex(x.unflatten(1, (-1, 2)))
    return torch.view_as_real(pairs * torch.complex(angles.cos(), angles.sin())).flatten(1)


def height(x: Tensor, curvature: float) -> Tensor:
    """(n, 1): the coordinate x₀ that puts x on the sheet ⟨x, x⟩ = x·x − x₀² = −γ."""
    return (x.square().sum(1, keepdim=True) + curvature).sqrt()


def pair_loss(
    senders: Tensor, receivers: Tensor, curvature: float, biases: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """The mean of −log σ(s(u, v)) − Σ over negatives w of log σ(−s(u, w)).

    s(u, v) is minus the squared Lorentzian distance, 2γ + 2⟨u, v⟩, plus any bias of u and of v.

    Args:
        senders: (n, d).
        receivers: (n + POOL, d): each sender's own, then the negatives.
        biases: (n, 1) and (n + POOL, 1).
    """
    sending, receiving = biases or (senders.new_zeros(len(senders), 1), senders.new_zeros(len(receivers), 1))
    u = [2 * senders, -2 * height(senders, curvature), 2 * curvature + sending, torch.ones_like(sending)]
    v = [receivers, height(receivers, curvature), torch.ones_like(receiving), receiving]
    left, (own, others) = torch.cat(u, 1), torch.cat(v, 1).split([len(senders), POOL])
    return -logsigmoid((left * own).sum(1)).mean() - NEGATIVES * logsigmoid(-left @ others.T).mean()


class View(torch.nn.Module):
    """What belongs to one of the two graphs: its roles, its attention and its linear head.

    Args:
        edges: (2, F) senders and their receivers.
    """

    edges: Tensor

    def __init__(self, edges: np.ndarray, n_classes: int, settings: RotDiffSettings) -> None:
        super().__init__()
        width, self.curvature = settings.width, settings.curvature
        self.sender, self.receiver, self.query, self.key, self.value = (
            torch.nn.Parameter(torch.zeros(width // 2)) for _ in range(5)
        )
        self.sender_bias, self.receiver_bias = (
            torch.nn.Parameter(torch.zeros(n_classes, 1)) for _ in range(2)
        )
        self.scale = torch.nn.Parameter(torch.tensor([width**0.5]))
        self.head, self.drop = table(n_classes, width, 0.01), nn.Dropout(settings.dropout)
        constants(self, edges=edges)

    def receivers(self, embedding: Tensor, users: Tensor) -> tuple[Tensor, Tensor]:
        """These users and a new draw of negatives: their numbers, and their points as receivers."""
        users = torch.cat([users, torch.randint(len(embedding), (POOL,), device=users.device)])
        return users, rotate(embedding.index_select(0, users), self.receiver)

    def graph_loss(self, embedding: Tensor, draws: int) -> Tensor:
        """`pair_loss` on a sample of the edges."""
        senders, users = self.edges[:, torch.randint(self.edges.shape[1], (draws,), device=embedding.device)]
        users, receivers = self.receivers(embedding, users)
        biases = self.sender_bias.index_select(0, senders), self.receiver_bias.index_select(0, users)
        points = rotate(embedding.index_select(0, senders), self.sender)
        return pair_loss(points, receivers, self.curvature, biases)

    def forward(self, batch: Batch, x: Tensor) -> Tensor:
        """(P, d): the Lorentzian centroid of the prefix's values, weighted by softmax(−d²(q, k) / scale)."""
        x0 = height(x, self.curvature)
        q, k, v = (rotate(x, self.sender + role) for role in (self.query, self.key, self.value))
        # The constant 2γ leaves a softmax as it is, and the operation divides by the root of its width.
        q = torch.cat([q, -x0], 1) * (2 * (x.shape[1] + 1) ** 0.5 / self.scale)
        qkv = torch.cat([q, k, x0, v, x0], 1).view(len(x), 3, 1, -1)
        mean, mean0 = ops.causal_attention(qkv, batch)[:, 0].split([x.shape[1], 1], 1)
        # A mean of points on the sheet has −⟨m, m⟩ ≥ γ; the bound only absorbs rounding.
        size = (mean0.square() - mean.square().sum(1, keepdim=True)).clamp(min=self.curvature / 2)
        return self.drop(mean * (self.curvature / size).sqrt())


class RotDiff(TiedModel):
    """A logit is Σ over the two views of a share of −d²(z, receiver) + Wz, where z is the view's centroid."""

    settings: RotDiffSettings

    def __init__(self, settings: RotDiffSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.embedding = table(context.n_classes, settings.width, 0.001)
        self.diffusion = View(np.stack(reposts(context.cascades)), context.n_classes, settings)
        self.social = View(context.edges[::-1], context.n_classes, settings)
        self.output = nn.Output(0, context.class_counts)

    def graphs(self) -> list[tuple[View, float]]:
        """Each view that has edges, with the weight of its loss."""
        views = (self.diffusion, 1.0), (self.social, self.settings.social_weight)
        return [(view, weight) for view, weight in views if view.edges.numel()]

    def begin_epoch(self, epoch: int) -> None:
        if epoch == 1:
            optimiser = torch.optim.Adam(self.parameters(), 0.01)
            for view, weight in self.graphs() * self.settings.pretraining:
                draws = min(view.edges.shape[1], PRETRAINING_EDGES)
                (weight * view.graph_loss(self.embedding, draws)).backward()
                optimiser.step()
                optimiser.zero_grad()

    def graph_states(self) -> tuple[Tensor, ...]:
        """(C, 2d + 1): its product with `encode` is the logit, but for a constant."""
        views = (2 * rotate(self.embedding, v.receiver) + v.head for v in (self.diffusion, self.social))
        # Taking √γ off each height changes all logits of a row alike, and keeps them small for bfloat16.
        heights = height(self.embedding, self.settings.curvature) - self.settings.curvature**0.5
        return (torch.cat([*views, -2 * heights], 1),)

    def encode(self, batch: Batch) -> Tensor:
        x = rotate(self.embedding.index_select(0, batch.users), TURN * batch.position[:, None])
        diffusion, social = self.diffusion(batch, x), self.social(batch, x)
        share, curvature = self.settings.social_share, self.settings.curvature
        heights = height(diffusion, curvature) + share * height(social, curvature)
        return torch.cat([diffusion, share * social, heights], 1)

    def loss(self, batch: Batch) -> Tensor:
        hidden, settings = self.encode_rows(batch), self.settings
        receivers = self.diffusion.receivers(self.embedding, batch.targets)[1]
        return (
            self.output.loss(hidden, batch, self.states()[0])
            + settings.contrast_weight * pair_loss(hidden[:, : settings.width], receivers, settings.curvature)
            + sum(weight * view.graph_loss(self.embedding, EDGES) for view, weight in self.graphs())
        )
