"""Recursive feature machines (Radhakrishnan et al., 2024).

Alternate two steps. Fit a kernel ridge regression, whose kernel is a function of
``|L (x - z)|``. Then set ``LᵀL`` to a power of the mean outer product of that
predictor's gradients, so that the directions in which it changes count the most.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from ._data.rows import Rows
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin
from ._numerics.arrays import Array, Matrix, slices
from ._numerics.threads import threaded
from ._rfm.calibration import (
    SoftmaxScaling,
    calibrated,
    make_codebook,
    probabilities,
)
from ._rfm.fit import Predictor, centred, fit_model, predict_targets
from ._rfm.intervals import Errors, fit_errors, half_widths
from ._rfm.observations import read_table
from ._typing import ClassifierMixin, Preprocessor, RegressorMixin, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.inputs import refuse_dask
from ._util.labels import check_groups
from ._util.targets import CLASS_WEIGHT, class_weights, real_targets, weighted_classes
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: The most rows that are predicted at once, and the most values that they may give.
_BLOCK, _BLOCK_VALUES = 4096, 2**20


@threaded
def _in_blocks(predict: Callable[[Matrix], Array], points: Rows, width: int) -> Array:
    """Apply a function that works with `width` values for each point."""
    refuse_dask(points.data, "A kernel predictor")
    parts = slices(len(points), min(_BLOCK, _BLOCK_VALUES // width))
    return np.concatenate([predict(points.select(part).read()) for part in parts])


class RFMClassifier(ClassifierMixin, _IterativeMixin, MahalanobisMixin):
    """A recursive feature machine: a kernel classifier that learns its own metric.

    It scales the columns itself, and chooses its own kernel, its penalty, and whether
    the metric is diagonal or full. The fitted model holds the embedded training rows.
    See :ref:`rfm`.

    Parameters
    ----------
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    class_weight : dict, 'balanced' or None, default=None
        Multiplies the weights of the points of each class, in the probabilities too.
        'balanced' gives every class the same total weight.
    max_iter : int, default=30
        The maximum number of updates of the metric.
    tol : float, default=0.04
        Stop updating the metric once an update lowers the estimated error by less than
        this fraction.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled; such rows are left out. With
        'auto' or None, every value is a class, but 'auto' warns of a -1 that looks like
        a marker.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    classes_ : ndarray of shape (n_classes,)
        The labels of the classes that have any weight.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The squared error to expect on new rows after each round, as a share of the
        target's variance.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from metric_learn import RFMClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = RFMClassifier(n_components=2).fit(X[::2], y[::2])
    >>> model.predict(X[[1, 101, 171]])
    array([0, 1, 2])
    >>> model.transform(X).shape
    (178, 2)
    """

    __metadata_request__fit = {"groups": True}
    _rules = {"class_weight": CLASS_WEIGHT}
    _predictor_: Predictor
    _calibration_: SoftmaxScaling

    def __init__(
        self,
        n_components: int | None = None,
        *,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_iter: int = 30,
        tol: float = 0.04,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.n_components = n_components
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.unlabeled = unlabeled

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric and the classifier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 0 removes a point, and a weight of 2 repeats it.
        groups : array-like of shape (n_samples,), optional
            The subject, document or site of each point. Each group is held out as a
            whole, so that the model is validated on new groups. See :ref:`groups`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        points = self._read(X, Accepts())
        self.classes_, codes, weights = weighted_classes(
            y, len(points), sample_weight, self.class_weight, self.unlabeled
        )
        table = read_table(
            points.read(), codes, weights, check_groups(groups, len(points))
        )
        emphasis = class_weights(self.class_weight, self.classes_, codes, weights)
        codebook = make_codebook(table.y)
        solver = Solver.of(self, self.tol, self.random_state)
        result = fit_model(
            table,
            codebook[table.y],
            emphasis[table.y],
            self.n_components,
            solver,
            points.bounds,
        )
        model, self._calibration_ = calibrated(result.solution, table.y, codebook)
        self.components_, self._predictor_ = model.components, model.predictor
        self._spread_ = model.spread
        return self._record(result)

    def _probabilities(self, X: Matrix) -> Array:
        predictions = predict_targets(self._predictor_, self.components_, X)
        return probabilities(self._calibration_, predictions)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the calibrated probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return _in_blocks(self._probabilities, self._input(X), len(self.classes_))

    def predict(self, X: ArrayLike) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """

        def likeliest(block: Matrix) -> Array:
            return self.classes_[self._probabilities(block).argmax(axis=1)]

        return _in_blocks(likeliest, self._input(X), len(self.classes_))


