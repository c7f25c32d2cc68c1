"""Gated fusion."""

from typing import Literal

import torch
from torch import Tensor, nn


class GatedFusion(nn.Module):
    """g·a + (1 − g)·b, where (g, 1 − g) is the softmax of qᵀσ(W a) and qᵀσ(W b) (Eq. 5 to 8, 19 and 20).

    Args:
        width: d.
        activation: σ.
        learned: If false, g is ½: the paper's "w/o Fusion".

    Shapes: a and b (n, d) → (n, d).

    >>> GatedFusion(2, learned=False)(torch.ones(1, 2), torch.zeros(1, 2))
    tensor([[0.5000, 0.5000]])
    """

    def __init__(
        self, width: int, activation: Literal["relu", "tanh"] = "tanh", learned: bool = True
    ) -> None:
        super().__init__()
        self.activation, self.learned = activation, learned
        if learned:
            self.transform = nn.Linear(width, width, bias=False)
            self.query = nn.Linear(width, 1, bias=False)

    def gate(self, a: Tensor, b: Tensor) -> Tensor:
        """(n, 1): g, the weight of `a`."""
        if not self.learned:
            return a.new_full((len(a), 1), 0.5)
        activate = torch.tanh_ if self.activation == "tanh" else torch.relu_
        return self.query(activate(self.transform(a)) - activate(self.transform(b))).sigmoid()

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.lerp(b, a, self.gate(a, b))
