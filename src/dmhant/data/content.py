"""From items' text to features: TF-IDF weights of hashed terms, or a sentence encoder's vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dmhant.data.cascades import spans
from dmhant.data.features import Features
from dmhant.util import progress
from dmhant.util.errors import ConfigError
from dmhant.util.extras import require

TERMS, WEIGHTS, EMBEDDING = "terms", "weights", "embedding"  # Names of item features
N_TERMS = 2**18  # Terms are hashed to so many numbers, so that a word that training never saw still matches.
TERMS_PER_ITEM = 48  # An item keeps those that weigh most.
LONGEST_TEXT = 5000  # Characters that are read
STEM = 6  # A word counts by so many first letters, which joins most of its forms in any language.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


def has_content(features: Features) -> np.ndarray:
    """(items,) bool."""
    return features[TERMS][:, 0] >= 0 if TERMS in features else ~np.isnan(features[EMBEDDING][:, 0])


def _terms(text: str) -> list[str]:
    """The words of a tidied text, and pairs of single characters, since those are the words of Chinese."""
    words = [word[:STEM] if word.isalpha() else word for word in text.split()]
    return words + [f"{a} {b}" for a, b in pairwise(words) if len(a) == len(b) == 1 and not (a + b).isascii()]


def term_counts(texts: Sequence[str] | np.ndarray) -> sparse.csr_matrix:
    """(items, N_TERMS)."""
    from sklearn.feature_extraction.text import HashingVectorizer  # Slow to import

    tidy = pc.utf8_slice_codeunits(pa.array(texts, pa.large_string()), 0, LONGEST_TEXT)
    tidy = pc.utf8_lower(pc.utf8_normalize(tidy, "NFKC"))
    tidy = pc.replace_substring_regex(tidy, r"https?://[!-~]+|[^\p{L}\p{M}\p{N}]+", " ")
    tidy = pc.replace_substring_regex(tidy, f"({UNSPACED})", r" \1 ")
    hasher = HashingVectorizer(analyzer=_terms, n_features=N_TERMS, alternate_sign=False, norm=None)
    return hasher.transform(tidy.to_pylist())


@dataclass(frozen=True, eq=False)
class TfIdf:
    """Gives `terms` (items, TERMS_PER_ITEM), filled up with −1, and their `weights`, of unit length."""

    idf: np.ndarray

    @classmethod
    def fitted(cls, training_counts: sparse.csr_matrix) -> "TfIdf":
        n_items, holding = training_counts.shape[0], training_counts.getnnz(axis=0)
        return cls(np.log((n_items + 2) / (holding + 1), dtype=np.float32))

    def __call__(self, texts: np.ndarray) -> Features:
        return self.weighed(term_counts(texts))

    def weighed(self, counts: sparse.csr_matrix) -> Features:
        lengths = np.diff(counts.indptr)
        item, weight = np.repeat(np.arange(len(lengths)), lengths), 1 + np.log(counts.data)
        weight *= self.idf[counts.indices]
        lengths = np.minimum(lengths, TERMS_PER_ITEM)
        kept = np.lexsort((-weight, item))[spans(counts.indptr[:-1], lengths)]
        terms = np.full((len(lengths), TERMS_PER_ITEM), -1, np.int32)
        weights, filled = np.zeros(terms.shape, np.float32), np.arange(TERMS_PER_ITEM) < lengths[:, None]
        terms[filled], weights[filled] = counts.indices[kept], weight[kept]
        return {TERMS: terms, WEIGHTS: weights / np.maximum(np.linalg.norm(weights, axis=1)[:, None], 1e-9)}


@dataclass(frozen=True)
class SentenceEncoder:
    """Gives the `embedding` of a sentence-transformers model or folder; NaN for an item without text."""

    name: str

    def __call__(self, texts: np.ndarray) -> Features:
        distinct, place = np.unique(texts, return_inverse=True)
        vectors = _loaded(self.name).encode(
            [text[:LONGEST_TEXT] for text in distinct], show_progress_bar=False
        )
        return {EMBEDDING: np.where((distinct == "")[:, None], np.nan, vectors).astype(np.float32)[place]}


TextEncoder = TfIdf | SentenceEncoder


@cache
def _loaded(name: str) -> Any:
    library = require("sentence_transformers")
    try:
        return library.SentenceTransformer(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"model.encoder={name} cannot be loaded as a sentence-transformers model or folder: {cause}"
        ) from None


def encoded(texts: np.ndarray, training: np.ndarray, name: str | None) -> tuple[TextEncoder, Features]:
    """An encoder, fitted on the items at `training` unless it has a `name`, and every item's features."""
    if name:
        progress.note(f"Encoding {len(texts):,} texts with {name}.")
        folder = Path(name).expanduser()
        encoder = SentenceEncoder(str(folder.resolve()) if folder.is_dir() else name)
        return encoder, encoder(texts)
    counts = term_counts(texts)
    tf_idf = TfIdf.fitted(counts[training])
    return tf_idf, tf_idf.weighed(counts)
