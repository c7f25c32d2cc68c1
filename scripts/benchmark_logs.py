"""Time the default model's commands on real logs, from the start of Python to its exit.

    python scripts/benchmark_logs.py NAME=DATA ... [--beside SRC] [--out FILE]

DATA is an event table or a benchmark's name. SRC is another version's `src` folder, which is timed on the
same files. Each version first trains on the demo, so that its kernels are compiled.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark import RECORD, record, timed

import dmhant

PREFIXES = 1000  # Predicted at once: the first half of each of the latest cascades


def write_inputs(data, folder):
    """The log's first events; further ones, which repeat its last hundredth later on; and prefixes."""
    dataset = dmhant.load_dataset(data)
    cascades = dataset.cascades
    table = pd.DataFrame(
        {"cascade": cascades.owner, "user": dataset.user_ids[cascades.users], "time": cascades.times}
    )
    table.to_csv(folder / "events.csv", index=False)
    latest = table.nlargest(len(table) // 100, "time").sort_values("time")
    shift = latest["time"].max() - latest["time"].min() + 1
    further = latest.assign(cascade=latest["cascade"] + len(cascades), time=latest["time"] + shift)
    further.to_csv(folder / "further.csv", index=False)
    is_opening = cascades.position < np.maximum(cascades.lengths // 2, 1)[cascades.owner]
    table[is_opening & (cascades.owner >= len(cascades) - PREFIXES)].to_csv(
        folder / "prefixes.csv", index=False
    )
    return len(table)


def commands(folder, label, source):
    def command(*arguments):
        return timed("-m", "dmhant", *arguments, source=source)

    run = folder / label
    command("train", "--config", "demo", "--model", "dmhant-plus", "--out", folder / f"{label}-demo")
    _, train, memory = command("train", f"data.path={folder / 'events.csv'}", "--out", run)
    return {
        "`train` (s)": train,
        "Its peak (GB)": memory,
        "`update` (s)": command("update", run, folder / "further.csv", "--out", f"{run}-updated")[1],
        f"`predict`, {PREFIXES:,} prefixes (s)": command(
            "predict", run, "--cascades", folder / "prefixes.csv"
        )[1],
    }


def rows(logs, beside):
    for name, data in (log.split("=", 1) for log in logs):
        with tempfile.TemporaryDirectory() as folder:
            n_events = write_inputs(data, Path(folder))
            for label, source in [("this", None)] + [("other", beside)] * bool(beside):
                version = timed("-m", "dmhant", "--version", source=source)[0].split()[-1]
                start = {"Log": name, "Events": n_events, "Version": version}
                yield start | commands(Path(folder), label, source)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", nargs="+", metavar="NAME=DATA")
    parser.add_argument("--beside", type=Path, metavar="SRC")
    parser.add_argument("--out", type=Path, default=RECORD)
    arguments = parser.parse_args()
    record("logs", rows(arguments.logs, arguments.beside), "auto", arguments.out)


if __name__ == "__main__":
    main()
