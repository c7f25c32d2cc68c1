"""Time the default model's commands on real logs, from the start of Python to its exit.

    python scripts/benchmark_logs.py NAME=DATA ... [--beside SRC] [--alone NAME] [--out FILE]

DATA is a benchmark, or a folder with events.parquet and items.csv. SRC is another version's `src` folder,
which is timed on the same events without their text, but for logs that are `--alone`. Each version first
trains on the demo, so that its kernels are compiled. The rows of other logs stay in the record.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark import HERE, RECORD, record, timed

import dmhant

PREFIXES = 1000  # Predicted at once: the first half of each of the latest cascades


def write_inputs(data, folder):
    """The log's first events; further ones, which repeat its last hundredth later on; and prefixes."""
    is_folder = Path(data, "items.csv").is_file()
    dataset = (
        dmhant.load_dataset(Path(data, "events.parquet"), items=Path(data, "items.csv"))
        if is_folder
        else dmhant.load_dataset(data)
    )
    cascades = dataset.cascades
    table = pd.DataFrame(
        {"cascade": cascades.owner, "user": dataset.user_ids[cascades.users], "time": cascades.times}
    )
    table.to_csv(folder / "events.csv", index=False)
    pd.DataFrame({"cascade": range(len(cascades)), "text": dataset.texts}).to_csv(
        folder / "items.csv", index=False
    )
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
    command(
        "train",
        "--config",
        "demo",
        "--model",
        "dmhant-plus",
        "train.epochs=1",
        "--out",
        folder / f"{label}-demo",
    )
    text = [] if source else [f"data.items={folder / 'items.csv'}"]
    _, train, memory = command("train", f"data.path={folder / 'events.csv'}", *text, "--out", run)
    return {
        "`train` (s)": train,
        "Its peak (GB)": memory,
        "`update` (s)": command("update", run, folder / "further.csv", "--out", f"{run}-updated")[1],
        f"`predict`, {PREFIXES:,} prefixes (s)": command(
            "predict", run, "--cascades", folder / "prefixes.csv"
        )[1],
    }


def newer_commands(folder):
    """Those that the first release lacks."""
    run, log = folder / "this", ("--data", folder / "events.csv", f"data.items={folder / 'items.csv'}")
    warm = json.loads(timed(HERE / "benchmark_probes.py", "forecasts", json.dumps({"folder": str(run)}))[0])
    return {
        "Learning to forecast, within `train` (s)": warm["learning"],
        "`forecast` (s)": timed("-m", "dmhant", "forecast", run, "--cascade", "0", "--horizon", "3600")[1],
        "Warm `predict` (ms)": 1000 * warm["predict"],
        "Warm `forecast` (ms)": 1000 * warm["forecast"],
        "10,000 forecasts (s)": warm["many"],
        "`predict --data` (s)": timed("-m", "dmhant", "predict", *log, "--cascade", "0", "--explain")[1],
    }


def measured(name, data, beside):
    """One log's rows for each of the two tables."""
    with tempfile.TemporaryDirectory() as folder:
        n_events, rows = write_inputs(data, Path(folder)), []
        for label, source in [("this", None)] + [("other", beside)] * bool(beside):
            version = timed("-m", "dmhant", "--version", source=source)[0].split()[-1]
            start = {"Log": name, "Events": n_events, "Version": version}
            rows.append(start | commands(Path(folder), label, source))
        return {"logs": rows, "forecasts": [{"Log": name} | newer_commands(Path(folder))]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", nargs="+", metavar="NAME=DATA")
    parser.add_argument("--beside", type=Path, metavar="SRC")
    parser.add_argument("--alone", action="append", default=[], metavar="NAME")
    parser.add_argument("--out", type=Path, default=RECORD)
    arguments = parser.parse_args()
    out = arguments.out
    for name, data in (log.split("=", 1) for log in arguments.logs):
        found = measured(name, data, None if name in arguments.alone else arguments.beside)
        earlier = json.loads(out.read_bytes()) if out.exists() else {}
        for part, rows in found.items():
            others = [row for row in earlier.get(part, {}).get("rows", []) if row["Log"] != name]
            record(part, others + rows, "auto", out)


if __name__ == "__main__":
    main()
