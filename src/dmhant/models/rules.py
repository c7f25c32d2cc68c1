"""Three rules that only count, and that every result in this field should be held against."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.data.memory import Memory
from dmhant.evaluation.evaluator import Evaluator
from dmhant.evaluation.metrics import selection_score
from dmhant.evidence.activity import event_counts, log_activity, totals_before
from dmhant.evidence.extractor import FeatureExtractor
from dmhant.models.base import Model
from dmhant.models.protocols import chosen_liveness
from dmhant.models.settings import MemorySettings, NeighbourSettings, RecencySettings
from dmhant.nn.output import blocks

LIFETIMES = 3.0 ** -np.arange(-1, 10)  # Tried for `recency`, as shares of the training period
CHOICE_TARGETS = 3000  # Validation targets on which a rule, or its lifetime, is chosen


class Popularity(Model):
    """score(v) = the number of remembered cascades that hold v."""

    logits = False

    def __init__(self, settings: MemorySettings, context: Context) -> None:
        super().__init__(settings, context)
        self.live = chosen_liveness(settings.live, context)
        self.training_memory = context.memory(self.live)

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        memory = batch.memory or self.training_memory
        cascades, cutoffs = memory.cascades, memory.cutoffs(batch.moments(memory)[batch.host_rows])
        hidden = memory.places_of(batch.cascades.keys)[batch.cascades.owner[batch.host_rows]]
        spans = list(blocks(len(cutoffs), memory.n_users))
        for rows, counts in zip(
            spans, totals_before(memory, memory.derived(event_counts), cutoffs, spans), strict=True
        ):
            for line, own, cutoff in zip(counts, hidden[rows], cutoffs[rows], strict=True):
                if own >= 0:
                    events = slice(cascades.offsets[own], cascades.offsets[own + 1])
                    line[cascades.users[events]] -= ~(cascades.known_times[events] >= cutoff)
            yield torch.as_tensor(counts, device=batch.users.device)


class Recency(Popularity):
    """score(v) = Σ over v's remembered events before now of exp(−(now − t) / lifetime).

    Without an absolute clock nothing fades, and this is popularity.
    """

    lifetime: Tensor

    def __init__(self, settings: RecencySettings, context: Context) -> None:
        super().__init__(settings, context)
        self.logits = context.clock == "absolute"  # Its scores are then logarithms.
        self.span = (
            float(np.nan_to_num(self.training_memory.end - np.fmin.reduce(context.cascades.times))) or 1.0
        )
        self.register_buffer("lifetime", torch.tensor(settings.lifetime or self.span, dtype=torch.float64))

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        return self._scores(float(self.lifetime), batch) if self.logits else super().scores(batch)

    def _scores(self, lifetime: float, batch: Batch) -> Iterator[Tensor]:
        memory = batch.memory or self.training_memory
        totals = memory.derived(log_activity, lifetime, self._origin(memory, batch))
        moments = batch.moments(memory)[batch.host_rows]
        for block in totals_before(memory, totals, moments, blocks(len(moments), memory.n_users)):
            yield torch.as_tensor(block, device=batch.users.device)

    def _origin(self, memory: Memory, batch: Batch) -> float:
        """A moment near those that are asked about, so that float32 keeps recent events apart."""
        return memory.end if batch.is_query else self.training_memory.end

    def calibrate(self, validation: Evaluator) -> None:
        if self.logits and self.settings.lifetime is None:
            sample = validation.sample(CHOICE_TARGETS)
            lifetimes = (self.span * LIFETIMES).tolist()
            self.lifetime.fill_(
                max(lifetimes, key=lambda x: selection_score(sample.metrics(partial(self._scores, x))))
            )


class CascadeNeighbours(Model):
    """The neighbour vote: score(v) = Σ over remembered cascades m that hold v of sim(m)ᵖ / |m|.

    sim(m) = Σ over the prefix's users u_j in m of γ^(i−j) / √(popularity(u_j) + 1).
    """

    logits = False

    def __init__(self, settings: NeighbourSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.live = chosen_liveness(settings.live, context)
        self.extractor = FeatureExtractor(context, self.live, settings.history, settings.window)

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        spans = blocks(len(batch.rows), self.extractor.memory_of(batch).n_users)
        for votes in self.extractor.votes(batch, spans, self.settings.decay, self.settings.power):
            yield torch.as_tensor(votes, device=batch.users.device)
