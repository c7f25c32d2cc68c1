"""The CPU kernels of `aggregate`. An epoch of DMHANT on Douban takes 2.9 times as long without them."""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor

from dmhant.ops.kernels.jit import balanced, inlined, kernel, share
from dmhant.ops.kernels.simd import fill, load, store, total, where
from dmhant.ops.masks import column_keys, row_hash, threshold

VECTOR_WIDTH = 64  # A row's running sum stays in registers, this many columns at a time.
_row_hash = inlined(row_hash)


def gather(
    offsets: Tensor, other: Tensor, edge: Tensor | None, weight: Tensor, x: Tensor, rate: float, seed: int,
    out: Tensor,
) -> None:  # fmt: skip
    """out[r] = Σ over CSR entries k of row r: weight[k] · x[other[k]], masked as edge k or `edge[k]`."""
    keys = column_keys(x.shape[1], x.device)
    numbers = other if edge is None else edge
    _gather(
        offsets, other, numbers, edge is not None, weight, x, keys, threshold(rate), 1 / (1 - rate), seed, out
    )


def edge_dots(
    source: Tensor, target: Tensor, x: Tensor, y: Tensor, rate: float, seed: int, out: Tensor
) -> None:
    """out[e] = the masked x[source[e]] · y[target[e]]."""
    _edge_dots(
        source, target, x, y, column_keys(x.shape[1], x.device), threshold(rate), 1 / (1 - rate), seed, out
    )


@inlined
def _kept(edge: int, seed: int, keys: Any, limit: int) -> Any:
    """`keep_mask` for one edge and a vector of column keys."""
    return (keys ^ _row_hash(np.int64(edge), seed)) * keys >= limit


@kernel
def _gather(
    parts: int, offsets: Any, other: Any, numbers: Any, renumbered: bool, weight: Any, x: Any, keys: Any,
    limit: int, scale: float, seed: int, out: Any,
) -> None:  # fmt: skip
    width = x.shape[1]
    bounds = balanced(offsets, parts)
    for part in prange(parts):
        for column in range(0, width, VECTOR_WIDTH):
            count = width - column
            key = load(keys, column, count, VECTOR_WIDTH)
            for row in range(bounds[part], bounds[part + 1]):
                running = fill(x, 0, VECTOR_WIDTH)
                for k in range(offsets[row], offsets[row + 1]):
                    edge = numbers[k] if renumbered else k
                    message = load(x, other[k] * width + column, count, VECTOR_WIDTH)
                    if limit:
                        message = where(_kept(edge, seed, key, limit), message, 0)
                    running += message * weight[k]
                store(out, row * width + column, count, running * scale)


@kernel
def _edge_dots(
    parts: int,
    source: Any,
    target: Any,
    x: Any,
    y: Any,
    keys: Any,
    limit: int,
    scale: float,
    seed: int,
    out: Any,
) -> None:
    width = x.shape[1]
    for part in prange(parts):
        for edge in range(*share(len(out), part, parts)):
            running = fill(x, 0, VECTOR_WIDTH)
            for column in range(0, width, VECTOR_WIDTH):
                count = width - column
                message = load(x, source[edge] * width + column, count, VECTOR_WIDTH)
                message = where(_kept(edge, seed, load(keys, column, count, VECTOR_WIDTH), limit), message, 0)
                running += message * load(y, target[edge] * width + column, count, VECTOR_WIDTH)
            out[edge] = total(running) * scale
