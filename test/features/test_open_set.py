"""OpenSetClassifier: enrolling, forgetting and refusing."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from learners import assert_close, blobs, fitted
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_infonce import unit
from test_large_data import peak_memory
from test_new_classes import people

from metric_learn import LFDA, OASIS, RCA, InfoNCE_Supervised, MultiMetricLMNN
from metric_learn._open_set import prototypes
from metric_learn.neighbors import OpenSetClassifier

X, y = people(120, 30, seed=1)
RANK = np.arange(len(y)) % 30


@cache
def trained(name):
    estimator = {
        "cosine": None,
        "distance": make_pipeline(StandardScaler(), RCA()),
        "adapter": InfoNCE_Supervised(new_classes=True, random_state=0),
    }[name]
    points, labels = people(100, 8)
    model = OpenSetClassifier(estimator, false_reject_rate=0.1)
    return pickle.dumps(model.fit(points, 1000 + labels))


@pytest.mark.parametrize("name", ["cosine", "distance", "adapter"])
@pytest.mark.parametrize("n_examples", [1, 5])
def test_the_asked_share_is_refused_and_strangers_are_caught(name, n_examples):
    model = pickle.loads(trained(name))
    enrolled = (y < 80) & (n_examples > RANK)
    model.forget(model.classes_).enroll(X[enrolled], y[enrolled])
    refused = model.predict(X) == -1
    assert np.array_equal(refused, model.score_samples(X) < model.threshold_)
    assert 0.04 < refused[(y < 80) & ~enrolled].mean() < 0.16
    if name != "cosine":
        assert refused[y >= 80].mean() > (0.5 if n_examples == 1 else 0.9)


def test_the_rate_holds_for_classes_that_the_metric_was_trained_on():
    points, labels = people(40, 36, d=100)
    train = np.arange(len(labels)) % 36 < 8
    model = OpenSetClassifier(LFDA(), false_reject_rate=0.1)
    model.fit(points[train], labels[train])
    assert np.mean(model.predict(points[~train]) == -1) < 0.15
    naive = OpenSetClassifier(FrozenEstimator(model.estimator_), false_reject_rate=0.1)
    assert (
        np.mean(naive.fit(points[train], labels[train]).predict(points[~train]) == -1)
        > 0.5
    )


def test_scores_are_those_of_the_class_means():
    points, labels = blobs()

    def means(Z):
        return np.array([Z[labels == c].mean(axis=0) for c in range(3)])

    lfda, oasis = fitted(LFDA), fitted(OASIS)
    for learner, expected in [
        (None, unit(points) @ unit(means(unit(points))).T),
        (lfda, lfda.pairwise_score(points, means(points))),
        (oasis, oasis.pairwise_score(points, means(points))),
    ]:
        model = OpenSetClassifier(learner and FrozenEstimator(learner))
        assert_close(model.fit(points, labels).decision_function(points), expected)
        assert_close(model.score_samples(points), expected.max(axis=1))


def test_enrolling_and_forgetting_equal_a_fit(monkeypatch):
    monkeypatch.setattr(prototypes, "_BLOCK", 7)
    kept = (y < 30) & (RANK < 6)
    whole = OpenSetClassifier().fit(X[kept], y[kept])
    first = (y >= 20) & (y < 40) & (RANK < 2)
    model = OpenSetClassifier().fit(X[first], y[first]).forget(range(30, 39))
    for rows in np.array_split(np.flatnonzero(kept & ~first)[::-1], 9):
        model.enroll(X[rows], y[rows])
    model.forget(39)
    assert np.array_equal(model.classes_, whole.classes_)
    assert_close(model.decision_function(X), whole.decision_function(X))
    assert model.threshold_ == pytest.approx(whole.threshold_)


def test_many_classes_take_little_memory_and_an_enrolment_copies_none():
    points = np.random.default_rng(0).normal(size=(40_000, 32))
    model = OpenSetClassifier()
    peak = peak_memory(lambda: model.fit(points, np.arange(40_000) // 2))
    assert peak < 8 * points.nbytes
    before = model._prototypes_.blocks
    after = model.enroll(-points[:2], [10**6] * 2)._prototypes_.blocks
    assert sum(a is not b for a, b in zip(before, after, strict=True)) == 1
    assert peak_memory(lambda: model.predict(points[:2000])) < 2 * points.nbytes


@pytest.mark.parametrize(
    ("names", "options", "unknown"),
    [
        (np.array(["a", "b", "c"]), {}, "unknown"),
        (np.array([3, 4, 5], np.uint8), {}, -1),
        (np.array([3, 4, 5]), {"unknown_label": "other"}, "other"),
        (np.array(["a", "b", "c"], object), {"unknown_label": None}, None),
    ],
)
def test_labels_keep_their_values(names, options, unknown):
    points, labels = people(4, 30, nuisance=0.1)
    model = OpenSetClassifier(**options).fit(points[:60], names[labels[:60]])
    model.enroll(points[60:90], pd.Series(names[labels[60:90]]))
    centres = points.reshape(4, 30, -1).mean(axis=1)
    assert model.predict(centres).tolist() == [*names.tolist(), unknown]
    assert model.score(centres, [*names.tolist(), 77]) == 1


def test_a_rate_of_zero_never_refuses_and_no_class_always_does():
    model = OpenSetClassifier(false_reject_rate=0).fit(X[:90], y[:90])
    assert set(model.predict(X)) == {0, 1, 2}
    assert set(model.forget([0, 1, 2]).predict(X)) == {-1}


def test_what_cannot_be_done_is_said_and_changes_nothing():
    model = OpenSetClassifier().fit(X[:90], y[:90])
    before = model.decision_function(X)
    for call, message in [
        (lambda: model.enroll(X[:2], [-1, 0]), "class -1.*unknown_label"),
        (lambda: model.enroll(X[:2, :3], [0, 0]), "expecting 24 features"),
        (lambda: model.forget([1, 9]), r"\[9\], which is not enrolled"),
        (lambda: OpenSetClassifier(false_reject_rate=1).fit(X, y), "false_reject_rate"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert np.array_equal(model.decision_function(X), before)
    with pytest.warns(UserWarning, match="No class has had two examples"):
        assert model.fit(X[::30], y[::30]).threshold_ == -np.inf
    with pytest.raises(TypeError, match="a metric for each class"):
        OpenSetClassifier(FrozenEstimator(fitted(MultiMetricLMNN))).fit(*blobs())
