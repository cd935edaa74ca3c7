"""Information-Theoretic Metric Learning (Davis et al., 2007).

Minimise ``tr(M M₀⁻¹) - logdet(M M₀⁻¹) + gamma Σ (r - log r - 1)`` over the violated
pairs. For a similar pair ``r = |v|²_M / u``, violated above 1; for a dissimilar pair
``r = |v|²_M / l``, violated below 1. This is the paper's problem with its slack
variables eliminated.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _PairsClassifierMixin
from ._fitting.from_labels import draw_pairs, stream_from_labels
from ._fitting.itml import ITMLProblem, fit_itml, update_itml
from ._fitting.prior import PriorCoordinates, stream_if_large
from ._fitting.solver import Solver
from ._fitting.stream import Progress, Stream
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array
from ._typing import Deprecated, Preprocessor, Prior, Seed, Self, SolverName
from ._util import params
from ._util.calibration import check_calibration
from ._util.fitting import atomic
from ._util.supervision import labelled
from ._util.training import Accepts, Batching
from ._util.values import check_array
from .base_metric import MahalanobisMixin

#: By default, at least this many pairs of each sign are drawn, or the luck of the
#: draw would decide the metric.
_LEAST_PAIRS = 2000
#: A near bound of 0, "as close as can be", becomes this share of the far one.
_LEAST_BOUND = 1e-9

_PAIRS, _POINTS = Accepts(2, dask=True), Accepts(dask=True)
_RULES = {"gamma": params.POSITIVE | params.INFINITY}


def _check_bounds(bounds: ArrayLike | None) -> Array | None:
    if bounds is None:
        return None
    near, far = checked = check_array(np.ravel(bounds), "bounds", (2,))
    if near < 0 or far <= 0:
        raise ValueError(f"bounds must be positive, got {checked}.")
    return np.array([near or _LEAST_BOUND * far, far])


def _solver(model: ITML | ITML_Supervised, seed: Seed) -> Solver:
    tol = params.respell(model.convergence_threshold, model.tol)
    solver = Solver.batched(model, tol, seed)
    if model.gamma == np.inf and model.solver == "auto":
        return replace(solver, batching=Batching("lbfgs", model.batch_size))
    return solver


class ITML(_PairsClassifierMixin, _IterativeMixin, MahalanobisMixin):
    """Information-Theoretic Metric Learning, from similar and dissimilar pairs.

    It brings similar pairs within one bound and dissimilar pairs beyond another,
    while staying close to a prior metric. See :ref:`itml`.

    Parameters
    ----------
    gamma : float, default=1.0
        The weight of the violated bounds against the prior. ``np.inf`` makes them hard.
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
    prior : {'identity', 'covariance', 'random'} or array-like, default='identity'
        The metric to stay close to: the identity, the inverse covariance of the
        distinct points, a random one, or a positive definite (n_features, n_features)
        matrix.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    convergence_threshold : float, default='deprecated'
        A deprecated name for `tol`.
    solver : {'auto', 'lbfgs', 'sgd'}, default='auto'
        'lbfgs' uses all the data at each iteration, 'sgd' random batches. 'auto' takes
        'sgd' above 500,000 tuples. See :ref:`large_data`.
    batch_size : int, default=1024
        The number of points or tuples in each step of 'sgd' and `partial_fit`.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    bounds_ : ndarray of shape (2,)
        The bounds that were used.
    threshold_ : float
        The distance up to which a pair is predicted to be similar.
    classes_ : ndarray of shape (2,)
        The labels of a dissimilar and of a similar pair.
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
    >>> from metric_learn import ITML
    >>> pairs = [[[0, 0], [0, 3]], [[5, 1], [5, 4]], [[0, 0], [2, 0]], [[5, 4], [3, 4]]]
    >>> ITML().fit(pairs, [1, 1, -1, -1]).predict(pairs)
    array([ 1,  1, -1, -1])
    """

    bounds_: Array
    _rules = _RULES
    _stream_: Stream[Progress[PriorCoordinates]] = Stream(Progress())
    __metadata_request__fit = {"pairs": UNUSED}
    __metadata_request__partial_fit = {"pairs": UNUSED}

    def __init__(
        self,
        gamma: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        prior: Prior = "identity",
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        convergence_threshold: float | Deprecated = "deprecated",
        *,
        solver: SolverName = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
    ) -> None:
        self.gamma = gamma
        self.max_iter = max_iter
        self.tol = tol
        self.prior = prior
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.convergence_threshold = convergence_threshold
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start

    @atomic
    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        bounds: ArrayLike | None = None,
        calibration_params: dict[str, Any] | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        threshold_params: dict[str, Any] | None = None,
    ) -> Self:
        """Learn the metric from labelled pairs, then calibrate the threshold.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.
        y : array-like of shape (n_pairs,)
            +1 or True for a similar pair; -1, 0 or False for a dissimilar one.
        bounds : array-like of shape (2,), optional
            The squared distances that similar pairs should stay under and dissimilar
            pairs should exceed. By default the 5th and 95th percentiles of the squared
            distance under the prior, among a sample of the distinct points.
        calibration_params : dict, optional
            Arguments for `calibrate_threshold`, which is run on these pairs. In `fit`,
            add ``'cv': k`` to calibrate by k-fold cross-validation; see
            :ref:`calibration`.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.
        threshold_params : dict, optional
            Another name for `calibration_params`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        calibration = check_calibration(calibration_params, threshold_params)
        problem = ITMLProblem(self.gamma, self.prior, _check_bounds(bounds))
        solver, warm = _solver(self, self.random_state), self.warm_start
        rows = self._read(pairs, _PAIRS, solver.batching, warm=warm)
        data = self._label(rows, y, sample_weight, resume=warm)
        result, self.bounds_ = fit_itml(
            problem, stream_if_large(data, solver), solver, self._earlier(warm)
        )
        self.components_ = result.solution
        self._stream_ = Stream(Progress(data.total))
        self._record(result)
        return self._calibrate(data, calibration, bounds=bounds)

    @atomic
    def partial_fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        *,
        calibration_params: dict[str, Any] | None = None,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Update the metric with a batch of pairs, and calibrate it on all so far.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.
        y : array-like of shape (n_pairs,)
            +1 or True for a similar pair; -1, 0 or False for a dissimilar one.
        calibration_params : dict, optional
            Arguments for `calibrate_threshold`, which is run on these pairs. In `fit`,
            add ``'cv': k`` to calibrate by k-fold cross-validation; see
            :ref:`calibration`.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.
        classes : array-like of shape (2,), optional
            Both labels, for a stream whose first batch may hold only one.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume(self.random_state, prior=self.prior)
        calibration = check_calibration(calibration_params)
        bounds = self.bounds_ if self._has_model() else None
        problem = ITMLProblem(self.gamma, self.prior, bounds)
        solver = _solver(self, stream.seed)
        rows = self._read_batch(pairs, _PAIRS, solver.batching)
        batch = self._label(rows, y, sample_weight, classes, resume=True)
        result, self.bounds_, progress = update_itml(
            problem, batch, solver, self._earlier(), stream.state
        )
        self.components_ = result.solution
        self._stream_ = stream.then(progress)
        self._record_batch(result)
        return self._calibrate_batch(batch, calibration)


