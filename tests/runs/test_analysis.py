"""`dmhant analyze`."""

import csv

import numpy as np
import pytest
import torch

import dmhant
from dmhant.cli import main
from dmhant.runs.analysis import analyze, figure_of

IDS = ["=1+1", r"$\bad{$", *(f"u{number:02}" for number in range(18))]


def fit(model, **settings):
    rng = np.random.default_rng(0)
    cascades = [[IDS[user] for user in rng.permutation(20)[:19]] for _ in range(30)]
    times = [list(range(1 + 20 * number, 20 + 20 * number)) for number in range(30)]
    edges = [(IDS[a], IDS[b]) for a, b in rng.integers(20, size=(40, 2))]
    data = dmhant.load_dataset(cascades, times=times, edges=edges, split="start")
    return dmhant.fit(data, model={"name": model, **settings}, train={"epochs": 1}, verbose=False)


def test_cascade_rnn_tables_agree_with_the_dense_influence_matrix():
    run = fit("cascade-rnn", width=6)
    model, ids, tables = run.model, run.data.dataset.user_ids, analyze(run, top=3)
    exposure, weight, bias = (
        w.detach().numpy() for w in (model.exposure, model.output.weight, model.output.bias)
    )
    influence = run.data.context.friends.toarray() @ exposure @ weight.T
    influence -= influence.mean(1, keepdims=True)
    sizes = np.linalg.norm(influence, axis=1)
    assert [row["user"] for row in tables["active"].rows] == list(
        ids[np.argsort(-bias[:, 0], kind="stable")[:3]]
    )
    assert {row["user"]: row["influence"] for row in tables["influential"].rows} == pytest.approx(
        {ids[user]: sizes[user] for user in np.argsort(-sizes)[:3]}, rel=1e-4
    )
    senders, strengths, receivers = np.linalg.svd(influence)
    sign, factors = np.sign(senders[np.abs(senders[:, 0]).argmax(), 0]), tables["factors"].rows
    assert [row["share"] for row in factors[::3]] == pytest.approx(
        strengths[:5] ** 2 / (sizes**2).sum(), rel=1e-3
    )
    assert factors[0]["sender"] == ids[(sign * senders[:, 0]).argmax()]
    assert factors[0]["receiver"] == ids[(sign * receivers[0]).argmax()]


def test_dmhant_gates_by_slice_and_position():
    run = fit("dmhant", width=8, heads=2, slices=4)
    batch, branches = run.evaluator("valid").batches[0], []
    run.model.fusion.register_forward_pre_hook(lambda _, inputs: branches.append(inputs))
    with torch.no_grad():
        run.model.hant.gate.query.weight.zero_()
        run.model.fusion.query.weight.normal_()
        mixed = run.model.eval().encode(batch)[:, :8]
    a, b = branches[0]  # The gate is the share of the way from b to a.
    first = (((mixed - b) * (a - b)).sum(1) / ((a - b) ** 2).sum(1))[batch.position == 0]
    tables = analyze(run)
    slices, positions = tables["slices"].rows, tables["positions"].rows
    assert [(row["slice"], row["mean"]) for row in slices] == [
        (n + 1, 0.5) for n in range(run.model.slices_read)
    ]
    assert [(row["from position"], row["prefixes"]) for row in positions] == [
        *((position, 3) for position in range(1, 9)), (9, 3 * 8), (17, 3 * 2),
    ]  # fmt: skip
    assert positions[0]["mean"] == pytest.approx(first.mean().item(), abs=1e-4)
    assert len(figure_of(tables).axes) == 2


@pytest.mark.parametrize(("off", "left"), [("gcn", ["slices"]), ("hant", None), ("fusion", None)])
def test_ablations_show_the_gates_that_they_have(off, left):
    run = fit("dmhant", width=8, heads=2, **{off: False})
    if left:
        assert list(analyze(run)) == left
    else:
        with pytest.raises(dmhant.RunError, match="no learned gate"):
            analyze(run)


def test_the_command_prints_and_writes_ids_as_text(tmp_path, capsys):
    folder = fit("cascade-rnn", width=4).save(tmp_path / "run").path
    assert main(["analyze", str(folder), "--top", "50"]) == 0
    assert IDS[1] in capsys.readouterr().out
    with (folder / "analysis" / "active.csv").open(newline="") as file:
        assert {row["user"] for row in csv.DictReader(file)} == {"'=1+1", *IDS[1:]}
    assert (folder / "analysis" / "analysis.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_names_the_models_that_it_reads(tmp_path, capsys):
    assert main(["analyze", str(fit("popularity").save(tmp_path / "run").path)]) == 2
    assert "dmhant-plus, evidence, pretrained, dmhant and cascade-rnn" in capsys.readouterr().err


def test_the_default_model_names_the_evidence_that_the_data_was_made_with():
    """Each user follows the one before them in a ring, and joins right after that friend."""
    rng = np.random.default_rng(0)
    cascades = [[f"u{(start + step) % 3000}" for step in range(3)] for start in rng.integers(3000, size=300)]
    edges = [(f"u{(user + 1) % 3000}", f"u{user}") for user in range(3000)]
    overrides = ["model.scorer.train_targets=3000", "train.epochs=2"]
    with_graph, without = (
        analyze(dmhant.fit(dmhant.load_dataset(cascades, edges=graph), overrides=overrides, verbose=False), 3)
        for graph in (edges, None)
    )
    first, second, *_ = with_graph["evidence"].rows
    assert first["evidence"] == "friends" and first["nats"] > 5 * abs(second["nats"])
    assert [row["evidence"] for row in with_graph["features"].rows[:1]] == ["friends"]
    assert "friend" not in str(without) and "content" not in str(without)
    assert len(figure_of(without).axes) == len(without) >= 2


def test_without_a_graph_nothing_is_said_of_friendships():
    cascades = [[f"u{(start + step) % 20}" for step in range(6)] for start in range(40)]
    assert list(analyze(dmhant.fit(cascades, model="dmhant", train={"epochs": 1}, verbose=False))) == [
        "slices"
    ]
