"""Each comparison method's defining parts, against small cases worked by hand or written out plainly."""

import math

import numpy as np
import pytest
import torch
from scipy import integrate, sparse
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.testing import assert_close

from dmhant import DataError, nn, ops
from dmhant.data.batches import batch_of, query_batch
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.models import spec_of
from dmhant.models.baselines import ce_gcn, common, deep_diffuse, dyhgcn, embedded_ic, h_diffu, inf_vae
from dmhant.models.registry import build
from dmhant.nn import output
from dmhant.ops.recurrent import gru
from dmhant.ops.walks import deepwalk

# 0 follows 1 and 2, and 2 follows 3; users 4 and 5 have no friends.
EDGES = np.array([[0, 0, 2], [1, 2, 3]])
TRAIN = Cascades.of([[0, 1, 2], [0, 2], [3, 2, 4]], [[0, 1, 3], [4, 6], [7, 8, 10]])
CONTEXT = Context(6, EDGES, TRAIN, "absolute", max_length=8)
FRIENDS = torch.tensor(CONTEXT.friends.toarray())


def model_of(name, context=CONTEXT, spread=0.0, **settings):
    model = build(spec_of(name).settings(name=name, **settings), context).eval()
    for weight in model.parameters() if spread else ():
        torch.nn.init.normal_(weight, std=spread)
    return model


def prefix(*users, times=None):
    return query_batch(Cascades.of([users], times and [times]))


def scores(model, batch):
    return torch.cat(list(model.scores(batch)))


def test_prefix_sums_start_again_in_each_cascade():
    batch, x = query_batch(Cascades.of([[0, 1], [2, 3, 4]])), torch.tensor([[1e6], [2], [0.001], [4], [5]])
    assert_close(common.prefix_sums(batch, x)[:, 0], torch.tensor([1e6, 1e6 + 2, 0.001, 4.001, 9.001]))
    assert_close(common.earlier(batch, x)[:, 0], torch.tensor([0, 1e6, 0, 0.001, 4]))


def test_hazards_carry_over_between_blocks(monkeypatch):
    monkeypatch.setattr(output, "BLOCK", 1)  # Blocks of 32 rows
    batch = batch_of(Cascades.of([range(71), range(3)]))
    sums = common.total_hazards(batch, lambda at: torch.ones(at.stop - at.start, 1), 1)
    assert torch.cat(list(sums))[:, 0].tolist() == [*range(1, 71), 1, 2]


def test_gc2_is_two_linear_convolutions_on_each_graph():
    graphs = [CONTEXT.follows, 2 * CONTEXT.friends]
    gc, expected = common.GC2(graphs, 4, 0.5).eval(), []
    for graph in graphs:
        looped = torch.tensor(graph.toarray()) + torch.eye(6)
        scaled = looped / (looped.sum(1)[:, None] * looped.sum(1)).sqrt()
        expected.append(gc.second(scaled @ gc.first(scaled @ gc.embedding)))
    rows = np.array([8, 0, 2, 0, 11])
    assert_close(gc(gc.spread(), rows), torch.cat(expected)[rows])


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("width", [3, 40])
def test_gru_agrees_with_pytorch_in_states_and_gradients(backend, width):
    cell, x = torch.nn.GRUCell(5, width), torch.randn(4, 5, requires_grad=True)
    sequences, expected = [[2], [0, 1, 0, 3], [3, 2]], []
    for sequence in sequences:
        for step, row in enumerate(sequence):
            expected.append(cell(x[row], expected[-1] if step else None))
    with ops.use(backend):
        states = gru(cell, x, np.concatenate(sequences), np.array([0, 1, 5, 7]))
    results = [
        (out, *torch.autograd.grad(out.sin().sum(), [x, *cell.parameters()]))
        for out in (states, torch.stack(expected))
    ]
    assert_close(*results, atol=1e-5, rtol=1e-4)


def test_cascade_rnn_is_the_write_ups_dense_recurrence_and_loss():
    model, users = model_of("cascade-rnn", spread=0.3, width=4, penalty=0.1), [2, 0, 5, 1]
    hidden, active, surprise = torch.zeros(4), torch.zeros(6), 0
    for user, target in zip(users, users[1:], strict=False):
        active = active + torch.eye(6)[user]
        hidden = (model.recurrent.T @ hidden + model.exposure.T @ FRIENDS @ active).tanh()
        logits = model.output.weight @ hidden + model.output.bias[:, 0]
        surprise += logits[active == 0].logsumexp(0) - logits[target]
    weights = model.recurrent, model.exposure, model.output.weight, model.output.bias
    penalty = 0.05 * sum((weight**2).sum() for weight in weights)
    assert_close(model.loss(batch_of(Cascades.of([users]))), surprise / 3 + penalty)


