"""Any valid data comes back as it was written, and any text gives data or our own error."""

import csv
import io
import json
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dmhant import DataError, load_dataset
from dmhant.data.describe import describe
from dmhant.data.events import first_events
from dmhant.data.read.times import parse_times

quick = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

CHARACTERS = st.characters(exclude_categories=["Cs", "Cc"], include_characters="\n\t")
IDS = (
    st.sampled_from(["007", "7", "NA", "null", "=1", 'a"b', "a,b;c"]) | st.text(CHARACTERS, min_size=1)
).filter(lambda name: name == name.strip() and not re.match(r"\[|-1|[-+\d]+[.,eE]", name))
WORDS = st.from_regex(r"[a-zé_.][a-zé0-9_.-]{0,8}|[0-9]{1,9}", fullmatch=True)
PIECES = [
    *'\n\n\r,,;\t "ab12/:\0',
    "source,target",
    "-1.5",
    "1e999",
    "1,234",
    "2024-01-31",
    "1/2/24",
    " 12:30",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=25).map("".join)


def logs(ids):
    """Cascades by id, each a list of (user, time) with rising times."""
    events = st.lists(
        st.tuples(ids, st.integers(-(2**62), 2**62)),
        min_size=1,
        max_size=5,
        unique_by=(lambda event: event[0], lambda event: event[1]),
    )
    return st.dictionaries(
        ids, events.map(lambda found: sorted(found, key=lambda e: e[1])), min_size=1, max_size=4
    )


@quick
@given(log=logs(IDS), separator=st.sampled_from(",;\t|"), random=st.randoms(use_true_random=True))
def test_tables_round_trip(write, tmp_path, users_of, log, separator, random):
    header = ["cascade", "user", "time"]
    rows = [(key, user, time) for key, events in log.items() for user, time in events]
    random.shuffle(rows)
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([header, *rows])
    pd.DataFrame(rows, columns=header).to_parquet(tmp_path / "events.parquet")
    lines = "\n".join(json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) for row in rows)
    expected = load_dataset(log)
    for source in (write(text.getvalue()), write(lines, "events.jsonl"), tmp_path / "events.parquet"):
        data = load_dataset(source)
        assert users_of(data) == {key: [user for user, _ in events] for key, events in log.items()}
        assert data.cascades.times.tolist() == [
            float(time) for key in data.cascade_ids for _, time in log[key]
        ]
        assert data.fingerprint == expected.fingerprint


@quick
@given(log=logs(WORDS), layout=st.sampled_from([("ms-hgat", " ", ","), ("forest", ",", " ")]))
def test_line_layouts_round_trip(write, log, layout):
    format, within, between = layout
    lines = [between.join(f"{user}{within}{time}" for user, time in events) for events in log.values()]
    assert load_dataset(write("\n".join(lines)), format=format).fingerprint == load_dataset(log).fingerprint


@quick
@given(pairs=st.lists(st.tuples(WORDS, WORDS), min_size=1), separator=st.sampled_from(",;\t "))
def test_edge_files_round_trip(write, pairs, separator):
    path = write("\n".join(map(separator.join, pairs)))
    data = load_dataset([list(pairs[0])], edges=path)
    assert set(map(tuple, data.user_ids[data.edges.T])) == {(a, b) for a, b in pairs if a != b}


@pytest.mark.parametrize(
    "name", ["a.csv", "a.jsonl", "cascades.txt", "train.txt", "cascade.txt", "dataset.txt"]
)
@quick
@given(
    start=st.sampled_from(["", "cascade,user,time\nx,a,", '{"cascade":1,"user":', "1 a 0 1 a:"]), text=TEXTS
)
def test_any_text_gives_cascades_or_our_error(write, name, start, text):
    try:
        found = describe(load_dataset(write(start + text, name)))
    except DataError as error:
        assert name in str(error)
    else:
        assert found["events"] >= found["cascades"] >= 1


@quick
@given(text=TEXTS)
def test_any_text_gives_edges_or_our_error(write, text):
    with suppress(DataError):
        data = load_dataset([["a", "b", "1"]], edges=write(text))
        assert (data.edges[0] != data.edges[1]).all() and data.edges.max(initial=0) < data.n_users


@quick
@given(
    values=st.lists(TEXTS | st.from_regex(r"\d{1,4}[-/.](\d\d?|May)[-/.]\d{1,4}[ T0-9:+Z]*", fullmatch=True))
)
def test_any_text_gives_times_or_our_error(values):
    try:
        times = parse_times(values).times
    except DataError as error:
        assert re.match(r"Time \d+: ", str(error))
    else:
        assert len(times) == len(values) and not np.isinf(times).any()


@quick
@given(
    events=st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 3) | st.integers(-(2**63), 2**63 - 1))
    )
)
def test_first_events_agree_with_a_plain_loop(events):
    firsts = {}
    for index, (cascade, user, _) in sorted(enumerate(events), key=lambda event: event[1][::2]):
        firsts.setdefault((cascade, user), index)
    assert first_events(*np.array(events, np.int64).reshape(-1, 3).T).tolist() == list(firsts.values())
