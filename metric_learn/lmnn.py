"""Large Margin Nearest Neighbour (Weinberger and Saul, 2009).

Minimise ``μ Σ d²(i, j) + (1 - μ) Σ [1 + d²(i, j) - d²(i, l)]₊`` over each point i, its
target neighbours j (the nearest of its class) and all points l of other classes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ._families.neighborhood import LossMaker, NeighborhoodLearner, working_points
from ._numerics.arrays import Array, Objective, squared_norms, tiles
from ._numerics.blocks import penalised, total
from ._numerics.margins import (
    Impostors,
    hinges,
    impostor_search,
    in_blocks,
    target_neighbors,
)
from ._numerics.rows import Rows
from ._numerics.starts import Frame
from ._numerics.threads import parallel_map
from ._solvers.working_set import working_set_lbfgs
from ._util import params
from ._util.docs import documented
from ._util.labels import sorted_classes

#: The working set also holds the pairs up to this share beyond a point's squared reach:
#: the less, the less the metric has moved since the last set.
_LEAST_SLACK, _MOST_SLACK = 0.08, 0.3
#: Its size limit (64 MB). Beyond that, every evaluation searches all pairs.
_MAX_PAIRS = 4_000_000


class LMNNLoss:
    """The loss of points that are sorted by class, given their target neighbours."""

    def __init__(self, X: Array, labels: Array, targets: Array, mu: float) -> None:
        self.X, self.labels, self.mu = X, labels, mu
        self._targets, self._exists = targets.T.copy(), targets.T >= 0
        self._tiles = tiles(len(X), len(X))
        self._anchor: Array | float = 0.0

    def _embed(self, L: Array) -> tuple[Array, Array]:
        """Return the embedding, and how far each target's margin reaches."""
        Z = self.X @ L.T.astype(self.X.dtype)
        pulled = [squared_norms(Z.take(j, axis=0) - Z) for j in self._targets]
        return Z, np.where(self._exists, np.add(pulled, 1), -1)

    def _sum(
        self, L: Array, reach: Array, measure: Callable, blocks: Sequence
    ) -> tuple[float, Array]:
        """Sum over blocks, which `measure` turns into pairs and their distances.

        With W the weight of each pair's squared distance in the loss, the gradient is
        ``2 L Xᵀ (diag(degrees) - W - Wᵀ) X``, which needs no differences of points.
        """
        X, mu, n = self.X, self.mu, len(self.X)
        counts, WX = np.empty_like(reach), np.empty_like(X)

        def push(block: Any) -> tuple[float, Array]:
            pairs, distances = measure(block)
            rows = pairs.rows
            loss, counts[:, rows], active = hinges(
                reach[:, rows], pairs.anchors, distances
            )
            WX[rows] = (mu - 1) * (pairs.matrix(active, n) @ X)
            return loss, np.bincount(pairs.others, active, n)

        hinge, pushed = total(parallel_map(push, blocks))
        degrees = (mu - 1) * (pushed + counts.sum(axis=0))
        pulls = (mu + (1 - mu) * counts) * self._exists
        for j, weights in zip(self._targets, pulls, strict=True):
            WX += weights[:, None] * X.take(j, axis=0)
            degrees += weights + np.bincount(j % n, weights, n)
        half = X.T @ (degrees.astype(X.dtype)[:, None] / 2 * X - WX)
        pull = np.sum(reach[self._exists] - 1, dtype=float)
        return mu * pull + (1 - mu) * hinge, 2 * L @ (half + half.T)

    def __call__(self, L: Array) -> tuple[float, Array]:
        """Return the loss and its gradient, searching all points for impostors."""
        Z, reach = self._embed(L)
        search = impostor_search(Z, self.labels, reach.max(axis=0))
        return self._sum(L, reach, search, self._tiles)

    def _among(self, working_set: list[Impostors], L: Array) -> tuple[float, Array]:
        Z, reach = self._embed(L)
        return self._sum(
            L, reach, lambda pairs: (pairs, pairs.distances(Z)), working_set
        )

    def near(self, L: Array) -> Objective:
        """Return a cheaper lower bound, exact around L: it keeps the close pairs."""
        Z, reach = self._embed(L)
        moved, self._anchor = np.linalg.norm(L - self._anchor) / np.linalg.norm(L), L
        slack = float(np.clip(2 * moved, _LEAST_SLACK, _MOST_SLACK))
        search = impostor_search(Z, self.labels, (1 + slack) * reach.max(axis=0))
        room, working_set = _MAX_PAIRS, []
        found = parallel_map(lambda rows: search(rows)[0], self._tiles)
        for pairs in in_blocks(found, *Z.shape):
            working_set.append(pairs)
            if (room := room - len(pairs.others)) < 0:
                return self
        return partial(self._among, working_set)


