"""Record the number and names of the features, and hold later input to them.

The wording is that of scikit-learn, whose own check cannot count the features of
tuples, and in version 1.6 overlooks the columns of current polars frames.
"""

from typing import Any

import numpy as np

from .._numerics.arrays import Array
from .._numerics.rows import Rows
from .messages import warn
from .values import is_frame


def _names(frame: Any) -> Array | None:
    columns = [] if frame is None else list(frame.columns)
    named = columns and all(isinstance(column, str) for column in columns)
    return np.array(columns, object) if named else None


def _mismatch(fitted: Array, found: Array) -> ValueError:
    lines = []
    for title, names in [
        ("unseen at fit time", sorted(set(found) - set(fitted))),
        ("seen at fit time, yet now missing", sorted(set(fitted) - set(found))),
    ]:
        if names:
            shown = names[:5] + ["..."] * (len(names) > 5)
            lines += [f"Feature names {title}:", *(f"- {name}" for name in shown)]
    lines = lines or ["Feature names must be in the same order as they were in fit."]
    first = "The feature names should match those that were passed during fit."
    return ValueError("\n".join([first, *lines, ""]))


def refuse_other_names(estimator: Any, frame: Any) -> None:
    """Raise an error if the frame's columns are not those of the fit."""
    fitted, found = getattr(estimator, "feature_names_in_", None), _names(frame)
    if fitted is not None and found is not None and not np.array_equal(fitted, found):
        raise _mismatch(fitted, found)


def refuse_other_columns(estimator: object, X: object) -> None:
    """Do so before `X` is read: wrong columns explain the bad values that they hold."""
    refuse_other_names(estimator, X if is_frame(X) else None)


def record_features(estimator: Any, rows: Rows, frame: Any) -> None:
    """Record the features of `rows` and their `frame`, in place of earlier ones."""
    estimator.n_features_in_ = rows.n_features
    vars(estimator).pop("feature_names_in_", None)
    if (names := _names(frame)) is not None:
        estimator.feature_names_in_ = names


def copy_features(inner: object, wrapper: object) -> None:
    """Give a wrapper the record of the estimator inside, in place of earlier ones."""
    for name in ("n_features_in_", "feature_names_in_"):
        vars(wrapper).pop(name, None)
        if hasattr(inner, name):
            setattr(wrapper, name, getattr(inner, name))


def check_features(estimator: object, rows: Rows, frame: Any, expected: int) -> None:
    """Hold the features of `rows` and their `frame` to those of the fit."""
    found, owner = _names(frame), type(estimator).__name__
    fitted = getattr(estimator, "feature_names_in_", None)
    if found is None:
        # Formed tuples had no way to carry names.
        if fitted is not None and len(rows.shape) == 2:
            warn(
                f"X does not have valid feature names, but {owner} was fitted with "
                "feature names"
            )
    elif fitted is None:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    refuse_other_names(estimator, frame)
    if expected != rows.n_features:
        raise ValueError(
            f"X has {rows.n_features} features, but {owner} is expecting {expected} "
            f"features as input, in shape {(*rows.shape[:-1], expected)}."
        )
