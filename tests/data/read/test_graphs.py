import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy import sparse

from dmhant import DataError, load_dataset
from dmhant.data.read.arrays import TEXT
from dmhant.data.read.graphs import read_graph
from dmhant.data.settings import DataSettings

CASCADES = [[0, 1, 2], [10, 2]]
PAIRS = [(0, 1), (2, 10), (10, 1)]
CLEAN = "0,1\n2,10\n10,1\n"
MATRIX = sparse.coo_array((np.ones(3), np.transpose(PAIRS)), shape=(11, 11))


def edges_of(edges, cascades=CASCADES, **settings):
    data = load_dataset(cascades, edges=edges, **settings)
    return sorted(map(tuple, data.user_ids[data.edges.T].astype(int).tolist()))


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", mark) for mark in (",", " ", "\t", ";", ", ", "   ")),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "0 1\n2\t10 \n 10 1\n",
        "Follower,Followee\n" + CLEAN,
        "who,whom\n" + CLEAN,
        "Who follows whom\n\n" + CLEAN,
        "Friends, March\n,\nsource,target\n" + CLEAN,
        "# A comment\n# Nodes: 4 Edges: 3\n" + CLEAN.replace(",", "\t"),
        "11 3\n" + CLEAN.replace(",", " "),
        "0,1,0.5\n2,10,1\n10,1,2\n",
        "since,followed_id,follower_id\n7,1,0\n7,10,2\n7,1,10\n",
        "user,follower\n1,0\n10,2\n1,10\n",
        pd.DataFrame(PAIRS, columns=["a", "b"]).to_csv(),
        pd.DataFrame(PAIRS).to_csv(index=False, header=False, quoting=1),
    ],
)
def test_edge_files(write, content):
    assert edges_of(write(content, "follows.csv")) == PAIRS


@pytest.mark.parametrize(
    "edges",
    [
        PAIRS,
        set(PAIRS),
        np.array(PAIRS),
        np.array(PAIRS).T,
        np.array(PAIRS).T.tolist(),
        torch.tensor(PAIRS).T,
        pd.DataFrame(PAIRS),
        pd.DataFrame(PAIRS, columns=["src", "dst"])[["dst", "src"]].assign(weight=1),
        MATRIX,
        MATRIX.tocsr(),
        (sparse.csr_matrix(([1, 1, 1], ([3, 1, 0], [2, 0, 2])), shape=(4, 4)), [10, 2, 1, 0]),
        nx.DiGraph(PAIRS),
    ],
    ids=lambda edges: type(edges).__name__,
)
def test_graphs_from_python(edges):
    assert edges_of(edges) == PAIRS


def test_typed_edge_files(tmp_path):
    frame = pd.DataFrame(PAIRS, columns=["source", "target"])
    frame.to_parquet(tmp_path / "e.parquet")
    frame.to_json(tmp_path / "e.jsonl", orient="records", lines=True)
    assert edges_of(tmp_path / "e.parquet") == edges_of(tmp_path / "e.jsonl") == PAIRS


def test_an_undirected_graph_leads_both_ways():
    assert edges_of(nx.Graph([(0, 1)])) == [(0, 1), (1, 0)]


def test_to_dgl_and_back():
    dgl = pytest.importorskip("dgl")
    assert edges_of(dgl.graph(tuple(torch.tensor(PAIRS).T))) == PAIRS
    graph = load_dataset(CASCADES, edges=PAIRS).to_dgl()
    assert graph.user_ids.tolist() == ["0", "1", "10", "2"]
    assert torch.stack(graph.edges()).tolist() == [[0, 2, 3], [1, 1, 2]]
    assert edges_of(graph) == PAIRS


def test_a_first_edge_is_not_taken_for_a_header(write):
    assert edges_of(write("3 2\n1 2\n2 3\n"), [[1, 2, 3]]) == [(1, 2), (2, 3), (3, 2)]
    assert load_dataset([["source", "b"]], edges=write("source,target\nb,source\n")).counts["edges"] == 2
    assert load_dataset([["a", "b"]], edges=write("x,y\ny,a\n")).counts["edges"] == 2


