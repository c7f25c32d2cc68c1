"""The kernels under forks, Python threads and changed source; and the operations' peak memory."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dmhant

pytestmark = pytest.mark.slow
PACKAGE, TESTS = Path(dmhant.__file__).parent, Path(__file__).parents[1]


def printed_by(script, source=PACKAGE.parent, **variables):
    """Run a script on two threads. If it hangs, it is killed together with its workers."""
    paths = os.pathsep.join([str(source), str(TESTS)])
    environment = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env=environment | variables,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=600)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0
    return output


FORKS = """
import multiprocessing, small, torch
from dmhant import fit
from dmhant.ops.kernels.jit import set_threads

def train(threads):
    set_threads(threads)
    return small.fit("train.precision=float32", model="MODEL")

def fit_and_predict(threads):
    return train(threads).predict(["u001"]).user.tolist()

def predict(_):
    return run.predict(["u001"]).user.tolist()

def in_a_worker(work):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(work, [2])

after_import = in_a_worker(fit_and_predict)
run = train(2)
after_fit = in_a_worker(predict)
here = predict(None)
print(len(here), after_import == after_fit == in_a_worker(predict) == in_a_worker(fit_and_predict) == here)
print(torch.get_num_threads())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
@pytest.mark.parametrize("model", ["dmhant", "dmhant-plus"])
def test_forked_workers_fit_and_predict_as_their_parent_does(model):
    assert printed_by(FORKS.replace("MODEL", model)).split() == ["10", "True", "2"]


THREADS = """
from concurrent.futures import ThreadPoolExecutor
import numba, torch
from scipy import sparse
from dmhant import ops

graph, x = ops.Graph(sparse.random_array((2000, 2000), density=0.02, rng=0)), torch.randn(2000, 64)
def work(seed):
    return ops.aggregate(graph, x, rate=0.5, seed=seed).sum(0)
with ThreadPoolExecutor(4) as pool:
    together = list(pool.map(work, range(200)))
print(all(torch.equal(found, work(seed)) for seed, found in enumerate(together)), numba.threading_layer())
"""


@pytest.mark.parametrize("layer", ["workqueue", "default"])
def test_threads_that_call_a_kernel_at_once_get_the_serial_answers(layer):
    equal, used = printed_by(THREADS, NUMBA_THREADING_LAYER=layer).split()
    assert equal == "True"
    assert layer in (used, "default")


def test_a_cached_kernel_follows_a_constant_two_imports_away(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "dmhant", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "sizes.py").write_text("from dmhant.rows import ROWS\nSIZE = len(ROWS)")
    (package / "sized.py").write_text(
        "from dmhant.ops.kernels.jit import compiled\nfrom dmhant.sizes import SIZE\n"
        "@compiled\ndef size():\n    return SIZE"
    )
    script = "from dmhant.sized import size; print(size(), size.stats.cache_hits.total())"

    def size_and_cache_hits(rows):
        (package / "rows.py").write_text(f"ROWS = {rows}")
        return printed_by(script, tmp_path).split()

    assert size_and_cache_hits([1, 2]) == ["2", "0"]
    assert size_and_cache_hits([1, 2]) == ["2", "1"]
    assert size_and_cache_hits([1, 2, 3]) == ["3", "0"]


MEMORY = """
import pathlib, psutil, re, small
from dmhant.training.scale import memory_needed

before = psutil.Process().memory_info().rss
size = "data.simulation.users=20000", "data.simulation.edges=1000000"
run = small.fit(*size, "train.epochs=1", "train.backend={backend}", "train.threads=1")
# getrusage would count the peak of the process that started this one.
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(int(peak) * 1024 - before, memory_needed(run.data.context, 64))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read in Linux's unit")
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_training_on_a_dense_graph_takes_no_more_memory_than_the_guard_allows(backend):
    used, allowed = map(int, printed_by(MEMORY.format(backend=backend)).split())
    assert allowed / 4 < used < allowed
