"""Whatever judges a model must not be fooled by copies, groups or a rare class."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from learners import assert_close, blobs, few_steps, make, may_not_converge, scores
from scipy import sparse
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from metric_learn import (
    GBLMNN,
    LFDA,
    InfoNCE,
    InfoNCE_Supervised,
    MultiMetricLMNN,
    RFMClassifier,
    RFMRegressor,
)
from metric_learn._data.copies import merge_copies, observation_numbers
from metric_learn._data.labelled import Labelled
from metric_learn._data.rows import Rows
from metric_learn._fitting.bunches import bunch_size
from metric_learn._fitting.holdout import Holdout, deal_folds, held_together
from metric_learn._infonce.verdict import Verdict
from metric_learn._rfm import groups as rfm_groups
from metric_learn._rfm import ridge
from metric_learn._rfm.kernels import Kernel
from metric_learn.constraints import hard_negatives
from metric_learn.model_selection import BestMetricCV, DisjointTupleKFold

WITH_GROUPS = [GBLMNN, InfoNCE_Supervised, MultiMetricLMNN, RFMClassifier, RFMRegressor]


def jittered(X, times, size):
    X = np.repeat(X, times, axis=0)
    return X + size * np.random.default_rng(1).normal(size=X.shape)


def subjects(n, size, d=10, seed=0):
    """Return the rows of subjects whose labels are random, and who each row is."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(n), size)
    X = rng.normal(size=(n, d))[who] + 0.2 * rng.normal(size=(n * size, d))
    return X, rng.permutation(np.arange(n) % 2)[who], who


@pytest.mark.parametrize(("times", "size"), [(3, 0), (3, 1e-8), (3, 1e-3), (70, 1e-6)])
def test_near_copies_are_found_in_any_order(times, size, monkeypatch):
    monkeypatch.setattr("metric_learn._data.copies._BLOCK", 64)
    X = jittered(np.random.default_rng(0).normal(size=(100, 12)), times, size)
    distinct, numbers = merge_copies(Rows(X))
    assert len(distinct) == 100
    assert not np.ptp(numbers.reshape(100, times), axis=1).any()
    assert np.array_equal(merge_copies(Rows(X[::-1]))[1][::-1], numbers)
    assert len(merge_copies(Rows(sparse.csr_array(X)))[0]) == 100


def test_crowded_points_are_no_copies():
    rng = np.random.default_rng(0)
    curve = np.sin(np.linspace(0, 20, 5000)[:, None] * rng.random(10))
    for X in (rng.random((5000, 1)), rng.random((5000, 2)), curve):
        assert len(merge_copies(Rows(X))[0]) > 4975


def test_equal_rows_of_a_few_categories_are_separate_observations():
    X = np.random.default_rng(0).integers(2, size=(200, 3))
    assert len(set(observation_numbers(Rows(X)))) == 200


def test_copies_join_groups_unless_they_join_most():
    groups, copies = np.arange(20) // 2, np.r_[0, 1, 1, np.arange(2, 19)]
    assert np.array_equal(held_together(copies, groups), np.maximum(groups - 1, 0))
    assert np.array_equal(held_together(np.arange(20) % 2, groups), groups)


def test_folds_keep_groups_whole_and_share_out_a_rare_class():
    groups, strata = np.arange(200) // 2, (np.arange(200) < 10).astype(int)
    folds = deal_folds(groups, strata, 40, np.random.default_rng(0))
    assert np.array_equal(folds[::2], folds[1::2])
    assert np.bincount(folds).tolist() == [40] * 5
    assert np.bincount(folds[:10]).tolist() == [2] * 5


def test_a_holdout_takes_copies_and_groups_whole():
    X, y = blobs(60)
    who, rng = np.repeat(np.arange(60), 3), np.random.default_rng(0)
    for size, groups in [(1e-7, None), (1, who)]:
        data = Labelled(Rows(jittered(X, 3, size)), y[who], groups=groups)
        split = Holdout.of(data, 0.2, rng)
        held, train = (who[split.order[part]] for part in (split.held, split.train))
        assert len(held) == 36
        assert not set(held) & set(train)
    with pytest.warns(UserWarning, match="No group can be held out"):
        assert not len(Holdout.of(Labelled(Rows(X), y, groups=y), 0.2, rng).held)


