"""Exports, run by onnxruntime and by FAISS."""

import sys

import faiss
import numpy as np
import onnx
import onnxruntime
import pytest
from learners import assert_close, blobs, each, fit, offers, takes
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_infonce import task

from metric_learn import GBLMNN, LFDA, OASIS, InfoNCE
from metric_learn.export import to_faiss, to_onnx
from metric_learn.metrics import make_retrieval_scorer
from metric_learn.model_selection import BestMetricCV

X, y = blobs(300)
X = X.astype(np.float32)
PAIRS = (task(600) + 1).astype(np.float32)


def is_linear(cls):
    return not takes(cls, "regularization") or offers(cls, "get_mahalanobis_matrix")


def run(graph, X):
    onnx.checker.check_model(graph, full_check=True)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})[
        0
    ]


def reloaded(index, tmp_path):
    faiss.write_index(index, str(tmp_path / "index"))
    return faiss.read_index(str(tmp_path / "index"))


@each(is_linear)
def test_onnx_embeds_as_the_model_does(cls):
    model = fit(cls, X, y)
    queries, documents = (
        run(to_onnx(model, side=s), X) for s in ("queries", "documents")
    )
    if offers(cls, "transform"):
        assert_close(documents, model.transform(X), 1e-5)
    if offers(cls, "get_bilinear_matrix"):
        assert_close(queries @ documents.T, model.pairwise_score(X), 1e-5)


@pytest.mark.parametrize("sides", ["shared", "query", "separate"])
def test_onnx_keeps_the_two_sides_apart(sides):
    model, points = InfoNCE(sides=sides, random_state=0).fit(PAIRS), PAIRS[:, 0].copy()
    points[0] = 0
    assert_close(run(to_onnx(model), points), model.transform(points), 1e-5)
    found = run(to_onnx(model, side="queries"), points)
    assert_close(found, model.transform_queries(points), 1e-5)


@each(lambda cls: is_linear(cls) and offers(cls, "transform"))
def test_faiss_searches_as_the_model_does(cls, tmp_path):
    model = fit(cls, X, y)
    index = to_faiss(model)
    index.add(X[20:])
    found, indices = reloaded(index, tmp_path).search(X[:20], 3)
    scores, _ = model.search(X[:20], X[20:], 3)
    table = model.pairwise_score(X[:20], X[20:])
    assert_close(np.take_along_axis(table, indices, axis=1), scores, 1e-3)
    assert_close(
        found, scores if offers(cls, "get_bilinear_matrix") else scores**2, 1e-3
    )


@pytest.mark.parametrize("metric", [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT])
def test_an_approximate_index_is_wrapped_and_left_alone(metric, tmp_path):
    model, graph = (
        InfoNCE(8, random_state=0).fit(PAIRS),
        faiss.IndexHNSWFlat(8, 32, metric),
    )
    graph.hnsw.efSearch = 200
    index = to_faiss(model, graph)
    index.add(PAIRS[:, 1])
    found = reloaded(index, tmp_path).search(PAIRS[:50, 0], 5)[1]
    assert np.array_equal(found, model.search(PAIRS[:50, 0], PAIRS[:, 1])[1])
    assert graph.ntotal == 0


def test_an_index_that_needs_training_is_trained_on_raw_vectors():
    model = LFDA(2).fit(X, y)
    index = to_faiss(model, faiss.index_factory(2, "IVF2,Flat"))
    index.train(X)
    index.add(X)
    assert np.array_equal(index.search(X, 1)[1].ravel(), np.arange(300))


def test_two_maps_are_an_error_that_shows_the_way():
    model = InfoNCE(sides="query", random_state=0).fit(PAIRS)
    with pytest.raises(ValueError, match="differently") as caught:
        to_faiss(model)
    queries, documents = PAIRS[:20, 0], PAIRS[:, 1]
    names = {"model": model, "queries": queries, "documents": documents, "k": 5}
    names["index"] = faiss.IndexFlatIP(16)
    add, search = str(caught.value).splitlines()[-2:]
    eval(add.strip(), names)
    assert np.array_equal(
        eval(search.strip(), names)[1], model.search(queries, documents)[1]
    )
    with pytest.raises(ValueError, match="bilinear_matrix_"):
        to_faiss(fit(OASIS, X, y))


