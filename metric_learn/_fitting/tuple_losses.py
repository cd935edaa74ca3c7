"""Objectives of a linear map, given a loss of the squared distances within tuples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from .._data.blocks import CACHE_BYTES, total
from .._data.moments import centre
from .._data.tuples import SIDES, Tuples
from .._numerics.arrays import TILE_SIZE, Array, slices, squared_norms
from .._numerics.threads import parallel_map

#: Takes squared distances, with a row for each side of the tuples, and then their
#: labels and weights. It returns the loss, and its derivative by each distance.
DistanceLoss: TypeAlias = Callable[..., tuple[float, Array]]

#: Looking a difference up costs as much as mapping one of this many features.
_LOOK_UP = 60


@dataclass(frozen=True)
class DifferenceLoss:
    """The objective of a block of differences, one matrix for each of the `sides`."""

    loss: DistanceLoss
    sides: list[Array]
    aligned: list[Array]

    def __call__(self, L: Array) -> tuple[float, Array]:
        """Return the loss and its gradient."""
        mapped = [V @ L.T for V in self.sides]
        value, slopes = self.loss(
            np.array([*map(squared_norms, mapped)]), *self.aligned
        )
        used = np.flatnonzero(slopes.any(axis=0))
        return value, 2 * total(
            (Z[used].T * weights[used]) @ V[used]
            for V, Z, weights in zip(self.sides, mapped, slopes, strict=True)
        )


@dataclass(frozen=True)
class PairGraph:
    """Tuples that share their points `X`, so that each point is mapped only once.

    Each side of each tuple is an edge, from one of `heads` to one of `tails`.
    """

    X: Array
    heads: Array
    tails: Array
    aligned: list[Array]

    @classmethod
    def if_cheaper(cls, tuples: Tuples) -> PairGraph | None:
        """Return the graph, unless forming the differences costs less."""
        rows, d = tuples.rows, tuples.n_features
        if rows.index is None or rows.index.ndim == 1:
            return None
        if rows.is_remote or d <= _LOOK_UP:
            return None
        used, index = np.unique(rows.index, return_inverse=True)
        first, second = np.transpose(SIDES[rows.shape[1]])
        saved = d * (1 - len(used) / (len(rows) * len(first)))
        if saved <= _LOOK_UP or 8 * len(used) * d > CACHE_BYTES:
            return None
        places = index.reshape(len(rows), -1).T
        labels = [] if tuples.similar is None else [tuples.similar]
        X = centre(replace(rows, index=used).read())[1]
        return cls(X, places[first], places[second], [*labels, tuples.weights])

    def mapped(self, basis: Array) -> PairGraph:
        """Return the graph of ``X @ basis``."""
        return replace(self, X=self.X @ basis)

    def scatter(self, weights: Array, Z: Array) -> Array:
        """Sum ``weight * outer(z, x)`` over the edges' differences in `Z` and `X`."""
        used = np.nonzero(weights)
        w, i, j = weights[used], self.heads[used], self.tails[used]
        if len(w) < len(Z):  # as near an optimum, where few tuples are violated
            return ((Z[i] - Z[j]).T * w) @ (self.X[i] - self.X[j])
        entries = np.r_[w, w, -w, -w], (np.r_[i, j, i, j], np.r_[i, j, j, i])
        return (sparse.csr_array(entries, (len(Z), len(Z))) @ Z).T @ self.X

    def evaluate(self, loss: DistanceLoss, L: Array) -> tuple[float, Array]:
        """Return the loss under the map `L`, and its gradient."""
        Z, heads, tails = self.X @ L.T, self.heads.ravel(), self.tails.ravel()

        def measure(edges: slice) -> Array:
            V = Z.take(heads[edges], axis=0)
            V -= Z.take(tails[edges], axis=0)
            return squared_norms(V)

        parts = parallel_map(measure, slices(len(heads), TILE_SIZE // (4 * len(L))))
        squared = np.concatenate(list(parts)).reshape(self.heads.shape)
        value, slopes = loss(squared, *self.aligned)
        return value, 2 * self.scatter(slopes, Z)
