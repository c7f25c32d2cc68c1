"""Choose each comparison method's defaults on validation data, with the same budget for all.

python scripts/tune_baselines.py [MODEL ...]          four settings, one seed, on Christianity and Twitter
python scripts/tune_baselines.py --test [MODEL ...]   score the defaults on test data

Runs are kept in runs/baselines and used again; delete that folder after changing a model.
"""

import argparse
import hashlib
import json
from pathlib import Path
from statistics import mean
from typing import Any

import dmhant
from dmhant.evaluation.metrics import selection_score
from dmhant.training.config import load_config
from dmhant.training.settings import Config, TrainSettings
from dmhant.util import progress
from dmhant.util.files import write_json

DATASETS = ("christianity", "twitter")
RESULTS = Path(__file__).parents[1] / "results" / "baselines"
RUNS = Path("runs", "baselines")

_PLAIN = "weight_decay=0 average=0"  # No published setting has either.
_ADAM = "schedule=constant betas=[0.9,0.999] patience=10"
_WARM_UP = "schedule=warm-up betas=[0.9,0.98] patience=20 learning_rate=0.004"

# The published setting, as far as it applies, and then three changes to it.
TRIALS = {
    "cascade-rnn": [
        "learning_rate=0.01 batch_size=64 penalty=0.001",
        "penalty=0.0003",
        "average=4",
        "learning_rate=0.005 batch_size=32 penalty=0.0005 average=4",
    ],
    "deep-diffuse": [
        "learning_rate=0.001 batch_size=16 dropout=0.7",
        "learning_rate=0.01 dropout=0.2",
        "learning_rate=0.01 dropout=0.1 weight_decay=0.3 average=2",
        "learning_rate=0.01 batch_size=32 dropout=0.2 weight_decay=0.3 average=2",
    ],
    "ndm": [
        f"{_WARM_UP} batch_size=32 dropout=0.1 spread=1 root=false",
        f"{_ADAM} learning_rate=0.002 dropout=0.5 spread=0.1 root=true weight_decay=1",
        f"{_ADAM} learning_rate=0.002 dropout=0.5 spread=0.1 root=true weight_decay=10 average=2",
        f"{_ADAM} learning_rate=0.001 dropout=0.7 spread=0.1 weight_decay=5 average=2",
    ],
    "forest": [
        f"{_WARM_UP} batch_size=16 dropout=0.1 size_weight=1",
        f"{_ADAM} learning_rate=0.005 batch_size=32 dropout=0.4 size_weight=0.1",
        f"{_ADAM} learning_rate=0.005 batch_size=32 dropout=0.5 size_weight=0.1 weight_decay=1 average=2",
        f"{_ADAM} learning_rate=0.01 batch_size=64 dropout=0.6 size_weight=0.01 weight_decay=0.3",
    ],
    "inf-vae": [
        "learning_rate=0.01 batch_size=16 targets=later spread=1 tie=1 dropout=0",
        "targets=next spread=0.1 dropout=0.3",
        "learning_rate=0.005 spread=0.1 tie=0.001 dropout=0.3",
        "batch_size=32 targets=next spread=0.1 tie=10 dropout=0.5 weight_decay=1",
    ],
    "dyhgcn": [
        f"{_WARM_UP} batch_size=16 dropout=0.1 soft=false",
        f"{_ADAM} learning_rate=0.005 batch_size=32 dropout=0.3",
        f"{_ADAM} learning_rate=0.003 batch_size=32 dropout=0.4 weight_decay=2 average=2",
        f"{_ADAM} batch_size=64 dropout=0.3 soft=true weight_decay=1",
    ],
    "ce-gcn": [
        f"{_WARM_UP} batch_size=16 dropout=0.15",
        f"{_ADAM} learning_rate=0.005 batch_size=32 dropout=0.3",
        "dropout=0.4 weight_decay=1",
        f"{_ADAM} learning_rate=0.001 batch_size=32 dropout=0.3 weight_decay=3 average=2",
    ],
    "h-diffu": [
        "learning_rate=0.001 batch_size=64 dropout=0 social_weight=0.1",
        "learning_rate=0.005 batch_size=32 dropout=0.3 social_weight=1",
        "learning_rate=0.005 batch_size=32 dropout=0.5 social_weight=1 weight_decay=0.3",
        "learning_rate=0.01 batch_size=32 dropout=0.5 social_weight=3 average=2",
    ],
    "ms-hgat": [
        f"{_WARM_UP} batch_size=64 dropout=0.3",
        f"{_ADAM} learning_rate=0.005",
        f"{_ADAM} learning_rate=0.002 batch_size=32 dropout=0.5 weight_decay=2 average=2",
        f"{_ADAM} learning_rate=0.002 dropout=0.4 weight_decay=5",
    ],
    "topo-lstm": [
        "learning_rate=0.001 batch_size=32 dropout=0 penalty=0.0005",
        "learning_rate=0.02 batch_size=64 dropout=0.3 penalty=0.0001",
        "learning_rate=0.02 batch_size=64 dropout=0.5 penalty=0.00005 average=3",
        "learning_rate=0.03 batch_size=64 dropout=0.5 penalty=0.0002 average=3",
    ],
    "deep-cas": [
        "learning_rate=0.001 batch_size=16 embedding_rate=0.01 penalty=0.00005",
        "learning_rate=0.01 embedding_rate=1 penalty=0.00001",
        "learning_rate=0.01 batch_size=32 embedding_rate=0.1",
        "learning_rate=0.01 batch_size=32 penalty=0.00001 weight_decay=0.3",
    ],
    "deep-walk": [
        "learning_rate=0.001 batch_size=16 dropout=0",
        "learning_rate=0.01 dropout=0.3",
        "learning_rate=0.01 dropout=0.3 weight_decay=0.1",
        "learning_rate=0.02 dropout=0.5 average=3",
    ],
    "embedded-ic": [
        "learning_rate=0.001 batch_size=16 outsiders=1 prior=false",
        "learning_rate=0.01 outsiders=20",
        "learning_rate=0.01 outsiders=20 prior=true",
        "learning_rate=0.01 outsiders=1000 prior=true weight_decay=0.1",
    ],
    "ic-sb": ["pairs=cascades smoothing=0", "pairs=friends", "smoothing=3", "smoothing=30"],
}


