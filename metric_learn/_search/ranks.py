"""The rank of a query's best match, however deep in the gallery that is."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from .._data.rows import Rows
from .._numerics.arrays import Array, Matrix, slices, tiles
from .._numerics.geometry import Geometry
from .._numerics.threads import parallel_each
from .gallery import QUERY_BLOCK, Block, Gallery

#: Tells for each of some queries and each of some gallery positions whether they match.
IsMatch: TypeAlias = Callable[[Array, Array], Array]


class _Counter:
    """Finds each query's best match in one pass, and counts its betters in the next."""

    def __init__(self, geometry: Geometry, encoded: Matrix, numbers: Array) -> None:
        self._geometry, self._encoded, self._numbers = geometry, encoded, numbers
        self._costs = np.full(len(numbers), np.inf)
        self._indices = np.zeros(len(numbers), np.intp)
        self.ahead = np.zeros(len(numbers), np.intp)

    def find(self, is_match: IsMatch, block: Block, rows: slice) -> None:
        queries = self._encoded[rows]
        i, j = np.nonzero(is_match(self._numbers[rows], block.positions))
        if len(j) > len(block.positions):  # too many to measure one by one
            rough, error = (
                a[i, j] for a in self._geometry.tile(queries, block.features)
            )
            limits = self._costs[rows].copy()
            np.minimum.at(limits, i, rough + error)
            i, j = (a[rough - error <= limits[i]] for a in (i, j))
        costs = self._geometry.refine(queries, block.features, i, j)
        order = np.lexsort((j, costs, i))
        first = order[np.unique(i[order], return_index=True)[1]]
        better = first[costs[first] < self._costs[rows][i[first]]]
        self._costs[rows][i[better]] = costs[better]
        self._indices[rows][i[better]] = block.positions[j[better]]

    def count(self, itself: bool, block: Block, rows: slice) -> None:
        queries, best = self._encoded[rows], self._costs[rows]
        rough, error = self._geometry.tile(queries, block.features)
        rough -= best[:, None]
        ahead = rough < 0
        i, j = np.nonzero(np.abs(rough, out=rough) <= error)
        costs = self._geometry.refine(queries, block.features, i, j)
        earlier = block.positions[j] < self._indices[rows][i]
        ahead[i, j] = (costs < best[i]) | ((costs == best[i]) & earlier)
        if itself:
            ahead &= self._numbers[rows, None] != block.positions
        self.ahead[rows] += np.count_nonzero(ahead, axis=1)


def first_match_ranks(
    gallery: Gallery, queries: Rows, chosen: Array, is_match: IsMatch, itself: bool
) -> Array:
    """Return the ranks, from 1, for the `chosen` queries. Ties go to the lower index.

    With `itself`, the gallery holds the queries, and none counts against itself.
    """
    ranks = np.empty(len(chosen), np.intp)
    for part in slices(len(chosen), QUERY_BLOCK):
        encoded = gallery.geometry.encode_queries(queries.select(chosen[part]).read())
        counter = _Counter(gallery.geometry, encoded, chosen[part])
        for visit in (partial(counter.find, is_match), partial(counter.count, itself)):
            for block in gallery:
                parts = tiles(encoded.shape[0], len(block.positions))
                parallel_each(partial(visit, block), parts)
        ranks[part] = counter.ahead + 1
    return ranks
