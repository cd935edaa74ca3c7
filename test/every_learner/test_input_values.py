"""Untidy values, for every learner: the right model, or an error that says why not."""

import subprocess
import sys
from pathlib import Path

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
    falls_back_on_the_cosine,
    fit,
    fitted,
    has_distance,
    indicators,
    learned,
    make,
    neighbor_accuracy,
    offers,
    one_of_each_kind,
    scores,
    size_of,
    takes,
    takes_sparse,
    telling_blobs,
)
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import metric_learn
from metric_learn.metrics import retrieval_scores

X, y = blobs()
PIXELS = np.round(20 * (X - X.min())).astype(np.uint8)
NAMES = list("abcd")


def read_only(array):
    array = array.astype(float)
    array.flags.writeable = False
    return array


def fit_points(cls, points):
    """Fit on any container of points: tuple learners get it as their preprocessor."""
    if size_of(cls):
        return make(cls, preprocessor=points).fit(*indicators(cls, y))
    return make(cls).fit(points, y)


CONTAINERS = {
    "uint8": lambda a: a,
    "int": lambda a: a.astype(int),
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "object": lambda a: a.astype(object),
    "list": lambda a: a.tolist(),
    "fortran": lambda a: np.asfortranarray(a, float),
    "read-only": read_only,
}


@each()
def test_types_give_the_same_as_float64(cls):
    points, _ = telling_blobs(cls)
    pixels = np.round(255 * (points - points.min()) / np.ptp(points)).astype(np.uint8)
    floats = pixels.astype(float)
    expected = learned(fit(cls, floats, y))
    pairs = np.stack([pixels[:-1], pixels[1:]], axis=1)
    data, *labels = arguments(cls, pixels, y)
    for name, convert in CONTAINERS.items():
        refit = name in ("uint8", "float32") or cls in one_of_each_kind()
        model = make(cls).fit(convert(data), *labels) if refit else expected
        assert_close(model.pair_score(convert(pairs)), scores(expected, floats), 1e-12)
        assert_close(
            model.pairwise_score(convert(pixels)),
            expected.pairwise_score(floats),
            1e-12,
        )
        assert model.get_metric()(*convert(pixels[:2])) == pytest.approx(
            expected.get_metric()(*floats[:2])
        )
        if hasattr(model, "transform"):
            assert_close(model.transform(convert(pixels)), expected.transform(floats))


@each_kind()
def test_bools_count_as_zero_and_one(cls):
    bits = (
        np.c_[X > 0, np.unpackbits(np.arange(60, dtype=np.uint8)[:, None], axis=1)] > 0
    )
    model = fit(cls, bits, y)
    assert_close(
        scores(model, bits), scores(fit(cls, bits.astype(float), y), bits), 1e-12
    )
    assert model.get_metric()(bits[0], bits[1]) == pytest.approx(
        model.score_pairs(bits[None, :2])[0]
    )


@each_kind()
@pytest.mark.parametrize("library", ["nullable pandas", "polars"])
def test_frames_give_the_same_and_their_names_are_checked(cls, library):
    if library == "polars":
        frame = pl.DataFrame(PIXELS, schema=NAMES)
    else:
        frame = pd.DataFrame(PIXELS, columns=NAMES).astype(
            {"a": "UInt8", "b": "Float64"}
        )
    model = fit_points(cls, frame)
    assert list(model.feature_names_in_) == NAMES
    assert_close(scores(model, PIXELS), scores(fit(cls, PIXELS, y), PIXELS), 1e-12)
    with pytest.raises(ValueError, match="same order"):
        model.pairwise_score(frame[NAMES[::-1]])
    with pytest.raises(ValueError, match="unseen at fit time"):
        model.pairwise_score(pd.DataFrame(PIXELS, columns=list("abce")))
    with pytest.warns(UserWarning, match="valid feature names"):
        model.pairwise_score(PIXELS)
    if hasattr(model, "transform"):
        plain = model.transform(frame)
        output = model.set_output(transform=library.split()[-1]).transform(frame)
        assert type(output) is type(frame)
        assert list(output.columns) == list(model.get_feature_names_out())
        assert_close(output, plain)
        assert isinstance(model.pairwise_score(frame), np.ndarray)


