"""A sweep on a stand-in for Ray, and on a real cluster that runs on loopback.

Even with usage statistics off, `ray start --head` reports to Ray's servers that they are off, and the head of
Ray 2.61 also asks cloud metadata addresses; no documented setting stops either. A head made by `ray.init` in
Ray 2.40 does neither, so that is the only one that this test starts. It has builds up to Python 3.12.
"""

import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

import pytest
import ray_stand_in

from dmhant.experiments.own_models import import_models

pytestmark = pytest.mark.slow
HEAD = """
import sys, ray
cluster = ray.init(
    "local", num_cpus=1, num_gpus=0, resources={"TPU": 0}, include_dashboard=False, log_to_driver=False,
    object_store_memory=2**27, _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1],
)
print(cluster["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", ray_stand_in.ray)
    return "nowhere"


@pytest.fixture
def real_cluster(monkeypatch):
    if not any(ray.version.startswith("2.40.") for ray in list(distributions(name="ray"))[:1]):
        pytest.skip("needs Ray 2.40, whose head stays on loopback")
    assert "ray" not in sys.modules, "Ray reads these settings when it is imported"
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # One node, which needs no outside address
    with (
        tempfile.TemporaryDirectory() as folder,  # Socket paths must be short.
        subprocess.Popen(
            [sys.executable, "-c", HEAD, folder], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as head,
    ):
        found = head.stdout.readline().decode().strip()
        assert found.startswith("127.0.0.1:")
        yield found


@pytest.fixture(params=["stand_in", "real_cluster"])
def address(request):
    return request.getfixturevalue(request.param)


def test_data_goes_out_records_come_back_and_a_death_stops_nothing(address, sweep, faulty, my_model):
    lines = [f"c{n},u{(n * step) % 11}" for n in range(30) for step in (1, 2, 3)]
    Path("events.csv").write_text("\n".join(["cascade,user", *lines]))
    study = {"datasets": "events.csv", "set": {"train.epochs": 1, "device": "cpu"}}
    import_models(my_model)
    runs = sweep(rows=["dies", "mine", "raises"], **study)
    (here,) = sweep(out="here", store="other", rows=["mine"], **study).run(jobs=0)
    for file in ("events.csv", my_model, "my_parts.py"):  # No node has them.
        Path(file).unlink()

    (results,) = runs.run(ray=address)
    assert [len(row["runs"]) for row in results["rows"]] == [0, 1, 0]
    assert results["rows"][1]["runs"][0]["test"] == here["rows"][0]["runs"][0]["test"]
    assert "worker died" in runs.failures["dies on events, seed 0"]
    assert "on purpose" in runs.failures["raises on events, seed 0"]
