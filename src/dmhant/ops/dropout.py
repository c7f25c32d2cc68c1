"""Dropout from the hashed mask, which the CPU draws faster than PyTorch's own."""

import torch
from torch import Tensor

from dmhant.ops.masks import draw_seed, keep_mask


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """Zero each element with probability `rate`, and scale the rest by 1 / (1 − rate)."""
    if not (rate and training and x.numel()):
        return x
    if not x.is_cpu:
        return torch.nn.functional.dropout(x, rate)
    kept = keep_mask(x.numel() // x.shape[-1], x.shape[-1], rate, draw_seed(), x.device)
    return x * kept.view(x.shape).to(x.dtype).mul_(1 / (1 - rate))
