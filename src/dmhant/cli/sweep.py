"""`dmhant reproduce` and `dmhant sweep`."""

from argparse import ArgumentTypeError, Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import add_metrics, add_store, command, count, count_or_zero
from dmhant.util import progress
from dmhant.util.text import plain_table


def add_to(commands: Any) -> None:
    reproduce = command(commands, "reproduce", sweep, "Run a shipped study", overrides=True)
    reproduce.add_argument(
        "study",
        help="such as strict, content, pretrained, forecast, tables, ablation, splits or all",
    )
    own = command(commands, "sweep", sweep, "Run a grid of your own", overrides=True)
    own.add_argument("study", help="a YAML file of data sets, rows and a grid")
    for parser in (reproduce, own):
        parser.add_argument(
            "--datasets", type=_names, default=[], help="only these configs or data files: a,b"
        )
        parser.add_argument("--models", type=_names, default=[], help="only these models: a,b")
        parser.add_argument("--seeds", type=count, help="seeds per row, in place of the study's")
        parser.add_argument("--out", type=Path, help="the output folder (default: results/STUDY)")
        parser.add_argument(
            "--jobs",
            type=count_or_zero,
            help="runs at once (default: one per card, else one); 0 uses no workers",
        )
        parser.add_argument("--ray", metavar="ADDRESS", help="run on the Ray cluster at this address")
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--dry-run", action="store_true", help="list the runs, and which are finished")
        mode.add_argument("--report-only", action="store_true", help="write the output of the finished runs")
        add_metrics(parser)
        add_store(parser)


def _names(text: str) -> list[str]:
    if names := list(dict.fromkeys(filter(None, map(str.strip, text.split(","))))):
        return names
    raise ArgumentTypeError("should be one or more names, with commas between")


def sweep(arguments: Namespace) -> int:
    from dmhant.experiments.study import plans_of

    plans = plans_of(
        arguments.study,
        arguments.datasets,
        arguments.models,
        arguments.seeds,
        arguments.overrides,
        arguments.metrics,
        arguments.imports,
    )

    is_training = not (arguments.dry_run or arguments.report_only)
    for plan in [plan for plan in plans if plan.study.windows and not arguments.dry_run]:
        from dmhant.experiments.forecast_study import run_forecast_study

        folder = (
            arguments.out if arguments.out and plan.alone else Path(arguments.out or "results", plan.name)
        )
        print(run_forecast_study(plan, arguments.store, folder, is_training))
        plans.remove(plan)
    if not plans:
        return 0

    from dmhant.experiments.report.output import markdown
    from dmhant.experiments.sweep import Sweep

    runs = Sweep(plans, arguments.store, arguments.out)
    if arguments.dry_run:
        work = runs.work()
        print(plain_table(work))
        progress.note(
            ", ".join(f"{n} {state}" for state, n in Counter(r["state"] for r in work).items()) + "."
        )
        return 0
    try:
        for results in (
            map(runs.report, plans) if arguments.report_only else runs.run(arguments.jobs, arguments.ray)
        ):
            print(markdown(results, plots_at=None), end="\n\n", flush=True)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The same command continues; with --report-only it writes what is finished.")
        raise
    for name, reason in runs.failures.items():
        progress.note(f"Failed: {name}. {reason}")
    return 1 if runs.failures else 0
