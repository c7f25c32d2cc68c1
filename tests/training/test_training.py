import copy
import io
from dataclasses import replace

import numpy as np
import pytest
import small
import torch

import dmhant
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.data.prepared import Prepared
from dmhant.data.splits import split
from dmhant.evaluation.metrics import selection_score
from dmhant.runs.migrations import optimiser_from_format_1
from dmhant.training import scale
from dmhant.training.config import load_config
from dmhant.training.optimiser import Optimiser
from dmhant.training.settings import TrainSettings


def test_the_seed_decides_everything_and_the_callers_generator_is_left_alone():
    state = torch.get_rng_state()
    first, again, other = small.fit(), small.fit(), small.fit("seed=1")
    assert torch.equal(state, torch.get_rng_state())
    assert first.metrics == again.metrics != other.metrics
    assert np.array_equal(first.ranks["users"].cascade, other.ranks["users"].cascade)


def test_early_stopping_keeps_the_best_epoch():
    run = small.fit("train.epochs=60", "train.patience=2", "train.learning_rate=0.05")
    scores = [selection_score(record) for record in run.history]
    assert len(scores) == np.argmax(scores) + 3 < 60
    assert selection_score(run.evaluate()["valid"]["users"]) == max(scores)


@pytest.mark.parametrize("model", ["dmhant", "dmhant-plus"])
@pytest.mark.parametrize("kind", ["start", "time"])
def test_other_test_events_change_neither_training_nor_validation(model, kind):
    dataset = dmhant.load_dataset(small.events()[0], edges=small.events()[1], split=kind)
    cascades, test = dataset.cascades, split(dataset).test
    first = np.full(len(cascades), 10**9)
    first[test.keys] = np.where(test.first > 1, test.first, 0 if kind == "start" else 1)
    users, times, rng = cascades.users.copy(), cascades.times.copy(), np.random.default_rng(0)
    for m in test.keys:
        events = np.flatnonzero((cascades.owner == m) & (cascades.position >= first[m]))
        users[events] = rng.permutation(np.setdiff1d(range(dataset.n_users), cascades[m][: first[m]]))[
            : len(events)
        ]
        times[events[1:]] += 1000 * np.arange(1, len(events))
    changed = replace(dataset, cascades=replace(cascades, users=users, times=times))
    runs = [
        dmhant.fit(data, model=model, train={"epochs": 2}, device="cpu", verbose=False)
        for data in (dataset, changed)
    ]
    assert small.without_times(runs[0].history) == small.without_times(runs[1].history)
    torch.testing.assert_close(runs[0].model.state_dict(), runs[1].model.state_dict(), atol=0, rtol=0)
    assert runs[0].metrics["valid"] == runs[1].metrics["valid"]
    assert runs[0].metrics["test"] != runs[1].metrics["test"]


def test_a_loss_that_is_not_finite_stops_training_and_keeps_the_best_weights(tmp_path, monkeypatch):
    good = small.fit("train.epochs=1")
    step = Optimiser.step

    def poisoned(self):
        step(self)
        if self.steps > self.steps_per_epoch:
            self.weights[0].data[:] = torch.inf

    monkeypatch.setattr(Optimiser, "step", poisoned)
    with pytest.raises(dmhant.TrainingError, match="not finite in epoch 2.*of epoch 1, are kept") as caught:
        small.fit(out=tmp_path)
    assert dmhant.load(tmp_path).evaluate() == caught.value.run.evaluate() == good.metrics


def test_a_huge_learning_rate_gives_a_clear_error():
    with pytest.raises(dmhant.TrainingError, match="train.learning_rate"):
        small.fit("train.learning_rate=1e30")


@pytest.mark.parametrize("model", ["dmhant", "evidence"])
def test_the_thread_count_changes_only_rounding(model):
    runs = [
        small.fit(f"train.threads={n}", "train.precision=float32", "train.epochs=1", model=model)
        for n in (1, 2)
    ]
    assert runs[0].history[0]["loss"] == pytest.approx(runs[1].history[0]["loss"], rel=1e-4)


@pytest.mark.parametrize("backend", ["torch", "dgl"])
def test_back_ends_train_alike(backend):
    pytest.importorskip(backend)
    ours, other = (
        small.fit(f"train.backend={name}", "train.precision=float32") for name in ("numba", backend)
    )
    assert [r["loss"] for r in other.history] == pytest.approx([r["loss"] for r in ours.history], rel=1e-4)


