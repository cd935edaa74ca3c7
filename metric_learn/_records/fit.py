"""Learn the score from pairs of records, and judge it on pairs that it has not seen."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy import sparse

from .._fitting.calibration import Scored
from .._fitting.holdout import deal_folds, held_together
from .._fitting.solver import Solver
from .._numerics.arrays import (
    Array,
    Matrix,
    as_float,
    pick,
    row_dots,
    slices,
    squared_norms,
)
from .._numerics.graphs import components
from .._numerics.threads import parallel_map
from .._solvers import Result, ignore
from .candidates import RecordIndex, distinct_pairs
from .comparisons import RecordScore, pair_features
from .encoder import Encoder, mapped
from .fields import Fields
from .table import Table, n_records, take
from .weights import Examples, fit_weights

#: Fits a map to matching vectors, with their groups, and returns it with its mean.
FitMap = Callable[[Array, Array | None], tuple[Array, Array]]

#: The negatives that are mined for a query in each space, and drawn at random.
_MINED, _RANDOM = 20, 2
#: They come from at most this many of the records that are in no pair.
_MOST_UNPAIRED = 20_000
#: The matches on which the part of each column is measured.
_WEIGHED = 300


@dataclass(frozen=True)
class Labels:
    """Pairs of row numbers with labels and weights, and perhaps the user's groups."""

    pairs: Array
    similar: Array
    weights: Array
    groups: Array | None = None


@dataclass(frozen=True)
class Training:
    """The `score`, and how the `pairs` that it was trained on score when held out."""

    score: RecordScore
    pairs: Array
    held_out: Scored


def _documents(labels: Labels, n: int, rng: Generator) -> Array:
    """Return the rows that can be on the right of a pair.

    Where two tables were concatenated, those are the rows of one end.
    """
    first, second = labels.pairs.T
    rows = np.arange(n)
    if first.max() < second.min() < n - _MINED:
        rows = rows[second.min() :]
    elif first.min() > second.max() > _MINED:
        rows = rows[: second.max() + 1]
    elif not np.isin(first, second).any():
        rows = np.setdiff1d(rows, first)
    return np.union1d(second, rng.permutation(rows)[:_MOST_UNPAIRED])


def _with_negatives(labels: Labels, found: Array, n: int) -> Labels:
    """Add those pairs that are neither labelled nor joined by a chain of matches."""
    entity = components(labels.pairs[labels.similar], n)
    known = np.r_[labels.pairs @ [n, 1], labels.pairs @ [1, n]]
    found = found[np.not_equal(*entity[found.T]) & ~np.isin(found @ [n, 1], known)]
    # A negative takes the weight and the group of a labelled pair of its query.
    sources = np.zeros(n, np.intp)
    sources[labels.pairs[:, 0]] = np.arange(len(labels.pairs))
    rows = np.r_[np.arange(len(labels.pairs)), sources[found[:, 0]]]
    similar = np.r_[labels.similar, np.zeros(len(found), bool)]
    pairs = np.vstack([labels.pairs, found])
    return Labels(pairs, similar, labels.weights[rows], pick(labels.groups, rows))


def _query_folds(labels: Labels, n: int, n_folds: int, rng: Generator) -> Array:
    """Give each row the fold of its pairs as a query; an entity stays in one."""
    queries, first = np.unique(labels.pairs[:, 0], return_index=True)
    entity = components(labels.pairs[labels.similar], n)[queries]
    together = held_together(entity, pick(labels.groups, first))
    is_matched = np.isin(queries, labels.pairs[labels.similar, 0]).astype(int)
    folds = np.zeros(n, np.intp)
    folds[queries] = deal_folds(together, is_matched, len(queries) / n_folds, rng)
    return folds


def _fit_maps(
    columns: list[Array], labels: Labels, chosen: Array, fit_map: FitMap
) -> list[tuple[Array, Array]]:
    maps = []
    for V in columns:
        has_both = np.all(squared_norms(V)[labels.pairs] > 0, axis=1)
        rows = np.flatnonzero(chosen & labels.similar & has_both)
        maps.append(fit_map(V[labels.pairs[rows]], pick(labels.groups, rows)))
    return maps


