"""`dmhant doctor`."""

import platform
from argparse import Namespace
from typing import Any

from dmhant.cli.arguments import command
from dmhant.util.version import VERSION

_PACKAGES = "torch numba numpy scipy pandas pyarrow pydantic dgl triton ray optuna sentence-transformers"


def add_to(commands: Any) -> None:
    command(commands, "doctor", doctor, "Print versions and devices, for bug reports")


def doctor(_: Namespace) -> None:
    from importlib import metadata

    import torch

    from dmhant.ops.backend import has_bfloat16
    from dmhant.training.hardware import describe_cards

    print(f"dmhant {VERSION}, Python {platform.python_version()}, {platform.platform()}")
    installed = {found.name.lower(): found.version for found in metadata.distributions()}
    for name in _PACKAGES.split():
        print(f"{name} {installed.get(name, 'is not installed')}")
    bfloat16 = "with" if has_bfloat16(torch.device("cpu")) else "without"
    instructions = torch.backends.cpu.get_cpu_capability()
    print(f"CPU: {torch.get_num_threads()} threads, {instructions}, {bfloat16} bfloat16")
    print("CUDA:", describe_cards())
