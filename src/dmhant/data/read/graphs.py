"""Friendship graphs from files and from other libraries. An edge leads from the follower to the followed."""

import re
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.read.arrays import TEXT, Where, first_true, sorted_names
from dmhant.data.read.columns import edge_columns, plain, shown
from dmhant.data.read.delimited import SEPARATORS, Delimited
from dmhant.data.read.ids import encode_ids
from dmhant.data.read.tables import Table, headed_table, is_frame, skipped, typed_table
from dmhant.util.errors import DataError

NAME_THE_ENDS = "Name the two columns of users `follower` and `followed` (or `source` and `target`)."


class EdgeList(NamedTuple):
    """A graph as given.

    Attributes:
        names: The distinct ids of the nodes, as Arrow text.
        pairs: (2, F) places in `names`, with any self-loops and repeats.
        listed: The number of edges as given.
    """

    names: pa.Array
    pairs: np.ndarray
    listed: int
    notes: tuple[str, ...] = ()


def read_graph(source: Any, known: pa.Array) -> EdgeList:
    """`known` holds the ids in the cascades, which tell a file's first edge from a header."""
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        table = typed_table(path)
        return _from_table(table) if table else _from_text(Delimited(path), known)
    if is_frame(source) and (table := typed_table(source)):
        return _from_table(table)
    if hasattr(source, "is_directed") and hasattr(source, "adj"):
        return _from_networkx(source)
    if _is_numbered(source):
        return _from_numbered(source, getattr(source, "user_ids", None))
    if isinstance(source, tuple) and len(source) == 2 and _is_numbered(source[0]):
        return _from_numbered(*source)
    return _from_ends(*_ends(source), lambda edge: f"Edge {edge}")


def _from_ends(followers: Any, followed: Any, where: Where, notes: tuple[str, ...] = ()) -> EdgeList:
    (left, starts), (right, ends) = (encode_ids(column, "user", where) for column in (followers, followed))
    names, places = sorted_names(pa.concat_arrays([left, right]))
    return EdgeList(names, np.stack([places[starts], places[len(left) :][ends]]), len(starts), notes)


def _from_table(table: Table) -> EdgeList:
    named = [
        place for place, name in enumerate(table.header) if not re.fullmatch(r"|unnamed\d+", plain(name))
    ]
    places = edge_columns(table.header) or named
    if len(places) != 2:
        raise DataError(f"{table.name} has the columns {shown(table.header)}. {NAME_THE_ENDS}")
    (followers, followed), where = table.read(places)
    return _from_ends(followers, followed, where, table.notes)


def _from_text(file: Delimited, known: pa.Array) -> EdgeList:
    """An edge on each line, perhaps below a title, comments, a header, or the counts of nodes and edges."""

    def is_known(cells: list[str]) -> bool:
        return pc.any(pc.is_in(known, pa.array(cells, TEXT))).as_py()

    table = headed_table(file, lambda row: edge_columns(row) is not None and not is_known(row))
    if edge_columns(table.header) and not is_known(table.header):
        return _from_table(table)

    lines = [line for line, text in enumerate(file.head) if not re.match(r"\s*$|[#%]+(\s|$)", text)]
    for separator in SEPARATORS:
        rows = file.first_rows(separator)
        widths = Counter(len(rows[line]) for line in lines if len(rows[line]) > 1)
        if widths and 2 * widths.total() >= sum(bool(rows[line]) for line in lines):
            break
    else:
        raise DataError(f"{file.path}: its lines are not edges. Put two ids on each, such as `ana,ben`.")
    width = max(widths, key=lambda width: (widths[width], -width))
    top = next(line for line in lines if len(rows[line]) == width or is_known(rows[line][:2]))
    first, notes = rows[top], skipped(file, separator, top, "the edges")

    def unheard_of(cells: list[str]) -> bool:
        """Whether no other line and no cascade names any of these."""
        if is_known(cells):
            return False
        others = f"\n{file.below(top + 1)}\n"
        edge = rf'[\s"{separator}]'
        return not any(
            cell and cell in others and re.search(edge + re.escape(cell) + edge, others) for cell in cells
        )

    if not any(cell.isdecimal() for cell in first) and widths.total() > 1 and unheard_of(first):
        notes += (f"Took {file.head[top][:60]!r} for the header of {file.path.name}.",)
        return _from_table(
            Table(str(file.path), first, lambda places: file.read(separator, top + 1, width, places), notes)
        )
    if width > 2:
        notes += (f"Read the first two of the {width} columns of {file.path.name}.",)
    (followers, followed), where = file.read(separator, top, max(widths), [0, 1])
    if separator == " " and first[0].isdecimal() and first[1:] == [str(len(followed) - 1)]:
        rest = _from_ends(followers[1:], followed[1:], lambda row: where(row + 1), notes)
        if float(first[0]) >= len(rest.names) and not all(is_known([cell]) for cell in first):
            return rest._replace(
                notes=(*notes, f"Took {' '.join(first)!r} for the counts of nodes and edges.")
            )
    return _from_ends(followers, followed, where, notes)


