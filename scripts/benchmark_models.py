"""Time a training epoch of every registered model, at its defaults, beside DMHANT's.

python scripts/benchmark_models.py [--config douban] [--cascades N] [--set KEY=VALUE] [--out FILE] [MODEL ...]

Each model is built on all the training data. Its steps are timed on a sample of the cascades, spread evenly
over their lengths, and scaled up to an epoch; several stages add up one epoch of each. The epoch timed is a
late one, in which every loss is on. `setup` is building the model and any pretraining, done once.
"""

import argparse
import platform
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dmhant.data.load import load
from dmhant.data.prepared import Prepared
from dmhant.models.protocols import stages_of
from dmhant.models.registry import MODELS, build
from dmhant.training.config import load_config
from dmhant.training.settings import Config
from dmhant.training.trainer import Trainer, seed_with
from dmhant.util import progress
from dmhant.util.files import write_json
from dmhant.util.text import plain_table

LIMIT = 10  # No comparison method may take more than this many times DMHANT's epoch.


def timed(config: Config, data: Prepared, sample: int) -> dict[str, Any]:
    train = data.splits.train
    middles = (np.arange(sample) + 0.5) * len(train) / sample
    part = train.take(np.argsort(train.lengths, kind="stable")[np.unique(middles.astype(int))])
    seed_with(config.seed)
    start, steps, seconds = time.perf_counter(), 0, 0.0
    model = build(config.model, data.context)
    setup = time.perf_counter() - start
    for stage in stages_of(model):
        settings = config.train.model_copy(update=stage.train)
        trainer = Trainer(stage.model, part, settings, torch.device("cpu"), (config.seed,))
        start = time.perf_counter()
        trainer.train_epoch()  # Also pretrains, and compiles kernels.
        first, before, trainer.epoch = time.perf_counter() - start, trainer.optimiser.steps, settings.epochs
        trainer.train_epoch()
        last = time.perf_counter() - start - first
        setup, seconds = setup + max(first - last, 0), seconds + last * len(train) / len(part)
        steps += trainer.optimiser.steps - before
    return {
        "model": config.model.name,
        "steps timed": steps,
        "setup": round(setup, 1),
        "epoch": round(seconds, 2),
    }


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="all by default")
    parser.add_argument("--config", default="douban", help="the config that gives the data")
    parser.add_argument("--cascades", type=int, default=640, help="the size of the sample")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every model")
    parser.add_argument("--out", type=Path, help="also write the figures to this JSON file")
    arguments = parser.parse_args(argv)
    data, rows = Prepared.of(load(load_config(arguments.config).data)), []
    for name in dict.fromkeys(["dmhant", *(arguments.models or MODELS)]):
        progress.note(f"Timing {name}.")
        rows.append(timed(load_config(arguments.config, arguments.set, name), data, arguments.cascades))
        rows[-1]["times DMHANT's"] = round(rows[-1]["epoch"] / rows[0]["epoch"], 2)
    print(plain_table(rows))
    if arguments.out:
        command = f"scripts/benchmark_models.py --config {arguments.config} --cascades {arguments.cascades}"
        command += "".join(f" --set {change}" for change in arguments.set)
        hardware = f"{platform.machine()}, CPU threads: {torch.get_num_threads()}, torch {torch.__version__}"
        write_json(arguments.out, {"command": f"python {command}", "hardware": hardware, "seconds": rows})
    if slow := [row["model"] for row in rows if row["times DMHANT's"] > LIMIT]:
        print(f"More than {LIMIT} times DMHANT's epoch: {', '.join(slow)}.", file=sys.stderr)
    return int(bool(slow))


if __name__ == "__main__":
    sys.exit(main())
