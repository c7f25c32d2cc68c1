"""DMHANT+ gives its network what validation shows that it earns."""

import numpy as np
import pytest
import small
import torch

import dmhant
from dmhant.models.mixture import fitted_mixture


def random_log():
    rng = np.random.default_rng(0)
    return [[f"u{user}" for user in rng.permutation(100)[:6]] for _ in range(400)]


def test_the_mixture_finds_the_weights_that_drew_the_targets():
    generator, truth = torch.Generator().manual_seed(0), torch.tensor([0.7, 0.4, 0.0])
    terms = torch.randn(5000, 20, 3, generator=generator)
    drawn = torch.multinomial((terms @ truth).softmax(1), 1, generator=generator)
    terms = terms.take_along_dim((torch.arange(20) + drawn)[..., None] % 20, 1)
    whole, part = (fitted_mixture(terms[..., :k], torch.zeros(5000, 20)) for k in (3, 1))
    np.testing.assert_allclose(whole.weights, truth, atol=0.04)
    assert part.surprise - whole.surprise == pytest.approx(0.4**2 / 2, abs=0.025)


def test_a_network_that_adds_nothing_stops_soon_and_is_left_out(monkeypatch):
    run = dmhant.fit(data=random_log(), model={"least_gain": 0.02}, verbose=False)
    assert sum(record["stage"] == "network" for record in run.history) == 1 + run.config.train.patience
    assert not run.model.mixture[1:].any()
    monkeypatch.setattr(run.model.network, "encode_rows", None)
    assert len(run.predict(["u1"])) == 10


def test_a_network_that_knows_what_the_scorer_does_not_is_kept():
    chains = [[f"u{(start + 7 * step) % 50}" for step in range(4)] for start in range(50)] * 12
    blind = {"scorer": {"without": ["shared", "order", "activity"], "epochs": 1}}
    run = dmhant.fit(data=dmhant.load_dataset(chains, copies="keep"), model=blind, verbose=False)
    assert max(record.get("gain", 0) for record in run.history) > 1
    assert run.metrics["test"]["users"]["map@10"] > 0.9


def test_graph_layers_are_built_only_for_a_graph():
    assert small.fit(model="dmhant-plus").model.network.settings.gcn
    assert not small.fit("data.edges=none", model="dmhant-plus").model.network.settings.gcn


def test_the_network_may_know_only_the_most_active_users(tmp_path):
    run = small.fit("model.network_users=40", "model.least_gain=0", model="dmhant-plus", out=tmp_path / "run")
    model, events = run.model, np.bincount(run.data.splits.train.users, minlength=run.data.context.n_users)
    kept = model.network_numbers[:-1] >= 0
    assert len(model.network.embedding) == kept.sum() == 40 and events[kept].min() >= events[~kept].max()

    users = torch.arange(len(kept))[None]
    terms = model.terms(torch.ones_like(model.network.output.weight[:1]), users, torch.zeros(users.shape))[0]
    torch.testing.assert_close(terms[kept, 1], model.network.output.weight.sum(1))
    assert not terms[~kept, 1].any()

    prefix = run.data.dataset.user_ids[[kept.argmax(), kept.argmin()]].tolist()
    assert (
        dmhant.load(tmp_path / "run").predict(prefix, explain=True).equals(run.predict(prefix, explain=True))
    )


def test_the_most_active_users_may_never_meet():
    log = [[f"author{n % 5}", f"u{n}"] for n in range(200)]
    run = dmhant.fit(data=log, model={"network_users": 5}, verbose=False)
    assert {record["stage"] for record in run.history} == {"evidence"}
