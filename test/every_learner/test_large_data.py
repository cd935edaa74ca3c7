"""Stochastic solvers, streams, and data that is read block by block."""

import pickle
import tracemalloc

import numpy as np
import pytest
from learners import (
    arguments,
    assert_close,
    blobs,
    each,
    fit,
    index_tuples,
    indicators,
    make,
    neighbor_accuracy,
    offers,
    scores,
    size_of,
    takes,
)
from sklearn.base import clone

from metric_learn import (
    ITML,
    LMNN,
    LSML,
    NCA,
    RCA,
    Covariance,
    HDSL_Supervised,
    ITML_Supervised,
    SCML_Supervised,
)
from metric_learn._data.classes import Classes
from metric_learn._data.rows import Rows
from metric_learn._util.training import Batching


def noisy(n, seed=0, d=6):
    """Return classes that the Euclidean distance confuses, for the noise is loud."""
    X, y = blobs(n, d, seed=seed, spread=3)
    X[:, 2:] *= 6
    return X, y


X_test, y_test = noisy(300, seed=99)


def has_solvers(cls):
    return takes(cls, "solver")


def sums_statistics(cls):
    return offers(cls, "partial_fit") and not any(
        takes(cls, n) for n in ("batch_size", "shuffle", "unlabeled")
    )


def peak_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@each(has_solvers)
@pytest.mark.slow
def test_sgd_does_about_as_well_as_lbfgs(cls):
    X, y = noisy(2400)
    if size_of(cls):
        index, labels = index_tuples(y, size_of(cls), 3000)
    given = (X[index], *labels) if size_of(cls) else (X, y)
    full, stochastic = (
        make(cls, solver=s, batch_size=128).fit(*given) for s in ("lbfgs", "sgd")
    )
    assert stochastic.converged_
    assert (
        neighbor_accuracy(stochastic, X_test, y_test)
        >= neighbor_accuracy(full, X_test, y_test) - 0.03
    )


@pytest.mark.parametrize(
    ("shape", "limit"), [((), 30_000), ((2,), 500_000)], ids=["points", "tuples"]
)
def test_auto_reads_batches_above_the_documented_sizes(shape, limit):
    for n in (limit, limit + 1):
        rows = Rows(X_test, np.zeros((n, *shape), int))
        assert Batching("auto").applies_to(rows) == (n > limit)


def test_above_those_sizes_auto_is_sgd():
    X, y = noisy(30_001)
    for cls, options in [
        (NCA, {"alpha": 0, "batch_size": 64}),
        (ITML_Supervised, {"n_constraints": 250_001}),
    ]:
        auto, sgd = (fit(cls, X, y, solver=s, **options) for s in ("auto", "sgd"))
        assert np.array_equal(auto.components_, sgd.components_)


def test_batches_keep_classmates_together_among_thousands_of_classes():
    rng, y = np.random.default_rng(0), np.arange(15_000) % 5000
    classes = Classes(y, rng)
    for rows in (classes.draw_batch(256, rng), classes.mixed_order(rng)[:255]):
        assert 240 <= len(set(rows)) == len(rows) <= 260
        assert set(np.unique(y[rows], return_counts=True)[1]) == {3}


@pytest.mark.parametrize("cls", [NCA, LMNN])
def test_sgd_learns_from_thousands_of_classes(cls):
    rng, y = np.random.default_rng(0), np.arange(6000) % 2000
    X = np.c_[
        rng.normal(size=(2000, 3))[y] + 0.01 * rng.normal(size=(6000, 3)),
        rng.normal(size=(6000, 3)),
    ]
    model = make(cls, solver="sgd", batch_size=256).fit(X, y)
    assert model.feature_importances_[:3].sum() > 0.97


def test_hard_bounds_refuse_batches():
    with pytest.raises(ValueError, match="gamma=inf"):
        fit(ITML, *noisy(60), gamma=np.inf, solver="sgd")


