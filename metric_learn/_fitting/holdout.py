"""Hold out labelled points, to stop a learner that is flexible enough to overfit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .._data.classes import Classes
from .._data.rows import Rows
from .._data.sampling import canonical_classes
from .._numerics.arrays import Array
from .._numerics.geometry import Geometry
from .._search.exact import nearest

#: The neighbours whose classes make the validation error.
_JUDGES = 3


@dataclass(frozen=True)
class Holdout:
    """An `order` that sorts rows by class, their `labels`, and a split of those.

    `train` and `held` are positions in that order, the former sorted.
    """

    order: Array
    labels: Array
    train: Array
    held: Array

    @classmethod
    def of(cls, X: Array, codes: Array, share: float | None, rng: Generator) -> Holdout:
        """Hold out a `share` of each class, but leave it a point, and one class two."""
        order, labels = canonical_classes(X, codes)
        classes = Classes(labels, rng)
        # Rounding at random gives small classes their turn.
        wanted = classes.sizes * (share or 0) + rng.random(len(classes.sizes))
        staying = 1 + (np.arange(len(wanted)) == classes.sizes.argmax())
        counts = np.minimum(wanted, classes.sizes - staying).astype(int)
        held = np.arange(len(labels)) < (classes.starts + counts)[labels]
        return cls(order, labels, np.sort(classes.order[~held]), classes.order[held])

    def training(self, X: Array) -> tuple[Array, Array]:
        """Return the points to train on, and their classes."""
        return X[self.order[self.train]], self.labels[self.train]

    def error(self, geometry: Geometry, queries: Array, gallery: Array) -> float:
        """Return the share of held-out points' neighbours that are of another class.

        That varies less than the error of their vote.
        """
        k = min(_JUDGES, len(gallery))
        _, found = nearest(geometry, Rows(queries), Rows(gallery), k)
        wrong = self.labels[self.train][found] != self.labels[self.held, None]
        return float(wrong.mean())
