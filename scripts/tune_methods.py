"""Give every trained comparison method the same search on validation data, and record its trials.

    python scripts/tune_methods.py [METHOD ...] [--confirm-on DATA]

Each method gets TRIALS trials of `dmhant tune` on one small data set. Its best few, and the settings that it
started from, then run on a second. `--confirm-on douban` runs those on a further one. The winner is printed;
docs/choices.md has the rule. What is recorded already is not run again.
"""

import argparse
import json
from pathlib import Path

import dmhant
from dmhant.experiments.study import as_typed
from dmhant.models.baselines.recent_settings import RECENT_BASELINES
from dmhant.models.baselines.settings import BASELINES
from dmhant.models.registry import spec_of
from dmhant.util.files import write_json

RECORDS = Path(__file__).parents[1] / "results" / "tuning"
METHODS = [spec.name for spec in (*BASELINES, *RECENT_BASELINES) if spec.seeded]
MADE_FOR_TWITTER = ("cascade-rnn", "topo-lstm", "deep-cas", "deep-walk", "embedded-ic")
TRIALS, FINALISTS = 16, 2


def datasets_of(method):
    """Where it is searched, and where its best trials are confirmed."""
    return ("twitter", "christianity") if method in MADE_FOR_TWITTER else ("christianity", "android")


def searched(method, dataset):
    found = dmhant.tune(dataset, model=method, trials=TRIALS, overrides=["train.threads=1"])
    settings = found.drop(columns=["trial", "valid"]).to_dict("records")
    trials = [
        {
            "trial": number,
            "settings": " ".join(f"{key}={as_typed(value)}" for key, value in own.items()),
            "valid": {dataset: round(100 * score, 2)},
        }
        for number, score, own in zip(found["trial"], found["valid"], settings, strict=True)
    ]
    return sorted(trials, key=lambda trial: trial["trial"])


def overrides_of(method, trial):
    """A trial names its batch size, which alone would stop steps from growing on larger data."""
    largest = spec_of(method).train.get("max_batch_size")
    return [*trial["settings"].split(), f"train.max_batch_size={as_typed(largest)}"]


def finalists(trials, dataset):
    first, *others = trials
    return [first, *sorted(others, key=lambda trial: -trial["valid"][dataset])[:FINALISTS]]


def winner(method, trials):
    """The finalist with the best mean score, each as a share of the best finalist's on that data set."""
    entrants = finalists(trials, datasets_of(method)[0])
    datasets = set.intersection(*(set(trial["valid"]) for trial in entrants))
    best = {dataset: max(trial["valid"][dataset] for trial in entrants) for dataset in datasets}
    return max(entrants, key=lambda trial: sum(trial["valid"][name] / best[name] for name in datasets))


def tune(method, further):
    record, (first, second) = RECORDS / f"{method}.json", datasets_of(method)
    trials = json.loads(record.read_bytes()) if record.is_file() else searched(method, first)
    RECORDS.mkdir(parents=True, exist_ok=True)
    write_json(record, trials)
    for dataset in (second, *further):
        for trial in finalists(trials, first):
            if dataset not in trial["valid"]:
                overrides = [*overrides_of(method, trial), "train.threads=1"]
                found = dmhant.tune(dataset, model=method, trials=1, overrides=overrides)
                trial["valid"][dataset] = round(100 * found["valid"][0], 2)
                write_json(record, trials)
    return winner(method, trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="*", metavar="METHOD", default=METHODS)
    parser.add_argument("--confirm-on", action="append", default=[], metavar="DATA")
    arguments = parser.parse_args()
    for method in arguments.methods:
        print(method, tune(method, arguments.confirm_on), flush=True)


if __name__ == "__main__":
    main()
