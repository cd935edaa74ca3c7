"""Put ordinary transformers in front of a learner: for raw tables, and for tuples."""

from __future__ import annotations

import copy
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ._numerics.arrays import Array, as_dense
from ._typing import BaseEstimator, Preprocessor, Self, TransformerMixin
from ._util import params
from ._util.extras import import_extra
from ._util.features import copy_features
from ._util.fitting import all_or_nothing
from ._util.frames import column_names, is_frame
from ._util.inputs import distinct_points, refuse_dask
from ._util.preprocessor import check_count, clone_sharing, fetch
from ._util.values import ENCODE_TUPLES, as_array, as_keys

__all__ = ["TupleTransformer", "make_table_pipeline"]


def make_table_pipeline(learner: BaseEstimator | Literal["passthrough"]) -> Pipeline:
    """Make a Pipeline that takes a raw DataFrame to a learner of points.

    A subclass of skrub's ``TableVectorizer`` encodes categories, text and dates. A
    missing number is imputed, and flagged in a column of its own. skrub's
    ``SquashingScaler`` then gives the columns one scale, and limits their outliers.
    This needs the extra ``tables``. See :ref:`tables`.

    Parameters
    ----------
    learner : estimator or 'passthrough'
        The last step: any estimator whose `fit` takes points. With 'passthrough' the
        Pipeline only encodes, as a :class:`TupleTransformer` needs it to.

    Returns
    -------
    Pipeline
        Unfitted, with each step named after its class, as by ``make_pipeline``.

    Examples
    --------
    >>> import pandas as pd
    >>> from metric_learn import RFMClassifier
    >>> from metric_learn.preprocessing import make_table_pipeline
    >>> pets = pd.DataFrame({"says": ["woof", "mew"] * 3, "kg": [9, 4, None, 3, 7, 5]})
    >>> model = make_table_pipeline(RFMClassifier()).fit(pets, ["dog", "cat"] * 3)
    >>> model.predict(pets[:2]).tolist()
    ['dog', 'cat']
    """
    (params.has_methods("fit") | params.one_of("passthrough")).check("learner", learner)
    if getattr(learner, "_tuple_size", None):
        raise TypeError(
            f"{type(learner).__name__} learns from tuples, not from the rows of a "
            f"table. With classes, use its _Supervised version. {ENCODE_TUPLES}"
        )
    skrub = import_extra("skrub", "tables")
    from .tables import TableVectorizer

    dates = skrub.DatetimeEncoder(periodic_encoding="circular")
    # Its text encoder would otherwise give another embedding at each fit.
    text = skrub.StringEncoder(random_state=0)
    pipeline = make_pipeline(
        TableVectorizer(datetime=dates, high_cardinality=text),
        SimpleImputer(add_indicator=True),
        skrub.SquashingScaler(max_absolute_value=5),
        learner,
    )
    return pipeline[:-1] if learner == "passthrough" else pipeline


def _with_output(transformer: Any, container: str | None) -> Any:
    """Return a copy that gives this container; a frozen one is still the user's."""
    if container is not None:
        transformer = copy.deepcopy(transformer)
        transformer.set_output(transform=container)
    return transformer


def _as_tuples(points: Any, places: Array | None) -> Any:
    if places is None:
        return points
    check_count(points, places.max() + 1, "transformer")
    return np.asarray(as_dense(points))[places]


