"""Gradient-boosted LMNN (Kedem et al., 2012).

``φ(x) = Lx + learning_rate Σ h_t(x)``, where L comes from LMNN and each h_t is a
regression tree fitted to the negative gradient of LMNN's loss by the embedded points.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ._data.labelled import Labelled
from ._data.moments import centre
from ._data.rows import Rows
from ._data.units import point_units
from ._fitting.holdout import Holdout
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._neighborhood.hinge import embedding_loss
from ._neighborhood.local_batches import regions
from ._neighborhood.margins import target_neighbors
from ._neighborhood.trees import fit_tree, predict_tree
from ._numerics.arrays import Array, Matrix, as_dense, single_if_safe
from ._numerics.geometry import Distance, Euclidean, Geometry
from ._numerics.linalg import inverse_spread
from ._solvers import Result
from ._solvers.early_stopping import early_stopping
from ._solvers.lbfgs import has_settled
from ._typing import Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import classified
from ._util.training import Accepts, read_training
from .base_metric import MetricTransformer
from .lmnn import LMNN

#: One tree changes little, so the error is checked every few trees, and for long.
_CHECK_EVERY, _PATIENCE = 10, 50
#: The loss has settled once `_PATIENCE` trees gain less than this share of it.
_TOL = 1e-2
#: A loss that tends to zero is resolved only down to this share of its start.
_FLOOR = 0.01
#: A tree that raises the loss cuts the rate; one that lowers it slowly restores it.
_RATE_CUT, _RATE_GROWTH = 2, 1.1
#: At this share of `learning_rate`, no tree helps any more.
_LEAST_RATE = 1e-4
#: Neighbours are sought among at most this many near points.
_REGION_SIZE = 3000


@dataclass(eq=False)
class _BoostedDistance(Distance):
    components: Array
    mean: Array
    scale: Array
    trees: list[dict[str, Array]]

    def __post_init__(self) -> None:
        self.n_features = self.components.shape[1]

    @property
    def linear_part(self) -> Array:
        return self.components

    def tree_input(self, X: Matrix) -> Array:
        # Trees work in float32, which an offset or an odd unit would overwhelm.
        return ((as_dense(X) - self.mean) * self.scale).astype(np.float32)

    def encode_queries(self, X: Matrix) -> Array:
        Z, features = X @ self.components.T, self.tree_input(X)
        for tree in self.trees:
            Z += predict_tree(tree, features)
        return Z


@dataclass(frozen=True)
class BoostingProblem:
    """LMNN's number of targets and weight μ, and the weight and depth of a tree."""

    n_neighbors: int
    mu: float
    learning_rate: float
    max_depth: int


def _boost(
    problem: BoostingProblem,
    features: Array,
    Z: Array,
    holdout: Holdout,
    rng: Generator,
    trees: list,
) -> Iterator[tuple[Array, float]]:
    """Append to `trees`, and yield the embedding and its loss after each."""
    train, labels = holdout.train, holdout.labels[holdout.train]
    parts = [
        (rows, target_neighbors(Z[train[rows]], labels[rows], problem.n_neighbors))
        for rows in regions(Z[train], labels, _REGION_SIZE, rng)
    ]

    def evaluate(Z: Array) -> tuple[float, Array]:
        Z = single_if_safe(Z[train])
        loss, gradient = 0.0, np.empty_like(Z)
        for rows, targets in parts:
            value, gradient[rows] = embedding_loss(
                labels[rows], targets, problem.mu, Z[rows]
            )
            loss += value
        return loss, gradient

    (loss, gradient), rate = evaluate(Z), problem.learning_rate
    yield Z, loss
    history, floor = [loss], _FLOOR * loss
    while not has_settled(history, _TOL, floor, _PATIENCE):
        step = fit_tree(features[train], -rate * gradient, problem.max_depth, rng)
        moved = Z + predict_tree(step, features)
        new_loss, new_gradient = evaluate(moved)
        if new_loss < loss:
            trees.append(step)
            history.append(new_loss)
            Z, loss, gradient = moved, new_loss, new_gradient
            rate = min(_RATE_GROWTH * rate, problem.learning_rate)
            yield Z, loss
        elif (rate := rate / _RATE_CUT) <= _LEAST_RATE * problem.learning_rate:
            return


