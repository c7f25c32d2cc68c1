"""Topo-LSTM (Wang et al., ICDM 2017): an LSTM whose cells are wired like the cascade's diffusion graph."""

import numpy as np
import torch
from torch import Tensor

from dmhant import nn
from dmhant.data.batches import Batch
from dmhant.data.cascades import offsets_of
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import linked, ordered_pairs, prefix_means, squares, table
from dmhant.models.baselines.settings import TopoLSTMSettings
from dmhant.ops.recurrent import Steps
from dmhant.ops.state_table import StateTable


class TopoLSTM(SequenceModel):
    """Each user's cell reads the mean state of their active friends, and that of all other active users.

    Each group has its own forget gate. A prefix is the mean of its users' states.
    """

    def __init__(self, settings: TopoLSTMSettings, context: Context) -> None:
        super().__init__(settings, context)
        width = settings.width
        self.embedding, self.drop = table(context.n_users, width), nn.Dropout(settings.dropout)
        # Five parts: the input gate, the two forget gates, the output gate and the candidate.
        self.inputs = torch.nn.Linear(width, 5 * width)
        self.recurrent = torch.nn.Parameter(torch.empty(2 * width, 5 * width))
        with torch.no_grad():
            for part in (*self.inputs.weight.split(width), *self.recurrent.split(width, 1)):
                part.copy_(torch.nn.init.orthogonal_(torch.empty(part.shape)))
        self.output = nn.Output(width, context.class_counts)

    def cell(self, inputs: Tensor, groups: Tensor) -> Tensor:
        """(n, 5d) inputs and the (n, 2, 2d) means [h; c] of friends and of others → (n, 2d) [h; c]."""
        hidden, cells = groups.chunk(2, 2)
        gates, candidate = torch.addmm(inputs, hidden.flatten(1), self.recurrent).split(4 * cells.shape[2], 1)
        keep, out = gates.sigmoid().unflatten(1, (4, -1)).split(3, 1)
        cell = (keep * torch.cat([candidate.tanh()[:, None], cells], 1)).sum(1)
        return torch.cat([out.squeeze(1) * cell.tanh(), cell], 1)

    def encode(self, batch: Batch) -> Tensor:
        cascades, device = batch.cascades, batch.users.device
        steps, (parent, child) = Steps(cascades.lengths, device), ordered_pairs(cascades)
        friendly = linked(self.context.friends, cascades.users[parent], cascades.users[child])
        order = np.argsort(steps.rank[child[friendly]], kind="stable")
        parent, child = parent[friendly][order], child[friendly][order]
        step, n_friends = cascades.position[child], np.bincount(child, minlength=len(cascades.users))
        per_step = np.bincount(step, minlength=len(steps.sizes)).tolist()
        parents, children = (
            torch.as_tensor(index, device=device).split(per_step)
            for index in (steps.rank[parent], steps.rank[child] - offsets_of(np.array(steps.sizes))[step])
        )
        sizes = np.maximum(np.stack([n_friends, cascades.position - n_friends], 1), 1)
        shares = steps.split(self.embedding.new_tensor(1 / sizes[..., None]))

        inputs = steps.split(self.inputs(self.drop(self.embedding.index_select(0, batch.users))))
        total = self.cell(inputs[0], inputs[0].new_zeros(len(cascades), 2, len(self.recurrent)))
        states = StateTable(total, len(batch.users))
        for t in range(1, len(inputs)):
            total = total[: len(inputs[t])]
            friends = torch.zeros_like(total).index_add_(0, children[t], states.read(parents[t]))
            state = self.cell(inputs[t], torch.stack([friends, total - friends], 1) * shares[t])
            states.append(state)
            total = total + state
        return self.drop(prefix_means(batch, steps.restore(states.table()[:, : self.settings.width])))

    def loss(self, batch: Batch) -> Tensor:
        penalised = (weight for weight in self.parameters() if weight is not self.embedding)
        return super().loss(batch) + self.settings.penalty * squares(penalised)
