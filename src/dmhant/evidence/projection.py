"""Vectors made ready to be compared by their cosine."""

from dataclasses import dataclass

import numpy as np

FITTED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Projection:
    """Centres vectors, keeps their first principal components, and gives them unit length."""

    mean: np.ndarray
    components: np.ndarray

    @classmethod
    def fitted(cls, training: np.ndarray, most: int) -> "Projection":
        known = training[~np.isnan(training).any(axis=1)]
        known = known[:: len(known) // FITTED_ROWS + 1].astype(np.float64)
        mean = known.sum(axis=0) / max(len(known), 1)
        components = np.linalg.eigh((known - mean).T @ (known - mean))[1][:, -most:]
        return cls(mean.astype(np.float32), components.astype(np.float32))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """A row with NaN becomes zero."""
        projected = np.nan_to_num((vectors - self.mean) @ self.components)
        return (projected / np.maximum(np.linalg.norm(projected, axis=1)[:, None], 1e-9)).astype(np.float32)