@each(lambda cls: offers(cls, "transform"))
def test_transform_takes_sparse_input_and_keeps_float32(cls):
    model = fitted(cls)
    embedded = model.transform(sparse.coo_matrix(X))
    assert_close(
        embedded.toarray() if sparse.issparse(embedded) else embedded,
        model.transform(X),
    )
    assert model.transform(X.astype(np.float32)).dtype == np.float32


def has_unit(cls):
    # LSML's residual, SCML's beta and OASIS's start are in the unit of the data.
    return cls.__name__.startswith(("LSML", "SCML", "OASIS"))


def assert_same_up_to_scale(actual, expected, rtol):
    assert_close(actual / np.abs(actual).max(), expected / np.abs(expected).max(), rtol)


@each(lambda cls: not has_unit(cls))
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_scale_does_not_matter(cls, factor):
    moved = scores(fit(cls, factor * X, y), factor * X)
    assert_same_up_to_scale(moved, scores(fit(cls, X, y), X), 1e-2)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_scml_learns_at_any_scale(factor):
    model, plain = (fit(metric_learn.SCML_Supervised, f * X, y) for f in (factor, 1))
    assert np.corrcoef(scores(model, factor * X), scores(plain, X))[0, 1] > 0.99


@each(lambda cls: has_distance(cls) and not falls_back_on_the_cosine(cls))
def test_offset_does_not_matter(cls):
    model = fit(cls, X + 1e8, y)
    assert_close(scores(model, X + 1e8), scores(fit(cls, X, y), X), 2e-2)
    assert_close(np.diag(model.pairwise_score(X + 1e8), 1), scores(model, X + 1e8))


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("NCA", 0.92),
        ("LMNN", 0.92),
        ("MLKR", 0.92),
        ("LFDA", 0.92),
        ("RCA_Supervised", 0.92),
        ("ITML_Supervised", 0.85),
    ],
)
def test_columns_in_very_different_units(name, least):
    pipeline = make_pipeline(make(getattr(metric_learn, name)), KNeighborsClassifier(3))
    assert cross_val_score(pipeline, *load_wine(return_X_y=True)).mean() >= least


@each(has_distance)
def test_redundant_columns_do_no_harm(cls):
    padded = np.c_[X, np.full(60, 0.1), X[:, 0], X[:, 1] - X[:, 2]]
    model = fit(cls, padded, y)
    assert (
        neighbor_accuracy(model, padded, y)
        >= neighbor_accuracy(fit(cls, X, y), X, y) - 0.12
    )
    typical = np.abs(scores(model, padded)).mean()
    for unseen in (np.eye(7)[4], np.eye(7)[0] - np.eye(7)[5]):
        assert -model.pair_score([[padded[0], padded[0] + unseen]])[0] < 10 * typical


@each()
@pytest.mark.parametrize(
    ("points", "labels"),
    [
        (np.tile(X[:12], (5, 1)), np.tile(y[:12], 5)),
        blobs(30, 60, spread=6),
        blobs(60, 1, n_classes=2),
        blobs(9, 3, spread=6),
    ],
    ids=["duplicate rows", "wide", "one feature", "nine rows"],
)
def test_awkward_shapes_fit(cls, points, labels):
    model = fit(cls, points, labels)
    table = model.pairwise_score(points)
    assert np.isfinite(table).all()
    if cls is not metric_learn.Covariance:
        same = labels[:, None] == labels
        assert table[same & ~np.eye(len(same), dtype=bool)].mean() > table[~same].mean()


def with_value(data, value):
    data = data.astype(np.result_type(data, np.asarray(value)))
    data[(3, 1) + (2,) * (data.ndim - 2)] = value
    return data


