"""The comparison methods, each declared with its settings. docs/choices.md says how those were chosen."""

from typing import Annotated, Any, Literal

from pydantic import Field

from dmhant.models.spec import NETWORK_SEARCH, ModelSettings, ModelSpec, Width
from dmhant.util.settings import Count, NonNegative, Positive, Rate, Whole

Slices = Annotated[int, Field(ge=1, le=256)]


class CascadeRNNSettings(ModelSettings):
    width: Width = 100
    penalty: NonNegative = Field(0.001, description="λ: half of it weighs the squares of all weights")


class TopoLSTMSettings(ModelSettings):
    width: Width = 64
    dropout: Rate = 0.58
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
    dropout: Rate = 0.596
    embedding_rate: NonNegative = Field(0.1, description="The embeddings' share of the learning rate")
    penalty: NonNegative = Field(5e-5, description="Weighs the L1 norm of all weights but the embeddings")


class DeepDiffuseSettings(ModelSettings):
    width: Width = 128
    dropout: Rate = 0.304
    time_weight: NonNegative = Field(0.1, description="The weight of the waiting times' likelihood")
    penalty: NonNegative = Field(5e-4, description="Weighs the mean over tensors of half their squares")


class AttentionSettings(ModelSettings):
    width: Width = 64
    heads: Count = 8
    head_width: Width = 8


class NDMSettings(AttentionSettings):
    width: Width = 32
    dropout: Rate = 0.583
    spread: Positive = Field(0.1, description="Deviation of the initial user embeddings")
    root: bool = Field(True, description="Whether the root's embedding also enters the logits")


class FORESTSettings(ModelSettings):
    width: Width = 64
    dropout: Rate = 0.6
    size_weight: NonNegative = Field(0.01, description="The weight of the reward for cascades' final sizes")
    size_from: Count = Field(11, description="The first epoch with that reward")
    simulations: Count = Field(2, description="Cascades simulated for it in each step")


class InfVAESettings(ModelSettings):
    width: Width = 128
    dropout: Rate = 0.593
    spread: Positive = Field(0.1, description="Deviation of the initial sender and temporal vectors")
    targets: Literal["later", "next"] = Field("next", description="Train on all later users, or on the next")
    tie: NonNegative = Field(0.1, description="The pull of senders and receivers towards the social means")
    penalty: NonNegative = Field(0.1, description="Half of it weighs the squares of the co-attention matrix")
    pretraining: Whole = Field(50, description="Updates of the graph autoencoder before the first epoch")


class DyHGCNSettings(AttentionSettings):
    head_width: Width = 64
    dropout: Rate = 0.475
    slices: Slices = Field(8, description="Snapshots of the repost graph")
    soft: bool = Field(False, description="Attend over all earlier snapshots, not the last alone")


class CEGCNSettings(AttentionSettings):
    head_width: Width = 64
    dropout: Rate = 0.4
    bins: Count = Field(10_000, description="Equal bins for the time between two events")


class HDiffuSettings(ModelSettings):
    width: Width = 64
    dropout: Rate = 0.367
    social_weight: NonNegative = Field(0.1, description="λ, the weight of the friendship loss")


class MSHGATSettings(AttentionSettings):
    width: Width = 32
    dropout: Rate = 0.491
    slices: Slices = Field(8, description="Hypergraphs in the sequence")


GRAPH, BOTH = "graph, optional", "graph and times, both optional"


def training(**changes: Any) -> dict[str, Any]:
    return {"epochs": 50, "batch_size": 32} | changes


def search(**model: Any) -> dict[str, Any]:
    """The space that all comparison methods share, with a method's own `model.*` keys."""
    shared = {
        "train.learning_rate": {"low": 0.001, "high": 0.03, "log": True},
        "train.weight_decay": [0, 0.1, 0.3, 1, 3, 10],
        "train.batch_size": [16, 32, 64],
        "train.average": [0, 2],
    }
    return NETWORK_SEARCH | shared | sizes(**model)


def sizes(**model: Any) -> dict[str, Any]:
    return {f"model.{key}": value for key, value in model.items()}


