import csv
import json
import re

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
    assert list(rows[0]) == ["user", "probability", "someone_new"]
    chances = [row["probability"] for row in rows]
    assert chances == sorted(chances, reverse=True)
    assert sum(chances) + rows[0]["someone_new"] == pytest.approx(1, abs=1e-4)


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
        (["--cascade", "c1x"], "no cascade 'c1x'. Did you mean 'c1'"),
        ([], "Say what to predict from"),
        (
            ["--users", "ana", "--times", "20231201"],
            "looks like a date in digits.*looks like seconds since 1970",
        ),
        (["--users", "ana", "--times", "45261.5"], "looks like a spreadsheet's serial date"),
        (["--users", "ana,ben", "--times", "1710000000,1710000001000"], "Time 2.*looks like milliseconds"),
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
    assert re.search(message, err)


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
    assert found["probability"].sum() + found["someone_new"][0] == pytest.approx(1)
    assert run.predict(everyone).empty


@pytest.fixture(scope="module")
def habit():
    """One cascade in five goes ana, ben, cy, dee."""
    rng, log = np.random.default_rng(0), {}
    for number in range(200):
        users = ["ana", "ben", "cy", "dee"] if number % 5 == 0 else [f"u{k}" for k in rng.permutation(40)[:4]]
        times = 1_700_000_000 + 3600 * number + rng.integers(1, 300, 4).cumsum()
        log[f"post-{number}"] = list(zip(users, times.tolist(), strict=True))
    return dmhant.fit(data=dmhant.load_dataset(log), verbose=False), log


@pytest.mark.parametrize("memory", ["all", "evaluation"])
def test_a_habit_does_not_erase_itself(habit, memory):
    first = habit[0].predict(["ana", "ben"], memory=memory).iloc[0]
    assert first["user"] == "cy" and first["probability"] > 0.5


def test_only_the_cascade_that_is_asked_about_is_left_out():
    past = {f"c{i}": [(f"u{i % 7}", 100 * i + 1), (f"u{i % 7 + 1}", 100 * i + 2)] for i in range(40)}
    data = dmhant.load_dataset(past | {"own": [("a", 5000), ("b", 5007), ("c", 5020)]})
    run = dmhant.fit(data, model={"name": "cascade-knn", "live": False}, verbose=False)

    def sees_it(*prefix, **options):
        found = run.predict(*prefix, **options)
        return found["probability"][0] > 2 * found["probability"][1]

    assert sees_it(["a", "b"]) and sees_it(["a", "b"], [5000, 5008])
    assert not sees_it(["a", "b"], [5000, 5007]) and not sees_it(["a", "b"], cascade="own")


@pytest.mark.parametrize(("user", "near"), [("bem", "ben"), ("ZOË", "Zoë"), ("7", "007")])
def test_an_unknown_user_gets_a_ranking_and_a_note(world, user, near, capsys):
    assert main(["predict", str(world[0]), "--users", f"ana,{user}", "--json", "--explain"]) == 0
    out, err = capsys.readouterr()
    assert len(json.loads(out)) == 10
    assert f"does not know the user {user!r}. Did you mean {near!r}" in err


def test_after_an_update_nobody_who_is_already_in_is_predicted(habit):
    run, log = habit
    now = log["post-199"][-1][1] + 100
    today = {
        "post-195": [("u1", now)],
        "post-190": [("ana", now + 1)],
        "fresh": [("newbie", now), ("u2", now + 2)],
    }
    updated = run.update(today)
    found = updated.predict_many(today, top=100)
    for cascade, events in today.items():
        members = {user for user, _ in events + log.get(cascade, [])}
        assert set(found["user"][found["cascade"] == cascade]) == set(updated.data.dataset.user_ids) - members
    as_it_stands = updated.predict(cascade="post-195", top=100)
    assert as_it_stands["user"].tolist() == found["user"][found["cascade"] == "post-195"].tolist()
    assert updated.evaluate() == run.metrics


