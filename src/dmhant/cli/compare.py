"""`dmhant compare`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import add_metrics, command
from dmhant.util.text import plain_table


def add_to(commands: Any) -> None:
    parser = command(commands, "compare", compare, "Compare two runs, with intervals")
    parser.add_argument("first", type=Path, help="a run folder")
    parser.add_argument("second", type=Path, help="a run folder of the same data and split")
    add_metrics(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def compare(arguments: Namespace) -> None:
    from dmhant.evaluation.metrics import METRICS, label, metric_names
    from dmhant.experiments.compare import differences_of
    from dmhant.experiments.report import tables

    metrics = metric_names(arguments.metrics or METRICS)
    found = differences_of(arguments.first, arguments.second, metrics)
    if arguments.json:
        print(json.dumps(found, indent=1))
        return
    print(f"{arguments.first} (first) against {arguments.second} (second), in per cent")
    for accounting, figures in found.items():
        name = tables.ACCOUNTING_NAMES[accounting]
        print(f"\nTest, {name}: {figures['targets']:,} targets in {figures['cascades']:,} cascades")
        rows = [
            {
                "metric": label(metric),
                **{side: 100 * figures[metric][side] for side in ("first", "second")},
                "difference (95% interval)": tables.interval(figures[metric]),
                "ahead": ("within noise", "first", "second")[tables.interval_sign(figures[metric])],
            }
            for metric in metrics
        ]
        print(plain_table(rows, ".2f"))
