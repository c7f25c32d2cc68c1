"""Graph convolution."""

from torch import Tensor, nn

from dmhant.nn.drop import DropMessage
from dmhant.ops import Graph, product


def identity(width: int) -> nn.Linear:
    """A d × d weight that starts as the identity, so that an untrained layer only averages neighbours."""
    layer = nn.Linear(width, width, bias=False)
    nn.init.eye_(layer.weight)
    return layer


class GCN(nn.Module):
    """X ← ReLU(Â X W), layer after layer (Eq. 1).

    Args:
        width: d.
        layers: How many times.
        messages: How messages are passed and dropped; by default none is dropped.

    Shapes: Â = `Graph.normalised(adjacency)`, x (N, d) → (N, d).

    >>> import numpy, torch
    >>> GCN(8)(Graph.normalised(numpy.array([[0, 1], [1, 0]])), torch.randn(2, 8)).shape
    torch.Size([2, 8])
    """

    def __init__(self, width: int, layers: int = 2, messages: DropMessage | None = None) -> None:
        super().__init__()
        self.messages = messages or DropMessage()
        self.layers = nn.ModuleList(identity(width) for _ in range(layers))

    def forward(self, graph: Graph, x: Tensor) -> Tensor:
        for weight in self.layers.parameters():
            x = product(self.messages(graph, x), weight).relu_()
        return x
