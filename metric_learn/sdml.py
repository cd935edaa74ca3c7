"""Sparse high-Dimensional Metric Learning (Qi et al., 2009).

Minimise ``tr(AM) - logdet M + λ |M|₁`` (off the diagonal), where
``A = M₀⁻¹ + η Σ y vvᵀ``. This is a graphical lasso. A is positive definite only for η
below some η_max, and soon above that the problem has no minimum.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _PairsClassifierMixin
from ._fitting.from_labels import draw_pairs
from ._fitting.scatters import ScattersAndPrior, sum_with_prior
from ._fitting.solver import Solver
from ._fitting.stream import Stream, snapshot
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array
from ._solvers import Result
from ._solvers.glasso import UnboundedError, graphical_lasso
from ._typing import Deprecated, Preprocessor, Prior, Seed, Self
from ._util import params
from ._util.calibration import check_calibration
from ._util.fitting import atomic
from ._util.supervision import labelled
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: The share of η_max that ``balance_param='auto'`` takes.
_SAFE_SHARE = 0.5

_PAIRS, _POINTS = Accepts(2, dask=True), Accepts(dask=True)
_RULES = {
    "balance_param": params.AUTO | params.NON_NEGATIVE,
    "sparsity_param": params.NON_NEGATIVE,
}


class _BalanceError(ValueError, RuntimeError):
    """A bad argument, which programs have long caught as a solver's failure."""


def fit_sdml(
    sums: ScattersAndPrior,
    balance: float | Literal["auto"],
    sparsity: float,
    solver: Solver,
    earlier: Array | None = None,
) -> tuple[Result[Array], float]:
    """Return the components, and the balance η that was used."""
    similar, dissimilar = sums.scatters.similar, sums.scatters.dissimilar
    if not (similar.any() or dissimilar.any()):
        raise ValueError("The two points of every pair are identical.")
    signed = similar - dissimilar
    values = np.linalg.eigvalsh(sums.root @ signed @ sums.root.T)
    limit = -1 / values[0] if values[0] < -1e-12 * np.abs(values).max() else np.inf
    if balance == "auto":
        # Without a limit, the pairs weigh as much as the prior on average.
        balance = float(
            _SAFE_SHARE * limit if limit < np.inf else 1 / (values.mean() or 1)
        )
    inverse_root = np.linalg.inv(sums.root)
    A = inverse_root @ inverse_root.T + balance * signed
    start = None if earlier is None else earlier.T @ earlier
    try:
        result = solver.run(graphical_lasso, A, sparsity, start, tol=solver.tol)
    except UnboundedError:
        raise _BalanceError(
            f"SDML has no solution for balance_param={balance:g}, as the dissimilar "
            f"pairs outweigh the prior. Use 'auto', or a value below {limit:.4g}."
        ) from None
    return result.with_solution(np.linalg.cholesky(result.solution).T), float(balance)


