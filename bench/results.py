"""Write the tables that the manual includes, with how they were made (Linux only)."""

import os
import re
import subprocess
from pathlib import Path

import numpy
import sklearn
from threadpoolctl import threadpool_info

from .tuning import TUNING

RESULTS = Path(__file__).parents[1] / "doc" / "results"


def hardware():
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
    source = f"From ``{command}`` at {commit.strip()}, on {hardware()}."
    text = f"{table}\n\n{TUNING[name]}\n{source}\n"
    print(text, flush=True)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.rst").write_text(text)
