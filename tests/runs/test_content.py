"""Text, attributes and the pretrained scorer, from the file to the prediction."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import dmhant
from dmhant.cli import main
from dmhant.data.benchmarks.worlds import random_world
from dmhant.models import evidence

TOPICS = [
    "train tickets and railway stations",
    "visa and passport rules",
    "hiking in the mountains",
    "北京的烤鸭",
]
QUICK = {"model": "evidence", "verbose": False, "train": {"forecasts": False}}


def forum(telling=True):
    """Each topic has its ten answerers. Nothing but the text says which topic a question is on."""
    rng, rows = np.random.default_rng(0), []
    for key in range(400):
        topic, start = rng.integers(4), 1.7e9 + key * 5000
        rows.append(
            (f"q{key}", f"asker{rng.integers(20)}", start, TOPICS[topic if telling else rng.integers(4)])
        )
        rows.append((f"q{key}", f"t{topic}u{rng.integers(10)}", start + rng.integers(1, 999), "an answer"))
    return pd.DataFrame(rows, columns=["cascade", "user", "time", "title"])


def topics(table):
    return {int(user[1]) for user in table["user"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("content")
    forum().to_csv(folder / "events.csv", index=False)
    settings = [f"data.path={folder / 'events.csv'}", "data.columns.text=title", "data.time_unit=s"]
    assert main(["train", *settings, "--out", str(folder / "run")]) == 0
    return folder


def test_text_tells_who_answers_and_is_quoted(folder, capsys):
    assert dmhant.load(folder / "run").metrics["test"]["users"]["hits@10"] > 0.9
    for topic, text in ((1, "Do I need a VISA?"), (3, "烤鸭好吃吗")):
        assert (
            main(
                [
                    "predict",
                    str(folder / "run"),
                    "--users",
                    "asker1",
                    "--text",
                    text,
                    "--top",
                    "5",
                    "--explain",
                    "--json",
                ]
            )
            == 0
        )
        rows = json.loads(capsys.readouterr().out)
        assert topics(pd.DataFrame(rows)) == {topic} and f"“{TOPICS[topic]}”" in rows[0]["explanation"]


def test_text_that_says_nothing_gives_nothing():
    run = dmhant.fit(dmhant.load_dataset(forum(telling=False), columns={"text": "title"}), **QUICK)
    assert run.metrics["test"]["users"]["hits@10"] < 0.45  # Chance is 0.25, on 40 targets.


def test_prefixes_and_updates_bring_their_text_and_may_lack_it(folder, tmp_path):
    run = dmhant.load(folder / "run")
    new = pd.DataFrame(
        {"cascade": list("xyz"), "user": "asker2", "time": 1.703e9, "text": ["railway", "hiking", None]}
    )
    for found in (
        run.predict_many(new, top=5),
        run.predict_many(new.drop(columns="text"), items=new[["cascade", "text"]], top=5),
    ):
        assert [topics(found[found.cascade == key]) for key in "xy"] == [{0}, {2}] and len(found) == 15
    run.update(new, out=tmp_path / "later")
    later = dmhant.load(tmp_path / "later")
    assert topics(later.predict(cascade="y", top=5)) == {2}
    assert topics(later.predict(cascade="y", text="passport", top=5)) == {1}
    assert later.evaluate()["test"] == run.metrics["test"]


def test_a_repeated_event_is_activity_also_when_an_update_brings_it(folder):
    run, (first, again) = dmhant.load(folder / "run"), forum().iloc[:2].itertuples()
    later = run.update(pd.DataFrame({"cascade": [first.cascade], "user": [again.user], "time": [1.703e9]}))
    found = later.predict(["asker1"], [1.703e9 + 300], top=99, explain=True).set_index("user")
    assert "Last active 5 minutes earlier" in found.explanation[again.user]


def test_embeddings_as_an_array():
    log = forum()
    vectors = np.eye(4)[[TOPICS.index(text) for text in log.title[::2]]]
    run = dmhant.fit(data=log, overrides={"data.items": vectors}, **QUICK)
    assert topics(run.predict(["asker1"], text=[0, 0, 1, 0], top=5)) == {2}
    with pytest.raises(dmhant.DataError, match="4 numbers, not 2"):
        run.predict(["asker1"], text=[0, 1])


def test_attributes_tell_who_answers():
    log = forum()
    log.loc[::2, "user"] = [f"new{key}" for key in range(400)]
    country = {user: user[1] for user in log.user[1::2]} | dict(
        zip(log.user[::2], log.user[1::2].str[1], strict=True)
    )
    people = pd.DataFrame({"user": list(country), "country": [f"c{code}" for code in country.values()]})
    run = dmhant.fit(dmhant.load_dataset(log, user_features=people), **QUICK)
    assert run.metrics["test"]["users"]["hits@10"] > 0.9


def test_a_log_is_answered_without_a_run(folder, capsys):
    asked = ["--users", "asker1", "--text", "visa", "--top", "5", "--explain", "--json"]
    assert main(["predict", "--data", str(folder / "events.csv"), "data.columns.text=title", *asked]) == 0
    assert topics(pd.DataFrame(json.loads(capsys.readouterr().out))) == {1}
    assert main(["predict", str(folder / "run"), "--data", str(folder / "events.csv"), *asked]) == 2
    assert main(["predict", "--users", "asker1", str(folder / "run")]) == 0


@pytest.mark.parametrize(
    "cascades", [[["ana", "ben"]], [["ana"], ["ben"]], [[("ana", 5), ("ben", 6)], [("cy", 7)]]]
)
def test_the_smallest_logs_are_answered_too(cascades):
    run = dmhant.pretrained(cascades, verbose=False)
    assert "ben" in run.predict(["ana"])["user"].tolist()
    with pytest.raises(dmhant.RunError, match="keeps no events back"):
        run.evaluate()


def test_the_shipped_weights_beat_the_rules_on_a_world_that_they_never_saw():
    dataset = dmhant.load_dataset(**random_world(1003))
    run = dmhant.fit(
        dataset, model={"name": "pretrained", "adapt": False}, train={"forecasts": False}, verbose=False
    )
    assert run.comparison["verdict"] == "better" and evidence.PRETRAINED_FILE.stat().st_size < 1e6
    with np.load(evidence.PRETRAINED_FILE) as shipped:
        assert all(
            np.array_equal(shipped[name], value) for name, value in run.model.scorer.state_dict().items()
        )


def test_a_stored_run_keeps_its_weights_when_the_shipped_ones_change(tmp_path, monkeypatch):
    before = dmhant.pretrained(forum(), verbose=False).save(tmp_path / "run").predict(["asker1"])
    other = evidence.new_scorer((32, 16))
    other.standardise(torch.randn(9, other.n_features), torch.randn(9, other.limits.shape[1]), other.ids > 0)
    np.savez(tmp_path / "other.npz", **other.state_dict())
    monkeypatch.setattr(evidence, "PRETRAINED_FILE", tmp_path / "other.npz")
    assert dmhant.load(tmp_path / "run").predict(["asker1"]).equals(before)
    assert not dmhant.pretrained(forum(), verbose=False).predict(["asker1"]).equals(before)


@pytest.mark.slow
def test_a_sentence_encoder_matches_by_meaning_and_its_vectors_are_stored(tmp_path):
    from sentence_transformers import SentenceTransformer

    SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").save(str(tmp_path / "encoder"))
    dataset, changes = (
        dmhant.load_dataset(forum(), columns={"text": "title"}),
        {"model.encoder": str(tmp_path / "encoder")},
    )
    run = dmhant.fit(dataset, overrides=changes, out=tmp_path / "run", **QUICK)
    assert topics(run.predict(["asker1"], text="trekking up a peak", top=5)) == {2}
    shutil.rmtree(tmp_path / "encoder")
    assert dmhant.load(tmp_path / "run").evaluate()["test"] == run.metrics["test"]
    with pytest.raises(dmhant.ConfigError, match="cannot be loaded"):
        dmhant.fit(dataset, overrides={"model.encoder": str(tmp_path / "run")}, **QUICK)
