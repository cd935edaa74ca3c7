"""Validate class labels, pair labels, chunks and regression targets."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from .._numerics.arrays import Array, narrow
from .messages import brief, warn
from .params import AUTO
from .values import as_array, as_keys, check_array, is_missing, simplest

#: The most labels that a single column of classes is turned into.
_MAX_LABELS = 100


def factorize(values: Array) -> tuple[Array, Array]:
    """Return the distinct values in order of appearance, and each one's number.

    That order makes whatever is sampled from the numbers independent of the names.
    """
    if values.dtype == object:
        numbers: dict[Any, int] = {}
        codes = np.array([numbers.setdefault(v, len(numbers)) for v in values], np.intp)
        return np.fromiter(numbers, object, len(numbers)), codes
    _, first, codes = np.unique(narrow(values), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return values[first[order]], np.argsort(order)[codes]


def check_vector(y: Any, n: int | None, name: str = "y") -> Array:
    """Return one value for each of `n` rows. A column vector is flattened."""
    if y is None:
        raise ValueError(
            f"Fitting requires {name} to be passed, but the target {name} is None."
        )
    y = as_keys(y, name)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array, got shape {y.shape}. For several labels a "
            "row, use LMkNN."
        )
    if n is not None and len(y) != n:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(y)} values for "
            f"{n} rows."
        )
    if y.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {y.dtype}.")
    return y


def _are_integers(classes: Array) -> bool:
    if classes.dtype == object:  # those that no one type can hold
        return all(isinstance(value, int) for value in classes)
    return classes.dtype.kind in "if" and np.array_equal(classes, np.floor(classes))


def _unlabelled(classes: Array, counts: Array, marker: Any, name: str) -> Array:
    """Tell which of the distinct values mean that a row has no label."""
    none = np.zeros(len(classes), bool)
    if marker is None:
        return none
    if is_missing(marker):
        return np.array([is_missing(value) for value in classes], bool)
    if marker != "auto":
        values = classes.tolist() if classes.dtype.kind in "iuf" else classes
        return np.array([not is_missing(v) and v == marker for v in values], bool)
    if not _are_integers(classes) or set(classes) == {-1, 1}:
        return none
    negative = classes < 0
    if negative.any():
        warn(
            f"{counts[negative].sum()} row(s) have a negative value in {name} and are "
            "treated as unlabelled. Name the marker (unlabeled=-1) to silence this, or "
            "pass unlabeled=None to make every value a class."
        )
    return negative


def _any_missing(values: Array) -> bool:
    if values.dtype.kind in "fmM":
        return not np.isfinite(values).all()
    return values.dtype == object and any(map(is_missing, values))


def check_groups(groups: Any, n: int) -> Array | None:
    """Return the number of each row's group, if there are groups."""
    if groups is None:
        return None
    if (shape := as_array(groups, "groups").shape)[1:] not in ((), (1,)):
        raise ValueError(
            f"groups must have shape ({n},), with one value for each row or pair, got "
            f"shape {shape}."
        )
    names, codes = factorize(check_vector(groups, n, "groups"))
    if _any_missing(names):
        raise ValueError(
            "groups contains NaN, None or infinity. Give each row whose group is "
            "unknown a value of its own."
        )
    if len(names) < 2:
        raise ValueError(
            "groups has a single value, so no group can be held out. Leave it out, or "
            "use finer groups."
        )
    return codes


def encode_labels(
    y: Any, n: int | None, *, unlabeled: Any = None, name: str = "y"
) -> tuple[Array, Array]:
    """Return the classes, and each row's class number or -1 if it is unlabelled."""
    classes, codes = factorize(check_vector(y, n, name))
    counts = np.bincount(codes, minlength=len(classes))
    labelled = ~_unlabelled(classes, counts, unlabeled, name)
    if not labelled.all():
        codes = np.where(labelled, np.cumsum(labelled) - 1, -1)[codes]
        classes, counts = classes[labelled], counts[labelled]
    if classes.dtype == object:
        classes = simplest(classes)
    if _any_missing(classes):
        raise ValueError(
            f"Input {name} contains NaN, None or infinity. Drop the unlabelled rows, "
            "or name their marker as `unlabeled` where that is an argument."
        )
    if classes.dtype.kind == "f" and (classes != np.floor(classes)).any():
        # Fractions may name classes, but then nearly all of them recur.
        lone = np.mean(counts == 1)
        if lone > 0.5 or (len(classes) > 20 and lone > 0.1):
            raise ValueError(
                f"Unknown label type: {name} looks continuous, with {len(classes)} "
                f"distinct values in {counts.sum()} rows. For regression, use MLKR or "
                "RFMRegressor."
            )
    return classes, codes


def class_fault(codes: Array) -> str | None:
    """Tell what the classes lack, if not two of them and a pair within one."""
    counts = np.bincount(codes[codes >= 0])
    counts = counts[counts > 0]
    if len(counts) < 2:
        return (
            f"y has {len(counts)} class(es) among {counts.sum()} labelled sample(s), "
            "and one class is not enough: at least 2 are needed."
        )
    if counts.max() < 2:
        return (
            "Every class in y has a single point, so no two points are similar. If y "
            "is a continuous target, use MLKR or RFMRegressor."
        )
    return None


