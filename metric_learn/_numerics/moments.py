"""Mean and scatter, accumulated block by block without cancellation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix
from .rows import Rows

#: Rows from which the spread of the columns is estimated, at most.
_SPREAD_SAMPLE = 20_000


@dataclass(frozen=True)
class Moments:
    """The count, mean and centred scatter of some points. Sums merge them."""

    count: int
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, X: Array) -> Moments:
        """Measure the rows of `X`."""
        mean, centred = centre(X)
        return cls(len(X), mean, centred.T @ centred)

    @property
    def spread(self) -> tuple[int, Array, Array]:
        """The same for each column alone, as `column_spread` gives it."""
        return self.count, self.mean, self.scatter.diagonal().copy()

    def __add__(self, other: Moments) -> Moments:
        count = self.count + other.count
        shift = other.mean - self.mean
        between = np.outer(shift, shift * (self.count * other.count / count))
        return Moments(
            count,
            self.mean + shift * (other.count / count),
            self.scatter + other.scatter + between,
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
    # A sparse product sums the runs several times faster than reduceat.
    shares = np.repeat(1 / counts, counts), np.arange(len(X)), np.r_[starts, len(X)]
    shifts = sparse.csr_array(shares, (len(counts), len(X))) @ centred
    centred -= np.repeat(shifts, counts, axis=0)
    return counts, X[starts] + shifts, centred


def _merge_spreads(first: tuple, second: tuple) -> tuple[int, Array, Array]:
    count, shift = first[0] + second[0], second[1] - first[1]
    between = shift**2 * (first[0] * second[0] / count)
    return count, first[1] + shift * (second[0] / count), first[2] + second[2] + between


def _spread(block: Matrix | tuple) -> tuple[int, Array, Array]:
    if isinstance(block, tuple):
        return reduce(_merge_spreads, map(_spread, block))
    if isinstance(block, np.ndarray):
        mean, centred = centre(block)
        return len(block), mean, np.einsum("ij,ij->j", centred, centred)
    n, mean = block.shape[0], block.mean(axis=0)
    return n, mean, np.maximum(block.multiply(block).sum(axis=0) - n * mean**2, 0)


def column_spread(rows: Rows, earlier: tuple | None = None) -> tuple[int, Array, Array]:
    """Return the count, means and sums of squares of the columns, from a sample."""
    if len(rows) > _SPREAD_SAMPLE and not rows.is_remote:
        chosen = np.random.default_rng(0).choice(
            len(rows), _SPREAD_SAMPLE, replace=False
        )
        rows = rows.select(np.sort(chosen))
    spread = rows.map(_spread).reduce(_merge_spreads)
    return spread if earlier is None else _merge_spreads(earlier, spread)
