"""DisjointTupleKFold and TupleTransformer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from learners import assert_close, blobs, index_tuples, may_overfit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from metric_learn import ITML
from metric_learn.model_selection import DisjointTupleKFold
from metric_learn.preprocessing import TupleTransformer

X, y = blobs(120, 6, n_classes=12, spread=8)
PAIRS, (SIGNS,) = index_tuples(y, 2, 1000)


def as_lists(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@pytest.mark.parametrize("size", [2, 3, 4])
def test_no_point_is_on_both_sides(size):
    index, labels = index_tuples(y, size, 1000)
    splits = as_lists(DisjointTupleKFold(3).split(index, *labels))
    assert len(splits) == DisjointTupleKFold(3).get_n_splits() == 3
    for train, test in splits:
        assert not set(index[train].flat) & set(index[test].flat)
    for form in (X[index], index.astype(str)):
        assert as_lists(DisjointTupleKFold(3).split(form, *labels)) == splits


def test_no_group_is_on_both_sides():
    splits = as_lists(DisjointTupleKFold(3, point_groups=y).split(PAIRS, SIGNS))
    for train, test in splits:
        assert not set(y[PAIRS[train]].flat) & set(y[PAIRS[test]].flat)
    for tuples, groups in [(X[PAIRS], y[PAIRS]), (PAIRS, dict(enumerate(y)))]:
        assert (
            as_lists(DisjointTupleKFold(3, point_groups=groups).split(tuples, SIGNS))
            == splits
        )


def test_unconnected_pairs_are_all_used_and_stratified():
    signs = np.repeat([1, -1], 20)
    for train, test in DisjointTupleKFold(4).split(np.arange(80).reshape(40, 2), signs):
        assert (len(train), len(test), signs[test].sum()) == (30, 10, 0)


def test_shuffling_follows_the_seed():
    first, again, other = (
        as_lists(DisjointTupleKFold(shuffle=True, random_state=seed).split(PAIRS))
        for seed in (1, 1, 2)
    )
    assert first == again != other


@may_overfit
def test_noise_scores_at_chance_only_on_disjoint_folds():
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 3
    pairs, (signs,) = index_tuples(labels, 2, 1500)
    model = ITML(preprocessor=rng.normal(size=(60, 40)))
    assert cross_val_score(model, pairs, signs, cv=KFold(3)).mean() > 0.75
    assert cross_val_score(model, pairs, signs, cv=DisjointTupleKFold(3)).mean() < 0.58


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"n_splits": 1}, (PAIRS,), "n_splits must be"),
        ({"random_state": 0}, (PAIRS,), "shuffle=True"),
        ({}, (PAIRS[:3],), "would be empty"),
        ({"n_splits": 12, "point_groups": y}, (PAIRS, SIGNS), "only one class"),
        ({}, (X,), "must hold pairs"),
        ({}, (PAIRS, SIGNS, SIGNS), "as point_groups"),
        ({"point_groups": y}, (X[PAIRS],), r"shape \(1000, 2\)"),
        ({"point_groups": y[:5]}, (PAIRS,), "not an index"),
        ({"point_groups": {0: 1}}, (PAIRS,), "no entry"),
    ],
)
def test_bad_splits_are_named(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        list(DisjointTupleKFold(**options).split(*arguments))


@pytest.mark.parametrize("preprocessor", [None, X, lambda index: X[index]])
def test_the_transformer_sees_each_point_once(preprocessor):
    index = np.r_[PAIRS[:30], [[0, 1]] * 50]
    expected = StandardScaler().fit(X[np.unique(index)]).transform(X)
    step = TupleTransformer(StandardScaler(), preprocessor=preprocessor)
    assert_close(
        step.fit_transform(X[index] if preprocessor is None else index), expected[index]
    )
    assert_close(step.transform(X), expected)
    if preprocessor is not None:
        assert_close(step.transform([3, 1]), expected[[3, 1]])
        assert clone(step).preprocessor is preprocessor


def test_pca_precedes_a_pair_learner():
    pipeline = make_pipeline(TupleTransformer(PCA(2)), ITML())
    assert (
        cross_val_score(pipeline, X[PAIRS], SIGNS, cv=DisjointTupleKFold(2)).mean()
        > 0.95
    )
    frame = pipeline.set_output(transform="pandas").fit(X[PAIRS], SIGNS)[0].transform(X)
    assert (
        list(frame.columns)
        == list(pipeline[0].get_feature_names_out())
        == ["pca0", "pca1"]
    )
    assert isinstance(
        pipeline[0].set_output(transform="default").transform(X), np.ndarray
    )
    assert pipeline.transform(X).shape == (120, 2)


def test_the_transformer_may_clean_a_frame():
    frame = pd.DataFrame({"size": [1, np.nan, 3], "colour": ["red", "blue", "red"]})
    clean = make_column_transformer(
        (SimpleImputer(), ["size"]), (OneHotEncoder(), ["colour"])
    )
    pairs = TupleTransformer(clean, preprocessor=frame).fit_transform([[0, 1], [2, 1]])
    assert pairs.tolist() == [[[1, 0, 1], [2, 1, 0]], [[3, 0, 1], [2, 1, 0]]]


@pytest.mark.parametrize("extra", [1, -1])
def test_an_answer_of_the_wrong_length_is_refused(extra):
    def spoil(rows):
        return np.resize(rows, (len(rows) + extra, 6))

    for step in (
        TupleTransformer(StandardScaler(), preprocessor=lambda i: spoil(X[i])),
        TupleTransformer(FunctionTransformer(spoil), preprocessor=X),
    ):
        with pytest.raises(ValueError, match=f"for 120 it returned {120 + extra}"):
            step.fit_transform(PAIRS)


def test_the_choice_of_output_is_the_wrappers_own():
    step = TupleTransformer(PCA(2)).set_output(transform="pandas")
    step = clone(step.set_params(transformer=PCA(3)))
    assert list(step.fit_transform(X).columns) == ["pca0", "pca1", "pca2"]

    pca = PCA(2).fit(X[:9])
    step = TupleTransformer(FrozenEstimator(pca)).set_output(transform="pandas")
    assert isinstance(step.fit_transform(X), pd.DataFrame)
    assert isinstance(step.set_output(transform="polars").transform(X), pl.DataFrame)
    assert isinstance(pca.transform(X), np.ndarray)
    assert_close(step.transform(X), PCA(2).fit(X[:9]).transform(X))
