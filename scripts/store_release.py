"""Store small runs in today's format, which the tests then hold every later version to.

python scripts/store_release.py

Run it once, when a format is released. It writes tests/fixtures/format-N.
"""

import contextlib
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd

import dmhant
from dmhant.models.registry import MODELS
from dmhant.runs.migrations import FORMAT
from dmhant.training.trainer import Trainer
from dmhant.util.files import write_json

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
PREFIX = ["a1", "a2"], [1700700000, 1700700100]
TEXTS = {"a": "night trains and visas", "b": "sourdough in a cold kitchen", "c": "tuning a cello"}
SMALL = {"width": 8, "heads": 2, "head_width": 4, "slices": 3, "bins": 20}
EPOCHS = 3
STOPS = {"stopped-in-the-scorer": 1, "stopped-in-the-network": EPOCHS + 1}  # After so many epochs in all


def predicted(run: dmhant.Run, **options: Any) -> dict[str, float]:
    found = run.predict(*PREFIX, top=5, cascade="new", **{"memory": "evaluation"} | options)
    return dict(zip(found["user"], found["probability"], strict=True))


def other_answers(run: dmhant.Run) -> dict[str, dict[str, float]]:
    """What the default model answers besides a plain prediction."""
    forecast = run.forecast(*PREFIX, horizon="1h", text=TEXTS["a"])
    return {
        "with text": predicted(run, text=TEXTS["a"], memory="all"),
        "forecast": {key: forecast[key] for key in ("size", "low", "high", "anyone")},
        "seeds": {user: place for place, user in enumerate(run.seeds(3)["user"])},
    }


def write_data() -> None:
    """The events and the graph of format 1, with a text for each item and an attribute for each user."""
    events, follows = (pd.read_csv(FIXTURES / "format-1" / name) for name in ("events.csv", "follows.csv"))
    roots, users = events.drop_duplicates("cascade"), events["user"].drop_duplicates()
    tables = {
        "events.csv": events,
        "follows.csv": follows,
        "items.csv": pd.DataFrame({"cascade": roots["cascade"], "text": roots["user"].str[0].map(TEXTS)}),
        "users.csv": pd.DataFrame({"user": users, "town": users.str[0]}),
    }
    for name, table in tables.items():
        table.to_csv(name, index=False)


def train(name: str, out: str) -> dmhant.Run:
    settings = MODELS[name].settings
    sizes = {
        f"model.{key}": value
        for key, value in SMALL.items()
        if key in settings.model_fields or settings.full_key(f"model.{key}").startswith("model.network")
    }
    data = {"path": "events.csv", "edges": "follows.csv", "time_unit": "s"}
    if out == "dmhant-plus":  # Text adds a megabyte to a run, so one has it.
        data |= {"items": "items.csv", "user_features": "users.csv"}
    rules = {"train.epochs": EPOCHS, "train.patience": EPOCHS, "train.precision": "float32", "device": "cpu"}
    return dmhant.fit(data=data, model=name, overrides=sizes | rules, out=out, verbose=False)


def train_and_stop(out: str, epochs: int) -> None:
    train_epoch, left = Trainer.train_epoch, iter(range(epochs))

    def interrupted(trainer: Trainer) -> float:
        if next(left, None) is None:
            raise KeyboardInterrupt
        return train_epoch(trainer)

    with patch.object(Trainer, "train_epoch", interrupted), contextlib.suppress(KeyboardInterrupt):
        train("dmhant-plus", out)


def main() -> None:
    folder = FIXTURES / f"format-{FORMAT}"
    folder.mkdir()  # A released format's runs are never made again.
    with contextlib.chdir(folder):  # The runs then name no place on this machine.
        write_data()
        runs = {name: train(name, name) for name in MODELS}
        today = {"today": [("a1", 1700600000), ("stranger", 1700600050)]}
        runs["updated"] = runs["dmhant-plus"].update(today, out="updated")
        for out, epochs in STOPS.items():
            train_and_stop(out, epochs)
    write_json(folder / "predictions.json", {name: predicted(run) for name, run in runs.items()})
    answers = {name: other_answers(runs[name]) for name in ("dmhant-plus", "updated")}
    write_json(folder / "answers.json", answers)
    for lock in folder.glob("*/.lock"):
        lock.unlink()


if __name__ == "__main__":
    main()
