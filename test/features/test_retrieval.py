"""Search, retrieval scores and nearest-neighbour classifiers, against loops."""

import pickle

import faiss
import numpy as np
import pytest
from learners import assert_close, blobs, each, fitted
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import metric_learn
from metric_learn import LFDA, NCA, OASIS_Supervised
from metric_learn._numerics.geometry import Geometry
from metric_learn.base_metric import MahalanobisMixin
from metric_learn.metrics import make_retrieval_scorer, retrieval_scores
from metric_learn.neighbors import MetricKNeighborsClassifier

X, y = blobs(spread=1.5)


def query_scores(hits, ks):
    r, gains = sum(hits), [1 / np.log2(j + 2) for j in range(len(hits))]
    return {
        "precision_at_1": hits[0],
        **{f"recall_at_{k}": any(hits[:k]) for k in ks},
        "r_precision": sum(hits[:r]) / r,
        "map_at_r": sum(sum(hits[: j + 1]) / (j + 1) for j in range(r) if hits[j]) / r,
        "mrr": 1 / (1 + hits.index(True)),
        **{
            f"ndcg_at_{k}": np.dot(hits[:k], gains[:k]) / sum(gains[: min(k, r)])
            for k in ks
        },
    }


def naive_scores(table, y, gallery_y, ks, itself=False, only=None):
    rows = []
    for i in range(len(y)) if only is None else only:
        order = [
            j for j in np.argsort(-table[i], kind="stable") if not (itself and j == i)
        ]
        if any(hits := [gallery_y[j] == y[i] for j in order]):
            rows.append(query_scores(hits, ks))
    return pytest.approx(
        {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    )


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


def odd_galleries():
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(20_000, 3))
    for name, rows, values in [
        ("outlier", 5, 999_999_999),
        ("beyond float32", slice(3), 1e60),
        ("duplicates", slice(300, None), plain[7]),
        ("far cluster", slice(None, None, 2), plain[::2] + 1e6),
        ("tiny cluster", slice(200), 1e-30 * plain[:200]),
    ]:
        gallery = plain.copy()
        gallery[rows] = values
        yield pytest.param(gallery, id=name)
    yield pytest.param(plain[np.argsort(-np.linalg.norm(plain, axis=1))], id="sorted")


@pytest.mark.parametrize("gallery", odd_galleries())
@pytest.mark.parametrize("similarity", [False, True])
def test_search_is_exact_on_odd_galleries(gallery, similarity, monkeypatch):
    model = OASIS_Supervised() if similarity else NCA()
    model.bilinear_matrix_ = model.components_ = np.eye(3)
    queries = np.r_[gallery[:30], blobs(30, 3)[0]]
    table = (
        np.einsum("ik,jk->ij", queries, gallery)
        if similarity
        else negated_distances(queries, gallery)
    )
    measured, refine = [], Geometry.refine
    monkeypatch.setattr(
        Geometry,
        "refine",
        lambda *args: measured.append(len(args[-1])) or refine(*args),
    )
    found, indices = model.search(queries, gallery, 4)
    assert np.array_equal(
        np.take_along_axis(table, indices, axis=1), -np.sort(-table)[:, :4]
    )
    np.testing.assert_allclose(found, -np.sort(-table)[:, :4], rtol=1e-12)
    # Few pairs are measured exactly, besides those of queries that are odd themselves.
    assert sum(measured) < table.size / 15


@pytest.mark.parametrize("n_classes", [3, 100])
def test_the_rank_of_a_first_match_is_exact_however_deep(n_classes):
    queries, gallery = grid_points(40, 0), grid_points(3000, 1)
    gallery_y = np.where(gallery[:, 0] > 1e6 + 2, np.arange(3000) % n_classes, -1)
    labels, table = np.arange(40) % n_classes, negated_distances(queries, gallery)
    found = retrieval_scores(
        None, queries, labels, gallery=gallery, gallery_y=gallery_y
    )
    assert found == naive_scores(table, labels, gallery_y, (1, 10))


def test_relevant_pairs_equal_the_classes_that_they_spell_out():
    labels = np.arange(60) % 20
    relevant = np.argwhere(labels[:, None] == labels)
    assert retrieval_scores(
        None, X, relevant=np.r_[relevant, relevant]
    ) == pytest.approx(retrieval_scores(None, X, labels))
    options = {"gallery": X[::-1], "average": "macro"}
    assert retrieval_scores(
        None, X, labels, relevant=relevant, **options
    ) == pytest.approx(retrieval_scores(None, X, labels, gallery_y=labels, **options))


def test_scores_by_class_and_their_mean():
    labels = np.array(["c"] + ["b"] * 9 + ["a"] * 50)
    with pytest.warns(UserWarning, match="1 queries have no match"):
        apart, macro = (
            retrieval_scores(None, X, labels, average=a) for a in (None, "macro")
        )
    for place, name in enumerate("ab"):
        only, table = np.flatnonzero(labels == name), negated_distances(X, X)
        expected = naive_scores(table, labels, labels, (1, 10), True, only)
        assert {score: values[place] for score, values in apart.items()} == expected
    assert np.isnan(apart["mrr"][2])
    assert macro["mrr"] == pytest.approx(apart["mrr"][:2].mean())


def test_one_large_class_does_not_deepen_the_search_of_the_others(monkeypatch):
    work, search = [], metric_learn._search.exact.iter_nearest

    def counting(gallery, queries, k):
        work.append(len(queries) * k)
        return search(gallery, queries, k)

    monkeypatch.setattr(metric_learn._search.exact, "iter_nearest", counting)
    retrieval_scores(None, blobs(2000)[0], np.maximum(np.arange(2000) // 2, 100))
    assert sum(work) == 202 * 202 + 1798 * 11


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
    model, (queries, labels) = fitted(cls), blobs(30, seed=1)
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


@pytest.mark.parametrize("name", ["map_at_r", "recall_at_2", "mrr", "ndcg_at_2"])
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
        (lambda: retrieval_scores(None, X), "y is needed"),
        (lambda: retrieval_scores(None, X, y, average="all"), "average must be"),
        (lambda: retrieval_scores(None, X, relevant=[0, 1]), "must have shape"),
        (lambda: retrieval_scores(None, X, relevant=[[0, 60]]), "is 60"),
        (lambda: retrieval_scores(None, X, gallery_y=y, relevant=[[0, 1]]), "not both"),
        (lambda: make_retrieval_scorer("recall_at_0"), "name must be"),
        (lambda: LFDA().fit(X, y).search(X, X[:3]), "exceeds the 3 sample"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
