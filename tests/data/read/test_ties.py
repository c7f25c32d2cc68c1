import numpy as np
import pandas as pd
import pytest

from dmhant import DataError, load_dataset
from dmhant.data.read.sources import read_cascades


def log(cascades=200, name="u{:03}".format):
    """Eight random users in each cascade, four on each of two days."""
    rng = np.random.default_rng(0)
    rows = [
        (f"c{cascade}", name(user), f"2024-01-0{1 + place // 4}", user)
        for cascade in range(cascades)
        for place, user in enumerate(rng.choice(150, 8, replace=False))
    ]
    return pd.DataFrame(rows, columns=["cascade", "user", "time", "id"])


def test_a_log_sorted_by_user_does_not_teach_the_alphabet():
    events = log().sort_values(["time", "user"])

    def rising(**settings):
        days = load_dataset(events, **settings).cascades.users.reshape(-1, 4)
        return (np.diff(days) > 0).mean(axis=0)

    assert rising(ties="listed").tolist() == [1, 1, 1]
    assert rising() == pytest.approx([0.5] * 3, abs=0.08)  # The root is drawn too.
    data = load_dataset(events)
    assert data.counts["tied_events"] == 1600 and "1,600 events tied" in data.notes[0]


def test_the_order_depends_only_on_the_seed_and_the_ids(users_of):
    events = log(20)
    order = users_of(load_dataset(events))
    more = pd.concat([events, events.assign(user="a" + events["user"]), log(30).tail(80)])
    grown = users_of(load_dataset(more.sample(frac=1, random_state=0)))
    assert {key: [user for user in grown[key] if user[0] == "u"] for key in order} == order
    assert users_of(load_dataset(events, split_seed=1)) != order
    same_users = pd.DataFrame([(c, u, 5) for c in "xy" for u in "abcde"], columns=["cascade", "user", "time"])
    pinned = {"x": list("badec"), "y": list("daecb")}  # A change of the hash would reorder stored data.
    assert users_of(load_dataset(same_users)) == pinned


def test_distinct_times_untimed_roots_lists_and_lines_keep_their_order(write, users_of):
    events = log(20).assign(time=range(160))
    data = load_dataset(events)
    assert users_of(data) == events.groupby("cascade")["user"].agg(list).to_dict()
    assert (data.counts["tied_events"], data.notes) == (0, ())
    users = list("hgfedcba")
    rooted = pd.DataFrame({"cascade": "x", "user": users, "time": [None] + [0] * 7})
    assert users_of(load_dataset(rooted))["x"][0] == "h"
    for source in ([[(user, 5) for user in users]], write(" 5,".join(users) + " 5", "cascades.txt")):
        assert list(users_of(load_dataset(source)).values()) == [users]


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize(
    ("name", "by"),
    [
        (str, ["user"]),
        (str, ["cascade", "id"]),
        ("u{}".format, ["id"]),
        (lambda user: f"{'uU'[user % 2]}{user:03}", ["id"]),
    ],
)
def test_a_table_without_times_that_is_sorted_by_user_is_refused(name, by, ascending):
    events = log(name=name).sort_values(by, ascending=ascending)[["cascade", "user"]]
    with pytest.raises(DataError, match="sorted by user.*data.ties=listed"):
        load_dataset(events)
    assert len(load_dataset(events, ties="listed").cascades) == len(read_cascades(events)) == 200


def test_sorted_users_after_each_root_are_refused():
    events = log()[["cascade", "user"]]
    with pytest.raises(DataError, match="sorted by user"):
        load_dataset(pd.concat([events[::8], events.sort_values("user")]))


def test_unsorted_and_tiny_tables_without_times_are_left_alone(users_of):
    for events in (log(), log(1).sort_values("user")):
        expected = events.groupby("cascade")["user"].agg(list).to_dict()
        assert users_of(load_dataset(events[["cascade", "user"]])) == expected
