"""ConstrainedClustering: accuracy, the peer, the worth of an answer, and speed."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from metric_learn import ITML
from metric_learn.cluster import ConstrainedClustering

from .data import archive, load
from .measure import measure
from .results import RESULTS, write_table

COMMAND = "make bench-clustering"
SETS = ["wine", "digits", "vehicle", "segment"]
SEEDS = range(3)
BATCH = 20
PEER_PYTHON = os.environ.get("PEER_PYTHON", ".venv-clustering-peer/bin/python")
PEER_SECONDS = 20


@cache
def table(name):
    X, y = load_wine(return_X_y=True) if name == "wine" else load(name)
    return scale(X), y


def count(y):
    return len(np.unique(y))


def random_answers(y, n, seed, noise=0.0):
    rng = np.random.default_rng(seed)
    first = rng.integers(len(y), size=n)
    second = (first + rng.integers(1, len(y), size=n)) % len(y)
    wrong = np.arange(n) < round(noise * n)
    return {"pairs": np.c_[first, second], "pair_y": (y[first] == y[second]) ^ wrong}


def k_means(X, y, seed):
    return KMeans(count(y), n_init=10, random_state=seed).fit_predict(X)


def itml_k_means(X, y, seed, n):
    model = ITML(preprocessor=X).fit(*random_answers(y, n, seed).values())
    return k_means(model.transform(X), y, seed)


def ours(X, y, seed, n, noise=0.0, **params):
    model = ConstrainedClustering(count(y), noise=noise, random_state=seed, **params)
    return model.fit_predict(X, **random_answers(y, n, seed, noise))


def rounds(X, y, seed, n, warm_start=True):
    """Yield the labels after each batch of answers; all but the first are suggested."""
    model = ConstrainedClustering(count(y), warm_start=warm_start, random_state=seed)
    pairs = random_answers(y, BATCH, seed)["pairs"]
    for _ in range(n // BATCH):
        labels = model.fit_predict(X, pairs=pairs, pair_y=np.equal(*y[pairs.T]))
        pairs = np.r_[pairs, model.suggest_pairs(X, BATCH)]
        yield labels


def suggested(*task):
    return list(rounds(*task))[-1]


def mean_score(X, y, method, *args, seeds=SEEDS):
    return np.mean([adjusted_rand_score(y, method(X, y, s, *args)) for s in seeds])


def flat(*task):
    return ours(*task, n_neighbors=0)


def accuracy():
    rows = []
    for title, *method in [
        ("none: k-means", k_means),
        ("none", ours, 0),
        ("200 random: ITML, then k-means", itml_k_means, 200),
        ("200 random", ours, 200),
        ("200 suggested", suggested, 200),
        ("1,000 random: ITML, then k-means", itml_k_means, 1000),
        ("1,000 random: n_neighbors=0", flat, 1000),
        ("1,000 random", ours, 1000),
        ("1,000 random, 5 % wrong", ours, 1000, 0.05),
    ]:
        found = [mean_score(*table(name), *method) for name in SETS]
        rows.append([title, *(f"{v:.3f}" for v in [*found, np.mean(found)])])
    write_table("clustering", ["answers", *SETS, "mean"], rows, COMMAND)


def other_tables():
    """Yield the title of each row of results, and its data sets."""
    uci = archive("uci17")
    names = sorted({key.split("/")[0] for key in uci} - set(SETS))
    yield (
        f"{len(names)} of uci17",
        [(scale(uci[f"{n}/X"]), uci[f"{n}/y"]) for n in names],
    )
    for name in ("vowel", "satimage", "usps", "banking77_minilm"):
        data = archive(name)
        X, y = data["X"].astype(float), data["y"]
        if "split" in data:
            X, y = X[data["split"] == "test"], y[data["split"] == "test"]
        yield name, [(X if "split" in data else scale(X), y)]


def others():
    if archive("uci17") is None:
        return
    methods = {
        "k-means": (k_means,),
        "no answers": (ours, 0),
        "200 random": (ours, 200),
        "200 suggested": (suggested, 200),
        "1,000 random": (ours, 1000),
        "1,000, 5 % wrong": (ours, 1000, 0.05),
    }
    rows = []
    for title, tables in other_tables():
        found = [
            [mean_score(*data, *method, seeds=[0]) for data in tables]
            for method in methods.values()
        ]
        rows.append([title, *(f"{v:.2f}" for v in np.mean(found, axis=1))])
    write_table("clustering_others", ["data", *methods], rows, COMMAND)


def run_peer(name, X, y, given):
    """Return the seconds and the labels, or why there are none."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "task.npz"
        np.savez(path, X=X, n_clusters=count(y), seed=0, **given)
        command = [
            PEER_PYTHON,
            Path(__file__).with_name("clustering_peer.py"),
            name,
            path,
        ]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=PEER_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"over {PEER_SECONDS} s"
    if done.returncode:
        return done.stderr.splitlines()[-1].partition(":")[0].rpartition(".")[2]
    return json.loads(done.stdout)


