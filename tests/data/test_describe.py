import json
from argparse import Namespace

import pytest

from dmhant import ConfigError, load_dataset
from dmhant.cli import data as command
from dmhant.data.describe import describe, plot


def run(source, *overrides, json=False, plots=None):
    command.describe(Namespace(source=str(source), overrides=list(overrides), json=json, plots=plots))


def test_a_hand_worked_summary():
    cascades = [[("a", n + 1), ("b", n + 2)] for n in range(9)] + [
        [("a", 20), ("b", 21), ("new", 22)],
        [("a", 30)],
    ]
    found = describe(load_dataset(cascades, edges=[("a", "b"), ("a", "a"), ("c", "a")], split="start"))
    assert [found[key] for key in ("cascades", "users", "events", "edges")] == [11, 3, 22, 3]
    assert found["used"] == {
        "users": 4,
        "links": 2,
        "friendship_density": 0.5,
        "cascades": 10,
        "mean_length": 2.1,
        "interaction_density": 5.25,
    }
    assert [tuple(part.values()) for part in found["splits"].values()] == [(8, 8), (1, 1), (1, 2)]
    assert found["unseen_test_targets"] == 0.5


def test_what_the_rules_found_and_a_user_who_is_nearly_everywhere(write, capsys):
    rows = [f"c{n},root{n % 7},{100 * n}\nc{n},u{n},{100 * n + 1}\n" for n in range(40)]
    rows += [f"c{n},bot,{100 * n + 1}\n" for n in range(30)]
    path = write("cascade,user,time\n" + "".join(rows))
    found = describe(load_dataset(path))
    assert found["in_most_cascades"] == {"bot": 0.75}
    assert found["rules"] == {
        "newcomers": 1.0,
        "tied_events": 60,
        "copied_events": None,
        "twin_cascades": None,
        "future_edges": 0,
        "cascades_past_window": 0,
    }
    run(path)
    out, err = capsys.readouterr()
    assert "newcomers" in out and "'bot' is in 75% of the cascades" in err
    assert not describe(load_dataset(path, ignore_users=["bot"]))["in_most_cascades"]


def test_data_too_small_to_split_is_still_described(write, capsys):
    path = write("cascade,user\nx,a\n")
    run(path, json=True)
    out, err = capsys.readouterr()
    assert (json.loads(out)["events"], json.loads(out)["splits"]) == (1, None)
    assert "Too few events" in err
    run(path)
    assert "too small to split" in capsys.readouterr().out


def test_text_and_plots(tmp_path, capsys):
    run("simulated", "data.simulation.cascades=100", plots=tmp_path / "new" / "plots.png")
    out = capsys.readouterr().out
    assert "clock absolute, split start" in out and "never seen in training" in out
    assert (tmp_path / "new" / "plots.png").read_bytes().startswith(b"\x89PNG")


def test_plots_leave_out_what_the_data_lacks_and_keep_names_as_text(write, tmp_path):
    data = load_dataset(write("cascade,user\nx,a\nx,b\n", "$a^^$.csv"))
    figure = plot(data, tmp_path / "plots.svg")
    assert [axes.get_title() for axes in figure.axes] == ["Cascade length", "Activity"]
    with pytest.raises(ConfigError, match=r"\.png"):
        plot(data, tmp_path / "plots.doc")


def test_the_first_cascade_is_shown_as_read(write, capsys):
    rows = "".join(f"late,u{n},2024-02-01 10:{n:02}\n" for n in range(12))
    run(write(f"cascade,user,time\n{rows}early,a,2024-01-01\n"))
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[-12:]]
    assert lines[:2] == [["First", "cascade,", "'late'"], ["'u0'", "2024-02-01", "10:00:00", "UTC"]]
    assert lines[-1] == ["and", "2", "more"]
