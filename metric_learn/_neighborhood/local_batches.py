"""Batches for a loss that compares points with their neighbours.

A step takes a few *local batches*, each of points that are near one another.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from .._data.blocks import total
from .._data.classes import Classes
from .._data.labelled import Labelled
from .._numerics.arrays import Array, Objective, group_sums
from .._numerics.threads import parallel_map
from .coordinates import Coordinates
from .partition import is_flat, partition

#: Makes an objective of projected points and their targets, sorted by class.
Loss: TypeAlias = Callable[[Array, Array], Objective]

#: The local batches of a full step. Their cost is quadratic, so several beat one.
_PER_STEP = 4
#: Fewer points have no neighbours to speak of, and more pairs would fill the memory.
_LEAST_SIZE, _MOST_SIZE = 16, 1024
#: They are cut from a pool of this many, which bounds the memory and the density.
_POOL = 64
#: One batch in this many is of random groups, so that every class stays in touch.
_RANDOM_EVERY = 8
#: A smaller class would leave many of its points without a classmate in their batch.
_SMALL_CLASS = 8


def _listed(block: Array) -> list[Array]:
    return [block]


def groups_of(target: Array, rng: Generator) -> Classes:
    """Lay out the rows to draw batches from: by class, if there are classes."""
    real = target.dtype.kind == "f"
    return Classes(np.zeros(len(target), np.intp) if real else target, rng)


def _places(X: Array, groups: Classes) -> Array:
    """Put the points of a small class at its mean, so that they share a batch."""
    small = (groups.sizes < _SMALL_CLASS)[groups.labels]
    if not small.any():
        return X
    sums = group_sums(X, groups.labels, len(groups.sizes))
    means = sums / np.maximum(groups.sizes, 1).astype(X.dtype)[:, None]
    return np.where(small[:, None], means[groups.labels], X)


class LocalBatches:
    """Random batches, each of which stands for all the rows.

    A step has `size` of at most `most` points. Neighbours are sought within its local
    batches, whose points are mostly near under the current map.
    """

    def __init__(
        self,
        loss: Loss,
        coordinates: Coordinates,
        data: Labelled,
        groups: Classes,
        size: int,
        most: int,
        rng: Generator,
    ) -> None:
        self._loss, self._coordinates, self._data = loss, coordinates, data
        self._groups, self._rng = groups, rng
        self._per_step = max(round(_PER_STEP * size / most), -(-size // _MOST_SIZE))
        self._size = max(_LEAST_SIZE, size // self._per_step)
        self._waiting: list[Array] = []
        self._drawn = 0
        self._refill()

    def _refill(self) -> None:
        rows = self._groups.draw_batch(_POOL * self._size, self._rng)
        blocks = self._data.points.select(rows).map(self._coordinates.project)
        self._X, self._y = (
            np.vstack(blocks.map(_listed).reduce()),
            self._data.target[rows],
        )
        self._pool = groups_of(self._y, self._rng)
        self._places = _places(self._X, self._pool)

    def _next(self, A: Array) -> tuple[Array, Array]:
        if not self._waiting:
            if self._drawn and len(self._X) < len(self._data):
                self._refill()
            self._waiting = partition(self._places, A, self._size, self._rng)
        near, self._drawn = self._waiting.pop(), self._drawn + 1
        if self._drawn % _RANDOM_EVERY and not is_flat(A):
            rows = near
        else:
            rows = self._pool.draw_batch(self._size, self._rng)
        return self._X[rows], self._y[rows]

    def draw(self, A: Array) -> Objective:
        """Return the objective of the next step, which is cut under the map `A`."""
        batches = [self._next(A) for _ in range(self._per_step)]
        weight = len(self._data) / sum(len(y) for _, y in batches)

        def objective(A: Array) -> tuple[float, Array]:
            loss, gradient = total(parallel_map(lambda c: self._loss(*c)(A), batches))
            return weight * loss, weight * gradient

        return objective
