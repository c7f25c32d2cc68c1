"""DMHANT, the DropMessage hypergraph attention network. docs/model.md maps its equations to the code."""

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from dmhant import nn
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.settings import NetworkSettings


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
            self.hant = nn.SequentialHANT(width, settings.hant_layers, messages, settings.fusion)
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
        self.output = nn.Output(width, context.class_counts)

    @torch.no_grad()
    def begin_epoch(self, epoch: int) -> None:
        """W_p starts from the users' static states, so that at first a prefix favours the users near it."""
        if epoch == 1:
            states = layer_norm(self.eval().static_states(), [self.settings.width])
            self.output.weight[: len(states)] = (states - states.mean(0)) * 0.03
            self.train()

    @property
    def slices_read(self) -> int:
        """How many slices the latest state that a position may read has absorbed."""
        return len(self.time) - (self.settings.state != "final")

    def static_states(self) -> Tensor:
        return self.gcn(self.friends, self.embedding) if self.settings.gcn else self.embedding

    def graph_states(self) -> tuple[Tensor, ...]:
        """The static states X_F and the table of dynamic ones X_D that grow from them, unless ablated."""
        static = self.static_states()
        if not self.settings.hant:
            return (static,)
        dynamic = self.hant(self.hypergraph, static, self.slices_read)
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
        return self.drop(self.fused(*branches) if len(branches) == 2 else branches[0])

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
