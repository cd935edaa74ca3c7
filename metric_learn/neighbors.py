"""Nearest neighbours under any learner's score."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags

from ._families.voting import NeighborsMixin
from ._families.wrapped import comparable
from ._numerics.arrays import Array
from ._numerics.geometry import Geometry
from ._numerics.rows import Rows
from ._numerics.search import majority, vote
from ._util import params
from ._util.docs import documented
from ._util.fitting import atomic
from ._util.labels import classifier_target

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["MetricKNeighborsClassifier"]


@documented()
class MetricKNeighborsClassifier(NeighborsMixin, BaseEstimator):
    """Classify by the training points that a learner scores highest.

    Unlike a Pipeline that ends in `KNeighborsClassifier`, this also serves a
    similarity, which has no embedding.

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
    $features_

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

    def __init__(self, estimator: Any, n_neighbors: int = 3) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    def _queries(self, X: ArrayLike) -> tuple[Geometry, Rows]:
        return comparable(self.estimator_, X, "X")

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the learner, and keep the points.

        Parameters
        ----------
        $X
        $y

        $self
        """
        self.estimator_ = clone(self.estimator).fit(X, y)
        _, points = self._queries(X)
        params.check_n_neighbors(self.n_neighbors, len(points))
        self.classes_, self._gallery_codes_ = classifier_target(y, len(points))
        self._gallery_ = points.read().copy()
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the share of each class among the neighbours.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The shares, in the order of `classes_`.
        """
        return vote(self._voters(X), len(self.classes_))

    def predict(self, X: ArrayLike) -> Array:
        """Predict the commonest class among the neighbours; the first, if tied.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """
        voters = self._voters(X)
        voters.sort(axis=1)
        return self.classes_[majority(voters)]