def test_cascade_rnn_starts_small_and_without_a_bias():
    model = model_of("cascade-rnn")
    assert not model.output.bias.any() and 0.015 < model.exposure.abs().max() <= 0.02


def test_topo_lstm_forgets_friends_and_others_apart():
    model, cascades = model_of("topo-lstm", spread=0.5, width=3), [[4, 1], [1, 3, 5, 0, 2]]
    expected = []
    for users in cascades:
        states = []
        for user in users:
            groups = [
                [s for u, s in zip(users, states, strict=False) if FRIENDS[u, user] == f] for f in (1, 0)
            ]
            (hp, cp), (hq, cq) = (torch.stack(g).mean(0) if g else torch.zeros(2, 3) for g in groups)
            parts = model.inputs(model.embedding[user]) + torch.cat([hp, hq]) @ model.recurrent
            gate_in, forget_p, forget_q, gate_out = parts[:12].sigmoid().chunk(4)
            cell = gate_in * parts[12:].tanh() + forget_p * cp + forget_q * cq
            states.append(torch.stack([gate_out * cell.tanh(), cell]))
            expected.append(torch.stack(states)[:, 0].mean(0))
    actual, expected = model.encode(query_batch(Cascades.of(cascades))), torch.stack(expected)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(out.sin().sum(), model.embedding) for out in (actual, expected)))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        # 0 is in two cascades, before 1 in one and before 2 in both; 2 is in three, before 4 in one.
        ({}, [[0, 1 / 2, 1, 0, 0, 0], [0, 1 / 2, 1, 0, 1 / 3, 0]]),
        ({"pairs": "friends"}, [[0, 1 / 2, 1, 0, 0, 0], [0, 1 / 2, 1, 0, 0, 0]]),
        ({"smoothing": 2}, [[0, 1 / 4, 1 / 2, 0, 0, 0], [0, 1 / 4, 1 / 2, 0, 1 / 5, 0]]),
    ],
)
def test_ic_sb_counts(settings, expected):
    model = model_of("ic-sb", **{"pairs": "cascades", "smoothing": 0} | settings)
    assert_close(scores(model, batch_of(Cascades.of([[0, 2, 5]]))), torch.tensor(expected))


def test_ic_sb_combines_senders_as_independent_chances():
    model = model_of("ic-sb", pairs="cascades", smoothing=1)
    assert scores(model, prefix(2, 3))[0, 4] == pytest.approx(1 - (1 - 1 / 4) * (1 - 1 / 2))
    with pytest.raises(DataError, match="model.pairs=friends"):
        model_of("ic-sb", Context(6, EDGES[:, :0], TRAIN), pairs="friends")


def test_embedded_ic_ranks_by_distance_and_takes_em_steps(monkeypatch):
    model = model_of("embedded-ic", spread=0.5, width=3, outsiders=100)
    z, w = model.sender[:, None], model.receiver[None]
    p = (-z[..., 0] - w[..., 0] - ((z - w)[..., 1:] ** 2).sum(2)).sigmoid()
    assert_close(1 - (-scores(model, prefix(3, 1))[0].exp()).exp(), 1 - (1 - p[3]) * (1 - p[1]))

    step = -(1 - p[[3, 1]][:, [0, 2, 5]]).log().sum()  # Those who stayed out of the cascade 3, 1, 4
    for senders, joiner in ([3], 1), ([3, 1], 4):
        chance = p[senders, joiner]
        blame = (chance / (1 - (1 - chance).prod())).detach()
        step -= (blame * chance.log() + (1 - blame) * (1 - chance).log()).sum()
    monkeypatch.setattr(embedded_ic, "DRAWS", 6)
    monkeypatch.setattr(torch, "randint", lambda *_, **__: torch.arange(6))
    losses = model.loss(batch_of(Cascades.of([[3, 1, 4]]))), step / 2
    assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses))


def test_deepwalk_puts_friends_together_and_the_friendless_at_zero():
    clique = 1 - np.eye(6)
    vectors = deepwalk(
        sparse.csr_array(sparse.block_diag([sparse.coo_array(clique), clique, [[0]]]).toarray()), 8, seed=1
    )
    assert not vectors[12].any()
    distances = np.linalg.norm(vectors[:6, None] - vectors[:12], axis=2)
    assert distances[:, :6].max() < distances[:, 6:].min() / 2


