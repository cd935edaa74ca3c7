"""Decide which candidates match, given what else each record could match."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.special import expit

from .._fitting.calibration import Scored, fit_sigmoid
from .._numerics.arrays import Array, Matrix, slices
from .._solvers import lbfgs
from .._solvers.progress import progress
from .._util.messages import warn
from .candidates import RecordIndex, score_candidates
from .comparisons import RecordScore

#: A record's candidates, and how many it gets if most of those match.
DEPTH, _DEEPER = 10, 100
#: The records between two updates of the progress bar.
_BLOCK = 2048
#: The log odds of a pair that was no candidate; none counts for less.
_UNLIKELY = -5.0
#: From matches alone, the records without a match are taken to be this many for each.
_UNMATCHED = 0.3


def _shortfalls(pairs: Array, logits: Array) -> Array:
    """Return how far each pair trails the best pair of either of its records."""
    found = []
    for records in pairs.T:
        best = np.full(records.max(initial=0) + 1, -np.inf)
        np.maximum.at(best, records, logits)
        found.append(best[records] - logits)
    return np.column_stack(found)


def context_logits(context: Array, pairs: Array, scores: Array) -> Array:
    """Return the log odds of pairs, given their scores and their competitors'."""
    return context[0] + context[1] * scores - _shortfalls(pairs, scores) @ context[2:]


def fit_context(pairs: Array, scored: Scored, *, all_matched: bool) -> Array:
    """Return the weights of `context_logits`, which few pairs leave near no change."""
    scores, similar, weights = scored.scores, scored.similar, scored.weights
    slope, intercept = fit_sigmoid(scores, similar, weights)
    logits = slope * scores + intercept

    def features_of(rows: Array) -> Array:
        shortfalls = _shortfalls(pairs[rows], logits[rows])
        return np.c_[np.ones(len(shortfalls)), logits[rows], -shortfalls]

    features, prior = features_of(np.arange(len(pairs))), np.array([0.0, 1, 0, 0])
    if all_matched:
        # Or it would learn that a record's best candidate always matches.
        others = np.flatnonzero(~similar)
        features = np.vstack([features, features_of(others)])
        similar = np.r_[similar, similar[others]]
        weights = np.r_[weights, _UNMATCHED * weights[others]]

    def objective(context: Array) -> tuple[float, Array]:
        found, excess = features @ context, context - prior
        loss = weights @ np.logaddexp(0, np.where(similar, -found, found))
        slopes = weights * (expit(found) - similar)
        return loss + excess @ excess, slopes @ features + 2 * excess

    context = lbfgs(objective, prior, max_iter=200, tol=1e-8).solution
    factors = np.maximum(context[1:], [0.1, 0, 0])
    return np.r_[context[0] + factors[0] * intercept, slope * factors]


def scored_candidates(
    score: RecordScore, X: Matrix, others: Matrix, threshold: float, verbose: bool
) -> tuple[Array, Array]:
    """Return pairs of a row of `X` and a row of the `others`, and their scores."""
    index = RecordIndex(score.encoder, others, score.view_weights())

    def search(rows: Array, depth: int) -> tuple[Array, Array, Array]:
        """Also return the rows that may have more matches than were found."""
        pairs = index.candidates(X[rows], depth)
        pairs[:, 0] = rows[pairs[:, 0]]
        scores = score_candidates(score, X, others, pairs)
        accepted, counts = np.unique(pairs[scores >= threshold, 0], return_counts=True)
        return pairs, scores, accepted[counts > 0.8 * depth]

    found, n_crowded = [], 0
    for part in progress(slices(X.shape[0], _BLOCK), "RecordSimilarity", verbose):
        pairs, scores, crowded = search(np.arange(part.start, part.stop), DEPTH)
        kept = ~np.isin(pairs[:, 0], crowded)
        found.append((pairs[kept], scores[kept]))
        if len(crowded):
            pairs, scores, crowded = search(crowded, _DEEPER)
            found.append((pairs, scores))
            n_crowded += len(crowded)
    if n_crowded:
        warn(
            f"{n_crowded} record(s) match about {_DEEPER} others or more, which is the "
            "most that are sought for each. Drop the repeated records first."
        )
    all_pairs, all_scores = zip(*found, strict=True)
    return np.vstack(all_pairs), np.concatenate(all_scores)


def best_assignment(pairs: Array, gains: Array) -> Array:
    """Return the places of the pairs of most total gain that share no record."""
    places = np.flatnonzero(gains > 0)
    if not len(places):
        return places
    i, j = (np.unique(side, return_inverse=True)[1] for side in pairs[places].T)
    n, m = i.max() + 1, j.max() + 1
    # Each row has a column of its own, at no gain, in which it stays unmatched.
    ends = (
        np.r_[i, np.arange(n)].astype(np.int32),
        np.r_[j, m + np.arange(n)].astype(np.int32),
    )
    graph = sparse.csr_array((1 + np.r_[gains[places], np.zeros(n)], ends), (n, m + n))
    partners = min_weight_full_bipartite_matching(graph, maximize=True)[1]
    return places[partners[i] == j]


def entities(pairs: Array, margins: Array, n: int) -> Array:
    """Join records, surest pair first, while two entities match on average.

    So one wrong pair cannot join entities whose other records disagree.
    """
    margins = np.clip(margins, _UNLIKELY, -_UNLIKELY)
    links: dict[int, dict[int, float]] = defaultdict(dict)
    is_linked = np.isin(pairs, pairs[margins >= 0]).all(axis=1) & (margins > _UNLIKELY)
    for (a, b), margin in zip(
        pairs[is_linked].tolist(), margins[is_linked], strict=True
    ):
        links[a][b] = links[b][a] = margin - _UNLIKELY
    sets = DisjointSet(range(n))
    sizes = np.ones(n, int)
    for first, second in pairs[
        np.argsort(-margins, kind="stable")[: np.sum(margins >= 0)]
    ].tolist():
        a, b = sets[first], sets[second]
        # Of large entities, only so many pairs can have been candidates.
        n_pairs = min(sizes[a] * sizes[b], min(sizes[a], sizes[b]) * _DEEPER // 2)
        if a == b or links[a][b] < -_UNLIKELY * n_pairs:
            continue
        sets.merge(a, b)
        kept, gone = (a, b) if sets[a] == a else (b, a)
        sizes[kept] += sizes[gone]
        for other, support in links.pop(gone).items():
            del links[other][gone]
            if other != kept:
                links[kept][other] = links[other][kept] = (
                    links[kept].get(other, 0) + support
                )
    return np.array([sets[record] for record in range(n)])
