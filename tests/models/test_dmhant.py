import copy
from dataclasses import replace

import numpy as np
import pytest
import small
import torch
from plain_dmhant import PlainDMHANT

import dmhant
from dmhant import nn
from dmhant.data.batches import batch_of
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.data.prepared import Prepared
from dmhant.models.dmhant import DMHANT
from dmhant.models.settings import DMHANTSettings
from dmhant.models.starts import spectral_vectors
from dmhant.ops import masks
from dmhant.runs.analysis import analyze

NO_CHANCE = {"drop_rate": 0, "dropout": 0, "branch_dropout": 0}


def prepared(kind="absolute", **settings):
    events, edges = small.events()
    if kind == "untimed roots":
        events.loc[~events["cascade"].duplicated(), "time"] = np.nan
        kind = "absolute"
    if kind == "relative":
        events["time"] -= events.groupby("cascade")["time"].transform("min")
    return Prepared.of(
        dmhant.load_dataset(events, edges=edges, clock=kind, split="random", max_length=20, **settings)
    )


def shaken(context, **settings):
    model = DMHANT(DMHANTSettings(width=16, heads=4, **settings), context)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


@pytest.mark.parametrize(
    ("clock", "published"),
    [("absolute", True), ("untimed roots", False), ("relative", True), ("none", False)],
)
def test_the_plain_model_agrees_in_scores_and_gradients(clock, published):
    pytest.importorskip("dgl")
    data = prepared(clock, published=published, repeat_last=clock == "relative")
    ours = shaken(data.context, **NO_CHANCE)
    plain, cascades = PlainDMHANT(ours), data.splits.train + data.splits.valid
    batch = batch_of(cascades, data.context)
    losses = ours.loss(batch), plain.loss(cascades)
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    for name, weight in ours.named_parameters():
        assert weight.grad.abs().max() > 0, name
        torch.testing.assert_close(weight.grad, plain[name].grad, atol=2e-6, rtol=1e-3)
    logits, targets = plain.eval()(cascades)
    scores = batch.prefixes.mask(torch.cat(list(ours.eval().scores(batch))))
    torch.testing.assert_close(scores, logits[targets >= 0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gcn": False},
        {"hant": False},
        {"attention": False},
        {"fusion": False},
        {"drop": "features"},
        {"hant_layers": 2},
        {"state": "final"},
        {"hant_input": "gcn", "hant_hidden": 0, "slice_bias": False},
    ],
)
def test_every_variant_uses_all_its_weights_and_ignores_later_events(settings):
    data = prepared()
    model, cascades = shaken(data.context, **settings), data.splits.valid
    model.loss(batch_of(data.splits.train)).backward()
    assert all(weight.grad.abs().max() > 0 for weight in model.parameters())
    later = cascades.position >= 3
    changed = replace(cascades, users=np.where(later, 0, cascades.users), times=cascades.times + 1e7 * later)
    before, after = (torch.cat(list(model.eval().scores(batch_of(part)))) for part in (cascades, changed))
    early = batch_of(cascades).position < 3
    torch.testing.assert_close(before[early], after[early])
    assert (before[~early] - after[~early]).abs().amax(1).max() > 0.1


def test_a_training_position_reads_no_state_that_holds_its_own_future():
    data = prepared()
    train = data.context.cascades
    last = train.offsets[1:] - 1
    users = train.users.copy()
    users[last[5]] = min(set(range(100)) - set(train[5]))
    batch = batch_of(train.take(np.array([5])))

    def scores(state, cascades):
        torch.manual_seed(0)
        return shaken(replace(data.context, cascades=cascades), state=state).eval().encode(batch)

    torch.testing.assert_close(scores("before", train), scores("before", replace(train, users=users)))
    assert not torch.allclose(scores("final", train), scores("final", replace(train, users=users)))


@pytest.fixture(scope="module")
def trained():
    return small.fit("train.epochs=10", "train.learning_rate=0.01", test=False)


def test_hypergraph_attention_is_no_mean_and_depends_on_the_root(trained):
    model = trained.model
    part, layer = copy.deepcopy(model.hypergraph.slices[3]), model.hant.layers[0]
    with torch.no_grad():
        x = model.states()[1][part.rows]
        weights = layer.weights(part, x)
        part.roots = part.roots.roll(1)
        with_other_roots = layer.weights(part, x)
    members = torch.bincount(part.to_edges.target)[part.to_edges.target]
    assert (weights * members).std() > 0.1
    assert (with_other_roots / weights).log().std() > 0.05


