"""Bringing a run that an earlier release stored up to today's format, in memory. Its folder is not changed.

An old run gets the old value of each new setting, so that it scores as it did. Inputs that the scorer has
gained need no step here: it gives them zero weight.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dmhant.data.interactions import NO_INTERACTIONS
from dmhant.nn.scorer import input_ids
from dmhant.training.identity import key_of

FORMAT = 2


@dataclass
class StoredRun:
    """What a folder's files hold, as plain values. `weights` and `checkpoint` are None unless read."""

    manifest: dict[str, Any]
    config: dict[str, Any]
    user_ids: list[str]
    arrays: dict[str, np.ndarray]
    weights: dict[str, Any] | None = None
    checkpoint: dict[str, Any] | None = None


def migrate(run: StoredRun) -> None:
    for format in range(run.manifest["format"], FORMAT):
        STEPS[format](run)


_SCORER_KEYS_1 = (
    "live",
    "hidden",
    "draws",
    "train_targets",
    "shortlist",
    "without",
    "history",
    "window",
    "start",
)
_SHARED_1 = (
    "overlap|recent overlap³|last user|recent overlap|overlap³|rare overlap|common users³|"
    "recent common users³|root|same root|near in time|same order|same gaps|next after last user|"
    "after last user|before last user|after recent users|before recent users|next after overlap³|"
    "after overlap³|before overlap³|"
    "next in same order|due at once|due soon|due about now|due soon³|still due³|due soon in step|due in step|"
    "overlap within 1|overlap within 15|overlap³ within 200"
)
_OTHER_INPUTS_1 = (
    "cascades|cascades started|at this place|at later places|earlier events|active within 0.05|"
    "active within 0.5|active within 3|active within 15|active within 80|active within 600|at later ages|"
    "at ages within 3|at ages within 30|at this age|at about this age|friends in|follows, decay 0.0|"
    "follows, decay 0.7|follows, decay 1.0|followed, decay 0.0|followed, decay 0.7|followed, decay 1.0|"
    "recent friends in|friends in within 3|friend of root|mutual, decay 0.0|mutual, decay 0.6|"
    "mutual, decay 0.85|mutual, decay 1.0|followers|followees|log_position|is_root|is_repeat|is_untimed|"
    "log_time_left|log_degree|log_gap|log_previous_gap|log_age|log_mean_gap|log_popularity|"
    "sum_log_popularity|log_cascades_alike|log_silence|log_quiet"
)
_INPUTS_1 = [
    *f"{_SHARED_1}|{_OTHER_INPUTS_1}".split("|"),
    *(f"total {name}" for name in _SHARED_1.split("|")),
]


def _from_format_1(run: StoredRun) -> None:
    """Format 2 has the evaluation rules, nested settings for DMHANT+, and weights that name their run."""
    name, fingerprint = run.config["model"]["name"], run.manifest["fingerprint"]
    run.manifest |= {"source": fingerprint, "run": key_of(fingerprint, name, run.config["seed"])}
    _data_from_format_1(run)
    _config_from_format_1(run.config, n_users_and_events=len(run.user_ids) + len(run.arrays["context.users"]))

    # A file that names its run was written by a later release, which resumed this one.
    scorer_at = {"evidence": "", "dmhant-plus": "evidence."}.get(name)
    if run.weights is not None and "run" not in run.weights:
        run.weights = {"run": run.manifest["run"], "weights": _weights_from_format_1(run.weights, scorer_at)}
    if run.checkpoint is not None and "run" not in run.checkpoint:
        trainer, stage = run.checkpoint["trainer"], run.checkpoint["stage"]
        trainer["optimiser"] = optimiser_from_format_1(trainer["optimiser"])
        if scorer_at is not None and stage == 0:
            trainer["best"] = _weights_from_format_1(trainer["best"], "")
        weights = _weights_from_format_1(run.checkpoint["model"], scorer_at)
        run.checkpoint |= {"run": run.manifest["run"], "model": weights}
    if name == "ms-hgat":
        _ms_hgat_from_format_1(run)


