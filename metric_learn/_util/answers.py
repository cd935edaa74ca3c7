"""Validate answers of "same" and "different" about the rows of a table."""

import numpy as np
from numpy.typing import ArrayLike

from .._numerics.answers import Answers
from .._numerics.arrays import Array
from .._numerics.graphs import components, shortest_chain
from .labels import check_pair_labels
from .messages import warn
from .preprocessor import check_positions
from .values import as_keys

#: A longer chain of rows is shown by its two ends.
_LONGEST_CHAIN = 20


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
    if n_identical := np.equal(*X[answers.pairs[~same].T]).all(axis=1).sum():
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
