"""Fit the ledger's cases with the package of any commit.

Each fit runs on one thread, and its result is kept in .ledger/ under a hash of the
package's source, so only what has changed is fitted again.
"""

import hashlib
import json
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from shutil import copytree

from tqdm import tqdm

from .cases import prefer, run
from .sets import available

ROOT = Path(__file__).parents[2]
SEEDS = range(3)


def jobs_of(cases, sets):
    """Return the arguments of `run` for each fit of some cases on a list of sets."""
    return [
        (case, kind, name, seed)
        for case in cases
        for kind, name in available(sets)
        if case.suits(kind, name)
        for seed in SEEDS
    ]


def export(commit, folder):
    """Put the package of a commit, or for None of the working tree, in `folder`."""
    if commit is None:
        copytree(ROOT / "metric_learn", Path(folder, "metric_learn"))
        return
    tar = subprocess.check_output(["git", "archive", commit, "metric_learn"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=tar, check=True)


def fingerprint(folder):
    """Hash all that a result depends on, besides its case."""
    here = Path(__file__).parent
    scoring = (here / "cases.py").read_text().partition("def _draw")[2]
    splitting = (here / "sets.py").read_text().partition("UNSCALED =")[2]
    sources = [path.read_text() for path in sorted(Path(folder).rglob("*.py"))]
    versions = [version(name) for name in ("numpy", "scipy", "scikit-learn")]
    text = "".join([scoring, splitting, *sources, *versions])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def results_of(commit, jobs, n_jobs):
    """Return the result of each job, from the cache where it has one."""
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        export(commit, folder)
        path = ROOT / ".ledger" / f"{fingerprint(folder)}.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.touch()
        known = dict(map(json.loads, path.read_text().splitlines()))
        missing = [job for job in jobs if repr(job) not in known]
        pool = ProcessPoolExecutor(n_jobs, get_context("spawn"), prefer, (folder,))
        with pool, path.open("a", buffering=1) as file:
            futures = {repr(job): pool.submit(run, *job) for job in missing}
            for key in tqdm(futures, commit or "working tree", disable=None):
                known[key] = futures[key].result()
                file.write(json.dumps([key, known[key]]) + "\n")
    return [known[repr(job)] for job in jobs]
