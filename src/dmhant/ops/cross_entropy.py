"""The output layer and its loss in one operation, which never holds all logits at once."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dmhant.data.batches import Prefixes
from dmhant.ops.backend import on_numba, product_dtype
from dmhant.ops.kernels.jit import kernel, share, threads
from dmhant.ops.kernels.simd import exp, fill, largest, load, maximum, store, total

LANES = 32
CHUNK_BYTES = 8 << 20  # A chunk of logits should stay in the processor's cache.
ROUND = 64  # Chunks have a multiple of this many rows: bfloat16 products are compiled for each shape.


def linear_cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, prefixes: Prefixes
) -> Tensor:
    """−Σ_r log softmax(W h_r + b)[target_r], with the users of row r's prefix left out of the softmax.

    Args:
        hidden: (R, d).
        weight: (C, d).
        bias: (C,).
        targets: (R,).
    """
    if on_numba(hidden):
        return _Chunked.apply(hidden, weight, bias.contiguous(), targets, prefixes)
    dtype = product_dtype(hidden)
    logits = prefixes.mask(hidden.to(dtype) @ weight.to(dtype).T + bias)
    return torch.nn.functional.cross_entropy(logits, targets, reduction="sum")


class _Chunked(torch.autograd.Function):
    """Turns each chunk of logits into its own gradient in place, during the forward pass."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, prefixes: Prefixes
    ) -> Tensor:
        (rows, width), classes, dtype = hidden.shape, len(weight), product_dtype(hidden)
        padded = -(-rows // ROUND) * ROUND
        step = max(CHUNK_BYTES // (classes * dtype.itemsize * ROUND), 2) * ROUND
        inputs = hidden.new_zeros(padded, width, dtype=dtype)
        inputs[:rows] = hidden
        matrix = weight.to(dtype)
        buffer = inputs.new_empty(min(step, padded), classes)
        losses, grad_inputs = hidden.new_empty(rows), torch.empty_like(inputs)
        grad_weight, grad_bias = torch.zeros_like(weight), bias.new_zeros(threads(), classes)
        for start in range(0, rows, step):
            chunk = slice(start, start + step)
            logits = torch.mm(inputs[chunk], matrix.T, out=buffer[: len(inputs[chunk])])
            bounds = prefixes.starts[chunk], prefixes.stops[chunk]
            _to_gradient(logits, bias, targets[chunk], prefixes.users, *bounds, losses[chunk], grad_bias)
            torch.mm(logits, matrix, out=grad_inputs[chunk])
            if dtype == weight.dtype:
                grad_weight.addmm_(logits.T, inputs[chunk])
            else:
                grad_weight += logits.T @ inputs[chunk]
        ctx.save_for_backward(grad_inputs[:rows].to(hidden.dtype), grad_weight, grad_bias.sum(0))
        return losses.sum()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(saved * grad for saved in ctx.saved_tensors), None, None


@kernel
def _to_gradient(
    parts: int, logits: Any, bias: Any, targets: Any, users: Any, starts: Any, stops: Any, losses: Any,
    grad_bias: Any,
) -> None:  # fmt: skip
    classes = len(bias)
    for part in prange(parts):
        z, sums = np.empty(classes + LANES, bias.dtype), grad_bias[part]
        for row in range(*share(len(targets), part, parts)):
            for c in range(0, classes, LANES):
                logit = load(logits, row * classes + c, classes - c, LANES)
                store(z, c, LANES, logit + load(bias, c, classes - c, LANES))
            z[classes:] = -1e30
            for position in range(starts[row], stops[row]):
                z[users[position]] = -1e30
            tops, masses = fill(z, -1e30, LANES), fill(z, 0, LANES)
            for c in range(0, classes, LANES):
                tops = maximum(tops, load(z, c, LANES, LANES))
            top, chosen = largest(tops), z[targets[row]]
            for c in range(0, classes, LANES):
                weights = exp(load(z, c, LANES, LANES) - top)
                masses += weights
                store(z, c, LANES, weights)
            mass = total(masses)
            losses[row] = np.log(mass) + top - chosen
            z[targets[row]] -= mass
            for c in range(0, classes, LANES):
                slope = load(z, c, LANES, LANES) * (1 / mass)
                store(logits, row * classes + c, classes - c, slope)
                store(sums, c, classes - c, load(sums, c, classes - c, LANES) + slope)