def peer():
    def cell(result):
        if isinstance(result, str):
            return result
        seconds, labels = result
        broken = np.sum(np.equal(*np.take(labels, given["pairs"].T)) != given["pair_y"])
        return f"{adjusted_rand_score(y, labels):.2f}, {broken}, {seconds:.2f} s"

    rows, names = [], ["PCKMeans", "MPCKMeans"]
    for name in SETS:
        X, y = table(name)
        given, start = random_answers(y, 200, 0), time.perf_counter()
        labels = ours(X, y, 0, 200)
        results = [(time.perf_counter() - start, labels)]
        results += [run_peer(peer, X, y, given) for peer in names]
        rows.append([name, *map(cell, results)])
    write_table("clustering_peer", ["data", "ours", *names], rows, COMMAND)


def curve():
    sizes, most = [0, 20, 60, 100, 200, 300, 400], 400
    figure, axes = plt.subplots(
        1, 4, figsize=(11, 3), sharey=True, layout="constrained"
    )
    for ax, name in zip(axes, SETS, strict=True):
        X, y = table(name)
        asked = [
            [adjusted_rand_score(y, labels) for labels in rounds(X, y, seed, most)]
            for seed in SEEDS
        ]
        ax.plot(
            range(BATCH, most + 1, BATCH), np.mean(asked, axis=0), label="suggested"
        )
        ax.plot(sizes, [mean_score(X, y, ours, n) for n in sizes], ".-", label="random")
        ax.axhline(
            mean_score(X, y, k_means), color="k", linestyle="--", label="k-means"
        )
        ax.set(title=name, xlabel="answers")
    axes[0].set(ylabel="adjusted Rand index")
    axes[0].legend()
    figure.savefig(RESULTS / "clustering.png", dpi=100)


def speed():
    rows = []
    for warm_start in (True, False):
        loop = rounds(*table("digits"), 0, 200, warm_start)
        next(loop)
        seconds, peak = np.max([measure(loop.__next__) for _ in range(9)], axis=0)
        title = f"digits: slowest refit and suggestion, warm_start={warm_start}"
        rows.append([title, f"{seconds:.2f}", f"{peak:.0f}", ""])
    for n, m in [(100_000, 10_000), (200_000, 10_000), (100_000, 20_000)]:
        X, y = make_blobs(n, 50, centers=10, center_box=(-1, 1), random_state=0)
        model, given = (
            ConstrainedClustering(10, random_state=0),
            random_answers(y, m, 0),
        )
        seconds, peak = measure(lambda: model.fit(X, **given).suggest_pairs(X))  # noqa: B023
        score = adjusted_rand_score(y, model.labels_)
        title = f"{n:,} × 50, {m:,} answers: fit and suggestion"
        rows.append([title, f"{seconds:.1f}", f"{peak:.0f}", f"{score:.2f}"])
    write_table(
        "clustering_speed", ["task", "seconds", "peak MB", "index"], rows, COMMAND
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* of identical points were left out")
    parts = {part.__name__: part for part in (accuracy, others, peer, curve, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
