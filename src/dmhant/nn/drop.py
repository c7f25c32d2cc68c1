"""DropMessage and dropout."""

from typing import Literal

from torch import Tensor, nn

from dmhant import ops


class Dropout(nn.Module):
    """X ← ε ⊙ X / (1 − δ) in training, as `torch.nn.Dropout`, but faster on the CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.rate, self.training)


class DropMessage(nn.Module):
    """Message passing that, in training, drops each element of each message (Eq. 12) and rescales.

    Args:
        rate: δ.
        drop: `features` gives plain dropout (Eq. 11): all messages from one source share their mask.

    Shapes: a graph from S sources to T targets, x (S, d), optional edge weights (F,) → (T, d).

    >>> import numpy, torch
    >>> DropMessage(0.5).eval()(ops.Graph(numpy.array([[1.0, 2.0]])), torch.ones(2, 3))
    tensor([[3., 3., 3.]])
    """

    def __init__(self, rate: float = 0.0, drop: Literal["messages", "features"] = "messages") -> None:
        super().__init__()
        self.rate, self.drop = rate, drop

    def forward(self, graph: ops.Graph, x: Tensor, weight: Tensor | None = None) -> Tensor:
        rate = self.rate if self.training else 0.0
        if self.drop == "features":
            return ops.aggregate(graph, ops.dropout(x, rate), weight)
        return ops.aggregate(graph, x, weight, rate)
