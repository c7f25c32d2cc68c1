"""FOREST (Yang et al., IJCAI 2019): a GRU with structural context, also rewarded for cascades' sizes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch, batch_of, network_view
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import TAG, earlier, table, walk_vectors
from dmhant.models.baselines.settings import FORESTSettings
from dmhant.ops.recurrent import gru

GIVEN = 5  # Users that a simulated cascade starts from.
WINDOW = 3  # Latest users whose surroundings are read.


class Surroundings(torch.nn.Module):
    """s(u): two rounds of means over sampled friends' DeepWalk vectors. Scoring takes the expected means."""

    vectors: Tensor

    def __init__(self, context: Context, width: int) -> None:
        super().__init__()
        self.graph = nn.Graph.averaging(context.friends + sparse.eye_array(context.n_users))
        self.register_buffer("vectors", torch.zeros(context.n_users, width))
        self.first, self.second = torch.nn.Linear(width, width), torch.nn.Linear(width, width)

    def around(self, x: Tensor, users: Tensor, size: int) -> Tensor:
        """The mean of x over each user and `size` − 1 draws from them and their friends."""
        if self.training:
            starts, stops = self.graph.offsets[users, None], self.graph.offsets[users + 1, None]
            edges = starts + torch.randint(2**31, (len(users), size - 1), device=x.device) % (stops - starts)
            others = torch.nn.functional.embedding_bag(self.graph.source[edges], x)
        else:
            others = ops.aggregate(self.graph, x)[users]
        return torch.lerp(others, x.index_select(0, users), 1 / size)

    def inner(self) -> Tensor:
        everyone = torch.arange(len(self.vectors), device=self.vectors.device)
        return self.first(self.around(self.vectors, everyone, 10)).relu_()

    def forward(self, inner: Tensor, users: Tensor) -> Tensor:
        return self.second(self.around(inner, users, 25)).relu_()


class FOREST(SequenceModel):
    """Logits from [h_i; the mean of s over the last three users], with a REINFORCE term for the final size.

    To simulate sizes it learns the end of a cascade wherever that is known, even if the end is not scored.
    """

    def __init__(self, settings: FORESTSettings, context: Context) -> None:
        super().__init__(settings, context)
        width = settings.width
        self.ending = context
        if not context.end_symbol and context.split != "time" and settings.size_weight:
            self.ending = replace(context, end_symbol=True, repeat_last=False)
        self.embedding, self.positions = table(context.n_users, width), nn.Positions(context.max_length, TAG)
        self.cell, self.drop = torch.nn.GRUCell(width + TAG, width), nn.Dropout(settings.dropout)
        self.surroundings = Surroundings(context, width) if context.edges.size else None
        self.output = nn.Output(width * (2 if self.surroundings else 1), self.ending.class_counts)
        self.reinforced = False

    def begin_epoch(self, epoch: int) -> None:
        if epoch == 1 and self.surroundings:
            self.surroundings.vectors.copy_(walk_vectors(self.context, self.settings.width))
        # Where a repeated user announces the end, a simulation, which repeats no one, could never end.
        can_end = self.ending.end_symbol and not self.ending.repeat_last
        self.reinforced = can_end and epoch >= self.settings.size_from and self.settings.size_weight > 0

    def graph_states(self) -> tuple[Tensor, ...]:
        return (self.surroundings.inner(),) if self.surroundings else ()

    def inputs(self, users: Tensor, position: Tensor) -> Tensor:
        return torch.cat([self.embedding.index_select(0, users), self.positions(position)], 1)

    def encode(self, batch: Batch) -> Tensor:
        x = self.drop(self.inputs(batch.users, batch.position))
        parts = [gru(self.cell, x, np.arange(len(x)), batch.cascades.offsets)]
        if self.surroundings:
            local = self.surroundings(self.states()[0], batch.users)
            parts.append(torch.stack([earlier(batch, local, steps) for steps in range(WINDOW)]).mean(0))
        return self.drop(torch.cat(parts, 1))

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        return (block[:, : self.context.n_classes] for block in super().scores(batch))

    def loss(self, batch: Batch) -> Tensor:
        if self.ending is self.context and not self.reinforced:
            return super().loss(batch)
        whole, ending = batch.whole, batch_of(batch.whole, self.ending, batch.users.device)
        batch = network_view(ending, self.ending)[0] or ending
        simulable = (whole.lengths > GIVEN) & (whole.lengths <= self.context.max_length)
        loss, long = super().loss(batch), np.flatnonzero(simulable)[: self.settings.simulations]
        if self.reinforced and len(long):
            simulated = self.simulate(whole.take(long, np.full(len(long), GIVEN)))
            reinforce = self.size_loss(simulated, whole.lengths[long])
            loss = loss + self.settings.size_weight * reinforce / len(batch.rows)
        return loss

    @torch.no_grad()
    def simulate(self, starts: Cascades) -> Cascades:
        """Continue prefixes of `GIVEN` users by sampling, until the end symbol or `max_length`."""
        end, device = self.context.n_users, self.embedding.device
        columns = list(torch.as_tensor(starts.users, device=device).view(-1, GIVEN).T)
        states, hidden, recent = self.states(), None, []
        closed = self.embedding.new_zeros(len(starts), end + 1)
        for place in range(self.context.max_length - 1):
            users = columns[place].clamp(max=end - 1)  # A cascade that has ended runs on, unread.
            parts = [hidden := self.cell(self.inputs(users, torch.full_like(users, place)), hidden)]
            closed.scatter_(1, users[:, None], -torch.inf)
            if self.surroundings:
                recent.append(self.surroundings(states[0], users))
                parts.append(torch.stack(recent[-WINDOW:]).sum(0) / WINDOW)
            if place + 1 >= GIVEN:
                masses = (self.output(torch.cat(parts, 1)) + closed).softmax(1).cumsum(1)
                drawn = torch.searchsorted(masses, (1 - torch.rand_like(masses[:, :1])) * masses[:, -1:])[
                    :, 0
                ]
                columns.append(drawn.masked_fill(columns[place] == end, end))
                if (columns[-1] == end).all():
                    break
        grid = torch.stack(columns, 1).cpu().numpy()
        return replace(Cascades.of([row[row < end] for row in grid]), first=np.full(len(grid), GIVEN))

    def size_loss(self, simulated: Cascades, sizes: np.ndarray) -> Tensor:
        """−Σ ρ log p(simulation), with the reward ρ = −(ln simulated size − ln true size)²."""
        batch = batch_of(simulated, self.ending, self.embedding.device)
        logits = batch.prefixes.mask(self.output(self.encode_rows(batch)))
        rewards = logits.new_tensor(-(np.log(simulated.lengths / sizes) ** 2))
        surprise = torch.nn.functional.cross_entropy(logits, batch.targets, reduction="none")
        return surprise @ rewards[batch.cascade[batch.rows]]
