"""The evidence behind a prediction, as plain values and in words."""

from typing import Any

import numpy as np

from dmhant.data.dataset import Dataset
from dmhant.data.memory import Memory
from dmhant.evidence.index import friend_index
from dmhant.util.text import counted

NAMED = 3  # How many friends and cascades a sentence names.
UNITS = {"day": 86_400, "hour": 3600, "minute": 60}


def facts_on(
    user: int,
    prefix: np.ndarray,
    key: int,
    now: float,
    alike: dict[int, float],
    memory: Memory,
    dataset: Dataset,
) -> dict[str, Any]:
    """What the memory says of a candidate. `alike` has each remembered cascade's likeness to the prefix."""
    cascades, graph, user_ids = memory.cascades, memory.derived(friend_index), dataset.user_ids
    events = memory.by_user[memory.user_offsets[user] : memory.user_offsets[user + 1]]
    visible = ~(cascades.known_times[events] >= memory.cutoffs(np.array([now]))[0])
    events = events[visible & (cascades.keys[cascades.owner[events]] != key)]
    similar = sorted((m for m in cascades.owner[events].tolist() if alike.get(m)), key=lambda m: -alike[m])
    times = cascades.times[events]
    earlier = times[times < now] if memory.clock == "absolute" else times[:0]
    friends = graph.friends[graph.starts[user] : graph.starts[user + 1]]
    return {
        "friends_in": user_ids[prefix[np.isin(prefix, friends)]].tolist(),
        "cascades": len(events),
        "cascades_alike": len(similar),
        "most_alike": [
            {
                "cascade": dataset.cascade_ids[cascades.keys[cascade]],
                "similarity": alike[cascade],
                "shared_users": user_ids[prefix[np.isin(prefix, cascades[cascade])]].tolist(),
            }
            for cascade in similar[:NAMED]
        ],
        "last_active": float(earlier.max()) if len(earlier) else None,
        "idle_for": float(now - earlier.max()) if len(earlier) else None,
    }


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")


def _span(time: float, dated: bool) -> str:
    if not dated:
        return f"{time:,.{0 if time >= 100 else 2}f} time units"
    unit = next((unit for unit, seconds in UNITS.items() if time >= 2 * seconds), "second")
    return counted(round(time / UNITS.get(unit, 1)), unit)


def in_words(facts: dict[str, Any], dated: bool) -> str:
    friends, sentences = facts["friends_in"], []
    if friends:
        sentences.append(f"{counted(len(friends), 'friend')} already in ({_some(friends)}).")
    joined = f"In {counted(facts['cascades'], 'past cascade')}"
    if facts["most_alike"]:
        best = facts["most_alike"][0]
        joined += (
            f", {facts['cascades_alike']:,} with users of this one; most alike is {best['cascade']} "
            f"(with {_some(best['shared_users'])})"
        )
    sentences.append(f"{joined}.")
    if (idle := facts["idle_for"]) is not None:
        sentences.append(f"Last active {_span(idle, dated)} earlier.")
    return " ".join(sentences)
