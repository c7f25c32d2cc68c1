"""What every registered model must do. A model that joins the table is tested without a change here."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import dmhant
from dmhant.models import MODELS, spec_of
from dmhant.testing import CHECKS, Subject, planted
from dmhant.testing.contract import scores_on_test_part
from dmhant.training.settings import TrainSettings

BLIND = {"popularity", "recency"}  # They do not read the prefix.
NEED_A_GRAPH = {"cascade-rnn", "deep-walk"}
COUNTING = {"popularity", "recency", "cascade-knn", "ic-sb"}
PUBLIC = {
    "dmhant", "dmhant-plus", "evidence", "cascade-rnn", "popularity", "cascade-knn", "deep-diffuse", "ndm",
    "forest", "inf-vae", "dyhgcn", "ce-gcn", "h-diffu", "ms-hgat", "topo-lstm", "deep-cas", "deep-walk",
    "embedded-ic", "ic-sb", "recency", "sasrec", "disen-idp", "rot-diff", "minds", "goden", "pmrca",
    "sieve",
}  # fmt: skip
# Each model takes those that it has. `size_from` brings FOREST's second loss into so short a run.
SMALL = {
    "width": 16, "heads": 2, "slices": 3, "dropout": 0.1, "spread": 0.3, "penalty": 1e-5, "pretraining": 3,
    "walks": 10, "size_from": 4,
}  # fmt: skip
OWN_PACE = {
    "deep-diffuse": {"epochs": 16, "learning_rate": 0.01, "width": 64},
    "ce-gcn": {"epochs": 12, "learning_rate": 0.01},
    "topo-lstm": {"epochs": 10},
    "minds": {"epochs": 9},
    "sieve": {"epochs": 10},
    "goden": {"epochs": 8},
    "dyhgcn": {"head_width": 8},
    "ndm": {"epochs": 10, "weight_decay": 2, "dropout": 0.3},
}

every_model = pytest.mark.parametrize("name", list(MODELS))


@cache
def subject(name):
    wanted, settings = SMALL | OWN_PACE.get(name, {}), spec_of(name).settings
    overrides = {
        f"model.{key}": value
        for key, value in wanted.items()
        if key in settings.model_fields or settings.full_key(f"model.{key}").startswith("model.network")
    }
    overrides |= {f"train.{key}": value for key, value in wanted.items() if key in TrainSettings.model_fields}
    return Subject(name, overrides, learns=name not in BLIND, needs=["graph"] * (name in NEED_A_GRAPH))


def test_every_public_name_is_registered():
    assert PUBLIC - set(MODELS) == set()


@every_model
@pytest.mark.parametrize("check", list(CHECKS))
def test_keeps_the_contract(name, check):
    tested = subject(name)
    if check == "takes_long_cascades_and_newcomers" and "model.walks" in tested.overrides:
        tested = replace(tested, overrides=tested.overrides | {"model.walks": 2})
    CHECKS[check](tested)


@pytest.mark.parametrize("name", sorted(BLIND))
@pytest.mark.parametrize("shape", [{}, {"timed": False}, {"split": "time"}])
def test_the_planted_pattern_needs_the_prefix(name, shape):
    assert subject(name).fit(planted(**shape)).metrics["test"]["users"]["hits@10"] < 0.25


def test_other_test_users_change_only_the_test_cascades():
    ours, theirs = (
        subject("popularity").fit(planted(other_test_users=other)).data.splits for other in (0, 1)
    )
    assert np.array_equal(ours.train.users, theirs.train.users)
    assert not np.array_equal(ours.test.users, theirs.test.users)


@every_model
def test_all_but_the_counting_models_score_the_end_symbol(name):
    assert ("published" in subject(name).run.metrics["test"]) == (name not in {*COUNTING, "pretrained"})


@every_model
def test_an_unknown_user_is_named(name, capsys):
    subject(name).run.predict(["u10", "other"])
    assert "does not know the user 'other'" in capsys.readouterr().err


@pytest.mark.parametrize("name", sorted(NEED_A_GRAPH))
def test_a_missing_graph_is_explained(name):
    with pytest.raises(dmhant.DataError, match=f"{name} .* friendship graph.*data.edges"):
        subject(name).fit(planted(graph=False))


@pytest.mark.gpu
@every_model
def test_trains_and_scores_on_cuda(name, tmp_path):
    run = subject(name).fit(planted(), {"device": "cuda"}, out=tmp_path / "run")
    subject(name).require_learned(run, 0.6)
    on_cpu = scores_on_test_part(dmhant.load(tmp_path / "run", "cpu"))
    torch.testing.assert_close(scores_on_test_part(run).cpu(), on_cpu, atol=1e-2, rtol=1e-2)
