"""ConstrainedClustering on untidy input, and the state that it keeps."""

import inspect
import pickle
import typing

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from learners import assert_close, blobs, scores
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from test_cluster import X, agreement, answers, make, y
from test_columns import OVERWHELMING, embeddings, noise, shaken
from test_docstrings import section
from test_input_values import CONTAINERS, FAULTS, assert_same_up_to_scale

from metric_learn.cluster import ConstrainedClustering

GIVEN = answers(y, 60)
PAIRS, SAME = GIVEN.values()


def fit(points=X, **params):
    return make(n_init=4, **params).fit(points, **GIVEN)


def assert_same(model, expected):
    assert np.array_equal(model.labels_, expected.labels_)
    assert_close(model.components_, expected.components_, 1e-12)


def test_types_give_the_same_as_float64():
    pixels = np.round(15 * (X - X.min())).astype(np.uint8)
    floats = pixels.astype(float)
    expected = fit(floats)
    frames = [
        lambda a: pd.DataFrame(a, index=np.arange(150)[::-1], dtype="UInt8"),
        pl.DataFrame,
    ]
    for convert in [*CONTAINERS.values(), *frames]:
        points = convert(pixels)
        assert_same(model := fit(points), expected)
        assert_close(model.predict_proba(points), expected.predict_proba(floats))
        assert np.array_equal(
            model.suggest_pairs(points), expected.suggest_pairs(floats)
        )


def test_answers_in_any_container_give_the_same():
    expected = fit()
    for pairs, same in [
        (PAIRS.tolist(), np.where(SAME, 1, -1).tolist()),
        (PAIRS.astype(np.uint8), SAME.astype(np.uint8)[:, None]),
        (PAIRS.astype(float), SAME.astype(float)),
        (pd.DataFrame(PAIRS, dtype="Int64"), pd.Series(SAME, dtype="boolean")),
        (pl.DataFrame(PAIRS), pl.Series(SAME)),
    ]:
        assert_same(make(n_init=4).fit(X, pairs=pairs, pair_y=same), expected)


@pytest.mark.parametrize(
    ("pairs", "same", "message"),
    [
        ([[0, 1]], None, "given together"),
        (None, [1], "given together"),
        ([0, 1], [1], r"shape \(n_pairs, 2\), got shape \(2,\)"),
        (X[PAIRS], SAME, "row numbers"),
        ([[0, 1], [2]], [1, 1], "ragged"),
        ([[0, 1], [2, 150]], [1, 1], r"pairs\[1, 1\] is 150"),
        ([[0, -1]], [1], r"pairs\[0, 1\] is -1"),
        ([[0.5, 1]], [1], r"pairs\[0, 0\] is 0.5"),
        ([[0, None]], [1], r"pairs\[0, 1\] is nan"),
        ([["a", "b"]], [1], "integer positions"),
        ([[0, 1]], [1, 1], "pair_y has 2 values for 1"),
        ([[0, 1]], ["same"], "pair_y must label"),
        ([[0, 1]], [np.nan], "pair_y must label"),
    ],
)
def test_bad_answers_are_named(pairs, same, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X, pairs=pairs, pair_y=same)


def test_bad_values_are_named():
    model = fit()
    for spoil, message in FAULTS.values():
        for method in (make().fit, model.predict, model.suggest_pairs):
            with pytest.raises(ValueError, match=message):
                method(spoil(X))
    for points, error, message in [
        (np.ones_like(X), ValueError, "identical"),
        (blobs(9, 10_001)[0], ValueError, "limit is 10,000 features"),
        (sparse.csr_array(X), TypeError, "TruncatedSVD"),
        (da.from_array(X), TypeError, "Dask"),
    ]:
        with pytest.raises(error, match=message):
            make().fit(points)


def test_suggestions_need_the_fitted_rows():
    with pytest.raises(NotFittedError):
        make().suggest_pairs(X)
    with pytest.raises(ValueError, match="the 150 rows that were given to fit"):
        fit().suggest_pairs(X[:100])
    with pytest.raises(ValueError, match="n_pairs must be an integer"):
        fit().suggest_pairs(X, -1)


def test_new_rows_may_be_sparse_or_lazy():
    model = fit()
    for points in (sparse.csr_array(X), da.from_array(X, 50)):
        assert np.array_equal(np.asarray(model.predict(points)), model.predict(X))


@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e8)])
def test_scale_and_offset_do_not_matter(factor, offset):
    points, expected = factor * X + offset, fit()
    model = fit(points)
    assert agreement(model, expected.labels_) == 1
    assert_same_up_to_scale(scores(model, points), scores(expected, X), 1e-3)


def test_columns_in_very_different_units():
    wine, labels = load_wine(return_X_y=True)
    assert agreement(make().fit(wine, **answers(labels, 50)), labels) > 0.9
    assert agreement(fit(X * [1e-8, 1e-8, 1, 1]), y) > 0.95


@pytest.mark.parametrize("given", [{}, GIVEN], ids=["alone", "answers"])
def test_redundant_and_dead_columns_do_no_harm(given):
    points = np.c_[X, np.full(150, 0.1), X[:, 0], 1e-8 * noise(0, 150)]
    model = make().fit(points, **given)
    assert agreement(model, y) > 0.95
    assert model.components_.shape == (7, 7)
    assert max(shaken(model, points, column) for column in (4, 5, 6)) < 1e-3


def test_nor_does_the_silenced_column_of_an_embedding():
    points, labels = embeddings()
    model = make(10, n_init=2).fit(points, **answers(labels, 200))
    assert shaken(model, points, -1) < 0.01


