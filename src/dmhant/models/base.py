"""What the trainer, the evaluator and the predictor ask of every model. `protocols.py` has the extras."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self

from torch import Tensor, nn

from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.nn.output import Output
from dmhant.util import code


class Model(nn.Module):
    """Scores every user as the next one of a prefix.

    A model is built from its settings and a `Context`, which holds training data only. Whatever it learns
    must be in its `state_dict`; whatever it derives from the context is derived again when it is loaded.
    All randomness must come from PyTorch's global generator, and scoring must use none and change nothing, so
    that several threads can score at once. A model without parameters is not trained, only validated.
    """

    logits = True  # False if scores are non-negative weights, which are normalised without a softmax.

    def __init_subclass__(cls, **options: Any) -> None:
        """A sweep must not store the runs of this code under that of a later edit."""
        super().__init_subclass__(**options)
        for file in code.own_files(cls.__module__):
            code.as_imported(file)

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__()
        self.settings, self.context = settings, context
        self.held: tuple[Tensor, ...] | None = None

    def loss(self, batch: Batch) -> Tensor:
        """The mean training loss over the batch's rows."""
        raise NotImplementedError

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        """The batch's (R, C) scores, in consecutive blocks of rows. The caller leaves out the prefix's users.

        A model with no output for the end symbol gives N columns, and has no `published` figures.
        """
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(batch)

    def graph_states(self) -> tuple[Tensor, ...]:
        """Tables that depend on the weights and the whole graph, but not on the batch."""
        return ()

    def states(self) -> tuple[Tensor, ...]:
        """`graph_states`, computed once per evaluation, and held over several steps on large graphs."""
        states = self.held
        if states is None:
            states = self.graph_states()
            if not self.training:
                self.held = states
        return states

    def train(self, mode: bool = True) -> Self:
        self.held = None
        return super().train(mode)

    def begin_epoch(self, epoch: int) -> None:
        """Called before each epoch, counting from 1: the place for pretraining and schedules."""


class SequenceModel(Model):
    """A model that turns each prefix into a vector, and scores it with an `Output` layer named `output`."""

    output: Output
    __call__: Callable[[Batch], Tensor]

    def encode(self, batch: Batch) -> Tensor:
        """(P, d): row p may depend only on its own cascade, up to position p."""
        raise NotImplementedError

    def encode_rows(self, batch: Batch) -> Tensor:
        """(R, d): `encode` at the scored positions."""
        return self.encode(batch).index_select(0, batch.rows)

    def loss(self, batch: Batch) -> Tensor:
        hidden = self.encode_rows(batch)
        return self.output.loss(hidden, batch) + self.auxiliary_loss(hidden, batch)

    def auxiliary_loss(self, hidden: Tensor, batch: Batch) -> Tensor | float:
        """A further term of the loss, given the (R, d) states from which `batch.targets` are predicted."""
        return 0.0

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        return self.output.in_blocks(self.encode_rows(batch))
