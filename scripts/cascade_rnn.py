"""Train CascadeRNN with the flags of its write-up, on datasets/NAME/{graph,train,test}.txt.

The flags become the settings of `dmhant train`, so the run is kept under runs/ for `dmhant analyze`.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from dmhant import cli
from dmhant.cli.arguments import count
from dmhant.data.benchmarks.catalogue import BENCHMARKS

# Each flag's setting and default
FLAGS = {
    "learning_rate": ("train.learning_rate", 0.01),
    "regularization_scale": ("model.penalty", 0.001),
    "epochs": ("train.epochs", 50),
    "batch_size": ("train.batch_size", 64),
    "hidden_dim": ("model.width", 100),
    "early_stopping": ("train.patience", 10),
}
LITERATURE = ["data.candidates=all", "data.ties=listed", "data.copies=keep", "data.cascade_edges=keep"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--dataname", default="twitter", help="a folder in datasets/, or a benchmark")
    parser.add_argument("--max_steps", type=count, default=30, help="users kept after each root")
    for flag, (key, default) in FLAGS.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default, help=key)
    flags = vars(parser.parse_args(argv))
    folder = Path("datasets", flags["dataname"])
    if flags["dataname"] in BENCHMARKS and not folder.is_dir():
        data = [f"data.path={flags['dataname']}"]
    else:
        data = [f"data.path={folder}", "data.format=topo-lstm"]
    settings = [*LITERATURE, "train.average=0", *(f"{key}={flags[flag]}" for flag, (key, _) in FLAGS.items())]
    return cli.main(
        ["train", "--model", "cascade-rnn", *data, f"data.max_length={flags['max_steps'] + 1}", *settings]
    )


if __name__ == "__main__":
    sys.exit(main())