def check_class_codes(codes: Array) -> Array:
    """Require classes that a metric can be learned from."""
    fault = class_fault(codes)
    if fault:
        raise ValueError(fault)
    return codes


def check_classes(y: Any, n: int, *, unlabeled: Any = None) -> Array:
    """Return class numbers that a metric can be learned from."""
    return check_class_codes(encode_labels(y, n, unlabeled=unlabeled)[1])


def own_classes(y: Any, n: int, unlabeled: Hashable) -> tuple[Array, Array]:
    """Do as `encode_labels`, but with 'auto' take -1 for a class, with a warning."""
    auto = AUTO.accepts(unlabeled)
    classes, codes = encode_labels(y, n, unlabeled=None if auto else unlabeled)
    if auto and _are_integers(classes) and -1 in classes and np.sum(classes >= 0) > 1:
        warn(
            f"{np.sum(classes[codes] == -1)} row(s) of y are -1, which is taken for a "
            "class. If it marks them as unlabelled, pass unlabeled=-1 to leave them "
            "out; if not, pass unlabeled=None to silence this."
        )
    return classes, codes


def classifier_target(y: Any, n: int, unlabeled: Hashable) -> tuple[Array, Array]:
    """Do as `own_classes`, with the order and warning of scikit-learn's classifiers."""
    if y is not None and as_array(y, "y").shape[1:] == (1,):
        column_or_1d(np.zeros((1, 1)), warn=True)
    return in_sorted_order(*own_classes(y, n, unlabeled))


def in_sorted_order(classes: Array, codes: Array) -> tuple[Array, Array]:
    """Renumber the classes in scikit-learn's order; -1 stays."""
    try:
        order = np.argsort(classes)
    except TypeError:  # labels of mixed types have no order
        order = np.arange(len(classes))
    return classes[order], np.append(np.argsort(order), -1)[codes]


def check_regression_target(y: Any, n: int) -> Array:
    """Return a real target that varies."""
    y = check_array(check_vector(y, n), "y", (n,))
    if y.min() == y.max():
        raise ValueError(
            f"y is constant over its {n} sample(s), so there is nothing to learn."
        )
    return y


def check_pair_labels(
    y: Any, n: int | None, known: Array | None = None, name: str = "y"
) -> tuple[Array, Array]:
    """Return whether each pair is similar, and the user's two values for that.

    `known` holds the values seen before, which labels that are all 1 do not reveal.
    """
    y = check_vector(y, n, name)
    if y.dtype.kind in "biuf":
        similar = y == 1
        others = y[~similar]
        if not others.size:
            low = -1 if y.dtype.kind in "if" else 0
            return similar, np.array([low, 1], y.dtype) if known is None else known
        if others[0] in (-1, 0) and (others == others[0]).all():
            return similar, np.array([others[0], 1], y.dtype)
    found = brief(factorize(y.astype(object))[0].tolist())
    raise ValueError(
        f"{name} must label each pair as similar (+1 or True) or dissimilar (all -1, "
        f"or all 0 or False), but holds {found}."
    )


def require_both_signs(similar: Array | None, owner: str) -> None:
    """Raise an error unless there are similar and dissimilar pairs."""
    assert similar is not None
    if similar.all() or not similar.any():
        raise ValueError(
            f"{owner} needs both similar and dissimilar pairs, but y has only "
            f"{'similar' if similar[0] else 'dissimilar'} ones."
        )


def check_no_labels(y: Any, n: int, name: str) -> None:
    """Accept the labels that only restate the order of the tuples."""
    if y is not None and not np.all(check_vector(y, n) == 1):
        raise ValueError(
            f"{name.capitalize()} carry no labels; their order is the supervision: "
            f"y must be None or all +1. Reorder the {name} that go the other way."
        )


def check_chunks(chunks: Any, n: int) -> Array:
    """Return each row's chunk, numbered from 0, or -1 where it is negative."""
    if chunks is None:
        check_vector(None, n)
    values = check_vector(chunks, n, "chunks")
    names, codes = encode_labels(values, n, name="chunks")
    if names.dtype.kind not in "if":
        return codes
    return np.where(names < 0, -1, np.arange(len(names)))[codes]


def as_label_matrix(codes: Array) -> Array:
    """Return whether each row has each label, where a class is a label."""
    if codes.max() >= _MAX_LABELS:
        # The work grows with the labels' square, so the rarest classes share one.
        rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        codes = np.minimum(rank[codes], _MAX_LABELS - 1)
    return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)


def check_label_matrix(y: Any, n: int) -> Array:
    """Return whether each row has each label."""
    Y = check_array(y, "y", (n, None))
    if not np.isin(Y, (0, 1)).all():
        raise ValueError(
            "A 2D y must hold 0 or 1 for each label; see MultiLabelBinarizer."
        )
    if (Y[0] == Y).all():
        raise ValueError("Every row of y has the same labels; one class is not enough.")
    return Y
