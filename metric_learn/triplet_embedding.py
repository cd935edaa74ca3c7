"""Ordinal embedding (after van der Maaten and Weinberger, 2012).

Minimise ``Σ log(1 + exp(d(a, b) - d(a, c))) + alpha Σ |e_i|²`` over the positions e of
the items, where ``d = sqrt(|e_i - e_j|² + 0.1)``.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from ._classifiers import _TripletsClassifierMixin
from ._data.moments import centre
from ._data.rows import Rows
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin
from ._numerics.arrays import Array, as_dense, squared_norms
from ._numerics.geometry import Euclidean, Geometry
from ._triplets.fit import fit_layout, placement, soften
from ._triplets.study import (
    feature_scales,
    read_items,
    read_study,
    warn_if_disconnected,
)
from ._typing import Preprocessor, Seed, Self
from ._util import params
from ._util.features import check_features, refuse_other_columns
from ._util.fitting import atomic
from ._util.frames import column_names
from ._util.inputs import TUPLE_NAMES, check_rows, refuse_dask
from ._util.labels import check_no_labels
from ._util.messages import brief
from ._util.training import Accepts, read_training
from ._util.values import as_array, check_weights
from .base_metric import MetricTransformer


def _keys(items: Array) -> list[Any]:
    """Return what identifies each item: its label, or the bytes of its features."""
    # Adding zero makes -0.0 the same as 0.0.
    return items.tolist() if items.ndim == 1 else [row.tobytes() for row in items + 0.0]


def _distance(model: TripletEmbedding, first: Any, second: Any) -> float:
    return float(model.pair_distance([[first, second]])[0])


class TripletEmbedding(_TripletsClassifierMixin, _IterativeMixin, MetricTransformer):
    """Ordinal embedding: map items from answers like "a is more like b than c".

    The items need no features. If they have some, those improve the map and let it
    place new items. See :ref:`ordinal_embedding`.

    Parameters
    ----------
    n_components : int or 'auto', default='auto'
        The dimension of the map. 'auto' takes the fewest, up to 16, that predict
        held-out answers as well as any.
    alpha : float or 'auto', default='auto'
        The weight of a penalty on the squared positions, which keeps a small study from
        overfitting. 'auto' chooses it on held-out answers.
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float, default=1e-3
        Stop once five iterations lower the objective by less than this fraction.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Gives the items features: an array-like indexed by position, or a callable from
        a 1D array of items to a 2D array. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.

    Attributes
    ----------
    items_ : ndarray of shape (n_items,) or (n_items, n_features)
        The sorted items; for formed triplets, the distinct points.
    embedding_ : ndarray of shape (n_items, n_components)
        Their positions, centred and on principal axes.
    components_ : ndarray of shape (n_components, n_features)
        The linear map that places a new item, after `mean_` is subtracted from its
        features. Without features it has no columns.
    mean_ : ndarray of shape (n_features,)
        The mean features of the training items.
    alpha_ : float
        The weight of the penalty.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The objective during training.
    n_features_in_ : int
        The number of features seen in `fit`, if there were any.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from metric_learn import TripletEmbedding
    >>> answers = [
    ...     ["lemon", "lime", "honey"],
    ...     ["lime", "lemon", "sugar"],
    ...     ["honey", "sugar", "lime"],
    ...     ["sugar", "honey", "lemon"],
    ... ]
    >>> model = TripletEmbedding(2, alpha=0.1, random_state=0).fit(answers)
    >>> model.predict([["lemon", "lime", "sugar"]])
    array([1])
    >>> model.transform(["honey", "lime"]).shape
    (2, 2)
    """

    __metadata_request__predict_proba = {"triplets": UNUSED}
    _rules = {"n_components": params.COUNT | params.AUTO}

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        alpha: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    def _read(self, triplets: ArrayLike) -> tuple[Array, Array, Array]:
        """Return the items, the triplets as their numbers, and the items' features."""
        array = as_array(triplets, "triplets")
        refuse_dask(array, type(self).__name__)
        if array.ndim != 3 and self.preprocessor is None:
            for name in ("n_features_in_", "feature_names_in_", "_columns_"):
                self.__dict__.pop(name, None)
            items, numbers = read_items(triplets, "triplets", 3)
            return items, numbers, np.empty((len(items), 0))
        points = read_training(self, triplets, Accepts(3, wide=True)).points()
        if array.ndim == 3:
            given = replace(points, bounds=None).read()
            items, numbers = np.unique(given + 0.0, axis=0, return_inverse=True)
        else:
            items, numbers = read_items(triplets, "triplets", 3)
        first = np.unique(numbers, return_index=True)[1]
        return items, numbers.reshape(-1, 3), points.select(first).read()

    @atomic
    def fit(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the map.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3) or (n_triplets, 3, n_features)
            In each (a, b, c), a is more like b than like c. They are items of any
            label type, or points.
        y : array-like, optional
            Present for compatibility with pipelines. It must be None or all +1.
        sample_weight : array-like of shape (n_triplets,), optional
            A weight of 0 removes a triplet, and a weight of 2 repeats it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        items, numbers, features = self._read(triplets)
        check_no_labels(y, len(numbers), "triplets")
        weights = check_weights(sample_weight, len(numbers), "sample_weight")
        study, used = read_study(numbers, weights)
        mean, centred = centre(features[used])
        if centred.size:
            scales = feature_scales(study, centred)
        else:
            scales = np.empty(0)
            warn_if_disconnected(study, items[used])
        solver = Solver.of(self, self.tol, self.random_state)
        standard = centred * scales
        result, settings, self._sharpness_ = fit_layout(
            study, standard, self.n_components, self.alpha, solver
        )
        self.items_, self.embedding_ = items[used], result.solution.positions(standard)
        self.components_ = placement(standard, self.embedding_) * scales
        self.mean_ = mean
        self.alpha_, self.classes_ = settings.alpha, np.array([-1, 1])
        # Points that come with their features are recognised by those.
        self._features_ = features[used]
        return self._record(result)

    def _check_model(self) -> None:
        if not np.isfinite(self.embedding_).all():
            raise ValueError("TripletEmbedding found no finite map. Raise alpha.")

    def _geometry(self) -> Geometry:
        return Euclidean(self.embedding_.shape[1])

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _numbers(self, items: Array) -> Array:
        """Return the place of each label or point among the items, or -1."""
        known = self.items_ if items.ndim == self.items_.ndim else self._features_
        places = {key: i for i, key in enumerate(_keys(known))}
        return np.array([places.get(key, -1) for key in _keys(items)], np.intp)

    def _points(self, X: ArrayLike, name: str, size: int | None) -> Array:
        """Return validated features, a row for each point."""
        if size is None:
            refuse_other_columns(self, column_names(X))
        rows, columns = check_rows(X, name, self.preprocessor, size)
        check_features(self, rows, columns, len(self.mean_))
        return as_dense((rows.points() if size else rows).read())

    def _input(
        self, X: ArrayLike, size: int | None = None, name: str | None = None
    ) -> Rows:
        """Return the positions of items or points, or of tuples of `size` of them."""
        check_is_fitted(self)
        name, has_features = name or TUPLE_NAMES[size], bool(len(self.mean_))
        array = as_array(X, name)
        refuse_dask(array, type(self).__name__)
        if self.items_.ndim == 2 or (has_features and array.ndim > 1 + bool(size)):
            items = self._points(X, name, size)
            index = np.arange(len(items)).reshape((-1, size) if size else -1)
        else:
            items, index = read_items(X, name, size)
        numbers = self._numbers(items)
        positions, new = self.embedding_[numbers], numbers < 0
        if new.any() and not has_features:
            raise ValueError(
                f"{name} has the item {brief(items[new].tolist()[0])}, which no "
                "triplet in fit had. Without features, a new item cannot be placed."
            )
        if new.any():
            points = (
                items[new] if items.ndim == 2 else self._points(items[new], name, None)
            )
            positions[new] = (points - self.mean_) @ self.components_.T
        return Rows(positions, index)

    def transform(self, X: ArrayLike) -> Array:
        """Return the positions on the map.

        Parameters
        ----------
        X : array-like of shape (n_items,) or (n_items, n_features)
            Items, or points. A new item is placed by its features.

        Returns
        -------
        ndarray of shape (n_items, n_components)
            The positions.
        """
        return self._input(X).read()

    def predict_proba(self, triplets: ArrayLike) -> Array:
        """Estimate the chance that a person answers each triplet this way.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3) or (n_triplets, 3, n_features)
            Items or points (a, b, c).

        Returns
        -------
        ndarray of shape (n_triplets, 2)
            Column 1 is the probability that a is judged more like b, and column 0
            that it is judged more like c.
        """
        a, b, c = self._input(triplets, 3).read()
        margins = soften(squared_norms(a - c)) - soften(squared_norms(a - b))
        return expit(self._sharpness_ * np.stack([-margins, margins], axis=1))

    def get_metric(self) -> Callable[..., float]:
        """Return the distance as a function of two items or points.

        Returns
        -------
        callable
            It is independent of the estimator.
        """
        check_is_fitted(self)
        return partial(_distance, copy.copy(self))
