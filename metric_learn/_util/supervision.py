"""Join validated rows with what the user says of them: labels, targets, weights."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.labelled import Labelled
from .._data.rows import Rows
from .._data.tuples import Tuples
from .._data.units import tuple_units
from .._numerics.arrays import Array, squared_norms
from .inputs import TUPLE_NAMES, is_sparse
from .labels import (
    as_label_matrix,
    check_class_codes,
    check_classes,
    check_groups,
    check_label_matrix,
    check_no_labels,
    check_pair_labels,
    class_fault,
    own_classes,
)
from .messages import brief, warn
from .values import as_array, check_weights


def labelled(points: Rows, y: ArrayLike, *, unlabeled: Hashable) -> Labelled:
    """Return points with the classes to draw tuples from; -1 marks those without."""
    return Labelled(points, check_classes(y, len(points), unlabeled=unlabeled))


def labelled_rows(
    points: Rows, codes: Array, groups: ArrayLike | None = None
) -> Labelled:
    """Leave out the points whose class number is -1."""
    data = Labelled(points, codes, groups=check_groups(groups, len(points)))
    return data if codes.min() >= 0 else data.select(np.flatnonzero(codes >= 0))


def weighted(
    data: Labelled, sample_weight: ArrayLike | None, groups: ArrayLike | None = None
) -> Labelled:
    """Return the points that have a class and a weight above 0, with their weights."""
    weights = check_weights(sample_weight, len(data), "sample_weight")
    codes = check_class_codes(np.where(weights > 0, data.target, -1))
    return replace(
        labelled_rows(data.points, codes, groups), weights=weights[codes >= 0]
    )


def classified(
    points: Rows,
    y: ArrayLike,
    unlabeled: Hashable,
    *,
    groups: ArrayLike | None = None,
    lenient: bool = False,
) -> Labelled:
    """Return the points that have a class, for a learner that draws no tuples.

    If it is `lenient`, classes that teach nothing only get a warning.
    """
    data = labelled_rows(points, own_classes(y, len(points), unlabeled)[1], groups)
    fault = class_fault(data.target)
    if fault:
        if not lenient or len(data) < 2:
            raise ValueError(fault)
        warn(f"{fault} The labels were not used.")
    return data


def multi_labelled(
    points: Rows, y: ArrayLike, unlabeled: Hashable
) -> tuple[Rows, Array]:
    """Return points, and whether each has each label; a class is a single label."""
    if y is not None and (shape := as_array(y, "y").shape[1:]) and shape != (1,):
        return points, check_label_matrix(y, len(points))
    data = classified(points, y, unlabeled)
    return data.points, as_label_matrix(data.target)


def labelled_pairs(
    rows: Rows,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    known: Array | None,
    groups: ArrayLike | None = None,
) -> tuple[Tuples, Array]:
    """Return the usable pairs, and the user's two labels; see `check_pair_labels`."""
    similar, classes = check_pair_labels(y, len(rows), known)
    weights = check_weights(sample_weight, len(rows), "sample_weight")
    pairs = Tuples(rows, weights, similar, check_groups(groups, len(rows)))
    return drop_unusable(pairs), classes


def comparisons(rows: Rows, y: ArrayLike | None, weights: ArrayLike | None) -> Tuples:
    """Return the usable triplets or quadruplets."""
    check_no_labels(y, len(rows), TUPLE_NAMES[rows.shape[1]])
    return drop_unusable(
        Tuples(rows, check_weights(weights, len(rows), "sample_weight"))
    )


def _inseparable(pairs: tuple, positions: Array) -> list[int]:
    return positions[squared_norms(pairs[0] - pairs[1]) == 0].tolist()


def drop_unusable(tuples: Tuples, *, quietly: bool = False) -> Tuples:
    """Leave out tuples of weight 0, and dissimilar pairs of identical points."""
    keep = tuples.weights > 0
    far: Any = [] if tuples.similar is None else np.flatnonzero(keep & ~tuples.similar)
    if len(far):
        identical = tuples.rows.select(far).map(_inseparable, far).reduce()
        keep[identical] = False
        if not keep.any():
            raise ValueError(
                "Every pair is a dissimilar pair of identical points, which no metric "
                "can separate."
            )
        if identical and not quietly:
            warn(
                f"{len(identical)} dissimilar pair(s) of identical points were left "
                "out, since no metric can separate them."
            )
    return tuples if keep.all() else tuples.select(np.flatnonzero(keep))


def warn_of_wide_columns(triplets: Tuples, owner: str) -> None:
    """Name the columns that drown the others, for a learner that cannot rescale any."""
    if is_sparse(triplets.rows):
        return
    units = tuple_units(triplets)
    wide = np.flatnonzero((units > 0) & (units < 1)).tolist()
    if wide:
        warn(
            f"Column(s) {brief(wide)} are so much wider than the others that {owner} "
            "will hardly see those. Scale the columns, e.g. with MaxAbsScaler."
        )