def _make_loss(
    k: int, mu: float, metric: Array | None, frame: Frame, X: Array, labels: Array
) -> LMNNLoss:
    targets = target_neighbors(X if metric is None else X @ metric.T, labels, k)
    return LMNNLoss(working_points(frame, X), labels, targets, mu)


def _make_batch_loss(
    k: int, mu: float, frame: Frame, X: Array, labels: Array
) -> Objective:
    W = working_points(frame, X)

    def loss(L: Array) -> tuple[float, Array]:
        # A batch lacks a point's true neighbours anyway, and its Euclidean ones are so
        # far off that pulling them in would flatten the metric.
        return LMNNLoss(W, labels, target_neighbors(W @ L.T, labels, k), mu)(L)

    return loss


@documented()
class LMNN(NeighborhoodLearner):
    """Large Margin Nearest Neighbour, from class labels.

    It pulls each point's nearest neighbours of its class closer, and pushes the other
    classes out by a margin. See :ref:`lmnn`.

    Parameters
    ----------
    $init
    n_neighbors : int, default=3
        The target neighbours of each point; a small class gives fewer.
    min_iter : int, default=50
        Has no effect, since the solver knows when it has converged.
    max_iter : int, default=1000
        The most iterations that the solver may take in each pass.
    learn_rate : float, default=1e-7
        Has no effect, since the solver finds its own step sizes.
    regularization : float, default=0.5
        The weight of the pull against the push, between 0 and 1.
    convergence_tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
    $verbose
    $preprocessor
    $n_components
    $random_state
    k : int, default='deprecated'
        An older spelling of `n_neighbors`.
    n_passes : int, default=1
        Each pass after the first chooses the targets again, under the learned metric.
        'sgd' and `partial_fit` do so in every batch.
    $alpha
    $solver
    $warm_start

    Attributes
    ----------
    $components_
    labels_ : ndarray of shape (n_samples,)
        The class of each training point, as its rank among the classes.
    $iterations_
    $features_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import LMNN
    >>> LMNN(n_components=2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    _rules = {
        "n_neighbors": params.COUNT,
        "min_iter": params.integer(0),
        "learn_rate": params.POSITIVE,
        "regularization": params.FRACTION,
        "convergence_tol": params.NON_NEGATIVE,
        "n_passes": params.COUNT,
    }
    _auto_alpha = 10.0
    _free_scale = True
    #: The map under which the targets are chosen, during a later pass.
    _guide: Array | None = None

    def __init__(
        self,
        init: Any = "auto",
        n_neighbors: int = 3,
        min_iter: int = 50,
        max_iter: int = 1000,
        learn_rate: float = 1e-7,
        regularization: float = 0.5,
        convergence_tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Any = None,
        n_components: int | None = None,
        random_state: Any = None,
        k: int = params.DEPRECATED,
        *,
        n_passes: int = 1,
        alpha: float | str = "auto",
        solver: str = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
    ) -> None:
        self.init = init
        self.n_neighbors = n_neighbors
        self.min_iter = min_iter
        self.max_iter = max_iter
        self.learn_rate = learn_rate
        self.regularization = regularization
        self.convergence_tol = convergence_tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.n_components = n_components
        self.random_state = random_state
        self.k = k
        self.n_passes = n_passes
        self.alpha = alpha
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start

    def _check_target(self, y: Any, n: int) -> Array:
        codes = super()._check_target(y, n)
        self.labels_ = sorted_classes(y, n)[1]
        return codes

    def _loss_maker(self) -> Callable[[Frame, Array, Array], LMNNLoss]:
        return partial(_make_loss, self.n_neighbors, self.regularization, self._guide)

    def _batch_loss_maker(self) -> LossMaker:
        return partial(_make_batch_loss, self.n_neighbors, self.regularization)

    def _tolerance(self) -> float:
        return self.convergence_tol

    def _fit_sorted(self, frame: Frame, X: Array, y: Array) -> Array:
        loss, penalty = self._loss_maker()(frame, X, y), self._penalty(frame, len(X))
        return self._solve(
            working_set_lbfgs,
            penalised(loss, penalty),
            lambda A: penalised(loss.near(A), penalty),
            self._start(frame),
            tol=self.convergence_tol,
            floor=len(X) / 100,
            # With few points each kink matters, and progress comes in spurts.
            window=min(max(5, 3000 // len(X)), 20),
        )

    def _fit_points(self, points: Rows, y: Array) -> None:
        curves, converged = [], True
        for _ in range(self.n_passes):
            super()._fit_points(points, y)
            curves.append(self.loss_curve_)
            converged &= self.converged_
            self._guide = self.components_
        del self._guide
        self.loss_curve_ = np.concatenate(curves)
        self.n_iter_, self.converged_ = len(self.loss_curve_), converged
