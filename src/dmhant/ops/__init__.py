"""The few tuned operations that all models share.

Each has a plain PyTorch statement, which runs on any device and is the oracle of its tests.
"""

from dmhant.ops.aggregate import aggregate
from dmhant.ops.attention import causal_attention
from dmhant.ops.backend import product, use
from dmhant.ops.cross_entropy import linear_cross_entropy
from dmhant.ops.dropout import dropout
from dmhant.ops.graph import Graph, edge_softmax
from dmhant.ops.masks import draw_seed, keep_mask
from dmhant.ops.ranks import count_ranks

__all__ = [
    "Graph",
    "aggregate",
    "causal_attention",
    "count_ranks",
    "draw_seed",
    "dropout",
    "edge_softmax",
    "keep_mask",
    "linear_cross_entropy",
    "product",
    "use",
]
