"""`dmhant evaluate`."""

import json
from argparse import Namespace
from typing import Any

from dmhant.cli.arguments import add_metrics, run_command
from dmhant.util.text import counted, plain_table


def add_to(commands: Any) -> None:
    parser = run_command(commands, "evaluate", evaluate, "Score a run's weights again")
    figures = parser.add_mutually_exclusive_group()
    add_metrics(figures)
    figures.add_argument(
        "--by",
        nargs="*",
        choices=["length", "activity", "opening"],
        help="add figures by prefix length, past activity or repeated openings (default: all three), "
        "with the likelihood and a calibration table",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def evaluate(arguments: Namespace) -> None:
    from dmhant.runs.run import load

    if arguments.metrics:
        _print_stored(arguments)
        return
    run = load(arguments.run, arguments.device)
    breakdown = {} if arguments.by is None else run.breakdown(arguments.by)
    run.metrics = run.evaluate()
    if arguments.json:
        print(json.dumps(run.metrics | breakdown, indent=1))
        return
    print(run.summary())
    if breakdown:
        print(_as_text(breakdown))


def _print_stored(arguments: Namespace) -> None:
    from dmhant.evaluation.metrics import label, metric_names
    from dmhant.experiments.compare import stored_ranks
    from dmhant.experiments.report.tables import ACCOUNTING_NAMES

    metrics = metric_names(arguments.metrics)
    test = {accounting: ranks.figures(metrics) for accounting, ranks in stored_ranks(arguments.run).items()}
    if arguments.json:
        print(json.dumps({"test": test}, indent=1))
        return
    rows = [
        {"": f"Test, {ACCOUNTING_NAMES[accounting]}", "Targets": f"{figures['targets']:,}"}
        | {label(metric): 100 * figures[metric] for metric in metrics}
        for accounting, figures in test.items()
    ]
    print(f"{arguments.run}, from its stored ranks, in per cent\n{plain_table(rows, '.2f', ['Targets'])}")


def _as_text(breakdown: dict[str, Any]) -> str:
    from dmhant.evaluation.targets import CALIBRATED_TOP, SLICINGS
    from dmhant.runs.summary import figure_cells

    parts = []
    for name, groups in breakdown["by"].items():
        rows = [
            {f"Test, by {SLICINGS[name].title}": group["group"], **figure_cells(group)} for group in groups
        ]
        parts.append(plain_table(rows, right=list(rows[0])[1:]))
    impossible = breakdown["impossible_targets"]
    parts.append(
        f"Mean log-likelihood of a test target: {breakdown['log_likelihood']:.3f}"
        + (f", leaving out {counted(impossible, 'target')} with probability 0." if impossible else ".")
    )
    parts.append(
        f"Calibration of the {CALIBRATED_TOP} likeliest users, given that a known user is next\n"
        + plain_table(breakdown["calibration"], ",.1f")
    )
    return "".join(f"\n{part}\n" for part in parts).rstrip()
