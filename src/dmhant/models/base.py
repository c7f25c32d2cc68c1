"""What the loop, the evaluator and the predictor ask of a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from torch import Tensor, nn

from dmhant.data.batches import Batch
from dmhant.data.cascades import Cascades
from dmhant.data.dataset import Dataset
from dmhant.data.splits import Context
from dmhant.nn.output import Output, blocks


class Stage(NamedTuple):
    """A model that the loop trains, with changes to the run's `train.*` settings.

    With `targets`, it is trained on a sample of the training cascades that has about so many.
    """

    name: str
    model: Model
    train: Mapping[str, Any] = {}
    targets: int | None = None


class Model(nn.Module):
    """Scores every user as the next one of a prefix.

    A model is built from its settings and a `Context`, which holds training data only. Whatever it learns
    must be in its `state_dict`; whatever it derives from the context is derived again when it is loaded.
    All randomness must come from PyTorch's global generator, and scoring must use none. A model without
    parameters is not trained, only validated.
    """

    logits = True  # False if scores are non-negative weights, which are normalised without a softmax.
    has_memory = False  # True if `remember` changes its scores.
    takes_new_users = False  # True if no weight belongs to one user.
    live = False  # True if it is evaluated with the earlier events of other cascades in its memory.
    notes: tuple[str, ...] = ()  # Approximations that a run should name.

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
        if self.held is None and not self.training:
            self.held = self.graph_states()
        return self.graph_states() if self.held is None else self.held

    def train(self, mode: bool = True) -> Self:
        self.held = None
        return super().train(mode)

    def begin_epoch(self, epoch: int) -> None:
        """Called before each epoch, counting from 1: the place for pretraining and schedules."""

    def stages(self) -> list[Stage]:
        """The parts that are trained one after another."""
        return [Stage("", self)]

    def calibrate(self, validation: Sequence[Batch]) -> None:
        """Called once after all stages, to weigh them against each other on validation data."""

    def remember(self, cascades: Cascades) -> None:
        """Count from these cascades from now on; at first a model remembers the context's."""

    def explain(
        self, query: Batch, users: Sequence[Sequence[int]], dataset: Dataset
    ) -> list[list[dict[str, Any]]] | None:
        """For each row of `query`, the evidence behind each of its `users`; None if the model cannot say."""
        return None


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
        return self.output.loss(self.encode_rows(batch), batch)

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        hidden = self.encode_rows(batch)
        return (self.output(hidden[rows]) for rows in blocks(len(hidden), self.context.n_classes))
