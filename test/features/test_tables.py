"""Raw tables: from a frame to predictions, similar cases and the reasons for them."""

import pickle
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skrub
from learners import assert_close, blobs, each, fit, fitted, index_tuples
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, TargetEncoder

from metric_learn import (
    ITML,
    LFDA,
    NCA,
    HDSL_Supervised,
    RFMClassifier,
    RFMRegressor,
    SchultzJoachims_Supervised,
)
from metric_learn.inspection import explain_distance
from metric_learn.neighbors import MetricNearestNeighbors
from metric_learn.plot import DistanceExplanationDisplay
from metric_learn.preprocessing import TupleTransformer, make_table_pipeline

X, y = blobs()
LIBRARIES = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])


def orders(library, n=200):
    """Return a raw table, and a target that needs its category, date and gaps."""
    rng = np.random.default_rng(0)
    region, day = rng.integers(3, size=n), rng.integers(700, size=n)
    amount, missing = rng.lognormal(size=n), rng.random(n) < 0.2
    columns = {
        "region": [["north", "south", None][i] for i in region],
        "placed": (np.datetime64("2020-01-01") + day).astype("datetime64[us]"),
        "amount": [None if gap else a for a, gap in zip(amount, missing, strict=True)],
        "noise": rng.integers(100, size=n),
    }
    return library(columns), 2.0 * (region == 1) + day / 300 + 2 * missing


@LIBRARIES
@pytest.mark.parametrize("wrap", [make_table_pipeline, skrub.tabular_pipeline])
def test_both_predictors_take_raw_frames(library, wrap):
    frame, target = orders(library)
    labels = np.where(target > 2, "high", "low")
    for model, given in [(RFMRegressor(), target), (RFMClassifier(), labels)]:
        pipeline = wrap(model).fit(frame[:150], given[:150])
        assert pipeline.score(frame[150:], given[150:]) > 0.89


def test_the_library_and_the_types_of_a_frame_change_nothing():
    frame, target = orders(pd.DataFrame)
    frames = [
        frame,
        orders(pl.DataFrame)[0],
        frame.astype({"region": "category", "amount": "Float64", "noise": "Int64"}),
    ]
    first, *others = (
        make_table_pipeline(RFMRegressor()).fit(f, target).predict(f) for f in frames
    )
    for found in others:
        assert_close(found, first, 1e-4)


def test_the_pipeline_can_be_searched():
    frame, target = orders(pd.DataFrame)
    grid = {"rfmregressor__n_components": [1, None]}
    search = GridSearchCV(make_table_pipeline(RFMRegressor()), grid, cv=2)
    index = MetricNearestNeighbors(search).fit(frame, target)
    assert index.estimator_.best_score_ > 0.9
    assert index.kneighbors(frame[:3], 1, False).ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize("column", ["region", "amount", "placed"])
def test_the_errors_for_a_raw_table_show_the_way(column):
    frame, target = orders(pd.DataFrame)
    with pytest.raises(ValueError, match=rf"{column}.*make_table_pipeline\(learner\)"):
        NCA().fit(frame[[column]], target > 2)


def test_what_the_pipeline_cannot_take_is_named(monkeypatch):
    with pytest.raises(TypeError, match="_Supervised version"):
        make_table_pipeline(ITML())
    with pytest.raises(ValueError, match="learner must be an estimator"):
        make_table_pipeline(NCA)
    monkeypatch.setitem(sys.modules, "skrub", None)
    with pytest.raises(ImportError, match=r"metric-learn\[tables\]"):
        make_table_pipeline(NCA())


@each()
def test_neighbours_and_explanations_agree_with_the_learners_scores(cls):
    model, queries = fitted(cls), blobs(7, seed=1)[0]
    index = MetricNearestNeighbors(FrozenEstimator(model), 4).fit(X)
    own = model.pairwise_score(X)
    np.fill_diagonal(own, -np.inf)
    for given, table in [(queries, model.pairwise_score(queries, X)), (None, own)]:
        distances, rows = index.kneighbors(given)
        assert_close(distances, np.sort(-table)[:, :4])
        assert_close(distances, -np.take_along_axis(table, rows, axis=1))
    found = explain_distance(index, queries, X[:7])
    for j in range(4):
        agreed = X[:7].copy()
        agreed[:, j] = queries[:, j]
        after, before = (
            model.pair_score(np.stack([queries, B], axis=1)) for B in (agreed, X[:7])
        )
        assert found[:, j] == pytest.approx(after - before, abs=1e-9)


