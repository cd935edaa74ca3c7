"""Find the points that are copies of each other."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from .._numerics.arrays import Array, as_dense
from .rows import Rows
from .sampling import projection_keys


def _keys(units: Array, origin: Array, X: Array) -> Array:
    return projection_keys(X if sparse.issparse(X) else (X - origin) * units)


def merge_equal(points: Rows, units: Array) -> tuple[Rows, Array]:
    """Return the distinct points, and the number of each of those given."""
    keys = partial(_keys, units, as_dense(points.select(slice(1)).read())[0])
    _, first, numbers = np.unique(np.asarray(points.map(keys).stack()), True, True)
    return points.select(first), numbers
