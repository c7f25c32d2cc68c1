"""What the commands' arguments have in common."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dmhant
from dmhant.util.errors import ConfigError

if TYPE_CHECKING:
    from dmhant.runs.run import Run

Handler = Callable[[Namespace], int | None]  # It may return the exit status.


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"should be a whole number from 1 up; got {text!r}")
    return int(text)


def count_or_zero(text: str) -> int:
    return 0 if text == "0" else count(text)


def import_options() -> ArgumentParser:
    """`--import`, which is read before the command's own arguments."""
    parser = ArgumentParser("dmhant", add_help=False, allow_abbrev=False)
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="first run this Python file or module, which registers models of your own; may be repeated",
    )
    return parser


def program(arguments: Namespace) -> str:
    """How a command to type next begins: `dmhant`, with this one's imports."""
    return shlex.join(["dmhant", *(word for source in arguments.imports for word in ("--import", source))])


def command(
    commands: Any, name: str, handler: Handler, summary: str, overrides: bool = False
) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(handler=handler)
    if overrides:
        parser.set_defaults(overrides=[])
        parser.epilog = "Any key=value argument changes a setting, as in data.max_length=50."
    return parser


def run_command(commands: Any, name: str, handler: Handler, summary: str) -> ArgumentParser:
    """Add a subcommand that opens a run."""
    parser = command(commands, name, handler, summary)
    parser.add_argument("run", type=Path, help="a run folder")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    return parser


def asking_command(commands: Any, name: str, handler: Handler, summary: str) -> ArgumentParser:
    """Add a subcommand that asks a run, or else the pretrained scorer with a log; see `run_asked`."""
    parser = command(commands, name, handler, summary, overrides=True)
    parser.epilog = "With --data, a key=value argument changes a setting, as in data.columns.text=title."
    parser.add_argument("run", nargs="?", help="a run folder")
    parser.add_argument("--data", metavar="FILE", help="in place of a run: a log, for the pretrained scorer")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    return parser


def run_asked(arguments: Namespace) -> "Run":
    folder, overrides = arguments.run, arguments.overrides
    if arguments.data and folder and "=" in folder:
        folder, overrides = None, [folder, *overrides]
    if not folder and len(overrides) == 1 and "=" not in overrides[0]:  # argparse misses one after an option.
        folder, overrides = overrides[0], []
    if bool(folder) == bool(arguments.data):
        raise ConfigError("Give either a run folder, or --data FILE for the pretrained scorer.")
    if folder and overrides:
        raise ConfigError(f"Cannot use {overrides[0]!r}: a run keeps its settings. They go with --data.")
    if folder:
        return dmhant.load(folder, arguments.device)
    return dmhant.pretrained(arguments.data, overrides=overrides, device=arguments.device)


def add_prefixes(parser: ArgumentParser) -> Any:
    """The ways to name cascades. It returns the group of those that exclude each other."""
    prefixes = parser.add_mutually_exclusive_group()
    prefixes.add_argument("--users", help="the users so far, in order: ana,ben")
    prefixes.add_argument("--cascades", type=Path, help="a file of prefixes, such as an event table")
    parser.add_argument("--times", help="when each of --users joined: numbers or dates, with commas between")
    parser.add_argument(
        "--cascade", help="the id of the cascade of --users; alone, a stored cascade as it stands"
    )
    parser.add_argument("--text", help="what the item says")
    parser.add_argument("--items", type=Path, help="a table of the --cascades' text, tags or embeddings")
    return prefixes


def check_prefixes(arguments: Namespace) -> None:
    if arguments.cascades and (arguments.times or arguments.cascade or arguments.text):
        raise ConfigError("--times, --text and --cascade go with --users; a --cascades file holds its own.")
    if arguments.users is None and not arguments.cascades and (arguments.times or not arguments.cascade):
        raise ConfigError("Say what to predict from: --users ana,ben, --cascade ID or --cascades FILE.")
    if arguments.items and not arguments.cascades:
        raise ConfigError("--items goes with --cascades. For the log of --data, set data.items=FILE.")


def add_metrics(parser: Any) -> None:
    parser.add_argument(
        "--metrics", default="", help="figures from the stored test ranks, such as hits@5,map@20,ndcg@10,mrr"
    )


def add_store(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--store", type=Path, default="runs/store", help="where finished work is kept (default: runs/store)"
    )
