"""A trained run: its figures, its predictions, and its folder."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from dmhant import ops
from dmhant.data.prepared import Part, Prepared
from dmhant.evaluation.causality import check_causality
from dmhant.evaluation.evaluator import Evaluator, Scores
from dmhant.evaluation.metrics import Ranks
from dmhant.models.base import Model
from dmhant.models.protocols import HasMemory, is_live
from dmhant.models.registry import build
from dmhant.models.scoring import scores_of
from dmhant.runs.folder import RunFolder
from dmhant.runs.summary import closing_table
from dmhant.training.hardware import device_of, explaining_card_memory
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.errors import ConfigError, DataError, RunError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from dmhant.evaluation.targets import Outcomes
    from dmhant.forecast.forecaster import Forecaster
    from dmhant.runs.forecasting import Forecast, Forecasts
    from dmhant.runs.predictor import MemoryScope, Predictor
    from dmhant.runs.queries import QueryReader
    from dmhant.runs.report.page import Report
    from dmhant.runs.seeding import SeedChooser


@dataclass(eq=False, repr=False)
class Run:
    """What `dmhant.fit` and `dmhant.load` return. Any number of threads may predict from it at once.

    Attributes:
        metrics: `{"valid": {"users": M}, "test": {"users": M, "published": M}}`, where M has `targets`,
            `hits@10` … `map@100` and the share of `newcomers` as fractions. Empty if it was never scored.
        history: A record per epoch, with its validation figures.
        ranks: The rank of every test target, by accounting.
        comparison: The best simple `rule`, its test `metrics`, the `differences` from it, and a `verdict`.
        forecast_weights: The forecaster's. Without them, it is trained when it is first asked.
    """

    config: Config
    data: Prepared
    model: Model
    device: torch.device
    history: list[dict[str, Any]] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    ranks: dict[str, Ranks] = field(default_factory=dict)
    comparison: dict[str, Any] | None = None
    path: Path | None = None
    forecast_weights: dict[str, Any] | None = None

    def predict(
        self,
        users: Sequence[Any] | str | None = None,
        times: Sequence[Any] | str | None = None,
        *,
        top: int = 10,
        explain: bool = False,
        cascade: Any = None,
        text: Any = None,
        memory: MemoryScope = "all",
    ) -> pd.DataFrame:
        """The likeliest next users after one prefix, as a table of `user`, `probability` and `someone_new`.

        Args:
            users: The ids of those who are in so far, in order. Without them, `cascade` as it stands.
            times: When each joined: numbers in the data's unit, or dates.
            top: How many users to return.
            explain: Add an `evidence` column, for models that can say why.
            cascade: The prefix's cascade id. If the run has that cascade, its earlier events join the prefix,
                and it is not consulted.
            text: What the item says; or its embedding, if the run was trained on those.
            memory: What a model with a memory counts from: `all` events in the run's data, or only those
                that the evaluator had (`evaluation`).
        """
        with self.scoring():
            return self._predictor.one(
                self._queries.one(users, times, cascade, text).prefixes, top, explain, memory
            )

    def predict_many(
        self,
        cascades: Any,
        times: Any = None,
        *,
        top: int = 10,
        explain: bool = False,
        items: Any = None,
        memory: MemoryScope = "all",
    ) -> pd.DataFrame:
        """`predict` for each prefix in a file, a DataFrame or lists, with `cascade` and `rank` columns.

        New items' text is in a table's text column, or in `items`, which is as for `load_dataset`.
        """
        with self.scoring():
            return self._predictor.many(*self._queries.many(cascades, times, items)[:2], top, explain, memory)

    def forecast(
        self,
        users: Sequence[Any] | str | None = None,
        times: Sequence[Any] | str | None = None,
        *,
        horizon: Any,
        now: Any = None,
        cascade: Any = None,
        text: Any = None,
        top: int = 10,
        explain: bool = False,
    ) -> Forecast:
        """How many more will join one cascade within the horizon, and who. Other arguments are `predict`'s.

        Args:
            horizon: From now: a number in the data's unit, a `timedelta`, or a duration such as `"90m"`.
            now: By default the last of `times`; for a stored cascade, the end of the record. Events after it
                are not read.
        """
        with self.scoring():
            return self._forecasts.one(
                self._queries.one(users, times, cascade, text, now is not None), now, horizon, top, explain
            )

    def forecast_many(
        self,
        cascades: Any,
        times: Any = None,
        *,
        horizon: Any,
        observe: Any = None,
        now: Any = None,
        items: Any = None,
        top: int = 10,
        explain: bool = False,
    ) -> pd.DataFrame:
        """A `forecast` for each cascade in a file, a DataFrame or lists, as a row with a list of `users`.

        Args:
            observe: Now is so long after each root. By default it is the latest event of all.
        """
        with self.scoring():
            return self._forecasts.many(
                self._queries.many(cascades, times, items, True), now, observe, horizon, top, explain
            )

    def backtest(self, *, observe: Any, horizon: Any) -> dict[str, Any]:
        """Forecast each test cascade so long after its root, and score that beside the usual rules."""
        from dmhant.forecast.backtest import backtest
        from dmhant.forecast.spans import span_of

        window = span_of(observe, self._forecasts.unit, "observe"), self._forecasts.horizon(horizon)
        with self.scoring():
            return backtest(self._forecasts.forecaster, self.model, self._seeds.periods, *window)

    def seeds(self, count: int = 10, *, text: Any = None) -> pd.DataFrame:
        """The `user`s whose cascades should reach the most others, by the `method` that won on validation.

        With `text`, they are chosen for that one item, by the forecast.
        """
        with self.scoring():
            content = None if text is None else self._forecasts.queries.content_of(text)
            return self._seeds.seeds(count, content)

    def backtest_seeds(self, count: int = 10) -> dict[str, Any]:
        """Each method's reach in the `valid` and the `test` period, and which is `chosen`."""
        with self.scoring():
            return self._seeds.backtest(count)

    def update(
        self,
        cascades: Any,
        times: Any = None,
        *,
        edges: Any = None,
        items: Any = None,
        out: str | PathLike[str] | None = None,
    ) -> Run:
        """A new run that also remembers further events, and perhaps edges and `items`, without retraining."""
        from dmhant.runs.update import extended

        if not isinstance(self.model, HasMemory):
            raise DataError(
                f"{self.config.model.name} has no memory to add events to. "
                "Train it again, or use the default model."
            )
        if out is not None:
            RunFolder(out).refuse_if_taken()
        run = replace(self, data=extended(self.data, cascades, times, edges, items), path=None)
        return run if out is None else run.save(out)

    def evaluate(self) -> dict[str, Any]:
        """Compute `metrics` again from the weights and the stored split."""
        return self.scored()[0]

    def scored(self, valid: dict[str, Any] | None = None) -> tuple[dict[str, Any], dict[str, Ranks]]:
        """The metrics, and the test ranks behind them. Validation is not repeated if it is given."""
        with self.scoring() as scores:
            test = self.evaluator("test")
            check_causality(scores, test, self.config.model.name)
            valid = valid or {"users": self.evaluator("valid").metrics(scores)}
            ranks = test.ranks(scores)
        return {"valid": valid, "test": test.figures(ranks)}, ranks

    def targets(self) -> pd.DataFrame:
        """Each test target's `cascade`, `user`, `position`, `time`, `rank`, `probability` and `newcomer`.

        Tied users share their mean rank. A newcomer has rank ∞, and the probability given to someone new.
        """
        from dmhant.evaluation.targets import target_table

        return target_table(self._outcomes, self.data)

    def breakdown(self, by: Sequence[str] = ()) -> dict[str, Any]:
        """Test figures `by` prefix `length`, past `activity` or `opening`; likelihood; and calibration."""
        from dmhant.evaluation.targets import SLICINGS, calibration, likelihood, sliced

        by = [by] if isinstance(by, str) else by or list(SLICINGS)
        if unknown := set(by) - set(SLICINGS):
            raise ConfigError(f"Figures can be given by {', '.join(SLICINGS)}; not by {min(unknown)!r}.")
        outcomes = self._outcomes
        slices = {name: sliced(outcomes, self.data, name) for name in by}
        return {"by": slices, **likelihood(outcomes), "calibration": calibration(outcomes)}

    def report(
        self, out: str | PathLike[str] | None = None, *, observe: Any = None, horizon: Any = None
    ) -> Report:
        """One HTML page on the data and on how good the model is, in plain words. A notebook shows it.

        Args:
            out: A file to write it to.
            observe, horizon: Of the forecasts' backtest. By default they suit the training cascades.
        """
        from dmhant.runs.report import page

        path = None if out is None else Path(out).expanduser()
        if path:
            page.refuse_to_overwrite(path)
        report = page.report_of(self, observe, horizon)
        if path:
            page.write(report, path)
        return report

    def user_vectors(self) -> dict[str, pd.DataFrame]:
        """Each of the model's tables with a vector per user, by its name; the index holds the users' ids."""
        from dmhant.runs.readout import user_vectors

        with self.scoring():
            return user_vectors(self.model, self.data.dataset.user_ids)

    def attention(self, users: Any = None, times: Any = None, *, cascade: Any = None) -> pd.DataFrame:
        """The `weight` that each `user` of a prefix, given as to `predict`, pays to each earlier `source`."""
        from dmhant.runs.readout import attention

        predict = partial(self.predict, users, times, top=1, cascade=cascade)
        return attention(self.model, self.data.dataset.user_ids, predict)

    @cached_property
    def _outcomes(self) -> Outcomes:
        from dmhant.evaluation.targets import outcomes_of

        with self.scoring() as scores:
            return outcomes_of(self.evaluator("test"), scores, self.model.logits)

    def evaluator(self, part: Part, most: int | None = None) -> Evaluator:
        """What ranks the targets of `valid` or `test`, or a sample of about `most` of them."""
        if not self.data.splits.test.n_targets:
            raise RunError(
                "This run keeps no events back to test on. For figures, train with --model pretrained."
            )
        return Evaluator(self.data, part, self.device, is_live(self.model), most)

    @contextmanager
    def scoring(self) -> Iterator[Scores]:
        """Give the model's scores, on the run's back end if this machine has it."""
        backend = self.config.train.backend
        if backend in ("dgl", "triton") and (
            not find_spec(backend) or (backend == "triton") != (self.device.type == "cuda")
        ):
            backend = "auto"
        if self.model.training:
            self.model.eval()
        with explaining_card_memory(), ops.use(backend), torch.no_grad():
            yield partial(scores_of, self.model)

    def save(self, out: str | PathLike[str]) -> Run:
        """Store the run in a new folder, whole or not at all."""
        with RunFolder(out).writing_whole() as folder:
            folder.write_setup(self.config, self.data)
            folder.write_history(self.history)
            folder.write_weights(self.model.state_dict(), self.forecast_weights)
            if self.ranks:
                folder.write_results(self.metrics, self.ranks, self.comparison)
        self.path = RunFolder(out).path
        return self

    def plot(self) -> Figure:
        """The learning curve."""
        from dmhant.runs.curves import learning_curve

        return learning_curve(self.history)

    @cached_property
    def _predictor(self) -> Predictor:
        from dmhant.runs.predictor import Predictor

        return Predictor(self.model, self.data, self.device)

    @cached_property
    def _queries(self) -> QueryReader:
        from dmhant.runs.queries import QueryReader

        return QueryReader(self.data, isinstance(self.model, HasMemory))

    @cached_property
    def forecaster(self) -> Forecaster | None:
        """None unless the model has evidence, the data has times, and `train.forecasts` is on."""
        from dmhant.forecast.training import forecaster_of

        if not self.config.train.forecasts:
            return None
        forecaster = forecaster_of(self.model, self.data, self.config.seed, self.forecast_weights)
        self.forecast_weights = forecaster.state_dict() if forecaster else None
        return forecaster

    @cached_property
    def _forecasts(self) -> Forecasts:
        from dmhant.runs.forecasting import Forecasts, why_no_forecasts

        if not self.forecaster:
            raise RunError(why_no_forecasts(self.config, self.model))
        return Forecasts(self.forecaster, self.data, self._queries)

    @cached_property
    def _seeds(self) -> SeedChooser:
        from dmhant.runs.seeding import SeedChooser

        return SeedChooser(self.forecaster, self.data)

    def summary(self) -> str:
        """The closing table."""
        return closing_table(
            self.config, self.data.dataset.name, is_live(self.model), self.metrics, self.comparison
        )

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        """The report, unless that would score a test set which has been left alone."""
        return self._shown._repr_html_() if self.ranks else f"<pre>{html.escape(self.summary())}</pre>"

    @cached_property
    def _shown(self) -> Report:
        return self.report()