@pytest.mark.parametrize(
    ("users", "kept", "verb"), [("all", [(0, 1), (0, 99)], "Kept"), ("cascades", [(0, 1)], "Dropped")]
)
def test_what_is_set_aside_is_counted(users, kept, verb):
    edges = [(0, 1), (0, 1), (2, 2), (0, 99)]
    assert edges_of(edges, users=users) == kept
    data = load_dataset(CASCADES, edges=edges, users=users)
    keys = ("edges", "self_loops", "repeated_edges", "edges_to_unknown_users", "graph_only_users")
    assert [data.counts[key] for key in keys] == [4, 1, 1, 1, 1]
    assert data.notes[:2] == ("Dropped 1 self-loop.", "Dropped 1 repeated edge.")
    assert data.notes[2].startswith(f"{verb} 1 edge with 1 user in no cascade")


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("a", "b")], "shares no ids"),
        ([(0, 1), (0, 1, 2)], "Edge 1: expected a .* pair"),
        ([(0, None)], "Each edge has an empty or ignored end"),
        (np.array([[0, 1], [2, 10]]), "2 × 2"),
        (np.eye(3), "shape"),
        (sparse.eye(2, 3), "square"),
        ((MATRIX, [1, 2]), "11 different ids"),
        (pd.DataFrame(columns=["a", "b", "c"]), "has 3 columns.*data.edge_columns"),
        (5, "cannot be"),
        ("no-such-file.csv", "does not exist"),
    ],
)
def test_bad_graphs(edges, message):
    with pytest.raises(DataError, match=message):
        edges_of(edges)


def test_a_bad_line_is_named(write):
    with pytest.raises(DataError, match="follows.csv, line 4"):
        edges_of(write(CLEAN + "2\n0,2\n", "follows.csv"))


def test_a_folders_graph_is_used_unless_left_out(write):
    write(CLEAN, "set/edges.txt")
    folder = write("0 1,1 2,2 3\n10 4,2 5\n", "set/cascades.txt").parent
    assert edges_of(None, folder) == PAIRS
    assert edges_of("none", folder) == []


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("1,7,0,1\n0,8,2,10\n1,9,10,1\n", {"edge_columns": [3, 4]}),
        ("idol,since,fan\n1,7,0\n10,8,2\n1,9,10\n", {"edge_columns": ["fan", "idol"]}),
        ("% asym unweighted\n0 1 1 7\n2 10 1 8\n10 1 1 9\n", {}),
        ("% sym\n" + CLEAN, {"undirected": False}),
        ("# Directed graph\n# FromNodeId\tToNodeId\n" + CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "::"), {"separator": "::"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN, {"encoding": "utf-16", "separator": "::", "header": True}),
        ("0,a\n1,b\n2,c\n10,d\n\n1,0\n10,2\n1,10\n", {}),
        ("0,0\n1,1\n2,2\n10,10\n\n1,0,0,0.5\n10,2,0,0.5\n1,10,0,0.5\n", {}),
    ],
)
def test_edge_files_of_other_shapes(write, content, settings):
    assert edges_of(write(content, "follows.txt"), **settings) == PAIRS


def test_edges_lead_both_ways_if_the_file_or_the_setting_says(write):
    both = [(0, 1), (1, 0)]
    assert edges_of(write("% sym unweighted\n0 1\n")) == edges_of([(0, 1)], undirected=True) == both


def test_further_edges_may_be_plain_whatever_the_runs_columns(write):
    for content, columns in (("follower,followed\na,b\n", [2, 1]), ("a,b\n", [3, 4]), ("b,a\n", [2, 1])):
        graph = read_graph(write(content), pa.array(["a"], TEXT), DataSettings(edge_columns=columns))
        assert graph.names.take(graph.pairs[:, 0]).to_pylist() == ["a", "b"]
