"""Classifiers that keep their training points and let the nearest vote."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._numerics.arrays import Array
from .._numerics.geometry import Geometry
from .._numerics.rows import Rows
from .._numerics.search import nearest
from .._numerics.threads import threaded
from .._util import params
from .._util.docs import documented


@documented()
class NeighborsMixin(ClassifierMixin):
    """`kneighbors`, for a classifier that keeps `_gallery_` and `_gallery_codes_`."""

    _rules = {"n_neighbors": params.COUNT}
    _gallery_: Any
    _gallery_codes_: Array
    n_neighbors: int

    def _queries(self, X: ArrayLike) -> tuple[Geometry, Rows]:
        raise NotImplementedError

    def kneighbors(
        self, X: ArrayLike, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the training points nearest to each point.

        Parameters
        ----------
        $X
        n_neighbors : int, optional
            How many to find; by default as many as vote.
        return_distance : bool, default=True
            Return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Nearest first; for a similarity, minus the score. Only if asked for.
        indices : ndarray of shape (n_samples, n_neighbors)
            Positions in the training data.
        """
        check_is_fitted(self)
        geometry, queries = self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        params.check_n_neighbors(k, len(self._gallery_codes_))
        with threaded():
            scores, indices = nearest(geometry, queries, Rows(self._gallery_), k)
        return (np.negative(scores), indices) if return_distance else indices

    def _voters(self, X: ArrayLike) -> Array:
        indices = self.kneighbors(X, return_distance=False)
        return self._gallery_codes_[indices]
