"""The tiled kernel of LMNN: hinge losses between target neighbours and impostors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import TILE_SIZE, Array, as_float, slices, squared_norms
from .classes import class_neighbors, class_span, distance_factors
from .moments import centre


def target_neighbors(X: Array, labels: Array, k: int) -> Array:
    """Return each point's `k` nearest of its class, padded with -1."""
    k = max(1, min(k, np.bincount(labels).max() - 1))
    return class_neighbors(centre(X)[1], labels, k, same=True, tie_margin=1e-5)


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
    """Join the finds of consecutive tiles of `n` rows into cache-sized blocks."""
    group, size = [], 0
    for pairs in found:
        group.append(pairs)
        size += len(pairs.others)
        if size * max(width, 16) >= 2 * TILE_SIZE or pairs.rows.stop == n:
            start = group[0].rows.start
            yield Impostors(
                slice(start, pairs.rows.stop),
                np.concatenate([p.anchors + (p.rows.start - start) for p in group]),
                np.concatenate([p.others for p in group]),
            )
            group, size = [], 0


def hinges(
    reach: Array, anchors: Array, distances: Array
) -> tuple[float, Array, Array]:
    """Sum ``[reach_ij - distance_il]₊`` over the pairs (i, l) and each target j.

    `reach` has a row for each rank of target. Also returns how many hinges are
    active for each of its entries, and for each pair.
    """
    per_target, per_pair = np.empty_like(reach), np.zeros_like(distances)
    for rank, limits in enumerate(reach):
        active = limits.take(anchors) > distances
        per_target[rank] = np.bincount(anchors, active, minlength=len(limits))
        per_pair += active
    loss = np.vdot(as_float(per_target), reach) - as_float(per_pair) @ distances
    return loss, per_target, per_pair
