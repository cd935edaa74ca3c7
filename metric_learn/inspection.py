"""Say why two rows are near or far, in the user's own columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ._data.rows import Rows
from ._numerics.arrays import Array, as_dense
from ._numerics.geometry import Geometry
from ._numerics.threads import threaded
from ._ranking import comparable
from ._typing import BaseEstimator
from ._util.features import require_same_columns
from ._util.frames import column_names, is_frame, swap_columns, take_rows, with_values
from ._util.inputs import refuse_dask
from ._util.values import as_array

__all__ = ["explain_distance"]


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


def _swapped(A: Any, B: Any) -> Iterator[tuple[int, Any]]:
    """Yield the position of a column, and `B` with that column taken from `A`."""
    if is_frame(A):
        yield from enumerate(swap_columns(A, B))
        return
    for j in np.flatnonzero((A != B).any(axis=0)).tolist():
        yield j, np.where(np.arange(A.shape[1]) == j, A, B)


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
        return _scores(geometry, points, comparable(estimator, others, "B")[1])

    before, gains = score(second), np.zeros(second.shape)
    for j, changed in _swapped(first, second):
        gains[:, j] = score(changed) - before
    if not is_frame(second):
        return gains
    return with_values(second if second is B else first, gains)
