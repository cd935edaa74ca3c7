"""Information-Theoretic Metric Learning (Davis et al., 2007).

Minimise ``tr(M M₀⁻¹) - logdet(M M₀⁻¹) + gamma Σ (r - log r - 1)`` over the violated
pairs. For a similar pair ``r = |v|²_M / u``, violated above 1; for a dissimilar pair
``r = |v|²_M / l``, violated below 1. This is the paper's problem with its slack
variables eliminated.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from ._families.prior import PriorFrame, PriorLearner
from ._families.supervised import PairsFromLabels
from ._numerics.arrays import Array, Objective, squared_norms
from ._numerics.blocks import penalised
from ._numerics.rows import Rows
from ._numerics.sampling import sample_distinct_points
from ._numerics.tuples import Tuples
from ._solvers import TAIL, Report, Result, lbfgs
from ._util import params
from ._util.calibration import check_calibration
from ._util.docs import documented
from ._util.fitting import atomic
from ._util.values import check_array
from .base_metric import _PairsClassifierMixin

if TYPE_CHECKING:
    from typing_extensions import Self

#: Distinct points whose distances give the default bounds.
_BOUNDS_SAMPLE = 400


@dataclass(frozen=True)
class ITMLLoss:
    """The slack term, on a block of differences `V`."""

    bounds: Array
    gamma: float
    V: Array
    similar: Array
    weights: Array

    def __call__(self, L: Array) -> tuple[float, Array]:
        """Return the loss and its gradient."""
        Z = self.V @ L.T
        bound = np.where(self.similar, *self.bounds)
        r = squared_norms(Z) / bound
        # A ratio of 1 costs nothing. Identical points drawn as dissimilar get it too.
        r[((r > 1) != self.similar) | (r == 0)] = 1
        weights = self.gamma * self.weights
        slopes = weights * (1 - 1 / r) / bound
        return float(weights @ (r - np.log(r) - 1)), 2 * (Z.T * slopes) @ self.V


def _stiffness(scale: float, V: Array, similar: Array, weights: Array) -> Array:
    return scale * weights * similar


def _default_bounds(pairs: Rows, root: Array) -> Array:
    points = sample_distinct_points(pairs, _BOUNDS_SAMPLE)
    if len(points) < 2:
        raise ValueError("The points of the pairs are all identical.")
    return np.percentile(pdist((points - points[0]) @ root.T, "sqeuclidean"), [5, 95])


def _enforce_bounds(
    loss: Objective,
    divergence: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result:
    """Raise the weight of the slack until next to none is left."""
    history: list[float] = []
    for weight in 10.0 ** np.arange(9):
        result = lbfgs(
            penalised(loss, divergence, weight),
            start,
            max_iter=max_iter - len(history),
            tol=TAIL**2 * tol,
            report=report,
        )
        start, history = result.solution, history + result.history
        # The slack term also estimates how far the objective is below its limit.
        feasible = weight * loss(start)[0] <= 0.1 * tol * history[-1]
        if feasible or len(history) == max_iter:
            break
    reason = "no metric was found that meets every bound. Use a finite gamma"
    return Result(start, history, feasible, reason)


class _BaseITML(PriorLearner):
    _rules = {"gamma": params.POSITIVE | params.INFINITY}
    bounds_: Array

    def _set_bounds(self, bounds: ArrayLike | None) -> None:
        if hasattr(self, "bounds_"):  # from before a warm start
            del self.bounds_
        if bounds is not None:
            self.bounds_ = check_array(np.ravel(bounds), "bounds", (2,))
            if self.bounds_.min() < 0 or not self.bounds_[1]:
                raise ValueError(f"bounds must be positive, got {self.bounds_}.")
            # "As close as can be" needs a number to divide by.
            self.bounds_[0] = self.bounds_[0] or 1e-9 * self.bounds_[1]

    def _prepare(self, tuples: Tuples, root: Array) -> None:
        if not hasattr(self, "bounds_"):
            self.bounds_ = _default_bounds(tuples.rows, root)

    def _soft_gamma(self) -> float:
        return 1.0 if self.gamma == np.inf else self.gamma

    def _block_loss(self) -> Callable[..., Objective]:
        return partial(ITMLLoss, self.bounds_, self._soft_gamma())

    def _stiffness(self) -> Callable[..., Array]:
        return partial(_stiffness, self._soft_gamma() / self.bounds_[0])

    def _is_stochastic(self, rows: Rows) -> bool:
        if self.gamma == np.inf and self.solver == "auto":
            return False
        return super()._is_stochastic(rows)

    def _draw_objective(self, *args: Any) -> Objective:
        if self.gamma == np.inf:
            raise ValueError(
                "gamma=inf cannot be met batch by batch. Use a finite gamma, or fit "
                "with solver='lbfgs'."
            )
        return super()._draw_objective(*args)

    def _minimise(self, frame: PriorFrame, tuples: Tuples, start: Array) -> Array:
        if self.gamma < np.inf:
            return super()._minimise(frame, tuples, start)
        loss = self._loss(frame, tuples)
        return self._solve(_enforce_bounds, loss, frame.divergence, start, tol=self.tol)


_documented = documented(
    gamma="""
