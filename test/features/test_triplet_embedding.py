"""TripletEmbedding: its objective, its choices, and items of every kind."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from learners import assert_close
from matplotlib.figure import Figure
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from metric_learn import TripletEmbedding
from metric_learn._triplets.fit import Settings, TripletLoss, penalised_loss
from metric_learn._triplets.study import read_study
from metric_learn.neighbors import MetricNearestNeighbors
from metric_learn.plot import EmbeddingDisplay, ItemMapDisplay

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(size=(40, 2)) * [2, 1]
FEATURES = np.c_[TRUTH, RNG.normal(size=(40, 3))] @ RNG.normal(size=(5, 5))
NAMES = np.array([f"item {i:02}" for i in range(40)])


def answers(n, seed=0, noise=0.3, items=40):
    rng = np.random.default_rng(seed)
    triplets = rng.random((n, items)).argsort(axis=1)[:, :3]
    near, far = np.linalg.norm(
        TRUTH[triplets[:, :1]] - TRUTH[triplets[:, 1:]], axis=2
    ).T
    wrong = far - near < noise * rng.logistic(size=n)
    return np.where(wrong[:, None], triplets[:, [0, 2, 1]], triplets)


TRAIN, TEST = answers(1000), answers(3000, 1)


def fit(triplets=TRAIN, sample_weight=None, **options):
    model = TripletEmbedding(**{"random_state": 0} | options)
    return model.fit(triplets, sample_weight=sample_weight)


@pytest.fixture(scope="module")
def model():
    return fit()


def test_the_objective_is_its_formula():
    triplets, weights = answers(60, items=6), np.arange(60) / 30
    features, rng = FEATURES[:6, :2], np.random.default_rng(0)
    scales, start = rng.uniform(1, 2, (8, 1)), rng.normal(size=(8, 3))

    def reference(flat):
        offsets, slopes = np.split(scales * flat.reshape(8, 3), [6])
        E, total = offsets + features @ slopes, 0.0
        for (a, b, c), weight in zip(triplets, weights, strict=True):
            near, far = (np.sqrt(np.sum((E[a] - E[j]) ** 2) + 0.1) for j in (b, c))
            total += weight * np.log1p(np.exp(near - far))
        return total + 0.7 * (np.sum(offsets**2) + np.sum(slopes**2) / 4)

    loss = TripletLoss(read_study(triplets, weights)[0])
    value, gradient = penalised_loss(loss, features, Settings(3, 0.7, 2), scales)(start)
    assert value == pytest.approx(reference(start.ravel()))
    assert_close(gradient.ravel(), approx_fprime(start.ravel(), reference), 1e-5)


def test_it_recovers_the_map_and_its_dimension(model):
    assert np.corrcoef(pdist(model.embedding_), pdist(TRUTH))[0, 1] > 0.95
    variances = model.embedding_.var(axis=0)
    assert len(variances) <= 5
    assert variances[:2].sum() > 0.9 * variances.sum()
    scatter = model.embedding_.T @ model.embedding_
    assert_close(scatter, np.diag(np.sort(np.diag(scatter))[::-1]))


def test_the_penalty_that_it_chooses_beats_none_on_a_small_study():
    studies = [answers(300, seed, noise=0.7) for seed in range(2, 6)]
    chosen, none = (
        np.mean([fit(few, **options).score(TEST) for few in studies])
        for options in ({}, {"alpha": 1e-4, "n_components": 16})
    )
    assert chosen > none + 0.02


@pytest.mark.parametrize("noise", [0.3, 1, 1e6])
def test_its_probabilities_can_be_believed(noise):
    chances = fit(answers(1000, noise=noise)).predict_proba(answers(3000, 1, noise))
    assert_close(chances.sum(axis=1), np.ones(3000))
    assert chances.max(axis=1).mean() == pytest.approx(
        np.mean(chances[:, 1] >= 0.5), abs=0.04
    )


@pytest.mark.parametrize(
    "kind", [np.array, np.ndarray.tolist, pd.DataFrame, pl.DataFrame]
)
def test_names_containers_and_order_have_no_effect(model, kind):
    named = fit(kind(NAMES[TRAIN[::-1]]))
    assert named.items_.tolist() == NAMES.tolist()
    assert_close(named.embedding_, model.embedding_)
    assert named.score(kind(NAMES[TEST])) == model.score(TEST)


def test_items_may_be_of_mixed_types_or_huge():
    for items in (
        np.array(["a", 1, 2.5, "1", *range(3, 39)], object),
        2**62 + np.arange(40),
    ):
        assert fit(items[TRAIN], n_components=2, alpha=0.3).score(items[TEST]) > 0.8


def test_a_weight_is_a_repetition():
    weights = np.arange(1000) % 3
    assert_close(
        fit(TRAIN, weights).embedding_, fit(TRAIN.repeat(weights, 0)).embedding_
    )


def test_the_orientation_does_not_depend_on_the_seed():
    first, second = (
        fit(n_components=2, alpha=0.3, tol=1e-7, random_state=s) for s in (0, 1)
    )
    assert_close(first.embedding_, second.embedding_, 0.02)


def test_every_method_uses_the_positions(model):
    E, metric = model.embedding_, pickle.loads(pickle.dumps(model.get_metric()))
    distances = np.linalg.norm(E[:, None] - E, axis=2)
    a, b, c = TEST.T
    assert_close(model.transform([3, 1.0]), E[[3, 1]])
    assert_close(model.pair_distance(TEST[:, :2]), distances[a, b])
    assert_close(model.decision_function(TEST), distances[a, c] - distances[a, b])
    assert_close(model.pairwise_distance(np.arange(40)), distances)
    assert metric(3, 7) == pytest.approx(distances[3, 7])
    nearest = distances[:4].argsort()[:, :5]
    assert np.array_equal(model.search(np.arange(4), np.arange(40))[1], nearest)
    index = MetricNearestNeighbors(FrozenEstimator(model)).fit(np.arange(40))
    assert np.array_equal(index.kneighbors(np.arange(4))[1], nearest)
    assert len(model.get_feature_names_out()) == E.shape[1]


@pytest.mark.parametrize("route", ["array", "callable", "formed"])
def test_features_place_new_items(route):
    train, new = answers(600, items=30), TEST[(TEST >= 30).any(axis=1)]
    points = FEATURES * [1, 1e3, 1, 1e-2, 1] + 1e4
    if route == "formed":
        model, new = fit(points[train]), points[new]
    else:
        model = fit(
            train, preprocessor=points if route == "array" else lambda i: points[i]
        )
        assert_close(model.transform(points), model.transform(np.arange(40)))
    assert model.score(new) > 0.8
    assert_close(model.transform(model.items_), model.embedding_)
    assert_close(
        model.transform(points[30:]), (points[30:] - model.mean_) @ model.components_.T
    )


def test_useless_features_cost_little(model):
    noise = np.random.default_rng(1).normal(size=(40, 10))
    assert fit(preprocessor=noise).score(TEST) > model.score(TEST) - 0.01


def test_column_names_are_kept_and_forgotten():
    frame = pd.DataFrame(FEATURES, columns=list("abcde"))
    model = fit(preprocessor=frame)
    with pytest.raises(ValueError, match="order"):
        model.transform(frame[list("edcba")])
    model.set_params(preprocessor=None).fit(TRAIN)
    assert not {"feature_names_in_", "n_features_in_"} & set(vars(model))


def test_odd_answers_get_a_warning(model):
    with pytest.warns(UserWarning, match="2 triplet.* name an item twice"):
        found = fit(np.vstack([TRAIN, [[1, 1, 2], [77, 4, 77]]]))
    assert_close(found.embedding_, model.embedding_)
    with pytest.warns(
        UserWarning, match="2 sets that no triplet connects.* 0 and of 40"
    ):
        fit(np.vstack([TRAIN[:200], TRAIN[:200] + 40]), n_components=2, alpha=1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        fit(max_iter=1)


@pytest.mark.parametrize(
    "triplets", [[[0, 1, 2]], [[0, 1, 2], [0, 2, 1]], TRAIN[:2] % 4]
)
@pytest.mark.filterwarnings("ignore:.*name an item twice")
def test_the_smallest_studies_give_a_finite_map(triplets):
    assert np.isfinite(fit(triplets).predict_proba(triplets)).all()


def test_bad_input_is_named_and_loses_nothing(model):
    model, before = pickle.loads(pickle.dumps(model)), model.embedding_
    for call, message in [
        (lambda: model.transform([3, 99]), "item 99, which no triplet"),
        (lambda: model.predict([["a", 1, 2]]), "item 'a'"),
        (lambda: model.fit(TRAIN[:, :2]), r"\(n_tuples, 3\)"),
        (lambda: model.fit(np.empty((0, 3))), r"got shape \(0, 3\)"),
        (lambda: model.fit([[0, 1, None]]), "missing item"),
        (lambda: model.fit([[0, 1, np.nan]]), "missing item"),
        (lambda: model.fit([[0, 0, 1]]), "Every triplet"),
        (lambda: model.fit(TRAIN, sample_weight=-np.ones(1000)), "sample_weight"),
        (lambda: fit(n_components=0), "n_components"),
        (lambda: fit(preprocessor=FEATURES[:9]), "not an index"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert np.array_equal(model.embedding_, before)
    with pytest.raises(NotFittedError):
        clone(model).transform([0])


def test_it_works_in_a_grid_search():
    model = TripletEmbedding(alpha=0.3, random_state=0)
    search = GridSearchCV(model, {"n_components": [1, 2]}, cv=3).fit(NAMES[TRAIN])
    assert search.best_params_ == {"n_components": 2}


def test_the_map_is_drawn_with_its_names():
    model = fit(NAMES[TRAIN], n_components=2, alpha=0.3)
    ax = ItemMapDisplay.from_estimator(model, ax=Figure().subplots()).ax_
    assert [text.get_text() for text in ax.texts] == NAMES.tolist()
    assert_close(np.array([text.xy for text in ax.texts]), model.embedding_)
    ax = ItemMapDisplay.from_estimator(
        model, names=range(40), ax=Figure().subplots()
    ).ax_
    assert ax.texts[7].get_text() == "7"
    with pytest.raises(TypeError, match="ItemMapDisplay"):
        EmbeddingDisplay.from_estimator(model, NAMES)
