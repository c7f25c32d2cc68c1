"""What the commands' arguments have in common."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

Handler = Callable[[Namespace], int | None]  # It may return the exit status.


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"should be a whole number from 1 up; got {text!r}")
    return int(text)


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


def add_store(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--store", type=Path, default="runs/store", help="where finished work is kept (default: runs/store)"
    )
