"""What the learners that refine a global LMNN metric share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array
from .._numerics.classes import Classes
from .._numerics.geometry import Geometry
from .._numerics.rows import Rows
from .._numerics.sampling import canonical_order
from .._numerics.search import nearest
from .._util import params
from .iterative import IterativeLearner
from .supervised import SupervisedLearner

#: The neighbours whose classes make the validation error.
_JUDGES = 3


@dataclass(frozen=True)
class Split:
    """Positions to train on, sorted by class, and positions to validate on."""

    labels: Array
    train: Array
    held: Array

    def error(self, geometry: Geometry, queries: Array, gallery: Array) -> float:
        """Return the share of held-out points' neighbours that are of another class.

        That varies less than the error of their vote.
        """
        k = min(_JUDGES, len(gallery))
        _, found = nearest(geometry, Rows(queries), Rows(gallery), k)
        return float(
            np.mean(self.labels[self.train][found] != self.labels[self.held, None])
        )


class RefiningLearner(IterativeLearner, SupervisedLearner):
    """A learner that is flexible enough to overfit, and so stops early."""

    _rules = {
        "n_neighbors": params.COUNT,
        "regularization": params.FRACTION,
        "validation_fraction": params.OPEN_FRACTION | params.NONE,
    }

    def _lmnn_params(self) -> dict[str, Any]:
        names = "n_neighbors", "regularization", "n_components", "random_state"
        return {name: getattr(self, name) for name in names}

    def _split(self, X: Array, codes: Array, rng: Generator) -> tuple[Array, Split]:
        """Return an order that sorts the rows by class, and a split of it."""
        order = canonical_order(X, codes, classes=True)
        labels = np.cumsum(np.r_[0, np.diff(codes[order]) != 0])
        classes = Classes(labels, rng)
        # Rounding at random gives small classes their turn; one point always stays.
        wanted = classes.sizes * (self.validation_fraction or 0)
        counts = np.minimum(wanted + rng.random(len(wanted)), classes.sizes - 1).astype(
            int
        )
        held = np.arange(len(labels)) < (classes.starts + counts)[labels]
        return order, Split(labels, np.sort(classes.order[~held]), classes.order[held])