def _ends(source: Any) -> tuple[Any, Any]:
    """The two rows of an `edge_index`, or the two sides of pairs."""
    if hasattr(source, "shape"):
        tensor = hasattr(source, "cpu")
        array = np.asarray(source.cpu() if tensor else source)
        if array.shape == (2, 2) and not tensor:
            raise DataError(
                "A 2 × 2 array may be two pairs or an edge_index. Give the edges as a list of pairs."
            )
        if array.ndim != 2 or 2 not in array.shape:
            raise DataError(f"An array of edges has the shape (2, F) or (F, 2), not {array.shape}.")
        return tuple(array if len(array) == 2 else array.T)
    if not np.iterable(source) or hasattr(source, "keys"):
        raise DataError(
            f"The edges cannot be a {type(source).__name__}. Give a file, pairs, a DataFrame, a SciPy "
            "matrix, a NetworkX or DGL graph, or an edge_index."
        )
    pairs = [pair.tolist() if hasattr(pair, "tolist") else pair for pair in source]
    if (
        len(pairs) == 2
        and all(isinstance(row, list) for row in pairs)
        and len(pairs[0]) == len(pairs[1]) != 2
    ):
        return pairs[0], pairs[1]
    if (
        bad := first_true([not isinstance(pair, tuple | list) or len(pair) != 2 for pair in pairs])
    ) is not None:
        raise DataError(f"Edge {bad}: expected a (follower, followed) pair, found {str(pairs[bad])[:60]}.")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _from_networkx(graph: Any) -> EdgeList:
    """An undirected edge is a friendship, and leads both ways."""
    names, codes = encode_ids(list(graph), "user", lambda node: f"Node {node}")
    place = dict(zip(graph, codes, strict=True))
    pairs = np.array([(place[a], place[b]) for a, b in graph.edges()], np.int64).reshape(-1, 2).T
    back = pairs[::-1, (pairs[0] != pairs[1]) & (not graph.is_directed())]
    return EdgeList(names, np.concatenate([pairs, back], axis=1), pairs.shape[1])


def _is_numbered(source: Any) -> bool:
    return hasattr(source, "tocoo") or hasattr(source, "is_homogeneous")


def _from_numbered(graph: Any, ids: Any) -> EdgeList:
    """A SciPy matrix or a DGL graph. Node i is the user `ids[i]`, or else the user whose id is i."""
    if hasattr(graph, "tocoo"):
        size = graph.shape[0]
        if graph.shape != (size, size):
            raise DataError(f"A matrix of edges must be square, not {graph.shape}.")
        pairs = np.stack(graph.nonzero())
    elif graph.is_homogeneous:
        size, pairs = graph.num_nodes(), np.stack([ends.cpu().numpy() for ends in graph.edges()])
    else:
        raise DataError("The DGL graph has several types of node or edge. Choose one: graph[edge_type].")
    names, codes = encode_ids(
        np.arange(size) if ids is None else list(ids), "user", lambda node: f"Node {node}"
    )
    if not len(names) == len(codes) == size:
        raise DataError(f"The graph has {size} nodes, so it needs {size} different ids, not {len(names)}.")
    return EdgeList(names, pairs, pairs.shape[1])
