"""The most memory that one run takes, in a process that has made other runs before."""

import ctypes
import gc
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

SECONDS_BETWEEN_LOOKS = 0.02


@contextmanager
def peak_memory(device: torch.device) -> Iterator[dict[str, int]]:
    """Once the block ends, the result has `peak_bytes`, and on CUDA also `peak_card_bytes`.

    The first is how far resident memory rose above its start. The system's own peak is that of the process's
    whole life, so a thread looks at intervals.
    """
    gc.collect()
    if platform.libc_ver()[0] == "glibc":  # It would keep what earlier runs have freed.
        ctypes.CDLL(None).malloc_trim(0)
    if device.type == "cuda":
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(device)
    process, ended, peaks = psutil.Process(), threading.Event(), {"peak_bytes": 0}
    before = process.memory_info().rss

    def watch() -> None:
        last = False
        while not last:
            last = ended.wait(SECONDS_BETWEEN_LOOKS)
            peaks["peak_bytes"] = max(peaks["peak_bytes"], process.memory_info().rss - before)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield peaks
    finally:
        ended.set()
        watcher.join()
    if device.type == "cuda":
        peaks["peak_card_bytes"] = torch.cuda.max_memory_allocated(device)
