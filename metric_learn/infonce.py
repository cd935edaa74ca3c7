"""Contrastive adaptation of embeddings (van den Oord et al., 2018).

With ``u(x) = L (x - μ) / |L (x - μ)|``, minimise the mean over the matches (q, d) of
``-log [exp(u(q)·u(d) / τ) / Σ exp(u(q)·u(d') / τ)]``. The sum runs over d and over
the batch's documents that are neither known matches of q, nor q itself.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _PairsClassifierMixin
from ._data.rows import Rows
from ._data.tuples import Tuples
from ._fitting.bunches import warn_of_bunches
from ._fitting.holdout import whole_classes
from ._fitting.solver import Solver
from ._fitting.stream import Stream, snapshot
from ._infonce.corpus import Corpus
from ._infonce.fit import Adapter, AdapterProblem, learn_adapter
from ._infonce.output import adapter_distance
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array
from ._numerics.geometry import Geometry, UnitDistance
from ._typing import Preprocessor, Seed, Self, Sides
from ._util import params
from ._util.calibration import check_calibration
from ._util.fitting import atomic
from ._util.labels import check_pair_labels
from ._util.supervision import labelled, weighted
from ._util.training import Accepts, Batching, read_training
from .base_metric import MetricTransformer, embed_rows

#: With matches alone a threshold is only rough, so this many serve to calibrate it.
_ROUGH_SAMPLE = 512

_PAIRS, _POINTS = Accepts(2, dask=True), Accepts(dask=True)
_RULES = {
    "new_classes": params.FLAG,
    "strength": params.AUTO | params.FRACTION,
    "sides": params.one_of("shared", "query", "separate"),
    "temperature": params.AUTO | params.POSITIVE,
}


def _check_size(n_components: int | None, sides: Sides, n_features: int) -> int:
    n_components = params.check_n_components(n_components, n_features)
    if sides == "query" and n_components < n_features:
        raise ValueError(
            f"With sides='query' the documents keep their {n_features} features, so "
            f"n_components cannot be {n_components}. Use sides='shared'."
        )
    return n_components


def _calibrating(pairs: Tuples) -> Tuples:
    if not np.all(pairs.similar):
        return pairs
    return pairs.sample(np.random.default_rng(0), _ROUGH_SAMPLE).with_total(pairs.total)


def _labels(y: ArrayLike | None, rows: Rows) -> ArrayLike:
    return np.ones(len(rows), int) if y is None else y


class _AdapterMixin(_IterativeMixin, MetricTransformer):
    """What a fitted adapter offers: an embedding of unit length for each side."""

    _rules = _RULES
    _stream_: Stream[Adapter | None] = Stream(None)

    def _geometry(self) -> Geometry:
        return UnitDistance(
            self.components_,
            self.mean_,
            self.query_components_,
            self.query_mean_,
            self.normalize_,
        )

    def _adopt(
        self,
        adapter: Adapter | None,
        corpus: Corpus,
        problem: AdapterProblem,
        n_components: int,
        *,
        resume: bool = False,
    ) -> None:
        """Set the fitted attributes from the adapter."""
        model, self.strength_ = adapter_distance(adapter, problem, corpus, n_components)
        self.components_, self.mean_ = model.components, model.mean
        self.query_components_: Array = model.query_components
        self.query_mean_: Array = model.query_mean
        self.improved_ = self.strength_ > 0
        so_far = not resume or self._stream_.state is None or self.normalize_
        self.normalize_: bool = so_far and corpus.has_unit_rows()

    def transform_queries(self, X: ArrayLike) -> Array:
        """Embed queries, to be compared with the documents that `transform` embeds.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Rows of unit length, in float32 if `X` is. Lazy for a Dask array.
        """
        rows = self._input(X)
        return embed_rows(self._geometry().encode_queries, rows, self.query_components_)


class InfoNCE(_PairsClassifierMixin, _AdapterMixin):
    """Adapt frozen embeddings to search and matching, from queries and their documents.

    `transform` embeds documents, and `transform_queries` queries, as rows of unit
    length. Wherever two points are compared, the first is the query. See
    :ref:`embeddings`.

    Parameters
    ----------
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    sides : {'shared', 'query', 'separate'}, default='shared'
        'shared' learns one map, and 'separate' one for each side. With 'query',
        documents are only scaled to unit length, so an index that holds them stays
        valid.
    temperature : float or 'auto', default='auto'
        The temperature of the softmax. A lower one focuses on the hardest negatives.
        'auto' adapts it to the gap between the cosines of matches and of random pairs,
        and is at most 0.07.
    validation_fraction : float or None, default=0.1
        The fraction of the queries that is held out for early stopping and for the
        comparison with the cosine. More are used if there are few, or if they come in
        groups. The final model trains on all. None holds nothing out, and may overfit.
    max_iter : int, default=100
        The maximum number of rounds, each of 5 to 40 steps.
    tol : float, default=0.01
        Stop once a round changes the held-out queries' mean log rank by less than this.
    batch_size : int, default=1024
        The number of queries in each step. The documents of the other queries serve as
        negatives.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.
    strength : float or 'auto', default='auto'
        The share of the learned map in a blend with the cosine, from 0 to 1. A lower
        value generalises better to new classes and topics. 'auto' chooses it on the
        held-out data.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map L of the documents. Its rows are ordered by importance, so that the
        first columns of the output are a good embedding too.
    mean_ : ndarray of shape (n_features,)
        The point μ that is subtracted from a document first.
    query_components_ : ndarray of shape (n_components, n_features)
        The map of the queries.
    query_mean_ : ndarray of shape (n_features,)
        The point that is subtracted from a query first.
    improved_ : bool
        Whether the learned map beat the cosine on held-out queries. If not, the model
        ranks as the cosine does.
    strength_ : float
        The share of the learned map in the model; 0 if it did not beat the cosine.
    normalize_ : bool
        Whether points are first scaled to unit length. It is True if all the training
        points had unit length.
    threshold_ : float
        The distance up to which a pair is predicted to be similar.
    classes_ : ndarray of shape (2,)
        The labels of a dissimilar and of a similar pair.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The objective during training. A stochastic solver only estimates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> import numpy as np
    >>> from metric_learn import InfoNCE
    >>> rng = np.random.default_rng(0)
    >>> documents = rng.normal(size=(300, 16))
    >>> queries = documents + rng.normal(size=(300, 16)) * np.repeat([0.1, 5], 8)
    >>> model = InfoNCE(random_state=0).fit(np.stack([queries, documents], axis=1))
    >>> model.search(queries[:3], documents, n_neighbors=1)[1].ravel()
    array([0, 1, 2])
    """

    __metadata_request__fit = {"pairs": UNUSED, "groups": True}
    __metadata_request__partial_fit = {"pairs": UNUSED}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        sides: Sides = "shared",
        temperature: float | Literal["auto"] = "auto",
        validation_fraction: float | None = 0.1,
        max_iter: int = 100,
        tol: float = 0.01,
        batch_size: int = 1024,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        warm_start: bool = False,
        strength: float | Literal["auto"] = "auto",
    ) -> None:
        self.n_components = n_components
        self.sides = sides
        self.temperature = temperature
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.warm_start = warm_start
        self.strength = strength

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def _problem(self) -> AdapterProblem:
        return AdapterProblem(
            self.sides,
            self.temperature,
            self.validation_fraction,
            self.batch_size,
            self.strength,
        )

    def _validation(
        self, pairs: ArrayLike | None, y: ArrayLike | None
    ) -> Tuples | None:
        if pairs is None:
            if y is not None:
                raise ValueError("y_val was given without pairs_val.")
            return None
        rows = read_training(self, pairs, _PAIRS, resume=True, name="pairs_val")
        similar, _ = check_pair_labels(_labels(y, rows), len(rows), name="y_val")
        if not similar.any():
            raise ValueError("y_val marks no pair as a match, so none can be ranked.")
        return Tuples.unweighted(rows, similar)

    @atomic
    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        pairs_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        calibration_params: dict[str, Any] | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the maps from pairs, then calibrate the threshold.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            Each a query and a document, or (n_pairs, 2) indicators if there is a
            preprocessor.
        y : array-like of shape (n_pairs,), optional
            +1 or True for a match; -1, 0 or False for a known mismatch. By default all
            match.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.
        pairs_val : array-like of shape (n_held_out, 2, n_features), optional
            Pairs that are never trained on. They take the place of
            `validation_fraction`, and the threshold is calibrated on them.
        y_val : array-like of shape (n_held_out,), optional
            Their labels, as for `y`.
        calibration_params : dict, optional
            Arguments for `calibrate_threshold`, which is run on these pairs. In `fit`,
            add ``'cv': k`` to calibrate by k-fold cross-validation; see
            :ref:`calibration`.
        groups : array-like of shape (n_pairs,), optional
            The document, topic or site of each pair. Each group is held out as a whole,
            so that the model is validated on new groups. See :ref:`groups`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        calibration, warm = check_calibration(calibration_params), self.warm_start
        solver = Solver.of(self, self.tol, self.random_state)
        batching = Batching("auto", self.batch_size)
        rows = read_training(self, pairs, _PAIRS, batching, resume=warm)
        size = _check_size(self.n_components, self.sides, rows.n_features)
        data = self._label(
            rows, _labels(y, rows), sample_weight, groups=groups, resume=warm
        )
        validation = self._validation(pairs_val, y_val)
        warm = warm and not self._stream_.changed(sides=self.sides)
        earlier = self._stream_.state if warm else None
        result, corpus = learn_adapter(
            self._problem(), data, solver, earlier, validation
        )
        self._adopt(result.solution, corpus, self._problem(), size)
        self._stream_ = Stream(
            result.solution, fixed=snapshot(sides=self.sides, strength=self.strength)
        )
        self._record(result)
        if validation is not None:
            return self._calibrate(
                _calibrating(validation), replace(calibration, cv=None)
            )
        some = data if calibration.n_folds else _calibrating(data)
        return self._calibrate(some, calibration)

    @atomic
    def partial_fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        calibration_params: dict[str, Any] | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Update the maps with a batch of pairs, and calibrate them on all so far.

        The first batch is fitted as by `fit`. Each later one first tests the model
        against the cosine, and then trains it for about one pass. That test is too
        optimistic if the model has seen the batch before.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            Each a query and a document, or (n_pairs, 2) indicators if there is a
            preprocessor.
        y : array-like of shape (n_pairs,), optional
            +1 or True for a match; -1, 0 or False for a known mismatch. By default all
            match.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.
        calibration_params : dict, optional
            Arguments for `calibrate_threshold`, which is run on these pairs. In `fit`,
            add ``'cv': k`` to calibrate by k-fold cross-validation; see
            :ref:`calibration`.
        classes : array-like of shape (2,), optional
            Both labels, for a stream whose first batch may hold only one.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        calibration = check_calibration(calibration_params)
        stream = self._stream_.resume(
            self.random_state, sides=self.sides, strength=self.strength
        )
        solver = Solver.of(self, self.tol, stream.seed)
        rows = read_training(self, pairs, _PAIRS, resume=True)
        size = _check_size(self.n_components, self.sides, rows.n_features)
        batch = self._label(rows, _labels(y, rows), sample_weight, classes, resume=True)
        result, corpus = learn_adapter(
            self._problem(), batch, solver, stream.state, streaming=True
        )
        self._adopt(result.solution, corpus, self._problem(), size, resume=True)
        self._stream_ = stream.then(result.solution)
        self._record_batch(result)
        return self._calibrate_batch(batch, calibration)


class InfoNCE_Supervised(_SupervisedMixin, _AdapterMixin):
    """Adapt frozen embeddings so that the points of a class retrieve each other.

    Every point is a query, and matches each of its classmates in the batch. See
    :ref:`embeddings`.

    Parameters
    ----------
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    temperature : float or 'auto', default='auto'
        The temperature of the softmax. A lower one focuses on the hardest negatives.
        'auto' adapts it to the gap between the cosines of matches and of random pairs,
        and is at most 0.07.
    validation_fraction : float or None, default=0.1
        The fraction of the queries that is held out for early stopping and for the
        comparison with the cosine. More are used if there are few, or if they come in
        groups. The final model trains on all. None holds nothing out, and may overfit.
    max_iter : int, default=100
        The maximum number of rounds, each of 5 to 40 steps.
    tol : float, default=0.01
        Stop once a round changes the held-out queries' mean log rank by less than this.
    batch_size : int, default=1024
        The number of queries in each step. The documents of the other queries serve as
        negatives.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled. With 'auto', negative integers
        do, with a warning, unless the labels are exactly -1 and +1. With None, every
        value is a class.
    strength : float or 'auto', default='auto'
        The share of the learned map in a blend with the cosine, from 0 to 1. A lower
        value generalises better to new classes and topics. 'auto' chooses it on the
        held-out data.
    new_classes : bool, default=False
        Set this if the model will be used on classes that are not in the training data.
        It is then validated on held-out classes. See :ref:`new_classes`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map L of the documents. Its rows are ordered by importance, so that the
        first columns of the output are a good embedding too.
    mean_ : ndarray of shape (n_features,)
        The point μ that is subtracted from a document first.
    query_components_ : ndarray of shape (n_components, n_features)
        The map of the queries.
    query_mean_ : ndarray of shape (n_features,)
        The point that is subtracted from a query first.
    improved_ : bool
        Whether the learned map beat the cosine on held-out queries. If not, the model
        ranks as the cosine does.
    strength_ : float
        The share of the learned map in the model; 0 if it did not beat the cosine.
    normalize_ : bool
        Whether points are first scaled to unit length. It is True if all the training
        points had unit length.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The objective during training. A stochastic solver only estimates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.
    """

    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        temperature: float | Literal["auto"] = "auto",
        validation_fraction: float | None = 0.1,
        max_iter: int = 100,
        tol: float = 0.01,
        batch_size: int = 1024,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
        strength: float | Literal["auto"] = "auto",
        new_classes: bool = False,
    ) -> None:
        self.n_components = n_components
        self.temperature = temperature
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.warm_start = warm_start
        self.unlabeled = unlabeled
        self.strength = strength
        self.new_classes = new_classes

    def _problem(self) -> AdapterProblem:
        return AdapterProblem(
            "shared",
            self.temperature,
            self.validation_fraction,
            self.batch_size,
            self.strength,
        )

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the map from the classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 0 removes a point, and a weight of 2 repeats it.
        groups : array-like of shape (n_samples,), optional
            The subject, document or site of each point. Each group is held out as a
            whole, so that the model is validated on new groups. See :ref:`groups`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        solver = Solver.of(self, self.tol, self.random_state)
        batching = Batching("auto", self.batch_size)
        points = read_training(self, X, _POINTS, batching, resume=self.warm_start)
        size = params.check_n_components(self.n_components, points.n_features)
        data = labelled(points, y, unlabeled=self.unlabeled)
        data = weighted(data, sample_weight, groups)
        if self.new_classes:
            if self.validation_fraction is None:
                raise ValueError("new_classes=True needs a validation_fraction.")
            data = replace(data, groups=whole_classes(data.target, data.groups))
        elif groups is None and isinstance(points.data, np.ndarray):
            warn_of_bunches(data)
        earlier = self._stream_.state if self.warm_start else None
        result, corpus = learn_adapter(self._problem(), data, solver, earlier)
        self._adopt(result.solution, corpus, self._problem(), size)
        self._stream_ = Stream(result.solution, fixed=snapshot(strength=self.strength))
        return self._record(result)

    @atomic
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the map with one batch of labelled points.

        The first batch is fitted as by `fit`. Each later one first tests the model
        against the cosine, and then trains it for about one pass. That test is too
        optimistic if the model has seen the batch before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 0 removes a point, and a weight of 2 repeats it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if self.new_classes:
            raise ValueError(
                "new_classes=True holds whole classes out of all training, which "
                "partial_fit cannot. Use fit; it reads a memmap a batch at a time."
            )
        stream = self._stream_.resume(self.random_state, strength=self.strength)
        solver = Solver.of(self, self.tol, stream.seed)
        points = read_training(self, X, _POINTS, resume=True)
        size = params.check_n_components(self.n_components, points.n_features)
        batch = weighted(labelled(points, y, unlabeled=self.unlabeled), sample_weight)
        result, corpus = learn_adapter(
            self._problem(), batch, solver, stream.state, streaming=True
        )
        self._adopt(result.solution, corpus, self._problem(), size, resume=True)
        self._stream_ = stream.then(result.solution)
        return self._record_batch(result)
