"""The evidence behind a prediction, in words and numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dmhant.data.batches import Batch
from dmhant.data.raw import counted
from dmhant.models.evidence.kinds import KINDS

if TYPE_CHECKING:
    from dmhant.models.evidence.model import Evidence

GROUPS = list(dict.fromkeys(kind.group for kind in KINDS))
NAMED = 3  # How many friends and cascades a sentence names.


def explanations(
    model: Evidence, query: Batch, users: Sequence[Sequence[int]], user_ids: Any, cascade_ids: Any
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
            values = _facts(model, user, user_ids, cascade_ids) | {
                "shares": dict(zip(GROUPS, shares, strict=True))
            }
            reasons.append({"explanation": _in_words(values), "evidence": values})
        found.append(reasons)
    return found


def _facts(model: Evidence, user: int, user_ids: Any, cascade_ids: Any) -> dict[str, Any]:
    gatherer, friends = model.gatherer, model.context.friends
    prefix, now, events, similarity = gatherer.view(user)
    cascades = gatherer.memory.cascades
    alike = [
        {
            "cascade": cascade_ids[cascades.keys[cascade]],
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


def _in_words(values: dict[str, Any]) -> str:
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
        sentences.append(f"Last active {idle:,.{0 if idle >= 100 else 2}f} time units earlier.")
    return " ".join(sentences)