def test_a_search_is_exported_as_its_best_model():
    scorer = make_retrieval_scorer("mrr")
    search = GridSearchCV(LFDA(), {"n_components": [1, 2]}, scoring=scorer).fit(X, y)
    assert_close(run(to_onnx(search), X), search.transform(X), 1e-5)


def test_bad_requests_are_named(monkeypatch):
    model = LFDA(2).fit(X, y)
    for call, error, message in [
        (lambda: to_onnx(LFDA()), NotFittedError, "not fitted"),
        (lambda: to_onnx(model, side="query"), ValueError, "side must be"),
        (lambda: to_onnx(fit(GBLMNN, X[:30], y[:30])), TypeError, "no linear learner"),
        (
            lambda: to_onnx(make_pipeline(StandardScaler(), LFDA()).fit(X, y)),
            TypeError,
            "steps before",
        ),
        (lambda: to_faiss(model, faiss.IndexFlatL2(4)), ValueError, "of dimension 2"),
        (lambda: to_faiss(model, faiss.IndexFlatIP(2)), ValueError, "METRIC_L2"),
    ]:
        with pytest.raises(error, match=message):
            call()
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"metric-learn\[onnx\]"):
        to_onnx(model)


@pytest.mark.parametrize("as_string", [True, False])
def test_an_untrained_index_is_taken_whole(as_string):
    model, recipe = LFDA().fit(X, y), "OPQ2,IVF2,PQ2x2"
    given = faiss.index_factory(4, recipe)
    faiss.extract_index_ivf(given).cp.niter = 3
    index = to_faiss(model, recipe if as_string else given)
    assert as_string or faiss.extract_index_ivf(index).cp.niter == 3
    assert not index.is_trained and not given.is_trained
    assert to_faiss(model, faiss.index_factory(4, "L2norm,Flat")).is_trained
    with pytest.raises(ValueError, match="'Nonsense' describes no FAISS index"):
        to_faiss(model, "Nonsense")
    with pytest.raises(TypeError, match="index must be a FAISS index or a string"):
        to_faiss(model, 3)


def test_faiss_is_right_far_from_the_origin_and_reconstructs_nothing_wrong(monkeypatch):
    # It expands the squared distance only for many queries.
    monkeypatch.setattr(faiss.cvar, "distance_compute_blas_threshold", 1)
    points = (X * [0.01, 0.01, 10, 500] + [47.5, -122, 1970, 2000]).astype(np.float32)
    model = LFDA().fit(points, y)
    index = to_faiss(model)
    index.add(points[100:])
    expected = model.search(points[:100], points[100:], 1)[1]
    assert np.mean(index.search(points[:100], 1)[1] == expected) > 0.97
    with pytest.raises(RuntimeError, match="reverse transform"):
        index.reconstruct(0)


def test_exports_normalise_where_the_model_does():
    unit = PAIRS / np.linalg.norm(PAIRS, axis=2, keepdims=True)
    model, points = InfoNCE(random_state=0).fit(unit), PAIRS[:, 0].copy()
    assert_close(run(to_onnx(model), points), model.transform(unit[:, 0]), 1e-5)
    index = to_faiss(model)
    index.add(PAIRS[:, 1])
    expected = model.search(unit[:20, 0], unit[:, 1])[1]
    assert np.array_equal(index.search(points[:20], 5)[1], expected)


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_baseline_that_was_chosen_is_exported(scale):
    points = X * np.array([1, 1, 0.1 * scale, 0.1], np.float32)
    with pytest.warns(UserWarning, match="No learner beats"):
        search = BestMetricCV([PCA(1)], random_state=0).fit(points, y)
    assert search.best_index_ == (scale > 1)
    assert_close(run(to_onnx(search), points), search.transform(points), 1e-5)