def test_deep_walk_reads_the_mean_of_frozen_vectors():
    model = model_of("deep-walk", width=4)
    model.begin_epoch(1)
    vectors = model.vectors.clone()
    model.begin_epoch(2)
    assert vectors[0].any() and dict(model.named_parameters()).keys() == {"output.weight", "output.bias"}
    assert_close(model.encode(prefix(0, 5, 3))[2], (vectors[0] + vectors[3]) / 3)


def test_deep_cas_walks_forward_and_prefers_friends():
    walks = model_of("deep-cas", walks=601).walks(prefix(0, 4, 1, 5))[0]
    assert sorted(walks[:4, 0]) == [0, 1, 2, 3]  # Only the first round has the newest user.
    assert np.bincount(walks[4:, 0]).tolist() == [199] * 3
    for walk in walks:
        assert (np.diff(walk[walk >= 0]) > 0).all() and walk.max() == 3
    # From user 0 the friend, 1, weighs 1.01 against 0.02; from user 4 both later users weigh the same.
    assert (walks[walks[:, 0] == 0, 1] == 2).mean() > 0.94
    assert (walks[walks[:, 0] == 1, 1] == 2).mean() == pytest.approx(0.5, abs=0.12)


def test_deep_cas_pools_both_directions_by_walk_and_place():
    model = model_of("deep-cas", spread=0.5, width=3, walks=12, embedding_rate=1)
    batch, expected = prefix(0, 4, 1, 5), torch.zeros(2, 3)
    q = model.decay.sigmoid() ** ((1 + math.log(4)) / math.log(2))
    for k, walk in enumerate(model.walks(batch)[0]):
        steps = list(enumerate(batch.users[walk[walk >= 0]]))
        for half, order in enumerate([steps, steps[::-1]]):
            hidden = None
            for place, user in order:
                hidden = model.cells[half](model.change[user], hidden)
                expected[half] += q * (1 - q) ** (k // 10) * model.places.softmax(0)[place] * hidden
    assert_close(model.encode_rows(batch)[0], expected.flatten())


def test_deep_diffuse_has_a_density_of_waits():
    level, slope = torch.tensor(-0.5), torch.tensor(0.7)
    mass = integrate.quad(
        lambda wait: deep_diffuse.log_density(level, slope, torch.tensor(wait)).exp(), 0, 20
    )
    assert mass[0] == pytest.approx(1, abs=1e-4)


def test_deep_diffuse_reads_the_wait_before_an_event_and_fits_the_one_after():
    timed, untimed = (model_of("deep-diffuse", width=4, time_weight=weight) for weight in (1, 0))
    untimed.load_state_dict(timed.state_dict())
    batch = batch_of(Cascades.of([[0, 1, 2]], [[10, 16, 50]]))
    assert timed.waits(batch)[1] == pytest.approx(math.log(1 + 6 / 2))  # Training waits are 1, 2, 2, 1, 2.
    density = deep_diffuse.log_density(
        timed.level(timed.encode(batch)[0]), timed.log_slope.exp(), math.log(4)
    )
    assert_close(untimed.loss(batch) - timed.loss(batch), density[0])


def test_ndm_convolves_the_last_three_active_vectors_and_the_root():
    model = model_of("ndm", width=4, heads=1, head_width=2, root=True)
    x, active = model.embedding[[3, 1, 4, 0]], []
    queries, keys, values = model.qkv(x).chunk(3, 1)
    for i in range(4):
        attention = (keys[: i + 1] @ queries[i] / 2**0.5).softmax(0)
        active.append(model.norm(x[i] + model.merge(attention @ values[: i + 1])))
    hidden = model.encode(prefix(3, 1, 4, 0))
    assert_close(hidden[1], torch.cat([active[1], active[0], torch.zeros(4), x[0]]))
    assert_close(hidden[3], torch.cat([active[3], active[2], active[1], x[0]]))


def test_forest_scores_with_the_mean_of_what_it_samples():
    near, x = model_of("forest", width=4).surroundings, torch.eye(6)
    expected = torch.tensor([0.3, 0, 0.1 + 0.3, 0.3, 0, 0])  # User 2, and nine draws from 0, 2 and 3
    assert_close(near.around(x, torch.tensor([2]), 10)[0], expected)
    assert_close(near.train().around(x, torch.full((3000,), 2), 10).mean(0), expected, atol=0.01, rtol=0)


def test_forest_simulates_from_its_own_distribution():
    model = model_of("forest", Context(9, EDGES, TRAIN, max_length=8), spread=0.7, width=4, size_weight=1)
    start = [0, 1, 2, 3, 4]
    simulated = model.simulate(Cascades.of([start] * 3000))
    assert all(len(set(simulated[m])) == len(simulated[m]) <= 8 for m in range(3000))
    sixth = [simulated[m][5] if len(simulated[m]) > 5 else 9 for m in range(3000)]
    chances = model.output(model.encode(prefix(*start)))[-1, 5:].softmax(0).detach()
    assert np.bincount(sixth, minlength=10)[5:] / 3000 == pytest.approx(chances.numpy(), abs=0.03)


def test_forest_discourages_a_simulation_by_its_error_in_size():
    model = model_of("forest", Context(9, EDGES, TRAIN, max_length=8), width=4, size_weight=1, size_from=2)
    simulated = Cascades.of([[0, 1, 2, 3, 4, 7]])
    simulated.first[:] = 5
    logits = model.output(model.encode(prefix(*simulated[0])))
    log_chance = (
        logits[4, 5:].log_softmax(0)[2] + logits[5, [5, 6, 8, 9]].log_softmax(0)[3]
    )  # 7, then the end
    assert model.size_loss(simulated, np.array([6])) == 0
    assert_close(model.size_loss(simulated, np.array([8])), math.log(6 / 8) ** 2 * log_chance)

    batch, losses = batch_of(Cascades.of([range(8)] * 4)), []
    model.simulate = lambda starts: simulated.take(np.zeros(len(starts), int))
    for epoch in (1, 2):
        model.begin_epoch(epoch)
        model.surroundings.vectors.zero_()
        losses.append(model.loss(batch))
    assert_close(losses[1] - losses[0], 2 * math.log(6 / 8) ** 2 * log_chance / 28)


def test_inf_vae_attends_by_sender_and_trains_on_all_later_users():
    model = model_of("inf-vae", spread=0.5, width=4)
    batch, attention = batch_of(Cascades.of([[1, 0], [3, 1, 4]])), model.attention
    x = attention.temporal[[3, 1]] + attention.positions.weight[:2]
    weights = (attention.sender[[3, 1]] * attention.form(x)).sum(1).tanh().softmax(0)
    assert_close(model.encode(batch)[2], weights @ x)
    later = torch.tensor([[1.0, 0, 0, 0, 0, 0], [0, 1, 0, 0, 1, 0], [0, 0, 0, 0, 1, 0]])
    expected = binary_cross_entropy_with_logits(scores(model, batch), later, reduction="sum") / 3
    assert_close(model.set_loss(batch), expected)


def test_inf_vaes_sampled_social_loss_is_the_one_over_all_pairs():
    vae, mean, log_variance = inf_vae.GraphVAE(CONTEXT, 2), torch.randn(6, 2), torch.full((6, 2), -30.0)
    weights = 1 + 99 * FRIENDS
    errors = binary_cross_entropy_with_logits(mean @ mean.T, FRIENDS, weights, reduction="sum")
    bound = (errors + (mean**2 + 30 - 1).sum() / 2) / weights.sum()
    assert_close(
        vae.loss(mean, log_variance), bound + 5e-5 * common.squares(vae.parameters()), atol=0, rtol=0.03
    )


def test_inf_vae_updates_its_autoencoder_once_an_epoch_and_ties_senders_in_every_step():
    model, batch = model_of("inf-vae", width=4, pretraining=0, tie=3).train(), batch_of(TRAIN)
    for first in (True, False):
        model.zero_grad()
        model.loss(batch).backward()
        assert (model.social.first.grad is not None) == first
        # User 5 is in no cascade, so only the tie moves them.
        assert_close(model.attention.sender.grad[5], 3 * (model.attention.sender[5] - model.mean[5]) / 6)


def test_dyhgcn_snapshots_grow_by_earlier_reposts():
    graphs = dyhgcn.snapshots(CONTEXT, nn.TimeSlices(TRAIN, 2))  # The first slice ends at time 4.
    reposts = [set(zip(*(graph - CONTEXT.follows).nonzero(), strict=True)) for graph in graphs]
    assert reposts == [set(), {(1, 0), (2, 1)}, {(1, 0), (2, 1), (2, 0), (2, 3), (4, 2)}]


@pytest.mark.parametrize("soft", [False, True])
def test_dyhgcn_reads_no_snapshot_after_an_event(soft):
    model = model_of("dyhgcn", spread=0.5, width=4, slices=2, soft=soft)
    states = model.gc(model.gc.spread(), np.arange(18)).view(3, 6, 4)
    weights = (states[:2, 2] @ model.moments[1] / 2).softmax(0) if soft else torch.tensor([0.0, 1])
    assert_close(model.read(prefix(1, 2, times=[4, 5])), torch.stack([states[0, 1], weights @ states[:2, 2]]))


def test_ce_gcn_graph():
    assert ce_gcn.enhanced_graph(CONTEXT).toarray()[:6].tolist() == [
        # From users: successors, and those followed who came later. Then from the three cascades.
        [0, 2, 2, 0, 0, 0, 1, 1, 0],
        [0, 0, 1, 0, 0, 0, 1, 0, 0],
        [0, 0, 0, 0, 1, 0, 1, 1, 1],  # 2 follows 3, who never came after them.
        [0, 0, 1, 0, 0, 0, 0, 0, 1],
        [0, 0, 0, 0, 0, 0, 0, 0, 1],
        [0, 0, 0, 0, 0, 0, 0, 0, 0],
    ]


def test_ce_gcn_attends_to_strictly_earlier_users():
    model, x = model_of("ce-gcn", spread=0.5, width=4), torch.randn(4, 4)
    queries, keys = model.match(x).tanh().chunk(2, 1)
    third = (keys[:2] @ queries[2] / 2).softmax(0) @ x[:2]
    context = model.attend_earlier(query_batch(Cascades.of([[0, 1, 2], [3]])), x)
    assert_close(context, torch.stack([torch.zeros(4), x[0], third, torch.zeros(4)]))


def test_h_diffu_lifts_onto_the_sheet():
    point = h_diffu.lift(torch.tensor([3.0, 4.0]), torch.tensor(4.0))
    assert_close(point, 2 * torch.tensor([math.cosh(2.5), 0.6 * math.sinh(2.5), 0.8 * math.sinh(2.5)]))
    far = h_diffu.lift(torch.tensor([[1e6, 0.0], [0, 0]]), torch.tensor(1.0))
    assert_close((h_diffu.dual(far) * far).sum(1), -torch.ones(2), atol=1e-3, rtol=0)


def test_h_diffu_ranks_by_distance_from_the_centroid():
    model, batch = model_of("h-diffu", spread=0.3, width=3), prefix(3, 1, 4)
    centroid, receivers = model.centroids(batch)[0], h_diffu.lift(model.receiver, model.k())
    assert_close(h_diffu.dual(centroid) @ centroid, -model.k())
    apart = centroid - receivers
    assert_close(scores(model, batch)[0], model.bias[:, 0] - (h_diffu.dual(apart) * apart).sum(1))


def test_h_diffus_social_loss_moves_its_own_curvature_towards_friends():
    model = model_of("h-diffu", width=6)
    model.attention.sender.data = torch.eye(6)
    losses = []
    for nearness in (FRIENDS, 1 - FRIENDS):
        model.receiver.data = nearness / nearness.norm(dim=1, keepdim=True).clamp(min=1)
        losses.append(model.social_loss())
    slopes = torch.autograd.grad(losses[1], model.curvatures)[0]
    assert losses[0] < losses[1] / 2 and slopes[0] == 0 and slopes[1] != 0


def test_ms_hgat_updates_members_from_their_cascades_means():
    model = model_of("ms-hgat", spread=0.5, width=4, slices=2)
    states, exchange = model.states()[0], model.memory.exchange
    assert_close(states[:6].mean(0), model.norm.bias)
    # The first slice holds the cascade 0, 1, 2 and the root of the next, 0.
    first, second = exchange.to_node(exchange.to_edge(torch.stack([states[:3].mean(0), states[0]])).relu())
    heard = torch.stack([(first + second) / 2, first, first]).relu()
    heard = (heard - heard.mean(0)) / (heard.var(0, correction=0) + 1e-5).sqrt()
    expected = model.memory.gate(heard * exchange.norm.weight + exchange.norm.bias, states[:3])
    after = states[model.hypergraph.versions[1]]
    assert_close(after, torch.cat([expected, states[3:6]]), atol=1e-3, rtol=1e-3)


def test_ms_hgat_reads_the_memory_from_before_an_events_slice():
    model = model_of("ms-hgat", spread=0.5, width=4, slices=2)
    early, same_slice, later = (model.encode(prefix(1, times=[time])) for time in (0, 4, 5))
    assert torch.equal(early, same_slice) and not torch.allclose(early, later)
