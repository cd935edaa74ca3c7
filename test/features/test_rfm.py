"""The recursive feature machines: their mathematics, and what they learn."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skops.io
from learners import assert_close, blobs
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss, r2_score, recall_score
from threadpoolctl import threadpool_limits

from metric_learn import RFMClassifier, RFMRegressor
from metric_learn._rfm import corrections, ridge
from metric_learn._rfm import fit as rfm_fit
from metric_learn._rfm.kernels import Kernel
from metric_learn._rfm.metric import Machine, gradient_scatter
from metric_learn._rfm.ridge import Sample, fit_ridge, left_out_of_both

PROFILES = {
    "laplace": lambda r: np.exp(-r),
    "matern": lambda r: (1 + r) * np.exp(-r),
    "gaussian": lambda r: np.exp(-(r**2)),
    "cauchy": lambda r: 1 / (1 + r**2),
}
X, y = blobs(90, spread=1.5)


def random_sample(n):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, 3))
    targets = np.sin(points[:, :2]) + 0.3 * rng.normal(size=(n, 2))
    return Sample(points, targets, rng.uniform(0.5, 2, n), rng.choice([1.0, 3.0], n))


@pytest.fixture
def small_limits(monkeypatch):
    """Send a few hundred rows down the path of large data."""
    for module in (ridge, rfm_fit):
        monkeypatch.setattr(module, "MAX_EXACT", 200)
    monkeypatch.setattr(ridge, "N_CENTRES", 30)
    monkeypatch.setattr(corrections, "_LOCAL_ROWS", 200)
    monkeypatch.setattr(rfm_fit, "_MOST_SEARCHED", 500)


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("n", [40, 320], ids=["float64", "float32"])
def test_the_regression_is_scikit_learns(name, n):
    sample = random_sample(n)
    K = PROFILES[name](cdist(sample.points, sample.points) / 1.7)
    expected = KernelRidge(alpha=0.2, kernel="precomputed")
    expected.fit(K, sample.targets, sample.weights)
    fit = fit_ridge(sample, Kernel(name, 1.7), 0.2)
    found = fit.kernel.expand(sample.points, fit.centres, fit.coefficients)
    assert_close(found, expected.predict(K), 1e-4)
    assert_close(fit.residuals, sample.targets - found, 1e-4)


@pytest.mark.parametrize(("n", "m"), [(40, 40), (210, 30)], ids=["exact", "centres"])
def test_left_out_residuals_equal_refitting(small_limits, n, m):
    sample = random_sample(n)
    fit = fit_ridge(sample, Kernel("laplace", 2.0), 0.2)
    K = np.exp(-cdist(sample.points, sample.points[:m]) / 2)
    for i in range(0, n, 7):
        w = sample.weights.copy()
        w[i] *= 1 - 1 / sample.counts[i]
        beta = np.linalg.solve(K.T * w @ K + 0.2 * K[:m], K.T * w @ sample.targets)
        assert_close(fit.left_out[i], sample.targets[i] - K[i] @ beta, 1e-5)


def test_the_ridge_settles_where_the_data_are_most_likely():
    given, n = random_sample(80), 80
    sample = Sample(given.points, given.targets, np.ones(n), np.ones(n))
    K, Y = (
        np.exp(-cdist(sample.points, sample.points, "sqeuclidean") / 4),
        given.targets,
    )

    def surprise(log_ridge):
        C = K + np.exp(log_ridge) * np.eye(n)
        return n * np.log(np.vdot(Y, np.linalg.solve(C, Y))) + np.linalg.slogdet(C)[1]

    found = 1.0
    for _ in range(40):
        found = fit_ridge(sample, Kernel("gaussian", 2.0), found).next_ridge
    assert found == pytest.approx(np.exp(minimize_scalar(surprise).x), rel=1e-4)


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize(
    "L", [np.array([1, 2, 0.5]), np.array([[1, 2, 0], [0, 1, -1.0]])]
)
def test_the_gradients_equal_finite_differences(name, L):
    sample, A = random_sample(25), np.diag(L) if L.ndim == 1 else L
    fit = fit_ridge(sample.at(sample.points @ A.T), Kernel(name, 1.7), 0.2)

    def f(x):
        return PROFILES[name](cdist([A @ x], fit.centres)[0] / 1.7) @ fit.coefficients

    expected = np.zeros((3, 3))
    for x, weight in zip(sample.points, sample.weights, strict=True):
        # A central difference cancels the point's own term.
        J = np.array([f(x + h) - f(x - h) for h in 1e-5 * np.eye(3)]) / 2e-5
        expected += weight * J @ J.T
    assert_close(gradient_scatter(sample, Machine(L, fit), False), expected)
    assert_close(gradient_scatter(sample, Machine(L, fit), True), np.diag(expected))


def test_irrelevant_columns_get_no_weight():
    points, target = make_friedman1(900, 20, noise=1, random_state=0)
    model = RFMRegressor().fit(points[:400], target[:400])
    assert model.feature_importances_[:5].sum() > 0.95
    error = 1 - model.score(points[400:], target[400:])
    assert error < 0.09
    assert model.loss_curve_[-1] == pytest.approx(error, rel=0.35)


@pytest.mark.parametrize("n_components", [None, 1])
def test_an_oblique_direction_is_found(n_components):
    points, direction = np.random.default_rng(0).normal(size=(500, 8)), np.ones(8)
    target = np.sin(points @ direction / 2)
    model = RFMRegressor(n_components).fit(points[:300], target[:300])
    first = model.components_[0] / np.linalg.norm(model.components_[0])
    assert abs(first @ direction) > 0.99 * np.sqrt(8)
    assert model.score(points[300:], target[300:]) > 0.95


def test_a_signal_under_noise_that_all_columns_share_is_found():
    points = blobs(400)[0]
    target = points[:, :2] - points[:, 2:]
    points += 30 * np.random.default_rng(1).normal(size=(400, 1))
    model = RFMRegressor().fit(points[:80], target[:80])
    assert model.score(points[80:], target[80:]) > 0.98


def test_digits_are_told_apart_better_than_by_a_forest():
    points, labels = load_digits(return_X_y=True)
    ours, forest = (
        model.fit(points[::3], labels[::3]).score(points[1::3], labels[1::3])
        for model in (RFMClassifier(), RandomForestClassifier(random_state=0))
    )
    assert ours > forest


def test_probabilities_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 6))
    truth = 1 / (1 + np.exp(1 - 2 * points[:, 0] + points[:, 1]))
    labels = rng.random(3000) < truth
    model = RFMClassifier().fit(points[:800], labels[:800])
    assert np.abs(model.predict_proba(points)[:, 1] - truth)[800:].mean() < 0.045


@pytest.mark.parametrize("weight", [1, 1000])
def test_noise_gives_no_confidence_however_often_it_is_repeated(weight):
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(600, 30)), rng.integers(2, size=600)
    weights = np.where(labels[:100], weight, 2 * weight)
    model = RFMClassifier().fit(points[:100], labels[:100], weights)
    assert log_loss(labels[100:], model.predict_proba(points[100:])) < 0.8


def test_rows_that_recur_by_chance_count_as_observations():
    rng = np.random.default_rng(0)
    points = rng.integers(2, size=(2000, 2))
    labels = points[:, 0] ^ points[:, 1] ^ (rng.random(2000) < 0.1)
    found = RFMClassifier().fit(points, labels).predict_proba([[0, 0], [0, 1], [1, 1]])
    assert_close(found[:, 1], [0.1, 0.9, 0.1], 0.04)


def test_a_weight_repeats_a_row_and_zero_removes_even_a_class():
    counts = np.random.default_rng(0).integers(4, size=90) * (y != 1)
    weighted = RFMClassifier().fit(X, y, counts.tolist())
    repeated = RFMClassifier().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.classes_.tolist() == [0, 2]
    assert_close(weighted.predict_proba(X), repeated.predict_proba(X))
    assert_close(weighted.feature_importances_, repeated.feature_importances_)


def test_class_weights_multiply_sample_weights():
    names, weights = np.array(["a", "b", "c"])[y], 1 + np.arange(90) % 2
    found = RFMClassifier(class_weight={"b": 3, "c": 0}).fit(X, names, weights)
    expected = RFMClassifier().fit(X, names, weights * np.array([1, 3, 0])[y])
    assert_close(found.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(ValueError, match=r"class_weight names \['B'\]"):
        RFMClassifier(class_weight={"B": 3}).fit(X, names)


def test_balancing_finds_a_rare_class():
    points, labels = blobs(1200, n_classes=2, spread=0.7)
    train = np.flatnonzero((labels == 0) | (np.arange(1200) % 20 == 1))[:300]
    plain, balanced = (
        RFMClassifier(class_weight=choice).fit(points[train], labels[train])
        for choice in (None, "balanced")
    )
    assert recall_score(labels, plain.predict(points)) < 0.4
    assert recall_score(labels, balanced.predict(points)) > 0.65


def test_several_targets_count_alike_whatever_their_units():
    targets = np.c_[np.sin(X[:, 0]), X[:, 1] ** 2, np.zeros(90)]
    units, offsets = np.array([1e-6, 1e6, 1]), np.array([0, 1e9, 0.1])
    plain = RFMRegressor().fit(X, targets)
    moved = RFMRegressor().fit(X, pd.DataFrame(targets * units + offsets))
    assert_close((moved.predict(X) - offsets) / units, plain.predict(X))
    assert r2_score(targets[:, :2], plain.predict(X)[:, :2]) > 0.99
    assert RFMRegressor().fit(X, targets[:, :1]).predict(X).shape == (90, 1)


def test_bad_targets_and_weights_are_named():
    for model, target, weights, message in [
        (RFMRegressor(), np.ones(90), None, "constant"),
        (RFMRegressor(), y, y == 1, "constant"),
        (RFMRegressor(), np.where(y, y, np.nan), None, "NaN"),
        (RFMRegressor(), y.astype(str), None, "must hold numbers"),
        (RFMRegressor(), np.c_[y, y][1:], None, r"shape \(90, n\)"),
        (RFMClassifier(), y, y == 1, "one class"),
        (RFMClassifier(), y, y - 1, "negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, target, weights)
    with pytest.raises(ValueError, match="identical"):
        RFMRegressor().fit([[0], [0], [1]], [0, 1, 2], [1, 1, 0])


def test_more_classes_than_columns_of_the_target():
    rng, labels = np.random.default_rng(0), np.arange(800) % 200
    points = 3 * rng.normal(size=(200, 10))[labels] + rng.normal(size=(800, 10))
    model = RFMClassifier().fit(points[:600], labels[:600])
    assert model.score(points[600:], labels[600:]) > 0.9


def ripples(n, seed):
    points = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return points, np.sin(9 * points[:, 0]) * np.sin(9 * points[:, 1])


@pytest.mark.parametrize("group_size", [1, 4])
def test_both_regressions_leave_a_row_out_as_a_loop_does(group_size, monkeypatch):
    sample, kernel = random_sample(80), Kernel("laplace", 2.0)
    groups = np.arange(80) // group_size
    sample = replace(
        sample, counts=np.ones(80), groups=groups if group_size > 1 else None
    )
    monkeypatch.setattr(ridge, "MAX_EXACT", 50)
    monkeypatch.setattr(ridge, "N_CENTRES", 10)
    first = fit_ridge(sample, kernel, 0.3, keep_root=True)
    rest = replace(sample, targets=first.residuals)[:40]
    found = left_out_of_both(
        rest,
        fit_ridge(rest, kernel, 0.1, keep_root=True),
        first.features(rest.points),
        first.left_out[:40],
    )
    K, w = np.exp(-cdist(sample.points, sample.points) / 2), sample.weights
    for group in np.unique(groups[:40]):
        kept = groups != group
        weighted = K[:10] * (w * kept)
        alpha = np.linalg.solve(
            weighted @ K[:, :10] + 0.3 * K[:10, :10], weighted @ sample.targets
        )
        r, near = sample.targets - K[:, :10] @ alpha, np.flatnonzero(kept[:40])
        beta = np.linalg.solve(K[np.ix_(near, near)] + np.diag(0.1 / w[near]), r[near])
        assert_close(found[~kept[:40]], (r - K[:, near] @ beta)[~kept], 1e-4)


def test_the_corrections_find_the_columns_of_the_detail(small_limits):
    points = np.random.default_rng(0).uniform(-1, 1, (1500, 5))
    rest = Sample(points, np.sin(7 * points[:, :1]), np.ones(1500), np.ones(1500))
    L = corrections.finer_map(rest, np.full(5, 0.5))
    assert L[0] > 3 * L[1:].max()


@pytest.mark.slow
def test_one_row_past_the_exact_size_costs_nothing():
    exact, local = (
        RFMRegressor(random_state=0).fit(*ripples(n, 0)).score(*ripples(500, 1))
        for n in (ridge.MAX_EXACT, ridge.MAX_EXACT + 1)
    )
    assert local > exact - 0.005


def test_corrections_add_the_detail_that_few_centres_miss(small_limits):
    model = RFMRegressor(random_state=0).fit(*ripples(1500, 0))
    data = skops.io.dumps(model)
    assert skops.io.get_untrusted_types(data=data) == ["metric_learn.rfm.RFMRegressor"]
    restored = pickle.loads(pickle.dumps(model))
    assert restored.score(*ripples(500, 1)) > 0.97
    restored._predictor_["corrections"] = None
    assert restored.score(*ripples(500, 1)) < 0.7


def test_on_large_data_corrections_fit_no_noise_and_probabilities_hold(small_limits):
    (points, labels), test = blobs(1500, spread=1.5), blobs(1500, spread=1.5, seed=1)
    model = RFMClassifier(random_state=0).fit(points, labels)
    plain = pickle.loads(pickle.dumps(model))
    plain._predictor_["corrections"] = None
    assert (
        np.abs(model.predict_proba(test[0]) - plain.predict_proba(test[0])).mean()
        < 0.02
    )
    assert model.predict_proba(test[0]).max(axis=1).mean() == pytest.approx(
        model.score(*test), abs=0.03
    )


@pytest.mark.usefixtures("two_threads")
def test_on_large_data_every_row_counts_but_not_their_order(small_limits):
    points, target = ripples(900, 0)

    def fitted(points, target):
        return RFMRegressor(random_state=0).fit(points, target).predict(points)

    expected = fitted(points, target)
    with threadpool_limits(1):
        assert_close(fitted(points[::-1], target[::-1])[::-1], expected)
    marked = np.arange(900) % 150 == 0
    assert np.all((fitted(points, target + marked) - expected)[marked] > 0.05)


def test_few_distinct_rows_with_a_noisy_target(small_limits):
    rng = np.random.default_rng(0)
    points = rng.integers(3, size=(3000, 2))
    means = rng.normal(size=(3, 3))[points[:, 0], points[:, 1]]
    model = RFMRegressor(random_state=0).fit(points, means + rng.normal(size=3000))
    assert np.abs(model.predict(points) - means).max() < 0.2


def test_memory_is_far_from_the_square_of_the_rows(small_limits):
    points, labels = blobs(12_000)
    tracemalloc.start()
    try:
        RFMClassifier(random_state=0).fit(points, labels).predict(points)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12_000**2 / 4


@pytest.mark.parametrize("n", [20, 300])
def test_rows_that_each_have_both_labels_teach_nothing(small_limits, n):
    points = np.tile(blobs(n)[0], (2, 1))
    model = RFMClassifier(random_state=0).fit(points, np.arange(2 * n) // n)
    assert_close(model.predict_proba(X), np.full((90, 2), 0.5), 1e-3)


def test_a_stray_value_costs_nothing():
    points, target = make_friedman1(900, random_state=0)
    points[0, 3] = 999
    model = RFMRegressor().fit(points[:400], target[:400])
    assert model.score(points[400:], target[400:]) > 0.97
    assert model.predict(points[:1]) == pytest.approx(target[0], abs=1)


@pytest.mark.parametrize(("n_features", "shift"), [(500, 2), (3000, 2), (500, 0)])
def test_a_few_features_are_found_among_many_more_than_rows(n_features, shift):
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(450, n_features)), np.arange(450) % 3
    points[:, :5] += shift * labels[:, None]
    model = RFMClassifier().fit(points[:150], labels[:150])
    accuracy = model.score(points[150:], labels[150:])
    assert accuracy > 0.9 or not shift
    assert model.predict_proba(points[150:]).max(axis=1).mean() < accuracy + 0.12
