"""What NCA, MLKR and LMNN minimise: a loss, and a pull toward the start."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from .._numerics.arrays import Array, Objective
from .._numerics.linalg import triangular
from .._typing import Init
from .coordinates import Coordinates
from .local_batches import Loss

#: Makes an objective of coordinates, and of raw points and targets sorted by class.
LossMaker: TypeAlias = Callable[[Coordinates, Array, Array], Objective]
#: The `tol` of None: these losses overfit, so solving them closely does harm.
DEFAULT_TOL = 0.05
#: A loss that tends to zero is resolved only down to this much for each point.
LOSS_FLOOR = 0.01
#: Denser data wants a sharper metric, so from this size on the default alpha falls.
_AUTO_ALPHA_ROWS = 5000
#: At the default alpha, the penalty is about as curved as the loss of this many points.
_DAMPING = 100
#: Without a penalty, this keeps whitening from blowing up directions of no variance.
_LEAST_DAMPING = 1e-4


@dataclass(frozen=True)
class Shrinkage:
    """The pull toward the start. The loss grows with n, and this penalty does not.

    `auto` is the weight that ``alpha='auto'`` stands for. With `free_scale`, the
    overall scale of the metric costs nothing. Where a descent goes without the
    penalty, this share of the start is mixed into its result: the `blend`.
    """

    alpha: float | Literal["auto"]
    auto: float
    free_scale: bool = False
    blend: float = 0.0

    def weight(self, n_rows: float) -> float:
        """Return the weight against the loss of `n_rows` points."""
        if self.alpha == "auto":
            return self.auto * min(1, _AUTO_ALPHA_ROWS / n_rows)
        return self.alpha

    def penalty(self, coordinates: Coordinates, n_rows: float) -> Objective:
        """Return the penalty as an objective."""
        return partial(coordinates.shrinkage, self.weight(n_rows), self.free_scale)

    def blended(self, A: Array, start: Array, points: Array, n_rows: float) -> Array:
        """Mix in the `start`, scaled so that it spreads the `points` as far as `A`."""
        if not self.blend or len(A) < A.shape[1]:
            return A
        share = self.blend * self.weight(n_rows) / self.auto
        scale = np.linalg.norm(points @ A.T) / np.linalg.norm(points @ start.T)
        both = np.vstack([A, np.sqrt(share) * scale * start])
        return triangular(both) / np.sqrt(1 + share)

    def damping(self, n_rows: float) -> float:
        """Return its curvature, as a share of the data's mean variance."""
        return _LEAST_DAMPING + _DAMPING * self.weight(n_rows) / self.auto / n_rows


@dataclass(frozen=True)
class NeighborhoodProblem:
    """A loss, the map to start it from, and the pull back toward that.

    `exact` takes the place of the loss under L-BFGS, if that needs the raw points.
    """

    loss: Loss
    init: Init
    n_components: int | None
    shrinkage: Shrinkage
    exact: LossMaker | None = None

    def make_loss(self, coordinates: Coordinates, X: Array, y: Array) -> Objective:
        """Return the loss of raw points."""
        if self.exact is not None:
            return self.exact(coordinates, X, y)
        return self.loss(coordinates.project(X), y)
