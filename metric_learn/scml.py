"""Sparse Compositional Metric Learning (Shi et al., 2014).

``M = Σ w_k b_k b_kᵀ`` over fixed unit vectors b_k. Minimise the mean of
``[1 + d²(a, b) - d²(a, c)]₊`` plus ``β |w|₁`` over w >= 0.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal

from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _TripletsClassifierMixin
from ._fitting.solver import Solver
from ._fitting.stream import Stream, snapshot
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array
from ._scml.fit import (
    MAX_POINTS,
    SCMLProblem,
    WeightedBases,
    fit_scml,
    from_neighborhoods,
    update_scml,
)
from ._solvers.dual_averaging import DualAveraging
from ._typing import Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import labelled
from ._util.training import Accepts, Batching
from .base_metric import MahalanobisMixin

_TRIPLETS, _POINTS = Accepts(3), Accepts()
#: Of more points than it uses, a callable is asked only for the sample.
_SAMPLING = Batching("auto", max_points=MAX_POINTS)
_RULES = {
    "beta": params.NON_NEGATIVE,
    "basis": params.one_of("triplet_diffs") | params.ARRAY,
    "n_basis": params.COUNT | params.NONE,
    "gamma": params.POSITIVE,
    "output_iter": params.COUNT,
    "batch_size": params.COUNT,
}


def _problem(model: SCML | SCML_Supervised) -> SCMLProblem:
    return SCMLProblem(
        model.beta,
        model.basis,
        model.n_basis,
        model.gamma,
        model.output_iter,
        model.batch_size,
    )


def _warm_start(model: SCML | SCML_Supervised) -> WeightedBases | None:
    """Return the weighted bases for `fit` to go on from, unless others are wanted."""
    stream = model._stream_
    same = not stream.changed(basis=model.basis, n_basis=model.n_basis)
    if model.warm_start and model._has_model() and stream.resumable and same:
        return WeightedBases(model.basis_, model.weights_)
    return None


class SCML(_TripletsClassifierMixin, _IterativeMixin, MahalanobisMixin):
    """Sparse Compositional Metric Learning, from triplets.

    The metric is a sparse, non-negative mix of many rank-one metrics.
    See :ref:`scml`.

    Parameters
    ----------
    beta : float, default=1e-5
        The weight of the L1 penalty, in the unit of a squared distance. It is scaled
        down for data whose differences are below 0.1 per feature.
    basis : 'triplet_diffs' or array-like, default='triplet_diffs'
        The directions to mix: those that best order random groups of the triplets,
        or the rows of an (n_basis, n_features) array.
    n_basis : int, default=None
        How many to generate. None means ``80 * n_features``.
    gamma : float, default=5e-3
        The inverse of the step size.
    max_iter : int, default=10000
        The maximum number of stochastic steps.
    output_iter : int, default=500
        The objective is checked every so many steps, and the best iterate is kept.
    batch_size : int, default=10
        The triplets in each step.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    tol : float, default=0.0
        Stop once the objective falls by less than this over at least 1,000 steps. For
        comparison, an empty model has an objective of 1.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    basis_ : ndarray of shape (n_basis, n_features)
        The bases, of unit length.
    weights_ : ndarray of shape (n_basis,)
        Their weights, many of them zero.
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
    >>> from metric_learn import SCML
    >>> triplets = [[[0, 0], [0, 3], [2, 0]], [[5, 4], [5, 1], [3, 4]]]
    >>> SCML(random_state=0).fit(triplets).score(triplets)
    1.0
    """

    basis_: Array
    weights_: Array
    _rules = _RULES
    _stream_: Stream[DualAveraging | None] = Stream(None)
    __metadata_request__fit = {"triplets": UNUSED}
    __metadata_request__partial_fit = {"triplets": UNUSED}

    def __init__(
        self,
        beta: float = 1e-5,
        basis: Literal["triplet_diffs"] | ArrayLike = "triplet_diffs",
        n_basis: int | None = None,
        gamma: float = 5e-3,
        max_iter: int = 10000,
        output_iter: int = 500,
        batch_size: int = 10,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        *,
        tol: float = 0.0,
        warm_start: bool = False,
    ) -> None:
        self.beta = beta
        self.basis = basis
        self.n_basis = n_basis
        self.gamma = gamma
        self.max_iter = max_iter
        self.output_iter = output_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.tol = tol
        self.warm_start = warm_start

    @atomic
    def fit(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric from triplets.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            In each (a, b, c), a is closer to b than to c. With a preprocessor,
            (n_triplets, 3) indicators.
        y : array-like, optional
            Present for compatibility with pipelines. It must be None or all +1.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        start = _warm_start(self)
        rows = self._read(triplets, _TRIPLETS, warm=self.warm_start)
        data = self._compare(rows, y, sample_weight)
        result = fit_scml(
            _problem(self), data, Solver.of(self, self.tol, self.random_state), start
        )
        self.components_, self.basis_, self.weights_ = result.solution.attributes()
        self._stream_ = Stream(
            None, fixed=snapshot(basis=self.basis, n_basis=self.n_basis)
        )
        return self._record(result)

    @atomic
    def partial_fit(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        classes: object = None,
    ) -> Self:
        """Update the metric with a batch of triplets.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            In each (a, b, c), a is closer to b than to c. With a preprocessor,
            (n_triplets, 3) indicators.
        y : array-like, optional
            Present for compatibility with pipelines. It must be None or all +1.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.
        classes : ignored
            Ignored. Present for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume(
            self.random_state, basis=self.basis, n_basis=self.n_basis, gamma=self.gamma
        )
        start = WeightedBases(self.basis_, self.weights_) if self._has_model() else None
        batch = self._compare(self._read_batch(triplets, _TRIPLETS), y, sample_weight)
        result, state = update_scml(
            _problem(self),
            batch,
            Solver.of(self, seed=stream.seed),
            start,
            stream.state,
        )
        self.components_, self.basis_, self.weights_ = result.solution.attributes()
        self._stream_ = stream.then(state)
        return self._record_batch(result)


