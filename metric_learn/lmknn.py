"""Large-margin k-NN for multi-label targets, loosely after Liu and Tsang (2015).

A ridge regression P predicts the label vector, and ``φ_i(y) = Pᵀx_i - y``. Minimise
``½ tr Q + (C / n) Σ ξ_i²`` over positive semi-definite Q, where
``ξ_i = max_y [|y_i - y|₁ + |φ_i(y_i)|²_Q - |φ_i(y)|²_Q]₊`` over the label vectors of
i's neighbours. Then ``L = Q^½ Pᵀ``.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from ._families.iterative import IterativeLearner
from ._families.supervised import SupervisedLearner
from ._numerics.arrays import Array, scatter, squared_norms
from ._numerics.classes import class_neighbors
from ._numerics.linalg import psd_root
from ._numerics.moments import centre
from ._numerics.sampling import projection_keys
from ._solvers import TAIL, lbfgs
from ._util import params
from ._util.docs import documented
from ._util.fitting import atomic
from ._util.labels import check_label_matrix
from .base_metric import MahalanobisMixin

if TYPE_CHECKING:
    from typing_extensions import Self

#: Points that the margins are measured on, at most.
_MAX_POINTS = 20_000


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
        rivals = [
            squared_norms(predicted - labels[others]) for others in self.neighbors.T
        ]
        excess = self._label_losses + squared_norms(predicted - labels) - rivals
        worst = self.neighbors[np.arange(len(labels)), excess.argmax(axis=0)]
        slack, weight = np.maximum(excess.max(axis=0), 0), self.C / len(labels)
        own, rival = self.predictions - self.Y, self.predictions - self.Y[worst]
        slope = scatter(own, slack) - scatter(rival, slack)
        return np.vdot(A, A) / 2 + weight * (slack @ slack), A + 4 * weight * A @ slope


def _ridge(X: Array, Y: Array) -> tuple[Array, Array, float]:
    """Return the coefficients, predictions and penalty that leave-one-out favours."""
    from sklearn.linear_model import RidgeCV

    size = np.vdot(X, X) / X.shape[1]
    if not size > 0:
        raise ValueError("The training points are all identical.")
    X = X / np.sqrt(size)
    ridge = RidgeCV(np.logspace(-6, 2, 17)).fit(X, Y)
    coefficients = ridge.coef_.reshape(Y.shape[1], -1) / np.sqrt(size)
    return coefficients, ridge.predict(X).reshape(Y.shape), ridge.alpha_ * size


@documented()
class LMkNN(IterativeLearner, SupervisedLearner, MahalanobisMixin):
    """A metric for nearest neighbours where each point has several labels.

    It embeds a point as its predicted label vector, and weighs the labels so that
    the true vector is closer than those of the point's neighbours. See :ref:`lmknn`.

    Parameters
    ----------
    n_neighbors : int, default=10
        The Euclidean neighbours whose label vectors are the rivals.
    C : float, default=10.0
        The weight of the violated margins.
    $max_iter
    $tol
    $verbose
    $preprocessor
    $warm_start

    Attributes
    ----------
    components_ : ndarray of shape (n_labels, n_features)
        The learned linear map.
    label_metric_ : ndarray of shape (n_labels, n_labels)
        The matrix Q.
    ridge_alpha_ : float
        The penalty of the ridge regression.
    $iterations_
    $features_

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from metric_learn import LMkNN
    >>> X, Y = make_multilabel_classification(n_classes=4, random_state=0)
    >>> LMkNN().fit_transform(X, Y).shape
    (100, 4)
    """

    _rules = {"n_neighbors": params.COUNT, "C": params.POSITIVE}

    def __init__(
        self,
        *,
        n_neighbors: int = 10,
        C: float = 10.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.C = C
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.warm_start = warm_start

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples, n_labels) or (n_samples,)
            Whether each point has each label, as 0 or 1; or one class a point.

        $self
        """
        points = self._fit_input(X)
        Y = check_label_matrix(y, len(points))
        data = points.read()
        order = np.lexsort((projection_keys(Y), projection_keys(data)))
        (_, data), Y = centre(data[order]), Y[order]
        coefficients, predictions, self.ridge_alpha_ = _ridge(data, Y)

        some = slice(None, None, -(-len(Y) // _MAX_POINTS))
        data, predictions, Y = data[some], predictions[some], Y[some]
        k, one_group = min(self.n_neighbors, len(Y) - 1), np.zeros(len(Y), np.intp)
        neighbors = class_neighbors(data, one_group, k, same=True, tie_margin=1e-5)
        start = np.eye(Y.shape[1])
        if np.shape(getattr(self, "label_metric_", ())) == start.shape:
            start = psd_root(self.label_metric_) + 1e-3 * start
        objective = LMkNNObjective(predictions, Y, neighbors, self.C)
        A = self._solve(lbfgs, objective, start, tol=TAIL**2 * self.tol)
        if (Y[neighbors] == Y[:, None]).all():
            # No margin is at stake, so Q would vanish: weigh the labels equally.
            A = np.eye(len(A))
        self.label_metric_: Array = A.T @ A
        _, singular, axes = np.linalg.svd(A)
        self.components_ = (axes.T * singular) @ axes @ coefficients
        return self
