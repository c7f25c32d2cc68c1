"""Which implementation of the operations runs, and in which precision."""

import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch

from dmhant.util.errors import ConfigError

BACKENDS = ("auto", "numba", "torch", "dgl", "triton")
_choice = ContextVar("choice", default=("auto", "float32"))


@contextmanager
def use(backend: str = "auto", precision: str = "float32") -> Iterator[None]:
    """Choose the back end, and the precision of large products (`float32` or `bfloat16`), for a block.

    `auto` is Numba on the CPU, Triton on a card where that can run, and plain PyTorch elsewhere.
    `dgl` and `triton` replace `aggregate` alone.
    """
    if backend not in BACKENDS:
        raise ConfigError(f"Unknown back end {backend!r}; choose from {', '.join(BACKENDS)}.")
    token = _choice.set((backend, precision))
    try:
        yield
    finally:
        _choice.reset(token)


def backend() -> str:
    return _choice.get()[0]


def on_numba(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and backend() != "torch" and tensor.dtype in (torch.float32, torch.float64)


def on_triton(tensor: torch.Tensor) -> bool:
    if backend() == "auto":
        return tensor.is_cuda and tensor.dtype == torch.float32 and _can_run_triton(tensor.device)
    return backend() == "triton"


@cache
def _can_run_triton(card: torch.device) -> bool:
    """Triton supports cards from Ampere on, and builds its launcher from C when it is first used."""
    builds = shutil.which("gcc") and Path(sysconfig.get_path("include"), "Python.h").is_file()
    return bool(find_spec("triton") and builds and torch.cuda.get_device_capability(card) >= (8, 0))


def product_dtype(tensor: torch.Tensor) -> torch.dtype:
    """The type in which large matrix products with `tensor` are taken."""
    reduced = _choice.get()[1] == "bfloat16" and tensor.dtype == torch.float32
    return torch.bfloat16 if reduced else tensor.dtype


def product(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """x Wᵀ in the chosen precision. For tables whose shape is the same at every step."""
    dtype = product_dtype(x)
    return torch.nn.functional.linear(x.to(dtype), weight.to(dtype)).to(x.dtype)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 natively."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
