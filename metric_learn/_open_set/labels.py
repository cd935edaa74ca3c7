"""The names of classes that come and go, and the name for none of them."""

from collections.abc import Hashable

import numpy as np

from .._numerics.arrays import Array
from .._util.labels import factorize, in_sorted_order
from .._util.messages import brief
from .._util.params import AUTO
from .._util.values import simplest


def _joined(first: Array, second: Array) -> Array:
    """Concatenate labels. NumPy would turn numbers into text, or round them."""
    if first.dtype.kind == second.dtype.kind:
        return np.concatenate([first, second])
    if not len(first):
        return second
    return simplest(np.concatenate([first.astype(object), second.astype(object)]))


def merged_classes(old: Array, new: Array) -> tuple[Array, Array, Array]:
    """Return the sorted classes of both, and the places in those of either."""
    classes, places = in_sorted_order(*factorize(_joined(old, new)))
    return classes, places[: len(old)], places[len(old) :]


def places_of(names: Array, classes: Array) -> Array:
    """Return where some names are among the classes."""
    places = factorize(_joined(classes, names))[1][len(classes) :]
    absent = names[places >= len(classes)]
    if len(absent):
        raise ValueError(
            f"labels holds {brief(absent.tolist())}, which is not enrolled."
        )
    return places


def with_unknown(classes: Array, label: Hashable) -> Array:
    """Return the classes, and after them the label of a point that is refused."""
    if AUTO.accepts(label):
        are_numbers = classes.dtype.kind in "biuf" or (
            classes.dtype == object and all(isinstance(c, int) for c in classes)
        )
        label = -1 if are_numbers else "unknown"
    last = np.array([label]) if np.isscalar(label) else np.fromiter([label], object)
    labels = _joined(classes, last)
    if (labels[:-1] == labels[-1:]).any():
        raise ValueError(
            f"y has a class {label!r}, which is also the unknown_label. Set "
            "unknown_label to a value that no class has."
        )
    return labels
