"""Join validated rows with what the user says of them: labels, targets, weights."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._numerics.arrays import Array, squared_norms
from .._numerics.labelled import Labelled
from .._numerics.rows import Rows
from .._numerics.tuples import Tuples
from .inputs import TUPLE_NAMES
from .labels import check_classes, check_no_labels, check_pair_labels
from .messages import warn
from .values import check_weights


def labelled(points: Rows, y: ArrayLike, *, unlabeled: Hashable = None) -> Labelled:
    """Return points with classes that a metric can be learned from."""
    return Labelled(points, check_classes(y, len(points), unlabeled=unlabeled))


def labelled_pairs(
    rows: Rows, y: ArrayLike, sample_weight: ArrayLike | None, known: Array | None
) -> tuple[Tuples, Array]:
    """Return the usable pairs, and the user's two labels; see `check_pair_labels`."""
    similar, classes = check_pair_labels(y, len(rows), known)
    weights = check_weights(sample_weight, len(rows), "sample_weight")
    return drop_unusable(Tuples(rows, weights, similar)), classes


def comparisons(
    rows: Rows, y: ArrayLike | None, weights: ArrayLike | None, weights_name: str
) -> Tuples:
    """Return the usable triplets or quadruplets."""
    check_no_labels(y, len(rows), TUPLE_NAMES[rows.shape[1]])
    return drop_unusable(Tuples(rows, check_weights(weights, len(rows), weights_name)))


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
