"""How like the prefix's item each remembered item is: the cosine of their TF-IDF weights or embeddings."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dmhant.data.cascades import Cascades
from dmhant.data.content import EMBEDDING, N_TERMS, TERMS, WEIGHTS
from dmhant.data.memory import Memory
from dmhant.evidence.features import LEADING_TERMS
from dmhant.evidence.projection import Projection
from dmhant.evidence.scale import TimeScale
from dmhant.ops.kernels.jit import compiled, first_from, inlined
from dmhant.ops.kernels.simd import fill, largest, load, total, where

DIMENSIONS, LANES = 96, 16  # Embeddings are compared by at most so many principal components.
BLOCK = 32  # Cosines are summed so many at a time.
N_ALIKE = 128  # So many remembered cascades are drawn to stand for those that are like the prefix's item.


class Items(NamedTuple):
    """Items as the kernels read them. Where there are `terms`, the vectors have no columns."""

    terms: np.ndarray  # (items, terms) filled up with −1
    weights: np.ndarray
    vectors: np.ndarray  # (items, a multiple of LANES) of unit length, or zero

    @classmethod
    def of(cls, cascades: Cascades, projection: Projection | None, kept: np.ndarray | bool = True) -> "Items":
        """Those that are not `kept` lose their content."""
        features, none = cascades.item_features, np.zeros((len(cascades), 0), np.float32)
        kept = np.reshape(kept, (-1, 1))
        if projection and EMBEDDING in features:
            vectors = projection(features[EMBEDDING]) * kept
            return cls(none.astype(np.int32), none, np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % LANES))))
        return cls(
            np.where(kept, features.get(TERMS, none.astype(np.int32)), -1), features.get(WEIGHTS, none), none
        )


class ContentIndex(NamedTuple):
    term_starts: np.ndarray  # CSR rows of the cascades that have each term
    cascades: np.ndarray
    weights: np.ndarray
    turns: np.ndarray  # Those cascades' `turn`, by which a row is sorted
    vectors: np.ndarray
    known_at: np.ndarray  # (M,) when the cascades became known, in order
    turn: np.ndarray  # (M,) float32, each cascade's place in that order


class Likeness(NamedTuple):
    """A cursor's record of the cascade that it is in."""

    cosines: np.ndarray  # (M,) from 0 to 1
    means: np.ndarray  # Of the cosines and of their cubes over the visible cascades; 0 without content
    alike: np.ndarray  # (N_ALIKE,) cascades, drawn by their cubed cosine; then −1
    held: np.ndarray  # (M,) a bit for each leading term that a cascade has
    terms: np.ndarray  # (2, LEADING_TERMS) the share of the visible items that have each; and its weight


def item_projection(training: Cascades) -> Projection | None:
    embedding = training.item_features.get(EMBEDDING)
    return None if embedding is None else Projection.fitted(embedding, DIMENSIONS)


def content_index(memory: Memory, projection: Projection | None, scale: TimeScale) -> ContentIndex:
    known_at = np.nan_to_num(scale(memory.cascades.start_times()), nan=-np.inf)
    order = np.argsort(known_at, kind="stable")
    terms, weights, vectors = Items.of(memory.cascades, projection)
    turn, place = np.nonzero(terms[order] >= 0)
    item, shape = order[turn], (N_TERMS if terms.size else 0, len(terms))
    postings = sparse.csr_array((weights[item, place], (terms[item, place], turn)), shape=shape)
    return ContentIndex(
        term_starts=postings.indptr.astype(np.int64),
        cascades=order[postings.indices].astype(np.uint32),
        weights=postings.data,
        turns=postings.indices.astype(np.int32),
        vectors=vectors,
        known_at=known_at[order],
        turn=np.argsort(order).astype(np.float32),
    )


@compiled
def new_likeness(n_cascades: int) -> Likeness:
    return Likeness(
        cosines=np.zeros(n_cascades, np.float32),
        means=np.zeros(2, np.float32),
        alike=np.full(N_ALIKE, -1, np.int32),
        held=np.zeros(n_cascades, np.uint16),
        terms=np.ones((2, LEADING_TERMS), np.float32),
    )


@inlined
def compare_items(
    index: ContentIndex, items: Items, item: int, hidden: int, cutoff: float, likeness: Likeness
) -> None:
    """Fill in `likeness` for one of the `items`. Its means are over the cascades known before `cutoff`."""
    cosines, width = likeness.cosines, items.vectors.shape[1]
    if len(index.term_starts) == 1 and not index.vectors.size:
        return
    cosines[:] = 0
    for cascade in range(len(cosines) if width else 0):
        product = fill(cosines, 0, LANES)
        for start in range(0, width, LANES):
            ours = load(items.vectors, item * width + start, LANES, LANES)
            product += ours * load(index.vectors, cascade * width + start, LANES, LANES)
        cosines[cascade] = max(total(product), 0)
    n_visible = first_from(index.known_at, 0, len(cosines), cutoff)
    is_hidden = hidden >= 0 and index.turn[hidden] < n_visible
    likeness.held[:], likeness.terms[0], likeness.terms[1] = 0, 1e-9, 0
    for place, term in enumerate(items.terms[item]):
        if term < 0:
            break
        start, stop, weight = index.term_starts[term], index.term_starts[term + 1], items.weights[item, place]
        bit = np.uint16(1 << place if place < LEADING_TERMS else 0)
        for entry in range(np.uint64(start), np.uint64(stop)):
            cosines[index.cascades[entry]] += weight * index.weights[entry]
            likeness.held[index.cascades[entry]] |= bit
        if bit:
            holding = first_from(index.turns, start, stop, n_visible) - start
            holding -= is_hidden and likeness.held[hidden] & bit > 0
            likeness.terms[0, place], likeness.terms[1, place] = (
                (holding + 1) / (n_visible - is_hidden + 2),
                weight,
            )
    if hidden >= 0:
        cosines[hidden] = 0
    _summarise(index.turn, n_visible, n_visible - is_hidden, likeness)


@inlined
def _visible(cosines: Any, turn: Any, n_visible: int, start: int) -> Any:
    count = len(cosines) - start
    return where(n_visible > load(turn, start, count, BLOCK), load(cosines, start, count, BLOCK), 0)


@inlined
def _summarise(turn: Any, n_visible: int, n_others: int, likeness: Likeness) -> None:
    cosines, plain = likeness.cosines, fill(likeness.cosines, 0, BLOCK)
    cubed = plain
    for start in range(0, len(cosines), BLOCK):
        block = _visible(cosines, turn, n_visible, start)
        plain, cubed = plain + block, cubed + block * block * block
    likeness.means[0], likeness.means[1] = total(plain) / max(n_others, 1), total(cubed) / max(n_others, 1)
    step = total(cubed) / N_ALIKE
    ahead, likeness.alike[:], drawn = step / 2, -1, 0
    for start in range(0, len(cosines) if step > 0 else 0, BLOCK):
        block = _visible(cosines, turn, n_visible, start)
        ahead -= total(block * block * block)
        while ahead < 0 and drawn < N_ALIKE:  # The block's closest item stands for it.
            cascade = start
            while cosines[cascade] != largest(block) or turn[cascade] >= n_visible:
                cascade += 1
            likeness.alike[drawn], ahead, drawn = cascade, ahead + step, drawn + 1
