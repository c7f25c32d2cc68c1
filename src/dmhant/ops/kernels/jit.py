"""Compiling Numba kernels once, and calling them on tensors with PyTorch's thread count."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import numba
import numpy as np
import torch

# Numba's own rewriting of array expressions only adds compile time here.
_PRANGE_ONLY = dict.fromkeys(("comprehension", "reduction", "inplace_binop", "setitem", "numpy"), False)


def _start_numba() -> None:
    """Numba shares PyTorch's OpenMP threads, and resets their number when it starts."""
    chosen = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(chosen)


_start_numba()


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """A Numba function, cached beside the package or else in the user's cache."""
    dispatcher = numba.njit(function, error_model="numpy", nogil=True, **options)
    with suppress(RuntimeError):  # Neither place is writable: compile in each process.
        dispatcher.enable_caching()
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A small Numba function that is compiled into its callers."""
    return numba.njit(function, error_model="numpy", forceinline=True, _nrt=False, no_cpython_wrapper=True)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(parts, ...)`, which loops over `prange(parts)`; it is called without `parts`.

    Tensors must be contiguous, and arrive as arrays (bfloat16 ones as uint16).
    """
    dispatcher = compiled(function, parallel=dict(_PRANGE_ONLY))

    @wraps(function)
    def call(*arguments: Any) -> None:
        parts = threads()
        numba.set_num_threads(parts)
        dispatcher(parts, *(_array(a) if isinstance(a, torch.Tensor) else a for a in arguments))

    return call


def threads() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def _array(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@inlined
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """One part's range out of `count` equal items."""
    return count * np.int64(part) // parts, count * (np.int64(part) + 1) // parts  # type: ignore[return-value]


@compiled
def balanced(offsets: np.ndarray, parts: int) -> np.ndarray:
    """(parts + 1,) bounds that divide CSR rows into runs with about equal work."""
    rows = len(offsets) - 1
    bounds = np.full(parts + 1, rows)
    part = 0
    for row in range(rows):
        while (offsets[row] + row) * parts >= (offsets[rows] + rows) * part:
            bounds[part] = row
            part += 1
    return bounds
