"""Look into a fitted model through any Pipeline: its distances and its intervals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.compose import TransformedTargetRegressor
from sklearn.utils.validation import check_is_fitted

from ._data.rows import Rows
from ._numerics.arrays import Array, as_dense, slices
from ._numerics.geometry import Geometry
from ._numerics.threads import threaded
from ._ranking import comparable
from ._typing import BaseEstimator
from ._util.features import require_same_columns
from ._util.frames import column_names, is_frame, swap_columns, take_rows, with_values
from ._util.inputs import refuse_dask
from ._util.values import as_array
from ._wrapped import layers
from .rfm import RFMRegressor

__all__ = ["explain_distance", "predict_interval"]

#: The values that go through the estimator at once.
_MOST_VALUES = 2**21


def _table(X: Any, name: str) -> Any:
    """Return a frame as it is, and anything else as a 2D array."""
    if is_frame(X):
        return X
    refuse_dask(X, "explain_distance")
    array = as_dense(as_array(X, name))
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be a DataFrame or have shape (n_pairs, n_columns), got shape "
            f"{array.shape}. Select a single row as X[[i]] or frame.iloc[[i]]."
        )
    return array


def _aligned(A: Any, B: Any) -> tuple[Any, Any]:
    """Return two tables of one kind and shape; a single row is repeated."""
    A, B = _table(A, "A"), _table(B, "B")
    if not (isinstance(A, type(B)) or isinstance(B, type(A))):
        raise TypeError(
            "A and B must both be arrays, or DataFrames of one library, got "
            f"{type(A).__module__} and {type(B).__module__}."
        )
    require_same_columns(column_names(A), column_names(B), ("A", "B"))
    n = max(len(A), len(B))
    if A.shape[1] != B.shape[1] or not n or {len(A), len(B)} - {1, n}:
        raise ValueError(
            "A and B must have the same shape, or one of them a single row, got "
            f"shapes {A.shape} and {B.shape}."
        )
    take = take_rows if is_frame(A) else lambda X, rows: X[rows]
    first, second = (X if len(X) == n else take(X, np.zeros(n, int)) for X in (A, B))
    return first, second


def _swapped(A: Any, B: Any) -> Iterator[tuple[Array, Any]]:
    """Yield positions of columns, and copies of `B` with one each taken from `A`."""
    most = max(1, _MOST_VALUES // (B.shape[0] * B.shape[1]))
    if is_frame(A):
        yield from swap_columns(A, B, most)
        return
    differing = np.flatnonzero((A != B).any(axis=0))
    for part in slices(len(differing), most):
        taken = np.arange(A.shape[1]) == differing[part, None, None]
        yield differing[part], np.where(taken, A, B).reshape(-1, A.shape[1])


@threaded
def _scores(geometry: Geometry, first: Rows, second: Rows) -> Array:
    return geometry.pair_scores((first.read(), second.read()))


def explain_distance(estimator: BaseEstimator, A: ArrayLike, B: ArrayLike) -> ArrayLike:
    """Tell how much nearer two rows would be if they agreed in each column.

    One column at a time, the row of `B` takes the value that the row of `A` has, and
    goes through the whole estimator again. The columns are thus those of the input,
    whatever a Pipeline makes of them. See :ref:`similar_cases`.

    Parameters
    ----------
    estimator : estimator
        A fitted learner or transformer, a Pipeline that ends in one, or a fitted
        :class:`~metric_learn.neighbors.MetricNearestNeighbors`.
    A, B : DataFrame or array-like of shape (n_pairs, n_columns)
        Row i of each makes a pair. A single row is paired with each of the other's.

    Returns
    -------
    DataFrame or ndarray of shape (n_pairs, n_columns)
        The fall in distance, or for a similarity the rise in score. It is 0 where the
        rows agree, and negative where a difference makes up for another. The values of
        a pair need not add up to its distance. DataFrames give one of their library,
        with the index of `B`, or of `A` if that has more rows.

    Examples
    --------
    >>> from sklearn.preprocessing import FunctionTransformer
    >>> from metric_learn.inspection import explain_distance
    >>> plain = FunctionTransformer().fit([[0, 0, 0]])
    >>> explain_distance(plain, [[0, 0, 7]], [[3, 4, 7]])
    array([[1., 2., 0.]])
    """
    check_is_fitted(estimator)
    first, second = _aligned(A, B)
    geometry, points = comparable(estimator, first, "A")

    def score(others: Any) -> Array:
        repeated = points.select(np.arange(len(others)) % len(points))
        found = _scores(geometry, repeated, comparable(estimator, others, "B")[1])
        return found.reshape(-1, len(points)).T

    before, gains = score(second), np.zeros(second.shape)
    for columns, changed in _swapped(first, second):
        gains[:, columns] = score(changed) - before
    if not is_frame(second):
        return gains
    return with_values(second if second is B else first, gains)


def predict_interval(
    estimator: BaseEstimator, X: ArrayLike, *, confidence: float = 0.9
) -> Array:
    """Return the prediction intervals of an RFMRegressor inside other estimators.

    scikit-learn's wrappers do not expose `predict_interval` themselves. See
    :ref:`intervals`.

    Parameters
    ----------
    estimator : estimator
        A fitted :class:`~metric_learn.RFMRegressor`, or any nesting of Pipeline,
        ``TransformedTargetRegressor``, ``FrozenEstimator`` and searches around one.
    X : array-like or DataFrame of shape (n_samples, n_columns)
        The rows, as `estimator` takes them.
    confidence : float, default=0.9
        The fraction of new rows whose target should lie in its interval.

    Returns
    -------
    ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
        The lower and the upper end, in the unit of the original target.
    """
    check_is_fitted(estimator)
    *wrappers, (regressor, points) = layers(estimator, X)
    if not isinstance(regressor, RFMRegressor):
        raise TypeError(
            f"Only RFMRegressor predicts intervals, got {type(regressor).__name__}."
        )
    ends = regressor.predict_interval(points, confidence=confidence)
    for wrapper, _ in reversed(wrappers):
        if isinstance(wrapper, TransformedTargetRegressor):
            columns = np.moveaxis(ends.reshape(len(ends), -1, 2), -1, 0)
            undone = [wrapper.transformer_.inverse_transform(end) for end in columns]
            # A falling transform swaps the ends.
            ends = np.sort(np.stack(undone, axis=-1)).reshape(ends.shape)
    return ends