@pytest.mark.parametrize("kind", ["near copies", "both orders", "groups"])
def test_repeated_noise_does_not_pass_for_a_better_map(kind):
    pairs, groups = np.random.default_rng(0).normal(size=(150, 2, 32)), None
    pairs[:, 0] = pairs[:, 1] + 1.5 * pairs[:, 0]
    if kind == "both orders":
        pairs = np.r_[pairs, pairs[:, ::-1]]
    elif kind == "groups":
        pairs, groups = jittered(pairs, 3, 0.1), np.arange(450) // 3
        assert InfoNCE(random_state=0).fit(pairs).improved_
    else:
        pairs = jittered(pairs, 3, 2e-8)
    assert not InfoNCE(random_state=0).fit(pairs, groups=groups).improved_


def test_a_near_copy_of_the_match_is_no_negative():
    X = jittered(np.random.default_rng(0).normal(size=(50, 2, 8)), 3, 2e-8)
    found = hard_negatives(X.reshape(-1, 8), np.arange(300).reshape(-1, 2))
    assert not np.any(found[:, 1] // 6 == found[:, 2] // 6)


def test_near_copies_of_a_point_stay_on_one_side_of_the_folds():
    X = jittered(np.random.default_rng(0).normal(size=(40, 2, 5)), 3, 1e-7)
    for train, test in DisjointTupleKFold(3).split(X):
        assert not set(train // 3) & set(test // 3)


def test_rfm_takes_near_copies_for_copies():
    X, y = blobs(150, 10, spread=0.7)
    near, exact = (
        RFMClassifier().fit(jittered(X, 3, size), np.repeat(y, 3)) for size in (1e-6, 0)
    )
    new = blobs(150, 10, seed=1, spread=0.7)[0]
    assert_close(near.predict_proba(new), exact.predict_proba(new), 1e-3)


@pytest.mark.parametrize("d", [10, 30])
def test_with_groups_rfm_knows_that_it_knows_nothing(d):
    (X, y, who), new = subjects(60, 5, d), subjects(500, 1, d, seed=1)[0]
    with pytest.warns(UserWarning, match="bunches of about 5.*groups"):
        fooled = RFMClassifier().fit(X, y)
    assert fooled.predict_proba(new).max(axis=1).mean() > 0.7
    honest = RFMClassifier().fit(X, y, groups=who)
    assert honest.predict_proba(new).max(axis=1).mean() < 0.62


def test_rfm_says_if_the_groups_are_the_classes():
    X, y = blobs()
    with pytest.warns(UserWarning, match="Each class lies within one group"):
        RFMClassifier().fit(X, y, groups=y)


@pytest.mark.parametrize("n_centres", [None, 20])
def test_leaving_a_group_out_equals_a_fit_without_it(monkeypatch, n_centres):
    rng, kernel = np.random.default_rng(0), Kernel("laplace", 1.0)
    X, Y, w = rng.normal(size=(90, 3)), rng.normal(size=(90, 2)), rng.random(90) + 0.5
    groups = rng.permutation(np.r_[np.zeros(40, int), 1 + np.arange(50) // 4])
    if n_centres:
        monkeypatch.setattr(ridge, "MAX_EXACT", 50)
        monkeypatch.setattr(ridge, "N_CENTRES", n_centres)
        monkeypatch.setattr(rfm_groups, "_BLOCK", 16)
    fit = ridge.fit_ridge(ridge.Sample(X, Y, w, np.ones(90), groups), kernel, 0.3)
    for group in np.unique(groups):
        out = groups == group
        centres = X[:n_centres] if n_centres else X[~out]
        K = kernel.matrix(X[~out], centres)
        system = K.T * w[~out] @ K + 0.3 * kernel.matrix(centres, centres)
        coefficients = np.linalg.solve(system, K.T * w[~out] @ Y[~out])
        expected = Y[out] - kernel.matrix(X[out], centres) @ coefficients
        assert_close(fit.left_out[out], expected, 1e-4)


def test_only_plain_bunches_are_reported():
    X, y, who = subjects(40, 6)
    assert bunch_size(Labelled(Rows(X), y)) == 6
    assert bunch_size(Labelled(Rows(X), np.sin(who))) == 6
    assert not bunch_size(Labelled(Rows(X), who))  # the bunches are the classes
    assert not bunch_size(Labelled(Rows(X), np.arange(240) % 2))
    X, y = blobs(600, spread=9)
    assert not bunch_size(Labelled(Rows(X), y))


@pytest.mark.parametrize("cls", WITH_GROUPS)
@may_not_converge
def test_groups_of_any_type_are_routed_and_silence_the_warning(cls):
    X, y, who = subjects(30, 4, 8)
    model = make(cls, **few_steps(cls))
    with pytest.warns(UserWarning, match="tight bunches"):
        model.fit(X, y)
    expected = scores(model.fit(X, y, groups=who), X)
    names = pd.Series([f"subject {99 - i}" for i in who], dtype="category")
    with sklearn.config_context(enable_metadata_routing=True):
        make_pipeline("passthrough", model).fit(X, y, groups=names)
    assert_close(scores(model, X), expected)
    for groups, message in [
        (who[1:], "groups has 119 values"),
        (0 * who, "single value"),
        ([None, *who[1:]], "groups contains NaN, None"),
        (np.c_[who, who], r"groups must have shape \(120,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, groups=groups)


def test_best_metric_is_not_fooled_and_passes_groups_on():
    X, y, who = subjects(40, 5)
    search = BestMetricCV([make_pipeline(StandardScaler(), RFMClassifier())], cv=2)
    with pytest.warns(UserWarning) as caught:
        assert search.set_params(random_state=0).fit(X, y).best_score_ > 0.8
    assert "tight bunches" in str(caught[0].message)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(search, KNeighborsClassifier())
        options = {"cv": GroupKFold(2), "return_estimator": True}
        with pytest.warns(UserWarning, match="No learner beats") as caught:
            found = cross_validate(model, X, y, params={"groups": who}, **options)
    assert not any("bunches" in str(warning.message) for warning in caught)
    assert all(fitted[0].best_score_ < 0.7 for fitted in found["estimator"])


@pytest.mark.filterwarnings("ignore:No learner beats")
def test_best_metric_holds_copies_out_together_and_takes_small_classes():
    X, y = blobs(90, spread=0)
    search = BestMetricCV([LFDA()], random_state=0)
    assert search.fit(jittered(X, 4, 1e-6), np.repeat(y, 4)).best_score_ < 0.5
    X, _, who = subjects(20, 3)
    assert search.fit(X, who).best_score_ > 0.9
    with pytest.raises(ValueError, match="cv=5 folds are more than the 4 group"):
        search.fit(X, who, groups=who % 4)


def test_a_map_that_gains_overall_but_spoils_the_first_results_is_weakened():
    gain, square = np.array([50.0, 90.0]), np.array([40.0, 99.0])
    assert Verdict(300, gain, square, np.array([2.0, 0.0])).best == 1
    assert Verdict(300, gain, square, np.array([2.0, -4.0])).best == 0
    assert Verdict(300, gain, square, np.array([-2.0, -4.0])).best is None


@pytest.mark.slow
def test_a_rare_class_keeps_its_neighbours():
    from sklearn.metrics import average_precision_score

    rng = np.random.default_rng(0)
    topics = rng.integers(40, size=4200)
    X = rng.normal(size=(40, 96))[topics] + 1.2 * rng.normal(size=(4200, 96))
    X, y = X / np.linalg.norm(X, axis=1, keepdims=True), topics == 0

    def precision(Z):
        vote = KNeighborsClassifier(10).fit(Z[:1200], y[:1200])
        return average_precision_score(y[1200:], vote.predict_proba(Z[1200:])[:, 1])

    model = InfoNCE_Supervised(random_state=0).fit(X[:1200], y[:1200])
    assert precision(model.transform(X)) > precision(X) - 0.01
