"""Untidy labels and tuples, for every learner that they apply to."""

import tracemalloc
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from learners import (
    arguments,
    assert_close,
    blobs,
    each,
    each_kind,
    few_steps,
    fit,
    fitted,
    indicators,
    is_twin,
    make,
    may_not_converge,
    scores,
    size_of,
    takes,
    takes_classes,
)
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

from metric_learn import (
    ITML,
    LFDA,
    LMNN,
    MLKR,
    NCA,
    RCA,
    Constraints,
    LMkNN,
    MultiMetricLMNN,
)
from metric_learn.exceptions import PreprocessorError
from metric_learn.metrics import retrieval_scores
from metric_learn.model_selection import DisjointTupleKFold
from metric_learn.neighbors import MetricKNeighborsClassifier
from metric_learn.preprocessing import TupleTransformer

X, y = blobs()
#: Its neighbours are all one number in float64.
BIG = 17 * 10**17


def takes_pairs(cls):
    return size_of(cls) == 2


def weights_name(cls):
    return "weights" if size_of(cls) == 4 else "sample_weight"


@each_kind(takes_classes)
def test_any_distinct_values_are_classes(cls):
    words = np.array(["pear", "fig", "apple"])[y]
    expected = scores(fit(cls, X, y), X)
    for labels in (
        words,
        words.tolist(),
        pd.Categorical(words),
        pl.Series(words),
        pd.Series(y, dtype="Int64"),
        y / 4 + 0.5,
        [[1, 2**64 + 1, 2**64 + 2][c] for c in y],
        [[np.int64(BIG), np.uint64(BIG + 1), BIG + 2][c] for c in y],
        [[1, "1", 1.5][c] for c in y],
    ):
        assert_close(scores(fit(cls, X, labels), X), expected)
    for column in (7 - y[:, None], pd.DataFrame({"label": words})):
        # scikit-learn's checks require this warning of a classifier.
        with (
            pytest.warns(DataConversionWarning)
            if is_classifier(cls())
            else nullcontext()
        ):
            assert_close(scores(fit(cls, X, column), X), expected)


@each_kind(takes_classes)
def test_bools_and_signs_are_two_classes(cls):
    expected = scores(fit(cls, X, y % 2), X)
    for labels in (y == 1, np.where(y == 1, 1, -1)):
        assert_close(scores(fit(cls, X, labels), X), expected)


