"""Our own models, each with its settings. PyTorch is not imported, so that a config is checked at once."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from dmhant.models.spec import NETWORK_SEARCH, ModelSettings, ModelSpec, Width
from dmhant.util.settings import Count, NonNegative, Positive, Rate, Settings

PRETRAINED_FILE, PRETRAINED_HIDDEN = Path(__file__).with_name("pretrained.npz"), (32, 16)
Group = Literal[
    "shared", "order", "friends", "standing", "activity", "age", "content", "rhythm", "replies", "attributes"
]


class MemorySettings(Settings):
    live: bool | None = Field(
        default=None,
        description="Remember other cascades up to the present moment; on by default under the time split",
    )


class PopularitySettings(MemorySettings, ModelSettings):
    pass


class RecencySettings(MemorySettings, ModelSettings):
    lifetime: Positive | None = Field(
        default=None,
        description="The time, in the data's unit, in which an event fades to 1/e. Chosen on validation",
    )


class NeighbourSettings(MemorySettings, ModelSettings):
    decay: Annotated[float, Field(ge=0, le=1)] = Field(
        default=0.7, description="γ: how much less each earlier user counts"
    )
    power: Positive = Field(default=2.0, description="The power to which similarity is raised")
    history: Count | None = Field(
        default=1000, description="The most events of one user that are read; null is all"
    )
    window: Count | None = Field(
        default=200, description="The most users of a prefix that are read; null is all"
    )


class RankingSettings(MemorySettings):
    """How much evidence the scorer reads."""

    shortlist: Annotated[int, Field(ge=0, le=100_000)] | None = Field(
        default=None,
        description="Evidence is read for this many likely users, and a sample of the rest; 0 is all. "
        "Chosen on validation",
    )
    history: Count | None = Field(
        default=512, description="The most events of one user that are read; null is all"
    )
    window: Count | None = Field(
        default=200, description="The most users of a prefix that are read; null is all"
    )


class PretrainedSettings(RankingSettings, ModelSettings):
    adapt: bool = Field(
        default=True, description="Correct the shipped weights by a quick linear fit to the log's own events"
    )


class ScorerSettings(RankingSettings):
    start: Literal["pretrained", "random"] = Field(
        default="pretrained", description="The scorer's first weights. With other widths they are random"
    )
    hidden: tuple[Width, Width] = Field(
        default=PRETRAINED_HIDDEN, description="Widths of the scorer's two hidden layers"
    )
    draws: Annotated[int, Field(ge=8, le=4096)] = Field(
        default=48, description="Candidates drawn against each target"
    )
    train_targets: Count = Field(
        default=150_000, description="The scorer trains on about this many targets in all"
    )
    without: tuple[Group, ...] = Field(default=(), description="Groups of evidence to leave out")


class EvidenceSettings(ScorerSettings, ModelSettings):
    pass


class ScorerStageSettings(ScorerSettings):
    """The scorer as a part of DMHANT+, where `train.*` is the network's."""

    epochs: Count = Field(default=8, description="The most epochs; `train.epochs` limits them too")
    batch_targets: Count | None = Field(
        default=128, description="Targets per step; null is `batch_size` cascades"
    )
    batch_size: Count = 4
    learning_rate: Positive = Field(default=0.005, description="Adam's rate, at the peak of one cycle")
    weight_decay: NonNegative = Field(default=0.05, description="Decoupled decay of matrices, as in AdamW")

    def training(self) -> dict[str, Any]:
        """The scorer's `train.*` settings."""
        own = self.model_dump(
            include={"epochs", "batch_targets", "batch_size", "learning_rate", "weight_decay"}
        )
        return own | {"schedule": "one-cycle", "average": 0.0, "patience": self.epochs, "valid_targets": 1500}


class NetworkSettings(Settings):
    width: Width = 64
    heads: Count = 8
    slices: Annotated[int, Field(ge=1, le=256)] = Field(default=8, description="Hypergraphs in the sequence")
    gcn_layers: Count = 2
    hant_layers: Count = 1
    hant_input: Literal["embeddings", "gcn"] = Field(
        default="embeddings",
        description="HANT's first states: the normalised embeddings, or the GCN's output",
    )
    hant_hidden: Annotated[int, Field(ge=0, le=4096)] = Field(
        default=16, description="The hidden width of Eq. 3's network a; with 0 it is linear"
    )
    spectral_start: bool = Field(
        default=True, description="Embeddings start from the spectrum of the training cascades, not at random"
    )
    slice_bias: bool = Field(default=True, description="On an absolute clock, a bias per user and slice")
    drop_rate: Rate = Field(default=0.3, description="δ, in the GCN and in both directions of the hypergraph")
    drop: Literal["messages", "features"] = Field(
        default="messages", description="DropMessage, or plain dropout"
    )
    dropout: Rate = Field(default=0.3, description="Dropout around the self-attention blocks")
    branch_dropout: Rate = Field(
        default=0.5, description="The share of training positions that see one branch only"
    )
    state: Literal["before", "final"] = Field(
        default="before", description="Which HANT state a position reads"
    )
    gcn: bool | None = Field(default=None, description="False gives w/o GCN. On where there is a graph")
    hant: bool = Field(default=True, description="False gives w/o HANT")
    attention: bool = Field(default=True, description="False gives w/o ATT")
    fusion: bool = Field(default=True, description="False gives w/o Fusion: means in place of all gates")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.gcn is False and not self.hant:
            raise ValueError("gcn and hant cannot both be off")
        return self


