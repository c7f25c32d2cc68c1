"""The arguments of the commands that run many runs."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _names(text: str) -> list[str]:
    if names := list(dict.fromkeys(filter(None, map(str.strip, text.split(","))))):
        return names
    raise ArgumentTypeError("should be one or more names, with commas between")


def add_experiments(
    commands: Any, command: Callable[..., ArgumentParser], count: Callable[[str], int]
) -> None:
    """Add `reproduce`, `sweep`, `compare` and `tune`."""
    reproduce = command(commands, "reproduce", "experiments:sweep", "Run a shipped study", overrides=True)
    reproduce.add_argument(
        "study", help="such as strict, tables, ablation, robustness, sensitivity, twitter, splits, plus or all"
    )
    sweep = command(commands, "sweep", "experiments:sweep", "Run a grid of your own", overrides=True)
    sweep.add_argument("study", help="a YAML file of data sets, rows and a grid")
    for parser in (reproduce, sweep):
        parser.add_argument(
            "--datasets", type=_names, default=[], help="only these configs or data files: a,b"
        )
        parser.add_argument("--models", type=_names, default=[], help="only these models: a,b")
        parser.add_argument("--seeds", type=count, help="seeds per row, in place of the study's")
        parser.add_argument("--out", type=Path, help="the output folder (default: results/STUDY)")
        parser.add_argument("--jobs", type=count, help="runs at once (default: one per card, else one)")
        parser.add_argument("--ray", metavar="ADDRESS", help="run on the Ray cluster at this address")
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--dry-run", action="store_true", help="list the runs, and which are finished")
        mode.add_argument("--report-only", action="store_true", help="write the output of the finished runs")

    compare = command(commands, "compare", "experiments:compare", "Compare two runs, with intervals")
    compare.add_argument("first", type=Path, help="a run folder")
    compare.add_argument("second", type=Path, help="a run folder of the same data and split")
    compare.add_argument("--json", action="store_true", help="print JSON")

    tune = command(commands, "tune", "experiments:tune", "Search settings on validation data", overrides=True)
    tune.add_argument("--config", help="a YAML file, or a shipped config such as demo or douban")
    tune.add_argument("--model", help="another model, with its own settings")
    tune.add_argument("--space", type=Path, help="a YAML file of the settings to search, and their values")
    tune.add_argument("--trials", type=count, default=20, help="how many trials in all (default: 20)")
    tune.add_argument("--out", type=Path, default="tuned.yaml", help="the best config (default: tuned.yaml)")

    for parser in (reproduce, sweep, tune):
        parser.add_argument(
            "--store",
            type=Path,
            default="runs/store",
            help="where finished work is kept (default: runs/store)",
        )
