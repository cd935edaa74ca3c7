"""What a fitted learner of pairs, triplets or quadruplets offers as a classifier."""

from __future__ import annotations

from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from ._data.blocks import total
from ._data.rows import Rows
from ._data.tuples import SIDES, Tuples
from ._fitting.calibration import PairHistory, Scored, calibrate
from ._fitting.out_of_fold import out_of_fold, warn_of_overfitting
from ._numerics.arrays import Array
from ._numerics.geometry import Geometry
from ._numerics.threads import threaded
from ._typing import ClassifierMixin, Self, Strategy
from ._util.calibration import Calibration
from ._util.inputs import TUPLE_NAMES
from ._util.labels import check_no_labels, check_pair_labels, require_both_signs
from ._util.messages import brief
from ._util.supervision import comparisons, labelled_pairs
from ._util.values import check_weights
from .base_metric import BaseMetricLearner

#: Pairs that calibrate the threshold in `fit`, at most.
_CALIBRATION_SIZE = 200_000
_NOT_CALIBRATED = "This %(name)s is not calibrated: call calibrate_threshold."


def _sample(pairs: Tuples) -> Tuples:
    return pairs.sample(np.random.default_rng(0), _CALIBRATION_SIZE).with_total(
        pairs.total
    )


def _fit_fold(learner: Any, options: dict[str, Any], pairs: Tuples) -> Geometry:
    """Return the metric that a clone learns from some of the pairs."""
    if pairs.groups is not None and np.ptp(pairs.groups):
        options = options | {"groups": pairs.groups}
    model = clone(learner).fit(
        np.stack(pairs.rows.read(), axis=1),
        pairs.similar,
        sample_weight=pairs.weights,
        calibration_params={"cv": None},
        **options,
    )
    return model._geometry()


