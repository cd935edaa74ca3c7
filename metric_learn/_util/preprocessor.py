"""Resolve indicators through a preprocessor, without forming the points."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone

from .._data.rows import Rows
from .._numerics.arrays import Array, as_dense, is_dask, slices
from .._typing import Preprocessor
from ..exceptions import PreprocessorError
from .features import require_same_columns
from .frames import Columns, column_names, is_frame, take_rows
from .labels import factorize
from .messages import brief
from .values import (
    ENCODE_TUPLES,
    as_array,
    as_keys,
    as_real,
    check_block,
    check_finite,
    is_missing,
)

#: The indicators that a callable is asked for at once, and in its very first call.
REQUEST_SIZE, _HEAD_SIZE = 4096, 16

Estimator = TypeVar("Estimator")


class IndicatorError(PreprocessorError, ValueError):
    """An index that the preprocessor does not have: its failure, and bad input."""


def clone_sharing(estimator: Estimator, preprocessor: Preprocessor) -> Estimator:
    """Clone without copying the preprocessor, which may be larger than memory."""
    bare: Any = copy.copy(estimator)
    bare.preprocessor = None
    cloned = clone(bare)
    cloned.preprocessor = preprocessor
    return cloned


def _call(preprocessor: Callable, indicators: Array) -> Any:
    try:
        return preprocessor(indicators.copy())
    except Exception as error:
        raise PreprocessorError(
            f"The preprocessor raised {type(error).__name__}: {error}"
        ) from error


def _stack(blocks: list[Any]) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(blocks, format="csr")
    return np.concatenate(blocks)


class LazyPoints:
    """The points of a callable preprocessor, fetched and checked when indexed."""

    ndim = 2

    def __init__(self, func: Callable, indicators: Array, request_size: int) -> None:
        self._func, self._indicators = func, indicators
        self._request_size = request_size
        self._head: Any = None
        #: Those of the first answer, if it was a DataFrame.
        self.columns: Columns = None
        # The first few points tell the width, and are kept so as not to ask twice.
        self._head = self._request(indicators[: min(_HEAD_SIZE, request_size)])
        self.shape = (len(indicators), self._head.shape[1])
        self.dtype = self._head.dtype
        self.is_sparse = sparse.issparse(self._head)

    def _request(self, indicators: Array) -> Any:
        answer = _call(self._func, indicators)
        name = "the preprocessor's output"
        columns = column_names(answer)
        if self._head is None:
            self.columns = columns
        require_same_columns(
            self.columns, columns, ("The preprocessor's first answer", "a later one")
        )
        points = as_array(answer, name)
        first = points if self._head is None else self._head
        if points.ndim != 2 or points.shape != (len(indicators), first.shape[1]):
            raise ValueError(
                "The preprocessor must return an array of shape (n_indicators, "
                f"n_features), of one width; for {len(indicators)} indicators it "
                f"returned shape {points.shape}."
            )
        points = points.compute() if is_dask(points) else points.copy()
        return check_block(as_real(points, name, columns), name, columns)

    def __getitem__(self, positions: Array) -> Any:
        distinct, inverse = np.unique(positions, return_inverse=True)
        known = distinct < self._head.shape[0]
        wanted = self._indicators[distinct[~known]]
        parts = slices(len(wanted), self._request_size)
        blocks = [
            self._head[distinct[known]],
            *(self._request(wanted[p]) for p in parts),
        ]
        return _stack(blocks)[inverse]


def load(rows: Rows) -> Rows:
    """Fetch, once each, the points that the rows take from a callable."""
    if not isinstance(rows.data, LazyPoints):
        return rows
    assert rows.index is not None
    used, index = np.unique(rows.index, return_inverse=True)
    return Rows(rows.data[used], index.reshape(rows.index.shape), rows.dtype)


def check_positions(indicators: Array, n_points: int, name: str) -> Array:
    """Return valid row numbers, or name the first indicator that is none."""
    if indicators.dtype == object:
        missing = np.vectorize(is_missing, [bool])(indicators)
        indicators = np.array(np.where(missing, np.nan, indicators).tolist())
    if indicators.dtype.kind not in "iuf":
        raise IndicatorError(
            f"{name} must hold integer positions, got {brief(indicators.flat[0])}. "
            "Other indicators need a callable preprocessor."
        )
    valid = (indicators >= 0) & (indicators < n_points)
    if indicators.dtype.kind == "f":
        valid &= indicators == np.floor(indicators)
    if not valid.all():
        place = np.unravel_index(np.argmin(valid), valid.shape)
        raise IndicatorError(
            f"{name}[{', '.join(map(str, place))}] is {indicators[place]}, which is "
            f"not an index of the points: a whole number from 0 to {n_points - 1}."
        )
    return indicators.astype(np.intp, copy=False)


def resolve(
    indicators: Array, preprocessor: Any, name: str, request_size: int = REQUEST_SIZE
) -> tuple[Rows, Columns]:
    """Return the rows that the indicators stand for, and their frame's columns."""
    if callable(preprocessor):
        distinct, codes = factorize(indicators.ravel())
        lazy = LazyPoints(preprocessor, distinct, request_size)
        return Rows(lazy, codes.reshape(indicators.shape)), lazy.columns
    columns = column_names(preprocessor)
    data = as_array(preprocessor, "preprocessor")
    if data.ndim != 2:
        raise ValueError(
            "preprocessor must be a callable or have shape (n_points, n_features), "
            f"got shape {data.shape}."
        )
    index = check_positions(indicators, data.shape[0], name)
    remedy = ENCODE_TUPLES if index.ndim == 2 else ""
    rows = Rows(as_real(data, "preprocessor", columns, remedy), index)
    return check_finite(rows, "preprocessor", columns), columns


def look_up(preprocessor: Any, indicators: Any) -> Array:
    """Return the points that a 1D array of indicators stands for."""
    rows, _ = resolve(as_keys(indicators, "indicators"), preprocessor, "indicators")
    return as_dense(rows.read())


class ArrayIndexer:
    """An array as a callable preprocessor. Pickles of metric-learn 0.7.0 name this."""

    def __init__(self, X: ArrayLike) -> None:
        self.X = X

    def __call__(self, indices: ArrayLike) -> Array:
        """Return the rows at these positions."""
        return look_up(self.X, indices)


def fetch(preprocessor: Any, indicators: Array) -> Any:
    """Return the same unchecked and as stored, for a transformer to make numbers of."""
    if callable(preprocessor):
        return check_count(
            _call(preprocessor, indicators), len(indicators), "preprocessor"
        )
    if is_frame(preprocessor):
        return take_rows(
            preprocessor, check_positions(indicators, len(preprocessor), "indicators")
        )
    data = as_array(preprocessor, "preprocessor")
    return data[check_positions(indicators, data.shape[0], "indicators")]


def check_count(answer: Any, n: int, owner: str) -> Any:
    """Return an answer that has a row for each of the `n` that it was asked for."""
    found = answer.shape[0] if hasattr(answer, "shape") else len(answer)
    if found != n:
        raise ValueError(
            f"The {owner} must return one row for each that it is given, but for {n} "
            f"it returned {found}."
        )
    return answer
