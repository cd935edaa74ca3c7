"""Tables: the recursive feature machines beside scikit-learn's predictors, and more.

Name the parts to run: accuracy, others, mid, rows, scale, search or choice. The default
is all whose data is at hand.
"""

import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import datasets
from sklearn.base import clone
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import (
    KFold,
    PredefinedSplit,
    StratifiedKFold,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR
from skrub import tabular_pipeline
from threadpoolctl import threadpool_limits

from metric_learn import Covariance, RFMClassifier, RFMRegressor
from metric_learn.inspection import predict_interval
from metric_learn.model_selection import BestMetricCV
from metric_learn.neighbors import MetricNearestNeighbors
from metric_learn.preprocessing import make_table_pipeline

from .data import archive, hidden_classes, split
from .measure import best_time, measure
from .results import RESULTS, write_table

COMMAND = "python -m bench.tables"
NAMES = ["RFM", "random forest", "boosting", "SVM"]
CLASSIFIERS = [
    RFMClassifier(random_state=0),
    RandomForestClassifier(random_state=0),
    HistGradientBoostingClassifier(random_state=0),
    SVC(),
]
REGRESSORS = [
    RFMRegressor(random_state=0),
    RandomForestRegressor(random_state=0),
    HistGradientBoostingRegressor(random_state=0),
    SVR(),
]


def scaled(scaler, X, X_test, y, y_test):
    return scaler.fit_transform(X), scaler.transform(X_test), y, y_test


def folds(X, y, splitter, scaler):
    X = np.asarray(X, float)
    return [scaled(scaler, X[a], X[b], y[a], y[b]) for a, b in splitter.split(X, y)]


def uci17():
    """Return the ten folds of each table."""
    data = archive("uci17")
    return {
        name: folds(
            data[f"{name}/X"],
            data[f"{name}/y"],
            PredefinedSplit(data[f"{name}/fold"]),
            MinMaxScaler(),
        )
        for name in sorted({key.partition("/")[0] for key in data})
    }


def raw_table(name, target):
    frame = pd.read_csv(Path(os.environ.get("METRIC_LEARN_DATA", "data")) / name)
    y = frame.pop(target).to_numpy()
    splits = StratifiedKFold(3, shuffle=True, random_state=0).split(frame, y)
    return [(frame.iloc[a], frame.iloc[b], y[a], y[b]) for a, b in splits]


def evaluate(model, parts, auc=False):
    """Return the mean score and log loss over the folds, and the seconds for all."""
    found, start = [], time.perf_counter()
    for X, X_test, y, y_test in parts:
        fitted, loss = clone(model).fit(X, y), np.nan
        if hasattr(fitted, "predict_proba"):
            values = fitted.predict_proba(X_test)
            loss = log_loss(y_test, values, labels=fitted.classes_)
        if not auc:
            found.append((fitted.score(X_test, y_test), loss))
            continue
        values = fitted.decision_function(X_test) if np.isnan(loss) else values[:, 1]
        found.append((roc_auc_score(y_test, values), loss))
    return *np.mean(found, axis=0), time.perf_counter() - start


def row(name, measure, values, digits=3):
    return [name, measure, *("" if np.isnan(v) else f"{v:.{digits}f}" for v in values)]


def uci17_rows():
    found = [[evaluate(m, parts) for m in CLASSIFIERS] for parts in uci17().values()]
    accuracy, loss, seconds = np.mean(found, axis=0).T
    yield row("uci17", "accuracy", accuracy)
    yield row("uci17", "log loss", loss)
    yield row("uci17", "seconds in all", seconds * len(found), 0)


def other_target_rows():
    for name, target in (("titanic", "survived"), ("adult", "income")):
        parts = raw_table(f"{name}.csv", target)
        found = [evaluate(make_table_pipeline(m), parts, True) for m in CLASSIFIERS]
        auc, loss, _ = np.transpose(found)
        yield row(name, "ROC AUC", auc)
        yield row(name, "log loss", loss)
    X, y = (archive("kin8nm")[key].astype(float) for key in "Xy")
    parts = [scaled(StandardScaler(), X[:2000], X[2000:], y[:2000], y[2000:])]
    yield row("kin8nm", "R²", [evaluate(m, parts)[0] for m in REGRESSORS])
    data = archive("letter")
    parts = [scaled(StandardScaler(), *split(data["X"].astype(float), data["y"]))]
    accuracy, loss, _ = np.transpose([evaluate(m, parts) for m in CLASSIFIERS])
    yield row("letter", "error, %", 100 * (1 - accuracy), 2)
    yield row("letter", "log loss", loss)


def accuracy():
    rows = [*uci17_rows(), *other_target_rows()]
    write_table("tables", ["data", "measure", *NAMES], rows, f"{COMMAND} accuracy")


def other_rows():
    classes = {
        name: [archive(name)[key] for key in "Xy"]
        for name in ("vowel", "segment", "satimage")
    }
    classes["wine"] = datasets.load_wine(return_X_y=True)
    classes["digits"] = datasets.load_digits(return_X_y=True)
    targets = {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "Friedman 1": datasets.make_friedman1(1000, 20, noise=1, random_state=0),
        "Friedman 3": datasets.make_friedman3(1000, noise=0.1, random_state=0),
    }
    for tables, models, splitter, name in [
        (classes, CLASSIFIERS, StratifiedKFold, "accuracy"),
        (targets, REGRESSORS, KFold, "R²"),
    ]:
        for table, (X, y) in tables.items():
            cv = splitter(3, shuffle=True, random_state=0)
            parts = folds(X, y, cv, StandardScaler())
            yield row(table, name, [evaluate(m, parts)[0] for m in models])


def others():
    header = ["data", "measure", *NAMES]
    write_table("tables_others", header, list(other_rows()), f"{COMMAND} others")


MID_SIZED = ["phoneme", "california_housing", "bank_marketing", "house_sales", "ames"]


def mid_sized(name):
    """Return the split of a raw table, and whether it has classes."""
    folder = Path(os.environ.get("METRIC_LEARN_DATA", "data"), "tables")
    frame = pd.read_csv(folder / f"{name}.csv.gz")
    y = frame.pop(frame.columns[-1]).to_numpy()
    classes = len(set(y)) == 2
    X, X_test, y, y_test = train_test_split(
        frame, y, test_size=0.25, random_state=0, stratify=y if classes else None
    )
    return (X[:10_000], X_test, y[:10_000], y_test), classes


def contenders(classes):
    ours = make_table_pipeline(clone((CLASSIFIERS if classes else REGRESSORS)[0]))
    return ours, tabular_pipeline(clone((CLASSIFIERS if classes else REGRESSORS)[2]))


def auc_or_r2(model, X, y):
    if hasattr(model, "predict_proba"):
        return roc_auc_score(y, model.predict_proba(X)[:, 1])
    return model.score(X, y)


def interval_cells(model, X, y):
    low, high = predict_interval(model, X).T
    covered = np.mean((low <= y) & (y <= high))
    constant = 2 * np.quantile(np.abs(model.predict(X) - y), covered)
    return [f"{covered:.3f}", f"{np.mean(high - low) / constant:.2f}"]


def mid():
    found, ratios = [], []
    for name in MID_SIZED:
        (X, X_test, y, y_test), classes = mid_sized(name)
        models = contenders(classes)
        with threadpool_limits(1):
            ours, theirs = (best_time(partial(m.fit, X, y), 3, 4) for m in models)
        ratios.append(ours / theirs)
        scores = [f"{auc_or_r2(m, X_test, y_test):.3f}" for m in models]
        cells = ["", ""] if classes else interval_cells(models[0], X_test, y_test)
        found.append(
            [
                name,
                "ROC AUC" if classes else "R²",
                *scores,
                f"{ratios[-1]:.1f}×",
                *cells,
            ]
        )
    found.append(["geometric mean", "", "", "", f"{gmean(ratios):.1f}×", "", ""])
    header = ["data", "measure", "RFM", "boosting", "time ratio", "coverage", "width"]
    write_table("tables_mid", header, found, f"{COMMAND} mid")


def rows():
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
    for ax, name in zip(axes, MID_SIZED, strict=False):
        (X, X_test, y, y_test), classes = mid_sized(name)
        sizes = [n for n in (500, 1000, 2048, 2100, 3000, 5000) if n < len(X)] + [
            len(X)
        ]
        for label, model in zip(NAMES[::2], contenders(classes), strict=True):
            scores = [auc_or_r2(model.fit(X[:n], y[:n]), X_test, y_test) for n in sizes]
            print(name, label, np.round(scores, 3))
            ax.plot(sizes, scores, ".-", label=label)
        ax.set(
            title=name, xlabel="training rows", ylabel="ROC AUC" if classes else "R²"
        )
    axes[0].legend()
    figure.savefig(RESULTS / "tables_rows.png", dpi=100)


def scale():
    X, y, _ = hidden_classes(110_000)
    rows = []
    # The forest and the SVM are left out, as they are slow at this size.
    for name, model in zip(NAMES[::2], map(clone, CLASSIFIERS[::2]), strict=True):
        seconds, memory = measure(partial(model.fit, X[:100_000], y[:100_000]))
        score = model.score(X[100_000:], y[100_000:])
        rows.append([name, f"{seconds:.0f}", f"{memory:.0f}", f"{score:.3f}"])
    header = ["100,000 × 50, 20 classes", "seconds to fit", "MB added", "accuracy"]
    write_table("tables_scale", header, rows, f"{COMMAND} scale")


def search():
    X = np.random.default_rng(0).standard_normal((100_001, 384), np.float32)
    query, gallery, learner = X[:1], X[1:], Covariance().fit(X[:5000])
    index = MetricNearestNeighbors(FrozenEstimator(learner)).fit(gallery)
    calls = {
        "``search``": partial(learner.search, query, gallery),
        "``MetricNearestNeighbors``": partial(index.kneighbors, query),
    }
    rows = [[name, f"{1000 * best_time(call):.0f}"] for name, call in calls.items()]
    header = ["one query in 100,000 × 384", "milliseconds"]
    write_table("tables_search", header, rows, f"{COMMAND} search")


def choice_row(name, parts):
    knn = KNeighborsClassifier(3)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No learner")
        chosen = evaluate(make_pipeline(BestMetricCV(random_state=0), knn), parts)[0]
    return [name, evaluate(knn, parts)[0], chosen]


def choice():
    rows = [choice_row(name, parts) for name, parts in uci17().items()]
    rows.append(["mean", *np.mean([values for _, *values in rows], axis=0)])
    rows = [[name, f"{plain:.3f}", f"{best:.3f}"] for name, plain, best in rows]
    header = ["3-NN accuracy", "plain distance", "BestMetricCV"]
    write_table("tables_choice", header, rows, f"{COMMAND} choice")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (accuracy, others, mid, rows, scale, search, choice)
    }
    at_hand = parts if archive("uci17") else ["scale", "search"]
    for name in sys.argv[1:] or at_hand:
        parts[name]()
