"""CascadeRNN (Alipourfard): a plain recurrent network over the counts of each user's active friends."""

import torch
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import prefix_sums, require_graph, squares
from dmhant.models.baselines.settings import CascadeRNNSettings
from dmhant.ops.recurrent import Steps


class CascadeRNN(SequenceModel):
    """h_i = tanh(R h_{i−1} + P A x_i), x_i marking the prefix. P A x_i is a running sum of rows of A·P."""

    def __init__(self, settings: CascadeRNNSettings, context: Context) -> None:
        super().__init__(settings, context)
        require_graph(context, "cascade-rnn")
        self.friends = nn.Graph(context.friends)
        self.exposure = torch.nn.Parameter(torch.empty(context.n_users, settings.width))  # P, a row per user
        self.recurrent = torch.nn.Parameter(torch.empty(settings.width, settings.width))  # Rᵀ
        self.output = nn.Output(settings.width, context.class_counts)
        for weight in (self.exposure, self.recurrent, self.output.weight):
            torch.nn.init.trunc_normal_(weight, std=0.01, a=-0.02, b=0.02)
        torch.nn.init.zeros_(self.output.bias)

    def graph_states(self) -> tuple[Tensor, ...]:
        """A·P: what each user's joining adds to the input of every later step."""
        return (ops.aggregate(self.friends, self.exposure),)

    def encode(self, batch: Batch) -> Tensor:
        steps = Steps(batch.cascades.lengths, batch.users.device)
        first, *rest = steps.split(prefix_sums(batch, nn.lookup(self.states()[0], batch.users)))
        states = [first.tanh()]
        for inputs in rest:
            states.append(torch.addmm(inputs, states[-1][: len(inputs)], self.recurrent).tanh())
        return steps.restore(torch.cat(states))

    def loss(self, batch: Batch) -> Tensor:
        return super().loss(batch) + self.settings.penalty / 2 * squares(self.parameters())
