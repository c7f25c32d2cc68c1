"""`dmhant train`, `evaluate` and `update`."""

import json
import shlex
from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import Any

from dmhant.training.config import load_config
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.errors import ConfigError
from dmhant.util.text import counted, plain_table


def train(arguments: Namespace) -> None:
    source, out = arguments.config, arguments.out
    if arguments.resume and out and not source:
        from dmhant.runs.fit import stored_config

        source = stored_config(out)
    config = load_config(source, arguments.overrides, arguments.model)
    if not config.data.path and not isinstance(source, Config):
        raise ConfigError("Nothing to train on. Give --config demo, a benchmark's config, or data.path=FILE.")
    out = out or _default_folder(
        f"{Path(config.data.path or '').resolve().stem}-{config.model.name}", arguments.resume
    )

    from dmhant.runs import fit
    from dmhant.training import hardware

    try:
        run = fit.train(config, None, out, arguments.resume)
    except KeyboardInterrupt as interrupt:
        if (out / "config.yaml").is_file():
            interrupt.add_note(f"Continue with: dmhant train --resume --out {shlex.quote(str(out))}")
        raise
    if hardware.is_first_process():
        print(run.summary())
        progress.note(f"The run is in {out}.")


def _default_folder(name: str, resume: bool) -> Path:
    """The first free folder of this name under `runs/`, or the last taken one to resume."""
    folders = (Path("runs", name + (f"-{number}" if number > 1 else "")) for number in count(1))
    taken, free = None, next(folders)
    while free.exists():
        taken, free = free, next(folders)
    return taken if resume and taken else free


def evaluate(arguments: Namespace) -> None:
    from dmhant.runs.run import load

    run = load(arguments.run, arguments.device)
    breakdown = {} if arguments.by is None else run.breakdown(arguments.by)
    run.metrics = run.evaluate()
    if arguments.json:
        print(json.dumps(run.metrics | breakdown, indent=1))
        return
    print(run.summary())
    if breakdown:
        print(_as_text(breakdown))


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


def update(arguments: Namespace) -> None:
    from dmhant.runs.run import load

    run = load(arguments.run, arguments.device).update(
        arguments.cascades, edges=arguments.edges, out=arguments.out
    )
    progress.note(f"The updated run is in {run.path}.")
