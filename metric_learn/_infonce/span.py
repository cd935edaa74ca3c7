"""Train within the span of the points, where there are fewer of them than features.

Every gradient lies in that span, so the map is the same, for a fraction of the work.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._data.moments import Moments
from .._data.rows import Rows
from .._numerics.arrays import Array
from .corpus import Corpus, MatchMoments


@dataclass(frozen=True)
class Span:
    """Orthonormal `axes` that hold all the points, as columns, and their `units`."""

    axes: Array
    units: Array

    @classmethod
    def of(cls, corpora: list[Corpus], units: Array) -> Span | None:
        """Return the span, if it is narrower than the points."""
        # A column in another unit must stay an axis of its own.
        plain, odd = np.flatnonzero(units == 1), np.flatnonzero(units != 1)
        n_points = sum(len(corpus.points) for corpus in corpora)
        if n_points >= len(plain):
            return None
        X = np.vstack([corpus.points.read() for corpus in corpora])
        axes = np.zeros((len(units), n_points + len(odd)))
        axes[plain, :n_points] = np.linalg.qr(X[:, plain].T)[0]
        axes[odd, n_points:] = np.eye(len(odd))
        return cls(axes, np.r_[np.ones(n_points), units[odd]])

    def project(self, corpus: Corpus) -> Corpus:
        """Express the points on the axes."""
        n_features, rank = self.axes.shape
        points = Rows(corpus.points.read() @ self.axes)
        return replace(corpus, points=points, n_omitted=n_features - rank)

    def matrices(self, inner: Array, outside: float = 0.0) -> Array:
        """Return matrices on all the features, which scale the rest by `outside`."""
        axes = self.axes.astype(inner.dtype)
        n_features, rank = axes.shape
        change = inner - np.diag(np.full(rank, outside, inner.dtype))
        return axes @ change @ axes.T + np.diag(
            np.full(n_features, outside, inner.dtype)
        )

    def moments(self, inner: MatchMoments) -> MatchMoments:
        """Return the moments of all the features."""
        queries, documents = (
            Moments(side.count, self.axes @ side.mean, self.matrices(side.scatter))
            for side in (inner.queries, inner.documents)
        )
        return MatchMoments(queries, documents, self.matrices(inner.differences))
