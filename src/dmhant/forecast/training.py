"""Training a forecaster, at drawn moments and horizons of the training and validation periods."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dmhant.data.prepared import Prepared
from dmhant.evidence.extractor import Candidates
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.forecast.forecaster import Forecaster, Outlook, cascade_facts
from dmhant.forecast.growth import BINS, NETWORKS
from dmhant.forecast.joiners import STRETCHES, TARGETS, Examples, by_stretch
from dmhant.forecast.periods import Periods
from dmhant.models.evidence import Evidence
from dmhant.util import progress

# Training draws the fewer of so many moments for each cascade and for each event, within these bounds.
MOMENTS_PER_CASCADE, MOMENTS_PER_EVENT, FEWEST_MOMENTS, MOST_MOMENTS = 40, 0.6, 2000, 130_000
EPOCHS, FEWEST_STEPS, WEIGHT_DECAY = 3, 150, 0.3
GROWTH_STEP, GROWTH_RATE, HORIZONS = 256, 0.012, 8
JOINER_MOMENTS, JOINER_STEP, DRAWS = 14_000, 96, 40
_seeded = threading.Lock()  # Held while PyTorch's generator is ours


def evidence_in(model: nn.Module) -> Evidence | None:
    return next((part for part in model.modules() if isinstance(part, Evidence)), None)


def forecaster_of(
    model: nn.Module, data: Prepared, seed: int, weights: dict[str, Any] | None
) -> Forecaster | None:
    """With these weights, or else trained now. The caller's random state stays as it is."""
    evidence = evidence_in(model)
    if not evidence or data.context.clock == "none":
        return None
    device = evidence.scorer.shift.device
    with _seeded, torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        forecaster = Forecaster(evidence, data.memory("train", live=False)).to(device)
        if weights is None:
            progress.note("Learning to forecast.")
            _fit(forecaster, Periods.of(data), evidence)
        else:
            forecaster.load_state_dict(weights)
    return forecaster.eval()


def _fit(forecaster: Forecaster, periods: Periods, evidence: Evidence) -> None:
    rng, period = np.random.default_rng(int(torch.randint(2**31, ()))), periods.train + periods.valid
    unit = forecaster.extractor.scale.unit
    ages = np.append(period.joiner_ages(), unit)
    longest = max(periods.test.end - period.begin if period.end < np.inf else ages.max(), unit)
    spans = np.minimum(np.quantile(ages, [0.35, 0.8]), longest / np.array([40, 10]))
    forecaster.spans.copy_(torch.from_numpy(spans))
    forecaster.growth.measure(period, longest)

    count = min(MOMENTS_PER_CASCADE * len(period.index), MOMENTS_PER_EVENT * len(ages))
    count = int(np.clip(count, FEWEST_MOMENTS, MOST_MOMENTS))
    moments = period.drawn(count, float(forecaster.growth.edges[0]), longest, rng)
    outlook = forecaster.outlook(moments, periods.memory)
    _fit_growth(forecaster, outlook, ages, rng)
    _fit_joiners(forecaster, outlook.of(slice(min(JOINER_MOMENTS, len(ages) // 3 + 50))), evidence, rng)


def _fit_growth(forecaster: Forecaster, outlook: Outlook, ages: np.ndarray, rng: np.random.Generator) -> None:
    """Half of the horizons are about as long as cascades last, by their joiners' `ages`; half are any."""
    growth, moments, longest = forecaster.growth, outlook.moments, forecaster.longest
    shape, shortest = (len(moments), HORIZONS), float(growth.edges[0])
    usual = (rng.choice(ages, shape) + moments.ages[:, None]) * rng.lognormal(1, 1.5, shape)
    anywhere = shortest / 2 * (2 * longest / shortest) ** rng.random(shape)
    horizons = np.where((rng.random(shape) < 0.5) & (usual < longest), usual, anywhere)
    counts = forecaster.on_device(moments.further(horizons)).float()
    covered = growth.covered(moments.ages, horizons)
    growth.standardise(outlook.signals)

    def loss() -> Tensor:
        rows = torch.randint(len(moments), (NETWORKS, GROWTH_STEP))
        return growth.loss(outlook.signals[rows], outlook.usual[rows], covered[rows], counts[rows])

    _minimise(growth, loss, EPOCHS * len(moments) // GROWTH_STEP, GROWTH_RATE)


def _fit_joiners(
    forecaster: Forecaster, outlook: Outlook, evidence: Evidence, rng: np.random.Generator
) -> None:
    joiners, count = forecaster.joiners, len(outlook.moments)
    examples, known_share = _examples(forecaster, outlook, rng)
    used = np.append(evidence.used_inputs(), np.ones(outlook.signals.shape[1] + STRETCHES, bool))
    joiners.start_from(evidence.scorer)
    joiners.standardise(examples.features[:2000].flatten(0, 1), examples.facts, forecaster.on_device(used))
    nn.init.constant_(joiners.usual_level, np.log(known_share))

    def loss() -> Tensor:
        return joiners.loss(examples.of(torch.randint(count, (JOINER_STEP,))))

    rate = 0.002 + 0.003 * count / JOINER_MOMENTS  # On a small log it should stay near the scorer.
    _minimise(joiners, loss, EPOCHS * count // JOINER_STEP, rate)


def _examples(forecaster: Forecaster, outlook: Outlook, rng: np.random.Generator) -> tuple[Examples, float]:
    """The joiner model's training data, and the share of its joiners who were known beforehand."""
    growth, moments, increments = forecaster.growth, outlook.moments, forecaster.increments(outlook)
    observed = np.minimum(moments.end - moments.now, forecaster.longest)[:, None]
    n_later = moments.count_until(moments.now[:, None] + observed) - moments.seen[:, None]
    stands_for = np.maximum(n_later / TARGETS, 1)
    places = ((np.arange(TARGETS) + rng.random(stands_for.shape)) * stands_for).astype(int)
    events = (moments.roots + moments.seen)[:, None] + np.minimum(places, n_later - 1)
    targets = np.where(places < n_later, moments.source.users[events], -1)
    batches = moments.batches(outlook.memory, increments.device)
    parts = [forecaster.extractor.sample(batch, DRAWS, targets=targets[rows]) for rows, batch in batches]
    drawn = Candidates(*map(np.concatenate, zip(*parts, strict=True)))

    waits = np.minimum(moments.waits(drawn.users), observed)
    bins = np.searchsorted(growth.edges.cpu().numpy()[:-1], waits[:, :TARGETS])
    expected = (increments * growth.covered(moments.ages, observed)[..., 0]).sum(1)
    examples = Examples(
        *forecaster.joiner_inputs(drawn, cascade_facts(outlook.signals, increments)),
        stretches=forecaster.on_device(bins * STRETCHES // BINS),
        joiners=forecaster.on_device(stands_for).float(),
        exposures=by_stretch(growth.covered(moments.ages, waits[:, TARGETS:]).mT * increments[:, None]),
        # One cascade's joiners rise and fall together, so many expected ones do not count as many examples.
        weights=(1 + expected / TARGETS).rsqrt(),
    )
    n_known = (drawn.corrections[:, :TARGETS] > NOT_DRAWN).sum()
    return examples, (n_known + 1) / ((targets >= 0).sum() + 1)


def _minimise(model: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    steps = max(steps, FEWEST_STEPS)
    optimiser = torch.optim.AdamW(model.train().parameters(), rate, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, steps, pct_start=0.15, cycle_momentum=False
    )
    with torch.enable_grad():
        for _ in range(steps):
            loss().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    model.eval()
