"""Small files in the shapes of public data sets. `cases/cases.json` has each one's settings and result."""

import json
from argparse import Namespace
from pathlib import Path

import pytest

from dmhant import DataError
from dmhant.cli import data as command
from dmhant.data.load import load
from dmhant.training.config import data_settings

FOLDER = Path(__file__).parent / "cases"
CASES = json.loads((FOLDER / "cases.json").read_text("utf-8"))
# Most cases hold these cascades, under names or numbers of their own.
USUAL = [[0, 1, 2, 3], [1, 2, 4, 5], [2, 0, 6, 1], [3, 4, 0, 5], [4, 6, 2, 3], [5, 1, 3, 6]]
REFUSALS = {
    "excel-zeroed-ids": "line 2.*only zeros after 15 digits",
    "float-suffix-ids": "line 14: the user id 4.0 also appears without its decimals",
    "rounded-ids-lower-e": "line 2.*looks rounded",
    "rounded-ids-pandas": "line 2.*looks rounded",
}


def loaded(name, settings, monkeypatch):
    monkeypatch.chdir(FOLDER / name)
    return load(data_settings(CASES[name]["path"], settings))


@pytest.mark.parametrize("name", CASES)
def test_case(name, monkeypatch, capsys):
    case = CASES[name]
    if case.get("refuse"):
        with pytest.raises(DataError, match=REFUSALS[name]):
            loaded(name, case["settings"], monkeypatch)
        return
    data = loaded(name, case["settings"], monkeypatch)
    command.describe(Namespace(source=case["path"], overrides=case["settings"], json=True, plots=None))
    found = json.loads(capsys.readouterr().out)
    found |= {"links": found["used"]["links"], "users_to_rank": found["used"]["users"]}
    expected = {key: case[key] for key in case.keys() - {"path", "settings", "need"}}
    assert expected.pop("not_a_user", None) not in data.user_ids
    if column := expected.pop("time_column", None):
        assert f"time from {column!r}" in data.notes[0]
    assert {key: found[key] for key in expected} == expected
    assert load(data.settings).fingerprint == data.fingerprint
    if case["cascades"] == 6:
        numbers = {}
        in_file_order = sorted(range(6), key=lambda m: data.cascade_ids[m].rjust(9))
        if data.settings.split == "given":
            in_file_order = range(6)
        assert [
            [numbers.setdefault(u, len(numbers)) for u in data.cascades[m]] for m in in_file_order
        ] == USUAL


@pytest.mark.parametrize(
    ("name", "kept", "advice"),
    [
        ("chinese-dates", 3, "data.time_format"),
        ("chinese-dates", 2, "data.columns.time=发布时间"),
        ("columns-by-number", 2, "data.header=false"),
        ("content-id-as-cascade", 1, "'content_id'.*data.columns.cascade"),
        ("cp1252", 0, "data.encoding=cp1252"),
        ("ctcp-src-dst", 1, "target is the user.*data.columns.source"),
        ("digg-friends-no-header", 1, "4 columns.*data.edge_columns"),
        ("digg-votes-no-header", 0, "data.header=false"),
        ("double-colon", 0, "data.separator"),
        ("empty-cascade", 0, "data.columns.cascade"),
        ("file-per-cascade", 0, "data.format, which is `trees`"),
        ("layout-under-other-name", 0, "data.format.*forest"),
        ("nested-json", 0, "data.columns.cascade(?s:.*)'retweeted_status.id_str'"),
        ("netinf-cascades", 0, "data.format"),
        ("pushshift-no-suffix", 1, "data.format=jsonl"),
        ("split-files-ignored", 0, "data.format=forest"),
        ("text-taken-for-header", 0, "read as:\n  'conversation_id', 'author_id', 'created_at', 'text'"),
        ("udata-no-header", 1, "data.columns.cascade=NUMBER"),
        ("utf16", 0, "data.encoding=utf-16"),
    ],
)
def test_without_its_last_settings_a_case_is_told_what_to_add(name, kept, advice, monkeypatch):
    with pytest.raises(DataError, match=advice):
        loaded(name, CASES[name]["settings"][:kept], monkeypatch)


@pytest.mark.parametrize(
    ("name", "key", "count", "note"),
    [
        ("deleted-author", "ignored_events", 6, "6 events of [deleted]"),
        ("placeholder-root", "ignored_events", 6, "6 events of -1"),
        ("empty-user", "rows_without_user", 3, "3 rows without a user"),
        ("empty-cascade", "rows_without_cascade", 4, "4 rows without a cascade"),
        ("lost-decimal-point", "contradicted_cascades", 6, "Set the times aside"),
    ],
)
def test_what_is_left_out_is_counted_and_noted(name, key, count, note, monkeypatch):
    data = loaded(name, CASES[name]["settings"], monkeypatch)
    assert data.counts[key] == count and note in data.notes[-1]
