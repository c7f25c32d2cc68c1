"""The `dmhant` command. A subcommand imports what it needs only when it runs, so `--help` is instant."""

import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from dmhant.cli import (
    analyze,
    compare,
    data,
    doctor,
    evaluate,
    forecast,
    models,
    predict,
    report,
    seeds,
    sweep,
    train,
    tune,
    update,
)
from dmhant.cli.arguments import import_options
from dmhant.util.errors import DmhantError
from dmhant.util.text import shortened
from dmhant.util.version import VERSION

COMMANDS = (
    train,
    evaluate,
    predict,
    forecast,
    seeds,
    update,
    report,
    analyze,
    data,
    models,
    doctor,
    sweep,
    compare,
    tune,
)


def parse(argv: Sequence[str]) -> Namespace:
    """Overrides and `--import` may stand anywhere. Overrides are what argparse leaves over."""
    imports, argv = import_options().parse_known_args(argv)
    parser = ArgumentParser(
        "dmhant", description="Predict who joins an information cascade next.", parents=[import_options()]
    )
    parser.add_argument("--version", action="version", version=f"dmhant {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        module.add_to(commands)
    arguments, rest = parser.parse_known_args(argv, imports)
    takes_overrides = hasattr(arguments, "overrides")
    if unknown := [word for word in rest if word.startswith("-") or not takes_overrides]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if takes_overrides:
        arguments.overrides = rest
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Ids and tables are not all in a narrower code page.
    try:
        for source in arguments.imports:
            from dmhant.experiments.own_models import import_models

            import_models(source)
        return arguments.handler(arguments) or 0
    except BrokenPipeError:  # As with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (DmhantError, OSError) as error:
        print(f"dmhant: error: {shortened(str(error), 2000)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print("\nInterrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return 130
