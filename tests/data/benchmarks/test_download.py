import threading
from argparse import Namespace
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dmhant import DataError, load_dataset
from dmhant.cli import data as command
from dmhant.data.benchmarks.catalogue import BENCHMARKS, folder_of
from dmhant.data.benchmarks.download import blob_id, download

FILES = {"cascades.txt": b"a 1,b 2\nb 3,c 4\n", "edges.txt": b"a,b\nb,c\n"}


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        name = self.path.rpartition("/")[2]
        fault = self.server.fault if name == "edges.txt" else None
        if fault == "missing":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(FILES[name]))
        self.end_headers()
        return self.wfile.write({"truncated": b"a,b", "corrupt": b"a,b\nb,d\n", None: FILES[name]}[fault])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    sums = {name: blob_id(content) for name, content in FILES.items()}
    monkeypatch.setitem(BENCHMARKS, "douban", replace(BENCHMARKS["douban"], files=sums))
    graph = {"edges.txt": sums["edges.txt"]}
    large = replace(BENCHMARKS["twitter-large"], files={"cascades.txt": sums["cascades.txt"]}, optional=graph)
    monkeypatch.setitem(BENCHMARKS, "twitter-large", large)
    monkeypatch.delenv("DMHANT_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.fault = [], None
        monkeypatch.setenv("DMHANT_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_checksum_is_gits():
    assert blob_id(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_a_missing_benchmark_is_downloaded_once(mirror):
    for _ in range(2):
        assert load_dataset("douban").user_ids.tolist() == ["a", "b", "c"]
    assert mirror.asked == [f"/{BENCHMARKS['douban'].origin}/{name}" for name in FILES]


@pytest.mark.parametrize(
    ("fault", "word"), [("truncated", "cut short"), ("corrupt", "corrupt"), ("missing", "Not Found")]
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(mirror, fault, word):
    mirror.fault = fault
    with pytest.raises(DataError, match=word):
        download("douban")
    assert [path.name for path in folder_of("douban").iterdir()] == ["cascades.txt"]
    mirror.fault = None
    assert (download("douban") / "edges.txt").read_bytes() == FILES["edges.txt"]
    assert len(mirror.asked) == 3


def test_offline_error_lists_urls_and_folder(mirror, tmp_path):
    mirror.shutdown()
    mirror.server_close()
    with pytest.raises(DataError) as error:
        load_dataset("douban")
    for name in FILES:
        assert f"{mirror.server_port}/{BENCHMARKS['douban'].origin}/{name}" in str(error.value)
    assert str(tmp_path / "cache" / "douban") in str(error.value)


def test_files_in_place_are_found_in_order_and_not_checked(mirror, monkeypatch, tmp_path):
    for root in ("datasets", "elsewhere"):
        (tmp_path / root / "douban").mkdir(parents=True)
        (tmp_path / root / "douban/cascades.txt").write_text(f"a 1,{root} 2\n")
        (tmp_path / root / "douban/edges.txt").write_text(f"a,{root}\n")
    assert "datasets" in load_dataset("douban").user_ids
    monkeypatch.setenv("DMHANT_DATA", str(tmp_path / "elsewhere"))
    assert "elsewhere" in load_dataset("douban").user_ids
    assert not mirror.asked


def test_the_optional_graph_is_fetched_and_used_on_request_only(mirror, capsys):
    command.download(Namespace(name="twitter-large"))
    assert capsys.readouterr().out.strip() == str(folder_of("twitter-large"))
    assert len(mirror.asked) == 1
    command.download(Namespace(name="twitter-large-graph"))
    assert load_dataset("twitter-large").counts["edges"] == 0
    assert load_dataset("twitter-large", edges=folder_of("twitter-large") / "edges.txt").counts["edges"] == 2


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(DataError, match="Did you mean 'douban'"):
        download("duoban")
