"""The calls of Ray that sweeps make. As on a cluster, a task runs in a new process and another folder."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cloudpickle

WORKER = """
import pickle, sys
function, arguments = pickle.load(sys.stdin.buffer)
with open("result", "wb") as file:
    pickle.dump(function(*arguments), file)
"""


class RayError(Exception):
    pass


class Task:
    def __init__(self, function, arguments):
        self.call = cloudpickle.dumps((function, arguments))

    def result(self):
        with tempfile.TemporaryDirectory() as folder:
            if subprocess.run([sys.executable, "-c", WORKER], input=self.call, cwd=folder).returncode:
                raise RayError("The process ended.")
            return pickle.loads(Path(folder, "result").read_bytes())


def remote_function(function):
    submitter = SimpleNamespace(remote=lambda *arguments: Task(function, arguments))
    return SimpleNamespace(options=lambda **resources: submitter)


ray = SimpleNamespace(
    init=lambda **options: None,
    cluster_resources=lambda: {"CPU": 1},
    remote=lambda **options: remote_function,
    put=lambda value: value,
    wait=lambda tasks: (tasks[:1], tasks[1:]),
    get=Task.result,
    shutdown=lambda: None,
    exceptions=SimpleNamespace(RayError=RayError),
)