def _examples(encoder: Encoder, X: Matrix, labels: Labels) -> tuple[Examples, Array]:
    def compare(part: slice) -> tuple[Array, Matrix, Array]:
        return pair_features(
            encoder, *(as_float(X[side]) for side in labels.pairs[part].T)
        )

    parts = parallel_map(compare, slices(len(labels.pairs), 4096))
    features, words, are_cosines = zip(*parts, strict=True)
    words = sparse.csr_array(sparse.vstack(words, format="csr"))
    contests = np.full(len(labels.pairs), -1)
    examples = Examples(
        np.vstack(features), words, labels.similar, labels.weights, contests
    )
    return examples, are_cosines[0]


def fit_records(
    table: Table,
    fields: Fields,
    given: Labels,
    n_folds: int,
    fit_map: FitMap,
    solver: Solver,
) -> Result[Training]:
    """Learn the score. Without known mismatches, near records stand in for them."""
    rng, is_mining = solver.rng(), bool(given.similar.all())
    documents = _documents(given, n_records(table), rng)
    encoder = Encoder.of(fields, table, np.unique(given.pairs))
    used = np.union1d(documents, given.pairs)
    table, documents, n = take(table, used), used.searchsorted(documents), len(used)
    given = replace(given, pairs=used.searchsorted(given.pairs))
    folds = _query_folds(given, n, n_folds, solver.rng())
    columns = encoder.vectors(table)
    encoder = replace(encoder, maps=_fit_maps(columns, given, given.similar, fit_map))
    X, queries = encoder.encode(table), np.unique(given.pairs[:, 0])

    drawn = np.column_stack(
        [queries.repeat(_RANDOM), rng.choice(documents, _RANDOM * len(queries))]
    )
    if is_mining:
        i, j = RecordIndex(encoder, X[documents]).candidates(X[queries], _MINED + 1).T
        drawn = np.vstack([drawn, np.column_stack([queries[i], documents[j]])])
    labels = _with_negatives(given, distinct_pairs(drawn), n)
    if labels.similar.all():
        raise ValueError(
            "Every record matches every other, so there is nothing to tell apart. Give "
            "the preprocessor some more records."
        )
    examples, are_cosines = _examples(encoder, X, labels)
    if is_mining:
        examples = replace(examples, contests=labels.pairs[:, 0])

    pair_folds = folds[labels.pairs[:, 0]]
    for fold in np.unique(pair_folds) if columns else ():
        # A map flatters its own pairs, so the weights get the cosines of other maps.
        maps = _fit_maps(columns, given, folds[given.pairs[:, 0]] != fold, fit_map)
        held = np.flatnonzero(pair_folds == fold)
        for number, (V, (L, mean)) in enumerate(zip(columns, maps, strict=True)):
            Z = mapped(V, L, mean)
            place = 1 - 2 * (len(columns) - number)
            examples.features[held, place] = row_dots(*Z[labels.pairs[held].T])

    result = solver.run(fit_weights, examples, are_cosines, tol=solver.tol)
    weights = result.solution
    refit = partial(
        fit_weights, max_iter=solver.max_iter, tol=solver.tol, report=ignore
    )
    scores = examples.scores(weights[:-1])
    floor = float(np.quantile(scores[~labels.similar], 0.01))
    for fold in np.unique(pair_folds):
        train = np.flatnonzero(pair_folds != fold)
        held = np.flatnonzero(pair_folds == fold)
        if len(np.unique(labels.similar[train])) == 2:
            found = refit(examples[train], are_cosines).solution
            scores[held] = examples[held].scores(found[:-1]) + found[-1] - weights[-1]
    held_out = Scored(scores, labels.similar, labels.weights)
    score = RecordScore(encoder, weights[:-1], floor)
    return result.with_solution(Training(score, labels.pairs, held_out))


def field_weights(
    score: RecordScore, table: Table, matches: Array
) -> dict[Hashable, float]:
    """Return each column's share in what matches lose if it is another record's."""
    rng = np.random.default_rng(0)
    first, second = rng.permutation(matches)[:_WEIGHED].T
    others = take(
        table,
        rng.permutation(second)
        if len(second) > 1
        else rng.integers(n_records(table), size=1),
    )
    queries = as_float(score.encoder.encode(take(table, first)))
    documents = take(table, second)

    def mean_score(changes: Table) -> float:
        changed = as_float(score.encoder.encode(documents | changes))
        return float(score.pair_scores((queries, changed)).mean())

    whole = mean_score({})
    losses = {
        name: max(whole - mean_score({name: others[name]}), 0.0) if kind else 0.0
        for name, kind in score.encoder.fields.items()
    }
    return {name: loss / (sum(losses.values()) or 1) for name, loss in losses.items()}
