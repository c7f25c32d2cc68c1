"""Compiling Numba kernels once, and calling them on tensors with PyTorch's thread count."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper, wraps
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch

from dmhant.util.code import imported_files

# Numba's own rewriting of array expressions only adds compile time here.
_PRANGE_ONLY = dict.fromkeys(("comprehension", "reduction", "inplace_binop", "setitem", "numpy"), False)
# Held by the one Python thread that is using Numba's threads: its `workqueue` layer aborts on a second.
_thread_pool = threading.Lock()
_forked = False


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """A Numba function, cached beside the package or else in the user's cache.

    Numba names a cache entry after the function, and checks only that function's file. Constants and
    functions from other files are compiled in as well, and so are the options: the name must cover them.
    """
    key = hashlib.sha256(f"{_source_digest(function.__module__)} {options}".encode()).hexdigest()[:12]
    renamed = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    update_wrapper(renamed, function).__qualname__ += f"_{key}"
    dispatcher = numba.njit(renamed, error_model="numpy", nogil=True, **options)
    with suppress(RuntimeError):  # Neither place is writable: compile in each process.
        dispatcher.enable_caching()
    return dispatcher


@cache
def _source_digest(module: str) -> str:
    """A digest of a module's source and of all the source in this package that it imports."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in imported_files(module))).hexdigest()


def inlined(function: Callable[..., Any]) -> Any:
    """A small Numba function that is compiled into its callers."""
    return numba.njit(function, error_model="numpy", forceinline=True, _nrt=False, no_cpython_wrapper=True)


def stepwise(function: Callable[..., Any]) -> Any:
    """A `compiled` function that allocates nothing. It counts no references, on which threads contend."""
    return compiled(function, _nrt=False)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(parts, ...)`, which loops over `prange(parts)`; it is called without `parts`.

    Tensors must be contiguous, and arrive as arrays (bfloat16 ones as uint16). While another Python thread
    is inside a parallel kernel, the parts run one after another on the caller's thread, with the same result.
    """
    serial, parallel = compiled(function), compiled(function, parallel=dict(_PRANGE_ONLY))

    @wraps(function)
    def call(*arguments: Any) -> None:
        parts, arrays = threads(), [_array(a) if isinstance(a, torch.Tensor) else a for a in arguments]
        if parts > 1 and _thread_pool.acquire(blocking=False):
            try:
                _start_numba()
                numba.set_num_threads(parts)
                parallel(parts, *arrays)
            finally:
                _thread_pool.release()
        else:
            serial(parts, *arrays)

    return call


def threads() -> int:
    """The number of parts into which a kernel divides its work."""
    return 1 if _forked else min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def set_threads(count: int) -> None:
    """Set the threads of PyTorch and of the kernels. A forked process stays on one."""
    torch.set_num_threads(1 if _forked else count)


@cache
def _start_numba() -> None:
    """Numba shares PyTorch's OpenMP threads, and resets their number when it starts."""
    chosen = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(chosen)


def _after_fork() -> None:
    """GNU OpenMP's threads do not survive a fork: PyTorch would wait for them for ever, and Numba abort."""
    global _forked
    _forked = True
    set_threads(1)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def _array(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@inlined
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """One part's range out of `count` equal items."""
    return count * np.int64(part) // parts, count * (np.int64(part) + 1) // parts  # type: ignore[return-value]


@inlined
def first_from(times: Any, start: int, stop: int, moment: float) -> int:
    """The first of the sorted `times[start:stop]` that is not before `moment`, or else `stop`."""
    if start == stop or times[stop - 1] < moment:
        return stop
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if times[middle] < moment else (start, middle)
    return start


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
