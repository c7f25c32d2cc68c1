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
from dmhant.forecast.joiners import STRETCHES, TARGETS, JoinerModel
from dmhant.forecast.moments import Moments
from dmhant.forecast.periods import Period, Periods
from dmhant.forecast.signals import signals_of
from dmhant.models.evidence import Evidence
from dmhant.util import progress

# Training draws so many moments for each cascade, within these bounds.
GROWTH_MOMENTS, FEWEST_MOMENTS, MOST_MOMENTS = 40, 2000, 80_000
GROWTH_EPOCHS, GROWTH_STEP, HORIZONS = 2, 192, 8
JOINER_MOMENTS, JOINER_EPOCHS, JOINER_STEP, DRAWS = 10_000, 3, 64, 40
LINK_MOMENTS, LINK_USERS = 600, 100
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
    def expected(self, outlook: Outlook, horizon: float | np.ndarray) -> Tensor:
        """(R, BINS) the mean number of joiners in each bin's part of the horizon."""
        increments = self.growth(outlook.signals, outlook.usual).mean_increments()
        return increments * self._covered(outlook, horizon)[..., 0]

    def likeliest(self, outlook: Outlook, horizon: float | np.ndarray, top: int) -> Joiners:
        users, hazards = self._hazards(outlook, horizon, top)
        return Joiners(users, self.joiners.chances(hazards).cpu().numpy())

    @torch.no_grad()
    def _hazards(self, outlook: Outlook, horizon: float | np.ndarray, top: int) -> tuple[np.ndarray, Tensor]:
        expected, top = self.expected(outlook, horizon), min(top, outlook.memory.n_users)
        users, hazards = np.full((len(expected), top), -1), expected.new_zeros(len(expected), top)
        for group, batch in outlook.moments.batches(outlook.memory, self.spans.device):
            for listed in self.extractor.shortlists(batch, max(SHORTLIST, top), SAMPLED, SAMPLED):
                rows, found = group[listed.rows], listed.candidates
                hazard = self.joiners.hazards(*self._inputs(found, outlook.signals[rows]), expected[rows])
                hazard = hazard.masked_fill(self._put(found.users < 0), -1)[:, : listed.size]
                best, places = hazard.topk(top, dim=1)
                users[rows], hazards[rows] = np.take_along_axis(found.users, places.cpu().numpy(), 1), best
        return users, hazards.clamp(min=0)

    def _inputs(self, found: Candidates, signals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        facts = torch.cat([self._put(found.facts), signals], 1)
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
        count = int(np.clip(GROWTH_MOMENTS * len(period.index), FEWEST_MOMENTS, MOST_MOMENTS))
        outlook = self.outlook(self._drawn(period, count, rng), periods.memory)
        self._fit_growth(outlook, ages, rng)
        self._fit_joiners(outlook, evidence, rng)
        self.eval()
        if len(periods.valid.index):
            self._fit_link(
                self.outlook(self._drawn(periods.valid, LINK_MOMENTS, rng), periods.memory), ages, rng
            )

    def _drawn(self, period: Period, count: int, rng: np.random.Generator) -> Moments:
        return period.drawn(count, float(self.growth.edges[0]), self.longest, rng)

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

        _minimise(self.growth, loss, max(GROWTH_EPOCHS * len(moments) // GROWTH_STEP, 100), 0.012, 0.3)

    def _fit_joiners(self, outlook: Outlook, evidence: Evidence, rng: np.random.Generator) -> None:
        moments, cascades = outlook.moments, outlook.moments.source
        n_later = moments.count_until(np.minimum(moments.now + self.longest, moments.end)) - moments.seen
        rows = np.flatnonzero(n_later)[: min(JOINER_MOMENTS, evidence.context.cascades.n_targets // 6 + 50)]
        self.joiners.start_from(evidence.scorer)
        if not len(rows):
            return
        chosen, n_later = moments[rows], n_later[rows, None]
        places = (np.arange(TARGETS) + rng.random((len(rows), 1))) * np.maximum(n_later / TARGETS, 1)
        events = (chosen.roots + chosen.seen)[:, None] + np.minimum(places.astype(int), n_later - 1)
        targets = np.where(places < n_later, cascades.users[events], -1)
        bins = np.searchsorted(self.growth.edges.cpu()[:-1], cascades.times[events] - chosen.now[:, None])
        stretches, parts = bins * STRETCHES // BINS, []
        for group, batch in chosen.batches(outlook.memory, self.spans.device):
            drawn = self.extractor.sample(batch, DRAWS, targets=targets[group])
            parts.append(self._inputs(drawn, outlook.signals[rows[group]]))
        features, facts, corrections = map(torch.cat, zip(*parts, strict=True))
        is_known = (corrections[:, :TARGETS] > NOT_DRAWN).cpu().numpy()
        n_known, n_all = (
            np.bincount(stretches[kept], minlength=STRETCHES) for kept in (is_known, targets >= 0)
        )
        self.joiners.known.copy_(self._put((n_known + 20 * n_known.sum() / n_all.sum()) / (n_all + 20)))
        used = np.append(evidence.used_inputs(), np.ones(outlook.signals.shape[1], bool))
        self.joiners.standardise(features[:2000].flatten(0, 1), facts, self._put(used))
        columns = features, facts, corrections, self._put(stretches)

        def loss() -> Tensor:
            step = torch.randint(len(rows), (JOINER_STEP,))
            return self.joiners.loss(*(column[step] for column in columns))

        _minimise(self.joiners, loss, max(JOINER_EPOCHS * len(rows) // JOINER_STEP, 20), 0.005, 0.05)

    def _fit_link(self, outlook: Outlook, ages: np.ndarray, rng: np.random.Generator) -> None:
        moments = outlook.moments
        horizons = np.minimum(self._horizons(moments, 1, ages, rng)[:, 0], moments.end - moments.now)
        users, hazards = self._hazards(outlook, horizons, LINK_USERS)
        joined = np.isin(np.arange(len(moments))[:, None] << 32 | users, moments.joiners(horizons))
        self.joiners.calibrate(hazards.cpu().numpy()[users >= 0], joined[users >= 0])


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
