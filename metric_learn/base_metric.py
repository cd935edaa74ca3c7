"""The classes from which every learner inherits.

::

    BaseMetricLearner       pair_score, pairwise_score, search, get_metric
      MetricTransformer     + transform, pair_distance, pairwise_distance
        MahalanobisMixin    + get_mahalanobis_matrix, feature_importances_
      BilinearMixin         + get_bilinear_matrix

The mixins for pairs, triplets and quadruplets add `fit`, `predict` and `score`.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._numerics.arrays import Array, as_dense, as_float, squared_norms
from ._numerics.geometry import Distance, Geometry, InnerProduct, LinearDistance
from ._numerics.moments import column_spread
from ._numerics.rows import Rows
from ._numerics.search import all_scores, nearest
from ._numerics.threads import threaded
from ._numerics.thresholds import best_threshold
from ._numerics.tuples import SIDES, Tuples
from ._util import params
from ._util.calibration import check_calibration, fit_sigmoid
from ._util.docs import documented
from ._util.features import check_features, refuse_other_names
from ._util.fitting import atomic
from ._util.inputs import (
    TUPLE_NAMES,
    check_rows,
    drop_unusable,
    is_sparse,
    refuse_dask,
)
from ._util.labels import check_no_labels, check_pair_labels, require_both_signs
from ._util.messages import brief
from ._util.preprocessor import PREPROCESSOR, SharesPreprocessor, load, look_up
from ._util.values import check_weights, check_width, is_frame

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "BaseMetricLearner",
    "BilinearMixin",
    "MahalanobisMixin",
    "MetricTransformer",
]

#: Pairs that calibrate the threshold in `fit`, at most.
_CALIBRATION_SIZE = 200_000


def _descendants(cls: type) -> Iterator[type]:
    children: list[type] = cls.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)


@documented()
class BaseMetricLearner(SharesPreprocessor, BaseEstimator):
    """Base class of the learners: whatever scores a pair of points.

    Parameters
    ----------
    $preprocessor
    """

    _rules = {
        "preprocessor": PREPROCESSOR,
        "random_state": params.SEED,
        "n_components": params.COUNT | params.NONE,
    }
    _accepts_sparse = False
    _runs_on_dask = False
    _needs_square_matrix = True

    n_features_in_: int

    def __init__(self, preprocessor: Any = None) -> None:
        self.preprocessor = preprocessor

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        return tags

    def _geometry(self) -> Geometry:
        """Return how the fitted model compares points."""
        raise NotImplementedError

    def _fitted_geometry(self) -> Geometry:
        check_is_fitted(self)
        return self._geometry()

    def _require_fit_for(self, attribute: str) -> None:
        # NotFittedError is an AttributeError, so that hasattr is false until then.
        if not hasattr(self, "n_features_in_") and not hasattr(self, "components_"):
            raise NotFittedError(
                f"{type(self).__name__} has no {attribute} before fit."
            )

    @property
    def preprocessor_(self) -> Callable[[ArrayLike], Array] | None:
        """The preprocessor as a function from indicators to points, or None."""
        self._require_fit_for("preprocessor_")
        if self.preprocessor is None or callable(self.preprocessor):
            return self.preprocessor
        return partial(look_up, self.preprocessor)

    def _check_rows(
        self, X: Any, name: str, size: int | None, batch: int | None = None
    ) -> tuple[Rows, Any]:
        if size is None and is_frame(X):
            # Wrong columns explain more than the bad values that they may hold.
            refuse_other_names(self, X)
        return check_rows(X, name, getattr(self, "preprocessor", None), size, batch)

    def _fit_input(self, X: Any, size: int | None = None) -> Rows:
        """Validate training points, or tuples of `size`, and record their features."""
        name, owner = TUPLE_NAMES[size], type(self).__name__
        batch = self.batch_size if hasattr(self, "solver") else None
        rows, frame = self._check_rows(X, name, size, batch)
        if is_sparse(rows) and not self._accepts_sparse:
            able = {
                cls.__name__
                for cls in _descendants(BaseMetricLearner)
                if getattr(cls, "_accepts_sparse", False) and cls.__name__[0] != "_"
            }
            raise TypeError(
                f"{owner} needs dense data, but {name} is sparse. Reduce it with "
                f"TruncatedSVD, call toarray(), or use {', '.join(sorted(able))}."
            )
        if not self._runs_on_dask:
            refuse_dask(rows.data, owner)
        if self._needs_square_matrix:
            check_width(rows.n_features, owner)
        check_features(self, rows, frame, getattr(self, "n_features_in_", None))
        if (getattr(self, "n_components", None) or 0) > rows.n_features:
            raise ValueError(
                f"n_components={self.n_components} exceeds "
                f"n_features={rows.n_features}."
            )
        return rows if self._is_stochastic(rows) else load(rows)

    def _is_stochastic(self, rows: Rows) -> bool:
        """Tell whether `fit` reads these rows a batch at a time."""
        return False

    def _input(self, X: Any, size: int | None = None, name: str | None = None) -> Rows:
        """Validate points, or tuples of `size`, against the fitted model."""
        expected = self._fitted_geometry().n_features
        rows, frame = self._check_rows(X, name or TUPLE_NAMES[size], size)
        check_features(self, rows, frame, expected)
        return load(rows)

    def _local_points(self, X: Any, name: str) -> Rows:
        rows = self._input(X, name=name)
        refuse_dask(rows.data, "A comparison of all pairs")
        return rows

    def _pair_scores(self, pairs: Rows) -> Array:
        with threaded():
            return pairs.map(self._geometry().pair_scores).stack()

    def _check_model(self) -> None:
        """Refuse a fit that ended in nothing usable; `atomic` calls this last."""
        model: Any = getattr(self, "components_", None)
        values = model.data if sparse.issparse(model) else model
        if values is not None and not (np.isfinite(values).all() and values.any()):
            raise ValueError(
                f"{type(self).__name__} found no finite, non-zero metric. The "
                "supervision may hold nothing that it can learn, or the data may need "
                "scaling, e.g. with StandardScaler."
            )

    def pair_score(self, pairs: ArrayLike) -> Array:
        """Score how alike the two points of each pair are.

        Parameters
        ----------
        $pairs

        Returns
        -------
        ndarray of shape (n_pairs,)
            The similarity, or minus the distance. Lazy for a Dask array.
        """
        return self._pair_scores(self._input(pairs, 2))

    def score_pairs(self, pairs: ArrayLike) -> Array:
        """Return the distance within each pair, or the similarity if there is none.

        Parameters
        ----------
        $pairs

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
        $X
        Y : array-like of shape (n_others, n_features), optional
            More points; by default `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_others)
            The similarity, or minus the distance.
        """
        left = self._local_points(X, "X")
        right = left if Y is None else self._local_points(Y, "Y")
        with threaded():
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
            Their positions in `gallery`. Ties go to the lower one.
        """
        wanted = self._local_points(queries, "queries")
        stored = self._local_points(gallery, "gallery")
        params.check_n_neighbors(n_neighbors, len(stored))
        with threaded():
            return nearest(self._geometry(), wanted, stored, n_neighbors)

    def get_metric(self) -> Callable[..., float]:
        """Return the learned function of two points, independent of the estimator.

        Returns
        -------
        callable
            A picklable ``f(u, v, squared=False)`` that gives the distance between two
            1D arrays. For a bilinear learner, ``f(u, v)`` gives their similarity.
        """
        return copy.deepcopy(self._fitted_geometry())


@documented()
class _EmbeddingMixin(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseMetricLearner
):
    """`transform`, for a learner that compares points by a single embedding."""

    components_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0]

    def transform(self, X: ArrayLike) -> Array:
        """Embed points in the space where the learned metric is the ordinary one.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if `X` is, else in float64. Lazy for a Dask array.
        """
        rows = self._input(X)
        dtype = np.float32 if rows.data.dtype == np.float32 else np.float64
        with threaded():
            embedded = rows.map(self._geometry().encode_queries)
            if is_sparse(rows) and sparse.issparse(self.components_):
                return embedded.reduce(_stack_sparse).astype(dtype)
            return embedded.map(as_dense).stack((self._n_features_out,), dtype)


def _stack_sparse(top: Any, bottom: Any) -> Any:
    return sparse.vstack([top, bottom], format="csr")


@documented()
class MetricTransformer(_EmbeddingMixin):
    """A learner whose distance is the Euclidean one after `transform`.

    Parameters
    ----------
    $preprocessor
    """

    def pair_distance(self, pairs: ArrayLike) -> Array:
        """Measure the learned distance within each pair.

        Parameters
        ----------
        $pairs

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
        $X
        Y : array-like of shape (n_others, n_features), optional
            More points; by default `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_others)
            The distances.
        """
        scores = self.pairwise_score(X, Y)
        return np.negative(scores, out=scores)


@documented()
class MahalanobisMixin(MetricTransformer):
    """A learner of a distance ``|L (x - y)|``.

    A subclass needs only a `fit` that sets `components_`.

    Parameters
    ----------
    $preprocessor

    Attributes
    ----------
    $components_
    """

    #: Whether `fit` gets the columns' spread from statistics that it needs anyway.
    _measures_own_spread = False

    def _geometry(self) -> Geometry:
        return LinearDistance(self.components_)

    def _fit_input(self, X: Any, size: int | None = None) -> Rows:
        rows = super()._fit_input(X, size)
        if self._measures_own_spread:
            return rows
        self._spread_ = column_spread(rows, getattr(self, "_spread_", None))
        if self._spread_[0] >= len(rows) and not self._spread_[2].any():
            raise ValueError(
                f"The points of the {len(rows)} sample(s) are all identical, so there "
                "is no distance to learn."
            )
        return rows

    def get_mahalanobis_matrix(self) -> Array:
        """Return the matrix M of the squared distance ``(x - y) @ M @ (x - y)``.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            ``components_.T @ components_``.
        """
        check_is_fitted(self)
        return self.components_.T @ self.components_

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the squared distance, were it to vary alone.

        This is the diagonal of M times the feature's variance in training, scaled
        to sum to 1, so a column's unit does not enter.
        """
        self._require_fit_for("feature_importances_")
        shares = squared_norms(as_float(self.components_.T))
        if hasattr(self, "_spread_") and (shares * self._spread_[2]).any():
            shares = shares * self._spread_[2]
        return shares / shares.sum()


