"""LMNN's loss, and its gradient.

Among all the points impostors are rare, so they are listed. In a local batch most
points are impostors, and a dense form is faster (``python -m bench.kernels``).
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from .._data.blocks import total
from .._numerics.arrays import (
    TILE_SIZE,
    Array,
    Objective,
    as_float,
    narrow,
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


def _cushioned(losses: Array, cushion: float) -> tuple[float, Array]:
    """Return the sum of ``cushion log(1 + loss / cushion)``, and the slope of each."""
    if cushion == np.inf:
        return losses.sum(), np.ones_like(losses)
    return cushion * np.log1p(losses / cushion).sum(), cushion / (cushion + losses)


def local_loss(
    Z: Array, guide: Array, labels: Array, k: int, mu: float, cushion: float = np.inf
) -> tuple[float, Array]:
    """Return the loss of a few points, and its gradient by each of them.

    The targets are the `k` nearest of each one's class, as they lie in `guide`. Beyond
    the `cushion`, a point's loss grows only as its logarithm, so that a few outliers
    with hundreds of impostors do not decide the metric.
    """
    distances, each = _all_distances(Z), np.arange(len(Z))
    labels, far = narrow(labels), Z.dtype.type(np.finfo(Z.dtype).max / 4)
    # Adding a mask is several times faster than np.where.
    others = (labels[:, None] == labels) * far
    own = (far - others) + (distances if guide is Z else _all_distances(guide))
    others += distances
    own[each, each] = np.inf
    targets = np.ascontiguousarray(pop_smallest(own, k).T)
    exists = (targets >= 0) & (labels[targets] == labels)
    margins = MarginLoss(distances[each, targets], exists, mu)
    # From here on a point has a column, since sums down columns are the faster.
    active = (others < margins.reach[:, None]).view(np.uint8)
    counts = active.sum(axis=1, dtype=np.min_scalar_type(len(Z))).astype(float)
    W = active.sum(axis=0, dtype=np.min_scalar_type(k)).astype(Z.dtype)
    hinges = np.sum(counts * margins.reach, axis=0) - np.einsum(
        "ij,ij->j", W, distances
    )
    losses, pulls = margins.each(hinges, counts)
    loss, slopes = _cushioned(np.maximum(losses, 0), cushion)
    W *= (margins.push * slopes).astype(Z.dtype)
    for aims, weights in zip(targets, pulls * slopes, strict=True):
        W[aims, each] += weights
    W = W + W.T
    return loss, 2 * (W.dot(np.ones(len(W), W.dtype))[:, None] * Z - W @ Z)


def _margins(Z: Array, targets: Array, mu: float) -> MarginLoss:
    pulled = [squared_norms(Z.take(j, axis=0) - Z) for j in targets.T]
    return MarginLoss(np.array(pulled), targets.T >= 0, mu)


def embedding_loss(
    labels: Array,
    targets: Array,
    mu: float,
    Z: Array,
    working_set: list[Impostors] | None = None,
) -> tuple[float, Array]:
    """Return the loss of points sorted by class, and its gradient by each point.

    Impostors are sought among all the points, unless a `working_set` lists them. With W
    the weight of each pair's squared distance, the gradient is
    ``2 (diag(degrees) - W - Wᵀ) Z``.
    """
    (n, k), margins = targets.shape, _margins(Z, targets, mu)
    counts = np.empty_like(margins.reach)
    extended = np.column_stack([Z, np.ones(n, Z.dtype)])

    def push(pairs: Impostors, distances: Array) -> tuple[float, Array]:
        """Return the hinges, and each point's weighted sum of its partners."""
        hinge, counts[:, pairs.rows], active = margins.hinges(pairs, distances)
        W = pairs.matrix(active, n)
        partners = W.T @ extended[pairs.rows]
        partners[pairs.rows] += W @ extended
        return hinge, partners

    if working_set is None:
        search = impostor_search(Z, labels, margins.reach.max(axis=0))
        parts = slices(n, max(_LEAST_TILE_ROWS, _TILE_SIZE // n))
        pushes = parallel_map(lambda rows: push(*search(rows)), parts)
    else:
        pushes = parallel_map(lambda part: push(part, part.distances(Z)), working_set)
    hinge, partners = total(pushes)
    loss, pulls = margins.total(hinge, counts)
    entries = pulls.T.ravel().astype(Z.dtype), targets.ravel() % n, k * np.arange(n + 1)
    W = sparse.csr_array(entries, (n, n))
    partners = margins.push * partners + W @ extended + W.T @ extended
    return loss, 2 * (partners[:, -1:] * Z - partners[:, :-1])


class LMNNLoss:
    """The same as a function of a linear map of the points `X`."""

    def __init__(self, X: Array, labels: Array, targets: Array, mu: float) -> None:
        self.X, self.labels, self.targets, self.mu = X, labels, targets, mu
        self._anchor: Array | float = 0.0

    def __call__(
        self, L: Array, working_set: list[Impostors] | None = None
    ) -> tuple[float, Array]:
        """Return the loss and its gradient."""
        Z = self.X @ L.T.astype(self.X.dtype)
        loss, slopes = embedding_loss(
            self.labels, self.targets, self.mu, Z, working_set
        )
        return loss, as_float(slopes.T @ self.X)

    def near(self, L: Array) -> Objective:
        """Return a cheaper lower bound, exact around L: it keeps the close pairs."""
        Z = self.X @ L.T.astype(self.X.dtype)
        moved, self._anchor = np.linalg.norm(L - self._anchor) / np.linalg.norm(L), L
        slack = float(np.clip(2 * moved, _LEAST_SLACK, _MOST_SLACK))
        reach = (1 + slack) * _margins(Z, self.targets, self.mu).reach.max(axis=0)
        search = impostor_search(Z, self.labels, reach)
        room, working_set = _MAX_PAIRS, []
        found = parallel_map(lambda rows: search(rows)[0], tiles(len(Z), len(Z)))
        for pairs in in_blocks(found, *Z.shape):
            working_set.append(pairs)
            room -= len(pairs.others)
            if room < 0:
                return self
        return partial(self, working_set=working_set)
