"""Growth with n and d, the rate of the NCA kernel, and the fixed costs."""

import compileall
import subprocess
import sys
import timeit
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits

import metric_learn
from metric_learn._numerics import threads
from metric_learn.nca import nca_loss
from metric_learn.neighbors import MetricKNeighborsClassifier

from .data import hidden_classes, knn_error, standard
from .measure import best_time, measure
from .results import RESULTS, write_table

COMMAND = "python -m bench.scaling"
LEARNERS = [
    cls
    for cls in map(vars(metric_learn).get, sorted(metric_learn.__all__))
    if hasattr(cls, "fit") and not hasattr(cls, "decision_function")
]


def make(cls):
    model = cls()
    return model.set_params(random_state=0) if hasattr(model, "random_state") else model


def curve(cls, sizes, tasks, patience):
    """Time each task, until the next would take more than `patience` at this rate."""
    times = []
    for i, (X, y) in enumerate(tasks):
        if times:
            ratio = sizes[i] / sizes[i - 1]
            first = max(i - 3, 0)  # two sizes may be too close to show a rate
            power = (
                1
                if i == 1
                else np.log(times[-1] / times[first])
                / np.log(sizes[i - 1] / sizes[first])
            )
            if times[-1] * ratio**power > patience:
                break
        times.append(best_time(partial(make(cls).fit, X, y), repeats=3, budget=0.5))
    return times


def growth(patience=15):
    """Seconds against n and against d, and how much longer fewer rows ever take."""
    ns, ds = (
        [1000, 3000, 10_000, 29_000, 31_000, 10**5, 10**6],
        [10, 30, 100, 300, 1000, 1536, 3072],
    )
    X, y, _ = hidden_classes(ns[-1], 20)
    by_n = [(X[:n], y[:n]) for n in ns]
    by_d = [hidden_classes(1000, d)[:2] for d in ds]
    figure, axes = plt.subplots(
        1, 2, figsize=(11, 5), sharey=True, layout="constrained"
    )
    rows = []
    for i, cls in enumerate(LEARNERS):
        rows_times = curve(cls, ns, by_n, patience)
        width_times = curve(cls, ds, by_d, patience)
        style = {"color": f"C{i % 10}", "linestyle": ["-", "--", ":"][i // 10]}
        axes[0].plot(ns[: len(rows_times)], rows_times, **style)
        axes[1].plot(ds[: len(width_times)], width_times, label=cls.__name__, **style)
        cliff = np.max(np.maximum.accumulate(rows_times) / rows_times)
        cells = [f"{t:.2g}" for t in rows_times] + [""] * (len(ns) - len(rows_times))
        rows.append([cls.__name__, *cells, f"{cliff:.2f}"])
        print(*rows[-1], "|", *np.round(width_times, 2), flush=True)
    axes[0].set(
        xscale="log", yscale="log", xlabel="rows, of 20 features", ylabel="seconds"
    )
    axes[1].set(xscale="log", xlabel="features, of 1,000 rows")
    figure.legend(loc="outside right center", fontsize="small")
    figure.savefig(RESULTS / "growth.png", dpi=100)
    header = ["learner", *(f"{n:,}" for n in ns), "fewer rows / more"]
    write_table("growth", header, rows, COMMAND)


def search():
    """Exact search beside FAISS's flat index, and on odd galleries."""
    import faiss

    rng, rows = np.random.default_rng(0), []
    for d in (32, 384):
        gallery, queries = rng.normal(size=(100_000, d)), rng.normal(size=(2000, d))
        model = metric_learn.Covariance().fit(gallery[:5000])
        outlier, repeated = gallery.copy(), gallery.copy()
        outlier[5, 3] = 999_999_999
        repeated[10_000:] = gallery[rng.integers(20, size=90_000)]

        def flat(model=model, gallery=gallery, queries=queries):
            index = faiss.IndexFlatL2(gallery.shape[1])
            index.add(model.transform(gallery).astype(np.float32))
            index.search(model.transform(queries).astype(np.float32), 5)

        calls = [
            partial(model.search, queries, G) for G in (gallery, outlier, repeated)
        ]
        times = [[best_time(call, 1) for call in (flat, *calls)] for _ in range(3)]
        rows.append([d, *(f"{t:.2f}" for t in np.min(times, axis=0))])
    header = ["features", "FAISS", "``search``", "one huge value", "90 % duplicates"]
    write_table("search", header, rows, COMMAND)


def learners():
    """Every learner of (X, y) on spambase, and on iris for its fixed cost."""
    train, test, y_train, y_test = standard("spambase")
    rows = [["Euclidean", f"{knn_error(train, test, y_train, y_test):.1f}", "", "", ""]]
    for cls in LEARNERS:
        model = make(cls)
        iris = best_time(partial(model.fit, *load_iris(return_X_y=True)), 20, 1)
        seconds, mb = measure(partial(model.fit, train, y_train))
        if not is_classifier(model):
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
    header = ["learner", "spambase: error %", "seconds", "MB added", "iris: ms"]
    write_table("learners", header, rows, COMMAND)


def pool_size(_):
    # Not a decorator, as its wrapper would be pickled by value from `__main__`.
    pool = threads.threaded(lambda: threads._scope.pool)()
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
    for part in (overheads, learners, growth, search):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
