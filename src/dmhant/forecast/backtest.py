"""Forecasts for each test cascade after one window, against what happened and against the usual rules."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import stats

from dmhant.data.memory import Memory
from dmhant.evaluation.probabilities import FLOOR, candidate_logits
from dmhant.forecast.baselines import SIZE_RULES
from dmhant.forecast.forecaster import Forecaster, Joiners
from dmhant.forecast.moments import Moments
from dmhant.forecast.periods import Periods
from dmhant.models.base import Model
from dmhant.models.rules import LIFETIMES, CascadeNeighbours, Recency
from dmhant.models.scoring import scores_of
from dmhant.models.settings import NeighbourSettings, RecencySettings
from dmhant.util.errors import DataError

OURS = "forecast"
CUTOFFS = 10, 100
CHOICE_CASCADES = 300  # The latest before the test, on which `recency` gets its lifetime
LARGE = 10  # A point forecast from which a count is called large


def backtest(
    forecaster: Forecaster, model: Model, periods: Periods, observe: float, horizon: float
) -> dict[str, Any]:
    """`model` gives the next-user ranking. Each figure is a `mean` over cascades, with a 95% interval."""
    past, asked = (
        (periods.train + periods.valid).at_age(observe, horizon),
        periods.test.at_age(observe, horizon),
    )
    for moments, name in ((asked, "the test period"), (past, "the time before the test")):
        if len(moments) < 2:
            raise DataError(
                f"Too few cascades start early enough in {name} for the window and the horizon to end within "
                "it. Choose shorter ones."
            )
    (past_counts, counts), memory = (
        (m.further(np.array([[horizon]]))[:, 0] for m in (past, asked)),
        periods.memory,
    )
    outlook = forecaster.outlook(asked, memory)
    sizes, ours = forecaster.sizes(outlook, horizon), forecaster.likeliest(outlook, horizon, CUTOFFS[-1])
    logs = {OURS: np.log2(1 + sizes.size)} | {
        name: rule(past, np.log2(1 + past_counts), asked, horizon, forecaster.extractor.scale).clip(min=0)
        for name, rule in SIZE_RULES.items()
    }
    errors = {name: (log - np.log2(1 + counts)) ** 2 for name, log in logs.items()}
    rankings = {OURS: ours.users} | _rival_rankings(model, past[-CHOICE_CASCADES:], asked, memory, horizon)
    covered, is_large = (sizes.low <= counts) & (counts <= sizes.high), sizes.size >= LARGE
    return {
        "observe": observe,
        "horizon": horizon,
        "cascades": len(asked),
        "joiners": int(counts.sum()),
        "msle": {name: _mean(error) for name, error in errors.items()},
        "msle_less_ours": {name: _mean(errors[name] - errors[OURS]) for name in SIZE_RULES},
        "interval": {
            "coverage": _mean(covered),
            "coverage_large": _mean(covered[is_large]),
            "coverage_small": _mean(covered[~is_large]),
            "width": _mean(sizes.high - sizes.low),
        },
        "anyone": {"predicted": _mean(sizes.anyone), "observed": _mean(counts > 0)},
        **{
            f"recall@{k}": {
                name: _mean(_recalls(users[:, :k], asked, horizon)) for name, users in rankings.items()
            }
            for k in CUTOFFS
        },
        "calibration": _calibration(ours, _hits(ours.users, asked, horizon)),
    }


def _mean(values: np.ndarray) -> dict[str, Any]:
    if len(values) < 2:
        return {
            "mean": float(values[0]) if len(values) else None,
            "low": None,
            "high": None,
            "cascades": len(values),
        }
    mean, margin = float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(1.0 * values))
    return {"mean": mean, "low": mean - margin, "high": mean + margin, "cascades": len(values)}


def _hits(users: np.ndarray, moments: Moments, horizon: float) -> np.ndarray:
    return np.isin(np.arange(len(moments))[:, None] << 32 | users, moments.joiners(horizon))


def _recalls(users: np.ndarray, moments: Moments, horizon: float) -> np.ndarray:
    """For each cascade that anyone joined. A newcomer is a miss."""
    counts = moments.count_until(moments.now + horizon) - moments.seen
    return _hits(users, moments, horizon).sum(1)[counts > 0] / counts[counts > 0]


def _calibration(joiners: Joiners, hits: np.ndarray) -> list[dict[str, float]]:
    """All the listed users of all cascades, in ten groups of equal size by their chance."""
    chances, hits = joiners.chances[joiners.users >= 0].astype(float), hits[joiners.users >= 0]
    deciles = np.array_split(np.argsort(chances, kind="stable"), 10)
    return [
        {"chance": chances[rows].mean(), "predicted": chances[rows].sum(), "observed": int(hits[rows].sum())}
        for rows in deciles
        if len(rows)
    ]


def _rival_rankings(
    model: Model, past: Moments, asked: Moments, memory: Memory, horizon: float
) -> dict[str, np.ndarray]:
    """The rules count up to now; the next-user ranking is what `predict` gives after the last event."""
    recency = Recency(RecencySettings(live=memory.live), model.context)
    neighbours = CascadeNeighbours(NeighbourSettings(live=memory.live), model.context)

    def recall(lifetime: float) -> float:
        recency.lifetime.fill_(lifetime)
        return _recalls(_ranked(recency, past, memory), past, horizon).sum()

    recency.lifetime.fill_(max(recency.span * LIFETIMES[: None if memory.live else 1], key=recall))
    return {
        "next-user ranking": _ranked(model, asked, memory, at_last_event=True),
        "recency": _ranked(recency, asked, memory),
        "neighbour vote": _ranked(neighbours, asked, memory),
    }


def _ranked(model: Model, moments: Moments, memory: Memory, at_last_event: bool = False) -> np.ndarray:
    """(R, top) users, filled up with −1."""
    found = []
    for _, batch in moments.batches(memory, next(model.buffers(), torch.zeros(0)).device):
        batch, done = replace(batch, now=None) if at_last_event else batch, 0
        for block in scores_of(model, batch):
            rows, done = slice(done, done + len(block)), done + len(block)
            best, users = candidate_logits(block, batch, rows, model.logits).topk(
                min(CUTOFFS[-1], memory.n_users)
            )
            found.append(users.masked_fill(best <= FLOOR, -1).cpu().numpy())
    return np.concatenate(found)
