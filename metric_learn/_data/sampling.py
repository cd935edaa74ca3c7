"""Orders and samples of points that do not depend on how the rows were listed."""

from functools import partial

import numpy as np
from scipy import sparse

from .._numerics.arrays import Array, Matrix
from .rows import Rows

# Enough teeth to reach every part of the data, few enough to shrug off rounding.
_COMB_TEETH = 4099.37


def _direction(columns: Array) -> Array:
    return 1.5 + np.sin((columns + 1.0) ** 2)


def projection_keys(X: Matrix) -> Array:
    """Project the rows on a fixed direction in general position."""
    if sparse.issparse(X):  # which may have far more columns than values
        X = X.tocsr()
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        return np.bincount(rows, X.data * _direction(X.indices), X.shape[0])
    # Unlike BLAS, einsum rounds equal rows equally wherever they stand.
    return np.einsum("ij,j->i", X, _direction(np.arange(X.shape[1])))


def distinct_rows(X: Array) -> Array:
    """Return the position of the first of each set of equal rows, in their order."""
    return np.sort(np.unique(projection_keys(X), return_index=True)[1])


def canonical_order(X: Array, target: Array) -> Array:
    """Order rows that have a real target, whatever their order was."""
    return np.lexsort((target, projection_keys(X)))


def canonical_classes(X: Array, codes: Array) -> tuple[Array, Array]:
    """Order rows class after class, whatever their order and class names were.

    Returns the order, and the classes of the ordered rows, numbered upward from 0.
    """
    keys, lowest = projection_keys(X), np.full(codes.max() + 1, np.inf)
    np.minimum.at(lowest, codes, keys)
    order = np.lexsort((keys, codes, lowest[codes]))
    return order, np.cumsum(np.r_[0, np.diff(codes[order]) != 0])


def _key_range(places: tuple[Array, ...]) -> tuple[float, float]:
    keys = [projection_keys(X) for X in places]
    return np.min(keys), np.max(keys)


def _merge_ranges(first: tuple, second: tuple) -> tuple[float, float]:
    return min(first[0], second[0]), max(first[1], second[1])


def _lowest(n: int, *samples: tuple[Array, Array]) -> tuple[Array, Array]:
    keys, points = (np.concatenate(column) for column in zip(*samples, strict=True))
    keys, first = np.unique(keys, return_index=True)
    return keys[:n], points[first[:n]]


def _sketch(
    n: int, low: float, width: float, places: tuple[Array, ...]
) -> tuple[Array, Array]:
    def hashes(X: Array) -> Array:
        return ((projection_keys(X) - low) / width * _COMB_TEETH + 0.5) % 1

    return _lowest(n, *((hashes(X), X) for X in places))


def sample_distinct_points(tuples: Rows, n: int) -> Array:
    """Sample up to `n` of the distinct points in the tuples.

    The points with the `n` lowest hashes are kept. The sample is then a function
    of the set of points: order, repetition, blocks, offset and scale change nothing.
    """
    low, high = tuples.map(_key_range).reduce(_merge_ranges)
    sketches = tuples.map(partial(_sketch, n, low, (high - low) or 1.0))
    return sketches.reduce(partial(_lowest, n))[1]