class _TuplesClassifierMixin(ClassifierMixin, BaseMetricLearner):
    """What the learners of pairs, triplets and quadruplets have in common."""

    _tuple_size: int
    classes_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.classifier_tags.multi_class = False
        tags.target_tags.required = self._tuple_size == 2
        return tags

    def _compare(
        self, rows: Rows, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Tuples:
        """Return the usable triplets or quadruplets, and record `classes_`."""
        self.classes_ = np.array([-1, 1])
        return comparisons(rows, y, sample_weight)

    @property
    def fit_transform(self) -> NoReturn:
        """Not offered: `fit` takes tuples, and `transform` takes points."""
        raise AttributeError(
            f"{type(self).__name__} has no fit_transform, since fit takes tuples and "
            "transform takes points. Call one, then the other."
        )


class _PairsClassifierMixin(_TuplesClassifierMixin):
    """Tell similar pairs from dissimilar ones, by a threshold on the distance.

    The "distance" of a learner that has only a similarity is minus its score.
    """

    _tuple_size = 2
    __metadata_request__predict = {"pairs": UNUSED}
    __metadata_request__predict_proba = {"pairs": UNUSED}
    __metadata_request__decision_function = {"pairs": UNUSED}
    __metadata_request__score = {"pairs": UNUSED}

    threshold_: float
    _sigmoid_: Array | None = None
    _history_ = PairHistory()

    def _label(
        self,
        rows: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        resume: bool = False,
    ) -> Tuples:
        """Return the usable pairs, and record the user's two labels as `classes_`."""
        known = getattr(self, "classes_", None) if resume else None
        if classes is not None:
            known = check_pair_labels(classes, None, known, "classes")[1]
        pairs, self.classes_ = labelled_pairs(rows, y, sample_weight, known, groups)
        return pairs

    def _calibrate(
        self, pairs: Tuples, calibration: Calibration, **options: Any
    ) -> Self:
        """Calibrate on the training pairs, and forget any before them.

        The `options` are further arguments of `fit`, which its folds need too.
        """
        sample, geometry = _sample(pairs), self._geometry()
        if calibration.n_folds:
            fit = partial(_fit_fold, self, options)
            scored = out_of_fold(fit, geometry, sample, calibration.n_folds)
        else:
            scored = Scored.of(geometry, sample)
        if calibration.cv == "warn":
            warn_of_overfitting(sample, scored, type(self).__name__)
        self.threshold_, self._sigmoid_ = calibrate(
            geometry, sample, scored, calibration
        )
        self._history_ = PairHistory(scored.summary())
        return self

    def _calibrate_batch(self, batch: Tuples, calibration: Calibration) -> Self:
        """Calibrate on a batch together with the pairs before it."""
        if calibration.n_folds:
            raise ValueError(
                "partial_fit cannot refit on folds, so calibration_params takes no cv. "
                "Call calibrate_threshold on pairs that were held out."
            )
        sample, geometry = _sample(batch), self._geometry()
        scored = total([Scored.of(geometry, sample), *self._history_.scored(geometry)])
        self.threshold_, self._sigmoid_ = calibrate(
            geometry, sample, scored, calibration
        )
        self._history_ = self._history_.after(batch)
        return self

    def decision_function(self, pairs: ArrayLike) -> Array:
        """Score each pair: the higher, the more alike.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_pairs,)
            Minus the distance.
        """
        return self.pair_score(pairs)

    def predict(self, pairs: ArrayLike) -> Array:
        """Predict that a pair is similar if its distance is at most `threshold_`.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_pairs,)
            One of `classes_` for each pair.
        """
        check_is_fitted(self)
        check_is_fitted(self, "threshold_", msg=_NOT_CALIBRATED)
        dissimilar, similar = getattr(self, "classes_", (-1, 1))
        return np.where(-self.pair_score(pairs) <= self.threshold_, similar, dissimilar)

    @threaded
    def predict_proba(self, pairs: ArrayLike) -> Array:
        """Estimate how likely each pair is to be dissimilar, and to be similar.

        The estimate is a sigmoid of the distance, fitted whenever the threshold is
        calibrated. The probability at the threshold is not necessarily 0.5.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_pairs, 2)
            The probabilities, in the order of `classes_`.
        """
        check_is_fitted(self)
        if self._sigmoid_ is None:
            raise NotFittedError(_NOT_CALIBRATED % {"name": type(self).__name__})
        slope, intercept = self._sigmoid_
        logits = slope * self.pair_score(pairs) + intercept
        return expit(np.stack([-logits, logits], axis=1))

    def score(
        self,
        pairs: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the area under the ROC curve, which needs no threshold.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.
        y : array-like of shape (n_pairs,)
            +1 or True for a similar pair; -1, 0 or False for a dissimilar one.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.

        Returns
        -------
        float
            The ROC AUC.
        """
        from sklearn.metrics import roc_auc_score

        if y is None:
            raise ValueError(
                "The ROC AUC needs y, with similar and dissimilar pairs. For matches "
                "alone, use scoring=metrics.make_retrieval_scorer('mrr')."
            )
        scores = np.asarray(self.pair_score(pairs))
        similar, _ = check_pair_labels(y, len(scores))
        require_both_signs(similar, "The ROC AUC")
        weights = check_weights(sample_weight, len(scores), "sample_weight")
        return float(roc_auc_score(similar, scores, sample_weight=weights))

    def set_threshold(self, threshold: float) -> Self:
        """Set the distance up to which a pair is predicted to be similar.

        Parameters
        ----------
        threshold : float
            The new `threshold_`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_is_fitted(self)
        try:
            value = float(threshold)
        except (TypeError, ValueError):
            value = np.nan
        if np.isnan(value):
            raise ValueError(
                f"threshold must be a real number and not NaN, got {brief(threshold)}."
            )
        self.threshold_ = value
        return self

    @threaded
    def calibrate_threshold(
        self,
        pairs_valid: ArrayLike,
        y_valid: ArrayLike,
        strategy: Strategy = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Choose `threshold_`, and calibrate `predict_proba`, on labelled pairs.

        The threshold is the distance of the last pair accepted. If all the pairs have
        one label, random pairs of their points are used as the other label.

        Parameters
        ----------
        pairs_valid : array-like of shape (n_pairs, 2, n_features)
            The pairs, or their indicators; ideally not those used in `fit`.
        y_valid : array-like of shape (n_pairs,)
            Their labels, as in `fit`.
        strategy : {'accuracy', 'f_beta', 'max_tpr', 'max_tnr'}, default='accuracy'
            What to maximise: accuracy, the F-score, the true positive rate, or the
            true negative rate.
        min_rate : float, optional
            The minimum true negative rate for 'max_tpr', or the minimum true positive
            rate for 'max_tnr'.
        beta : float, default=1.0
            The weight of recall in the F-score.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        calibration = Calibration(strategy, min_rate, beta)
        rows = self._input(pairs_valid, 2, "pairs_valid")
        similar, _ = check_pair_labels(y_valid, len(rows))
        pairs, geometry = Tuples.unweighted(rows, similar), self._geometry()
        scored = Scored.of(geometry, pairs)
        self.threshold_, self._sigmoid_ = calibrate(
            geometry, pairs, scored, calibration
        )
        return self


def _block_margins(geometry: Geometry, places: tuple) -> Array:
    near, far = ((places[i], places[j]) for i, j in SIDES[len(places)])
    return geometry.pair_scores(near) - geometry.pair_scores(far)


@threaded
def _margins(learner: _TuplesClassifierMixin, X: ArrayLike) -> Array:
    """Return by how much the first pair of each tuple scores above the second."""
    rows = learner._input(X, learner._tuple_size)
    return rows.map(partial(_block_margins, learner._geometry())).stack()


def _accuracy(
    learner: _TuplesClassifierMixin,
    X: ArrayLike,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
) -> float:
    right = np.asarray(_margins(learner, X)) > 0
    check_no_labels(y, len(right), TUPLE_NAMES[learner._tuple_size])
    weights = check_weights(sample_weight, len(right), "sample_weight")
    return float(np.average(right, weights=weights))


class _TripletsClassifierMixin(_TuplesClassifierMixin):
    """Tell whether a triplet is in the right order."""

    _tuple_size = 3
    __metadata_request__predict = {"triplets": UNUSED}
    __metadata_request__decision_function = {"triplets": UNUSED}
    __metadata_request__score = {"triplets": UNUSED}

    def decision_function(self, triplets: ArrayLike) -> Array:
        """Measure how much closer a is to b than to c.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            In each (a, b, c), a is closer to b than to c. With a preprocessor,
            (n_triplets, 3) indicators.

        Returns
        -------
        ndarray of shape (n_triplets,)
            ``d(a, c) - d(a, b)``, or for a similarity ``s(a, b) - s(a, c)``.
        """
        return _margins(self, triplets)

    def predict(self, triplets: ArrayLike) -> Array:
        """Predict whether a is closer to b than to c.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            In each (a, b, c), a is closer to b than to c. With a preprocessor,
            (n_triplets, 3) indicators.

        Returns
        -------
        ndarray of shape (n_triplets,)
            +1 if so, else -1.
        """
        return np.where(_margins(self, triplets) > 0, 1, -1)

    def score(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the fraction of triplets that are ordered correctly.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            In each (a, b, c), a is closer to b than to c. With a preprocessor,
            (n_triplets, 3) indicators.
        y : array-like, optional
            Present for compatibility with pipelines. It must be None or all +1.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.

        Returns
        -------
        float
            The accuracy.
        """
        return _accuracy(self, triplets, y, sample_weight)


class _QuadrupletsClassifierMixin(_TuplesClassifierMixin):
    """Tell whether a quadruplet is in the right order."""

    _tuple_size = 4
    __metadata_request__predict = {"quadruplets": UNUSED}
    __metadata_request__decision_function = {"quadruplets": UNUSED}
    __metadata_request__score = {"quadruplets": UNUSED}

    def decision_function(self, quadruplets: ArrayLike) -> Array:
        """Measure how much closer a and b are than c and d.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            In each (a, b, c, d), a and b are closer than c and d. With a preprocessor,
            (n_quadruplets, 4) indicators.

        Returns
        -------
        ndarray of shape (n_quadruplets,)
            ``d(c, d) - d(a, b)``.
        """
        return _margins(self, quadruplets)

    def predict(self, quadruplets: ArrayLike) -> Array:
        """Predict whether a and b are closer than c and d.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            In each (a, b, c, d), a and b are closer than c and d. With a preprocessor,
            (n_quadruplets, 4) indicators.

        Returns
        -------
        ndarray of shape (n_quadruplets,)
            +1 if so, else -1.
        """
        return np.where(_margins(self, quadruplets) > 0, 1, -1)

    def score(
        self,
        quadruplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the fraction of quadruplets that are ordered correctly.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            In each (a, b, c, d), a and b are closer than c and d. With a preprocessor,
            (n_quadruplets, 4) indicators.
        y : array-like, optional
            Present for compatibility with pipelines. It must be None or all +1.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.

        Returns
        -------
        float
            The accuracy.
        """
        return _accuracy(self, quadruplets, y, sample_weight)
