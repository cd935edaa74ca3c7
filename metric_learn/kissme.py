"""Keep It Simple and Straightforward MEtric (Köstinger et al., 2012).

``M = Σ_S⁻¹ - Σ_D⁻¹``, clipped to be positive semi-definite, where each Σ is the mean
of vvᵀ over the similar or the dissimilar pairs.
"""

from typing import Any

from ._families.statistics import ScatterLearner
from ._families.supervised import PairsFromLabels
from ._numerics.arrays import Array
from ._numerics.linalg import psd_root, within_whitening
from ._util.docs import documented
from .base_metric import _PairsClassifierMixin


class _BaseKISSME(ScatterLearner):
    _needs_both_signs = True

    def _fit_scatters(
        self, similar: Array, dissimilar: Array, n_similar: float, n_dissimilar: float
    ) -> Array:
        near, far = similar / n_similar, dissimilar / n_dissimilar
        _, near_root = within_whitening(near, near + far)
        _, far_root = within_whitening(far, near + far)
        return psd_root(near_root @ near_root.T - far_root @ far_root.T)


@documented()
class KISSME(_PairsClassifierMixin, _BaseKISSME):
    """A closed-form metric from pairs: the likelihood ratio of two Gaussians.

    It needs many more pairs than features, so reduce wide data first.
    See :ref:`kissme`.

    Parameters
    ----------
    $preprocessor

    Attributes
    ----------
    $components_
    $threshold_
    $features_

    Examples
    --------
    >>> from metric_learn import KISSME
    >>> kissme = KISSME().fit([[[0], [1]], [[0], [2]]], [1, -1])
    >>> kissme.get_mahalanobis_matrix().round(6)
    array([[0.75]])
    """

    def __init__(self, *, preprocessor: Any = None) -> None:
        self.preprocessor = preprocessor


@documented()
class KISSME_Supervised(PairsFromLabels, _BaseKISSME):
    """KISSME on pairs that are drawn from class labels.

    Parameters
    ----------
    $n_constraints
    $preprocessor
    $random_state
    $unlabeled

    Attributes
    ----------
    $components_
    $features_
    """

    def __init__(
        self,
        *,
        n_constraints: int | None = None,
        preprocessor: Any = None,
        random_state: Any = None,
        unlabeled: Any = "auto",
    ) -> None:
        self.n_constraints = n_constraints
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.unlabeled = unlabeled
