"""Friendship graphs from files and from other libraries. An edge leads from the follower to the followed."""

import re
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.clock import Where
from dmhant.data.read.arrays import TEXT, first_true
from dmhant.data.read.columns import edge_columns, named, plain
from dmhant.data.read.delimited import Delimited, RawTable
from dmhant.data.read.files import read_file
from dmhant.data.read.ids import is_placeholder, number_users
from dmhant.data.read.tables import is_frame, open_table
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError
from dmhant.util.text import counted

# How KONECT, SNAP and Matrix Market open a file
UNDIRECTED = r"(?i)[#%]+ *(sym\b|undirected|MatrixMarket.* symmetric)"
KONECT = r"% *a?sym\b"


class EdgeList(NamedTuple):
    """A graph as given.

    Attributes:
        names: The distinct ids of the nodes, as Arrow text.
        pairs: (2, F) places in `names`, with any self-loops and repeats.
        listed: The number of edges as given.
        undirected: Whether each edge leads both ways; `read_graph` then gives it both ways in `pairs`.
        ignored: The number of edges left out because an end is missing or is a placeholder.
    """

    names: pa.Array
    pairs: np.ndarray
    listed: int
    notes: tuple[str, ...] = ()
    undirected: bool = False
    ignored: int = 0


def read_graph(
    source: Any, known: pa.Array, settings: DataSettings | None = None, strict: bool = False
) -> EdgeList:
    """`known` holds the ids in the cascades, which tell a file's first edge from a header.

    Unless `strict`, `data.edge_columns` yields to the usual names, or if the table lacks those columns.
    """
    settings = settings or DataSettings()
    graph = _as_given(source, known, settings, strict)
    names, pairs, notes = graph.names, graph.pairs, graph.notes
    empty = np.asarray(pc.equal(names, ""))
    blank = ignored = 0
    if (nobody := is_placeholder(names, settings.ignore_users) | empty).any():
        blank, dropped = int(empty[pairs].all(axis=0).sum()), nobody[pairs].any(axis=0)
        names, pairs = names.filter(~nobody), (np.cumsum(~nobody) - 1)[pairs[:, ~dropped]]
        if ignored := int(dropped.sum()) - blank:
            notes += (f"Left out {counted(ignored, 'edge')} with an empty or ignored end.",)
            if dropped.all():
                raise DataError("Each edge has an empty or ignored end. Choose others in data.edge_columns.")
    if undirected := graph.undirected if settings.undirected is None else settings.undirected:
        pairs = np.concatenate([pairs, pairs[::-1, pairs[0] != pairs[1]]], axis=1)
    return EdgeList(names, pairs, graph.listed - blank, notes, undirected, ignored)


def _as_given(source: Any, known: pa.Array, settings: DataSettings, strict: bool) -> EdgeList:
    if is_frame(source) or isinstance(source, str | PathLike):
        given = source if is_frame(source) else read_file(Path(source).expanduser())
        if isinstance(table := open_table(given, settings, strict=False), RawTable):
            return _from_table(table, settings, strict)
        text = max(table, key=lambda sheet: len(sheet.content))
        undirected = any(re.match(UNDIRECTED, line) for line in text.head[:3])
        return _from_text(text, known, settings, strict)._replace(undirected=undirected)
    if hasattr(source, "is_directed") and hasattr(source, "adj"):
        return _from_networkx(source)
    if _is_numbered(source):
        return _from_numbered(source, getattr(source, "user_ids", None))
    if isinstance(source, tuple) and len(source) == 2 and _is_numbered(source[0]):
        return _from_numbered(*source)
    return _from_ends(_ends(source), "Edge {}".format)


def _from_ends(columns: Any, where: Where, notes: tuple[str, ...] = ()) -> EdgeList:
    names, ends = number_users(columns, where)
    return EdgeList(names, np.stack(ends), len(ends[0]), notes)


def _from_table(table: RawTable, settings: DataSettings, strict: bool, usual: Any = None) -> EdgeList:
    """From `data.edge_columns`, else the `usual` places, else by the names, else from the only two."""
    header, places = table.header, usual or edge_columns(table.header)
    numbers = [str(place + 1) for place in range(len(header))]
    stated = [(named(numbers, name) or named(header, name))[:1] for name in settings.edge_columns or ()]
    if stated and (strict or (all(stated) and not edge_columns(header))):
        places = [*stated[0], *stated[1]]
    elif not places:
        places = [place for place, name in enumerate(header) if not re.fullmatch(r"|unnamed\d+", plain(name))]
    if len(set(places)) != 2:
        raise table.error(
            f"has {len(header)} columns. Give the follower's and the followed's, by name or by number, as in "
            "data.edge_columns=[1,2]."
        )
    return _from_ends(*table.read(places), table.notes)


