"""Keep It Simple and Straightforward MEtric (Köstinger et al., 2012).

``M = Σ_S⁻¹ - Σ_D⁻¹``, clipped to be positive semi-definite, where each Σ is the mean
of vvᵀ over the similar or the dissimilar pairs.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _PairsClassifierMixin
from ._fitting.from_labels import draw_pairs
from ._fitting.scatters import PairScatters
from ._fitting.stream import Stream
from ._mixins import _SupervisedMixin
from ._numerics.arrays import Array
from ._numerics.linalg import psd_root, shrunk, within_whitening
from ._typing import Preprocessor, Seed, Self
from ._util.calibration import check_calibration
from ._util.fitting import atomic
from ._util.supervision import labelled
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

_PAIRS, _POINTS = Accepts(2, dask=True), Accepts(dask=True)


def fit_kissme(
    scatters: PairScatters, shrinkage: float | str | None, n_points: float = np.inf
) -> Array:
    """Return the components. Pairs of few points say no more than those `n_points`."""
    scatters.require_both_signs("KISSME")
    units = scatters.units()
    near, far = scatters.in_units(units).means()
    near = shrunk(near, shrinkage, min(scatters.n_similar, n_points))
    far = shrunk(far, shrinkage, min(scatters.n_dissimilar, n_points))
    _, near_root = within_whitening(near, near + far)
    _, far_root = within_whitening(far, near + far)
    return psd_root(near_root @ near_root.T - far_root @ far_root.T) * units


class KISSME(_PairsClassifierMixin, MahalanobisMixin):
    """A closed-form metric from pairs: the likelihood ratio of two Gaussians.

    It needs many more pairs than features, so reduce wide data first.
    See :ref:`kissme`.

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
    threshold_ : float
        The distance up to which a pair is predicted to be similar.
    classes_ : ndarray of shape (2,)
        The labels of a dissimilar and of a similar pair.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from metric_learn import KISSME
    >>> kissme = KISSME().fit([[[0], [1]], [[0], [2]]], [1, -1])
    >>> kissme.get_mahalanobis_matrix().round(6)
    array([[0.75]])
    """

    _stream_: Stream[PairScatters | None] = Stream(None)
    __metadata_request__fit = {"pairs": UNUSED}
    __metadata_request__partial_fit = {"pairs": UNUSED}

    def __init__(
        self,
        *,
        preprocessor: Preprocessor = None,
        shrinkage: float | Literal["auto"] | None = None,
    ) -> None:
        self.preprocessor = preprocessor
        self.shrinkage = shrinkage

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
        data = self._label(self._read(pairs, _PAIRS), y, sample_weight)
        scatters = PairScatters.of(data)
        self.components_ = fit_kissme(scatters, self.shrinkage)
        self._stream_ = Stream(scatters)
        return self._calibrate(data, calibration)

    @atomic
    def partial_fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        *,
        calibration_params: dict[str, Any] | None = None,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Update the metric with a batch of pairs, and calibrate it on all so far.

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
        classes : array-like of shape (2,), optional
            Both labels, for a stream whose first batch may hold only one.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume()
        calibration = check_calibration(calibration_params)
        batch = self._label(
            self._read_batch(pairs, _PAIRS), y, sample_weight, classes, resume=True
        )
        scatters = PairScatters.of(batch, stream.state)
        self.components_ = fit_kissme(scatters, self.shrinkage)
        self._stream_ = Stream(scatters)
        return self._calibrate_batch(batch, calibration)


class KISSME_Supervised(_SupervisedMixin, MahalanobisMixin):
    """KISSME on pairs that are drawn from class labels.

    Parameters
    ----------
    n_constraints : int, default=None
        How many similar and how many dissimilar pairs to draw. None means
        ``20 * n_classes**2``, at most 50,000 and at most as many as exist.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled. With 'auto', negative integers
        do, with a warning, unless the labels are exactly -1 and +1. With None, every
        value is a class.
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
    """

    _stream_: Stream[PairScatters | None] = Stream(None)

    def __init__(
        self,
        *,
        n_constraints: int | None = None,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        unlabeled: Hashable = "auto",
        shrinkage: float | Literal["auto"] | None = None,
    ) -> None:
        self.n_constraints = n_constraints
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.unlabeled = unlabeled
        self.shrinkage = shrinkage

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
        data = labelled(self._read(X, _POINTS), y, unlabeled=self.unlabeled)
        scatters = PairScatters.of(
            draw_pairs(data, self.n_constraints, self.random_state)
        )
        self.components_ = fit_kissme(scatters, self.shrinkage, len(data))
        self._stream_ = Stream(scatters)
        return self

    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Update the metric with tuples drawn from one batch of labelled points.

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
        stream = self._stream_.resume(self.random_state)
        data = labelled(self._read_batch(X, _POINTS), y, unlabeled=self.unlabeled)
        scatters = PairScatters.of(
            draw_pairs(data, self.n_constraints, stream.seed), stream.state
        )
        n_points = self._spread_.count if self._spread_ else len(data)
        self.components_ = fit_kissme(scatters, self.shrinkage, n_points)
        self._stream_ = stream.then(scatters)
        return self
