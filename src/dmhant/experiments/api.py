"""`dmhant.sweep`, `dmhant.tune` and `dmhant.compare`: the commands of those names, giving DataFrames."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import pandas as pd

from dmhant.evaluation.metrics import METRICS
from dmhant.experiments.compare import RunSource, differences_of
from dmhant.experiments.report.output import run_lines
from dmhant.experiments.store import DEFAULT_STORE
from dmhant.experiments.study import StudySource, plans_of
from dmhant.experiments.sweep import Sweep
from dmhant.experiments.tune import best_config, space_of
from dmhant.experiments.tune import tune as search
from dmhant.training.config import ConfigSource, Overrides, dotted, load_config, read_yaml
from dmhant.util import progress
from dmhant.util.errors import ConfigError, TrainingError

Place = str | PathLike[str]


def sweep(
    study: StudySource,
    *,
    datasets: str | Sequence[str] = (),
    models: str | Sequence[str] = (),
    seeds: int | None = None,
    metrics: str | Sequence[str] = (),
    overrides: Overrides = (),
    out: Place | None = None,
    store: Place = DEFAULT_STORE,
    jobs: int | None = None,
    ray: str | None = None,
    report_only: bool = False,
    verbose: bool = True,
) -> pd.DataFrame:
    """Run a study's unfinished runs, and write its tables and plots. The options are the command's.

    Args:
        study: A YAML file, a shipped study's name, or a mapping with the keys of such a file.
        jobs: How many worker processes. With 0, the runs take place in this one.

    Returns:
        A row for each run: `study`, `dataset`, `method`, `model`, the grid's keys, `seed`, the real-user test
        figures as fractions, `valid`, and what the run cost.

    Raises:
        TrainingError: If runs failed. The others are finished first, and `report_only` gives them.
    """
    _check_count("seeds", seeds, 1)
    _check_count("jobs", jobs, 0)
    chosen = [
        names.split(",") if isinstance(names, str) else [*map(str, names)] for names in (datasets, models)
    ]
    with progress.quiet(not verbose):
        runs = Sweep(plans_of(study, chosen[0], chosen[1], seeds, overrides, metrics), store, out)
        studies = list(map(runs.report, runs.plans) if report_only else runs.run(jobs, ray))
    if runs.failures:
        failed = "".join(f"\n{name}: {reason}" for name, reason in runs.failures.items())
        raise TrainingError(f"These runs failed; report_only=True gives the others.{failed}")
    return pd.DataFrame(
        {"study": results["study"], **line}
        for results in studies
        for row in results["rows"]
        for line in run_lines(row, "users")
    )


def tune(
    config: ConfigSource = None,
    *,
    data: Place | Mapping[str, Any] | None = None,
    model: str | None = None,
    space: Place | Mapping[str, Any] | None = None,
    trials: int = 20,
    overrides: Overrides = (),
    out: Place | None = None,
    store: Place = DEFAULT_STORE,
    verbose: bool = True,
) -> pd.DataFrame:
    """Search settings on validation data, in this process.

    Args:
        config: A YAML file, a shipped config's name, or a mapping of settings.
        data: A file, a benchmark's name, or a mapping of `data.*` settings.
        space: For each setting a list of values, or `low`, `high` and `log`; or a YAML file of that.
        out: A new file for the best config.

    Returns:
        The finished trials, best first: `trial`, the settings, and `valid`. `.attrs["config"]` is the best
        config, for `fit` or for a row of a sweep.
    """
    _check_count("trials", trials, 1)
    if not isinstance(data, str | PathLike | Mapping | None):
        raise ConfigError(f"data should be a file or settings, not a {type(data).__name__}. Save it first.")
    changes = dotted({"data": data if isinstance(data, Mapping | None) else {"path": data}})
    checked = load_config(config, changes | dotted(overrides), model)
    searched = space_of(checked, read_yaml(space) if isinstance(space, str | PathLike) else space)
    with progress.quiet(not verbose):
        ranked = search(checked, searched, trials, out, store)
    table = pd.DataFrame(ranked)
    table.attrs["config"] = best_config(checked, searched, ranked).model_dump(mode="json")
    return table


def compare(first: RunSource, second: RunSource, metrics: str | Sequence[str] = METRICS) -> pd.DataFrame:
    """Paired differences between the stored test ranks of two runs or run folders, as fractions.

    Returns:
        A row for each `accounting` and `metric`: `first`, `second`, their `difference`, its 95% interval from
        `low` to `high`, an uncorrected `p`, and how many `targets` and `cascades` there are.
    """
    rows = []
    for accounting, figures in differences_of(first, second, metrics).items():
        counts = {key: figures.pop(key) for key in ("targets", "cascades")}
        rows += [{"accounting": accounting, "metric": name, **figures[name], **counts} for name in figures]
    return pd.DataFrame(rows)


def _check_count(name: str, value: int | None, least: int) -> None:
    if value is not None and (not isinstance(value, int) or value < least):
        raise ConfigError(f"{name} should be a whole number from {least} up; got {value!r}.")
