"""ConstrainedClustering: what it promises of its answers, and of its questions."""

from itertools import combinations, product

import numpy as np
import pytest
import sklearn
from learners import assert_close, blobs
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris, load_wine, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from metric_learn._cluster import em, voting
from metric_learn._cluster import fit as cluster_fit
from metric_learn._cluster.constraints import Answers, Graph
from metric_learn.cluster import ConstrainedClustering

X, y = blobs(150, spread=4)


def answers(y, n, seed=0, wrong=0.0):
    """Return the arguments of `fit` for `n` random pairs."""
    rng = np.random.default_rng(seed)
    first = rng.integers(len(y), size=n)
    second = (first + rng.integers(1, len(y), size=n)) % len(y)
    same = (y[first] == y[second]) ^ (np.arange(n) < wrong * n)
    return {"pairs": np.c_[first, second], "pair_y": same}


def make(n_clusters=3, **params):
    return ConstrainedClustering(n_clusters, **{"random_state": 0} | params)


def agreement(model, y):
    return adjusted_rand_score(y, model.labels_)


def ask(model, X, y, pairs, rounds, n_pairs):
    """Fit, with suggested pairs added round after round. Return all the pairs."""
    for _ in range(rounds):
        model.fit(X, pairs=pairs, pair_y=np.equal(*y[pairs.T]))
        pairs = np.r_[pairs, model.suggest_pairs(X, n_pairs)]
    model.fit(X, pairs=pairs, pair_y=np.equal(*y[pairs.T]))
    return pairs


