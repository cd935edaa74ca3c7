"""Validate the targets and the weights of a predictor."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._numerics.arrays import Array
from . import params
from .labels import check_class_codes, check_vector, classifier_target
from .messages import brief
from .values import as_array, check_array, check_weights

ClassWeight: TypeAlias = Mapping[Any, float] | str | None

CLASS_WEIGHT = (
    params.Rule(
        "a dict of numbers >= 0",
        lambda v: (
            isinstance(v, Mapping) and all(map(params.NON_NEGATIVE.accepts, v.values()))
        ),
    )
    | params.one_of("balanced")
    | params.NONE
)


def _listed(class_weight: ClassWeight, classes: Array) -> Array:
    """Return the weights that a mapping gives the classes; 1 where it gives none."""
    if not isinstance(class_weight, Mapping):
        return np.ones(len(classes))
    return np.array([class_weight.get(name, 1) for name in classes.tolist()], float)


def weighted_classes(
    y: Any, n: int, sample_weight: Any, class_weight: ClassWeight, unlabeled: Hashable
) -> tuple[Array, Array, Array]:
    """Return the classes that have any weight, and each row's class and own weight.

    A row that is unlabelled, or of a class without weight, has the weight 0.
    """
    classes, codes = classifier_target(y, n, unlabeled)
    weights = check_weights(sample_weight, n, "sample_weight")
    if isinstance(class_weight, Mapping):
        # A fold may lack a class, so a stray key is a mistake only beside a gap.
        names = set(classes.tolist())
        stray = class_weight.keys() - names
        if stray and names - class_weight.keys():
            raise ValueError(
                f"class_weight names {brief(sorted(stray, key=str))}, but the classes "
                f"in y are {brief(classes.tolist())}."
            )
    kept = (weights > 0) & np.append(_listed(class_weight, classes) > 0, False)[codes]
    check_class_codes(np.where(kept, codes, -1))
    present = np.unique(codes[kept])
    return classes[present], np.searchsorted(present, codes * kept), weights * kept


def class_weights(
    class_weight: ClassWeight, classes: Array, codes: Array, weights: Array
) -> Array:
    """Return the factor for the weights of each class."""
    if class_weight == "balanced":
        return 1 / np.bincount(codes, weights)
    return _listed(class_weight, classes)


def real_targets(y: Any, n: int, sample_weight: Any) -> tuple[Array, Array]:
    """Return one real target for each row, or several, and the weights of the rows."""
    if y is not None and len(as_array(y, "y").shape) == 2:
        targets = check_array(y, "y", (n, None))
    else:
        targets = check_array(check_vector(y, n), "y", (n,))
    weights = check_weights(sample_weight, n, "sample_weight")
    if not np.ptp(targets[weights > 0], axis=0).any():
        raise ValueError(
            f"y is constant over its {np.count_nonzero(weights)} sample(s) of non-zero "
            "weight, so there is nothing to learn."
        )
    return targets, weights
