"""DisenIDP (Cheng et al., CIKM 2023): self-supervised, disentangled vectors of users and of cascades."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import logsigmoid
from torch.nn.utils.parametrizations import weight_norm

from dmhant import nn, ops
from dmhant.data.batches import Batch, query_batch
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.models.baselines.common import TiedModel, counted, earlier, ordered_pairs, table
from dmhant.models.baselines.recent_settings import DisenIDPSettings
from dmhant.nn.attention import project_apart
from dmhant.ops.recurrent import gru, lstm

KERNEL = 5  # Events that a convolution reads


def incidences(context: Context, window: int) -> list[sparse.csr_array]:
    """(hyperedges, C) twice: each cascade, and for each user all who ever shared a window with them."""
    cascades, size = context.cascades, context.n_classes
    users = cascades.users
    whole = sparse.csr_array((np.ones(len(users)), (cascades.owner, users)), (len(cascades), size))
    first, second = ordered_pairs(cascades, window - 1)
    near = counted(users[first], users[second], size)
    return [whole, (near + near.T + counted(users, users, size)).sign()]


def ranking_loss(*scores: Tensor) -> Tensor:
    """−Σ log σ(s − s′) over each score s and the next, s′, which should be lower."""
    return -logsigmoid(-torch.stack(scores).diff(dim=0)).sum()


def shuffled(x: Tensor, dim: int = 0) -> Tensor:
    return x.index_select(dim, torch.randperm(x.shape[dim], device=x.device))


class Channel(torch.nn.Module):
    """One hypergraph's view of the users: Σ over layers l of Pˡ g(E), each term but the first of length 1.

    P takes the mean over each hyperedge's users, then over each user's hyperedges; g is a self-gate.
    """

    def __init__(self, incidence: sparse.csr_array, settings: DisenIDPSettings) -> None:
        super().__init__()
        self.to_edges, self.to_users = nn.Graph.averaging(incidence), nn.Graph.averaging(incidence.T)
        self.gate, self.loss_gate = nn.SelfGate(settings.width), nn.SelfGate(settings.width)
        self.layers, self.messages = settings.layers, nn.DropMessage(settings.dropout)

    def forward(self, embedding: Tensor) -> Tensor:
        total = x = self.gate(embedding)
        for _ in range(self.layers):
            x = self.messages(self.to_users, ops.aggregate(self.to_edges, x))
            total = total + x * (x.square().sum(1, keepdim=True) + 1e-12).rsqrt()
        return total

    def loss(self, users: Tensor) -> Tensor:
        """A user should agree with their surroundings, and those with the graph, more than shuffled ones."""
        users = self.loss_gate(users)
        around = ops.aggregate(self.to_users, ops.aggregate(self.to_edges, users))
        whole, scrambled = around.mean(0), shuffled(shuffled(around), dim=1)
        pairs = (users, around), (shuffled(users), around), (users, scrambled)
        local = ranking_loss(*((a * b).sum(1) for a, b in pairs))
        return local + ranking_loss(around @ whole, scrambled @ whole)


class Attention(torch.nn.Module):
    """LN(X + softmax(Q Wᵠ (X Wᴷ)ᵀ / √w) X Wⱽ), over each prefix. Several heads are merged by a matrix."""

    def __init__(self, width: int, dropout: float, heads: int = 1, head_width: int | None = None) -> None:
        super().__init__()
        inner = heads * (head_width or width)
        self.heads, self.qkv = heads, torch.nn.Linear(width, 3 * inner, bias=False)
        self.merge = torch.nn.Linear(inner, width, bias=False) if head_width else torch.nn.Identity()
        self.norm, self.drop = torch.nn.LayerNorm(width), nn.Dropout(dropout)

    def forward(self, batch: Batch, queries: Tensor, x: Tensor) -> Tensor:
        qkv = project_apart(self.qkv, queries, x).view(len(x), 3, self.heads, -1)
        return self.norm(x + self.drop(self.merge(ops.causal_attention(qkv, batch).flatten(1))))


class Convolution(torch.nn.Module):
    """ReLU(X + two causal convolutions of X, each with a ReLU)."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(
            weight_norm(torch.nn.Linear(KERNEL * width, width)) for _ in range(2)
        )
        self.drop = nn.Dropout(dropout)

    def forward(self, batch: Batch, x: Tensor) -> Tensor:
        y = x
        for layer in self.layers:
            y = self.drop(layer(torch.cat([earlier(batch, y, back) for back in range(KERNEL)], 1)).relu())
        return (x + y).relu()