class SDML(_PairsClassifierMixin, _IterativeMixin, MahalanobisMixin):
    """Sparse high-Dimensional Metric Learning, from similar and dissimilar pairs.

    It learns a Mahalanobis matrix with few off-diagonal entries. See :ref:`sdml`.

    Parameters
    ----------
    balance_param : float or 'auto', default='auto'
        The weight of the pairs against the prior. Too large a value leaves the problem
        without a solution; 'auto' takes half of the largest that is safe.
    sparsity_param : float, default=0.01
        The weight of the L1 penalty on the off-diagonal entries of M.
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
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float, default=1e-4
        The duality gap, for each feature, at which the solver stops.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    balance_param_ : float
        The weight that the pairs were given.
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
    >>> from metric_learn import SDML
    >>> pairs = [[[0, 0], [0, 3]], [[5, 1], [5, 4]], [[0, 0], [2, 0]], [[5, 4], [3, 4]]]
    >>> SDML().fit(pairs, [1, 1, -1, -1]).predict(pairs)
    array([ 1,  1, -1, -1])
    """

    _rules = _RULES
    _stream_: Stream[ScattersAndPrior | None] = Stream(None)
    __metadata_request__fit = {"pairs": UNUSED}
    __metadata_request__partial_fit = {"pairs": UNUSED}

    def __init__(
        self,
        balance_param: float | Literal["auto"] = "auto",
        sparsity_param: float = 0.01,
        prior: Prior = "identity",
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        *,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
    ) -> None:
        self.balance_param = balance_param
        self.sparsity_param = sparsity_param
        self.prior = prior
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start

    @atomic
    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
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
        rows = self._read(pairs, _PAIRS, warm=self.warm_start)
        data = self._label(rows, y, sample_weight, resume=self.warm_start)
        sums = sum_with_prior(data, self.prior, self.random_state)
        result, self.balance_param_ = fit_sdml(
            sums,
            self.balance_param,
            self.sparsity_param,
            Solver.of(self, self.tol),
            self._earlier(self.warm_start),
        )
        self.components_ = result.solution
        self._stream_ = Stream(sums, fixed=snapshot(prior=self.prior))
        self._record(result)
        return self._calibrate(data, calibration)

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
        stream = self._stream_.resume(prior=self.prior)
        calibration = check_calibration(calibration_params)
        batch = self._label(
            self._read_batch(pairs, _PAIRS), y, sample_weight, classes, resume=True
        )
        sums = sum_with_prior(batch, self.prior, self.random_state, stream.state)
        result, self.balance_param_ = fit_sdml(
            sums,
            self.balance_param,
            self.sparsity_param,
            Solver.of(self, self.tol),
            self._earlier(self.warm_start),
        )
        self.components_ = result.solution
        self._stream_ = replace(stream, state=sums)
        self._record(result)
        return self._calibrate_batch(batch, calibration)


class SDML_Supervised(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """SDML on pairs that are drawn from class labels.

    Parameters
    ----------
    balance_param : float or 'auto', default='auto'
        The weight of the pairs against the prior. Too large a value leaves the problem
        without a solution; 'auto' takes half of the largest that is safe.
    sparsity_param : float, default=0.01
        The weight of the L1 penalty on the off-diagonal entries of M.
    prior : {'identity', 'covariance', 'random'} or array-like, default='identity'
        The metric to stay close to: the identity, the inverse covariance of the
        distinct points, a random one, or a positive definite (n_features, n_features)
        matrix.
    n_constraints : int, default=None
        How many similar and how many dissimilar pairs to draw. None means
        ``20 * n_classes**2``, at most 50,000 and at most as many as exist.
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
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float, default=1e-4
        The duality gap, for each feature, at which the solver stops.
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
    balance_param_ : float
        The weight that the pairs were given.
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

    _rules = _RULES
    _stream_: Stream[ScattersAndPrior | None] = Stream(None)

    def __init__(
        self,
        balance_param: float | Literal["auto"] = "auto",
        sparsity_param: float = 0.01,
        prior: Prior = "identity",
        n_constraints: int | None = None,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        num_constraints: int | Deprecated = "deprecated",
        *,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.balance_param = balance_param
        self.sparsity_param = sparsity_param
        self.prior = prior
        self.n_constraints = n_constraints
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.num_constraints = num_constraints
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Draw pairs from the labels, and learn the metric from them.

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
        points = self._read(X, _POINTS, warm=self.warm_start)
        data = labelled(points, y, unlabeled=self.unlabeled)
        n = params.respell(self.num_constraints, self.n_constraints)
        pairs = draw_pairs(data, n, self.random_state)
        sums = sum_with_prior(pairs, self.prior, self.random_state)
        result, self.balance_param_ = fit_sdml(
            sums,
            self.balance_param,
            self.sparsity_param,
            Solver.of(self, self.tol),
            self._earlier(self.warm_start),
        )
        self.components_ = result.solution
        self._stream_ = Stream(sums, fixed=snapshot(prior=self.prior))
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
        data = labelled(self._read_batch(X, _POINTS), y, unlabeled=self.unlabeled)
        n = params.respell(self.num_constraints, self.n_constraints)
        sums = sum_with_prior(
            draw_pairs(data, n, stream.seed), self.prior, stream.seed, stream.state
        )
        result, self.balance_param_ = fit_sdml(
            sums,
            self.balance_param,
            self.sparsity_param,
            Solver.of(self, self.tol),
            self._earlier(self.warm_start),
        )
        self.components_, self._stream_ = result.solution, stream.then(sums)
        return self._record(result)
