"""The evidence behind a prediction, in words and numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dmhant.data.batches import Batch
from dmhant.data.dataset import Dataset
from dmhant.evidence.kinds import KINDS
from dmhant.util.text import counted

GROUPS = list(dict.fromkeys(kind.group for kind in KINDS))
NAMED = 3  # How many friends and cascades a sentence names.
UNITS = {"day": 86_400, "hour": 3600, "minute": 60}


def explanations(
    model: Any, query: Batch, users: Sequence[Sequence[int]], dataset: Dataset
) -> list[list[dict[str, Any]]]:
    """For each user of each row: an `explanation` in words, and the `evidence` as plain values."""
    gatherer, device = model.gatherer, model.shift.device
    # Row 0 keeps all evidence, and each other row blanks one group.
    kept = torch.tensor([[kind.group != group for kind in KINDS] for group in ("", *GROUPS)], device=device)
    found = []
    for facts, chosen in zip(gatherer.rows(query), users, strict=True):
        bias, skip, _ = model.read_prefix(torch.as_tensor(facts, device=device)[None])
        evidence = gatherer.describe(np.asarray(chosen, np.int64)).to(device) * kept[:, None]
        logits = model.read_evidence(evidence, bias.expand(len(kept), -1), skip.expand(len(kept), -1))
        reasons = []
        for user, shares in zip(chosen, (logits[0] - logits[1:]).T.tolist(), strict=True):
            values = _facts(model, user, dataset) | {"shares": dict(zip(GROUPS, shares, strict=True))}
            reasons.append({"explanation": _in_words(values, dataset.dated), "evidence": values})
        found.append(reasons)
    return found


def _facts(model: Any, user: int, dataset: Dataset) -> dict[str, Any]:
    gatherer, friends, user_ids = model.gatherer, model.context.friends, dataset.user_ids
    prefix, now, events, similarity = gatherer.view(user)
    cascades = gatherer.memory.cascades
    alike = [
        {
            "cascade": dataset.cascade_ids[cascades.keys[cascade]],
            "similarity": float(similarity[k]),
            "shared_users": user_ids[prefix[np.isin(prefix, cascades[cascade])]].tolist(),
        }
        for k in np.argsort(-similarity, kind="stable")[: min(NAMED, np.count_nonzero(similarity))]
        for cascade in [cascades.owner[events[k]]]
    ]
    earlier = (
        cascades.times[events][cascades.times[events] < now] if model.context.clock == "absolute" else []
    )
    circle = friends.indices[friends.indptr[user] : friends.indptr[user + 1]]
    return {
        "friends_in": user_ids[prefix[np.isin(prefix, circle)]].tolist(),
        "cascades": len(events),
        "cascades_alike": int(np.count_nonzero(similarity)),
        "most_alike": alike,
        "last_active": float(np.max(earlier)) if len(earlier) else None,
        "idle_for": float(now - np.max(earlier)) if len(earlier) else None,
    }


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")


def _span(time: float, dated: bool) -> str:
    if not dated:
        return f"{time:,.{0 if time >= 100 else 2}f} time units"
    unit = next((unit for unit, seconds in UNITS.items() if time >= 2 * seconds), "second")
    return counted(round(time / UNITS.get(unit, 1)), unit)


def _in_words(values: dict[str, Any], dated: bool) -> str:
    friends, sentences = values["friends_in"], []
    if friends:
        sentences.append(f"{counted(len(friends), 'friend')} already in ({_some(friends)}).")
    joined = f"In {counted(values['cascades'], 'past cascade')}"
    if values["most_alike"]:
        best = values["most_alike"][0]
        joined += (
            f", {values['cascades_alike']:,} with users of this one; most alike is {best['cascade']} "
            f"(with {_some(best['shared_users'])})"
        )
    sentences.append(f"{joined}.")
    if (idle := values["idle_for"]) is not None:
        sentences.append(f"Last active {_span(idle, dated)} earlier.")
    return " ".join(sentences)