@parametrize_with_checks([ConstrainedClustering(n_init=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked_as_in_scikit_learn():
    check_dataframe_column_names_consistency("ConstrainedClustering", make())


@pytest.mark.parametrize("routing", [False, True])
def test_the_answers_reach_it_at_the_end_of_a_pipeline(routing):
    given, model = answers(y, 40), make()
    expected = make().fit(scale(X), **given)
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(pairs=True, pair_y=True)
        else:
            given = {f"constrainedclustering__{k}": v for k, v in given.items()}
        pipeline = make_pipeline(StandardScaler(), model)
        assert np.array_equal(pipeline.fit_predict(X, **given), expected.labels_)
        assert len(pipeline.fit(X, **given)[-1].violated_) == 40
    assert np.array_equal(pipeline.predict(X), expected.predict(scale(X)))
    assert_close(pipeline.predict_proba(X), expected.predict_proba(scale(X)))


@pytest.mark.parametrize("column", [0, 1])
def test_the_answers_choose_between_two_clusterings_and_their_metrics(column):
    rng = np.random.default_rng(0)
    sides = rng.integers(2, size=(400, 2))
    points = sides * [6, 9] + rng.normal(size=(400, 2))
    model = make(2).fit(points[:200], **answers(sides[:200, column], 20))
    assert agreement(model, sides[:200, column]) > 0.95
    assert adjusted_rand_score(sides[200:, column], model.predict(points[200:])) > 0.95
    assert model.feature_importances_[column] > 0.8
    assert (
        abs(np.corrcoef(model.transform(points)[:, 0], points[:, column])[0, 1]) > 0.99
    )


@pytest.mark.slow
def test_on_digits_random_answers_help_and_suggested_ones_help_more():
    digits, labels = load_digits(return_X_y=True)
    digits = scale(digits)
    random = agreement(make(10).fit(digits, **answers(labels, 200)), labels)
    assert random > 0.7
    model = make(10, warm_start=True)
    assert len(ask(model, digits, labels, answers(labels, 20)["pairs"], 6, 30)) == 200
    assert agreement(model, labels) > max(0.85, random)


def test_without_answers_it_keeps_up_with_k_means():
    gains = []
    for load in (load_iris, load_wine, load_digits):
        points, labels = load(return_X_y=True)
        points, k = scale(points), labels.max() + 1
        plain = KMeans(k, n_init=10, random_state=0).fit(points)
        model = make(k).fit(points)
        assert model.violated_.shape == (0,)
        gains.append(agreement(model, labels) - agreement(plain, labels))
    assert np.mean(gains) > 0


def test_y_is_ignored_and_no_answers_may_be_empty_lists():
    expected = make().fit(X).components_
    assert np.array_equal(
        make().fit(X, y[::-1], pairs=[], pair_y=[]).components_, expected
    )


@pytest.mark.parametrize("sign", [True, False])
def test_one_sign_is_enough(sign):
    given = answers(y, 100)
    pairs = given["pairs"][given["pair_y"] == sign]
    model = make().fit(X, pairs=pairs, pair_y=[sign] * len(pairs))
    assert agreement(model, y) > 0.95
    assert not model.violated_.any()


def test_neighbours_bend_the_borders():
    points, labels = make_moons(600, noise=0.08, random_state=0)
    bent, flat = (
        make(2, n_neighbors=n).fit(points[:300], **answers(labels[:300], 100))
        for n in (10, 0)
    )
    assert adjusted_rand_score(labels[300:], bent.predict(points[300:])) > 0.9
    assert adjusted_rand_score(labels[300:], flat.predict(points[300:])) < 0.7


def test_the_fitted_attributes_and_predictions_agree():
    points, labels = blobs(300, spread=2)
    given = answers(labels, 60)
    model = make().fit(points, **given)
    means = [points[model.labels_ == c].mean(axis=0) for c in range(3)]
    assert_close(model.cluster_centers_, means)
    assert model.predict(model.cluster_centers_).tolist() == [0, 1, 2]
    within = model.transform(points - model.cluster_centers_[model.labels_])
    assert_close(np.cov(within.T), np.eye(4), 0.2)
    assert_close(cdist(*[model.transform(points)] * 2), model.pairwise_distance(points))
    free = np.setdiff1d(np.arange(300), given["pairs"])
    assert np.array_equal(model.predict(points[free]), model.labels_[free])
    assert_close(model.predict_proba(points).sum(axis=1), np.ones(300))


@pytest.mark.parametrize(("k", "n"), [(2, 150), (3, 150), (3, 600), (6, 300)])
def test_binding_answers_hold_even_against_the_features(k, n):
    given = answers(np.random.default_rng(1).integers(k, size=150), n)
    model = make(k).fit(X, **given)
    assert np.array_equal(np.equal(*model.labels_[given["pairs"].T]), given["pair_y"])
    assert not model.violated_.any()
    assert set(model.labels_) == set(range(k))


@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_cannot_link_that_cannot_be_kept_is_marked_and_counted(k):
    pairs = np.array([*combinations(range(k + 1), 2), (0, 10), (10, 20)])
    same = pairs[:, 1] >= 10
    with pytest.warns(UserWarning, match=r"^1 answer\(s\) of 'different' could not"):
        model = make(k).fit(X, pairs=pairs, pair_y=same)
    assert np.array_equal(model.violated_, np.equal(*model.labels_[pairs.T]) != same)
    assert not model.violated_[same].any()
    assert model.suggest_pairs(X, 3).shape == (3, 2)


@pytest.mark.parametrize(
    ("pairs", "shown"),
    [
        ([[4, 7], [9, 7], [9, 2], [7, 30], [4, 2]], r"pairs\[4\].* 4 = 7 = 9 = 2\."),
        ([[1, 2], [2, 1]], "rows 2 and 1 differ, but others say 2 = 1"),
        ([[5, 5]], "they are one row"),
        ([*((i, i + 1) for i in range(99)), (0, 99)], r"0 = 1 .* \.\.\. .* 98 = 99"),
    ],
)
@pytest.mark.filterwarnings("ignore:1 dissimilar pair")
def test_a_contradiction_is_shown_unless_there_is_noise(pairs, shown):
    same = np.arange(len(pairs)) < len(pairs) - 1
    with pytest.raises(ValueError, match=f"contradict.*{shown}.*noise") as caught:
        make().fit(X, pairs=pairs, pair_y=same)
    assert len(str(caught.value)) < 400
    assert make(noise=0.1).fit(X, pairs=pairs, pair_y=same).violated_.any()


def test_with_noise_the_wrong_answers_are_found():
    model = make(noise=0.1).fit(X, **answers(y, 400, wrong=0.1))
    assert agreement(model, y) == 1
    assert np.flatnonzero(model.violated_).tolist() == list(range(40))


def test_with_noise_a_repeated_answer_counts_for_more():
    def is_kept(times):
        model = make(noise=0.3).fit(X, pairs=[[0, 1]] * times, pair_y=[1] * times)
        return not model.violated_.any()

    assert not is_kept(1)
    assert is_kept(100)


def test_too_few_rows_for_the_clusters():
    with pytest.raises(ValueError, match="n_samples=2 should be >= n_clusters=3"):
        make().fit(X[:2])
    with pytest.warns(ConvergenceWarning, match="Only 2 of n_clusters=3"):
        model = make().fit(X[[0, 1] * 20])
    assert agreement(model, [0, 1] * 20) == 1
    with pytest.warns(ConvergenceWarning, match="Only 1 of n_clusters=3"):
        model.fit(X[:4], pairs=[[0, 1], [1, 2], [2, 3]], pair_y=[1, 1, 1])
    assert model.labels_.tolist() == [0] * 4
    assert model.suggest_pairs(X[:4]).shape == (0, 2)


def test_groups_of_known_rows_weigh_more_but_do_not_drown_the_rest():
    links = np.array([[0, 1], [2, 3], [3, 4], *((i, i + 1) for i in range(5, 24))])
    graph = Graph.of(Answers(links, np.ones(22, bool)), 3)
    weights = em.row_weights(graph, 1000)
    assert_close(weights[[0, 2, 5]] / weights[-1], [1, 2, 11])
    weights = em.row_weights(graph, 30)
    assert (weights.mean(), weights[-1]) == pytest.approx((1, 1 / 1.5))


def test_a_large_table_is_searched_on_a_sample(monkeypatch):
    monkeypatch.setattr(cluster_fit, "_SEARCH_ROWS", 100)
    monkeypatch.setattr(voting, "_MOST_VOTERS", 200)
    points, labels = blobs(3000, spread=5)
    model = make(warm_start=True)
    ask(model, points * [1, 1, 8, 8], labels, answers(labels, 60)["pairs"], 1, 10)
    assert agreement(model, labels) > 0.98
    assert not model.violated_.any()


def open_questions(pairs, same, n, k):
    """Return the pairs on which the clusterings that keep the answers disagree."""
    labels = np.array(list(product(range(k), repeat=n)))
    together = labels[:, :, None] == labels[:, None]
    together = together[(together[:, pairs[:, 0], pairs[:, 1]] == same).all(axis=1)]
    return set(map(tuple, np.argwhere(together.any(axis=0) & ~together.all(axis=0))))


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_it_suggests_only_what_does_not_follow_until_all_is_known(k, seed):
    points, labels = blobs(6, 2, k, seed, spread=1)
    pairs, model = answers(labels, 4, seed)["pairs"], make(k, n_init=1)
    while True:
        same = np.equal(*labels[pairs.T])
        found = model.fit(points, pairs=pairs, pair_y=same).suggest_pairs(points, 2)
        # Not all that follows from having just three clusters can be found quickly.
        assert set(map(tuple, found)) <= open_questions(
            pairs, same, 6, 2 if k == 2 else 6
        )
        if not len(found):
            break
        pairs = np.r_[pairs, found]
    assert not open_questions(pairs, same, 6, k)
    assert agreement(model, labels) == 1


def test_a_row_that_differs_from_all_clusters_but_one_is_not_asked_about():
    # Row 6 differs from two of three groups; that places it, and then row 7.
    pairs = [
        [0, 3],
        [1, 4],
        [2, 5],
        [0, 1],
        [1, 2],
        [0, 2],
        [6, 1],
        [6, 2],
        [7, 6],
        [7, 2],
    ]
    model = make().fit(X[:9], pairs=pairs, pair_y=np.arange(10) < 3)
    assert model.suggest_pairs(X[:9], 10).max(axis=1).tolist() == [8, 8, 8]


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("n_pairs", [0, 1, 140, 2000])
def test_suggestions_are_new_distinct_and_as_many_as_asked(noise, n_pairs):
    given = answers(y, 30, wrong=noise)
    model = make(noise=noise, n_init=1).fit(X, **given)
    found = model.suggest_pairs(X, n_pairs)
    assert found.shape == (n_pairs, 2)
    assert found.dtype.kind == "i"
    distinct = {frozenset(pair) for pair in found.tolist() if pair[0] != pair[1]}
    assert len(distinct - set(map(frozenset, given["pairs"].tolist()))) == n_pairs
    assert np.array_equal(model.suggest_pairs(X, n_pairs), found)


def test_two_large_groups_in_one_cluster_are_asked_about_first():
    rows = np.flatnonzero(y == 0)[:10].reshape(2, 5)
    pairs = np.c_[rows[:, :-1].ravel(), rows[:, 1:].ravel()]
    first = make().fit(X, pairs=pairs, pair_y=[1] * 8).suggest_pairs(X)[0]
    assert np.isin(rows, first).sum(axis=1).tolist() == [1, 1]


def test_the_loop_can_begin_without_answers():
    model = make(warm_start=True)
    assert len(ask(model, X, y, np.empty((0, 2), int), 2, 5)) == 10
    assert agreement(model, y) > 0.95
