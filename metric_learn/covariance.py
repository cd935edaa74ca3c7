"""The classical Mahalanobis distance: M is the pseudo-inverse of the covariance."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ._fitting.stream import Stream
from ._numerics.arrays import Array
from ._numerics.linalg import pseudo_inverse_root, square_root_of
from ._numerics.moments import Moments
from ._numerics.rows import Rows
from ._typing import Self
from ._util.fitting import atomic
from ._util.training import Accepts, read_training
from .base_metric import MahalanobisMixin

_ACCEPTS = Accepts(dask=True)


def fit_covariance(
    points: Rows, earlier: Moments | None = None
) -> tuple[Array, Moments]:
    """Return the components, and the moments of these and any `earlier` points."""
    moments = points.map(Moments.of).reduce()
    if earlier is not None:
        moments = earlier + moments
    if moments.count < 2:
        raise ValueError("Covariance needs at least 2 points, got 1 sample.")
    covariance = moments.scatter / (moments.count - 1)
    return square_root_of(pseudo_inverse_root(covariance)), moments


class Covariance(MahalanobisMixin):
    """Whiten the data. This uses no labels, and serves as a baseline.

    Parameters
    ----------
    preprocessor : array-like or callable, default=None
        Turns indicators into points: an array-like indexed by position, or a callable
        from a 1D array of indicators to a 2D array. See :ref:`preprocessor`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from metric_learn import Covariance
    >>> Covariance().fit([[0.0], [2.0], [4.0]]).get_mahalanobis_matrix()
    array([[0.25]])
    """

    _stream_: Stream[Moments | None] = Stream(None)

    @atomic
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimate the covariance and invert it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : ignored
            Accepted for the sake of pipelines.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.components_, moments = fit_covariance(read_training(self, X, _ACCEPTS))
        self._spread_, self._stream_ = moments.diagonal(), Stream(moments)
        return self

    @atomic
    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add a batch of points. The result equals `fit` on all of them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : ignored
            Accepted for the sake of pipelines.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        batch = read_training(self, X, _ACCEPTS, resume=True)
        self.components_, moments = fit_covariance(batch, self._stream_.state)
        self._spread_, self._stream_ = moments.diagonal(), Stream(moments)
        return self
