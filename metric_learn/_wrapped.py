"""Find the learner inside a Pipeline or another wrapper."""

from collections.abc import Hashable
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from ._util.params import AUTO
from .base_metric import BaseMetricLearner


def unwrap(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the innermost estimator, and `X` as it would reach it."""
    while isinstance(estimator := contents(estimator), Pipeline):
        for _, step in estimator.steps[:-1]:
            if X is not None and step not in (None, "passthrough"):
                X = step.transform(X)
        estimator = estimator[-1]
    return estimator, X


def contents(estimator: Any) -> Any:
    """Look inside the wrappers that pass their input on unchanged."""
    while not isinstance(estimator, BaseMetricLearner):
        if isinstance(estimator, Pipeline) and len(estimator) == 1:
            estimator = estimator[0]
        elif isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif hasattr(estimator, "estimator_") and hasattr(estimator, "kneighbors"):
            estimator = estimator.estimator_
        else:
            break
    return estimator


def takes_groups(estimator: Any) -> bool:
    """Tell whether the estimator, or one inside it, asks for groups in `fit`."""
    return bool(get_routing_for_object(estimator).consumes("fit", ["groups"]))


def fit_clone(estimator: Any, X: Any, y: Any, groups: Any, **options: Any) -> Any:
    """Fit a clone, and route the groups to whatever in it asks for them."""
    if groups is None or not takes_groups(estimator):
        return clone(estimator).fit(X, y, **options)
    with config_context(enable_metadata_routing=True):
        return clone(estimator).fit(X, y, groups=groups, **options)


def unlabelled_marker(estimator: object) -> Hashable:
    """Return the label that the learner inside was told to take for none."""
    marker = getattr(unwrap(estimator)[0], "unlabeled", None)
    return None if AUTO.accepts(marker) else marker
