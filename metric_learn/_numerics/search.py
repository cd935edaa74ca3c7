"""Exact all-pairs scores and nearest neighbours, in bounded memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .arrays import Array, Matrix, ranks_within, slices, tiles
from .blocks import LocalBlocks
from .geometry import Geometry
from .rows import Rows
from .threads import parallel_each, threaded

_GALLERY_BLOCK = 4096
#: Results that are held at once, for all the queries of a block.
_RESULT_SIZE = 2**21


def _encode_gallery(geometry: Geometry, gallery: Rows) -> LocalBlocks:
    blocks = gallery.map(geometry.encode_gallery, size=_GALLERY_BLOCK).persist()
    assert isinstance(blocks, LocalBlocks)
    return blocks


def _positioned(blocks: LocalBlocks) -> Iterator[tuple[int, Matrix]]:
    """Yield one block at a time, with the position of its first row."""
    start = 0
    for load, length in zip(blocks.loaders, blocks.lengths, strict=True):
        yield start, load()
        start += length


@threaded
def pair_scores(geometry: Geometry, pairs: Rows) -> Array:
    """Score each pair; lazily, for a Dask array."""
    return pairs.map(geometry.pair_scores).stack()


def _mirror(table: Array) -> None:
    """Copy the upper triangle onto the lower, from which rounding parts it."""
    for rows in slices(len(table), 128):
        table[rows, : rows.start] = table[: rows.start, rows].T
        corner = table[rows, rows]
        corner[:] = np.where(np.tri(len(corner), dtype=bool), corner.T, corner)


@threaded
def all_scores(geometry: Geometry, queries: Rows, gallery: Rows) -> Array:
    """Score every query against every gallery point."""
    out = np.empty((len(queries), len(gallery)))
    blocks = _encode_gallery(geometry, gallery)

    def fill(target: Array, encoded: Matrix, block: Matrix, rows: slice) -> None:
        target[rows] = geometry.tile_scores(encoded[rows], block)

    for part in slices(len(queries), _GALLERY_BLOCK):
        encoded = geometry.encode_queries(queries.select(part).read())
        for start, block in _positioned(blocks):
            target = out[part, start : start + block.shape[0]]
            parallel_each(partial(fill, target, encoded, block), tiles(*target.shape))
    if queries is gallery and geometry.is_symmetric:
        _mirror(out)
    return out


class _Best:
    """The best gallery points so far, for a block of queries."""

    def __init__(self, geometry: Geometry, queries: Matrix, k: int) -> None:
        self.geometry, self.queries, self.k = geometry, queries, k
        self.costs = np.full((queries.shape[0], k), np.inf)
        self.indices = np.zeros((queries.shape[0], k), np.intp)

    def update(self, start: int, gallery: Matrix, part: slice) -> None:
        """Merge in a block of the gallery, which follows all earlier ones."""
        queries, k = self.queries[part], self.k
        rough, error = self.geometry.tile(queries, gallery)
        limit = self.costs[part, -1]
        if rough.shape[1] > k and np.isinf(limit).any():
            limit = np.partition(rough, k - 1)[:, k - 1]
        # Whatever rounding could have pushed past the limit is measured exactly.
        close = np.flatnonzero(rough <= (limit + 2 * error)[:, None])
        rows, columns = np.divmod(close, rough.shape[1])
        counts = np.bincount(rows, minlength=len(rough))
        places = k + ranks_within(counts)
        room = ((0, 0), (0, counts.max()))
        costs = np.pad(self.costs[part], room, constant_values=np.inf)
        indices = np.pad(self.indices[part], room)
        costs[rows, places] = self.geometry.refine(queries, gallery, rows, columns)
        indices[rows, places] = start + columns
        order = np.argsort(costs, axis=1, kind="stable")[:, :k]
        self.costs[part] = np.take_along_axis(costs, order, axis=1)
        self.indices[part] = np.take_along_axis(indices, order, axis=1)


def iter_nearest(
    geometry: Geometry, queries: Rows, gallery: Rows, k: int
) -> Iterator[tuple[slice, Array, Array]]:
    """Yield blocks of queries with their `k` best scores and gallery indices.

    Ties go to the lower index.
    """
    blocks = _encode_gallery(geometry, gallery)
    for part in slices(len(queries), min(_GALLERY_BLOCK, _RESULT_SIZE // k)):
        best = _Best(geometry, geometry.encode_queries(queries.select(part).read()), k)
        for start, block in _positioned(blocks):
            update = partial(best.update, start, block)
            parallel_each(update, slices(len(best.costs), 128))
        yield part, geometry.scores(best.costs), best.indices


@threaded
def nearest(
    geometry: Geometry, queries: Rows, gallery: Rows, k: int
) -> tuple[Array, Array]:
    """Return each query's `k` best scores and their gallery indices."""
    scores = np.empty((len(queries), k))
    indices = np.empty((len(queries), k), np.intp)
    for part, *found in iter_nearest(geometry, queries, gallery, k):
        scores[part], indices[part] = found
    return scores, indices


def others_than(indices: Array, own: Array) -> Array:
    """Mask out each query's own index, or its last neighbour if it is absent."""
    keep = indices != own[:, None]
    keep[keep.all(axis=1), -1] = False
    return keep


def vote(neighbor_codes: Array, n_classes: int) -> Array:
    """Return the share of each class among each row's neighbours."""
    n, k = neighbor_codes.shape
    cells = neighbor_codes + n_classes * np.arange(n)[:, None]
    return np.bincount(cells.ravel(), minlength=n * n_classes).reshape(n, -1) / k


def majority(neighbor_codes: Array) -> Array:
    """Return each row's commonest class; a tie goes to the nearer neighbour."""
    support = np.zeros(neighbor_codes.shape, np.intp)
    for voter in neighbor_codes.T:
        support += neighbor_codes == voter[:, None]
    return neighbor_codes[np.arange(len(support)), support.argmax(axis=1)]
