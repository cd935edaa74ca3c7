"""Validated tuples, and the differences of points that most learners work on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array, pick
from .blocks import Blocks
from .rows import Rows

#: For each size of tuple, the places of its near pair, then of its far pair.
SIDES = {2: [(0, 1)], 3: [(0, 1), (0, 2)], 4: [(0, 1), (2, 3)]}

#: The most tuples that set up a stochastic fit, or that are held out to watch it.
STREAM_SAMPLE_SIZE = 10_000
#: Fewer held-out tuples than this say nothing about the loss.
_LEAST_HELD_OUT = 20


def _on_differences(func: Callable, places: tuple, *aligned: Array) -> Any:
    return func(*(places[i] - places[j] for i, j in SIDES[len(places)]), *aligned)


@dataclass(frozen=True)
class Tuples:
    """Tuples with positive weights and, for pairs, whether each is similar.

    The `groups` are the user's, for a learner that holds some of them out.
    """

    rows: Rows
    weights: Array
    similar: Array | None = None
    groups: Array | None = None

    @classmethod
    def unweighted(cls, rows: Rows, similar: Array | None = None) -> Tuples:
        """Give each tuple a weight of 1."""
        return cls(rows, np.ones(len(rows)), similar)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_features(self) -> int:
        """The length of a point."""
        return self.rows.n_features

    @property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    def select(self, which: Array | slice) -> Tuples:
        """Pick tuples by position."""
        similar, groups = pick(self.similar, which), pick(self.groups, which)
        return Tuples(self.rows.select(which), self.weights[which], similar, groups)

    def sample(self, rng: Generator, n: int) -> Tuples:
        """Draw `n` tuples without replacement, or take all if there are no more."""
        if len(self) <= n:
            return self
        return self.select(np.sort(rng.choice(len(self), n, replace=False)))

    def split(self, rng: Generator, share: float = 0.1) -> tuple[Tuples, Tuples]:
        """Return a training and a held-out part; too few tuples serve as both."""
        n_held = min(int(share * len(self)), STREAM_SAMPLE_SIZE)
        if n_held < _LEAST_HELD_OUT:
            return self, self
        order = rng.permutation(len(self))
        return self.select(order[n_held:]), self.select(order[:n_held])

    def with_total(self, total: float) -> Tuples:
        """Scale the weights to sum to `total`, so that a sample stands for a whole."""
        return replace(self, weights=self.weights * (total / self.total))

    def map_differences(self, func: Callable[..., Any]) -> Blocks:
        """Lazily call `func` on each block of differences.

        It gets ``(v, similar, weights)`` for pairs, else ``(near, far, weights)``.
        """
        labels = [] if self.similar is None else [self.similar]
        return self.rows.map(partial(_on_differences, func), *labels, self.weights)


@dataclass(frozen=True)
class TupleStream:
    """Tuples that are drawn batch by batch, and whose weights sum to `total`.

    `sample` serves to set a fit up and `held_out` to watch it; each stands for all.
    """

    draw: Callable[[int], Tuples]
    total: float
    held_out: Tuples
    sample: Tuples

    @classmethod
    def of(
        cls, draw: Callable[[int], Tuples], total: float, held_out: Tuples
    ) -> TupleStream:
        """Stream what `draw` gives, and take the sample from it."""
        sample = draw(STREAM_SAMPLE_SIZE).with_total(total)
        return cls(draw, total, held_out.with_total(total), sample)
