"""The output layer and its loss in one operation, which never holds all logits at once."""

from typing import Any

import torch
from torch import Tensor

from dmhant.data.batches import Prefixes
from dmhant.ops.backend import on_numba, product_dtype
from dmhant.ops.kernels import cross_entropy as kernels
from dmhant.ops.kernels.jit import threads

CHUNK_BYTES = 8 << 20  # A chunk of logits should stay in the processor's cache.
CARD_CHUNK_BYTES = 64 << 20  # A card needs more work for each call.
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
    return _Chunked.apply(hidden, weight, bias.contiguous(), targets, prefixes)


class _Chunked(torch.autograd.Function):
    """Turns each chunk of logits into its own gradient in place, during the forward pass."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, prefixes: Prefixes
    ) -> Tensor:
        (rows, width), classes, dtype = hidden.shape, len(weight), product_dtype(hidden)
        padded = -(-rows // ROUND) * ROUND
        chunk_bytes = CHUNK_BYTES if hidden.is_cpu else CARD_CHUNK_BYTES
        step = max(chunk_bytes // (classes * dtype.itemsize * ROUND), 2) * ROUND
        inputs = hidden.new_zeros(padded, width, dtype=dtype)
        inputs[:rows] = hidden
        matrix = weight.to(dtype)
        buffer = inputs.new_empty(min(step, padded), classes)
        losses, grad_inputs = hidden.new_empty(rows), torch.empty_like(inputs)
        grad_weight, grad_bias = torch.zeros_like(weight), bias.new_zeros(threads(), classes)
        for start in range(0, rows, step):
            chunk = slice(start, start + step)
            logits = torch.mm(inputs[chunk], matrix.T, out=buffer[: len(inputs[chunk])])
            _to_gradient(logits, bias, targets[chunk], prefixes[chunk], losses[chunk], grad_bias)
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


def _to_gradient(
    logits: Tensor, bias: Tensor, targets: Tensor, prefixes: Prefixes, losses: Tensor, grad_bias: Tensor
) -> None:
    """Fill `losses`, overwrite the logits with their gradient, and add that up in `grad_bias`."""
    if on_numba(bias):
        bounds = prefixes.starts, prefixes.stops
        kernels.to_gradient(logits, bias, targets, prefixes.users, *bounds, losses, grad_bias)
        return
    logits, targets = logits[: len(targets)], targets[:, None]
    log_chances = prefixes.mask(logits + bias).log_softmax(1)
    losses.copy_(-log_chances.gather(1, targets)[:, 0])
    slopes = log_chances.exp_().scatter_(1, targets, torch.expm1(-losses)[:, None])
    logits.copy_(slopes)
    grad_bias[0] += slopes.sum(0)
