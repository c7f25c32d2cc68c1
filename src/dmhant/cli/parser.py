"""The command line's arguments."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dmhant.cli.parser_experiments import add_experiments
from dmhant.util.version import VERSION


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"should be a whole number from 1 up; got {text!r}")
    return int(text)


def command(commands: Any, name: str, handler: str, summary: str, overrides: bool = False) -> ArgumentParser:
    """Add a subcommand. `handler` is `module:function` within `dmhant.cli`."""
    parser: ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(handler=handler)
    if overrides:
        parser.set_defaults(overrides=[])
        parser.epilog = "Any key=value argument changes a setting, as in data.max_length=50."
    return parser


def _run_command(commands: Any, name: str, handler: str, summary: str) -> ArgumentParser:
    parser = command(commands, name, handler, summary)
    parser.add_argument("run", type=Path, help="a run folder")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    return parser


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="dmhant", description="Predict who joins an information cascade next.")
    parser.add_argument("--version", action="version", version=f"dmhant {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    train = command(
        commands, "train", "runs:train", "Train a model and print its test figures", overrides=True
    )
    train.add_argument("--config", help="a YAML file, or a shipped config such as demo or douban")
    train.add_argument("--model", help="another model, with its own settings; see `dmhant models`")
    train.add_argument("--out", type=Path, help="the run folder (default: a new one under runs/)")
    train.add_argument("--resume", action="store_true", help="continue an interrupted run")

    evaluate = _run_command(commands, "evaluate", "runs:evaluate", "Score a run's weights again")
    evaluate.add_argument(
        "--by",
        nargs="*",
        choices=["length", "activity", "opening"],
        help="add figures by prefix length, past activity or repeated openings (default: all three), "
        "with the likelihood and a calibration table",
    )
    evaluate.add_argument("--json", action="store_true", help="print JSON")

    predict = _run_command(commands, "predict", "predict:predict", "Rank the next users of a cascade")
    prefixes = predict.add_mutually_exclusive_group()
    prefixes.add_argument("--users", help="the users so far, in order: ana,ben")
    prefixes.add_argument("--cascades", type=Path, help="a file of prefixes, such as an event table")
    predict.add_argument("--times", help="when each of --users joined: numbers or dates, with commas between")
    predict.add_argument(
        "--cascade", help="the id of the cascade of --users; alone, a stored cascade as it stands"
    )
    predict.add_argument("--top", type=count, default=10, help="how many users (default: 10)")
    predict.add_argument("--explain", action="store_true", help="give the evidence behind each user")
    predict.add_argument(
        "--memory",
        choices=["all", "evaluation"],
        default="all",
        help="count from all events, or the evaluator's",
    )
    predict.add_argument("--json", action="store_true", help="print JSON")
    predict.add_argument("--csv", action="store_true", help="print CSV")
    predict.add_argument("--out", type=Path, help="write a .csv, .tsv or .json file")

    update = _run_command(commands, "update", "runs:update", "Take in further events without retraining")
    update.add_argument("cascades", type=Path, help="a file of further events")
    update.add_argument("--edges", type=Path, help="a file of further friendships")
    update.add_argument("--out", type=Path, required=True, help="the new run folder")

    analyze = _run_command(commands, "analyze", "analyze:analyze", "Read a trained model's weights")
    analyze.add_argument("--top", type=count, default=10, help="users per table (default: 10)")
    analyze.add_argument(
        "--out", type=Path, help="a folder for the tables and the plot (default: RUN/analysis)"
    )

    summary = "Describe or download data"
    data = commands.add_parser("data", help=summary, description=summary).add_subparsers(required=True)
    describe = command(data, "describe", "data:describe", "Count what a data set holds", overrides=True)
    describe.add_argument("source", help="a file, a folder or a benchmark's name")
    describe.add_argument("--json", action="store_true", help="print JSON")
    describe.add_argument("--plots", type=Path, help="also draw distributions into this PNG or PDF file")
    command(data, "download", "data:download", "Download a benchmark").add_argument("name")

    models = command(commands, "models", "info:models", "List the models, or one model's settings")
    models.add_argument("name", nargs="?", help="show this model's default settings")
    command(commands, "doctor", "info:doctor", "Print versions and devices, for bug reports")
    add_experiments(commands, command, count)
    return parser


def parse(argv: Sequence[str]) -> Namespace:
    """Overrides may stand anywhere among the options, so they are what argparse leaves over."""
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)
    takes_overrides = hasattr(arguments, "overrides")
    if unknown := [word for word in rest if word.startswith("-") or not takes_overrides]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if takes_overrides:
        arguments.overrides = rest
    return arguments
