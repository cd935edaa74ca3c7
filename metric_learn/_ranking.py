"""Rank points by any fitted estimator, for the tools that search and score."""

from typing import Any

import numpy as np

from ._data.rows import Rows
from ._numerics.arrays import Array
from ._numerics.geometry import Euclidean, Geometry
from ._numerics.threads import threaded
from ._search.exact import nearest
from ._util.inputs import check_rows, refuse_dask
from ._util.params import check_n_neighbors
from ._util.values import as_array, as_keys
from ._wrapped import contents, unwrap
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


def score_pairs(estimator: Any, pairs: Any) -> Array:
    """Return the score of each pair under anything that `comparable` takes."""
    estimator = contents(estimator)
    if isinstance(estimator, BaseMetricLearner):
        return np.asarray(estimator.pair_score(pairs))
    array = as_array(pairs, "pairs")
    if array.shape[1:2] != (2,) or (array.ndim != 3 and estimator is None):
        check_rows(pairs, "pairs", size=2)
    sides = array if array.ndim == 3 else as_keys(pairs, "pairs")
    geometry, first = comparable(estimator, sides[:, 0], "pairs")
    second = comparable(estimator, sides[:, 1], "pairs")[1]
    return threaded(geometry.pair_scores)((first.read(), second.read()))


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