def fit_trees(
    problem: BoostingProblem,
    X: Array,
    L: Array,
    holdout: Holdout,
    solver: Solver,
    rng: Generator,
) -> Result[_BoostedDistance]:
    """Correct the map L with as many trees as help the held-out points."""
    X = X[holdout.order]
    mean, centred = centre(X)
    units = point_units(Labelled(Rows(centred), holdout.labels))
    scale = units * inverse_spread(centred.var(axis=0) * units**2)
    model = _BoostedDistance(L, mean, scale, trees=[])
    steps = _boost(
        problem, model.tree_input(X), centred @ L.T, holdout, rng, model.trees
    )

    def error(Z: Array) -> float:
        return holdout.error(Euclidean(Z.shape[1]), Z[holdout.held], Z[holdout.train])

    judge = error if len(holdout.held) else None
    result = solver.run(
        early_stopping, steps, judge, patience=_PATIENCE, every=_CHECK_EVERY
    )
    return result.with_solution(replace(model, trees=model.trees[: result.solution[0]]))


class GBLMNN(_SupervisedMixin, _IterativeMixin, MetricTransformer):
    """A nonlinear embedding: LMNN, corrected by gradient-boosted trees.

    See :ref:`gblmnn`.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of same-class neighbours that each point is pulled toward.
    regularization : float, default=0.5
        The weight of pulling neighbours closer, relative to pushing other classes away,
        between 0 and 1.
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    max_iter : int, default=1000
        The maximum number of steps, starting from LMNN's metric.
    validation_fraction : float or None, default=0.1
        The fraction of the points that is held out to choose the number of trees. None
        keeps all the trees.
    learning_rate : float, default=0.05
        The weight of each tree. It is lowered for a tree that would raise the loss.
    max_depth : int, default=8
        The depth of each tree.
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
        The linear part of the embedding.
    n_trees_ : int
        The number of trees that were kept.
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
    >>> from sklearn.datasets import make_moons
    >>> from metric_learn import GBLMNN
    >>> GBLMNN(random_state=0).fit_transform(*make_moons(random_state=0)).shape
    (100, 2)
    """

    __metadata_request__fit = {"groups": True}
    _rules = {"learning_rate": params.POSITIVE, "max_depth": params.COUNT}

    def __init__(
        self,
        *,
        n_neighbors: int = 3,
        regularization: float = 0.5,
        n_components: int | None = None,
        max_iter: int = 1000,
        validation_fraction: float | None = 0.1,
        learning_rate: float = 0.05,
        max_depth: int = 8,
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
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.unlabeled = unlabeled

    def _geometry(self) -> Geometry:
        return _BoostedDistance(self.components_, **self._boosting_)

    @atomic
    def fit(
        self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None
    ) -> Self:
        """Learn the embedding.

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
        data = classified(rows, y, self.unlabeled, groups=groups)
        points, rng = data.points.read(), params.check_rng(self.random_state)
        lmnn = LMNN(
            n_neighbors=self.n_neighbors,
            regularization=self.regularization,
            n_components=self.n_components,
            random_state=self.random_state,
        )
        holdout = Holdout.of(data, self.validation_fraction, rng)
        L = lmnn.fit(*holdout.training(points)).components_
        problem = BoostingProblem(
            self.n_neighbors, self.regularization, self.learning_rate, self.max_depth
        )
        result = fit_trees(problem, points, L, holdout, Solver.of(self), rng)
        model = result.solution
        self.components_, self.n_trees_ = L, len(model.trees)
        self._boosting_: dict[str, Any] = {
            "mean": model.mean,
            "scale": model.scale,
            "trees": model.trees,
        }
        return self._record(result)
