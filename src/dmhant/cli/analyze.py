"""`dmhant analyze`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import count, run_command
from dmhant.util import progress
from dmhant.util.text import plain_table


def add_to(commands: Any) -> None:
    parser = run_command(commands, "analyze", analyze, "Show what a trained model relies on")
    parser.add_argument("--top", type=count, default=10, help="users or features per table (default: 10)")
    parser.add_argument(
        "--out", type=Path, help="a folder for the tables and the plot (default: RUN/analysis)"
    )


def analyze(arguments: Namespace) -> None:
    from dmhant.runs import analysis
    from dmhant.runs.run import load

    tables = analysis.analyze(load(arguments.run, arguments.device), arguments.top)
    out = arguments.out or arguments.run / "analysis"
    analysis.write(tables, out)
    print("\n\n".join(f"{table.title}\n{plain_table(table.rows)}" for table in tables.values()))
    progress.note(f"The tables and analysis.png are in {out}.")
