"""What each kind of metric achieves at its defaults on the task it was made for."""

import sys
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import (
    KFold,
    PredefinedSplit,
    cross_val_score,
    train_test_split,
)
from sklearn.neighbors import (
    KNeighborsClassifier,
    NearestNeighbors,
)
from sklearn.preprocessing import StandardScaler

import metric_learn as ml
from metric_learn.metrics import retrieval_scores
from metric_learn.model_selection import DisjointTupleKFold
from metric_learn.neighbors import MetricKNeighborsClassifier

from .data import archive, knn_error, load, official, split
from .measure import measure
from .results import write_table

COMMAND = "python -m bench.accuracy"


def letter(_):
    """Unscaled, three splits; a three-way tie goes to the nearest neighbour."""
    models = [
        None,
        ml.LMNN(),
        ml.LMNN(n_passes=3),
        ml.MultiMetricLMNN(random_state=0),
        ml.GBLMNN(random_state=0),
    ]
    for model in models:
        errors = []
        for seed in range(3):
            train, test, y_train, y_test = split(*load("letter"), seed)
            if model is None:
                found = NearestNeighbors().fit(train).kneighbors(test, 3)[1]
            elif hasattr(model, "kneighbors"):
                found = model.fit(train, y_train).kneighbors(test)[1]
            else:
                found = model.fit(train, y_train).search(test, train, 3)[1]
            first, second, third = y_train[found].T
            errors.append(np.mean(np.where(second == third, second, first) != y_test))
        yield "3-NN error %", model, f"{100 * np.mean(errors):.2f}"


def lfw_pairs(data):
    X, pairs, y = data["X"].astype(float), data["pairs"], data["pair_y"]
    folds = PredefinedSplit(data["fold"])
    plain = -np.linalg.norm(X[pairs[:, 0]] - X[pairs[:, 1]], axis=1)
    yield (
        "AUC",
        None,
        f"{np.mean([roc_auc_score(y[t], plain[t]) for _, t in folds.split()]):.3f}",
    )
    for model in (ml.ITML(), ml.KISSME(), ml.GMML(), ml.GMML(t=0.5)):
        yield (
            "AUC",
            model,
            f"{cross_val_score(model, X[pairs], y, cv=folds).mean():.3f}",
        )


def material_triplets(data):
    triplets = StandardScaler().fit_transform(data["X"].astype(float))[data["triplets"]]
    train, test = triplets[data["split"] == "train"], triplets[data["split"] == "test"]
    near, far = np.linalg.norm(test[:, 1:] - test[:, :1], axis=2).T
    yield "triplets right %", None, f"{100 * np.mean(near < far):.1f}"
    for model in (ml.SchultzJoachims(), ml.SCML(random_state=0)):
        yield "triplets right %", model, f"{100 * model.fit(train).score(test):.1f}"


def retrieval(models, train, test, y_train, y_test):
    for model in models:
        fitted = None if model is None else model.fit(train, y_train)
        found = retrieval_scores(fitted, test, y_test, gallery=train, gallery_y=y_train)
        yield (
            "MAP\\@R, precision\\@1",
            model,
            f"{found['map_at_r']:.3f}, {found['precision_at_1']:.3f}",
        )


def banking77_minilm(data):
    models = [
        LinearDiscriminantAnalysis(),
        ml.LFDA(),
        ml.NCA(),
        ml.NCA(n_components=76),
        ml.RCA(76),
        ml.LMNN(),
    ]
    return retrieval(models, *official(data))


def usps(data):
    train, test, *labels = official(data)
    centred = (X - train.mean(axis=0) for X in (train, test))
    unit = (X / np.linalg.norm(X, axis=1, keepdims=True) for X in centred)
    return retrieval([None, ml.OASIS_Supervised(random_state=0)], *unit, *labels)


