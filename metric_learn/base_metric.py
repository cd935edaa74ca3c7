"""The classes from which every learner inherits.

::

    BaseMetricLearner       pair_score, pairwise_score, search, get_metric
      MetricTransformer     + transform, pair_distance, pairwise_distance
        MahalanobisMixin    + get_mahalanobis_matrix, feature_importances_
      BilinearMixin         + get_bilinear_matrix

Each says what a fitted model offers. The mixins for pairs, triplets and quadruplets
add `predict` and `score`. How a model is fitted stands in its own `fit`.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._data.moments import Moments
from ._data.rows import Rows
from ._numerics.arrays import Array, Matrix, as_dense, as_float, squared_norms
from ._numerics.geometry import Distance, Geometry, InnerProduct, LinearDistance
from ._numerics.threads import threaded
from ._pickles import from_stored, to_stored
from ._search.exact import nearest
from ._search.scores import all_scores, pair_scores
from ._typing import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    Preprocessor,
    Self,
    TransformerMixin,
)
from ._util import params
from ._util.features import check_features, refuse_other_columns, require_same_columns
from ._util.frames import column_names
from ._util.inputs import TUPLE_NAMES, check_rows, is_sparse, refuse_dask
from ._util.limits import check_width
from ._util.preprocessor import clone_sharing, load, look_up
from ._util.training import NO_BATCHES, Accepts, Batching, measure_spread, read_training

__all__ = [
    "BaseMetricLearner",
    "BilinearMixin",
    "MahalanobisMixin",
    "MetricTransformer",
]

#: They extend the classes here, so they are imported on use.
_TUPLE_MIXINS = (
    "_PairsClassifierMixin",
    "_QuadrupletsClassifierMixin",
    "_TripletsClassifierMixin",
)


def __getattr__(name: str) -> type:
    if name in _TUPLE_MIXINS:
        return getattr(import_module("._classifiers", __package__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class BaseMetricLearner(BaseEstimator):
    """Base class of all learners, which can score a pair of points.

    Parameters
    ----------
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    """

    _rules: dict[str, params.Rule] = {}
    # A subclass's constructor need not call ours.
    preprocessor: Preprocessor = None
    n_features_in_: int
    feature_names_in_: Array
    _columns_: list[Hashable] | None = None
    #: Whether the training rows had length 1, which an export must see to; or unknown.
    _unit_rows_: bool | None = None

    def __init__(self, preprocessor: Preprocessor = None) -> None:
        self.preprocessor = preprocessor

    def __sklearn_clone__(self) -> Self:
        if self.preprocessor is None:
            return super().__sklearn_clone__()
        return clone_sharing(self, self.preprocessor)

    def __sklearn_is_fitted__(self) -> bool:
        # As scikit-learn judges it, except that an argument may be named `lambda_`.
        cls: type = type(self)
        names = vars(self).keys() - params.constructor_defaults(cls)
        return any(name.endswith("_") and not name.startswith("__") for name in names)

    def __getstate__(self) -> dict[str, Any]:
        return to_stored(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_stored(type(self), state))

    def _has_model(self) -> bool:
        """Tell whether one of our fits has ended. Ask before reading new input."""
        return hasattr(self, "n_features_in_")

    def _geometry(self) -> Geometry:
        """Return how the fitted model compares points."""
        raise NotImplementedError

    def _fitted_geometry(self) -> Geometry:
        check_is_fitted(self)
        return self._geometry()

    @property
    def preprocessor_(self) -> Callable[[Array], ArrayLike] | None:
        """The preprocessor as a function from indicators to points, or None."""
        check_is_fitted(self)  # NotFittedError is an AttributeError too
        if self.preprocessor is None or callable(self.preprocessor):
            return self.preprocessor
        return partial(look_up, self.preprocessor)

    @preprocessor_.setter
    def preprocessor_(self, value: Callable[[Array], ArrayLike] | None) -> None:
        self.preprocessor = value

    def _input(
        self, X: ArrayLike, size: int | None = None, name: str | None = None
    ) -> Rows:
        """Validate points, or tuples of `size`, against the fitted model."""
        expected = self._fitted_geometry().n_features
        if size is None:
            refuse_other_columns(self, column_names(X))
        rows, columns = check_rows(
            X, name or TUPLE_NAMES[size], self.preprocessor, size
        )
        check_features(self, rows, columns, expected)
        return load(rows)

    def _local_points(self, X: ArrayLike, name: str) -> Rows:
        rows = self._input(X, name=name)
        refuse_dask(rows.data, "A comparison of all pairs")
        return rows

    def _both_sides(
        self, X: ArrayLike, Y: ArrayLike, names: tuple[str, str]
    ) -> tuple[Rows, Rows]:
        left, right = self._local_points(X, names[0]), self._local_points(Y, names[1])
        require_same_columns(column_names(X), column_names(Y), names)
        return left, right

    def _check_model(self) -> None:
        """Refuse a fit that ended in nothing usable; `atomic` calls this last."""
        model = self._geometry().linear_part
        values = model.data if sparse.issparse(model) else model
        if not (np.isfinite(values).all() and values.any()):
            raise ValueError(
                f"{type(self).__name__} found no finite, non-zero metric. The "
                "supervision may hold nothing that it can learn, or the data may need "
                "scaling, e.g. with StandardScaler."
            )

    def pair_score(self, pairs: ArrayLike) -> Array:
        """Score how alike the two points of each pair are.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The similarity, or minus the distance. Lazy for a Dask array.
        """
        rows = self._input(pairs, 2)
        return pair_scores(self._geometry(), rows)

    def score_pairs(self, pairs: ArrayLike) -> Array:
        """Return the distance within each pair, or the similarity if there is none.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distance or the similarity.
        """
        scores = self.pair_score(pairs)
        return -scores if isinstance(self._geometry(), Distance) else scores

    def pairwise_score(self, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
        """Score every point of `X` against every point of `Y`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        Y : array-like of shape (n_others, n_features), optional
            More points; by default `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_others)
            The similarity, or minus the distance.
        """
        if Y is None or Y is X:
            left = right = self._local_points(X, "X")
        else:
            left, right = self._both_sides(X, Y, ("X", "Y"))
        return all_scores(self._geometry(), left, right)

    def search(
        self, queries: ArrayLike, gallery: ArrayLike, n_neighbors: int = 5
    ) -> tuple[Array, Array]:
        """Find the gallery points that score best, exactly and in bounded memory.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features)
            The points to search for, or their indicators.
        gallery : array-like of shape (n_gallery, n_features)
            The points to search among, or their indicators.
        n_neighbors : int, default=5
            How many to return for each query.

        Returns
        -------
        scores : ndarray of shape (n_queries, n_neighbors)
            As `pair_score` gives them, best first.
        indices : ndarray of shape (n_queries, n_neighbors)
            Their positions in `gallery`. In a tie, the earlier row comes first.
        """
        wanted, stored = self._both_sides(queries, gallery, ("queries", "gallery"))
        k = params.check_n_neighbors(n_neighbors, len(stored))
        return nearest(self._geometry(), wanted, stored, k)

    def get_metric(self) -> Callable[..., float]:
        """Return the learned function of two points, independent of the estimator.

        Returns
        -------
        callable
            A picklable ``f(u, v, squared=False)`` that gives the distance between two
            1D arrays. For a bilinear learner, ``f(u, v)`` gives their similarity.
        """
        return copy.deepcopy(self._fitted_geometry())


class _EmbeddingMixin(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseMetricLearner
):
    """`transform`, for a learner that compares points by a single embedding."""

    components_: Matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _earlier(self, wanted: bool = True) -> Array | None:
        """Return the components to go on from, if they are `wanted` and exist."""
        return getattr(self, "components_", None) if wanted else None

    @property
    def _map(self) -> Matrix:
        """The components as a matrix; a user may have set a single row of them."""
        L = self.components_
        return L if sparse.issparse(L) else np.atleast_2d(L)

    @property
    def _n_features_out(self) -> int:
        return self._map.shape[0]

    def transform(self, X: ArrayLike) -> Array:
        """Embed points so that their Euclidean distance is the learned one.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if `X` is, else in float64. Lazy for a Dask array.
        """
        rows = self._input(X)
        Z = embed_rows(self._geometry().encode_gallery, rows, self._map)
        return Z[:, 0] if np.ndim(self.components_) == 1 else Z


def _stack_sparse(top: Any, bottom: Any) -> Any:
    return sparse.vstack([top, bottom], format="csr")


@threaded
def embed_rows(encode: Callable[[Matrix], Matrix], rows: Rows, L: Matrix) -> Matrix:
    """Apply `encode`, whose output is as wide as the map L is tall."""
    dtype = np.float32 if rows.data.dtype == np.float32 else np.float64
    if is_sparse(rows) and sparse.issparse(L):
        return rows.map(encode).reduce(_stack_sparse).astype(dtype)
    return rows.map(encode).map(as_dense).stack((L.shape[0],), dtype)


class MetricTransformer(_EmbeddingMixin):
    """A learner whose distance is the Euclidean one after `transform`.

    Parameters
    ----------
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    """

    def pair_distance(self, pairs: ArrayLike) -> Array:
        """Measure the learned distance within each pair.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances. Lazy for a Dask array.
        """
        return -self.pair_score(pairs)

    def pairwise_distance(self, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
        """Measure the distance from every point of `X` to every point of `Y`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        Y : array-like of shape (n_others, n_features), optional
            More points; by default `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_others)
            The distances.
        """
        scores = self.pairwise_score(X, Y)
        return np.negative(scores, out=scores)


class MahalanobisMixin(MetricTransformer):
    """A learner of a distance ``|L (x - y)|``.

    A subclass needs only a `fit` that sets `components_`.

    Parameters
    ----------
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    """

    _spread_: Moments | None = None

    def _geometry(self) -> Geometry:
        return LinearDistance(self._map)

    def _read(
        self,
        X: ArrayLike,
        accepts: Accepts,
        batching: Batching = NO_BATCHES,
        *,
        warm: bool = False,
    ) -> Rows:
        """Validate the input of `fit`, and record its features and their spread."""
        rows = read_training(self, X, accepts, batching, resume=warm)
        self._spread_ = measure_spread(rows)
        return rows

    def _read_batch(
        self, X: ArrayLike, accepts: Accepts, batching: Batching = NO_BATCHES
    ) -> Rows:
        """Validate the input of `partial_fit`, and add to that record."""
        rows = read_training(self, X, accepts, batching, resume=True)
        self._spread_ = measure_spread(rows, self._spread_)
        return rows

    @threaded
    def get_mahalanobis_matrix(self) -> Array:
        """Return the matrix M of the squared distance ``(x - y) @ M @ (x - y)``.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            ``components_.T @ components_``.
        """
        check_is_fitted(self)
        L = self._map
        if not sparse.issparse(L):
            check_width(
                L.shape[1], "get_mahalanobis_matrix", "Use its factor, components_."
            )
        return L.T @ L

    @property
    @threaded
    def feature_importances_(self) -> Array:
        """Each feature's share of the squared distance, were it to vary alone.

        This is the diagonal of M times the feature's variance in training, scaled
        to sum to 1, so a column's unit does not enter.
        """
        check_is_fitted(self)
        importances = squared_norms(as_float(self._map.T))
        if self._spread_ is not None and (importances * self._spread_.scatter).any():
            importances = importances * self._spread_.scatter
        return importances / importances.sum()


class BilinearMixin(BaseMetricLearner):
    """A learner of a similarity ``x @ W @ y``, which need not be symmetric.

    A subclass needs only a `fit` that sets `bilinear_matrix_`.

    Parameters
    ----------
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.

    Attributes
    ----------
    bilinear_matrix_ : ndarray of shape (n_features, n_features)
        The matrix W.
    """

    bilinear_matrix_: Matrix

    def _geometry(self) -> Geometry:
        return InnerProduct(self.bilinear_matrix_)

    def get_bilinear_matrix(self) -> Array:
        """Return a copy of the matrix W of the similarity ``x @ W @ y``.

        Returns
        -------
        ndarray or sparse array of shape (n_features, n_features)
            The matrix.
        """
        check_is_fitted(self)
        return self.bilinear_matrix_.copy()
