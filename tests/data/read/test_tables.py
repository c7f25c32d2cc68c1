import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dmhant import DataError, load_dataset
from dmhant.data.read import files
from dmhant.data.read.sources import read_cascades
from dmhant.data.settings import DataSettings

LONG = "1234567890123456789"
CLEAN = f"cascade,user,time\nx,007,10\nx,NA,20\nx,null,30\ny,Zoë,15\ny,{LONG},25\ny,7,35\n"
USERS = {"x": ["007", "NA", "null"], "y": ["Zoë", LONG, "7"]}
HEADER, *ROWS = CLEAN.splitlines()
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"user": str}, keep_default_na=False)

SAVED = {
    "clean": CLEAN,
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in ("\t", ";", "|", " ", "  ", ", ", " ; ")},
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "header spelling": CLEAN.replace(HEADER, " Cascade ID ,USER_ID, Time (UTC)"),
    "other usual names": CLEAN.replace(HEADER, "post_id,author,reposted_at"),
    "column order": FRAME[["time", "user", "cascade"]].to_csv(index=False),
    "index and text columns": FRAME.assign(text='a "b",\nc').to_csv(),
    "shuffled": "\n".join([HEADER, *ROWS[::-1]]),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "blank rows": CLEAN.replace("\n", "\n  \n"),
    "title": 'Users, by cascade\n"exported\n,,\n' + CLEAN,
    "title and crlf": ("\ufeffsep=;\n\n" + CLEAN).replace(",", ";").replace("\n", "\r\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "quoted after a space": FRAME.to_csv(index=False, quoting=1).replace(",", ", "),
    "comments": "# A log\n% of events, by user\n" + CLEAN.replace("\ny,", "\n# next\n#note\ny,", 1),
    "header in a comment": "# columns of this log\n# " + CLEAN.replace(",", " "),
    "several lines of title": "Made by, ana, today\n" * 4 + CLEAN,
    "row numbers from R": "\n".join([HEADER, *(f"{n},{row}" for n, row in enumerate(ROWS, 1))]),
    "unquoted text at the end": CLEAN.replace("time\n", "time,text\n").replace("0\n", "0,a, b, c\n"),
    "several cells under the last name": CLEAN.replace("\n", ",1,2,3\n").replace("time,1,2,3", "time,x"),
    "tabs without quoting": CLEAN.replace("\n", ',"a\n').replace('time,"a', "time,x").replace(",", "\t"),
    "decimal comma": FRAME.astype({"time": float}).to_csv(index=False, sep=";", decimal=","),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it(write, users_of, way):
    data = load_dataset(write(SAVED[way]))
    assert users_of(data) == USERS
    assert data.cascades.times.tolist() == [10, 20, 30, 15, 25, 35]


def test_every_kind_of_table_agrees(write, tmp_path):
    FRAME.to_parquet(tmp_path / "events.parquet")
    lines = FRAME.to_json(orient="records", lines=True).replace(f'"{LONG}"', LONG).replace('"7"', "7")
    sources = [tmp_path / "events.parquet", write(lines, "events.jsonl"), FRAME, pa.table(FRAME)]
    sources += [
        FRAME.astype("category"),
        FRAME.astype(object),
        FRAME.set_index("cascade"),
        FRAME.reindex(range(8)),
    ]
    sources += [write(CLEAN, "folder/log.csv").parent]
    assert {load_dataset(source).fingerprint for source in sources} == {
        load_dataset(write(CLEAN)).fingerprint
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER + "\n", "no events"),
        ("\n".join(ROWS), "no column for the cascade.*data.header=false"),
        ("cascade,who\nx,a\n", "no column for the user.*data.columns.user"),
        ("post,topic,user\nx,y,a\n", "'post' or 'topic'.*data.columns.cascade"),
        ("cascade,user,step\nx,a,2\nx,b,1\n", "data.columns.time=NAME.*data.clock=none"),
        (CLEAN + "\nz,a,b,4\n", "line 9: expected 3 cells"),
        ("Title\n" + CLEAN + "Total\n", "line 9: expected 3 cells"),
        (CLEAN + "x,a,\n", "line 8: the time is missing"),
        (CLEAN + "x,a,soon\n", "line 8: the time 'soon'"),
        (CLEAN + "x,1.23457E+18,5\n", "line 8.*rounded by a spreadsheet"),
        (CLEAN.replace("time\n", "time\n-,-,s\n"), "line 2: this is a row of units"),
        ("cascade,user,fee\n(id),(name),$\nx,a,1\nx,b,1\n", "line 2: this is a row of units"),
        (CLEAN.replace(",10", ",#DIV/0!"), "line 2.*not a number like the others"),
        (CLEAN + CLEAN, "line 8: the header comes again"),
        ('cascade,user,text\nx,a,"open\nx,b,\nx,c,"again\n', "line 2: a double quote"),
        ('cascade,user,time,text\nx,a,1,"two\nlines"\nx,b,?,\n', "line 4: the time"),
        ("cascade,user,time\n\nx,a,01/02/2024\n", "line 3.*ambiguous.*year first"),
        (CLEAN.encode("latin-1"), "line 5: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_errors_name_the_file_the_line_and_the_fix(write, content, message):
    with pytest.raises(DataError, match=f"events.csv.*{message}"):
        load_dataset(write(content))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.jsonl", '{"cascade": 1, "user": 2}\n\n{"cascade": 1,\n', "line 3.*not a JSON object"),
        ("e.jsonl", '{"cascade": 1, "user": [2]}\n', "line 1: 'user' must be text"),
        ("e.jsonl", '{"cascade": 1, "user": 2, "time": Infinity}', "line 1.*not finite"),
        ("e.json", '[{"cascade": 1, "user": 2},\n', "line 2.*cut short"),
        ("e.xlsx", CLEAN, "cannot be read as a workbook"),
        ("e.parquet", CLEAN, "cannot be read as Parquet"),
    ],
)
def test_errors_in_other_kinds_of_table(write, name, content, message):
    with pytest.raises(DataError, match=message):
        load_dataset(write(content, name))


