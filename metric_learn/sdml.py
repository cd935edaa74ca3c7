"""Sparse high-Dimensional Metric Learning (Qi et al., 2009).

Minimise ``tr(AM) - logdet M + λ |M|₁`` (off the diagonal), where
``A = M₀⁻¹ + η Σ y vvᵀ``. This is a graphical lasso. A is positive definite only for η
below some η_max, and soon above that the problem has no minimum.
"""

from typing import Any

import numpy as np

from ._families.iterative import IterativeLearner
from ._families.statistics import ScatterLearner
from ._families.supervised import PairsFromLabels
from ._numerics.arrays import Array
from ._solvers.glasso import UnboundedError, graphical_lasso
from ._util import params
from ._util.docs import documented
from .base_metric import _PairsClassifierMixin

#: The share of η_max that ``balance_param='auto'`` takes.
_SAFE_SHARE = 0.5


class _BalanceError(ValueError, RuntimeError):
    """A bad argument, which programs have long caught as a solver's failure."""


class _BaseSDML(IterativeLearner, ScatterLearner):
    _rules = {
        "balance_param": params.AUTO | params.NON_NEGATIVE,
        "sparsity_param": params.NON_NEGATIVE,
    }

    def _fit_scatters(
        self, similar: Array, dissimilar: Array, n_similar: float, n_dissimilar: float
    ) -> Array:
        root, signed = self._prior_root_, similar - dissimilar
        values = np.linalg.eigvalsh(root @ signed @ root.T)
        size = np.abs(values).max()
        if not (similar.any() or dissimilar.any()):
            raise ValueError("The two points of every pair are identical.")
        limit = -1 / values[0] if values[0] < -1e-12 * size else np.inf
        balance = self.balance_param
        if balance == "auto":
            # Without a limit, the pairs weigh as much as the prior on average.
            balance = (
                _SAFE_SHARE * limit if limit < np.inf else 1 / (values.mean() or 1)
            )
        inverse_root = np.linalg.inv(root)
        A = inverse_root @ inverse_root.T + balance * signed
        earlier = self._earlier_components() if self.warm_start else None
        start = None if earlier is None else earlier.T @ earlier
        try:
            M = self._solve(
                graphical_lasso, A, self.sparsity_param, start, tol=self.tol
            )
        except UnboundedError:
            raise _BalanceError(
                f"SDML has no solution for balance_param={balance:g}, as the "
                "dissimilar pairs outweigh the prior. Use 'auto', or a value below "
                f"{limit:.4g}."
            ) from None
        self.balance_param_ = float(balance)
        return np.linalg.cholesky(M).T


_documented = documented(
    weights="""
balance_param : float or 'auto', default='auto'
    The weight of the pairs against the prior. Too large a value leaves the problem
    without a solution; 'auto' takes half of the largest that is safe.
sparsity_param : float, default=0.01
    The weight of the L1 penalty on the off-diagonal entries of M.""",
    stopping="""
$max_iter
tol : float, default=1e-4
    The duality gap, for each feature, at which the solver stops.
$warm_start""",
    balance_param_="""
balance_param_ : float
    The weight that the pairs were given.""",
)


@_documented
class SDML(_PairsClassifierMixin, _BaseSDML):
    """Sparse high-Dimensional Metric Learning, from similar and dissimilar pairs.

    It learns a Mahalanobis matrix with few off-diagonal entries. See :ref:`sdml`.

    Parameters
    ----------
    $weights
    $prior
    $common
    $stopping

    Attributes
    ----------
    $components_
    $balance_param_
    $threshold_
    $iterations_
    $features_

    Examples
    --------
    >>> from metric_learn import SDML
    >>> pairs = [[[0, 0], [0, 3]], [[5, 1], [5, 4]], [[0, 0], [2, 0]], [[5, 4], [3, 4]]]
    >>> SDML().fit(pairs, [1, 1, -1, -1]).predict(pairs)
    array([ 1,  1, -1, -1])
    """

    def __init__(
        self,
        balance_param: float | str = "auto",
        sparsity_param: float = 0.01,
        prior: Any = "identity",
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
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


@_documented
class SDML_Supervised(PairsFromLabels, _BaseSDML):
    """SDML on pairs that are drawn from class labels.

    Parameters
    ----------
    $weights
    $prior
    $n_constraints
    $common
    $num_constraints
    $stopping
    $unlabeled

    Attributes
    ----------
    $components_
    $balance_param_
    $iterations_
    $features_
    """

    def __init__(
        self,
        balance_param: float | str = "auto",
        sparsity_param: float = 0.01,
        prior: Any = "identity",
        n_constraints: int | None = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        num_constraints: int = params.DEPRECATED,
        *,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        unlabeled: Any = "auto",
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
