"""Cut points into sets of near neighbours."""

from collections.abc import Iterator
from math import ceil

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array

#: The points from which the direction of a cut is guessed.
_SAMPLE = 32
#: Up to this many dimensions, most points that are near are so by accident.
_FLAT = 3


def is_flat(L: Array) -> bool:
    """Tell whether a map keeps too few dimensions to say who is a neighbour."""
    return len(L) <= _FLAT and len(L) < L.shape[1]


def partition(X: Array, L: Array, size: int, rng: Generator) -> list[Array]:
    """Return sorted sets of `size` rows each, which are close under the map `L`.

    The points are halved again and again, across a random direction of large spread.
    The halves overlap where the rows do not divide evenly.
    """
    L = L.astype(X.dtype)

    def cut(rows: Array) -> Iterator[Array]:
        n_parts = ceil(len(rows) / size)
        if n_parts == 1:
            yield np.sort(rows)
            return
        some = X[rows[rng.integers(len(rows), size=_SAMPLE)]]
        Z = (some - some.mean(axis=0)) @ L.T
        rows = rows[np.argsort(X.take(rows, axis=0) @ (Z @ Z[0] @ Z @ L))]
        lower = n_parts // 2
        yield from cut(rows[: lower * size])
        yield from cut(rows[(lower - n_parts) * size :])

    parts = list(cut(np.arange(len(X))))
    return [parts[i] for i in rng.permutation(len(parts))]
