"""How much weight each of several scores gets, by the likelihood of targets among drawn candidates."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

PULL = 5.0  # Towards the first score alone, in nats, so that a few targets cannot mislead.


class Mixture(NamedTuple):
    weights: np.ndarray
    surprise: float  # The mean negative log-likelihood of a target, with the pull


def fitted_mixture(terms: Tensor, corrections: Tensor, pull: float = PULL) -> Mixture:
    """The best weights of a softmax over each row's candidates, of whom the first is the target.

    Args:
        terms: (R, n, k) each candidate's k scores.
        corrections: (R, n) what sampling asks to be added to their weighted sum.
    """
    terms, first_alone = terms.float(), np.eye(terms.shape[2])[0]
    terms = terms - terms[:, :1]
    scale = max(len(terms), 1)

    def chances(weights: np.ndarray) -> tuple[Tensor, Tensor]:
        """(R, n) log-probabilities, and the (R, k) terms that they expect."""
        log_p = (terms @ terms.new_tensor(weights) + corrections).log_softmax(1)
        return log_p, (log_p.exp()[:, None] @ terms)[:, 0]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        (log_p, expected), away = chances(weights), weights - first_alone
        surprise, slope = -float(log_p[:, 0].sum(dtype=torch.float64)), expected.double().sum(0).cpu().numpy()
        return (surprise + pull * away @ away) / scale, (slope + 2 * pull * away) / scale

    def curvature(weights: np.ndarray) -> np.ndarray:
        log_p, expected = chances(weights)
        spread = ((terms - expected[:, None]) * (log_p / 2).exp()[..., None]).flatten(0, 1)
        return ((spread.T @ spread).double().cpu().numpy() + 2 * pull * np.eye(len(weights))) / scale

    best = optimize.minimize(
        objective, first_alone, method="trust-exact", jac=True, hess=curvature, options={"gtol": 1e-3}
    )
    return Mixture(best.x, float(best.fun))
