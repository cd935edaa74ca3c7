"""Class membership, and the samples that depend on it."""

from functools import cached_property

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array, narrow, ranks_within

#: Points of one class that stay together in a batch, to be each other's neighbours.
_GROUP_SIZE = 16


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
        return first, self.draw_negatives(first, rng)

    def draw_negatives(self, first: Array, rng: Generator) -> Array:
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
