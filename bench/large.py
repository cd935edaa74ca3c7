"""A million rows, data beyond a memory cap, and Dask workers."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from metric_learn import ITML, LMNN, NCA, Covariance, ITML_Supervised

from .data import hidden_classes, knn_error, standard
from .measure import measure
from .results import write_table

COMMAND = "python -m bench.large"


def error(L):
    (train, y_train, _), (test, y_test, _) = (
        hidden_classes(50_000, seed=1),
        hidden_classes(10_000, seed=2),
    )
    return knn_error(train @ L.T, test @ L.T, y_train, y_test)


def million():
    rows = []
    small, large = hidden_classes(100_000), hidden_classes(1_000_000)
    for cls in (NCA, LMNN):
        for init in ("auto", "identity"):
            model = cls(init=init, random_state=0)
            tenth, _ = measure(lambda model=model: model.fit(*small[:2]))
            seconds, mb = measure(lambda model=model: model.fit(*large[:2]))
            rows.append(
                [
                    cls.__name__,
                    init,
                    f"{tenth:.1f}",
                    f"{seconds:.1f}",
                    f"{mb:.0f}",
                    f"{error(model.components_):.2f}",
                ]
            )
    for name, L in [("true subspace", large[2]), ("Euclidean", np.eye(50))]:
        rows.append([name, "", "", "", "", f"{error(L):.2f}"])
    header = [
        "learner",
        "init",
        "seconds, 100,000 rows",
        "seconds, 1,000,000",
        "MB added",
        "3-NN error %",
    ]
    write_table("million", header, rows, COMMAND)


def exact():
    """The exact solver, on data where the default is the stochastic one."""
    train, test, y_train, y_test = standard("letter")
    rows = []
    for cls in (NCA, LMNN):
        model = cls(solver="lbfgs", random_state=0)
        seconds, _ = measure(lambda model=model: model.fit(train, y_train))
        wrong = knn_error(*map(model.transform, (train, test)), y_train, y_test)
        rows.append([cls.__name__, f"{seconds:.1f}", f"{wrong:.2f}"])
    write_table("exact", ["solver='lbfgs'", "seconds", "3-NN error %"], rows, COMMAND)


def fit_under_cap(model, folder, cap):
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    return measure(lambda: model.fit(X, y))[0], model.components_


def memmap(n_parts=50, part=200_000, cap=800 * 2**20):
    """Ten million rows, in a process that may hold less than half of them."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder, labels = Path(name), []
        X = np.lib.format.open_memmap(
            folder / "X.npy", "w+", np.float32, (n_parts * part, 50)
        )
        for i in range(n_parts):
            points, y, _ = hidden_classes(part, seed=10 + i)
            X[i * part : (i + 1) * part] = points
            labels.append(y.astype(np.int8))
        np.save(folder / "y.npy", np.concatenate(labels))
        X.flush()
        for model in (
            Covariance(),
            ITML_Supervised(random_state=0),
            NCA(random_state=0),
            LMNN(random_state=0),
        ):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, L = pool.submit(fit_under_cap, model, folder, cap).result()
            rows.append(
                [
                    type(model).__name__,
                    X.nbytes >> 20,
                    cap >> 20,
                    f"{seconds:.1f}",
                    f"{error(L):.2f}",
                ]
            )
    write_table(
        "memmap",
        ["learner", "file MB", "cap MB", "seconds", "3-NN error %"],
        rows,
        COMMAND,
    )


def pair_block(seed, n, d):
    rng = np.random.default_rng(seed)
    pairs = rng.standard_normal((n, 2, d), np.float32)
    pairs[::2, 1, :20] = pairs[::2, 0, :20] + 0.3 * pairs[::2, 1, :20]
    return pairs


def dask(n_blocks=16, block=25_000, d=200):
    import dask.array as da
    from dask import delayed
    from distributed import Client, LocalCluster, wait

    y = np.tile([1, -1], n_blocks * block // 2)
    parts = [delayed(pair_block)(seed, block, d) for seed in range(n_blocks)]
    lazy = da.concatenate(
        [da.from_delayed(p, (block, 2, d), np.float32) for p in parts]
    )
    local, model = lazy.compute(), ITML()
    seconds, _ = measure(lambda: model.fit(local, y))
    expected = model.get_mahalanobis_matrix()
    rows = [["in memory, 2 threads", f"{seconds:.1f}", ""]]
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
        "memory_limit": 0,
    }
    for label, n_workers in [
        ("1 worker", 1),
        ("2 workers", 2),
        ("2 workers, one killed", 2),
    ]:
        with (
            LocalCluster(n_workers=n_workers, **options) as cluster,
            Client(cluster) as client,
        ):
            wait(pairs := lazy.persist())
            ITML().fit(
                pairs[:100], y[:100]
            )  # so that the workers have done their imports
            if "killed" in label:
                victim = min(client.run(os.getpid).values())
                threading.Timer(seconds / 2, os.kill, (victim, signal.SIGKILL)).start()
            seconds, _ = measure(lambda pairs=pairs: model.fit(pairs, y))
        change = (
            np.abs(model.get_mahalanobis_matrix() - expected).max() / expected.max()
        )
        rows.append([label, f"{seconds:.1f}", f"{change:.0e}"])
    write_table("dask", ["ITML", "seconds", "relative difference in M"], rows, COMMAND)


if __name__ == "__main__":
    for part in (million, exact, memmap, dask):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