class DisenIDP(TiedModel):
    """A transformer reads [user; long-term influence; short-term influence]; the users' table scores."""

    settings: DisenIDPSettings

    def __init__(self, settings: DisenIDPSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, dropout = settings.width, settings.dropout
        self.embedding = table(context.n_classes, width, settings.spread)
        self.channels = torch.nn.ModuleList(
            Channel(h, settings) for h in incidences(context, settings.window)
        )
        self.mix = nn.ChannelAttention(width)
        self.gru, self.lstm = torch.nn.GRUCell(width, width), torch.nn.LSTM(width, width)
        self.long_term, self.short_term = Attention(width, dropout), Attention(width, dropout)
        self.merge = torch.nn.Linear(3 * width, width)
        self.block = nn.SelfAttention(
            width, settings.heads, dropout, settings.head_width, activation=torch.nn.GELU
        )
        self.output = nn.Output(0, context.class_counts)
        # Only the self-supervised loss reads these two.
        self.future = Attention(width, dropout, settings.heads, settings.head_width)
        self.recent = Convolution(width, dropout)

    def graph_states(self) -> tuple[Tensor, ...]:
        """The users' table and, in training, its self-supervised loss."""
        users = self.mix(*(channel(self.embedding) for channel in self.channels))
        if not self.training:
            return (users,)
        return users, torch.stack([c.loss(users) for c in self.channels if isinstance(c, Channel)]).sum()

    def influences(self, batch: Batch, x: Tensor) -> tuple[Tensor, Tensor]:
        """(P, d) twice: the root asks of the prefix's users, and a GRU's state of an LSTM's states."""
        roots, offsets = x.index_select(0, batch.offsets[batch.cascade]), batch.cascades.offsets
        queries, states = gru(self.gru, x, np.arange(len(x)), offsets), lstm(self.lstm, x, offsets)
        return self.long_term(batch, roots, x), self.short_term(batch, queries, states)

    def combine(self, batch: Batch, x: Tensor, long: Tensor, short: Tensor) -> Tensor:
        return self.block(batch, self.merge(torch.cat([x, long, short], 1)))

    def encode(self, batch: Batch) -> Tensor:
        x = nn.lookup(self.states()[0], batch.users)
        return self.combine(batch, x, *self.influences(batch, x))

    def futures(self, batch: Batch, users: Tensor) -> Tensor:
        """(R, d): attention over each row's target and all later ones: a prefix of the reversed cascade."""
        lengths = np.unique(batch.cascades.owner[batch.host_rows], return_counts=True)[1]
        targets = batch.host_targets[::-1].copy()
        reverse = query_batch(Cascades.packed(lengths[::-1], targets, np.zeros(len(targets))), users.device)
        x = nn.lookup(users, reverse.users)
        return self.future(reverse, x, x).flip(0)

    def loss(self, batch: Batch) -> Tensor:
        users, user_loss = self.states()
        x = nn.lookup(users, batch.users)
        long, short = self.influences(batch, x)
        hidden, long, short, recent = (
            y.index_select(0, batch.rows)
            for y in (self.combine(batch, x, long, short), long, short, self.recent(batch, x))
        )
        # Long-term influence should agree with the future, and short-term influence with the latest users.
        future = self.futures(batch, users)
        crossed = (long * recent).sum(1), (short * future).sum(1)
        cascade_loss = sum(ranking_loss(own.sum(1), *crossed) for own in (long * future, short * recent))
        extra = self.settings.user_weight * user_loss + self.settings.cascade_weight * cascade_loss
        return self.output.loss(hidden, batch, users) + extra / len(hidden)