@each(takes_classes)
def test_bad_labels_are_named(cls):
    teach_nothing = [(np.arange(60), "single point.*MLKR"), (np.zeros(60), "one class")]
    for labels, message in [
        (X[:, 0], "continuous.*MLKR"),
        *([] if cls in (NCA, LFDA) else teach_nothing),
        ([np.nan, *"ab" * 29, "a"], "NaN"),
        (pd.Series([pd.NA, *"ab" * 29, "a"], dtype="string"), "NaN"),
        (pl.Series([None, *y[1:].tolist()]), "NaN"),
        (np.array(["NaT", "2020", "2021"], "datetime64[Y]")[y], "NaN"),
        (np.ma.masked_equal(y, 2), "masked"),
        (np.where(y, y, np.nan), "NaN"),
        (np.array([None, "a", "b"])[y], "None"),
        (y + 1j, "Complex"),
        (y[1:], "59 values for 60"),
        (np.c_[y, y], "1d array|0 or 1"),
        (None, "requires y"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(cls).fit(X, labels)


@each(lambda cls: takes(cls, "unlabeled"))
def test_unlabelled_rows_are_left_out(cls):
    points, labels = np.r_[X[:5] + 9, X], np.r_[[-1] * 5, y]
    expected = scores(fit(cls, X, y), X)
    with pytest.warns(UserWarning, match="5 row.*unlabeled=-1") as caught:
        found = scores(fit(cls, points, labels), X)
    as_a_class = scores(fit(cls, points, labels, unlabeled=None), X)
    assert_close(found, expected if is_twin(cls) else as_a_class)
    assert len(caught) == 1
    assert caught[0].filename.endswith("learners.py")
    assert_close(scores(fit(cls, points, labels, unlabeled=-1), X), expected)


@each_kind(lambda cls: takes(cls, "unlabeled"))
def test_any_value_can_mark_the_unlabelled_rows(cls):
    points, labels = np.r_[X[:5] + 9, X], np.r_[[-1] * 5, y]
    expected = scores(fit(cls, X, y), X)
    words = np.array(["a", "b", "c", "?"])[labels]
    for marked, marker in [
        (labels, -1),
        (words, "?"),
        (np.where(labels < 0, np.nan, labels), np.nan),
        ([np.nan] * 5 + words[5:].tolist(), np.nan),
        (pd.Series([None] * 5 + (BIG + y).tolist(), dtype="Int64"), pd.NA),
        (pd.Categorical([None] * 5 + (BIG + y).tolist()), pd.NA),
        (pl.Series([None] * 5 + (BIG + y).tolist()), np.nan),
        (BIG + labels, BIG - 1),
    ]:
        assert_close(scores(fit(cls, points, marked, unlabeled=marker), X), expected)
    assert_close(scores(fit(cls, X, y - 2, unlabeled=None), X), expected)


@each(takes_classes)
def test_tiny_classes_fit(cls):
    labels = np.r_[3, 4, 4, y[3:]]
    table, same = fit(cls, X, labels).pairwise_score(X), y[:, None] == y
    assert table[same].mean() > table[~same].mean()


@each(takes_classes)
@pytest.mark.slow
@may_not_converge
def test_thousands_of_classes_fit_in_little_memory(cls):
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(5749), np.arange(250)]
    points = rng.normal(size=(5749, 3))[labels] + rng.normal(size=(5999, 3)) * [
        0.001,
        0.01,
        0.1,
    ]
    tracemalloc.start()
    try:
        with threadpool_limits(1):  # each thread has tiles of its own
            model = fit(cls, points, labels, **few_steps(cls))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 5749**2
    table = model.pairwise_score(points[:250], points[5749:])
    assert np.diag(table).mean() > table.mean()


def test_other_targets_are_checked():
    for model, target, message in [
        (MLKR(), np.ones(60), "constant"),
        (MLKR(), y.astype(str), "must hold numbers"),
        (MLKR(), np.where(y, y, np.inf), "infinity"),
        (RCA(), np.full(60, -1), "chunk of at least 2"),
        (RCA(), np.arange(60), "chunk of at least 2"),
        (LMkNN(), np.ones((60, 3)), "same labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, target)


def test_other_targets_have_no_unit_and_no_names():
    assert_close(
        MLKR().fit(X, 1e6 * X[:, 0] + 1e9).components_,
        MLKR().fit(X, X[:, 0]).components_,
        1e-4,
    )
    assert_close(
        RCA().fit(X, y.astype(str)).components_, RCA().fit(X, 1000 * y).components_
    )
    assert LMNN().fit(X, np.array(["b", "c", "a"])[y]).labels_.tolist() == [0, 1, 2]


@each(takes_pairs)
def test_pair_labels_keep_their_own_two_values(cls):
    pairs, signs = arguments(cls, X, y)
    expected = make(cls).fit(pairs, signs)
    accepted = expected.predict(pairs) == 1
    for low, high in [(0, 1), (False, True), (-1.0, 1.0)]:
        labels = np.where(signs == 1, high, low)
        model = make(cls).fit(pairs, labels[:, None].astype(object))
        assert model.classes_.tolist() == [low, high]
        assert model.predict(pairs).dtype == labels.dtype
        assert np.array_equal(model.predict(pairs), np.where(accepted, high, low))
        assert model.score(pairs, labels) == expected.score(pairs, signs)
    for labels in (
        signs + 2,
        np.arange(120) % 3 - 1,
        signs.astype(str),
        signs * np.nan,
    ):
        with pytest.raises(ValueError, match=r"similar .* but holds"):
            make(cls).fit(pairs, labels)


@each(takes_pairs)
@pytest.mark.parametrize("sign", [-1, 1])
def test_pairs_of_one_sign(cls, sign):
    pairs, signs = arguments(cls, X, y)
    pairs, signs = pairs[signs == sign], signs[signs == sign]
    if cls.__name__ == "InfoNCE":
        model, probes = make(cls).fit(pairs, signs), np.stack([X[:-1], X[1:]], axis=1)
        assert np.array_equal(
            model.predict(probes) == 1, model.predict_proba(probes)[:, 1] > 0.5
        )
        assert np.mean(model.predict(pairs) == sign) > 0.6
    elif cls.__name__ in ("ITML", "SDML"):
        model = make(cls).fit(pairs, signs)
        plain = np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1)
        assert np.sign(plain.sum() - model.pair_distance(pairs).sum()) == sign
        probes = np.r_[
            pairs, X[:40].reshape(20, 2, 4), [[X[0], X[0]], [X[0], X[0] + 100]]
        ]
        for judge in (model, make(cls).fit(pairs[:1], signs[:1])):
            predicted = judge.predict(probes)
            assert np.array_equal(
                predicted == 1, judge.predict_proba(probes)[:, 1] > 0.5
            )
            assert predicted[-2:].tolist() == [1, -1]
        assert np.mean(model.predict(pairs) == sign) > 0.7
    else:
        with pytest.raises(ValueError, match="both similar and dissimilar"):
            make(cls).fit(pairs, signs)


@each(takes_pairs)
def test_inseparable_pairs_are_left_out_with_one_warning(cls):
    pairs, signs = arguments(cls, X, y)
    with pytest.warns(UserWarning, match="2 dissimilar pair") as caught:
        model = make(cls).fit(np.r_[X[[[0, 0], [1, 1]]], pairs], np.r_[-1, -1, signs])
    assert len(caught) == 1
    assert_close(scores(model, X), scores(fit(cls, X, y), X))


@each(size_of)
def test_contradictory_repeated_and_few_tuples_fit(cls):
    data, *labels = arguments(cls, X, y)
    flipped = data[:10, {2: [0, 1], 3: [0, 2, 1], 4: [2, 3, 0, 1]}[size_of(cls)]]
    noisy = [np.r_[signs, signs, -signs[:10]] for signs in labels]
    assert make(cls).fit(np.r_[data, data, flipped], *noisy).score(data, *labels) > 0.8
    few = [data[:2], *(signs[:2] for signs in labels)]
    assert make(cls).fit(*few).score(*few) == 1


@each(size_of)
def test_weights_remove_and_repeat(cls):
    data, *labels = arguments(cls, X, y)
    counts = np.random.default_rng(0).integers(3, size=len(data))
    options = {"shuffle": False} if takes(cls, "shuffle") else {}
    if takes(cls, "early_stopping"):
        options = {"early_stopping": False, "scale": 1.0}

    def fit_on(rows, weights):
        given = {weights_name(cls): weights}
        return make(cls, **options).fit(data[rows], *(s[rows] for s in labels), **given)

    kept = np.flatnonzero(counts)
    weighted = fit_on(slice(None), counts.tolist())
    assert_close(scores(weighted, X), scores(fit_on(kept, counts[kept]), X))
    if takes(cls, "n_basis"):  # random bases would differ between the two
        options = {"basis": np.eye(4)}
        weighted = fit_on(slice(None), counts)
    repeated = fit_on(np.repeat(np.arange(len(data)), counts), None)
    assert_close(scores(weighted, X), scores(repeated, X), 1e-2)
    for weights, message in [
        (counts - 1, "negative"),
        (counts * 0, "all zero"),
        (counts[1:], r"shape \(120,\)"),
        (counts * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=f"{weights_name(cls)}.*{message}"):
            fit_on(slice(None), weights)


@each(lambda cls: size_of(cls) in (3, 4))
def test_ordered_tuples_take_no_labels(cls):
    (data,) = arguments(cls, X, y)
    model = make(cls).fit(data, y=np.ones(120))
    assert (
        model.score(data, np.ones(120))
        == model.score(data)
        == np.mean(model.predict(data) == 1)
    )
    expected = model.pair_score(data[:, :2]) - model.pair_score(
        data[:, [0 if size_of(cls) == 3 else 2, -1]]
    )
    assert_close(model.decision_function(data), expected)
    for method in (model.fit, model.score):
        with pytest.raises(ValueError, match="order is the supervision"):
            method(data, y=np.tile([1, -1], 60))


@each()
def test_bad_indices_are_named(cls):
    index, *labels = indicators(cls, y)
    for value in (60, -1, 2.5, np.nan):
        spoiled = index.astype(type(value))
        spoiled[7:9] = value
        with pytest.raises(ValueError, match=rf"\[7(, 0)?\] is {value}") as caught:
            make(cls, preprocessor=X).fit(spoiled, *labels)
        assert isinstance(caught.value, PreprocessorError)
    with pytest.raises(ValueError, match="integer positions"):
        make(cls, preprocessor=X).fit(index.astype(str), *labels)
    with pytest.raises(ValueError, match=r"must have shape.*with a preprocessor"):
        make(cls).fit(index, *labels)
    with pytest.raises(ValueError, match=r"shape \(n_points, n_features\)"):
        make(cls, preprocessor=X[:, 0]).fit(index, *labels)


@each()
def test_wrong_shapes_state_the_right_one(cls):
    model = fitted(cls)
    with pytest.raises(ValueError, match=r"shape \(n_tuples, 2, n_features\)"):
        model.pair_score(np.zeros((5, 3, 4)))
    with pytest.raises(ValueError, match=r"expecting 4 features.*\(5, 2, 4\)"):
        model.pair_score(np.zeros((5, 2, 3)))
    if size_of(cls):
        with pytest.raises(
            ValueError, match=rf"shape \(n_tuples, {size_of(cls)}, n_features\)"
        ):
            model.fit(np.zeros((120, 5, 4)), *arguments(cls, X, y)[1:])


@each()
def test_a_callable_is_asked_once_for_each_key(cls):
    asked = []

    def read(keys):
        asked.extend(keys)
        return pd.DataFrame(X[[int(key[4:]) for key in keys]], columns=list("abcd"))

    index, *labels = indicators(cls, y)
    model = make(cls, preprocessor=read).fit(
        np.char.add("key-", index.astype(str)), *labels
    )
    assert len(asked) == len(set(asked)) == len(np.unique(index))
    assert list(model.feature_names_in_) == list("abcd")
    assert model.preprocessor_ is read
    assert_close(scores(model, X), scores(fit(cls, X, y), X))


@each_kind()
def test_a_failing_callable_is_reported(cls):
    with pytest.raises(PreprocessorError, match="KeyError") as caught:
        make(cls, preprocessor=lambda keys: {}["gone"]).fit(*indicators(cls, y))
    assert isinstance(caught.value.__cause__, KeyError)
    for read, message in [
        (lambda i: X[i][1:], "returned shape"),
        (lambda i: X[i] * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(cls, preprocessor=read).fit(*indicators(cls, y))


@pytest.mark.parametrize(
    "model",
    [
        MultiMetricLMNN(unlabeled=-1, random_state=0),
        MetricKNeighborsClassifier(NCA(unlabeled=-1)),
    ],
)
def test_unlabelled_rows_do_not_vote(model):
    model.fit(np.r_[X, X], np.r_[np.full(60, -1), y])
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.kneighbors(X, 1)[1].ravel().tolist() == list(range(60, 120))
    assert np.mean(model.predict(X) == y) > 0.85


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_keys_of_mixed_integer_types_stay_distinct(frame):
    index, signs = indicators(ITML, y)
    keys = frame({"a": BIG + index[:, 0], "b": (BIG + index[:, 1]).astype(np.uint64)})

    def read(keys):
        return X[keys - BIG]

    model = ITML(preprocessor=read).fit(keys, signs)
    assert_close(scores(model, X), scores(fit(ITML, X, y), X))
    step = TupleTransformer(FunctionTransformer(), preprocessor=read)
    assert_close(step.fit_transform(keys), X[index])
    found, expected = (next(DisjointTupleKFold(2).split(k)) for k in (keys, index))
    assert np.array_equal(found[1], expected[1])


def test_the_tools_keep_large_labels_distinct():
    unsigned = (BIG + y).astype(np.uint64)
    found = retrieval_scores(None, X, BIG + y, gallery=X, gallery_y=unsigned)
    assert found == retrieval_scores(None, X, y, gallery=X, gallery_y=y)
    partly = pd.array([None, BIG, BIG + 1, BIG], "Int64")
    a, b, _, _ = Constraints(partly, unlabeled=pd.NA).positive_negative_pairs(1)
    assert {*a, *b} == {1, 3}
