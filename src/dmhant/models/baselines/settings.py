"""Settings and table rows of the comparison methods. scripts/tune_baselines.py chose the defaults."""

from typing import Annotated, Any, Literal

from pydantic import Field

from dmhant.models.settings import Entry, ModelSettings, Width
from dmhant.util.settings import Count, NonNegative, Positive, Rate, Whole

Slices = Annotated[int, Field(ge=1, le=256)]


class CascadeRNNSettings(ModelSettings):
    width: Width = 100
    penalty: NonNegative = Field(0.001, description="λ: half of it weighs the squares of all weights")


class TopoLSTMSettings(ModelSettings):
    width: Width = 64
    dropout: Rate = 0.5
    penalty: NonNegative = Field(2e-4, description="Weighs the squares of all weights but the embeddings")


class ICSBSettings(ModelSettings):
    pairs: Literal["cascades", "friends"] = Field("cascades", description="Who can influence whom")
    smoothing: NonNegative = Field(3.0, description="Added to each sender's number of cascades")


class EmbeddedICSettings(ModelSettings):
    width: Width = 64
    outsiders: Positive = Field(20.0, description="Non-members counted for each member, up to all of them")
    prior: bool = Field(True, description="Start each receiver's bias from how often they join")


class DeepWalkSettings(ModelSettings):
    width: Width = 128
    dropout: Rate = 0.5


class DeepCasSettings(ModelSettings):
    width: Width = 32
    walks: Count = Field(30, description="Random walks per prefix")
    walk_length: Count = 10
    dropout: Rate = 0.3
    embedding_rate: NonNegative = Field(0.1, description="The embeddings' share of the learning rate")
    penalty: NonNegative = Field(5e-5, description="Weighs the L1 norm of all weights but the embeddings")


class DeepDiffuseSettings(ModelSettings):
    width: Width = 64
    dropout: Rate = 0.2
    time_weight: NonNegative = Field(0.1, description="The weight of the waiting times' likelihood")
    penalty: NonNegative = Field(5e-4, description="Weighs the mean over tensors of half their squares")


class _Attending(ModelSettings):
    width: Width = 64
    heads: Count = 8
    head_width: Width = 8


class NDMSettings(_Attending):
    dropout: Rate = 0.5
    spread: Positive = Field(0.1, description="Deviation of the initial user embeddings")
    root: bool = Field(True, description="Whether the root's embedding also enters the logits")


class FORESTSettings(ModelSettings):
    width: Width = 64
    dropout: Rate = 0.6
    size_weight: NonNegative = Field(0.01, description="The weight of the reward for cascades' final sizes")
    size_from: Count = Field(11, description="The first epoch with that reward")
    simulations: Count = Field(2, description="Cascades simulated for it in each step")


class InfVAESettings(ModelSettings):
    width: Width = 64
    dropout: Rate = 0.5
    spread: Positive = Field(0.1, description="Deviation of the initial sender and temporal vectors")
    targets: Literal["later", "next"] = Field("next", description="Train on all later users, or on the next")
    tie: NonNegative = Field(10.0, description="The pull of senders and receivers towards the social means")
    penalty: NonNegative = Field(0.1, description="Half of it weighs the squares of the co-attention matrix")
    pretraining: Whole = Field(50, description="Updates of the graph autoencoder before the first epoch")


class DyHGCNSettings(_Attending):
    dropout: Rate = 0.4
    slices: Slices = Field(8, description="Snapshots of the repost graph")
    soft: bool = Field(False, description="Attend over all earlier snapshots, not the last alone")


class CEGCNSettings(_Attending):
    dropout: Rate = 0.4
    bins: Count = Field(10_000, description="Equal bins for the time between two events")


class HDiffuSettings(ModelSettings):
    width: Width = 64
    dropout: Rate = 0.5
    social_weight: NonNegative = Field(1.0, description="λ, the weight of the friendship loss")


class MSHGATSettings(_Attending):
    dropout: Rate = 0.5
    slices: Slices = Field(8, description="Hypergraphs in the sequence")


def _entry(module: str, settings: type[ModelSettings], summary: str, inputs: str, **train: Any) -> Entry:
    model = f"dmhant.models.baselines.{module}:{settings.__name__.removesuffix('Settings')}"
    return Entry(model, settings, summary, inputs, {"epochs": 50, "batch_size": 32} | train)


_GRAPH, _BOTH = "graph, optional", "graph and times, both optional"

BASELINES: dict[str, Entry] = {
    "cascade-rnn": _entry(
        "cascade_rnn", CascadeRNNSettings, "A recurrent network over counts of active friends", "graph",
        batch_size=64, learning_rate=0.01, average=4,
    ),
    "deep-diffuse": _entry(
        "deep_diffuse", DeepDiffuseSettings, "An LSTM with attention, for who and when", "times, optional",
        learning_rate=0.01, weight_decay=0.3, average=2,
    ),
    "ndm": _entry(
        "ndm", NDMSettings, "Attention, then a convolution over the last three users", "",
        learning_rate=0.002, weight_decay=10, average=2,
    ),
    "forest": _entry(
        "forest", FORESTSettings, "A GRU with friends' context and a reward for size", _GRAPH,
        batch_size=64, learning_rate=0.01, weight_decay=0.3,
    ),
    "inf-vae": _entry(
        "inf_vae", InfVAESettings, "A graph autoencoder tied to co-attention", _GRAPH,
        learning_rate=0.01, weight_decay=1,
    ),
    "dyhgcn": _entry(
        "dyhgcn", DyHGCNSettings, "Graph convolution on snapshots of follows and reposts", _BOTH,
        learning_rate=0.003, weight_decay=2, average=2,
    ),
    "ce-gcn": _entry(
        "ce_gcn", CEGCNSettings, "Graph convolution over users and cascades", _BOTH,
        batch_size=16, learning_rate=0.004, weight_decay=1,
        schedule="warm-up", betas=(0.9, 0.98), patience=20,
    ),
    "h-diffu": _entry(
        "h_diffu", HDiffuSettings, "A reconstruction of H-Diffu: hyperbolic co-attention", _GRAPH,
        learning_rate=0.005, weight_decay=0.3,
    ),
    "ms-hgat": _entry(
        "ms_hgat", MSHGATSettings, "A memory of users' states in a sequence of hypergraphs", _BOTH,
        learning_rate=0.002, weight_decay=2, average=2,
    ),
    "topo-lstm": _entry(
        "topo_lstm", TopoLSTMSettings, "An LSTM that is wired along friendships", _GRAPH,
        batch_size=64, learning_rate=0.03, average=3,
    ),
    "deep-cas": _entry(
        "deep_cas", DeepCasSettings, "A bidirectional GRU over random walks in the prefix", _GRAPH,
        learning_rate=0.01,
    ),
    "deep-walk": _entry(
        "deep_walk", DeepWalkSettings, "A classifier on the prefix's mean DeepWalk vector", "graph",
        batch_size=16, learning_rate=0.02, average=3,
    ),
    "embedded-ic": _entry(
        "embedded_ic", EmbeddedICSettings, "Independent cascades, with embedded probabilities", "",
        batch_size=16, learning_rate=0.01,
    ),
    "ic-sb": _entry(
        "ic_sb", ICSBSettings, "Independent cascades, with counted probabilities", "",
    ),
}  # fmt: skip
