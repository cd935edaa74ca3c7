"""Growth with n and d, the rate of the NCA kernel, and the fixed costs."""

import compileall
import subprocess
import sys
import timeit
import tracemalloc
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits

import metric_learn
from metric_learn._numerics import threads
from metric_learn.nca import nca_loss
from metric_learn.neighbors import MetricKNeighborsClassifier

from .data import hidden_classes, knn_error, standard
from .measure import best_time, measure, read_table, write_table

COMMAND = "python -m bench.scaling"
LEARNERS = [
    cls
    for cls in map(vars(metric_learn).get, sorted(metric_learn.__all__))
    if hasattr(cls, "fit") and not hasattr(cls, "decision_function")
]


def make(cls):
    model = cls()
    return model.set_params(random_state=0) if hasattr(model, "random_state") else model


def traced(cls, X, y):
    """Return the seconds of a fit, and the peak of its arrays in MB."""
    fit = partial(make(cls).fit, X, y)
    tracemalloc.start()
    seconds = best_time(fit, repeats=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if seconds < 2:  # tracing slows the quick fits most
        seconds = best_time(fit, repeats=3, budget=0.5)
    return f"{seconds:.2g} s, {peak / 2**20:.1f} MB"


def growth():
    shapes = [(1000, 12), (10_000, 12), (1000, 120)]
    tasks = [hidden_classes(n, d)[:2] for n, d in shapes]
    earlier = {row[0]: row for row in read_table("growth")}
    rows = [
        [cls.__name__, *(traced(cls, *task) for task in tasks)]
        if cls.__name__ in sys.argv[2:] or not sys.argv[2:]  # only those named
        else earlier[cls.__name__]
        for cls in LEARNERS
    ]
    write_table(
        "growth", ["learner", *(f"{n:,} × {d}" for n, d in shapes)], rows, COMMAND
    )


def learners():
    """Every learner of (X, y) on letter, and on iris for its fixed cost."""
    train, test, y_train, y_test = standard("letter")
    rows = [["Euclidean", f"{knn_error(train, test, y_train, y_test):.1f}", "", "", ""]]
    for cls in LEARNERS:
        model = make(cls)
        iris = best_time(partial(model.fit, *load_iris(return_X_y=True)), 20, 1)
        seconds, mb = measure(partial(model.fit, train, y_train))
        if not hasattr(model, "predict"):
            frozen = FrozenEstimator(model)
            model = MetricKNeighborsClassifier(frozen).fit(train, y_train)
        error = 100 * (1 - model.score(test, y_test))
        rows.append(
            [
                cls.__name__,
                f"{error:.1f}",
                f"{seconds:.2g}",
                f"{mb:.0f}",
                f"{1000 * iris:.1f}",
            ]
        )
    header = ["learner", "letter: 3-NN error %", "seconds", "MB added", "iris: ms"]
    write_table("learners", header, rows, COMMAND)


@threads.threaded
def pool_size(_):
    pool = threads._scope.pool
    return pool._max_workers if pool else 1


def import_seconds():
    compileall.compile_dir(metric_learn.__path__[0], quiet=1)  # as pip does
    needed = "import time, sklearn.base, sklearn.utils.metaestimators, scipy.optimize"
    timed = "t = time.time(); import metric_learn; print(time.time() - t)"
    runs = (
        subprocess.check_output([sys.executable, "-c", f"{needed}; {timed}"])
        for _ in range(5)
    )
    return min(map(float, runs))


def overheads():
    X, _, y, _ = standard("letter")
    (n, d), order = X.shape, np.argsort(y)
    evaluate = partial(nca_loss(X[order].astype(np.float32), y[order]), np.eye(d))
    A, times = np.ones((1500, 1500), np.float32), {}
    for _ in range(9):  # interleaved, since the machine's speed drifts
        for n_threads in (1, 2):
            with threadpool_limits(n_threads):
                times.setdefault(("product", n_threads), []).append(
                    best_time(lambda: A @ A, 2)
                )
                times.setdefault(("kernel", n_threads), []).append(
                    threads.threaded(best_time)(evaluate, 2)
                )
    rows = []
    for name, flops in [("kernel", 4 * n * n * (d + 1)), ("product", 2 * len(A) ** 3)]:
        one, two = (np.median(times[name, n_threads]) for n_threads in (1, 2))
        label = "NCA kernel on letter" if name == "kernel" else "float32 matrix product"
        rows.append(
            [
                f"{label}, GFLOP/s on 1 and 2 threads",
                f"{flops / one / 1e9:.0f}, {flops / two / 1e9:.0f} ({one / two:.2f}×)",
            ]
        )
    rows.append(
        [
            "NCA kernel, ns a pair on 2 threads",
            f"{1e9 * np.median(times['kernel', 2]) / n**2:.2f}",
        ]
    )

    points = hidden_classes(100, 20)[0]
    call = partial(
        metric_learn.Covariance().fit(points).get_metric(), points[0], points[1]
    )
    rows += [
        [
            "threads of a fit inside ``n_jobs=2``",
            max(Parallel(2)(map(delayed(pool_size), range(4)))),
        ],
        [
            "a call of ``get_metric()``'s function, 20 features",
            f"{100 * min(timeit.repeat(call, number=10_000)):.1f} µs",
        ],
        ["import, beyond scikit-learn and SciPy", f"{import_seconds():.3f} s"],
    ]
    write_table("overheads", ["measure", "value"], rows, COMMAND)


if __name__ == "__main__":
    for part in (overheads, learners, growth):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
