"""How a fitted model compares points: by a distance, or by an inner product.

A geometry speaks of *costs*, which are low for points that are alike. It holds its
own parameters and nothing of the estimator, so it can be pickled and sent to Dask.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .arrays import (
    TILE_SIZE,
    Array,
    Matrix,
    as_dense,
    row_dots,
    slices,
    squared_norms,
    typical_row,
    unit_length,
)
from .prefilter import Prefilter

_EPS = np.finfo(np.float64).eps
#: A fast cost is kept if it is this many times its rounding error.
_PRECISION = 1e9


def _check_vectors(u: ArrayLike, v: ArrayLike, n_features: int) -> Array:
    """Return the two points as the rows of an array."""
    first, second = np.ravel(as_dense(u)), np.ravel(as_dense(v))
    if not len(first) == len(second) == n_features:
        raise ValueError(
            f"The metric takes two points of shape ({n_features},), but got shapes "
            f"{np.shape(u)} and {np.shape(v)}. For many points, use pair_score."
        )
    if np.ma.is_masked(first) or np.ma.is_masked(second):
        raise ValueError("The metric takes no masked values. Impute them.")
    points = np.array([first, second])
    if points.dtype.kind == "c" or not np.isfinite(points.astype(float)).all():
        raise ValueError("The metric takes real, finite points: no NaN or infinity.")
    return points.astype(float)


class Geometry(ABC):
    """A way to compare queries with gallery points."""

    #: As a function has one, which is what `get_metric` returns this as.
    __name__ = "metric_fun"
    n_features: int

    @property
    @abstractmethod
    def is_symmetric(self) -> bool:
        """Whether the two points of a pair may change places."""

    @property
    @abstractmethod
    def linear_part(self) -> Matrix:
        """The matrix on which the comparison rests."""

    @abstractmethod
    def encode_queries(self, X: Matrix) -> Matrix:
        """Return the features by which queries are compared."""

    def encode_gallery(self, X: Matrix) -> Matrix:
        """Return the features by which gallery points are compared."""
        return self.encode_queries(X)

    @abstractmethod
    def paired(self, queries: Matrix, gallery: Matrix) -> Array:
        """Return the exact cost between matching rows of features."""

    @abstractmethod
    def tile(self, queries: Matrix, gallery: Matrix) -> tuple[Array, Array]:
        """Return all costs, fast, and a bound on the rounding error of each."""

    @abstractmethod
    def scores(self, costs: Array) -> Array:
        """Turn costs into the scores that users see."""

    @abstractmethod
    def __call__(self, u: ArrayLike, v: ArrayLike) -> float:
        """Compare two single points."""

    @abstractmethod
    def prefilter(self, sample: Array) -> Prefilter | None:
        """Return a float32 stand-in for `tile` on gallery features like these."""

    def pair_scores(self, pairs: tuple[Matrix, Matrix]) -> Array:
        """Score each pair of points."""
        first, second = self.encode_queries(pairs[0]), self.encode_gallery(pairs[1])
        return self.scores(self.paired(first, second))

    def refine(
        self, queries: Matrix, gallery: Matrix, rows: Array, columns: Array
    ) -> Array:
        """Return the exact cost of the given entries of a tile."""
        costs = np.empty(len(rows))
        for part in slices(len(rows), max(256, TILE_SIZE // 4 // queries.shape[1])):
            costs[part] = self.paired(queries[rows[part]], gallery[columns[part]])
        return costs

    def tile_scores(self, queries: Matrix, gallery: Matrix) -> Array:
        """Return all scores, recomputing those that cancellation has spoiled."""
        costs, error = self.tile(queries, gallery)
        rows, columns = np.nonzero(np.abs(costs) < _PRECISION * error)
        costs[rows, columns] = self.refine(queries, gallery, rows, columns)
        return self.scores(costs)

    def _score_vectors(self, u: ArrayLike, v: ArrayLike) -> float:
        points = _check_vectors(u, v, self.n_features)
        return self.pair_scores((points[:1], points[1:]))[0]


class Distance(Geometry):
    """The Euclidean distance between features; a cost is its square."""

    @property
    def is_symmetric(self) -> bool:
        return True

    def paired(self, queries: Matrix, gallery: Matrix) -> Array:
        return squared_norms(queries - gallery)

    def tile(self, queries: Matrix, gallery: Matrix) -> tuple[Array, Array]:
        if isinstance(queries, np.ndarray) and isinstance(gallery, np.ndarray):
            origin = typical_row(queries)
            queries, gallery = queries - origin, gallery - origin
        sizes = np.add.outer(squared_norms(queries), squared_norms(gallery))
        costs = as_dense((-2 * queries) @ gallery.T)
        costs += sizes
        sizes *= 2 * (queries.shape[1] + 4) * _EPS
        return costs, sizes

    def prefilter(self, sample: Array) -> Prefilter | None:
        return Prefilter.for_distances(sample)

    def scores(self, costs: Array) -> Array:
        return -np.sqrt(costs)

    def __call__(self, u: ArrayLike, v: ArrayLike, squared: bool = False) -> float:
        """Return the distance between two points, or its square."""
        distance = -self._score_vectors(u, v)
        return distance**2 if squared else distance


@dataclass(eq=False)
class Euclidean(Distance):
    """The distance between the points themselves."""

    n_features: int

    @property
    def linear_part(self) -> Matrix:
        return sparse.identity(self.n_features)

    def encode_queries(self, X: Matrix) -> Matrix:
        return X


class LinearDistance(Distance):
    """The distance after a linear map, which may be sparse."""

    def __init__(self, components: Matrix) -> None:
        self.components = components
        self.n_features = components.shape[1]

    @property
    def linear_part(self) -> Matrix:
        return self.components

    def encode_queries(self, X: Matrix) -> Matrix:
        return X @ self.components.T

    def pair_scores(self, pairs: tuple[Matrix, Matrix]) -> Array:
        # Subtracting first halves the work and cancels a large offset exactly.
        return self.scores(squared_norms(self.encode_queries(pairs[0] - pairs[1])))

    def __call__(self, u: ArrayLike, v: ArrayLike, squared: bool = False) -> float:
        """Return the distance between two points, or its square."""
        # Neighbour searches call this millions of times: validate only on failure.
        try:
            if type(u) is type(v) is np.ndarray and u.shape == v.shape == (
                self.n_features,
            ):
                z = self.components.dot(np.subtract(u, v, dtype=np.float64))
                value = z.dot(z)
                if value < np.inf:
                    return value if squared else np.float64(sqrt(value))
        except (TypeError, ValueError):
            pass
        return super().__call__(u, v, squared)


@dataclass(eq=False)
class UnitDistance(Distance):
    """The distance between ``L (x - mean)`` at length 1, which ranks as their cosine.

    Queries have a map and a mean of their own. With `normalize`, x is first given
    length 1 too.
    """

    components: Array
    mean: Array
    query_components: Array
    query_mean: Array
    normalize: bool = False

    def __post_init__(self) -> None:
        self.n_features = self.components.shape[1]

    @property
    def is_symmetric(self) -> bool:
        return np.array_equal(self.mean, self.query_mean) and np.array_equal(
            self.components, self.query_components
        )

    @property
    def linear_part(self) -> Array:
        return self.query_components

    def _encode(self, X: Matrix, L: Array, mean: Array) -> Array:
        X = unit_length(np.array(as_dense(X), float))[0] if self.normalize else X
        return unit_length((as_dense(X) - mean) @ L.T)[0]

    def encode_queries(self, X: Matrix) -> Array:
        return self._encode(X, self.query_components, self.query_mean)

    def encode_gallery(self, X: Matrix) -> Array:
        return self._encode(X, self.components, self.mean)


@dataclass(eq=False)
class InnerProduct(Geometry):
    """The similarity ``(x @ left) . (y @ right)``; None stands for the identity."""

    left: Matrix
    right: Matrix | None = None

    def __post_init__(self) -> None:
        self.n_features = self.left.shape[0]

    @property
    def linear_part(self) -> Matrix:
        return self.left

    @property
    def is_symmetric(self) -> bool:
        return self.left is self.right

    def encode_queries(self, X: Matrix) -> Matrix:
        return X @ self.left

    def encode_gallery(self, X: Matrix) -> Matrix:
        return X if self.right is None else X @ self.right

    def paired(self, queries: Matrix, gallery: Matrix) -> Array:
        return -row_dots(queries, gallery)

    def tile(self, queries: Matrix, gallery: Matrix) -> tuple[Array, Array]:
        left, right = (np.sqrt(squared_norms(X)) for X in (queries, gallery))
        error = np.outer(2 * queries.shape[1] * _EPS * left, right)
        return -as_dense(queries @ gallery.T), error

    def prefilter(self, sample: Array) -> Prefilter | None:
        return Prefilter.for_products(sample)

    def scores(self, costs: Array) -> Array:
        return -costs

    def __call__(self, u: ArrayLike, v: ArrayLike) -> float:
        """Return the similarity between two points."""
        return self._score_vectors(u, v)
