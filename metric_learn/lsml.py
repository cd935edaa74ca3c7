"""Least Squared-residual Metric Learning (Liu et al., 2012).

Minimise ``tr(M M₀⁻¹) - logdet M + Σ w [d(a, b) - d(c, d)]₊²``, on unsquared distances.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _QuadrupletsClassifierMixin
from ._data.blocks import penalised
from ._data.tuples import Tuples, TupleStream
from ._fitting.from_labels import draw_quadruplets, stream_from_labels
from ._fitting.prior import (
    PriorCoordinates,
    PriorProblem,
    fit_near_prior,
    sample_of,
    stream_if_large,
    stream_root,
    update_near_prior,
)
from ._fitting.solver import Solver
from ._fitting.stream import Progress, Stream
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array, Objective
from ._solvers import TAIL, Report, Result, lbfgs
from ._typing import Deprecated, Preprocessor, Prior, Seed, Self, SolverName
from ._util import params
from ._util.fitting import atomic
from ._util.matrices import prior_root
from ._util.supervision import labelled
from ._util.training import Accepts
from ._util.values import check_weights
from .base_metric import MahalanobisMixin

#: Few quadruplets are violated at the optimum, and those only slightly, so each adds
#: only this share of its weight to the curvature.
_STIFFNESS = 0.02
#: With fewer quadruplets for each entry of M, nearly all can be met close to the prior.
_ROOMY = 0.25
#: The loss then begins at one to ten times this share of the divergence.
_FIRST_SHARE = 0.25

_QUADRUPLETS, _POINTS = Accepts(4, dask=True), Accepts(dask=True)


def lsml_residuals(squared: Array, weights: Array) -> tuple[float, Array]:
    """Return the loss, and its derivative by each near and far squared distance."""
    near, far = distances = np.sqrt(squared)
    residuals = np.maximum(near - far, 0)
    slopes = weights * residuals / np.where(distances, distances, 1)
    slopes[1] *= -1
    return weights @ residuals**2, slopes


def _stiffness(weights: Array, share: float = _STIFFNESS) -> Array:
    return share * weights


def _tighten(
    loss: Objective,
    divergence: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[Array]:
    """Raise the weight of the loss to 1, from where it hardly moves the start.

    Each stage then begins near its optimum, which saves many more steps than it takes.
    """
    excess = loss(start)[0] / (_FIRST_SHARE * divergence(start)[0])
    history: list[float] = []
    for stage in range(int(np.log10(max(excess, 1))), -1, -1):
        result = lbfgs(
            penalised(loss, divergence, 10.0**-stage),
            start,
            max_iter=max_iter - len(history),
            tol=tol if stage else TAIL * tol,
            report=report,
        )
        start, history = result.solution, history + result.history
    return Result(start, history, result.converged)


def fit_lsml(
    prior: Prior,
    quadruplets: Tuples | TupleStream,
    solver: Solver,
    earlier: Array | None = None,
) -> Result[Array]:
    """Return the components, from the `earlier` ones if there are any."""
    root = prior_root(prior, sample_of(quadruplets), solver.rng())
    crowding = quadruplets.total / len(root) ** 2
    if crowding >= _ROOMY or earlier is not None or not isinstance(quadruplets, Tuples):
        problem = PriorProblem(root, lsml_residuals, _stiffness)
        return fit_near_prior(problem, quadruplets, solver, earlier)
    stiffness = partial(_stiffness, share=_STIFFNESS * crowding)
    problem = PriorProblem(root, lsml_residuals, stiffness)
    coordinates = problem.coordinates(quadruplets, span=True)
    loss, start = problem.loss(coordinates, quadruplets), coordinates.start(root)
    result = solver.run(_tighten, loss, coordinates.divergence, start, tol=solver.tol)
    return result.with_solution(coordinates.components(result.solution))


def update_lsml(
    prior: Prior,
    batch: Tuples,
    solver: Solver,
    earlier: Array | None,
    progress: Progress[PriorCoordinates],
) -> tuple[Result[Array], Progress[PriorCoordinates]]:
    """Return the components after one more batch of a stream, and its progress."""
    rng = solver.rng()
    problem = PriorProblem(
        stream_root(prior, batch, progress, rng), lsml_residuals, _stiffness
    )
    return update_near_prior(problem, batch, solver, earlier, progress, rng)


def _joint_weights(
    weights: ArrayLike | None, sample_weight: ArrayLike | None, n: int
) -> Array:
    return check_weights(weights, n, "weights") * check_weights(
        sample_weight, n, "sample_weight"
    )


class LSML(_QuadrupletsClassifierMixin, _IterativeMixin, MahalanobisMixin):
    """Least Squared-residual Metric Learning, from relative comparisons.

    The loss has the unit of the data, so the data's scale sets its weight against
    the prior. See :ref:`lsml`.

    Parameters
    ----------
    tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
    max_iter : int, default=1000
        The maximum number of iterations.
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
    w_ : ndarray of shape (n_quadruplets,)
        The non-zero weights of the quadruplets; with 'sgd', of a sample of them.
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
    >>> from metric_learn import LSML
    >>> quadruplets = [[[0, 0], [0, 30], [0, 0], [20, 0]]]
    >>> M = LSML().fit(quadruplets).get_mahalanobis_matrix()
    >>> bool(M[0, 0] > M[1, 1])
    True
    """

    _stream_: Stream[Progress[PriorCoordinates]] = Stream(Progress())
    __metadata_request__fit = {"quadruplets": UNUSED}
    __metadata_request__partial_fit = {"quadruplets": UNUSED}

    def __init__(
        self,
        tol: float = 1e-3,
        max_iter: int = 1000,
        prior: Prior = "identity",
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        *,
        solver: SolverName = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
    ) -> None:
        self.tol = tol
        self.max_iter = max_iter
        self.prior = prior
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start

    @atomic
    def fit(
        self,
        quadruplets: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric from quadruplets.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            In each (a, b, c, d), a and b are closer than c and d. With a preprocessor,
            (n_quadruplets, 4) indicators.
        weights : array-like of shape (n_quadruplets,), optional
            A weight of 0 removes a quadruplet, and a weight of 2 repeats it.
        y : array-like, optional
            Present for compatibility with pipelines. It must be None or all +1.
        sample_weight : array-like of shape (n_quadruplets,), optional
            The same as `weights`, for use in a Pipeline. If both are given, they are
            multiplied.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        solver = Solver.batched(self, self.tol, self.random_state)
        rows = self._read(
            quadruplets, _QUADRUPLETS, solver.batching, warm=self.warm_start
        )
        joint = _joint_weights(weights, sample_weight, len(rows))
        data = stream_if_large(self._compare(rows, y, joint), solver)
        result = fit_lsml(self.prior, data, solver, self._earlier(self.warm_start))
        self.components_, self.w_ = result.solution, sample_of(data).weights
        self._stream_ = Stream(Progress(data.total))
        return self._record(result)

    @atomic
    def partial_fit(
        self,
        quadruplets: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        classes: object = None,
    ) -> Self:
        """Update the metric with a batch of quadruplets.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            In each (a, b, c, d), a and b are closer than c and d. With a preprocessor,
            (n_quadruplets, 4) indicators.
        weights : array-like of shape (n_quadruplets,), optional
            A weight of 0 removes a quadruplet, and a weight of 2 repeats it.
        sample_weight : array-like of shape (n_quadruplets,), optional
            The same as `weights`, for use in a Pipeline. If both are given, they are
            multiplied.
        classes : ignored
            Ignored. Present for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume(self.random_state, prior=self.prior)
        solver = Solver.batched(self, self.tol, stream.seed)
        rows = self._read_batch(quadruplets, _QUADRUPLETS, solver.batching)
        joint = _joint_weights(weights, sample_weight, len(rows))
        batch, before = self._compare(rows, None, joint), stream.state
        result, progress = update_lsml(
            self.prior, batch, solver, self._earlier(), before
        )
        if before.coordinates is None:
            self.w_ = batch.with_total(progress.seen).weights
        self.components_ = result.solution
        self._stream_ = stream.then(progress)
        return self._record_batch(result)


