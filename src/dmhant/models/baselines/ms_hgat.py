"""MS-HGAT (Sun et al., AAAI 2022), from which DMHANT descends, as its released code computes it."""

import torch
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import GC2, TAG
from dmhant.models.baselines.settings import MSHGATSettings
from dmhant.nn.hypergraph import Slice
from dmhant.ops.state_table import StateTable


class NodeNorm(torch.nn.LayerNorm):
    """Batch normalisation over a graph's nodes. They are the same in scoring, so it keeps no means."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.batch_norm(input, self.weight, self.bias, None, None, True, 0.0, self.eps, False)


class Exchange(torch.nn.Module):
    """Users to cascades, Y = ReLU(mean(X) W₁), and back, X̃ = BN(ReLU(mean(Y) W₂)), over a slice's members."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.to_edge, self.to_node = (torch.nn.Linear(width, width, bias=False) for _ in range(2))
        self.norm, self.drop = NodeNorm(width), nn.Dropout(dropout)

    def forward(self, part: Slice, x: Tensor) -> Tensor:
        cascades = self.to_edge(ops.aggregate(part.to_edges, x)).relu()
        return self.norm(self.drop(ops.aggregate(part.to_members, self.to_node(cascades)).relu()))


class HypergraphMemory(torch.nn.Module):
    """Xᵏ = Gate(X̃ᵏ, Xᵏ⁻¹) for the members of each slice k but the last, which no event reads.

    Shapes: a hypergraph, X⁰ (N, d) → its table of states, to be read through `hypergraph.versions`.
    """

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.exchange, self.gate = Exchange(width, dropout), nn.GatedFusion(width)

    def forward(self, hypergraph: nn.SlicedHypergraph, x: Tensor) -> Tensor:
        states = StateTable(x, hypergraph.sizes[-2])
        for part in list(hypergraph.slices)[:-1]:
            assert isinstance(part, Slice)
            before = states.read(part.rows)
            states.append(self.gate(self.exchange(part, before), before[: part.n_members]))
        return states.table()


class MSHGAT(SequenceModel):
    """Friendship states start a memory that each slice's hypergraph updates; attention reads both."""

    def __init__(self, settings: MSHGATSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, outer = settings.width, settings.width + TAG
        self.gc, self.norm = GC2([context.follows], width, settings.dropout), NodeNorm(width)
        self.hypergraph = nn.SlicedHypergraph(context.cascades, context.n_users, settings.slices)
        self.memory = HypergraphMemory(width, settings.dropout)
        self.positions, self.drop = nn.Positions(context.max_length, TAG), nn.Dropout(settings.dropout)
        self.blocks = torch.nn.ModuleList(
            nn.SelfAttention(outer, settings.heads, 0.1, settings.head_width) for _ in range(2)
        )
        self.fusion, self.output = nn.GatedFusion(outer), nn.Output(outer, context.class_counts)

    def graph_states(self) -> tuple[Tensor, ...]:
        """The memories, whose first N rows are the friendship states."""
        return (self.memory(self.hypergraph, self.norm(self.gc(self.gc.spread()))),)

    def encode(self, batch: Batch) -> Tensor:
        before = self.hypergraph.time(batch.times, batch.position).clamp(max=len(self.hypergraph) - 1)
        rows = torch.cat([self.hypergraph.versions[before, batch.users], batch.users])
        positions = self.drop(self.positions(batch.position))
        branches = zip(self.blocks, nn.lookup(self.states()[0], rows).chunk(2), strict=True)
        return self.fusion(*(self.drop(block(batch, torch.cat([x, positions], 1))) for block, x in branches))
