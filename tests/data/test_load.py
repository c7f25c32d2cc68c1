import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dmhant import ConfigError, DataError, load_dataset
from dmhant.data.dataset import UNUSED
from dmhant.data.load import load
from dmhant.data.splits import split


def test_lists_pairs_and_mappings_agree(users_of):
    sources = [
        ([["b", "a"], ["c", 7]], [[2, 1], [3, 4]]),
        ([np.array(["b", "a"]), ("c", 7)], np.array([[2, 1], [3, 4]])),
        ([[("b", 2), ("a", 1)], [["c", 3], [7, 4]]], None),
        ({0: ["b", "a"], 1: ["c", 7]}, {1: [3, 4], 0: [2, 1]}),
    ]
    for source, times in sources:
        data = load_dataset(source, times=times)
        mark = "" if isinstance(source, dict) else "#"
        assert users_of(data) == {f"{mark}0": ["a", "b"], f"{mark}1": ["c", "7"]}
        assert data.cascades.times.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("times", "clock", "split"),
    [
        (None, "none", "random"),
        ([[None, None], [None, None]], "none", "random"),
        ([[0, 5], [0, 6]], "relative", "random"),
        ([[None, 5], [0, 6]], "relative", "random"),
        ([[0, 5], [1, 6]], "absolute", "time"),
        ([[None, 5], [1, 6]], "absolute", "time"),
    ],
)
def test_default_clock_and_split(times, clock, split):
    settings = load_dataset([["a", "b"], ["b", "c"]], times=times).settings
    assert (settings.clock, settings.split, settings.max_length) == (clock, split, None)


def test_clock_none_discards_times_after_they_order_the_events():
    data = load_dataset([[("b", 2), ("a", 1)]], clock="none")
    assert data.cascades.users.tolist() == [0, 1] and np.isnan(data.cascades.times).all()


def test_everything_set_aside_is_counted_and_said():
    data = load_dataset([["a", "b", "a"], ["c", "c"], ["a", "b", "c", "d", "e"]], max_length=3)
    keys = ("events", "repeated_events", "one_user_cascades", "cut_cascades", "cut_events")
    assert [data.counts[key] for key in keys] == [10, 2, 1, 1, 2]
    assert len(data.notes) == 3
    assert data.cascade_ids[data.parts == UNUSED].tolist() == ["#1"]
    assert sorted(data.cascades.lengths) == [1, 2, 5]


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ([["a", "b"]], {"split": "time"}, "needs an absolute clock"),
        ([["a", "b"]], {"split": "start"}, "needs times"),
        ([["a", "b"]], {"split": "given"}, "needs split files"),
        ([["a", "b"]], {"clock": "absolute"}, "has no times"),
        ([["a", "b"]], {"times": [[1]]}, "one time for each"),
        ([[("a", 1), "b", ("c", 2), "d"]], {}, "position 1: the time is missing"),
        ([[("a", 1, 2)]], {}, "pair"),
        (["ana", "ben"], {}, "must be a list"),
        ([["a"], []], {}, "Cascade 1 is empty"),
        ([], {}, "no cascades"),
        ({"cascade": ["x"], "user": ["a"]}, {}, "DataFrame"),
        ("duoban", {}, "Did you mean 'douban'"),
        ("x" * 5000, {}, "cannot be read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes(source, settings, message):
    with pytest.raises(DataError, match=message):
        load_dataset(source, **settings)


def test_bad_settings():
    with pytest.raises(ConfigError, match="Did you mean 'split'"):
        load_dataset("simulated", spilt="time")
    with pytest.raises(ConfigError, match="data.path"):
        load_dataset()


def test_a_path_object_is_never_a_benchmark(write, monkeypatch, tmp_path):
    write("a 1,b 2\n", "twitter/cascades.txt")
    monkeypatch.chdir(tmp_path)
    data = load_dataset(Path("twitter"))
    assert data.n_users == 2 and load(data.settings).fingerprint == data.fingerprint


def test_reading_imports_neither_torch_nor_numba():
    code = "import sys, dmhant; dmhant.load_dataset([[1, 2]]); print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_own_data_is_not_cut():
    data = load_dataset([[f"u{n}" for n in range(k, k + 300)] for k in range(10)])
    assert data.counts["cut_events"] == 0 and split(data).test.n_targets == 299


@pytest.mark.parametrize("setting", [{"max_length": 10**9}, {"noise": 1e9}])
def test_huge_settings_are_refused(setting):
    with pytest.raises(ConfigError, match="less than or equal to"):
        load_dataset("simulated", **setting)
