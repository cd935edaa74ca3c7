"""Time and memory of a call, and the tables that the manual includes (Linux only)."""

import ctypes
import os
import re
import subprocess
import time
from pathlib import Path

RESULTS = Path(__file__).parents[1] / "doc" / "results"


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


def hardware():
    import numpy
    import sklearn
    from threadpoolctl import threadpool_info

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas = next(lib for lib in threadpool_info() if lib["user_api"] == "blas")
    return (
        f"{os.cpu_count()} cores of {model[1] if model else 'an unknown processor'}, "
        f"NumPy {numpy.__version__} on {blas['internal_api']} "
        f"({blas.get('architecture')} kernels), scikit-learn {sklearn.__version__}"
    )


def format_table(header, rows):
    cells = [[str(cell) or "-" for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = "  ".join("=" * width for width in widths)
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join([rule, lines[0], rule, *lines[1:], rule])


def write_table(name, header, rows, command):
    """Print a table, and save it for the manual with how it was made."""
    table = format_table(header, rows)
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], text=True)
    text = f"{table}\n\nFrom ``{command}`` at {commit.strip()}, on {hardware()}.\n"
    print(text, flush=True)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.rst").write_text(text)
