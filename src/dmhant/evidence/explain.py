"""The evidence behind a prediction, as plain values and in words."""

from typing import Any

import numpy as np

from dmhant.data.dataset import Dataset
from dmhant.data.memory import Memory
from dmhant.evidence.extractor import Likenesses
from dmhant.evidence.index import friend_index
from dmhant.evidence.replies import reply_index
from dmhant.evidence.rhythm import activity_of
from dmhant.evidence.scale import TimeScale
from dmhant.util.text import counted

NAMED = 3  # How many friends and cascades a sentence names.
QUOTED = 100  # Characters of an item's text
UNITS = {"day": 86_400, "hour": 3600, "minute": 60}


def facts_on(
    user: int,
    prefix: np.ndarray,
    key: int,
    now: float,
    alike: Likenesses,
    memory: Memory,
    dataset: Dataset,
) -> dict[str, Any]:
    """What the memory says of a candidate."""
    cascades, graph, user_ids = memory.cascades, memory.derived(friend_index), dataset.user_ids
    events = memory.by_user[memory.user_offsets[user] : memory.user_offsets[user + 1]]
    visible = ~(cascades.known_times[events] >= memory.cutoffs(np.array([now]))[0])
    events = events[visible & (cascades.keys[cascades.owner[events]] != key)]
    joined, overlap = cascades.owner[events], alike.overlap
    similar = sorted((m for m in joined.tolist() if overlap.get(m)), key=lambda m: -overlap[m])
    starts, times = memory.derived(activity_of)
    earlier = (times := times[starts[user] : starts[user + 1]])[times < now]
    friends = graph.friends[graph.starts[user] : graph.starts[user + 1]]
    return {
        "friends_in": user_ids[prefix[np.isin(prefix, friends)]].tolist(),
        "cascades": len(events),
        "cascades_alike": len(similar),
        "most_alike": [
            {
                "cascade": dataset.cascade_ids[cascades.keys[cascade]],
                "similarity": overlap[cascade],
                "shared_users": user_ids[prefix[np.isin(prefix, cascades[cascade])]].tolist(),
            }
            for cascade in similar[:NAMED]
        ],
        "closest_item": _closest_item(joined, alike.cosines, memory, dataset),
        "replies_with": user_ids[_partners(user, prefix, key, now, memory)].tolist(),
        "last_active": float(earlier.max()) if len(earlier) else None,
        "idle_for": float(now - earlier.max()) if len(earlier) else None,
    }


def _closest_item(joined: np.ndarray, cosines: np.ndarray, memory: Memory, dataset: Dataset) -> dict | None:
    if not cosines[joined].any():
        return None
    closest = joined[cosines[joined].argmax()]
    key = memory.cascades.keys[closest]
    text = None if dataset.texts is None else dataset.texts[key] or None
    return {"cascade": dataset.cascade_ids[key], "similarity": float(cosines[closest]), "text": text}


def _partners(user: int, prefix: np.ndarray, key: int, now: float, memory: Memory) -> np.ndarray:
    """The prefix's users who have answered this one, or been answered by them, in other cascades."""
    index = memory.derived(reply_index, TimeScale(0, 1))
    own = slice(index.starts[user], index.starts[user + 1])
    replies = index.replies[own][~(index.times[own] >= now)]
    return prefix[np.isin(prefix, replies["other"][memory.cascades.keys[replies["cascade"]] != key])]


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")


def span_in_words(time: float, seconds_per_unit: float | None) -> str:
    if not seconds_per_unit:
        return f"{time:,.{0 if time >= 100 else 2}f} time units"
    time *= seconds_per_unit
    unit = next((unit for unit, seconds in UNITS.items() if time >= 2 * seconds), "second")
    return counted(round(time / UNITS.get(unit, 1)), unit)


def in_words(facts: dict[str, Any], seconds_per_unit: float | None) -> str:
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
    if item := facts["closest_item"]:
        quote = f": “{item['text'][:QUOTED]}{'…' * (len(item['text']) > QUOTED)}”." if item["text"] else "."
        sentences.append(f"Their past item most like this one is {item['cascade']}{quote}")
    if facts["replies_with"]:
        sentences.append(f"Has exchanged replies with {_some(facts['replies_with'])}.")
    if (idle := facts["idle_for"]) is not None:
        sentences.append(f"Last active {span_in_words(idle, seconds_per_unit)} earlier.")
    return " ".join(sentences)