class ITML_Supervised(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """ITML on pairs that are drawn from class labels.

    Parameters
    ----------
    gamma : float, default=1.0
        The weight of the violated bounds against the prior. ``np.inf`` makes them hard.
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
    n_constraints : int, default=None
        How many similar and how many dissimilar pairs to draw. None means
        ``20 * n_classes**2``, at most 50,000 and at most as many as exist. If that is
        under 2,000, `fit` draws 2,000 and keeps their total weight the same.
    prior : {'identity', 'covariance', 'random'} or array-like, default='identity'
        The metric to stay close to: the identity, the inverse covariance of the
        distinct points, a random one, or a positive definite (n_features, n_features)
        matrix.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    num_constraints : int, default='deprecated'
        A deprecated name for `n_constraints`.
    convergence_threshold : float, default='deprecated'
        A deprecated name for `tol`.
    solver : {'auto', 'lbfgs', 'sgd'}, default='auto'
        'lbfgs' uses all the data at each iteration, 'sgd' random batches. 'auto' takes
        'sgd' above 500,000 tuples. See :ref:`large_data`.
    batch_size : int, default=1024
        The number of points or tuples in each step of 'sgd' and `partial_fit`.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled. With 'auto', negative integers
        do, with a warning, unless the labels are exactly -1 and +1. With None, every
        value is a class.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    bounds_ : ndarray of shape (2,)
        The bounds that were used.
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
    """

    bounds_: Array
    _rules = _RULES
    _stream_: Stream[Progress[PriorCoordinates]] = Stream(Progress())

    def __init__(
        self,
        gamma: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_constraints: int | None = None,
        prior: Prior = "identity",
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        num_constraints: int | Deprecated = "deprecated",
        convergence_threshold: float | Deprecated = "deprecated",
        *,
        solver: SolverName = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.gamma = gamma
        self.max_iter = max_iter
        self.tol = tol
        self.n_constraints = n_constraints
        self.prior = prior
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.num_constraints = num_constraints
        self.convergence_threshold = convergence_threshold
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike, bounds: ArrayLike | None = None) -> Self:
        """Draw pairs from the labels, and learn the metric from them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.
        bounds : array-like of shape (2,), optional
            The squared distances that similar pairs should stay under and dissimilar
            pairs should exceed. By default the 5th and 95th percentiles of the squared
            distance under the prior, among a sample of the distinct points.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        problem = ITMLProblem(self.gamma, self.prior, _check_bounds(bounds))
        solver, warm = _solver(self, self.random_state), self.warm_start
        points = self._read(X, _POINTS, solver.batching, warm=warm)
        data = labelled(points, y, unlabeled=self.unlabeled)
        n = params.respell(self.num_constraints, self.n_constraints)
        drawn = stream_from_labels(data, 2, n, solver)
        pairs = drawn or draw_pairs(data, n, self.random_state, _LEAST_PAIRS)
        result, self.bounds_ = fit_itml(problem, pairs, solver, self._earlier(warm))
        self.components_ = result.solution
        self._stream_ = Stream(Progress(pairs.total))
        return self._record(result)

    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Update the metric with tuples drawn from one batch of labelled points.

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
        stream = self._stream_.resume(self.random_state, prior=self.prior)
        bounds = self.bounds_ if self._has_model() else None
        problem = ITMLProblem(self.gamma, self.prior, bounds)
        solver = _solver(self, stream.seed)
        points = self._read_batch(X, _POINTS, solver.batching)
        data = labelled(points, y, unlabeled=self.unlabeled)
        n = params.respell(self.num_constraints, self.n_constraints)
        batch = draw_pairs(data, n, solver.random_state)
        result, self.bounds_, progress = update_itml(
            problem, batch, solver, self._earlier(), stream.state
        )
        self.components_ = result.solution
        self._stream_ = stream.then(progress)
        return self._record_batch(result)
