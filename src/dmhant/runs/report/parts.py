"""What a report is made from, and what it is made of. All text here is plain; the template escapes it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import pandas as pd
import torch
from matplotlib.figure import Figure

from dmhant.data.prepared import Part, Prepared
from dmhant.evaluation.evaluator import Evaluator, Scores
from dmhant.evaluation.metrics import Ranks
from dmhant.forecast.forecaster import Forecaster
from dmhant.models.base import Model
from dmhant.training.settings import Config


class Reported(Protocol):
    """As much of a `Run` as its report reads."""

    config: Config
    data: Prepared
    model: Model
    device: torch.device
    ranks: dict[str, Ranks]
    comparison: dict[str, Any] | None

    @property
    def forecaster(self) -> Forecaster | None: ...
    def scoring(self) -> AbstractContextManager[Scores]: ...
    def evaluator(self, part: Part) -> Evaluator: ...
    def targets(self) -> pd.DataFrame: ...
    def breakdown(self, by: Sequence[str]) -> dict[str, Any]: ...
    def backtest(self, *, observe: Any, horizon: Any) -> dict[str, Any]: ...
    def summary(self) -> str: ...


class Table(NamedTuple):
    """The keys of the rows are the header. The columns `words` hold text, and the others figures."""

    rows: list[dict[str, str]]
    words: tuple[str, ...] = ()
    marked: int | None = None  # A row that stands out


class Picture(NamedTuple):
    figure: Figure
    description: str


class Bullets(NamedTuple):
    lines: Sequence[str]


class Heading(NamedTuple):
    text: str


class Quote(NamedTuple):
    text: str


Block = str | Table | Picture | Bullets | Heading | Quote


class Section(NamedTuple):
    """A question, its `answer` in a sentence or two, and the `blocks` that back it up."""

    title: str
    answer: str
    blocks: Sequence[Block] = ()
    in_short: bool = True  # Whether the answer also stands at the top of the page
