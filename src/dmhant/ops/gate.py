"""Gated fusion as one matrix product and one pass over its result."""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from dmhant.ops.backend import on_numba, product_dtype
from dmhant.ops.kernels.jit import inlined, kernel, share
from dmhant.ops.kernels.simd import exp, fill, load, maximum, store, total, where

LANES = 32
BLOCK = 64  # Rows whose terms of the query's gradient are summed together, whatever the thread count.


def gate(a: Tensor, b: Tensor, matrix: Tensor, query: Tensor, tanh: bool) -> Tensor:
    """(n, 1): g = sigmoid(qᵀσ(W a) − qᵀσ(W b)) for (n, d) inputs and a (1, d) query; σ is tanh or ReLU."""
    activate = torch.tanh if tanh else torch.relu
    return ((activate(a @ matrix.T) - activate(b @ matrix.T)) @ query.T).sigmoid()


def gated_mix(a: Tensor, b: Tensor, matrix: Tensor, query: Tensor, tanh: bool) -> Tensor:
    """(n, d): g·a + (1 − g)·b."""
    if on_numba(a):
        return _Mix.apply(a.contiguous(), b.contiguous(), matrix, query.contiguous(), tanh)
    return torch.lerp(b, a, gate(a, b, matrix, query, tanh))


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, matrix: Tensor, query: Tensor, tanh: bool) -> Tensor:
        # Rows are padded so that few shapes arise: bfloat16 products are compiled for each.
        rows, dtype = -(-len(a) // BLOCK) * BLOCK, product_dtype(a)
        inputs = a.new_empty(2, rows, a.shape[1], dtype=dtype)
        inputs[0, : len(a)], inputs[1, : len(a)], inputs[:, len(a) :] = a, b, 0
        inputs, matrix = inputs.flatten(0, 1), matrix.to(dtype)
        hidden, gates, out = inputs @ matrix.T, a.new_empty(len(a)), torch.empty_like(a)
        _forward(a, b, hidden, query, tanh, gates, out)
        ctx.save_for_backward(a, b, inputs, matrix, hidden, query, gates)
        ctx.tanh = tanh
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b, inputs, matrix, hidden, query, gates = ctx.saved_tensors
        grad, grad_hidden = grad.contiguous(), torch.empty_like(hidden)
        grad_query = a.new_zeros(len(hidden) // (2 * BLOCK), a.shape[1])
        _backward(a, b, hidden, query, ctx.tanh, gates, grad, grad_hidden, grad_query)
        grads = a.new_empty(2, *a.shape)
        _to_inputs(grad_hidden @ matrix, gates, grad, grads)
        return *grads, (grad_hidden.T @ inputs).to(a.dtype), grad_query.sum(0, keepdim=True), None


@inlined
def _activated(hidden: Any, at: int, count: int, tanh: bool) -> tuple[Any, Any]:
    """σ and its slope."""
    x = load(hidden, at, count, LANES)
    if tanh:
        y = 2 / (1 + exp(maximum(x, -20) * -2)) - 1
        return y, 1 - y * y
    return maximum(x, 0), where(x > 0, fill(hidden, 1, LANES), 0)


@kernel
def _forward(parts: int, a: Any, b: Any, hidden: Any, query: Any, tanh: bool, gates: Any, out: Any) -> None:
    width, half = a.shape[1], hidden.size // 2
    for part in prange(parts):
        for row in range(*share(len(a), part, parts)):
            lead = fill(a, 0, LANES)
            for c in range(0, width, LANES):
                at, count = row * width + c, width - c
                gap = _activated(hidden, at, count, tanh)[0] - _activated(hidden, half + at, count, tanh)[0]
                lead += gap * load(query, c, count, LANES)
            gates[row] = total(1 / (1 + exp(maximum(fill(a, total(lead), 1), -80) * -1)))
            for c in range(0, width, LANES):
                at, count = row * width + c, width - c
                second = load(b, at, count, LANES)
                store(out, at, count, second + (load(a, at, count, LANES) - second) * gates[row])


@kernel
def _backward(
    parts: int, a: Any, b: Any, hidden: Any, query: Any, tanh: bool, gates: Any, grad: Any, grad_hidden: Any,
    grad_query: Any,
) -> None:  # fmt: skip
    width, half = a.shape[1], hidden.size // 2
    for part in prange(parts):
        first, last = share(len(grad_query), part, parts)
        for row in range(first * BLOCK, last * BLOCK):
            pull = fill(a, 0, LANES)
            for c in range(0, width if row < len(a) else 0, LANES):
                at, count = row * width + c, width - c
                gap = load(a, at, count, LANES) - load(b, at, count, LANES)
                pull += gap * load(grad, at, count, LANES) * (gates[row] * (1 - gates[row]))
            lead = total(pull)
            for c in range(0, width, LANES):
                at, count, summed = row * width + c, width - c, row // BLOCK * width + c
                of_a, slope_a = _activated(hidden, at, count, tanh)
                of_b, slope_b = _activated(hidden, half + at, count, tanh)
                weighted = load(query, c, count, LANES) * lead
                store(grad_hidden, at, count, weighted * slope_a)
                store(grad_hidden, half + at, count, 0 - weighted * slope_b)
                store(
                    grad_query, summed, count, load(grad_query, summed, count, LANES) + (of_a - of_b) * lead
                )


@kernel
def _to_inputs(parts: int, through_gate: Any, gates: Any, grad: Any, out: Any) -> None:
    width, half = grad.shape[1], through_gate.size // 2
    for part in prange(parts):
        for row in range(*share(len(grad), part, parts)):
            for c in range(0, width, LANES):
                at, count = row * width + c, width - c
                direct = load(grad, at, count, LANES)
                to_a = direct * gates[row]
                store(out, at, count, load(through_gate, at, count, LANES) + to_a)
                store(out, grad.size + at, count, load(through_gate, half + at, count, LANES) + direct - to_a)