BASELINES = (
    ModelSpec(
        "cascade-rnn", "CascadeRNN", "dmhant.models.baselines.cascade_rnn:CascadeRNN", CascadeRNNSettings,
        "A recurrent network over counts of active friends",
        citation="Alipourfard, ninoch/CascadeRNN", inputs="graph",
        train=training(batch_size=64, learning_rate=0.01, average=4),
        search=search(width=[50, 100, 200], penalty=[0, 0.0003, 0.001]),
        published_sizes=sizes(width=100),
    ),
    ModelSpec(
        "deep-diffuse", "DeepDiffuse", "dmhant.models.baselines.deep_diffuse:DeepDiffuse",
        DeepDiffuseSettings,
        "An LSTM with attention, for who and when",
        citation="Islam et al., ICDM 2018", inputs="times, optional",
        train=training(learning_rate=0.00165, weight_decay=3, average=2),
        search=search(width=[64, 128, 256]), published_sizes=sizes(width=256),
    ),
    ModelSpec(
        "ndm", "NDM", "dmhant.models.baselines.ndm:NDM", NDMSettings,
        "Attention, then a convolution over the last three users",
        citation="Yang et al., IEEE TKDE 33(3)",
        train=training(batch_size=16, learning_rate=0.00102, weight_decay=10, average=2),
        search=search(head_width=[8, 64]), published_sizes=sizes(width=64, head_width=64),
    ),
    ModelSpec(
        "forest", "FOREST", "dmhant.models.baselines.forest:FOREST", FORESTSettings,
        "A GRU with friends' context and a reward for size",
        citation="Yang et al., IJCAI 2019", inputs=GRAPH,
        train=training(batch_size=64, learning_rate=0.01, weight_decay=0.3),
        search=search(), published_sizes=sizes(width=64),
    ),
    ModelSpec(
        "inf-vae", "Inf-VAE", "dmhant.models.baselines.inf_vae:InfVAE", InfVAESettings,
        "A graph autoencoder tied to co-attention",
        citation="Sankar et al., WSDM 2020", inputs=GRAPH,
        train=training(batch_size=16, learning_rate=0.0137, weight_decay=1),
        search=search(tie=[0.1, 1, 10]), published_sizes=sizes(width=64),
    ),
    ModelSpec(
        "dyhgcn", "DyHGCN", "dmhant.models.baselines.dyhgcn:DyHGCN", DyHGCNSettings,
        "Graph convolution on snapshots of follows and reposts",
        citation="Yuan et al., ECML-PKDD 2020", inputs=BOTH,
        train=training(batch_size=64, learning_rate=0.00647, average=2, patience=20),
        search=search(head_width=[8, 64]), published_sizes=sizes(width=64, head_width=64),
    ),
    ModelSpec(
        "ce-gcn", "CE-GCN", "dmhant.models.baselines.ce_gcn:CEGCN", CEGCNSettings,
        "Graph convolution over users and cascades",
        citation="Wang et al., DASFAA 2022", inputs=BOTH,
        train=training(batch_size=16, learning_rate=0.004, weight_decay=1,
                       schedule="warm-up", betas=(0.9, 0.98), patience=20),
        search=search(head_width=[8, 64]), published_sizes=sizes(width=64, head_width=64),
    ),
    ModelSpec(
        "h-diffu", "H-Diffu", "dmhant.models.baselines.h_diffu:HDiffu", HDiffuSettings,
        "A reconstruction of H-Diffu: hyperbolic co-attention",
        citation="Feng et al., IEEE TKDE 35(9), 2023", inputs=GRAPH, reconstruction=True,
        train=training(learning_rate=0.0131, weight_decay=1),
        search=search(social_weight=[0.1, 1]),
    ),
    ModelSpec(
        "ms-hgat", "MS-HGAT", "dmhant.models.baselines.ms_hgat:MSHGAT", MSHGATSettings,
        "A memory of users' states in a sequence of hypergraphs",
        citation="Sun et al., AAAI 2022", inputs=BOTH,
        train=training(learning_rate=0.00168, weight_decay=3, average=2),
        search=search(head_width=[8, 64]), published_sizes=sizes(width=64, head_width=64),
    ),
    ModelSpec(
        "topo-lstm", "Topo-LSTM", "dmhant.models.baselines.topo_lstm:TopoLSTM", TopoLSTMSettings,
        "An LSTM that is wired along friendships",
        citation="Wang, Zheng, Liu and Chang, ICDM 2017", inputs=GRAPH,
        train=training(learning_rate=0.0235, weight_decay=0.1, average=2),
        search=search(width=[64, 128, 256]), published_sizes=sizes(width=512),
    ),
    ModelSpec(
        "deep-cas", "DeepCas", "dmhant.models.baselines.deep_cas:DeepCas", DeepCasSettings,
        "A bidirectional GRU over random walks in the prefix",
        citation="Li, Ma, Guo and Mei, WWW 2017", inputs=GRAPH,
        train=training(learning_rate=0.00443, weight_decay=0.1),
        search=search(width=[32, 64]), published_sizes=sizes(width=128),
    ),
    ModelSpec(
        "deep-walk", "DeepWalk", "dmhant.models.baselines.deep_walk:DeepWalk", DeepWalkSettings,
        "A classifier on the prefix's mean DeepWalk vector",
        citation="Perozzi, Al-Rfou and Skiena, KDD 2014", inputs="graph",
        train=training(batch_size=16, learning_rate=0.02, average=3),
        search=search(width=[64, 128]), published_sizes=sizes(width=128),
    ),
    ModelSpec(
        "embedded-ic", "Embedded-IC", "dmhant.models.baselines.embedded_ic:EmbeddedIC", EmbeddedICSettings,
        "Independent cascades, with embedded probabilities",
        citation="Bourigault, Lamprier and Gallinari, WSDM 2016",
        train=training(batch_size=16, learning_rate=0.01),
        search=search(outsiders=[5, 20, 80]), published_sizes=sizes(width=64),
    ),
    ModelSpec(
        "ic-sb", "IC-SB", "dmhant.models.baselines.ic_sb:ICSB", ICSBSettings,
        "Independent cascades, with counted probabilities",
        citation="Goyal, Bonchi and Lakshmanan, WSDM 2010",
        search={"model.smoothing": [0, 3, 30]}, seeded=False,
        train=training(),
    ),
)  # fmt: skip
