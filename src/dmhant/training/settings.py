"""The `train.*` settings, and the whole config."""

import re
from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny, field_validator

from dmhant.data.settings import DataSettings
from dmhant.models.spec import ModelSettings
from dmhant.util.settings import Count, NonNegative, Positive, Rate, Seed, Settings


class TrainSettings(Settings):
    epochs: Count = Field(default=100, description="The most epochs to train for")
    patience: Count = Field(
        default=10, description="Stop after this many epochs without a better validation score"
    )
    valid_targets: Count | None = Field(
        default=None, description="Epochs are compared on about this many validation targets, or on all"
    )
    batch_size: Count = Field(default=64, description="Cascades per step")
    max_batch_size: Count | None = Field(
        default=None, description="`batch_size` grows up to this, as far as an epoch keeps 32 steps"
    )
    batch_targets: Count | None = Field(
        default=None, description="Targets per step, in place of `batch_size`; long cascades are shared out"
    )
    steps_per_epoch: Count | None = Field(
        default=None, description="On many short cascades, steps grow until an epoch has about so many"
    )
    learning_rate: Positive = Field(default=0.001, description="Adam's rate, at its peak")
    schedule: Literal["constant", "warm-up", "one-cycle"] = Field(
        default="constant",
        description="`warm-up` rises for `warm_up` steps and falls as 1/√step; `one-cycle` ends at 0",
    )
    warm_up: Count = Field(default=1000, description="Steps of the `warm-up` schedule's rise")
    betas: tuple[Rate, Rate] = Field(default=(0.9, 0.999), description="Adam's β₁ and β₂")
    weight_decay: NonNegative = Field(default=0.0, description="Decoupled decay of matrices, as in AdamW")
    clip: Positive | None = Field(default=None, description="The largest gradient norm")
    average: NonNegative = Field(
        default=0.0, description="Validate and keep a moving average of weights over this many epochs"
    )
    backend: Literal["auto", "numba", "torch", "dgl", "triton"] = Field(
        default="auto", description="`auto` is Numba on the CPU; on a card, Triton where it can run"
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto",
        description="Of large products in training; `auto` is bfloat16 where the hardware has it",
    )
    negatives: Annotated[int, Field(ge=0, le=1_000_000)] | None = Field(
        default=None, description="Draws of a sampled softmax; 0 is the full one. Set by size"
    )
    graph_every: Count | None = Field(
        default=None, description="Steps between passes over the whole graph. Set by size"
    )
    threads: Annotated[int, Field(ge=1, le=1024)] | None = Field(
        default=None, description="CPU threads; PyTorch's by default"
    )
    forecasts: bool = Field(
        default=True, description="Also learn to forecast, if the model has evidence and the data times"
    )
    tensorboard: bool = Field(default=False, description="Also log to the run's `tensorboard` folder")


class Config(Settings):
    seed: Seed = 0
    device: str = Field(
        default="auto", description="`auto` (CUDA where there is one), `cpu`, `cuda` or `cuda:1`"
    )
    data: DataSettings = DataSettings()
    model: SerializeAsAny[ModelSettings] = ModelSettings()
    train: TrainSettings = TrainSettings()

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        device = device.strip().lower()
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise ValueError(f"should be auto, cpu, cuda or cuda:N; got {device!r}")
        return device
