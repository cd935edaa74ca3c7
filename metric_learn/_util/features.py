"""Record the number and names of the features, and hold later input to them.

The wording is that of scikit-learn, whose own check cannot count the features of
tuples, and overlooks names that are not strings.
"""

from collections.abc import Hashable
from itertools import count
from typing import Any

import numpy as np

from .._data.rows import Rows
from .frames import Columns
from .messages import brief, warn


def _are_names(columns: Columns) -> bool:
    """Tell whether scikit-learn would take these for feature names."""
    return columns is not None and all(isinstance(name, str) for name in columns)


def _differ(first: Columns, second: Columns) -> bool:
    if first is None or second is None or first == second:
        return False
    # Columns that are merely numbered have no names, unless to be out of order.
    numbered = [c == list(range(len(c))) for c in (first, second)]
    return not any(numbered) or set(first) == set(second)


def _mismatch(fitted: list[Hashable], found: list[Hashable]) -> ValueError:
    lines = []
    for title, odd in [
        ("unseen at fit time", set(found) - set(fitted)),
        ("seen at fit time, yet now missing", set(fitted) - set(found)),
    ]:
        names = sorted(map(str, odd))
        if names:
            shown = names[:5] + ["..."] * (len(names) > 5)
            lines += [f"Feature names {title}:", *(f"- {name}" for name in shown)]
    lines = lines or ["Feature names must be in the same order as they were in fit."]
    opening = "The feature names should match those that were passed during fit."
    return ValueError("\n".join([opening, *lines, ""]))


def fitted_columns(estimator: Any) -> Columns:
    """Return the columns of the frame that the estimator was fitted on, if any."""
    names = getattr(estimator, "feature_names_in_", None)
    return estimator._columns_ if names is None else list(names)


def refuse_other_columns(estimator: object, found: Columns) -> None:
    """Raise an error if a frame's columns are not those of the fit.

    Do so before it is read, as wrong columns explain the bad values that they hold.
    """
    fitted = fitted_columns(estimator)
    if fitted is not None and found is not None and _differ(fitted, found):
        raise _mismatch(fitted, found)


def require_same_columns(
    first: Columns, second: Columns, names: tuple[str, str]
) -> None:
    """Raise an error if two frames that are compared have different columns."""
    if first is not None and second is not None and _differ(first, second):
        at = next(i for i in count() if first[i : i + 1] != second[i : i + 1])
        raise ValueError(
            f"{names[0]} and {names[1]} must have the same feature names in the same "
            f"order, but from column {at} on have {brief(first[at:])} and "
            f"{brief(second[at:])}."
        )


def record_features(estimator: Any, rows: Rows, columns: Columns) -> None:
    """Record the features of `rows` and their `columns`, in place of earlier ones."""
    estimator.n_features_in_, estimator._columns_ = rows.n_features, columns
    vars(estimator).pop("feature_names_in_", None)
    if _are_names(columns):
        estimator.feature_names_in_ = np.array(columns, object)
        estimator._columns_ = None


def copy_features(inner: object, wrapper: object) -> None:
    """Give a wrapper the record of the estimator inside, in place of earlier ones."""
    for name in ("n_features_in_", "feature_names_in_"):
        vars(wrapper).pop(name, None)
        if hasattr(inner, name):
            setattr(wrapper, name, getattr(inner, name))


def check_features(estimator: Any, rows: Rows, columns: Columns, expected: int) -> None:
    """Hold the features of `rows` and their `columns` to those of the fit."""
    refuse_other_columns(estimator, columns)
    owner, named = type(estimator).__name__, _are_names(fitted_columns(estimator))
    # Formed tuples have no way to carry names, in fit or here.
    formed = getattr(estimator, "_tuple_size", None) and estimator.preprocessor is None
    if _are_names(columns) and not named and not formed:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    elif named and not _are_names(columns) and len(rows.shape) == 2:
        warn(
            f"X does not have valid feature names, but {owner} was fitted with feature "
            "names"
        )
    if expected != rows.n_features:
        raise ValueError(
            f"X has {rows.n_features} features, but {owner} is expecting {expected} "
            f"features as input, in shape {(*rows.shape[:-1], expected)}."
        )
