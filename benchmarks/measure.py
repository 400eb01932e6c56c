"""How the benchmarks time work, and measure a process's memory."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

THREADS = 2


def alternate(rounds: int, *works: Callable[[], object]) -> list[float]:
    """The median seconds of each, after one round to warm up."""
    seconds: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for times, work in zip(seconds, works, strict=True):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return [statistics.median(times[1:]) for times in seconds]


def _status_bytes(field: str) -> int:
    # Unlike getrusage, this doesn't count the parent's memory.
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024


def _with_peak(work: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _status_bytes("VmRSS")
    return work(*arguments), _status_bytes("VmHWM") - before


def in_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """The result, and the most bytes that it added to those of Python and its modules."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_peak, (work, *arguments))
