"""What NCA, MLKR and LMNN minimise: a loss, and a pull toward the start."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from .._numerics.arrays import Objective
from .._typing import Init
from .coordinates import Coordinates
from .local_batches import Loss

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
    overall scale of the metric costs nothing.
    """

    alpha: float | Literal["auto"]
    auto: float
    free_scale: bool = False

    def weight(self, n_rows: float) -> float:
        """Return the weight against the loss of `n_rows` points."""
        if self.alpha == "auto":
            return self.auto * min(1, _AUTO_ALPHA_ROWS / n_rows)
        return self.alpha

    def penalty(self, coordinates: Coordinates, n_rows: float) -> Objective:
        """Return the penalty as an objective."""
        return partial(coordinates.shrinkage, self.weight(n_rows), self.free_scale)

    def damping(self, n_rows: float) -> float:
        """Return its curvature, as a share of the data's mean variance."""
        return _LEAST_DAMPING + _DAMPING * self.weight(n_rows) / self.auto / n_rows


@dataclass(frozen=True)
class NeighborhoodProblem:
    """A loss, the map to start it from, and the pull back toward that.

    `default_tol` is the `tol` for which the stochastic solver makes its usual effort.
    """

    loss: Loss
    init: Init
    n_components: int | None
    shrinkage: Shrinkage
    default_tol: float = DEFAULT_TOL
