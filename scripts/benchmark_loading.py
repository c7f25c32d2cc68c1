"""Time `load_dataset` beside `pandas.read_csv` on the same event tables.

python scripts/benchmark_loading.py [--events 5000000]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from dmhant.data.load import load_dataset

# Each table's kind of id, kind of time, and order of rows
TABLES = {
    "integer ids, seconds, in time order": ("integer", "seconds", "time"),
    "integer ids, fractional seconds, shuffled": ("integer", "fractions", "shuffled"),
    "19-digit ids, nanoseconds, by cascade": ("long", "nanoseconds", "cascade"),
    "text ids, seconds, shuffled": ("text", "seconds", "shuffled"),
    "text ids, date times, in time order": ("text", "dates", "time"),
}


def write_table(path: Path, events: int, ids: str, times: str, order: str) -> None:
    """A year of events, with a cascade for every 20 and a user for every 10; both have long tails."""
    rng = np.random.default_rng(0)
    cascades, users = ((events // share * rng.random(events) ** 2).astype(np.int64) for share in (20, 10))
    starts = rng.uniform(1.7e9, 1.73e9, cascades.max() + 1)
    seconds = starts[cascades] + rng.exponential(86_400, events)

    def named(numbers: np.ndarray, prefix: str) -> Any:
        count = numbers.max() + 1
        if ids == "integer":
            return rng.permutation(count)[numbers]
        drawn = rng.integers(10**18, 2 * 10**18, count)
        return (
            drawn[numbers]
            if ids == "long"
            else pa.array([f"{prefix}{n % 16**9:x}" for n in drawn]).take(numbers)
        )

    stamps = {
        "seconds": seconds.astype(np.int64),
        "fractions": seconds.round(3),
        "nanoseconds": (seconds * 1e9).astype(np.int64),
        "dates": seconds.astype("datetime64[s]"),
    }[times]
    table = pa.table({"cascade": named(cascades, "post_"), "user": named(users, "user_"), "time": stamps})
    if order != "shuffled":
        table = table.take(np.argsort(seconds) if order == "time" else np.lexsort((seconds, cascades)))
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def seconds_of(read: Callable[[Path], Any], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def same_threads() -> Any:
    """pandas reads with several threads from version 3.1 on."""
    threaded = hasattr(pd.options.mode, "max_threads")
    return pd.option_context("mode.max_threads", pa.cpu_count()) if threaded else nullcontext()


def measure(events: int = 5_000_000, repeats: int = 5) -> dict[str, Any]:
    """For each table, the best seconds of both readers, taken in turns. The top `ratio` is the worst.

    Both readers get Arrow's number of threads, which follows `OMP_NUM_THREADS`.
    """
    tables = {}
    with tempfile.TemporaryDirectory() as folder, same_threads():
        path = Path(folder) / "events.csv"
        for name, shape in TABLES.items():
            write_table(path, events, *shape)
            turns = [[seconds_of(read, path) for read in (pd.read_csv, load_dataset)] for _ in range(repeats)]
            theirs, ours = np.min(turns, axis=0).tolist()
            tables[name] = {"read_csv_seconds": theirs, "load_seconds": ours, "ratio": ours / theirs}
    worst = max(table["ratio"] for table in tables.values())
    return {
        "events": events,
        "threads": pa.cpu_count(),
        "pandas": pd.__version__,
        "tables": tables,
        "ratio": worst,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    print(json.dumps(measure(parser.parse_args().events), indent=1))
