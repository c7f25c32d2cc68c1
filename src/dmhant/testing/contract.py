"""The checks. Each takes a `Subject`, and raises an `AssertionError` that says what is wrong."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dmhant.data.batches import Batch, batch_of, query_batch
from dmhant.data.cascades import Cascades
from dmhant.data.dataset import Dataset
from dmhant.runs.fit import fit
from dmhant.runs.run import Run, load
from dmhant.testing.datasets import MAX_LENGTH, SIZE, USERS, long_and_growing, planted
from dmhant.training.config import Overrides, dotted, load_config
from dmhant.training.trainer import Trainer
from dmhant.util import progress
from dmhant.util.errors import ConfigError, DataError, suggestion

QUICK = {"epochs": 5, "batch_size": 16, "learning_rate": 0.03, "schedule": "constant", "weight_decay": 0}
CHECKS: dict[str, Callable[["Subject"], None]] = {}


@dataclass
class Subject:
    """A registered model under test. The attributes are the arguments of `check_model`."""

    name: str
    overrides: dict[str, Any] = field(default_factory=dict)
    learns: bool = True
    needs: Sequence[str] = ()

    def fit(self, data: Dataset, changes: Overrides = (), **options: Any) -> Run:
        overrides = dotted({"train": QUICK, "device": "cpu"}) | self.overrides | dotted(changes)
        return fit(data=data, model=self.name, overrides=overrides, verbose=False, **options)

    @cached_property
    def run(self) -> Run:
        """The model, trained on the planted data."""
        return self.fit(planted())

    def require_learned(self, run: Run, least: float) -> None:
        hits = run.metrics["test"]["users"]["hits@10"]
        _require(
            hits > least or not self.learns,
            f"Hits@10 is {hits:.2f}, not above {least}, where chance is 0.11 and the pattern gives 1. "
            "If it only needs longer, override train.epochs or train.learning_rate.",
        )


def check_model(
    name: str,
    overrides: Overrides = (),
    *,
    learns: bool = True,
    needs: Sequence[str] = (),
    skip: Sequence[str] = (),
) -> None:
    """Train a registered model on small made-up data, and raise an `AssertionError` for each rule it breaks.

    Args:
        overrides: `model.*` and `train.*` settings. By default it trains for 5 epochs at a rate of 0.03.
        learns: False for a model that is not meant to learn who joins with whom, as popularity is not.
        needs: `graph` or `times`, if the model refuses data without them with a `DataError`.
        skip: Names in `CHECKS`.
    """
    if not isinstance(name, str):
        raise ConfigError("check_model takes a model's name. First add it with dmhant.models.register.")
    needs, skip = ([words] if isinstance(words, str) else words for words in (needs, skip))
    for words, known in ((needs, ["graph", "times"]), (skip, list(CHECKS))):
        for word in set(words) - set(known):
            raise ConfigError(f"{word!r} is not among {', '.join(known)}.{suggestion(word, known)}")
    subject = Subject(load_config(None, overrides, name).model.name, dotted(overrides), learns, needs)
    failures: dict[str, Exception] = {}
    with progress.quiet():
        try:
            _ = subject.run
        except Exception as error:
            raise AssertionError(f"{name} does not train: {error}") from error
        for title in (title for title in CHECKS if title not in skip):
            try:
                CHECKS[title](subject)
            except Exception as error:
                failures[title] = error
    if failures:
        lines = "".join(f"\n- {title}: {error}" for title, error in failures.items())
        crashes = (error for error in failures.values() if not isinstance(error, AssertionError))
        raise AssertionError(f"{name} fails {len(failures)} of the checks:{lines}") from next(crashes, None)


def _check(function: Callable[[Subject], None]) -> Callable[[Subject], None]:
    CHECKS[function.__name__] = function
    return function


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _require_close(actual: Tensor, expected: Tensor, fault: str) -> None:
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4, msg=fault)


def _scores(run: Run, batch: Batch) -> Tensor:
    with run.scoring() as scores_of:
        return torch.cat(list(scores_of(batch)))


def scores_on_test_part(run: Run, like: Run | None = None) -> Tensor:
    return _scores(run, batch_of((like or run).data.splits.test, run.data.context, run.device))


@_check
def learns_what_popularity_cannot(subject: Subject) -> None:
    subject.require_learned(subject.run, 0.7)


@_check
def reads_only_its_own_prefix(subject: Subject) -> None:
    run = subject.run
    test = run.data.splits.test.take(np.arange(5))
    batch = batch_of(test, device=run.device)
    together = _scores(run, batch)
    for row, position in enumerate(batch.host_rows):
        owner, size = batch.cascades.owner[[position]], batch.cascades.position[[position]] + 1
        alone = _scores(run, replace(query_batch(test.take(owner, size), run.device), is_query=False))
        _require_close(
            alone[0], together[row], "A score depends on later events, or on the batch's other cascades."
        )


@_check
def does_not_know_its_target(subject: Subject) -> None:
    run = subject.run
    test = run.data.splits.test
    users, times, last = test.users.copy(), test.times.copy(), test.offsets[1:] - 1
    users[last], times[last] = (users[last] + SIZE) % USERS, times[last] + 5000
    _require_close(
        _scores(run, batch_of(replace(test, users=users, times=times), device=run.device)),
        _scores(run, batch_of(test, device=run.device)),
        "A score changes with the user or the time that it predicts. Only a loss may read those.",
    )


@_check
def repeats_whatever_the_test_cascades(subject: Subject) -> None:
    run, twin = subject.run, subject.fit(planted(other_test_users=True))
    _require(
        twin.metrics["valid"] == run.metrics["valid"]
        and torch.equal(scores_on_test_part(twin, like=run), scores_on_test_part(run)),
        "The same seed and training data gave another model. Take all randomness from PyTorch's generator.",
    )


@_check
def never_returns_the_prefix(subject: Subject) -> None:
    prefix = ["u03", "u01", "u06"]
    table = subject.run.predict(prefix, [9000, 9010, 9030], top=USERS)
    _require(
        len(table) and table.user.is_unique and not set(prefix) & set(table.user),
        "A prediction is empty, repeats a user, or has one of the prefix.",
    )
    _require(
        table.probability.is_monotonic_decreasing and 0 < table.probability.sum() < 1.001,
        "A prediction's probabilities do not fall, or add up to more than 1.",
    )


@_check
def scores_a_long_or_untimed_prefix(subject: Subject) -> None:
    run = subject.run
    block = _scores(run, query_batch(Cascades.of([[5], list(range(3 * MAX_LENGTH))]), run.device))
    _require(
        len(block) == 2 and not block.isnan().any() and block.max(1).values.isfinite().all(),
        "Scores are not finite after a prefix that is long, or whose times are NaN.",
    )


@_check
def takes_unknown_users(subject: Subject) -> None:
    prefixes = [["u03", "stranger", "u01"], ["stranger"], ["u10", "other"], ["other", "u20"]]
    found = subject.run.predict_many(prefixes, top=3)
    _require(found.groupby("cascade").size().tolist() == [3] * 4, "A prefix with a stranger got no answer.")
    groups = found["user"].str[1:].astype(int) // SIZE
    follows = all((groups[found["cascade"] == key] == group).any() for key, group in (("0", 0), ("2", 1)))
    _require(follows or not subject.learns, "Beside a stranger, a prefix's known users are not followed.")


@_check
def gives_threads_the_serial_answers(subject: Subject) -> None:
    run = subject.run

    def answer(k: int) -> pd.DataFrame:
        return run.predict([f"u{k:02}", f"u{k + 1:02}"], memory="evaluation" if k % 2 else "all")

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(answer, range(24)))
    _require(
        all(found.equals(answer(k)) for k, found in enumerate(together)),
        "The same prefix got two answers. Scoring must use no randomness, and change nothing.",
    )


@_check
def takes_long_cascades_and_newcomers(subject: Subject) -> None:
    test = subject.fit(long_and_growing(), {"train.epochs": 1}).metrics["test"]["users"]
    _require(
        test["targets"] > 100 and 0 < test["newcomers"] < 0.5 and test["hits@100"] > 0,
        f"With cascades beyond its window and with newcomers, the test figures are {test}.",
    )


@_check
def saves_and_loads(subject: Subject) -> None:
    run = subject.run
    with TemporaryDirectory() as folder:
        replace(run).save(folder)
        _require(
            torch.equal(scores_on_test_part(load(folder, str(run.device))), scores_on_test_part(run)),
            "A saved run scores differently when it is loaded. Keep what is learned or drawn in parameters "
            "or buffers.",
        )


@_check
def resumes(subject: Subject) -> None:
    run, train_epoch = subject.run, Trainer.train_epoch
    stop_at = min(run.history[-1]["epoch"] - 1, 2)

    class Interrupted(BaseException):
        pass

    def interrupted(trainer: Trainer) -> float:
        if trainer.epoch == stop_at:
            raise Interrupted
        return train_epoch(trainer)

    with TemporaryDirectory() as folder:
        with patch.object(Trainer, "train_epoch", interrupted), suppress(Interrupted):
            subject.fit(planted(), out=folder)
            raise AssertionError("With the same seed, training ended sooner.")
        resumed = subject.fit(planted(), out=folder, resume=True)
    _require(
        [record["loss"] for record in resumed.history] == [record["loss"] for record in run.history]
        and torch.equal(scores_on_test_part(resumed), scores_on_test_part(run)),
        "An interrupted run ends differently when it is resumed. Keep counters and state in buffers.",
    )


@_check
def works_without_a_graph(subject: Subject) -> None:
    _works_or_refuses(subject, planted(graph=False), "graph")


@_check
def works_without_times(subject: Subject) -> None:
    _works_or_refuses(subject, planted(timed=False), "times")


def _works_or_refuses(subject: Subject, data: Dataset, missing: str) -> None:
    if missing in subject.needs:
        with suppress(DataError):
            subject.fit(data)
            raise AssertionError(f"It needs the {missing}, so it should raise a DataError without.")
        return
    run = subject.fit(data)
    subject.require_learned(run, 0.3)
    _require(len(run.predict(["u10", "u11"], top=3)) == 3, f"It predicts nobody without the {missing}.")


@_check
def trains_with_the_approximations_for_large_data(subject: Subject) -> None:
    subject.require_learned(subject.fit(planted(), {"train.negatives": 48, "train.graph_every": 2}), 0.3)


@_check
def trains_under_the_time_split(subject: Subject) -> None:
    subject.require_learned(subject.fit(planted(split="time")), 0.3)
