"""Each kind of metric learns what it was made for."""

import numpy as np
import pytest
from learners import assert_close, blobs, held_out_accuracy, index_tuples, make
from scipy import sparse
from sklearn.datasets import load_digits, make_circles, make_multilabel_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from metric_learn import (
    GBLMNN,
    KISSME,
    LFDA,
    LMNN,
    NCA,
    SCML,
    HDSL_Supervised,
    LMkNN,
    MultiMetricLMNN,
    SchultzJoachims,
    SchultzJoachims_Supervised,
    SCML_Supervised,
)
from metric_learn._neighborhood.trees import fit_tree, predict_tree
from metric_learn.metrics import retrieval_scores


def rings(seed, n=300):
    return make_circles(n, noise=0.08, factor=0.5, random_state=seed)


def sticks(seed):
    """Return classes that are each thin in two features of their own."""
    rng, y = np.random.default_rng(seed), np.arange(400) % 4
    thin = np.arange(8) // 2 == y[:, None]
    return rng.normal(size=(400, 8)) * np.where(thin, 0.05, 1), y


def test_a_kernel_map_lets_lmnn_separate_rings():
    def accuracy(*steps):
        pipeline = make_pipeline(*steps, LMNN(), NearestCentroid())
        return pipeline.fit(*rings(0)).score(*rings(1))

    assert accuracy() < 0.6
    assert accuracy(Nystroem(gamma=1, n_components=30, random_state=0)) > 0.95


@pytest.mark.slow
def test_gblmnn_improves_on_its_linear_start():
    # The number of trees is chosen on 40 points, so it varies much with the seed.
    boosted = [GBLMNN(random_state=seed).fit(*sticks(0)) for seed in range(4)]
    assert np.all(np.diff(boosted[0].loss_curve_) < 0)
    before, *after = (
        held_out_accuracy(m, *sticks(0), *sticks(1))
        for m in (LMNN().fit(*sticks(0)), *boosted)
    )
    assert np.mean(after) > before + 0.03


def test_our_trees_predict_as_scikit_learns_do():
    X = blobs(200)[0].astype(np.float32)
    Y = np.sin(X[:150])
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=5).fit(X[:150], Y)
    ours = fit_tree(X[:150], Y, 3, np.random.default_rng(0))
    assert_close(predict_tree(ours, X), tree.predict(X))


def test_a_metric_for_each_class_suits_classes_of_different_shapes():
    (X, y), (X_test, y_test) = sticks(0), sticks(1)
    model = make(MultiMetricLMNN).fit(X, y)
    assert (
        model.score(X_test, y_test)
        > held_out_accuracy(LMNN().fit(X, y), X, y, X_test, y_test) + 0.1
    )
    table = np.array(
        [
            np.linalg.norm((X_test - x) @ model.components_[c].T, axis=1)
            for x, c in zip(X, y, strict=True)
        ]
    ).T
    distances, indices = model.kneighbors(X_test, 5)
    assert np.array_equal(indices, np.argsort(table)[:, :5])
    assert_close(distances, np.sort(table)[:, :5])
    first, second, third = y[indices[:, :3]].T
    assert np.array_equal(
        model.predict(X_test), np.where(second == third, second, first)
    )


def test_lmknn_helps_multi_label_neighbours():
    X, Y = make_multilabel_classification(600, n_classes=4, random_state=0)
    X = np.c_[X, np.random.default_rng(0).normal(0, 5, (600, 10))]

    def accuracy(step):
        pipeline = make_pipeline(step, KNeighborsClassifier(10)).fit(X[:400], Y[:400])
        return pipeline.score(X[400:], Y[400:])

    assert accuracy(LMkNN()) > accuracy(FunctionTransformer()) + 0.1
    assert_close(
        LMkNN().fit(X, sparse.csr_array(Y)).components_, LMkNN().fit(X, Y).components_
    )


