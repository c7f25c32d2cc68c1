"""MINDS (Jiao et al., AAAI 2024): the next user and the final size, from shared and private states."""

import torch
from torch import Tensor
from torch.nn.functional import linear, normalize

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import glorot, table, training_numbers
from dmhant.models.baselines.recent_settings import MINDSSettings
from dmhant.nn.hypergraph import Slice
from dmhant.ops.recurrent import lstm


def perceptron(width: int) -> torch.nn.Sequential:
    """A head's two hidden layers, 2d → 4d → 4d."""
    layer, relu = torch.nn.Linear, torch.nn.ReLU()
    return torch.nn.Sequential(layer(2 * width, 4 * width), relu, layer(4 * width, 4 * width), relu)


def overlap(a: Tensor, b: Tensor) -> Tensor:
    """‖AᵀB‖² / n², for (n, d) states that are centred and then scaled to length 1."""
    a, b = (normalize(x - x.mean(0)) for x in (a, b))
    return (a.T @ b / len(a)).square().sum()


class SequentialHypergraphs(torch.nn.Module):
    """Xᵗ = ReLU(mean over hyperedges of the mean of their users' E W + b), and 0 for users outside slice t.

    A user's vector is Gate(… Gate(Gate(X¹, X²), X³) …, Xᵀ).
    """

    def __init__(self, settings: MINDSSettings, context: Context) -> None:
        super().__init__()
        width = settings.width
        self.hypergraph = nn.SlicedHypergraph(context.cascades, context.n_users, settings.slices)
        self.embedding, self.transform = table(context.n_users, width), glorot(width, width)
        self.gate, self.drop = nn.GatedFusion(width), nn.Dropout(settings.dropout)

    def convolve(self) -> Tensor:
        """A row of zeros, then Xᵗ of each slice's members in turn."""
        rows = [self.embedding.new_zeros(1, self.embedding.shape[1])]
        parts = [part for part in self.hypergraph.slices if isinstance(part, Slice)]
        nodes = self.embedding.index_select(0, torch.cat([part.users for part in parts]))
        for part, x in zip(parts, nodes.split([len(part.users) for part in parts]), strict=True):
            rows.append(ops.aggregate(part.to_members, self.transform(ops.aggregate(part.to_edges, x))))
        return self.drop(torch.cat(rows).relu())

    def forward(self, convolved: Tensor, users: Tensor) -> Tensor:
        versions = self.hypergraph.versions[:, users]
        rows = torch.where(versions[1:] > versions[:-1], versions[1:] - len(self.embedding) + 1, 0)
        state, *later = nn.lookup(convolved, rows.flatten()).unflatten(0, rows.shape)
        for x in later:
            state = self.gate(state, x)
        return state


class MINDS(SequenceModel):
    """Each head reads the shared LSTM and its own: the social one for users, the cascade one for size."""

    settings: MINDSSettings

    def __init__(self, settings: MINDSSettings, context: Context) -> None:
        super().__init__(settings, context)
        width = settings.width
        self.hypergraphs = SequentialHypergraphs(settings, context)
        self.friends, self.embedding = nn.Graph.averaging(context.friends), table(context.n_users, width)
        self.sage, self.drop = glorot(2 * width, width), nn.Dropout(settings.dropout)
        self.social_lstm, self.cascade_lstm = torch.nn.LSTM(width, width), torch.nn.LSTM(width, width)
        self.shared_lstm, self.discriminator = torch.nn.LSTM(2 * width, width), torch.nn.Linear(width, 2)
        self.user_head, self.output = perceptron(width), nn.Output(4 * width, context.class_counts)
        self.size_head = perceptron(width).append(torch.nn.Linear(4 * width, 1))

    def graph_states(self) -> tuple[Tensor, ...]:
        """GraphSAGE's ReLU(W [e; the mean of the friends' e] + b), and the hypergraphs' convolutions."""
        both = torch.cat([self.embedding, ops.aggregate(self.friends, self.embedding)], 1)
        return self.drop(self.sage(both).relu()), self.hypergraphs.convolve()

    def read(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """(P, d) each: the users' vectors from the hypergraphs, and the social and the shared states."""
        (friendly, convolved), offsets = self.states(), batch.cascades.offsets
        x, y = self.hypergraphs(convolved, batch.users), nn.lookup(friendly, batch.users)
        return x, lstm(self.social_lstm, y, offsets), lstm(self.shared_lstm, torch.cat([x, y], 1), offsets)

    def encode(self, batch: Batch) -> Tensor:
        return self.user_head(torch.cat(self.read(batch)[1:], 1))

    def size_loss(self, batch: Batch, cascade: Tensor, shared: Tensor) -> Tensor:
        """The mean absolute error of the log size. A record that stops early only bounds the size below."""
        known = self.context.cascades
        number = training_numbers(self.context, batch.cascades)[batch.cascades.owner[batch.host_rows]]
        sizes, censored = (
            torch.as_tensor(a[number], device=shared.device) for a in (known.lengths, known.censored)
        )
        shortfall = sizes.log() - self.size_head(torch.cat([cascade, shared], 1))[:, 0]
        return torch.where(censored, shortfall.relu(), shortfall.abs()).mean()

    def adversarial_loss(self, social: Tensor, cascade: Tensor, shared: Tensor) -> Tensor:
        """The discriminator learns to tell the two private states apart, and the shared one to confuse it."""
        judge = self.discriminator
        told = sum(
            judge(x.detach()).log_softmax(1)[:, task].mean() for task, x in enumerate([social, cascade])
        )
        guesses = linear(shared, judge.weight.detach(), judge.bias.detach()).log_softmax(1)
        return -told - guesses.sum(1).mean()

    def loss(self, batch: Batch) -> Tensor:
        (x, social, shared), settings = self.read(batch), self.settings
        cascade = lstm(self.cascade_lstm, x, batch.cascades.offsets)
        social, cascade, shared = (h.index_select(0, batch.rows) for h in (social, cascade, shared))
        return (
            (1 - settings.size_weight)
            * self.output.loss(self.user_head(torch.cat([social, shared], 1)), batch)
            + settings.size_weight * self.size_loss(batch, cascade, shared)
            + settings.adversarial_weight * self.adversarial_loss(social, cascade, shared)
            + settings.orthogonality_weight * (overlap(social, shared) + overlap(cascade, shared))
        )
