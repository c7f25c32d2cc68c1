"""The `Attributes` features: how a candidate's attributes compare with those of the prefix's users."""

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.data.features import Features
from dmhant.data.memory import Memory
from dmhant.evidence.features import ATTRIBUTES
from dmhant.evidence.projection import Projection

DIMENSIONS, CATEGORIES = 24, 32  # Of a profile; and how many of a column's commonest values count
FITTED_EVENTS = 100_000


class Profiles:
    """Turns each user's attributes into one unit vector. All that it needs is fitted on training users."""

    def __init__(self, context: Context) -> None:
        self.training = context.user_features
        self.projection = Projection.fitted(self._columns(self.training), DIMENSIONS)
        profiles, cascades = self._profiles(context.memory(False)), context.cascades
        cascades = cascades.take(np.arange(0, len(cascades), len(cascades.users) // FITTED_EVENTS + 1))
        rows = np.flatnonzero(cascades.position > 0) - 1
        before = np.pad(_prefix_means(profiles, cascades)[rows], ((0, 0), (0, 1)), constant_values=1)
        ridge = before.T @ before + np.eye(before.shape[1])
        self.regression = np.linalg.solve(ridge, before.T @ profiles[cascades.users[rows + 1]])

    def _columns(self, features: Features) -> np.ndarray:
        """Numbers as their quantiles, categories as indicators, and vectors at unit length; 0 if missing."""
        columns = []
        for name, training in self.training.items():
            values = features[name].reshape(len(features[name]), -1)
            if training.dtype.kind != "f":
                labels, counts = np.unique(training[training >= 0], return_counts=True)
                columns.append(values[:, :1] == labels[np.argsort(-counts, kind="stable")[:CATEGORIES]])
            elif training.ndim > 1:
                columns.append(Projection.fitted(training, DIMENSIONS)(values))
            else:
                known = np.sort(training[~np.isnan(training)])
                places = np.searchsorted(known, values) + np.searchsorted(known, values, side="right")
                columns.append(np.where(np.isnan(values), 0, places / max(len(known), 1) - 1))
        return np.hstack(columns, dtype=np.float32)

    def _profiles(self, memory: Memory) -> np.ndarray:
        """(N + 1, d), with zeros for a user without attributes, and in the last row."""
        columns = self._columns(memory.user_features)
        return np.pad(self.projection(columns) * columns.any(axis=1, keepdims=True), ((0, 1), (0, 0)))

    def wanted(self, memory: Memory, prefixes: Cascades, rows: np.ndarray) -> np.ndarray:
        """(R, d, features): the vector that each feature holds a candidate's profile against."""
        profiles = memory.derived(self._profiles)
        mean = _prefix_means(profiles, prefixes)[rows]
        vectors = {
            "root": profiles[prefixes.users[rows - prefixes.position[rows]]],
            "last": profiles[prefixes.users[rows]],
            "mean": mean,
            "expected": mean @ self.regression[:-1] + self.regression[-1],
        }
        return np.stack([vectors[feature.against] for feature in ATTRIBUTES], axis=2, dtype=np.float32)

    def features(self, memory: Memory, users: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(R, n, features) of (R, n) users."""
        return 2 * memory.derived(self._profiles)[users] @ wanted


def _prefix_means(profiles: np.ndarray, cascades: Cascades) -> np.ndarray:
    """(E, d): the mean profile of each cascade's users up to each event."""
    sums = np.pad(profiles[cascades.users].cumsum(axis=0, dtype=np.float64), ((1, 0), (0, 0)))
    return (sums[1:] - sums[cascades.offsets[cascades.owner]]) / (cascades.position[:, None] + 1)
