"""The random mask of DropMessage and dropout: a hash of (seed, row, column), the same on every back end.

No mask is stored. The backward pass draws it again from the seed.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

WORD = 0xFFFFFFFF


def row_hash(row: Any, seed: Any) -> Any:
    """32 well-mixed bits. Written to run alike on int64 scalars, arrays and tensors, and in Triton."""
    x = (row * 0x61C88647 + seed) & 0xFFFFFFFF
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return x ^ (x >> 15)


@cache
def column_keys(width: int, device: torch.device) -> Tensor:
    """(width,) int32: an odd, random-looking multiplier for each column."""
    keys = (row_hash(np.arange(width), 0x5BD1E995) | 1).astype(np.uint32).view(np.int32)
    with torch.inference_mode(False):
        return torch.from_numpy(keys).to(device)


def threshold(rate: float) -> int:
    """An element is kept when its 32-bit hash reaches this."""
    return min(round(rate * 2**32), WORD)


def draw_seed() -> int:
    """A new seed from PyTorch's CPU generator, so that no device is waited for."""
    return int(torch.randint(2**31, ()))


def keep_mask(rows: int, width: int, rate: float, seed: int, device: torch.device, first: int = 0) -> Tensor:
    """(rows, width) bool, false with probability `rate`: the mask from row `first` on."""
    keys = column_keys(width, device)
    hashes = row_hash(torch.arange(first, first + rows, device=device), seed).to(torch.int32)
    # int32 products wrap as unsigned ones do, and flipping the top bit makes signed order the unsigned one.
    return ((hashes[:, None] ^ keys) * keys) ^ -(2**31) >= threshold(rate) - 2**31
