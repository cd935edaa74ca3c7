"""Dask arrays, on the local scheduler and on worker processes."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from learners import (
    arguments,
    assert_close,
    blobs,
    each,
    fit,
    fitted,
    indicators,
    make,
    may_not_converge,
    neighbor_accuracy,
    scores,
    takes,
)
from scipy import sparse
from test_large_data import X_test, noisy, y_test

from metric_learn import ITML, LMNN, NCA, RCA, Covariance

X, y = blobs(90)


def chunked(array, rows=45):
    return da.from_array(array, chunks=(rows,) + (3,) * (array.ndim - 1))


def runs_on_dask(cls):
    others = ("Covariance", "GMML", "InfoNCE", "KISSME", "MMC", "RCA", "SDML")
    return takes(cls, "solver") or cls.__name__.startswith(others)


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("something was computed")


@each(lambda cls: runs_on_dask(cls) and not takes(cls, "alpha"))
@may_not_converge
@pytest.mark.slow
def test_dask_gives_the_in_memory_result(cls):
    # Every step goes through the scheduler, and a few show that they are the same.
    options = {"max_iter": 4} if takes(cls, "max_iter") else {}
    expected = fit(cls, X, y, **options)
    formed = make(cls, **options).fit(*map(chunked, arguments(cls, X, y)))
    indexed = make(cls, preprocessor=chunked(X), **options).fit(*indicators(cls, y))
    for model in (formed, indexed):
        assert_close(scores(model, X), scores(expected, X))
        assert getattr(model, "threshold_", 0) == pytest.approx(
            getattr(expected, "threshold_", 0)
        )


@each(lambda cls: takes(cls, "alpha"))
def test_rows_sorted_by_class_do_not_spoil_the_blocks(cls):
    X, y = noisy(600)
    order = np.argsort(y)
    model = make(cls, batch_size=128).fit(da.from_array(X[order], (200, 6)), y[order])
    assert neighbor_accuracy(model, X_test, y_test) > 0.93


@each(lambda cls: not runs_on_dask(cls))
def test_the_other_learners_say_that_they_cannot(cls):
    data, *labels = arguments(cls, X, y)
    with (
        dask.config.set(scheduler=refuse_to_compute),
        pytest.raises(TypeError, match="cannot run on a Dask"),
    ):
        make(cls).fit(chunked(data), *labels)


@each()
def test_results_stay_lazy(cls):
    model, pairs = fitted(cls), np.stack([X[:-1], X[1:]], axis=1)
    for method, data in [
        ("pair_score", pairs),
        ("pair_distance", pairs),
        ("transform", X),
    ]:
        if hasattr(model, method):
            with dask.config.set(scheduler=refuse_to_compute):
                lazy = getattr(model, method)(chunked(data))
            assert isinstance(lazy, da.Array)
            assert_close(lazy.compute(), getattr(model, method)(data))


def test_chunks_of_unknown_or_zero_length():
    lazy = chunked(X)
    filtered = lazy[chunked(np.arange(90) >= 30)]
    assert_close(
        Covariance().fit(filtered).components_, Covariance().fit(X[30:]).components_
    )
    assert np.isnan(filtered.shape[0])


@pytest.mark.parametrize("n", [300, 31_000])
def test_neighbours_are_sought_as_in_memory(n):
    points, labels = blobs(n, 4)
    remote = NCA(batch_size=128).fit(chunked(points, 5000), labels)
    assert_close(
        scores(remote, points[:50]),
        scores(NCA(batch_size=128).fit(points, labels), points[:50]),
        1e-3,
    )


def test_bad_requests_are_named():
    for masked in (X, np.round(X).astype(int)):
        with pytest.raises(ValueError, match="masked"):
            Covariance().fit(da.ma.masked_greater(chunked(masked), 2))
    with pytest.raises(ValueError, match="y has masked"):
        NCA().fit(X, da.ma.masked_equal(chunked(y), 2))
    with pytest.raises(TypeError, match="sparse chunks"):
        Covariance().fit(chunked(X).map_blocks(sparse.csr_matrix))
    with pytest.raises(ValueError, match="NaN"):
        Covariance().fit(chunked(np.r_[X, X[:1] * np.nan]))
    with pytest.raises(ValueError, match="solver='sgd' cannot"):
        ITML(solver="sgd").fit(chunked(X[:88].reshape(44, 2, -1)), [1, -1] * 22)
    with pytest.raises(TypeError, match="cannot run on a Dask"):
        NCA().partial_fit(chunked(X), y)
    with pytest.raises(TypeError, match="cannot run on a Dask"):
        Covariance().fit(X).search(X, chunked(X))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.slow
def test_on_worker_processes_even_if_one_dies(monkeypatch):
    from metric_learn._solvers.lbfgs import Descent

    pairs, signs = arguments(ITML, X, y)
    expected, step, steps = ITML().fit(pairs, signs), Descent.step, []
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        assert_close(scores(RCA().fit(chunked(X), y), X), scores(RCA().fit(X, y), X))
        assert neighbor_accuracy(make(LMNN).fit(chunked(X, 45), y), X, y) > 0.8

        def step_or_kill(self):
            steps.append(None)
            if len(steps) == 3:
                holder = max(client.has_what().items(), key=lambda item: len(item[1]))[
                    0
                ]
                os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
            return step(self)

        monkeypatch.setattr(Descent, "step", step_or_kill)
        model = ITML().fit(chunked(pairs), chunked(signs))
    assert len(steps) > 3
    assert_close(model.components_, expected.components_)