class RFMRegressor(RegressorMixin, _IterativeMixin, MahalanobisMixin):
    """A recursive feature machine: a kernel regressor that learns its own metric.

    It scales the columns and the targets itself, and chooses its own kernel, its
    penalty, and whether the metric is diagonal or full. Several targets share one
    metric. If a target is never negative in training, neither are its predictions. The
    fitted model holds the embedded training rows. See :ref:`rfm`.

    Parameters
    ----------
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    max_iter : int, default=30
        The maximum number of updates of the metric.
    tol : float, default=0.04
        Stop updating the metric once an update lowers the estimated error by less than
        this fraction.
    verbose : bool, default=False
        Show a progress bar with the objective.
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
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The squared error to expect on new rows after each round, as a share of the
        target's variance.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from metric_learn import RFMRegressor
    >>> X, y = make_friedman1(400, n_features=10, random_state=0)
    >>> model = RFMRegressor().fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.98
    True
    >>> sorted(model.feature_importances_.argsort()[-5:].tolist())
    [0, 1, 2, 3, 4]
    """

    __metadata_request__fit = {"groups": True}
    _predictor_: Predictor
    _target_shape_: tuple[int, ...]
    # Models of version 1.1.0 have neither.
    _least_: Array | float = -np.inf
    _errors_: Errors | None = None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_iter: int = 30,
        tol: float = 0.04,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric and the regressor.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The real-valued targets of each point.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 0 removes a point, and a weight of 2 repeats it.
        groups : array-like of shape (n_samples,), optional
            The subject, document or site of each point. Each group is held out as a
            whole, so that the model is validated on new groups. See :ref:`groups`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        points = self._read(X, Accepts())
        targets, weights = real_targets(y, len(points), sample_weight)
        columns = targets.reshape(len(points), -1)
        numbers = check_groups(groups, len(points))
        table = read_table(points.read(), columns, weights, numbers)
        solver = Solver.of(self, self.tol, self.random_state)
        result = fit_model(
            table, table.y, 1.0, self.n_components, solver, points.bounds
        )
        model = result.solution
        self.components_, self._predictor_ = model.components, model.predictor
        self._spread_, self._target_shape_ = model.spread, targets.shape[1:]
        self._least_ = np.where(table.y.min(axis=0) >= 0, 0, -np.inf)
        self._errors_ = fit_errors(
            self._embed(table.X), table.y - model.unseen, model.weights, model.together
        )
        return self._record(result)

    def _embed(self, X: Matrix) -> Array:
        return centred(self._predictor_, X) @ self.components_.T

    def _predict(self, X: Matrix) -> Array:
        found = predict_targets(self._predictor_, self.components_, X)
        return np.maximum(found, self._least_)

    def predict(self, X: ArrayLike) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            As `y` was in `fit`.
        """
        points, width = self._input(X), len(self._predictor_["mean"])
        found = _in_blocks(self._predict, points, width)
        return found.reshape(-1, *self._target_shape_)

    def predict_interval(self, X: ArrayLike, *, confidence: float = 0.9) -> Array:
        """Predict a range for each target. See :ref:`intervals`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        confidence : float, default=0.9
            The fraction of new rows whose target should lie in its interval, if they
            resemble the training rows. With n training rows, it can be at most
            ``n / (n + 1)``.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and the upper end.
        """
        points, errors = self._input(X), self._errors_
        params.OPEN_FRACTION.check("confidence", confidence)
        if errors is None:
            raise ValueError(
                "This model was fitted by version 1.1.0, which kept nothing to make "
                "intervals from. Call fit again."
            )

        def ends(block: Matrix) -> Array:
            middle = self._predict(block)
            half = half_widths(errors, self._embed(block), confidence)
            return np.stack(
                [np.maximum(middle - half, self._least_), middle + half], -1
            )

        found = _in_blocks(ends, points, len(errors["floors"]))
        return found.reshape(-1, *self._target_shape_, 2)
