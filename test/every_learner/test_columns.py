"""Dead, faint and overwhelming columns, free directions, and too few labels."""

import numpy as np
import pandas as pd
import pytest
from learners import (
    arguments,
    assert_close,
    blobs,
    each,
    few_steps,
    fit,
    held_out_accuracy,
    indicators,
    make,
    may_not_converge,
    may_overfit,
    neighbor_accuracy,
    offers,
    scores,
    takes,
)
from sklearn.covariance import ShrunkCovariance
from sklearn.datasets import load_digits, make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

from metric_learn import ITML, MLKR, MMC, NCA, RCA, Constraints, Covariance
from metric_learn._data.rows import Rows
from metric_learn._data.strays import without_strays
from metric_learn.constraints import wrap_pairs
from metric_learn.exceptions import NonPSDError

X, y = blobs(240, 8, spread=3)
X_test, y_test = blobs(240, 8, spread=3, seed=1)


def is_supervised_distance(cls):
    return cls is not Covariance and not offers(cls, "get_bilinear_matrix")


def settings(cls):
    """Yield the settings under which a learner treats its columns differently."""
    yield {}
    if takes(cls, "prior"):
        yield {"prior": "covariance"}
    if takes(cls, "diagonal"):
        yield {"diagonal": True}
    if takes(cls, "alpha"):
        yield {"solver": "sgd", "batch_size": 64}


def noise(seed, n=240):
    return np.random.default_rng(100 + seed).normal(size=n)


def embeddings(n=400, d=100):
    """Return rows of length 1 whose last column is like the others, but silenced."""
    rng, y = np.random.default_rng(0), np.arange(n) % 10
    X = rng.normal(size=(10, d))[y] + rng.normal(size=(n, d))
    X[:, -1] *= 1e-7
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def shaken(model, X, column):
    """Return how far a slight disturbance of one column moves the scores."""
    moved = X.copy()
    moved[:, column] += 1e-4 * noise(9, len(X))
    before = scores(model, X)
    return np.abs(scores(model, moved) - before).max() / np.abs(before).mean()


@each(is_supervised_distance)
def test_a_dead_column_is_not_magnified(cls):
    points = np.c_[X, 1e-8 * noise(0)]
    for options in settings(cls):
        assert shaken(fit(cls, points, y, **options), points, -1) < 0.02, options


@each(lambda cls: not takes(cls, "max_iter") or cls is NCA)
def test_nor_is_the_silenced_column_of_an_embedding(cls):
    points, labels = embeddings()
    assert shaken(fit(cls, points, labels), points, -1) < 0.01


@each(lambda cls: offers(cls, "partial_fit") and is_supervised_distance(cls))
def test_nor_does_a_stream_magnify_it(cls):
    model = make(cls)
    for seed in range(6):
        points, labels = blobs(90, seed=seed)
        points = np.c_[points, 5 + 1e-8 * noise(seed, 90)]
        model.partial_fit(*arguments(cls, points, labels))
    assert shaken(model, points, -1) < 0.02


def test_without_labels_a_faint_column_is_named():
    frame = pd.DataFrame(np.c_[X[:, :2], 1e-8 * noise(0)], columns=list("abc"))
    with pytest.warns(UserWarning, match=r"\['c'\] hardly vary"):
        model = Covariance().fit(frame)
    assert_close(np.cov(model.transform(frame).T), np.eye(3))


@each(is_supervised_distance)
def test_informative_columns_in_tiny_units_are_found(cls):
    units = np.r_[1e-8, 1e-8, np.ones(6)]
    least = neighbor_accuracy(fit(cls, X, y), X_test, y_test) - 0.05
    assert neighbor_accuracy(fit(cls, X * units, y), X_test * units, y_test) > least


def test_so_are_those_whose_classes_share_their_mean():
    def rings(seed):
        points, labels = make_circles(300, noise=0.05, factor=0.4, random_state=seed)
        return np.c_[1e-8 * points, blobs(300, 5, seed=seed)[0][:, 2:]], labels

    assert neighbor_accuracy(NCA().fit(*rings(0)), *rings(1)) > 0.95


def test_a_real_target_speaks_for_its_columns_too():
    points = np.c_[X[:, 2:], 1e-8 * noise(0), 1e-8 * noise(1)]
    importances = MLKR().fit(points, noise(0) ** 2).feature_importances_
    assert importances[-2] > 0.8
    assert importances[-1] < 1e-9


OVERWHELMING = {
    "timestamp": lambda s: 1.7e18 + 3e16 * np.random.default_rng(s).random(240),
    "heavy tails": lambda s: np.exp(5 * np.c_[noise(s), noise(s + 2)]),
}


@each(lambda cls: not offers(cls, "get_bilinear_matrix"))
@pytest.mark.parametrize("kind", OVERWHELMING)
def test_the_others_count_beside_an_overwhelming_column(cls, kind):
    train, test = np.c_[X, OVERWHELMING[kind](0)], np.c_[X_test, OVERWHELMING[kind](1)]
    for options in settings(cls):
        least = neighbor_accuracy(fit(cls, X, y, **options), X_test, y_test) - 0.07
        model = fit(cls, train, y, **options)
        assert neighbor_accuracy(model, test, y_test) > least, options