def dexter(data):
    X = sparse.csr_array(
        (data["data"], data["indices"], data["indptr"]), data["shape"], float
    )
    y, train = np.where(data["y"] == data["y"].max(), 1, -1), data["split"] == "train"
    nearest = np.argsort(-(X[~train] @ X[train].T).toarray())[:, :3]
    yield (
        "3-NN error %",
        "dot product",
        f"{100 * np.mean(np.sign(y[train][nearest].sum(1)) != y[~train]):.1f}",
    )
    for label, width in [("", X.shape[1]), (", padded to 10⁶ features", 10**6)]:
        X.resize((X.shape[0], width))
        runs = []
        for seed in range(5):
            model = ml.HDSL_Supervised(random_state=seed)
            cost = measure(partial(model.fit, X[train], y[train]))
            knn = MetricKNeighborsClassifier(FrozenEstimator(model)).fit(
                X[train], y[train]
            )
            runs.append([100 * (1 - knn.score(X[~train], y[~train])), *cost])
        mean, worst = np.mean(runs, axis=0), np.max(runs, axis=0)
        limits = "{:.1f}, {:.0f} s, {:.0f} MB".format(*worst)
        result = f"{mean[0]:.1f} (worst of 5 seeds: {limits})"
        yield "3-NN error %", f"HDSL_Supervised(){label}", result


def scene(data):
    train, test, y_train, y_test = official(data)
    train, test = map(StandardScaler().fit(train).transform, (train, test))
    for model in (None, ml.LMkNN().fit(train, y_train)):
        embed = np.asarray if model is None else model.transform
        predicted = (
            KNeighborsClassifier(10).fit(embed(train), y_train).predict(embed(test))
        )
        yield (
            "10-NN micro-F1",
            model,
            f"{f1_score(y_test, predicted, average='micro'):.3f}",
        )


def tasks():
    named = {
        task.__name__: task
        for task in (
            letter,
            lfw_pairs,
            material_triplets,
            banking77_minilm,
            usps,
            dexter,
            scene,
        )
    }
    rows = []
    for name, task in (named | {"emotions": scene}).items():
        if (data := archive(name)) is None and task is not letter:
            print(f"{name} is not in METRIC_LEARN_DATA: skipped")
            continue
        for score, model, value in task(data):
            label = "Euclidean" if model is None else str(model)
            rows.append([name, score, label.replace("random_state=0", ""), value])
            print(*rows[-1], flush=True)
    write_table("accuracy", ["data", "score", "learner", "result"], rows, COMMAND)


def few_rows():
    """NCA and LMNN against the Euclidean distance, on few rows of many features."""
    problems = {}
    for name in ("digits", "mnist5k"):
        X, y = load(name)
        X = PCA(60, random_state=0).fit_transform(X)
        problems[f"{name}, 150 × 60"] = [
            train_test_split(X, y, train_size=150, stratify=y, random_state=seed)
            for seed in range(5)
        ]

    def error(model, train, test, y_train, y_test):
        embed = np.asarray if model is None else model.fit(train, y_train).transform
        return knn_error(embed(train), embed(test), y_train, y_test)

    rows = [
        [
            name,
            *(
                f"{np.mean([error(model, *s) for s in splits]):.2f}"
                for model in (None, ml.NCA(), ml.LMNN())
            ),
        ]
        for name, splits in problems.items()
    ]
    write_table("few_rows", ["3-NN error %", "Euclidean", "NCA", "LMNN"], rows, COMMAND)


def leakage():
    """Pairs of points whose features are pure noise, under both kinds of fold."""
    found = []
    for seed in range(20):
        X, y = np.random.default_rng(seed).normal(size=(200, 50)), np.arange(200) % 10
        pairs, signs = next(ml.Constraints(y).iter_pairs(3000, random_state=seed))
        model = ml.ITML(preprocessor=X)
        found.append(
            [
                cross_val_score(model, pairs, signs, cv=cv).mean()
                for cv in (KFold(), DisjointTupleKFold())
            ]
        )
    means, errors = (
        np.mean(found, axis=0),
        np.std(found, axis=0, ddof=1) / np.sqrt(len(found)),
    )
    names = ["KFold", "DisjointTupleKFold"]
    rows = [
        [n, f"{m:.3f} ± {e:.3f}"] for n, m, e in zip(names, means, errors, strict=True)
    ]
    write_table(
        "leakage", ["folds", "AUC on noise, with standard error"], rows, COMMAND
    )


if __name__ == "__main__":
    for part in (leakage, few_rows, tasks):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
