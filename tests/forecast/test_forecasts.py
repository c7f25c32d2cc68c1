"""Forecasts against a simulator whose true distribution is known.

A cascade's appeal is Gamma(SHAPE) with a mean that its root's community sets. Users join in a Poisson process
of rate appeal · exp(−age / LIFETIME) / LIFETIME. So what is still to come is negative binomial.
"""

import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import dmhant
from dmhant import ConfigError, DataError, RunError
from dmhant.cli import main
from dmhant.forecast import training
from dmhant.forecast.moments import Moments
from dmhant.forecast.periods import Periods
from dmhant.forecast.spans import span_of

HOUR, START, SHAPE, MEANS, MEMBERS = 3600, 1_700_000_000, 2.0, (1.0, 4.0, 12.0), 150
LIFETIME = 3 * HOUR


def simulated(count, seed=0, start=START):
    rng, rows = np.random.default_rng(seed), []
    for key in range(count):
        community, begun = rng.integers(3), start + key * 1800 + rng.integers(1800)
        size = rng.poisson(rng.gamma(SHAPE, MEANS[community] / SHAPE))
        rows.append((f"s{seed}c{key}", f"root{community}{rng.integers(4)}", begun))
        joiners = zip(rng.choice(MEMBERS, size, replace=False), rng.exponential(LIFETIME, size), strict=True)
        rows += [(f"s{seed}c{key}", f"u{community}-{user}", begun + 1 + int(age)) for user, age in joiners]
    log = pd.DataFrame(rows, columns=["cascade", "user", "time"])
    return log[log.time < start + count * 1800]


def truth(log, observe, horizon):
    """Each cascade's true distribution of further joiners, in order of first mention."""
    cascades = log.assign(seen=log.time - log.groupby("cascade").time.transform("min") <= observe).groupby(
        "cascade", sort=False
    )
    mean = np.array(MEANS)[cascades.user.first().str[4].astype(int)]
    left, left_then = np.exp(-observe / LIFETIME), np.exp(-(observe + horizon) / LIFETIME)
    rate = SHAPE / mean + 1 - left
    return stats.nbinom(SHAPE + cascades.seen.sum().to_numpy() - 1, rate / (rate + left - left_then))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    simulated(2500).to_csv(folder / "events.csv", index=False)
    settings = [f"data.path={folder / 'events.csv'}", "data.time_unit=s", "--model", "evidence"]
    assert main(["train", *settings, "model.train_targets=10000", "--out", str(folder / "run")]) == 0
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return dmhant.load(folder / "run")


NEW = simulated(300, seed=1, start=START + 2500 * 1800)


@pytest.mark.parametrize(
    ("observe", "horizon"), [(0, HOUR), (HOUR, 24 * HOUR), (2 * HOUR, HOUR), (8 * HOUR, 99 * HOUR)]
)
def test_forecasts_follow_the_true_distribution(run, observe, horizon):
    found, true = (
        run.forecast_many(NEW, observe=observe, horizon=horizon, top=0),
        truth(NEW, observe, horizon),
    )
    counts = np.arange(200)[:, None]
    assert np.abs(np.log1p(found["size"]) - (true.pmf(counts) * np.log1p(counts)).sum(0)).mean() < 0.1
    assert np.abs(found.anyone - true.sf(0)).mean() < 0.06
    assert 0.8 < (true.cdf(found.high) - true.cdf(found.low - 1)).mean() < 0.97
    assert np.abs(found.high - true.ppf(0.9)).mean() < 0.2 * true.ppf(0.9).mean() + 0.2


def test_chances_go_to_the_right_community_and_add_up_to_the_truth(run):
    found = run.forecast_many(NEW, observe="1h", horizon="1d", top=3 * MEMBERS)
    communities, totals = NEW.groupby("cascade", sort=False).user.first().str[4], {True: 0, False: 0}
    for community, users in zip(communities, found.users, strict=True):
        for entry in users:
            totals[entry["user"].startswith(f"u{community}")] += entry["probability"]
    expected = truth(NEW, HOUR, 24 * HOUR).mean().sum()
    assert totals[True] == pytest.approx(expected, rel=0.1) and totals[False] < 0.05 * expected


def test_nothing_falls_as_the_horizon_grows(run):
    horizons = np.geomspace(1, 40 * 24 * HOUR, 25)
    found = [run.forecast(cascade="s0c2490", horizon=horizon, top=999) for horizon in horizons]
    for key in ("size", "low", "high", "anyone"):
        assert (np.diff([forecast[key] for forecast in found]) >= -1e-9).all()
    chances = pd.concat([forecast.users.set_index("user").probability for forecast in found], axis=1)
    assert (chances.diff(axis=1).iloc[:, 1:] >= -1e-7).all(axis=None) and found[0].size < 0.01 < found[
        -1
    ].size


