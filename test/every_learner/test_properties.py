"""What must hold on any data, checked on data that Hypothesis draws."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learners import (
    arguments,
    assert_close,
    blobs,
    each,
    falls_back_on_the_cosine,
    few_steps,
    fit,
    fitted,
    indicators,
    is_twin,
    learned,
    make,
    may_not_converge,
    offers,
    scores,
    size_of,
    takes,
    takes_classes,
    telling_blobs,
)
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from metric_learn import NCA, Constraints
from metric_learn._util.calibration import check_calibration
from metric_learn._util.training import Accepts
from metric_learn.base_metric import MahalanobisMixin, _PairsClassifierMixin

pytestmark = pytest.mark.slow
seeds = st.integers(0, 1000)
data = st.builds(
    blobs, st.integers(30, 50), st.integers(2, 5), st.integers(2, 4), seeds
)


def quick_fit(cls, X, y):
    return fit(cls, X, y, **few_steps(cls))


@each()
@may_not_converge
@given(data)
def test_all_the_methods_agree(cls, data):
    X, _ = data
    model = quick_fit(cls, *data)
    pairs, table = np.stack([X[:-1], X[1:]], axis=1), model.pairwise_score(X)
    assert_close(np.diag(table, 1), model.pair_score(pairs))
    assert_close(
        [model.get_metric()(u, v) for u, v in pairs],
        np.sign(1 if offers(cls, "get_bilinear_matrix") else -1) * np.diag(table, 1),
    )
    found, indices = model.search(X[:5], X, 4)
    assert_close(found, -np.sort(-table[:5])[:, :4])
    assert_close(found, np.take_along_axis(table[:5], indices, axis=1))
    if offers(cls, "pair_distance"):
        Z = model.transform(X)
        assert_close(
            model.pairwise_distance(X, X[:7]),
            np.linalg.norm(Z[:, None] - Z[:7], axis=2),
        )
        assert_close(model.pair_distance(pairs), -model.pair_score(pairs))
        assert not np.diag(table).any()
        assert np.array_equal(table, table.T)
    if offers(cls, "get_mahalanobis_matrix"):
        M, v = model.get_mahalanobis_matrix(), X[0] - X[1]
        assert_close(M, M.T)
        assert np.linalg.eigvalsh(M)[0] >= -1e-12 * np.trace(M)
        assert model.get_metric()(X[0], X[1], squared=True) == pytest.approx(v @ M @ v)
        assert model.feature_importances_.sum() == pytest.approx(1)
    if offers(cls, "get_bilinear_matrix"):
        W = model.get_bilinear_matrix()
        assert_close(table, X @ (W.toarray() if sparse.issparse(W) else W) @ X.T)
        if offers(cls, "transform"):
            assert_close(table, model.transform(X) @ model.transform(X).T)


@each()
@may_not_converge
@given(data)
def test_indices_equal_formed_input(cls, data):
    X, y = data
    model = make(cls, preprocessor=X.tolist(), **few_steps(cls)).fit(
        *indicators(cls, y)
    )
    assert_close(
        model.pair_score([[i, i + 1] for i in range(len(X) - 1)]),
        scores(quick_fit(cls, X, y), X),
    )


def is_deterministic(cls):
    draws = ("shuffle", "n_basis", "early_stopping")
    return not is_twin(cls) and not any(takes(cls, name) for name in draws)


@each(is_deterministic)
@may_not_converge
@given(data, seeds)
def test_the_order_of_the_rows_does_not_matter(cls, data, seed):
    given = arguments(cls, *data)
    order = np.random.default_rng(seed).permutation(len(given[0]))
    shuffled = make(cls, **few_steps(cls)).fit(*(argument[order] for argument in given))
    assert_close(
        scores(shuffled, data[0]), scores(quick_fit(cls, *data), data[0]), 1e-3
    )


@each(falls_back_on_the_cosine)
def test_nor_does_their_order_matter_to_a_learned_adapter(cls):
    X, y = telling_blobs(cls)
    shuffled = make(cls).fit(*(argument[::-1] for argument in arguments(cls, X, y)))
    assert_close(scores(learned(shuffled), X), scores(fitted(cls), X), 1e-3)


@each(
    lambda cls: (
        not (offers(cls, "get_bilinear_matrix") or falls_back_on_the_cosine(cls))
    )
)
@may_not_converge
@given(data, st.floats(-100, 100))
def test_translation_does_not_matter(cls, data, shift):
    X, y = data
    assert_close(
        scores(quick_fit(cls, X + shift, y), X + shift),
        scores(quick_fit(cls, X, y), X),
        1e-2,
    )


@each(takes_classes)
@may_not_converge
@given(data, st.permutations("abcd"))
def test_the_names_of_the_labels_do_not_matter(cls, data, names):
    X, y = data
    assert_close(
        scores(quick_fit(cls, X, np.array(names)[y]), X),
        scores(quick_fit(cls, X, y), X),
    )


class Plain(_PairsClassifierMixin, MahalanobisMixin):
    """A pair learner whose distance is that of its one feature."""

    def fit(self, pairs, y, threshold_params=None):
        self.components_ = np.eye(1)
        data = self._label(self._read(pairs, Accepts(2)), y, None)
        return self._calibrate(data, check_calibration(threshold_params))


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=12),
    st.sampled_from(["accuracy", "f_beta", "max_tpr", "max_tnr"]),
    st.sampled_from([0, 0.3, 0.5, 2 / 3, 1]),
    st.sampled_from([0, 0.5, 1, 2]),
)
def test_calibration_equals_brute_force(cases, strategy, min_rate, beta):
    distances, similar = map(np.array, zip((3, True), (4, False), *cases, strict=True))
    pairs = np.c_[np.zeros(len(distances)), distances][..., None]

    def merit(accepted):
        tpr, tnr = accepted[similar].mean(), (~accepted[~similar]).mean()
        if strategy == "accuracy":
            return np.mean(accepted == similar)
        if strategy == "f_beta":
            precision = similar[accepted].mean() if tpr else 0
            return tpr and (1 + beta**2) * precision * tpr / (beta**2 * precision + tpr)
        if strategy == "max_tpr":
            return tpr if tnr >= min_rate else -1
        return tnr if tpr >= min_rate else -1

    options = {"strategy": strategy, "min_rate": min_rate, "beta": beta}
    model = Plain().fit(pairs, similar, threshold_params=options)
    accepted = model.predict(pairs)
    assert merit(accepted) == pytest.approx(
        max(merit(distances <= t) for t in range(7))
    )
    assert not accepted.any() or model.threshold_ == distances[accepted].max()
    assert (
        model.threshold_
        == model.set_threshold(99)
        .calibrate_threshold(pairs, similar, **options)
        .threshold_
    )
    probabilities = model.predict_proba(pairs)
    assert_close(probabilities.sum(axis=1), np.ones(len(pairs)))
    assert np.all(np.diff(probabilities[np.argsort(distances), 1]) <= 0)


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    distances = rng.uniform(0, 4, 20_000)
    truth = 1 / (1 + np.exp(2 * (distances - 1.5)))
    pairs, similar = (
        np.c_[0 * distances, distances][..., None],
        rng.random(20_000) < truth,
    )
    model = Plain().fit(pairs, similar)
    assert_close(model.predict_proba(pairs)[:, 1], truth, 0.02)
    model.calibrate_threshold(2 * pairs, similar)
    assert_close(model.predict_proba(2 * pairs)[:, 1], truth, 0.02)


@each(lambda cls: size_of(cls) == 2)
def test_bad_calibration_is_named(cls):
    pairs, signs = arguments(cls, *blobs())
    model = make(cls).fit(pairs, signs)
    for threshold in (np.nan, None, "high", [1, 2]):
        with pytest.raises(ValueError, match="threshold must be a real number"):
            model.set_threshold(threshold)
    for options, message in [
        ({"strategy": "best"}, "strategy must be"),
        ({"strategy": "max_tpr"}, "min_rate must be"),
        ({"strategy": "f_beta", "beta": -1}, "beta must be"),
        ({"rate": 1}, "keys among"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(pairs, signs, calibration_params=options)
    if "threshold_params" in inspect.signature(cls.fit).parameters:
        with pytest.raises(ValueError, match="not both"):
            model.fit(pairs, signs, calibration_params={}, threshold_params={})
    with pytest.raises(ValueError, match="both similar and dissimilar"):
        model.calibrate_threshold(pairs, np.ones(120), "max_tnr", 0.5)


labels = st.lists(st.integers(-1, 4), max_size=40).map(
    lambda y: np.array([0, 0, 1, *y])
)


@settings(max_examples=60)
@given(labels, st.integers(1, 60), st.booleans(), seeds)
@pytest.mark.filterwarnings("ignore:Only .* pairs exist")
def test_sampled_pairs_are_valid_distinct_and_balanced(y, n, same_length, seed):
    a, b, c, d = Constraints(y, unlabeled=-1).positive_negative_pairs(
        n, same_length, seed
    )
    known = y[y >= 0]
    n_similar = (np.sum(known[:, None] == known) - len(known)) // 2
    n_dissimilar = np.sum(known[:, None] != known) // 2
    wanted = [min(n, n_similar), min(n, n_dissimilar)]
    assert [len(a), len(c)] == ([min(wanted)] * 2 if same_length else wanted)
    assert np.all(y[np.r_[a, b, c, d]] >= 0)
    assert np.all(y[a] == y[b])
    assert np.all(y[c] != y[d])
    drawn = {frozenset(pair) for pair in np.c_[np.r_[a, c], np.r_[b, d]]}
    assert len(drawn) == len(a) + len(c)
    assert all(len(pair) == 2 for pair in drawn)


@settings(max_examples=40)
@given(labels, seeds)
def test_streamed_tuples_are_valid_and_balanced(y, seed):
    constraints, options = (
        Constraints(y, unlabeled=-1),
        {"n_batches": 2, "random_state": seed},
    )
    batches = list(constraints.iter_pairs(10, **options))
    assert len(batches) == 2
    for pairs, signs in batches:
        assert signs.sum() == 0
        assert np.array_equal(y[pairs[:, 0]] == y[pairs[:, 1]], signs == 1)
    for t in (
        *constraints.iter_triplets(10, **options),
        next(constraints.iter_quadruplets(10)),
    ):
        assert len(t) == 10
        assert np.all(y[t] >= 0)
        assert np.all(
            (t[:, 0] != t[:, 1])
            & (y[t[:, 0]] == y[t[:, 1]])
            & (y[t[:, -2]] != y[t[:, -1]])
        )


@settings(max_examples=40)
@given(labels, st.integers(1, 4), st.integers(1, 4), seeds)
@pytest.mark.filterwarnings("ignore:.* too few points for k_")
def test_knn_triplets_equal_a_loop(y, k_genuine, k_impostor, seed):
    X, expected = np.random.default_rng(seed).normal(size=(len(y), 2)), set()
    for i in np.flatnonzero(y >= 0):
        order = [
            j for j in np.argsort(np.sum((X - X[i]) ** 2, axis=1))[1:] if y[j] >= 0
        ]
        near, far = (
            [j for j in order if y[j] == y[i]],
            [j for j in order if y[j] != y[i]],
        )
        expected |= {(i, j, k) for j in near[:k_genuine] for k in far[:k_impostor]}
    found = Constraints(y, unlabeled=-1).generate_knntriplets(X, k_genuine, k_impostor)
    assert sorted(map(tuple, found)) == sorted(expected)


def test_a_large_table_of_distances_is_exactly_symmetric():
    X, y = blobs(700)
    model = fit(NCA, X, y)
    assert_close(squareform(model.pairwise_distance(X)), pdist(model.transform(X)))
