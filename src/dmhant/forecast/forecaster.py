"""The growth model and the joiner model together: their training, and their forecasts."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dmhant.data.memory import Memory
from dmhant.data.prepared import Prepared
from dmhant.evidence.extractor import Candidates, FeatureExtractor
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.forecast.growth import BINS, NETWORKS, GrowthModel, Sizes, sizes_of
from dmhant.forecast.joiners import STRETCHES, TARGETS, Examples, JoinerModel, by_stretch
from dmhant.forecast.moments import Moments
from dmhant.forecast.periods import Periods
from dmhant.forecast.signals import signals_of
from dmhant.models.evidence import Evidence
from dmhant.util import progress

# Training draws the fewer of so many moments for each cascade and for each event, within these bounds.
MOMENTS_PER_CASCADE, MOMENTS_PER_EVENT, FEWEST_MOMENTS, MOST_MOMENTS = 40, 0.6, 2000, 130_000
GROWTH_EPOCHS, GROWTH_STEP, HORIZONS = 3, 256, 8
JOINER_MOMENTS, JOINER_EPOCHS, JOINER_STEP, DRAWS = 14_000, 3, 96, 40
FEWEST_STEPS = 150
SHORTLIST, SAMPLED = 768, 256  # Users whose evidence is read, and who stand for the others
SIZE_ROWS = 256
_seeded = threading.Lock()  # Held while PyTorch's generator is ours


class Joiners(NamedTuple):
    """(R, top) the likeliest users, filled up with −1, and their chances."""

    users: np.ndarray
    chances: np.ndarray


class Outlook(NamedTuple):
    """All that the forecasts at some moments need, for any horizon."""

    moments: Moments
    memory: Memory
    signals: Tensor
    usual: Tensor

    def of(self, rows: np.ndarray | slice) -> "Outlook":
        return Outlook(self.moments[rows], self.memory, self.signals[rows], self.usual[rows])


class Forecaster(nn.Module):
    """It reads the evidence that a trained scorer reads, and starts from that scorer's weights."""

    spans: Tensor

    def __init__(self, evidence: Evidence, memory: Memory) -> None:
        super().__init__()
        context, settings = replace(evidence.context, known_only=True), evidence.settings
        self.extractor = FeatureExtractor(
            context, context.clock == "absolute", settings.history, settings.window
        )
        self.register_buffer(
            "spans", torch.ones(2, dtype=torch.float64)
        )  # Over which past growth is measured
        first = memory.cascades.take(np.array([np.nanargmin(memory.cascades.start_times())]))
        example = Moments(first, np.zeros(1, int), first.start_times())
        names = signals_of(example, replace(memory, cascades=first), self.extractor, (1, 1)).names
        self.growth, self.joiners = GrowthModel(len(names)), JoinerModel(names, settings.hidden)

    @property
    def longest(self) -> float:
        """The longest horizon."""
        return float(self.growth.edges[-1])

    def outlook(self, moments: Moments, memory: Memory) -> Outlook:
        signals = signals_of(moments, memory, self.extractor, tuple(self.spans.tolist())).values
        return Outlook(moments, memory, self._put(signals), self.growth.usual(moments.ages))

    def _put(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.spans.device)

    def _covered(self, outlook: Outlook, horizon: float | np.ndarray) -> Tensor:
        ages = outlook.moments.ages
        return self.growth.covered(ages, np.broadcast_to(horizon, ages.shape)[:, None])

    @torch.no_grad()
    def sizes(self, outlook: Outlook, horizon: float | np.ndarray) -> Sizes:
        columns = outlook.signals, outlook.usual, self._covered(outlook, horizon)
        blocks = zip(*(column.split(SIZE_ROWS) for column in columns), strict=True)
        found = [sizes_of(self.growth(signals, usual), covered) for signals, usual, covered in blocks]
        return Sizes(*map(np.concatenate, zip(*found, strict=True)))

    @torch.no_grad()
    def _increments(self, outlook: Outlook) -> Tensor:
        return self.growth(outlook.signals, outlook.usual).mean_increments()

    def expected(self, outlook: Outlook, horizon: float) -> np.ndarray:
        """(R,) the mean number of joiners."""
        return (self._increments(outlook) * self._covered(outlook, horizon)[..., 0]).sum(1).cpu().numpy()

    @torch.no_grad()
    def likeliest(self, outlook: Outlook, horizon: float | np.ndarray, top: int) -> Joiners:
        top, increments = min(top, outlook.memory.n_users), self._increments(outlook)
        expected = by_stretch(increments * self._covered(outlook, horizon)[..., 0])
        facts, shape = _cascade_facts(outlook.signals, increments), (len(expected), top)
        found = Joiners(np.full(shape, -1), np.zeros(shape, np.float32))
        for group, batch in outlook.moments.batches(outlook.memory, self.spans.device):
            for listed in self.extractor.shortlists(batch, max(SHORTLIST, top), SAMPLED, SAMPLED):
                rows, users = group[listed.rows], listed.candidates.users
                chances = self.joiners.chances(*self._inputs(listed.candidates, facts[rows]), expected[rows])
                best, places = chances.masked_fill(self._put(users < 0), -1)[:, : listed.size].topk(top)
                found.users[rows] = np.take_along_axis(users, places.cpu().numpy(), 1)
                found.chances[rows] = best.clamp(min=0).cpu().numpy()
        return found

    def _inputs(self, found: Candidates, cascade_facts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        facts = torch.cat([self._put(found.facts), cascade_facts], 1)
        return self._put(found.features), facts, self._put(found.corrections)

    def fit(self, periods: Periods, evidence: Evidence) -> None:
        """Learn from the training and validation periods. Randomness comes from PyTorch's generator."""
        rng, period = np.random.default_rng(int(torch.randint(2**31, ()))), periods.train + periods.valid
        ages = np.append(period.joiner_ages(), self.extractor.scale.unit)
        longest = periods.test.end - period.begin if period.end < np.inf else ages.max()
        longest = max(longest, self.extractor.scale.unit)
        self.spans.copy_(
            torch.from_numpy(np.minimum(np.quantile(ages, [0.35, 0.8]), longest / np.array([40, 10])))
        )
        self.growth.measure(period, longest)
        count = min(MOMENTS_PER_CASCADE * len(period.index), MOMENTS_PER_EVENT * len(ages))
        count = int(np.clip(count, FEWEST_MOMENTS, MOST_MOMENTS))
        moments = period.drawn(count, float(self.growth.edges[0]), longest, rng)
        outlook = self.outlook(moments, periods.memory)
        self._fit_growth(outlook, ages, rng)
        self._fit_joiners(outlook.of(slice(min(JOINER_MOMENTS, len(ages) // 3 + 50))), evidence, rng)

    def _horizons(
        self, moments: Moments, count: int, ages: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """(R, count): half are about as long as cascades last, and half are of any length."""
        shape, shortest = (len(moments), count), float(self.growth.edges[0])
        usual = (rng.choice(ages, shape) + moments.ages[:, None]) * rng.lognormal(1, 1.5, shape)
        anywhere = shortest / 2 * (2 * self.longest / shortest) ** rng.random(shape)
        return np.where((rng.random(shape) < 0.5) & (usual < self.longest), usual, anywhere)

    def _fit_growth(self, outlook: Outlook, ages: np.ndarray, rng: np.random.Generator) -> None:
        moments = outlook.moments
        horizons = self._horizons(moments, HORIZONS, ages, rng)
        counts, covered = (
            self._put(moments.further(horizons)).float(),
            self.growth.covered(moments.ages, horizons),
        )
        self.growth.standardise(outlook.signals)

        def loss() -> Tensor:
            rows = torch.randint(len(moments), (NETWORKS, GROWTH_STEP))
            return self.growth.loss(outlook.signals[rows], outlook.usual[rows], covered[rows], counts[rows])

        _minimise(
            self.growth, loss, max(GROWTH_EPOCHS * len(moments) // GROWTH_STEP, FEWEST_STEPS), 0.012, 0.3
        )

    def _fit_joiners(self, outlook: Outlook, evidence: Evidence, rng: np.random.Generator) -> None:
        examples, known_share = self._examples(outlook, rng)
        used = np.append(evidence.used_inputs(), np.ones(outlook.signals.shape[1] + STRETCHES, bool))
        self.joiners.start_from(evidence.scorer)
        self.joiners.standardise(examples.features[:2000].flatten(0, 1), examples.facts, self._put(used))
        nn.init.constant_(self.joiners.usual_level, np.log(known_share))

        count = len(outlook.moments)

        def loss() -> Tensor:
            return self.joiners.loss(examples.of(torch.randint(count, (JOINER_STEP,))))

        rate = 0.002 + 0.003 * count / JOINER_MOMENTS  # On a small log it should stay near the scorer.
        _minimise(self.joiners, loss, max(JOINER_EPOCHS * count // JOINER_STEP, FEWEST_STEPS), rate, 0.3)

    def _examples(self, outlook: Outlook, rng: np.random.Generator) -> tuple[Examples, float]:
        """The joiner model's training data, and the share of its joiners who were known beforehand."""
        moments, increments = outlook.moments, self._increments(outlook)
        observed = np.minimum(moments.end - moments.now, self.longest)[:, None]
        n_later = moments.count_until(moments.now[:, None] + observed) - moments.seen[:, None]
        each = np.maximum(n_later / TARGETS, 1)
        places = ((np.arange(TARGETS) + rng.random(each.shape)) * each).astype(int)
        events = (moments.roots + moments.seen)[:, None] + np.minimum(places, n_later - 1)
        targets, facts = (
            np.where(places < n_later, moments.source.users[events], -1),
            _cascade_facts(outlook.signals, increments),
        )
        batches = moments.batches(outlook.memory, self.spans.device)
        parts = [self.extractor.sample(batch, DRAWS, targets=targets[rows]) for rows, batch in batches]
        drawn = Candidates(*map(np.concatenate, zip(*parts, strict=True)))

        waits = np.minimum(moments.waits(drawn.users), observed)
        stretches = (
            np.searchsorted(self.growth.edges.cpu().numpy()[:-1], waits[:, :TARGETS]) * STRETCHES // BINS
        )
        exposures = by_stretch(self.growth.covered(moments.ages, waits[:, TARGETS:]).mT * increments[:, None])
        # One cascade's joiners rise and fall together, so many expected ones do not count as many examples.
        weights = (
            1 + (increments * self.growth.covered(moments.ages, observed)[..., 0]).sum(1) / TARGETS
        ).rsqrt()
        columns = self._put(stretches), self._put(each).float(), exposures, weights
        n_known = (drawn.corrections[:, :TARGETS] > NOT_DRAWN).sum()
        return Examples(*self._inputs(drawn, facts), *columns), (n_known + 1) / ((targets >= 0).sum() + 1)


def _cascade_facts(signals: Tensor, increments: Tensor) -> Tensor:
    return torch.cat([signals, (by_stretch(increments) + 1e-3).log()], 1)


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
            forecaster.fit(Periods.of(data), evidence)
        else:
            forecaster.load_state_dict(weights)
    return forecaster.eval()


def _minimise(model: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, decay: float) -> None:
    optimiser = torch.optim.AdamW(model.train().parameters(), rate, weight_decay=decay, fused=True)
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