def test_silence_lowers_the_forecast_and_later_events_are_not_read(run):
    begun = NEW.time.min()
    early, late = (
        run.forecast(["root20"], [begun], now=begun + wait, horizon="1d") for wait in (60, 9 * HOUR)
    )
    assert early.size > 5 and late.size < 0.6 and early.anyone > 0.9 > 0.5 > late.anyone
    longer = run.forecast(
        ["root20", "u2-1", "stranger"], begun + np.array([0, 99, 200]), now=begun + 60, horizon="1d"
    )
    assert dict(longer) == dict(early)


def test_a_forecast_in_the_past_knows_nothing_of_what_followed(run):
    whole = run.data.memory("all", live=True)
    now = whole.cascades.start_times()[1000]
    past = replace(whole, cascades=whole.cascades.where(whole.cascades.times <= now))
    found = []
    for memory in (whole, past):
        outlook = run.forecaster.outlook(
            Moments(memory.cascades, np.arange(990, 999), np.full(9, now)), memory
        )
        found.append((outlook.signals, torch.from_numpy(run.forecaster.likeliest(outlook, HOUR, 5).chances)))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def test_labels_stop_at_their_periods_end_and_lone_roots_count(run):
    periods = Periods.of(run.data)
    moments = periods.train.drawn(4000, 60, 1e7, np.random.default_rng(0))
    counts = moments.further(np.full((len(moments), 1), 1e6))[:, 0]
    np.testing.assert_array_equal(np.isnan(counts), moments.now + 1e6 > run.data.splits.train.times.max())
    assert sum(len(period.index) for period in (periods.train, periods.valid, periods.test)) == 2500
    assert (periods.test.source.lengths[periods.test.index] == 1).any()


def test_the_backtest_is_near_the_best_possible(run, folder, capsys):
    asked = ["forecast", str(folder / "run"), "--backtest", "--observe", "1h", "--horizon", "12h"]
    assert main([*asked, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    msle, recall = (
        {name: figure["mean"] for name, figure in found[key].items()} for key in ("msle", "recall@100")
    )
    true, counts = truth(NEW, HOUR, 12 * HOUR), np.arange(200)[:, None]
    chances, logs = true.pmf(counts), np.log2(1 + counts)
    best = ((chances * logs**2).sum(0) - (chances * logs).sum(0) ** 2).mean()
    assert 0.75 * best < msle["forecast"] < 1.25 * best
    assert (
        msle["forecast"]
        < min(msle["boosted trees"], msle["self-exciting"], msle["log-linear"])
        < msle["constant"]
    )
    assert (
        0.6 < recall["forecast"] < 0.75 and recall["recency"] < 0.5
    )  # 100 of a community's 150 can be listed.
    assert main(asked) == 0 and "boosted trees" in capsys.readouterr().out
    with pytest.raises(DataError, match="Choose shorter"):
        run.backtest(observe="1h", horizon="30d")


def test_the_command_for_one_cascade_and_for_a_file(run, folder, tmp_path, capsys):
    asked, picture = ["forecast", str(folder / "run"), "--horizon", "90m"], tmp_path / "growth.png"
    assert main([*asked, "--cascade", "s0c2499", "--json", "--plot", str(picture)]) == 0
    one = json.loads(capsys.readouterr().out)
    assert one["size"] == pytest.approx(run.forecast(cascade="s0c2499", horizon=timedelta(minutes=90)).size)
    assert (
        one["low"] <= one["high"]
        and len(one["users"]) == 10
        and "past cascade" in one["users"][0]["explanation"]
    )
    assert (
        main([*asked, "--users", "root01", "--plot", str(picture)]) == 0
        and "80% interval" in capsys.readouterr().out
    )
    picture.write_text("someone's photograph")
    assert main([*asked, "--users", "root01", "--plot", str(picture)]) == 2

    NEW.replace({"cascade": {"s1c0": "=1+1"}}).to_csv(tmp_path / "new.csv", index=False)
    many = [*asked, "--cascades", str(tmp_path / "new.csv"), "--observe", "1h", "--out"]
    for name in ("table.csv", "table.csv", "list.json", "list.json"):
        assert main([*many, str(tmp_path / name)]) == 0
    table, listed = pd.read_csv(tmp_path / "table.csv"), json.loads((tmp_path / "list.json").read_text())
    assert table.cascade[0] == "'=1+1" and table["size"].tolist() == pytest.approx(
        [row["size"] for row in listed]
    )
    assert main([*many, str(tmp_path / "new.csv")]) == 2


def test_an_update_moves_the_present_and_keeps_the_weights(run, tmp_path):
    later = dmhant.load(run.update(NEW, out=tmp_path / "later").path)
    first = NEW[NEW.cascade == "s1c0"].sort_values("time")
    assert run.forecast(first.user, first.time, now=first.time.min(), horizon="1d").anyone > 0.4
    stored = later.forecast(cascade="s1c0", horizon="1d")
    assert stored.so_far == len(first) and stored.anyone < 0.05  # It is six days old by now.
    assert (
        later.backtest(observe="1h", horizon="1h")["msle"] == run.backtest(observe="1h", horizon="1h")["msle"]
    )


def test_a_relative_clock_and_the_pretrained_scorer():
    log = simulated(600)
    waits = log.assign(time=log.time - log.groupby("cascade").time.transform("min"))
    for data in (waits, log):
        run, begun = dmhant.pretrained(data, verbose=False), data.time[0] + 99 * HOUR
        small, large = (
            run.forecast([root], [begun], now=begun + 60, horizon=12 * HOUR) for root in ("root01", "root21")
        )
        assert small.size < 2 and 5 < large.size < 14 and large.users.user.str.startswith("u2").all()
        assert run.backtest(observe=HOUR, horizon=HOUR)["cascades"] > 30


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"cascade": "s0c9", "horizon": "1000d"}, "as long as the run's record"),
        ({"cascade": "s0c9", "horizon": 0}, "above 0"),
        ({"cascade": "s0c9", "horizon": "soon"}, "such as 90m"),
        ({"cascade": "s0c9", "horizon": 60, "now": START}, "has not started"),
        ({"cascade": "s0c9", "horizon": 60, "now": START + 1e8}, "First `update`"),
        ({"users": ["root01"], "times": [START - 1e6], "horizon": 60}, "before the run's record begins"),
        ({"users": ["root01", "u0-1"], "horizon": 60}, "without a time"),
    ],
)
def test_a_refusal_says_why(run, arguments, cause):
    with pytest.raises((ConfigError, DataError), match=cause):
        run.forecast(**arguments)


