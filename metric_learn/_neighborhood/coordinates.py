"""The coordinates in which NCA, MLKR and LMNN are solved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._data.units import invertible
from .._numerics.arrays import Array, few_rows, single_is_safe
from .._numerics.linalg import log_det_gram, triangular
from .init import Start

#: A singular value of the start below this share of the largest is rounding.
_RANK_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Coordinates:
    """The solver's matrix A acts on ``(x - mean) @ basis``, and L is ``mix A basisᵀ``.

    ``A @ relative`` is A as seen from the start: the start itself gives ``[I 0]``.
    """

    mean: Array
    basis: Array
    mix: Array
    start: Array
    relative: Array

    @classmethod
    def around(cls, start: Start, damping: float) -> Coordinates:
        """Whiten, after adding `damping` times the mean variance to each variance."""
        variances = start.variances
        wide = len(start.matrix) < len(variances)
        mix, singular, rows = np.linalg.svd(start.matrix, full_matrices=wide)
        rank = np.count_nonzero(singular > _RANK_TOLERANCE * singular[0])
        if not rank or not np.any(start.matrix * variances):
            raise ValueError("init maps all the points to one. Choose another start.")
        # The start is the yardstick on its own row space, and its mean scale elsewhere.
        lengths = np.full(len(rows), np.sqrt(np.mean(singular[:rank] ** 2)))
        lengths[:rank] = singular[:rank]
        spread = np.sqrt(variances + damping * variances.mean())
        return cls(
            start.mean,
            basis=start.axes / spread,
            mix=mix[:, :rank],
            start=singular[:rank, None] * rows[:rank] * spread,
            relative=rows.T / lengths / spread[:, None],
        )

    def project(self, X: Array) -> Array:
        """Express points in these coordinates, in float32 if that is precise enough."""
        X = X - self.mean
        if not single_is_safe(len(X), few_rows(X) @ self.basis @ self.start.T):
            return X @ self.basis
        # In the data's own units, float32 might overflow.
        units = invertible(np.abs(self.basis).max(axis=1))
        X *= units
        return X.astype(np.float32) @ (self.basis / units[:, None]).astype(np.float32)

    def spreads(self) -> Array:
        """Return the spread that the start gives to each coordinate."""
        return 1 / np.linalg.norm(self.relative, axis=1)

    def components(self, A: Array) -> Array:
        """Return the map L that A stands for."""
        return self.mix @ (A @ self.basis.T)

    def parameters(self, components: Array) -> Array:
        """Return the A that comes closest to the distances of `components`."""
        # Or a column in a far larger unit would be taken for rounding.
        units = invertible(np.linalg.norm(self.basis, axis=1))[:, None]
        A = np.linalg.lstsq(self.basis / units, components.T / units, rcond=None)[0].T
        A = triangular(A)[: len(self.start)]
        # Of all the rotations of A, take the one nearest to the start.
        left, _, right = np.linalg.svd(self.start @ A.T)
        return left @ right @ A

    def shrinkage(
        self, weight: float, free_scale: bool, A: Array
    ) -> tuple[float, Array]:
        """Return a weighted divergence from the start, and its gradient.

        For a square map it is ``tr M - logdet M - d``, with M relative to the start,
        or with `free_scale` its minimum over scales, ``d log(tr M / d) - logdet M``.
        For a map with fewer rows, the determinant is taken on the start's row space.
        """
        if not weight:
            return 0.0, np.zeros_like(A)
        k, B = len(A), A @ self.relative
        log_det, log_det_gradient = log_det_gram(B[:, :k])
        trace = np.vdot(B, B)
        value = k * np.log(trace / k) if free_scale else trace - k
        gradient = 2 * B * (k / trace if free_scale else 1)
        gradient[:, :k] -= log_det_gradient
        return weight * (value - log_det), weight * gradient @ self.relative.T
