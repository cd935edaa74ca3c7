"""Find the learner inside a Pipeline or another wrapper."""

from collections.abc import Hashable, Iterator
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from ._util.params import AUTO
from .base_metric import BaseMetricLearner


def _inner(estimator: Any) -> Any:
    """Return what a wrapper passes its input to unchanged, or None."""
    from sklearn.compose import TransformedTargetRegressor

    if isinstance(estimator, BaseMetricLearner):
        return None
    if isinstance(estimator, Pipeline):
        return estimator[0] if len(estimator) == 1 else None
    if isinstance(estimator, FrozenEstimator):
        return estimator.estimator
    if isinstance(estimator, TransformedTargetRegressor):
        return vars(estimator).get("regressor_", estimator.regressor)
    if hasattr(estimator, "best_estimator_"):
        return estimator.best_estimator_
    if hasattr(estimator, "estimator_") and hasattr(estimator, "kneighbors"):
        return estimator.estimator_
    return None


def layers(estimator: Any, X: Any = None) -> Iterator[tuple[Any, Any]]:
    """Yield the estimator and each one inside it, with `X` as it would reach that."""
    while True:
        yield estimator, X
        inner = _inner(estimator)
        if inner is not None:
            estimator = inner
        elif isinstance(estimator, Pipeline):
            for _, step in estimator.steps[:-1]:
                if X is not None and step not in (None, "passthrough"):
                    X = step.transform(X)
            estimator = estimator[-1]
        else:
            return


def unwrap(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the innermost estimator, and `X` as it would reach it."""
    return list(layers(estimator, X))[-1]


def contents(estimator: Any) -> Any:
    """Look inside the wrappers that pass their input on unchanged."""
    while (inner := _inner(estimator)) is not None:
        estimator = inner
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
