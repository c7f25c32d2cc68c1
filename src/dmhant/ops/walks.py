"""DeepWalk's vectors and DeepCas's walks. Both are sequential, and run on the CPU whatever the device."""

import numpy as np
from scipy import sparse

from dmhant.ops.kernels.walks import prefix_walks, skip_gram

__all__ = ["deepwalk", "prefix_walks"]


def deepwalk(
    friends: sparse.csr_array, width: int, seed: int, walks: int = 10, length: int = 40, window: int = 5
) -> np.ndarray:
    """(N, width) skip-gram vectors of uniform walks on a symmetric graph; zero for a user without friends."""
    rng, degrees = np.random.default_rng(seed), np.diff(friends.indptr)
    vectors = ((rng.random((len(degrees), width)) - 0.5) / width * (degrees > 0)[:, None]).astype(np.float32)
    if friends.nnz:
        starts = np.concatenate([rng.permutation(np.flatnonzero(degrees)) for _ in range(walks)])
        noise = np.repeat(np.arange(len(degrees)), np.rint(degrees**0.75).astype(np.int64))
        graph = friends.indptr.astype(np.int64), friends.indices.astype(np.int64)
        skip_gram(*graph, starts, noise, length, window, seed, vectors)
    return vectors
