"""The estimator behind `neighbors.OpenSetClassifier`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ._data.labelled import Labelled
from ._data.rows import Rows
from ._numerics.arrays import Array, pick, slices
from ._numerics.geometry import Geometry
from ._numerics.threads import threaded
from ._open_set.embedding import Embedded, embed, kind_of
from ._open_set.labels import merged_classes, places_of, with_unknown
from ._open_set.prototypes import Prototypes
from ._open_set.threshold import Evidence
from ._open_set.trial import trial_evidence
from ._pickles import from_stored, to_stored
from ._ranking import comparable
from ._typing import BaseEstimator, ClassifierMixin, Self
from ._util import params
from ._util.features import (
    check_features,
    copy_features,
    record_features,
    refuse_other_columns,
)
from ._util.fitting import all_or_nothing
from ._util.frames import column_names, is_frame, take_rows
from ._util.labels import (
    check_groups,
    classifier_target,
    encode_labels,
)
from ._util.messages import warn
from ._util.values import as_array, as_keys, check_weights
from ._wrapped import fit_clone, unlabelled_marker

#: The points that are embedded and scored at once.
_BLOCK = 8192

_embed = threaded(embed)


def _take(X: Any, rows: Array) -> Any:
    return take_rows(X, rows) if is_frame(X) else as_array(X, "X")[rows]


class OpenSetClassifier(ClassifierMixin, BaseEstimator):
    """Classify by the nearest class mean, or say "unknown" if none is near enough.

    Classes can be enrolled and forgotten without fitting the metric again. See
    :ref:`open_set`.

    Parameters
    ----------
    estimator : estimator, default=None
        A learner or Pipeline. It is cloned and fitted, and fitted again on part of the
        data to set the threshold. A ``FrozenEstimator`` is used as it is, so give `fit`
        examples that it was not trained on. None is the cosine.
    false_reject_rate : float, default=0.05
        The fraction of new examples of enrolled classes that may be rejected as
        unknown. With 0, nothing is rejected.
    unknown_label : label or 'auto', default='auto'
        What `predict` returns for a point that it rejects. 'auto' is -1 if the classes
        are numbers, and otherwise 'unknown'. No class may have this name.

    Attributes
    ----------
    estimator_ : estimator or None
        The fitted clone.
    classes_ : ndarray of shape (n_classes,)
        The enrolled classes.
    threshold_ : float
        A point is rejected if its best score is lower. Each enrolment updates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from metric_learn.neighbors import OpenSetClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = OpenSetClassifier().fit(X[y < 2], y[y < 2])
    >>> model.predict(X[[10, 11, 19]]).tolist()
    [0, 1, -1]
    >>> model.enroll(X[y == 9][-20:], [9] * 20).predict(X[[10, 11, 19]]).tolist()
    [0, 1, 9]
    """

    __module__ = "metric_learn.neighbors"
    __metadata_request__fit = {"groups": True}
    _rules = {
        "estimator": params.has_methods("fit") | params.NONE,
        "false_reject_rate": params.Rule(
            "a number in [0, 1)", lambda v: params.FRACTION.accepts(v) and v < 1
        ),
        "unknown_label": params.LABEL,
    }
    _columns_ = None
    n_features_in_: int
    _prototypes_: Prototypes
    _evidence_: Evidence
    #: The slot of each of `classes_` among the prototypes.
    _slots_: Array

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        false_reject_rate: float = 0.05,
        unknown_label: Hashable = "auto",
    ) -> None:
        self.estimator = estimator
        self.false_reject_rate = false_reject_rate
        self.unknown_label = unknown_label

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = self.estimator
        tags.input_tags.sparse = inner is None or get_tags(inner).input_tags.sparse
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return to_stored(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_stored(type(self), state))

    def _points(self, X: ArrayLike) -> tuple[Geometry | None, Rows]:
        check_is_fitted(self)
        if self.estimator_ is not None:
            return comparable(self.estimator_, X, "X")
        refuse_other_columns(self, column_names(X))
        points = comparable(None, X, "X")[1]
        check_features(self, points, column_names(X), self.n_features_in_)
        return None, points

    def _set_threshold(self) -> Self:
        with_unknown(self.classes_, self.unknown_label)
        found = self._evidence_.threshold(self._prototypes_, self.false_reject_rate)
        if found is None and self.false_reject_rate and len(self.classes_):
            warn(
                "No class has had two examples, so the threshold cannot be estimated "
                "and no point is rejected. Enrol some classes with several examples; "
                "you can forget them again."
            )
        self.threshold_ = -np.inf if found is None else found
        return self

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the estimator, unless it is frozen, and enrol these classes alone.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, as the estimator takes them.
        y : array-like of shape (n_samples,)
            The class of each point.
        groups : array-like of shape (n_samples,), optional
            The subject or site of each point. Groups are passed on to the estimator,
            and held out as a whole when the threshold is set.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if self.estimator is None:
            self.estimator_ = None
            record_features(self, comparable(None, X, "X")[1], column_names(X))
        else:
            self.estimator_ = fit_clone(self.estimator, X, y, groups)
            copy_features(self.estimator_, self)
        geometry, points = self._points(X)
        marker = unlabelled_marker(self.estimator_)
        self.classes_, codes = classifier_target(y, len(points), marker)
        rows, kind = np.flatnonzero(codes >= 0), kind_of(geometry)
        numbers = check_groups(groups, len(points))
        data = Labelled(points, codes, groups=numbers).select(rows)
        embedded = _embed(geometry, data.points)
        self._slots_ = np.arange(len(self.classes_))
        prototypes = Prototypes.empty(kind).with_examples(
            embedded.examples, data.target
        )
        self._prototypes_ = prototypes

        def refit(some: Array) -> Embedded:
            given = _take(X, rows[some]), as_keys(y, "y").ravel()[rows[some]]
            trial = fit_clone(self.estimator, *given, pick(data.groups, some))
            geometry, points = comparable(trial, X, "X")
            return _embed(geometry, points.select(rows))

        if self.estimator is None or isinstance(self.estimator, FrozenEstimator):
            add = threaded(Evidence.empty().with_examples)
            self._evidence_ = add(embedded, data.target, prototypes)
        else:
            self._evidence_ = trial_evidence(refit, data, embedded, kind)
        return self._set_threshold()

    @all_or_nothing
    def enroll(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add examples, of enrolled classes or of new ones. The metric stays as it is.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, as the estimator takes them.
        y : array-like of shape (n_samples,)
            The class of each point.

        Returns
        -------
        self : object
            This estimator.
        """
        geometry, points = self._points(X)
        names, codes = encode_labels(y, len(points))
        self.classes_, old, new = merged_classes(self.classes_, names)
        slots = np.full(len(self.classes_), -1)
        slots[old] = self._slots_
        slots[slots < 0] = self._prototypes_.free_slots(len(slots) - len(old))
        embedded, own = _embed(geometry, points), slots[new][codes]
        self._slots_ = slots
        self._prototypes_ = self._prototypes_.with_examples(embedded.examples, own)
        add = threaded(self._evidence_.with_examples)
        self._evidence_ = add(embedded, own, self._prototypes_)
        return self._set_threshold()

    @all_or_nothing
    def forget(self, labels: ArrayLike) -> Self:
        """Remove classes, with their means and their examples.

        Parameters
        ----------
        labels : label or array-like of labels
            Enrolled classes.

        Returns
        -------
        self : object
            This estimator.
        """
        check_is_fitted(self)
        names = as_keys([labels] if np.isscalar(labels) else labels, "labels").ravel()
        places = places_of(names, self.classes_)
        slots = self._slots_[places]
        self.classes_ = np.delete(self.classes_, places)
        self._slots_ = np.delete(self._slots_, places)
        self._prototypes_ = self._prototypes_.without(slots)
        self._evidence_ = threaded(self._evidence_.without)(slots, self._prototypes_)
        return self._set_threshold()

    def _in_blocks(self, X: ArrayLike, score: Callable[[Array], Any]) -> list[Any]:
        geometry, points = self._points(X)
        parts = (points.select(part) for part in slices(len(points), _BLOCK))
        return [threaded(score)(_embed(geometry, part).queries) for part in parts]

    def _best(self, X: ArrayLike) -> tuple[Array, Array]:
        check_is_fitted(self)
        scores, slots = zip(*self._in_blocks(X, self._prototypes_.best), strict=True)
        return np.concatenate(scores), np.concatenate(slots)

    def score_samples(self, X: ArrayLike) -> Array:
        """Score each point against the class that suits it best.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, as the estimator takes them.

        Returns
        -------
        ndarray of shape (n_samples,)
            The cosine with the class's mean, for an estimator that ranks by one.
            Otherwise minus the distance to it, or the learner's similarity.
        """
        return self._best(X)[0]

    def decision_function(self, X: ArrayLike) -> Array:
        """Score each point against each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, as the estimator takes them.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores, in the order of `classes_`. For two classes it is the second
            score minus the first, as in scikit-learn.
        """
        check_is_fitted(self)
        table = np.vstack(self._in_blocks(X, self._prototypes_.table))[:, self._slots_]
        return table[:, 1] - table[:, 0] if table.shape[1] == 2 else table

    def predict(self, X: ArrayLike) -> Array:
        """Predict the class with the best score, if that reaches `threshold_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, as the estimator takes them.

        Returns
        -------
        ndarray of shape (n_samples,)
            A class or `unknown_label` for each point.
        """
        scores, slots = self._best(X)
        # The last entry is that of the slot -1, which stands for no class.
        places = np.full(len(self._prototypes_.counts) + 1, -1)
        places[self._slots_] = np.arange(len(self._slots_))
        labels = with_unknown(self.classes_, self.unknown_label)
        return labels[np.where(scores >= self.threshold_, places[slots], -1)]

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy. For a class that is not enrolled, "unknown" is right.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, as the estimator takes them.
        y : array-like of shape (n_samples,)
            The class of each point.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each point.

        Returns
        -------
        float
            The fraction of the points that `predict` gets right.
        """
        found = self.predict(X).astype(object)
        names, codes = encode_labels(y, len(found))
        *known, unknown = with_unknown(self.classes_, self.unknown_label).tolist()
        wanted = names.astype(object)
        enrolled = set(known)
        wanted[[name not in enrolled for name in names.tolist()]] = unknown
        weights = check_weights(sample_weight, len(found), "sample_weight")
        return float(np.average(found == wanted[codes], weights=weights))
