"""LMNN's loss with its gradient, in three forms that each suit one caller.

`LMNNLoss` differentiates by a linear map, and `embedding_loss` by each embedded point.
Both list the impostors, which are few among all the points. In a local batch most
points are impostors, so `local_loss` is dense. Each is the fastest at its own job
(``python -m bench.kernels``).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._data.blocks import total
from .._numerics.arrays import (
    TILE_SIZE,
    Array,
    Objective,
    as_float,
    group_sums,
    slices,
    squared_norms,
    tiles,
)
from .._numerics.threads import parallel_map
from .._search.brute import distance_factors, pop_smallest
from .margins import (
    Impostors,
    MarginLoss,
    impostor_search,
    in_blocks,
    target_differences,
)

#: The working set also holds the pairs up to this share beyond a point's squared reach:
#: the less, the less the metric has moved since the last set.
_LEAST_SLACK, _MOST_SLACK = 0.08, 0.3
#: Its size limit (64 MB). Beyond that, every evaluation searches all pairs.
_MAX_PAIRS = 4_000_000
#: Each tile returns a whole gradient, so tiles are larger than a cache would like.
_TILE_SIZE, _LEAST_TILE_ROWS = 8 * TILE_SIZE, 32


def _all_distances(Z: Array) -> Array:
    left, right = distance_factors(Z - Z.mean(axis=0))
    return left @ right


def local_loss(
    Z: Array, guide: Array, labels: Array, k: int, mu: float
) -> tuple[float, Array]:
    """Return the loss of a few points, and its gradient by each of them.

    The targets are the `k` nearest of each one's class, as they lie in `guide`.
    """
    distances, each = _all_distances(Z), np.arange(len(Z))
    same = labels[:, None] == labels
    own = np.where(same, distances if guide is Z else _all_distances(guide), np.inf)
    own[each, each] = np.inf
    targets = pop_smallest(own, k).T
    exists = targets >= 0
    margins = MarginLoss(distances[each, targets], exists, mu)
    others = np.where(same, np.inf, distances)
    active = others < margins.reach[:, :, None]
    counts = active.sum(axis=2, dtype=np.int32)
    W = active.sum(axis=0, dtype=np.min_scalar_type(k)).astype(Z.dtype)
    hinge = np.vdot(counts, as_float(margins.reach)) - np.vdot(W, distances)
    loss, pulls = margins.total(hinge, counts)
    W *= margins.push
    for aims, weights in zip(targets, pulls, strict=True):
        W[each, aims] += weights
    W = W + W.T
    return loss, 2 * (W.sum(axis=1)[:, None] * Z - W @ Z)


class LMNNLoss:
    """The loss of points that are sorted by class, given their target neighbours."""

    def __init__(self, X: Array, labels: Array, targets: Array, mu: float) -> None:
        self.X, self.labels, self.mu = X, labels, mu
        self._targets, self._exists = targets.T.copy(), targets.T >= 0
        self._tiles = tiles(len(X), len(X))
        self._anchor: Array | float = 0.0

    def _embed(self, L: Array) -> tuple[Array, MarginLoss]:
        """Return the embedding, and the loss of its distances to the targets."""
        Z = self.X @ L.T.astype(self.X.dtype)
        pulled = [squared_norms(Z.take(j, axis=0) - Z) for j in self._targets]
        return Z, MarginLoss(np.array(pulled), self._exists, self.mu)

    def _sum(
        self, L: Array, margins: MarginLoss, measure: Callable, blocks: Sequence
    ) -> tuple[float, Array]:
        """Sum over blocks, which `measure` turns into pairs and their distances.

        With W the weight of each pair's squared distance in the loss, the gradient is
        ``2 L Xᵀ (diag(degrees) - W - Wᵀ) X``, which needs no differences of points.
        """
        X, n = self.X, len(self.X)
        counts, WX = np.empty_like(margins.reach), np.empty_like(X)

        def push(block: Any) -> tuple[float, Array]:
            pairs, distances = measure(block)
            hinge, counts[:, pairs.rows], active = margins.hinges(pairs, distances)
            WX[pairs.rows] = margins.push * (pairs.matrix(active, n) @ X)
            return hinge, np.bincount(pairs.others, active, n)

        hinge, pushed = total(parallel_map(push, blocks))
        loss, pulls = margins.total(hinge, counts)
        degrees = margins.push * (pushed + counts.sum(axis=0))
        for j, weights in zip(self._targets, pulls, strict=True):
            WX += weights[:, None] * X.take(j, axis=0)
            degrees += weights + np.bincount(j % n, weights, n)
        half = X.T @ (degrees.astype(X.dtype)[:, None] / 2 * X - WX)
        return loss, 2 * L @ (half + half.T)

    def __call__(self, L: Array) -> tuple[float, Array]:
        """Return the loss and its gradient, searching all points for impostors."""
        Z, margins = self._embed(L)
        search = impostor_search(Z, self.labels, margins.reach.max(axis=0))
        return self._sum(L, margins, search, self._tiles)

    def _among(self, working_set: list[Impostors], L: Array) -> tuple[float, Array]:
        Z, margins = self._embed(L)
        return self._sum(
            L, margins, lambda pairs: (pairs, pairs.distances(Z)), working_set
        )

    def near(self, L: Array) -> Objective:
        """Return a cheaper lower bound, exact around L: it keeps the close pairs."""
        Z, margins = self._embed(L)
        moved, self._anchor = np.linalg.norm(L - self._anchor) / np.linalg.norm(L), L
        slack = float(np.clip(2 * moved, _LEAST_SLACK, _MOST_SLACK))
        reach = (1 + slack) * margins.reach.max(axis=0)
        search = impostor_search(Z, self.labels, reach)
        room, working_set = _MAX_PAIRS, []
        found = parallel_map(lambda rows: search(rows)[0], self._tiles)
        for pairs in in_blocks(found, *Z.shape):
            working_set.append(pairs)
            if (room := room - len(pairs.others)) < 0:
                return self
        return partial(self._among, working_set)


def embedding_loss(
    labels: Array, targets: Array, mu: float, Z: Array
) -> tuple[float, Array]:
    """Return LMNN's loss of points sorted by class, and its gradient by each point."""
    n, (exists, pulls) = len(Z), target_differences(Z, targets)
    margins = MarginLoss(np.einsum("kij,kij->ki", pulls, pulls), exists, mu)
    search = impostor_search(Z, labels, margins.reach.max(axis=0))
    counts = np.empty_like(margins.reach)
    extended = np.column_stack([Z, np.ones(n, Z.dtype)])

    def push(rows: slice) -> tuple[float, Array]:
        """Return the hinges, and each point's weighted sum of its partners."""
        pairs, distances = search(rows)
        hinge, counts[:, rows], active = margins.hinges(pairs, distances)
        W = pairs.matrix(active, n)
        partners = W.T @ extended[rows]
        partners[rows] += W @ extended
        return hinge, partners

    parts = slices(n, max(_LEAST_TILE_ROWS, _TILE_SIZE // n))
    hinge, partners = total(parallel_map(push, parts))
    loss, weights = margins.total(hinge, counts)
    gradient = margins.push * (partners[:, -1:] * Z - partners[:, :-1])
    pulls *= weights[..., None]
    gradient -= pulls.sum(axis=0)
    gradient += group_sums(pulls[exists], targets.T[exists], n)
    return loss, 2 * gradient
