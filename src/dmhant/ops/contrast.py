"""The contrastive loss InfoNCE."""

from torch import Tensor
from torch.nn.functional import normalize

from dmhant.data.batches import Prefixes
from dmhant.ops.cross_entropy import linear_cross_entropy


def info_nce(queries: Tensor, keys: Tensor, matches: Tensor, temperature: float) -> Tensor:
    """The mean over queries i of −log softmax_j(cos(q_i, k_j) / τ) at j = `matches[i]`.

    Args:
        queries: (n, d).
        keys: (m, d).
        matches: (n,).
    """
    zeros = matches.new_zeros(len(matches))
    nobody, bias = Prefixes(matches, zeros, zeros, 0), keys.new_zeros(len(keys))
    total = linear_cross_entropy(normalize(queries) / temperature, normalize(keys), bias, matches, nobody)
    return total / len(queries)
