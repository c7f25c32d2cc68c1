"""The device, the threads, and the other processes of a `torchrun` job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed

from dmhant.util.errors import ConfigError

T = TypeVar("T")


def device_of(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    if device.type == "cuda" and device.index >= torch.cuda.device_count():
        raise ConfigError(
            f"device is {name}, but PyTorch sees {torch.cuda.device_count()} CUDA cards. Use device=cpu."
        )
    return device


def rank_and_world_size() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def reuse_freed_memory() -> None:
    """Stop glibc from handing each step's buffers back to the system, which then has to clear them again.

    It keeps free memory up to twice the largest block that it has seen freed, counting blocks below 32 MiB.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def broadcast(value: T) -> T:
    """The first process's `value`, so that all processes take the same decisions."""
    box = [value]
    if rank_and_world_size()[1] > 1:
        distributed.broadcast_object_list(box)
    return box[0]


@contextmanager
def working_on(device: torch.device, threads: int | None) -> Iterator[None]:
    """Join the `torchrun` job if there is one. The caller's threads and random state are put back after."""
    joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized()
    before, cards = torch.get_num_threads(), [device] if device.type == "cuda" else []
    torch.set_num_threads(threads or before)
    if joins:
        distributed.init_process_group("nccl" if cards else "gloo")
    try:
        with torch.random.fork_rng(cards), torch.cuda.device(device if cards else -1):
            yield
    finally:
        torch.set_num_threads(before)
        if joins:
            distributed.destroy_process_group()


def is_first_process() -> bool:
    """Unlike `rank_and_world_size`, this also holds after the job has ended."""
    return os.environ.get("RANK", "0") == "0"
