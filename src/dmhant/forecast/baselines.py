"""The usual ways to forecast a cascade's size. Each is fitted to one window, on the cascades before the test.

Each takes those cascades, their log₂(1 + further joiners), and the cascades to forecast; and gives such logs.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from dmhant.data.cascades import spans
from dmhant.evidence.scale import TimeScale
from dmhant.forecast.moments import Moments
from dmhant.forecast.signals import timing_signals

FITTED_CASCADES = 3000  # The self-exciting process is fitted on so many.


def constant(past: Moments, logs: np.ndarray, asked: Moments, horizon: float, scale: TimeScale) -> np.ndarray:
    return np.full(len(asked), logs.mean())


def log_linear(
    past: Moments, logs: np.ndarray, asked: Moments, horizon: float, scale: TimeScale
) -> np.ndarray:
    """Linear in the logarithm of the size so far."""
    return LinearRegression().fit(np.log(past.seen)[:, None], logs).predict(np.log(asked.seen)[:, None])


def self_exciting(
    past: Moments, logs: np.ndarray, asked: Moments, horizon: float, scale: TimeScale
) -> np.ndarray:
    """A Hawkes process in which an event's offspring have come by age t with chance 1 − (1 + t/c)^−θ.

    Each cascade has its own infectiousness, under a gamma prior. The root excites more than others, and later
    generations multiply the first by a constant. All six numbers are fitted for the least MSLE.
    """

    def forecasts(moments: Moments) -> Callable[[np.ndarray], np.ndarray]:
        events, row = spans(moments.roots, moments.seen), np.repeat(np.arange(len(moments)), moments.seen)
        ages, is_root = moments.now[row] - moments.source.known_times[events], events == moments.roots[row]

        def forecast(parameters: np.ndarray) -> np.ndarray:
            c, theta, root, shape, rate, generations = np.exp(parameters)
            left, left_then = ((1 + age / (c * scale.unit)) ** -theta for age in (ages, ages + horizon))
            weight = np.where(is_root, root, 1)
            infectiousness = (shape + moments.seen - 1) / (rate + np.bincount(row, weight * (1 - left)))
            return np.log2(1 + generations * infectiousness * np.bincount(row, weight * (left - left_then)))

        return forecast

    latest = slice(-FITTED_CASCADES, None)
    fitted, start = forecasts(past[latest]), np.array([0, -1, 1, 0, 0, 0])
    best = optimize.least_squares(lambda x: fitted(x) - logs[latest], start, bounds=(-10, 10), max_nfev=60)
    return forecasts(asked)(best.x)


def boosted_trees(
    past: Moments, logs: np.ndarray, asked: Moments, horizon: float, scale: TimeScale
) -> np.ndarray:
    """On the size, the latest joiners, the silence, the hour and the weekday."""
    trees = HistGradientBoostingRegressor(
        learning_rate=0.05, max_iter=300, early_stopping=len(past) >= 50, random_state=0
    )
    return trees.fit(timing_signals(past, scale).values, logs).predict(timing_signals(asked, scale).values)


SIZE_RULES = {
    "constant": constant,
    "log-linear": log_linear,
    "self-exciting": self_exciting,
    "boosted trees": boosted_trees,
}
