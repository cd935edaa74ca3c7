"""Validate answers of "same" and "different" about the rows of a table."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._data.sampling import projection_keys
from .._numerics.arrays import Array, group_sums, squared_norms
from .._numerics.graphs import components, shortest_chain
from .._util.labels import check_pair_labels
from .._util.messages import warn
from .._util.preprocessor import check_positions
from .._util.values import as_keys
from .constraints import Answers, Graph

#: A longer chain of rows is shown by its two ends.
_LONGEST_CHAIN = 20
#: As a share of the spread, how far a transformer's second run may move the centres.
_MOST_SHIFT = 0.1


def refuse_pairs_as_target(y: Any, pairs: ArrayLike | None) -> None:
    """Raise an error for pairs that were passed by position, where `y` is ignored."""
    if y is None or pairs is not None:
        return
    if np.asarray(y, object).shape[1:] in ((2,), (3,)):
        raise ValueError(
            "The second argument of fit is y, which is ignored, but it looks like "
            "pairs. Pass them by name: fit(X, pairs=pairs, pair_y=pair_y)."
        )


def check_answers(
    pairs: ArrayLike | None, pair_y: ArrayLike | None, X: Array, noise: float
) -> Answers:
    """Return answers about the rows of `X`; without `noise`, consistent ones."""
    rows = as_keys([] if pairs is None else pairs, "pairs")
    labels = as_keys([] if pair_y is None else pair_y, "pair_y")
    if not (rows.size or labels.size):
        return Answers(np.empty((0, 2), np.intp), np.empty(0, bool), noise)
    if pairs is None or pair_y is None:
        raise ValueError(
            "pairs and pair_y must be given together: the row numbers, and for each "
            "pair whether its rows are the same (+1 or True) or not. y is ignored."
        )
    if rows.ndim != 2 or rows.shape[1] != 2:
        raise ValueError(
            f"pairs must hold row numbers of X in shape (n_pairs, 2), got shape "
            f"{rows.shape}."
        )
    same, _ = check_pair_labels(labels, len(rows), name="pair_y")
    answers = Answers(check_positions(rows, len(X), "pairs").copy(), same, noise)
    if not noise:
        _refuse_contradictions(answers, len(X))
    n_identical = np.equal(*X[answers.pairs[~same].T]).all(axis=1).sum()
    if n_identical:
        warn(
            f"{n_identical} dissimilar pair(s) of identical points were left out of "
            "the metric, which cannot separate them. They still count for labels_."
        )
    return answers


def _refuse_contradictions(answers: Answers, n: int) -> None:
    links = answers.pairs[answers.same]
    wrong = np.flatnonzero(answers.broken_by(components(links, n)))
    if not len(wrong):
        return
    first, last = answers.pairs[wrong[0]].tolist()
    chain = list(map(str, shortest_chain(links, n, first, last)))
    if len(chain) > _LONGEST_CHAIN:
        chain[_LONGEST_CHAIN // 2 : -_LONGEST_CHAIN // 2] = ["..."]
    reason = f"others say {' = '.join(chain)}" if first != last else "they are one row"
    raise ValueError(
        f"The answers contradict each other: pairs[{wrong[0]}] says that rows {first} "
        f"and {last} differ, but {reason}. There are {len(wrong)} such pair(s). "
        "Correct the answers, or set noise to the share that may be wrong, such as "
        "noise=0.05."
    )


def possible_clusters(n_clusters: int, X: Array, answers: Answers) -> int:
    """Return how many of the clusters can have rows."""
    if n_clusters > len(X):
        raise ValueError(f"n_samples={len(X)} should be >= n_clusters={n_clusters}.")
    graph = Graph.of(answers, n_clusters)
    n_groups = len(X) - len(graph.rows) + len(np.unique(graph.group))
    widths = np.ptp(X, axis=0)
    keys = projection_keys((X - X[0]) / np.where(widths > 0, widths, 1))
    # Duplicates are told apart only by an answer.
    n_parted = np.equal(*keys[answers.pairs[~answers.same].T]).sum()
    n_distinct = len(np.unique(keys)) + int(n_parted)
    possible = min(n_clusters, n_groups, n_distinct)
    if possible < n_clusters:
        warn(
            f"Only {possible} of n_clusters={n_clusters} clusters can be formed, as "
            "the other rows are duplicates or were answered to be the same.",
            ConvergenceWarning,
        )
    return possible


def warn_of_other_rows(Z: Array, labels: Array, centres: Array) -> None:
    """Check that centred, embedded rows still have the means that they had in `fit`."""
    sizes = np.bincount(labels)
    shifts = group_sums(Z, labels, len(sizes)) / sizes[:, None] - centres
    if sizes @ squared_norms(shifts) > _MOST_SHIFT**2 * squared_norms(Z).sum():
        warn(
            "X does not look like the rows that were given to fit, which the answers "
            "refer to. Pass them in the same order, after the same transformers."
        )
