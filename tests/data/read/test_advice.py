"""Each error that names a setting is followed here, as a user would type it."""

import re
import shlex

import pytest

from dmhant import DataError
from dmhant.data.load import load
from dmhant.training.config import data_settings

PLAIN = "cascade,user,time\nx,b,2\nx,a,1\n"
SORTED = "cascade,user\n" + "".join(f"{c},{user}\n" for c in range(40) for user in "ab")


def two_rows(header, later, earlier):
    return f"{header}\nx,b,{later}\nx,a,{earlier}\n"


# The files, of which the first is read; the settings that fail; the advice; and what NAME and the like become
ADVICE = [
    ({"e.csv": two_rows("cascade,user,sent", "2024-01-02", "2024-01-01")}, "", "data.columns.time=sent", ""),
    (
        {"e.csv": two_rows("cascade,user,Sent (UTC)", 1700000009, 1700000001)},
        "",
        "'data.columns.time=.*?'",
        "",
    ),
    ({"e.csv": two_rows("cascade,user,step", 2, 1)}, "", "data.columns.time=NAME", "data.columns.time=step"),
    ({"e.csv": "cascade,user,rating\nx,a,5\nx,b,1\n"}, "", "data.clock=none", ""),
    ({"e.csv": "cascade,user,time\nx,a,1\nx,b,\ny,a,1\n"}, "", "data.clock=none", ""),
    (
        {"e.csv": two_rows("cascade,user,time", "01/02/2024", "02/01/2024")},
        "",
        "data.time_format=%d[^ ]*",
        "",
    ),
    (
        {"e.csv": two_rows("cascade,user,time", "2/1/2024 9:30", "1/2/2024 9:30")},
        "",
        "'data.time_format=%m.*?'",
        "",
    ),
    (
        {"e.csv": two_rows("cascade,user,time", "24/02/01", "24/01/31")},
        "",
        "data.time_format",
        "time_format=%y/%m/%d",
    ),
    ({"e.csv": "post,topic,user\nx,y,a\nx,z,b\n"}, "", "data.columns.cascade=NAME", "columns.cascade=post"),
    ({"e.csv": "cascade,who\nx,a\nx,b\n"}, "", "data.columns.user=NAME", "columns.user=who"),
    ({"e.csv": "0,1\nx,a\nx,b\n"}, "columns.cascade=0 columns.user=1", "data.header=true", ""),
    ({"e.csv": "x,a\nx,b\n"}, "columns.cascade=1 columns.user=2", "data.header=false", ""),
    ({"e.csv": PLAIN.replace(",", "¦")}, "", "data.separator", "separator=¦"),
    ({"e.csv": (PLAIN + "é,a,1\n").encode("cp1252")}, "", "data.encoding=cp1252", ""),
    ({"e.csv": PLAIN.encode("utf-16")}, "", "data.encoding=utf-16", ""),
    ({"e.csv": "cascade,user\nx,a\nx,b\n"}, "clock=absolute", "Leave data.clock out", "clock="),
    ({"e.csv": PLAIN}, "split=given", "data.split=random", ""),
    ({"e.csv": SORTED}, "", "data.ties=listed", ""),
    ({"e": '{"cascade": 1, "user": "a"}\n{"cascade": 1, "user": "b"}'}, "", "data.format=jsonl", ""),
    ({"e.json": '[{"cascade": ["a", "b"]}]'}, "", "data.format=json-lists", ""),
    ({"e.json": '[{"cascade": 1, "user": ["a", "b"]}]'}, "", "data.format=json-lists", ""),
    ({"e.json": '[["a", "b"]]'}, "", "data.format=json-lists", ""),
    ({"e.csv": PLAIN, "g.txt": "y z\nz y\n"}, "edges=g.txt", "data.edges=none", ""),
    ({"e.csv": PLAIN, "g.txt": "a b 1 2\nb a 1 3\n"}, "edges=g.txt", r"data.edge_columns=\[1,2\]", ""),
    ({"e.csv": PLAIN, "g.txt": "7,a,b\n8,b,a\n"}, "edges=g.txt", "data.edge_columns", "edge_columns=[2,3]"),
    (
        {"e.csv": PLAIN, "g.csv": "p,q,r\n,a,b\n"},
        "edges=g.csv edge_columns=p,q",
        "edge_columns",
        "edge_columns=q,r",
    ),
    ({"e.csv": PLAIN, "g.txt": "a->b\nb->a\n"}, "edges=g.txt", "data.separator", "'separator=->'"),
    ({".": "", "e.csv": PLAIN, "edges.txt": "a b", "graph.txt": "b a"}, "", "data.edges", "edges=graph.txt"),
    ({".": "", "e.csv": PLAIN, "f.csv": PLAIN}, "", "data.path", "path=e.csv"),
    ({".": "", "cascades.txt": "a 1,b 2", "train.txt": "a b 2"}, "", "data.format=topo-lstm", ""),
]


@pytest.mark.parametrize(("files", "given", "advice", "typed"), ADVICE, ids=[entry[2] for entry in ADVICE])
def test_advice_works(write, tmp_path, monkeypatch, files, given, advice, typed):
    monkeypatch.chdir(tmp_path)
    for name in files.keys() - {"."}:
        write(files[name], name)
    source, settings = next(iter(files)), shlex.split(given)
    with pytest.raises(DataError, match=advice) as error:
        load(data_settings(source, settings))
    data = load(
        data_settings(source, settings + shlex.split(typed or re.search(advice, str(error.value))[0]))
    )
    assert data.user_ids[data.cascades[data.cascades.lengths.argmax()]].tolist() == ["a", "b"]


def test_neither_a_rating_nor_an_id_is_offered_as_the_time(write):
    rows = "x,a,1,1294030472427834371,1700000000\nx,b,5,1294030472427834999,1700000060\n"
    with pytest.raises(DataError, match="data.columns.time=sent;"):
        load(data_settings(str(write("cascade,user,rating,status_id,sent\n" + rows))))


@pytest.mark.parametrize(
    "row", ['1,2,"see\nstory, person\nend"', "1,2,a story about a person", "1700000000,post,user"]
)
def test_no_row_is_taken_for_the_header(write, row):
    with pytest.raises(DataError, match="read as:\n  'what', 'who', 'text'"):
        load(data_settings(str(write("what,who,text\n" + f"1,2,ok\n{row}\n1,3,ok\n" * 3))))