class SCML_Supervised(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """SCML on triplets of each point's nearest neighbours.

    Above 20,000 points, the triplets come from a random sample of that size. If the
    neighbours are too noisy to learn from, random triplets are used instead.

    Parameters
    ----------
    k_genuine : int, default=3
        The neighbours of the same class that each point forms triplets with.
    k_impostor : int, default=10
        The neighbours of other classes.
    beta : float, default=1e-5
        The weight of the L1 penalty, in the unit of a squared distance. It is scaled
        down for data whose differences are below 0.1 per feature.
    basis : {'lda', 'triplet_diffs'} or array-like, default='lda'
        The directions to mix: Fisher's directions in the neighbourhoods of k-means
        centres, those that best order random groups of the triplets, or the rows of
        an (n_basis, n_features) array.
    n_basis : int, default=None
        How many to generate. None means ``20 * n_features`` for 'lda', and
        ``80 * n_features`` for 'triplet_diffs'.
    gamma : float, default=5e-3
        The inverse of the step size.
    max_iter : int, default=10000
        The maximum number of stochastic steps.
    output_iter : int, default=500
        The objective is checked every so many steps, and the best iterate is kept.
    batch_size : int, default=10
        The triplets in each step.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    tol : float, default=0.01
        Stop once the objective falls by less than this over at least 1,000 steps. For
        comparison, an empty model has an objective of 1.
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
    basis_ : ndarray of shape (n_basis, n_features)
        The bases, of unit length.
    weights_ : ndarray of shape (n_basis,)
        Their weights, many of them zero.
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

    basis_: Array
    weights_: Array
    _rules = _RULES | {
        "k_genuine": params.COUNT,
        "k_impostor": params.COUNT,
        "basis": params.one_of("lda", "triplet_diffs") | params.ARRAY,
    }
    _stream_: Stream[DualAveraging | None] = Stream(None)

    def __init__(
        self,
        k_genuine: int = 3,
        k_impostor: int = 10,
        beta: float = 1e-5,
        basis: Literal["lda", "triplet_diffs"] | ArrayLike = "lda",
        n_basis: int | None = None,
        gamma: float = 5e-3,
        max_iter: int = 10000,
        output_iter: int = 500,
        batch_size: int = 10,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        *,
        tol: float = 0.01,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.k_genuine = k_genuine
        self.k_impostor = k_impostor
        self.beta = beta
        self.basis = basis
        self.n_basis = n_basis
        self.gamma = gamma
        self.max_iter = max_iter
        self.output_iter = output_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.tol = tol
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Draw triplets from the labels, and learn the metric from them.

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
        start = _warm_start(self)
        points = self._read(X, _POINTS, _SAMPLING, warm=self.warm_start)
        data = labelled(points, y, unlabeled=self.unlabeled)
        problem, ks = _problem(self), (self.k_genuine, self.k_impostor)
        triplets, start = from_neighborhoods(
            problem, data, ks, self.random_state, start
        )
        result = fit_scml(
            problem, triplets, Solver.of(self, self.tol, self.random_state), start
        )
        self.components_, self.basis_, self.weights_ = result.solution.attributes()
        self._stream_ = Stream(
            None, fixed=snapshot(basis=self.basis, n_basis=self.n_basis)
        )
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
        stream = self._stream_.resume(
            self.random_state, basis=self.basis, n_basis=self.n_basis, gamma=self.gamma
        )
        start = WeightedBases(self.basis_, self.weights_) if self._has_model() else None
        points = self._read_batch(X, _POINTS, _SAMPLING)
        data = labelled(points, y, unlabeled=self.unlabeled)
        problem, ks = _problem(self), (self.k_genuine, self.k_impostor)
        batch, start = from_neighborhoods(problem, data, ks, stream.seed, start)
        result, state = update_scml(
            problem, batch, Solver.of(self, seed=stream.seed), start, stream.state
        )
        self.components_, self.basis_, self.weights_ = result.solution.attributes()
        self._stream_ = stream.then(state)
        return self._record_batch(result)
