"""Batches for a loss that compares points with their neighbours.

A step takes a few *local batches*, each of points that are near one another.
"""

from collections.abc import Callable
from math import ceil
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from .._data.blocks import total
from .._data.classes import Classes
from .._data.labelled import Labelled
from .._numerics.arrays import Array, Objective, group_sums, narrow
from .._numerics.threads import parallel_map
from .coordinates import Coordinates
from .partition import is_flat, partition

#: Makes an objective of projected points and their targets, sorted by class.
Loss: TypeAlias = Callable[[Array, Array], Objective]

#: Local batches are cut from a pool of this many, which bounds the memory.
_POOL = 64
#: A smaller class would leave many of its points without a classmate in their batch.
_SMALL_CLASS = 8


def _listed(block: Array) -> list[Array]:
    return [block]


def groups_of(target: Array, rng: Generator) -> Classes:
    """Lay out the rows to draw batches from: by class, if there are classes."""
    real = target.dtype.kind == "f"
    return Classes(np.zeros(len(target), np.intp) if real else target, rng)


def draw_rows(groups: Classes, target: Array, n: int, rng: Generator) -> Array:
    """Draw about `n` rows, in their own order within each class."""
    rows = np.sort(groups.draw_batch(n, rng))
    if target.dtype.kind == "f":
        return rows
    return rows[np.argsort(narrow(target[rows]), kind="stable")]


def _places(X: Array, groups: Classes) -> Array:
    """Put the points of a small class at its mean, so that they share a batch."""
    small = (groups.sizes < _SMALL_CLASS)[groups.labels]
    if not small.any():
        return X
    sums = group_sums(X, groups.labels, len(groups.sizes))
    means = sums / np.maximum(groups.sizes, 1).astype(X.dtype)[:, None]
    return np.where(small[:, None], means[groups.labels], X)


def regions(Z: Array, labels: Array, most: int, rng: Generator) -> list[Array]:
    """Cut embedded points into sets of up to `most`, to seek neighbours within each.

    That makes a loss of all pairs linear in the rows.
    """
    size = ceil(len(Z) / ceil(len(Z) / most))
    return partition(_places(Z, Classes(labels)), np.eye(Z.shape[1]), size, rng)


class LocalBatches:
    """Random batches, each of which estimates the loss of all the rows.

    A step has `per_step` local batches of `size` points, which are near one another
    under the current map, unless that is flat. Neighbours are sought within each.
    """

    def __init__(
        self,
        loss: Loss,
        coordinates: Coordinates,
        data: Labelled,
        size: int,
        per_step: int,
        rng: Generator,
    ) -> None:
        self._loss, self._coordinates, self._data = loss, coordinates, data
        self._size, self._per_step, self._rng = size, per_step, rng
        self._groups = groups_of(data.target, rng)
        self._waiting: list[Array] = []
        self._y = data.target[:0]

    def _refill(self) -> None:
        rows = draw_rows(self._groups, self._data.target, _POOL * self._size, self._rng)
        # Dask and memmaps read rows far faster in the order in which they are stored.
        stored, places = np.unique(rows, return_inverse=True)
        blocks = self._data.points.select(stored).map(self._coordinates.project)
        self._X = np.vstack(blocks.map(_listed).reduce())[places]
        self._y = self._data.target[rows]
        self._pool = groups_of(self._y, self._rng)
        self._places = _places(self._X, self._pool)

    def _cut(self, A: Array) -> list[Array]:
        if not is_flat(A):
            return partition(self._places, A, self._size, self._rng)
        runs = range(0, len(self._y), self._size)
        return [np.sort(self._pool.draw_batch(self._size, self._rng)) for _ in runs]

    def _next(self, A: Array) -> tuple[Array, Array]:
        if not self._waiting:
            if len(self._y) < len(self._data):
                self._refill()
            self._waiting = self._cut(A)
        rows = self._waiting.pop()
        return self._X[rows], self._y[rows]

    def draw(self, A: Array, n_rows: float) -> Objective:
        """Return the next estimate of the loss of `n_rows`, cut under the map `A`."""
        batches = [self._next(A) for _ in range(self._per_step)]
        weight = n_rows / sum(len(y) for _, y in batches)

        def objective(A: Array) -> tuple[float, Array]:
            loss, gradient = total(parallel_map(lambda c: self._loss(*c)(A), batches))
            return weight * loss, weight * gradient

        return objective
