"""The scores of given pairs, and of all pairs."""

from functools import partial

import numpy as np

from .._data.rows import Rows
from .._numerics.arrays import Array, Matrix, slices, tiles
from .._numerics.geometry import Geometry
from .._numerics.threads import parallel_each, threaded
from .gallery import QUERY_BLOCK, Gallery, encode_in_blocks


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
    out, blocks = np.empty((len(queries), len(gallery))), Gallery(geometry, gallery)

    def fill(target: Array, encoded: Matrix, block: Matrix, rows: slice) -> None:
        target[rows] = geometry.tile_scores(encoded[rows], block)

    for part, encoded in encode_in_blocks(geometry, queries, QUERY_BLOCK):
        for block in blocks:
            target = out[part, block.positions[0] : block.positions[-1] + 1]
            parallel_each(
                partial(fill, target, encoded, block.features), tiles(*target.shape)
            )
    if queries is gallery and geometry.is_symmetric:
        _mirror(out)
    return out
