"""The model `evidence`: score(v | prefix) = f(features(v, prefix)), with one small f for all users."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dmhant.data.batches import Batch, batch_of
from dmhant.data.context import Context
from dmhant.data.dataset import Dataset
from dmhant.evaluation.evaluator import Evaluator
from dmhant.evidence import explain
from dmhant.evidence.extractor import Candidates, FeatureExtractor, Shortlists
from dmhant.evidence.features import DEGREES, FEATURES, FRIENDS, GROUPS, SHARED
from dmhant.evidence.queries import CONTENT_FACTS, PREFIX_FACTS
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.models.base import Model
from dmhant.models.protocols import Stage, chosen_liveness
from dmhant.models.settings import PRETRAINED_FILE, PRETRAINED_HIDDEN, ScorerSettings
from dmhant.nn.output import blocks
from dmhant.nn.scorer import CandidateScorer
from dmhant.util import progress

# The shortlist is the smallest of these whose best KEPT_TOP users, on validation targets, have KEPT_SHARE of
# the probability that the last one's have: the Hits@100 that the model expects falls by no more than that.
SHORTLISTS = (192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 16_384)
FIRST_SHORTLIST, KEPT_TOP, KEPT_SHARE, SHORTLIST_TARGETS = 768, 100, 0.99, 200
LONG_SHORTLIST, KEPT_BY_LONG = 1024, 0.975  # From there on, ranking is most of a run, so less is asked.
TILTS = (0.0, -0.5, 0.5, 1.0)  # How far the shortlist favours active users. The best on validation is used.
# How many sampled users stand for those off the shortlist. Ranks hardly depend on them, but probabilities do.
SAMPLED_TO_RANK, SAMPLED_TO_PREDICT = 64, 1024
STANDARDISING_TARGETS = 4000

# Given a block of rows, their (rows, n) users and those users' logits, it gives other logits.
Adjustment = Callable[[slice, Tensor, Tensor], Tensor]


def new_scorer(hidden: tuple[int, int]) -> CandidateScorer:
    return CandidateScorer([feature.name for feature in FEATURES], PREFIX_FACTS, hidden)


def load_pretrained(scorer: CandidateScorer) -> None:
    with np.load(PRETRAINED_FILE, allow_pickle=False) as arrays:
        scorer.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


class Evidence(Model):
    settings: ScorerSettings
    chosen_shortlist: Tensor
    tilt: Tensor

    def __init__(self, settings: ScorerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.scores_end = context.end_symbol
        self.live = chosen_liveness(settings.live, context)
        self.extractor = FeatureExtractor(context, self.live, settings.history, settings.window)
        self.register_buffer("chosen_shortlist", torch.tensor(FIRST_SHORTLIST))
        self.register_buffer("tilt", torch.tensor(0.0))
        self.scorer = new_scorer(settings.hidden)

    def stages(self) -> list[Stage]:
        """The scorer has few weights, so it needs about as many steps whatever the size of the data."""
        return [Stage("", self, total_targets=self.settings.train_targets)]

    @property
    def shortlist(self) -> int:
        return int(self.chosen_shortlist) if self.settings.shortlist is None else self.settings.shortlist

    def calibrate(self, validation: Evaluator) -> None:
        """Choose the shortlist. One that would hold a third of the users saves too little."""
        sizes = [size for size in SHORTLISTS[:-1] if size < self.context.n_users / 3]
        batches, asked = validation.sample(SHORTLIST_TARGETS).batches, self.settings.shortlist
        if asked == 0 or not (sizes and batches) or self.context.n_users < sizes[0] + SAMPLED_TO_PREDICT:
            self.chosen_shortlist.fill_(FIRST_SHORTLIST if sizes else 0)
            return
        whole = self._weight_of_best(batches, SHORTLISTS[-1], TILTS[2])

        def kept(size: int, tilt: float) -> float:
            return float((self._weight_of_best(batches, size, tilt) - whole).exp().mean())

        def suffices(size: int) -> bool:
            return kept(size, tilt) >= (KEPT_SHARE if size < LONG_SHORTLIST else KEPT_BY_LONG)

        tilt = max(TILTS, key=partial(kept, asked or SHORTLISTS[2]))
        first = bisect_left(sizes, True, key=suffices)
        self.tilt.fill_(tilt)
        self.chosen_shortlist.fill_(SHORTLISTS[first] if SHORTLISTS[first] < self.context.n_users / 3 else 0)
        if 0 < self.shortlist < self.context.n_users - SAMPLED_TO_PREDICT:
            progress.note(f"Evidence is read for a shortlist of {self.shortlist:,} users (model.shortlist).")

    def _weight_of_best(self, batches: list[Batch], size: int, tilt: float) -> Tensor:
        """For each row, log Σ exp(logit) over the best users of such a shortlist."""
        found = []
        for batch in batches:
            for listed in self.extractor.shortlists(batch, size, 0, 0, tilt):
                logits = self.logits_of(listed.candidates)[0] + self.on_device(listed.candidates.corrections)
                found.append(logits.topk(min(KEPT_TOP, logits.shape[1])).values.logsumexp(1))
        return torch.cat(found)

    def begin_epoch(self, epoch: int) -> None:
        if epoch > 1:
            return
        if self.settings.start != "random" and self.settings.hidden == PRETRAINED_HIDDEN:
            load_pretrained(self.scorer)
        pieces = self.context.cascades.pieces(32).thinned(STANDARDISING_TARGETS)
        drawn = self.extractor.sample(
            batch_of(pieces.take(np.arange(len(pieces))), self.context), 16, vary=True
        )
        features, facts = torch.from_numpy(drawn.features).flatten(0, 1), torch.from_numpy(drawn.facts)
        self.scorer.standardise(features, facts, torch.from_numpy(self.used_inputs()))

    def used_inputs(self) -> np.ndarray:
        """Which of the features, and then of the facts, the scorer may learn from."""
        shut = {feature.name for feature in FEATURES if feature.group in self.settings.without}
        shut |= {f"total {feature.name}" for feature in SHARED if feature.name in shut}
        shut |= set(CONTENT_FACTS if "content" in self.settings.without else ())
        if self.live:  # Every later target has none left, so all that it can teach is how training ended.
            shut.add("log_time_left")
        if self.context.graph_from_cascades:  # Its edges would give away the training targets, and no others.
            shut |= {tie.name for tie in FRIENDS} | {degree.name for degree in DEGREES} | {"log_degree"}
        return np.array(
            [name not in shut for name in (*(feature.name for feature in FEATURES), *PREFIX_FACTS)]
        )

    def logits_of(self, candidates: Candidates) -> tuple[Tensor, Tensor]:
        """(R, n) logits, and the (R,) log odds of the end."""
        given = self.scorer.condition(self.on_device(candidates.facts))
        return self.scorer(self.on_device(candidates.features), given), given.end

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.scorer.shift.device)

    def loss(self, batch: Batch) -> Tensor:
        """A sampled softmax. A target who was not known yet, and so no candidate, teaches nothing."""
        drawn = self.extractor.sample(batch, self.settings.draws, vary=self.training)
        logits, end = self.logits_of(drawn)
        ranked = drawn.corrections[:, 0] > NOT_DRAWN
        surprise = -(logits + self.on_device(drawn.corrections)).log_softmax(1)[:, 0]
        loss = (surprise * self.on_device(ranked)).sum() / max(int((ranked | batch.ends).sum()), 1)
        if self.context.end_symbol:
            loss = loss + functional.binary_cross_entropy_with_logits(end, self.on_device(batch.ends).float())
        return loss

    def scores(self, batch: Batch, adjust: Adjustment | None = None) -> Iterator[Tensor]:
        n_users = self.extractor.memory_of(batch).n_users
        n_outside = batch.candidate_counts(n_users) - batch.cascades.position[batch.host_rows] - 1
        n_sampled = SAMPLED_TO_PREDICT if batch.is_query else SAMPLED_TO_RANK
        size, tilt = self.shortlist, float(self.tilt) if self.shortlist else 0.0
        for listed in self.extractor.shortlists(batch, size, n_sampled, SAMPLED_TO_PREDICT, tilt):
            logits, end = self.logits_of(listed.candidates)
            users = self.on_device(listed.candidates.users)
            if adjust:
                logits = adjust(listed.rows, users, logits)
            yield from self._for_everyone(listed, users, logits, end, n_outside[listed.rows], n_users)

    def _for_everyone(
        self,
        listed: Shortlists,
        users: Tensor,
        logits: Tensor,
        end: Tensor,
        n_outside: np.ndarray,
        n_users: int,
    ) -> Iterator[Tensor]:
        """Users off the shortlist share the weight that its sample shows. If none is, the least likely's."""
        size, weighed = listed.size, logits + self.on_device(listed.candidates.corrections)
        n_rest = np.maximum(n_outside - (listed.candidates.users[:, :size] >= 0).sum(1), 1)
        lowest = logits.masked_fill(users < 0, torch.inf).amin(1).nan_to_num(posinf=0)
        rest = weighed[:, size:].logsumexp(1)
        rest = rest.where(rest > NOT_DRAWN / 2, lowest) - self.on_device(np.log(n_rest, dtype=np.float32))
        listed_users, width = users[:, :size], n_users + self.scores_end
        for rows in blocks(len(users), n_users):
            # One spare element after the last row takes the places that hold no user.
            flat = rest.new_empty((rows.stop - rows.start) * width + 1)
            scores = flat[:-1].view(-1, width).copy_(rest[rows, None])
            starts = torch.arange(0, len(flat) - 1, width, device=flat.device)[:, None]
            places = (starts + listed_users[rows]).masked_fill_(listed_users[rows] < 0, len(flat) - 1)
            flat.scatter_(0, places.flatten(), logits[rows, :size].flatten())
            if self.scores_end:
                scores[:, -1] = end[rows] + weighed[rows].logsumexp(1)
            yield scores

    def explain(self, query: Batch, users: Sequence[np.ndarray], dataset: Dataset) -> list[dict[str, Any]]:
        memory, prefixes, reasons = self.extractor.memory_of(query), query.cascades, []
        moments = query.moments(memory)[query.host_rows]
        # Row 0 keeps all features, and each other row blanks one group.
        kept = np.array([[feature.group != group for feature in FEATURES] for group in ("", *GROUPS)])
        for row, (chosen, alike) in enumerate(self.extractor.inspect(query, list(users))):
            blanked = chosen._replace(
                features=chosen.features * kept[:, None], facts=chosen.facts.repeat(len(kept), 0)
            )
            logits, _ = self.logits_of(blanked)
            for user, shares in zip(users[row], (logits[0] - logits[1:]).T.tolist(), strict=True):
                facts = explain.facts_on(
                    user, prefixes[row], prefixes.keys[row], moments[row], alike, memory, dataset
                )
                facts["shares"] = dict(zip(GROUPS, shares, strict=True))
                reasons.append(
                    {"explanation": explain.in_words(facts, dataset.seconds_per_unit), "evidence": facts}
                )
        return reasons
