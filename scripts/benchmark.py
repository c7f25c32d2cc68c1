"""Time DMHANT beside the plain model and the arithmetic floor, in one run, with peak memory.

    python scripts/benchmark.py [PART ...] [--device cuda] [--out FILE]

Parts: real, shapes, options, interfaces, runs, tables (the default six), and pairs, hub, threads, ranking,
scale, million, plus-scale.
docs/speed.md explains the figures. Each part prints a Markdown table, and is recorded in the JSON file.
"""

import argparse
import itertools
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from dmhant.util.version import VERSION

HERE = Path(__file__).parent
RECORD = HERE.parent / "results" / "benchmark.json"


def simulated(users, cascades, length, edges, **more):
    shape = {"users": users, "cascades": cascades, "mean_length": length, "edges": edges, **more}
    return None, {"data.path": "simulated", "data.simulation": shape}


REAL = {name: (name, {}) for name in ("douban", "android", "christianity", "twitter", "twitter-large")}
SHAPES = {
    "few long cascades": simulated(5000, 240, 150, 50_000),
    "many short cascades": simulated(3000, 6000, 3, 30_000),
    "hubs": simulated(6000, 1200, 20, 200_000, skew=2.5),
    "no graph": simulated(6000, 1200, 20, 0),
}
SCALES = {
    "Douban's size": simulated(12_000, 3500, 21, 200_000),
    "10 × the cascades": simulated(12_000, 35_000, 21, 200_000),
    "10 × the edges": simulated(12_000, 3500, 21, 2_000_000),
}
PAIRS = {f"{n:,} cascades": simulated(10_000, n, 2, 0) for n in (10_000, 20_000, 40_000, 80_000)}
MILLION = simulated(1_000_000, 100_000, 20, 10_000_000, communities=2000)


def timed(*arguments, threads=None, source=None):
    """Run Python, perhaps on another `source` folder; give its output, seconds and peak memory in GB."""
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    environment |= {"PYTHONPATH": str(source)} if source else {}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as notes:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=out, stderr=notes, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        spent, process.returncode = time.perf_counter() - start, status
        out.seek(0), notes.seek(0)
        if status:
            raise SystemExit(f"{arguments} failed:\n{notes.read()}")
        return out.read(), spent, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def history_of(run):
    return [json.loads(line) for line in Path(run, "history.jsonl").read_text().splitlines()]


