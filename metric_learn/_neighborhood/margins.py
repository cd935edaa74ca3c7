"""The tiled kernel of LMNN: hinge losses between target neighbours and impostors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data.classes import class_span
from .._data.moments import centre
from .._numerics.arrays import TILE_SIZE, Array, as_float, slices, squared_norms
from .._search.brute import TIE_MARGIN, class_neighbors, distance_factors


def target_neighbors(X: Array, labels: Array, k: int) -> Array:
    """Return each point's `k` nearest of its class, padded with -1."""
    k = max(1, min(k, np.bincount(labels).max() - 1))
    return class_neighbors(centre(X)[1], labels, k, same=True, tie_margin=TIE_MARGIN)


def target_differences(X: Array, targets: Array) -> tuple[Array, Array]:
    """Return which targets exist, rank by rank, and the vectors that lead to them."""
    exists = targets.T >= 0
    return exists, (X[targets.T] - X) * exists[..., None]


@dataclass(frozen=True)
class Impostors:
    """Pairs of a point in `rows` and one of another class, sorted by the former.

    `anchors` count from the start of `rows`.
    """

    rows: slice
    anchors: Array
    others: Array

    def distances(self, Z: Array) -> Array:
        """Return each pair's squared distance."""
        out, own = np.empty(len(self.others), Z.dtype), Z[self.rows]
        for part in slices(len(out), TILE_SIZE // Z.shape[1]):
            differences = Z.take(self.others[part], axis=0)
            differences -= own.take(self.anchors[part], axis=0)
            out[part] = squared_norms(differences)
        return out

    def matrix(self, weights: Array, n: int) -> sparse.csr_array:
        """Return the non-zero weights, with a row for each of `rows`."""
        used = np.flatnonzero(weights > 0)
        n_rows = self.rows.stop - self.rows.start
        starts = self.anchors[used].searchsorted(np.arange(n_rows + 1))
        return sparse.csr_array((weights[used], self.others[used], starts), (n_rows, n))


def impostor_search(
    Z: Array, labels: Array, reach: Array
) -> Callable[[slice], tuple[Impostors, Array]]:
    """Return a search of a tile for points of other classes within a squared `reach`.

    It gives the pairs that it finds, and their squared distances.
    """
    left, right = distance_factors(Z)
    left[:, -2] -= reach  # comparing with zero is faster than with a column

    def search(rows: slice) -> tuple[Impostors, Array]:
        tile, span = left[rows] @ right, class_span(labels, rows)
        close = tile < 0
        if labels[rows.start] == labels[rows.stop - 1]:
            close[:, span] = False
        else:
            close[:, span] &= labels[rows, None] != labels[span]
        found = np.flatnonzero(close)
        anchors = found // len(Z)
        distances = tile.take(found) + reach[rows].take(anchors)
        return Impostors(rows, anchors, found - anchors * len(Z)), distances

    return search


def in_blocks(found: Iterable[Impostors], n: int, width: int) -> Iterator[Impostors]:
    """Join the finds of consecutive tiles of `n` rows into blocks."""
    # Each block returns a whole gradient, which must cost less than its pairs do.
    least = max(2 * TILE_SIZE // max(width, 16), 4 * n)
    group, size = [], 0
    for pairs in found:
        group.append(pairs)
        size += len(pairs.others)
        if size >= least or pairs.rows.stop == n:
            start = group[0].rows.start
            yield Impostors(
                slice(start, pairs.rows.stop),
                np.concatenate([p.anchors + (p.rows.start - start) for p in group]),
                np.concatenate([p.others for p in group]),
            )
            group, size = [], 0


class MarginLoss:
    """LMNN's loss as a function of squared distances, however those are measured.

    It is ``μ Σ d_ij + (1 - μ) Σ [1 + d_ij - d_il]₊``, for the targets j and the
    impostors l of each point i. `pulled` holds the d_ij and `exists` tells which
    count, each with a row for each rank of target.
    """

    def __init__(self, pulled: Array, exists: Array, mu: float) -> None:
        self._exists, self._mu = exists, mu
        #: The squared distance within which an impostor violates each target's margin.
        self.reach = np.where(exists, pulled + 1, -1)
        #: The derivative of the loss by d_il, for each hinge that it makes active.
        self.push = mu - 1

    def hinges(self, pairs: Impostors, distances: Array) -> tuple[float, Array, Array]:
        """Sum the hinges of some impostors, given their d_il.

        Also returns how many are active for each target of the pairs' rows, and for
        each pair.
        """
        reach = self.reach[:, pairs.rows]
        per_target, per_pair = np.empty_like(reach), np.zeros_like(distances)
        for rank, limits in enumerate(reach):
            active = limits.take(pairs.anchors) > distances
            per_target[rank] = np.bincount(pairs.anchors, active, len(limits))
            per_pair += active
        hinge = np.vdot(as_float(per_target), reach) - as_float(per_pair) @ distances
        return hinge, per_target, per_pair

    def each(self, hinges: Array | float, per_target: Array) -> tuple[Array, Array]:
        """Return each point's loss, given its `hinges`, and the derivatives by d_ij."""
        mu, pulls = self._mu, np.sum((self.reach - 1) * self._exists, 0, dtype=float)
        slopes = (mu + (1 - mu) * per_target) * self._exists
        return mu * pulls + (1 - mu) * hinges, slopes

    def total(self, hinge: float, per_target: Array) -> tuple[float, Array]:
        """Return the same for all the points, given the sum of all the `hinges`."""
        losses, slopes = self.each(0.0, per_target)
        return losses.sum() + (1 - self._mu) * hinge, slopes
