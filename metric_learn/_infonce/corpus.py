"""The distinct points of a fit, and reading them a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from numpy.random import Generator

from .._data.blocks import CACHE_BYTES
from .._data.copies import merge_copies
from .._data.labelled import Labelled
from .._data.moments import Moments
from .._data.rows import Rows
from .._data.tuples import Tuples
from .._fitting.holdout import held_together
from .._numerics.arrays import Array, has_unit_rows
from .._typing import Sides
from .batches import ClassMatches, Matches, PairMatches
from .loss import Batch

#: The pairs from which a start is estimated: the descent mends what more would show.
_LEAST_SAMPLE, _SAMPLE_PER_FEATURE = 2048, 5
#: The most batches that are read ahead of their turn; a short fit needs no more.
_MOST_AHEAD = 128
#: The points whose lengths are measured.
_LENGTHS = 32


def _block_moments(units: Array, pair: tuple, weights: Array) -> MatchMoments:
    queries, documents = (X * units for X in pair)
    V = (queries - documents) * np.sqrt(weights)[:, None]
    return MatchMoments(Moments.of(queries), Moments.of(documents), V.T @ V)


@dataclass(frozen=True)
class MatchMoments:
    """The moments of both sides of some matches, and their scatter of `differences`."""

    queries: Moments
    documents: Moments
    differences: Array

    def __add__(self, other: MatchMoments) -> MatchMoments:
        return MatchMoments(
            self.queries + other.queries,
            self.documents + other.documents,
            self.differences + other.differences,
        )

    def about_means(self, sides: Sides) -> tuple[Array, list[Array]]:
        """Return what each side is taken from, and the scatter that each map meets."""
        queries, documents = self.queries, self.documents
        if sides == "shared":
            both = queries + documents
            return np.array([both.mean] * 2), [both.scatter]
        means = np.array([queries.mean, documents.mean])
        if sides == "separate":
            return means, [queries.scatter, documents.scatter]
        # The documents cannot be centred, and the queries do best to follow them.
        offset = queries.count * np.outer(queries.mean, queries.mean)
        return 0 * means, [queries.scatter + offset]


@dataclass(frozen=True)
class Corpus:
    """Distinct points, and which of them match.

    `groups` has a number for each point, of which only those of queries count.
    `n_omitted` counts the features that were left out, as all points are 0 in them.
    """

    points: Rows
    matches: Matches
    groups: Array | None = None
    n_omitted: int = 0

    def select(self, queries: Array) -> Corpus:
        """Keep the queries that a mask picks."""
        return replace(self, matches=self.matches.select(queries))

    def has_unit_rows(self) -> bool:
        """Tell whether the points were normalised."""
        some = slice(None, None, max(1, len(self.points) // _LENGTHS))
        return has_unit_rows(self.points.select(some).read())

    def moments(self, units: Array, rng: Generator) -> MatchMoments:
        """Measure a sample of the matches, in the given units."""
        n = max(_LEAST_SAMPLE, _SAMPLE_PER_FEATURE * (len(units) + self.n_omitted))
        pairs, weights = self.matches.sample_matches(n, rng)
        measure = partial(_block_moments, units)
        return (
            self.points.select(pairs)
            .map(measure, weights / weights.mean(), size=1024)
            .reduce()
        )

    def load(self, batches: Iterable[Batch]) -> Iterator[Loaded]:
        """Read the points of each batch, in the type that they are stored in."""
        points, batches = self.points.astype(self.points.data.dtype), iter(batches)
        for first in batches:
            if not points.is_remote:
                yield Loaded.of(first, lambda rows: points.select(rows).read())
                continue
            # A Dask array is slow to answer, so it is asked for many batches at once.
            size = 8 * points.n_features * (len(first.queries) + len(first.documents))
            group = [first, *islice(batches, min(CACHE_BYTES // size, _MOST_AHEAD))]
            wanted = np.unique(
                np.concatenate([np.r_[b.queries, b.documents] for b in group])
            )
            found = points.select(wanted).read()
            for batch in group:
                yield Loaded.of(batch, lambda rows: found[wanted.searchsorted(rows)])  # noqa: B023

    def batches(self, size: int, rng: Generator) -> Iterator[Loaded]:
        """Yield random batches without end. Reading ahead leaves `rng` unaffected."""
        own = np.random.default_rng(rng.integers(2**32))
        return self.load(self.matches.batches(size, own))


@dataclass(frozen=True)
class Loaded:
    """A batch with its `points`: the queries, then the documents if those differ."""

    batch: Batch
    points: Array

    @classmethod
    def of(cls, batch: Batch, read: Callable[[Array], Array]) -> Loaded:
        """Read the points."""
        both = batch.documents is batch.queries
        return cls(
            batch,
            read(batch.queries if both else np.r_[batch.queries, batch.documents]),
        )

    @property
    def sides(self) -> tuple[slice, slice]:
        """Where the queries and the documents are among the points."""
        n = len(self.points)
        return slice(0, len(self.batch.queries)), slice(
            n - len(self.batch.documents), n
        )


def _point_groups(numbers: Array, groups: Array | None, n_points: int) -> Array | None:
    """Move the groups of rows to their distinct points, whose `numbers` are given."""
    if groups is None:
        return None
    of_points = np.zeros(n_points, np.intp)
    of_points[numbers] = held_together(numbers, groups)
    return of_points


def pair_corpus(pairs: Tuples, units: Array) -> Corpus:
    points, numbers = merge_copies(pairs.rows.points(), units)
    ends, n = numbers.reshape(-1, 2), len(points)
    matches = PairMatches.of(ends, pairs.weights, np.asarray(pairs.similar), n)
    return Corpus(points, matches, _point_groups(ends[:, 0], pairs.groups, n))


def class_corpus(data: Labelled, units: Array) -> Corpus:
    assert data.weights is not None
    points, numbers = merge_copies(data.points, units)
    matches = ClassMatches.of(numbers, data.target, data.weights)
    return Corpus(points, matches, _point_groups(numbers, data.groups, len(points)))
