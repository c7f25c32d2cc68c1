"""An append-only table of states that later steps read from, with gradients.

Plain autograd would copy the whole table at every step. Here a step costs only the rows that it touches.
An epoch of DMHANT on Douban takes 1.16 times as long with `torch.cat` in its place.
"""

from typing import Any

import torch
from torch import Tensor


class StateTable:
    """A table that starts as `first` and has room for `size` rows in all."""

    def __init__(self, first: Tensor, size: int) -> None:
        self._table, self._filled = first.new_empty(size, first.shape[1]), 0
        self.append(first)

    def append(self, rows: Tensor) -> None:
        """Add (n, d) rows after the last."""
        self._table = _Append.apply(self._table, rows, self._filled)
        self._filled += len(rows)

    def read(self, index: Tensor) -> Tensor:
        """The rows at `index`, which must have been filled."""
        self._table, rows = _Read.apply(self._table, index)
        return rows

    def table(self) -> Tensor:
        """All rows, once the table is full."""
        return self._table


class _Append(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, start: int) -> Tensor:
        ctx.rows = slice(start, start + len(rows))
        table[ctx.rows] = rows
        ctx.mark_dirty(table)
        return table

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None]:
        if not ctx.rows.start:
            return None, grad[ctx.rows], None
        if ctx.rows.stop == len(grad):  # The caller's gradient: earlier reads will add to a copy of it.
            grad = grad.clone(memory_format=torch.contiguous_format)
        return grad, grad[ctx.rows], None


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(index)
        ctx.mark_dirty(table)
        return table, table.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_rows: Tensor) -> tuple[Tensor, None]:
        return grad.index_add_(0, ctx.saved_tensors[0], grad_rows), None