FAULTS = {
    "NaN": (lambda a: with_value(a, np.nan), "NaN"),
    "None": (lambda a: with_value(a, None), "NaN"),
    "infinity": (lambda a: with_value(a, -np.inf), "infinity"),
    "overflow": (lambda a: with_value(a, 1e200), "as large as 1e\\+200"),
    "complex": (lambda a: with_value(a, 1j), "Complex data"),
    "text": (lambda a: a.astype(str), "must hold numbers"),
    "masked": (lambda a: np.ma.masked_greater(a, 2), "masked"),
    "masked rows": (lambda a: list(np.ma.masked_greater(a, 2)), "masked"),
    "no rows": (lambda a: a[:0], "0 samples"),
    "no columns": (lambda a: a[..., :0], "0 feature"),
    "ragged": (lambda a: [*a[:-1].tolist(), a[-1, :1].tolist()], "ragged"),
    "ragged objects": (lambda a: np.array([*a[:-1], a[-1, :1]], object), "ragged"),
    "too many axes": (lambda a: a[..., None], "must have shape"),
}


@each_kind()
def test_bad_values_are_named(cls):
    data, *labels = arguments(cls, X, y)
    model = fit(cls, X, y)
    for spoil, message in FAULTS.values():
        with pytest.raises(ValueError, match=message) as caught:
            make(cls).fit(spoil(data), *labels)
        assert len(str(caught.value)) < 400
        with pytest.raises(ValueError, match=message):
            model.pair_score(spoil(np.stack([X, X], axis=1)))
    for u, message in [
        (X[0] * np.nan, "finite"),
        (X[0] * 1j, "real"),
        (X[0, :1], r"shape \(4,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.get_metric()(u, X[1])


@each_kind()
def test_a_bad_column_is_named(cls):
    columns = dict(zip(NAMES, X.T, strict=True))
    dates = np.arange(60).astype("datetime64[D]")
    frames = [
        *(
            pd.DataFrame(columns | {"c": c})
            for c in (np.nan, np.inf, "red", dates, X[:, 0] * 1j)
        ),
        pd.DataFrame(columns | {"c": pd.array([1, None] * 30, "Int64")}),
        pd.DataFrame(columns | {"c": pd.array([True, None] * 30, "boolean")}),
        *(
            pl.DataFrame(columns | {"c": c})
            for c in ([1, None] * 30, ["red"] * 60, dates)
        ),
    ]
    for frame in frames:
        with pytest.raises(ValueError, match="column 'c'"):
            fit_points(cls, frame)


@each()
@pytest.mark.filterwarnings("ignore:.* of identical points were left out")
def test_identical_points_are_an_error(cls):
    with pytest.raises(ValueError, match="identical"):
        fit(cls, np.ones_like(X), y)


@each(lambda cls: not takes_sparse(cls))
def test_sparse_input_is_refused_with_a_remedy(cls):
    with pytest.raises(TypeError, match=r"TruncatedSVD.*HDSL.*OASIS.*SchultzJoachims"):
        fit_points(cls, sparse.csr_matrix(X))


@each(takes_sparse)
def test_sparse_input_gives_the_same_as_dense(cls):
    dense = np.where(np.abs(X) > 0.5, X, 0)
    model, expected = fit_points(cls, sparse.csc_matrix(dense)), fit_points(cls, dense)
    assert_close(
        model.pairwise_score(sparse.csr_array(dense)),
        expected.pairwise_score(dense),
        1e-3,
    )


def has_no_width_limit(cls):
    return cls.__name__.startswith(("HDSL", "SchultzJoachims"))


@each(lambda cls: not has_no_width_limit(cls))
def test_too_many_features_are_refused(cls):
    with pytest.raises(ValueError, match=r"limit is 10,000 features.*PCA"):
        fit(cls, *blobs(9, 10_001))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is enforced on Linux")
@pytest.mark.slow
def test_the_refusal_comes_before_the_allocation():
    script = """
import resource, numpy as np, pytest
from learners import *
from every_learner.test_input_values import has_no_width_limit
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for cls in LEARNERS:
    if not has_no_width_limit(cls):
        with pytest.raises(ValueError, match="limit is 10,000"):
            fit(cls, *blobs(9, 50_000))
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@each(lambda cls: has_no_width_limit(cls) or takes(cls, "alpha"))
@pytest.mark.slow
def test_wide_data_fits_where_no_square_matrix_is_needed(cls):
    points, labels = blobs(12, 10_001, n_classes=2, spread=60)
    options = {"n_components": 2} if takes(cls, "alpha") else {}
    assert neighbor_accuracy(fit(cls, points, labels, **options), points, labels) > 0.9


@each_kind()
@pytest.mark.parametrize("names", [["a", 1, "c", 3], [0, 1, 2, 3], list("aabc")])
def test_columns_of_any_names_are_checked(cls, names):
    frame = pd.DataFrame(X, columns=names)
    model = fit_points(cls, frame)
    assert_close(np.diag(model.pairwise_score(frame), 1), scores(fit(cls, X, y), X))
    with pytest.raises(ValueError, match="same order"):
        model.pairwise_score(frame.iloc[:, ::-1])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_two_frames_in_one_call_must_agree(library):
    frame = library(dict(zip(NAMES, X.T, strict=True)))
    other, model = frame[NAMES[::-1]], metric_learn.Covariance().fit(X)
    answers = iter([frame[:16], other[16:]])
    for call in (
        lambda: retrieval_scores(None, frame, y, gallery=other, gallery_y=y),
        lambda: model.pairwise_distance(frame, other),
        lambda: model.search(frame, other),
        lambda: metric_learn.Covariance(lambda _: next(answers)).fit(range(60)),
    ):
        with pytest.raises(ValueError, match="same order"):
            call()


def test_a_lazy_frame_is_named():
    with pytest.raises(TypeError, match=r"lazy DataFrame\. Collect"):
        metric_learn.Covariance().fit(pl.DataFrame(X).lazy())


def test_other_requests_past_a_limit_are_refused():
    wide, many = blobs(12, 60_000, n_classes=2, spread=60), blobs(100_000, 1, 2)
    narrow = metric_learn.NCA(n_components=2).fit(*wide)
    for call, message in [
        (narrow.get_mahalanobis_matrix, "10,000 features.*components_"),
        (lambda: narrow.partial_fit(*wide), "solver='lbfgs'"),
        (lambda: metric_learn.Constraints(many[1]).iter_pairs(10**9), "batch_size"),
        (
            lambda: metric_learn.Constraints(many[1]).positive_negative_pairs(10**9),
            "n_constraints",
        ),
        (
            lambda: metric_learn.KISSME_Supervised(n_constraints=10**9).fit(*many),
            "n_constraints",
        ),
        (
            lambda: metric_learn.OASIS_Supervised(n_triplets=10**9).fit(X, y),
            "n_triplets",
        ),
        (
            lambda: metric_learn.SCML_Supervised(k_impostor=10**4).fit(*many),
            "k_impostor",
        ),
        (lambda: metric_learn.SCML_Supervised(n_basis=10**9).fit(X, y), "n_basis"),
    ]:
        with pytest.raises(ValueError, match=message) as caught:
            call()
        assert "limit is" in str(caught.value)


@pytest.mark.parametrize("kind", [list, np.array])
def test_a_column_of_vectors_is_their_matrix(kind):
    points, labels = blobs()
    column = pd.Series([kind(row) for row in points], index=np.arange(60)[::-1])
    expected = metric_learn.LFDA().fit_transform(points, labels)
    assert_close(metric_learn.LFDA().fit_transform(column, labels), expected)
    column[0] = column[0][:-1]
    with pytest.raises(ValueError, match="ragged"):
        metric_learn.LFDA().fit(column, labels)


def test_two_wide_frames_are_told_where_their_columns_differ():
    frame = pd.DataFrame(blobs(d=20)[0]).add_prefix("x")
    with pytest.raises(ValueError, match=r"column 20 on have \[\] and \['target'\]"):
        retrieval_scores(None, frame, gallery=frame.assign(target=1), relevant=[[0, 0]])
