"""Least Squared-residual Metric Learning (Liu et al., 2012).

Minimise ``tr(M M₀⁻¹) - logdet M + Σ w [d(a, b) - d(c, d)]₊²``, on unsquared distances.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._families.prior import PriorLearner
from ._families.supervised import QuadrupletsFromLabels
from ._numerics.arrays import Array, Objective, squared_norms
from ._numerics.tuples import Tuples
from ._util import params
from ._util.docs import documented
from .base_metric import _QuadrupletsClassifierMixin


@dataclass(frozen=True)
class LSMLLoss:
    """The squared residuals, on a block of differences that should be near and far."""

    near: Array
    far: Array
    weights: Array

    def __call__(self, L: Array) -> tuple[float, Array]:
        """Return the loss and its gradient."""
        Z_near, Z_far = self.near @ L.T, self.far @ L.T
        d_near, d_far = np.sqrt(squared_norms(Z_near)), np.sqrt(squared_norms(Z_far))
        wrong = np.flatnonzero(d_near > d_far)
        d_near, d_far = d_near[wrong], d_far[wrong]
        slopes = self.weights[wrong] * (d_near - d_far)
        pull = (Z_near[wrong].T * (slopes / d_near)) @ self.near[wrong]
        push = (Z_far[wrong].T * (slopes / np.where(d_far, d_far, 1))) @ self.far[wrong]
        return slopes @ (d_near - d_far), 2 * (pull - push)


def _stiffness(near: Array, far: Array, weights: Array) -> Array:
    # Few quadruplets are violated at the optimum, and those only slightly.
    return 0.02 * weights


class _BaseLSML(PriorLearner):
    def _block_loss(self) -> Callable[..., Objective]:
        return LSMLLoss

    def _stiffness(self) -> Callable[..., Array]:
        return _stiffness

    def _prepare(self, tuples: Tuples, root: Array) -> None:
        self.w_ = tuples.weights


_documented = documented(
    w_="""
w_ : ndarray of shape (n_quadruplets,)
    The non-zero weights of the quadruplets; with 'sgd', of a sample of them."""
)


@_documented
class LSML(_QuadrupletsClassifierMixin, _BaseLSML):
    """Least Squared-residual Metric Learning, from relative comparisons.

    The loss has the unit of the data, so the data's scale sets its weight against
    the prior. See :ref:`lsml`.

    Parameters
    ----------
    $tol
    $max_iter
    $prior
    $common
    $solver
    $warm_start

    Attributes
    ----------
    $components_
    $w_
    $iterations_
    $features_

    Examples
    --------
    >>> from metric_learn import LSML
    >>> quadruplets = [[[0, 0], [0, 30], [0, 0], [20, 0]]]
    >>> M = LSML().fit(quadruplets).get_mahalanobis_matrix()
    >>> bool(M[0, 0] > M[1, 1])
    True
    """

    def __init__(
        self,
        tol: float = 1e-3,
        max_iter: int = 1000,
        prior: Any = "identity",
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        *,
        solver: str = "auto",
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


@_documented
class LSML_Supervised(QuadrupletsFromLabels, _BaseLSML):
    """LSML on quadruplets that are drawn from class labels.

    Parameters
    ----------
    $tol
    $max_iter
    $prior
    $n_constraints
    weights : array-like of shape (n_constraints,), default=None
        A weight for each quadruplet drawn.
    $common
    $num_constraints
    $solver
    $warm_start
    $unlabeled

    Attributes
    ----------
    $components_
    $w_
    $iterations_
    $features_
    """

    def __init__(
        self,
        tol: float = 1e-3,
        max_iter: int = 1000,
        prior: Any = "identity",
        n_constraints: int | None = None,
        weights: Any = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        num_constraints: int = params.DEPRECATED,
        *,
        solver: str = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
        unlabeled: Any = "auto",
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
