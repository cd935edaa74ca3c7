"""For each kind of supervision: the learners to try, the folds, and how to judge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

from .._classifiers import _PairsClassifierMixin
from .._data.rows import Rows
from .._numerics.arrays import Array
from .._typing import BaseEstimator, Self, TransformerMixin
from .._util.frames import is_frame
from .._util.inputs import check_rows, is_sparse, refuse_dask
from .._util.labels import (
    check_classes,
    check_groups,
    check_pair_labels,
    check_vector,
    factorize,
    require_both_signs,
)
from .._util.messages import warn
from .._util.params import library_class
from .._util.targets import real_targets
from .._util.values import as_array
from .._wrapped import fit_clone, unwrap
from ..base_metric import BaseMetricLearner
from ..gmml import GMML
from ..infonce import InfoNCE, InfoNCE_Supervised
from ..itml import ITML, ITML_Supervised
from ..kissme import KISSME
from ..lfda import LFDA
from ..lmnn import LMNN
from ..metrics import make_retrieval_scorer
from ..mlkr import MLKR
from ..nca import NCA
from ..neighbors import MetricKNeighborsClassifier
from ..preprocessing import TupleTransformer
from ..rca import RCA_Supervised
from ..rfm import RFMClassifier, RFMRegressor
from ..schultz_joachims import SchultzJoachims_Supervised

#: Above this many rows, the default learners are those whose time grows linearly.
_MANY_ROWS = 10_000
#: Above this many features, they learn a map to this many dimensions.
_MANY_FEATURES, _FEW_COMPONENTS = 1000, 50
#: From this many features on, the points of pairs may well be embeddings.
_EMBEDDING = 64
#: Floats that take more values than this are no classes.
_MOST_FLOAT_CLASSES = 20


class _PairScores(TransformerMixin, BaseEstimator):
    """Turn pairs into one column: their score under a learner or a transformer."""

    __metadata_request__fit = {"groups": True}

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        # Only the scores are judged, so a pair learner need not warn of its threshold.
        is_learner = isinstance(self.estimator, _PairsClassifierMixin)
        is_ours = is_learner and library_class(type(self.estimator)) is type(
            self.estimator
        )
        options = {"calibration_params": {"cv": None}} if is_ours else {}
        self.estimator_ = fit_clone(self.estimator, X, y, groups, **options)
        return self

    def transform(self, X: Array) -> Array:
        last, pairs = unwrap(self.estimator_, X)
        if isinstance(last, BaseMetricLearner):
            return last.pair_score(pairs)[:, None]
        pairs = np.asarray(last.transform(pairs), float)
        return -np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1, keepdims=True)


@dataclass(frozen=True)
class Task:
    """Validated data: `X` and `y` as an estimator gets them, and the `rows` of `X`."""

    kind: Literal["classes", "real", "pairs"]
    X: Any
    y: Array
    rows: Rows
    groups: Array | None
    new_classes: bool = False

    def scorer(self, scoring: Any) -> Any:
        """Return the scorer, given the user's or None."""
        if self.new_classes and not callable(scoring):
            return make_retrieval_scorer(scoring or "map_at_r")
        return (
            scoring
            or {"classes": "accuracy", "real": "r2", "pairs": "roc_auc"}[self.kind]
        )

    @property
    def target(self) -> Array:
        """`y` as scikit-learn's scorers take it, which not all classes are."""
        if self.kind != "classes" or self.y.dtype.kind in "biuU":
            return self.y
        classes, codes = factorize(self.y)
        if self.y.dtype.kind == "f":
            return codes if (classes % 1).any() else self.y
        return self.y if all(isinstance(name, str) for name in classes) else codes

    def judge(self, estimator: Any) -> Any:
        """Return a predictor that is as good as the estimator's metric is."""
        if self.new_classes:
            return estimator
        if self.kind == "classes":
            return MetricKNeighborsClassifier(estimator, 3)
        if self.kind == "real":
            return make_pipeline(estimator, KNeighborsRegressor(5))
        scores = _PairScores(estimator)
        return make_pipeline(scores, StandardScaler(), LogisticRegression())


def _is_real(y: Any, n: int) -> bool:
    """Tell a real target from classes, or refuse to guess."""
    if y is not None and as_array(y, "y").shape[1:] not in ((), (1,)):
        return True
    values, codes = factorize(check_vector(y, n))
    many, lone = len(values) > _MOST_FLOAT_CLASSES, np.mean(np.bincount(codes) == 1)
    if values.dtype.kind in "iu" and many and lone > 0.25:
        raise ValueError(
            f"y holds {len(values)} distinct integers in {n} rows, which could be "
            "classes or a real target. Set target_type to 'classes' or 'real'."
        )
    fractions = values.dtype.kind == "f" and (values != np.floor(values)).any()
    return values.dtype.kind == "f" and (many or (fractions and lone > 0.5))


