"""Random walks: DeepWalk's on a graph, and DeepCas's inside a prefix. Both are functions of their seed.

With batched PyTorch in their place, a run of FOREST on Christianity would take about 1.2 times as long
(`skip_gram`), and so does an epoch of DeepCas (`prefix_walks`). Stored DeepCas runs need these very draws.
"""

from typing import Any

import numpy as np

from dmhant.ops.kernels.jit import compiled, inlined
from dmhant.ops.kernels.simd import fill, load, store, total
from dmhant.ops.masks import row_hash

VECTOR_WIDTH = 64
_hash = inlined(row_hash)


@inlined
def _uniform(draw: int, seed: int) -> float:
    """The number `draw` of a stream in (0, 1)."""
    return (_hash(draw, seed + (draw >> 32)) + 0.5) / 2**32


@compiled
def skip_gram(
    offsets: Any, friends: Any, starts: Any, noise: Any, length: int, window: int, seed: int, vectors: Any
) -> None:
    """word2vec's recipe: a window of random size, five negative samples, a rate that falls from 0.025."""
    contexts, walk, draw = np.zeros_like(vectors), np.empty(length, np.int64), 0
    for number, user in enumerate(starts):
        for place in range(length):
            walk[place], draw = user, draw + 1
            user = friends[offsets[user] + int(_uniform(draw, seed) * (offsets[user + 1] - offsets[user]))]
        rate = 0.025 * (1 - number / len(starts))
        for place in range(length):
            draw += 1
            reach = 1 + int(_uniform(draw, seed) * window)
            for near in range(max(place - reach, 0), min(place + reach + 1, length)):
                if near != place:
                    _ascend(vectors, walk[near], contexts, walk[place], 1.0, rate)
                    for _ in range(5):
                        draw += 1
                        other = noise[int(_uniform(draw, seed) * len(noise))]
                        _ascend(vectors, walk[near], contexts, other, 0.0, rate)


@inlined
def _ascend(vectors: Any, user: int, contexts: Any, other: int, label: float, rate: float) -> None:
    """One step of logistic regression on the product of two rows."""
    width, products = vectors.shape[1], fill(vectors, 0, VECTOR_WIDTH)
    here, there = user * width, other * width
    for c in range(0, width, VECTOR_WIDTH):
        products += load(vectors, here + c, width - c, VECTOR_WIDTH) * load(
            contexts, there + c, width - c, VECTOR_WIDTH
        )
    step = rate * (label - 1 / (1 + np.exp(-total(products))))
    for c in range(0, width, VECTOR_WIDTH):
        vector, context = (
            load(vectors, here + c, width - c, VECTOR_WIDTH),
            load(contexts, there + c, width - c, VECTOR_WIDTH),
        )
        store(vectors, here + c, width - c, vector + context * step)
        store(contexts, there + c, width - c, context + vector * step)


@compiled
def prefix_walks(
    users: Any, position: Any, weights: Any, rows: Any, count: int, length: int, seed: int
) -> np.ndarray:
    """(R, count, length) positions, then −1: walks from earlier to later users in each row's prefix.

    Starts are drawn in rounds without replacement, in proportion to outgoing weight; the newest user, who has
    none, weighs 0.01 and is drawn in the first round only. A prefix gets the same walks in any batch.

    Args:
        users, position: (P,) as in a batch.
        weights: One for each pair of positions in a cascade, ordered by the later and then the earlier one.
    """
    first_pair = np.cumsum(position) - position
    reached = np.zeros((position.max() + 1, position.max() + 1))  # [j, k]: the weight from j to those up to k
    walks, summed = np.full((len(rows), count, length), -1), 0
    for number, row in enumerate(rows):
        root, last = row - position[row], position[row]
        for later in range(max(summed, root + 1), row + 1):
            for j in range(later - root):
                reached[j, later - root] = reached[j, later - root - 1] + weights[first_pair[later] + j]
        summed, stream, draw = row + 1, _hash(users[row] * 4099 + last, seed), 0
        keys, left = np.empty(last + 1), 0
        for walk in range(count):
            if not left:
                left = last + (walk == 0 or last == 0)
                for j in range(left):
                    draw += 1
                    keys[j] = -np.log(_uniform(draw, stream)) / (reached[j, last] if j < last else 0.01)
            at = np.argmin(keys)
            keys[at], left = np.inf, left - 1
            for place in range(length):
                walks[number, walk, place], draw = root + at, draw + 1
                if at == last:
                    break
                at = np.searchsorted(reached[at, :last], _uniform(draw, stream) * reached[at, last])
    return walks
