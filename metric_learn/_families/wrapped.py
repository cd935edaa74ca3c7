"""Find the learner inside a Pipeline or another wrapper, for the tools to use."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._numerics.geometry import Euclidean, Geometry
from .._numerics.rows import Rows
from .._util.inputs import check_rows, refuse_dask
from ..base_metric import BaseMetricLearner


def unwrap(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the innermost estimator, and `X` as it would reach it."""
    while not isinstance(estimator, BaseMetricLearner):
        if isinstance(estimator, Pipeline):
            for _, step in estimator.steps[:-1]:
                if X is not None and step not in (None, "passthrough"):
                    X = step.transform(X)
            estimator = estimator[-1]
        elif isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif hasattr(estimator, "estimator_") and hasattr(estimator, "kneighbors"):
            estimator = estimator.estimator_
        else:
            break
    return estimator, X


def comparable(estimator: Any, X: Any, name: str) -> tuple[Geometry, Rows]:
    """Return how a fitted estimator compares points, and `X` ready for that.

    Any other transformer is followed by the Euclidean distance, and None is that.
    """
    estimator, X = unwrap(estimator, X)
    if isinstance(estimator, BaseMetricLearner):
        return estimator._fitted_geometry(), estimator._local_points(X, name)
    if hasattr(estimator, "transform"):
        X = estimator.transform(X)
    elif estimator not in (None, "passthrough"):
        raise TypeError(
            f"{type(estimator).__name__} does not compare points. Pass a learner, "
            "a transformer, or a Pipeline that ends in one, such as pipeline[:-1]."
        )
    rows, _ = check_rows(X, name)
    refuse_dask(rows.data, "A comparison of all pairs")
    return Euclidean(rows.n_features), rows
