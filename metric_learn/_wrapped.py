"""Find the learner inside a Pipeline or another wrapper."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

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