gamma : float, default=1.0
    The weight of the violated bounds against the prior. ``np.inf`` makes them hard.""",
    bounds="""
bounds : array-like of shape (2,), optional
    The squared distances that similar pairs should stay under and dissimilar pairs
    should exceed. By default the 5th and 95th percentiles of the squared distance
    under the prior, among a sample of the distinct points.""",
    bounds_="""
bounds_ : ndarray of shape (2,)
    The bounds that were used.""",
)


@_documented
class ITML(_PairsClassifierMixin, _BaseITML):
    """Information-Theoretic Metric Learning, from similar and dissimilar pairs.

    It brings similar pairs within one bound and dissimilar pairs beyond another,
    while staying close to a prior metric. See :ref:`itml`.

    Parameters
    ----------
    $gamma
    $max_iter
    $tol
    $prior
    $common
    $convergence_threshold
    $solver
    $warm_start

    Attributes
    ----------
    $components_
    $bounds_
    $threshold_
    $iterations_
    $features_

    Examples
    --------
    >>> from metric_learn import ITML
    >>> pairs = [[[0, 0], [0, 3]], [[5, 1], [5, 4]], [[0, 0], [2, 0]], [[5, 4], [3, 4]]]
    >>> ITML().fit(pairs, [1, 1, -1, -1]).predict(pairs)
    array([ 1,  1, -1, -1])
    """

    def __init__(
        self,
        gamma: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        prior: Any = "identity",
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        convergence_threshold: float = params.DEPRECATED,
        *,
        solver: str = "auto",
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
    def fit(  # type: ignore[override]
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
        $pairs
        $pair_y
        $bounds
        $calibration_params
        $sample_weight
        $threshold_params

        $self
        """
        self._set_bounds(bounds)
        calibration = check_calibration(calibration_params, threshold_params)
        return self._learn_pairs(self._fit_tuples, pairs, y, sample_weight, calibration)


@_documented
class ITML_Supervised(PairsFromLabels, _BaseITML):
    """ITML on pairs that are drawn from class labels.

    Parameters
    ----------
    $gamma
    $max_iter
    $tol
    $n_constraints
    $prior
    $common
    $num_constraints
    $convergence_threshold
    $solver
    $warm_start
    $unlabeled

    Attributes
    ----------
    $components_
    $bounds_
    $iterations_
    $features_
    """

    def __init__(
        self,
        gamma: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_constraints: int | None = None,
        prior: Any = "identity",
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        num_constraints: int = params.DEPRECATED,
        convergence_threshold: float = params.DEPRECATED,
        *,
        solver: str = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
        unlabeled: Any = "auto",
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
        $X
        $y
        $bounds

        $self
        """
        self._set_bounds(bounds)
        self._fit_labels(*self._labelled(X, y))
        return self