@pytest.mark.parametrize("cls", [HDSL_Supervised, SchultzJoachims_Supervised])
def test_sparse_rows_are_searched_and_explained(cls):
    dense = X * (np.abs(X) > 0.5)
    model, rows = FrozenEstimator(fit(cls, dense, y)), sparse.csr_matrix(dense)
    found, expected = (MetricNearestNeighbors(model).fit(Z) for Z in (rows, dense))
    assert_close(found.kneighbors(rows[:5])[0], expected.kneighbors(dense[:5])[0])
    assert_close(found.kneighbors()[0], expected.kneighbors()[0])
    assert_close(
        explain_distance(model, rows[:1], rows),
        explain_distance(model, dense[:1], dense),
    )


def test_the_rows_are_embedded_once_and_copied():
    seen, rows = [], X.copy()

    def watch(X):
        seen.append(len(X))
        return X

    index = MetricNearestNeighbors(FunctionTransformer(watch)).fit(rows)
    rows[:] = 0
    expected = NearestNeighbors().fit(X)
    assert_close(index.kneighbors(X[:2])[0], expected.kneighbors(X[:2])[0])
    assert np.array_equal(index.kneighbors()[1], expected.kneighbors()[1])
    assert seen == [60, 2]


def test_an_index_is_stored_without_private_classes():
    index = MetricNearestNeighbors(LFDA()).fit(X, y)
    stored = pickle.dumps(index)
    assert b"metric_learn._" not in stored
    assert np.array_equal(pickle.loads(stored).kneighbors(X), index.kneighbors(X))
    with pytest.raises(ValueError, match="NaN"):
        index.fit(X * np.nan, y)
    assert index.kneighbors(X[:1], 60)[1].shape == (1, 60)
    with pytest.raises(ValueError, match="n_neighbors=60 exceeds the 59"):
        index.kneighbors(n_neighbors=60)


@LIBRARIES
def test_from_a_raw_row_to_similar_cases_and_their_columns(library):
    frame, target = orders(library)
    index = MetricNearestNeighbors(make_table_pipeline(RFMRegressor()))
    rows = index.fit(frame[:150], target[:150]).kneighbors(frame[160:161])[1][0]
    assert np.abs(target[rows] - target[160]).max() < 0.5
    why = explain_distance(index, frame[160:161], frame[:40])
    assert type(why) is library
    assert list(why.columns) == list(index.feature_names_in_) == list(frame.columns)
    sizes = dict(zip(why.columns, np.abs(why.to_numpy()).mean(axis=0), strict=True))
    assert 10 * sizes["noise"] < min(sizes["region"], sizes["placed"])
    region = orders(pl.DataFrame)[0]["region"].to_list()
    agree = np.array([value == region[160] for value in region[:40]])
    assert np.array_equal(why["region"].to_numpy() == 0, agree)


