"""How a model is declared: all that the rest of the package knows of it before it is built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from dmhant.util.settings import Settings

Width = Annotated[int, Field(ge=1, le=4096)]

NETWORK_SEARCH: dict[str, Any] = {
    "train.learning_rate": {"low": 0.0003, "high": 0.01, "log": True},
    "train.weight_decay": [0, 0.01, 0.1],
    "model.width": [32, 64, 128],
    "model.dropout": {"low": 0, "high": 0.6},
}


class ModelSettings(Settings):
    """The `model.*` settings. Each model extends them; one made of parts has a section for each."""

    name: str = Field(default="", description="Which model; `--model` also swaps in its own defaults")
    encoder: str | None = Field(
        default=None,
        description="A sentence-transformers model or folder for items' text, in place of TF-IDF",
    )

    @classmethod
    def full_key(cls, key: str) -> str:
        """A dotted key, with its section added if only one part has it: `model.width` is the network's."""
        name = key.removeprefix("model.")
        parts = [
            part
            for part, section in cls.model_fields.items()
            if isinstance(section.default, Settings) and name in type(section.default).model_fields
        ]
        is_short = name != key and name not in cls.model_fields and len(parts) == 1
        return f"model.{parts[0]}.{name}" if is_short else key


@dataclass(frozen=True)
class ModelSpec:
    """A model's one declaration.

    Attributes:
        name: For `--model`.
        label: For tables.
        model: The class, or its `module:Class` path, so that declaring it does not import PyTorch.
        summary: One line for `dmhant models`.
        inputs: What it reads besides the order of users.
        train: Where its training differs from the default `train.*` settings.
        search: What `dmhant tune` tries by default, of the keys that the model has.
        published_sizes: The settings that give its published sizes, which are `dmhant tune`'s second trial.
        seeded: False if every seed gives the same run.
        simple: Whether it is one of the simple rules that a run is held against.
        reconstruction: Whether its equations are our guess at an unavailable paper's.
        trained_on: The benchmarks from whose training events the weights that it comes with have learnt.
    """

    name: str
    label: str
    model: type | str
    settings: type[ModelSettings]
    summary: str
    citation: str = ""
    inputs: str = ""
    train: Mapping[str, Any] = field(default_factory=dict)
    search: Mapping[str, Any] = field(default_factory=NETWORK_SEARCH.copy)
    published_sizes: Mapping[str, Any] = field(default_factory=dict)
    seeded: bool = True
    simple: bool = False
    reconstruction: bool = False
    trained_on: tuple[str, ...] = ()
