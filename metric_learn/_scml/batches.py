"""What each basis adds to the margin of each triplet, a batch at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.random import Generator

from .._data.blocks import CACHE_BYTES
from .._data.rows import Rows
from .._data.tuples import Tuples
from .._fitting.tuple_losses import PairGraph
from .._numerics.arrays import (
    TILE_SIZE,
    Array,
    row_dots,
    scatter,
    slices,
    squared_norms,
)
from .._numerics.linalg import square_root_of
from .._numerics.threads import parallel_map

#: Triplets on which the iterates are compared, at most.
_CHECK_SIZE = 4000
#: Below this squared difference a coordinate, a fixed beta would outweigh the loss.
_SMALL_UNIT = 0.01


def weighted_components(basis: Array, weights: Array) -> Array:
    used = weights > 0
    return square_root_of(np.sqrt(weights[used])[:, None] * basis[used])


def _hinge_sum(differences: tuple[Array, Array, Array], L: Array) -> float:
    near, far, weights = differences
    margins = squared_norms(far @ L.T) - squared_norms(near @ L.T)
    return weights @ np.maximum(1 - margins, 0)


def _squares_sum(differences: tuple[Array, Array, Array], units: Array) -> float:
    near, far, weights = differences
    return weights @ (squared_norms(near * units) + squared_norms(far * units))


def _gain_matrix(near: Array, far: Array, weights: Array) -> Array:
    return scatter(far, weights) - scatter(near, weights)


def mean_gains(triplets: Tuples, basis: Array | None) -> Array:
    """Return what each basis, or else each best direction, adds to the mean margin."""
    sample = triplets.sample(np.random.default_rng(0), _CHECK_SIZE).with_total(1)
    G = sample.map_differences(_gain_matrix).reduce()
    return np.linalg.eigvalsh(G) if basis is None else row_dots(basis @ G, basis)


def _keep(*block: Array) -> tuple[Array, ...]:
    return block


def _gains(basis: Array, sums: Array, differences: Array, rows: slice) -> Array:
    """Return what a unit weight on each basis adds to each triplet's margin."""
    # far² - near², as a product, takes one pass less over the large matrix.
    gains = sums[rows] @ basis
    gains *= differences[rows] @ basis
    return gains


def _shared_gains(along: Array, index: Array) -> Array:
    """Return the same, given each point's place `along` each basis."""
    a, near, far = along.take(index.T, axis=0)
    near -= a
    far -= a
    return np.subtract(np.square(far, out=far), np.square(near, out=near), out=far)


def _places(triplets: Tuples, basis: Array) -> tuple[Array, Array] | None:
    """Return each point's place along each basis and the triplets, if that pays."""
    graph = PairGraph.if_cheaper(triplets) if len(basis) > basis.shape[1] else None
    if graph is None or 4 * len(graph.X) * len(basis) > CACHE_BYTES:
        return None
    along = Rows(graph.X).map(lambda X: X @ basis.T).stack((len(basis),), np.float32)
    return along, np.vstack([graph.heads[:1], graph.tails]).T


class Batches:
    """Random batches of triplets, and the objective on a fixed sample of them."""

    def __init__(
        self,
        triplets: Tuples,
        basis: Array,
        units: Array,
        beta: float,
        size: int,
        rng: Generator,
    ) -> None:
        self.triplets, self.basis, self.size, self.rng = triplets, basis, size, rng
        sample = triplets.sample(rng, _CHECK_SIZE).with_total(1)
        self._checked = sample.map_differences(_keep).persist()
        #: The mean squared difference in one coordinate.
        self.unit = self._checked.map(_squares_sum, units).reduce() / (
            2 * basis.shape[1]
        )
        self.beta = beta * min(1, self.unit / _SMALL_UNIT)
        self._shared = _places(triplets, basis / np.sqrt(self.unit or 1))
        self._cumulative = (
            np.cumsum(triplets.weights) if np.ptp(triplets.weights) else None
        )

    def _draw(self, n: int) -> Array:
        draws = self.rng.random(n)
        if self._cumulative is None:
            return (draws * len(self.triplets)).astype(np.intp)
        return self._cumulative.searchsorted(draws * self._cumulative[-1], side="right")

    def objective(self, weights: Array) -> float:
        L = weighted_components(self.basis, weights)
        return self._checked.map(_hinge_sum, L).reduce() + self.beta * weights.sum()

    def gains(self, unit: float, n: int) -> Iterator[Array]:
        """Yield the gains of `n` batches, in `unit`."""
        if self._shared is None:
            yield from self._mapped_gains(unit, n)
            return
        along, index = self._shared
        drawn, factor = index[self._draw(n * self.size)], np.float32(self.unit / unit)
        per_tile = max(1, TILE_SIZE // (6 * self.size * along.shape[1]))
        for part in slices(n, per_tile):
            gains = _shared_gains(
                along, drawn[part.start * self.size : part.stop * self.size]
            )
            if factor != 1:  # only a stream has a unit from other triplets
                gains *= factor
            yield from gains.reshape(-1, self.size, along.shape[1])

    def _mapped_gains(self, unit: float, n: int) -> Iterator[Array]:
        basis = np.ascontiguousarray(self.basis.T, np.float32)
        per_tile = max(1, TILE_SIZE // (self.size * basis.shape[1]))
        for part in slices(n, 8 * per_tile):
            count = part.stop - part.start
            a, b, c = self.triplets.rows.select(self._draw(count * self.size)).read()
            sums, differences = (
                (V / np.sqrt(unit)).astype(np.float32)
                for V in ((a - c) + (a - b), b - c)
            )
            runs = [
                slice(self.size * s.start, self.size * s.stop)
                for s in slices(count, per_tile)
            ]
            for gains in list(
                parallel_map(partial(_gains, basis, sums, differences), runs)
            ):
                yield from gains.reshape(-1, self.size, basis.shape[1])
