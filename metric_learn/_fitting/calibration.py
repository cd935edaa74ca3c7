"""Turn the scores of labelled pairs into a threshold and into probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from .._data.blocks import total
from .._data.rows import Rows
from .._data.tuples import Tuples
from .._numerics.arrays import Array
from .._numerics.geometry import Geometry
from .._search.scores import pair_scores
from .._solvers import lbfgs
from .._util.calibration import Calibration
from .._util.labels import require_both_signs
from .thresholds import best_threshold

#: The random pairs that stand in for a sign that is missing.
_STAND_INS = 1000
#: The scores of each sign that sum up a fit, and the pairs of each that a stream keeps:
#: enough to place a threshold to a per cent or two.
_QUANTILES, _KEPT = 50, 1000
#: Distances within this share of each other differ by rounding only.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Scored:
    """The scores of weighted pairs, and whether each pair is similar."""

    scores: Array
    similar: Array
    weights: Array

    @classmethod
    def of(cls, geometry: Geometry, pairs: Tuples) -> Scored:
        """Score the pairs."""
        scores = np.asarray(pair_scores(geometry, pairs.rows))
        return cls(scores, np.asarray(pairs.similar), pairs.weights)

    def __add__(self, other: Scored) -> Scored:
        return Scored(
            np.r_[self.scores, other.scores],
            np.r_[self.similar, other.similar],
            np.r_[self.weights, other.weights],
        )

    def threshold(self, calibration: Calibration) -> float:
        """Return the distance of the last pair to accept."""
        goal = calibration.strategy, calibration.min_rate, calibration.beta
        return best_threshold(-self.scores, self.similar, self.weights, *goal)

    def summary(self) -> Scored:
        """Return a few quantiles of each sign, which weigh as much as it does."""
        parts, ones = [], np.ones(_QUANTILES)
        for sign in np.unique(self.similar):
            chosen = np.flatnonzero(self.similar == sign)
            order = chosen[np.argsort(self.scores[chosen])]
            cumulative = np.cumsum(self.weights[order])
            share = cumulative[-1] / _QUANTILES
            places = cumulative.searchsorted((np.arange(_QUANTILES) + 0.5) * share)
            parts.append(Scored(self.scores[order[places]], ones == sign, ones * share))
        return total(parts)


@dataclass(frozen=True)
class Reservoir:
    """A weighted sample of one sign's pairs, by priority.

    See Duffield et al., Priority Sampling for Estimation of Arbitrary Subset Sums.
    """

    points: Array
    weights: Array
    priorities: Array

    @classmethod
    def of(cls, pairs: Tuples, rng: Generator) -> Reservoir:
        """Sample the pairs. Only those that are kept are read."""
        priorities = pairs.weights / (1 - rng.random(len(pairs)))
        kept = np.argsort(-priorities)[: _KEPT + 1]
        points = np.stack(pairs.rows.select(kept).read(), axis=1)
        return cls(points, pairs.weights[kept], priorities[kept])

    def __add__(self, other: Reservoir) -> Reservoir:
        priorities = np.r_[self.priorities, other.priorities]
        kept = np.argsort(-priorities)[: _KEPT + 1]
        points = np.r_[self.points, other.points]
        weights = np.r_[self.weights, other.weights]
        return Reservoir(points[kept], weights[kept], priorities[kept])

    def pairs(self, similar: bool) -> Tuples:
        """Return the sample, weighed so that it stands for all the pairs."""
        # The best of those left out tells how many each that is kept stands for.
        floor = self.priorities[_KEPT:].sum()
        weights = np.maximum(self.weights[:_KEPT], floor)
        return Tuples(
            Rows(self.points[:_KEPT]), weights, np.full(len(weights), similar)
        )


@dataclass(frozen=True)
class PairHistory:
    """What earlier pairs say about the threshold, once the metric has moved on.

    `fit` keeps no points, so its pairs count with the scores that they had then.
    """

    fitted: Scored | None = None
    similar: Reservoir | None = None
    dissimilar: Reservoir | None = None
    n_batches: int = 0

    def scored(self, geometry: Geometry) -> list[Scored]:
        """Score the pairs that were kept."""
        kept = {True: self.similar, False: self.dissimilar}
        found = [Scored.of(geometry, r.pairs(sign)) for sign, r in kept.items() if r]
        return found if self.fitted is None else [*found, self.fitted]

    def after(self, batch: Tuples) -> PairHistory:
        """Add a batch."""
        rng, kept = np.random.default_rng(self.n_batches), []
        for sign, reservoir in ((True, self.similar), (False, self.dissimilar)):
            chosen = np.flatnonzero(batch.similar == sign)
            if len(chosen):
                new = Reservoir.of(batch.select(chosen), rng)
                reservoir = reservoir + new if reservoir else new
            kept.append(reservoir)
        return PairHistory(self.fitted, kept[0], kept[1], self.n_batches + 1)


def fit_sigmoid(scores: Array, similar: Array, weights: Array) -> Array:
    """Return the slope and intercept of Platt's sigmoid, which never decreases."""
    positives, negatives = weights @ similar, weights @ ~similar
    # Platt's softened targets keep the slope finite on separable pairs.
    targets = np.where(similar, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = weights / weights.sum()
    mean = weights @ scores
    spread = np.sqrt(weights @ (scores - mean) ** 2)
    z = (scores - mean) / (spread or 1.0)
    prior = np.log(weights @ targets / (weights @ (1 - targets)))
    if not np.ptp(scores) > 0 or weights @ (z * targets) < 1e-12:
        return np.array([0.0, prior])

    def log_loss(line: Array) -> tuple[float, Array]:
        logits = line[0] * z + line[1]
        residuals = weights * (expit(logits) - targets)
        loss = weights @ (np.logaddexp(0, logits) - targets * logits)
        return loss, np.array([residuals @ z, residuals.sum()])

    start = np.array([1.0, prior])
    slope, intercept = lbfgs(log_loss, start, max_iter=100, tol=1e-6).solution
    return np.array([slope / spread, intercept - slope * mean / spread])


def _stand_ins(geometry: Geometry, pairs: Tuples, known: Scored) -> Scored:
    """Score random pairs of the same points, as the sign that `known` lacks."""
    rng = np.random.default_rng(0)
    points = pairs.sample(rng, _STAND_INS).rows.points()
    n = len(points) // 2
    i = np.resize(np.arange(n), _STAND_INS)
    j = (i + rng.integers(1, max(n, 2), _STAND_INS)) % n
    index = np.column_stack([2 * i, 2 * j + 1])
    scores = pair_scores(geometry, Rows(points.read(), index))
    weights = np.full(_STAND_INS, known.weights.sum() / _STAND_INS)
    return Scored(scores, np.full(_STAND_INS, not known.similar[0]), weights)


def _calibrate_one_sign(
    known: Scored, stand_ins: Scored, calibration: Calibration
) -> tuple[float, Array]:
    """No real odds are known, so make the probability one half at the threshold."""
    scored = known + stand_ins
    slope = fit_sigmoid(scored.scores, scored.similar, scored.weights)[0]
    # Stand-ins that are no different from the pairs have nothing to say.
    threshold = (scored if slope else known).threshold(calibration)
    slope = slope or 1 / (scored.scores.std() or abs(threshold) or 1)
    # No pair may lie right on it, or rounding would decide where the two agree.
    margin = _ROUNDING * np.abs(scored.scores).max()
    threshold += margin if (scored.scores >= -threshold).any() else -margin
    return threshold, np.array([slope, slope * threshold])


def calibrate(
    geometry: Geometry, pairs: Tuples, known: Scored, calibration: Calibration
) -> tuple[float, Array]:
    """Return the threshold and the sigmoid, from scores that include the `pairs`'."""
    if calibration.bounds_a_rate:
        require_both_signs(known.similar, f"strategy={calibration.strategy!r}")
    if known.similar.all() or not known.similar.any():
        return _calibrate_one_sign(
            known, _stand_ins(geometry, pairs, known), calibration
        )
    return known.threshold(calibration), fit_sigmoid(
        known.scores, known.similar, known.weights
    )
