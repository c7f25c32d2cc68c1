"""The CUDA kernels of `aggregate`, with the interface and the mask of the Numba ones."""

from types import FunctionType
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from dmhant.ops.masks import column_keys, row_hash, threshold

EDGES = 32  # Edges that a program handles at a time.
# Triton looks for `tl` in a function's globals, and compiles no annotation but its own types.
_row_hash = triton.jit(FunctionType(row_hash.__code__, globals() | {"Any": tl.tensor}))


def gather(
    offsets: Tensor, other: Tensor, edge: Tensor | None, weight: Tensor, x: Tensor, rate: float, seed: int,
    out: Tensor,
) -> None:  # fmt: skip
    if len(out):
        numbers = other if edge is None else edge
        _gather[(len(out),)](offsets, other, numbers, weight, x, out, *_mask(x, rate, seed), edge is not None)


def edge_dots(
    source: Tensor, target: Tensor, x: Tensor, y: Tensor, rate: float, seed: int, out: Tensor
) -> None:
    if len(out):
        _edge_dots[(triton.cdiv(len(out), EDGES),)](
            source, target, x, y, out, len(out), *_mask(x, rate, seed)
        )


def _mask(x: Tensor, rate: float, seed: int) -> tuple[Any, ...]:
    width = x.shape[1]
    keys = column_keys(width, x.device)
    return keys, threshold(rate) - 2**31, 1 / (1 - rate), seed, width, triton.next_power_of_2(width), EDGES


@triton.jit
def _rows(
    x: tl.tensor, rows: tl.tensor, real: tl.tensor, width: tl.tensor, COLUMNS: tl.constexpr
) -> tl.tensor:
    column = tl.arange(0, COLUMNS)[None, :]
    address = x + rows.to(tl.int64)[:, None] * width + column
    return tl.load(address, mask=real[:, None] & (column < width), other=0.0).to(tl.float32)


@triton.jit
def _kept(
    edge: tl.tensor,
    keys: tl.tensor,
    limit: tl.tensor,
    seed: tl.tensor,
    width: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    column = tl.arange(0, COLUMNS)[None, :]
    key = tl.load(keys + column, mask=column < width, other=0)
    hashes = _row_hash(edge.to(tl.int64), seed).to(tl.int32)[:, None]
    return ((hashes ^ key) * key) ^ -2147483648 >= limit


@triton.jit(do_not_specialize=["seed"])
def _gather(
    offsets: tl.tensor,
    other: tl.tensor,
    numbers: tl.tensor,
    weight: tl.tensor,
    x: tl.tensor,
    out: tl.tensor,
    keys: tl.tensor,
    limit: tl.tensor,
    scale: tl.tensor,
    seed: tl.tensor,
    width: tl.tensor,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
    RENUMBERED: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    start, stop = tl.load(offsets + row), tl.load(offsets + row + 1)
    running = tl.zeros((COLUMNS,), tl.float32)
    while start < stop:
        k = start + tl.arange(0, EDGES)
        real = k < stop
        edge = tl.load(numbers + k, mask=real, other=0) if RENUMBERED else k
        messages = _rows(x, tl.load(other + k, mask=real, other=0), real, width, COLUMNS)
        messages *= tl.load(weight + k, mask=real, other=0.0)[:, None]
        running += tl.sum(tl.where(_kept(edge, keys, limit, seed, width, COLUMNS), messages, 0.0), axis=0)
        start += EDGES
    column = tl.arange(0, COLUMNS)
    tl.store(out + row.to(tl.int64) * width + column, running * scale, mask=column < width)


@triton.jit(do_not_specialize=["seed"])
def _edge_dots(
    source: tl.tensor,
    target: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    out: tl.tensor,
    n_edges: tl.tensor,
    keys: tl.tensor,
    limit: tl.tensor,
    scale: tl.tensor,
    seed: tl.tensor,
    width: tl.tensor,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
) -> None:
    edge = tl.program_id(0) * EDGES + tl.arange(0, EDGES)
    real = edge < n_edges
    products = _rows(x, tl.load(source + edge, mask=real, other=0), real, width, COLUMNS)
    products *= _rows(y, tl.load(target + edge, mask=real, other=0), real, width, COLUMNS)
    dots = tl.sum(tl.where(_kept(edge, keys, limit, seed, width, COLUMNS), products, 0.0), axis=1)
    tl.store(out + edge, dots * scale, mask=real)
