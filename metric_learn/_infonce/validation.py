"""Hold out queries, in as many folds as it takes to judge a map."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from .._fitting.holdout import deal_folds, held_together
from .._numerics.arrays import Array, pick
from .corpus import Corpus, Loaded
from .ranks import matched_queries

#: Held-out queries: fewer give no verdict, so more folds are run; more only cost time.
_LEAST_HELD, _MOST_HELD, _MOST_FOLDS = 200, 1000, 4
#: Likewise for groups, of which a fold holds the second number, but at most a third.
_LEAST_GROUPS, _FOLD_GROUPS = 50, 100
#: A fold grows, within those limits, to have this many outside the largest class.
_LEAST_MINORITY = 50
#: The other documents that held-out queries are ranked against.
_NEGATIVES = 1024


def validation_batch(corpus: Corpus, held: Any, others: Any, rng: Generator) -> Loaded:
    """Load some of the `held` queries, with documents of the `others` to rank."""
    if len(held) > _MOST_HELD:
        held = held.sample(_MOST_HELD, rng)
    return next(corpus.load([held.validation_set(others, _NEGATIVES, rng)]))


def _fold_size(share: float, strata: Array, n_groups: int | None) -> float:
    n = len(strata)
    minority = n - np.bincount(strata).max()
    if minority:
        share = max(share, min(_LEAST_MINORITY / minority, 1 / 3))
    least = max(min(n, _LEAST_HELD) / _MOST_FOLDS, 1)
    size = float(np.clip(share * n, least, _MOST_HELD))
    if n_groups is None:
        return size
    # A fold of whole classes needs two of them, or it has nothing to tell apart.
    most = max(n / 3, min(2 * n / n_groups, n / 2))
    return max(size, min(_FOLD_GROUPS * n / n_groups, most))


def validation_folds(
    corpus: Corpus, share: float | None, validation: Corpus | None, rng: Generator
) -> Iterator[tuple[Array, Loaded]]:
    """Yield masks of held-out queries with their batches, until there are enough."""
    matches, n = corpus.matches, len(corpus.matches)
    if validation is not None or share is None:
        judge = validation or corpus
        held_out = validation_batch(judge, judge.matches, judge.matches, rng)
        yield np.zeros(n, bool), held_out
        return
    groups, strata = pick(corpus.groups, matches.queries), matches.strata
    together = held_together(matches.copies(), groups)
    n_groups = None if groups is None else together.max() + 1
    folds = deal_folds(together, strata, _fold_size(share, strata, n_groups), rng)
    judged, n_judged = np.zeros(n, bool), 0
    for fold in range(min(folds.max() + 1, _MOST_FOLDS)):
        held = folds == fold
        train = matches.select(~held)
        if not train.n_matched:
            continue
        held_out = validation_batch(corpus, matches.select(held), train, rng)
        n_matched = len(matched_queries(held_out.batch)[0])
        if n_matched:
            yield held, held_out
            judged, n_judged = judged | held, n_judged + n_matched
        if (
            n_judged >= _LEAST_HELD
            and len(np.unique(together[judged])) >= _LEAST_GROUPS
        ):
            return
