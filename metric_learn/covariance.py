"""The classical Mahalanobis distance: M is the pseudo-inverse of the covariance."""

from __future__ import annotations

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from ._numerics.linalg import pseudo_inverse_root, square_root_of
from ._numerics.moments import Moments
from ._util.docs import documented
from ._util.fitting import atomic
from .base_metric import MahalanobisMixin

if TYPE_CHECKING:
    from typing_extensions import Self


@documented()
class Covariance(MahalanobisMixin):
    """Whiten the data. This uses no labels, and serves as a baseline.

    Parameters
    ----------
    $preprocessor

    Attributes
    ----------
    $components_
    $features_

    Examples
    --------
    >>> from metric_learn import Covariance
    >>> Covariance().fit([[0.0], [2.0], [4.0]]).get_mahalanobis_matrix()
    array([[0.25]])
    """

    _runs_on_dask = True
    _measures_own_spread = True

    def _update(self, X: ArrayLike) -> Self:
        moments = self._fit_input(X).map(Moments.of).reduce()
        if hasattr(self, "_moments_"):
            moments = Moments(**self._moments_) + moments
        if moments.count < 2:
            raise ValueError("Covariance needs at least 2 points, got 1 sample.")
        self._moments_: dict = vars(moments)
        self._spread_ = moments.spread
        covariance = moments.scatter / (moments.count - 1)
        self.components_ = square_root_of(pseudo_inverse_root(covariance))
        return self

    @atomic
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimate the covariance and invert it.

        Parameters
        ----------
        $X
        y : ignored
            Accepted for the sake of pipelines.

        $self
        """
        return self._update(X)

    @atomic
    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add a batch of points. The result equals `fit` on all of them.

        Parameters
        ----------
        $X
        y : ignored
            Accepted for the sake of pipelines.

        $self
        """
        return self._update(X)