def test_the_only_column_that_differs_explains_the_whole_distance():
    frame = pd.DataFrame(X, columns=[3, 2, 7, 0], index=np.arange(60)[::-1] // 2)
    model = make_pipeline(FunctionTransformer(np.asarray), PolynomialFeatures(), LFDA())
    others = frame[:5].set_axis(list("vwxyz")).copy()
    others[7] = np.arange(5)
    before = frame.copy(), others.copy()
    why = explain_distance(model.fit(frame, y), frame[:5], others)
    gaps = model.transform(frame[:5]) - model.transform(others)
    assert_close(why, np.outer(np.linalg.norm(gaps, axis=1), [0, 0, 1, 0]))
    assert list(why.index) == list("vwxyz")
    assert explain_distance(model, frame, others[:1]).index.equals(frame.index)
    assert frame.equals(before[0])
    assert others.equals(before[1])


def test_rows_that_make_no_pairs_are_named():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = LFDA().fit(frame, y)
    for A, B, error, message in [
        (frame.iloc[0], frame, ValueError, r"iloc\[\[i\]\]"),
        (frame[:2], frame[:3], ValueError, "same shape"),
        (frame[:0], frame[:1], ValueError, "same shape"),
        (frame, frame[list("dcba")], ValueError, "same order"),
        (frame, X, TypeError, "both be arrays"),
        (frame, pl.DataFrame(X, schema=list("abcd")), TypeError, "one library"),
    ]:
        with pytest.raises(error, match=message):
            explain_distance(model, A, B)


def test_the_display_draws_the_largest_columns_first():
    frame = pd.DataFrame(X * [1, 9, 3, 0], columns=list("abcd"), index=range(100, 160))
    model = FunctionTransformer().fit(frame)
    draw = DistanceExplanationDisplay.from_estimator
    few = draw(model, frame[:1], frame[1:6], max_columns=2, color="red")
    assert [label.get_text() for label in few.ax_.get_yticklabels()] == ["b", "c"]
    assert few.ax_.get_legend_handles_labels()[1][0] == "row 101"
    widths = [bar.get_width() for bar in few.ax_.patches]
    assert_close(widths, few.explanation[["b", "c"]].to_numpy().ravel())
    values = frame.to_numpy()
    plain = FunctionTransformer().fit(values)
    many = draw(plain, values[:1], values, feature_names=list("wxyz"))
    assert [label.get_text() for label in many.ax_.get_yticklabels()] == list("xywz")
    widths = [bar.get_width() for bar in many.ax_.patches]
    assert_close(widths, many.explanation.mean(axis=0)[[1, 2, 0, 3]])
    plt.close("all")


def encoded(frame, new=None):
    encoder = make_table_pipeline("passthrough")
    found = encoder.fit_transform(frame)
    return np.asarray(found if new is None else encoder.transform(new))


@LIBRARIES
@pytest.mark.parametrize(
    ("column", "value"), [("amount", "1,234.50"), ("placed", "soon")]
)
def test_a_value_that_cannot_be_read_is_named(library, column, value):
    frame = pd.DataFrame(orders(dict)[0]).fillna({"amount": 1.0}).drop(columns="region")
    frame["placed"] = frame["placed"].dt.strftime("%Y-%m-%d")
    past = library(frame.to_dict("list"))
    with pytest.warns(UserWarning, match=f"Column '{column}'.*'{value}'"):
        encoded(past, library(frame.assign(**{column: value}).to_dict("list")))
    blank = library(frame.assign(amount="N/A").to_dict("list"))
    assert np.ptp(encoded(past, blank), axis=0).min() == 0


def test_arrow_dates_and_columns_of_nulls_are_read():
    frame = orders(pd.DataFrame)[0]
    arrow = frame.astype({"placed": "timestamp[us][pyarrow]"})
    for same in (arrow, arrow.astype({"placed": "date32[pyarrow]"})):
        assert_close(encoded(same), encoded(frame))
    polars = orders(pl.DataFrame)[0]
    assert_close(encoded(polars.with_columns(empty=None)), encoded(polars))
    blank = polars.with_columns(region=None, placed=None, amount=None)
    assert np.isfinite(encoded(polars, blank)).all()


@LIBRARIES
@pytest.mark.parametrize("dtype", ["int64", "float64", "datetime64[s]"])
def test_unix_seconds_keep_their_last_digits(library, dtype):
    seconds = (1_700_000_000 + np.arange(50)).astype(dtype)
    frame = library({"at": seconds.astype("M8[us]") if "date" in dtype else seconds})
    assert len(np.unique(encoded(frame), axis=0)) == 50
    assert_close(encoded(frame, frame[:9]), encoded(frame)[:9])


def test_the_remedy_for_pairs_of_raw_rows_works():
    table, target = orders(pd.DataFrame)
    pairs, (signs,) = index_tuples(target > 2, 2)
    remedies = set()
    for call in (
        lambda: make_table_pipeline(ITML()),
        lambda: ITML(preprocessor=table).fit(pairs, signs),
        lambda: ITML().fit(table.to_numpy()[pairs], signs),
    ):
        with pytest.raises((TypeError, ValueError)) as caught:
            call()
        remedies.add(str(caught.value).rpartition(" use ")[2].rstrip("."))
    (remedy,) = remedies
    names = {"table": table, "learner": ITML(), "make_pipeline": make_pipeline}
    model = eval(remedy, globals(), names)
    model.set_output(transform="pandas")
    assert model.fit(pairs, signs).score(pairs, signs) > 0.8
    assert len(model.transform(table)) == len(table)


def test_a_tuple_transformer_lets_a_target_encoder_guard_against_its_leak():
    ids, target = np.arange(100)[:, None], np.arange(100) % 2
    found = TupleTransformer(TargetEncoder()).fit_transform(ids, target)
    assert np.ptp(found) < 0.1