class TupleTransformer(
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,
):
    """Fit a transformer on the distinct points of tuples, and apply it to each.

    Plain points pass through as well, so a pipeline that was fitted on pairs can
    then transform points.

    Parameters
    ----------
    transformer : transformer
        Any scikit-learn transformer. It is cloned.
    preprocessor : array-like or callable, default=None
        Turns indicators into points. A 2D input of two to four columns then counts
        as tuples of indicators, unless it holds floats or has the table's columns.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.decomposition import PCA
    >>> from metric_learn.preprocessing import TupleTransformer
    >>> pairs = np.random.default_rng(0).normal(size=(10, 2, 5))
    >>> TupleTransformer(PCA(3)).fit_transform(pairs).shape
    (10, 2, 3)
    """

    _rules = {"transformer": params.has_methods("fit", "transform")}
    _output: str | None = None

    def __init__(
        self, transformer: BaseEstimator, *, preprocessor: Preprocessor = None
    ) -> None:
        self.transformer = transformer
        self.preprocessor = preprocessor

    def __sklearn_clone__(self) -> Self:
        if self.preprocessor is not None:
            return clone_sharing(self, self.preprocessor)
        cloned = super().__sklearn_clone__()
        cloned._output = self._output
        return cloned

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.transformer)
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        return tags

    def _points(self, X: Any) -> tuple[Any, Array | None]:
        """Return the points to transform, and for tuples their places in them."""
        array = (
            as_array(X, "X") if self.preprocessor is not None or not is_frame(X) else X
        )
        refuse_dask(array, "TupleTransformer")
        if is_frame(X) and column_names(X) == column_names(self.preprocessor):
            return X, None
        if len(array.shape) == 3:
            return distinct_points(array)
        if self.preprocessor is not None and array.shape[1:] in ((), (2,), (3,), (4,)):
            keys = as_keys(X, "X")
            if keys.ndim == 1:
                return fetch(self.preprocessor, keys), None
            if keys.dtype.kind != "f":
                indicators, places = distinct_points(keys)
                return fetch(self.preprocessor, indicators), places
        return X, None

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit the transformer, counting a point once however many tuples hold it.

        Parameters
        ----------
        X : array-like
            Tuples of shape (n_tuples, size, n_features), or points of shape (n_samples,
            n_features). With a preprocessor, also their indicators.
        y : array-like, optional
            Passed on to the transformer if `X` holds points, and ignored if it holds
            tuples.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        points, places = self._points(X)
        transformer = _with_output(clone(self.transformer), self._output)
        self.transformer_ = transformer.fit(points, y if places is None else None)
        copy_features(self.transformer_, self)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> ArrayLike:
        """Fit the transformer, and return what its own `fit_transform` gives.

        That may differ from `transform`, as a ``TargetEncoder``'s does.

        Parameters
        ----------
        X : array-like
            Tuples of shape (n_tuples, size, n_features), or points of shape (n_samples,
            n_features). With a preprocessor, also their indicators.
        y : array-like, optional
            Passed on to the transformer if `X` holds points, and ignored if it holds
            tuples.

        Returns
        -------
        array-like
            Formed tuples of shape (n_tuples, size, n_features_out), or what the
            transformer returns for points.
        """
        params.check_params(self)
        if not hasattr(self.transformer, "fit_transform"):
            return self.fit(X, y).transform(X)
        points, places = self._points(X)
        transformer = _with_output(clone(self.transformer), self._output)
        found = transformer.fit_transform(points, y if places is None else None)
        output = _as_tuples(found, places)
        self.transformer_ = transformer
        copy_features(transformer, self)
        return output

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Transform each point.

        Parameters
        ----------
        X : array-like
            Tuples of shape (n_tuples, size, n_features), or points of shape (n_samples,
            n_features). With a preprocessor, also their indicators.

        Returns
        -------
        array-like
            Formed tuples of shape (n_tuples, size, n_features_out), or what the
            transformer returns for points.
        """
        check_is_fitted(self)
        points, places = self._points(X)
        return _as_tuples(self.transformer_.transform(points), places)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the transformer's names for its output.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the input features.

        Returns
        -------
        ndarray of str
            The names.
        """
        check_is_fitted(self)
        return self.transformer_.get_feature_names_out(input_features)

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Choose the container of transformed points. Tuples are always arrays.

        Parameters
        ----------
        transform : {'default', 'pandas', 'polars'}, optional
            The container; None changes nothing.

        Returns
        -------
        self : object
            This transformer.
        """
        self._output = transform or self._output
        if hasattr(self, "transformer_"):
            self.transformer_ = _with_output(self.transformer_, transform)
        return self
