"""`dmhant tune`."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import add_store, command, count, program
from dmhant.util import progress
from dmhant.util.text import plain_table


def add_to(commands: Any) -> None:
    parser = command(commands, "tune", tune, "Search settings on validation data", overrides=True)
    parser.add_argument("--config", help="a YAML file, or a shipped config such as demo or douban")
    parser.add_argument("--model", help="another model, with its own settings")
    parser.add_argument("--space", type=Path, help="a YAML file of the settings to search, and their values")
    parser.add_argument("--trials", type=count, default=20, help="how many trials in all (default: 20)")
    parser.add_argument(
        "--out", type=Path, default="tuned.yaml", help="the best config (default: tuned.yaml)"
    )
    add_store(parser)


def tune(arguments: Namespace) -> None:
    from dmhant.experiments.study import as_typed
    from dmhant.experiments.tune import space_of
    from dmhant.experiments.tune import tune as search
    from dmhant.training.config import load_config, read_yaml

    config = load_config(arguments.config, arguments.overrides, arguments.model)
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
    command_line = f"{program(arguments)} train --config {shlex.quote(str(arguments.out))}"
    progress.note(f"The best config is in {arguments.out}. Test it with: {command_line}")