@each(lambda cls: takes(cls, "warm_start") and is_supervised_distance(cls))
def test_a_warm_start_keeps_what_it_learned_of_odd_columns(cls):
    points = np.c_[X, OVERWHELMING["timestamp"](0), 1e-8 * noise(0)]
    whole = {"strength": 1.0} if takes(cls, "strength") else {}
    model = fit(cls, points, y, warm_start=True, **whole)
    before = scores(model, points)
    after = scores(model.fit(*arguments(cls, points, y)), points)
    assert np.corrcoef(before, after)[0, 1] > 0.95


@each(lambda cls: offers(cls, "get_bilinear_matrix"))
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_similarity_names_an_overwhelming_column(cls):
    with pytest.warns(UserWarning, match=r"\[8\] are so much wider"):
        fit(cls, np.c_[X, OVERWHELMING["timestamp"](0)], y, max_iter=5)


def test_mmc_stays_at_its_start_where_similar_pairs_leave_it_free():
    pairs = np.array([[[1.2, 3.2], [2.3, 5.5]], [[4.5, 2.3], [2.1, 2.3]]])
    model = MMC().fit(pairs, [1, -1])
    unseen = [[[0.6, 1.6], [1.15, 2.75]], [[3.2, 1.1], [5.4, 6.1]]]
    assert model.predict(unseen).tolist() == [1, -1]
    bound, free = np.array([[1.1, 2.3], [2.3, -1.1]]) / np.hypot(1.1, 2.3)
    assert_close(model.A_, np.outer(bound, bound) / 100 + np.outer(free, free))


@pytest.mark.parametrize("diagonal", [False, True])
@may_overfit
def test_mmc_is_bounded_on_fewer_pairs_than_features(diagonal):
    digits, labels = load_digits(return_X_y=True)
    drawn = Constraints(labels).positive_negative_pairs(50, random_state=0)
    pairs, signs = wrap_pairs(digits, drawn)
    pairs[50:55, 0, 0] = 3  # no similar pair differs in this corner
    model = MMC(diagonal=diagonal, max_iter=500).fit(pairs, signs)
    assert 0 < model.A_[0, 0] <= model.A_.max() < 10
    assert model.score(pairs, signs) > 0.8


@each(lambda cls: takes(cls, "prior"))
def test_a_singular_prior_is_always_refused(cls):
    for seed in range(12):
        B = np.random.default_rng(seed).normal(size=(4, 3))
        with pytest.raises(NonPSDError, match=r"prior.*singular"):
            fit(cls, *blobs(), prior=B @ B.T)


def test_a_prior_in_very_different_units_is_not_singular():
    units = np.array([1e-12, 1, 1, 1e12])
    points, labels = blobs()
    model = fit(ITML, points * units, labels, prior=np.diag(units**-2))
    expected = scores(fit(ITML, points, labels), points)
    assert_close(scores(model, points * units), expected, 1e-3)


@each(lambda cls: takes(cls, "shrinkage"))
@may_overfit
def test_auto_shrinkage_keeps_up_with_the_plain_distance_on_few_labels(cls):
    digits, labels = load_digits(return_X_y=True)
    gains = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        few = np.ravel(
            [rng.permutation(np.flatnonzero(labels == c))[:10] for c in range(10)]
        )
        train = digits[few], labels[few]
        test = np.delete(digits, few, axis=0), np.delete(labels, few)
        plain = KNeighborsClassifier(3).fit(*train).score(*test)
        if hasattr(cls, "predict"):
            drawn = Constraints(train[1]).positive_negative_pairs(400, random_state=0)
            model = cls(shrinkage="auto").fit(*wrap_pairs(train[0], drawn))
        else:
            model = fit(cls, *train, shrinkage="auto")
        gains.append(held_out_accuracy(model, *train, *test) - plain)
    assert np.mean(gains) > -0.02


@each(lambda cls: takes(cls, "shrinkage") and not hasattr(cls, "predict"))
def test_auto_shrinkage_fades_as_the_data_grows(cls):
    points, labels = blobs(3000, 3)
    plain, auto = (fit(cls, points, labels, shrinkage=s) for s in (None, "auto"))
    assert_close(scores(auto, points), scores(plain, points), 0.02)


def test_a_share_of_shrinkage_is_scikit_learns():
    expected = ShrunkCovariance(shrinkage=0.3).fit(X).precision_ * 239 / 240
    assert_close(Covariance(shrinkage=0.3).fit(X).get_mahalanobis_matrix(), expected)
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(X, y)
    found = RCA(shrinkage=0.3).fit(X, y).get_mahalanobis_matrix()
    assert_close(found, np.linalg.inv(lda.covariance_))


@each()
@may_not_converge
def test_a_stray_value_is_drawn_in(cls):
    points, labels = blobs(200)
    row = indicators(cls, labels)[0].flat[0]
    found = []
    for value in (999, 999_999):
        points[row, 0] = value
        model = fit(cls, points, labels, **few_steps(cls))
        found.append(scores(model, np.delete(points, row, axis=0)))
        assert points[row, 0] == value
    assert_close(*found)


def test_only_lone_values_beyond_a_gap_are_strays():
    rng = np.random.default_rng(0)
    points = rng.random((1000, 5))
    points[:2, 0], points[5, 0] = [999, 1e9], -50
    points[:20, 1] = 999  # too many
    points[:, 2] = np.arange(1000) == 3  # a rare flag
    points[0, 3] = 1.5
    found = without_strays(Rows(points)).read()
    assert np.array_equal(np.argwhere(found != points), [[0, 0], [1, 0], [5, 0]])
    assert found[[0, 1, 5], 0] == pytest.approx([2, 2, -1], abs=0.03)
    assert np.array_equal(without_strays(Rows(points[::-1])).read()[::-1], found)
