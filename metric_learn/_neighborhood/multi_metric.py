"""LMNN's loss where the class of a neighbour picks the matrix that measures it."""

import numpy as np

from .._data.blocks import CACHE_BYTES
from .._numerics.arrays import TILE_SIZE, Array, scatter, slices
from .._numerics.threads import parallel_map
from .._search.brute import distance_factors
from .margins import Impostors, MarginLoss, target_differences


class MultiMetricLoss:
    """The loss of points that are sorted by class; `owners` picks each one's matrix.

    The matrices act on the first `rank` columns, and leave the others as they are. The
    distances in those are kept, if they take at most `room` bytes.
    """

    def __init__(
        self,
        X: Array,
        labels: Array,
        owners: Array,
        targets: Array,
        mu: float,
        rank: int,
        room: float = CACHE_BYTES,
    ) -> None:
        self.X, self.labels, self.mu = X[:, :rank].copy(), labels, mu
        self._members = {m: np.flatnonzero(owners == m) for m in np.unique(owners)}
        self._exists, self._pulls = target_differences(self.X, targets)
        self._fixed = np.sum(target_differences(X[:, rank:], targets)[1] ** 2, axis=2)
        self._rest = distance_factors(X[:, rank:]) if rank < X.shape[1] else None
        self._kept: dict[tuple[int, int], Array] = {}
        self._room = room

    def _rest_tile(self, rows: slice, members: Array) -> Array | float:
        """Return what the other columns add to some distances, which never changes."""
        if self._rest is None:
            return 0.0
        key = rows.start, members[0]
        tile = self._kept.get(key)
        if tile is None:
            tile = self._rest[0][rows] @ self._rest[1][:, members]
            if len(self.X) ** 2 * tile.itemsize <= self._room:
                self._kept[key] = tile
        return tile

    def _push(
        self, L: Array, members: Array, margins: MarginLoss
    ) -> tuple[float, Array, Array]:
        """Return the hinges due to the impostors that one matrix measures.

        Also returns the active ones of each target, and the scatter of their pairs.
        """
        X, farthest = self.X, margins.reach.max(axis=0)
        left, right = distance_factors(X @ L.T)
        right = right[:, members]
        hinge, counts = 0.0, np.empty_like(margins.reach)
        push = np.zeros((X.shape[1],) * 2)
        for rows in slices(len(X), 4 * TILE_SIZE // len(members)):
            tile = left[rows] @ right
            tile += self._rest_tile(rows, members)
            close = np.flatnonzero(tile < farthest[rows, None])
            anchors, columns = np.divmod(close, len(members))
            impostors = self.labels[rows][anchors] != self.labels[members[columns]]
            pairs = Impostors(rows, anchors[impostors], columns[impostors])
            value, counts[:, rows], active = margins.hinges(
                pairs, tile.take(close[impostors])
            )
            W = pairs.matrix(active, len(members))
            crossed = X[rows].T @ (W @ X[members])
            push += scatter(X[rows], W.sum(axis=1)) + scatter(X[members], W.sum(axis=0))
            push -= crossed + crossed.T
            hinge += value
        return hinge, counts, push

    def __call__(self, maps: Array) -> tuple[float, Array]:
        """Return the loss, and its gradient by each class's map."""
        pulled = np.zeros(self._exists.shape, self.X.dtype)
        working = [
            (maps[m].astype(self.X.dtype), rows) for m, rows in self._members.items()
        ]
        for L, members in working:
            pulled[:, members] = np.sum((self._pulls[:, members] @ L.T) ** 2, axis=2)
        margins = MarginLoss(pulled + self._fixed, self._exists, self.mu)
        hinge, counts, gradient = 0.0, np.zeros_like(pulled), np.zeros_like(maps)
        pushes = parallel_map(lambda item: self._push(*item, margins), working)
        for m, (value, active, push) in zip(self._members, pushes, strict=True):
            hinge, counts = hinge + value, counts + active
            gradient[m] += 2 * margins.push * maps[m] @ push
        loss, weights = margins.total(hinge, counts)
        for m, members in self._members.items():
            V = self._pulls[:, members].reshape(-1, self.X.shape[1])
            gradient[m] += 2 * maps[m] @ scatter(V, weights[:, members].ravel())
        return loss, gradient