def test_the_optimiser_is_adamw():
    ours, theirs = torch.nn.Linear(3, 2, bias=False), torch.nn.Linear(3, 2, bias=False)
    theirs.load_state_dict(ours.state_dict())
    steppers = (
        Optimiser(ours, TrainSettings(learning_rate=0.1, weight_decay=0.2), 5),
        torch.optim.AdamW(theirs.parameters(), lr=0.1, weight_decay=0.2),
    )
    for x in torch.randn(5, 3):
        theirs.zero_grad()
        for layer, stepper in zip((ours, theirs), steppers, strict=True):
            layer(x).square().sum().backward()
            stepper.step()
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_a_sparse_gradient_moves_only_its_rows():
    table = torch.nn.Embedding(5, 2, sparse=True)
    before, optimiser = table.weight.detach().clone(), Optimiser(table, TrainSettings(learning_rate=0.1), 1)
    table(torch.tensor([1, 3, 1])).sum().backward()
    optimiser.step()
    assert (before - table.weight)[:, 0].tolist() == pytest.approx([0, 0.1, 0, 0.1, 0], abs=1e-6)


def train_table(table, optimiser, steps, sparse, scale=1.0):
    """Steps that touch every row of an embedding, one of them twice."""
    for step in steps:
        table.sparse = sparse(step)
        (table(torch.tensor([0, 1, 2, 1])).add(step).sin().sum() * scale).backward()
        optimiser.step()


EVERYTHING = TrainSettings(
    learning_rate=0.1, weight_decay=0.2, clip=0.5, average=1, schedule="one-cycle", epochs=2
)


