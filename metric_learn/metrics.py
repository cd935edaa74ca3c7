"""How well a metric retrieves the points that match a query, and verifies pairs."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ._classifiers import _PairsClassifierMixin
from ._data.rows import Rows
from ._numerics.arrays import Array
from ._numerics.geometry import Geometry
from ._numerics.threads import threaded
from ._ranking import comparable, score_pairs
from ._search.exact import iter_nearest_to_depths, others_than
from ._search.gallery import Gallery
from ._search.ranks import first_match_ranks
from ._typing import BaseEstimator
from ._util.features import require_same_columns
from ._util.frames import column_names
from ._util.inputs import distinct_points
from ._util.labels import (
    check_pair_labels,
    encode_labels,
    in_sorted_order,
    require_both_signs,
)
from ._util.messages import brief, warn
from ._util.params import COUNT, NONE, OPEN_FRACTION, one_of
from ._util.preprocessor import check_positions
from ._util.values import as_array, as_keys
from ._wrapped import unwrap

__all__ = ["make_retrieval_scorer", "retrieval_scores", "verification_scores"]


@dataclass(frozen=True)
class _Relevance:
    """How many gallery points each query matches, and a test of pairs of positions."""

    counts: Array
    test: Callable[[Array, Array], Array]


def _by_class(labels: Array, stored: Array, itself: bool) -> _Relevance:
    def test(queries: Array, found: Array) -> Array:
        same = labels[queries, None] == stored[found]
        return same & (queries[:, None] != found) if itself else same

    return _Relevance(
        np.bincount(stored, minlength=labels.max() + 1)[labels] - itself, test
    )


def _by_pairs(
    relevant: ArrayLike, n_queries: int, n_gallery: int, itself: bool
) -> _Relevance:
    pairs = as_keys(relevant, "relevant")
    if pairs.shape[1:] != (2,):
        raise ValueError(f"relevant must have shape (n_pairs, 2), got {pairs.shape}.")
    i = check_positions(pairs[:, 0], n_queries, "relevant[:, 0]")
    j = check_positions(pairs[:, 1], n_gallery, "relevant[:, 1]")
    kept = (i != j) | (not itself)
    table = sparse.csr_array((kept[kept], (i[kept], j[kept])), (n_queries, n_gallery))

    def test(queries: Array, found: Array) -> Array:
        if found.ndim == 1:
            return table[queries][:, found].toarray()
        rows = np.repeat(queries, found.shape[1])
        return np.asarray(table[rows, found.ravel()]).reshape(found.shape)

    return _Relevance(np.diff(table.indptr), test)


def _gallery_labels(classes: Array, gallery_y: ArrayLike, n: int) -> Array:
    """Give the gallery's classes the queries' numbers; the others share the last."""
    names, codes = encode_labels(gallery_y, n, name="gallery_y")
    numbers = {name: number for number, name in enumerate(classes.tolist())}
    return np.array([numbers.get(name, len(classes)) for name in names.tolist()])[codes]


def _of_hits(hits: Array, n_matches: Array, ks: Sequence[int]) -> dict[str, Array]:
    """Score each query, given which of its results match; `mrr` is 0 if none do."""
    ranks = np.arange(1, hits.shape[1] + 1)
    early, discounts = hits & (ranks <= n_matches[:, None]), 1 / np.log2(ranks + 1)
    precisions, ideal = np.cumsum(early, axis=1) / ranks, np.cumsum(discounts)
    return {
        "precision_at_1": hits[:, 0],
        **{f"recall_at_{k}": hits[:, :k].any(axis=1) for k in ks},
        "r_precision": early.sum(axis=1) / n_matches,
        "map_at_r": np.sum(precisions * early, axis=1) / n_matches,
        "mrr": hits.any(axis=1) / ranks[hits.argmax(axis=1)],
        **{
            f"ndcg_at_{k}": hits[:, :k]
            @ discounts[:k]
            / ideal[np.minimum(n_matches, k) - 1]
            for k in ks
        },
    }


@threaded
def _query_scores(
    geometry: Geometry,
    queries: Rows,
    stored: Rows,
    relevance: _Relevance,
    ks: Sequence[int],
) -> dict[str, Array]:
    """Score each query; NaN for those without a match."""
    kept, itself = np.flatnonzero(relevance.counts), stored is queries
    if not len(kept):
        raise ValueError("No query has a match: no other point is relevant to it.")
    if len(kept) < len(queries):
        warn(f"{len(queries) - len(kept)} queries have no match, and were left out.")
    gallery = Gallery(geometry, stored)
    scores: dict[str, Array] = defaultdict(lambda: np.full(len(queries), np.nan))
    depths = np.maximum(relevance.counts[kept], max(ks, default=1)) + itself
    for chosen, found in iter_nearest_to_depths(gallery, queries.select(kept), depths):
        rows = kept[chosen]
        if itself:
            found = found[others_than(found, rows)].reshape(len(rows), -1)
        hits = relevance.test(rows, found)
        for name, values in _of_hits(hits, relevance.counts[rows], ks).items():
            scores[name][rows] = values
    missed = np.flatnonzero(scores["mrr"] == 0)
    scores["mrr"][missed] = 1 / first_match_ranks(
        gallery, queries, missed, relevance.test, itself
    )
    return scores


def _average(values: Array, labels: Array, average: str | None) -> float | Array:
    if average == "micro":
        return float(np.nanmean(values))
    counts = np.bincount(labels, ~np.isnan(values))
    means = np.bincount(labels, np.nan_to_num(values)) / np.where(
        counts, counts, np.nan
    )
    return means if average is None else float(np.nanmean(means))


def retrieval_scores(
    estimator: BaseEstimator | None,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    gallery: ArrayLike | None = None,
    gallery_y: ArrayLike | None = None,
    k: int | Sequence[int] = (1, 10),
    average: Literal["micro", "macro"] | None = "micro",
    relevant: ArrayLike | None = None,
) -> dict[str, float | Array]:
    """Score the ranking of a gallery for each query, exactly and in bounded memory.

    A *match* is a gallery point of the query's class, or one that is `relevant` to it,
    and R is their number. Queries without any are left out, with a warning. Ties rank
    the lower index first.

    Parameters
    ----------
    estimator : estimator or None
        A fitted learner, transformer or Pipeline. None is the Euclidean baseline.
    X : array-like of shape (n_queries, n_features)
        The queries.
    y : array-like of shape (n_queries,), optional
        Their classes. With `relevant`, they only group the queries for `average`.
    gallery : array-like of shape (n_gallery, n_features), optional
        The points to rank. By default each query ranks the other queries.
    gallery_y : array-like of shape (n_gallery,), optional
        Their classes.
    k : int or sequence of int, default=(1, 10)
        The depths at which to report recall and nDCG.
    average : {'micro', 'macro'} or None, default='micro'
        Count each query alike, or each class. None gives an array with the mean of each
        class, in their sorted order; it is NaN for a class without matches.
    relevant : array-like of shape (n_pairs, 2), optional
        The matches, as the positions of a query and of a gallery point.

    Returns
    -------
    dict
        Means over the queries of

        - ``precision_at_1``: whether the first result matches;
        - ``recall_at_<k>``: whether any of the first k does;
        - ``r_precision``: the share of the first R that do;
        - ``map_at_r``: the precision at each match among the first R, summed, over R;
        - ``mrr``: one over the rank of the first match, however deep that is;
        - ``ndcg_at_<k>``: the sum of ``1 / log2(1 + rank)`` over the matches among the
          first k, as a share of the most that it could be.

    Examples
    --------
    >>> from metric_learn.metrics import retrieval_scores
    >>> scores = retrieval_scores(None, [[0], [1], [3], [9]], [0, 0, 1, 1], k=3)
    >>> scores["precision_at_1"], scores["recall_at_3"]
    (0.75, 1.0)
    >>> retrieval_scores(None, [[0]], gallery=[[1], [2]], relevant=[[0, 1]])["mrr"]
    0.5
    """
    ks = [COUNT.check("k", depth) for depth in np.ravel(k).tolist()]
    (one_of("micro", "macro") | NONE).check("average", average)
    if y is None and (relevant is None or average != "micro"):
        raise ValueError("y is needed, unless relevant is given and average='micro'.")
    if relevant is not None and gallery_y is not None:
        raise ValueError("Pass gallery_y or relevant, not both.")
    if relevant is None and (gallery is None) != (gallery_y is None):
        raise ValueError("Pass gallery and gallery_y together, or neither.")
    geometry, queries = comparable(estimator, X, "X")
    stored = queries
    if gallery is not None:
        require_same_columns(column_names(X), column_names(gallery), ("X", "gallery"))
        _, stored = comparable(estimator, gallery, "gallery")
        if stored.n_features != queries.n_features:
            raise ValueError(
                f"gallery has {stored.n_features} features, but X has "
                f"{queries.n_features}."
            )
    classes, labels = in_sorted_order(
        *encode_labels(np.zeros(len(queries)) if y is None else y, len(queries))
    )
    if relevant is not None:
        relevance = _by_pairs(relevant, len(queries), len(stored), gallery is None)
    elif gallery_y is not None:
        relevance = _by_class(
            labels, _gallery_labels(classes, gallery_y, len(stored)), False
        )
    else:
        relevance = _by_class(labels, labels, itself=True)
    scores = _query_scores(geometry, queries, stored, relevance, ks)
    return {name: _average(values, labels, average) for name, values in scores.items()}


def _score(
    name: str, k: int, estimator: Any, X: ArrayLike, y: ArrayLike | None = None
) -> float:
    if _are_pairs(unwrap(estimator)[0], X):
        return _pair_score(name, k, estimator, X, y)
    return float(retrieval_scores(estimator, X, y, k=k)[name])


def _are_pairs(learner: object, X: ArrayLike) -> bool:
    if not isinstance(learner, _PairsClassifierMixin):
        return False
    shape = as_array(X, "X").shape
    indirect = learner.preprocessor is not None
    return len(shape) == 3 or (
        indirect and shape[1:] == (2,) and as_keys(X, "X").dtype.kind != "f"
    )


def _pair_score(
    name: str, k: int, estimator: Any, X: ArrayLike, y: ArrayLike | None
) -> float:
    """Let the queries of the similar pairs rank the documents of all the pairs."""
    pairs = as_array(X, "X")
    pairs = np.asarray(pairs) if pairs.ndim == 3 else as_keys(X, "X")
    similar = slice(None) if y is None else check_pair_labels(y, len(pairs))[0]
    queries, i = distinct_points(pairs[similar, :1])
    documents, j = distinct_points(pairs[:, 1:])
    relevant = np.column_stack([i, j[similar]])
    return float(
        retrieval_scores(estimator, queries, gallery=documents, relevant=relevant, k=k)[
            name
        ]
    )


def make_retrieval_scorer(name: str) -> Callable[..., float]:
    """Make a scorer for GridSearchCV, in which each test point queries the others.

    Given pairs for a pair learner, the first point of each similar pair queries the
    second points of all.

    Parameters
    ----------
    name : str
        'precision_at_1', 'r_precision', 'map_at_r', 'mrr', or for any k 'recall_at_<k>'
        or 'ndcg_at_<k>'.

    Returns
    -------
    callable
        A picklable ``scorer(estimator, X, y)``; greater is better.
    """
    pattern = r"precision_at_1|(?:recall|ndcg)_at_([1-9]\d*)|r_precision|map_at_r|mrr"
    if not isinstance(name, str) or not (match := re.fullmatch(pattern, name)):
        raise ValueError(
            "name must be 'precision_at_1', 'recall_at_<k>', 'ndcg_at_<k>', "
            f"'r_precision', 'map_at_r' or 'mrr', got {brief(name)}."
        )
    return partial(_score, name, int(match[1] or 1))


def verification_scores(
    estimator: BaseEstimator | None,
    pairs: ArrayLike,
    y: ArrayLike,
    *,
    false_accept_rates: Sequence[float] = (0.1, 0.01, 0.001),
) -> dict[str, float]:
    """Score how well one threshold can tell similar pairs from dissimilar ones.

    Parameters
    ----------
    estimator : estimator or None
        A fitted learner, transformer or Pipeline. None is the Euclidean distance.
    pairs : array-like of shape (n_pairs, 2, n_features)
        Pairs of points, or (n_pairs, 2) indicators if the estimator has a preprocessor.
    y : array-like of shape (n_pairs,)
        +1 or True for a similar pair; -1, 0 or False for a dissimilar one.
    false_accept_rates : sequence of float, default=(0.1, 0.01, 0.001)
        The fractions of dissimilar pairs that may be accepted.

    Returns
    -------
    dict of float
        'roc_auc' is the area under the ROC curve, and 'eer' the equal error rate, where
        that curve accepts as many dissimilar pairs as it rejects similar ones.
        'tar_at_far_<rate>' is the highest true accept rate within that false accept
        rate. It is NaN if there are fewer than 1 / rate dissimilar pairs.

    Examples
    --------
    >>> from metric_learn.metrics import verification_scores
    >>> pairs = [[[0], [1]], [[0], [2]], [[0], [3]], [[0], [4]]]
    >>> verification_scores(None, pairs, [1, -1, 1, -1], false_accept_rates=[0.5])
    {'roc_auc': 0.75, 'eer': 0.5, 'tar_at_far_0.5': 1.0}
    """
    from sklearn.metrics import auc, roc_curve

    rates = np.ravel(false_accept_rates).tolist()
    rates = [OPEN_FRACTION.check("false_accept_rates", rate) for rate in rates]
    scores = score_pairs(estimator, pairs)
    similar, _ = check_pair_labels(y, len(scores))
    require_both_signs(similar, "verification_scores")
    far, tar, _ = roc_curve(similar, scores, drop_intermediate=False)
    found = {
        "roc_auc": float(auc(far, tar)),
        # Along the curve, the two errors' difference rises from -1 to 1.
        "eer": float(np.interp(0, far - (1 - tar), far)),
    }
    for rate in rates:
        is_resolved = 1 / np.count_nonzero(~similar) <= rate
        best = float(tar[far <= rate].max()) if is_resolved else np.nan
        found[f"tar_at_far_{np.format_float_positional(rate)}"] = best
    return found