def test_float_ids_are_taken_only_if_nothing_was_lost():
    assert load_dataset(pd.DataFrame({"cascade": 1, "user": [1.0, 2.0]})).user_ids.tolist() == ["1", "2"]
    with pytest.raises(DataError, match="row 1.*lost digits"):
        load_dataset(pd.DataFrame({"cascade": 1, "user": [1.0, float(LONG)]}))


def test_set_columns_win_and_must_exist(write, users_of):
    path = write("user_id,item_id\nx,a\nx,b\n")
    assert users_of(load_dataset(path, columns={"cascade": "User ID", "user": "item_id"})) == {
        "x": ["a", "b"]
    }
    assert "cascade from 'item_id'" in load_dataset(path).notes[0]
    with pytest.raises(DataError, match="no column 'item'. Did you mean 'item_id'"):
        load_dataset(path, columns={"cascade": "user_id", "user": "item"})


def test_separate_date_and_time_columns(write, users_of):
    data = load_dataset(write("cascade,user,date,time\nx,b,1970-01-02,01:00\nx,a,1970-01-01,02:00\n"))
    assert users_of(data) == {"x": ["a", "b"]} and data.cascades.times.tolist() == [7200, 90000]


def test_without_times_the_order_of_rows_counts(write, users_of):
    assert users_of(load_dataset(write("cascade,user,text\nx,b,hi\nx,a,ho\n"))) == {"x": ["b", "a"]}


def test_untimed_roots_may_stand_anywhere_if_every_cascade_has_one(write, users_of):
    data = load_dataset(write("cascade,user,time\nx,b,5\nx,a,\ny,c,\ny,a,7\n"))
    assert users_of(data) == {"x": ["a", "b"], "y": ["c", "a"]}
    assert (data.settings.clock, data.cascades.times.tolist()) == ("relative", [0, 5, 0, 7])


def test_what_missing_times_were_taken_for_is_said(write):
    assert "1 event without a time as the root" in load_dataset(write(CLEAN + "z,a,\nz,b,5\n")).notes[0]
    assert "time column is empty" in load_dataset(write("cascade,user,time\nx,a,\nx,b,\n")).notes[0]


def test_the_size_limits_are_named(write, monkeypatch):
    with write("").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(DataError, match="limit of 2 GiB"):
        load_dataset(file.name)
    monkeypatch.setattr(files, "MAX_ROWS", 5)
    with pytest.raises(DataError, match="limit of 5"):
        load_dataset(FRAME)


@pytest.mark.parametrize("header", ["cascade,user", "thing,who"])
def test_prefixes_under_a_runs_settings(write, header):
    run = DataSettings(format="ms-hgat", columns={"cascade": "thing", "user": "who", "time": "at"})
    raw = read_cascades(write(f"{header}\nz,b\na,c\nz,a\n"), run)
    assert (raw.cascade_ids.tolist(), raw.offsets.tolist()) == (["z", "a"], [0, 2, 3])
    assert raw.users.tolist() == ["b", "a", "c"] and np.isnan(raw.times).all()


def test_only_ids_from_the_input_count_as_names(write):
    sources = [write(CLEAN), {"x": ["a"]}, [["a"]], write("a 1\n", "cascades.txt")]
    assert [read_cascades(source).named for source in sources] == [True, True, False, False]


def test_prefixes_may_lack_some_times(write):
    raw = read_cascades(write("cascade,user,time\nz,b,9\nz,a,\nz,c,1\ny,b,2\ny,a,1\n"))
    assert raw.users.tolist() == ["b", "a", "c", "a", "b"]
    np.testing.assert_array_equal(raw.times, [9, np.nan, 1, 1, 2])
