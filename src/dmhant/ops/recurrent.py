"""Recurrence over sequences that are packed end to end."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmhant.data.cascades import spans
from dmhant.ops.backend import on_numba
from dmhant.ops.kernels.jit import compiled, inlined
from dmhant.ops.kernels.simd import exp, load, maximum, store

LANES, WIDE = 32, 64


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
        _forward(*ctx.sequences, *_arrays(table, weight.T, bias, states))
        return states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_table, grad_matrix, grad_bias = map(torch.zeros_like, ctx.saved_tensors[:3])
        _backward(*ctx.sequences, *_arrays(*ctx.saved_tensors, grad, grad_table, grad_matrix, grad_bias))
        return grad_table, grad_matrix.T, grad_bias, None, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@inlined
def _get(array: Any, at: int, count: int) -> Any:
    return load(array, at, count, LANES)


@inlined
def _product(start: Any, x: Any, at: int, matrix: Any, rows: int, out: Any) -> None:
    """out = start + (the `rows` numbers from x[at] on) @ matrix."""
    columns = matrix.shape[1]
    for c in range(0, columns, WIDE):
        running = load(start, c, columns - c, WIDE)
        for k in range(rows):
            running += load(matrix, k * columns + c, columns - c, WIDE) * x.flat[at + k]
        store(out, c, columns - c, running)


@inlined
def _sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - maximum(x, -60)))


@inlined
def _gates(table: Any, row: int, recurrent: Any, c: int, width: int) -> tuple[Any, Any, Any]:
    """The reset gate, the update gate and the candidate, from column c on."""
    at, count = 3 * width * row + c, width - c
    reset = _sigmoid(_get(table, at, count) + _get(recurrent, c, count))
    update = _sigmoid(_get(table, at + width, count) + _get(recurrent, width + c, count))
    inner = _get(table, at + 2 * width, count) + reset * _get(recurrent, 2 * width + c, count)
    return reset, update, 2 * _sigmoid(2 * inner) - 1


@compiled
def _forward(index: Any, offsets: Any, table: Any, matrix: Any, bias: Any, states: Any) -> None:
    width, recurrent = len(matrix), np.empty_like(bias)
    for sequence in range(len(offsets) - 1):
        for t in range(offsets[sequence], offsets[sequence + 1]):
            known = width * (t > offsets[sequence])  # The first step reads nothing of the state before it.
            _product(bias, states, (t - 1) * width, matrix, known, recurrent)
            for c in range(0, width, LANES):
                _, update, candidate = _gates(table, index[t], recurrent, c, width)
                before = _get(states, (t - 1) * width + c, known - c)
                store(states, t * width + c, width - c, candidate + update * (before - candidate))


@compiled
def _backward(
    index: Any, offsets: Any, table: Any, matrix: Any, bias: Any, states: Any, weight: Any, grad: Any,
    grad_table: Any, grad_matrix: Any, grad_bias: Any,
) -> None:  # fmt: skip
    width, recurrent, slopes = len(matrix), np.empty_like(bias), np.empty_like(bias)
    carried = np.empty(width, bias.dtype)
    for sequence in range(len(offsets) - 1):
        carried[:] = 0
        for t in range(offsets[sequence + 1] - 1, offsets[sequence] - 1, -1):
            known = width * (t > offsets[sequence])
            _product(bias, states, (t - 1) * width, matrix, known, recurrent)
            for c in range(0, width, LANES):
                count = width - c
                reset, update, candidate = _gates(table, index[t], recurrent, c, width)
                slope = _get(grad, t * width + c, count) + _get(carried, c, count)
                before = _get(states, (t - 1) * width + c, known - c)
                inner = slope * (1 - update) * (1 - candidate * candidate)
                to_reset = inner * _get(recurrent, 2 * width + c, count) * reset * (1 - reset)
                to_update = slope * (before - candidate) * update * (1 - update)
                store(carried, c, count, slope * update)
                for gate, part in enumerate((to_reset, to_update, inner)):
                    at = (3 * index[t] + gate) * width + c
                    store(grad_table, at, count, _get(grad_table, at, count) + part)
                    store(slopes, gate * width + c, count, part * reset if gate == 2 else part)
            for c in range(0, 3 * width, LANES):
                count = 3 * width - c
                part = _get(slopes, c, count)
                store(grad_bias, c, count, _get(grad_bias, c, count) + part)
                for k in range(known):
                    at = 3 * width * k + c
                    store(grad_matrix, at, count, _get(grad_matrix, at, count) + part * states[t - 1, k])
            _product(carried, slopes, 0, weight, 3 * known, carried)
