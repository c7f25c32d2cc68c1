"""`dmhant reproduce`, `sweep`, `compare` and `tune`."""

import json
from argparse import Namespace
from collections import Counter

from dmhant.experiments.study import as_typed, plans_of
from dmhant.experiments.tune import space_of
from dmhant.experiments.tune import tune as search
from dmhant.training.config import load_config, read_yaml
from dmhant.util import progress
from dmhant.util.errors import ConfigError
from dmhant.util.text import plain_table


def sweep(arguments: Namespace) -> int:
    plans = plans_of(
        arguments.study, arguments.datasets, arguments.models, arguments.seeds, arguments.overrides
    )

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


def compare(arguments: Namespace) -> None:
    from dmhant.evaluation.metrics import METRICS, label
    from dmhant.experiments import compare
    from dmhant.experiments.report import tables

    found = compare.compare(arguments.first, arguments.second)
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
            for metric in METRICS
        ]
        print(plain_table(rows, ".2f"))


def tune(arguments: Namespace) -> None:
    config = load_config(arguments.config, arguments.overrides, arguments.model)
    if not config.data.path:
        raise ConfigError("Nothing to tune on. Give --config demo, a benchmark's config, or data.path=FILE.")
    space = space_of(config, read_yaml(arguments.space) if arguments.space else None)
    try:
        trials = search(config, space, arguments.trials, arguments.out, arguments.store)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The same command continues the search.")
        raise
    rows = [
        {
            "trial": trial["trial"],
            "valid": 100 * trial["valid"],
            **{k: as_typed(trial[k]) for k in space},
        }
        for trial in trials
    ]
    print(plain_table(rows, ".2f"))
    progress.note(
        f"The best config is in {arguments.out}. Test it with: dmhant train --config {arguments.out}"
    )
