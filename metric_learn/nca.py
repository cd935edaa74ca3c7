"""Neighbourhood Components Analysis (Goldberger et al., 2004).

Each point picks a neighbour with probability ``p_ij ∝ exp(-|L (x_i - x_j)|²)``.
Minimise the expected number of points whose pick is of another class,
``n - Σ_i Σ_{j in class(i)} p_ij``.
"""

from functools import partial
from typing import Any

import numpy as np

from ._families.neighborhood import LossMaker, NeighborhoodLearner, working_points
from ._numerics.arrays import Array, Objective
from ._numerics.classes import class_span
from ._numerics.softmax import softmax_objective
from ._numerics.starts import Frame
from ._util import params
from ._util.docs import documented


def _tile_loss(labels: Array, tile: Array, rows: slice) -> tuple[float, Array]:
    """Return the expected errors; their slope is ``p_ij (same_ij - p_i)``."""
    span = class_span(labels, rows)
    own = tile[:, span]
    sums = tile.dot(np.ones(tile.shape[1], tile.dtype))  # @ would hold the GIL
    mixed = labels[rows.start] != labels[rows.stop - 1]
    same = (labels[rows, None] == labels[span]).astype(tile.dtype) if mixed else None
    right = (
        own.sum(axis=1) if same is None else np.einsum("ij,ij->i", own, same)
    ) / sums
    # Factoring p_i out of the slope leaves the other classes' columns untouched.
    boost = 1 / np.where(right > 0, right, 1)[:, None]
    own *= 1 - (boost if same is None else boost * same)
    return len(tile) - right.sum(dtype=float), -right / sums


def nca_loss(X: Array, labels: Array) -> Objective:
    """Return the loss of points that are sorted by class."""
    return partial(softmax_objective, X, partial(_tile_loss, labels))


def _make_loss(frame: Frame, X: Array, labels: Array) -> Objective:
    return nca_loss(working_points(frame, X), labels)


@documented()
class NCA(NeighborhoodLearner):
    """Neighbourhood Components Analysis, from class labels.

    It minimises a smooth leave-one-out error of the nearest-neighbour rule.
    See :ref:`nca`.

    Parameters
    ----------
    $init
    $n_components
    max_iter : int, default=100
        The most iterations that the solver may take.
    tol : float, default=None
        Stop once five iterations lower the objective by less than this share of it.
        None means 0.05.
    $common
    $alpha
    $solver
    $warm_start

    Attributes
    ----------
    $components_
    $iterations_
    $features_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import NCA
    >>> NCA(n_components=2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    _rules = {"tol": params.NON_NEGATIVE | params.NONE}
    _auto_alpha = 0.2

    def __init__(
        self,
        init: Any = "auto",
        n_components: int | None = None,
        max_iter: int = 100,
        tol: float | None = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        *,
        alpha: float | str = "auto",
        solver: str = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
    ) -> None:
        self.init = init
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.alpha = alpha
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start

    def _loss_maker(self) -> LossMaker:
        return _make_loss

    def _tolerance(self) -> float:
        return 0.05 if self.tol is None else self.tol
