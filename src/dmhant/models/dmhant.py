"""DMHANT, the DropMessage hypergraph attention network. docs/model.md maps its equations to the code."""

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, one_hot

from dmhant import nn
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.settings import NetworkSettings
from dmhant.models.starts import slice_lifts, spectral_vectors


def _centred(states: Tensor) -> Tensor:
    states = layer_norm(states, states.shape[1:])
    return states - states.mean(0)


class DMHANT(SequenceModel):
    settings: NetworkSettings

    def __init__(self, settings: NetworkSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, messages = settings.width, nn.DropMessage(settings.drop_rate, settings.drop)
        self.embedding = torch.nn.Parameter(torch.randn(context.n_users, width) * 0.1)
        self.time = nn.TimeSlices(context.cascades, settings.slices)
        if settings.gcn:
            self.friends = nn.Graph.normalised(context.friends)
            self.gcn = nn.GCN(width, settings.gcn_layers, messages)
        if settings.hant:
            self.hypergraph = nn.SlicedHypergraph(context.cascades, context.n_users, settings.slices)
            self.hant = nn.SequentialHANT(
                width, settings.hant_layers, messages, settings.fusion, settings.hant_hidden
            )
        if settings.attention:
            self.positions = nn.Positions(context.max_length, width)
            # Not in the paper: on an absolute clock, a position also says which slice of time it is in.
            periods = len(self.time) if context.clock == "absolute" else 1
            self.periods = torch.nn.Parameter(torch.randn(periods, width) * (0.5 if periods > 1 else 0))
            blocks = (
                nn.SelfAttention(width, settings.heads, settings.dropout)
                for _ in range(bool(settings.gcn) + settings.hant)
            )
            self.attention = torch.nn.ModuleList(blocks)
        if settings.gcn and settings.hant:
            self.fusion = nn.GatedFusion(width, "tanh", settings.fusion)
        self.drop = nn.Dropout(settings.dropout)
        # Not in the paper: on an absolute clock, further columns of W_p give each user a bias for each slice.
        self.slice_biases = len(self.time) if settings.slice_bias and context.clock == "absolute" else 0
        self.output = nn.Output(width + self.slice_biases, context.class_counts)

    @torch.no_grad()
    def begin_epoch(self, epoch: int) -> None:
        """W_p starts from the users' own states, so that at first a prefix favours the users near it."""
        if epoch > 1:
            return
        context, width = self.context, self.settings.width
        weight = self.output.weight[: context.n_users]
        weight.zero_()
        if self.settings.spectral_start:
            self.embedding.mul_(0.3).add_(0.1 * spectral_vectors(context, width).to(weight.device))
            weight[:, :width] += 0.02 * _centred(self.embedding)
        weight[:, :width] += 0.03 * _centred(self.eval().static_states())
        if self.slice_biases:
            weight[:, width:] = slice_lifts(context, self.time.of_events(context.cascades), self.slice_biases)
        self.train()

    @property
    def slices_read(self) -> int:
        """How many slices the latest state that a position may read has absorbed."""
        return len(self.time) - (self.settings.state != "final")

    def static_states(self) -> Tensor:
        return self.gcn(self.friends, self.embedding) if self.settings.gcn else self.embedding

    def graph_states(self) -> tuple[Tensor, ...]:
        """The static states X_F and the table of dynamic ones X_D, unless ablated."""
        static = self.static_states()
        if not self.settings.hant:
            return (static,)
        # A GCN's states are tiny and nearly alike, which leaves attention and the gate nothing to tell apart.
        first = (
            static if self.settings.hant_input == "gcn" else layer_norm(self.embedding, [self.settings.width])
        )
        dynamic = self.hant(self.hypergraph, first, self.slices_read)
        return (static, dynamic) if self.settings.gcn else (dynamic,)

    def encode(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        period = self.time(batch.times, batch.position)
        indices = [batch.users] if self.settings.gcn else []
        if self.settings.hant:
            earliest = self.slices_read if self.settings.state == "final" else 0
            indices.append(self.hypergraph.versions[period.clamp(earliest, self.slices_read), batch.users])
        branches = [
            layer_norm(self.drop(nn.lookup(table, index)), [self.settings.width])
            for table, index in zip(self.states(), indices, strict=True)
        ]
        if self.settings.attention:
            place = self.positions(batch.position) + nn.lookup(
                self.periods, period.clamp(max=len(self.periods) - 1)
            )
            branches = [
                block(batch, x + place, rows) for block, x in zip(self.attention, branches, strict=True)
            ]
        elif rows is not None:
            branches = [x.index_select(0, rows) for x in branches]
        hidden = self.drop(self.fused(*branches) if len(branches) == 2 else branches[0])
        if not self.slice_biases:
            return hidden
        own_slice = (period if rows is None else period[rows]).clamp(max=self.slice_biases - 1)
        return torch.cat([hidden, one_hot(own_slice, self.slice_biases)], dim=1)

    def fused(self, static: Tensor, dynamic: Tensor) -> Tensor:
        if self.training and (rate := self.settings.branch_dropout):
            # Not in the paper: without this the gate soon shuts the hypergraph branch out for good.
            draw = torch.rand(len(static), 1, device=static.device)
            static, dynamic = (
                torch.where(draw < rate / 2, dynamic, static),
                torch.where(draw > 1 - rate / 2, static, dynamic),
            )
        return self.fusion(static, dynamic)

    def encode_rows(self, batch: Batch) -> Tensor:
        return self.encode(batch, batch.rows)
