import numpy as np
import pytest

from dmhant import load_dataset
from dmhant.data.describe import describe
from dmhant.data.load import load
from dmhant.training.config import load_config


@pytest.fixture
def formats(benchmarks):
    if not (benchmarks.parent / "formats").is_dir():
        pytest.skip("no formats folder beside DMHANT_DATA")
    return benchmarks.parent / "formats"


@pytest.mark.parametrize(
    ("name", "read", "kept", "users", "edges", "sizes", "targets", "clock"),
    [
        ("douban", 3485, 3475, 12232, 396992, [2780, 347, 348], 5428, "absolute"),
        ("android", 679, 678, 2927, 48573, [542, 68, 68], 1220, "relative"),
        ("christianity", 589, 589, 1651, 35624, [471, 59, 59], 389, "relative"),
        ("twitter", 569, 569, 6126, 12045, [410, 46, 113], 1662, "absolute"),
        ("twitter-large", 3454, 3435, 12627, 0, [2748, 343, 344], 7861, "absolute"),
    ],
)
def test_benchmark_counts(benchmarks, name, read, kept, users, edges, sizes, targets, clock):
    found = describe(load_dataset(name, users="cascades", copies="keep"))
    assert (found["cascades"], found["users"], found["edges"], found["clock"]) == (read, users, edges, clock)
    assert (found["used"]["cascades"], found["used"]["users"]) == (kept, users)
    assert [part["cascades"] for part in found["splits"].values()] == sizes
    assert found["splits"]["test"]["targets"] == targets
    assert any("mid-record" in note for note in found["notes"]) == (name in ("douban", "twitter-large"))


def test_se_travel(benchmarks):
    data = load(load_config("se-travel").data)
    assert [data.counts[key] for key in ("events", "cascades", "users")] == [223_553, 25_345, 21_030]
    assert (len(data.cascades.users), data.edges.size, data.dated) == (136_204, 0, True)
    assert (data.settings.clock, data.settings.split, data.settings.max_length) == ("absolute", "time", None)


def test_twitter_cut_at_31(benchmarks):
    assert describe(load_dataset("twitter", max_length=31))["splits"]["test"]["targets"] == 1675


def test_table_1_of_the_paper(benchmarks):
    douban, christianity = (describe(load_dataset(name))["used"] for name in ("douban", "christianity"))
    assert (round(douban["mean_length"], 2), round(douban["interaction_density"], 2)) == (21.76, 6.18)
    assert (christianity["users"], round(christianity["friendship_density"], 2)) == (2897, 12.30)


@pytest.mark.parametrize("settings", [{}, {"clock": "none"}, {"edges": "none", "split": "random"}])
def test_resolved_settings_give_the_same_data(benchmarks, settings):
    data = load_dataset("christianity", **settings)
    again = load(data.settings)
    assert (again.fingerprint, again.settings) == (data.fingerprint, data.settings)


def test_discarding_times_keeps_a_benchmarks_split(benchmarks):
    timed, untimed = load_dataset("android"), load_dataset("android", clock="none")
    assert np.isnan(untimed.cascades.times).all()
    assert (timed.cascade_ids == untimed.cascade_ids).all() and untimed.settings.split == "start"


@pytest.mark.parametrize(
    ("folder", "columns", "counts"),
    [
        ("inf-vae", {}, (589, 1651, 15327, 35624)),
        ("forest", {}, (250, 7189, 13122, 0)),
        ("deephawkes", {}, (30, 6962, 7147, 0)),
        ("event-table", {"cascade": "user_id", "user": "item_id"}, (2798, 6001, 9476, 0)),
    ],
)
def test_other_layouts(formats, folder, columns, counts):
    data = load_dataset(formats / folder, columns=columns)
    assert tuple(data.counts[key] for key in ("cascades", "users", "events", "edges")) == counts
    if folder == "deephawkes":
        assert len(data.cascades.users) == 7096


def test_two_layouts_of_one_data_set_agree(formats):
    ours, theirs = load_dataset("christianity"), load_dataset(formats / "inf-vae")
    assert np.array_equal(ours.cascades.users, theirs.cascades.users)
    assert np.array_equal(ours.cascades.times, theirs.cascades.times)
    assert np.array_equal(ours.edges, theirs.edges)
    assert np.bincount(theirs.parts).tolist() == [411, 59, 119]
