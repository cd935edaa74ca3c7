"""The ledger's reporting sets, beside the earlier releases and the plain distance."""

import os
from collections import defaultdict

import numpy as np

from .ledger.cases import CASES, Case
from .ledger.changes import changes_by_set, failures, mean_changes
from .ledger.fits import jobs_of, results_of
from .results import write_table

COMMAND = "python -m bench.releases"
RELEASES = {"1.0.0": "40b304f", "1.1.0": "e32e50e"}


def mean_cells(change):
    if change is None:
        return ["", ""]
    points = f"{change.mean:+.2f}"
    return [
        f"**{points}**" if change.is_loss else points,
        f"{1 / change.time_ratio:.1f}",
    ]


def losses(by_set):
    """Return for each estimator and score the sets that lose, the worst first."""
    found = defaultdict(list)
    for labels in sorted(by_set, key=lambda labels: by_set[labels].mean):
        change, name = by_set[labels], labels[2].removesuffix("_minilm")
        if change.is_loss:
            found[labels[:2]].append(f"{name} {change.mean:.2f}")
    return {labels: ", ".join(sets) for labels, sets in found.items()}


def names(labels):
    return [f"``{labels[0]}``", labels[1].replace("@", "\\@")]


def against_releases():
    jobs = jobs_of(CASES, "report")
    now, by_set = results_of(None, jobs, os.cpu_count()), []
    for version, commit in RELEASES.items():
        before = results_of(commit, jobs, os.cpu_count())
        by_set.append(changes_by_set(jobs, before, now))
        print(version, *failures(jobs, before, now), sep="\n")

    means, rows = list(map(mean_changes, by_set)), []
    for labels, own in mean_changes(changes_by_set(jobs, now, now)).items():
        cells = [cell for each in means for cell in mean_cells(each.get(labels))]
        rows.append([*names(labels), own.n_sets, f"{own.after.mean():.2f}", *cells])
    header = [cell for version in RELEASES for cell in (f"since {version}", "speed-up")]
    write_table("ledger", ["estimator", "score", "sets", "now", *header], rows, COMMAND)

    lost = list(map(losses, by_set))
    rows = [
        [*names(labels), *(each.get(labels, "") for each in lost)]
        for labels in sorted(set().union(*lost))
    ]
    header = ["estimator", "score", *(f"since {version}" for version in RELEASES)]
    write_table("ledger_losses", header, rows, COMMAND)


def against_euclidean():
    # Shrunk all the way, Covariance gives the Euclidean distance.
    plain = Case("Covariance", {"shrinkage": 1.0}, most_rows=14_000, most_features=400)
    learners = [c for c in CASES if c.name in ("NCA()", "LMNN()")]
    jobs, scores = jobs_of([plain, *learners], "report"), defaultdict(list)
    for job, result in zip(jobs, results_of(None, jobs, os.cpu_count()), strict=True):
        scores[job[2].partition("_minilm")[0]].append(result["scores"]["accuracy"])
    means = {name: np.reshape(v, (3, -1)).mean(axis=1) for name, v in scores.items()}
    means["mean"] = np.mean(list(means.values()), axis=0)
    rows = [[name, *(f"{v:.1f}" for v in values)] for name, values in means.items()]
    write_table(
        "labels", ["3-NN accuracy, %", "Euclidean", "NCA", "LMNN"], rows, COMMAND
    )


if __name__ == "__main__":
    against_releases()
    against_euclidean()
