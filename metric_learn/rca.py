"""Relevant Components Analysis (Bar-Hillel et al., 2005).

``M = C⁻¹``, where C is the covariance of points about the means of their chunks.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._data.classes import Classes
from ._data.labelled import Labelled
from ._data.moments import GroupedMoments, Moments, centre_groups
from ._data.units import column_units, contrast, in_units
from ._fitting.from_labels import draw_chunks
from ._fitting.stream import Stream
from ._mixins import _SupervisedMixin
from ._numerics.arrays import Array
from ._numerics.linalg import shrunk, with_rows, within_whitening
from ._typing import Deprecated, Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.labels import check_chunks
from ._util.supervision import labelled
from ._util.training import Accepts, read_training
from .base_metric import MahalanobisMixin

_ACCEPTS = Accepts(dask=True)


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
        chunk = self.last[0]
        if chunk == other.first[0]:
            merged = Moments(*self.last[1:], within) + Moments(
                *other.first[1:], np.zeros_like(within)
            )
            within, joined = merged.scatter, (chunk, merged.count, merged.mean)
            first = joined if first[0] == chunk else first
            last = joined if last[0] == chunk else last
        return _ChunkScatter(within, first, last)


def _statistics(X: Array, chunks: Array) -> tuple[_ChunkScatter, Moments]:
    counts, means, centred = centre_groups(X, chunks)
    first, last = ((chunks[i], counts[i], means[i]) for i in (0, -1))
    within = centred.T @ centred
    mean = means[0] + counts @ (means - means[0]) / len(X)
    between = (means - mean) * np.sqrt(counts)[:, None]
    overall = Moments(len(X), mean, within + between.T @ between)
    return _ChunkScatter(within, first, last), overall


def _whiten(moments: GroupedMoments, shrinkage: float | str | None) -> Array:
    """Return the map that whitens the chunks, with the most telling rows first."""
    n, overall = moments.overall.count, moments.overall.scatter
    freedom = n - moments.n_groups
    near, far = np.diag(moments.within) / freedom, np.diag(overall) / (n - 1)
    # A variance has a relative variance of 2 over its degrees of freedom.
    units = column_units(far, lambda: (contrast(near, far), np.sqrt(2 / freedom)))
    within, overall = in_units(moments.within, units), in_units(overall, units)
    if shrinkage:
        between, within = overall - within, shrunk(within, shrinkage, freedom)
        overall = within + between
    return np.sqrt(n) * within_whitening(within, overall)[1].T * units


def fit_rca(
    chunked: Labelled,
    n_components: int | None,
    shrinkage: float | str | None,
    earlier: GroupedMoments | None = None,
) -> tuple[Array, GroupedMoments]:
    """Return the components, and the moments of these and any `earlier` chunks."""
    n_components = params.check_n_components(n_components, chunked.points.n_features)
    layout = Classes(chunked.target)
    if not len(layout) or layout.sizes.max() < 2:
        raise ValueError(
            f"RCA needs a chunk of at least 2 points, but the {len(chunked)} "
            "sample(s) have none. Give similar points the same chunk number."
        )
    points = chunked.points.select(layout.order)
    scatter, overall = points.map(_statistics, layout.labels).reduce()
    moments = GroupedMoments(
        scatter.within, overall, int(np.count_nonzero(layout.sizes))
    )
    if earlier is not None:
        moments = earlier + moments
    return with_rows(_whiten(moments, shrinkage), n_components), moments


class RCA(_SupervisedMixin, MahalanobisMixin):
    """Relevant Components Analysis: whiten the variation within chunks.

    A chunk is a group of points that share a class, even if you do not know which.

    Parameters
    ----------
    n_components : int, default=None
        Keep this many directions, those in which the total variance is largest
        relative to that within chunks. None keeps `n_features`.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    shrinkage : float, 'auto' or None, default=None
        How far to shrink each covariance toward a multiple of the identity, from 0 to
        1. 'auto' shrinks more when there are few samples per feature. See
        :ref:`shrinkage`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from metric_learn import RCA
    >>> rca = RCA().fit([[0.0], [1.0], [7.0], [8.0]], chunks=[0, 0, 1, 1])
    >>> rca.get_mahalanobis_matrix().round(6)
    array([[4.]])
    """

    _stream_: Stream[GroupedMoments | None] = Stream(None)
    __metadata_request__fit = {"chunks": UNUSED}
    __metadata_request__partial_fit = {"chunks": UNUSED}

    def __init__(
        self,
        n_components: int | None = None,
        preprocessor: Preprocessor = None,
        *,
        shrinkage: float | Literal["auto"] | None = None,
    ) -> None:
        self.n_components = n_components
        self.preprocessor = preprocessor
        self.shrinkage = shrinkage

    @atomic
    def fit(self, X: ArrayLike, chunks: ArrayLike) -> Self:
        """Learn the metric from chunks of similar points.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        chunks : array-like of shape (n_samples,)
            The chunk of each point, or -1 for a point in none.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        points = read_training(self, X, _ACCEPTS)
        data = Labelled(points, check_chunks(chunks, len(points)))
        self.components_, moments = fit_rca(data, self.n_components, self.shrinkage)
        self._spread_, self._stream_ = moments.overall.diagonal(), Stream(moments)
        return self

    @atomic
    def partial_fit(self, X: ArrayLike, chunks: ArrayLike) -> Self:
        """Add a batch of whole chunks. The result equals `fit` on all of them.

        Chunks of different batches are different chunks, whatever their numbers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        chunks : array-like of shape (n_samples,)
            The chunk of each point, or -1 for a point in none.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume()
        points = read_training(self, X, _ACCEPTS, resume=True)
        batch = Labelled(points, check_chunks(chunks, len(points)))
        self.components_, moments = fit_rca(
            batch, self.n_components, self.shrinkage, stream.state
        )
        self._spread_, self._stream_ = moments.overall.diagonal(), Stream(moments)
        return self


class RCA_Supervised(_SupervisedMixin, MahalanobisMixin):
    """RCA on chunks that are drawn from class labels.

    Parameters
    ----------
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    n_chunks : int, default=None
        How many chunks to draw. None takes as many as the labels allow.
    chunk_size : int, default=2
        The points in each chunk.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    num_chunks : int, default='deprecated'
        A deprecated name for `n_chunks`.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled. With 'auto', negative integers
        do, with a warning, unless the labels are exactly -1 and +1. With None, every
        value is a class.
    shrinkage : float, 'auto' or None, default=None
        How far to shrink each covariance toward a multiple of the identity, from 0 to
        1. 'auto' shrinks more when there are few samples per feature. See
        :ref:`shrinkage`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.
    """

    _rules = {
        "n_chunks": params.COUNT | params.NONE,
        "chunk_size": params.integer(2),
        "num_chunks": params.COUNT | params.NONE | params.DEPRECATED,
    }
    _stream_: Stream[GroupedMoments | None] = Stream(None)

    def __init__(
        self,
        n_components: int | None = None,
        n_chunks: int | None = None,
        chunk_size: int = 2,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        num_chunks: int | Deprecated = "deprecated",
        *,
        unlabeled: Hashable = "auto",
        shrinkage: float | Literal["auto"] | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_chunks = n_chunks
        self.chunk_size = chunk_size
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.num_chunks = num_chunks
        self.unlabeled = unlabeled
        self.shrinkage = shrinkage

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Draw chunks from the labels, and learn the metric from them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        data = labelled(read_training(self, X, _ACCEPTS), y, unlabeled=self.unlabeled)
        n = params.respell(self.num_chunks, self.n_chunks)
        chunked = draw_chunks(data, n, self.chunk_size, self.random_state)
        self.components_, moments = fit_rca(chunked, self.n_components, self.shrinkage)
        self._spread_, self._stream_ = moments.overall.diagonal(), Stream(moments)
        return self

    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add the chunks drawn from one batch of labelled points.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume(self.random_state)
        points = read_training(self, X, _ACCEPTS, resume=True)
        data = labelled(points, y, unlabeled=self.unlabeled)
        n = params.respell(self.num_chunks, self.n_chunks)
        batch = draw_chunks(data, n, self.chunk_size, stream.seed)
        self.components_, moments = fit_rca(
            batch, self.n_components, self.shrinkage, stream.state
        )
        self._spread_ = moments.overall.diagonal()
        self._stream_ = stream.then(moments)
        return self
