"""How well a metric retrieves points of the query's class."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._numerics.arrays import Array
from ._numerics.search import iter_nearest, others_than
from ._numerics.threads import threaded
from ._ranking import comparable
from ._typing import BaseEstimator
from ._util.features import require_same_columns
from ._util.frames import column_names
from ._util.labels import encode_labels
from ._util.messages import brief, warn
from ._util.params import COUNT

__all__ = ["make_retrieval_scorer", "retrieval_scores"]


def _sums(hits: Array, n_matches: Array, ks: Sequence[int]) -> dict[str, float]:
    """Sum each score over queries, given which of their ranked results match."""
    ranks = np.arange(1, hits.shape[1] + 1)
    early = hits & (ranks <= n_matches[:, None])
    precisions = np.cumsum(early, axis=1) / ranks
    return {
        "precision_at_1": hits[:, 0].sum(),
        **{f"recall_at_{k}": hits[:, :k].any(axis=1).sum() for k in ks},
        "r_precision": np.sum(early.sum(axis=1) / n_matches),
        "map_at_r": np.sum(np.sum(precisions * early, axis=1) / n_matches),
    }


def retrieval_scores(
    estimator: BaseEstimator | None,
    X: ArrayLike,
    y: ArrayLike,
    *,
    gallery: ArrayLike | None = None,
    gallery_y: ArrayLike | None = None,
    k: int | Sequence[int] = (1, 10),
) -> dict[str, float]:
    """Score the ranking of a gallery for each query, from one blockwise search.

    A *match* is a gallery point of the query's class, and R is their number. Queries
    without any are left out, with a warning. Ties rank the lower index first.

    Parameters
    ----------
    estimator : estimator or None
        A fitted learner, transformer or Pipeline. None is the Euclidean baseline.
    X : array-like of shape (n_queries, n_features)
        The queries.
    y : array-like of shape (n_queries,)
        Their classes.
    gallery : array-like of shape (n_gallery, n_features), optional
        The points to rank. By default each query ranks the other queries.
    gallery_y : array-like of shape (n_gallery,), optional
        Their classes.
    k : int or sequence of int, default=(1, 10)
        The depths at which to report recall.

    Returns
    -------
    dict
        Means over the queries of

        - ``precision_at_1``: whether the first result matches;
        - ``recall_at_<k>``: whether any of the first k does;
        - ``r_precision``: the share of the first R that do;
        - ``map_at_r``: the precision at each match among the first R, summed, over R.

    Examples
    --------
    >>> from metric_learn.metrics import retrieval_scores
    >>> retrieval_scores(None, [[0], [1], [3], [9]], [0, 0, 1, 1], k=3)
    {'precision_at_1': 0.75, 'recall_at_3': 1.0, 'r_precision': 0.75, 'map_at_r': 0.75}
    """
    ks = [COUNT.check("k", depth) for depth in np.ravel(k).tolist()]
    if (gallery is None) != (gallery_y is None):
        raise ValueError("Pass gallery and gallery_y together, or neither.")
    geometry, queries = comparable(estimator, X, "X")
    classes, labels = encode_labels(y, len(queries))
    stored, stored_labels, itself = queries, labels, gallery is None
    if not itself:
        require_same_columns(column_names(X), column_names(gallery), ("X", "gallery"))
        _, stored = comparable(estimator, gallery, "gallery")
        if stored.n_features != queries.n_features:
            raise ValueError(
                f"gallery has {stored.n_features} features, but X has "
                f"{queries.n_features}."
            )
        names, codes = encode_labels(gallery_y, len(stored), name="gallery_y")
        numbers = {name: number for number, name in enumerate(classes.tolist())}
        stored_labels = np.array(
            [numbers.get(name, len(classes)) for name in names.tolist()]
        )[codes]

    n_matches = np.bincount(stored_labels, minlength=len(classes))[labels] - itself
    kept = np.flatnonzero(n_matches)
    if not len(kept):
        raise ValueError("No query has a match: no other point is of its class.")
    if len(kept) < len(queries):
        warn(f"{len(queries) - len(kept)} queries have no match, and were left out.")

    depth = min(max([n_matches.max(), *ks]) + itself, len(stored))

    @threaded
    def score() -> Counter:
        sums: Counter = Counter()
        for part, _, found in iter_nearest(
            geometry, queries.select(kept), stored, depth
        ):
            rows = kept[part]
            if itself:
                found = found[others_than(found, rows)].reshape(len(rows), -1)
            hits = stored_labels[found] == labels[rows, None]
            sums.update(_sums(hits, n_matches[rows], ks))
        return sums

    return {name: float(value / len(kept)) for name, value in score().items()}


def _score(name: str, k: int, estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    return retrieval_scores(estimator, X, y, k=k)[name]


def make_retrieval_scorer(
    name: str,
) -> Callable[[BaseEstimator, ArrayLike, ArrayLike], float]:
    """Make a scorer for GridSearchCV, in which each test point queries the others.

    Parameters
    ----------
    name : str
        'precision_at_1', 'recall_at_<k>' for any k, 'r_precision' or 'map_at_r'.

    Returns
    -------
    callable
        A picklable ``scorer(estimator, X, y)``; greater is better.
    """
    pattern = r"precision_at_1|recall_at_([1-9]\d*)|r_precision|map_at_r"
    if not isinstance(name, str) or not (match := re.fullmatch(pattern, name)):
        raise ValueError(
            "name must be 'precision_at_1', 'recall_at_<k>', 'r_precision' or "
            f"'map_at_r', got {brief(name)}."
        )
    return partial(_score, name, int(match[1] or 1))
