"""Search, retrieval scores and nearest-neighbour classifiers, against loops."""

import pickle

import faiss
import numpy as np
import pytest
from learners import assert_close, blobs, each, fit
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from metric_learn import LFDA, NCA, OASIS_Supervised
from metric_learn.base_metric import MahalanobisMixin
from metric_learn.metrics import make_retrieval_scorer, retrieval_scores
from metric_learn.neighbors import MetricKNeighborsClassifier

X, y = blobs(spread=1.5)


def naive_scores(table, y, gallery_y, ks, itself=False):
    rows = []
    for i, label in enumerate(y):
        order = [
            j for j in np.argsort(-table[i], kind="stable") if not (itself and j == i)
        ]
        hits = [gallery_y[j] == label for j in order]
        if r := sum(hits):
            average = sum(sum(hits[: j + 1]) / (j + 1) for j in range(r) if hits[j]) / r
            rows.append(
                [hits[0], *(any(hits[:k]) for k in ks), sum(hits[:r]) / r, average]
            )
    names = [
        "precision_at_1",
        *(f"recall_at_{k}" for k in ks),
        "r_precision",
        "map_at_r",
    ]
    return pytest.approx(dict(zip(names, np.mean(rows, axis=0), strict=True)))


def grid_points(n, seed):
    """Return points full of ties and duplicates."""
    return np.random.default_rng(seed).integers(4, size=(n, 2)) + 1e6


def negated_distances(A, B):
    return -np.sqrt(np.sum((A[:, None] - B) ** 2, axis=2))


def test_search_is_exact_across_blocks_with_ties():
    class Identity(MahalanobisMixin):
        def fit(self, X):
            self.components_ = np.eye(2)
            return self

    queries, gallery = grid_points(150, 0), grid_points(9000, 1)
    table = negated_distances(queries, gallery)
    for k in (3, 5000):
        found, indices = Identity().fit(None).search(queries, gallery, k)
        assert np.array_equal(indices, np.argsort(-table, axis=1, kind="stable")[:, :k])
        assert np.array_equal(found, np.take_along_axis(table, indices, axis=1))


def test_search_agrees_with_faiss():
    model, (gallery, _) = NCA().fit(X, y), blobs(500, seed=1)
    index = faiss.IndexFlatL2(4)
    index.add(model.transform(gallery.astype(np.float32)))
    squared, expected = index.search(model.transform(X.astype(np.float32)), 5)
    found, indices = model.search(X, gallery)
    assert np.array_equal(indices, expected)
    assert_close(found**2, squared, 1e-4)


def test_scores_with_ties_and_duplicates():
    points, labels = grid_points(80, 0), np.arange(80) % 5
    table = negated_distances(points, points)
    expected = naive_scores(table, labels, labels, (1, 3, 500), itself=True)
    assert retrieval_scores(None, points, labels, k=(1, 3, 500)) == expected


def test_scores_against_a_gallery_leave_out_queries_without_a_match():
    queries, labels = grid_points(30, 0), np.array(list("abz") * 10)
    gallery, gallery_y = grid_points(50, 1), np.array(list("cbaab") * 10)
    with pytest.warns(UserWarning, match="10 queries have no match"):
        found = retrieval_scores(
            None, queries, labels, gallery=gallery, gallery_y=gallery_y
        )
    assert found == naive_scores(
        negated_distances(queries, gallery), labels, gallery_y, (1, 10)
    )


@each()
def test_every_learner_retrieves_and_classifies_by_its_score(cls):
    model, (queries, labels) = fit(cls, X, y), blobs(30, seed=1)
    table = model.pairwise_score(queries, X)
    assert retrieval_scores(
        model, queries, labels, gallery=X, gallery_y=y
    ) == naive_scores(table, labels, y, (1, 10))
    ours = MetricKNeighborsClassifier(FrozenEstimator(model)).fit(X, y)
    theirs = KNeighborsClassifier(3, metric="precomputed").fit(np.zeros((60, 60)), y)
    assert np.array_equal(ours.predict(queries), theirs.predict(table.max() - table))
    assert_close(ours.predict_proba(queries), theirs.predict_proba(table.max() - table))


def test_wrapped_learners_are_found():
    scaled = StandardScaler().fit_transform(X)
    for last in (OASIS_Supervised(random_state=0), PCA(2)):
        expected = retrieval_scores(clone(last).fit(scaled, y), scaled, y)
        pipeline = make_pipeline(StandardScaler(), "passthrough", last).fit(X, y)
        assert retrieval_scores(pipeline, X, y) == expected
        assert (
            retrieval_scores(MetricKNeighborsClassifier(pipeline).fit(X, y), X, y)
            == expected
        )


@pytest.mark.parametrize("name", ["map_at_r", "recall_at_2"])
def test_the_scorer_serves_a_grid_search(name):
    scorer = pickle.loads(pickle.dumps(make_retrieval_scorer(name)))
    search = GridSearchCV(LFDA(), {"n_components": [1, 2]}, scoring=scorer, cv=2).fit(
        X, y
    )
    assert search.best_params_ == {"n_components": 2}
    assert (
        scorer(search, X, y)
        == retrieval_scores(search.best_estimator_, X, y, k=2)[name]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: retrieval_scores(None, X, y, gallery=X), "together"),
        (
            lambda: retrieval_scores(None, X, y, gallery=X[:, :2], gallery_y=y),
            "2 features",
        ),
        (lambda: retrieval_scores(None, X, y, k=0), "k must be"),
        (lambda: retrieval_scores(None, X, np.arange(60)), "No query has a match"),
        (
            lambda: retrieval_scores(KNeighborsClassifier().fit(X, y), X, y),
            "does not compare",
        ),
        (lambda: make_retrieval_scorer("recall_at_0"), "name must be"),
        (lambda: LFDA().fit(X, y).search(X, X[:3]), "exceeds the 3 sample"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