def test_runs_that_cannot_forecast_say_how_to_get_one_and_still_give_seeds():
    old = dmhant.load(Path(__file__).parents[1] / "fixtures" / "format-1" / "dmhant-plus")
    with pytest.raises(RunError, match="version 0.1.*Train again"):
        old.forecast(["a1"], horizon=60)
    untimed = dmhant.pretrained(
        simulated(300).drop(columns="time"), overrides=["data.ties=listed"], verbose=False
    )
    with pytest.raises(RunError, match="needs times"):
        untimed.forecast(["root01"], horizon=60)
    assert len(old.seeds(2)) == 2 and untimed.seeds(1).user[0].startswith("root2")


def test_seeds_cover_different_audiences(run, folder, capsys):
    assert main(["seeds", str(folder / "run"), "--count", "2", "--json"]) == 0
    assert {row["user"][:5] for row in json.loads(capsys.readouterr().out)} == {"root1", "root2"}
    reach = run.backtest_seeds(2)["test"]
    assert reach["forecast"] > reach["most started"]


@pytest.mark.parametrize(
    ("text", "minutes"), [("90m", 90), ("1h30m", 90), (" 1.5 Hours", 90), ("2w", 20_160), ("90", 90), (7, 7)]
)
def test_spans_in_the_datas_unit(text, minutes):
    assert span_of(text, 60, "horizon") == minutes


@pytest.mark.parametrize(
    ("text", "unit"), [("1M", 1), ("1y", 1), ("-5", 1), ("nan", 1), ("1,5h", 1), ("1h", None)]
)
def test_doubtful_spans_are_refused(text, unit):
    with pytest.raises(ConfigError):
        span_of(text, unit, "horizon")


def test_a_study_with_windows_writes_its_tables_and_keeps_its_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulated(400).to_csv("log.csv", index=False)
    Path("mine.yaml").write_text("{datasets: log.csv, rows: [pretrained], windows: {log: [3600, 7200]}}")
    assert main(["sweep", "mine.yaml"]) == 0
    first = capsys.readouterr().out
    assert (
        "Boosted trees" in first
        and Path("results/mine/results.md").read_text("utf-8").strip() == first.strip()
    )
    assert main(["sweep", "mine.yaml", "--report-only"]) == 0 and capsys.readouterr().out == first


def odd_log(kind):
    log = simulated(60)
    starts = log.groupby("cascade").time.transform("min")
    return {
        "one start": log.assign(time=log.time - starts + START),
        "one time": log.assign(time=START),
        "all zero": log.assign(time=0),
        "days": log.assign(time=log.time // 86_400),
        "untimed roots": log.assign(time=log.time.where(log.time > starts)),
        "tiny unit": log.assign(time=log.time * 1e9),
        "one cascade": log.assign(cascade="s0c0"),
        "nobody returns": log.assign(user=np.arange(len(log))),
        "lone roots": log.drop_duplicates("cascade"),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "one start",
        "one time",
        "all zero",
        "days",
        "untimed roots",
        "tiny unit",
        "one cascade",
        "nobody returns",
        "lone roots",
    ],
)
def test_odd_logs_still_give_finite_forecasts_and_seeds(kind, monkeypatch):
    monkeypatch.setattr(training, "FEWEST_STEPS", 20)
    run = dmhant.pretrained(odd_log(kind), verbose=False)
    found = run.forecast(["root01"], horizon=run.forecaster.longest / 2, explain=True)
    assert np.isfinite([found.size, found.anyone, *found.users.probability]).all() and found.low <= found.high
    assert len(found.users) and len(run.seeds(2))
