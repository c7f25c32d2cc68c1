"""The CPU kernels of `causal_attention`. An epoch of DMHANT on Douban takes 1.2 times as long without them.

`qkv` is (P, 3, heads, w), `offsets` says where each cascade starts, and `firsts` gives each cascade's first
query that is worked out.
"""

from typing import Any

import numpy as np
from numba import prange

from dmhant.ops.kernels.jit import compiled, inlined, kernel
from dmhant.ops.kernels.simd import between, exp, fill, load, maximum, store, total, where

QUERIES = 16  # A SIMD vector holds one number for each of this many queries.


@compiled
def _tasks(offsets: Any, heads: int, parts: int) -> tuple[Any, int]:
    """Bounds that divide the (cascade, head) pairs into runs of equal work, and the greatest length."""
    work, longest = np.zeros((len(offsets) - 1) * heads + 1), 0
    for task in range(len(work) - 1):
        length = offsets[task // heads + 1] - offsets[task // heads]
        work[task + 1] = work[task] + length * (length + 3 * QUERIES)
        longest = max(longest, length)
    bounds = np.full(parts + 1, len(work) - 1)
    for task in range(len(work) - 2, -1, -1):
        bounds[: int(work[task] * parts / work[-1]) + 1] = task
    return bounds, longest


@inlined
def _dots(columns: Any, rows: Any, at: int) -> Any:
    """The products of QUERIES vectors, held column by column, with the one that starts at `rows[at]`."""
    dots = fill(columns, 0, QUERIES)
    for c in range(len(columns)):
        dots += load(columns, c * QUERIES, QUERIES, QUERIES) * rows[at + c]
    return dots


@inlined
def _softmax(qkv: Any, head: int, start: int, first: int, count: int, queries: Any, weights: Any) -> Any:
    """Leave the unnormalised weights of `count` queries from `first` on in `weights`; return their sums."""
    _, _, heads, width = qkv.shape
    flat, scale = qkv.flat, 1 / np.sqrt(width)
    for query in range(QUERIES):
        for c in range(width):
            queries[c, query] = qkv[first + min(query, count - 1), 0, head, c] * scale
    top, sums = fill(qkv, -1e30, QUERIES), fill(qkv, 0, QUERIES)
    for key in range(start, first + count):
        logits = _dots(queries, flat, ((key * 3 + 1) * heads + head) * width)
        logits = where(between(key - first, QUERIES, top), logits, -1e30)
        top = maximum(top, logits)
        store(weights, (key - start) * QUERIES, QUERIES, logits)
    for at in range(0, (first + count - start) * QUERIES, QUERIES):
        weight = exp(load(weights, at, QUERIES, QUERIES) - top)
        sums += weight
        store(weights, at, QUERIES, weight)
    return sums


@inlined
def _mix(weights: Any, qkv: Any, which: int, head: int, start: int, stop: int, scale: Any, out: Any) -> None:
    """out[c] = scale · Σ over keys of weights[key] · qkv[key, which, head, c]."""
    for c in range(qkv.shape[3]):
        mixed = fill(qkv, 0, QUERIES)
        for key in range(start, stop):
            mixed += load(weights, (key - start) * QUERIES, QUERIES, QUERIES) * qkv[key, which, head, c]
        store(out, c * QUERIES, QUERIES, mixed * scale)


@kernel
def forward(parts: int, qkv: Any, offsets: Any, firsts: Any, out: Any) -> None:
    _, _, heads, width = qkv.shape
    bounds, longest = _tasks(offsets, heads, parts)
    for part in prange(parts):
        columns, weights = np.empty((width, QUERIES), qkv.dtype), np.empty((longest, QUERIES), qkv.dtype)
        for task in range(bounds[part], bounds[part + 1]):
            start, stop, head = offsets[task // heads], offsets[task // heads + 1], task % heads
            for first in range(firsts[task // heads], stop, QUERIES):
                count = min(QUERIES, stop - first)
                sums = _softmax(qkv, head, start, first, count, columns, weights)
                _mix(weights, qkv, 2, head, start, first + count, 1 / sums, columns)
                for query in range(count):
                    for c in range(width):
                        out[first + query, head, c] = columns[c, query]


@kernel
def backward(parts: int, qkv: Any, offsets: Any, firsts: Any, grad: Any, out: Any) -> None:
    _, _, heads, width = qkv.shape
    bounds, longest = _tasks(offsets, heads, parts)
    for part in prange(parts):
        queries, grads = np.empty((width, QUERIES), qkv.dtype), np.empty((width, QUERIES), qkv.dtype)
        weights, slopes = np.empty((longest, QUERIES), qkv.dtype), np.empty((longest, QUERIES), qkv.dtype)
        for task in range(bounds[part], bounds[part + 1]):
            start, stop, head = offsets[task // heads], offsets[task // heads + 1], task % heads
            for first in range(firsts[task // heads], stop, QUERIES):
                count = min(QUERIES, stop - first)
                inverse = 1 / _softmax(qkv, head, start, first, count, queries, weights)
                for query in range(QUERIES):
                    for c in range(width):
                        grads[c, query] = grad[first + query, head, c] if query < count else 0
                mean = fill(qkv, 0, QUERIES)
                for key in range(start, first + count):
                    slope = _dots(grads, qkv.flat, ((key * 3 + 2) * heads + head) * width)
                    mean += slope * load(weights, (key - start) * QUERIES, QUERIES, QUERIES) * inverse
                    store(slopes, (key - start) * QUERIES, QUERIES, slope)
                for key in range(start, first + count):
                    at = (key - start) * QUERIES
                    weight = load(weights, at, QUERIES, QUERIES) * inverse
                    slope = weight * (load(slopes, at, QUERIES, QUERIES) - mean)
                    store(slopes, at, QUERIES, slope)
                    for c in range(width):
                        out[key, 1, head, c] += total(slope * load(queries, c * QUERIES, QUERIES, QUERIES))
                        out[key, 2, head, c] += total(weight * load(grads, c * QUERIES, QUERIES, QUERIES))
                _mix(slopes, qkv, 1, head, start, first + count, 1 / np.sqrt(width), grads)
                for query in range(count):
                    for c in range(width):
                        out[first + query, 0, head, c] = grads[c, query]
