"""Kernels of the Euclidean distance, and the functions that are sums of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from .._numerics.arrays import Array, slices, squared_norms, tiles
from .._numerics.threads import parallel_each

#: Each squared length loses this share, so that equal points are at 0 despite rounding.
_ROUNDING = 1e-13
#: An exponent is cut here, before its power becomes a subnormal number, which is slow.
_LARGEST_EXPONENT = 40.0
#: The entries of a row's gradients that are formed at once.
_GRADIENT_COLUMNS = 512


@dataclass(frozen=True)
class Kernel:
    """A function of r, the distance divided by the `bandwidth`.

    'laplace' is ``exp(-r)``, 'matern' ``(1 + r) exp(-r)``, 'gaussian' ``exp(-r²)``
    and 'cauchy' ``1 / (1 + r²)``.
    """

    name: Literal["laplace", "matern", "gaussian", "cauchy"]
    bandwidth: float

    def _factors(self, A: Array, B: Array) -> tuple[Array, Array]:
        """Return two matrices whose product holds r² for the rows of `A` and `B`."""
        a, b = ((1 - _ROUNDING) * squared_norms(X) for X in (A, B))
        left = np.column_stack([-2 * A, a, np.ones(len(A))]) / self.bandwidth**2
        return left, np.vstack([B.T, np.ones(len(B)), b])

    def _of_squares(self, r: Array) -> Array:
        """Return the kernel, given r², which is overwritten."""
        if self.name == "cauchy":
            np.maximum(r, 0, out=r)
            return np.reciprocal(np.add(r, 1, out=r), out=r)
        if self.name == "gaussian":
            np.clip(r, 0, _LARGEST_EXPONENT, out=r)
        else:
            np.sqrt(np.clip(r, 0, _LARGEST_EXPONENT**2, out=r), out=r)
        factor = 1 + r if self.name == "matern" else None
        np.exp(np.negative(r, out=r), out=r)
        return r if factor is None else np.multiply(r, factor, out=r)

    def matrix(self, A: Array, B: Array, dtype: DTypeLike = float) -> Array:
        """Return the kernel between each row of `A` and each of `B`."""
        (left, right), out = self._factors(A, B), np.empty((len(A), len(B)), dtype)
        for rows in tiles(*out.shape):
            out[rows] = left[rows] @ right
            self._of_squares(out[rows])
        return out

    def upper_triangle(self, A: Array, dtype: DTypeLike) -> Array:
        """Return ``matrix(A, A)``, but for what is below the diagonal."""
        (left, right), out = self._factors(A, A), np.zeros((len(A), len(A)), dtype)

        def fill(rows: slice) -> None:
            squares = left[rows] @ right[:, rows.start :]
            out[rows, rows.start :] = self._of_squares(squares.astype(dtype))

        parallel_each(fill, tiles(*out.shape))
        return out

    def expand(self, X: Array, centres: Array, coefficients: Array) -> Array:
        """Return ``matrix(X, centres) @ coefficients``, without holding the matrix."""
        left, right = self._factors(X, centres)
        out = np.empty((len(X), coefficients.shape[1]))

        def fill(rows: slice) -> None:
            out[rows] = self._of_squares(left[rows] @ right) @ coefficients

        parallel_each(fill, tiles(len(X), len(centres)))
        return out

    def slopes(self, A: Array, B: Array, dtype: DTypeLike) -> Array:
        """Return ``-k'(r) / r``, or 0 between equal points where that has no limit."""
        r = np.matmul(*self._factors(A, B)).astype(dtype, copy=False)
        values = self._of_squares(r.copy())
        if self.name in ("gaussian", "cauchy"):
            return 2 * values if self.name == "gaussian" else 2 * values**2
        np.sqrt(np.maximum(r, 0, out=r), out=r)
        if self.name == "matern":
            return np.divide(values, 1 + r, out=r)
        r[r == 0] = np.inf
        return np.divide(values, r, out=r)


def gradients(
    kernel: Kernel, X: Array, centres: Array, coefficients: Array
) -> Iterator[Array]:
    """Yield the gradients of expansions at the rows of `X`, for a few at a time.

    Each column of `coefficients` is one function, and each result has the shape
    (n_rows, n_functions, n_features). They are formed in the type of `coefficients`.
    A centre adds nothing to the gradient at itself.
    """
    slopes, n_features = kernel.slopes(X, centres, coefficients.dtype), X.shape[1]
    centres = centres.astype(coefficients.dtype)
    for group in slices(coefficients.shape[1], _GRADIENT_COLUMNS // n_features):
        some = coefficients[:, group] / kernel.bandwidth**2
        pulls = (some[:, :, None] * centres[:, None]).reshape(len(centres), -1)
        found = (slopes @ pulls).reshape(len(X), -1, n_features)
        yield found - (slopes @ some)[:, :, None] * X[:, None]
