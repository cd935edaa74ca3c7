"""LMNN with a metric for each class (Weinberger and Saul, 2009).

The objective is LMNN's, but the neighbour's class picks the matrix:
``d²(i, j) = |L_class(j) (x_i - x_j)|²``. All are trained jointly, from the global one.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ._data.blocks import CACHE_BYTES, add, total
from ._data.moments import centre
from ._data.rows import Rows
from ._fitting.holdout import Holdout
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin
from ._neighborhood.local_batches import regions
from ._neighborhood.margins import (
    target_neighbors,
)
from ._neighborhood.multi_metric import MultiMetricLoss
from ._numerics.arrays import (
    Array,
    Matrix,
    as_dense,
    single_if_safe,
    squared_norms,
    typical_row,
)
from ._numerics.geometry import Distance, Geometry
from ._numerics.linalg import eigh
from ._ranking import find_neighbors
from ._search.exact import nearest
from ._search.voting import majority
from ._solvers import Report, Result
from ._solvers.early_stopping import early_stopping, follow
from ._solvers.lbfgs import iterates
from ._typing import ClassifierMixin, Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.labels import check_class_codes, classifier_target
from ._util.supervision import labelled_rows
from ._util.training import Accepts, read_training
from .base_metric import BaseMetricLearner
from .lmnn import LMNN

#: Smaller classes share one metric, which keeps thousands of them affordable.
_MIN_CLASS_SIZE = 20
#: It overfits within a few steps, so the error is checked often, and not for long.
_CHECK_EVERY, _PATIENCE = 2, 10
#: Where nothing is held out, the steps end once they gain this share of the loss.
_TOL = 1e-4
#: The classes differ only along this many main axes of the embedding; more would
#: cost time and fit the noise.
_OWN_RANK = 64
#: Neighbours are sought among at most this many near points. With fewer, a class's
#: matrix is free to draw in the impostors that it is not shown.
_REGION_SIZE = 10_000


@dataclass(eq=False)
class _OwnedDistance(Distance):
    """The distance under the map that a gallery row names in its last column."""

    maps: Array

    def __post_init__(self) -> None:
        self.n_features = self.maps.shape[2]

    @property
    def linear_part(self) -> Array:
        return self.maps

    @property
    def is_symmetric(self) -> bool:
        return False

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
        costs, error = np.empty((2, len(gallery), len(queries)))
        origin = typical_row(queries)
        left, right = queries - origin, gallery[:, :-1] - origin
        for L, rows in self._by_owner(gallery):
            block, bound = super().tile(left @ L.T, right[rows] @ L.T)
            costs[rows], error[rows] = block.T, bound.T
        return np.ascontiguousarray(costs.T), error.T

    def prefilter(self, sample: Array) -> None:
        return None


@dataclass(eq=False)
class _PartlyOwnedDistance(_OwnedDistance):
    """The same for maps of the first columns, plus the plain distance in the rest."""

    def _split(self, queries: Array, gallery: Array) -> tuple[tuple, tuple]:
        rank = self.maps.shape[2]
        own = queries[:, :rank], gallery[:, np.r_[:rank, -1]]
        return own, (queries[:, rank:], gallery[:, rank:-1])

    def paired(self, queries: Array, gallery: Array) -> Array:
        own, rest = self._split(queries, gallery)
        return super().paired(*own) + squared_norms(rest[0] - rest[1])

    def tile(self, queries: Array, gallery: Array) -> tuple[Array, Array]:
        own, rest = self._split(queries, gallery)
        return add(super().tile(*own), Distance.tile(self, *rest))


@dataclass(eq=False)
class _PredictedDistance(_OwnedDistance):
    """The same for points of unknown class, taken from their nearest neighbour."""

    training: Array

    def encode_gallery(self, X: Matrix) -> Array:
        _, found = nearest(_OwnedDistance(self.maps), Rows(X), Rows(self.training), 1)
        return np.column_stack([as_dense(X), self.training[found[:, 0], -1]])


def _compose(maps: Array, L: Array) -> Array:
    """Return `L` once for each of the maps, which acts on its first rows."""
    composed, rank = np.tile(L, (len(maps), 1, 1)), maps.shape[1]
    composed[:, :rank] = maps @ L[:rank]
    return composed


def _refine(
    X: Array,
    owners: Array,
    holdout: Holdout,
    lmnn: LMNN,
    rng: Generator,
    *,
    max_iter: int,
    report: Report,
) -> Result[Array]:
    """Return a map for each owner of the points, which are in the holdout's order.

    The number of steps is chosen by a run that never sees the held-out points, before
    the run on all.
    """

    def run(rows: Array | slice) -> Iterator[tuple[tuple[Array, ...], float]]:
        labels = holdout.labels[rows]
        L = lmnn.fit(X[rows], labels).components_
        # The global embedding is well scaled, so the classes' maps act on that.
        Z = X[rows] @ L.T
        if len(L) > _OWN_RANK:
            axes = eigh(Z.T @ Z)[1]
            Z, L = Z @ axes, axes.T @ L
        rank = min(len(L), _OWN_RANK)
        Z, own, mu = single_if_safe(Z), owners[rows], lmnn.regularization
        losses = [
            MultiMetricLoss(
                Z[part],
                labels[part],
                own[part],
                target_neighbors(Z[part], labels[part], lmnn.n_neighbors),
                mu,
                rank,
                room=CACHE_BYTES * len(part) / len(Z),
            )
            for part in regions(Z, labels, _REGION_SIZE, rng)
        ]

        def loss(maps: Array) -> tuple[float, Array]:
            return total(each(maps) for each in losses)

        start = np.tile(np.eye(rank), (owners.max() + 1, 1, 1))
        everyone = X @ L.T
        return (
            ((maps, L, everyone), value) for maps, value in iterates(loss, start, _TOL)
        )

    def error(model: tuple[Array, ...]) -> float:
        maps, _, Z = model
        gallery = np.column_stack([Z[holdout.train], owners[holdout.train]])
        return holdout.error(_PartlyOwnedDistance(maps), Z[holdout.held], gallery)

    n_steps, converged = max_iter, False
    if len(holdout.held):
        options = {"max_iter": max_iter, "patience": _PATIENCE, "every": _CHECK_EVERY}
        trial = early_stopping(run(holdout.train), error, report=report, **options)
        n_steps, converged = trial.solution[0], trial.converged
    result = follow(run(slice(None)), n_steps, converged, report)
    return result.with_solution(_compose(*result.solution[:2]))


def _metric_index(codes: Array) -> Array:
    """Return the map of each class; the small ones share the last."""
    large = np.bincount(codes) >= _MIN_CLASS_SIZE
    return np.where(large, np.cumsum(large) - 1, large.sum())


class MultiMetricLMNN(ClassifierMixin, _IterativeMixin, BaseMetricLearner):
    """A nearest-neighbour classifier with a Mahalanobis metric for each class.

    The distance to a training point is measured with the metric of its class, so there
    is no embedding. `pair_score` and `search` take the class of the second point from
    its nearest training point. See :ref:`multi_metric_lmnn`.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of same-class neighbours that each point is pulled toward, and the
        number of neighbours that vote in `predict`.
    regularization : float, default=0.5
        The weight of pulling neighbours closer, relative to pushing other classes away,
        between 0 and 1.
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    max_iter : int, default=1000
        The maximum number of steps, starting from LMNN's metric.
    validation_fraction : float or None, default=0.2
        The fraction of the points that is held out to choose the number of steps. The
        final model trains on all. None trains to convergence.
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
    components_ : ndarray of shape (n_metrics, n_components, n_features)
        The linear maps.
    metric_index_ : ndarray of shape (n_classes,)
        The map of each class. Classes of under 20 points share the last.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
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
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import MultiMetricLMNN
    >>> X, y = load_iris(return_X_y=True)
    >>> MultiMetricLMNN(random_state=0).fit(X, y).predict(X[[0, 100]])
    array([0, 2])
    """

    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        *,
        n_neighbors: int = 3,
        regularization: float = 0.5,
        n_components: int | None = None,
        max_iter: int = 1000,
        validation_fraction: float | None = 0.2,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.regularization = regularization
        self.n_components = n_components
        self.max_iter = max_iter
        self.validation_fraction = validation_fraction
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.unlabeled = unlabeled

    def _geometry(self) -> Geometry:
        return _PredictedDistance(self.components_, self._gallery_)

    @atomic
    def fit(
        self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None
    ) -> Self:
        """Learn the metrics, and keep the points.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.
        groups : array-like of shape (n_samples,), optional
            The subject, document or site of each point. Each group is held out as a
            whole, so that the model is validated on new groups. See :ref:`groups`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        rows = read_training(self, X, Accepts())
        self.classes_, codes = classifier_target(y, len(rows), self.unlabeled)
        data = labelled_rows(rows, check_class_codes(codes), groups)
        points, rng = data.points.read(), params.check_rng(self.random_state)
        lmnn = LMNN(
            n_neighbors=self.n_neighbors,
            regularization=self.regularization,
            n_components=self.n_components,
            random_state=self.random_state,
        )
        self.metric_index_ = _metric_index(data.target)
        owners = self.metric_index_[data.target]
        holdout = Holdout.of(data, self.validation_fraction, rng)
        centred = centre(points[holdout.order])[1]
        result = Solver.of(self).run(
            _refine, centred, owners[holdout.order], holdout, lmnn, rng
        )
        self.components_: Array = result.solution
        self._gallery_: Array = np.column_stack([points, owners])
        self._gallery_codes_ = codes
        return self._record(result)

    def kneighbors(
        self, X: ArrayLike, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the training points nearest to each point.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        n_neighbors : int, optional
            How many to find. By default, the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Nearest first; for a similarity, minus the score. Only if asked for.
        indices : ndarray of shape (n_samples, n_neighbors)
            Positions in the training data.
        """
        check_is_fitted(self)
        geometry, queries = _OwnedDistance(self.components_), self._local_points(X, "X")
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        gallery, codes = Rows(self._gallery_), self._gallery_codes_
        return find_neighbors(geometry, queries, gallery, codes, k, return_distance)

    def predict(self, X: ArrayLike) -> Array:
        """Predict the commonest class among the neighbours; the nearest, if tied.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """
        found = self.kneighbors(X, return_distance=False)
        return self.classes_[majority(self._gallery_codes_[found])]
