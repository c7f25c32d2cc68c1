"""Causal multi-head attention inside packed cascades."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dmhant.data.batches import Batch
from dmhant.ops.backend import on_numba, product_dtype
from dmhant.ops.kernels.jit import compiled, inlined, kernel
from dmhant.ops.kernels.simd import between, exp, fill, load, maximum, store, total, where

LANES = 16  # Queries that are handled at once.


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
        q, k, v = batch.pad(qkv.to(product_dtype(qkv))).permute(2, 0, 3, 1, 4)
        padded = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        attended = batch.unpad(padded.transpose(1, 2)).to(qkv.dtype)
    return attended if rows is None else attended.index_select(0, rows)


class _Packed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, offsets: Tensor, firsts: Tensor) -> Tensor:
        ctx.save_for_backward(qkv, offsets, firsts)
        out = qkv.new_empty(len(qkv), *qkv.shape[2:])
        _forward(qkv, offsets, firsts, out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        qkv, offsets, firsts = ctx.saved_tensors
        grad_qkv = torch.zeros_like(qkv)
        _backward(qkv, offsets, firsts, grad.contiguous(), grad_qkv)
        return grad_qkv, None, None


@compiled
def _tasks(offsets: Any, heads: int, parts: int) -> tuple[Any, int]:
    """Bounds that divide the (cascade, head) pairs into runs of equal work, and the greatest length."""
    work, longest = np.zeros((len(offsets) - 1) * heads + 1), 0
    for task in range(len(work) - 1):
        length = offsets[task // heads + 1] - offsets[task // heads]
        work[task + 1] = work[task] + length * (length + 3 * LANES)
        longest = max(longest, length)
    bounds = np.full(parts + 1, len(work) - 1)
    for task in range(len(work) - 2, -1, -1):
        bounds[: int(work[task] * parts / work[-1]) + 1] = task
    return bounds, longest


@inlined
def _dots(columns: Any, rows: Any, at: int) -> Any:
    """The products of LANES vectors, held column by column, with the one vector that starts at `rows[at]`."""
    dots = fill(columns, 0, LANES)
    for c in range(len(columns)):
        dots += load(columns, c * LANES, LANES, LANES) * rows[at + c]
    return dots


@inlined
def _softmax(qkv: Any, head: int, start: int, first: int, count: int, queries: Any, weights: Any) -> Any:
    """Leave the unnormalised weights of `count` queries from `first` on in `weights`; return their sums."""
    _, _, heads, width = qkv.shape
    flat, scale = qkv.flat, 1 / np.sqrt(width)
    for lane in range(LANES):
        for c in range(width):
            queries[c, lane] = qkv[first + min(lane, count - 1), 0, head, c] * scale
    top, sums = fill(qkv, -1e30, LANES), fill(qkv, 0, LANES)
    for key in range(start, first + count):
        logits = _dots(queries, flat, ((key * 3 + 1) * heads + head) * width)
        logits = where(between(key - first, LANES, top), logits, -1e30)
        top = maximum(top, logits)
        store(weights, (key - start) * LANES, LANES, logits)
    for at in range(0, (first + count - start) * LANES, LANES):
        weight = exp(load(weights, at, LANES, LANES) - top)
        sums += weight
        store(weights, at, LANES, weight)
    return sums


@inlined
def _mix(weights: Any, qkv: Any, which: int, head: int, start: int, stop: int, scale: Any, out: Any) -> None:
    """out[c] = scale · Σ over keys of weights[key] · qkv[key, which, head, c]."""
    for c in range(qkv.shape[3]):
        mixed = fill(qkv, 0, LANES)
        for key in range(start, stop):
            mixed += load(weights, (key - start) * LANES, LANES, LANES) * qkv[key, which, head, c]
        store(out, c * LANES, LANES, mixed * scale)


@kernel
def _forward(parts: int, qkv: Any, offsets: Any, firsts: Any, out: Any) -> None:
    _, _, heads, width = qkv.shape
    bounds, longest = _tasks(offsets, heads, parts)
    for part in prange(parts):
        columns, weights = np.empty((width, LANES), qkv.dtype), np.empty((longest, LANES), qkv.dtype)
        for task in range(bounds[part], bounds[part + 1]):
            start, stop, head = offsets[task // heads], offsets[task // heads + 1], task % heads
            for first in range(firsts[task // heads], stop, LANES):
                count = min(LANES, stop - first)
                sums = _softmax(qkv, head, start, first, count, columns, weights)
                _mix(weights, qkv, 2, head, start, first + count, 1 / sums, columns)
                for lane in range(count):
                    for c in range(width):
                        out[first + lane, head, c] = columns[c, lane]


@kernel
def _backward(parts: int, qkv: Any, offsets: Any, firsts: Any, grad: Any, out: Any) -> None:
    _, _, heads, width = qkv.shape
    bounds, longest = _tasks(offsets, heads, parts)
    for part in prange(parts):
        queries, grads = np.empty((width, LANES), qkv.dtype), np.empty((width, LANES), qkv.dtype)
        weights, slopes = np.empty((longest, LANES), qkv.dtype), np.empty((longest, LANES), qkv.dtype)
        for task in range(bounds[part], bounds[part + 1]):
            start, stop, head = offsets[task // heads], offsets[task // heads + 1], task % heads
            for first in range(firsts[task // heads], stop, LANES):
                count = min(LANES, stop - first)
                inverse = 1 / _softmax(qkv, head, start, first, count, queries, weights)
                for lane in range(LANES):
                    for c in range(width):
                        grads[c, lane] = grad[first + lane, head, c] if lane < count else 0
                mean = fill(qkv, 0, LANES)
                for key in range(start, first + count):
                    slope = _dots(grads, qkv.flat, ((key * 3 + 2) * heads + head) * width)
                    mean += slope * load(weights, (key - start) * LANES, LANES, LANES) * inverse
                    store(slopes, (key - start) * LANES, LANES, slope)
                for key in range(start, first + count):
                    at = (key - start) * LANES
                    weight = load(weights, at, LANES, LANES) * inverse
                    slope = weight * (load(slopes, at, LANES, LANES) - mean)
                    store(slopes, at, LANES, slope)
                    for c in range(width):
                        out[key, 1, head, c] += total(slope * load(queries, c * LANES, LANES, LANES))
                        out[key, 2, head, c] += total(weight * load(grads, c * LANES, LANES, LANES))
                _mix(slopes, qkv, 1, head, start, first + count, 1 / np.sqrt(width), grads)
                for lane in range(count):
                    for c in range(width):
                        out[first + lane, 0, head, c] = grads[c, lane]
