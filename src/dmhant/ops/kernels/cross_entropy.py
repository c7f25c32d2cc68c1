"""The CPU kernel of `linear_cross_entropy`.

An epoch of DMHANT on Douban takes 1.2 times as long without it.
"""

from typing import Any

import numpy as np
from numba import prange

from dmhant.ops.kernels.jit import kernel, share
from dmhant.ops.kernels.simd import exp, fill, largest, load, maximum, store, total

VECTOR_WIDTH = 32


@kernel
def to_gradient(
    parts: int, logits: Any, bias: Any, targets: Any, users: Any, starts: Any, stops: Any, losses: Any,
    grad_bias: Any,
) -> None:  # fmt: skip
    """Give each row's loss, and overwrite its logits with their gradient. `grad_bias` has a row per part."""
    classes = len(bias)
    for part in prange(parts):
        z, sums = np.empty(classes + VECTOR_WIDTH, bias.dtype), grad_bias[part]
        for row in range(*share(len(targets), part, parts)):
            for c in range(0, classes, VECTOR_WIDTH):
                logit = load(logits, row * classes + c, classes - c, VECTOR_WIDTH)
                store(z, c, VECTOR_WIDTH, logit + load(bias, c, classes - c, VECTOR_WIDTH))
            z[classes:] = -1e30
            for position in range(starts[row], stops[row]):
                if 0 <= users[position] < classes:  # A prefix may hold users who have no class.
                    z[users[position]] = -1e30
            tops, masses = fill(z, -1e30, VECTOR_WIDTH), fill(z, 0, VECTOR_WIDTH)
            for c in range(0, classes, VECTOR_WIDTH):
                tops = maximum(tops, load(z, c, VECTOR_WIDTH, VECTOR_WIDTH))
            top, chosen = largest(tops), z[targets[row]]
            for c in range(0, classes, VECTOR_WIDTH):
                weights = exp(load(z, c, VECTOR_WIDTH, VECTOR_WIDTH) - top)
                masses += weights
                store(z, c, VECTOR_WIDTH, weights)
            mass = total(masses)
            losses[row] = np.log(mass) + top - chosen
            z[targets[row]] -= mass
            for c in range(0, classes, VECTOR_WIDTH):
                slope = load(z, c, VECTOR_WIDTH, VECTOR_WIDTH) * (1 / mass)
                store(logits, row * classes + c, classes - c, slope)
                store(sums, c, classes - c, load(sums, c, classes - c, VECTOR_WIDTH) + slope)
