"""Metric Learning for Kernel Regression (Weinberger and Tesauro, 2007).

Minimise the leave-one-out error ``Σ_i (y_i - Σ_j p_ij y_j)²``, where
``p_ij ∝ exp(-|L (x_i - x_j)|²)``.
"""

from __future__ import annotations

from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._data.labelled import Labelled
from ._data.rows import Rows
from ._fitting.solver import Solver
from ._fitting.stream import Stream
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._neighborhood.fit import StreamState, fit_neighborhood, update_neighborhood
from ._neighborhood.problem import DEFAULT_TOL, NeighborhoodProblem, Shrinkage
from ._neighborhood.softmax import softmax_objective
from ._numerics.arrays import Array, Objective
from ._typing import Preprocessor, Seed, Self, SolverName
from ._util import params
from ._util.fitting import atomic
from ._util.labels import check_regression_target
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: The weight of ``alpha='auto'``: NCA's, as a standardised error is of like size.
_AUTO_ALPHA = 0.2
_ACCEPTS = Accepts(dask=True, wide=True)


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


def _standardised(
    points: Rows, y: ArrayLike, scale: float | None = None
) -> tuple[Labelled, float]:
    """Centre the target and divide it by `scale`, by default its spread."""
    target = check_regression_target(y, len(points))
    scale = scale or float(target.std())
    return Labelled(points, (target - target.mean()) / scale), scale


class MLKR(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """Metric Learning for Kernel Regression, from a real-valued target.

    It minimises the leave-one-out error of a Gaussian kernel smoother. The target is
    standardised first, so its unit has no effect. See :ref:`mlkr`.

    Parameters
    ----------
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    init : {'auto', 'pca', 'identity', 'random'} or array-like, default='auto'
        The starting map. 'auto' blends the columns as given and standardised: see
        :ref:`starts`. An array has the shape (n_components, n_features). The start is
        rescaled to suit the data, except for an array with 'lbfgs'.
    tol : float, default=None
        Lower it to train for longer; None means 0.05. With 'sgd', dividing it by 16
        doubles the number of steps. 'lbfgs' stops when five iterations lower the
        objective by less than this fraction.
    max_iter : int, default=1000
        The maximum number of iterations.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the batches and a random start. With None, `fit` draws its batches from a
        fixed seed, so pass different ints to get different models.
    alpha : float or 'auto', default='auto'
        The strength of the regularisation toward the initial metric. 0 gives the
        published objective. 'auto' gets weaker as the data grows. A number also changes
        the default `solver`.
    solver : {'auto', 'lbfgs', 'sgd'}, default='auto'
        'lbfgs' compares all pairs of points at each iteration, and 'sgd' only those in
        a few batches of near points. 'auto' is 'lbfgs' if `alpha` is a number and
        there are at most 30,000 points, and otherwise 'sgd'. See :ref:`large_data`.
    batch_size : int, default=1024
        The number of points or tuples in each step of 'sgd' and `partial_fit`.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The objective during training. A stochastic solver only estimates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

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
    _stream_: Stream[StreamState] = Stream(0)
    _target_scale_: float | None = None

    def __init__(
        self,
        n_components: int | None = None,
        init: Literal["auto", "pca", "identity", "random"] | ArrayLike = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        *,
        alpha: float | Literal["auto"] = "auto",
        solver: SolverName = "auto",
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

    def _settings(self, seed: Seed) -> tuple[NeighborhoodProblem, Solver]:
        shrinkage = Shrinkage(self.alpha, _AUTO_ALPHA)
        problem = NeighborhoodProblem(
            mlkr_loss, self.init, self.n_components, shrinkage
        )
        tol = DEFAULT_TOL if self.tol is None else self.tol
        return problem, Solver.batched(self, tol, seed, pooled=True)

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The real-valued target of each point.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        problem, solver = self._settings(self.random_state)
        points = self._read(X, _ACCEPTS, solver.batching, warm=self.warm_start)
        data, scale = _standardised(points, y)
        result = fit_neighborhood(problem, data, solver, self._earlier(self.warm_start))
        self.components_, self._target_scale_ = result.solution, scale
        self._stream_ = Stream(len(data))
        return self._record(result)

    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Update the metric with one batch, in which the neighbours are sought.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The real-valued target of each point.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume(
            self.random_state, init=self.init, n_components=self.n_components
        )
        problem, solver = self._settings(stream.seed)
        points = self._read_batch(X, _ACCEPTS, solver.batching)
        batch, scale = _standardised(points, y, self._target_scale_)
        result, state = update_neighborhood(
            problem, batch, solver, self._earlier(), stream.state
        )
        self.components_, self._target_scale_ = result.solution, scale
        self._stream_ = stream.then(state)
        return self._record_batch(result)
