"""Validate points and tuples, formed or given as indicators."""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._numerics.arrays import Array, is_dask
from .frames import Columns, column_names
from .labels import factorize
from .preprocessor import REQUEST_SIZE, resolve
from .values import as_array, as_keys, as_real, check_finite

TUPLE_NAMES = {None: "X", 2: "pairs", 3: "triplets", 4: "quadruplets"}


def _shape_error(name: str, shape: tuple, size: int | None) -> ValueError:
    if size is None:
        return ValueError(
            f"{name} must have shape (n_samples, n_features), or (n_samples,) with a "
            f"preprocessor, got shape {shape}. Reshape your data with reshape(-1, 1) "
            "if it has a single feature, or reshape(1, -1) if it is a single sample."
        )
    return ValueError(
        f"{name} must have shape (n_tuples, {size}, n_features), or (n_tuples, {size}) "
        f"with a preprocessor, got shape {shape}. Join arrays of points with "
        "np.stack([first, second, ...], axis=1), or give points with their classes to "
        "the learner's _Supervised version."
    )


def _holds_vectors(array: Array) -> bool:
    """Tell whether this is a column of vectors, as pandas keeps embeddings."""
    is_column = array.dtype == object and array.ndim == 1
    return is_column and all(isinstance(v, (list, np.ndarray)) for v in array)


def check_rows(
    X: Any,
    name: str,
    preprocessor: Any = None,
    size: int | None = None,
    request_size: int = REQUEST_SIZE,
) -> tuple[Rows, Columns]:
    """Validate points, or tuples of `size`. Also return their frame's columns.

    A callable preprocessor is not yet asked for all its points: see `load`.
    """
    array = as_array(X, name)
    if preprocessor is None and _holds_vectors(array):
        array = as_array(list(array), name)
    formed_ndim = 2 if size is None else 3
    if array.shape[:1] == (0,):
        raise ValueError(
            f"{name} has 0 samples (shape={array.shape}); at least 1 is required."
        )
    indirect = preprocessor is not None and array.ndim == formed_ndim - 1
    if (
        (array.ndim != formed_ndim and not indirect)
        or (size is not None and array.shape[1] != size)
        or (size is not None and sparse.issparse(array))
    ):
        if array.dtype == object and array.ndim:
            as_real(array[:1], name)  # ragged input has a more telling error
        raise _shape_error(name, array.shape, size)
    if indirect:
        rows, columns = resolve(as_keys(X, name), preprocessor, name, request_size)
    else:
        columns = column_names(X)
        rows = check_finite(Rows(as_real(array, name, columns)), name, columns)
    if not rows.n_features:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is "
            "required."
        )
    return rows, columns


def is_sparse(rows: Rows) -> bool:
    """Tell whether reading the rows gives sparse matrices."""
    return sparse.issparse(rows.data) or getattr(rows.data, "is_sparse", False)


def refuse_dask(X: Any, owner: str) -> None:
    """Raise an error for a Dask array, rather than collect it."""
    if is_dask(X):
        raise TypeError(
            f"{owner} cannot run on a Dask array. Pass a sample that fits in memory, "
            "such as X[:100_000].compute(), or a memmap."
        )


def distinct_points(tuples: Array) -> tuple[Array, Array]:
    """Return the distinct indicators or points of tuples, and the tuples as indices.

    This is for the tools whose job is to tell which points are the same.
    """
    if tuples.ndim == 2:
        distinct, codes = factorize(tuples.ravel())
        return distinct, codes.reshape(tuples.shape)
    points = as_real(tuples, "X").reshape(-1, tuples.shape[2])
    # Rows are compared as bytes; adding zero makes -0.0 the same as 0.0.
    rows = np.ascontiguousarray(points + 0)
    _, codes = factorize(rows.view(f"V{rows.strides[0]}").ravel())
    return points[np.unique(codes, return_index=True)[1]], codes.reshape(
        tuples.shape[:2]
    )
