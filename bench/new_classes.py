"""Metrics on classes that training did not have: ranking, enrolment, verification."""

import time
import warnings

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.preprocessing import Normalizer, StandardScaler

from metric_learn import GMML, ITML, KISSME, Constraints, InfoNCE, InfoNCE_Supervised
from metric_learn.metrics import retrieval_scores, verification_scores
from metric_learn.neighbors import OpenSetClassifier

from .data import archive, load
from .results import write_table

COMMAND = "python -m bench.new_classes"
EMBEDDINGS = ["banking77_minilm", "hwu64_minilm", "omniglot_dinov2", "lfw_pairs"]


def unseen(X, y, most=60):
    """Train on half of the classes, and test on the first rows of the others."""
    y = np.unique(y, return_inverse=True)[1]
    classes = np.random.default_rng(0).permutation(np.flatnonzero(np.bincount(y) > 1))
    seen, new = np.split(classes, [len(classes) // 2])
    train = np.isin(y, seen)
    test = np.concatenate([np.flatnonzero(y == c)[:most] for c in new])
    return X[train], y[train], X[test], y[test]


def embeddings(name):
    data = archive(name)
    X, y = data["X"].astype(float), np.unique(data["y"], return_inverse=True)[1]
    if name.startswith("omniglot"):
        train = data["split"] == "train"
        return X[train], y[train], X[~train], y[~train]
    return unseen(X, y, 6 if name.startswith("lfw") else 60)


def refusals(estimator, X, y, n_examples, known):
    """Return the shares of the known and of the strangers that are refused."""
    model = OpenSetClassifier(estimator, false_reject_rate=0.1)
    is_known, rng, found = np.isin(y, known), np.random.default_rng(0), []
    for _ in range(5):
        rows = [rng.permutation(np.flatnonzero(y == c))[:n_examples] for c in known]
        enrolled = np.isin(np.arange(len(y)), np.concatenate(rows))
        if n_examples == 1:  # other classes lend their estimate, and are forgotten
            model.fit(X[~is_known], y[~is_known])
            model.forget(model.classes_).enroll(X[enrolled], y[enrolled])
        else:
            model.fit(X[enrolled], y[enrolled])
        refused = model.predict(X) == -1
        found.append([refused[is_known & ~enrolled].mean(), refused[~is_known].mean()])
    return "{:.0%} / {:.0%}".format(*np.mean(found, axis=0))


def ranking_and_enrolment():
    ranking, enrolment = [], []
    for name in EMBEDDINGS:
        X, y, X_new, y_new = embeddings(name)
        models, seconds = [Normalizer().fit(X)], []
        for new_classes in (False, True):
            model = InfoNCE_Supervised(new_classes=new_classes, random_state=0)
            start = time.perf_counter()
            models.append(model.fit(X, y))
            seconds.append(time.perf_counter() - start)
        scores = [
            f"{retrieval_scores(m, X_new, y_new)['map_at_r']:.3f}" for m in models
        ]
        short = name.partition("_")[0]
        ranking.append(
            [short, *scores, model.strength_, f"{seconds[1] / seconds[0]:.1f}"]
        )
        if short == "lfw":  # most people have too few pictures
            continue
        classes = np.unique(y_new)
        halves = {"at random": np.random.default_rng(0).permutation(classes)}
        if short == "omniglot":  # its classes are sorted by alphabet
            halves |= {"first alphabets": classes, "last alphabets": classes[::-1]}
        for how, order in halves.items():
            known, frozen = order[: len(order) // 2], FrozenEstimator(model)
            settings = (None, 5), (frozen, 5), (frozen, 1)
            found = [refusals(m, X_new, y_new, n, known) for m, n in settings]
            enrolment.append([short, how, *found])
    header = ["", "cosine", "default", "``new_classes=True``", "strength", "time ratio"]
    write_table("new_classes", header, ranking, COMMAND)
    header = ["", "classes enrolled", "cosine, 5 examples"]
    header += ["learned, 5 examples", "learned, 1 example"]
    write_table("open_set", header, enrolment, COMMAND)


def drawn_pairs(X, y, X_new, y_new):
    pairs, signs = next(Constraints(y).iter_pairs(4000, random_state=0))
    new, new_signs = next(Constraints(y_new).iter_pairs(4000, random_state=0))
    return X[pairs], signs, X_new[new], new_signs


def faces():
    data = archive("lfw_pairs")
    pairs, signs = data["X"].astype(float)[data["pairs"]], data["pair_y"]
    train = data["fold"] < np.unique(data["fold"])[-2]
    return pairs[train], signs[train], pairs[~train], signs[~train]


def verification():
    tasks = {
        name.partition("_")[0]: drawn_pairs(*embeddings(name))
        for name in EMBEDDINGS[:3]
    }
    tasks["lfw"] = faces()
    for name in ("letter", "segment", "satimage"):
        X, y = load(name)
        tasks[name] = drawn_pairs(*unseen(StandardScaler().fit_transform(X), y))
    rows = []
    for name, (pairs, signs, *new) in tasks.items():
        learners = (
            ITML(random_state=0),
            KISSME(shrinkage="auto"),
            InfoNCE(random_state=0),
        )
        models = [None, Normalizer().fit(pairs[:, 0])]
        models += [learner.fit(pairs, signs) for learner in learners]
        scores = [f"{verification_scores(m, *new)['roc_auc']:.3f}" for m in models]
        rows.append([name, pairs.shape[2], *scores])
    header = ["ROC AUC", "features", "Euclidean", "cosine", "ITML", "KISSME, shrunk"]
    write_table("verification", [*header, "InfoNCE"], rows, COMMAND)


def calibration():
    (pairs, signs, new, new_signs), rows = faces(), []
    for cls in (ITML, KISSME, GMML, InfoNCE):
        model = cls(random_state=0) if cls is InfoNCE else cls()
        losses = [
            log_loss(
                new_signs,
                model.fit(pairs, signs, calibration_params={"cv": cv}).predict_proba(
                    new
                ),
            )
            for cv in (None, 4)
        ]
        rows.append([cls.__name__, *(f"{loss:.3f}" for loss in losses)])
    write_table(
        "calibration", ["log loss", "training pairs", "``'cv': 4``"], rows, COMMAND
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*too sure")
    if all(map(archive, EMBEDDINGS)):
        ranking_and_enrolment()
        verification()
        calibration()
