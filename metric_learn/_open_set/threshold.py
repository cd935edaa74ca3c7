"""Estimate the scores that new examples of the enrolled classes will get.

Some kinds of class score differently, and the threshold must suit each: those that
the metric was trained on, and other classes of many examples, of few, and of one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array
from .embedding import Embedded, Kind, paired_scores, score_table
from .prototypes import Prototypes

#: The scores that are kept of each kind: enough to place a rate of 1 % to a third.
MOST_SCORES = 1000
#: Fewer scores than this are filled up with one-shot scores, which err on the low side.
_FEWEST_SCORES = 40
#: From this many examples on, more hardly move a class's mean.
_MANY_EXAMPLES = 10


@dataclass(frozen=True)
class Probes:
    """A random sample of the enrolled examples that the metric never saw.

    Each has its class's slot, and the slot and the score of the best other class. Those
    of the lowest `priorities` are kept.
    """

    points: Embedded
    slots: Array
    priorities: Array
    other_slots: Array
    other_scores: Array

    def __getitem__(self, rows: Array) -> Probes:
        return Probes(*(values[rows] for values in vars(self).values()))


def _refreshed(probes: Probes, prototypes: Prototypes, changed: Array) -> Probes:
    """Find the best other classes again, after the means in some slots have changed."""
    slots, scores = probes.other_slots.copy(), probes.other_scores.copy()
    queries, present = probes.points.queries, changed[prototypes.counts[changed] > 0]
    is_stale = np.isin(slots, changed) | (slots < 0) | (len(present) > MOST_SCORES)
    if len(present) and not is_stale.all():
        table = score_table(prototypes.kind, queries, prototypes.means(present))
        table[probes.slots[:, None] == present] = -np.inf
        slots = np.where(
            table.max(axis=1) > scores, present[table.argmax(axis=1)], slots
        )
        scores = np.maximum(scores, table.max(axis=1))
    found = prototypes.best(queries[is_stale], probes.slots[is_stale])
    scores[is_stale], slots[is_stale] = found
    return replace(probes, other_slots=slots, other_scores=scores)


def _left_out_scores(
    kind: Kind, points: Embedded, means: Array, counts: Array
) -> Array:
    """Score examples against their class's mean as if they were no part of it.

    The mean of the others is noisier than that of all, which is made up for.
    """
    n = np.maximum(counts, 2)
    others = (n[:, None] * means - points.examples) / (n[:, None] - 1)
    scores = paired_scores(kind, points.queries, others)
    if kind == "cosine":
        lengths = np.linalg.norm(means, axis=1)
        return scores * np.linalg.norm(others, axis=1) / np.where(lengths, lengths, 1)
    return scores * np.sqrt(1 - 1 / n**2) if kind == "distance" else scores


def one_shot_scores(kind: Kind, points: Embedded, codes: Array) -> Array:
    """Score some points against a single classmate each."""
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(len(codes)), codes))
    first = rng.permutation(np.flatnonzero(np.diff(codes[order]) == 0))[:MOST_SCORES]
    queries, examples = points.queries[order[first]], points.examples[order[first + 1]]
    is_copy = np.isclose(points.examples[order[first]], examples).all(axis=1)
    return paired_scores(kind, queries, examples)[~is_copy]


@dataclass(frozen=True)
class Evidence:
    """All that is known of how new examples score.

    `trained` holds the best scores of training rows under a metric that had not seen
    them, and `one_shot` those of examples against a single classmate.
    """

    trained: Array
    trained_slots: Array
    one_shot: Array
    probes: Probes | None = None

    @classmethod
    def empty(cls) -> Evidence:
        """Return it before any class is enrolled."""
        return cls(np.zeros(0), np.zeros(0, np.intp), np.zeros(0))

    def with_examples(
        self, points: Embedded, slots: Array, prototypes: Prototypes
    ) -> Evidence:
        """Add examples that the metric never saw, which the `prototypes` include."""
        n, old = len(slots), self.probes
        rng = np.random.default_rng(prototypes.counts.sum())
        priorities = rng.random(n) * prototypes.counts[slots]  # fair to small classes
        probes = Probes(points, slots, priorities, np.full(n, -1), np.full(n, -np.inf))
        probes = probes[np.argsort(priorities)[:MOST_SCORES]]
        if old is not None:
            columns = list(zip(vars(old).values(), vars(probes).values(), strict=True))
            probes = Probes(old.points + probes.points, *map(np.hstack, columns[1:]))
            probes = probes[np.argsort(probes.priorities)[:MOST_SCORES]]
        one_shot = np.r_[one_shot_scores(prototypes.kind, points, slots), self.one_shot]
        probes = _refreshed(probes, prototypes, np.unique(slots))
        return replace(self, one_shot=one_shot[:MOST_SCORES], probes=probes)

    def without(self, slots: Array, prototypes: Prototypes) -> Evidence:
        """Drop the examples of some classes, which the `prototypes` no longer have."""
        kept, probes = ~np.isin(self.trained_slots, slots), self.probes
        if probes is not None:
            probes = _refreshed(
                probes[~np.isin(probes.slots, slots)], prototypes, slots
            )
        return Evidence(
            self.trained[kept], self.trained_slots[kept], self.one_shot, probes
        )

    def _scores_by_kind(self, prototypes: Prototypes) -> list[Array]:
        probes, found = self.probes, [self.trained]
        if probes is None or not len(probes.slots):
            return found
        counts, means = prototypes.counts[probes.slots], prototypes.means(probes.slots)
        own = _left_out_scores(prototypes.kind, probes.points, means, counts)
        best = np.maximum(own, probes.other_scores)
        is_single, is_many = counts == 1, counts >= _MANY_EXAMPLES
        found += [best[is_many], best[~is_many & ~is_single]]
        if is_single.any():
            # A single example has no classmate to score against, so it borrows scores.
            # At worst, they are low just where those of the other classes are.
            ordered, n = np.sort(probes.other_scores[is_single]), len(self.one_shot)
            others = ordered[np.arange(n) * len(ordered) // max(n, 1)]
            found.append(np.maximum(np.sort(self.one_shot), others))
        return found

    def threshold(self, prototypes: Prototypes, rate: float) -> float | None:
        """Return the score that this share falls below at most, if anything tells."""
        kinds = [scores for scores in self._scores_by_kind(prototypes) if len(scores)]
        thresholds = []
        for scores in kinds or [self.one_shot]:
            filling = self.one_shot[: max(_FEWEST_SCORES - len(scores), 0)]
            ordered = np.r_[-np.inf, np.sort(np.r_[scores, filling])]
            # A new score is as likely to fall into any of the gaps between these.
            thresholds.append(float(ordered[int(rate * len(ordered))]))
        return min(thresholds) if kinds or len(self.one_shot) else None
