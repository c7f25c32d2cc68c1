import numpy as np
import pytest

from dmhant import DataError, load_dataset
from dmhant.data.splits import split

LINES = {
    "ms-hgat": ("cascades.txt", "a b 5,c 1e1,\nb a 7\n"),
    "topo-lstm": ("train.txt", "a b 5 c 10.0 \nb a 7\n"),
    "forest": ("cascade.txt", "a b,5 c,10\nb a,7 \n"),
    "deephawkes": ("dataset.txt", "1\ta\t0\t3\ta/b/c:10 a/b:5 a:0\n2\tb\t0\t1\tb/a:7\n"),
}


@pytest.mark.parametrize("format", LINES)
def test_layouts_by_folder_by_file_name_and_by_setting(write, users_of, format):
    name, content = LINES[format]
    saved = write("\ufeff" + content.replace("\n", "\r\n\r\n"), f"saved/{name.upper()}")
    first, second = ("1", "2") if format == "deephawkes" else ("#1", "#2")  # Only that layout has ids.
    assert users_of(load_dataset(write(content, name))) == {first: ["a", "b", "c"], second: ["b", "a"]}
    for data in (load_dataset(saved.parent), load_dataset(write(content, "other.txt"), format=format)):
        assert data.cascades.users.tolist() == [0, 1, 2, 1, 0]
        assert (data.cascades.times.tolist(), data.settings.clock) == ([0, 5, 10, 0, 7], "relative")


@pytest.mark.parametrize(("format", "other"), [(a, b) for a in LINES for b in LINES if a != b])
def test_a_file_of_another_layout_is_refused_with_its_line(write, format, other):
    with pytest.raises(DataError, match=r"some.txt, line \d"):
        load_dataset(write(LINES[other][1], "some.txt"), format=format)


def test_a_bare_root_file_of_forest_is_no_ms_hgat_file(write):
    with pytest.raises(DataError, match="line 1.*ms-hgat layout"):
        load_dataset(write("1 2,30.0 4,50.0", "cascades.txt"))
    with pytest.raises(DataError, match="line 1.*ms-hgat layout"):
        load_dataset(write("1 2,30.0 4,50.0\n5 6,70.0 8,90.0\n", "cascades.txt"))


def test_a_missing_time_is_excused_at_the_very_end_only(write, users_of):
    data = load_dataset(write("a 1,b 2\nb 3,c 4,d\n", "cascades.txt"))
    assert users_of(data)["#2"] == ["b", "c"] and "mid-record" in data.notes[0]
    for content, line in (("a 1,b\nb 3,c 4\n", 1), ("a 1,b 2\nb 3,c,d 4\n", 2), ("a 1,b 2\nb 3,c 4 d\n", 2)):
        with pytest.raises(DataError, match=f"line {line}"):
            load_dataset(write(content, "cascades.txt"))


def test_deephawkes_times_count_from_its_start_time(write):
    data = load_dataset(write("7\ta\t100\t2\ta/b:0 a:0 a/b/a:9\n", "dataset.txt"))
    assert (data.cascades.users.tolist(), data.cascades.times.tolist()) == ([0, 1], [100, 100])
    assert (data.settings.clock, data.counts["repeated_events"]) == ("absolute", 1)


def test_a_missing_validation_file_is_carved_from_training(write):
    write("".join(f"r u{n} {n + 1}\n" for n in range(20)), "set/train.txt")
    data = load_dataset(write("r t 1\nr s 2\n", "set/test.txt").parent)
    parts = split(data)
    assert (data.settings.split, len(parts.train), len(parts.valid)) == ("given", 18, 2)
    assert data.user_ids[parts.test.users].tolist() == ["r", "t", "r", "s"]


def test_an_untimed_root_is_unknown_on_an_absolute_clock(write):
    data = load_dataset(write("a b 5\n", "train.txt"), clock="absolute")
    np.testing.assert_array_equal(data.cascades.times, [np.nan, 5])


def test_a_folder_must_tell_its_layout(write):
    folder = write("", "set/notes.md").parent
    with pytest.raises(DataError, match="holds notes.md, which does not tell"):
        load_dataset(folder)
    for format in ("forest", "ms-hgat"):
        write(LINES[format][1], f"set/{LINES[format][0]}")
    with pytest.raises(DataError, match="data.format"):
        load_dataset(folder)
    assert len(load_dataset(folder, format="forest").cascades) == 2


def test_the_listed_order_stands_against_a_few_times(write, users_of):
    data = load_dataset(write("a 1,b 5,c 3,d 7\n" + "a 1,b 2\n" * 10, "cascades.txt"))
    cascade = data.cascades.take(np.flatnonzero(data.cascade_ids == "#1"))
    assert users_of(data)["#1"] == list("abcd") and cascade.times.tolist() == [1, 5, 5, 7]
    assert "raised 1 time" in data.notes[0]


def test_a_time_on_another_scale_is_named_before_it_is_raised(write):
    lines = "a 1700000001,b 1700000002\n" * 10 + "a 1700000003,b 17000000\n"
    with pytest.raises(DataError, match="line 11: the time 17000000"):
        load_dataset(write(lines, "cascades.txt"))


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("netinf", "a,A\nb,B, Inc.\nc,C\n\na,0,c,10,b,5\n"),
        ("netinf", "a,a\nb,b\nc,c\n\na,0;b,5;c,10\n"),
        ("netinf", "a,a\nb,b\nc,c\n\n7;a,0,b,5,c,10\n"),
        ("netinf", "7;a,0,b,5,c,10\n"),
        ("json-lists", '[{"cascade": ["a", "b", "c"], "timestamp": [0, 5, 10]}]'),
        ("json-lists", '{"id": 7, "users": ["a", "b", "c"], "times": [null, 5, 1e1]}\n'),
        (
            "trees",
            "['b', '1', '5']->['c', '2', '10']\n['ROOT', 'ROOT', '0']->['a', '1', '0']\n"
            "['a', '1', '0']->['b', '1', '5']",
        ),
    ],
)
def test_other_layouts_by_file_and_by_folder(write, format, content):
    write("About this set", "set/README.txt")
    path = write(content, "set/some.dat")
    for data in (load_dataset(path, format=format), load_dataset(path.parent, format=format)):
        assert (data.user_ids[data.cascades.users].tolist(), data.cascades.times.tolist()) == (
            list("abc"),
            [0, 5, 10],
        )
        assert data.settings.time_unit == ("m" if format == "trees" else None)


@pytest.mark.parametrize(
    ("names", "line", "format"),
    [
        ("cascade_{}.json", '[{"cascade": [1, 2]}]', None),
        ("cascade{}.txt", "a,1 b,2", None),
        ("cascade{}.txt", "a 1,b 2", "ms-hgat"),
        ("weibo-{}.dat", "a,1 b,2", "forest"),
    ],
)
def test_a_folder_of_split_files_is_a_given_split(write, names, line, format):
    (folder,) = {write(line, f"set/{names.format(part)}").parent for part in ("train", "valid", "test")}
    data = load_dataset(folder, format=format)
    assert (data.settings.split, sorted(data.parts)) == ("given", [0, 1, 2])


def test_waits_after_a_date_are_days_unless_a_unit_is_set(write):
    path = write("7\ta\t1969-12-31\t2\ta:0 a/b:2\n", "dataset.txt")
    assert load_dataset(path).dated and load_dataset(path).cascades.times.tolist() == [-86_400, 86_400]
    assert load_dataset(path, time_unit="h").cascades.times.tolist() == [-86_400, -79_200]
