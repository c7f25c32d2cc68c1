"""Parts that several comparison methods share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dmhant import nn, ops
from dmhant.data.batches import Batch
from dmhant.data.cascades import Cascades, spans
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.nn.output import PRODUCT_ROWS, blocks
from dmhant.ops.walks import deepwalk
from dmhant.util.errors import DataError

TAG = 8  # The width of position and time vectors that are appended to a user's.


def require_graph(context: Context, name: str) -> None:
    if not context.edges.size:
        raise DataError(
            f"{name} reads a prefix only through the friendship graph, and this data has none. "
            "Give one as data.edges, or choose a model that needs none, such as ndm."
        )


def table(rows: int, width: int, spread: float = 0.1) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.randn(rows, width) * spread)


def glorot(inputs: int, outputs: int) -> torch.nn.Linear:
    """A graph convolution's weights. The bias starts at zero: it would drown a mean over many neighbours."""
    layer = torch.nn.Linear(inputs, outputs)
    torch.nn.init.xavier_uniform_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
    return layer


def squares(tensors: Iterable[Tensor]) -> Tensor:
    return torch.stack([tensor.square().sum() for tensor in tensors]).sum()


def walk_vectors(context: Context, width: int) -> Tensor:
    """(N, width) DeepWalk vectors of the friendship graph, on the CPU."""
    return torch.from_numpy(deepwalk(context.friends, width, ops.draw_seed()))


def earlier(batch: Batch, x: Tensor, steps: int = 1) -> Tensor:
    """(P, d): the row that lies `steps` before each in its cascade, or zeros."""
    return x.roll(steps, 0).masked_fill((batch.position < steps)[:, None], 0)


def gaps(times: Tensor, position: Tensor) -> Tensor:
    """(P,) the time since the event before; NaN at a root, and where either time is unknown."""
    return (times - times.roll(1)).clamp(min=0).masked_fill(position == 0, torch.nan)


def prefix_sums(batch: Batch, x: Tensor) -> Tensor:
    """(P, d): the sum of each prefix's rows. In float64, other cascades leave no trace in a running total."""
    totals = x.T.contiguous().cumsum(1, dtype=torch.float64)
    before = torch.nn.functional.pad(totals, (1, 0)).index_select(1, batch.offsets[batch.cascade])
    return (totals - before).to(x.dtype).T.contiguous()


def prefix_means(batch: Batch, x: Tensor, logits: Tensor | None = None) -> Tensor:
    """(P, d): the mean of each prefix's rows, weighted by the softmax of small (P, 1) `logits` if given."""
    if logits is None:
        return prefix_sums(batch, x) / (batch.position[:, None] + 1)
    weights = logits.exp()
    return prefix_sums(batch, weights * x) / prefix_sums(batch, weights)


def total_hazards(batch: Batch, hazards: Callable[[slice], Tensor], classes: int) -> Iterator[Tensor]:
    """Blocks of (R, C) sums over each row's prefix, given the (n, C) `hazards` of a range of positions."""
    offsets, rows = batch.cascades.offsets, batch.host_rows
    for start, stop in zip(offsets[:-1], offsets[1:], strict=True):
        carried: Tensor | int = 0
        for block in blocks(stop - start, classes, PRODUCT_ROWS):
            sums = hazards(slice(start + block.start, start + block.stop)).cumsum(0) + carried
            first, last = rows.searchsorted([start + block.start, start + block.stop])
            carried = sums[-1]
            if first < last:
                yield sums[batch.rows[first:last] - (start + block.start)]


