"""A small two-layer network over many candidates at once."""

import torch
from torch import Tensor

from dmhant.ops.backend import on_numba
from dmhant.ops.kernels.perceptron import FIRST, INPUTS, SECOND, logits


def perceptron(
    x: Tensor, first: Tensor, bias: Tensor, second: Tensor, second_bias: Tensor, last: Tensor, skip: Tensor
) -> Tensor:
    """lastᵀ ReLU(second ReLU(first x + bias) + second_bias) + skipᵀx.

    Args:
        x: (R, n, inputs).
        bias, skip: (R, first's width) and (R, inputs): each row has its own.

    Returns:
        (R, n).
    """
    fits = (*second.shape, first.shape[1]) == (SECOND, FIRST, INPUTS) and x.shape[1] >= 4
    if on_numba(x) and fits and not torch.is_grad_enabled():
        out = x.new_empty(x.shape[:2])
        weights = (tensor.contiguous() for tensor in (x, first.T, bias, second.T, second_bias, last, skip))
        logits(*weights, out)
        return out
    hidden = (x @ first.T).add_(bias[:, None]).relu_()
    return (hidden @ second.T).add_(second_bias).relu_() @ last + (skip[:, None] @ x.mT)[:, 0]