def load(run: str | PathLike[str], device: str = "auto") -> Run:
    """Open a run folder. It needs no other file, and no code in it is executed."""
    return opened(RunFolder(run), device_of(Config.checked({"device": device}).device))


def opened(folder: RunFolder, device: torch.device) -> Run:
    folder.manifest()
    if not folder.has("weights.pt") and not folder.has("metrics.json"):
        raise RunError(
            f"{folder.path} has no weights yet. Continue it with `dmhant train --resume --out {folder.path}`."
        )
    contents = folder.read("weights.pt")
    with torch.random.fork_rng([]):
        model = build(contents.config.model, contents.data.context)
    with folder.reading("weights.pt"):
        model.load_state_dict(contents.tensors["weights"])
    with explaining_card_memory():
        run = Run(contents.config, contents.data, model.to(device).eval(), device, path=folder.path)
    run.forecast_weights = contents.tensors.get("forecaster")
    if folder.has("metrics.json"):
        run.history, run.metrics, run.ranks = folder.history(), folder.metrics(), folder.ranks()
        run.comparison = folder.comparison()
    else:
        run.history = folder.history() if folder.has("history.jsonl") else []
        if folder.has("checkpoint.pt"):
            progress.note(f"{folder.path} is not finished; these are its best weights so far.")
    return run
