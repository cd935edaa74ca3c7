"""Nearest neighbours under any learner's score."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ._data.rows import Rows
from ._numerics.arrays import Array, Matrix
from ._numerics.geometry import Euclidean
from ._numerics.threads import threaded
from ._open_set_classifier import OpenSetClassifier
from ._ranking import comparable, find_neighbors
from ._records.candidates import searcher
from ._records.comparisons import RecordScore
from ._search.exact import Search, nearest_in, others_than
from ._search.gallery import Gallery
from ._search.voting import majority, vote
from ._typing import BaseEstimator, ClassifierMixin, Self
from ._util import params
from ._util.features import copy_features
from ._util.fitting import all_or_nothing
from ._util.labels import classifier_target
from ._util.supervision import labelled_rows
from ._wrapped import fit_clone, unlabelled_marker, unwrap
from .base_metric import BaseMetricLearner

__all__ = ["MetricKNeighborsClassifier", "MetricNearestNeighbors", "OpenSetClassifier"]


class MetricKNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """Classify by the training points that a learner scores highest.

    Unlike a Pipeline that ends in `KNeighborsClassifier`, this also works with a
    learned similarity, which has no embedding. Unlabelled rows do not vote.

    Parameters
    ----------
    estimator : estimator
        A learner whose `fit` takes ``(X, y)``, or a Pipeline that ends in one. To use
        one that is already fitted, such as a learner of tuples, wrap it in
        :class:`~sklearn.frozen.FrozenEstimator`.
    n_neighbors : int, default=3
        How many neighbours vote.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import LFDA
    >>> from metric_learn.neighbors import MetricKNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> MetricKNeighborsClassifier(LFDA()).fit(X, y).predict(X[[0, 149]])
    array([0, 2])
    """

    __metadata_request__fit = {"groups": True}
    _rules = {"estimator": params.has_methods("fit")}

    def __init__(self, estimator: BaseEstimator, n_neighbors: int = 3) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the learner, and keep the points.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.
        groups : array-like of shape (n_samples,), optional
            Passed on to the estimator, if it holds groups out. See :ref:`groups`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.estimator_ = fit_clone(self.estimator, X, y, groups)
        _, points = comparable(self.estimator_, X, "X")
        marker = unlabelled_marker(self.estimator_)
        self.classes_, self._gallery_codes_ = classifier_target(y, len(points), marker)
        voters = labelled_rows(points, self._gallery_codes_).points
        params.check_n_neighbors(self.n_neighbors, len(voters))
        self._gallery_ = voters.read().copy()
        copy_features(self.estimator_, self)
        return self

    def kneighbors(
        self, X: ArrayLike, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the training points nearest to each point.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        n_neighbors : int, optional
            How many to find. By default, the estimator's `n_neighbors`.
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
        geometry, queries = comparable(self.estimator_, X, "X")
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        gallery, codes = Rows(self._gallery_), self._gallery_codes_
        return find_neighbors(geometry, queries, gallery, codes, k, return_distance)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the share of each class among the neighbours.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The fractions, in the order of `classes_`.
        """
        found = self.kneighbors(X, return_distance=False)
        return vote(self._gallery_codes_[found], len(self.classes_))

    def predict(self, X: ArrayLike) -> Array:
        """Predict the commonest class among the neighbours; the first, if tied.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """
        found = self.kneighbors(X, return_distance=False)
        return self.classes_[majority(np.sort(self._gallery_codes_[found], axis=1))]


@threaded
def _embedded(estimator: object, points: Matrix) -> Search:
    """Embed the points that `comparable` gave, for any number of searches."""
    last = unwrap(estimator)[0]
    learned = isinstance(last, BaseMetricLearner)
    geometry = last._fitted_geometry() if learned else Euclidean(points.shape[1])
    if isinstance(geometry, RecordScore):
        return searcher(geometry, Rows(points))
    return partial(nearest_in, Gallery(geometry, Rows(points), keep=True))


class MetricNearestNeighbors(BaseEstimator):
    """Find the rows that are most like a given one, under a learned metric.

    The rows are embedded once, in `fit`, and each search is exact. It keeps a copy of
    them, and their embedding at 12 bytes a value. See :ref:`similar_cases`.

    Parameters
    ----------
    estimator : estimator
        A learner or transformer, or a Pipeline that ends in one. To use one that is
        already fitted, such as a learner of tuples, wrap it in
        :class:`~sklearn.frozen.FrozenEstimator`.
    n_neighbors : int, default=5
        How many rows `kneighbors` finds by default.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    n_samples_fit_ : int
        The number of rows that are searched.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import LFDA
    >>> from metric_learn.neighbors import MetricNearestNeighbors
    >>> X, y = load_iris(return_X_y=True)
    >>> index = MetricNearestNeighbors(LFDA(), n_neighbors=3).fit(X, y)
    >>> distances, rows = index.kneighbors([[6.9, 3.1, 5.9, 2.2]])
    >>> y[rows]
    array([[2, 2, 2]])
    """

    __metadata_request__fit = {"groups": True}
    _rules = {"estimator": params.has_methods("fit")}
    _points_: Matrix
    _gallery_: Search

    def __init__(self, estimator: BaseEstimator, n_neighbors: int = 5) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags.required = inner.target_tags.required
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # A pickle names no private class, so the gallery is embedded again on loading.
        return {k: v for k, v in super().__getstate__().items() if k != "_gallery_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_points_" in state:
            self._gallery_ = _embedded(self.estimator_, self._points_)

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator, unless it is frozen, and embed the rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows to search among, as the estimator takes them.
        y : array-like, optional
            Their target, if the estimator needs one.
        groups : array-like of shape (n_samples,), optional
            Passed on to the estimator, if it holds groups out. See :ref:`groups`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.estimator_ = fit_clone(self.estimator, X, y, groups)
        points = comparable(self.estimator_, X, "X")[1]
        single = points.data.dtype == np.float32
        self._points_ = points.astype(np.float32 if single else float).read().copy()
        self._gallery_ = _embedded(self.estimator_, self._points_)
        self.n_samples_fit_ = len(points)
        copy_features(self.estimator_, self)
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Array, Array] | Array:
        """Find the fitted rows that are nearest to each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_queries, n_features), optional
            The rows to search for. By default each fitted row, which is then not its
            own neighbour.
        n_neighbors : int, optional
            How many to find. By default, the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Nearest first; for a similarity, minus the score. Only if asked for.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions in the fitted rows, as for ``iloc``. In a tie, the earlier row
            comes first.
        """
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        k = params.check_n_neighbors(k, self.n_samples_fit_ - (X is None))
        if X is None:
            found = self._gallery_(Rows(self._points_), k + 1)
            others = others_than(found[1], np.arange(self.n_samples_fit_))
            scores, indices = (values[others].reshape(-1, k) for values in found)
        else:
            queries = comparable(self.estimator_, X, "X")[1]
            scores, indices = self._gallery_(queries, k)
        return (np.negative(scores), indices) if return_distance else indices
