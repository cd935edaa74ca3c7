"""Gradient-boosted LMNN (Kedem et al., 2012).

``φ(x) = Lx + learning_rate Σ h_t(x)``, where L comes from LMNN and each h_t is a
regression tree fitted to the negative gradient of LMNN's loss by the embedded points.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ._families.refinement import RefiningLearner, Split
from ._numerics.arrays import TILE_SIZE, Array, Matrix, as_dense, single_if_safe, slices
from ._numerics.blocks import total
from ._numerics.geometry import Distance, Euclidean
from ._numerics.linalg import inverse_spread
from ._numerics.margins import (
    hinges,
    impostor_search,
    target_differences,
    target_neighbors,
)
from ._numerics.moments import centre
from ._numerics.threads import parallel_map
from ._numerics.trees import flatten_tree, predict_tree
from ._solvers import Report, Result
from ._solvers.early_stopping import early_stopping
from ._solvers.lbfgs import has_settled
from ._util import params
from ._util.docs import documented
from ._util.fitting import atomic
from ._util.labels import check_classes
from .base_metric import MetricTransformer
from .lmnn import LMNN

if TYPE_CHECKING:
    from typing_extensions import Self

_LEAF_SIZE = 5
_PATIENCE = 50


def embedding_loss(
    labels: Array, targets: Array, mu: float, Z: Array
) -> tuple[float, Array]:
    """Return LMNN's loss of points sorted by class, and its gradient by each point."""
    n, (exists, pulls) = len(Z), target_differences(Z, targets)
    pulled = np.einsum("kij,kij->ki", pulls, pulls)
    reach = np.where(exists, pulled + 1, -1)
    search, counts = impostor_search(Z, labels, reach.max(axis=0)), np.empty_like(reach)
    extended = np.column_stack([Z, np.ones(n, Z.dtype)])

    def push(rows: slice) -> tuple[float, Array]:
        """Return the hinge loss, and each point's weighted sum of its partners."""
        pairs, distances = search(rows)
        loss, counts[:, rows], weights = hinges(
            reach[:, rows], pairs.anchors, distances
        )
        W = pairs.matrix(weights, n)
        partners = W.T @ extended[rows]
        partners[rows] += W @ extended
        return loss, partners

    hinge, partners = total(parallel_map(push, slices(n, max(32, 8 * TILE_SIZE // n))))
    gradient = (1 - mu) * (partners[:, :-1] - partners[:, -1:] * Z)
    pulls *= (mu + (1 - mu) * counts)[..., None]
    gradient -= pulls.sum(axis=0)
    np.add.at(gradient, targets.T[exists], pulls[exists])
    return mu * pulled.sum(dtype=float) + (1 - mu) * hinge, 2 * gradient


@dataclass(eq=False)
class _BoostedDistance(Distance):
    components: Array
    mean: Array
    scale: Array
    trees: list[dict[str, Array]]

    def __post_init__(self) -> None:
        self.n_features = self.components.shape[1]

    def tree_input(self, X: Matrix) -> Array:
        # Trees work in float32, which an offset or an odd unit would overwhelm.
        return ((as_dense(X) - self.mean) * self.scale).astype(np.float32)

    def encode_queries(self, X: Matrix) -> Array:
        Z, features = X @ self.components.T, self.tree_input(X)
        for tree in self.trees:
            Z += predict_tree(tree, features)
        return Z


@documented()
class GBLMNN(RefiningLearner, MetricTransformer):
    """A nonlinear embedding: LMNN, corrected by gradient-boosted trees.

    See :ref:`gblmnn`.

    Parameters
    ----------
    n_neighbors : int, default=3
        The target neighbours of each point.
    $refinement
    validation_fraction : float or None, default=0.1
        The share of points that is held out to choose the number of trees. None keeps
        all the trees.
    learning_rate : float, default=0.05
        The weight of each tree. It is lowered for a tree that would raise the loss.
    max_depth : int, default=8
        The depth of each tree.
    $common

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear part of the embedding.
    n_trees_ : int
        The number of trees that were kept.
    $iterations_
    $features_

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from metric_learn import GBLMNN
    >>> GBLMNN(random_state=0).fit_transform(*make_moons(random_state=0)).shape
    (100, 2)
    """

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
        preprocessor: Any = None,
        random_state: Any = None,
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

    def _geometry(self) -> _BoostedDistance:
        return _BoostedDistance(self.components_, **self._boosting_)

    def _boost(
        self, features: Array, Z: Array, split: Split, rng: Generator, trees: list
    ) -> Iterator[tuple[Array, float]]:
        """Append trees, and yield the embedding and its loss after each."""
        from sklearn.tree import DecisionTreeRegressor

        train, labels = split.train, split.labels[split.train]
        targets = target_neighbors(Z[train], labels, self.n_neighbors)

        def evaluate(Z: Array) -> tuple[float, Array]:
            points = single_if_safe(Z[train])
            return embedding_loss(labels, targets, self.regularization, points)

        (loss, gradient), rate = evaluate(Z), self.learning_rate
        yield Z, loss
        history = [loss]
        while rate > 1e-4 * self.learning_rate and not has_settled(
            history, 1e-2, history[0] / 100, _PATIENCE
        ):
            seed = rng.integers(2**31)
            tree = DecisionTreeRegressor(
                max_depth=self.max_depth, min_samples_leaf=_LEAF_SIZE, random_state=seed
            )
            step = flatten_tree(tree.fit(features[train], -gradient).tree_, rate)
            moved = Z + predict_tree(step, features)
            new_loss, new_gradient = evaluate(moved)
            if new_loss < loss:
                trees.append(step)
                history.append(new_loss)
                Z, loss, gradient = moved, new_loss, new_gradient
                rate = min(1.1 * rate, self.learning_rate)
                yield Z, loss
            else:
                rate /= 2

    def _search(
        self, steps: Iterator, split: Split, *, max_iter: int, report: Report
    ) -> Result:
        def error(Z: Array) -> float:
            return split.error(Euclidean(Z.shape[1]), Z[split.held], Z[split.train])

        options = {"max_iter": max_iter, "patience": _PATIENCE, "every": 10}
        return early_stopping(
            steps, error if len(split.held) else None, report=report, **options
        )

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the embedding.

        Parameters
        ----------
        $X
        $y

        $self
        """
        data = self._fit_input(X).read()
        codes, rng = check_classes(y, len(data)), params.check_rng(self.random_state)
        self.components_ = LMNN(**self._lmnn_params()).fit(data, codes).components_
        order, split = self._split(data, codes, rng)
        mean, centred = centre(data[order])
        trees: list[dict[str, Array]] = []
        scale = inverse_spread(centred.var(axis=0))
        self._boosting_: dict[str, Any] = {"mean": mean, "scale": scale, "trees": trees}
        features = self._geometry().tree_input(data[order])
        steps = self._boost(features, centred @ self.components_.T, split, rng, trees)
        self.n_trees_, _ = self._solve(self._search, steps, split)
        del trees[self.n_trees_ :]
        return self
