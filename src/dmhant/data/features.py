"""Named arrays with a row for each event, item or user. They are cut, joined and stored all alike."""

from collections.abc import Mapping

import numpy as np

Features = Mapping[str, np.ndarray]


def rows_of(features: Features, index: np.ndarray) -> Features:
    return {name: array[index] for name, array in features.items()}


def joined(first: Features, first_rows: int, second: Features, second_rows: int) -> Features:
    """One's rows above the other's. A feature that only one has is missing in the other's: NaN, or −1."""

    def rows(features: Features, name: str, count: int) -> np.ndarray:
        if name in features:
            return features[name]
        like = {**first, **second}[name]
        return np.full((count, *like.shape[1:]), np.nan if like.dtype.kind == "f" else -1, like.dtype)

    return {
        name: np.concatenate([rows(first, name, first_rows), rows(second, name, second_rows)])
        for name in {**first, **second}
    }
