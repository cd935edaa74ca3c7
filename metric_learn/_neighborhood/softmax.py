"""The tiled kernel of NCA and MLKR: each point's softmax over all the others."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._data.blocks import total
from .._numerics.arrays import Array, decay, tiles
from .._numerics.threads import parallel_map
from .._search.brute import distance_factors, mask_self

#: Takes a tile of unnormalised probabilities and its rows. It returns the rows' loss
#: and a factor for each, and overwrites the tile so that ``factor * tile`` is the
#: derivative of the loss by each squared distance.
TileLoss: TypeAlias = Callable[[Array, slice], tuple[float, Array]]


def softmax_objective(X: Array, tile_loss: TileLoss, L: Array) -> tuple[float, Array]:
    """Sum a loss of ``p_ij ∝ exp(-|L (x_i - x_j)|²)`` in the precision of `X`.

    With W the derivatives by the squared distances, the gradient is
    ``2 L Σ W_ij (x_i - x_j)(x_i - x_j)ᵀ``. Each row of W sums to zero, which leaves
    ``2 L Xᵀ (diag(column sums) - W - Wᵀ) X``.
    """
    Z = X @ L.T.astype(X.dtype)
    left, right = distance_factors(Z)
    left *= -1
    everyone = slice(0, len(X))
    # Two products with the embedding, or one with the input, whichever is less.
    n, (k, d) = len(X), L.shape
    narrow = k * (2 * n + d) < d * (n + 2 * d + 2 * k)

    def evaluate(rows: slice) -> tuple[float, Array, Array]:
        tile = left[rows] @ right
        mask_self(tile, rows, everyone, -np.inf)
        tile -= tile[np.arange(len(tile)), tile.argmax(axis=1), None]  # beats max
        decay(tile)
        mask_self(tile, rows, everyone, 0)
        loss, factor = tile_loss(tile, rows)
        if narrow:
            crossed = tile.T @ (factor[:, None] * Z[rows])
            crossed[rows] += factor[:, None] * (tile @ Z)
        else:
            crossed = (X[rows].T * factor) @ (tile @ X)
        return loss, factor @ tile, crossed

    loss, sums, crossed = total(parallel_map(evaluate, tiles(len(X), len(X))))
    if narrow:
        return loss, 2.0 * ((sums[:, None] * Z - crossed).T @ X).astype(float)
    return loss, 2 * L @ ((X.T * sums) @ X - crossed - crossed.T)
