import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd
from pathlib import Path

import pandas as pd
import pytest

from dmhant import ConfigError, DataError, load_dataset
from dmhant.data.read import files
from dmhant.data.read.sources import read_cascades
from dmhant.data.settings import DataSettings
from dmhant.training.config import data_settings, load_config, to_yaml

CLEAN = "cascade,user,time\nx,zoë,2024-02-01 10:00\nx,b,2024-02-03 10:00\n"
WORKBOOK = Path(__file__).parent / "cases" / "xlsx" / "events.xlsx"


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def long_window(content):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    return packer.compress(content) + packer.flush()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": long_window,
    "zip": lambda content: zipped({"data/e.csv": content, "__MACOSX/data/._e.csv": "?"}),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files(write, monkeypatch, suffix):
    content = PACKERS[suffix]((CLEAN + "\n" * 5000).encode())
    path = write(content, f"set/e.csv.{suffix.upper()}")
    assert len({load_dataset(source).fingerprint for source in (path, path.parent, write(CLEAN))}) == 1
    with pytest.raises(DataError, match="cannot be read"):
        load_dataset(write(content[:-12], f"cut.csv.{suffix}"))
    monkeypatch.setattr(files, "MAX_BYTES", 2000)
    with pytest.raises(DataError, match="limit of .* once unpacked"):
        load_dataset(path)


def test_the_unpacked_name_tells_the_kind(write):
    write(gzip.compress(b"a,b\n"), "set/edges.txt.gz")
    assert load_dataset(write(gzip.compress(b"a 1,b 2\n"), "set/cascades.txt.gz").parent).counts["edges"] == 1
    assert load_dataset(write(zipped({"e.jsonl": '{"cascade": 1, "user": 2}'}), "e.zip")).n_users == 1
    for name, message in (("two.zip", "holds 2 files"), ("e.tar.gz", "is an archive")):
        with pytest.raises(DataError, match=message):
            load_dataset(write(zipped({"a.csv": CLEAN, "b.csv": CLEAN}), name))


def workbook(*rows):
    """The sample workbook with other cells: text, or numbers."""

    def cell(value):
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>'
            if isinstance(value, str)
            else f"<c><v>{value}</v></c>"
        )

    data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    with zipfile.ZipFile(WORKBOOK) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return zipped(
        members | {"xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{data}</sheetData></worksheet>"}
    )


def test_a_workbook_keeps_its_ids_or_is_refused(write):
    top = (["My events"], ["cascade", "user", "time"], [1, "007", 1.5])
    assert load_dataset(write(workbook(*top, [1, 7, 2]), "e.xlsx")).user_ids.tolist() == ["007", "7"]
    with pytest.raises(DataError, match="sheet 'Sheet1', line 4.*rounded"):
        load_dataset(write(workbook(*top, [1, 1294030472427834371, 2]), "e.xlsx"))


RUN = DataSettings(
    header=False,
    separator="::",
    encoding="cp1252",
    time_format="%d/%m/%Y %Hh",
    columns={"user": 1, "cascade": 2, "time": 3},
)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_further_files_may_be_like_the_training_file_or_plain(write, encoding):
    run = RUN.model_copy(update={"encoding": encoding})
    like = write("zoë::x::01/02/2024 10h\r\nb::x::03/02/2024 10h\r\n".encode(encoding), "like.dat")
    for raw in (
        read_cascades(like, run, strict=True),
        read_cascades(like, run),
        read_cascades(write(CLEAN), run),
    ):
        assert (raw.users.tolist(), raw.cascade_ids.tolist(), raw.dated) == (["zoë", "b"], ["x"], True)
        assert raw.times.tolist() == [pd.Timestamp(f"2024-02-0{day} 10:00Z").timestamp() for day in (1, 3)]
    with pytest.raises(DataError, match="line 2.*does not fit data.time_format"):
        read_cascades(write("a::x::01/02/2024 10h\nb::x::2024-02-03\n".encode(encoding)), run)


@pytest.mark.parametrize("format", ["jsonl", "json-lists", "trees", "netinf"])
@pytest.mark.parametrize("name", ["p.csv", "p.txt"])
def test_a_plain_table_serves_a_run_of_any_format(write, format, name):
    assert read_cascades(write(CLEAN, name), DataSettings(format=format)).users.tolist() == ["zoë", "b"]


def test_without_a_header_a_first_row_with_no_time_is_kept(write):
    data = load_dataset(write("% bip\na x\nb x 5\nc x 6\n"), header=False, columns=RUN.columns)
    assert data.user_ids[data.cascades[0]].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("data.edge_columns=[3, 4]", ("3", "4")),
        ("edge_columns=[\"a b\",'c']", ("a b", "c")),
        ("data.ignore_users=[[deleted],AutoModerator]", ("[deleted]", "AutoModerator")),
        ("data.ignore_users=[deleted],[removed]", ("[deleted]", "[removed]")),
        ("data.ignore_users=[]", ()),
        ("data.ignore_users=", ()),
        ('data.separator="::"', "::"),
        ("data.separator=' '", " "),
        ("data.separator=\\t", "\t"),
        ("separator=[]", "[]"),
        ("data.encoding=Windows-1252", "cp1252"),
        ("data.time_unit=Minutes", "m"),
        ("data.time_unit=ms", "ms"),
        ("data.time_unit=millis", "ms"),
        ("data.time_unit=µs", "us"),
        ("data.time_unit=day", "d"),
    ],
)
def test_reading_settings_as_typed_and_as_stored(write, override, value):
    key = override.partition("=")[0].removeprefix("data.")
    settings = data_settings("e.csv", [override])
    assert getattr(settings, key) == value
    stored = write(to_yaml(load_config({"data": settings.model_dump()})), "config.yaml")
    assert load_config(stored).data == settings


@pytest.mark.parametrize(
    "override", ["encoding=hex", "encoding=ansi2", "edge_columns=[1]", "time_unit=weeks"]
)
def test_bad_reading_settings(override):
    with pytest.raises(ConfigError, match=f"data.{override.partition('=')[0]}"):
        data_settings("e.csv", [override])