@pytest.mark.parametrize("kind", OVERWHELMING)
@pytest.mark.parametrize("n_answers", [0, 60])
def test_the_others_count_beside_an_overwhelming_column(kind, n_answers):
    points, labels = blobs(240, 8, spread=4)
    model = make().fit(
        np.c_[points, OVERWHELMING[kind](0)], **answers(labels, n_answers)
    )
    assert agreement(model, labels) > 0.9


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        (np.tile(X[:12], (5, 1)), np.tile(y[:12], 5)),
        blobs(30, 60, spread=8),
        blobs(60, 1, n_classes=2, spread=4),
        blobs(9, 3, spread=6),
        blobs(3, 3),
    ],
    ids=["duplicate rows", "wide", "one feature", "nine rows", "three rows"],
)
def test_awkward_shapes_fit(points, labels):
    model = make(labels.max() + 1).fit(points, **answers(labels, 10))
    assert agreement(model, labels) == 1
    assert np.isfinite(model.predict_proba(points)).all()


def test_identical_rows_are_kept_apart_if_an_answer_says_so():
    with pytest.warns(UserWarning, match="^1 dissimilar pair.* of identical points"):
        model = make().fit(np.r_[X, X[:1]], pairs=[[0, 150]], pair_y=[-1])
        few = make().fit(X[[0, 0, 1]], pairs=[[0, 1]], pair_y=[-1])
    assert model.labels_[0] != model.labels_[150]
    assert len(set(few.labels_)) == 3


def test_a_preprocessor_gives_the_same():
    expected, names = fit(), np.arange(150) + 7
    for source in (np.r_[X[:7], X], lambda found: X[found - 7]):
        assert_same(model := fit(names, preprocessor=source), expected)
        assert np.array_equal(model.suggest_pairs(names), expected.suggest_pairs(X))


def test_arguments_are_neither_modified_nor_kept():
    given = X.copy(), PAIRS.copy(), SAME.copy()
    model = make().fit(given[0], pairs=given[1], pair_y=given[2])
    assert all(map(np.array_equal, given, (X, PAIRS, SAME)))
    before = pickle.dumps(model)
    for array in given:
        array[:] = 0
    assert pickle.dumps(model) == before


def test_a_failed_fit_keeps_the_earlier_model():
    model = fit(warm_start=True)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="contradict"):
        model.fit(X[::-1], pairs=[[0, 1], [0, 1]], pair_y=[1, 0])
    with pytest.raises(ValueError, match="expecting 4 features"):
        model.fit(X[:, :2])
    assert pickle.dumps(model) == before


def test_a_pickle_names_no_private_class_and_goes_on():
    model = fit(warm_start=True)
    stored = pickle.dumps(model)
    assert b"metric_learn._" not in stored
    copy = pickle.loads(stored)
    assert np.array_equal(copy.suggest_pairs(X), model.suggest_pairs(X))
    assert clone(copy).get_params() == model.get_params()
    assert_same(copy.fit(X, **GIVEN), model.fit(X, **GIVEN))


def test_a_warm_start_keeps_the_numbers_of_the_clusters_and_takes_changes():
    model = fit(warm_start=True)
    before = model.labels_
    for seed in range(1, 4):
        model.set_params(random_state=seed).fit(np.r_[X, X[:9] + 0.1], **GIVEN)
        assert np.array_equal(model.labels_[:150], before)
    assert len(set(model.set_params(n_clusters=5).fit(X).labels_)) == 5
    assert not len(model.violated_)


def test_raising_on_floating_point_errors_changes_nothing():
    points = blobs(150, spread=30)[0]
    expected = fit(points)
    with np.errstate(all="raise"):
        assert_same(model := fit(points), expected)
        assert np.array_equal(model.predict(points), expected.labels_)
        assert np.array_equal(
            model.suggest_pairs(points), expected.suggest_pairs(points)
        )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "many") for name in ConstrainedClustering().get_params()),
        *((name, 0) for name in ("n_clusters", "n_init", "max_iter")),
        *(("noise", value) for value in (-0.1, 0.5, np.nan)),
    ],
)
def test_parameters_are_validated(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter"):
        make().set_params(**{name: value}).fit(X)


def test_the_solver_settings_take_effect(capsys):
    points = blobs(300, spread=1)[0]
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = make(max_iter=1, verbose=True).fit(points)
    assert (model.n_iter_, model.converged_) == (1, False)
    assert "ConstrainedClustering" in capsys.readouterr().err
    assert make(tol=0.5).fit(points).n_iter_ < make(tol=1e-4).fit(points).n_iter_


def test_every_argument_is_documented_in_order_and_annotated():
    cls = ConstrainedClustering
    for owner in (cls, cls.fit, cls.fit_predict, cls.predict, cls.suggest_pairs):
        names = [name for name in inspect.signature(owner).parameters if name != "self"]
        assert list(section(inspect.getdoc(owner), "Parameters")) == names
        hints = typing.get_type_hints(cls.__init__ if owner is cls else owner)
        assert list(hints) == [*names, "return"]


def test_questions_about_other_rows_get_a_warning():
    points, _ = blobs(90, spread=4)
    model = ConstrainedClustering(3, random_state=0).fit(points)
    assert model.suggest_pairs(points.astype(np.float16), 3).shape == (3, 2)
    for other in (points[::-1], 2 * points, points + 5):
        with pytest.warns(UserWarning, match="same order, after the same"):
            model.suggest_pairs(other)


@pytest.mark.parametrize("method", ["fit", "fit_predict"])
def test_pairs_in_the_place_of_y_are_refused(method):
    points, labels = blobs()
    fit = getattr(ConstrainedClustering(3, random_state=0), method)
    with pytest.raises(ValueError, match=r"looks like pairs.*pairs=pairs"):
        fit(points, [[0, 3], [1, 4]])
    assert fit(points, labels) is not None
