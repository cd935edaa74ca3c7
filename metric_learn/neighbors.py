"""Nearest neighbours under any learner's score."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ._numerics.arrays import Array
from ._numerics.rows import Rows
from ._numerics.search import majority, vote
from ._ranking import comparable, find_neighbors
from ._typing import BaseEstimator, ClassifierMixin, Self
from ._util import params
from ._util.features import copy_features
from ._util.fitting import all_or_nothing
from ._util.labels import classifier_target
from ._util.supervision import labelled_rows
from ._wrapped import unwrap

__all__ = ["MetricKNeighborsClassifier"]


def _marker(estimator: object) -> Hashable:
    """Return the label that the learner inside was told to take for none."""
    marker = getattr(unwrap(estimator)[0], "unlabeled", None)
    return None if params.AUTO.accepts(marker) else marker


class MetricKNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """Classify by the training points that a learner scores highest.

    Unlike a Pipeline that ends in `KNeighborsClassifier`, this also serves a
    similarity, which has no embedding. Rows that the learner's `unlabeled` names do
    not vote.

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

    _rules = {"estimator": params.has_methods("fit")}

    def __init__(self, estimator: BaseEstimator, n_neighbors: int = 3) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the learner, and keep the points.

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
        self.estimator_ = clone(self.estimator).fit(X, y)
        _, points = comparable(self.estimator_, X, "X")
        marker = _marker(self.estimator_)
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
            The shares, in the order of `classes_`.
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
