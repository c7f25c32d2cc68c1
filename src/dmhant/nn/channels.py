"""Making several channels from one table of users, and mixing them again."""

import torch
from torch import Tensor, nn


class SelfGate(nn.Linear):
    """x ⊙ σ(W x + b).

    Shapes: (n, d) → (n, d).

    >>> SelfGate(4)(torch.zeros(1, 4)).detach()
    tensor([[0., 0., 0., 0.]])
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, width)

    def forward(self, input: Tensor) -> Tensor:
        return input * super().forward(input).sigmoid()


class ChannelAttention(nn.Module):
    """Σ over channels c of softmax_c(aᵀ M x_c) x_c, for each row.

    Shapes: any number of channels (n, d) → (n, d).

    >>> ChannelAttention(2)(torch.ones(1, 2), torch.ones(1, 2)).detach()
    tensor([[1., 1.]])
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.transform, self.query = nn.Linear(width, width, bias=False), nn.Linear(width, 1, bias=False)

    def forward(self, *channels: Tensor) -> Tensor:
        x = torch.stack(channels)
        return ((x @ (self.query.weight @ self.transform.weight).T).softmax(0) * x).sum(0)
