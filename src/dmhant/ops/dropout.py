"""Dropout from the hashed mask, which is many times faster than PyTorch's on the CPU."""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from dmhant.ops.backend import on_numba
from dmhant.ops.kernels.jit import kernel, share
from dmhant.ops.kernels.simd import load, store, where
from dmhant.ops.masks import column_keys, draw_seed, keep_mask, kept, threshold

LANES = 16


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """Zero each element with probability `rate`, and scale the rest by 1 / (1 − rate)."""
    if not (rate and training and x.numel()):
        return x
    if not x.is_cpu:
        return torch.nn.functional.dropout(x, rate)
    rows = x.reshape(-1, x.shape[-1])
    if on_numba(x):
        return _Dropout.apply(rows, rate, draw_seed()).view(x.shape)
    return x * keep_mask(len(rows), rows.shape[1], rate, draw_seed(), x.device).view(x.shape) / (1 - rate)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.mask = rate, seed
        out = x.new_empty(x.shape)
        _drop(x.contiguous(), column_keys(x.shape[1], x.device), threshold(rate), 1 / (1 - rate), seed, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, *ctx.mask), None, None


@kernel
def _drop(parts: int, x: Any, keys: Any, limit: int, scale: float, seed: int, out: Any) -> None:
    width = x.shape[1]
    for part in prange(parts):
        for row in range(*share(len(x), part, parts)):
            for column in range(0, width, LANES):
                at, count = row * width + column, width - column
                mask = kept(row, seed, load(keys, column, count, LANES), limit)
                store(out, at, count, where(mask, load(x, at, count, LANES) * scale, 0))
