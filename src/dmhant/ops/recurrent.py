"""Recurrence over sequences that are packed end to end."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmhant.data.cascades import spans
from dmhant.ops.backend import on_numba
from dmhant.ops.kernels import gru as kernels


class Steps:
    """Packed sequences step by step, longest first, so that each step continues the first few of the last.

    Attributes:
        sizes: How many sequences take each step.
        rank: (P,) each position's place when the steps are laid end to end.
    """

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        position = spans(np.zeros_like(lengths), lengths)
        order = np.lexsort((-np.repeat(lengths, lengths), position))
        self.sizes, self.rank = np.bincount(position).tolist(), np.argsort(order)
        self._order, self._rank = (torch.as_tensor(index, device=device) for index in (order, self.rank))

    def split(self, x: Tensor) -> tuple[Tensor, ...]:
        """(P, …) to one tensor per step."""
        return x.index_select(0, self._order).split(self.sizes)

    def restore(self, x: Tensor) -> Tensor:
        """The steps, laid end to end, back in the order of positions."""
        return x.index_select(0, self._rank)


def lstm(layer: torch.nn.LSTM, x: Tensor, offsets: np.ndarray) -> Tensor:
    """(P, inputs) → (P, d): the states of `layer`, from zero, along each `x[offsets[s]:offsets[s + 1]]`.

    Sequences of similar length run together, so that padding at most doubles the work.
    """
    lengths = np.diff(offsets)
    sizes, places, states, filled = np.ceil(np.log2(lengths)), np.empty(len(x), np.int64), [], 0
    for size in np.unique(sizes):
        starts, stops = offsets[:-1][sizes == size], offsets[1:][sizes == size]
        grid = starts + np.arange((stops - starts).max())[:, None]  # (steps, sequences)
        places[grid[grid < stops]] = filled + np.flatnonzero(grid < stops)
        inputs = x.index_select(0, torch.as_tensor(np.minimum(grid, stops - 1).ravel(), device=x.device))
        states.append(layer(inputs.unflatten(0, grid.shape))[0].flatten(0, 1))
        filled += grid.size
    return torch.cat(states).index_select(0, torch.as_tensor(places, device=x.device))


def gru(cell: torch.nn.GRUCell, x: Tensor, index: np.ndarray, offsets: np.ndarray) -> Tensor:
    """The states of `cell`, from zero, along each of several sequences of rows of `x`.

    Args:
        x: (n, inputs).
        index: (T,) the row that each step reads; sequence s is `index[offsets[s]:offsets[s + 1]]`.

    Returns:
        (T, d).
    """
    if on_numba(x):
        table = torch.addmm(cell.bias_ih, x, cell.weight_ih.T)
        return _Fused.apply(table, cell.weight_hh, cell.bias_hh, index, offsets)
    steps = Steps(np.diff(offsets), x.device)
    states = [x.new_zeros(steps.sizes[0], cell.hidden_size)]
    for inputs in steps.split(x[torch.as_tensor(index, device=x.device)]):
        states.append(cell(inputs, states[-1][: len(inputs)]))
    return steps.restore(torch.cat(states[1:]))


class _Fused(torch.autograd.Function):
    """Keeps only the states: the backward pass forms the gates again."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, weight: Tensor, bias: Tensor, index: np.ndarray, offsets: np.ndarray
    ) -> Tensor:
        states = table.new_empty(len(index), weight.shape[1])
        ctx.save_for_backward(table, weight.T.contiguous(), bias, states, weight)
        ctx.sequences = np.ascontiguousarray(index), np.ascontiguousarray(offsets)
        kernels.forward(*ctx.sequences, *_arrays(table, weight.T, bias, states))
        return states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_table, grad_matrix, grad_bias = map(torch.zeros_like, ctx.saved_tensors[:3])
        kernels.backward(
            *ctx.sequences, *_arrays(*ctx.saved_tensors, grad, grad_table, grad_matrix, grad_bias)
        )
        return grad_table, grad_matrix.T, grad_bias, None, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
