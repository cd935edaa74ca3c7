"""Class membership, and the samples and neighbours that depend on it."""

from functools import cached_property

import numpy as np
from numpy.random import Generator

from .arrays import Array, narrow, ranks_within, squared_norms, tiles
from .threads import parallel_each

#: Points of one class that stay together in a batch, to be each other's neighbours.
_GROUP_SIZE = 16
#: A `tie_margin` well above rounding, yet too small to pass over a nearer neighbour.
TIE_MARGIN = 1e-5


class Classes:
    """The labelled rows, laid out class after class.

    A *position* is a place in that layout, and ``order[position]`` is its row.

    Parameters
    ----------
    codes : ndarray of shape (n_samples,)
        A class number from 0 for each row, or -1 for none.
    rng : Generator, optional
        Shuffles the rows within each class.
    """

    def __init__(self, codes: Array, rng: Generator | None = None) -> None:
        rows = np.flatnonzero(codes >= 0)
        if rng is not None:
            rng.shuffle(rows)
        self.order = rows[np.argsort(narrow(codes[rows]), kind="stable")]
        self.labels = codes[self.order]
        self.sizes = np.bincount(self.labels)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.order)

    @property
    def n_pairs(self) -> tuple[int, int]:
        """How many distinct similar and dissimilar pairs exist."""
        similar = int(self.sizes @ (self.sizes - 1)) // 2
        return similar, len(self) * (len(self) - 1) // 2 - similar

    @cached_property
    def _accompanied(self) -> Array:
        return np.flatnonzero((self.sizes > 1)[self.labels])

    def draw_similar(self, n: int, rng: Generator) -> tuple[Array, Array]:
        """Draw positions at random, and for each another of the same class."""
        first = rng.choice(self._accompanied, n)
        start, size = self.starts[self.labels[first]], self.sizes[self.labels[first]]
        return first, start + (first - start + rng.integers(1, size)) % size

    def draw_dissimilar(self, n: int, rng: Generator) -> tuple[Array, Array]:
        """Draw positions at random, and for each one of another class."""
        first = rng.integers(len(self), size=n)
        return first, self.draw_strangers(first, rng)

    def draw_strangers(self, first: Array, rng: Generator) -> Array:
        """Draw for each position one of another class."""
        start, size = self.starts[self.labels[first]], self.sizes[self.labels[first]]
        return (start + rng.integers(size, len(self))) % len(self)

    def draw_batch(self, n: int, rng: Generator) -> Array:
        """Draw about `n` distinct rows, sorted by class, in same-class groups.

        A plain random batch would hold no same-class neighbours if there were
        thousands of classes. The rows must have been shuffled.
        """
        if n >= len(self):
            return self.order
        group = min(_GROUP_SIZE, max(2, n // 8))
        seeds = self.labels[rng.integers(len(self), size=n)]
        enough = np.searchsorted(np.cumsum(np.minimum(self.sizes[seeds], group)), n)
        chosen, hits = np.unique(seeds[: enough + 1], return_counts=True)
        sizes = self.sizes[chosen]
        counts = np.minimum(hits * group, sizes)
        offsets = np.repeat(rng.integers(sizes), counts) + ranks_within(counts)
        starts = np.repeat(self.starts[chosen], counts)
        return self.order[starts + offsets % np.repeat(sizes, counts)]

    def sample(self, n: int, rng: Generator) -> tuple[Array, Array]:
        """Return about `n` rows in same-class groups, and their sorted classes."""
        positions = Classes(self.labels, rng if n < len(self) else None).draw_batch(
            n, rng
        )
        return self.order[positions], self.labels[positions]

    def mixed_order(self, rng: Generator) -> Array:
        """Order the rows so that any long run is a fair batch of same-class groups."""
        ranks = ranks_within(self.sizes)
        groups = np.cumsum(ranks % _GROUP_SIZE == 0) - 1
        places = rng.permutation(groups[-1] + 1)
        return self.order[np.argsort(places[groups], kind="stable")]


def class_span(labels: Array, rows: slice) -> slice:
    """Return the run of sorted `labels` that covers the classes of `rows`."""
    return slice(
        labels.searchsorted(labels[rows.start]),
        labels.searchsorted(labels[rows.stop - 1], side="right"),
    )


def mask_self(tile: Array, rows: slice, columns: slice, value: float) -> None:
    """Set the entries of a tile that compare a point with itself."""
    np.fill_diagonal(tile[:, rows.start - columns.start :], value)


def distance_factors(Z: Array) -> tuple[Array, Array]:
    """Return factors whose product is the matrix of squared distances."""
    norms, ones = squared_norms(Z), np.ones(len(Z), Z.dtype)
    return np.column_stack([-2 * Z, norms, ones]), np.vstack([Z.T, ones, norms])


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
        each = np.arange(len(tile))
        # For the small k in use, k passes of argmin beat one argpartition.
        for rank in range(k):
            best = tile.argmin(axis=1)
            found = tile[each, best] < np.inf
            neighbors[rows, rank] = np.where(found, best + columns.start, -1)
            tile[each, best] = np.inf

    parallel_each(search, tiles(len(X), np.bincount(labels).max() if same else len(X)))
    return neighbors
