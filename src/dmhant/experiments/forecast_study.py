"""A study with `windows`: each data set's default run, with a backtest of its forecasts and of its seeds."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dmhant.data.load import load
from dmhant.experiments.keys import code_key, run_key
from dmhant.experiments.report.markup import ReportTable
from dmhant.experiments.study import Plan, Variant
from dmhant.forecast.backtest import OURS
from dmhant.runs.fit import train
from dmhant.training.identity import key_of
from dmhant.util import progress
from dmhant.util.code import code_digest, imported_files
from dmhant.util.errors import ConfigError
from dmhant.util.files import write_json, write_text
from dmhant.util.version import VERSION

FILE = "forecasts.json"
ENOUGH_JOINERS = 50  # A decile that expects fewer is too noisy to judge.
Row = dict[str, Any]


def run_forecast_study(plan: Plan, store: Path, folder: Path, may_train: bool) -> str:
    """Write the results, and return them as Markdown. Finished runs are kept in the store."""
    if folder.exists() and any(folder.iterdir()) and not (folder / FILE).is_file():
        raise ConfigError(f"{folder} holds other files. Choose another --out.")
    if unknown := {variant.dataset for variant in plan.variants} - set(plan.study.windows):
        raise ConfigError(
            f"The study has no window for {min(unknown)}. Use `dmhant forecast --backtest` on a run."
        )
    found = (
        _row(v, seed, plan.study.windows[v.dataset], store, may_train)
        for v in plan.variants
        for seed in v.seeds
    )
    if not (rows := [row for row in found if row]):
        return f"No run of {plan.name} is finished."
    results: Row = {
        "title": plan.study.title,
        "about": plan.study.about.strip(),
        "command": plan.command,
        "rows": rows,
    }
    text = "\n\n".join([f"# {results['title']}", results["about"], markdown(results)]) + "\n"
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / FILE, results)
    write_text(folder / "results.md", text)
    return text


def _row(variant: Variant, seed: int, window: Sequence[Any], store: Path, may_train: bool) -> Row:
    dataset = load(variant.config.data)
    config = variant.config.model_copy(update={"data": dataset.settings, "seed": seed})
    code = code_key(config.model.name) + code_digest(imported_files("dmhant.forecast.backtest"))
    kept = store / f"forecast-{key_of(run_key(config, dataset.fingerprint, code), window)}.json"
    if may_train and not kept.is_file():
        progress.note(f"Training and backtesting on {variant.dataset}, seed {seed}.")
        with progress.quiet():
            run = train(config, dataset, test=False)
            found = {
                "backtest": run.backtest(observe=window[0], horizon=window[1]),
                "seeds": run.backtest_seeds(),
            }
        store.mkdir(parents=True, exist_ok=True)
        write_json(
            kept, {"dataset": variant.dataset, "seed": seed, "window": window, "version": VERSION, **found}
        )
    return dict(json.loads(kept.read_bytes())) if kept.is_file() else {}


def _worst_decile(backtest: Row) -> str:
    judged = [decile for decile in backtest["calibration"] if decile["predicted"] >= ENOUGH_JOINERS]
    errors = [decile["predicted"] / max(decile["observed"], 1) - 1 for decile in judged]
    return (
        f"{sum(abs(e) <= 0.15 for e in errors)} of {len(errors)}; worst {max(errors, key=abs):+.0%}"
        if errors
        else "–"
    )


def _coverage(figure: Row) -> str:
    return f"{figure['mean']:.0%} of {figure['cascades']:,}" if figure["cascades"] else "–"


def tables(rows: list[Row]) -> list[ReportTable]:
    tests = [row["backtest"] for row in rows]

    def table(title: str, lines: dict[str, list[str]]) -> ReportTable:
        header = ["", *(row["dataset"] + f", seed {row['seed']}" * bool(row["seed"]) for row in rows)]
        return ReportTable(
            title, header, [[name[0].upper() + name[1:], *cells] for name, cells in lines.items()], labels=1
        )

    def means(key: str, factor: float, digits: int) -> dict[str, list[str]]:
        return {
            name: [f"{factor * (test[key][name]['mean'] or 0):.{digits}f}" for test in tests]
            for name in tests[0][key]
        }

    ratios = [test["msle"][OURS]["mean"] / test["msle"]["boosted trees"]["mean"] for test in tests]
    gaps = [test["msle_less_ours"]["boosted trees"] for test in tests]
    methods = dict.fromkeys(name for row in rows for name in row["seeds"]["test"])
    return [
        table("Windows", {
            "observed for": [str(row["window"][0]) for row in rows],
            "horizon": [str(row["window"][1]) for row in rows],
            "test cascades": [f"{test['cascades']:,}" for test in tests],
        }),
        table(f"MSLE, on average {np.mean(ratios):.2f} times the trees'", means("msle", 1, 2) | {
            "trees less forecast, 95% interval": [f"{gap['low']:+.2f} to {gap['high']:+.2f}" for gap in gaps],
        }),
        table("Intervals and chances", {
            "coverage, forecast from 10": [_coverage(test["interval"]["coverage_large"]) for test in tests],
            "coverage, smaller forecast": [_coverage(test["interval"]["coverage_small"]) for test in tests],
            "mean width": [f"{test['interval']['width']['mean']:.1f}" for test in tests],
            f"deciles within 15%, of those that expect {ENOUGH_JOINERS}": [*map(_worst_decile, tests)],
        }),
        table("Recall@100 of joiners, in per cent", means("recall@100", 100, 1)),
        table("Users reached by ten seeds in the test period", {
            **{name: [f"{row['seeds']['test'].get(name, '–')}" for row in rows] for name in methods},
            "chosen on validation": [row["seeds"]["chosen"] for row in rows],
        }),
    ]  # fmt: skip


def made_with(results: dict[str, Any]) -> str:
    return "dmhant " + " and ".join(dict.fromkeys(row["version"] for row in results["rows"]))


def markdown(results: dict[str, Any], shown: slice = slice(None)) -> str:
    parts = [table.markdown() for table in tables(results["rows"])[shown]]
    return "\n\n".join([*parts, f"From `{results['command']}`, with {made_with(results)}."])
