"""Metric Learning for Kernel Regression (Weinberger and Tesauro, 2007).

Minimise the leave-one-out error ``Σ_i (y_i - Σ_j p_ij y_j)²``, where
``p_ij ∝ exp(-|L (x_i - x_j)|²)``.
"""

from functools import partial
from typing import Any

import numpy as np

from ._families.neighborhood import LossMaker, NeighborhoodLearner, working_points
from ._numerics.arrays import Array, Objective
from ._numerics.softmax import softmax_objective
from ._numerics.starts import Frame
from ._util import params
from ._util.docs import documented
from ._util.labels import check_regression_target


def _tile_loss(y_and_ones: Array, tile: Array, rows: slice) -> tuple[float, Array]:
    """Return the squared errors; their slope is ``2 e_i p_ij (prediction_i - y_j)``."""
    y, ones = y_and_ones
    sums = tile.dot(ones)  # @ would hold the GIL
    predictions = tile.dot(y) / sums
    errors = predictions - y[rows]
    tile *= predictions[:, None] - y
    return np.square(errors, dtype=float).sum(), 2 * errors / sums


def mlkr_loss(X: Array, y: Array) -> Objective:
    """Return the loss of points and their targets."""
    y_and_ones = np.array([y, np.ones(len(y))], X.dtype)
    return partial(softmax_objective, X, partial(_tile_loss, y_and_ones))


def _make_loss(frame: Frame, X: Array, y: Array) -> Objective:
    return mlkr_loss(working_points(frame, X), y)


@documented()
class MLKR(NeighborhoodLearner):
    """Metric Learning for Kernel Regression, from a real-valued target.

    It minimises the leave-one-out error of a Gaussian kernel smoother. The target is
    standardised first, so its unit has no effect. See :ref:`mlkr`.

    Parameters
    ----------
    $n_components
    init : {'auto', 'pca', 'identity', 'random'} or array-like, default='auto'
        The starting map. 'auto' takes the columns as given or standardised, whichever
        predicts better, then PCA if `n_components` asks for fewer. Every named start
        is scaled to the data; an (n_components, n_features) array is used as is.
    tol : float, default=None
        Stop once five iterations lower the objective by less than this share of it.
        None means 0.05.
    $max_iter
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
    >>> from sklearn.datasets import load_diabetes
    >>> from metric_learn import MLKR
    >>> MLKR(n_components=3).fit_transform(*load_diabetes(return_X_y=True)).shape
    (442, 3)
    """

    _rules = {
        "init": params.one_of("auto", "pca", "identity", "random") | params.ARRAY,
        "tol": params.NON_NEGATIVE | params.NONE,
    }
    _has_classes = False
    _auto_alpha = 0.2

    def __init__(
        self,
        n_components: int | None = None,
        init: Any = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        *,
        alpha: float | str = "auto",
        solver: str = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.alpha = alpha
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start

    def _check_target(self, y: Any, n: int) -> Array:
        y = check_regression_target(y, n)
        if not hasattr(self, "_target_scale_"):
            self._target_scale_ = float(y.std())
        return (y - y.mean()) / self._target_scale_

    def _loss_maker(self) -> LossMaker:
        return _make_loss

    def _tolerance(self) -> float:
        return 0.05 if self.tol is None else self.tol
