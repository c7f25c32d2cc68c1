"""The device, the threads, and the other processes of a `torchrun` job."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from dmhant.ops.kernels.jit import set_threads
from dmhant.util.errors import ConfigError, TrainingError


class CardMemoryError(TrainingError):
    """A CUDA card ran out of memory, in training or later."""


def usable_cards() -> int:
    """How many CUDA cards work. `device_count` alone also counts those whose driver is too old."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def describe_cards() -> str:
    """The cards that work, or why there is none."""
    if names := [f"cuda:{card} ({torch.cuda.get_device_name(card)})" for card in range(usable_cards())]:
        return ", ".join(names)
    if torch.cuda.device_count():
        return f"a card that cannot be used: its driver may be too old for CUDA {torch.version.cuda}"
    return "no CUDA card"


def device_of(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if usable_cards() else "cpu"
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    if device.type == "cuda" and device.index >= usable_cards():
        raise ConfigError(f"device is {name}, but PyTorch sees {describe_cards()}. Use device=cpu.")
    return device


@contextmanager
def explaining_card_memory(advice: str = "Free the card, or use the CPU.") -> Iterator[None]:
    """Turn PyTorch's errors for a full card into a `CardMemoryError`. It also serves as a decorator."""
    try:
        yield
    except RuntimeError as error:
        # Only PyTorch's allocator has an error type; the driver and CUDA's libraries have only their words.
        worded = re.search(r"CUDA (driver )?error: out of memory|_STATUS_ALLOC_FAILED", str(error))
        if not (worded or isinstance(error, torch.OutOfMemoryError)):
            raise
        wanted = re.search(r"allocate ([\d.]+ \w+)", str(error))
        amount = f" when {wanted[1]} more was needed" if wanted else ""
        raise CardMemoryError(f"The CUDA card ran out of memory{amount}. {advice}") from error


def rank_and_world_size() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def reuse_freed_memory() -> None:
    """Stop glibc from handing each step's buffers back to the system, which then has to clear them again.

    It keeps free memory up to twice the largest block that it has seen freed, counting blocks below 32 MiB.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def broadcast[T](value: T) -> T:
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
    set_threads(threads or before)
    if joins:
        distributed.init_process_group("nccl" if cards else "gloo")
    try:
        with (
            explaining_card_memory(
                "Free the card, lower train.batch_size or the model's width, or use device=cpu."
            ),
            torch.random.fork_rng(cards),
            torch.cuda.device(device if cards else -1),
        ):
            yield
    finally:
        torch.set_num_threads(before)
        if joins:
            distributed.destroy_process_group()


def is_first_process() -> bool:
    """Unlike `rank_and_world_size`, this also holds after the job has ended."""
    return os.environ.get("RANK", "0") == "0"
