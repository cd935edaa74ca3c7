"""Exact nearest neighbours, in bounded memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from .._data.rows import Rows
from .._numerics.arrays import TILE_SIZE, Array, Matrix, narrow, ranks_within, slices
from .._numerics.geometry import Geometry
from .._numerics.threads import parallel_each, threaded
from .gallery import QUERY_BLOCK, Block, Gallery, encode_in_blocks

#: A prepared gallery: from queries and k, their best scores and indices.
Search: TypeAlias = Callable[[Rows, int], tuple[Array, Array]]

#: The most results that are held for a block of queries.
_RESULT_SIZE = 2**21
#: The queries that one thread takes through a block of the gallery.
_PART = 256
#: Gallery rows whose least bound is looked at first. Few groups pass, and only those
#: are opened.
_GROUP = 32
#: A tile is flooded if more than this share of it passes. Measuring that much exactly
#: would cost more than a better limit, or better bounds, do.
_FLOOD = 1 / 64


def _within(bounds: Array, limits: Array) -> tuple[Array, Array]:
    """Return the places of the bounds within their limits, or NaN."""
    # This is several times faster than nonzero on two axes.
    return np.divmod(np.flatnonzero(~(bounds > limits)), bounds.shape[1])


def _passing(bounds: Array, limits: Array, most: float) -> tuple[Array, Array] | None:
    """Return the rows and columns of the bounds within their column's limit, or NaN.

    Returns None if they are more than `most`.
    """
    whole = len(bounds) - len(bounds) % _GROUP
    groups = bounds[:whole].reshape(-1, _GROUP, bounds.shape[1])
    opened, columns = _within(groups.min(axis=1), limits)
    if len(opened) > most:
        return None
    found, rows = _within(groups[opened, :, columns], limits[columns, None])
    last_rows, last_columns = _within(bounds[whole:], limits)
    if len(rows) + len(last_rows) > most:
        return None
    return (
        np.concatenate([opened[found] * _GROUP + rows, whole + last_rows]),
        np.concatenate([columns[found], last_columns]),
    )


class _Best:
    """The `k` best gallery points so far, for a few queries."""

    def __init__(self, gallery: Gallery, queries: Matrix, k: int) -> None:
        self._geometry, self._queries, self._k = gallery.geometry, queries, k
        self._prefilter = gallery.prefilter if isinstance(queries, np.ndarray) else None
        if self._prefilter is not None:
            self._factor, self._rest = self._prefilter.queries(queries)
        self.costs = np.full((queries.shape[0], k), np.inf)
        self.indices = np.full((queries.shape[0], k), np.iinfo(np.intp).max)

    def _merge(self, block: Block, rows: Array, queries: Array) -> None:
        """Measure these pairs of a row of the block and a query, and keep the best."""
        if not len(rows):
            return
        found = self._geometry.refine(self._queries, block.features, queries, rows)
        good = np.flatnonzero(found <= self.costs[queries, -1])
        good = good[np.argsort(narrow(queries[good]), kind="stable")]
        touched, counts = np.unique(queries[good], return_counts=True)
        room = ((0, 0), (0, counts.max(initial=0)))
        costs = np.pad(self.costs[touched], room, constant_values=np.inf)
        indices = np.pad(self.indices[touched], room, "edge")
        places = (
            np.repeat(np.arange(len(touched)), counts),
            self._k + ranks_within(counts),
        )
        costs[places], indices[places] = found[good], block.positions[rows[good]]
        order = np.lexsort((indices, costs))[:, : self._k]
        self.costs[touched] = np.take_along_axis(costs, order, axis=1)
        self.indices[touched] = np.take_along_axis(indices, order, axis=1)

    def _prefiltered(self, block: Block, rows: slice) -> tuple[Array, Array] | None:
        """Return the pairs of a tile that may be among the best, or None if flooded."""
        if self._prefilter is None or block.factor is None:
            return None
        with np.errstate(invalid="ignore"):
            bounds = block.factor[rows] @ self._factor
        (height, n), limits = bounds.shape, self.costs[:, -1]
        most = max(_FLOOD * bounds.size, 2 * self._k * n)
        if np.isfinite(limits).all() and (
            passed := _passing(bounds, self._prefilter.limits(limits, self._rest), most)
        ):
            return passed
        if height > self._k:
            # The worst of any k points is a limit, and of these k a tight one.
            leaders = rows.start + np.argpartition(bounds.T, self._k - 1)[:, : self._k]
            queries = np.repeat(np.arange(n), self._k)
            costs = self._geometry.refine(
                self._queries, block.features, queries, leaders.ravel()
            )
            limits = np.minimum(limits, costs.reshape(n, -1).max(axis=1))
        return _passing(bounds, self._prefilter.limits(limits, self._rest), most)

    def _measured(self, block: Block, rows: slice) -> tuple[Array, Array]:
        """Return the same from float64 costs, however many there are."""
        rough, error = self._geometry.tile(self._queries, block.features[rows])
        limits = self.costs[:, -1]
        loose = np.count_nonzero(rough <= limits[:, None]) > 2 * self.costs.size
        if loose and rough.shape[1] >= self._k:
            highest = np.partition(rough + error, self._k - 1)[:, self._k - 1]
            limits = np.minimum(limits, highest)
        rough -= error
        queries, found = np.nonzero(rough <= limits[:, None])
        return found, queries

    def update(self, block: Block) -> None:
        """Take in a block of the gallery."""
        n, waiting = self._queries.shape[0], []
        height = max(2 * TILE_SIZE // n, min(self._k * _GROUP, 8 * TILE_SIZE // n))
        for rows in slices(len(block.positions), height):
            found, queries = self._prefiltered(block, rows) or self._measured(
                block, rows
            )
            waiting.append((rows.start + found, queries))
            # A merge tightens the limits, but has a fixed cost.
            crowded = sum(len(found) for found, _ in waiting) >= n * self._k
            if crowded or rows.stop == len(block.positions):
                self._merge(block, *map(np.concatenate, zip(*waiting, strict=True)))
                waiting = []


def iter_nearest(
    gallery: Gallery, queries: Rows, k: int
) -> Iterator[tuple[slice, Array, Array]]:
    """Yield blocks of queries with their `k` best scores and gallery indices.

    Ties go to the lower index.
    """
    geometry = gallery.geometry
    for part, encoded in encode_in_blocks(
        geometry, queries, min(QUERY_BLOCK, _RESULT_SIZE // k)
    ):
        bests = [
            _Best(gallery, encoded[rows], k) for rows in slices(encoded.shape[0], _PART)
        ]
        for block in gallery:
            parallel_each(partial(_Best.update, block=block.for_search(k)), bests)
        costs = np.concatenate([best.costs for best in bests])
        yield (
            part,
            geometry.scores(costs),
            np.concatenate([best.indices for best in bests]),
        )


@threaded
def nearest_in(gallery: Gallery, queries: Rows, k: int) -> tuple[Array, Array]:
    """Return each query's `k` best scores and their gallery indices."""
    scores = np.empty((len(queries), k))
    indices = np.empty((len(queries), k), np.intp)
    for part, *found in iter_nearest(gallery, queries, k):
        scores[part], indices[part] = found
    return scores, indices


@threaded
def nearest(
    geometry: Geometry, queries: Rows, gallery: Rows, k: int
) -> tuple[Array, Array]:
    """Do the same for a gallery that is searched only once."""
    return nearest_in(Gallery(geometry, gallery), queries, k)


def iter_nearest_to_depths(
    gallery: Gallery, queries: Rows, depths: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield some queries' positions, and their best indices to at least their depth.

    Queries of like depth are searched together, so a deep one burdens no others.
    """
    depths = np.minimum(depths, len(gallery))
    levels = np.ceil(np.log2(depths) / 2)
    for level in np.unique(levels):
        chosen = np.flatnonzero(levels == level)
        for part, _, found in iter_nearest(
            gallery, queries.select(chosen), depths[chosen].max()
        ):
            yield chosen[part], found


def others_than(indices: Array, own: Array) -> Array:
    """Mask out each query's own index, or its last neighbour if it is absent."""
    keep = indices != own[:, None]
    keep[keep.all(axis=1), -1] = False
    return keep
