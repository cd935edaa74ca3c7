"""The folds that every candidate shares."""

from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import check_cv

from .._data.copies import merge_copies, observation_numbers
from .._data.labelled import Labelled
from .._data.units import point_units
from .._fitting.bunches import warn_of_bunches
from .._fitting.holdout import deal_folds, held_together, whole_classes
from .._numerics.arrays import Array
from .._numerics.threads import threaded
from .._util.inputs import is_sparse
from .._util.labels import factorize
from .candidates import Task

Split: TypeAlias = tuple[Array, Array]


def _copies(task: Task, codes: Array) -> Array:
    """Return a number for each row, which its copies share; for a pair, its query's."""
    if task.kind == "pairs":
        return merge_copies(task.rows.points())[1][::2]
    if is_sparse(task.rows):
        return observation_numbers(task.rows)
    first = task.y.reshape(len(codes), -1)[:, 0]
    data = Labelled(task.rows, first if task.kind == "real" else codes)
    if task.groups is None and not task.new_classes:
        warn_of_bunches(data)
    return observation_numbers(task.rows, point_units(data))


@threaded
def _dealt(task: Task, n_folds: int, seed: int) -> Array:
    n = len(task.rows)
    codes = np.zeros(n, np.intp) if task.kind == "real" else factorize(task.y)[1]
    groups = task.groups
    if task.new_classes:
        groups = whole_classes(codes, groups)
        n_folds = min(n_folds, int(np.sum(np.bincount(codes) > 1)) // 2)
    together = held_together(_copies(task, codes), groups)
    if together.max() + 1 < n_folds:
        what = "distinct sample(s)" if task.groups is None else "group(s)"
        raise ValueError(
            f"cv={n_folds} folds are more than the {together.max() + 1} {what}. "
            "Lower cv."
        )
    return deal_folds(together, codes, n / n_folds, np.random.default_rng(seed))


def _among_new_classes(task: Task, found: list[Split]) -> list[Split]:
    """Keep the test rows that have a classmate, in folds of several classes."""
    codes, kept = factorize(task.y)[1], []
    for train, test in found:
        if np.isin(codes[test], codes[train]).any():
            raise ValueError(
                "With new_classes=True, cv must keep each class on one side, as a "
                "number or GroupKFold does."
            )
        test = test[np.bincount(codes[test])[codes[test]] > 1]
        if len(np.unique(codes[test])) > 1:
            kept.append((train, test))
    if not kept:
        raise ValueError("With new_classes=True, no fold has two classes. Lower cv.")
    return kept


def splits(task: Task, cv: Any, groups: Any, seed: int) -> list[Split]:
    """Return the training and test rows; the `groups` are as the user named them."""
    if not isinstance(cv, int):
        groups = task.target if task.new_classes and groups is None else groups
        found = list(check_cv(cv).split(task.X, task.target, groups))
    else:
        folds = _dealt(task, cv, seed)
        found = [
            (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in range(folds.max() + 1)
        ]
    return _among_new_classes(task, found) if task.new_classes else found
