"""Helpers for warnings and error messages."""

import inspect
import reprlib
import warnings

import numpy as np

PACKAGE = __name__.partition(".")[0]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(f"{PACKAGE}."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def brief(value: object) -> str:
    """Describe a value without ever printing a whole data set."""
    if isinstance(value, np.generic):
        value = value.item()
    if hasattr(value, "shape"):
        return f"{type(value).__name__} of shape {value.shape}"
    return reprlib.repr(value)
