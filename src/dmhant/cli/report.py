"""`dmhant report`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import dmhant
from dmhant.cli.arguments import run_command
from dmhant.util import progress


def add_to(commands: Any) -> None:
    parser = run_command(commands, "report", report, "Write one HTML page on a run, in plain words")
    parser.add_argument("--out", type=Path, help="the file (default: RUN/report.html)")
    parser.add_argument("--observe", help="how long the backtest watches each cascade, such as 1h")
    parser.add_argument("--horizon", help="how far it then forecasts; by default both suit the data")


def report(arguments: Namespace) -> None:
    out = arguments.out or arguments.run / "report.html"
    run = dmhant.load(arguments.run, arguments.device)
    run.report(out, observe=arguments.observe, horizon=arguments.horizon)
    progress.note(f"The report is in {out}.")
