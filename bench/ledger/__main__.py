"""Compare the working tree with an earlier commit, and print the worst changes first.

Each fit runs on one thread, and its result is kept in .ledger/ under a hash of the
package's source, so only what has changed is fitted again.
"""

import argparse
import hashlib
import json
import os
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from shutil import copytree

import numpy as np
from scipy.stats import gmean
from tqdm import tqdm

from ..measure import format_table
from .cases import CASES, prefer, run
from .sets import LISTS, available

ROOT = Path(__file__).parents[2]
SEEDS = range(3)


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


def standard_error(values):
    return np.std(values, ddof=1) / np.sqrt(len(values))


def row(labels, before, after, time_ratio):
    """Return the change, and the cells of a line. The scores are one for each seed."""
    change, error = np.mean(after - before), standard_error(after - before)
    mark = "!" if -change > max(2 * error, 0.005) else ""
    figures = f"{before.mean():.2f}", f"{after.mean():.2f}", f"{change:+.2f}"
    return change, [*labels, *figures, f"{error:.2f}", mark, f"{time_ratio:.2f}"]


def show(title, header, rows, most=None):
    columns = [*header, "before", "now", "change", "s.e.", "loss", "time ratio"]
    ordered = [cells for _, cells in sorted(rows, key=lambda found: found[0])]
    print(f"\n{title}\n\n{format_table(columns, ordered[:most])}")


def report(jobs, before, after, most):
    fits, notes = defaultdict(list), set()
    for (case, _, name, _), old, new in zip(jobs, before, after, strict=True):
        name = name.removesuffix(".npz")
        if "absent" in old:
            notes.add(f"{case.name} is new.")
        for side, result in (("failed before", old), ("FAILS NOW", new)):
            if "error" in result:
                notes.add(f"{case.name} on {name} {side}: {result['error']}")
        if "scores" in old and "scores" in new:
            for score, value in old["scores"].items():
                fit = value, new["scores"][score], old["seconds"], new["seconds"]
                fits[case.name, score, name].append(fit)
    by_set, by_case = [], defaultdict(list)
    for labels, found in fits.items():
        if len(found) == len(SEEDS):
            old, new, old_time, new_time = np.transpose(found)
            ratio = new_time.sum() / old_time.sum()
            by_set.append(row(labels, old, new, ratio))
            by_case[labels[:2]].append((old, new, ratio))
    means = []
    for labels, found in by_case.items():
        old, new, ratios = zip(*found, strict=True)
        scores = np.mean(old, axis=0), np.mean(new, axis=0)
        means.append(row([*labels, len(found)], *scores, gmean(ratios)))
    show("Means over the data sets", ["estimator", "score", "sets"], means)
    show("The worst on one data set", ["estimator", "score", "set"], by_set, most)
    print("\nScores are in points, and higher is better. A loss is marked from two")
    print("standard errors on, over the seeds. Times are CPU seconds, now over before.")
    print(*sorted(notes), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", help="by default all")
    parser.add_argument("--base", default="HEAD", help="the earlier commit")
    parser.add_argument("--sets", default="develop", choices=LISTS)
    parser.add_argument("--rows", type=int, default=30, help="of the second table")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if unknown := set(options.learners) - {case.learner for case in CASES}:
        parser.error(f"no such learner: {', '.join(sorted(unknown))}")
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    jobs = [
        (case, kind, name, seed)
        for case in CASES
        if case.learner in options.learners or not options.learners
        for kind, name in available(options.sets)
        if case.suits(kind, name)
        for seed in SEEDS
    ]
    before, after = (results_of(c, jobs, options.jobs) for c in (options.base, None))
    report(jobs, before, after, options.rows)


if __name__ == "__main__":
    main()
