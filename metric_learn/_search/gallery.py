"""The points that are searched among, encoded block by block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy import sparse

from .._data.blocks import CACHE_BYTES
from .._data.rows import Rows
from .._data.sampling import projection_keys
from .._numerics.arrays import Array, Matrix, ranks_within, slices, squared_norms
from .._numerics.geometry import Geometry
from .._numerics.threads import parallel_map

#: The values in a block, and its rows at most: few merges, yet little memory.
_BLOCK_SIZE, _MOST_ROWS = 2**21, 16_384
_LEAST_ROWS = 1024
#: The blocks that are encoded side by side, and so held at once.
_AT_ONCE = 4
#: The rows that tell a prefilter what the features are like.
_SAMPLE = 64
#: The queries that are encoded at once.
QUERY_BLOCK = 8192


def _copies_before(features: Matrix) -> Array:
    """Return for each row how many earlier ones are known to equal it."""
    keys = projection_keys(features)
    if np.diff(np.sort(keys)).all():
        return np.zeros(len(keys), np.intp)
    order = np.argsort(keys, kind="stable")
    same = squared_norms(features[order[1:]] - features[order[:-1]]) == 0
    runs = np.diff(np.flatnonzero(np.r_[True, ~same, True]))
    return ranks_within(runs)[np.argsort(order)]


@dataclass(frozen=True)
class Block:
    """The `features` of the points at some `positions`, and a prefilter's `factor`."""

    positions: Array
    features: Matrix
    factor: Array | None
    copies_before: Array

    def for_search(self, k: int) -> Block:
        """Leave out the copies that `k` earlier ones would beat on every tie."""
        if self.copies_before.max() < k:
            return self
        kept = np.flatnonzero(self.copies_before < k)
        factor = None if self.factor is None else self.factor[kept]
        return Block(
            self.positions[kept],
            self.features[kept],
            factor,
            self.copies_before[kept],
        )


class Gallery:
    """Points under a geometry. Their blocks are kept if they are few, or if told to."""

    def __init__(self, geometry: Geometry, points: Rows, *, keep: bool = False) -> None:
        self.geometry, self._points = geometry, points
        step = ceil(len(points) / _SAMPLE)
        sample = geometry.encode_gallery(points.select(slice(None, None, step)).read())
        dense = isinstance(sample, np.ndarray)
        self.prefilter = geometry.prefilter(sample) if dense else None
        width = max(
            sample.shape[1] if dense else 1,
            1 if sparse.issparse(points.data) else points.n_features,
        )
        size = int(np.clip(_BLOCK_SIZE // width, _LEAST_ROWS, _MOST_ROWS))
        self._parts = slices(len(points), size)
        self._kept: list[Block] | None = None
        if keep or 12 * width * len(points) <= CACHE_BYTES:
            self._kept = list(self)

    def __len__(self) -> int:
        return len(self._points)

    def _encode(self, rows: slice) -> Block:
        features = self.geometry.encode_gallery(self._points.select(rows).read())
        factor = None if self.prefilter is None else self.prefilter.gallery(features)
        return Block(
            np.arange(rows.start, rows.stop),
            features,
            factor,
            _copies_before(features),
        )

    def __iter__(self) -> Iterator[Block]:
        if self._kept is not None:
            yield from self._kept
            return
        for group in slices(len(self._parts), _AT_ONCE):
            yield from list(parallel_map(self._encode, self._parts[group]))


def encode_in_blocks(
    geometry: Geometry, queries: Rows, size: int
) -> Iterator[tuple[slice, Matrix]]:
    for part in slices(len(queries), size):
        yield part, geometry.encode_queries(queries.select(part).read())