@pytest.mark.parametrize("scale", [1.0, 1e-7])
def test_sparse_and_dense_gradients_of_the_same_rows_train_alike(scale):
    mixed = torch.nn.Embedding(3, 2)
    dense = copy.deepcopy(mixed)
    train_table(mixed, Optimiser(mixed, EVERYTHING, 4), range(8), lambda step: step % 3 != 2, scale)
    train_table(dense, Optimiser(dense, EVERYTHING, 4), range(8), lambda step: False, scale)
    torch.testing.assert_close(mixed.weight, dense.weight)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("constant", [1, 1, 1, 1]),
        ("warm-up", [1 / 2, 1, (2 / 3) ** 0.5, (2 / 4) ** 0.5]),
        ("one-cycle", [0.8 / 0.85, 0.6 / 0.85, 0.4 / 0.85, 0.2 / 0.85]),
    ],
)
def test_under_a_constant_gradient_each_step_moves_by_its_scheduled_rate(schedule, rates):
    layer = torch.nn.Linear(1, 1)
    settings = TrainSettings(learning_rate=1, weight_decay=0.5, schedule=schedule, warm_up=2, epochs=1)
    optimiser = Optimiser(layer, settings, 4)
    for rate in rates:
        before = layer.bias.item()
        layer.bias.sum().backward()
        optimiser.step()
        assert before - layer.bias.item() == pytest.approx(rate, abs=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("stop", [0, 3])
def test_a_stored_optimiser_goes_on_to_the_same_bits(sparse, stop):
    table, file = torch.nn.Embedding(3, 2), io.BytesIO()
    optimiser = Optimiser(table, EVERYTHING, 4)
    train_table(table, optimiser, range(stop), lambda _: sparse)
    torch.save(optimiser.state_dict(), file)
    again = copy.deepcopy(table)
    resumed = Optimiser(again, EVERYTHING, 4)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    train_table(table, optimiser, range(stop, 8), lambda _: sparse)
    train_table(again, resumed, range(stop, 8), lambda _: sparse)
    assert torch.equal(table.weight, again.weight)
    torch.testing.assert_close(resumed.state_dict(), optimiser.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_optimiser_of_a_format_1_checkpoint_goes_on_as_it_would_have(sparse):
    """The expected values come from the optimiser that wrote format 1, given this state."""
    table = torch.nn.Embedding.from_pretrained(torch.arange(6.0).view(3, 2), freeze=False)
    full = {"means": 0.1, "squares": 0.001, "averages": 1.0}
    saved = {key: [torch.full((3, 2), value)] for key, value in full.items()}
    optimiser = Optimiser(table, EVERYTHING, 4)
    optimiser.load_state_dict(optimiser_from_format_1(saved | {"steps": 3, "counts": [torch.tensor(2.0)]}))
    train_table(table, optimiser, range(3, 6), lambda _: sparse)
    assert table.weight[1].tolist() == pytest.approx([1.832311, 2.792616], abs=1e-5)
    with optimiser.averaged():
        assert table.weight[1].tolist() == pytest.approx([1.697251, 2.470385], abs=1e-5)


@pytest.mark.parametrize("approximation", ["train.negatives=40", "train.graph_every=3"])
def test_the_approximations_learn_nearly_as_well(approximation):
    shared = (
        "train.epochs=8",
        "train.batch_size=16",
        "train.learning_rate=0.01",
        "data.simulation.cascades=400",
    )
    exact, rough = (small.fit(*shared, *more).metrics["valid"]["users"] for more in ([], [approximation]))
    popular = small.fit(*shared, model="popularity").metrics["valid"]["users"]
    assert exact != rough
    assert rough["hits@10"] - popular["hits@10"] > 0.6 * (exact["hits@10"] - popular["hits@10"]) > 0.05


def test_the_approximations_come_on_by_size_and_are_named(monkeypatch, capsys):
    context = Prepared.of(dmhant.load_dataset("simulated")).context
    plain = scale.fitted_to_size(TrainSettings(), context)
    assert (plain.negatives, plain.graph_every) == (0, 1)
    for name, value in {"SAMPLED_FROM": 100, "HELD_FROM": 1000, "WORK_PER_STEP": 1000}.items():
        monkeypatch.setattr(scale, name, value)
    dmhant.fit(overrides=[*small.ARGUMENTS, "train.epochs=1", "train.batch_size=4"], model="dmhant")
    notes = capsys.readouterr().err
    assert "sampled softmax" in notes
    assert "convolved once in 3 steps" in notes


@pytest.mark.parametrize("model", ["dmhant", "dmhant-plus"])
def test_the_plain_back_end_covers_evaluation_and_prediction_too(model, monkeypatch):
    from dmhant.ops import ranks

    def forbidden(*arguments):
        raise AssertionError("A kernel ran.")

    monkeypatch.setattr(ranks, "count_rows", forbidden)
    run = small.fit("train.backend=torch", model=model)
    assert run.evaluate()["test"] == run.metrics["test"]
    with pytest.raises(AssertionError, match="A kernel ran"):
        small.fit(model=model)


@pytest.mark.parametrize(
    ("cascades", "given", "targets"),
    [(2000, [], None), (20_000, [], 500), (200_000, [], 2048), (20_000, ["train.batch_size=64"], None)],
)
def test_steps_grow_on_many_short_cascades_unless_their_size_is_given(cascades, given, targets):
    pairs = Cascades.packed(np.full(cascades * 4 // 5, 2), np.arange(cascades * 8 // 5) % 100, np.zeros(0))
    context = Context(100, np.zeros((2, 0), np.int64), pairs)
    fitted = scale.fitted_to_size(load_config(None, given, "dmhant").train, context)
    assert fitted.batch_targets == targets


@pytest.mark.parametrize(
    ("cascades", "given", "size"),
    [(100, [], 16), (1280, [], 40), (10_000, [], 64), (10_000, ["train.batch_size=16"], 16)],
)
def test_batches_grow_with_the_data_up_to_their_largest_size(cascades, given, size):
    pairs = Cascades.packed(np.full(cascades, 2), np.arange(2 * cascades) % 100, np.zeros(0))
    context = Context(100, np.zeros((2, 0), np.int64), pairs)
    assert scale.fitted_to_size(load_config(None, given, "goden").train, context).batch_size == size


def test_a_model_that_cannot_fit_is_refused_before_it_is_built():
    context = replace(Prepared.of(dmhant.load_dataset("simulated")).context, n_users=10**10)
    with pytest.raises(dmhant.TrainingError, match="the limit is this cpu device's"):
        scale.refuse_if_too_large(context, 64, torch.device("cpu"))


@pytest.mark.parametrize("model", ["dmhant", "evidence"])
def test_nothing_is_tied_to_the_cpu(model):
    """On the meta device any CPU tensor in a step, or any look at a value, is an error."""
    from dmhant.data.batches import batch_of

    exact = ["model.shortlist=0"] * (model == "evidence")  # The size that validation chose is a value.
    run = small.fit("train.epochs=1", "data.published=true", *exact, model=model)
    network = run.model.to("meta").train()
    batch = batch_of(run.data.splits.train, run.data.context, "meta")
    network.loss(batch).backward()
    assert all(weight.grad.is_meta for weight in network.parameters())
    scores = next(iter(network.eval().scores(batch)))
    assert scores.is_meta
    assert scores.shape[1] == run.data.context.n_classes


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["torch", "triton"])
def test_a_step_on_a_card_never_waits_for_it(backend):
    from dmhant import ops
    from dmhant.data.batches import batch_of

    run = small.fit("device=cuda", f"train.backend={backend}")
    model, batch = run.model.train(), batch_of(run.data.splits.train, run.data.context, "cuda")
    optimiser = Optimiser(model, run.config.train, 1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with ops.use(backend, "bfloat16"):
            loss = model.loss(batch)
            loss.backward()
            optimiser.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
