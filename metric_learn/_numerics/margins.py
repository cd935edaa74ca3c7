"""The tiled kernel of LMNN: hinge losses between target neighbours and impostors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import Array, slices, squared_norms, tiles
from .classes import class_span, distance_factors


@dataclass(frozen=True)
class Impostors:
    """Pairs of a point in `rows` and one of another class, sorted by the former.

    `anchors` count from the start of `rows`.
    """

    rows: slice
    anchors: Array
    others: Array

    def __len__(self) -> int:
        return len(self.anchors)

    def distances(self, Z: Array) -> Array:
        """Return each pair's squared distance."""
        differences = Z.take(self.others, axis=0)
        differences -= Z[self.rows].take(self.anchors, axis=0)
        return squared_norms(differences)

    def matrix(self, weights: Array, n: int) -> sparse.csr_array:
        """Return the non-zero weights, with a row for each of `rows`."""
        used = np.flatnonzero(weights)
        n_rows = self.rows.stop - self.rows.start
        starts = self.anchors[used].searchsorted(np.arange(n_rows + 1))
        return sparse.csr_array((weights[used], self.others[used], starts), (n_rows, n))


def find_impostors(
    left: Array, right: Array, labels: Array, reach: Array, rows: slice
) -> tuple[Impostors, Array]:
    """Find the points of other classes within each row's squared `reach`.

    ``left @ right`` are the squared distances, which are returned for those found.
    """
    tile = left[rows] @ right
    close = tile < reach[:, None]
    span = class_span(labels, rows)
    close[:, span] &= labels[rows, None] != labels[span]
    found = np.flatnonzero(close)
    anchors = found // len(labels)
    return Impostors(rows, anchors, found - anchors * len(labels)), tile.take(found)


def hinges(reach: Array, anchors: Array, distances: Array) -> tuple[float, Array, Array]:
    """Sum ``[reach_ij - distance_il]₊`` over the pairs (i, l) and each target j.

    `reach` has a row for each rank of target. Also returns how many hinges are
    active for each of its entries, and for each pair.
    """
    loss, per_target = 0.0, np.empty_like(reach)
    per_pair = np.zeros_like(distances)
    for rank, limits in enumerate(reach):
        excess = limits.take(anchors) - distances
        active = excess > 0
        loss += excess.clip(0, None, out=excess).sum(dtype=float)
        per_target[rank] = np.bincount(anchors, active, minlength=len(limits))
        per_pair += active
    return loss, per_target, per_pair
