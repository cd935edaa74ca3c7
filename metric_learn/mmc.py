"""Mahalanobis Metric for Clustering (Xing et al., 2002).

Maximise ``Σ_D |v|_M`` subject to ``Σ_S |v|²_M <= t``. Whitened by the similar scatter,
that is to maximise ``Σ_D |Lv| / |L|_F`` and rescale, which needs no projection. The
diagonal variant, ``min Σ_S |v|²_w - c log Σ_D |v|_w``, is the same ratio over diagonal
L, rescaled so that ``Σ_S |v|²_w = c / 2``. In a direction that the similar pairs leave
free there is no optimum, so the metric stays at its start.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _PairsClassifierMixin
from ._data.blocks import Blocks, sum_objectives
from ._data.tuples import Tuples
from ._data.units import in_units, invertible
from ._fitting.from_labels import draw_pairs
from ._fitting.scatters import PairScatters
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array, squared_norms
from ._numerics.linalg import (
    RANK_TOLERANCE,
    eigh,
    fix_signs,
    pseudo_inverse_root,
    range_basis,
    square_root_of,
    triangular,
)
from ._solvers import TAIL, Result, lbfgs
from ._typing import Deprecated, Preprocessor, Prior, Seed, Self
from ._util import params
from ._util.calibration import check_calibration
from ._util.fitting import atomic
from ._util.labels import require_both_signs
from ._util.matrices import prior_root
from ._util.supervision import labelled
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: The similar pairs' squared distances shrink by this factor from those under `init`.
_CONTRACTION = 100
#: Pairs too few to bind every direction leave others all but free, by chance. This
#: share of their mean scatter is then added to each.
_RIDGE = 0.1
#: A warm start gets this much of a cold one, as a map never regains a lost direction.
_REVIVAL = 1e-3
#: The optimum has low rank, and closer than this the solver only creeps toward it.
_LEAST_TOL = 1e-7

_PAIRS, _POINTS = Accepts(2, dask=True), Accepts(dask=True)
_RULES = {
    "max_proj": params.COUNT,
    "init": params.PRIOR | params.AUTO,
    "diagonal": params.FLAG,
    "diagonal_c": params.POSITIVE,
}


@dataclass(frozen=True)
class DistanceSum:
    """The weighted sum of the lengths of the differences `V`."""

    V: Array
    weights: Array

    def __call__(self, L: Array) -> tuple[float, Array]:
        """Return the sum and its gradient. A vector stands for a diagonal matrix."""
        Z = self.V * L if L.ndim == 1 else self.V @ L.T
        lengths = np.sqrt(squared_norms(Z))
        slopes = self.weights / np.where(lengths, lengths, 1)
        gradient = slopes @ (Z * self.V) if L.ndim == 1 else (Z.T * slopes) @ self.V
        return float(self.weights @ lengths), gradient


def _whitened(basis: Array, V: Array, similar: Array, weights: Array) -> DistanceSum:
    return DistanceSum(V * basis if basis.ndim == 1 else V @ basis, weights)


def mmc_objective(blocks: Blocks, radius: float, L: Array) -> tuple[float, Array]:
    """Return minus the sum of distances once L is scaled to the norm `radius`."""
    spread, gradient = sum_objectives(blocks, L)
    norm = np.linalg.norm(L)
    return -radius * spread / norm, radius * (spread * L / norm**2 - gradient) / norm


def _diagonal_coordinates(near: Array, far: Array) -> tuple[Array, Array, Array]:
    """Return column scales that whiten the similar pairs, and the others' spread then.

    Also returns the free columns, in which only dissimilar pairs differ, as rows.
    """
    near, far = np.diag(near), np.diag(far)
    bound = near > RANK_TOLERANCE * far
    scale = np.where(bound, near, np.inf) ** -0.5
    return scale, far * scale**2, np.eye(len(near))[~bound & (far > 0)]


def _full_coordinates(near: Array, far: Array) -> tuple[Array, Array, Array]:
    """Return the same for directions: a basis, spreads, and orthonormal free rows."""
    bound, overall = range_basis(near), range_basis(near + far)
    free = np.linalg.svd(bound.T @ overall)[2][bound.shape[1] :] @ overall.T
    if len(free):
        near = near + _RIDGE * np.trace(near) / bound.shape[1] * bound @ bound.T
    root = pseudo_inverse_root(near)
    spreads, axes = eigh(root @ far @ root.T)
    return fix_signs(root.T @ axes), 1 + spreads, free


def _resumed(components: Array, basis: Array) -> Array:
    """Return the parameters, of norm 1, that stand for `components`."""
    if basis.ndim == 1:
        start = np.linalg.norm(components, axis=0) / np.where(basis, basis, np.inf)
    else:
        start = triangular(components @ np.linalg.pinv(basis.T))
    return start / (np.linalg.norm(start) or 1)


@dataclass(frozen=True)
class MMCProblem:
    """What sets the scale: `init` for a full metric, `c` for a `diagonal` one."""

    init: Prior | Literal["auto"]
    diagonal: bool
    c: float


def fit_mmc(
    problem: MMCProblem, pairs: Tuples, solver: Solver, earlier: Array | None = None
) -> Result[Array]:
    """Return the components, from the `earlier` ones if there are any."""
    require_both_signs(pairs.similar, solver.name)
    root = prior_root(problem.init, pairs, solver.rng(), "init", definite=False)
    scatters = PairScatters.of(pairs)
    units, at_start = scatters.units(), np.vdot(root @ scatters.similar, root)
    near, far = (in_units(S, units) for S in (scatters.similar, scatters.dissimilar))
    if not (near.any() and (at_start > 0 or problem.diagonal)):
        raise ValueError(
            "MMC bounds the distances of the similar pairs, but under init they are "
            "all zero. Add similar pairs of distinct points, or change init."
        )
    budget = problem.c / 2 if problem.diagonal else at_start / _CONTRACTION
    coordinates = _diagonal_coordinates if problem.diagonal else _full_coordinates
    basis, spreads, free = coordinates(near, far)
    # The optimum lies mostly where dissimilar pairs spread most, so it starts there.
    start = spreads / spreads.max() if spreads.any() else np.ones(len(spreads))
    start = start if problem.diagonal else np.diag(start)
    if earlier is not None:
        start = _REVIVAL * start + _resumed(earlier / invertible(units), basis)

    basis = (basis.T * units).T
    dissimilar = pairs.select(np.flatnonzero(~np.asarray(pairs.similar)))
    blocks = dissimilar.map_differences(partial(_whitened, basis)).persist()
    objective = partial(mmc_objective, blocks, np.sqrt(budget))
    result = solver.run(lbfgs, objective, start, tol=max(TAIL * solver.tol, _LEAST_TOL))
    A = result.solution
    L = np.diag(np.abs(A) * basis) if problem.diagonal else A @ basis.T
    L *= np.sqrt(budget / np.vdot(L @ scatters.similar, L))
    if len(free):
        kept = root / invertible(units) @ free.T @ free * units
        # A diagonal metric has a scale of its own, to which the start is brought.
        kept *= np.sqrt(_CONTRACTION * budget / (at_start or np.inf))
        L = np.vstack([L, kept])
        L = np.diag(np.linalg.norm(L, axis=0)) if problem.diagonal else L
    return result.with_solution(square_root_of(L))


class MMC(_PairsClassifierMixin, _IterativeMixin, MahalanobisMixin):
    """Mahalanobis Metric for Clustering, from similar and dissimilar pairs.

    The optimum usually has very low rank. That tends to make both nearest-neighbour
    classification and k-means worse. See :ref:`mmc`.

    Parameters
    ----------
    max_iter : int, default=100
        The maximum number of iterations.
    max_proj : int, default=10000
        Has no effect. It is kept for compatibility with metric-learn 0.7.0.
    tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
    init : {'identity', 'covariance', 'random'} or array-like, default='identity'
        The metric that sets the scale of the result. The squared distances of the
        similar pairs will sum to a hundredth of their sum under it.
    diagonal : bool, default=False
        Learn only a weight for each feature.
    diagonal_c : float, default=1.0
        With `diagonal`, the weight of the dissimilar pairs, which sets the scale.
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
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    A_ : ndarray of shape (n_features, n_features)
        The Mahalanobis matrix.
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
    >>> from metric_learn import MMC
    >>> pairs = [[[0, 0], [1, 3]], [[5, 1], [5, 4]], [[0, 0], [2, 0]], [[5, 4], [2, 4]]]
    >>> MMC().fit(pairs, [1, 1, -1, -1]).predict(pairs)
    array([ 1,  1, -1, -1])
    """

    _rules = _RULES
    __metadata_request__fit = {"pairs": UNUSED}

    def __init__(
        self,
        max_iter: int = 100,
        max_proj: int = 10000,
        tol: float = 1e-3,
        init: Prior | Literal["auto"] = "identity",
        diagonal: bool = False,
        diagonal_c: float = 1.0,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        convergence_threshold: float | Deprecated = "deprecated",
        *,
        warm_start: bool = False,
    ) -> None:
        self.max_iter = max_iter
        self.max_proj = max_proj
        self.tol = tol
        self.init = init
        self.diagonal = diagonal
        self.diagonal_c = diagonal_c
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.convergence_threshold = convergence_threshold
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
        problem = MMCProblem(self.init, self.diagonal, self.diagonal_c)
        tol = params.respell(self.convergence_threshold, self.tol)
        solver = Solver.of(self, tol, self.random_state)
        rows = self._read(pairs, _PAIRS, warm=self.warm_start)
        data = self._label(rows, y, sample_weight)
        result = fit_mmc(problem, data, solver, self._earlier(self.warm_start))
        self.components_ = result.solution
        self.A_ = self.get_mahalanobis_matrix()
        self._record(result)
        return self._calibrate(data, calibration)


class MMC_Supervised(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """MMC on pairs that are drawn from class labels.

    Parameters
    ----------
    max_iter : int, default=100
        The maximum number of iterations.
    max_proj : int, default=10000
        Has no effect. It is kept for compatibility with metric-learn 0.7.0.
    tol : float, default=1e-6
        The relative accuracy to which the objective is maximised.
    n_constraints : int, default=None
        How many similar and how many dissimilar pairs to draw. None means
        ``20 * n_classes**2``, at most 50,000 and at most as many as exist.
    init : {'identity', 'covariance', 'random'} or array-like, default='identity'
        The metric that sets the scale of the result. The squared distances of the
        similar pairs will sum to a hundredth of their sum under it.
    diagonal : bool, default=False
        Learn only a weight for each feature.
    diagonal_c : float, default=1.0
        With `diagonal`, the weight of the dissimilar pairs, which sets the scale.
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
    A_ : ndarray of shape (n_features, n_features)
        The Mahalanobis matrix.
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

    def __init__(
        self,
        max_iter: int = 100,
        max_proj: int = 10000,
        tol: float = 1e-6,
        n_constraints: int | None = None,
        init: Prior | Literal["auto"] = "identity",
        diagonal: bool = False,
        diagonal_c: float = 1.0,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        num_constraints: int | Deprecated = "deprecated",
        convergence_threshold: float | Deprecated = "deprecated",
        *,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.max_iter = max_iter
        self.max_proj = max_proj
        self.tol = tol
        self.n_constraints = n_constraints
        self.init = init
        self.diagonal = diagonal
        self.diagonal_c = diagonal_c
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.num_constraints = num_constraints
        self.convergence_threshold = convergence_threshold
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
        problem = MMCProblem(self.init, self.diagonal, self.diagonal_c)
        tol = params.respell(self.convergence_threshold, self.tol)
        solver = Solver.of(self, tol, self.random_state)
        points = self._read(X, _POINTS, warm=self.warm_start)
        data = labelled(points, y, unlabeled=self.unlabeled)
        n = params.respell(self.num_constraints, self.n_constraints)
        pairs = draw_pairs(data, n, self.random_state)
        result = fit_mmc(problem, pairs, solver, self._earlier(self.warm_start))
        self.components_ = result.solution
        self.A_ = self.get_mahalanobis_matrix()
        return self._record(result)