def test_both_gates_vary(trained):
    for name, table in analyze(trained).items():
        assert np.mean([row["90%"] - row["10%"] for row in table.rows]) > 0.05, name


def test_spectral_vectors_are_alike_for_users_who_share_cascades():
    rng = np.random.default_rng(0)
    groups = [rng.choice(10, 4, replace=False) + 10 * (number % 3) for number in range(90)]
    context = Context(31, np.zeros((2, 0), int), Cascades.of([*groups, [0, 10, 20]]))
    vectors = spectral_vectors(context, 2)
    cosines, together = vectors[:30] @ vectors[:30].T / 2, torch.block_diag(*torch.ones(3, 10, 10)).bool()
    assert cosines[together].min() > 0.9 and cosines[~together].max() < 0
    assert not vectors[30].any()
    assert spectral_vectors(context, 64).shape == (31, 64)


def test_a_users_bias_starts_high_in_the_slices_in_which_they_were_active():
    users = [[0, 1]] * 20 + [[0, 2]] * 20
    cascades = Cascades.of(users, [[2 * number, 2 * number + 1] for number in range(40)])
    model = DMHANT(DMHANTSettings(slices=2), Context(3, np.zeros((2, 0), int), cascades, "absolute"))
    model.begin_epoch(1)
    lift = np.log((20 + 2 * 10.25) / (3 * 10.25)), np.log(2 / 3)
    assert model.output.weight[1:, 64:].flatten().tolist() == pytest.approx([*lift, *lift[::-1]])


def test_every_layer_of_every_step_has_its_own_mask(monkeypatch):
    seeds, data = [], prepared()
    monkeypatch.setitem(
        nn.drop.ops.aggregate.__globals__, "draw_seed", lambda: seeds.append(masks.draw_seed()) or seeds[-1]
    )
    model = shaken(data.context)
    for _ in range(2):
        model.loss(batch_of(data.splits.train))
    assert len(set(seeds)) == 2 * (2 + 2 * 7)


def test_plain_dropout_shares_a_mask_among_a_sources_messages():
    graph, x = nn.Graph(np.ones((50, 1))), torch.ones(1, 64)
    assert len(nn.DropMessage(0.5, "features")(graph, x).unique(dim=0)) == 1
    assert len(nn.DropMessage(0.5)(graph, x).unique(dim=0)) == 50


def test_slices_and_hyperedges_by_hand():
    cascades = Cascades.of([[0, 1, 2], [3, 1]], [[np.nan, 1, 8], [2, 9]])
    hypergraph = nn.SlicedHypergraph(cascades, n_users=5, count=2)
    early, late = hypergraph.slices
    assert (early.users.tolist(), early.n_members, early.users[early.roots].tolist()) == (
        [1, 3, 0],
        2,
        [0, 3],
    )
    assert (late.users.tolist(), late.rows.tolist()) == ([1, 2, 0, 3], [5, 2, 0, 6])
    assert hypergraph.versions.tolist() == [[0, 1, 2, 3, 4], [0, 5, 2, 6, 4], [0, 7, 8, 6, 4]]
    times = torch.tensor([np.nan, 2, 2.5, 10, np.nan], dtype=torch.float64)
    assert hypergraph.time(times, torch.arange(5)).tolist() == [0, 0, 1, 2, 2]


def test_the_neighbour_vote_by_hand():
    from dmhant.models.rules import CascadeNeighbours
    from dmhant.models.settings import NeighbourSettings

    memory = Cascades.of([[0, 1, 2], [1, 3], [0, 1, 4]])
    model = CascadeNeighbours(NeighbourSettings(), Context(5, np.zeros((2, 0), int), memory))
    scores = next(model.scores(batch_of(memory.take(np.array([2])))))[1]
    of_0, of_1 = 0.7 / 2**0.5, 1 / 3**0.5  # Without the cascade itself, user 0 is in one and user 1 in two.
    assert scores[2:].tolist() == pytest.approx([(of_0 + of_1) ** 2 / 3, of_1**2 / 2, 0])