@documented()
class BilinearMixin(BaseMetricLearner):
    """A learner of a similarity ``x @ W @ y``, which need not be symmetric.

    A subclass needs only a `fit` that sets `bilinear_matrix_`.

    Parameters
    ----------
    $preprocessor

    Attributes
    ----------
    bilinear_matrix_ : ndarray of shape (n_features, n_features)
        The matrix W.
    """

    bilinear_matrix_: Any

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


def _is_online(learner: object) -> bool:
    return hasattr(learner, "_partial_fit_tuples")


class _TuplesClassifierMixin(ClassifierMixin, BaseMetricLearner):
    """What the learners of pairs, triplets and quadruplets have in common.

    An algorithm supplies ``_fit_tuples(tuples)``. If it also supplies
    ``_partial_fit_tuples(tuples)``, it gets a `partial_fit`.
    """

    _tuple_size: int
    classes_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.classifier_tags.multi_class = False
        tags.target_tags.required = self._tuple_size == 2
        return tags

    @property
    def fit_transform(self) -> Any:
        """Not offered: `fit` takes tuples, and `transform` takes points."""
        raise AttributeError(
            f"{type(self).__name__} has no fit_transform, since fit takes tuples and "
            "transform takes points. Call one, then the other."
        )


@documented()
class _PairsClassifierMixin(_TuplesClassifierMixin):
    """Learn from labelled pairs, and tell similar pairs from dissimilar ones.

    The "distance" of a learner that has only a similarity is minus its score.
    """

    _tuple_size = 2
    __metadata_request__fit = {"pairs": UNUSED}
    __metadata_request__partial_fit = {"pairs": UNUSED}
    __metadata_request__predict = {"pairs": UNUSED}
    __metadata_request__predict_proba = {"pairs": UNUSED}
    __metadata_request__decision_function = {"pairs": UNUSED}
    __metadata_request__score = {"pairs": UNUSED}

    def _learn_pairs(
        self,
        learn: Callable[[Tuples], None],
        pairs: Any,
        y: Any,
        sample_weight: Any,
        calibration: dict[str, Any],
    ) -> Self:
        rows = self._fit_input(pairs, 2)
        known = getattr(self, "classes_", None)
        similar, self.classes_ = check_pair_labels(y, len(rows), known)
        weights = check_weights(sample_weight, len(rows), "sample_weight")
        tuples = drop_unusable(Tuples(rows, weights, similar))
        learn(tuples)
        # A batch of one sign says less about the threshold than the earlier ones did.
        if similar.any() != similar.all() or not hasattr(self, "_sigmoid_"):
            sample = tuples.sample(np.random.default_rng(0), _CALIBRATION_SIZE)
            self._calibrate(sample, calibration)
        return self

    def _calibrate(self, pairs: Tuples, calibration: dict[str, Any]) -> None:
        assert pairs.similar is not None
        if calibration["strategy"] in ("max_tpr", "max_tnr"):
            require_both_signs(pairs.similar, f"strategy={calibration['strategy']!r}")
        scores = np.asarray(self._pair_scores(pairs.rows))
        threshold = best_threshold(-scores, pairs.similar, pairs.weights, **calibration)
        self._sigmoid_ = fit_sigmoid(scores, pairs.similar, pairs.weights)
        self.threshold_ = threshold

    @atomic
    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        calibration_params: dict[str, Any] | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        threshold_params: dict[str, Any] | None = None,
    ) -> Self:
        """Learn the metric from labelled pairs, then calibrate the threshold.

        Parameters
        ----------
        $pairs
        $pair_y
        $calibration_params
        $sample_weight
        $threshold_params

        $self
        """
        calibration = check_calibration(calibration_params, threshold_params)
        return self._learn_pairs(self._fit_tuples, pairs, y, sample_weight, calibration)

    @available_if(_is_online)
    @atomic
    def partial_fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        *,
        calibration_params: dict[str, Any] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Update the metric with a batch of pairs, and calibrate on that batch.

        Parameters
        ----------
        $pairs
        $pair_y
        $calibration_params
        $sample_weight

        $self
        """
        learn, calibration = (
            self._partial_fit_tuples,
            check_calibration(calibration_params),
        )
        return self._learn_pairs(learn, pairs, y, sample_weight, calibration)

    def _calibrated(self, attribute: str) -> Any:
        check_is_fitted(self)
        if not hasattr(self, attribute):
            raise NotFittedError(
                "The model is not calibrated: call calibrate_threshold."
            )
        return getattr(self, attribute)

    def decision_function(self, pairs: ArrayLike) -> Array:
        """Score each pair: the higher, the more alike.

        Parameters
        ----------
        $pairs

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
        $pairs

        Returns
        -------
        ndarray of shape (n_pairs,)
            One of `classes_` for each pair.
        """
        threshold = self._calibrated("threshold_")
        dissimilar, similar = getattr(self, "classes_", (-1, 1))
        return np.where(-self.pair_score(pairs) <= threshold, similar, dissimilar)

    def predict_proba(self, pairs: ArrayLike) -> Array:
        """Estimate how likely each pair is to be dissimilar, and to be similar.

        The estimate is a sigmoid of the distance, fitted whenever the threshold is
        calibrated. It need not be one half at the threshold.

        Parameters
        ----------
        $pairs

        Returns
        -------
        ndarray of shape (n_pairs, 2)
            The probabilities, in the order of `classes_`.
        """
        slope, intercept = self._calibrated("_sigmoid_")
        logits = slope * self.pair_score(pairs) + intercept
        return expit(np.stack([-logits, logits], axis=1))

    def score(
        self, pairs: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the area under the ROC curve, which needs no threshold.

        Parameters
        ----------
        $pairs
        $pair_y
        $sample_weight

        Returns
        -------
        float
            The ROC AUC.
        """
        from sklearn.metrics import roc_auc_score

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

        $self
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

    def calibrate_threshold(
        self,
        pairs_valid: ArrayLike,
        y_valid: ArrayLike,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Choose `threshold_`, and calibrate `predict_proba`, on labelled pairs.

        The threshold is the distance of the last pair accepted.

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
            The least true negative rate that 'max_tpr' must keep, or the least true
            positive rate that 'max_tnr' must keep.
        beta : float, default=1.0
            The weight of recall in the F-score.

        $self
        """
        given = {"strategy": strategy, "min_rate": min_rate, "beta": beta}
        calibration = check_calibration(given)
        rows = self._input(pairs_valid, 2, "pairs_valid")
        similar, _ = check_pair_labels(y_valid, len(rows))
        self._calibrate(Tuples.unweighted(rows, similar), calibration)
        return self


def _margins(geometry: Geometry, places: tuple) -> Array:
    near, far = ((places[i], places[j]) for i, j in SIDES[len(places)])
    return geometry.pair_scores(near) - geometry.pair_scores(far)


class _ComparisonsClassifierMixin(_TuplesClassifierMixin):
    """Tuples whose order says that one pair is closer than another."""

    def _comparisons(self, X: Any, y: Any, weights: Any, weights_name: str) -> Tuples:
        rows = self._fit_input(X, self._tuple_size)
        check_no_labels(y, len(rows), TUPLE_NAMES[self._tuple_size])
        self.classes_ = np.array([-1, 1])
        weights = check_weights(weights, len(rows), weights_name)
        return drop_unusable(Tuples(rows, weights))

    def _margins(self, X: Any) -> Array:
        rows = self._input(X, self._tuple_size)
        with threaded():
            return rows.map(partial(_margins, self._geometry())).stack()

    def _accuracy(self, X: Any, y: Any, sample_weight: Any) -> float:
        right = np.asarray(self._margins(X)) > 0
        check_no_labels(y, len(right), TUPLE_NAMES[self._tuple_size])
        weights = check_weights(sample_weight, len(right), "sample_weight")
        return float(np.average(right, weights=weights))


@documented()
class _TripletsClassifierMixin(_ComparisonsClassifierMixin):
    """Learn from triplets, and tell whether a triplet is in the right order."""

    _tuple_size = 3
    __metadata_request__fit = {"triplets": UNUSED}
    __metadata_request__partial_fit = {"triplets": UNUSED}
    __metadata_request__predict = {"triplets": UNUSED}
    __metadata_request__decision_function = {"triplets": UNUSED}
    __metadata_request__score = {"triplets": UNUSED}

    @atomic
    def fit(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric from triplets.

        Parameters
        ----------
        $triplets
        $no_y
        $sample_weight

        $self
        """
        self._fit_tuples(self._comparisons(triplets, y, sample_weight, "sample_weight"))
        return self

    @available_if(_is_online)
    @atomic
    def partial_fit(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Update the metric with a batch of triplets.

        Parameters
        ----------
        $triplets
        $no_y
        $sample_weight

        $self
        """
        batch = self._comparisons(triplets, y, sample_weight, "sample_weight")
        self._partial_fit_tuples(batch)
        return self

    def decision_function(self, triplets: ArrayLike) -> Array:
        """Measure how much closer a is to b than to c.

        Parameters
        ----------
        $triplets

        Returns
        -------
        ndarray of shape (n_triplets,)
            ``d(a, c) - d(a, b)``, or for a similarity ``s(a, b) - s(a, c)``.
        """
        return self._margins(triplets)

    def predict(self, triplets: ArrayLike) -> Array:
        """Predict whether a is closer to b than to c.

        Parameters
        ----------
        $triplets

        Returns
        -------
        ndarray of shape (n_triplets,)
            +1 if so, else -1.
        """
        return np.where(self._margins(triplets) > 0, 1, -1)

    def score(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the share of triplets whose order is predicted right.

        Parameters
        ----------
        $triplets
        $no_y
        $sample_weight

        Returns
        -------
        float
            The accuracy.
        """
        return self._accuracy(triplets, y, sample_weight)


@documented(
    weights="""
weights : array-like of shape (n_quadruplets,), optional
    A weight of 0 removes a quadruplet, and a weight of 2 repeats it."""
)
class _QuadrupletsClassifierMixin(_ComparisonsClassifierMixin):
    """Learn from quadruplets, and tell whether one is in the right order."""

    _tuple_size = 4
    __metadata_request__fit = {"quadruplets": UNUSED}
    __metadata_request__partial_fit = {"quadruplets": UNUSED}
    __metadata_request__predict = {"quadruplets": UNUSED}
    __metadata_request__decision_function = {"quadruplets": UNUSED}
    __metadata_request__score = {"quadruplets": UNUSED}

    @atomic
    def fit(
        self,
        quadruplets: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        y: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric from quadruplets.

        Parameters
        ----------
        $quadruplets
        $weights
        $no_y

        $self
        """
        self._fit_tuples(self._comparisons(quadruplets, y, weights, "weights"))
        return self

    @available_if(_is_online)
    @atomic
    def partial_fit(
        self, quadruplets: ArrayLike, weights: ArrayLike | None = None
    ) -> Self:
        """Update the metric with a batch of quadruplets.

        Parameters
        ----------
        $quadruplets
        $weights

        $self
        """
        self._partial_fit_tuples(
            self._comparisons(quadruplets, None, weights, "weights")
        )
        return self

    def decision_function(self, quadruplets: ArrayLike) -> Array:
        """Measure how much closer a and b are than c and d.

        Parameters
        ----------
        $quadruplets

        Returns
        -------
        ndarray of shape (n_quadruplets,)
            ``d(c, d) - d(a, b)``.
        """
        return self._margins(quadruplets)

    def predict(self, quadruplets: ArrayLike) -> Array:
        """Predict whether a and b are closer than c and d.

        Parameters
        ----------
        $quadruplets

        Returns
        -------
        ndarray of shape (n_quadruplets,)
            +1 if so, else -1.
        """
        return np.where(self._margins(quadruplets) > 0, 1, -1)

    def score(
        self,
        quadruplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the share of quadruplets whose order is predicted right.

        Parameters
        ----------
        $quadruplets
        $no_y
        $sample_weight

        Returns
        -------
        float
            The accuracy.
        """
        return self._accuracy(quadruplets, y, sample_weight)
