"""What is known of which points match, and the batches that show it.

Copies are merged first, and numbered by their values. So the order of the rows
does not matter, a repetition is a weight, and no point competes with a copy of itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from scipy import sparse

from .._data.classes import Classes
from .._numerics.arrays import Array, Matrix, ranks_within, slices
from .._numerics.graphs import components
from .loss import Batch

#: A batch holds at most this many pairs for each query that it is meant to have.
_PAIRS_PER_QUERY = 4
#: The most pairs of one query in a batch, lest it crowd out the other queries.
_MOST_PAIRS = 64


def _places(numbers: Array, sorted_numbers: Array) -> tuple[Array, Array]:
    """Tell which of the `numbers` are among the sorted ones, and where."""
    places = sorted_numbers.searchsorted(numbers) % len(sorted_numbers)
    return sorted_numbers[places] == numbers, places


@dataclass(frozen=True)
class PairMatches:
    """Distinct, weighted pairs of point numbers, sorted by query.

    `known` tells for each point which others it matches, in either order, or is.
    """

    pairs: Array
    weights: Array
    similar: Array
    known: Matrix

    @classmethod
    def of(
        cls, pairs: Array, weights: Array, similar: Array, n_points: int
    ) -> PairMatches:
        """Merge repeated pairs; where they contradict each other, the weights vote."""
        codes, inverse = np.unique(pairs @ [n_points, 1], return_inverse=True)
        votes = np.bincount(inverse, np.where(similar, weights, -weights))
        pairs = np.column_stack(np.divmod(codes, n_points))[votes != 0]
        votes = votes[votes != 0]
        ends = pairs[votes > 0].T.astype(np.int32)
        known = sparse.csr_array(
            (np.ones(ends.shape[1], bool), tuple(ends)), (n_points, n_points)
        )
        itself = sparse.identity(n_points, bool, "csr")
        return cls(
            pairs, np.abs(votes), votes > 0, sparse.csr_array(known + known.T + itself)
        )

    @cached_property
    def _starts(self) -> Array:
        return np.flatnonzero(np.diff(self.pairs[:, 0], prepend=-1, append=-1))

    def __len__(self) -> int:
        """Return the number of queries."""
        return max(len(self._starts) - 1, 0)

    @property
    def queries(self) -> Array:
        """The point that each query is."""
        return self.pairs[self._starts[:-1], 0]

    @property
    def strata(self) -> Array:
        """The kind of each query, of which every fold gets its share."""
        return np.zeros(len(self), np.intp)

    def copies(self) -> Array:
        """Return a number for each query, shared by those of a pair and its reverse."""
        n = self.known.shape[0]
        is_mutual = np.isin(self.pairs @ [n, 1], self.pairs @ [1, n])
        numbers = components(self.pairs[is_mutual], n)[self.queries]
        # Where such pairs chain most queries, something must still be held out.
        return self.queries if 2 * np.bincount(numbers).max() > len(self) else numbers

    def sample(self, n: int, rng: Generator) -> PairMatches:
        """Keep `n` of the queries."""
        return self.select(rng.permutation(len(self)) < n)

    def select(self, queries: Array) -> PairMatches:
        """Keep the queries that a mask picks."""
        kept = np.repeat(queries, np.diff(self._starts))
        return PairMatches(
            self.pairs[kept], self.weights[kept], self.similar[kept], self.known
        )

    @property
    def n_matched(self) -> int:
        """The number of queries that have a match."""
        return len(np.unique(self.pairs[self.similar, 0]))

    def sample_matches(self, n: int, rng: Generator) -> tuple[Array, Array]:
        """Return up to `n` similar pairs, and their weights."""
        chosen = np.sort(rng.permutation(np.flatnonzero(self.similar))[:n])
        return self.pairs[chosen], self.weights[chosen]

    def batches(self, size: int, rng: Generator) -> Iterator[Batch]:
        """Yield batches of up to `size` queries, pass after pass."""
        load = np.minimum(np.diff(self._starts), _MOST_PAIRS).mean() / _PAIRS_PER_QUERY
        while True:
            order = rng.permutation(len(self))
            for part in slices(len(order), int(size / max(load, 1))):
                yield self._batch(np.sort(order[part]), rng)

    def validation_set(
        self, others: PairMatches, n_negatives: int, rng: Generator
    ) -> Batch:
        """Return all these queries, with their documents and some of the `others`'."""
        negatives = rng.permutation(np.unique(others.pairs[:, 1]))[:n_negatives]
        return self._batch(np.arange(len(self)), rng, negatives)

    def _batch(
        self, chosen: Array, rng: Generator, negatives: Array | None = None
    ) -> Batch:
        starts = self._starts[chosen]
        sizes = self._starts[chosen + 1] - self._starts[chosen]
        counts = np.minimum(sizes, _MOST_PAIRS)
        rows = np.repeat(np.arange(len(chosen)), counts)
        offsets = (rng.integers(sizes)[rows] + ranks_within(counts)) % sizes[rows]
        taken = starts[rows] + offsets
        queries, wanted = self.pairs[starts, 0], self.pairs[taken, 1]
        documents = np.unique(wanted if negatives is None else np.r_[wanted, negatives])
        known = self.known[queries].tocoo()
        present, places = _places(known.col, documents)
        return Batch(
            queries,
            documents,
            np.column_stack([rows, documents.searchsorted(wanted)]),
            self.weights[taken] * (sizes / counts)[rows],
            self.similar[taken],
            np.column_stack([known.row, places])[present],
        )


