"""The `data.*` settings. One left at None is taken from the catalogue, or from the data itself."""

import codecs
import re
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator

from dmhant.util.settings import Seed, Settings

Clock = Literal["absolute", "relative", "none"]
SplitKind = Literal["start", "given", "random", "time"]
Format = Literal[
    "ms-hgat", "topo-lstm", "forest", "json-lists", "deephawkes", "netinf", "trees", "table", "jsonl"
]
TimeUnit = Literal["ns", "us", "ms", "s", "m", "h", "d"]

SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86_400}
UNIT_WORDS = {
    "ns": "nano(sec(ond)?)?|nsec",
    "us": "micro(sec(ond)?)?|usec|[µμ]",
    "ms": "milli(sec(ond)?)?|msec",
    "s": "sec(ond)?",
    "m": "min(ute)?",
    "h": "hour|hr",
    "d": "day",
}
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Columns(Settings):
    """Columns of an event table, where their names are not the usual ones."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    cascade: str | None = Field(default=None, description="The column of the cascade's id")
    user: str | None = Field(default=None, description="The column of the user's id")
    time: str | None = Field(default=None, description="The column of the time")
    source: str | None = Field(
        default=None, description="Whom the user answered or had it from; gives ties, and missing roots"
    )
    text: str | None = Field(default=None, description="The item's text, which is read on the root's row")


class Simulation(Settings):
    """The size and shape of the data that `data.path: simulated` makes."""

    users: Annotated[int, Field(ge=10, le=10**7)] = Field(default=1000, description="How many users")
    cascades: Annotated[int, Field(ge=1, le=10**7)] = Field(default=1500, description="How many cascades")
    mean_length: Annotated[float, Field(ge=2, le=10_000)] = Field(
        default=16, description="The mean length of a cascade"
    )
    edges: Annotated[int, Field(ge=0, le=10**8)] = Field(
        default=8000, description="How many friendships; 0 gives no graph"
    )
    communities: Annotated[int, Field(ge=1, le=10**7)] = Field(
        default=20, description="How many communities, of equal size"
    )
    skew: Annotated[float, Field(ge=0, le=50)] = Field(
        default=1.0, description="Spread of activity and degree; more gives hubs"
    )
    seed: Seed = Field(default=0, description="The same seed gives the same data")


class DataSettings(Settings):
    path: str | None = Field(default=None, description="A file, a folder, a benchmark's name, or `simulated`")
    format: Format | None = Field(default=None, description="The layout, where file names do not tell")
    edges: str | None = Field(default=None, description="A friendship file, or `none` to leave the graph out")
    items: str | None = Field(
        default=None, description="A table of cascades' text, tags or embeddings, or `none`"
    )
    user_features: str | None = Field(default=None, description="A table of users' attributes")
    columns: Columns = Columns()
    header: bool | None = Field(default=None, description="False names a table's columns 1, 2, …")
    separator: str | None = Field(default=None, description="Between cells, if it is none of the usual ones")
    encoding: str = Field(default="utf-8", description="Of text files, as Python names it")
    time_format: str | None = Field(default=None, description="Of dates, in the codes of `strptime`")
    time_unit: TimeUnit | None = Field(default=None, description="Of times that are numbers")
    ignore_users: tuple[str, ...] = Field(
        default=("[deleted]", "[removed]", "-1"), description="Placeholders, whose rows are no events"
    )
    edge_columns: tuple[str, str] | None = Field(
        default=None, description="The follower's and the followed's column, by name or by number from 1"
    )
    undirected: bool | None = Field(default=None, description="Whether each edge leads both ways")
    clock: Clock | None = Field(default=None, description="Whether times of two cascades can be compared")
    users: Literal["all", "cascades"] = Field(
        default="all", description="Whether graph-only users are ranked"
    )
    split: SplitKind | None = Field(default=None, description="How training, validation and test are divided")
    split_seed: Seed = Field(default=0, description="Seeds splits and noise, apart from the model's `seed`")
    min_length: Annotated[int, Field(ge=2, le=100_000)] = Field(
        default=2, description="Cascades with fewer users take no part in the split"
    )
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

    @field_validator("ignore_users", "edge_columns", mode="before")
    @classmethod
    def _as_list(cls, value: Any, field: Any) -> Any:
        """From a list, or from `[a, b]` or `a,b` as text. YAML reads an unquoted [deleted] as a list."""
        if value is None:
            return () if field.field_name == "ignore_users" else None
        if not isinstance(value, list | tuple | set):
            text = str(value).strip()
            bracketed = re.fullmatch(r"\[((?:[^][]|\[[^][]*\])*)\]", text)
            value = [item.strip().strip("\"'") for item in (bracketed[1] if bracketed else text).split(",")]
        return [
            f"[{item[0]}]" if item and isinstance(item, list) else str(item) for item in value if item != ""
        ]

    @field_validator("time_unit", mode="before")
    @classmethod
    def _short_unit(cls, value: Any) -> Any:
        return next(
            (unit for unit, words in UNIT_WORDS.items() if re.fullmatch(f"({words})s?", str(value))), value
        )

    @field_validator("separator")
    @classmethod
    def _spelled_separator(cls, value: str | None) -> str | None:
        if value and re.search('["\r\n\0]', value):
            raise ValueError(f"cannot hold a double quote or a line break; got {value!r}")
        return _SEPARATOR_WORDS.get(value.lower(), value) if value else None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except (LookupError, ValueError):
            raise ValueError(
                f"unknown encoding {value!r}; usual ones are utf-8, utf-16, cp1252 and gb18030"
            ) from None
        return codecs.lookup(value).name