def trials_of(model: str) -> list[dict[str, str]]:
    """Each trial's overrides in full."""
    published = TRIALS[model][0]
    return [
        dict(word.split("=") for word in f"{_PLAIN} {published} {trial}".split()) for trial in TRIALS[model]
    ]


def config_of(dataset: str, model: str, settings: dict[str, str]) -> Config:
    section = {key: "train" if key in TrainSettings.model_fields else "model" for key in settings}
    return load_config(dataset, [f"{section[key]}.{key}={value}" for key, value in settings.items()], model)


def folder_of(config: Config) -> Path:
    key = config.model.model_dump_json() + config.model_dump_json(exclude_defaults=True, exclude={"model"})
    return RUNS / f"{config.model.name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def trained(config: Config) -> dmhant.Run:
    """A run that has not seen test data."""
    folder = folder_of(config)
    if not folder.exists():
        return dmhant.fit(config, test=False, verbose=False).save(folder)
    with progress.quiet():
        return dmhant.load(folder)


def percent(metrics: dict[str, float]) -> dict[str, float]:
    return {key: round(100 * value, 2) if "@" in key else value for key, value in metrics.items()}


def tune(model: str) -> list[dict[str, Any]]:
    rows = []
    for settings in trials_of(model):
        row: dict[str, Any] = {"settings": " ".join(map("=".join, settings.items()))}
        for dataset in DATASETS:
            history = trained(config_of(dataset, model, settings)).history
            best = max(history, key=selection_score)
            row |= {dataset: round(100 * selection_score(best), 2), f"{dataset} epoch": best["epoch"]}
        rows.append(row | {"mean": round(mean(row[dataset] for dataset in DATASETS), 3)})
        print(model, rows[-1], flush=True)
    return rows


def score(model: str) -> dict[str, Any]:
    runs = {dataset: [trained(load_config(dataset, model=model))] for dataset in DATASETS}
    if model == "cascade-rnn":
        name = "twitter-cascade-rnn"
        runs[f"{name}, seeds 0 to 4"] = [trained(load_config(name, {"seed": seed})) for seed in range(5)]
    figures = {}
    for name, group in runs.items():
        tests = [run.evaluate()["test"] for run in group]
        figures[name] = {
            accounting: percent({key: mean(test[accounting][key] for test in tests) for key in metrics})
            for accounting, metrics in tests[0].items()
        }
    print(model, figures, flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(TRIALS)}; all by default")
    parser.add_argument("--test", action="store_true", help="score the defaults instead of tuning")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(TRIALS):
        parser.error(f"unknown models: {', '.join(unknown)}")
    path = RESULTS / ("figures.json" if arguments.test else "trials.json")
    RESULTS.mkdir(parents=True, exist_ok=True)
    results = json.loads(path.read_text()) if path.exists() else {}
    results["command"] = "python scripts/tune_baselines.py" + " --test" * arguments.test
    for model in arguments.models or TRIALS:
        results[model] = score(model) if arguments.test else tune(model)
        write_json(path, results)


if __name__ == "__main__":
    main()
