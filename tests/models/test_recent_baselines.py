"""The defining equations of SASRec and the models of 2023 to 2026, against plain statements of them."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import integrate
from torch.nn.functional import cosine_similarity, layer_norm, normalize, silu, softplus
from torch.testing import assert_close

from dmhant import ConfigError, nn, ops
from dmhant.data.batches import batch_of, query_batch
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.experiments.study import plans_of
from dmhant.experiments.tune import space_of
from dmhant.models import spec_of
from dmhant.models.baselines import common, disen_idp, goden, minds, pmrca, rot_diff, sieve
from dmhant.models.baselines.recent_settings import RECENT_BASELINES
from dmhant.models.registry import build
from dmhant.ops.contrast import info_nce
from dmhant.ops.recurrent import lstm
from dmhant.training.config import load_config

NAMES = [spec.name for spec in RECENT_BASELINES]
# 0 follows 1 and 2, and 2 follows 3. User 5 is in no cascade. Of two slices of time, the first ends at 4.
EDGES = np.array([[0, 0, 2], [1, 2, 3]])
TRAIN = Cascades.of([[0, 1, 2], [0, 2], [3, 2, 4]], [[0, 1, 3], [4, 6], [7, 8, 10]])
CONTEXT = Context(6, EDGES, TRAIN, "absolute", max_length=8)
JOINED = torch.tensor([[1.0, 1, 1, 0, 0, 0], [1, 0, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0]])  # (cascades, users)


def model_of(name, context=CONTEXT, **settings):
    """A narrow model in which no weight is zero, one or equal to another."""
    model = build(spec_of(name).settings(name=name, **{"width": 4} | settings), context).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return model


def prefix(*users, times=None):
    return query_batch(Cascades.of([users], times and [times]))


def scores(model, batch):
    return torch.cat(list(model.scores(batch)))


def attention(queries, keys, values):
    return torch.stack(
        [(keys[: i + 1] @ q / len(q) ** 0.5).softmax(0) @ values[: i + 1] for i, q in enumerate(queries)]
    )


def projected(layer, asking, x):
    """One head of attention, with the three matrices of `layer`."""
    q, k, v = layer.weight.chunk(3)
    return attention(asking @ q.T, x @ k.T, x @ v.T)


def means(matrix):
    return matrix / matrix.sum(1, keepdim=True).clamp(min=1)


def symmetric(matrix):
    scale = matrix.sum(1).clamp(min=1).rsqrt()
    return scale[:, None] * matrix * scale


def bipartite(joined):
    matrix = torch.zeros(9, 9)
    matrix[6:, :6], matrix[:6, 6:] = joined, joined.T
    return matrix


def mixed(layer, *channels):
    weights = torch.cat([layer.query(layer.transform(x)) for x in channels], 1).softmax(1)
    return sum(weights[:, [c]] * x for c, x in enumerate(channels))


def gated(layer, x):
    return x * (x @ layer.weight.T + layer.bias).sigmoid()


def contrasts(x, y, temperature):
    """(n, m): −log softmax over y of the cosines."""
    return -(cosine_similarity(x[:, None], y[None], dim=2) / temperature).log_softmax(1)


def assert_same_with_gradients(actual, expected, inputs):
    results = [(out, *torch.autograd.grad(out.sin().sum(), inputs)) for out in (actual, expected)]
    assert_close(*results, atol=1e-4, rtol=1e-4)


def test_lstm_runs_each_sequence_alone():
    layer, lengths = torch.nn.LSTM(3, 5), [3, 1, 7, 4, 2, 5]
    x = torch.randn(sum(lengths), 3, requires_grad=True)
    expected = torch.cat([layer(part)[0] for part in x.split(lengths)])
    assert_same_with_gradients(lstm(layer, x, np.cumsum([0, *lengths])), expected, [x, *layer.parameters()])


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_info_nce(backend):
    x, y = (torch.randn(n, 4, requires_grad=True) for n in (3, 5))
    with ops.use(backend):
        actual = info_nce(x, y, torch.tensor([4, 0, 4]), 0.2)
    assert_same_with_gradients(actual, contrasts(x, y, 0.2)[range(3), [4, 0, 4]].mean(), [x, y])


def test_sinusoids():
    expected = [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)]
    assert_close(common.sinusoids(torch.tensor([0, 3]), 4), torch.tensor([[0, 1, 0, 1], expected]))


@pytest.mark.parametrize("negatives", [0, 3])
def test_an_output_with_given_weights_is_one_with_its_own(negatives):
    own, tied = (nn.Output(width, CONTEXT.class_counts) for width in (4, 0))
    batch, hidden, losses = batch_of(TRAIN), torch.randn(5, 4), []
    tied.sparse = True
    for output, weight in (own, None), (tied, own.weight * 1):
        output.negatives = negatives
        torch.manual_seed(1)
        losses.append(output.loss(hidden, batch, weight))
    assert_same_with_gradients(*losses, own.weight)


@pytest.mark.parametrize(
    ("name", "term"),
    [(name, key) for name in NAMES for key in spec_of(name).settings.model_fields if key.endswith("_weight")
     if key != "unreliable_weight"],
)  # fmt: skip
def test_each_loss_term_moves_the_embeddings(name, term):
    slopes = []
    for change in {}, {term: 0}:
        torch.manual_seed(0)
        model = model_of(name, **change | ({"pretraining": 0} if name == "rot-diff" else {})).train()
        model.begin_epoch(1)
        slopes.append(torch.autograd.grad(model.loss(batch_of(TRAIN)), model.embedding)[0])
    # Directions, as λ of MINDS also scales the next user's loss.
    assert (slopes[0] / slopes[0].norm() - slopes[1] / slopes[1].norm()).norm() > 1e-5


@pytest.mark.parametrize("name", NAMES)
def test_every_weight_has_a_gradient(name):
    torch.manual_seed(1)
    model = build(spec_of(name).settings(name=name, width=16), CONTEXT).train()
    model.begin_epoch(1)
    model.loss(batch_of(TRAIN)).backward()
    assert [key for key, w in model.named_parameters() if w.grad is None or not w.grad.any()] == []


def test_sasrec_stacks_attention_and_scores_with_its_input_table():
    model, users = model_of("sasrec", heads=1), [3, 1, 4]
    table = model.output.weight
    x = 2 * table[users] + model.positions.weight[:3]
    for block in model.blocks:
        x = block.norms[1](block.norms[0](x) + projected(block.qkv, block.norms[0](x), x))
        x = x + block.feed[3](block.feed[0](x).relu())
    assert_close(scores(model, prefix(*users))[0], table @ model.norm(x[2]) + model.output.bias[:, 0])


def test_sasrecs_binary_loss_sets_a_target_against_a_non_member():
    model, batch = model_of("sasrec", loss="binary"), batch_of(Cascades.of([[3, 1, 4], [0, 2]]))
    logits = scores(model, batch)
    expected = softplus(-logits[range(3), [1, 4, 2]]).sum() + softplus(logits[1, 0]) + softplus(logits[2, 3])
    assert_close(model.binary_loss(batch, torch.tensor([4, 0, 3])), expected / 3)  # 4 joins later.
    torch.manual_seed(2)
    loss = model.loss(batch)
    torch.manual_seed(2)
    assert loss == model.binary_loss(batch, torch.randint(6, (3,)))


@pytest.mark.parametrize(("name", "setting"), [("sasrec", "heads=3"), ("rot-diff", "width=5")])
def test_a_width_that_does_not_fit_is_refused(name, setting):
    with pytest.raises(ConfigError, match="width.*multiple of"):
        load_config(None, [f"model.{setting}"], name)


def test_disen_idp_mixes_two_hypergraphs():
    model, near = model_of("disen-idp", window=2, layers=2), torch.diag(JOINED.amax(0))
    for a, b in (0, 1), (1, 2), (0, 2), (3, 2), (2, 4):
        near[a, b] = near[b, a] = 1
    views = []
    for channel, incidence in zip(model.channels, [JOINED, near], strict=True):
        step, x = means(incidence.T) @ means(incidence), gated(channel.gate, model.embedding)
        views.append(x + normalize(step @ x) + normalize(step @ step @ x))
    users, batch = mixed(model.mix, *views), prefix(3, 1)
    assert_close(scores(model, batch)[0], users @ model.encode(batch)[1] + model.output.bias[:, 0])


def test_disen_idps_user_loss_ranks_true_pairs_above_shuffled_ones(monkeypatch):
    monkeypatch.setattr(disen_idp, "shuffled", lambda x, dim=0: x.roll(1, dim))
    channel, table = model_of("disen-idp").channels[0], torch.randn(6, 4)
    users = gated(channel.loss_gate, table)
    around = means(JOINED.T) @ means(JOINED) @ users
    expected = 0
    for u in range(6):
        scrambled = around[u - 1].roll(1)
        true, other = users[u] @ around[u], users[u - 1] @ around[u]
        expected += softplus(other - true) + softplus(users[u] @ scrambled - other)
        expected += softplus((scrambled - around[u]) @ around.mean(0))
    assert_close(channel.loss(table), expected)


def test_disen_idp_ties_long_term_influence_to_the_future_and_short_term_to_the_latest_users():
    model = model_of("disen-idp", heads=1, user_weight=0, cascade_weight=1)
    users, cascades, expected = model.states()[0], [[3, 1, 4, 0], [5, 2]], 0
    for cascade in cascades:
        x, later = users[cascade[:-1]], users[cascade[:0:-1]]
        long = model.long_term.norm(x + projected(model.long_term.qkv, x[[0] * len(x)], x))
        asking, states = [None], model.lstm(x)[0]
        for row in x:
            asking.append(model.gru(row, asking[-1]))
        short = model.short_term.norm(
            states + projected(model.short_term.qkv, torch.stack(asking[1:]), states)
        )
        future = model.future.norm(
            later + model.future.merge(projected(model.future.qkv, later, later))
        ).flip(0)
        recent = x
        for layer in model.recent.layers:
            kernel = layer.weight.view(4, 5, 4).transpose(1, 2).flip(2)
            recent = torch.conv1d(recent.T, kernel, layer.bias, padding=4).T[: len(x)].relu()
        for a, s, f, r in zip(long, short, future, (x + recent).relu(), strict=True):
            expected += softplus(a @ r - a @ f) + softplus(a @ r - s @ r) + 2 * softplus(s @ f - a @ r)
    batch, model.held = batch_of(Cascades.of(cascades)), (users, 0)
    assert_close(model.loss(batch) - model.output.loss(model.encode_rows(batch), batch, users), expected / 4)


def turned(x, angles):
    blocks = [
        torch.tensor([[math.cos(a), -math.sin(a)], [math.sin(a), math.cos(a)]]) for a in angles.tolist()
    ]
    return torch.block_diag(*blocks) @ x


def lifted(x):
    return torch.cat([(x @ x + 2).sqrt()[None], x])  # γ = 2


def square(x):
    """⟨x, x⟩; of the difference of two points, their squared Lorentzian distance."""
    return x[1:] @ x[1:] - x[0] ** 2


def test_rot_diff_scores_by_distance_from_a_centroid_of_rotated_senders():
    model, users = model_of("rot-diff", curvature=2, social_share=0.4), [3, 1, 4]
    expected = model.output.bias[:, 0]
    for view, share in (model.diffusion, 1), (model.social, 0.4):
        senders = [turned(model.embedding[u], view.sender) for u in users]
        placed = [turned(x, torch.full((2,), math.pi * i / 1000)) for i, x in enumerate(senders)]
        q, k, v = (
            torch.stack([lifted(turned(x, role)) for x in placed])
            for role in (view.query, view.key, view.value)
        )
        mean = (-torch.stack([square(q[2] - key) for key in k]) / view.scale).softmax(0) @ v
        centroid = mean * (2 / -square(mean)).sqrt()
        distances = [square(centroid - lifted(turned(x, view.receiver))) for x in model.embedding]
        expected = expected + share * (view.head @ centroid[1:] - torch.stack(distances))
    actual = scores(model, prefix(*users))[0]
    assert_close(actual.log_softmax(0), expected.log_softmax(0), atol=1e-4, rtol=1e-4)


def test_rot_diffs_graph_loss_is_negative_sampling_on_distances(monkeypatch):
    monkeypatch.setattr(rot_diff, "POOL", 6)
    monkeypatch.setattr(torch, "randint", lambda high, *_, **__: torch.arange(high))
    model = model_of("rot-diff", curvature=2)
    reposts, follows = [(0, 1), (1, 2), (0, 2), (3, 2), (2, 4)], [(1, 0), (2, 0), (3, 2)]
    for view, edges in (model.diffusion, reposts), (model.social, follows):
        a, b = ([lifted(turned(x, role)) for x in model.embedding] for role in (view.sender, view.receiver))
        s = (
            view.sender_bias
            + view.receiver_bias.T
            - torch.tensor([[square(u - v).item() for v in b] for u in a])
        )
        expected = sum(softplus(-s[u, v]) + 20 * softplus(s[u]).mean() for u, v in edges) / len(edges)
        assert_close(view.graph_loss(model.embedding, len(edges)), expected)


def test_rot_diff_pretrains_once():
    model, losses = model_of("rot-diff"), []
    for epoch in 1, 2, 3:
        torch.manual_seed(0)
        losses.append(
            [view.graph_loss(model.embedding, 50).item() for view in (model.diffusion, model.social)]
        )
        model.begin_epoch(epoch)
    assert np.less(losses[1], losses[0]).all() and losses[2] == losses[1]


def test_minds_gates_the_slices_and_shares_an_lstm():
    model, users = model_of("minds", slices=2), [3, 0, 5, 1]
    graphs, first = model.hypergraphs, torch.tensor([[1.0, 1, 1, 0, 0, 0], [1, 0, 0, 0, 0, 0], [0] * 6])
    slices = [
        (means(h.T) @ means(h) @ graphs.transform(graphs.embedding)).relu() for h in (first, JOINED - first)
    ]
    friends = means(torch.tensor(CONTEXT.friends.toarray())) @ model.embedding
    x, y = graphs.gate(*slices)[users], model.sage(torch.cat([model.embedding, friends], 1)).relu()[users]
    states = torch.cat([model.social_lstm(y)[0], model.shared_lstm(torch.cat([x, y], 1))[0]], 1)
    assert_close(model.encode(prefix(*users)), model.user_head(states))


def test_minds_fits_the_final_size_from_each_prefix_and_a_censored_size_as_a_bound():
    model = model_of(
        "minds", replace(CONTEXT, cascades=replace(TRAIN, censored=np.array([False, False, True])))
    )
    # The third cascade has three users, and this part of it two.
    batch, states = batch_of(TRAIN.take(np.array([2, 1]), np.array([2, 2]))), torch.zeros(2, 4)
    for guess, expected in (1, math.log(3) + math.log(2)), (8, math.log(8 / 2)):
        model.size_head[-1].weight.data.zero_()
        model.size_head[-1].bias.data.fill_(math.log(guess))
        assert model.size_loss(batch, states, states).item() == pytest.approx(expected / 2)


def test_minds_discriminator_learns_from_private_states_and_only_the_shared_one_plays_against_it():
    model, states = model_of("minds"), [torch.randn(3, 4, requires_grad=True) for _ in range(3)]
    social, cascade, shared = (model.discriminator(x).softmax(1) for x in states)
    learning, confusing = -(social[:, 0] * cascade[:, 1]).log().mean(), -shared.prod(1).log().mean()
    model.adversarial_loss(*states).backward()
    assert states[0].grad is None and states[1].grad is None
    assert_close(states[2].grad, torch.autograd.grad(confusing, states[2])[0])
    assert_close(
        model.discriminator.weight.grad, torch.autograd.grad(learning, model.discriminator.weight)[0]
    )


def test_minds_overlap_is_zero_for_unrelated_states_and_one_for_equal_ones():
    a, b = torch.tensor([[3.0, 1], [3, 1], [1, 1], [1, 1]]), torch.tensor([[0.0, 5], [0, 9], [0, 5], [0, 9]])
    assert minds.overlap(a, b) == 0 and minds.overlap(a, a) == 1


def goden_graph():
    """Row t marks the nodes that t hears: their cascades, and whoever came next."""
    graph = torch.zeros(9, 9)
    graph[:6, 6:], graph[[0, 1, 0, 3, 2], [1, 2, 2, 2, 4]] = JOINED.T, 1
    return graph


def test_godens_slope_convolves_with_weights_from_the_states():
    dynamics, x, weights = model_of("goden").dynamics, torch.randn(9, 8, requires_grad=True), torch.eye(9)
    for target, source in goden_graph().nonzero():
        pair = dynamics.as_ends(x[source])[:8] + dynamics.as_ends(x[target])[8:]
        weights[target, source] = dynamics.weigh(pair).sigmoid()[0]
    normed, w = layer_norm(x, [8]), dynamics.basis
    own = x @ w @ torch.diag(dynamics.gains.clamp(0, 1)) @ w.T
    expected = (
        dynamics.alpha.sigmoid() / 2 * (dynamics.convolve(symmetric(weights) @ normed) - normed) + own - 2 * x
    )
    assert_same_with_gradients(dynamics(x), expected, [x, dynamics.as_ends.weight])


@pytest.mark.parametrize(("solver", "error"), [("rk4", 1e-4), ("euler", 0.1)])
def test_goden_solves_its_ode(solver, error):
    model = model_of("goden", solver=solver, steps=10)
    model.dynamics.alpha.data.fill_(-3)
    model.dynamics.basis.data /= 2

    def slope(_, x):
        return model.dynamics(torch.tensor(x, dtype=torch.float32).view(9, 8)).flatten().numpy()

    with torch.no_grad():
        start, times = model.dynamic.widen(model.embedding).flatten().numpy(), np.linspace(0.1, 1, 10)
        exact = integrate.solve_ivp(slope, (0, 1), start, t_eval=times, rtol=1e-6, atol=1e-7).y.T
        assert torch.stack(model.trajectory()).flatten(1).numpy() == pytest.approx(exact, abs=error)


def test_godens_recomputed_slopes_keep_their_dropout(monkeypatch):
    model, states = model_of("goden", solver="rk4", steps=1).train(), []
    for _ in range(2):
        torch.manual_seed(3)
        states.append(model.trajectory()[0])
        monkeypatch.setattr(goden, "checkpoint", lambda slope, x, **_: slope(x))
    assert_same_with_gradients(*states, [model.embedding, *model.dynamics.parameters()])


def test_goden_mixes_its_trajectory_with_a_static_graph_and_attends_to_the_prefix():
    model, follows = model_of("goden", steps=2), torch.zeros(9, 9)
    follows[*EDGES] = 1
    static, dynamic = (symmetric(goden_graph() + torch.eye(9) + extra) for extra in (follows, 0))
    first = normalize(model.static.first(static @ gated(model.static.gate, model.embedding)))
    moments = [model.dynamic.second(dynamic @ silu(x)) for x in model.trajectory()]
    users = mixed(model.over_graphs, model.static.second(static @ first), mixed(model.over_time, *moments))
    assert_close(model.states()[0], users)
    x = users[[3, 1, 4]]
    heard = attention(*model.match(x).tanh().chunk(2, 1), x)
    assert_close(model.attend(prefix(3, 1, 4), x), model.norms[1](x + model.norms[0](x + heard)))


def test_pmrca_asks_with_light_gcn_vectors_of_a_transformers_states():
    model, step, batch = model_of("pmrca", heads=1, layers=2), symmetric(bipartite(JOINED)), prefix(3, 1, 5)
    smoothed = (torch.eye(9) + step + step @ step) @ model.embedding / 3
    x, align = smoothed[batch.users] + model.positions.weight[:3], model.align
    intent = model.sequence(batch, model.embedding[batch.users])
    x = align.norms[0](x + align.merge(projected(align.qkv, x, intent)))
    assert_close(model.encode(batch), align.norms[1](x + align.feed(x)))


def test_pmrca_contrasts_layers_and_prototypes():
    model = model_of("pmrca", prototypes=2, layer_weight=1, prototype_weight=0.5, temperature=0.3)
    model.begin_epoch(1)
    batch, own = batch_of(TRAIN.take(np.array([2, 0]))), model.embedding
    heard, expected = symmetric(bipartite(JOINED)) @ own, 0
    kinds = (slice(6), [4, 2]), (slice(6, 9), [2, 0])  # Their last users, and the cascades themselves
    for (kind, nodes), (centres, _) in zip(kinds, model.prototypes, strict=True):
        nearest = torch.cdist(own[kind][nodes], centres).argmin(1)
        expected += contrasts(heard[kind], own[kind], 0.3)[nodes, nodes].mean()
        expected += 0.5 * contrasts(own[kind][nodes], centres, 0.3)[range(2), nearest].mean()
    assert_close(model.loss(batch) - model.output.loss(model.encode_rows(batch), batch), expected)


def test_pmrcas_prototypes_are_cluster_means():
    centres, centre_of = pmrca.clusters(torch.tensor([[0.0, 0], [9, 9], [0, 1], [9, 7]]), 2)
    assert centres[centre_of].tolist() == [[0, 0.5], [9, 8]] * 2


def test_sieves_uncertainty_is_the_symmetric_contrast_with_a_perturbed_copy(monkeypatch):
    assert_close((sieve.perturbed(torch.ones(3, 4), 0.2) - 1).norm(dim=1), torch.full((3,), 0.2))
    monkeypatch.setattr(sieve, "perturbed", lambda x, noise: x + noise)
    model = model_of("sieve", noise=0.4, temperature=0.3)
    model.begin_epoch(1)
    kinds = model.embedding.detach().split([6, 3])
    expected = [(contrasts(x, x + 0.4, 0.3) + contrasts(x + 0.4, x, 0.3)).diag() / 2 for x in kinds]
    assert_close(model.uncertainty, torch.cat(expected))
    assert_close(
        model.contrast(model.embedding), sum(contrasts(x, x + 0.4, 0.3).diag().mean() for x in kinds)
    )


def test_sieves_sample_stands_for_all_nodes(monkeypatch):
    monkeypatch.setattr(sieve, "SAMPLE", 200)
    x = torch.randn(1000, 16)
    assert_close(sieve.surprises(x, x, 0.5), contrasts(x, x, 0.5).diag(), atol=0.15, rtol=0)


def test_sieve_weighs_uncertain_senders_down_and_reads_no_later_snapshot():
    model = model_of("sieve", slices=2, unreliable_weight=0.3)
    model.uncertainty.copy_(torch.linspace(0, 2, 9))
    model.thresholds.data.uniform_(0.2, 0.8)
    margin = (-model.uncertainty).exp()[None] - model.thresholds[:, None]
    factors, snapshots = torch.where(margin < 0, 0.3, 2 * math.exp(-1) * margin.sigmoid()), []
    for joined in 0 * JOINED, JOINED * torch.tensor([[1.0] * 6, [1, 0, 0, 0, 0, 0], [0] * 6]), JOINED:
        step = symmetric(bipartite(joined) + torch.eye(9)) * factors
        x = (step @ model.hidden((step @ model.hidden(model.embedding)).relu())).relu()
        snapshots.append(step @ model.last(x))
    states, rows = torch.stack(snapshots), []
    for slice_, user in enumerate([1, 2, 0]):
        known = states[: slice_ + 1, user]
        rows.append((known @ model.moments[slice_] / 2).softmax(0) @ known)
    batch = prefix(1, 2, 0, times=[4, 5, 11])
    expected = model.block(batch, 2 * torch.stack(rows) + common.sinusoids(batch.position, 4))
    assert_close(model.encode(batch), expected)


PUBLISHED = {
    "sasrec": {"width": 50, "blocks": 2, "heads": 1, "loss": "binary"},
    "disen-idp": {"width": 64, "layers": 3, "heads": 4, "head_width": 16, "window": 10},
    "rot-diff": {"width": 64},
    "minds": {"width": 64, "slices": 8},
    "goden": {"width": 64, "heads": 10, "head_width": 64, "solver": "rk4", "steps": 10},
    "pmrca": {"width": 64, "layers": 3, "heads": 8, "head_width": 64, "prototypes": 10},
    "sieve": {"width": 64, "layers": 2, "heads": 4, "head_width": 16, "slices": 10},
}


@pytest.mark.parametrize("name", NAMES)
def test_a_search_can_reach_the_published_sizes(name):
    config = load_config(model=name)
    resized = load_config(config, spec_of(name).published_sizes)
    assert space_of(config, None).keys() == {*spec_of(name).search, *spec_of(name).published_sizes}
    assert {key: getattr(resized.model, key) for key in PUBLISHED[name]} == PUBLISHED[name]


def test_the_study_has_each_model_under_both_protocols():
    ((recent,), (strict,)) = plans_of("recent"), plans_of("strict", ["android"], ["dmhant"])
    rules, rows = strict.variants[0].config.data, [v for v in recent.variants if v.dataset == "android"]
    protocols = rules, load_config("android", ["data.split=random", "data.min_length=5"]).data
    names = [NAMES[0], "ms-hgat", *NAMES[1:], "dmhant", "dmhant-plus"]
    assert [(v.config.data, v.config.model.name) for v in rows] == [
        (data, name) for data in protocols for name in names
    ]
