"""Run tiles on a thread pool, with BLAS held to one thread meanwhile.

Small matrix products are slower on several BLAS threads, and the pools of NumPy's
and SciPy's BLAS fight each other. The pool here takes as many threads as BLAS was
allowed, so a limit set by the user or by joblib is respected.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Output = TypeVar("Output")
#: The number of threads of each BLAS library.
Limits: TypeAlias = dict[Any, int]

#: NumPy's own defaults, which our code is written for and new threads begin with.
_ERROR_MODE: Any = {"all": "warn", "under": "ignore"}
#: The seconds between attempts to restore a limit that another thread holds.
_RETRY = 0.005


@cache
def _hardware() -> tuple[list[Any], list[Any], int]:
    """Return the libraries with one limit a thread, the others, and the cores."""
    # Both look-ups take longer than a small fit.
    blas = ThreadpoolController().select(user_api="blas")
    per_thread = [
        library
        for library, info in zip(blas.lib_controllers, blas.info(), strict=True)
        if info["internal_api"] == "mkl" or info.get("threading_layer") == "openmp"
    ]
    shared = [library for library in blas.lib_controllers if library not in per_thread]
    return per_thread, shared, cpu_count()


def _get_limits(libraries: list[Any]) -> Limits:
    return {library: library.num_threads for library in libraries}


def _set_limits(limits: Limits) -> None:
    for library, limit in limits.items():
        library.set_num_threads(limit)
        # threadpoolctl lets one thread at a time set OpenBLAS's limit. This method is
        # not public, and without it other threads can only once this one has ended.
        getattr(library, "clear_controlling_thread", lambda: None)()


def _try_limit(library: Any, limit: int) -> bool:
    """Set a limit, and tell if that worked; not while another thread holds one."""
    _set_limits({library: limit})
    return library.num_threads == limit


def _give_back(library: Any, limit: int) -> bool:
    """Undo our limit of 1, unless the user has set another. Tell if that is final."""
    current = library.num_threads
    if current == 1:
        return _try_limit(library, limit)
    return _try_limit(library, 1) and _try_limit(library, current)


class _Pool(ThreadPoolExecutor):
    """A pool that goes on working, serially, once the main thread has ended."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        try:
            return super().submit(fn, *args, **kwargs)
        except RuntimeError:
            done: Future = Future()
            done.set_result(fn(*args, **kwargs))
            return done


class _Scope(threading.local):
    """Per thread, so that work started from a tile or a Dask task runs serially."""

    entered = False
    pool: ThreadPoolExecutor | None = None


_scope = _Scope()


def _start_worker() -> None:
    _scope.entered = True
    _set_limits(dict.fromkeys(_hardware()[0], 1))


class _Lease:
    """One call's hold on the settings. Releasing is safe at any point, and twice.

    The first holder lowers the limits that the process shares, and the last one
    restores them. Another thread's ``threadpool_limits`` that began meanwhile took our
    limit for the original, and will set it again, so we restore once more after that.
    """

    _lock = threading.RLock()
    _holders: set["_Lease"] = set()
    _lowered: Limits = {}
    _waiter: threading.Thread | None = None

    def __init__(self) -> None:
        self._own_limits, self._error_mode = _get_limits(_hardware()[0]), np.geterr()

    def acquire(self) -> None:
        _, shared, cores = _hardware()
        with self._lock:
            self._holders.add(self)
            limits = _get_limits(shared) | self._lowered | self._own_limits
            _set_limits(dict.fromkeys(self._own_limits, 1))
            for library in shared:
                if limits[library] > 1 and library not in self._lowered:
                    self._lowered[library] = limits[library]
                    if not _try_limit(library, 1):
                        del self._lowered[library]
            n_threads = min([cores, *limits.values()]) // len(self._holders)
        np.seterr(**_ERROR_MODE)
        # Once it has freed a block this large, glibc keeps the memory of tiles instead
        # of asking the system for each anew, which takes longer than the work on it.
        np.empty(2**24, np.uint8)
        _scope.entered = True
        if n_threads > 1:
            _scope.pool = _Pool(n_threads, initializer=_start_worker)

    def release(self) -> None:
        if _scope.pool is not None:
            _scope.pool.shutdown(cancel_futures=True)
        _scope.entered, _scope.pool = False, None
        np.seterr(**self._error_mode)
        with self._lock:
            self._holders.discard(self)
            _set_limits(self._own_limits)
            if not self._restore() and _Lease._waiter is None:
                _Lease._waiter = threading.Thread(target=self._wait, daemon=True)
                _Lease._waiter.start()

    @classmethod
    def _restore(cls) -> bool:
        """Restore the shared limits, and tell if no more is to be done for now."""
        if cls._holders:
            return True
        for library, limit in list(cls._lowered.items()):
            if _give_back(library, limit):
                del cls._lowered[library]
        return not cls._lowered

    @classmethod
    def _wait(cls) -> None:
        while cls._waiter is threading.current_thread():
            time.sleep(_RETRY)
            with cls._lock:
                if cls._restore():
                    cls._waiter = None


def threaded(func: Callable[Arguments, Output]) -> Callable[Arguments, Output]:
    """Let `parallel_map` use threads within `func`, under NumPy's default error mode.

    This is no context manager, as an interrupt can strike before one's exit begins.
    """

    @wraps(func)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        if _scope.entered:
            return func(*args, **kwargs)
        lease = _Lease()
        try:
            lease.acquire()
            output = func(*args, **kwargs)
            lease.release()
        except BaseException:  # also an interrupt of the release itself
            lease.release()
            raise
        return output

    return wrapper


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
