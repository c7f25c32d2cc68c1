"""Running a model over the validation or the test part."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dmhant.data.batches import Batch, batch_of, groups_of
from dmhant.data.prepared import Prepared
from dmhant.evaluation import Ranks, rank_batches
from dmhant.models.base import Model
from dmhant.util import progress


class Evaluator:
    """Ranks one part's targets. Its batches are built once, for about `most` targets if that is given."""

    def __init__(self, data: Prepared, part: str, device: torch.device, most: int | None = None) -> None:
        self.data, self.part = data, part
        cascades = getattr(data.splits, part).thinned(most)
        batches = (batch_of(cascades.take(group), data.context, device) for group in groups_of(cascades))
        self.batches = [batch for batch in batches if len(batch.rows)]

    @contextmanager
    def scoring(self, model: Model) -> Iterator[list[Batch]]:
        """Put the model in evaluation mode, with the memory that it may have for this part."""
        model.eval()
        if model.live:
            model.remember(self.data.known_by(self.part))
        try:
            with torch.no_grad():
                yield self.batches
        finally:
            if model.live:
                model.remember(self.data.context.cascades)

    def ranks(self, model: Model) -> dict[str, Ranks]:
        with self.scoring(model) as batches:
            return rank_batches(
                model.scores, progress.bar(batches, desc="Ranking"), self.data.context.n_users
            )

    def metrics(self, model: Model) -> dict[str, float]:
        """The real-user figures, by which everything is selected."""
        return self.ranks(model)["users"].metrics()
