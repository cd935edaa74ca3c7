"""Relevant Components Analysis (Bar-Hillel et al., 2005).

``M = C⁻¹``, where C is the covariance of points about the means of their chunks.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._families.supervised import SupervisedLearner
from ._numerics.arrays import Array
from ._numerics.classes import Classes
from ._numerics.draws import random_chunks
from ._numerics.linalg import with_rows, within_whitening
from ._numerics.moments import Moments, centre_groups
from ._numerics.rows import Rows
from ._util import params
from ._util.docs import documented
from ._util.fitting import atomic
from ._util.labels import check_chunks, check_classes
from .base_metric import MahalanobisMixin

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True)
class _ChunkScatter:
    """The scatter within chunks, for a run of rows that are sorted by chunk.

    Only the first and last chunk can go on in another run, so only their number,
    size and mean are kept for merging.
    """

    within: Array
    first: tuple[int, int, Array]
    last: tuple[int, int, Array]

    def __add__(self, other: _ChunkScatter) -> _ChunkScatter:
        within, first, last = self.within + other.within, self.first, other.last
        (chunk, n, mean), (next_chunk, m, next_mean) = self.last, other.first
        if chunk == next_chunk:
            shift = next_mean - mean
            within += np.outer(shift, shift * (n * m / (n + m)))
            joined = chunk, n + m, mean + shift * (m / (n + m))
            first = joined if first[0] == chunk else first
            last = joined if last[0] == chunk else last
        return _ChunkScatter(within, first, last)


def _statistics(X: Array, chunks: Array) -> tuple[_ChunkScatter, Moments]:
    counts, means, centred = centre_groups(X, chunks)
    first, last = ((chunks[i], counts[i], means[i]) for i in (0, -1))
    within = centred.T @ centred
    mean = means[0] + counts @ (means - means[0]) / len(X)
    between = (means - mean) * np.sqrt(counts)[:, None]
    return _ChunkScatter(within, first, last), Moments(
        len(X), mean, within + between.T @ between
    )


class _BaseRCA(SupervisedLearner, MahalanobisMixin):
    _runs_on_dask = True
    _measures_own_spread = True

    def _update(self, points: Rows, chunks: Array) -> Self:
        layout = Classes(chunks)
        if not len(layout) or layout.sizes.max() < 2:
            raise ValueError(
                f"RCA needs a chunk of at least 2 points, but the {len(points)} "
                "sample(s) have none. Give similar points the same chunk number."
            )
        chunked = points.select(layout.order)
        scatter, moments = chunked.map(_statistics, layout.labels).reduce()
        self._within_: Array = scatter.within + getattr(self, "_within_", 0)
        if hasattr(self, "_moments_"):
            moments = Moments(**self._moments_) + moments
        self._moments_: dict = vars(moments)
        self._spread_ = moments.spread
        _, directions = within_whitening(self._within_, moments.scatter)
        n_components = self.n_components or points.n_features
        self.components_ = with_rows(
            np.sqrt(moments.count) * directions.T, n_components
        )
        return self


@documented(
    chunks="""
chunks : array-like of shape (n_samples,)
    The chunk of each point, or -1 for a point in none."""
)
class RCA(_BaseRCA):
    """Relevant Components Analysis: whiten the variation within chunks.

    A chunk is a group of points known to share a class, whichever that is.

    Parameters
    ----------
    n_components : int, default=None
        Keep this many directions, those in which the total variance is largest
        relative to that within chunks. None keeps `n_features`.
    $preprocessor

    Attributes
    ----------
    $components_
    $features_

    Examples
    --------
    >>> from metric_learn import RCA
    >>> rca = RCA().fit([[0.0], [1.0], [7.0], [8.0]], chunks=[0, 0, 1, 1])
    >>> rca.get_mahalanobis_matrix().round(6)
    array([[4.]])
    """

    __metadata_request__fit = {"chunks": UNUSED}
    __metadata_request__partial_fit = {"chunks": UNUSED}

    def __init__(
        self, n_components: int | None = None, preprocessor: Any = None
    ) -> None:
        self.n_components = n_components
        self.preprocessor = preprocessor

    @atomic
    def fit(self, X: ArrayLike, chunks: ArrayLike) -> Self:
        """Learn the metric from chunks of similar points.

        Parameters
        ----------
        $X
        $chunks

        $self
        """
        points = self._fit_input(X)
        return self._update(points, check_chunks(chunks, len(points)))

    @atomic
    def partial_fit(self, X: ArrayLike, chunks: ArrayLike) -> Self:
        """Add a batch of whole chunks. The result equals `fit` on all of them.

        Chunks of different batches are different chunks, whatever their numbers.

        Parameters
        ----------
        $X
        $chunks

        $self
        """
        points = self._fit_input(X)
        return self._update(points, check_chunks(chunks, len(points)))


@documented()
class RCA_Supervised(_BaseRCA):
    """RCA on chunks that are drawn from class labels.

    Parameters
    ----------
    $n_components
    n_chunks : int, default=None
        How many chunks to draw. None takes as many as the labels allow.
    chunk_size : int, default=2
        The points in each chunk.
    $preprocessor
    $random_state
    num_chunks : int, default='deprecated'
        An older spelling of `n_chunks`.
    $unlabeled

    Attributes
    ----------
    $components_
    $features_
    """

    _rules = {
        "n_chunks": params.COUNT | params.NONE,
        "chunk_size": params.integer(2),
        "unlabeled": params.LABEL,
    }

    def __init__(
        self,
        n_components: int | None = None,
        n_chunks: int | None = None,
        chunk_size: int = 2,
        preprocessor: Any = None,
        random_state: Any = None,
        num_chunks: int = params.DEPRECATED,
        *,
        unlabeled: Any = "auto",
    ) -> None:
        self.n_components = n_components
        self.n_chunks = n_chunks
        self.chunk_size = chunk_size
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.num_chunks = num_chunks
        self.unlabeled = unlabeled

    def _update_from_labels(self, X: ArrayLike, y: ArrayLike) -> Self:
        points = self._fit_input(X)
        codes = check_classes(y, len(points), unlabeled=self.unlabeled)
        rng = params.check_rng(self.random_state)
        chunks = random_chunks(codes, self.n_chunks, self.chunk_size, rng)
        return self._update(points, chunks)

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Draw chunks from the labels, and learn the metric from them.

        Parameters
        ----------
        $X
        $y

        $self
        """
        return self._update_from_labels(X, y)

    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add the chunks drawn from one batch of labelled points.

        Parameters
        ----------
        $X
        $y

        $self
        """
        return self._update_from_labels(X, y)
