"""`dmhant update`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import run_command
from dmhant.util import progress


def add_to(commands: Any) -> None:
    parser = run_command(commands, "update", update, "Take in further events without retraining")
    parser.add_argument("cascades", type=Path, help="a file of further events")
    parser.add_argument("--edges", type=Path, help="a file of further friendships")
    parser.add_argument("--items", type=Path, help="a table of the new cascades' text, tags or embeddings")
    parser.add_argument("--out", type=Path, required=True, help="the new run folder")


def update(arguments: Namespace) -> None:
    from dmhant.runs.run import load

    run = load(arguments.run, arguments.device).update(
        arguments.cascades, edges=arguments.edges, items=arguments.items, out=arguments.out
    )
    progress.note(f"The updated run is in {run.path}.")
