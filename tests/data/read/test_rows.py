"""Which rows are events, which ids are whole, and where roots come from."""

import numpy as np
import pandas as pd
import pytest

from dmhant import DataError, load_dataset
from dmhant.data.read.sources import read_cascades
from dmhant.data.settings import DataSettings

COLUMNS = ["cascade", "user", "time"]
EVENTS = [("x", 1, 10), ("x", 2, 20), ("y", 2, 30), ("y", 1, 40)]
NO_EVENTS = [("x", None, 15), (None, 3, 16), ("z", -1, 17), (None, None, None)]


def test_rows_that_are_no_event_are_left_out_of_every_kind_of_table(write, tmp_path):
    frame = pd.DataFrame(NO_EVENTS + EVENTS, columns=COLUMNS)
    frame.to_parquet(tmp_path / "e.parquet")
    whole = frame.convert_dtypes()
    sources = [frame, tmp_path / "e.parquet", write(whole.to_json(orient="records"), "e.json")]
    for source in (*sources, write(whole.to_csv().replace(",17", ",never"))):
        data = load_dataset(source)
        assert data.fingerprint == load_dataset(pd.DataFrame(EVENTS, columns=COLUMNS)).fingerprint
        keys = ("cascades", "events", "rows_without_user", "rows_without_cascade", "ignored_events")
        assert [data.counts[key] for key in keys] == [2, 4, 1, 1, 1]


def test_the_placeholders_can_be_set():
    cascades = [["a", "-1", "[deleted]", "bot"]]
    for ignored, left in (
        ([], cascades[0]),
        ("[deleted]", ["a", "-1", "bot"]),
        (["bot", -1], ["a", "[deleted]"]),
    ):
        assert read_cascades(cascades, DataSettings(ignore_users=ignored)).users.tolist() == left
    data = load_dataset(cascades, edges=[("a", "bot"), ("a", "-1"), ("[removed]", "a")])
    assert (data.user_ids.tolist(), data.counts["ignored_edges"]) == (["a", "bot"], 2)


def test_a_deleted_root_does_not_change_the_clock(write):
    data = load_dataset(write("cascade,user,time\nx,[deleted],0\nx,a,5\nx,b,7\ny,a,0\ny,b,3\n"))
    assert (data.settings.clock, data.cascades.times.tolist()) == ("relative", [0, 3, 0, 2])


LONG = [str(number) for number in np.random.default_rng(0).integers(10**18, 2 * 10**18, 200)]


@pytest.mark.parametrize(
    "ids",
    [
        *([text] for text in ("9.06e+17", "9,06E+17", "9.06E17", "9e+17", "-1.2e+018", "9051234567890124.0")),
        ["3", "3.0"],
        [name[:15] + "0000" for name in LONG[:20]] + LONG[20:],
        [name[:15] + "0" for name in LONG[:20]],
        [name[:17] + "00" for name in LONG[:20]],
    ],
)
def test_damaged_ids_are_refused(ids):
    for cascades, edges in (
        ([ids], None),
        (pd.DataFrame({"cascade": ids, "user": "a"}), None),
        ([["a"]], [("a", i) for i in ids]),
    ):
        with pytest.raises(DataError, match="Export the data again"):
            load_dataset(cascades, edges=edges)


@pytest.mark.parametrize(
    "ids",
    [
        ["3e12", "1e5", "1501.00001", "2.0", "10.0.0.1", "1000000000000000000"],
        ["7", "007", "0", "00"],
        ["1", "108234567890123456789"],
        [name[:16] for name in LONG],
        [str(int(name) >> 12 << 12) for name in LONG],
    ],
)
def test_whole_ids_are_kept(ids):
    assert read_cascades([ids]).users.tolist() == ids


def test_cascades_stand_in_order_of_first_mention_and_spaces_do_not_part_them(write):
    raw = read_cascades(write("cascade,user\nz,b\nb,a \n z,a\nm, b\nb,c\n"))
    assert (raw.cascade_ids.tolist(), raw.users.tolist()) == (list("zbm"), list("baacb"))


@pytest.mark.parametrize(
    ("rows", "users", "times", "sources"),
    [
        ("b,c,9 a,b,5", "abc", [np.nan, 5, 9], [None, "a", "b"]),
        ("b,c,5 a,b,5", "a", [np.nan, 5, 5], None),
        ("a,b,5 a,c,5 ,a,5 a,d,5", "a", [5, 5, 5, 5], None),
        ("a,b,5 a,a,1", "ab", [1, 5], [None, "a"]),
        ("a,b,5 b,a,6 z,c,7", "abc", [np.nan, 5, 7], ["b", "a", None]),
        ("[deleted],b,5 b,c,6", "bc", [5, 6], [None, "b"]),
    ],
)
def test_a_source_column_supplies_the_root(write, rows, users, times, sources):
    path = write("cascade,from,user,time\n" + "".join(f"x,{row}\n" for row in rows.split()))
    raw = read_cascades(path, DataSettings(columns={"source": "from"}))
    assert "".join(raw.users).startswith(users) and raw.counts["users"] == len(times)
    np.testing.assert_array_equal(raw.times, times)
    if sources:
        answered = {row["user"]: row["source"] for row in raw.interactions if row["source"] >= 0}
        assert [
            raw.names[answered[user]].as_py() if user in answered else None for user in raw.codes
        ] == sources


def test_a_top_level_time_wins_over_nested_and_housekeeping_ones(write):
    record = '{"post": 1, "user": {"id": 2, "created_at": 3}, "created_at": 4, "retrieved_on": 5, "tags": []}'
    assert read_cascades(write(record, "e.jsonl")).times.tolist() == [4]
