"""DMHANT, the DropMessage hypergraph attention network. docs/model.md maps its equations to the code."""

import torch
from torch import Tensor

from dmhant import nn
from dmhant.data.batches import Batch
from dmhant.data.splits import Context
from dmhant.models.base import SequenceModel
from dmhant.models.settings import DMHANTSettings


class DMHANT(SequenceModel):
    settings: DMHANTSettings

    def __init__(self, settings: DMHANTSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, messages = settings.width, nn.DropMessage(settings.drop_rate, settings.drop)
        self.embedding = torch.nn.Parameter(torch.randn(context.n_users, width) * settings.spread)
        if settings.gcn:
            self.friends = nn.Graph.normalised(context.friends)
            self.gcn = nn.GCN(width, settings.gcn_layers, messages)
        if settings.hant:
            self.hypergraph = nn.SlicedHypergraph(context.cascades, context.n_users, settings.slices)
            self.hant = nn.SequentialHANT(width, settings.hant_layers, messages, settings.fusion)
        if settings.attention:
            self.positions = nn.Positions(context.max_length, width)
            self.attention = torch.nn.ModuleList(
                nn.SelfAttention(width, settings.heads, settings.dropout)
                for _ in range(settings.gcn + settings.hant)
            )
        if settings.gcn and settings.hant:
            self.fusion = nn.GatedFusion(width, "tanh", settings.fusion)
        self.drop = nn.Dropout(settings.dropout)
        self.output = nn.Output(width, context.class_counts)
        self.x = set(settings.x.split("+"))
        self.when = torch.nn.Embedding(20, width)
        self.when.weight.data *= 0.5
        self.gap = torch.nn.Embedding(2, width)
        if "two" in self.x:
            self.embedding2 = torch.nn.Parameter(torch.randn(context.n_users, width) * settings.spread)
        if "eye" in self.x:
            for m in [*self.gcn.layers, *(l for h in self.hant.layers for l in (h.to_edge, h.to_node))]:
                torch.nn.init.eye_(m.weight)
        if "kaiming" in self.x:
            for m in [*self.gcn.modules(), *self.hant.layers.modules()]:
                if isinstance(m, torch.nn.Linear):
                    torch.nn.init.kaiming_uniform_(m.weight)
        if "tie" in self.x:
            self.output.weight.data.normal_(std=settings.spread)
            del self.embedding
        if "bn" in self.x:
            self.bn = torch.nn.BatchNorm1d(width, momentum=0.5)
        if "wp" in self.x or "wq" in self.x:
            with torch.no_grad():
                s = self.eval().graph_states()[0]
                s = torch.nn.functional.layer_norm(s, s.shape[1:])
                self.output.weight[: context.n_users] = (s - s.mean(0)) * (0.03 if "wp" in self.x else 0.015)
        if "ws" in self.x:
            with torch.no_grad():
                s = nn.DropMessage()(self.friends, nn.DropMessage()(self.friends, self.embedding))
                self.output.weight[: context.n_users] = s / s.std() * 0.03

    @property
    def slices_read(self) -> int:
        """How many slices the latest state that a position may read has absorbed."""
        every = self.settings.state == "final" or (self.settings.late == "latest" and not self.training)
        return len(self.hypergraph) - (not every)

    def graph_states(self) -> tuple[Tensor, ...]:
        """Users' static states X_F and the table of their dynamic states X_D, less any ablated one."""
        states = []
        emb = self.output.weight[: self.context.n_users] if "tie" in self.x else self.embedding
        if self.settings.gcn:
            states.append(self.gcn(self.friends, emb))
            if "bn" in self.x:
                states[0] = self.bn(states[0])
            if "res" in self.x:
                states[0] = states[0] + emb
        if self.settings.hant:
            start = states[0] if "chain" in self.x else self.embedding2 if "two" in self.x else emb
            states.append(self.hant(self.hypergraph, start, self.slices_read))
        return tuple(states)

    def branches(self, batch: Batch) -> list[Tensor]:
        """X′_F and X′_D: each kind of state at the batch's positions, after its self-attention block."""
        rows = [batch.users] if self.settings.gcn else []
        if self.settings.hant:
            earliest = self.slices_read if self.settings.state == "final" else 0
            before = self.hypergraph.time(batch.times, batch.position).clamp(earliest, self.slices_read)
            rows.append(self.hypergraph.versions[before, batch.users])
        inputs = [
            self.drop(nn.lookup(table, index)) for table, index in zip(self.states(), rows, strict=True)
        ]
        if not self.settings.attention:
            return inputs
        if "ln" in self.x:
            inputs = [torch.nn.functional.layer_norm(x, x.shape[1:]) for x in inputs]
        positions = 0 if "nopos" in self.x else self.positions(batch.position)
        if "time" in self.x and self.context.clock == "absolute":
            positions = positions + self.when(before)
        if "gap" in self.x:
            gap = torch.diff(batch.times, prepend=batch.times[:1]).masked_fill(batch.position == 0, torch.nan)
            positions = positions + self.gap((gap == 0).long())
        if "age" in self.x:
            positions = positions + self.when(before)
        return [block(batch, x + positions) for block, x in zip(self.attention, inputs, strict=True)]

    def encode(self, batch: Batch) -> Tensor:
        branches = self.branches(batch)
        return self.drop(self.fusion(*branches) if len(branches) == 2 else branches[0])