def _may_be_index_pairs(task: Task) -> bool:
    X, y = task.rows.data, task.y
    indices = X.shape[1] == 2 and X.dtype.kind in "iu" and X.min() >= 0
    return indices and y.dtype.kind in "biuf" and set(np.unique(y)) < {-1, 0, 1}


def read_task(X: Any, y: Any, groups: Any, target_type: str) -> Task:
    """Validate the data, and tell which supervision it is."""
    refuse_dask(X, "BestMetricCV")
    are_pairs = len(as_array(X, "X").shape) == 3
    rows, _ = check_rows(X, "X", size=2 if are_pairs else None)
    X, n = X if is_frame(X) else rows.data, len(rows)
    numbers = check_groups(groups, n)
    if are_pairs:
        similar, _ = check_pair_labels(y, n)
        require_both_signs(similar, "BestMetricCV")
        return Task("pairs", X, check_vector(y, n), rows, numbers)
    if target_type == "real" or (target_type == "auto" and _is_real(y, n)):
        return Task("real", X, real_targets(y, n, None)[0], rows, numbers)
    check_classes(y, n)
    task = Task("classes", X, check_vector(y, n), rows, numbers)
    if _may_be_index_pairs(task):
        warn(
            "X is taken for points of two features. If it holds pairs of row numbers, "
            "pass the pairs themselves, points[X]; if not, pass floats to silence this."
        )
    return task


def with_new_classes(task: Task) -> Task:
    """Return the task of ranking classes that training does not have."""
    if task.kind != "classes":
        raise ValueError(
            "new_classes=True needs points with their classes. For pairs or a real "
            "target, pass groups to hold whole subjects out."
        )
    return replace(task, new_classes=True)


def baselines(task: Task) -> dict[str, Any]:
    """Return the transformers that give the distances which a learner must beat."""
    found = {
        "plain": FunctionTransformer(
            validate=True, accept_sparse=True, feature_names_out="one-to-one"
        ),
        "standardised": StandardScaler(with_mean=not is_sparse(task.rows)),
    }
    if task.new_classes:
        found["cosine"] = Normalizer()
    if task.kind == "pairs":
        return {name: TupleTransformer(step) for name, step in found.items()}
    return found


def default_learners(task: Task, seed: int) -> list[Any]:
    """Return a few learners that suit the task, the simplest first."""
    n, d = len(task.rows), task.rows.n_features
    seeded: dict[str, Any] = {"random_state": seed}
    if is_sparse(task.rows):
        if task.kind == "real":
            raise TypeError(
                "No default learner takes sparse data with a real target. Reduce X "
                "with TruncatedSVD."
            )
        return [SchultzJoachims_Supervised(unlabeled=None, **seeded)]
    if task.kind == "pairs":
        wide = [InfoNCE(**seeded)] * (d >= _EMBEDDING)
        if d > _MANY_FEATURES:
            return wide
        return [KISSME(shrinkage="auto"), GMML(), ITML(**seeded), *wide]
    narrow: dict[str, Any] = {"n_components": _FEW_COMPONENTS}
    if task.kind == "real":
        if task.y.ndim == 2 and task.y.shape[1] > 1:
            return [RFMRegressor(**seeded)]
        if d > _MANY_FEATURES:
            return [MLKR(**narrow, **seeded)]
        return [MLKR(**seeded), RFMRegressor(**seeded)]
    seeded["unlabeled"] = None
    if task.new_classes:
        adapter = InfoNCE_Supervised(new_classes=True, **seeded)
        if d > _MANY_FEATURES:
            return [adapter, NCA(**narrow, **seeded)]
        closed = RCA_Supervised(shrinkage="auto", **seeded)
        return [closed, adapter, ITML_Supervised(**seeded), NCA(**seeded)]
    if d > _MANY_FEATURES:
        return [NCA(**narrow, **seeded), LMNN(**narrow, **seeded)]
    if n > _MANY_ROWS:
        return [NCA(**seeded), RFMClassifier(**seeded)]
    return [
        LFDA(shrinkage="auto", unlabeled=None),
        LMNN(**seeded),
        NCA(**seeded),
        RFMClassifier(**seeded),
    ]


def named(
    baselines: dict[str, Any], learners: Sequence[Any] | Mapping[str, Any]
) -> dict[str, Any]:
    """Return all the candidates under distinct names, by default of their classes."""
    if isinstance(learners, Mapping):
        items = [(str(name), learner) for name, learner in learners.items()]
    else:
        items = [(type(unwrap(learner)[0]).__name__, learner) for learner in learners]
    found = dict(baselines)
    for name, learner in items:
        if getattr(unwrap(learner)[0], "preprocessor", None) is not None:
            raise ValueError(
                f"{name} has a preprocessor, which the plain distance would lack. Pass "
                "formed points or pairs, such as X[pairs], and learners without one."
            )
        options = [name, *(f"{name} {i + 2}" for i in range(len(found)))]
        found[next(option for option in options if option not in found)] = learner
    return found
