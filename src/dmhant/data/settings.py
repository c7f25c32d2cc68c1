"""The `data.*` settings. One left at None is taken from the catalogue, or from the data itself."""

from typing import Annotated, Literal

from pydantic import Field

from dmhant.util.settings import Seed, Settings

Clock = Literal["absolute", "relative", "none"]
SplitKind = Literal["start", "given", "random", "time"]
Format = Literal["ms-hgat", "topo-lstm", "forest", "deephawkes", "table"]


class Columns(Settings):
    """Columns of an event table, where their names are not the usual ones."""

    cascade: str | None = None
    user: str | None = None
    time: str | None = None


class Simulation(Settings):
    """The size and shape of the data that `data.path: simulated` makes."""

    users: Annotated[int, Field(ge=10, le=10**7)] = 1000
    cascades: Annotated[int, Field(ge=1, le=10**7)] = 1500
    mean_length: Annotated[float, Field(ge=2, le=10_000)] = 16
    edges: Annotated[int, Field(ge=0, le=10**8)] = 8000
    communities: Annotated[int, Field(ge=1, le=10**7)] = 20
    skew: Annotated[float, Field(ge=0, le=50)] = Field(
        default=1.0, description="Spread of activity and degree; more gives hubs"
    )
    seed: Seed = 0


class DataSettings(Settings):
    path: str | None = Field(default=None, description="A file, a folder, a benchmark's name, or `simulated`")
    format: Format | None = Field(default=None, description="The layout, where file names do not tell")
    edges: str | None = Field(default=None, description="A friendship file, or `none` to leave the graph out")
    columns: Columns = Columns()
    clock: Clock | None = Field(default=None, description="Whether times of two cascades can be compared")
    users: Literal["all", "cascades"] = Field(
        default="all", description="Whether graph-only users are ranked"
    )
    split: SplitKind | None = None
    split_seed: Seed = Field(default=0, description="Seeds splits and noise, apart from the model's `seed`")
    max_length: Annotated[int, Field(ge=2, le=100_000)] | None = Field(
        default=None, description="Where cascades are cut, if at all"
    )
    candidates: Literal["known", "all"] = Field(
        default="known", description="Rank only the users who are known at each target, or future ones too"
    )
    ties: Literal["shuffled", "listed"] = Field(
        default="shuffled", description="The order of a table's events that have equal times"
    )
    copies: Literal["drop", "keep"] = Field(
        default="drop", description="What becomes of an event that also stands in an earlier cascade"
    )
    cascade_edges: Literal["past", "keep"] = Field(
        default="past", description="Of a graph made from the cascades, keep what training shows, or all"
    )
    published: bool = Field(default=False, description="Also train and count as the paper's tables did")
    repeat_last: bool | None = Field(default=None, description="Whether that count repeats each last user")
    train_share: Annotated[float, Field(gt=0, le=1)] = Field(
        default=1.0, description="The share of training cascades used; validation and test stay as they are"
    )
    noise: Annotated[float, Field(ge=0, le=10)] = Field(
        default=0.0, description="Random extra edges and false memberships, as a share"
    )
    simulation: Simulation = Simulation()
