"""Causal multi-head attention inside packed cascades."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from dmhant.data.batches import Batch
from dmhant.ops.backend import on_numba, product_dtype
from dmhant.ops.kernels import attention as kernels

# Not cuDNN's, which is compiled for each shape that it meets. Here every step has new ones.
ANY_SHAPE = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def causal_attention(qkv: Tensor, batch: Batch, rows: Tensor | None = None) -> Tensor:
    """softmax(Q Kᵀ / √w + M) V, where M hides later positions and other cascades.

    Args:
        qkv: (P, 3, heads, w) queries, keys and values.
        rows: The positions that are wanted, in order; by default all.

    Returns:
        (P, heads, w), or (R, heads, w).
    """
    if on_numba(qkv):
        firsts = batch.offsets  # In each cascade, the first query that is worked out.
        if rows is not None:
            firsts = torch.cat([rows, firsts[-1:]])[torch.searchsorted(rows, firsts)]
        attended = _Packed.apply(qkv.contiguous(), batch.offsets, firsts)
    else:
        with sdpa_kernel(ANY_SHAPE):
            attended = _padded(qkv.to(product_dtype(qkv)), batch).to(qkv.dtype)
    return attended if rows is None else attended.index_select(0, rows)


def _padded(qkv: Tensor, batch: Batch) -> Tensor:
    """PyTorch's attention on groups of cascades of similar length, so that padding at most doubles the size.

    The groups are counted on the host and picked on the device, so nothing is copied between the two.
    """
    lengths = np.sort(batch.cascades.lengths)
    groups = np.split(lengths, np.flatnonzero(np.diff(np.ceil(np.log2(lengths)))) + 1)
    order = batch.offsets.diff().argsort(stable=True)
    outputs, first_row, filled = [], torch.empty_like(order), 0
    for group, cascades in zip(groups, order.split([len(group) for group in groups]), strict=True):
        steps = torch.arange(int(group[-1]), device=qkv.device)
        grid = torch.minimum(batch.offsets[cascades, None] + steps, batch.offsets[cascades + 1, None] - 1)
        q, k, v = qkv.index_select(0, grid.flatten()).unflatten(0, grid.shape).permute(2, 0, 3, 1, 4)
        attended = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        outputs.append(attended.transpose(1, 2).flatten(0, 1))
        first_row[cascades] = filled + len(steps) * torch.arange(len(group), device=qkv.device)
        filled += grid.numel()
    return torch.cat(outputs).index_select(0, first_row[batch.cascade] + batch.position)


class _Packed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, offsets: Tensor, firsts: Tensor) -> Tensor:
        ctx.save_for_backward(qkv, offsets, firsts)
        out = qkv.new_empty(len(qkv), *qkv.shape[2:])
        kernels.forward(qkv, offsets, firsts, out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        qkv, offsets, firsts = ctx.saved_tensors
        grad_qkv = torch.zeros_like(qkv)
        kernels.backward(qkv, offsets, firsts, grad.contiguous(), grad_qkv)
        return grad_qkv, None, None
