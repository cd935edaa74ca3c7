"""The classical Mahalanobis distance: M is the pseudo-inverse of the covariance."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._data.moments import Moments
from ._data.rows import Rows
from ._data.units import column_units, faint_columns, in_units
from ._fitting.stream import Stream
from ._numerics.arrays import Array, squared_norms
from ._numerics.linalg import pseudo_inverse_root, shrunk, square_root_of
from ._typing import Preprocessor, Self
from ._util.features import fitted_columns
from ._util.fitting import atomic
from ._util.frames import Columns
from ._util.messages import brief, warn
from ._util.training import Accepts, read_training
from .base_metric import MahalanobisMixin

#: A spread below this share of the column's mean is the rounding of that mean.
_ROUNDING = 1e-15
#: The rows whose lengths are compared, and how far float16 may part those.
_LENGTH_SAMPLE, _LENGTH_TOLERANCE = 1000, 0.01
#: No embedding is more than this many times as long as it varies.
_MOST_OFFSET = 10

_ACCEPTS = Accepts(dask=True)


def _is_embedding(points: Rows, moments: Moments) -> bool:
    """Tell whether the rows are of one length, and not merely by a large offset."""
    lengths = np.sqrt(squared_norms(points.select(slice(_LENGTH_SAMPLE)).read()))
    varying = np.sqrt(np.trace(moments.scatter) / moments.count)
    even = np.ptp(lengths) <= _LENGTH_TOLERANCE * lengths.max()
    return even and lengths.max() < _MOST_OFFSET * varying


def _units(points: Rows, moments: Moments, names: Columns) -> Array:
    """Return the units of the columns, with no supervision to ask about faint ones."""
    variances = np.diag(moments.scatter) / moments.count
    dead = np.sqrt(variances) <= _ROUNDING * np.abs(moments.mean)
    faint = faint_columns(variances * ~dead)
    if faint.any() and _is_embedding(points, moments):
        dead |= faint
    elif faint.any():
        found = [names[j] if names else j for j in np.flatnonzero(faint).tolist()]
        warn(
            f"Column(s) {brief(found)} hardly vary beside the others, and "
            "whitening magnifies them. Drop them if they hold only noise, and "
            "otherwise standardise them."
        )
    return column_units(variances * ~dead) * ~dead


def fit_covariance(
    points: Rows,
    shrinkage: float | str | None,
    names: Columns,
    earlier: Moments | None = None,
) -> tuple[Array, Moments]:
    """Return the components, and the moments of these and any `earlier` points."""
    moments = points.map(Moments.of).reduce()
    if earlier is not None:
        moments = earlier + moments
    if moments.count < 2:
        raise ValueError("Covariance needs at least 2 points, got 1 sample.")
    units = _units(points, moments, names)
    covariance = in_units(moments.scatter, units) / (moments.count - 1)
    # No labels confirm what whitening lifts, so 'auto' wants a sample for each entry.
    covariance = shrunk(covariance, shrinkage, 2 * moments.count / (len(units) + 1))
    return square_root_of(pseudo_inverse_root(covariance)) * units, moments


class Covariance(MahalanobisMixin):
    """Whiten the data. This uses no labels, and serves as a baseline.

    Parameters
    ----------
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    shrinkage : float, 'auto' or None, default=None
        How far to shrink each covariance toward a multiple of the identity, from 0 to
        1. 'auto' shrinks more when there are few samples per feature. See
        :ref:`shrinkage`.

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

    def __init__(
        self,
        preprocessor: Preprocessor = None,
        *,
        shrinkage: float | Literal["auto"] | None = None,
    ) -> None:
        self.preprocessor = preprocessor
        self.shrinkage = shrinkage

    @atomic
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimate the covariance and invert it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : ignored
            Ignored. Present for compatibility with pipelines.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        points, names = read_training(self, X, _ACCEPTS), fitted_columns(self)
        self.components_, moments = fit_covariance(points, self.shrinkage, names)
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
            Ignored. Present for compatibility with pipelines.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume()
        batch = read_training(self, X, _ACCEPTS, resume=True)
        self.components_, moments = fit_covariance(
            batch, self.shrinkage, fitted_columns(self), stream.state
        )
        self._spread_, self._stream_ = moments.diagonal(), Stream(moments)
        return self
