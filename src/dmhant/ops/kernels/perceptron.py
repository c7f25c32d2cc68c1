"""The scorer's layers in one pass over each candidate, without gradients. GAIN"""

from typing import Any

import numpy as np
from numba import prange

from dmhant.ops.kernels.jit import inlined, kernel, share
from dmhant.ops.kernels.simd import load, maximum, store, total

FIRST, SECOND, INPUTS = 32, 16, 64  # The widths that the kernel holds in registers.


@inlined
def _four(x: Any, at: int, count: int, weight: Any, start: Any, width: int) -> tuple[Any, Any, Any, Any]:
    """ReLU(start + x W) for rows `at` to `at + 3`; four sums at a time keep the multipliers busy."""
    a = b = c = d = start
    for k in range(count):
        column = load(weight, k * width, width, width)
        a, b = a + column * x[at, k], b + column * x[at + 1, k]
        c, d = c + column * x[at + 2, k], d + column * x[at + 3, k]
    return maximum(a, 0), maximum(b, 0), maximum(c, 0), maximum(d, 0)


@kernel
def logits(
    parts: int, x: Any, first: Any, bias: Any, second: Any, second_bias: Any, last: Any, skip: Any, out: Any
) -> None:
    n = x.shape[1]
    for part in prange(parts):
        hidden = np.empty((4, FIRST), x.dtype)
        for row in range(len(x)):
            inputs, direct = x[row], load(skip, row * INPUTS, INPUTS, INPUTS)
            start, stop = share(n, part, parts)
            for step in range(start, stop, 4):
                at = min(step, n - 4)
                layer = _four(inputs, at, INPUTS, first, load(bias, row * FIRST, FIRST, FIRST), FIRST)
                for k in range(4):
                    store(hidden, k * FIRST, FIRST, layer[k])
                narrow = _four(hidden, 0, FIRST, second, load(second_bias, 0, SECOND, SECOND), SECOND)
                for k in range(step - at, min(4, stop - at)):
                    through = total(narrow[k] * load(last, 0, SECOND, SECOND))
                    out[row, at + k] = through + total(
                        direct * load(inputs, (at + k) * INPUTS, INPUTS, INPUTS)
                    )
