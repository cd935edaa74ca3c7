"""Cross-validation that does not leak points, and the choice of a learner by it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._data.copies import merge_copies
from ._data.rows import Rows
from ._fitting.holdout import disjoint_splits
from ._numerics.arrays import Array, as_dense
from ._numerics.graphs import components
from ._selection.candidates import (
    Task,
    baselines,
    default_learners,
    named,
    read_task,
    with_new_classes,
)
from ._selection.choice import simplest_within_noise, standard_error, try_candidate
from ._selection.folds import splits
from ._typing import BaseEstimator, Seed, Self, TransformerMixin
from ._util import params
from ._util.features import copy_features, refuse_other_columns
from ._util.fitting import all_or_nothing
from ._util.frames import column_names
from ._util.inputs import check_rows, distinct_points, refuse_dask
from ._util.labels import check_vector, factorize
from ._util.messages import warn
from ._util.preprocessor import check_positions
from ._util.report import ResultsTable
from ._util.values import as_array, as_keys
from ._wrapped import fit_clone

__all__ = ["BestMetricCV", "DisjointTupleKFold"]

_LEARNER = params.has_methods("fit")
_LEARNERS = params.Rule(
    "a list or dict of estimators",
    lambda v: (
        isinstance(v, (list, tuple, Mapping))
        and len(v) > 0
        and all(map(_LEARNER.accepts, v.values() if isinstance(v, Mapping) else v))
    ),
)
_SPLITS = params.Rule(
    "a splitter or an iterable of splits",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or np.iterable(v)),
)
_TEXT = params.Rule("the name of a scorer", lambda v: isinstance(v, str))


def _edges(first: Array, second: Array) -> Array:
    return np.column_stack([first.ravel(), second.ravel()])


def _groups_at(point_groups: Any, tuples: Array) -> Array:
    """Return the group at each place of each tuple."""
    if np.shape(point_groups) == tuples.shape[:2]:
        return as_keys(point_groups, "point_groups")
    if tuples.ndim == 2 and isinstance(point_groups, Mapping):
        try:
            return np.vectorize(point_groups.__getitem__, [object])(tuples)
        except KeyError as error:
            raise ValueError(f"point_groups has no entry for {error}.") from None
    if tuples.ndim == 2 and np.ndim(point_groups) == 1:
        groups = as_keys(point_groups, "point_groups")
        return groups[check_positions(tuples, len(groups), "X")]
    raise ValueError(
        f"point_groups must have shape {tuples.shape[:2]}, or for index tuples "
        f"(n_points,), got {np.shape(point_groups)}."
    )


class DisjointTupleKFold(BaseCrossValidator):
    """K-fold splits of tuples in which no point is on both sides.

    Ordinary folds put one point in both a training and a test tuple, so a learner
    scores well by recognising it. Here the points are split instead. A tuple is
    tested if all its points are in the fold, trained on if none is, and otherwise
    left out of that split.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds. Fewer folds leave out fewer tuples.
    point_groups : array-like or mapping, default=None
        Keep whole groups of points, such as the pictures of a person, on one side.
        Either the group of each indicator, or an array of shape (n_tuples, size)
        with the group of each place in each tuple.
    shuffle : bool, default=False
        Draw the folds from `random_state`. Otherwise they are always the same.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the folds if `shuffle` is set.

    Examples
    --------
    >>> from metric_learn.model_selection import DisjointTupleKFold
    >>> pairs = [[0, 1], [1, 2], [3, 4], [4, 5]]
    >>> sorted(test.tolist() for _, test in DisjointTupleKFold(2).split(pairs))
    [[0, 1], [2, 3]]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        point_groups: ArrayLike | Mapping[Any, Hashable] | None = None,
        shuffle: bool = False,
        random_state: Seed = None,
    ) -> None:
        n_splits = params.integer(2).check("n_splits", n_splits)
        params.FLAG.check("shuffle", shuffle)
        params.SEED.check("random_state", random_state)
        if random_state is not None and not shuffle:
            raise ValueError("random_state has no effect unless shuffle=True.")
        self.n_splits = n_splits
        self.point_groups = point_groups
        self.shuffle = shuffle
        self.random_state = random_state

    def _units(self, X: ArrayLike) -> Array:
        """Return what must stay on one side, numbered, at each place of each tuple."""
        tuples = as_array(X, "X")
        refuse_dask(tuples, "DisjointTupleKFold")
        if (
            tuples.ndim not in (2, 3)
            or tuples.shape[1] not in (2, 3, 4)
            or not tuples.size
        ):
            raise ValueError(
                "X must hold pairs, triplets or quadruplets, as (n_tuples, size) or "
                f"(n_tuples, size, n_features), got shape {tuples.shape}."
            )
        if tuples.ndim == 2:
            tuples = as_keys(X, "X")
            _, points = distinct_points(tuples)
        else:
            distinct, points = distinct_points(tuples)
            if np.isfinite(distinct).all():  # an imputer may be yet to come
                points = factorize(merge_copies(Rows(distinct))[1])[1][points]
        if self.point_groups is None:
            return points
        groups = _groups_at(self.point_groups, tuples)
        groups = factorize(groups.ravel())[1] + points.max() + 1
        return components(_edges(points, groups), groups.max() + 1)[points]

    def split(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the training and test tuples of each split.

        Parameters
        ----------
        X : array-like of shape (n_tuples, size) or (n_tuples, size, n_features)
            Tuples of indicators, or of points; copies of a point are the same point.
        y : array-like of shape (n_tuples,), optional
            The labels of pairs. Both must occur on both sides of every split.
        groups : None
            Groups belong to points rather than tuples: see `point_groups`.

        Yields
        ------
        train, test : ndarray
            Positions in `X`.
        """
        if groups is not None:
            raise ValueError("Pass the groups to DisjointTupleKFold as point_groups.")
        units = self._units(X)
        labels = np.zeros(len(units), np.intp)
        if y is not None:
            _, labels = factorize(check_vector(y, len(units)))
        rng = params.check_rng(self.random_state if self.shuffle else 0)
        found = disjoint_splits(units, labels, self.n_splits, rng)
        for k, sides in enumerate(found):
            for name, side in zip(("training", "test"), sides, strict=True):
                if not len(side) or (labels.any() and not np.ptp(labels[side])):
                    fault = "hold only one class" if len(side) else "be empty"
                    raise ValueError(
                        f"The {name} part of fold {k} would {fault}, since few tuples "
                        "keep to one side. Lower n_splits, or supply more tuples."
                    )
        yield from found

    def get_n_splits(
        self, X: object = None, y: object = None, groups: object = None
    ) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : ignored
            Ignored. Present for compatibility with scikit-learn.

        Returns
        -------
        int
            `n_splits`.
        """
        return self.n_splits


def _disjoint_splits(task: Task, n_folds: int, seed: int) -> list[tuple[Array, Array]]:
    splitter = DisjointTupleKFold(n_folds, shuffle=True, random_state=seed)
    try:
        return list(splitter.split(task.X, task.y))
    except ValueError as error:
        raise ValueError(str(error).replace("n_splits", "cv")) from None


class BestMetricCV(TransformerMixin, BaseEstimator):
    """Find out by cross-validation which learner is best, and whether any helps.

    The plain and the standardised distance compete too, on the same folds. It chooses
    the first candidate in `results_` whose score is within one standard error of the
    best, measured on their difference. See :ref:`best_metric`.

    Parameters
    ----------
    learners : list or dict of estimators, default=None
        The learners or Pipelines to try, simplest first; a dict gives their names. By
        default, a few that suit the supervision and the size of the data.
    cv : int, splitter or iterable of splits, default=5
        A number gives shuffled folds that keep copies and groups together, and are
        stratified for classes. Pairs without groups get :class:`DisjointTupleKFold`.
    scoring : str or callable, default=None
        A scikit-learn scorer. It is applied to a 3-NN classifier for classes, a 5-NN
        regressor for a real target, and a logistic regression on the distance for
        pairs. By default it is the accuracy, R² and the ROC AUC, in that order.
    n_jobs : int, default=None
        The number of folds to run in parallel; -1 uses every core.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the folds and the default learners.
    target_type : {'auto', 'classes', 'real'}, default='auto'
        What `y` holds, if `X` holds points. 'auto' means a real target if `y` has
        several columns, has fractional values that seldom repeat, or has more than 20
        distinct floats.
    new_classes : bool, default=False
        Score on classes that were not trained on. Folds then hold whole classes, whose
        points retrieve each other, and the cosine competes too. `scoring` is a
        retrieval scorer or its name, by default 'map_at_r'. See :ref:`new_classes`.

    Attributes
    ----------
    results_ : dict of ndarray
        The columns `name`, `mean_score`, `standard_error`, `fit_time` (seconds a fold)
        and `chosen`, with a row for each candidate. It prints as a table, and
        ``pandas.DataFrame`` takes it.
    best_estimator_ : estimator
        The choice, fitted on all the data. If no learner beats the plain or the
        standardised distance, there is a warning, and this is a transformer that gives
        that distance.
    best_index_ : int
        Its row in `results_`.
    best_score_ : float
        Its mean score.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from metric_learn import LFDA
    >>> from metric_learn.model_selection import BestMetricCV
    >>> search = BestMetricCV([LFDA()], random_state=0).fit(*load_wine(return_X_y=True))
    >>> search.results_["name"].tolist()
    ['plain', 'standardised', 'LFDA']
    >>> search.best_score_ > 0.95
    True
    """

    __metadata_request__fit = {"groups": True}
    _rules = {
        "cv": params.integer(2) | _SPLITS,
        "learners": _LEARNERS | params.NONE,
        "n_jobs": params.integer(1) | params.NEGATIVE_INTEGER | params.NONE,
        "new_classes": params.FLAG,
        "scoring": _TEXT | params.CALLABLE | params.NONE,
        "target_type": params.one_of("auto", "classes", "real"),
    }
    _columns_ = None
    new_classes = False  # for pickles from before this argument
    _results_: dict[str, Array]

    def __init__(
        self,
        learners: Sequence[BaseEstimator] | Mapping[str, BaseEstimator] | None = None,
        *,
        cv: int | BaseCrossValidator | Iterable = 5,
        scoring: str | Callable[..., float] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        target_type: Literal["auto", "classes", "real"] = "auto",
        new_classes: bool = False,
    ) -> None:
        self.learners = learners
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.target_type = target_type
        self.new_classes = new_classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Score every candidate, and fit the choice on all the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_pairs, 2, n_features)
            The points, or formed pairs.
        y : array-like of shape (n_samples,), (n_samples, n_targets) or (n_pairs,)
            The classes, real targets, or whether each pair is similar. Every row counts
            as labelled.
        groups : array-like of shape (n_samples,) or (n_pairs,), optional
            A group stays on one side of every split, and learners that hold data out
            get the groups too. See :ref:`groups`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        seed = int(params.check_rng(self.random_state).integers(2**31))
        task = read_task(X, y, groups, self.target_type)
        task = with_new_classes(task) if self.new_classes else task
        plain = baselines(task)
        candidates = named(plain, self.learners or default_learners(task, seed))
        cv = self.cv
        if task.kind == "pairs" and isinstance(cv, int) and groups is None:
            cv = _disjoint_splits(task, cv, seed)
        options = {
            "cv": splits(task, cv, groups, seed),
            "scoring": task.scorer(self.scoring),
            "n_jobs": self.n_jobs,
            "error_score": "raise",
        }
        trials = [
            try_candidate(name, estimator, task, options, may_fail=name not in plain)
            for name, estimator in candidates.items()
        ]
        scores, times = map(np.array, zip(*trials, strict=True))
        best, names = simplest_within_noise(scores), list(candidates)
        if names[best] in plain:
            warn(
                f"No learner beats the {names[best]} distance by more than the noise "
                "between the folds, so that distance is used. See results_."
            )
        self.best_estimator_ = fit_clone(
            candidates[names[best]], task.X, task.y, task.groups
        )
        self.best_index_, self.best_score_ = best, float(scores[best].mean())
        self._results_ = {
            "name": np.array(names),
            "mean_score": scores.mean(axis=1),
            "standard_error": standard_error(scores),
            "fit_time": times,
            "chosen": np.arange(len(names)) == best,
        }
        copy_features(self.best_estimator_, self)
        return self

    @property
    def results_(self) -> dict[str, Array]:
        """How each candidate did."""
        check_is_fitted(self)
        return ResultsTable(self._results_)

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Embed points so that their Euclidean distance is the chosen one.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_pairs, 2, n_features)
            The points, or formed pairs.

        Returns
        -------
        ndarray of shape (n_samples, n_components) or (n_pairs, 2, n_components)
            The embedded points.
        """
        check_is_fitted(self)
        refuse_other_columns(self, column_names(X))
        if len(as_array(X, "X").shape) == 3:
            sides = check_rows(X, "X", size=2)[0].read()
            embedded = map(self.best_estimator_.transform, sides)
            return np.stack([as_dense(side) for side in embedded], axis=1)
        check_rows(X, "X")
        return self.best_estimator_.transform(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the chosen estimator's names for its output.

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
        return self.best_estimator_.get_feature_names_out(input_features)
