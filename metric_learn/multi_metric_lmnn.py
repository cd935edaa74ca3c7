"""LMNN with a metric for each class (Weinberger and Saul, 2009).

The objective is LMNN's, but the neighbour's class picks the matrix:
``d²(i, j) = |L_class(j) (x_i - x_j)|²``. All are trained jointly, from the global one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ._families.refinement import RefiningLearner, Split
from ._families.voting import NeighborsMixin
from ._numerics.arrays import (
    TILE_SIZE,
    Array,
    Matrix,
    as_dense,
    scatter,
    single_if_safe,
    slices,
    squared_norms,
)
from ._numerics.classes import distance_factors
from ._numerics.geometry import Distance, Geometry
from ._numerics.margins import Impostors, hinges, target_differences, target_neighbors
from ._numerics.moments import centre
from ._numerics.rows import Rows
from ._numerics.search import majority, nearest
from ._numerics.threads import parallel_map
from ._solvers import Report, Result
from ._solvers.early_stopping import early_stopping, follow
from ._solvers.lbfgs import iterates
from ._util import params
from ._util.docs import documented
from ._util.fitting import atomic
from ._util.labels import check_class_codes, classifier_target
from .lmnn import LMNN

if TYPE_CHECKING:
    from typing_extensions import Self

#: Smaller classes share one metric, which keeps thousands of them affordable.
_MIN_CLASS_SIZE = 20
_PATIENCE = 10


class MultiMetricLoss:
    """The loss of points that are sorted by class; `owners` picks each one's matrix."""

    def __init__(
        self, X: Array, labels: Array, owners: Array, targets: Array, mu: float
    ) -> None:
        self.X, self.labels, self.mu = X, labels, mu
        self._members = [np.flatnonzero(owners == m) for m in range(owners.max() + 1)]
        self._exists, self._pulls = target_differences(X, targets)

    def _push(
        self, L: Array, members: Array, reach: Array
    ) -> tuple[float, Array, Array]:
        """Return the hinge loss due to the impostors that one matrix measures."""
        X, farthest = self.X, reach.max(axis=0)
        left, right = distance_factors(X @ L.T)
        right = right[:, members]
        loss, counts, push = 0.0, np.empty_like(reach), np.zeros((X.shape[1],) * 2)
        for rows in slices(len(X), 4 * TILE_SIZE // max(len(members), 1)):
            tile = left[rows] @ right
            anchors, columns = np.divmod(
                np.flatnonzero(tile < farthest[rows, None]), len(members)
            )
            strangers = self.labels[rows][anchors] != self.labels[members[columns]]
            anchors, columns = anchors[strangers], columns[strangers]
            value, counts[:, rows], weights = hinges(
                reach[:, rows], anchors, tile[anchors, columns]
            )
            pairs = Impostors(rows, anchors, columns).matrix(weights, len(members))
            crossed = X[rows].T @ (pairs @ X[members])
            push += scatter(X[rows], pairs.sum(axis=1)) + scatter(
                X[members], pairs.sum(axis=0)
            )
            push -= crossed + crossed.T
            loss += value
        return loss, counts, push

    def __call__(self, maps: Array) -> tuple[float, Array]:
        """Return the loss, and its gradient by each class's map."""
        mu, pulled = self.mu, np.zeros(self._exists.shape, self.X.dtype)
        working = list(zip(maps.astype(self.X.dtype), self._members, strict=True))
        for L, members in working:
            pulled[:, members] = np.sum((self._pulls[:, members] @ L.T) ** 2, axis=2)
        reach = np.where(self._exists, pulled + 1, -1)
        loss, counts, gradient = 0.0, np.zeros_like(reach), np.zeros_like(maps)
        pushes = parallel_map(lambda item: self._push(*item, reach), working)
        for m, (value, active, push) in enumerate(pushes):
            loss, counts = loss + value, counts + active
            gradient[m] -= 2 * (1 - mu) * maps[m] @ push
        for m, members in enumerate(self._members):
            V = self._pulls[:, members].reshape(-1, self.X.shape[1])
            gradient[m] += (
                2 * maps[m] @ scatter(V, mu + (1 - mu) * counts[:, members].ravel())
            )
        return mu * pulled.sum(dtype=float) + (1 - mu) * loss, gradient


@dataclass(eq=False)
class _OwnedDistance(Distance):
    """The distance under the map that a gallery row names in its last column."""

    maps: Array

    def __post_init__(self) -> None:
        self.n_features = self.maps.shape[2]

    def encode_queries(self, X: Matrix) -> Array:
        return as_dense(X)

    def _by_owner(self, gallery: Array) -> Iterator[tuple[Array, Array]]:
        for owner in np.unique(gallery[:, -1]):
            yield self.maps[int(owner)], np.flatnonzero(gallery[:, -1] == owner)

    def paired(self, queries: Array, gallery: Array) -> Array:
        costs, V = np.empty(len(queries)), queries - gallery[:, :-1]
        for L, rows in self._by_owner(gallery):
            costs[rows] = squared_norms(V[rows] @ L.T)
        return costs

    def tile(self, queries: Array, gallery: Array) -> tuple[Array, Array]:
        costs, error = np.empty((len(gallery), len(queries))), np.zeros(len(queries))
        left, right = queries - queries[0], gallery[:, :-1] - queries[0]
        for L, rows in self._by_owner(gallery):
            block, bound = super().tile(left @ L.T, right[rows] @ L.T)
            costs[rows], error = block.T, np.maximum(error, bound)
        return np.ascontiguousarray(costs.T), error


@dataclass(eq=False)
class _PredictedDistance(_OwnedDistance):
    """The same for points of unknown class, taken from their nearest neighbour."""

    training: Array

    def encode_gallery(self, X: Matrix) -> Array:
        _, found = nearest(_OwnedDistance(self.maps), Rows(X), Rows(self.training), 1)
        return np.column_stack([as_dense(X), self.training[found[:, 0], -1]])


@documented()
class MultiMetricLMNN(NeighborsMixin, RefiningLearner):
    """A nearest-neighbour classifier with a Mahalanobis metric for each class.

    The distance to a training point is measured with the metric of its class, so there
    is no embedding. `pair_score` and `search` take the class of the second point from
    its nearest training point. See :ref:`multi_metric_lmnn`.

    Parameters
    ----------
    n_neighbors : int, default=3
        The target neighbours of each point, and the neighbours that vote.
    $refinement
    validation_fraction : float or None, default=0.2
        The share of points on which the number of steps is chosen, before training on
        all. None trains to convergence.
    $common

    Attributes
    ----------
    components_ : ndarray of shape (n_metrics, n_components, n_features)
        The linear maps.
    metric_index_ : ndarray of shape (n_classes,)
        The map of each class. Classes of under 20 points share the last.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    $iterations_
    $features_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import MultiMetricLMNN
    >>> X, y = load_iris(return_X_y=True)
    >>> MultiMetricLMNN(random_state=0).fit(X, y).predict(X[[0, 149]])
    array([0, 2])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 3,
        regularization: float = 0.5,
        n_components: int | None = None,
        max_iter: int = 1000,
        validation_fraction: float | None = 0.2,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.regularization = regularization
        self.n_components = n_components
        self.max_iter = max_iter
        self.validation_fraction = validation_fraction
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    def _geometry(self) -> Geometry:
        return _PredictedDistance(self.components_, self._gallery_)

    def _queries(self, X: ArrayLike) -> tuple[Geometry, Rows]:
        return _OwnedDistance(self.components_), self._local_points(X, "X")

    def _search(
        self, Z: Array, owners: Array, split: Split, *, max_iter: int, report: Report
    ) -> Result:
        """Choose the number of steps on the held-out points, then train on all."""

        def steps(rows: Array | slice) -> Iterator[tuple[Array, float]]:
            labels = split.labels[rows]
            targets = target_neighbors(Z[rows], labels, self.n_neighbors)
            loss = MultiMetricLoss(
                single_if_safe(Z[rows]),
                labels,
                owners[rows],
                targets,
                self.regularization,
            )
            return iterates(
                loss, np.tile(np.eye(Z.shape[1]), (owners.max() + 1, 1, 1)), tol=1e-4
            )

        def error(maps: Array) -> float:
            gallery = np.column_stack([Z[split.train], owners[split.train]])
            return split.error(_OwnedDistance(maps), Z[split.held], gallery)

        n_steps, converged = max_iter, False
        if len(split.held):
            options = {"max_iter": max_iter, "patience": _PATIENCE, "every": 2}
            trial = early_stopping(steps(split.train), error, report=report, **options)
            n_steps, converged = trial.solution[0], trial.converged
        return follow(steps(slice(None)), n_steps, converged, report)

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metrics, and keep the points.

        Parameters
        ----------
        $X
        $y

        $self
        """
        data = self._fit_input(X).read()
        self.classes_, codes = classifier_target(y, len(data))
        L = LMNN(**self._lmnn_params()).fit(data, check_class_codes(codes)).components_
        large = np.bincount(codes) >= _MIN_CLASS_SIZE
        self.metric_index_ = np.where(large, np.cumsum(large) - 1, large.sum())
        owners = self.metric_index_[codes]
        order, split = self._split(data, codes, params.check_rng(self.random_state))
        # The global embedding is well scaled, and every class starts at its identity.
        Z = centre(data[order])[1] @ L.T
        self.components_ = self._solve(self._search, Z, owners[order], split) @ L
        self._gallery_, self._gallery_codes_ = np.column_stack([data, owners]), codes
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Predict the commonest class among the neighbours; the nearest, if tied.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """
        voters = self._voters(X)
        return self.classes_[majority(voters)]
