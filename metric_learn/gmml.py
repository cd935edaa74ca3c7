"""Geometric Mean Metric Learning (Zadeh et al., 2016).

``M = (S + λ M₀⁻¹)⁻¹ ♯_t (D + λ M₀)``, where S and D sum vvᵀ over the similar and the
dissimilar pairs, and ``P ♯_t Q = P^½ (P^-½ Q P^-½)^t P^½``.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _PairsClassifierMixin
from ._data.units import in_units, invertible
from ._fitting.from_labels import draw_pairs
from ._fitting.scatters import ScattersAndPrior, sum_with_prior
from ._fitting.stream import Stream, snapshot
from ._mixins import _SupervisedMixin
from ._numerics.arrays import Array
from ._numerics.linalg import fix_signs, square_root_of, within_whitening
from ._typing import Preprocessor, Prior, Seed, Self
from ._util import params
from ._util.calibration import check_calibration
from ._util.fitting import atomic
from ._util.supervision import labelled
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: The candidates for ``t='auto'``. The midpoint comes first, to win a tie.
_PLACES = (0.5, 0.1, 0.3, 0.7, 0.9)

_PAIRS, _POINTS = Accepts(2, dask=True), Accepts(dask=True)
_RULES = {"t": params.AUTO | params.FRACTION, "regularization": params.NON_NEGATIVE}


def _separation(weights: Array, near: Array, far: Array) -> float:
    """Return the gap between the mean squared distances of two kinds of pair.

    It is in standard deviations, for Gaussian differences of the given covariances.
    """
    weights = weights / weights.max()
    gap = weights @ np.diag(far - near)
    return round(gap / np.sqrt(weights @ (near**2 + far**2) @ weights), 9)


def fit_gmml(
    sums: ScattersAndPrior, t: float | Literal["auto"], regularization: float
) -> tuple[Array, float]:
    """Return the components, and the value of `t` that was used."""
    units = sums.scatters.units()
    scatters = sums.scatters.in_units(units)
    similar, dissimilar = scatters.similar, scatters.dissimilar
    if regularization:
        prior = in_units(sums.root.T @ sums.root, 1 / invertible(units))
        similar = similar + regularization * np.linalg.inv(prior)
        dissimilar = dissimilar + regularization * prior
    else:
        scatters.require_both_signs("GMML without regularization")
    # Any factors P = W Wᵀ and Q = F Fᵀ serve in place of the symmetric roots.
    overall = similar + dissimilar
    _, W = within_whitening(similar, overall)
    ratios, V = within_whitening(dissimilar, overall)
    F = overall @ V / ratios
    vectors, singular, _ = np.linalg.svd(np.linalg.pinv(W, rcond=0) @ F)
    axes = fix_signs(W @ vectors)
    if t == "auto":
        near, far = (axes.T @ S @ axes for S in scatters.means())
        t = max(_PLACES, key=lambda t: _separation(singular ** (2 * t), near, far))
    return square_root_of((axes * singular**t).T) * units, t


class GMML(_PairsClassifierMixin, MahalanobisMixin):
    """Geometric Mean Metric Learning: a closed-form metric from pairs.

    It shrinks the similar pairs under M, and the dissimilar ones under its inverse.
    See :ref:`gmml`.

    Parameters
    ----------
    t : float or 'auto', default='auto'
        The balance between the two kinds of pair: 0 uses only the similar ones, 1 only
        the dissimilar ones, and 0.5 gives the geometric mean. 'auto' takes whichever of
        0.1, 0.3, ... 0.9 best separates the squared distances of the two kinds of pair.
    regularization : float, default=0.0
        The weight λ of the prior, in the unit of a squared distance. At 0 the prior has
        no effect.
    prior : {'identity', 'covariance', 'random'} or array-like, default='identity'
        The metric to stay close to: the identity, the inverse covariance of the
        distinct points, a random one, or a positive definite (n_features, n_features)
        matrix.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    t_ : float
        The value of `t` that was used.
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
    >>> from metric_learn import GMML
    >>> GMML().fit([[[0], [1]], [[0], [3]]], [1, -1]).get_mahalanobis_matrix().round(6)
    array([[3.]])
    """

    _rules = _RULES
    _stream_: Stream[ScattersAndPrior | None] = Stream(None)
    __metadata_request__fit = {"pairs": UNUSED}
    __metadata_request__partial_fit = {"pairs": UNUSED}

    def __init__(
        self,
        *,
        t: float | Literal["auto"] = "auto",
        regularization: float = 0.0,
        prior: Prior = "identity",
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
    ) -> None:
        self.t = t
        self.regularization = regularization
        self.prior = prior
        self.preprocessor = preprocessor
        self.random_state = random_state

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
        sums = sum_with_prior(data, self.prior, self.random_state)
        self.components_, self.t_ = fit_gmml(sums, self.t, self.regularization)
        self._stream_ = Stream(sums, fixed=snapshot(prior=self.prior))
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
        stream = self._stream_.resume(prior=self.prior)
        calibration = check_calibration(calibration_params)
        batch = self._label(
            self._read_batch(pairs, _PAIRS), y, sample_weight, classes, resume=True
        )
        sums = sum_with_prior(batch, self.prior, self.random_state, stream.state)
        self.components_, self.t_ = fit_gmml(sums, self.t, self.regularization)
        self._stream_ = replace(stream, state=sums)
        return self._calibrate_batch(batch, calibration)


class GMML_Supervised(_SupervisedMixin, MahalanobisMixin):
    """GMML on pairs that are drawn from class labels.

    Parameters
    ----------
    t : float or 'auto', default='auto'
        The balance between the two kinds of pair: 0 uses only the similar ones, 1 only
        the dissimilar ones, and 0.5 gives the geometric mean. 'auto' takes whichever of
        0.1, 0.3, ... 0.9 best separates the squared distances of the two kinds of pair.
    regularization : float, default=0.0
        The weight λ of the prior, in the unit of a squared distance. At 0 the prior has
        no effect.
    prior : {'identity', 'covariance', 'random'} or array-like, default='identity'
        The metric to stay close to: the identity, the inverse covariance of the
        distinct points, a random one, or a positive definite (n_features, n_features)
        matrix.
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

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    t_ : float
        The value of `t` that was used.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.
    """

    _rules = _RULES
    _stream_: Stream[ScattersAndPrior | None] = Stream(None)

    def __init__(
        self,
        *,
        t: float | Literal["auto"] = "auto",
        regularization: float = 0.0,
        prior: Prior = "identity",
        n_constraints: int | None = None,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.t = t
        self.regularization = regularization
        self.prior = prior
        self.n_constraints = n_constraints
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.unlabeled = unlabeled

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
        pairs = draw_pairs(data, self.n_constraints, self.random_state)
        sums = sum_with_prior(pairs, self.prior, self.random_state)
        self.components_, self.t_ = fit_gmml(sums, self.t, self.regularization)
        self._stream_ = Stream(sums, fixed=snapshot(prior=self.prior))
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
        stream = self._stream_.resume(self.random_state, prior=self.prior)
        data = labelled(self._read_batch(X, _POINTS), y, unlabeled=self.unlabeled)
        batch = draw_pairs(data, self.n_constraints, stream.seed)
        sums = sum_with_prior(batch, self.prior, stream.seed, stream.state)
        self.components_, self.t_ = fit_gmml(sums, self.t, self.regularization)
        self._stream_ = stream.then(sums)
        return self
