"""The likeliest users of each row, with their probabilities."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dmhant.data.batches import Prefixes
from dmhant.ops.backend import on_numba
from dmhant.ops.kernels.jit import kernel, share
from dmhant.ops.kernels.simd import exp, fill, largest, load, maximum, store, total

LANES = 32
FLOOR = -1e30  # Stands for −∞, so that a row of them is uniform and not NaN.
MOST_BY_INSERTION = 256


def top_users(logits: Tensor, top: int, n_users: int, prefixes: Prefixes) -> tuple[Tensor, Tensor]:
    """The `top` best users outside each row's prefix, and their softmax over all such users.

    Ties go to the lower user number. Where a row has too few candidates, the rest are −1.
    """
    if on_numba(logits) and top <= MOST_BY_INSERTION:
        users, chances = torch.empty(len(logits), top, dtype=torch.int64), logits.new_empty(len(logits), top)
        _top(logits.contiguous(), n_users, prefixes.users, prefixes.starts, prefixes.stops, users, chances)
        return users, chances
    masked = prefixes.mask(logits[:, :n_users].clamp(min=FLOOR))
    best, users = (part[:, :top] for part in masked.sort(dim=1, descending=True, stable=True))
    return users.masked_fill(best == -torch.inf, -1), masked.softmax(1).gather(1, users)


@kernel
def _top(
    parts: int, logits: Any, n_users: int, seen: Any, starts: Any, stops: Any, users: Any, out: Any
) -> None:
    last = users.shape[1] - 1
    for part in prange(parts):
        z = np.empty(n_users + LANES, logits.dtype)
        for row in range(*share(len(logits), part, parts)):
            for c in range(0, n_users, LANES):
                store(
                    z, c, LANES, maximum(load(logits, row * logits.shape[1] + c, n_users - c, LANES), FLOOR)
                )
            z[n_users:] = -np.inf
            for position in range(starts[row], stops[row]):
                z[seen[position]] = -np.inf
            best, chosen = out[row], users[row]
            best[:], chosen[:] = -np.inf, -1
            for c in range(0, n_users, LANES):
                if largest(load(z, c, LANES, LANES)) > best[last]:
                    for user in range(c, c + LANES):
                        if z[user] > best[last]:
                            place = last
                            while place and z[user] > best[place - 1]:
                                best[place], chosen[place] = best[place - 1], chosen[place - 1]
                                place -= 1
                            best[place], chosen[place] = z[user], user
            peak, masses = best[0], fill(z, 0, LANES)
            for c in range(0, n_users, LANES):
                masses += exp(load(z, c, LANES, LANES) - peak)
            if np.isnan(total(masses)) and stops[row] - starts[row] < n_users:
                chosen[0] = max(chosen[0], 0)  # A row of NaN must reach the caller, not look empty.
            for place in range(last + 1):
                best[place] = np.exp(best[place] - peak) / total(masses)
