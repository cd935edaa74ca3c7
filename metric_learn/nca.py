"""Neighbourhood Components Analysis (Goldberger et al., 2004).

Each point picks a neighbour with probability ``p_ij ∝ exp(-|L (x_i - x_j)|²)``.
With ``p_i`` its chance to pick one of its class, minimise the expected errors
``Σ (1 - p_i)``, or ``-Σ log p_i``. Both are limits of
``(1 + c) Σ log((1 + c) / (p_i + c))``, for a *cushion* c.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._data.classes import class_span
from ._fitting.solver import Solver
from ._fitting.stream import Stream
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._neighborhood.fit import StreamState, fit_neighborhood, update_neighborhood
from ._neighborhood.problem import DEFAULT_TOL, NeighborhoodProblem, Shrinkage
from ._neighborhood.softmax import softmax_objective
from ._numerics.arrays import Array, Objective, narrow
from ._typing import Init, Preprocessor, Seed, Self, SolverName
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import classified
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: The weight of ``alpha='auto'``: enough to keep small, wide data from overfitting.
_AUTO_ALPHA = 0.2
#: The cushion of each `loss`. The pure logarithm chases outliers, and the errors give
#: up too soon on a point that is wrong; 'auto' lies between.
_CUSHIONS = {"errors": np.inf, "auto": 0.3, "log": 1e-10}
_ACCEPTS = Accepts(dask=True, wide=True)


def _tile_loss(
    labels: Array, cushion: float, tile: Array, rows: slice
) -> tuple[float, Array]:
    """Return the loss; the slope of ``-p_i`` is ``p_ij (same_ij - p_i)``."""
    span = class_span(labels, rows)
    own = tile[:, span]
    sums = tile.dot(np.ones(tile.shape[1], tile.dtype))  # @ would hold the GIL
    mixed = labels[rows.start] != labels[rows.stop - 1]
    picked = own * (labels[rows, None] == labels[span]) if mixed else own.copy()
    right = picked.dot(np.ones(picked.shape[1], tile.dtype)) / sums
    # Factoring p_i out of the slope leaves the other classes' columns untouched.
    picked *= 1 / np.where(right > 0, right, 1)[:, None]
    own -= picked
    if cushion == np.inf:
        return len(tile) - right.sum(dtype=float), -right / sums
    chance = right.astype(float)
    # A point without classmates has nothing to pick, and counts for nothing.
    losses = np.log1p((1 - chance) / (chance + cushion))[chance > 0]
    slopes = ((1 + cushion) / (chance + cushion)).astype(tile.dtype)
    return (1 + cushion) * losses.sum(), -slopes * right / sums


def _cushion(loss: str, alpha: float | Literal["auto"]) -> float:
    """Return the cushion. With the penalty, 'auto' tends to the published problem."""
    if loss != "auto" or alpha == "auto" or alpha >= _AUTO_ALPHA:
        return _CUSHIONS[loss]
    return _CUSHIONS[loss] * _AUTO_ALPHA / float(alpha) if alpha else np.inf


def nca_loss(X: Array, labels: Array, cushion: float = np.inf) -> Objective:
    """Return the loss of points that are sorted by class."""
    return partial(softmax_objective, X, partial(_tile_loss, narrow(labels), cushion))


class NCA(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """Neighbourhood Components Analysis, from class labels.

    It minimises a smooth leave-one-out error of the nearest-neighbour rule.
    See :ref:`nca`.

    Parameters
    ----------
    init : {'auto', 'pca', 'lda', 'identity', 'random'} or array-like, default='auto'
        The starting map. 'auto' combines the Euclidean distance with the directions
        that separate the classes: see :ref:`starts`. An array has the shape
        (n_components, n_features). The start is rescaled to suit the data, except for
        an array with 'lbfgs'.
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    max_iter : int, default=100
        The maximum number of iterations.
    tol : float, default=None
        Lower it to train for longer; None means 0.05. With 'sgd', dividing it by 16
        doubles the number of steps. 'lbfgs' stops when five iterations lower the
        objective by less than this fraction.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the batches and a random start. With None, `fit` draws its batches from a
        fixed seed, so pass different ints to get different models.
    loss : {'auto', 'errors', 'log'}, default='auto'
        'errors' is the expected number of errors, which ignores hopeless points. 'log'
        is the negative log-likelihood, which is sensitive to outliers. 'auto' lies
        between the two, and becomes 'errors' as `alpha` falls from 0.2 to 0.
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
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled; such rows are left out. With
        'auto' or None, every value is a class, but 'auto' warns of a -1 that looks like
        a marker.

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
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import NCA
    >>> NCA(n_components=2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    _rules = {
        "tol": params.NON_NEGATIVE | params.NONE,
        "loss": params.one_of(*_CUSHIONS),
    }
    _stream_: Stream[StreamState] = Stream(0)

    def __init__(
        self,
        init: Init = "auto",
        n_components: int | None = None,
        max_iter: int = 100,
        tol: float | None = None,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        *,
        loss: Literal["auto", "errors", "log"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        solver: SolverName = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.init = init
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.loss = loss
        self.alpha = alpha
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    def _settings(self, seed: Seed) -> tuple[NeighborhoodProblem, Solver]:
        shrinkage = Shrinkage(self.alpha, _AUTO_ALPHA)
        loss = partial(nca_loss, cushion=_cushion(self.loss, self.alpha))
        problem = NeighborhoodProblem(loss, self.init, self.n_components, shrinkage)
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
            The class of each point.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        problem, solver = self._settings(self.random_state)
        points = self._read(X, _ACCEPTS, solver.batching, warm=self.warm_start)
        data = classified(points, y, self.unlabeled, lenient=True)
        result = fit_neighborhood(problem, data, solver, self._earlier(self.warm_start))
        self.components_ = result.solution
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
            The class of each point.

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
        batch = classified(points, y, self.unlabeled)
        result, state = update_neighborhood(
            problem, batch, solver, self._earlier(), stream.state
        )
        self.components_ = result.solution
        self._stream_ = stream.then(state)
        return self._record_batch(result)
