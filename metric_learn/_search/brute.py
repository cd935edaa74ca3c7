"""Nearest neighbours from one matrix product a tile, for use within a fit.

Rounding decides between neighbours that are all but tied, and the points must be
centred. That makes this faster than the exact search that users get
(``python -m bench.kernels``).
"""

import numpy as np

from .._data.classes import class_span
from .._numerics.arrays import Array, ranks_within, squared_norms, tiles
from .._numerics.threads import parallel_each

#: A `tie_margin` well above rounding, yet too small to pass over a nearer neighbour.
TIE_MARGIN = 1e-5


def mask_self(tile: Array, rows: slice, columns: slice, value: float) -> None:
    """Set the entries of a tile that compare a point with itself."""
    np.fill_diagonal(tile[:, rows.start - columns.start :], value)


def distance_factors(Z: Array) -> tuple[Array, Array]:
    """Return factors whose product is the matrix of squared distances."""
    norms, ones = squared_norms(Z), np.ones(len(Z), Z.dtype)
    return np.column_stack([-2 * Z, norms, ones]), np.vstack([Z.T, ones, norms])


def pop_smallest(tile: Array, k: int) -> Array:
    """Return the columns of each row's `k` least finite entries, padded with -1.

    They come in order, the earlier of equals first, and are set to infinity.
    """
    each, found = np.arange(len(tile)), np.empty((len(tile), k), np.intp)
    # For the small k in use, k passes of argmin beat one argpartition.
    for rank in range(k):
        best = tile.argmin(axis=1)
        found[:, rank] = np.where(tile[each, best] < np.inf, best, -1)
        tile[each, best] = np.inf
    return found


def nearest_rows(
    points: Array, gallery: Array, k: int, own: Array | None = None
) -> tuple[Array, Array]:
    """Return each point's `k` nearest rows of the gallery, in no order.

    Also return their squared distances, less the point's squared length. `own` has the
    row that each point is itself, which is passed over, or -1.
    """
    norms = squared_norms(gallery)
    indices, costs = np.empty((len(points), k), np.intp), np.empty((len(points), k))

    def search(rows: slice) -> None:
        tile = (-2 * points[rows]) @ gallery.T
        tile += norms
        if own is not None:
            present = np.flatnonzero(own[rows] >= 0)
            tile[present, own[rows][present]] = np.inf
        best = tile.argmin(axis=1)[:, None] if k == 1 else tile.argpartition(k - 1)
        indices[rows] = best[:, :k]
        costs[rows] = np.take_along_axis(tile, indices[rows], axis=1)

    # Against a few centres, a short tile would cost less than handing it to a thread.
    # A row takes up its distances and a copy of its coordinates.
    parallel_each(search, tiles(len(points), sum(gallery.shape), most_rows=4096))
    return indices, costs


def nearest_centre(X: Array, centres: Array) -> Array:
    """Return the number of each row's nearest centre."""
    return nearest_rows(X, centres, 1)[0][:, 0]


def class_neighbors(
    X: Array, labels: Array, k: int, *, same: bool, tie_margin: float = 0.0
) -> Array:
    """Find each row's `k` nearest others of the same class, or of other classes.

    `X` is centred and `labels` sorted. The result is padded with -1 where there
    are too few. Distances within a relative `tie_margin` favour the earlier row,
    so that rounding does not decide between tied neighbours.
    """
    left, right = distance_factors(X)
    if tie_margin:
        sizes = np.bincount(labels)
        right *= 1 + tie_margin * ranks_within(sizes) / sizes[labels]
    neighbors = np.empty((len(X), k), np.intp)

    def search(rows: slice) -> None:
        span = class_span(labels, rows)
        columns = span if same else slice(0, len(X))
        tile = left[rows] @ right[:, columns]
        if same:
            tile[labels[rows, None] != labels[span]] = np.inf
            mask_self(tile, rows, span, np.inf)
        else:
            tile[:, span][labels[rows, None] == labels[span]] = np.inf
        found = pop_smallest(tile, k)
        neighbors[rows] = np.where(found >= 0, found + columns.start, -1)

    parallel_each(search, tiles(len(X), np.bincount(labels).max() if same else len(X)))
    return neighbors
