"""Compare the results of two commits, on each data set and on average."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.stats import gmean

from .fits import SEEDS


@dataclass(frozen=True)
class Change:
    """The scores of each seed `before` and `after`, and the ratio of their times."""

    before: np.ndarray
    after: np.ndarray
    time_ratio: float
    n_sets: int = 1

    @property
    def mean(self):
        return np.mean(self.after - self.before)

    @property
    def standard_error(self):
        return np.std(self.after - self.before, ddof=1) / np.sqrt(len(self.after))

    @property
    def is_loss(self):
        return -self.mean > max(2 * self.standard_error, 0.005)


def changes_by_set(jobs, before, after):
    """Return the change for each estimator, score and data set that both sides fit."""
    fits = defaultdict(list)
    for (case, _, name, _), old, new in zip(jobs, before, after, strict=True):
        if "scores" in old and "scores" in new:
            for score, value in old["scores"].items():
                fit = value, new["scores"][score], old["seconds"], new["seconds"]
                fits[case.name, score, name.removesuffix(".npz")].append(fit)
    changes = {}
    for labels, found in fits.items():
        if len(found) == len(SEEDS):
            old, new, old_time, new_time = np.transpose(found)
            changes[labels] = Change(old, new, new_time.sum() / old_time.sum())
    return changes


def mean_changes(by_set):
    """Return the change for each estimator and score, over its data sets."""
    by_case = defaultdict(list)
    for labels, change in by_set.items():
        by_case[labels[:2]].append(change)
    return {
        labels: Change(
            np.mean([change.before for change in found], axis=0),
            np.mean([change.after for change in found], axis=0),
            gmean([change.time_ratio for change in found]),
            len(found),
        )
        for labels, found in by_case.items()
    }


def failures(jobs, before, after):
    """Return a sentence for each estimator that is new, and each fit that fails."""
    notes = set()
    for (case, _, name, _), old, new in zip(jobs, before, after, strict=True):
        if "absent" in old:
            notes.add(f"{case.name} is new.")
        for side, result in (("failed before", old), ("FAILS NOW", new)):
            if "error" in result:
                notes.add(f"{case.name} on {name} {side}: {result['error']}")
    return sorted(notes)
