"""TripletEmbedding on people's answers, beside cblearn and SCML, and at scale.

Name the parts to run: studies, features or scale. The default is all whose data is at
hand.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from metric_learn import SCML, TripletEmbedding

from .data import archive
from .measure import best_time, measure
from .results import write_table

COMMAND = "python -m bench.triplets"
SEEDS = range(3)


def drawn(name, n, seed):
    """Return `n` training triplets, and all those outside the training split."""
    data = archive(name)
    train = data["split"] == "train"
    return np.random.default_rng(seed).permutation(data["triplets"][train])[:n], data[
        "triplets"
    ][~train]


def peer(name, n_components, train, test):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "triplets.npy"), Path(folder, "result.npz")
        np.save(source, train)
        script = Path(__file__).with_name("cblearn_peer.py")
        command = [
            ".venv-cblearn/bin/python",
            script,
            name,
            str(n_components),
            source,
            target,
        ]
        subprocess.run(command, check=True)
        result = dict(np.load(target))
    a, b, c = result["positions"][test.T]
    return np.mean(np.sum((a - b) ** 2 - (a - c) ** 2, axis=1) < 0), result["seconds"]


def studies():
    rows = []
    for name in ("material_triplets", "face_triplets"):
        for n in (500, 2000, 20_000):
            splits = [drawn(name, n, seed) for seed in SEEDS]
            model = TripletEmbedding(random_state=0)
            ours = np.mean([model.fit(train).score(test) for train, test in splits])
            fixed = TripletEmbedding(5, alpha=0.3, random_state=0)
            seconds = best_time(partial(fixed.fit, splits[0][0]))
            cells = [
                f"{100 * ours:.1f}",
                f"{100 * model.fit(splits[0][0]).score(splits[0][1]):.1f}",
            ]
            for method in ("SOE", "TSTE"):
                (flat, _), (wide, theirs) = (
                    peer(method, k, *splits[0]) for k in (2, 5)
                )
                cells += [f"{100 * max(flat, wide):.1f}", f"{theirs / seconds:.1f}×"]
            rows.append([name.partition("_")[0], f"{n:,}", *cells])
    header = [
        "study",
        "triplets",
        "ours, mean",
        "ours",
        "SOE",
        "its time",
        "t-STE",
        "its time",
    ]
    write_table("triplets", header, rows, f"{COMMAND} studies")


def features():
    X, found = archive("material_triplets")["X"].astype(float), []
    train, test = drawn("material_triplets", None, 0)
    models = [cls(preprocessor=X, random_state=0) for cls in (TripletEmbedding, SCML)]
    for seed in SEEDS:
        new = np.random.default_rng(seed).permutation(len(X))[: len(X) // 5]
        old, both = train[~np.isin(train, new).any(axis=1)], np.vstack([train, test])
        found.append(
            [m.fit(old).score(both[np.isin(both, new).any(axis=1)]) for m in models]
        )
    scores = {
        "known materials": [m.fit(train).score(test) for m in models],
        "with a new material": np.mean(found, axis=0),
    }
    rows = [[name, *(f"{100 * s:.1f}" for s in pair)] for name, pair in scores.items()]
    header = ["% of triplets right", "TripletEmbedding", "SCML"]
    write_table("triplets_features", header, rows, f"{COMMAND} features")


def scale():
    rng, rows = np.random.default_rng(0), []
    for n_items in (1000, 10_000):
        truth = rng.normal(size=(n_items, 5))
        triplets = rng.integers(n_items, size=(110 * n_items, 3))
        triplets = triplets[(triplets != np.roll(triplets, 1, axis=1)).all(axis=1)]
        a, b, c = truth[triplets.T]
        margins = np.linalg.norm(a - c, axis=1) - np.linalg.norm(a - b, axis=1)
        wrong = margins < 0.3 * rng.logistic(size=len(margins))
        triplets[wrong] = triplets[wrong][:, [0, 2, 1]]
        train, test = np.split(triplets, [100 * n_items])
        model = TripletEmbedding(random_state=0)
        seconds, mb = measure(partial(model.fit, train))
        found = (
            f"{seconds:.1f}",
            f"{mb:.0f}",
            model.embedding_.shape[1],
            f"{100 * model.score(test):.1f}",
        )
        rows.append([f"{n_items:,}", f"{len(train):,}", *found])
    header = ["items", "triplets", "seconds", "MB added", "dimensions", "% right"]
    write_table("triplets_scale", header, rows, f"{COMMAND} scale")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (studies, features, scale)}
    for name in sys.argv[1:] or (parts if archive("face_triplets") else ["scale"]):
        parts[name]()
