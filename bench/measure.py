"""The time and the memory that a call takes (Linux only)."""

import ctypes
import re
import time
from pathlib import Path


def _status(field):
    text = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", text)[1]) / 1024


def measure(call):
    """Return the seconds that `call` takes, and the MB it adds at its peak."""
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _status("VmRSS"), time.perf_counter()
    call()
    return time.perf_counter() - start, max(_status("VmHWM") - before, 0)


def best_time(call, repeats=5, budget=3.0):
    """Return the shortest of several runs; it stops early once `budget` is spent."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
