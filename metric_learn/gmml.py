"""Geometric Mean Metric Learning (Zadeh et al., 2016).

``M = (S + λ M₀⁻¹)⁻¹ ♯_t (D + λ M₀)``, where S and D sum vvᵀ over the similar and the
dissimilar pairs, and ``P ♯_t Q = P^½ (P^-½ Q P^-½)^t P^½``.
"""

from typing import Any

import numpy as np

from ._families.statistics import ScatterLearner
from ._families.supervised import PairsFromLabels
from ._numerics.arrays import Array
from ._numerics.linalg import fix_signs, square_root_of, within_whitening
from ._util import params
from ._util.docs import documented
from .base_metric import _PairsClassifierMixin

#: The candidates for ``t='auto'``. The midpoint comes first, to win a tie.
_PLACES = (0.5, 0.1, 0.3, 0.7, 0.9)


def _separation(weights: Array, near: Array, far: Array) -> float:
    """Return the gap between the mean squared distances of two kinds of pair.

    It is in standard deviations, for Gaussian differences of the given covariances.
    """
    weights = weights / weights.max()
    gap = weights @ np.diag(far - near)
    return round(gap / np.sqrt(weights @ (near**2 + far**2) @ weights), 9)


class _BaseGMML(ScatterLearner):
    _rules = {"t": params.AUTO | params.FRACTION, "regularization": params.NON_NEGATIVE}

    @property
    def _needs_both_signs(self) -> bool:  # type: ignore[override]
        return not self.regularization

    def _fit_scatters(
        self, similar: Array, dissimilar: Array, n_similar: float, n_dissimilar: float
    ) -> Array:
        covariances = similar / (n_similar or 1), dissimilar / (n_dissimilar or 1)
        if self.regularization:
            prior = self._prior_root_.T @ self._prior_root_
            similar = similar + self.regularization * np.linalg.inv(prior)
            dissimilar = dissimilar + self.regularization * prior
        # Any factors P = W Wᵀ and Q = F Fᵀ serve in place of the symmetric roots.
        overall = similar + dissimilar
        _, W = within_whitening(similar, overall)
        ratios, V = within_whitening(dissimilar, overall)
        F = overall @ V / ratios
        vectors, singular, _ = np.linalg.svd(np.linalg.pinv(W, rcond=0) @ F)
        axes, self.t_ = fix_signs(W @ vectors), self.t
        if self.t == "auto":
            near, far = (axes.T @ S @ axes for S in covariances)
            self.t_ = max(
                _PLACES, key=lambda t: _separation(singular ** (2 * t), near, far)
            )
        return square_root_of((axes * singular**self.t_).T)


_documented = documented(
    weights="""
t : float or 'auto', default='auto'
    The place on the geodesic: 0 heeds only the similar pairs, 1 only the dissimilar,
    and 0.5 gives the geometric mean. 'auto' takes whichever of 0.1, 0.3, ... 0.9 best
    separates the squared distances of the two kinds of pair.
regularization : float, default=0.0
    The weight λ of the prior, in the unit of a squared distance. At 0 the prior has no
    effect, and a singular scatter is shrunk as far as it must be."""
)


@_documented
class GMML(_PairsClassifierMixin, _BaseGMML):
    """Geometric Mean Metric Learning: a closed-form metric from pairs.

    It shrinks the similar pairs under M, and the dissimilar ones under its inverse.
    See :ref:`gmml`.

    Parameters
    ----------
    $weights
    $prior
    $preprocessor
    $random_state

    Attributes
    ----------
    $components_
    t_ : float
        The value of `t` that was used.
    $threshold_
    $features_

    Examples
    --------
    >>> from metric_learn import GMML
    >>> GMML().fit([[[0], [1]], [[0], [3]]], [1, -1]).get_mahalanobis_matrix().round(6)
    array([[3.]])
    """

    def __init__(
        self,
        *,
        t: float | str = "auto",
        regularization: float = 0.0,
        prior: Any = "identity",
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.t = t
        self.regularization = regularization
        self.prior = prior
        self.preprocessor = preprocessor
        self.random_state = random_state


@_documented
class GMML_Supervised(PairsFromLabels, _BaseGMML):
    """GMML on pairs that are drawn from class labels.

    Parameters
    ----------
    $weights
    $prior
    $n_constraints
    $preprocessor
    $random_state
    $unlabeled

    Attributes
    ----------
    $components_
    t_ : float
        The value of `t` that was used.
    $features_
    """

    def __init__(
        self,
        *,
        t: float | str = "auto",
        regularization: float = 0.0,
        prior: Any = "identity",
        n_constraints: int | None = None,
        preprocessor: Any = None,
        random_state: Any = None,
        unlabeled: Any = "auto",
    ) -> None:
        self.t = t
        self.regularization = regularization
        self.prior = prior
        self.n_constraints = n_constraints
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.unlabeled = unlabeled