class LSML_Supervised(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """LSML on quadruplets that are drawn from class labels.

    Parameters
    ----------
    tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
    max_iter : int, default=1000
        The maximum number of iterations.
    prior : {'identity', 'covariance', 'random'} or array-like, default='identity'
        The metric to stay close to: the identity, the inverse covariance of the
        distinct points, a random one, or a positive definite (n_features, n_features)
        matrix.
    n_constraints : int, default=None
        How many similar and how many dissimilar pairs to draw. None means
        ``20 * n_classes**2``, at most 50,000 and at most as many as exist.
    weights : array-like of shape (n_constraints,), default=None
        A weight for each quadruplet drawn.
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
    w_ : ndarray of shape (n_quadruplets,)
        The non-zero weights of the quadruplets; with 'sgd', of a sample of them.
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

    _rules = {"weights": params.ARRAY | params.NONE}
    _stream_: Stream[Progress[PriorCoordinates]] = Stream(Progress())

    def __init__(
        self,
        tol: float = 1e-3,
        max_iter: int = 1000,
        prior: Prior = "identity",
        n_constraints: int | None = None,
        weights: ArrayLike | None = None,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        num_constraints: int | Deprecated = "deprecated",
        *,
        solver: SolverName = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.tol = tol
        self.max_iter = max_iter
        self.prior = prior
        self.n_constraints = n_constraints
        self.weights = weights
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.num_constraints = num_constraints
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Draw quadruplets from the labels, and learn the metric from them.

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
        solver = Solver.batched(self, self.tol, self.random_state)
        points = self._read(X, _POINTS, solver.batching, warm=self.warm_start)
        data = labelled(points, y, unlabeled=self.unlabeled)
        n = params.respell(self.num_constraints, self.n_constraints)
        # Weights belong to listed quadruplets, so those cannot be drawn on the fly.
        drawn = stream_from_labels(data, 4, n, solver) if self.weights is None else None
        quadruplets = drawn or stream_if_large(
            draw_quadruplets(data, n, self.weights, self.random_state), solver
        )
        result = fit_lsml(
            self.prior, quadruplets, solver, self._earlier(self.warm_start)
        )
        self.components_, self.w_ = result.solution, sample_of(quadruplets).weights
        self._stream_ = Stream(Progress(quadruplets.total))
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
        solver = Solver.batched(self, self.tol, stream.seed)
        points = self._read_batch(X, _POINTS, solver.batching)
        data = labelled(points, y, unlabeled=self.unlabeled)
        before = stream.state
        n = params.respell(self.num_constraints, self.n_constraints)
        batch = draw_quadruplets(data, n, self.weights, solver.random_state)
        result, progress = update_lsml(
            self.prior, batch, solver, self._earlier(), before
        )
        if before.coordinates is None:
            self.w_ = batch.with_total(progress.seen).weights
        self.components_ = result.solution
        self._stream_ = stream.then(progress)
        return self._record_batch(result)
