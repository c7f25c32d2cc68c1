"""What the author of a model uses: the example, the auxiliary loss and `check_model`."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import dmhant
from dmhant.data.batches import batch_of
from dmhant.models import MODELS, register
from dmhant.testing import CHECKS, check_model, planted


@pytest.fixture
def example(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text("utf-8")
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    yield runpy.run_path(str(tmp_path / "example.py"))["RootAndLast"]
    for name in ("root-and-last", "variant"):
        MODELS.pop(name, None)


def variant(example, **methods):
    register("variant", type("Variant", (example,), methods), MODELS["root-and-last"].settings)
    return "variant"


def test_the_example_keeps_the_contract_and_beats_popularity(example):
    check_model("root-and-last")
    ours, popular = (
        dmhant.fit(data="simulated", model=name, train={"epochs": 5}, verbose=False).metrics["test"]["users"]
        for name in ("root-and-last", "popularity")
    )
    assert ours["hits@10"] > popular["hits@10"] + 0.05


def test_an_auxiliary_loss_shares_the_encoding(example):
    encodings = []

    def encode(self, batch):
        encodings.append(example.encode(self, batch))
        return encodings[-1]

    name = variant(example, encode=encode, auxiliary_loss=lambda self, hidden, batch: hidden.square().mean())
    run = dmhant.fit(planted(), model=name, train={"epochs": 1}, device="cpu", verbose=False)
    batch = batch_of(run.data.splits.train, run.data.context)
    encodings.clear()
    loss = run.model.loss(batch)
    (hidden,) = (encoding[batch.rows] for encoding in encodings)
    torch.testing.assert_close(loss, run.model.output.loss(hidden, batch) + hidden.square().mean())


def shifted(shift):
    return lambda self, batch: self.users(batch.users) + shift(self, batch)


def keeps_a_plain_tensor(self, epoch):
    if epoch == 1:
        self.offset = torch.randn(32)


def draws_from_numpy(self, hidden, batch):
    return hidden.square().mean() * np.random.default_rng().random()


FAULTS = {
    "learns_what_popularity_cannot": {"encode": lambda self, batch: self.users(batch.users) * 0},
    "reads_only_its_own_prefix": {"encode": shifted(lambda self, batch: (len(batch.cascades) == 1) * 1.0)},
    "repeats_whatever_the_test_cascades": {"auxiliary_loss": draws_from_numpy},
    "saves_and_loads": {
        "offset": 0,
        "begin_epoch": keeps_a_plain_tensor,
        "encode": shifted(lambda self, batch: self.offset),
    },
    "works_without_times": {"encode": shifted(lambda self, batch: 0 * batch.times.float()[:, None])},
}
FAULTS["resumes"] = FAULTS["saves_and_loads"]
FAULTS["scores_a_long_or_untimed_prefix"] = FAULTS["works_without_times"]


@pytest.mark.parametrize("check", list(FAULTS))
def test_a_fault_fails_its_check(check, example):
    with pytest.raises(AssertionError, match=f"fails 1 of the checks:\n- {check}: [A-Z]"):
        check_model(variant(example, **FAULTS[check]), skip=set(CHECKS) - {check})


def test_a_model_that_reads_ahead_does_not_get_through_training(example):
    name = variant(example, encode=lambda self, batch: self.users(batch.users).roll(-1, 0))
    with pytest.raises(AssertionError, match="does not train: variant is not causal"):
        check_model(name)


def test_mistaken_arguments_are_named(example):
    with pytest.raises(dmhant.ConfigError, match="Did you mean 'resumes'"):
        check_model("root-and-last", skip="resume")
    with pytest.raises(dmhant.ConfigError, match="takes a model's name"):
        check_model(example)
    with pytest.raises(AssertionError, match="should raise a DataError"):
        check_model("root-and-last", needs="graph", skip=set(CHECKS) - {"works_without_a_graph"})
