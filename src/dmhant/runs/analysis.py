"""Reading a trained model: the scorer's evidence, CascadeRNN's influence, and DMHANT's gates."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from dmhant import nn
from dmhant.data.batches import network_view
from dmhant.models.baselines.cascade_rnn import CascadeRNN
from dmhant.models.dmhant import DMHANT
from dmhant.models.evidence import Evidence
from dmhant.models.plus import DMHANTPlus
from dmhant.runs.importance import importances
from dmhant.runs.run import Run
from dmhant.util.errors import RunError
from dmhant.util.files import whole_file
from dmhant.util.text import printable, to_csv, write_csv

FACTORS = 5
BARS = 25  # The most in a plot


class Finding(NamedTuple):
    title: str
    rows: list[dict[str, Any]]
    draw: Callable[[Axes, list[dict[str, Any]]], None]


def analyze(run: Run, top: int = 10) -> dict[str, Finding]:
    """The tables for a run, by file name. `top` is how many users or features each list has."""
    model = run.model
    with run.scoring():
        if isinstance(model, DMHANTPlus):
            uses_network = bool(model.mixture[1:].any())
            return _evidence(model.evidence, run, top) | (_gates(model.network, run) if uses_network else {})
        if isinstance(model, Evidence):
            return _evidence(model, run, top)
        if isinstance(model, CascadeRNN):
            return _influence(model, run.data.dataset.user_ids[: model.context.n_users], top)
        if not isinstance(model, DMHANT):
            raise RunError(
                f"This is a run of {run.config.model.name}; only dmhant-plus, evidence, pretrained, dmhant "
                "and cascade-rnn can be read. `dmhant report` works with every model."
            )
        if tables := _gates(model, run):
            return tables
    raise RunError("This DMHANT has no learned gate in use: model.fusion or model.hant is off.")


def figure_of(tables: dict[str, Finding]) -> Figure:
    figure = Figure(figsize=(4.4 * len(tables), 4), layout="constrained")
    for axes, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables.values(), strict=True):
        table.draw(axes, table.rows)
        axes.set_title(table.title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def write(tables: dict[str, Finding], folder: Path) -> None:
    """A CSV file for each table, and analysis.png."""
    for name, table in tables.items():
        path, header = folder / f"{name}.csv", to_csv(table.rows).partition("\n")[0]
        if path.exists() and not path.read_bytes().startswith(header.encode()):
            raise RunError(
                f"{path} is not a table of an earlier analysis, and is kept. Choose another --out."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_csv(table.rows, folder / f"{name}.csv")
    with whole_file(folder / "analysis.png") as file:
        figure_of(tables).savefig(file, format="png", dpi=130)


def _evidence(model: Evidence, run: Run, top: int) -> dict[str, Finding]:
    groups, features = importances(model, run.evaluator("valid"))
    if not groups:
        raise RunError(
            "No evidence tells this run's validation candidates apart, so there is nothing to read."
        )
    return {
        "evidence": Finding("Likelihood lost without each kind of evidence", groups, _named_bars),
        "features": Finding("Likelihood lost without a single feature", features[:top], _named_bars),
    }


def _influence(model: CascadeRNN, ids: np.ndarray, top: int) -> dict[str, Finding]:
    """To first order, u's joining adds (A·P·Oᵀ)[u, v] to v's logit. That N × N matrix is never formed."""
    sent, received, bias = (
        weights[: len(ids)].cpu().double().numpy()
        for weights in (*model.graph_states(), model.output.weight, model.output.bias[:, 0])
    )
    # What is added to every logit changes no probability.
    basis, triangle = np.linalg.qr(received - received.mean(0))
    effects = sent @ triangle.T  # The matrix is effects · basisᵀ, and the basis is orthonormal.
    influence = np.linalg.norm(effects, axis=1)
    senders, strengths, axes = randomized_svd(effects, min(FACTORS, *effects.shape), random_state=0)
    friends = np.diff(model.context.friends.indptr)
    joined = np.bincount(model.context.cascades.users, minlength=len(ids))

    def leaders(values: np.ndarray) -> np.ndarray:
        return np.argsort(-values, kind="stable")[:top]

    def listed(name: str, values: np.ndarray) -> list[dict[str, Any]]:
        return [
            {"user": ids[u], name: float(values[u]), "cascades": int(joined[u]), "friends": int(friends[u])}
            for u in leaders(values)
        ]

    factors = [
        {
            "factor": number + 1,
            "share": float(strengths[number] ** 2 / (influence**2).sum()),
            "sender": ids[u],
            "sends": float(sends[u]),
            "receiver": ids[v],
            "receives": float(receives[v]),
        }
        for number, (sends, receives) in enumerate(zip(senders.T, axes @ basis.T, strict=True))
        for u, v in zip(leaders(sends), leaders(receives), strict=True)
    ]
    return {
        "active": Finding("Most active: the output bias", listed("bias", bias), _named_bars),
        "influential": Finding(
            "Most influential: the effect on all logits", listed("influence", influence), _named_bars
        ),
        "factors": Finding("Factors of the influence weights", factors, _factor_bars),
    }


def _gates(model: DMHANT, run: Run) -> dict[str, Finding]:
    gates = [module for module in model.modules() if isinstance(module, nn.GatedFusion) and module.learned]
    if not gates:
        return {}
    seen: dict[torch.nn.Module, list[Tensor]] = {gate: [] for gate in gates}

    def record(gate: Any, inputs: tuple[Tensor, ...], _: Tensor) -> None:
        seen[gate].append(gate.gate(*inputs)[:, 0].cpu())

    view_of = (
        run.model.view if isinstance(run.model, DMHANTPlus) else partial(network_view, context=model.context)
    )
    hooks, batches = (
        [gate.register_forward_hook(record) for gate in gates],
        [view for batch in run.evaluator("valid").batches if (view := view_of(batch)[0])],
    )
    model.eval()  # Forgets the graph's states, so that the gate between slices is passed again.
    try:
        for batch in batches:  # The graph's states are computed once, for the first.
            model.encode(batch)
    finally:
        for hook in hooks:
            hook.remove()
    tables = {}
    if slices := seen[model.hant.gate]:
        numbers = np.repeat(np.arange(len(slices)), [len(weights) for weights in slices])
        rows = _summary("slice", numbers + 1, torch.cat(slices).numpy(), "users")
        tables["slices"] = Finding("Weight of a slice's new state against the last", rows, _gate_curve)
    if model.settings.gcn and model.context.edges.size and batches:
        positions = np.concatenate([batch.cascades.position[batch.host_rows] for batch in batches]) + 1
        weights = np.concatenate(
            [w.numpy()[b.host_rows] for w, b in zip(seen[model.fusion], batches, strict=True)]
        )
        # Long prefixes are rare, so positions past 8 are pooled in ranges that double.
        starts = np.where(
            positions > 8, 2 ** np.log2(np.maximum(positions - 1, 1)).astype(int) + 1, positions
        )
        rows = _summary("from position", starts, weights, "prefixes")
        tables["positions"] = Finding("Weight of friendships against the hypergraphs", rows, _gate_curve)
    return tables


def _summary(key: str, groups: np.ndarray, weights: np.ndarray, unit: str) -> list[dict[str, Any]]:
    rows = []
    for group in np.unique(groups):
        part = weights[groups == group]
        low, high = np.quantile(part, [0.1, 0.9]).tolist()
        rows.append({key: int(group), unit: len(part), "mean": float(part.mean()), "10%": low, "90%": high})
    return rows


def _named_bars(axes: Axes, rows: list[dict[str, Any]]) -> None:
    """A bar for each row: its first column names it, and its second is its length."""
    (subject, name, *_), rows = rows[0], rows[:BARS]
    labels = [printable(row[subject]) for row in rows]
    axes.barh(range(len(rows)), [row[name] for row in rows])
    axes.set_yticks(
        range(len(rows)), [text[:23] + "…" * (len(text) > 23) for text in labels], parse_math=False
    )
    axes.set(xlabel=name, ylabel=subject)
    axes.invert_yaxis()


def _factor_bars(axes: Axes, rows: list[dict[str, Any]]) -> None:
    shares = {row["factor"]: 100 * row["share"] for row in rows}
    axes.bar(list(shares), list(shares.values()))
    axes.set(xlabel="factor", ylabel="share of the squared weights (%)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _gate_curve(axes: Axes, rows: list[dict[str, Any]]) -> None:
    key, places = next(iter(rows[0])), range(len(rows))
    low, mean, high = ([row[name] for row in rows] for name in ("10%", "mean", "90%"))
    axes.plot(places, mean, marker="o", label="mean")
    axes.fill_between(places, low, high, alpha=0.2, label="10% to 90%")
    axes.set_xticks(places, [row[key] for row in rows])
    axes.set(xlabel=key, ylabel="gate", ylim=(0, 1))
    axes.legend(frameon=False)
