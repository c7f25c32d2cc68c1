"""The model `pretrained`: the scorer, with the weights that `scripts/pretrain.py` made."""

import numpy as np
import torch

from dmhant.data.batches import batch_of
from dmhant.data.context import Context
from dmhant.models.evidence import Evidence, load_pretrained
from dmhant.models.mixture import fitted_mixture
from dmhant.models.settings import PretrainedSettings, RankingSettings, ScorerSettings

ADAPTING_TARGETS, ADAPTING_DRAWS, ADAPTING_PULL = 4000, 32, 20.0
UNCHOSEN_SHORTLIST = 4096  # Where there is no validation data to choose one on


class Pretrained(Evidence):
    """A run stores the weights like any others, so it stays as it is when the shipped ones change."""

    def __init__(self, settings: PretrainedSettings, context: Context) -> None:
        super().__init__(
            ScorerSettings(**settings.model_dump(include=set(RankingSettings.model_fields))), context
        )
        load_pretrained(self.scorer.requires_grad_(False))
        self.chosen_shortlist.fill_(UNCHOSEN_SHORTLIST)
        self.adapts, self.scores_end = settings.adapt, False

    @torch.no_grad()
    def begin_epoch(self, epoch: int) -> None:
        """Adapt to the log, by one conditional logistic regression on the logit and the features.

        Its targets are a sample from the later half of the training cascades, where the memory is fullest.
        """
        cascades = self.context.cascades
        later = cascades.take(np.arange(len(cascades) // 2, len(cascades)))
        if not (self.adapts and later.n_targets):
            return
        pieces = later.pieces(8).thinned(ADAPTING_TARGETS)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            drawn = self.extractor.sample(batch_of(pieces.take(np.arange(len(pieces)))), ADAPTING_DRAWS)
        drawn = drawn.with_known_targets()
        used = self.on_device(self.used_inputs()[: self.scorer.n_features])
        terms = torch.cat([self.logits_of(drawn)[0][..., None], self.on_device(drawn.features) * used], dim=2)
        weights = fitted_mixture(terms, self.on_device(drawn.corrections), ADAPTING_PULL).weights
        self.scorer.amend(float(weights[0]), terms.new_tensor(weights[1:]))
