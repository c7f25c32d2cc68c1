"""GODEN (Wang, Zhou and Hu, ACM MM 2024): users' states follow an ODE on a graph whose weights follow them.

The graphs' n nodes are the N users, then the training cascades.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import layer_norm, normalize, silu
from torch.utils.checkpoint import checkpoint

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import TAG, Waits, counted, glorot, memberships, reposts, sinusoids, table
from dmhant.models.baselines.recent_settings import GODENSettings

Slope = Callable[[Tensor], Tensor]


def euler(slope: Slope, x: Tensor, step: float) -> Tensor:
    return x + step * slope(x)


def rk4(slope: Slope, x: Tensor, step: float) -> Tensor:
    """Each slope is formed again in the backward pass: the published forty would not fit in memory."""
    first = checkpoint(slope, x, use_reentrant=False)
    second = checkpoint(slope, x + step / 2 * first, use_reentrant=False)
    third = checkpoint(slope, x + step / 2 * second, use_reentrant=False)
    fourth = checkpoint(slope, x + step * third, use_reentrant=False)
    return x + step / 6 * (first + 2 * (second + third) + fourth)


class Dynamics(torch.nn.Module):
    """dX/dt = σ(α)/2 ⊙ (GC(LN(X)) − LN(X)) + X W diag(d) Wᵀ − 2X, with α per node and d within [0, 1].

    In GC, the edge from s to t weighs σ(MLP([x_s; x_t])) before the symmetric normalisation.
    """

    def __init__(self, adjacency: sparse.csr_array, width: int, dropout: float) -> None:
        super().__init__()
        nodes, linear, self.graph = adjacency.shape[0], torch.nn.Linear, nn.Graph(adjacency)
        # The MLP's first layer acts on nodes: row 2v of its result is v as a source, the next as a target.
        ends = np.stack([2 * self.graph.source.numpy(), 2 * self.graph.target.numpy() + 1], 1).ravel()
        pairs = np.ones(len(ends)), ends, np.arange(0, len(ends) + 1, 2)
        self.ends = nn.Graph(sparse.csr_array(pairs, shape=(len(ends) // 2, 2 * nodes)))
        self.as_ends = linear(width, 2 * width)
        self.weigh = torch.nn.Sequential(
            torch.nn.SiLU(), linear(width, width // 2), torch.nn.SiLU(), linear(width // 2, 1)
        )
        self.convolve, self.drop, self.drop_own = glorot(width, width), nn.Dropout(dropout), nn.Dropout(0.1)
        self.alpha = torch.nn.Parameter(torch.full((nodes, 1), 0.8))
        self.basis, self.gains = torch.nn.Parameter(torch.eye(width)), torch.nn.Parameter(torch.ones(width))

    def edge_weights(self, x: Tensor) -> Tensor:
        """(F,): an edge that occurs several times counts as often."""
        pairs = ops.aggregate(self.ends, self.as_ends(x).view(-1, x.shape[1]))
        return self.graph.weight * self.weigh(pairs)[:, 0].sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        weights, normed = self.edge_weights(x), layer_norm(x, x.shape[1:])
        scale = x.new_ones(len(x)).index_add(0, self.graph.target, weights).rsqrt()[:, None]
        sent = scale * normed
        heard = self.drop(self.convolve(scale * (sent + ops.aggregate(self.graph, sent, weights))))
        bounded = self.gains.clamp(0, 1)  # It passes no gradient at a bound, where the gains start.
        gains = self.gains.where(self.gains == bounded, bounded)
        own = self.drop_own(x @ (self.basis * gains @ self.basis.T))
        return self.alpha.sigmoid() / 2 * (heard - normed) + own - 2 * x


class Encoder(torch.nn.Module):
    """A self-gate and two graph convolutions, d → 2d → d, of which the first gives vectors of length 1."""

    def __init__(self, adjacency: sparse.csr_array, width: int, dropout: float) -> None:
        super().__init__()
        self.graph, self.gate, self.drop = (
            nn.Graph.normalised(adjacency),
            nn.SelfGate(width),
            nn.Dropout(dropout),
        )
        self.first, self.second = glorot(width, 2 * width), glorot(2 * width, width)

    def widen(self, embedding: Tensor) -> Tensor:
        return self.drop(normalize(self.first(ops.aggregate(self.graph, self.gate(embedding)))))

    def narrow(self, x: Tensor) -> Tensor:
        return ops.aggregate(self.graph, x @ self.second.weight.T) + self.second.bias


class GODEN(SequenceModel):
    """A transformer reads [a user merged with their attention to the prefix; time; position]."""

    settings: GODENSettings

    def __init__(self, settings: GODENSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, nodes = settings.width, context.n_users + len(context.cascades)
        # A user hears their cascades and successors; in the static graph, also those whom they follow.
        diffusion = memberships(context) + counted(*reposts(context.cascades), nodes)
        self.embedding = table(nodes, width)
        self.static = Encoder(
            diffusion + counted(context.edges[0], context.edges[1], nodes), width, settings.dropout
        )
        self.dynamic = Encoder(diffusion, width, settings.dropout)
        self.dynamics = Dynamics(diffusion, 2 * width, settings.ode_dropout)
        self.over_time, self.over_graphs = nn.ChannelAttention(width), nn.ChannelAttention(width)
        self.match = torch.nn.Linear(width, 2 * width)
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(width) for _ in range(2))
        self.waits, self.drop = Waits(context, settings.bins), nn.Dropout(settings.dropout)
        self.block = nn.SelfAttention(width + 2 * TAG, settings.heads, 0.1, settings.head_width)
        self.output = nn.Output(width + 2 * TAG, context.class_counts)

    def trajectory(self) -> list[Tensor]:
        """The ODE's (n, 2d) states after each of the solver's steps from time 0 to 1."""
        solver, steps = {"euler": euler, "rk4": rk4}[self.settings.solver], self.settings.steps
        states = [self.dynamic.widen(self.embedding)]
        for _ in range(steps):
            states.append(solver(self.dynamics, states[-1], 1 / steps))
        return states[1:]

    def graph_states(self) -> tuple[Tensor, ...]:
        dynamic = self.over_time(*(self.dynamic.narrow(silu(x)) for x in self.trajectory()))
        return (self.over_graphs(self.static.narrow(self.static.widen(self.embedding)), dynamic),)

    def attend(self, batch: Batch, x: Tensor) -> Tensor:
        """LN(x + LN(x + a)), where a attends over the prefix with queries and keys tanh(W x + b)."""
        qkv = torch.cat([self.match(x).tanh(), x], 1).view(len(x), 3, 1, -1)
        return self.norms[1](x + self.norms[0](x + ops.causal_attention(qkv, batch)[:, 0]))

    def encode(self, batch: Batch) -> Tensor:
        users = self.drop(self.attend(batch, self.drop(nn.lookup(self.states()[0], batch.users))))
        x = torch.cat([users, self.waits.of(batch), self.drop(sinusoids(batch.position, TAG))], 1)
        return self.drop(self.block(batch, x))
