"""Weigh the comparisons, by a logistic regression that also ranks."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from .._numerics.arrays import Array, Matrix, scatter
from .._solvers import Report, Result, lbfgs

#: The prior: the plain cosines share this weight, and all else has none. So few labels
#: leave the ranking that of the cosines.
_COSINE_WEIGHT = 15.0
#: Its standard deviations, for a cosine, another comparison, all of a pair's words
#: together, and the intercept.
_COSINE_SPREAD, _FEATURE_SPREAD, _WORDS_SPREAD, _INTERCEPT_SPREAD = 5.0, 1.5, 2.0, 10.0
#: With this many matches, those of all but the cosines are halved. Mined negatives are
#: many, but say less than their number suggests.
_FEW_MATCHES = 50
#: Among mined negatives, the weight of the logistic loss beside that of the ranking.
_LOGISTIC_WEIGHT = 0.3
#: Roughly that of the loss at a pair. It only shapes the solver's steps.
_CURVATURE = 0.05


@dataclass(frozen=True)
class Examples:
    """Pairs with their comparisons, their words, their labels and their weights.

    Those of one of the `contests` compete: one is a match, and the others were mined
    for it. The number -1 stands for none.
    """

    features: Array
    words: Matrix
    similar: Array
    weights: Array
    contests: Array

    def __getitem__(self, rows: Array) -> Examples:
        columns = self.features, self.words, self.similar, self.weights, self.contests
        return Examples(*(values[rows] for values in columns))

    def scores(self, weights: Array) -> Array:
        """Return the score of each pair."""
        n = self.features.shape[1]
        return self.features @ weights[:n] + self.words @ weights[n:]


def pair_loss(
    examples: Examples, scores: Array, intercept: float
) -> tuple[float, Array, float]:
    """Return the loss, and its gradient by the scores and by the intercept."""
    similar, contested = examples.similar, np.flatnonzero(examples.contests >= 0)
    weights = examples.weights * (_LOGISTIC_WEIGHT if len(contested) else 1)
    logits = scores + intercept
    loss = weights @ np.logaddexp(0, np.where(similar, -logits, logits))
    slopes = weights * (expit(logits) - similar)
    by_intercept = slopes.sum()
    if len(contested):
        # Each match against the sum of its query's negatives.
        numbers = examples.contests[contested]
        own = scores[contested]
        wins = similar[contested]
        powers = np.exp(np.maximum(own - own.max(), -500)) * ~wins
        sums = np.bincount(numbers, powers) + np.finfo(float).tiny
        odds = (np.log(sums) + own.max())[numbers] - own
        pulls = wins * examples.weights[contested] * expit(odds)
        loss += (wins * examples.weights[contested]) @ np.logaddexp(0, odds)
        slopes[contested] += (
            np.bincount(numbers, pulls)[numbers] * (powers / sums[numbers]) - pulls
        )
    return float(loss), slopes, float(by_intercept)


def fit_weights(
    examples: Examples,
    are_cosines: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[Array]:
    """Return the most probable weights of comparisons and words, and an intercept."""
    n_words, means = examples.words.shape[1], examples.features.mean(axis=0)
    prior = np.r_[
        _COSINE_WEIGHT * are_cosines / max(are_cosines.sum(), 1), np.zeros(n_words + 1)
    ]
    n_matches = examples.weights @ examples.similar
    trust = n_matches / (n_matches + _FEW_MATCHES)
    spreads = np.where(are_cosines, _COSINE_SPREAD, trust * _FEATURE_SPREAD)
    # Comparisons are much alike, so the solver works on uncorrelated mixtures of them.
    centred = examples.features - means
    curvature = _CURVATURE * scatter(centred, examples.weights) + np.diag(spreads**-2.0)
    mixtures, n = np.linalg.inv(np.linalg.cholesky(curvature)).T, len(means)
    word_spread = (
        trust * _WORDS_SPREAD / np.sqrt(max(examples.words.nnz / len(centred), 4))
    )
    spreads = np.r_[spreads, np.full(n_words, word_spread), _INTERCEPT_SPREAD]
    counts = np.r_[examples.words.T @ examples.weights, examples.weights.sum()]
    steps = (_CURVATURE * counts + spreads[n:] ** -2.0) ** -0.5
    problem = replace(examples, features=centred)

    def unmixed(theta: Array) -> Array:
        return prior + np.r_[mixtures @ theta[:n], steps * theta[n:]]

    def objective(theta: Array) -> tuple[float, Array]:
        weights = unmixed(theta)
        loss, slopes, last = pair_loss(
            problem, problem.scores(weights[:-1]), weights[-1]
        )
        excess = (weights - prior) / spreads
        gradient = (
            np.r_[slopes @ centred, examples.words.T @ slopes, last] + excess / spreads
        )
        by_theta = np.r_[gradient[:n] @ mixtures, steps * gradient[n:]]
        return loss + excess @ excess / 2, by_theta

    result = lbfgs(
        objective, np.zeros(len(prior)), max_iter=max_iter, tol=tol, report=report
    )
    weights = unmixed(result.solution)
    weights[-1] -= means @ weights[:n]
    return result.with_solution(weights)
