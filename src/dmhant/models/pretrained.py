"""The model `pretrained`: the scorer, with the weights that `scripts/pretrain.py` made."""

from dmhant.data.context import Context
from dmhant.models.evidence import Evidence, load_pretrained
from dmhant.models.settings import PretrainedSettings, ScorerSettings

UNCHOSEN_SHORTLIST = 4096  # Where there is no validation data to choose one on


class Pretrained(Evidence):
    """A run stores the weights like any others, so it stays as it is when the shipped ones change."""

    def __init__(self, settings: PretrainedSettings, context: Context) -> None:
        super().__init__(ScorerSettings(**settings.model_dump(exclude={"name", "encoder"})), context)
        load_pretrained(self.scorer.requires_grad_(False))
        self.chosen_shortlist.fill_(UNCHOSEN_SHORTLIST)
        self.scores_end = False

    def begin_epoch(self, epoch: int) -> None:
        """It learns nothing from the data, not even the inputs' scales."""
