"""Every exported learner, and one way to feed each from labelled points.

Nothing here lists the learners, so a new one is tested as soon as it is exported.
"""

import copy
import inspect
from functools import cache

import numpy as np
import pytest
from sklearn.base import is_regressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import get_tags

import metric_learn
from metric_learn.base_metric import BaseMetricLearner

LEARNERS = [
    member
    for member in (getattr(metric_learn, name) for name in metric_learn.__all__)
    if inspect.isclass(member)
    and issubclass(member, BaseMetricLearner)
    # The points of these are no vectors.
    and member not in (metric_learn.RecordSimilarity, metric_learn.TripletEmbedding)
]


def size_of(learner):
    """Return the size of the tuples that `fit` takes, or None for points."""
    return getattr(learner, "_tuple_size", None)


def takes(cls, name):
    return name in inspect.signature(cls).parameters


def offers(cls, method):
    return hasattr(cls(), method)


def target_name(cls):
    return list(inspect.signature(cls.fit).parameters)[2]


def is_twin(cls):
    return cls.__name__.endswith("_Supervised")


def has_distance(cls):
    return not offers(cls, "get_bilinear_matrix")


def takes_sparse(cls):
    return get_tags(cls()).input_tags.sparse


def falls_back_on_the_cosine(cls):
    """Tell whether it does so where it gains nothing, as on easy blobs."""
    return takes(cls, "temperature")


def takes_classes(cls):
    return (
        not size_of(cls)
        and target_name(cls) == "y"
        and cls.__name__ not in ("MLKR", "Covariance")
        and not is_regressor(cls())
    )


def is_slow(cls):
    """Tell whether the shared tests leave it to its own in ``make test-fast``."""
    return bool(few_steps(cls)) or cls.__name__.startswith(("LM", "RFM", "SCML"))


def each(condition=lambda cls: True):
    """Parametrise a test over the learners that meet `condition`."""
    chosen = [cls for cls in LEARNERS if condition(cls)]
    assert chosen
    cases = [
        pytest.param(cls, id=cls.__name__, marks=[pytest.mark.slow] * is_slow(cls))
        for cls in chosen
    ]
    return pytest.mark.parametrize("cls", cases)


def kind_of(cls):
    """Return all that decides which of the shared checks a learner's input meets."""
    tags = get_tags(cls())
    return (
        size_of(cls) or target_name(cls),
        is_twin(cls),
        takes_classes(cls),
        tags.estimator_type,
        tags.input_tags.sparse,
        (tags.target_tags.required, tags.target_tags.multi_output),
    )


@cache
def one_of_each_kind(condition=lambda cls: True):
    """Return such learners, the quick ones where there is a choice."""

    def cost(cls):
        return takes(cls, "validation_fraction"), takes(cls, "max_iter")

    ordered = sorted(filter(condition, LEARNERS), key=cost, reverse=True)
    return list({kind_of(cls): cls for cls in ordered}.values())


def each_kind(condition=lambda cls: True):
    """Parametrise a test of shared validation over one learner of each kind."""
    return each(one_of_each_kind(condition).__contains__)


def make(cls, **params):
    """Return a seeded learner. SCML may take all of its steps, so it is given fewer."""
    if takes(cls, "random_state"):
        params.setdefault("random_state", 0)
    if takes(cls, "output_iter"):
        params = {"max_iter": 500, "output_iter": 100} | params
    if takes(cls, "n_triplets"):
        params.setdefault("n_triplets", 300)
    return cls(**params)


def few_steps(cls):
    """Return settings that cut the slow learners short, for tests of other things."""
    slow = takes(cls, "validation_fraction") or takes(cls, "early_stopping")
    return {"max_iter": 3} if slow else {}


may_not_converge = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning"
)


may_overfit = pytest.mark.filterwarnings("ignore:.*predict_proba will be too sure")


def blobs(n=60, d=4, n_classes=3, seed=0, spread=2.0):
    """Return classes that differ in the first two columns only."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    X = rng.normal(size=(n, d))
    angles = 2 * np.pi * y / n_classes
    X[:, :2] += spread * np.c_[np.cos(angles), np.sin(angles)][:, :d]
    return X, y


def telling_blobs(cls, seed=0):
    """Return blobs on which the learner has something to learn."""
    X, y = blobs(seed=seed, spread=1.5)
    return (X * [1, 1, 9, 9] if falls_back_on_the_cosine(cls) else X), y


def index_tuples(y, size, n=120, seed=0):
    """Return tuples of indices that agree with `y`, and their labels for `fit`."""
    rng, y = np.random.default_rng(seed), np.asarray(y)
    first, second = rng.integers(len(y), size=(2, 50 * n))
    same = y[first] == y[second]
    near = np.c_[first, second][same & (first != second)][:n]
    far = np.c_[first, second][~same][:n]
    if size == 2:
        return np.stack([near, far], axis=1).reshape(-1, 2)[:n], (
            np.tile([1, -1], n)[:n],
        )
    if size == 3:
        return np.c_[
            near, [rng.choice(np.flatnonzero(y != y[a])) for a in near[:, 0]]
        ], ()
    return np.c_[near, far], ()


def indicators(cls, y):
    """Return the arguments of `fit`, with indices in place of the points."""
    if size_of(cls):
        tuples, labels = index_tuples(y, size_of(cls))
        return (tuples, *labels)
    return np.arange(len(y)), y


def arguments(cls, X, y):
    """Return the arguments of `fit`, with formed points."""
    if not size_of(cls):
        return X, y
    index, *labels = indicators(cls, y)
    return (np.asarray(X)[index], *labels)


def fit(cls, X, y, **params):
    return make(cls, **params).fit(*arguments(cls, X, y))


@cache
def _shared_model(cls):
    return fit(cls, *telling_blobs(cls))


def fitted(cls):
    """Return a copy of a model that has learned from `telling_blobs`."""
    return learned(copy.deepcopy(_shared_model(cls)))


def learned(model):
    """Return the model, unless it fell back on the cosine and so tests nothing."""
    assert getattr(model, "improved_", True)
    return model


def scores(model, X):
    """Return the scores of some pairs, which stand for the whole model."""
    X = np.asarray(X, dtype=float)
    return model.pair_score(np.stack([X[:-1], X[1:]], axis=1))


def assert_close(actual, expected, rtol=1e-6):
    """Compare relative to the largest entry, which suits values near zero."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=rtol * np.abs(expected).max()
    )


def neighbor_accuracy(model, X, y):
    """Return how often a point's best-scoring other point is of its class."""
    table = model.pairwise_score(X)
    np.fill_diagonal(table, -np.inf)
    return np.mean(y[table.argmax(axis=1)] == y)


def held_out_accuracy(model, X, y, X_test, y_test):
    knn = KNeighborsClassifier(3).fit(model.transform(X), y)
    return knn.score(model.transform(X_test), y_test)
