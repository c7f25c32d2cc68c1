"""First weights that are read off the training cascades."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dmhant.data.context import Context

EXTRA_CASCADES = 2  # Added to each user's count, so that the users of one cascade do not lead the spectrum
PRIOR_WEIGHT = 2  # How far a user's count in one slice is drawn towards their mean over slices


def spectral_vectors(context: Context, width: int) -> Tensor:
    """(N, width) vectors that are alike for users who share cascades; zero for those who are in none.

    They are the leading singular vectors of the normalised incidence of users and cascades, less the first,
    which is only activity. A random rotation spreads them over all coordinates, and each has an RMS of 1.
    """
    from sklearn.utils.extmath import randomized_svd  # Slow to import, and only training needs it.

    cascades = context.cascades
    joined = np.bincount(cascades.users, minlength=context.n_users) + EXTRA_CASCADES
    entries = (joined[cascades.users] * cascades.lengths[cascades.owner]).astype(np.float32) ** -0.5
    incidence = sparse.csr_array(
        (entries, (cascades.users, cascades.owner)), (context.n_users, len(cascades))
    )
    users, strengths, _ = randomized_svd(incidence, min(width + 1, *incidence.shape), random_state=0)
    leading = torch.from_numpy(users * strengths)[:, 1:].float()
    vectors = leading @ torch.linalg.qr(torch.randn(width, width)).Q[: leading.shape[1]]
    return vectors * width**0.5 / (vectors.norm(dim=1, keepdim=True) + 1e-3)


def slice_lifts(context: Context, slice_of_event: np.ndarray, n_slices: int) -> Tensor:
    """(N, slices) the logarithm of how often a user is a target in a slice, over their mean; smoothed."""
    cascades, counts = context.cascades, np.zeros((context.n_users, n_slices))
    is_target = cascades.position > 0
    np.add.at(counts, (cascades.users[is_target], slice_of_event[is_target]), 1)
    mean = (counts.sum(1, keepdims=True) + 0.5) / n_slices
    return torch.from_numpy(np.log((counts + PRIOR_WEIGHT * mean) / ((1 + PRIOR_WEIGHT) * mean))).float()