def test_a_stored_cascade_can_be_asked_about_as_it_once_stood(habit):
    run, log = habit
    users, times = zip(*log["post-195"], strict=True)
    assert run.predict(users[1:2], times[1:2], cascade="post-195").equals(
        run.predict(users[:2], cascade="post-195")
    )
    assert run.predict(users[:2], cascade="post-195")["user"][0] == "cy"


def test_only_earlier_predictions_are_overwritten(world, tmp_path):
    def written(out, *more):
        return main(["predict", str(world[0]), "--users", "ana", "--out", str(out), *more]) == 0

    for name in ("a.csv", "a.tsv", "a.json"):
        assert written(tmp_path / name, "--explain") and written(tmp_path / name) and written(tmp_path / name)
    for name, content in {"b.csv": "cascade,user,time\nx,ana,1\n", "b.json": '[{"user": "ana"}]'}.items():
        (tmp_path / name).write_text(content)
        assert not written(tmp_path / name) and (tmp_path / name).read_text() == content
    assert not written(world[0] / "users.json") and not written(world[0] / "checkpoint.pt", "--json")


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
    gap, before = 2000, (tmp_path / "old" / "data.npz").read_bytes()  # About the data's median gap
    query = ["ben", "ana"], [now + 900 * gap, now + 901 * gap]
    old = run.predict(*query)
    further = {
        f"new{k}": [(user, now + (100 * k + step) * gap) for step, user in enumerate(["ana", "ben", "aaron"])]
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
    rows = [("c3", members[0], 1.8e9), ("c3", newcomer, 1.8e9)]
    pd.DataFrame(rows, columns=["cascade", "user", "time"]).to_csv(tmp_path / "more.csv", index=False)
    assert main(["update", str(folder), str(tmp_path / "more.csv"), "--out", str(tmp_path / "new")]) == 0
    dataset = dmhant.load(tmp_path / "new").data.dataset
    assert len(dataset.cascades) == events["cascade"].nunique()
    assert dataset.user_ids[dataset.cascades[dataset.cascade_ids.tolist().index("c3")]].tolist() == [
        *members,
        newcomer,
    ]


def test_an_update_may_name_a_known_cascades_root_as_its_source():
    rows = [
        (f"c{n}", f"u{(n + k) % 9}", f"u{(n + k - 1) % 9}", 10 * n + k) for n in range(40) for k in (1, 2)
    ]
    table = pd.DataFrame(rows, columns=["cascade", "user", "from", "time"])
    run = dmhant.fit(
        dmhant.load_dataset(table, columns={"source": "from"}), model="popularity", verbose=False
    )
    grown = run.update(pd.DataFrame([("c36", "late", "u0", 400)], columns=table.columns)).data.dataset
    cascade = grown.cascades[grown.cascade_ids.tolist().index("c36")]
    assert grown.user_ids[cascade].tolist() == ["u0", "u1", "u2", "late"]


def test_updates_that_cannot_work_are_refused(world):
    with pytest.raises(DataError, match="position 1.*looks like milliseconds"):
        dmhant.load(world[0]).update([[("ana", 1.71e9), ("ben", 1.71e12)]])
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


def test_on_a_relative_clock_an_update_continues_from_the_roots_time(world, tmp_path):
    events = world[1].assign(time=world[1]["time"] - world[1].groupby("cascade")["time"].transform("min"))
    dmhant.fit(events, model="popularity", verbose=False).update(
        {"x": [("ana", 1000), ("ben", 1100)]}, out=tmp_path
    )
    run = dmhant.load(tmp_path)
    assert run.update({"x": [("007", 1200)]}).data.dataset.cascades.times[-3:].tolist() == [0, 100, 200]
    with pytest.raises(DataError, match="900 is before that of its cascade's root, 1000"):
        run.update({"x": [("007", 900)]})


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
