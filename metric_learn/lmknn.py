"""Large-margin k-NN for multi-label targets, loosely after Liu and Tsang (2015).

A ridge regression P predicts the label vector, and ``φ_i(y) = Pᵀx_i - y``. Minimise
``½ tr Q + (C / n) Σ ξ_i²`` over positive semi-definite Q, where
``ξ_i = max_y [|y_i - y|₁ + |φ_i(y_i)|²_Q - |φ_i(y)|²_Q]₊`` over the label vectors of
i's neighbours. Then ``L = Q^½ Pᵀ``.
"""

from __future__ import annotations

from collections.abc import Hashable
from math import ceil

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from ._data.labelled import Labelled
from ._data.moments import centre
from ._data.rows import Rows
from ._data.sampling import projection_keys
from ._data.units import point_units
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array, scatter, squared_norms
from ._numerics.linalg import psd_root
from ._search.brute import TIE_MARGIN, class_neighbors
from ._solvers import TAIL, Result, lbfgs
from ._typing import Preprocessor, Self
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import multi_labelled
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: Points that the margins are measured on, at most.
_MAX_POINTS = 20_000
#: The ridge penalties that are tried, for columns of mean squared length 1.
_RIDGES = np.logspace(-10, 2, 25)
#: A warm start gets this much of a cold one, as a map never regains a lost direction.
_REVIVAL = 1e-3


class LMkNNObjective:
    """The objective as a function of A, where ``Q = AᵀA``."""

    def __init__(
        self, predictions: Array, Y: Array, neighbors: Array, C: float
    ) -> None:
        self.predictions, self.Y, self.neighbors, self.C = predictions, Y, neighbors, C
        self._label_losses = np.array(
            [np.abs(Y - Y[j]).sum(axis=1) for j in neighbors.T]
        )

    def __call__(self, A: Array) -> tuple[float, Array]:
        """Return the objective and its gradient."""
        predicted, labels = self.predictions @ A.T, self.Y @ A.T
        negatives = [
            squared_norms(predicted - labels[others]) for others in self.neighbors.T
        ]
        excess = self._label_losses + squared_norms(predicted - labels) - negatives
        worst = self.neighbors[np.arange(len(labels)), excess.argmax(axis=0)]
        slack, weight = np.maximum(excess.max(axis=0), 0), self.C / len(labels)
        own, negative = self.predictions - self.Y, self.predictions - self.Y[worst]
        slope = scatter(own, slack) - scatter(negative, slack)
        return np.vdot(A, A) / 2 + weight * (slack @ slack), A + 4 * weight * A @ slope


def _ridge(X: Array, Y: Array) -> tuple[Array, Array, float]:
    """Return the coefficients, predictions and penalty that leave-one-out favours."""
    from sklearn.linear_model import RidgeCV

    size = np.vdot(X, X) / X.shape[1]
    if not size > 0:
        raise ValueError("The training points are all identical.")
    X = X / np.sqrt(size)
    ridge = RidgeCV(_RIDGES).fit(X, Y)
    coefficients = ridge.coef_.reshape(Y.shape[1], -1) / np.sqrt(size)
    return coefficients, ridge.predict(X).reshape(Y.shape), ridge.alpha_ * size


def _fit_label_map(
    X: Array,
    Y: Array,
    predictions: Array,
    k: int,
    C: float,
    solver: Solver,
    earlier: Array | None,
) -> Result[Array]:
    """Return A, where ``Q = AᵀA``, from an `earlier` Q if that fits the labels."""
    some = slice(None, None, ceil(len(Y) / _MAX_POINTS))
    X, Y, predictions = X[some], Y[some], predictions[some]
    k, one_group = min(k, len(Y) - 1), np.zeros(len(Y), np.intp)
    neighbors = class_neighbors(X, one_group, k, same=True, tie_margin=TIE_MARGIN)
    start = identity = np.eye(Y.shape[1])
    if earlier is not None and earlier.shape == identity.shape:
        start = psd_root(earlier) + _REVIVAL * identity
    objective = LMkNNObjective(predictions, Y, neighbors, C)
    result = solver.run(lbfgs, objective, start, tol=TAIL**2 * solver.tol)
    if (Y[neighbors] == Y[:, None]).all():
        # No margin is at stake, so Q would vanish: weigh the labels equally.
        return result.with_solution(identity)
    return result


def _prepared(points: Rows, Y: Array) -> tuple[Array, Array, Array]:
    """Return centred points and their labels in a canonical order, and their units."""
    X, keys = points.read(), projection_keys(Y)
    order = np.lexsort((keys, projection_keys(X)))
    X, combinations = centre(X[order])[1], np.unique(keys, return_inverse=True)[1]
    units = point_units(Labelled(Rows(X), combinations[order]))
    return X * units, Y[order], units


class LMkNN(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """A metric for nearest neighbours where each point has several labels.

    It embeds a point as its predicted label vector, and weighs the labels so that
    the true vector is closer than those of the point's neighbours. See :ref:`lmknn`.

    Parameters
    ----------
    n_neighbors : int, default=10
        The Euclidean neighbours whose label vectors are the negatives.
    C : float, default=10.0
        The weight of the violated margins.
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled; such rows are left out. With
        'auto' or None, every value is a class, but 'auto' warns of a -1 that looks like
        a marker.

    Attributes
    ----------
    components_ : ndarray of shape (n_labels, n_features)
        The learned linear map.
    label_metric_ : ndarray of shape (n_labels, n_labels)
        The matrix Q.
    ridge_alpha_ : float
        The penalty of the ridge regression.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The objective during training. A stochastic solver only estimates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from metric_learn import LMkNN
    >>> X, Y = make_multilabel_classification(n_classes=4, random_state=0)
    >>> LMkNN().fit_transform(X, Y).shape
    (100, 4)
    """

    label_metric_: Array
    _rules = {"C": params.POSITIVE}

    def __init__(
        self,
        *,
        n_neighbors: int = 10,
        C: float = 10.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.C = C
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples, n_labels) or (n_samples,)
            Whether each point has each label, as 0 or 1; or one class a point.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        earlier = self.label_metric_ if self.warm_start and self._has_model() else None
        points = self._read(X, Accepts(), warm=self.warm_start)
        data, Y, units = _prepared(*multi_labelled(points, y, self.unlabeled))
        coefficients, predictions, self.ridge_alpha_ = _ridge(data, Y)
        solver = Solver.of(self, self.tol)
        result = _fit_label_map(
            data, Y, predictions, self.n_neighbors, self.C, solver, earlier
        )
        _, singular, axes = np.linalg.svd(result.solution)
        self.label_metric_ = result.solution.T @ result.solution
        self.components_ = (axes.T * singular) @ axes @ coefficients * units
        return self._record(result)
