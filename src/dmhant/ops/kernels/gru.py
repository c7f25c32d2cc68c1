"""The CPU kernels of `gru`. An epoch of DeepCas on Christianity takes 2.5 times as long without them.

`table` holds each input's product with the cell's input weights; `matrix` is the transposed `weight`, the
cell's recurrent one.
"""

from typing import Any

import numpy as np

from dmhant.ops.kernels.jit import compiled, inlined
from dmhant.ops.kernels.simd import exp, load, maximum, store

VECTOR_WIDTH = 32
PRODUCT_WIDTH = 64  # Columns of a matrix product whose sums stay in registers.


@inlined
def _get(array: Any, at: int, count: int) -> Any:
    return load(array, at, count, VECTOR_WIDTH)


@inlined
def _product(start: Any, x: Any, at: int, matrix: Any, rows: int, out: Any) -> None:
    """out = start + (the `rows` numbers from x[at] on) @ matrix."""
    columns = matrix.shape[1]
    for c in range(0, columns, PRODUCT_WIDTH):
        running = load(start, c, columns - c, PRODUCT_WIDTH)
        for k in range(rows):
            running += load(matrix, k * columns + c, columns - c, PRODUCT_WIDTH) * x.flat[at + k]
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
def forward(index: Any, offsets: Any, table: Any, matrix: Any, bias: Any, states: Any) -> None:
    width, recurrent = len(matrix), np.empty_like(bias)
    for sequence in range(len(offsets) - 1):
        for t in range(offsets[sequence], offsets[sequence + 1]):
            known = width * (t > offsets[sequence])  # The first step reads nothing of the state before it.
            _product(bias, states, (t - 1) * width, matrix, known, recurrent)
            for c in range(0, width, VECTOR_WIDTH):
                _, update, candidate = _gates(table, index[t], recurrent, c, width)
                before = _get(states, (t - 1) * width + c, known - c)
                store(states, t * width + c, width - c, candidate + update * (before - candidate))


@compiled
def backward(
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
            for c in range(0, width, VECTOR_WIDTH):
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
            for c in range(0, 3 * width, VECTOR_WIDTH):
                count = 3 * width - c
                part = _get(slopes, c, count)
                store(grad_bias, c, count, _get(grad_bias, c, count) + part)
                for k in range(known):
                    at = 3 * width * k + c
                    store(grad_matrix, at, count, _get(grad_matrix, at, count) + part * states[t - 1, k])
            _product(carried, slopes, 0, weight, 3 * known, carried)
