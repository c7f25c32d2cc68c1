"""What a model may offer beyond a loss and scores. It takes part in one by having its members."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from dmhant.data.batches import Batch
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.data.dataset import Dataset
from dmhant.evaluation.evaluator import Evaluator
from dmhant.models.base import Model
from dmhant.util.errors import ConfigError


@runtime_checkable
class HasMemory(Protocol):
    """It counts from `batch.memory`, or in training from the context's events.

    So it reads whole prefixes, unknown users included, gives a score to each of the memory's users, and can
    take in further events without retraining.
    """

    live: bool  # Whether it is evaluated with the earlier events of other cascades in its memory


@runtime_checkable
class Explains(Protocol):
    def explain(self, query: Batch, users: Sequence[np.ndarray], dataset: Dataset) -> list[dict[str, Any]]:
        """An `explanation` in words and the `evidence` as plain values, for each of each row's `users`."""


class Gain(NamedTuple):
    """What a part adds to the validation likelihood of the parts before it, in nats per target.

    Attributes:
        meter: Given the validation targets, it returns a function that fits the part into the whole, and
            measures that.
        least: A smaller rise does not count as one.
    """

    meter: Callable[[Evaluator], Callable[[], float]]
    least: float


class Stage(NamedTuple):
    """A model that the trainer trains, with changes to the run's `train.*` settings.

    Attributes:
        total_targets: If given, all its epochs together see about this many targets, or fewer.
        gain: If given, epochs are compared by what the part adds to the whole, and not by its own ranks.
        cascades: What it trains on, if that is not the run's training cascades.
    """

    name: str
    model: Model
    train: Mapping[str, Any] = {}
    total_targets: int | None = None
    gain: Gain | None = None
    cascades: Cascades | None = None


@runtime_checkable
class Staged(Protocol):
    def stages(self) -> list[Stage]:
        """The parts that are trained one after another."""


@runtime_checkable
class Calibrated(Protocol):
    def calibrate(self, validation: Evaluator) -> None:
        """Called once after all training, to choose a few numbers on validation data."""


def stages_of(model: Model) -> list[Stage]:
    return model.stages() if isinstance(model, Staged) else [Stage("", model)]


def is_live(model: Model) -> bool:
    return isinstance(model, HasMemory) and model.live


def chosen_liveness(setting: bool | None, context: Context) -> bool:
    """What a `model.live` setting comes to."""
    if setting and context.clock != "absolute":
        raise ConfigError(f"model.live needs an absolute clock, and this data's is {context.clock!r}.")
    return context.split == "time" if setting is None else setting
