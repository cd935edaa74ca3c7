"""Rank points by any fitted estimator, for the tools that search and score."""

from typing import Any

import numpy as np

from ._data.rows import Rows
from ._numerics.arrays import Array
from ._numerics.geometry import Euclidean, Geometry
from ._search.exact import nearest
from ._util.inputs import check_rows, refuse_dask
from ._util.params import check_n_neighbors
from ._wrapped import unwrap
from .base_metric import BaseMetricLearner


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


def find_neighbors(
    geometry: Geometry,
    queries: Rows,
    gallery: Rows,
    codes: Array,
    k: int,
    return_distance: bool,
) -> tuple[Array, Array] | Array:
    """Answer in the manner of scikit-learn's `kneighbors`.

    The gallery holds those training rows whose class number in `codes` is not -1.
    """
    k = check_n_neighbors(k, len(gallery))
    scores, indices = nearest(geometry, queries, gallery, k)
    if len(gallery) < len(codes):
        indices = np.flatnonzero(codes >= 0)[indices]
    return (np.negative(scores), indices) if return_distance else indices
