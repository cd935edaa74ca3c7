"""Score candidates on shared folds, and choose among them."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import cross_validate

from .._numerics.arrays import Array
from .._util.messages import warn
from .._wrapped import takes_groups
from .candidates import Task


def standard_error(scores: Array) -> Array:
    """Return that of the mean over the folds, in the last axis; 0 for a single fold."""
    n = scores.shape[-1]
    return scores.std(axis=-1) / np.sqrt(max(n - 1, 1))


def simplest_within_noise(scores: Array) -> int:
    """Return the first row whose folds trail the best row's by at most their error."""
    gaps = scores[np.nanargmax(scores.mean(axis=1))] - scores
    return int(np.argmax(gaps.mean(axis=1) <= standard_error(gaps)))


def try_candidate(
    name: str, estimator: Any, task: Task, options: dict[str, Any], *, may_fail: bool
) -> tuple[Array, float]:
    """Return each fold's score and the mean time of a fit, or NaN if one failed."""
    routed = task.groups is not None and takes_groups(estimator)
    params = {"groups": task.groups} if routed else {}
    try:
        with config_context(enable_metadata_routing=routed or None):
            judge = task.judge(estimator)
            found = cross_validate(judge, task.X, task.target, params=params, **options)
    except (TypeError, ValueError) as error:
        if not may_fail:
            raise
        warn(f"{name} failed, and is passed over: {error}", FitFailedWarning)
        return np.full(len(options["cv"]), np.nan), np.nan
    if not may_fail and not np.isfinite(found["test_score"]).all():
        raise ValueError(
            f"The {name} distance has no finite score in some fold. Use fewer folds, "
            "or another scoring."
        )
    return found["test_score"], found["fit_time"].mean()
