"""`dmhant train`, `evaluate` and `update`."""

import json
import shlex
from argparse import Namespace
from itertools import count
from pathlib import Path

from dmhant.training.config import load_config
from dmhant.util import progress
from dmhant.util.errors import ConfigError


def train(arguments: Namespace) -> None:
    source, out = arguments.config, arguments.out
    if arguments.resume and out and not source and (out / "config.yaml").is_file():
        source = out / "config.yaml"
    config = load_config(source, arguments.overrides, arguments.model)
    if not config.data.path:
        raise ConfigError("Nothing to train on. Give --config demo, a benchmark's config, or data.path=FILE.")
    out = out or _default_folder(
        f"{Path(config.data.path).resolve().stem}-{config.model.name}", arguments.resume
    )

    from dmhant.data.load import load
    from dmhant.runs import fit
    from dmhant.training import hardware

    try:
        run = fit.train(config, load(config.data), out, arguments.resume)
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
    run.metrics = run.evaluate()
    print(json.dumps(run.metrics, indent=1) if arguments.json else run.summary())


def update(arguments: Namespace) -> None:
    from dmhant.runs.run import load

    run = load(arguments.run, arguments.device).update(
        arguments.cascades, edges=arguments.edges, out=arguments.out
    )
    progress.note(f"The updated run is in {run.path}.")
