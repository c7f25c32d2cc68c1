"""A fixed, weighted, directed graph in the form that `aggregate` reads."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


class Graph(torch.nn.Module):
    """Edges from S sources to T targets, numbered in CSR order. `.to(device)` moves it with its model.

    Args:
        matrix: (T, S) SciPy sparse matrix: entry (t, s) weighs the message from s to t.
    """

    offsets: Tensor  # (T + 1,) where each target's edges start
    source: Tensor  # (F,)
    target: Tensor  # (F,)
    weight: Tensor  # (F,)
    back_offsets: Tensor  # (S + 1,) the same for the transposed graph, which the backward pass walks
    back_target: Tensor
    back_edge: Tensor
    back_weight: Tensor

    def __init__(self, matrix: Any) -> None:
        super().__init__()
        matrix = sparse.csr_array(matrix)
        self.n_targets, self.n_sources = matrix.shape
        numbers = np.arange(matrix.nnz, dtype=np.int32)
        back = sparse.csr_array((numbers, matrix.indices, matrix.indptr), shape=matrix.shape).tocsc()
        indices = {
            "offsets": matrix.indptr,
            "source": matrix.indices,
            "target": np.repeat(np.arange(self.n_targets, dtype=np.int32), np.diff(matrix.indptr)),
            "back_offsets": back.indptr,
            "back_target": back.indices,
            "back_edge": back.data,
        }
        weight = matrix.data.astype(np.float32)
        constants(self, weight=weight, back_weight=weight[back.data])
        constants(self, **{name: array.astype(np.int32) for name, array in indices.items()})

    @classmethod
    def normalised(cls, adjacency: Any) -> Graph:
        """D^(−1/2) (A + I) D^(−1/2), where D holds the row sums of A + I."""
        looped = sparse.csr_array(adjacency) + sparse.eye_array(adjacency.shape[0], dtype=np.float32)
        scale = sparse.diags_array(looped.sum(axis=1) ** -0.5)
        return cls((scale @ looped @ scale).tocsr().sorted_indices())

    @classmethod
    def averaging(cls, matrix: Any) -> Graph:
        """Each target takes the weighted mean of its sources."""
        sums = matrix.sum(axis=1).ravel()
        return cls((sparse.diags_array(1 / np.where(sums > 0, sums, 1)) @ matrix).tocsr().sorted_indices())

    def extra_repr(self) -> str:
        return f"sources={self.n_sources}, targets={self.n_targets}, edges={len(self.source)}"


def constants(module: torch.nn.Module, **arrays: np.ndarray) -> None:
    """Attach arrays that follow a module to its device, but are not saved with its weights."""
    for name, array in arrays.items():
        module.register_buffer(name, torch.from_numpy(np.ascontiguousarray(array)), persistent=False)


def edge_softmax(graph: Graph, logits: Tensor) -> Tensor:
    """Softmax of one logit per edge, over the edges that share a target."""
    zeros = logits.new_zeros(graph.n_targets)
    top = zeros.scatter_reduce(0, graph.target.long(), logits.detach(), "amax", include_self=False)
    weights = (logits - top.index_select(0, graph.target)).exp()
    return weights / zeros.index_add(0, graph.target, weights).index_select(0, graph.target)
