"""Any model's loss and scores on any prefixes, however long, and whoever is in them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from dmhant.data.batches import Batch, network_view
from dmhant.models.base import Model
from dmhant.models.protocols import HasMemory
from dmhant.nn.output import blocks
from dmhant.util.errors import DataError


def training_view(model: Model, batch: Batch) -> Batch:
    """Training knows all its users, so the view has every row of the batch."""
    return batch if isinstance(model, HasMemory) else network_view(batch, model.context)[0] or batch


@torch.no_grad()
def scores_of(model: Model, batch: Batch) -> Iterator[Tensor]:
    """Blocks of rows, with a column for each user of the batch's memory, and then any for the end symbol."""
    if isinstance(model, HasMemory):
        yield from model.scores(batch)
        return
    n_trained = model.context.n_users
    n_new = batch.memory.n_users - n_trained if batch.memory else 0
    for block in _network_scores(model, batch):
        if n_new:  # A user without weights ranks with the least likely.
            lowest = block[:, :n_trained].amin(1, keepdim=True).expand(-1, n_new)
            block = torch.cat([block[:, :n_trained], lowest, block[:, n_trained:]], 1)
        yield block


def _network_scores(model: Model, batch: Batch) -> Iterator[Tensor]:
    view, source = network_view(batch, model.context)
    if view is batch:
        yield from model.scores(batch)
        return
    reached, done, scored = np.maximum.accumulate(source), 0, 0
    for block in model.scores(view) if view else ():
        stop = int(np.searchsorted(reached, scored + len(block)))
        for rows in blocks(stop - done, block.shape[1]):
            wanted = source[done:stop][rows]
            if wanted[0] >= 0 and (np.diff(wanted) == 1).all():  # The usual case, which needs no copy
                yield block[wanted[0] - scored : wanted[-1] + 1 - scored]
                continue
            part = block[torch.as_tensor(np.maximum(wanted - scored, 0), device=block.device)]
            if (wanted < 0).any():
                part[torch.as_tensor(wanted < 0)] = _popularity(model, batch)[: part.shape[1]].to(part.dtype)
            yield part
        done, scored = stop, scored + len(block)
    if view and scored != len(view.rows):
        raise DataError(f"The model gave {scored} rows of scores for {len(view.rows)} targets.")
    for rows in blocks(len(source) - done, model.context.n_classes):
        yield _popularity(model, batch).expand(rows.stop - rows.start, -1)


def _popularity(model: Model, batch: Batch) -> Tensor:
    """The scores after a prefix of which a network knows nobody."""
    counts = torch.as_tensor(model.context.class_counts + 0.5, dtype=torch.float32, device=batch.users.device)
    return counts.log() if model.logits else counts[: model.context.n_users]
