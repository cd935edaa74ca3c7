"""Stochastic descent of InfoNCE's loss, from a closed form.

A map is ``start @ correction``. The start whitens the differences of matches, and so
improves with every pair that is seen; the descent finds the correction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Literal

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array
from .._numerics.blocks import CACHE_BYTES
from .._numerics.contrastive import (
    Batch,
    Embedded,
    auto_temperature,
    infonce,
    log_ranks,
)
from .._numerics.linalg import spectrum
from .._numerics.matches import Matches
from .._numerics.moments import Moments
from .._numerics.rows import Rows
from .._solvers.momentum import Momentum
from .._typing import Sides

#: The pairs from which a start is estimated: the descent mends what more would show.
_LEAST_SAMPLE, _SAMPLE_PER_FEATURE = 2048, 5
#: The ridge on each covariance, as a share of its mean eigenvalue, beside d / n. It is
#: large, as the faint directions of an embedding hold mostly noise.
_RIDGE = 0.3
#: The most batches that are read ahead of their turn; a short fit needs no more.
_MOST_AHEAD = 128
#: Documents that cannot be whitened lie closer together, and need a sharper softmax.
_QUERY_COOLING = 0.55
#: A step moves the map by this share of its size at first, and shrinks as one over the
#: root of the steps, counted in runs of the second.
_FIRST_RATE, _RATE_STEPS = 0.11, 16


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


@dataclass(frozen=True)
class Corpus:
    """Distinct points, and which of them match."""

    points: Rows
    matches: Matches

    def select(self, queries: Array) -> Corpus:
        """Keep the queries that a mask picks."""
        return Corpus(self.points, self.matches.select(queries))

    def moments(self, units: Array, rng: Generator) -> MatchMoments:
        """Measure a sample of the matches, in the given units."""
        n = max(_LEAST_SAMPLE, _SAMPLE_PER_FEATURE * len(units))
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


def _ridged(scatter: Array, n: int) -> Array:
    """Scale a scatter to a mean eigenvalue of 1, and add the ridge."""
    d = len(scatter)
    return scatter * (d / (np.trace(scatter) or 1)) + (_RIDGE + d / n) * np.eye(d)


def _inverse_root(matrix: Array) -> tuple[Array, Array]:
    """Return the inverse of the symmetric root, and that root."""
    values, vectors = spectrum(matrix)
    return (vectors * values**-0.5) @ vectors.T, (vectors * values**0.5) @ vectors.T


@dataclass(frozen=True)
class Space:
    """How points reach the maps: ``(x * units - means[side]) * scale``.

    Maps are stacked, and act from the right: the queries' first, then the documents' if
    they have their own.
    """

    sides: Sides
    units: Array
    means: Array
    scale: float

    def _embed(self, X: Array, side: int, L: Array | None) -> Embedded:
        def read(rows: slice) -> Array:
            # In float64, where an offset cancels, and alike for any stored type.
            points = X[rows] * (self.units * self.scale)
            points -= self.means[side] * self.scale
            return points.astype(np.float32)

        return Embedded(read, len(X), L)

    def _embed_batch(
        self, maps: Array | None, loaded: Loaded
    ) -> tuple[list[Embedded], Array, Array]:
        """Return what each map embeds, and the rows of the two sides."""
        queries, documents = loaded.sides
        if maps is None or self.sides == "shared":
            both = self._embed(loaded.points, 0, None if maps is None else maps[0])
            return [both], both.U[queries], both.U[documents]
        first = self._embed(loaded.points[queries], 0, maps[0])
        second = self._embed(
            loaded.points[documents], 1, maps[1] if len(maps) > 1 else None
        )
        return [first, second][: len(maps)], first.U, second.U

    def log_ranks(self, maps: Array | None, exam: Loaded) -> Array:
        """Return how far down a match of each query is, under the maps if any."""
        _, U, V = self._embed_batch(maps, exam)
        return log_ranks(U, V, exam.batch)

    def loss(
        self, maps: Array, loaded: Loaded, temperature: float | Literal["auto"]
    ) -> tuple[float, Array, float]:
        """Return the mean loss of a batch, its gradient, and the temperature."""
        (embedded, U, V), batch = self._embed_batch(maps, loaded), loaded.batch
        if temperature == "auto":
            cooling = _QUERY_COOLING if self.sides == "query" else 1
            temperature = cooling * auto_temperature(U, V, batch)
        loss, by_U, by_V = infonce(U, V, batch, temperature)
        slopes = [by_U, by_V]
        if self.sides == "shared":
            same = batch.documents is batch.queries
            slopes = [by_U + by_V if same else np.concatenate(slopes)]
        gradient = np.stack(
            [e.pull_back(G) for e, G in zip(embedded, slopes, strict=False)]
        )
        weight = float(batch.weights[batch.similar].sum()) or 1.0
        return loss / weight, gradient / weight, temperature


@dataclass(frozen=True)
class AdapterDescent:
    """The start that some moments give, and steps that are shaped by those."""

    space: Space
    start: Array
    inverse_start: Array
    left: Array
    right: Array | None
    size: float

    @classmethod
    def of(cls, moments: MatchMoments, sides: Sides, units: Array) -> AdapterDescent:
        """Derive the space, the start and the preconditioners."""
        queries, documents, n = (
            moments.queries,
            moments.documents,
            moments.queries.count,
        )
        both, right = queries + documents, None
        if sides == "shared":
            means, scatters = [both.mean] * 2, [both.scatter]
        elif sides == "separate":
            means, scatters = (
                [queries.mean, documents.mean],
                [queries.scatter, documents.scatter],
            )
        else:
            # The documents cannot be centred, and the queries do best to follow them.
            means = [np.zeros(len(units))] * 2
            scatters = [queries.scatter + n * np.outer(queries.mean, queries.mean)]
            right, inverse_right = _inverse_root(_ridged(documents.scatter, n))
        start, inverse_start = _inverse_root(_ridged(moments.differences, n))
        curvatures = np.array([_ridged(scatter, n) for scatter in scatters])
        pulled = (
            curvatures[0] @ start
            if right is None
            else curvatures[0] @ start @ inverse_right
        )
        # Few pairs span few directions, which must not get the whole length of a step.
        size = np.sqrt(np.vdot(start, pulled) * len(scatters) * min(1, n / len(units)))
        space = Space(
            sides, units, np.array(means), (np.trace(scatters[0]) / n or 1) ** -0.5
        )
        left = np.linalg.inv(curvatures).astype(np.float32)
        return cls(
            space,
            start,
            inverse_start,
            left,
            None if right is None else right.astype(np.float32),
            size,
        )

    def maps(self, correction: Array | None = None) -> Array:
        """Return the maps that a correction stands for; None leaves the start."""
        maps = self.start if correction is None else self.start @ correction
        return np.broadcast_to(maps, self.left.shape).astype(np.float32)

    def correction(self, maps: Array) -> Array:
        """Return the correction that the maps stand for."""
        return self.inverse_start @ maps

    def advance(
        self,
        state: Momentum,
        batches: Iterable[Loaded],
        temperature: float | Literal["auto"],
        n_earlier: int = 0,
    ) -> tuple[Momentum, float]:
        """Step on each batch, after `n_earlier` steps, and give their mean loss."""
        losses = []
        for loaded in batches:
            # The first batch settles an automatic temperature for the others.
            loss, gradient, temperature = self.space.loss(state.x, loaded, temperature)
            shaped = (
                self.left @ gradient
                if self.right is None
                else self.left @ gradient @ self.right
            )
            rate = _FIRST_RATE / np.sqrt(1 + (n_earlier + state.count) / _RATE_STEPS)
            state = state.step(gradient, shaped, rate * self.size)
            losses.append(loss)
        return state, float(np.mean(losses))