class Benchmark:
    def __init__(self, device):
        self.device = device

    def probe(self, name, data=None, changes=None, model="dmhant", threads=None, **options):
        if data:
            options["config"] = data[0], data[1] | {"device": self.device} | (changes or {}), model
        out, _, memory = timed(HERE / "benchmark_probes.py", name, json.dumps(options), threads=threads)
        return json.loads(out.splitlines()[-1]) | {"memory": memory}

    def against_others(self, sets):
        for name, data in sets.items():
            ours, floor = (self.probe(probe, data) for probe in ("ours", "floor"))
            row = {
                "Data": name,
                "Load (s)": ours["load"],
                "Epoch (s)": ours["epoch"],
                "Floor (s)": floor["epoch"],
                "Epoch ÷ floor": ours["epoch"] / floor["epoch"],
                "Validation ÷ epoch": ours["valid"] / ours["epoch"],
                "Peak (GB)": ours["memory"],
            }
            if self.device == "cpu":  # The plain model needs DGL, whose wheels have no CUDA.
                plain = self.probe("plain", data)
                row["Plain (s)"], row["Plain ÷ epoch"] = plain["epoch"], plain["epoch"] / ours["epoch"]
                row["Plain's peak (GB)"] = plain["memory"]
            yield row

    def real(self):
        return self.against_others(REAL)

    def shapes(self):
        return self.against_others(SHAPES)

    def pairs(self):
        """Cascades of two users, among a fixed number of users."""
        for name, data in PAIRS.items():
            ours, floor = (self.probe(probe, data)["epoch"] for probe in ("ours", "floor"))
            yield {"Data": name, "Epoch (s)": ours, "Floor (s)": floor, "Epoch ÷ floor": ours / floor}

    def hub(self):
        for count, found in self.probe("hub", counts=[2000, 20_000, 200_000])["hubs"].items():
            yield {"The user's cascades": int(count), "Evidence per target (ms)": 1000 * found}

    def ranking(self):
        found = self.probe("ranking", simulated(1_000_000, 10_000, 20, 3_000_000, communities=2000, skew=0.1))
        yield {
            "Users": found["users"],
            "Ranking (ms a target)": 1000 * found["ranking"],
            "Its product (ms)": 1000 * found["product"],
            "Ratio": found["ranking"] / found["product"],
        }

    def threads(self):
        """The default model's whole command, and the epochs within it, on one thread and on two."""
        for name in ("douban", "se-travel"):
            whole, epochs = [], []
            for threads in (1, 2):
                with tempfile.TemporaryDirectory() as folder:
                    train = "train", f"data.path={name}", "--out", folder
                    whole.append(timed("-m", "dmhant", *train, threads=threads)[1])
                    epochs.append(sum(record["train_seconds"] for record in history_of(folder)))
            yield {
                "Data": name,
                "One thread (s)": whole[0],
                "Two (s)": whole[1],
                "Ratio": whole[0] / whole[1],
                "Ratio of the epochs": epochs[0] / epochs[1],
            }

    def options(self):
        variants = {"default": {}, "float32": {"changes": {"train.precision": "float32"}}}
        if self.device == "cpu":
            variants["one thread"] = {"threads": 1}
        else:
            variants["without Triton"] = {"changes": {"train.backend": "torch"}}
        epochs = {
            name: self.probe("ours", REAL["douban"], repeats=2, **v)["epoch"] for name, v in variants.items()
        }
        for name, epoch in epochs.items():
            yield {"Douban": name, "Epoch (s)": epoch, "÷ default": epoch / epochs["default"]}

    def interfaces(self):
        """Whole commands on Douban, from the start of Python to its exit; then warm calls from Python."""
        for model in ("dmhant", "evidence", "dmhant-plus"):
            with tempfile.TemporaryDirectory() as folder:
                train = (
                    "train",
                    "--config",
                    "douban",
                    "--model",
                    model,
                    "train.epochs=1",
                    f"device={self.device}",
                )
                _, spent, memory = timed("-m", "dmhant", *train, "--out", folder)
                user = json.loads(Path(folder, "users.json").read_text())[0]
                warm = self.probe(
                    "predictions",
                    folder=folder,
                    device=self.device,
                    count=50 if model == "evidence" else 10_000,
                )
                yield {
                    "Model": model,
                    "`--help` (s)": timed("-m", "dmhant", "--help")[1],
                    "`train`, one epoch (s)": spent,
                    "Its peak (GB)": memory,
                    "`predict` (s)": timed("-m", "dmhant", "predict", folder, "--users", user)[1],
                    "Warm `predict` (ms)": 1000 * warm["one"],
                    "10,000 prefixes (ms each)": 1000 * warm["many"] if "many" in warm else "",
                    "Evaluator (ms each)": 1000 * warm["evaluator"] if "many" in warm else "",
                }

    def runs(self):
        """Whole training commands on Douban, to early stopping and the test figures."""
        for model in ("dmhant", "evidence", "dmhant-plus"):
            with tempfile.TemporaryDirectory() as folder:
                train = "train", "--config", "douban", "--model", model, f"device={self.device}"
                _, spent, memory = timed("-m", "dmhant", *train, "--out", folder)
            yield {"Model": model, "Whole run (s)": spent, "Peak (GB)": memory}

    def tables(self):
        single = self.probe("tables", events=5_000_000, threads=1)["tables"]
        for name, found in self.probe("tables", events=5_000_000)["tables"].items():
            yield {
                "Table": name[0].upper() + name[1:],
                "`read_csv` (s)": found["read_csv_seconds"],
                "`load_dataset` (s)": found["load_seconds"],
                "Ratio": found["ratio"],
                "Ratio on one thread": single[name]["ratio"],
            }

    def at_scale(self, sets, model="dmhant", **options):
        for name, data in sets.items():
            found = self.probe("ours", data, model=model, repeats=0, **options)
            yield {
                "Data": name,
                **dict(zip(("Users", "Edges", "Events"), found["size"], strict=True)),
                "Epoch (s)": found["epoch"],
                "Validation targets": found["valid_targets"],
                "Ranking them (s)": found["valid"],
                "Peak (GB)": found["memory"],
                "Approximations": " ".join(found["approximations"]) or "None",
            }

    def scale(self):
        return self.at_scale(SCALES)

    def million(self):
        return self.at_scale({"A million users": MILLION})

    def plus_scale(self):
        """A run of DMHANT+, one epoch a part, at ten times Douban's users, cascades and edges."""
        _, changes = simulated(120_000, 35_000, 21, 2_000_000, communities=200)
        shape = [f"data.simulation.{key}={value}" for key, value in changes["data.simulation"].items()]
        with tempfile.TemporaryDirectory() as folder:
            train = (
                "train",
                "data.path=simulated",
                *shape,
                "train.epochs=1",
                f"device={self.device}",
                "--out",
                folder,
            )
            _, spent, memory = timed("-m", "dmhant", *train)
            history = history_of(folder)
        epochs = {f"Epoch of the {record['stage']} (s)": record["train_seconds"] for record in history}
        yield {"Whole command (s)": spent, **epochs, "Peak (GB)": memory}


def cell(value):
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"
    return f"{value:,}" if isinstance(value, int) else value


def lines(rows):
    """A Markdown table, a line at a time."""
    for number, row in enumerate(rows):
        if not number:
            yield f"| {' | '.join(row)} |\n|{'---|' * len(row)}"
        yield f"| {' | '.join(map(cell, row.values()))} |"


def record(part, rows, device, out):
    """Print a part's rows as they come, and put them in the JSON file."""
    shown, kept = itertools.tee(rows)
    print()
    for line in lines(shown):
        print(line, flush=True)
    versions = {"dmhant": VERSION} | {name: version(name) for name in ("torch", "numba")}
    found = json.loads(out.read_text("utf-8")) if out.exists() else {}
    found[part] = {
        "device": device,
        "vectors": timed("-c", "import torch; print(torch.backends.cpu.get_cpu_capability())")[0].strip(),
        "threads": int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count()),
        "versions": {"python": platform.python_version()} | versions,
        "rows": [{key: round(v, 4) if isinstance(v, float) else v for key, v in row.items()} for row in kept],
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(found, indent=1, ensure_ascii=False) + "\n", "utf-8")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="*", default=["real", "shapes", "options", "interfaces", "runs", "tables"]
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=RECORD)
    arguments = parser.parse_args()
    for part in arguments.parts:
        rows = getattr(Benchmark(arguments.device), part.replace("-", "_"))()
        record(part, rows, arguments.device, arguments.out)


if __name__ == "__main__":
    main()
