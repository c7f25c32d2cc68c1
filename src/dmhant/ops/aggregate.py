"""The weighted sum of messages, with DropMessage fused in: the operation behind every graph layer."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from dmhant.ops.backend import backend, on_numba, on_triton
from dmhant.ops.graph import Graph
from dmhant.ops.kernels import aggregate_numba
from dmhant.ops.masks import draw_seed, keep_mask
from dmhant.util.extras import require

CHUNK = 1 << 22  # The plain statement holds about this many elements of messages at a time.


def aggregate(
    graph: Graph, x: Tensor, weight: Tensor | None = None, rate: float = 0.0, seed: int | None = None
) -> Tensor:
    """out_t = Σ over edges e = (s → t) of w_e · x_s ⊙ ε_e / (1 − δ), each element of ε being 0 with chance δ.

    Args:
        graph: Edges from S sources to T targets.
        x: (S, d).
        weight: (F,) in the graph's edge order, and differentiable; the graph's own weights by default.
        rate: δ.
        seed: Fixes the mask; a new one is drawn by default.

    Returns:
        (T, d).
    """
    weight = (graph.weight if weight is None else weight).to(x.dtype)
    if x.ndim != 2 or len(x) != graph.n_sources or weight.shape != graph.source.shape or not 0 <= rate < 1:
        raise ValueError(
            f"{graph} does not fit x {tuple(x.shape)}, weight {tuple(weight.shape)}, rate {rate}"
        )
    if seed is None:
        seed = draw_seed() if rate else 0
    if backend() == "dgl":
        return _with_dgl(graph, x, weight, rate, seed)
    if on_triton(x):
        require("triton")
        from dmhant.ops.kernels import aggregate_triton

        return _Fused.apply(aggregate_triton, graph, x, weight, rate, seed)
    if on_numba(x):
        return _Fused.apply(aggregate_numba, graph, x, weight, rate, seed)
    return _Chunked.apply(graph, x, weight, rate, seed)


def _factors(x: Tensor, weight: Tensor, rate: float, seed: int, first: int = 0) -> Tensor:
    """w_e · ε_e / (1 − δ) for the edges from `first` on."""
    if not rate:
        return weight[:, None]
    return (weight / (1 - rate))[:, None] * keep_mask(len(weight), x.shape[1], rate, seed, x.device, first)


def _with_dgl(graph: Graph, x: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
    dgl = require("dgl")
    sizes = {"source": graph.n_sources, "target": graph.n_targets}
    edges = dgl.heterograph({("source", "to", "target"): (graph.source, graph.target)}, sizes)
    return dgl.ops.u_mul_e_sum(edges, x.contiguous(), _factors(x, weight, rate, seed))


def _messages(
    x: Tensor, ends: Tensor, weight: Tensor, rate: float, seed: int
) -> Iterator[tuple[slice, Tensor]]:
    """Chunks of edges, each with its weighted and masked rows `x[ends]`."""
    step = max(CHUNK // x.shape[1], 1)
    for first in range(0, len(ends), step):
        edges = slice(first, first + step)
        yield edges, x.index_select(0, ends[edges]).mul_(_factors(x, weight[edges], rate, seed, first))


class _Chunked(torch.autograd.Function):
    """The plain statement. Autograd would keep every message and mask; here they are formed again."""

    @staticmethod
    def forward(ctx: Any, graph: Graph, x: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.rest = graph, rate, seed
        out = x.new_zeros(graph.n_targets, x.shape[1])
        for edges, messages in _messages(x, graph.source, weight, rate, seed):
            out.index_add_(0, graph.target[edges], messages)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (graph, rate, seed) = ctx.saved_tensors, ctx.rest
        grad_x = torch.zeros_like(x)
        grad_weight = torch.empty_like(weight) if ctx.needs_input_grad[2] else None
        for edges, masked in _messages(grad, graph.target, torch.ones_like(weight), rate, seed):
            if grad_weight is not None:
                grad_weight[edges] = (masked * x.index_select(0, graph.source[edges])).sum(1)
            grad_x.index_add_(0, graph.source[edges], masked.mul_(weight[edges, None]))
        return None, grad_x, grad_weight, None, None


class _Fused(torch.autograd.Function):
    """Never writes out the messages. `kernels` is the Numba or the Triton module."""

    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, graph: Graph, x: Tensor, weight: Tensor, rate: float, seed: int
    ) -> Tensor:
        ctx.own = weight is graph.weight
        x, weight = x.contiguous(), weight.contiguous()
        ctx.save_for_backward(x, weight)
        ctx.rest = kernels, graph, rate, seed
        out = x.new_empty(graph.n_targets, x.shape[1])
        kernels.gather(graph.offsets, graph.source, None, weight, x, rate, seed, out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        kernels, graph, rate, seed = ctx.rest
        grad, grad_x, grad_weight = grad.contiguous(), None, None
        if ctx.needs_input_grad[2]:
            grad_x = torch.empty_like(x)
            back = graph.back_offsets, graph.back_target, graph.back_edge
            kernels.gather(
                *back, graph.back_weight if ctx.own else weight[graph.back_edge], grad, rate, seed, grad_x
            )
        if ctx.needs_input_grad[3]:
            grad_weight = torch.empty_like(weight)
            kernels.edge_dots(graph.source, graph.target, x, grad, rate, seed, grad_weight)
        return None, None, grad_x, grad_weight, None, None