def ordered_pairs(cascades: Cascades, reach: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Every (earlier, later) pair of a cascade's events, at most `reach` apart, in order of the later one."""
    events, before = (
        np.arange(len(cascades.users)),
        np.minimum(cascades.position, reach or len(cascades.users)),
    )
    return spans(events - before, before), np.repeat(events, before)


def linked(graph: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether the graph has an entry at each of these places."""
    return graph[rows, columns] > 0 if len(rows) else np.zeros(0, bool)


def counted(rows: np.ndarray, columns: np.ndarray, size: int) -> sparse.csr_array:
    """(size, size): how often each pair occurs."""
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(size, size))


def precedences(context: Context) -> sparse.csr_array:
    """(N, N): entry (u, v) counts the training cascades in which u comes before v."""
    pairs = ordered_pairs(context.cascades, context.max_length if context.uncut else None)
    first, second = (context.cascades.users[events] for events in pairs)
    return counted(first, second, context.n_users)


def reposts(cascades: Cascades) -> tuple[np.ndarray, np.ndarray]:
    """The earlier and the later user of each two consecutive events."""
    later = np.flatnonzero(cascades.position > 0)
    return cascades.users[later - 1], cascades.users[later]


def memberships(context: Context, events: np.ndarray | slice = slice(None)) -> sparse.csr_array:
    """(N + M, N + M) on users, then training cascades: a user's row marks what they join in these events."""
    cascades, n_users = context.cascades, context.n_users
    return counted(cascades.users[events], n_users + cascades.owner[events], n_users + len(cascades))


def training_numbers(context: Context, cascades: Cascades) -> np.ndarray:
    """(B,) the number, among the training cascades, of the one that each of these is a part of."""
    return np.searchsorted(context.cascades.keys, cascades.keys)


def sinusoids(position: Tensor, width: int) -> Tensor:
    """(P, width): sin(i / 10000^(2k / width)) in column 2k, and its cosine in the next."""
    column = torch.arange(width, device=position.device)
    return (position[:, None] / 10_000 ** (column // 2 * 2 / width) + column % 2 * torch.pi / 2).sin()


def attend_over_time(x: Tensor, moments: Tensor, latest: Tensor) -> Tensor:
    """Σ over snapshots k ≤ t of softmax_k(θ_t · x_k / √d) x_k.

    Shapes: x (P, K, d), the `moments` θ (K, d), each position's `latest` snapshot t (P,) → (P, d).
    """
    logits = (x * moments.index_select(0, latest)[:, None]).sum(2) / x.shape[2] ** 0.5
    later = torch.arange(len(moments), device=x.device) > latest[:, None]
    return (logits.masked_fill(later, -torch.inf).softmax(1)[..., None] * x).sum(1)


class Waits(torch.nn.Embedding):
    """A vector for the time since the event before, in equal `bins` of the span of all training times."""

    def __init__(self, context: Context, bins: int) -> None:
        super().__init__(bins, TAG)
        torch.nn.init.normal_(self.weight, std=0.02)
        known = context.cascades.times[~np.isnan(context.cascades.times)]
        self.bin_width = (float(np.ptp(known)) if len(known) else 0.0) / bins or 1.0

    def of(self, batch: Batch) -> Tensor:
        bins = gaps(batch.times, batch.position).nan_to_num() / self.bin_width
        return self(bins.clamp(max=self.num_embeddings - 1).long())


class TiedModel(SequenceModel):
    """A model that scores with vectors made from its table of users: the first of its `states`, (C, d)."""

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        hidden, classes = self.encode_rows(batch), self.states()[0]
        return self.output.in_blocks(hidden, classes)


class CoAttention(torch.nn.Module):
    """x_j = m_u + π_j, and its logit tanh(s_uᵀ W x_j), for the user u at each position j.

    Shapes: a batch → (P, d) and (P, 1).
    """

    def __init__(self, context: Context, width: int, spread: float, dropout: float) -> None:
        super().__init__()
        self.sender, self.temporal = (table(context.n_users, width, spread) for _ in range(2))
        self.positions, self.drop = nn.Positions(context.max_length, width), nn.Dropout(dropout)
        self.form = torch.nn.Linear(width, width, bias=False)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        x = self.drop(self.temporal.index_select(0, batch.users) + self.positions(batch.position))
        return x, (self.sender.index_select(0, batch.users) * self.form(x)).sum(1, keepdim=True).tanh()


class GC2(torch.nn.Module):
    """Â dropout(Â E W₁ + b₁) W₂ + b₂, of widths d → 2d → d, with one table E for K graphs on n nodes.

    `spread()` gives Â E, (K·n, d), which is all the work on whole graphs. The rest is done for the wanted
    rows, k·n + node, and their neighbours alone; with one graph, `rows` may be left out to get them all.
    """

    def __init__(self, graphs: Sequence[sparse.csr_array], width: int, dropout: float) -> None:
        super().__init__()
        nodes, whole = graphs[0].shape[0], nn.Graph.normalised(sparse.block_diag(graphs, format="csr"))
        weight, source, offsets = whole.weight.numpy(), whole.source.numpy(), whole.offsets.numpy()
        self.matrix = sparse.csr_array((weight, source, offsets))
        self.graph = nn.Graph(sparse.csr_array((weight, source % nodes, offsets)))
        self.embedding, self.drop = table(nodes, width), nn.Dropout(dropout)
        self.first, self.second = torch.nn.Linear(width, 2 * width), torch.nn.Linear(2 * width, width)

    def spread(self) -> Tensor:
        return ops.aggregate(self.graph, self.embedding)

    def forward(self, spread: Tensor, rows: np.ndarray | None = None) -> Tensor:
        graph = self.graph
        if rows is not None:
            wanted = self.matrix[rows]
            near = np.bincount(wanted.indices) > 0
            graph = nn.Graph((wanted.data, (near.cumsum() - 1)[wanted.indices], wanted.indptr)).to(
                spread.device
            )
            spread = nn.lookup(spread, torch.as_tensor(np.flatnonzero(near), device=spread.device))
        return ops.aggregate(graph, self.drop(self.first(spread)) @ self.second.weight.T) + self.second.bias
