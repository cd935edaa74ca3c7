"""Array types, and the few operations that must serve dense and sparse alike."""

import sys
from collections.abc import Callable
from math import ceil
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
#: A 2D NumPy array or a SciPy sparse array.
Matrix: TypeAlias = Any
#: Parameters -> (loss, gradient).
Objective: TypeAlias = Callable[[Array], tuple[float, Array]]

#: Elements in a piece of work that stays within a core's cache.
TILE_SIZE = 2**18
#: The rows of a tile. With fewer, a product spends its time packing the other operand.
_LEAST_TILE_ROWS, _MOST_TILE_ROWS = 64, 256
#: Smaller exponents add nothing, and lead to subnormal numbers, which are very slow.
_LOWEST_EXPONENT = {"float32": -25.0, "float64": -60.0}
#: Fewer points than this cost the same in either precision.
_SINGLE_PAYS = 300
#: Up to this squared length, float32 resolves a squared distance of 1 to 0.1 %.
_SINGLE_REACH = 1e4


def is_dask(data: object) -> bool:
    """Tell whether `data` is a Dask array, without importing Dask."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(data, module.Array)


def as_float(X: Matrix, dtype: DTypeLike = np.float64) -> Matrix:
    """Return `X` in `dtype`, sparse if it was, and copied only if it must be."""
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=dtype)
    return np.asarray(X, dtype=dtype, order="C")


def as_dense(X: Matrix) -> Array:
    """Return `X` as a NumPy array."""
    return X.toarray() if sparse.issparse(X) else X


def pick(values: Array | None, which: Array | slice) -> Array | None:
    """Index an optional array."""
    return None if values is None else values[which]


def row_dots(A: Matrix, B: Matrix) -> Array:
    """Return the dot product of each row of `A` with the same row of `B`."""
    if sparse.issparse(A):
        return np.asarray(A.multiply(B).sum(axis=1)).ravel()
    if sparse.issparse(B):
        return row_dots(B, A)
    return np.einsum("ij,ij->i", A, B)


def squared_norms(X: Matrix) -> Array:
    """Return the squared length of each row."""
    return row_dots(X, X)


def few_rows(X: Array) -> Array:
    """Return enough rows, from all over `X`, for a rough median."""
    return X[:: ceil(len(X) / 15)]


def single_is_safe(n: int, some: Array) -> bool:
    """Tell whether float32 pays for `n` centred points, and keeps distances near 1."""
    return n >= _SINGLE_PAYS and np.median(squared_norms(some)) <= _SINGLE_REACH


def single_if_safe(Z: Array) -> Array:
    """Return centred points in float32, if that is safe."""
    return Z.astype(np.float32) if single_is_safe(len(Z), few_rows(Z)) else Z


def scatter(V: Array, weights: Array) -> Array:
    """Return the sum of ``weight * outer(v, v)`` over the rows of `V`."""
    return (V.T * weights) @ V


def group_sums(V: Array, groups: Array, n_groups: int) -> Array:
    """Sum the rows of `V` in each group, many times faster than ``np.add.at``."""
    members = np.ones(len(V), V.dtype), groups, np.arange(len(V) + 1)
    return sparse.csc_array(members, (n_groups, len(V))) @ V


def slices(n: int, size: int) -> list[slice]:
    """Cut ``range(n)`` into near-equal slices of at most `size`."""
    count = ceil(n / max(size, 1))
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def tiles(n_rows: int, n_columns: int, most_rows: int = _MOST_TILE_ROWS) -> list[slice]:
    """Cut the rows of an all-pairs computation into cache-sized runs."""
    height = TILE_SIZE // max(n_columns, 1)
    return slices(n_rows, min(most_rows, max(_LEAST_TILE_ROWS, height)))


def ranks_within(counts: Array) -> Array:
    """Concatenate ``arange(count)`` for each of `counts`."""
    ends = np.cumsum(counts)
    return np.arange(counts.sum()) - np.repeat(ends - counts, counts)


def narrow(values: Array) -> Array:
    """Return small integers in 16 bits, which NumPy sorts in linear time."""
    small = (
        values.dtype.kind == "i"
        and values.size
        and -(2**15) <= values.min() <= values.max() < 2**15
    )
    return values.astype(np.int16) if small else values


def unit_length(Z: Array) -> tuple[Array, Array]:
    """Scale the rows, unless zero, to length 1, in place. Also return the factors."""
    lengths = np.sqrt(squared_norms(Z))[:, None]
    factors = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    Z *= factors
    return Z, factors


def has_unit_rows(X: Array) -> bool:
    """Tell whether all the rows but those of zeros have length 1, even in bfloat16."""
    lengths = np.sqrt(squared_norms(X))
    return bool(lengths.any() and np.all(np.abs(lengths[lengths > 0] - 1) < 0.01))


def typical_row(X: Array) -> Array:
    """Return the median of a few rows, which no outlier can move."""
    return np.median(few_rows(X), axis=0)


def decay(exponents: Array) -> Array:
    """Replace exponents of at most 0, up to rounding, with their powers of e."""
    lowest = _LOWEST_EXPONENT[exponents.dtype.name]
    return np.exp(exponents.clip(lowest, 0, out=exponents), out=exponents)
