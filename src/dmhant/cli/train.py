"""`dmhant train`."""

import itertools
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import command, program
from dmhant.util import progress
from dmhant.util.errors import ConfigError


def add_to(commands: Any) -> None:
    parser = command(commands, "train", train, "Train a model and print its test figures", overrides=True)
    parser.add_argument("--config", help="a YAML file, or a shipped config such as demo or douban")
    parser.add_argument("--model", help="another model, with its own settings; see `dmhant models`")
    parser.add_argument("--out", type=Path, help="the run folder (default: a new one under runs/)")
    parser.add_argument("--resume", action="store_true", help="continue an interrupted run")


def train(arguments: Namespace) -> None:
    from dmhant.training.config import load_config
    from dmhant.training.settings import Config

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
            interrupt.add_note(
                f"Continue with: {program(arguments)} train --resume --out {shlex.quote(str(out))}"
            )
        raise
    if hardware.is_first_process():
        print(run.summary())
        progress.note(f"The run is in {out}.")


def _default_folder(name: str, resume: bool) -> Path:
    """The first free folder of this name under `runs/`, or the last taken one to resume."""
    folders = (Path("runs", name + (f"-{number}" if number > 1 else "")) for number in itertools.count(1))
    taken, free = None, next(folders)
    while free.exists():
        taken, free = free, next(folders)
    return taken if resume and taken else free