def _from_text(text: Delimited, known: pa.Array, settings: DataSettings, strict: bool) -> EdgeList:
    """An edge on each line, perhaps below a title, comments, a header, counts, or a list of nodes."""

    def is_known(cells: list[str]) -> bool:
        return pc.any(pc.is_in(known, pa.array(cells, TEXT))).as_py()

    def is_header(cells: list[str]) -> bool:
        stated = [not name.isdecimal() and named(cells, name) for name in settings.edge_columns or ()]
        return bool((stated and all(stated)) or edge_columns(cells)) and not is_known(cells)

    if edges := _below_nodes(text):
        note = f"Took {text.name} for a NetInf network, in which a,b says that b follows a."
        return _from_table(edges.table(",", 0).noting(note), settings, strict, [1, 0])
    if headed := text.find_header(is_header):
        return _from_table(headed, settings, strict)

    separator, rows = text.separator, text.body(text.separator)
    width, count = text.usual_width(separator)
    if 2 * sum(len(row) > 1 for row in rows.values()) < max(len(rows), 1):
        raise DataError(f"{text.name}: its lines are not edges. Put two ids on each, or set data.separator.")
    top, first = next((line, row) for line, row in rows.items() if len(row) == width or is_known(row[:2]))
    if count > 1 and not (any(map(str.isdecimal, first)) or is_known(first) or _recurs(text, top)):
        note = f"Took {text.head[top][:60]!r} for the header of {text.name}."
        return _from_table(text.table(separator, top + 1, first).noting(note), settings, strict)

    table, usual = text.table(separator, top), None
    has_users = [is_known([row[place] for row in table.sample if row[place:]]) for place in range(width)]
    weighted = width == 3 and (all(has_users[:2]) or not has_users[2])
    if width == 2 or weighted or re.match(KONECT, text.head[0]):
        usual = [0, 1]
        if width > 2 and not settings.edge_columns:
            table = table.noting(f"Read the first two of the {width} columns of {text.name}.")
    graph = _from_table(table, settings, strict, usual)
    if separator == " " and first[0].isdecimal() and first[1:] == [str(graph.listed - 1)]:
        rest = _from_table(text.table(separator, top + 1), settings, strict, usual)
        if float(first[0]) >= len(rest.names) and not all(is_known([cell]) for cell in first):
            note = f"Took {' '.join(first)!r} for the counts of nodes and edges."
            return rest._replace(notes=(*graph.notes, note))
    return graph


def _recurs(text: Delimited, line: int) -> bool:
    """Whether a cell of this line comes again below it."""
    below, border = b"\n%s\n" % text.content.split(b"\n", line + 1)[-1], rf'[\s"{text.separator}]'.encode()
    cells = [cell.encode() for cell in text.rows(text.separator)[line] if cell]
    return any(cell in below and re.search(border + re.escape(cell) + border, below) for cell in cells)


def _below_nodes(text: Delimited) -> Delimited | None:
    """The edges of a NetInf network: `id,name` for each node, an empty line, then edges between those ids."""
    if not (top := re.match(rb"(?:\d+,.*\n){2,}+(?=\n+\d+,\d)", text.content)):
        return None
    lines, rest = top[0].splitlines(), text.content[top.end() :]
    nodes = dict(line.split(b",", 1) for line in lines)
    ends = {end for line in rest[: 2**16].split()[:100] for end in line.split(b",")[:2]}
    are_names = all(name == node or name not in nodes for node, name in nodes.items())
    is_netinf = len(nodes) == len(lines) and are_names and ends <= nodes.keys()
    return Delimited(text.name, rest, ",", above=len(lines)) if is_netinf else None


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
    if [type(row) for row in pairs] == [list, list] and len(pairs[0]) == len(pairs[1]) != 2:
        return pairs[0], pairs[1]
    misfits = [not isinstance(pair, tuple | list) or len(pair) != 2 for pair in pairs]
    if (bad := first_true(misfits)) is not None:
        raise DataError(f"Edge {bad}: expected a (follower, followed) pair, found {str(pairs[bad])[:60]}.")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _from_networkx(graph: Any) -> EdgeList:
    names, (codes,) = number_users([list(graph)], "Node {}".format)
    place = dict(zip(graph, codes, strict=True))
    pairs = np.array([(place[a], place[b]) for a, b in graph.edges()], np.int64).reshape(-1, 2).T
    return EdgeList(names, pairs, pairs.shape[1], undirected=not graph.is_directed())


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
    names, (codes,) = number_users([np.arange(size) if ids is None else list(ids)], "Node {}".format)
    if not len(names) == len(codes) == size:
        raise DataError(f"The graph has {size} nodes, so it needs {size} different ids, not {len(names)}.")
    return EdgeList(names, codes[pairs], pairs.shape[1])
