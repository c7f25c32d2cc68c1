import csv
import json

import numpy as np
import pandas as pd
import pytest
import small

import dmhant
from dmhant import DataError
from dmhant.cli import main

ODD = ["007", "NA", "null", "Zoë", "1234567890123456789", "=1+1", "ana", "ben", "a,b"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, (events, edges) = tmp_path_factory.mktemp("world"), small.events(ODD)
    events.to_csv(folder / "reposts.csv", index=False)
    pd.DataFrame(edges, columns=["follower", "followed"]).to_csv(folder / "follows.csv", index=False)
    data = [f"data.path={folder / 'reposts.csv'}", f"data.edges={folder / 'follows.csv'}"]
    assert main(["train", *data, "--out", str(folder / "run"), "train.epochs=2"]) == 0
    for name in ("reposts.csv", "follows.csv"):
        (folder / name).unlink()
    return folder / "run", events, edges


def trained(world, model, epochs=2, **data):
    dataset = dmhant.load_dataset(world[1], edges=world[2], **data)
    return dmhant.fit(dataset, model=model, train={"epochs": epochs}, verbose=False)


def test_the_command_prints_ids_as_given_with_probabilities(world, capsys):
    assert main(["predict", str(world[0]), "--users", "ana, ben", "--top", "1000", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert {row["user"] for row in rows} == set(world[1]["user"]) - {"ana", "ben"}
    assert list(rows[0]) == ["user", "probability"]
    chances = [row["probability"] for row in rows]
    assert chances == sorted(chances, reverse=True)
    assert sum(chances) == pytest.approx(1, abs=1e-4)


def test_a_file_of_prefixes_gives_a_table_in_which_formulas_stay_text(world, tmp_path):
    (tmp_path / "in.csv").write_text("Cascade;User\n=x;ana\n=x;007\ny;Zoë\n", "utf-8")
    arguments = ["predict", str(world[0]), "--cascades", str(tmp_path / "in.csv"), "--top", "200", "--out"]
    assert main([*arguments, str(tmp_path / "out.csv")]) == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines()))
    assert {row["cascade"] for row in rows} == {"'=x", "y"}
    assert {"'=1+1", "007", "NA", "a,b"} <= {row["user"] for row in rows}
    alone = dmhant.load(world[0]).predict(["ana", "007"], top=5)
    assert [float(row["probability"]) for row in rows[:5]] == pytest.approx(
        alone["probability"].tolist(), rel=1e-4
    )
    assert main([*arguments, str(tmp_path / "in.csv")]) == main([*arguments, str(world[0] / "run.json")]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--users", "ana,bem"], "does not know the user 'bem'. Did you mean 'ben'"),
        (["--users", "ZOË"], "Did you mean 'Zoë'"),
        (["--users", ","], "one or more user ids"),
        (["--users", "ana,ben", "--times", "1"], "2 users but 1 times"),
        (["--users", "ana,ben", "--times", "5,1"], "go backwards"),
        (["--users", "ana", "--times", "soon"], "'soon'"),
        (["--cascades", "nowhere.csv"], "nowhere.csv"),
    ],
)
def test_mistakes_exit_with_one_message(world, arguments, message, capsys):
    assert main(["predict", str(world[0]), *arguments]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err


@pytest.mark.parametrize(
    ("model", "split"),
    [("dmhant", "start"), ("dmhant-plus", "start"), ("dmhant-plus", "time"), ("cascade-knn", "time")],
)
def test_predictions_equal_the_evaluators_ranking(world, model, split):
    run = trained(world, model, split=split, published=True)
    test, dataset, ranks = run.data.splits.test, run.data.dataset, run.ranks["users"]
    places = []
    for m in range(len(test)):
        users, times = dataset.user_ids[test[m]], test.times[test.offsets[m] :]
        for i in range(test.first[m], len(users)):
            name = dataset.cascade_ids[test.keys[m]]
            found = run.predict(users[:i], times[:i], top=256, cascade=name, memory="evaluation")
            places.append(found["user"].tolist().index(users[i]))
    assert len(places) == len(ranks.better)
    assert ((ranks.better <= places) & (places <= ranks.better + ranks.tied)).mean() > 0.98  # Up to rounding.


@pytest.mark.parametrize("model", ["dmhant", "dmhant-plus", "cascade-knn"])
def test_a_prefix_longer_than_any_trained_on_is_never_returned(world, model):
    run = trained(world, model, max_length=5, split="start", published=True)
    everyone = run.data.dataset.user_ids.tolist()
    found = run.predict(everyone[2:], top=10)
    assert set(found["user"]) == set(everyone[:2])
    assert found["probability"].sum() == pytest.approx(1)
    assert run.predict(everyone).empty


def test_by_default_a_memory_holds_all_events_but_not_the_querys_own_future():
    past = [[f"u{i % 7}", f"u{i % 7 + 1}"] for i in range(40)]
    run = dmhant.fit(past + [["a", "b", "c"]], model="cascade-knn", verbose=False)
    assert set(run.predict(["b"], top=2)["user"]) == {"a", "c"}
    assert run.predict(["b", "a"], top=1)["probability"][0] == 1
    assert run.predict(["a", "b"], top=1)["probability"][0] == pytest.approx(1 / 9)


def test_explanations_state_what_is_in_the_data(world, capsys):
    folder, events, edges = world
    run, now = dmhant.load(folder), events["time"].max() + 10
    prefix = events["user"].value_counts().index[:3].tolist()
    found = run.predict(prefix, [now - 2, now - 1, now], explain=True)
    for user, evidence, text in zip(found["user"], found["evidence"], found["explanation"], strict=True):
        own = events[events["user"] == user]
        assert evidence["friends_in"] == [u for u in prefix if [u, user] in edges or [user, u] in edges]
        assert evidence["cascades"] == len(own)
        assert evidence["idle_for"] == pytest.approx(now - own["time"].max())
        for alike in evidence["most_alike"]:
            members = set(events["user"][events["cascade"] == alike["cascade"]])
            assert user in members
            assert set(alike["shared_users"]) == members & set(prefix)
        assert {"shared", "friends", "network"} <= set(evidence["shares"])
        assert f"In {len(own)} past cascade" in text
    assert any(evidence["friends_in"] for evidence in found["evidence"])
    assert main(["predict", str(folder), "--users", "ana,ben", "--explain"]) == 0
    assert "past cascade" in capsys.readouterr().out


def test_new_events_and_users_count_at_once_and_the_original_is_kept(world, tmp_path):
    run, now = trained(world, "evidence", epochs=12).save(tmp_path / "old"), world[1]["time"].max()
    before, query = (tmp_path / "old" / "data.npz").read_bytes(), (["ben", "ana"], [now + 500, now + 501])
    old = run.predict(*query)
    further = {
        f"new{k}": [("ana", now + 9 * k), ("ben", now + 9 * k + 1), ("aaron", now + 9 * k + 2)]
        for k in range(1, 9)
    }
    updated = run.update(further, edges=[("aaron", "ana")], out=tmp_path / "new")
    found = updated.predict(*query, top=15, explain=True).set_index("user")["evidence"]
    assert (found["aaron"]["cascades_alike"], found["aaron"]["friends_in"]) == (8, ["ana"])
    assert dmhant.load(tmp_path / "new").predict(*query).equals(updated.predict(*query))
    assert run.predict(*query).equals(old)
    assert (tmp_path / "old" / "data.npz").read_bytes() == before


def test_events_under_a_known_id_extend_that_cascade(world, tmp_path):
    folder, events, _ = world
    members = events["user"][events["cascade"] == "c3"].tolist()
    newcomer = next(user for user in ODD if user not in members)
    rows = [("c3", members[0], 1e10), ("c3", newcomer, 1e10)]
    pd.DataFrame(rows, columns=["cascade", "user", "time"]).to_csv(tmp_path / "more.csv", index=False)
    assert main(["update", str(folder), str(tmp_path / "more.csv"), "--out", str(tmp_path / "new")]) == 0
    dataset = dmhant.load(tmp_path / "new").data.dataset
    assert len(dataset.cascades) == events["cascade"].nunique()
    assert dataset.user_ids[dataset.cascades[dataset.cascade_ids.tolist().index("c3")]].tolist() == [
        *members,
        newcomer,
    ]


def test_updates_that_cannot_work_are_refused(world):
    with pytest.raises(DataError, match="cannot take in 1 new user, such as 'stranger'"):
        dmhant.load(world[0]).update([[("ana", 1), ("stranger", 2)]])
    with pytest.raises(DataError, match="need them too"):
        dmhant.load(world[0]).update([["ana", "ben"]])
    with pytest.raises(DataError, match="no memory"):
        trained(world, "dmhant").update([[("ana", 1), ("ben", 2)]])


def test_on_a_relative_clock_times_count_from_the_root(world):
    events = world[1].assign(time=world[1]["time"] - world[1].groupby("cascade")["time"].transform("min"))
    run = dmhant.fit(events, model="evidence", train={"epochs": 1}, verbose=False)
    early, shifted, slow = (
        run.predict(["ana", "ben"], times)["probability"] for times in ([0, 4], [100, 104], [0, 400])
    )
    assert early.equals(shifted)
    assert not np.allclose(early, slow)


def test_a_run_on_dates_explains_in_days_hours_and_minutes(world, tmp_path):
    events = world[1].assign(time=pd.to_datetime(world[1]["time"].rank(), unit="s"))
    dmhant.fit(events, model="evidence", train={"epochs": 1}, verbose=False, out=tmp_path)
    run, last = dmhant.load(tmp_path), events.loc[events["time"].idxmax()]
    root = next(user for user in ODD if user != last["user"])
    for wait, words in (("3D", "3 days"), ("30h", "30 hours"), ("7min", "7 minutes"), ("1s", "1 second")):
        found = run.predict([root], times=[last["time"] + pd.Timedelta(wait)], top=1000, explain=True)
        assert f"Last active {words} earlier." in found.set_index("user")["explanation"][last["user"]]


def test_dates_are_refused_by_a_run_on_numbers(world):
    run, dated = dmhant.load(world[0]), [[("ana", "2024-01-31 18:30"), ("ben", "2024-01-31 18:42")]]
    for attempt in (
        lambda: run.predict(["ana"], times=["2024-01-31"]),
        lambda: run.predict_many(dated),
        lambda: run.update(dated),
    ):
        with pytest.raises(DataError, match="are dates, but those of reposts.csv were numbers"):
            attempt()
