from inspect import signature

import numpy as np
import pytest
import small
import torch

import dmhant
from dmhant import nn, ops
from dmhant.data.batches import batch_of
from dmhant.data.cascades import Cascades

SMALL = ("model.width=16", "model.heads=2", "train.epochs=1")


@pytest.fixture(scope="module")
def run():
    return small.fit(*SMALL, "data.published=true")


def test_the_weights_are_those_that_the_layer_applies():
    layer, batch = nn.SelfAttention(8, heads=2), batch_of(Cascades.of([[0, 1, 2, 3, 4], [2, 3, 1]]))
    assert signature(layer.weights) == signature(layer.forward)
    x = torch.randn(6, 8)
    qkv = layer.qkv(x).view(6, 3, 2, 4)
    applied = layer.weights(batch, x) @ batch.pad(qkv[:, 2]).transpose(1, 2)
    torch.testing.assert_close(batch.unpad(applied.transpose(1, 2)), ops.causal_attention(qkv, batch))


def test_vectors_have_their_users_ids_and_are_copies(run):
    tables, ids = run.user_vectors(), run.data.dataset.user_ids
    assert list(tables) == ["embedding", "output.weight", "graph_states.0"]
    assert tables["output.weight"].shape == (run.data.context.n_users, 16 + run.model.slice_biases)
    assert np.array_equal(tables["embedding"].loc[ids[7]], run.model.embedding[7].detach())
    tables["embedding"].iloc[7] = 0
    assert run.model.embedding[7].any()


def test_attention_is_over_the_known_users_up_to_each_position(run):
    a, b, c = run.data.dataset.user_ids[[9, 2, 5]]
    table = run.attention([a, "stranger", b, c])
    assert set(zip(table.user, table.source, strict=True)) == {(a, a), (b, a), (b, b), (c, a), (c, b), (c, c)}
    sums = table.groupby(["layer", "head", "position"]).weight.sum()
    assert sums.tolist() == pytest.approx([1] * 12, abs=1e-5)
    assert table.equals(run.attention([a, b, c]))
    with pytest.raises(dmhant.RunError, match="knows none of these users"):
        run.attention(["stranger"])


def test_a_network_of_the_most_active_users_has_their_ids():
    run = small.fit(*SMALL, "model.network_users=40", model="dmhant-plus")
    ids, events = run.data.dataset.user_ids, np.bincount(run.data.splits.train.users)
    table, busiest = run.user_vectors()["embedding"], np.argsort(-events, kind="stable")
    assert set(table.index) == set(ids[busiest[:40]])
    run.model.mixture.fill_(1)  # Validation may have left the network out.
    assert set(run.attention(ids[busiest[[3, 60, 0]]]).user) == set(ids[busiest[[3, 0]]])


def test_a_model_without_either_says_so():
    run = small.fit(model="popularity")
    with pytest.raises(dmhant.RunError, match="popularity has no table"):
        run.user_vectors()
    with pytest.raises(dmhant.RunError, match="popularity has no dmhant.nn.SelfAttention"):
        run.attention(["1"])