class DMHANTSettings(NetworkSettings, ModelSettings):
    gcn: bool = Field(default=True, description="False gives the paper's w/o GCN")


class DMHANTPlusSettings(ModelSettings):
    scorer: ScorerStageSettings = ScorerStageSettings()
    network: NetworkSettings = NetworkSettings()
    network_users: Annotated[int, Field(ge=2)] | None = Field(
        default=30_000, description="The network has weights for at most so many users, the most active"
    )
    least_gain: NonNegative | None = Field(
        default=0.003,
        description="Nats per validation target that the network must add, to train on and to be used; "
        "null judges it by its own ranks",
    )

    @model_validator(mode="after")
    def _can_rank(self) -> Self:
        if self.least_gain is None and self.network_users is not None:
            raise ValueError("with least_gain=null the network ranks everyone, so set network_users=null too")
        return self


_BOTH = "graph and times, both optional"
_DROP_RATE = {"low": 0, "high": 0.6}
_SCORER_RATE = {"low": 0.001, "high": 0.02, "log": True}
_SCORER_DECAYS, _SCORER_WIDTHS = [0, 0.05, 0.3], [[32, 16], [64, 32]]

OWN_MODELS = (
    ModelSpec(
        name="dmhant",
        label="DMHANT",
        model="dmhant.models.dmhant:DMHANT",
        settings=DMHANTSettings,
        summary="The paper's DropMessage hypergraph attention network",
        citation='"DMHANT: DropMessage Hypergraph Attention Network for Information Propagation Prediction"',
        inputs=_BOTH,
        train={"average": 1.0, "steps_per_epoch": 32},
        search=NETWORK_SEARCH | {"model.drop_rate": _DROP_RATE},
    ),
    ModelSpec(
        name="dmhant-plus",
        label="DMHANT+",
        model="dmhant.models.plus:DMHANTPlus",
        settings=DMHANTPlusSettings,
        summary="DMHANT, with each candidate's evidence from past cascades, friends and recent activity",
        inputs=_BOTH,
        train={
            "average": 1.0,
            "patience": 2,
            "learning_rate": 0.006,
            "batch_targets": 2048,
            "negatives": 1024,
            "valid_targets": 1000,
        },
        search={
            "model.scorer.learning_rate": _SCORER_RATE,
            "model.scorer.weight_decay": _SCORER_DECAYS,
            "model.scorer.hidden": _SCORER_WIDTHS,
            "train.learning_rate": NETWORK_SEARCH["train.learning_rate"],
            "model.network.dropout": _DROP_RATE,
        },
    ),
    ModelSpec(
        name="evidence",
        label="Evidence",
        model="dmhant.models.evidence:Evidence",
        settings=EvidenceSettings,
        summary="The scorer of DMHANT+ alone, which has no weights per user",
        inputs=_BOTH,
        train=ScorerStageSettings.model_construct().training(),
        search={
            "train.learning_rate": _SCORER_RATE,
            "train.weight_decay": _SCORER_DECAYS,
            "model.hidden": _SCORER_WIDTHS,
        },
    ),
    ModelSpec(
        name="pretrained",
        label="Pretrained",
        model="dmhant.models.pretrained:Pretrained",
        settings=PretrainedSettings,
        summary="The scorer with the weights that come with the package; it needs no training",
        inputs=_BOTH,
        search={},
        seeded=False,
        trained_on=("se-travel", "android", "christianity"),
    ),
    ModelSpec(
        name="popularity",
        label="Popularity",
        model="dmhant.models.rules:Popularity",
        settings=PopularitySettings,
        summary="How many cascades each user has joined",
        search={},
        seeded=False,
        simple=True,
    ),
    ModelSpec(
        name="recency",
        label="Recency",
        model="dmhant.models.rules:Recency",
        settings=RecencySettings,
        summary="How active each user has been of late",
        inputs="times, optional",
        search={},
        seeded=False,
        simple=True,
    ),
    ModelSpec(
        name="cascade-knn",
        label="Cascade kNN",
        model="dmhant.models.rules:CascadeNeighbours",
        settings=NeighbourSettings,
        summary="A vote of the past cascades that are most like this one",
        search={"model.decay": {"low": 0.3, "high": 1}, "model.power": {"low": 0.5, "high": 4}},
        seeded=False,
        simple=True,
    ),
)
