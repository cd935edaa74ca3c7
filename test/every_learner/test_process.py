"""The process is the user's: its thread limits and NumPy's error mode."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from learners import arguments, blobs, each, make
from threadpoolctl import threadpool_info, threadpool_limits

from metric_learn import Covariance
from metric_learn._numerics import threads
from metric_learn.metrics import retrieval_scores

pytestmark = pytest.mark.usefixtures("two_threads")
X, y = blobs()


def blas_limits():
    return [i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"]


def in_a_thread(func):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(func).result()


def can_set_a_limit():
    for limit in (1, 3):
        with threadpool_limits(limit, "blas"):
            if max(blas_limits()) != limit:
                return False
    return True


def overlap(watch):
    """Run two fits in threads, the first to begin being the first to end."""
    begun, ended, seen = threading.Semaphore(0), threading.Semaphore(0), []

    def fit(wait):
        def read(index):
            if index[0] == 0:
                wait()
                seen.append(watch())
            return X[index]

        Covariance(read).fit(np.arange(60))
        return watch()

    second_begun = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(fit, lambda: (begun.release(), second_begun.wait(60)))
        assert begun.acquire(timeout=60)
        second = pool.submit(
            fit, lambda: (second_begun.set(), ended.acquire(timeout=60))
        )
        first.result()
        ended.release()
        return seen, [first.result(), second.result()], can_set_a_limit()


def test_overlapping_fits_leave_the_limit_as_it_was():
    before = blas_limits()
    during, after, could_set = overlap(blas_limits)
    assert [max(limits) for limits in during] == [1, 1]
    assert after[1] == blas_limits() == before
    assert could_set


def test_any_thread_can_set_the_limit_after_a_fit():
    Covariance().fit(X).transform(X)
    assert in_a_thread(can_set_a_limit)


class PerThreadBlas:
    """Keeps a limit for each thread, as MKL and OpenMP do."""

    def __init__(self):
        self._local = threading.local()

    @property
    def num_threads(self):
        return getattr(self._local, "limit", 2)

    def set_num_threads(self, limit):
        self._local.limit = limit


def test_a_limit_for_each_thread_is_set_and_restored_in_each(monkeypatch):
    blas = PerThreadBlas()
    monkeypatch.setattr(threads, "_hardware", lambda: ([blas], [], 2))
    assert overlap(lambda: blas.num_threads)[:2] == ([1, 1], [2, 2])

    @threads.threaded
    def in_workers():
        def look(_):
            return threading.get_ident(), blas.num_threads

        return list(threads.parallel_map(look, range(8)))

    workers, limits = zip(*in_workers(), strict=True)
    assert threading.get_ident() not in workers
    assert set(limits) == {1}


def test_an_interrupt_at_any_call_leaves_the_process_as_it_was():
    def run_until(last):
        calls = count()

        def interrupt(frame, event, arg):
            ours = frame.f_back and frame.f_back.f_code.co_filename == threads.__file__
            if ours and next(calls) == last:
                raise KeyboardInterrupt

        previous = sys.gettrace()
        sys.settrace(interrupt)
        try:
            Covariance().fit(X)
        finally:
            sys.settrace(previous)

    with np.errstate(all="ignore"):
        before = blas_limits(), np.geterr()
        for last in count():
            try:
                run_until(last)
            except KeyboardInterrupt:
                assert (blas_limits(), np.geterr()) == before
                assert in_a_thread(can_set_a_limit)
                assert not threads._scope.entered
            else:
                break
    assert last > 10


@each()
def test_raising_on_floating_point_errors_changes_nothing(cls):
    points = np.r_[X[:3], X[:-3]] * [1, 1, 1, 1e3]
    pairs = np.stack([points[:-3], points[3:]], axis=1)
    pairs[-1] *= 1e6
    tiny = (1e-38 * points).astype(np.float32)

    def outputs():
        model = make(cls).fit(*arguments(cls, points, y))
        found = [model.pair_score(pairs), model.search(points, points)[0]]
        found.append(retrieval_scores(model, points, y)["map_at_r"])
        if hasattr(model, "transform"):
            found.append(model.transform(tiny))
        if hasattr(model, "calibrate_threshold"):
            model.calibrate_threshold(pairs, np.arange(57) < 20)
            found += [model.threshold_, model.predict_proba(pairs)]
        elif hasattr(model, "predict_proba"):
            found.append(model.predict_proba(pairs[:, 0]))
        return found

    expected = outputs()
    with np.errstate(all="raise"):
        found = outputs()
        assert set(np.geterr().values()) == {"raise"}
    assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize("limit", [1, 2])
def test_a_limit_in_another_thread_may_span_the_end_of_our_call(limit):
    before, entered, leave = blas_limits(), threading.Event(), threading.Event()

    def hold():
        with threadpool_limits(limit, "blas"):
            entered.set()
            leave.wait(60)

    other = threading.Thread(target=hold)
    threads.threaded(lambda: (other.start(), entered.wait(60)))()
    assert max(blas_limits()) == limit
    waiter = threads._Lease._waiter
    leave.set()
    other.join()
    waiter.join(60)
    assert blas_limits() == before


def test_a_limit_in_another_thread_may_span_the_start_of_our_call():
    before = blas_limits()
    with ThreadPoolExecutor(1) as other:
        limiter = other.submit(threadpool_limits, 1, "blas").result()
        undo = threads.threaded(lambda: other.submit(limiter.unregister).result())
        undo()
    assert blas_limits() == before


@pytest.mark.slow
def test_a_search_may_outlive_the_main_thread():
    script = """
import threading, numpy as np, threadpoolctl
from metric_learn import Covariance
X = np.random.default_rng(0).normal(size=(3000, 3))
model = Covariance().fit(X)
def search():
    threading.main_thread().join()
    with threadpoolctl.threadpool_limits(2):
        print(model.search(X, X, 1)[1][-1, 0])
threading.Thread(target=search).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"2999"
