"""Hold out queries, and test on them whether a map beats the cosine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array
from .corpus import Corpus, Loaded
from .space import Space

#: Held-out queries: fewer give no verdict, so more folds are run; more only cost time.
_LEAST_HELD, _MOST_HELD, _MOST_FOLDS = 200, 1000, 10
#: The other documents that held-out queries are ranked against.
_NEGATIVES = 1024
#: The standard errors by which a map must beat the cosine to replace it.
_SIGNIFICANCE = 2


@dataclass(frozen=True)
class Verdict:
    """The count, sum and sum of squares of the gains in log rank over the cosine."""

    count: int = 0
    gain: float = 0.0
    square: float = 0.0

    @classmethod
    def of(cls, space: Space, maps: Array, held_out: Loaded) -> Verdict:
        """Rank a match of each held-out query, under the maps and the cosine."""
        ones = np.ones_like(space.units)
        cosine = Space(
            space.sides,
            ones,
            0 * space.means,
            space.scale * space.units.min(initial=1, where=space.units > 0),
        )
        gains = cosine.log_ranks(None, held_out) - space.log_ranks(maps, held_out)
        return cls(len(gains), float(gains.sum()), float(gains @ gains))

    def __add__(self, other: Verdict) -> Verdict:
        return Verdict(
            self.count + other.count, self.gain + other.gain, self.square + other.square
        )

    @property
    def is_better(self) -> bool:
        """Whether the gain is more than chance."""
        # The 1 keeps a few equal gains from passing for certainty.
        variance = self.square - self.gain**2 / max(self.count, 1) + 1
        return self.gain > _SIGNIFICANCE * variance**0.5


def validation_batch(corpus: Corpus, held: Any, others: Any, rng: Generator) -> Loaded:
    if len(held) > _MOST_HELD:
        held = held.select(rng.permutation(len(held)) < _MOST_HELD)
    return next(corpus.load([held.validation_set(others, _NEGATIVES, rng)]))


def validation_folds(
    corpus: Corpus, share: float | None, validation: Corpus | None, rng: Generator
) -> Iterator[tuple[Array, Loaded]]:
    """Yield masks of held-out queries with their batches, until there are enough."""
    matches, n = corpus.matches, len(corpus.matches)
    if validation is not None or share is None:
        judge = validation or corpus
        yield (
            np.zeros(n, bool),
            validation_batch(judge, judge.matches, judge.matches, rng),
        )
        return
    size = int(np.clip(share * n, 1, _MOST_HELD))
    folds, n_held = rng.permutation(n) // size, 0
    for fold in range(min(n // size, _MOST_FOLDS)):
        train = matches.select(folds != fold)
        if train.n_matched:
            held_out = validation_batch(
                corpus, matches.select(folds == fold), train, rng
            )
            if matched := len(
                np.unique(held_out.batch.pairs[held_out.batch.similar, 0])
            ):
                yield folds == fold, held_out
            if (n_held := n_held + matched) >= _LEAST_HELD:
                return