@pytest.mark.parametrize("cls", [HDSL_Supervised, SchultzJoachims_Supervised])
@pytest.mark.slow
def test_a_million_sparse_features(cls):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    columns = np.c_[y, rng.integers(2, 1_000_000, (200, 20))]
    X = sparse.csr_array(
        (np.ones(4200), columns.ravel(), np.arange(201) * 21), (200, 1_000_000)
    )
    model = make(cls).fit(X, y)
    assert sparse.issparse(model.components_)
    assert set(np.argsort((model.components_**2).sum(axis=0))[-2:]) == {0, 1}
    assert retrieval_scores(model, X, y)["precision_at_1"] == 1


def test_hdsl_stops_before_it_fits_the_noise():
    X, y = blobs(80, 200, n_classes=2, spread=1)
    early, late = (
        make(HDSL_Supervised, scale=10.0, early_stopping=flag).fit(X, y)
        for flag in (True, False)
    )
    assert early.components_.nnz < late.components_.nnz
    assert late.loss_curve_[-1] < early.loss_curve_[-1]


@pytest.mark.parametrize("cls", [NCA, LMNN])
def test_alpha_pulls_toward_the_start(cls):
    X, y = blobs()
    M = cls(init=np.eye(4), alpha=1e6).fit(X, y).get_mahalanobis_matrix()
    assert_close(M / M[0, 0], np.eye(4), 1e-2)


@pytest.mark.parametrize("cls", [NCA, LMNN])
@pytest.mark.slow
def test_the_default_shrinkage_protects_small_wide_data(cls):
    accuracy = {0: [], "auto": []}
    for seed in range(4):
        train, test = blobs(100, 60, seed=seed), blobs(300, 60, seed=100 + seed)
        for alpha, found in accuracy.items():
            found.append(held_out_accuracy(cls(alpha=alpha).fit(*train), *train, *test))
    assert np.mean(accuracy["auto"]) > np.mean(accuracy[0])


def test_useless_triplets_leave_the_features_equal():
    triplets = [[[0, 0], [1, 1], [2, 2]], [[0, 0], [5, 5], [1, 1]]]
    with pytest.warns(UserWarning, match="equal weight"):
        model = SchultzJoachims().fit(triplets)
    assert model.weights_[0] == model.weights_[1] > 0


def test_an_empty_metric_is_an_error():
    X, y = blobs()
    with pytest.raises(ValueError, match="no finite, non-zero metric"):
        KISSME().fit([[[0], [2]], [[0], [1]]], [1, -1])
    with pytest.raises(ValueError, match="Lower beta"):
        make(SCML, beta=1e3).fit(X[index_tuples(y, 3)[0]])
    with pytest.raises(ValueError, match="row of zeros"):
        make(SCML, basis=np.zeros((1, 4))).fit(X[index_tuples(y, 3)[0]])


def test_scml_learns_from_thousands_of_tiny_classes():
    rng, y = np.random.default_rng(0), np.arange(6000) % 2000
    X = rng.normal(size=(2000, 6))[y] * [1, 1, 1, 0, 0, 0] + rng.normal(size=(6000, 6))
    assert (
        SCML_Supervised(random_state=0).fit(X, y).feature_importances_[:3].sum() > 0.8
    )


@pytest.mark.parametrize("cls", [GBLMNN, MultiMetricLMNN])
def test_the_start_that_is_judged_has_not_seen_the_held_out_points(cls, monkeypatch):
    sizes, fit = [], LMNN.fit

    def counting(self, X, y):
        sizes.append(len(X))
        return fit(self, X, y)

    monkeypatch.setattr(LMNN, "fit", counting)
    make(cls, validation_fraction=0.25).fit(*blobs())
    assert sizes[0] == 45


def test_shrunk_lfda_keeps_up_with_the_plain_distance_on_ten_digits_a_class():
    points, labels = load_digits(return_X_y=True)
    train = np.concatenate([np.flatnonzero(labels == c)[:10] for c in range(10)])
    test = np.setdiff1d(np.arange(len(labels)), train)
    parts = points[train], labels[train], points[test], labels[test]
    plain = held_out_accuracy(FunctionTransformer(), *parts)
    assert (
        held_out_accuracy(LFDA(shrinkage="auto").fit(*parts[:2]), *parts) > plain - 0.02
    )
