"""Compare the working tree with an earlier commit; print the worst changes first."""

import argparse
import os

from ..results import format_table
from .cases import CASES
from .changes import changes_by_set, failures, mean_changes
from .fits import jobs_of, results_of
from .sets import LISTS


def cells(change):
    return [
        f"{change.before.mean():.2f}",
        f"{change.after.mean():.2f}",
        f"{change.mean:+.2f}",
        f"{change.standard_error:.2f}",
        "!" if change.is_loss else "",
        f"{change.time_ratio:.2f}",
    ]


def show(title, last, changes, most=None):
    header = ["estimator", "score", last, "before", "now", "change", "s.e.", "loss"]
    ordered = sorted(changes, key=lambda labels: changes[labels].mean)[:most]
    rows = [[*labels, *cells(changes[labels])] for labels in ordered]
    print(f"\n{title}\n\n{format_table([*header, 'time ratio'], rows)}")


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
    cases = [c for c in CASES if c.learner in options.learners or not options.learners]
    jobs = jobs_of(cases, options.sets)
    before, after = (results_of(c, jobs, options.jobs) for c in (options.base, None))

    by_set = changes_by_set(jobs, before, after)
    means = {(*labels, c.n_sets): c for labels, c in mean_changes(by_set).items()}
    show("Means over the data sets", "sets", means)
    show("The worst on one data set", "set", by_set, options.rows)
    print("\nScores are in points, and higher is better. A loss is marked from two")
    print("standard errors on, over the seeds. Times are CPU seconds, now over before.")
    print(*failures(jobs, before, after), sep="\n")


if __name__ == "__main__":
    main()
