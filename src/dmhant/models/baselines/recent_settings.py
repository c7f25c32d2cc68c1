"""The comparison methods of 2023 to 2026, and SASRec. docs/choices.md says how their settings were chosen."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dmhant.models.baselines.settings import BOTH, GRAPH, AttentionSettings, Slices, search, sizes, training
from dmhant.models.spec import ModelSettings, ModelSpec, Width
from dmhant.util.settings import Count, NonNegative, Positive, Rate, Whole

Depth = Annotated[int, Field(ge=1, le=64)]


class SASRecSettings(ModelSettings):
    width: Width = 32
    blocks: Depth = 2
    heads: Count = 2
    dropout: Rate = 0.111
    loss: Literal["softmax", "binary"] = Field(
        "softmax", description="`binary` is the published one: each target against one drawn user"
    )

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class DisenIDPSettings(AttentionSettings):
    heads: Count = 4
    head_width: Width = 16
    layers: Depth = Field(3, description="Convolutions on each hypergraph")
    window: Annotated[int, Field(ge=2, le=200)] = Field(10, description="Events in a local window")
    dropout: Rate = 0.205
    spread: Positive = Field(0.3, description="Deviation of the initial user embeddings")
    user_weight: NonNegative = Field(0.001, description="Weighs the self-supervised loss on users")
    cascade_weight: NonNegative = Field(0.005, description="Weighs the self-supervised loss on cascades")


class RotDiffSettings(ModelSettings):
    width: Annotated[Width, Field(multiple_of=2)] = 128
    dropout: Rate = 0.476
    curvature: Positive = Field(1.0, description="γ: points lie on the sheet ⟨x, x⟩ = −γ")
    social_share: NonNegative = Field(0.3, description="The weight of the social score in a logit")
    contrast_weight: NonNegative = Field(0.5, description="Weighs the pull of a prefix to its next user")
    social_weight: NonNegative = Field(0.3, description="Weighs friendships' loss against reposts'")
    pretraining: Whole = Field(5, description="Updates on each graph before the first epoch")


class MINDSSettings(ModelSettings):
    width: Width = 64
    slices: Slices = Field(8, description="Hypergraphs in the sequence")
    dropout: Rate = 0.5
    size_weight: Rate = Field(0.3, description="λ, the size's share of the two tasks' loss")
    adversarial_weight: NonNegative = Field(1.0, description="Weighs the adversarial loss")
    orthogonality_weight: NonNegative = Field(0.05, description="γ, which weighs the orthogonality loss")


class GODENSettings(AttentionSettings):
    width: Width = 128
    heads: Count = 10
    dropout: Rate = 0.586
    solver: Literal["euler", "rk4"] = Field("euler", description="Of the ODE; the published one is `rk4`")
    steps: Depth = Field(3, description="The solver's steps; 10 are published")
    ode_dropout: Rate = Field(0.3, description="On the graph convolution inside the ODE")
    bins: Count = Field(10_000, description="Equal bins for the time between two events")


class PMRCASettings(AttentionSettings):
    layers: Depth = Field(3, description="Of LightGCN")
    dropout: Rate = 0.0426
    spread: Positive = Field(0.1, description="Deviation of the initial embeddings; 1 is published")
    prototypes: Count = Field(10, description="Clusters of users, and of cascades")
    temperature: Positive = Field(0.1, description="τ of both contrastive losses")
    layer_weight: NonNegative = Field(0.1, description="Weighs the mean contrast between two layers")
    prototype_weight: NonNegative = Field(0.1, description="Weighs the mean contrast with prototypes")


class SIEVESettings(AttentionSettings):
    width: Width = 128
    heads: Count = 4
    head_width: Width = 16
    layers: Depth = Field(2, description="Graph convolutions before the last, linear one")
    slices: Slices = Field(10, description="Bins of time, each of which adds a snapshot")
    dropout: Rate = 0.184
    noise: Positive = Field(0.1, description="ε, the length of a perturbation")
    temperature: Positive = Field(0.05, description="τ of the contrastive loss and of the uncertainty")
    contrast_weight: NonNegative = Field(0.01, description="Weighs the contrastive loss")
    unreliable_weight: NonNegative = Field(0.1, description="β, the factor on an uncertain node's edges")


RECENT_BASELINES = (
    ModelSpec(
        "sasrec", "SASRec", "dmhant.models.baselines.sasrec:SASRec", SASRecSettings,
        "Self-attention on the order of users alone",
        citation="Kang and McAuley, ICDM 2018",
        train=training(batch_size=16, learning_rate=0.0295, weight_decay=10, average=2, betas=(0.9, 0.98)),
        search=search(width=[32, 50, 64, 128], blocks=[1, 2], heads=[1, 2], loss=["softmax", "binary"]),
        published_sizes=sizes(width=50, blocks=2, heads=1, loss="binary"),
    ),
    ModelSpec(
        "disen-idp", "DisenIDP", "dmhant.models.baselines.disen_idp:DisenIDP", DisenIDPSettings,
        "Two hypergraphs, long- and short-term attention, and self-supervision",
        citation="Cheng et al., CIKM 2023",
        train=training(batch_size=16, max_batch_size=64, learning_rate=0.00473, weight_decay=1,
                       average=2, betas=(0.9, 0.98), patience=20),
        search=search(layers=[1, 2, 3], spread=[0.1, 0.3], user_weight=[0.0001, 0.001, 0.01]),
        published_sizes=sizes(width=64, layers=3),
    ),
    ModelSpec(
        "rot-diff", "RotDiff", "dmhant.models.baselines.rot_diff:RotDiff", RotDiffSettings,
        "Rotations and attention in hyperbolic space",
        citation="Qiao et al., CIKM 2023", inputs=GRAPH,
        train=training(learning_rate=0.00608, weight_decay=0.3, average=2),
        search=search(contrast_weight=[0.05, 0.5], social_share=[0.02, 0.3]),
        published_sizes=sizes(width=64),
    ),
    ModelSpec(
        "minds", "MINDS", "dmhant.models.baselines.minds:MINDS", MINDSSettings,
        "Shared and private LSTMs, for the next user and the final size",
        citation="Jiao et al., AAAI 2024", inputs=BOTH,
        train=training(batch_size=64, learning_rate=0.001, patience=20),
        search=search(size_weight=[0.03, 0.3], adversarial_weight=[0.1, 1]),
        published_sizes=sizes(width=64),
    ),
    ModelSpec(
        "goden", "GODEN", "dmhant.models.baselines.goden:GODEN", GODENSettings,
        "A neural ODE on a graph whose edge weights follow its states",
        citation="Wang, Zhou and Hu, ACM MM 2024", inputs=BOTH,
        train=training(batch_size=16, max_batch_size=64, learning_rate=0.00117, weight_decay=3,
                       betas=(0.9, 0.98), graph_every=4, patience=20),
        search=search(ode_dropout=[0.3, 0.8]),
        published_sizes=sizes(width=64, head_width=64, solver="rk4", steps=10) | {"train.graph_every": 1},
    ),
    ModelSpec(
        "pmrca", "PMRCA", "dmhant.models.baselines.pmrca:PMRCA", PMRCASettings,
        "LightGCN on users and cascades, with two contrastive losses",
        citation="He et al., SIGIR 2025",
        train=training(batch_size=16, learning_rate=0.00106, weight_decay=10, average=2, betas=(0.9, 0.98)),
        search=search(
            head_width=[8, 64], spread=[0.1, 1], layer_weight=[2e-4, 0.01, 0.1],
            prototype_weight=[1.6e-4, 0.01, 0.1],
        ),
        published_sizes=sizes(width=64, head_width=64),
    ),
    ModelSpec(
        "sieve", "SIEVE", "dmhant.models.baselines.sieve:SIEVE", SIEVESettings,
        "Graph convolution on snapshots, with uncertain nodes' edges weighed down",
        citation="HeyWeCome/EchoFlow, AAAI 2026", inputs="times, optional",
        train=training(max_batch_size=64, learning_rate=0.00123, weight_decay=0.1, patience=20),
        search=search(slices=[3, 5, 10], contrast_weight=[0.01, 0.1], temperature=[0.05, 0.1]),
        published_sizes=sizes(width=64, slices=10),
    ),
)  # fmt: skip