@dataclass(frozen=True)
class ClassMatches:
    """Point numbers with classes and weights. Each point is a query and a document."""

    points: Array
    labels: Array
    weights: Array

    @classmethod
    def of(cls, points: Array, labels: Array, weights: Array) -> ClassMatches:
        """Merge the repetitions of a point within a class, whatever that is named."""
        lowest = np.full(labels.max() + 1, points.max() + 1)
        np.minimum.at(lowest, labels, points)
        labels = np.argsort(np.argsort(lowest, kind="stable"))[labels]
        codes, inverse = np.unique(points * len(lowest) + labels, return_inverse=True)
        return cls(*np.divmod(codes, len(lowest)), np.bincount(inverse, weights))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def queries(self) -> Array:
        """The point that each query is."""
        return self.points

    @property
    def strata(self) -> Array:
        """The kind of each query, of which every fold gets its share."""
        return self.labels

    def copies(self) -> Array:
        """Return a number for each query, shared by one point in several classes."""
        return self.points

    def sample(self, n: int, rng: Generator) -> ClassMatches:
        """Keep about `n` of the points, with classmates."""
        return self.select(np.sort(Classes(self.labels, rng).draw_batch(n, rng)))

    def select(self, queries: Array) -> ClassMatches:
        """Keep the points that a mask picks."""
        return ClassMatches(
            self.points[queries], self.labels[queries], self.weights[queries]
        )

    @property
    def n_matched(self) -> int:
        """The number of points that have a classmate."""
        return int(np.count_nonzero(np.bincount(self.labels)[self.labels] > 1))

    def sample_matches(self, n: int, rng: Generator) -> tuple[Array, Array]:
        """Return up to `n` pairs of classmates, and their weights."""
        classes = Classes(self.labels, rng)
        # Each point with the next of its class, and the last with the first.
        sizes, starts = classes.sizes[classes.labels], classes.starts[classes.labels]
        chosen = rng.permutation(np.flatnonzero(sizes > 1))[:n]
        partners = (starts + (np.arange(len(sizes)) - starts + 1) % sizes)[chosen]
        pairs = classes.order[np.column_stack([chosen, partners])]
        return self.points[pairs], self.weights[pairs].mean(axis=1)

    def batches(self, size: int, rng: Generator) -> Iterator[Batch]:
        """Yield batches of `size` points in same-class groups, pass after pass."""
        while True:
            order = Classes(self.labels, rng).mixed_order(rng)
            for part in slices(len(order), size):
                chosen = order[part]
                yield self._batch(chosen, self, chosen)

    def validation_set(
        self, others: ClassMatches, n_negatives: int, rng: Generator
    ) -> Batch:
        """Return these points as queries, against a sample of the `others`.

        If those have none of their classes, the points query each other instead.
        """
        if not np.isin(self.labels, others.labels).any():
            everyone = np.arange(len(self))
            return self._batch(everyone, self, everyone)
        classes = Classes(others.labels, rng)
        classmates = classes.starts[np.intersect1d(self.labels, others.labels)]
        negatives = np.union1d(classmates, rng.permutation(len(others))[:n_negatives])
        return self._batch(np.arange(len(self)), others, classes.order[negatives])

    def _batch(self, chosen: Array, others: ClassMatches, negatives: Array) -> Batch:
        queries = self.points[chosen]
        documents = queries if negatives is chosen else others.points[negatives]
        itself = queries[:, None] == documents
        same = (self.labels[chosen, None] == others.labels[negatives]) & ~itself
        pairs = np.argwhere(same)
        weights = (self.weights[chosen] / same.sum(axis=1).clip(1))[pairs[:, 0]]
        similar = np.ones(len(pairs), bool)
        return Batch(queries, documents, pairs, weights, similar, np.argwhere(itself))


Matches: TypeAlias = PairMatches | ClassMatches
