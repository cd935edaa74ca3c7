"""Mean and scatter, accumulated block by block without cancellation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._numerics.arrays import Array, Matrix
from .blocks import total
from .rows import Rows

#: Rows from which the spread of the columns is estimated, at most.
_SPREAD_SAMPLE = 20_000

#: For up to this many groups, setting up a sparse product costs more than it saves.
_FEW_GROUPS = 16


@dataclass(frozen=True)
class Moments:
    """The count, mean and centred scatter of some points. Sums merge them.

    The scatter is a matrix, or a vector that holds only its diagonal.
    """

    count: int
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, X: Array) -> Moments:
        """Measure the rows of `X`."""
        mean, centred = centre(X)
        return cls(len(X), mean, centred.T @ centred)

    def diagonal(self) -> Moments:
        """Return the same for each column alone."""
        return Moments(self.count, self.mean, self.scatter.diagonal().copy())

    def __add__(self, other: Moments) -> Moments:
        count = self.count + other.count
        shift = other.mean - self.mean
        product = np.outer if self.scatter.ndim == 2 else np.multiply
        between = product(shift, shift * (self.count * other.count / count))
        return Moments(
            count,
            self.mean + shift * (other.count / count),
            self.scatter + other.scatter + between,
        )


@dataclass(frozen=True)
class GroupedMoments:
    """The scatter of points `within` their groups, and their `overall` moments."""

    within: Array
    overall: Moments
    n_groups: int = 0

    def __add__(self, other: GroupedMoments) -> GroupedMoments:
        """Add points of other groups."""
        return GroupedMoments(
            self.within + other.within,
            self.overall + other.overall,
            self.n_groups + other.n_groups,
        )


def centre(X: Array) -> tuple[Array, Array]:
    """Return the mean and the centred rows, exactly zero in a constant column."""
    centred = X - X[0]
    shift = np.ones(len(X)) @ centred / len(X)
    centred -= shift
    return X[0] + shift, centred


def centre_groups(X: Array, groups: Array) -> tuple[Array, Array, Array]:
    """Centre each run of equal `groups`. Return counts, means and centred rows."""
    starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
    counts = np.diff(starts, append=len(X))
    centred = np.repeat(X[starts], counts, axis=0)
    np.subtract(X, centred, out=centred)
    if len(counts) <= _FEW_GROUPS:
        shifts = np.repeat(np.diag(1 / counts), counts, axis=1) @ centred
    else:  # a sparse product sums the runs several times faster than reduceat
        entries = (
            np.repeat(1 / counts, counts),
            np.arange(len(X)),
            np.r_[starts, len(X)],
        )
        shifts = sparse.csr_array(entries, (len(counts), len(X))) @ centred
    centred -= np.repeat(shifts, counts, axis=0)
    return counts, X[starts] + shifts, centred


def _spread(block: Matrix | tuple) -> Moments:
    if isinstance(block, tuple):
        return total(map(_spread, block))
    if isinstance(block, np.ndarray):
        mean, centred = centre(block)
        return Moments(len(block), mean, np.einsum("ij,ij->j", centred, centred))
    n, mean = block.shape[0], block.mean(axis=0)
    squares = block.multiply(block).sum(axis=0)
    return Moments(n, mean, np.maximum(squares - n * mean**2, 0))


def column_spread(rows: Rows) -> Moments:
    """Measure each column alone, on a sample of the rows."""
    if len(rows) > _SPREAD_SAMPLE and not rows.is_remote:
        rng = np.random.default_rng(0)
        rows = rows.select(
            np.sort(rng.choice(len(rows), _SPREAD_SAMPLE, replace=False))
        )
    return rows.map(_spread).reduce()
