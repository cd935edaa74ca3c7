"""Large Margin Nearest Neighbour (Weinberger and Saul, 2009).

Minimise ``μ Σ d²(i, j) + (1 - μ) Σ [1 + d²(i, j) - d²(i, l)]₊`` over each point i, its
target neighbours j (the nearest of its class) and all points l of other classes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ._families.neighborhood import LossMaker, NeighborhoodLearner, working_points
from ._numerics.arrays import Array, Objective, squared_norms, tiles
from ._numerics.blocks import penalised, total
from ._numerics.classes import class_neighbors, distance_factors
from ._numerics.margins import Impostors, find_impostors, hinges
from ._numerics.moments import centre
from ._numerics.rows import Rows
from ._numerics.starts import Frame
from ._numerics.threads import parallel_map
from ._solvers.working_set import working_set_lbfgs
from ._util import params
from ._util.docs import documented

_SLACK = 1.3
_MAX_PAIRS = 4_000_000
_BLOCK_PAIRS = 30_000


def target_neighbors(X: Array, labels: Array, k: int) -> Array:
    """Return each point's `k` nearest of its class, padded with -1."""
    k = max(1, min(k, np.bincount(labels).max() - 1))
    return class_neighbors(centre(X)[1], labels, k, same=True, tie_margin=1e-5)


class LMNNLoss:
    """The loss of points that are sorted by class, given their target neighbours."""

    def __init__(self, X: Array, labels: Array, targets: Array, mu: float) -> None:
        self.X, self.labels, self.mu = X, labels, mu
        self._exists = targets.T >= 0
        self._pulls = (X[targets.T] - X) * self._exists[..., None]

    def _embed(self, L: Array) -> tuple[Array, Array, Array]:
        """Return the embedding, and the distance and the reach of each target."""
        L = L.T.astype(self.X.dtype)
        pulled = squared_norms(self._pulls.reshape(-1, len(L)) @ L)
        pulled = pulled.reshape(self._exists.shape)
        return self.X @ L, pulled, np.where(self._exists, pulled + 1, -1)

    def _push(self, reach: Array, pairs: Impostors, distances: Array) -> tuple:
        """Return the hinge loss of some pairs, and the parts of its gradient."""
        X = self.X
        loss, per_target, per_pair = hinges(reach[:, pairs.rows], pairs.anchors, distances)
        crossed = X[pairs.rows].T @ (pairs.matrix(per_pair, len(X)) @ X)
        degrees = np.bincount(pairs.others, per_pair, len(X))
        return per_target, (loss, degrees, crossed)

    def _combine(self, L: Array, pulled: Array, pushes: Any) -> tuple[float, Array]:
        counts, parts = zip(*pushes, strict=True)
        loss, degrees, crossed = total(parts)
        counts = np.hstack(counts)
        X, mu = self.X, self.mu
        V = self._pulls.reshape(-1, X.shape[1])
        pull = (V.T * (mu + (1 - mu) * counts.ravel())) @ V
        degrees = (degrees + counts.sum(axis=0)).astype(X.dtype)
        push = (X.T * degrees) @ X - crossed - crossed.T
        value = mu * pulled.sum(dtype=float) + (1 - mu) * loss
        return value, 2 * L @ (pull - (1 - mu) * push)

    def __call__(self, L: Array) -> tuple[float, Array]:
        """Return the loss and its gradient, searching all points for impostors."""
        Z, pulled, reach = self._embed(L)
        search = partial(find_impostors, *distance_factors(Z), self.labels)
        farthest = reach.max(axis=0)

        def push(rows: slice) -> tuple:
            return self._push(reach, *search(farthest[rows], rows))

        return self._combine(L, pulled, parallel_map(push, tiles(len(Z), len(Z))))

    def _on(self, working_set: list[Impostors], L: Array) -> tuple[float, Array]:
        Z, pulled, reach = self._embed(L)

        def push(pairs: Impostors) -> tuple:
            return self._push(reach, pairs, pairs.distances(Z))

        return self._combine(L, pulled, parallel_map(push, working_set))

    def near(self, L: Array) -> Objective:
        """Return a cheaper lower bound, exact around L: it keeps the close pairs."""
        Z, _, reach = self._embed(L)
        search = partial(find_impostors, *distance_factors(Z), self.labels)
        farthest = _SLACK * reach.max(axis=0)
        n = len(Z)
        budget = min(_MAX_PAIRS, n * n // 50)
        blocks, group, size, used = [], [], 0, 0
        for pairs in parallel_map(lambda rows: search(farthest[rows], rows)[0], tiles(n, n)):
            used += len(pairs)
            if used > budget:
                continue
            group.append(pairs)
            size += len(pairs)
            if size > _BLOCK_PAIRS or pairs.rows.stop == n:
                start = group[0].rows.start
                blocks.append(Impostors(slice(start, pairs.rows.stop),
                    np.concatenate([p.anchors + (p.rows.start - start) for p in group]),
                    np.concatenate([p.others for p in group])))
                group, size = [], 0
        self.log = getattr(self, "log", []) + [used]
        return self if used > budget else partial(self._on, blocks)


def _make_loss(
    k: int, mu: float, metric: Array | None, frame: Frame, X: Array, labels: Array
) -> LMNNLoss:
    targets = target_neighbors(X if metric is None else X @ metric.T, labels, k)
    return LMNNLoss(working_points(frame, X), labels, targets, mu)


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
    _sharpness = 1.0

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
        first = np.unique(codes, return_index=True)[1]
        self.labels_ = np.argsort(np.argsort(np.asarray(y).ravel()[first].astype(str) if np.asarray(y).dtype == object else np.asarray(y).ravel()[first]))[codes]
        return codes

    def _loss_maker(self) -> Callable[[Frame, Array, Array], LMNNLoss]:
        metric = getattr(self, "_target_metric", None)
        return partial(_make_loss, self.n_neighbors, self.regularization, metric)

    def _tolerance(self) -> float:
        return self.convergence_tol

    def _fit_sorted(self, frame: Frame, X: Array, y: Array) -> Array:
        loss, penalty = self._loss_maker()(frame, X, y), self._penalty(frame)
        self._dbg = loss
        return self._solve(
            working_set_lbfgs,
            lambda A: penalised(loss.near(A), penalty),
            self._start(frame),
            tol=self.convergence_tol,
        )

    def _fit_points(self, points: Rows, y: Array) -> None:
        curves = []
        for _ in range(self.n_passes):
            super()._fit_points(points, y)
            curves.append(self.loss_curve_)
            self._target_metric = self.components_
        del self._target_metric
        self.loss_curve_ = np.concatenate(curves)
        self.n_iter_ = len(self.loss_curve_)
