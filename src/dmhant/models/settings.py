"""Settings of our own models. They stand apart so that a config is checked without PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from dmhant.util.settings import Count, Positive, Rate, Settings, Whole

Width = Annotated[int, Field(ge=1, le=4096)]


class ModelSettings(Settings):
    """The `model.*` settings. Each model extends them."""

    name: str = ""


@dataclass(frozen=True)
class Entry:
    """A row of the model table.

    Attributes:
        model: The class, or its `module:Class` path.
        summary: One line for `dmhant models`.
        inputs: What it reads besides the order of users.
        train: Where its training differs from the default `train.*` settings.
    """

    model: type | str
    settings: type[ModelSettings]
    summary: str
    inputs: str = ""
    train: Mapping[str, Any] = field(default_factory=dict)


class NeighbourSettings(ModelSettings):
    decay: Annotated[float, Field(ge=0, le=1)] = Field(
        0.7, description="γ: how much less each earlier user counts"
    )
    power: Positive = Field(2.0, description="The power to which similarity is raised")


EVIDENCE_TRAINING: dict[str, Any] = {
    "epochs": 12,
    "batch_size": 4,
    "learning_rate": 0.005,
    "schedule": "one-cycle",
    "weight_decay": 0.05,
    "average": 0.0,
    "patience": 12,
    "valid_targets": 1500,
}


class EvidenceSettings(ModelSettings):
    live: bool | None = Field(
        None,
        description="Remember other cascades up to the present moment; on by default under the time split",
    )
    hidden: tuple[Width, Width] = Field((32, 16), description="Widths of the scorer's two hidden layers")
    draws: Annotated[int, Field(ge=8, le=4096)] = Field(
        48, description="Candidates drawn against each target"
    )
    lessons: Count = Field(
        250_000, description="The scorer trains for about this many targets, in 2 epochs or more"
    )
    shortlist: Whole | None = Field(
        None, description="Evidence is read for the users that this many draws reach; 0 is all. Set by size"
    )
    without: tuple[Literal["shared", "order", "friends", "standing", "activity", "age"], ...] = Field(
        (), description="Groups of evidence to leave out"
    )


DMHANT_TRAINING = {"average": 1.0}


class DMHANTSettings(ModelSettings):
    width: Width = 64
    heads: Count = 8
    slices: Annotated[int, Field(ge=1, le=256)] = Field(8, description="Hypergraphs in the sequence")
    gcn_layers: Count = 2
    hant_layers: Count = 1
    drop_rate: Rate = Field(0.3, description="δ, in the GCN and in both directions of the hypergraph")
    drop: Literal["messages", "features"] = Field("messages", description="DropMessage, or plain dropout")
    dropout: Rate = Field(0.3, description="Dropout around the self-attention blocks")
    branch_dropout: Rate = Field(0.5, description="The share of training positions that see one branch only")
    state: Literal["before", "final"] = Field("before", description="Which HANT state a position reads")
    gcn: bool = Field(True, description="False gives the paper's w/o GCN")
    hant: bool = Field(True, description="False gives w/o HANT")
    attention: bool = Field(True, description="False gives w/o ATT")
    fusion: bool = Field(True, description="False gives w/o Fusion: means in place of all gates")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if not (self.gcn or self.hant):
            raise ValueError("gcn and hant cannot both be off")
        return self


class DMHANTPlusSettings(EvidenceSettings, DMHANTSettings):
    """The settings of both parts. `train.*` is for the network, except that `train.epochs` limits both."""
