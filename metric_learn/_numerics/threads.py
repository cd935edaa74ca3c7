"""Run tiles on a thread pool, with BLAS held to one thread meanwhile.

Small matrix products are slower on several BLAS threads, and the pools of NumPy's
and SciPy's BLAS fight each other. The pool here takes as many threads as BLAS was
allowed, so a limit set by the user or by joblib is respected.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Output = TypeVar("Output")


@cache
def _hardware() -> tuple[Any, int]:
    # Both look-ups take longer than a small fit.
    return ThreadpoolController().select(user_api="blas"), cpu_count()


class _BlasLimit:
    """The process-wide BLAS limit: the first to enter sets it, the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limiter: Any = None
        self._allowed = 1

    def __enter__(self) -> int:
        """Return the caller's share of the threads."""
        with self._lock:
            if not self._holders:
                blas, cores = _hardware()
                limits = [library.num_threads for library in blas.lib_controllers]
                self._allowed = min([cores, *limits])
                self._limiter = blas.limit(limits=1)
            self._holders += 1
            return max(1, self._allowed // self._holders)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limiter.restore_original_limits()


class _Scope(threading.local):
    """Per thread, so that work started from a tile or a Dask task runs serially."""

    entered = False
    pool: ThreadPoolExecutor | None = None


_blas_limit = _BlasLimit()
_scope = _Scope()


@contextmanager
def threaded() -> Iterator[None]:
    """Let `parallel_map` use threads within this context, which may be nested."""
    if _scope.entered:
        yield
        return
    with _blas_limit as n_threads:
        pool = ThreadPoolExecutor(n_threads) if n_threads > 1 else None
        _scope.entered, _scope.pool = True, pool
        try:
            yield
        finally:
            _scope.entered, _scope.pool = False, None
            if pool is not None:
                pool.shutdown(cancel_futures=True)


def parallel_map(
    func: Callable[[Item], Output], items: Sequence[Item]
) -> Iterator[Output]:
    """Map `func` over `items`, in order, on threads if inside `threaded`."""
    if _scope.pool is None or len(items) < 2:
        return map(func, items)
    return _scope.pool.map(func, items)


def parallel_each(func: Callable[[Item], None], items: Sequence[Item]) -> None:
    """Call `func`, which stores its own result, on each of `items`."""
    for _ in parallel_map(func, items):
        pass
