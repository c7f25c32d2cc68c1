"""Training cascades as a sequence of hypergraphs, one per slice of time."""

from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from dmhant.data.cascades import Cascades
from dmhant.ops.graph import Graph, constants


class TimeSlices(nn.Module):
    """Cuts time, or else position, into at most `count` slices with equal numbers of the given events.

    Called with (P,) times and positions, it gives each event's slice. `len(self)` stands for "after the last
    training event", which is also where an event without a time goes. An untimed root goes to slice 0.
    """

    ends: Tensor

    def __init__(self, cascades: Cascades, count: int) -> None:
        super().__init__()
        known = ~np.isnan(cascades.times)
        self.timed, self.untimed_roots = bool(known.any()), not known.all()
        moments = cascades.times[known] if self.timed else cascades.position.astype(np.float64)
        constants(self, ends=np.unique(np.quantile(moments, np.arange(1, count + 1) / count, method="lower")))

    def __len__(self) -> int:
        return len(self.ends)

    def forward(self, times: Tensor, position: Tensor) -> Tensor:
        if not self.timed:
            return torch.searchsorted(self.ends, position.to(self.ends.dtype))
        unknown = times.isnan()
        index = torch.searchsorted(self.ends, times.masked_fill(unknown, torch.inf))
        return index.masked_fill(unknown & (position == 0), 0) if self.untimed_roots else index

    def of_events(self, cascades: Cascades) -> np.ndarray:
        """(E,) the slice that each training event belongs to; −1 for an untimed root."""
        put = partial(torch.as_tensor, device=self.ends.device)
        index = self(put(cascades.times), put(cascades.position)).cpu().numpy()
        return np.where(np.isnan(cascades.times) & self.timed, -1, index)


class Slice(nn.Module):
    """One hypergraph. Its nodes are its `n_members` users, then roots that are not among them.

    Attributes:
        users: The user at each node.
        rows: Each node's latest earlier row in the table of states.
        roots: Each hyperedge's root, as a node.
        to_edges: Nodes → hyperedges, averaging.
        to_members: Hyperedges → members, averaging.
    """

    users: Tensor
    rows: Tensor
    roots: Tensor

    def __init__(self, cascades: Cascades, events: np.ndarray, latest: np.ndarray) -> None:
        super().__init__()
        owners, hyperedge = np.unique(cascades.owner[events], return_inverse=True)
        members, member = np.unique(cascades.users[events], return_inverse=True)
        roots = cascades.users[cascades.offsets[owners]]
        users = np.concatenate([members, np.setdiff1d(roots, members)])
        order = np.argsort(users)
        self.n_members = len(members)
        constants(self, users=users, rows=latest[users], roots=order[np.searchsorted(users[order], roots)])
        incidence = sparse.csr_array((np.ones(len(events)), (hyperedge, member)), (len(owners), len(users)))
        self.to_edges = Graph.averaging(incidence)
        self.to_members = Graph.averaging(incidence[:, : self.n_members].T)


class SlicedHypergraph(nn.Module):
    """A hyperedge is one cascade's events in one slice.

    Users' states are kept in one table: N initial rows, then a row for each member of each slice in turn.
    `versions[t, u]` is the row of user u's state before slice t.
    """

    versions: Tensor

    def __init__(self, cascades: Cascades, n_users: int, count: int = 8) -> None:
        super().__init__()
        self.time = TimeSlices(cascades, count)
        slice_of = self.time.of_events(cascades)
        versions = np.tile(np.arange(n_users), (len(self.time) + 1, 1))
        self.slices = nn.ModuleList()
        self.sizes = [n_users]  # The table's length before each slice, and at the end.
        for t in range(len(self.time)):
            part = Slice(cascades, np.flatnonzero(slice_of == t), versions[t])
            versions[t + 1 :, part.users[: part.n_members].numpy()] = self.sizes[-1] + np.arange(
                part.n_members
            )
            self.slices.append(part)
            self.sizes.append(self.sizes[-1] + part.n_members)
        constants(self, versions=versions)

    def __len__(self) -> int:
        return len(self.slices)