@each(sums_statistics)
def test_partial_fit_equals_fit_on_everything(cls):
    X, y = blobs(120)
    given = arguments(cls, X, np.arange(120) // 4 if cls is RCA else y)
    model = make(cls).fit(*(argument[:40] for argument in given))
    for part in (slice(40, 60), slice(60, None)):
        model.partial_fit(*(argument[part] for argument in given))
    expected = make(cls).fit(*given)
    assert_close(scores(model, X), scores(expected, X))
    assert_close(model.feature_importances_, expected.feature_importances_)


@each(lambda cls: offers(cls, "partial_fit") and cls is not Covariance)
def test_a_stream_learns_and_resumes_from_a_pickle(cls):
    batches = [arguments(cls, *noisy(90, seed)) for seed in range(16)]
    model = make(cls, **{"random_state": None} if takes(cls, "batch_size") else {})
    for batch in batches[:8]:
        model.partial_fit(*batch)
    resumed = pickle.loads(pickle.dumps(model))
    for batch in batches[8:]:
        model.partial_fit(*batch)
        resumed.partial_fit(*batch)
    assert np.array_equal(scores(resumed, X_test), scores(model, X_test))
    if hasattr(model, "feature_importances_"):
        euclidean = X_test.var(axis=0) / X_test.var(axis=0).sum()
        assert model.feature_importances_[:2].sum() > 1.15 * euclidean[:2].sum()
    with pytest.raises(ValueError, match="expecting 6 features"):
        model.partial_fit(*arguments(cls, *blobs()))


@each(has_solvers)
def test_partial_fit_goes_on_from_fit(cls):
    model = fit(cls, *noisy(900))
    before = scores(model, X_test)
    after = scores(model.partial_fit(*arguments(cls, *noisy(300, seed=1))), X_test)
    assert 0.9 < np.corrcoef(before, after)[0, 1] < 1


def test_a_stream_is_not_confined_to_the_span_of_its_first_batch():
    X, y = noisy(90)
    X[:, :2] = 0
    model = make(NCA).partial_fit(X, y)
    for seed in range(20):
        model.partial_fit(*noisy(90, seed))
    assert neighbor_accuracy(model, X_test, y_test) > 0.9


@pytest.fixture(scope="module")
def memmap(tmp_path_factory):
    X, y = noisy(300_000, d=60)
    path = tmp_path_factory.mktemp("data") / "X.npy"
    np.save(path, X.astype(np.float32))
    return np.load(path, mmap_mode="r"), y


@pytest.mark.parametrize(
    "model",
    [
        Covariance(),
        RCA(),
        make(ITML_Supervised),
        make(NCA, batch_size=128),
        make(LMNN, batch_size=128),
        make(SCML_Supervised, k_genuine=1, k_impostor=2, n_basis=20),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("as_preprocessor", [False, True])
@pytest.mark.slow
def test_a_memmap_is_never_copied_whole(memmap, model, as_preprocessor):
    X, y = memmap
    model = clone(model).set_params(preprocessor=X if as_preprocessor else None)
    given = np.arange(len(X)) if as_preprocessor else X
    assert peak_memory(lambda: clone(model).fit(given, y)) < X.nbytes


@pytest.mark.parametrize("cls", [ITML, LSML])
@pytest.mark.slow
def test_index_tuples_are_never_formed(memmap, cls):
    X, y = memmap
    index, labels = index_tuples(y, size_of(cls), 20_000)
    index, labels = np.tile(index, (15, 1)), [np.tile(signs, 15) for signs in labels]
    model = make(cls, preprocessor=X, solver="sgd", batch_size=256)
    assert peak_memory(lambda: model.fit(index, *labels)) < X.nbytes


def test_hdsl_holds_no_row_for_each_triplet():
    X, y = blobs(60, 10_001)
    assert (
        peak_memory(lambda: HDSL_Supervised(random_state=0).fit(X, y)) < 20 * X.nbytes
    )


def test_differences_beyond_the_cache_are_read_again(monkeypatch):
    expected = fit(ITML, *noisy(60)).components_
    monkeypatch.setattr("metric_learn._data.blocks.CACHE_BYTES", 0)
    assert np.array_equal(fit(ITML, *noisy(60)).components_, expected)


@each(has_solvers)
@pytest.mark.slow
def test_sgd_asks_a_callable_for_one_batch_at_a_time(cls):
    (X, y), sizes = noisy(600), []

    def read(index):
        sizes.append(len(index))
        return X[index]

    options = {"solver": "sgd", "batch_size": 32}
    model = make(cls, preprocessor=read, **options).fit(*indicators(cls, y))
    assert max(sizes) <= 32
    assert_close(scores(model, X), scores(fit(cls, X, y, **options), X))
