"""A trained run: its figures, its predictions, and its folder."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from dmhant.data.prepared import Prepared
from dmhant.evaluation import Ranks
from dmhant.models.base import Model
from dmhant.models.registry import build
from dmhant.runs.folder import RunFolder
from dmhant.runs.summary import closing_table
from dmhant.training.evaluator import Evaluator
from dmhant.training.hardware import device_of
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.errors import RunError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from dmhant.runs.predictor import Memory, Predictor


@dataclass(eq=False, repr=False)
class Run:
    """What `dmhant.fit` and `dmhant.load` return.

    Attributes:
        metrics: `{"valid": {"users": M}, "test": {"users": M, "published": M}}`, where M has `targets` and
            `hits@10` … `map@100` as fractions. Empty for a stored run that was never scored.
        history: A record per epoch, with its validation figures.
        ranks: The rank of every test target, by accounting.
    """

    config: Config
    data: Prepared
    model: Model
    device: torch.device
    history: list[dict[str, Any]] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    ranks: dict[str, Ranks] = field(default_factory=dict)
    path: Path | None = None

    def predict(
        self,
        users: Sequence[Any] | str,
        times: Sequence[Any] | str | None = None,
        *,
        top: int = 10,
        explain: bool = False,
        cascade: Any = None,
        memory: Memory = "all",
    ) -> pd.DataFrame:
        """The likeliest next users after one prefix, as a table of `user` and `probability`.

        Args:
            users: The ids of those who are in so far, in order.
            times: When each joined: numbers in the data's unit, or dates.
            top: How many users to return.
            explain: Add an `evidence` column, for models that can say why.
            cascade: The prefix's cascade id, if the run's data has it; that cascade is then not consulted.
            memory: What a model with a memory counts from: `all` events in the run's data, or only those
                that the evaluator had (`evaluation`).
        """
        return self._predictor.one(users, times, top, explain, cascade, memory)

    def predict_many(
        self,
        cascades: Any,
        times: Any = None,
        *,
        top: int = 10,
        explain: bool = False,
        memory: Memory = "all",
    ) -> pd.DataFrame:
        """`predict` for each prefix in a file, a DataFrame or lists, with `cascade` and `rank` columns."""
        return self._predictor.many(cascades, times, top, explain, memory)

    def update(
        self, cascades: Any, times: Any = None, *, edges: Any = None, out: str | PathLike[str] | None = None
    ) -> Run:
        """A new run that also remembers further events, and perhaps edges, without retraining."""
        from dmhant.runs.update import extended

        data = extended(self, cascades, times, edges)
        model = _restored(self.config, data, self.model.state_dict(), self.device)
        run = Run(self.config, data, model, self.device, self.history, self.metrics, self.ranks)
        return run if out is None else run.save(out)

    def evaluate(self) -> dict[str, Any]:
        """Compute `metrics` again from the weights and the stored split."""
        return self.scored()[0]

    def scored(self, valid: dict[str, Any] | None = None) -> tuple[dict[str, Any], dict[str, Ranks]]:
        """The metrics, and the test ranks behind them. Validation is not repeated if it is given."""
        self.__dict__.pop("_predictor", None)
        if self.model.has_memory:
            self.model.remember(self.data.context.cascades)
        valid = valid or {"users": self.evaluator("valid").metrics(self.model)}
        ranks = self.evaluator("test").ranks(self.model)
        return {"valid": valid, "test": {name: part.metrics() for name, part in ranks.items()}}, ranks

    def evaluator(self, part: str, most: int | None = None) -> Evaluator:
        return Evaluator(self.data, part, self.device, most)

    def save(self, out: str | PathLike[str]) -> Run:
        """Store the run in a new folder."""
        folder = RunFolder(out)
        with folder.writing():
            folder.write_setup(self.config, self.data)
            folder.write_history(self.history)
            folder.write_tensors("weights.pt", self.model.state_dict())
            if self.ranks:
                folder.write_results(self.metrics, self.ranks)
        self.path = folder.path
        return self

    def plot(self) -> Figure:
        """The learning curve."""
        from dmhant.runs.curves import learning_curve

        return learning_curve(self.history)

    @cached_property
    def _predictor(self) -> Predictor:
        from dmhant.runs.predictor import Predictor

        return Predictor(self.model.eval(), self.data, self.device)

    def summary(self) -> str:
        """The closing table."""
        return closing_table(self.config, self.data.dataset.name, self.metrics)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"


def load(run: str | PathLike[str], device: str = "auto") -> Run:
    """Open a run folder. It needs no other file, and no code in it is executed."""
    return opened(RunFolder(run), device_of(Config.checked({"device": device}).device))


def opened(folder: RunFolder, device: torch.device) -> Run:
    folder.manifest()
    config = folder.config()
    if not folder.has("weights.pt") and not folder.has("metrics.json"):
        raise RunError(
            f"{folder.path} has no weights yet. Continue it with `dmhant train --resume --out {folder.path}`."
        )
    data = folder.data(config)
    with folder.reading("weights.pt"):
        run = Run(
            config,
            data,
            _restored(config, data, folder.tensors("weights.pt"), device),
            device,
            path=folder.path,
        )
    if folder.has("metrics.json"):
        run.history, run.metrics, run.ranks = folder.history(), folder.metrics(), folder.ranks()
    else:
        run.history = folder.history() if folder.has("history.jsonl") else []
        if folder.has("checkpoint.pt"):
            progress.note(f"{folder.path} is not finished; these are its best weights so far.")
    return run


def _restored(config: Config, data: Prepared, weights: dict[str, Any], device: torch.device) -> Model:
    with torch.random.fork_rng([]):
        model = build(config.model, data.context)
    model.load_state_dict(weights)
    return model.to(device).eval()
