"""Mahalanobis Metric for Clustering (Xing et al., 2002).

Maximise ``Σ_D |v|_M`` subject to ``Σ_S |v|²_M <= t``. Whitened by the similar scatter,
that is to maximise ``Σ_D |Lv| / |L|_F`` and rescale, which needs no projection. The
diagonal variant, ``min Σ_S |v|²_w - c log Σ_D |v|_w``, is the same ratio over diagonal
L, rescaled so that ``Σ_S |v|²_w = c / 2``.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ._families.iterative import IterativeLearner
from ._families.supervised import PairsFromLabels
from ._numerics.arrays import Array, squared_norms
from ._numerics.blocks import Blocks, sum_objectives
from ._numerics.linalg import (
    inverse_spread,
    square_root_of,
    triangular,
    within_whitening,
)
from ._numerics.tuples import Tuples, pair_scatters
from ._solvers import TAIL, lbfgs
from ._util import params
from ._util.docs import documented
from ._util.labels import require_both_signs
from ._util.matrices import PRIOR, prior_root
from .base_metric import MahalanobisMixin, _PairsClassifierMixin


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


def _diagonal_problem(near: Array, far: Array) -> tuple[Array, Array]:
    """Return the column scales that whiten the similar pairs, and a start."""
    near, overall = np.diag(near), np.diag(near + far)
    varies = inverse_spread(overall) > 0
    # A column that only dissimilar pairs differ in would get infinite weight.
    scale = np.where(varies, np.maximum(near, 1e-9 * overall), np.inf) ** -0.5
    return scale, np.diag(far) * scale**2


class _BaseMMC(IterativeLearner, MahalanobisMixin):
    _rules = {
        "max_proj": params.COUNT,
        "init": PRIOR | params.AUTO,
        "diagonal": params.FLAG,
        "diagonal_c": params.POSITIVE,
    }
    _runs_on_dask = True

    def _fit_tuples(self, tuples: Tuples) -> None:
        require_both_signs(tuples.similar, type(self).__name__)
        rng = params.check_rng(self.random_state)
        root = prior_root(self.init, tuples.rows, rng, "init", definite=False)
        near, far, _, _ = tuples.map_differences(pair_scatters).reduce()
        budget = (
            self.diagonal_c / 2 if self.diagonal else np.vdot(root @ near, root) / 100
        )
        if not (budget > 0 and near.any()):
            raise ValueError(
                "MMC bounds the distances of the similar pairs, but under init they "
                "are all zero. Add similar pairs of distinct points, or change init."
            )
        if self.diagonal:
            basis, ratios = _diagonal_problem(near, far)
        else:
            ratios, basis = within_whitening(near, near + far)
        # The optimum lies mostly where dissimilar pairs spread most.
        start = ratios / ratios.max()
        start = start if self.diagonal else np.diag(start)
        if (earlier := self._earlier_components()) is not None:
            start = 1e-3 * start + self._resume(earlier, basis)

        dissimilar = tuples.select(np.flatnonzero(~np.asarray(tuples.similar)))
        blocks = dissimilar.map_differences(partial(_whitened, basis)).persist()
        objective = partial(mmc_objective, blocks, np.sqrt(budget))
        solution = self._solve(lbfgs, objective, start, tol=max(TAIL * self.tol, 1e-7))
        L = np.diag(np.abs(solution) * basis) if self.diagonal else solution @ basis.T
        self.components_ = square_root_of(L * np.sqrt(budget / np.vdot(L @ near, L)))
        self.A_ = self.components_.T @ self.components_

    def _resume(self, components: Array, basis: Array) -> Array:
        if self.diagonal:
            start = np.linalg.norm(components, axis=0) / np.where(basis, basis, np.inf)
        else:
            start = triangular(components @ np.linalg.pinv(basis.T))
        return start / (np.linalg.norm(start) or 1)


_documented = documented(
    max_iter="""
max_iter : int, default=100
    The most iterations that the solver may take.
max_proj : int, default=10000
    Has no effect, since the solver needs no projections.""",
    init="""
init : {'identity', 'covariance', 'random'} or array-like, default='identity'
    The similar pairs' squared distances may sum to a hundredth of what they do under
    this metric. The problem is convex, so that scale is all it decides.
diagonal : bool, default=False
    Learn only a weight for each feature.
diagonal_c : float, default=1.0
    With `diagonal`, the weight of the dissimilar pairs, which sets the scale.""",
    A_="""
A_ : ndarray of shape (n_features, n_features)
    The Mahalanobis matrix.""",
)


@_documented
class MMC(_PairsClassifierMixin, _BaseMMC):
    """Mahalanobis Metric for Clustering, from similar and dissimilar pairs.

    The optimum usually has very low rank. That suits clustering, but tends to make
    nearest-neighbour classification worse. See :ref:`mmc`.

    Parameters
    ----------
    $max_iter
    $tol
    $init
    $common
    $convergence_threshold
    $warm_start

    Attributes
    ----------
    $components_
    $A_
    $threshold_
    $iterations_
    $features_

    Examples
    --------
    >>> from metric_learn import MMC
    >>> pairs = [[[0, 0], [1, 3]], [[5, 1], [5, 4]], [[0, 0], [2, 0]], [[5, 4], [2, 4]]]
    >>> MMC().fit(pairs, [1, 1, -1, -1]).predict(pairs)
    array([ 1,  1, -1, -1])
    """

    def __init__(
        self,
        max_iter: int = 100,
        max_proj: int = 10000,
        tol: float = 1e-3,
        init: Any = "identity",
        diagonal: bool = False,
        diagonal_c: float = 1.0,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        convergence_threshold: float = params.DEPRECATED,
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


@_documented
class MMC_Supervised(PairsFromLabels, _BaseMMC):
    """MMC on pairs that are drawn from class labels.

    Parameters
    ----------
    $max_iter
    tol : float, default=1e-6
        The relative accuracy to which the objective is maximised.
    $n_constraints
    $init
    $common
    $num_constraints
    $convergence_threshold
    $warm_start
    $unlabeled

    Attributes
    ----------
    $components_
    $A_
    $iterations_
    $features_
    """

    def __init__(
        self,
        max_iter: int = 100,
        max_proj: int = 10000,
        tol: float = 1e-6,
        n_constraints: int | None = None,
        init: Any = "identity",
        diagonal: bool = False,
        diagonal_c: float = 1.0,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        num_constraints: int = params.DEPRECATED,
        convergence_threshold: float = params.DEPRECATED,
        *,
        warm_start: bool = False,
        unlabeled: Any = "auto",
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
