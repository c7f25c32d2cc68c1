"""Tests that need processes of their own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest
import small
import torch

import dmhant

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
TRAIN = [sys.executable, "-m", "dmhant.train", "--model", "dmhant", *small.ARGUMENTS, "train.threads=1"]


def test_interrupts_and_kills_resume_to_the_same_bits(tmp_path):
    command = [*TRAIN, "train.epochs=60", "train.patience=60", "--out"]
    subprocess.run([*command, tmp_path / "unbroken"], check=True, capture_output=True)
    for lines, delay, how in [
        (2, 0.0, signal.SIGKILL),
        (6, 0.011, signal.SIGINT),
        (7, 0.023, signal.SIGKILL),
    ]:
        with subprocess.Popen(
            [*command, tmp_path / "broken", "--resume"], stderr=subprocess.PIPE, text=True
        ) as process:
            for _ in range(lines):
                process.stderr.readline()
            time.sleep(delay)
            process.send_signal(how)
            rest = process.stderr.read()
        assert process.returncode == (130 if how == signal.SIGINT else -how)
        assert how != signal.SIGINT or "--resume" in rest and "Traceback" not in rest
    done = subprocess.run(
        [*TRAIN[:3], "--resume", "--out", tmp_path / "broken"], check=True, capture_output=True
    )
    assert b"Resuming after epoch" in done.stderr
    for name in ("weights.pt", "metrics.json"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()


@pytest.mark.parametrize("more", [[], ["train.graph_every=2", "train.batch_size=19"]])
def test_two_processes_train_as_one(more, tmp_path):
    settings = [
        "train.epochs=2",
        "model.dropout=0",
        "model.branch_dropout=0",
        "train.precision=float32",
        *more,
    ]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [sys.executable, *launch, "--local-addr=127.0.0.1", *TRAIN[1:], *settings, "--out", tmp_path]
    done = subprocess.run(command, env=loopback, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Test, real users") == 1
    two, one = dmhant.load(tmp_path, "cpu"), small.fit(*settings)
    assert [r["loss"] for r in two.history] == pytest.approx([r["loss"] for r in one.history], rel=1e-4)
    torch.testing.assert_close(two.model.output.weight, one.model.output.weight, atol=2e-4, rtol=0)


def test_a_wheel_trains_outside_the_checkout_even_where_no_cache_can_be_written(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    # Files where the cache folders would go stop even root from writing there.
    for package in (tmp_path / "site").rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    paths = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    environment = {"PYTHONPATH": paths, "HOME": str(tmp_path / "home"), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-S", "-m", "dmhant", "train", "--config", "demo", "train.epochs=1"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Test, real users" in done.stdout
    assert (tmp_path / "runs" / "simulated-dmhant" / "metrics.json").is_file()


def test_kernels_are_compiled_once():
    command = [
        sys.executable,
        "-c",
        "import small; small.fit('train.epochs=1', model='dmhant-plus').predict(['u001'])",
    ]
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1", "PYTHONPATH": str(ROOT / "tests")}
    _, second = (
        subprocess.run(command, env=environment, check=True, capture_output=True, text=True) for _ in range(2)
    )
    assert "data loaded" in second.stdout
    assert "data saved" not in second.stdout


def test_the_triton_kernels_compile_for_a_card():
    """The interpreter accepts more than the compiler, which needs no card to build for one."""
    pytest.importorskip("triton")
    script = """
import triton
from triton.backends.compiler import GPUTarget
from dmhant.ops.kernels import aggregate_triton as kernels
kinds = dict.fromkeys(("weight", "x", "y", "out"), "*fp32") | {"scale": "fp32"}
kinds |= dict.fromkeys(("limit", "seed", "width", "n_edges"), "i32")
for kernel in (kernels._gather, kernels._edge_dots):
    fixed = {"COLUMNS": 64, "EDGES": 32} | ({"RENUMBERED": True} if kernel is kernels._gather else {})
    signature = {k: "constexpr" if k in fixed else kinds.get(k, "*i32") for k in kernel.arg_names}
    built = triton.compile(triton.compiler.ASTSource(kernel, signature, fixed), GPUTarget("cuda", 86, 32))
    print(len(built.asm["cubin"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert [int(size) > 0 for size in done.stdout.split()] == [True, True]


def test_importing_the_package_has_no_side_effects(tmp_path):
    script = "import os, sys; before = dict(os.environ); import dmhant; "
    script += "print(before == os.environ, 'numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("True False\n", "", [])