def _ms_hgat_from_format_1(run: StoredRun) -> None:
    """Its exchange between users and cascades was stored as the first layer of a HANT."""

    def rename(weights: dict[str, Any]) -> None:
        for key in list(weights):
            weights[key.replace("memory.layers.0.", "memory.exchange.")] = weights.pop(key)

    if run.weights is not None:
        rename(run.weights["weights"])
    if run.checkpoint is not None:
        rename(run.checkpoint["model"])
        rename(run.checkpoint["trainer"]["best"])


def _data_from_format_1(run: StoredRun) -> None:
    arrays = run.arrays
    facts = json.loads(arrays["facts"].tobytes()) | {"source": run.manifest["source"], "findings": {}}
    facts |= {"texts": None, "encoder": None}
    arrays["interactions"] = arrays["added_interactions"] = NO_INTERACTIONS
    facts["context"]["n_users"] = len(run.user_ids)
    arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    for group in ("all", "context", "train", "valid", "test"):
        arrays[f"{group}.censored"] = np.zeros(len(arrays[f"{group}.keys"]), bool)
    arrays["origins"] = np.zeros(len(arrays["all.keys"]))
    arrays["arrivals"], arrays["added_edges"] = np.zeros(0), np.zeros((2, 0), np.int64)


def _config_from_format_1(config: dict[str, Any], n_users_and_events: int) -> None:
    config["data"] |= {"candidates": "all", "ties": "listed", "copies": "keep", "cascade_edges": "keep"}
    config["data"]["ignore_users"] = []
    config["train"] |= {"batch_targets": None, "steps_per_epoch": None, "forecasts": False}
    model, name, unbounded = config["model"], config["model"]["name"], {"history": None, "window": None}
    if name in ("popularity", "cascade-knn"):
        model |= {"live": False} | (unbounded if name == "cascade-knn" else {})
    if name in ("evidence", "dmhant-plus"):
        model |= unbounded | {"train_targets": model.pop("lessons"), "start": "random"}
        if model["shortlist"] is None:
            model["shortlist"] = 2048 if n_users_and_events >= 250_000 else 0
    if name in ("dmhant", "dmhant-plus"):
        model |= {"hant_input": "gcn", "hant_hidden": 0, "spectral_start": False, "slice_bias": False}
    if name == "dmhant-plus":
        scorer = {key: model.pop(key) for key in _SCORER_KEYS_1} | {"epochs": 12, "batch_targets": None}
        config["model"] = {"name": model.pop("name"), "scorer": scorer, "network": model}
        config["model"] |= {"network_users": None, "least_gain": None}


def _weights_from_format_1(weights: dict[str, Any], scorer_at: str | None) -> dict[str, Any]:
    """The weights under the prefix `scorer_at` have moved into a layer, which names its inputs."""
    if scorer_at is None or not weights:
        return weights
    moved = {
        f"{scorer_at}scorer.{key.removeprefix(scorer_at)}" if key.startswith(scorer_at) else key: value
        for key, value in weights.items()
    }
    return moved | {
        f"{scorer_at}scorer.ids": input_ids(_INPUTS_1),
        f"{scorer_at}chosen_shortlist": torch.tensor(0),
        f"{scorer_at}tilt": torch.tensor(0.0),
    }


def optimiser_from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Adam's state, under the names that `torch.optim` gives it."""
    per_weight = zip(state["counts"], state["means"], state["squares"], strict=True)
    adam = [{"step": step, "exp_avg": mean, "exp_avg_sq": square} for step, mean, square in per_weight]
    return {"steps": state["steps"], "averages": state["averages"], "adam": adam}


STEPS: dict[int, Callable[[StoredRun], None]] = {1: _from_format_1}
