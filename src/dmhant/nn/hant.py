"""The hypergraph attention network, HANT."""

import torch
from torch import Tensor, nn

from dmhant.nn.drop import DropMessage
from dmhant.nn.fusion import GatedFusion
from dmhant.nn.gcn import identity
from dmhant.nn.hypergraph import Slice, SlicedHypergraph
from dmhant.ops import edge_softmax, product
from dmhant.ops.state_table import StateTable


class HypergraphAttention(nn.Module):
    """One HANT layer (Eq. 2 to 4).

    α_ij = softmax over the members i of hyperedge j of LeakyReLU(a([W₁x_i ‖ W₁r_j])), r_j being j's root;
    e_j = ReLU(W₁ Σ_i α_ij x_i); x_i ← ReLU(mean over i's hyperedges j of W₂e_j).

    Args:
        width: d.
        messages: How messages are passed and dropped.
        hidden: The width of a's tanh layer, which reads normalised states. With 0, a is linear: the root
            then adds the same to every member's logit, which the softmax all but cancels.

    Shapes: a slice, x (its nodes, d) → (its members, d).
    """

    def __init__(self, width: int, messages: DropMessage | None = None, hidden: int = 0) -> None:
        super().__init__()
        self.messages, self.hidden = messages or DropMessage(), hidden
        self.to_edge = identity(width)  # W₁
        self.to_node = identity(width)  # W₂
        self.attend = nn.Linear(width, 2 * max(hidden, 1), bias=False)  # a's weights on member and on root
        if hidden:
            self.score = nn.Linear(hidden, 1, bias=False)

    def weights(self, part: Slice, x: Tensor) -> Tensor:
        """α, for each edge of `part.to_edges`."""
        graph = part.to_edges
        x = nn.functional.layer_norm(x, x.shape[1:]) if self.hidden else x
        as_member, as_root = (x @ (self.attend.weight @ self.to_edge.weight).T).chunk(2, dim=1)
        pairs = as_member.index_select(0, graph.source) + as_root[part.roots].index_select(0, graph.target)
        logits = self.score(pairs.tanh_()) if self.hidden else pairs
        return edge_softmax(graph, nn.functional.leaky_relu(logits[:, 0], 0.2))

    def forward(self, part: Slice, x: Tensor) -> Tensor:
        hyperedges = product(
            self.messages(part.to_edges, x, self.weights(part, x)), self.to_edge.weight
        ).relu_()
        return self.messages(part.to_members, product(hyperedges, self.to_node.weight)).relu_()


class SequentialHANT(nn.Module):
    """HANT on each slice in turn; a gate mixes each member's new state with their last (Eq. 5 to 8).

    Users absent from a slice keep their state.

    Shapes: a hypergraph, x (N, d) → its table of states, to be read through `hypergraph.versions`.

    >>> from dmhant.data.cascades import Cascades
    >>> hypergraph = SlicedHypergraph(Cascades.of([[0, 1, 2], [2, 3]]), n_users=4, count=2)
    >>> states = SequentialHANT(8)(hypergraph, torch.randn(4, 8))
    >>> states[hypergraph.versions[-1]].shape  # every user's final state
    torch.Size([4, 8])
    """

    def __init__(
        self,
        width: int,
        layers: int = 1,
        messages: DropMessage | None = None,
        gated: bool = True,
        hidden: int = 0,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(HypergraphAttention(width, messages, hidden) for _ in range(layers))
        self.gate = GatedFusion(width, "relu", gated)

    def forward(self, hypergraph: SlicedHypergraph, x: Tensor, slices: int | None = None) -> Tensor:
        """Give `slices` to stop after that many."""
        parts = list(hypergraph.slices)[:slices]
        states = StateTable(x, hypergraph.sizes[len(parts)])
        for part in parts:
            assert isinstance(part, Slice)
            nodes = states.read(part.rows)
            before, roots = nodes.split([part.n_members, len(nodes) - part.n_members])
            after = self.layers[0](part, nodes)
            for layer in list(self.layers)[1:]:
                after = layer(part, torch.cat([after, roots]))
            states.append(self.gate(after, before))
        return states.table()
