"""Cut points into sets of near neighbours."""

from collections.abc import Iterator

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
    """Return sorted runs of about `size` rows, which are close under the map `L`.

    The points are halved again and again, across a random direction of large spread.
    """
    L = L.astype(X.dtype)

    def cut(rows: Array, n_parts: int) -> Iterator[Array]:
        if n_parts < 2:
            yield np.sort(rows)
            return
        some = X[rows[rng.integers(len(rows), size=_SAMPLE)]]
        Z = (some - some.mean(axis=0)) @ L.T
        keys = X.take(rows, axis=0) @ (Z @ Z[0] @ Z @ L)
        first = n_parts // 2
        middle = len(rows) * first // n_parts
        rows = rows[np.argpartition(keys, middle)]
        yield from cut(rows[:middle], first)
        yield from cut(rows[middle:], n_parts - first)

    parts = list(cut(np.arange(len(X)), round(len(X) / size)))
    return [parts[i] for i in rng.permutation(len(parts))]
