"""What the ledger fits, and how it scores that: in points, and higher is better.

This runs on the package of any commit, so it uses only public names.
"""

import sys
import time
import warnings
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
from sklearn.metrics import adjusted_rand_score, f1_score, r2_score

from .sets import load, split

_TUPLES, _ANSWERS, _MOST_QUERIES = 2000, 100, 1000


@dataclass(frozen=True)
class Case:
    """An estimator with its settings, and the data that it can afford.

    `feed` says what it learns from: the rows, tuples of some size, or answers.
    """

    path: str
    settings: dict = field(default_factory=dict)
    kinds: tuple = ("classes",)
    feed: str | int = "rows"
    most_rows: int = 2000
    most_features: int = 100

    @property
    def learner(self):
        return self.path.rpartition(".")[2]

    @property
    def name(self):
        settings = ", ".join(f"{key}={value!r}" for key, value in self.settings.items())
        return f"{self.learner}({settings})"

    def suits(self, kind, name):
        return kind in self.kinds and load(name)[0].shape[1] <= self.most_features


def _with_supervised(name, size, **limits):
    return Case(name, feed=size, **limits), Case(f"{name}_Supervised", **limits)


_FLAT = {"n_components": 2}
_ALL = {"most_rows": 14_000, "most_features": 400}
_WIDE, _SLOW = {"most_features": 400}, {"most_rows": 500}
CASES = [
    Case("NCA", **_ALL),
    Case("NCA", _FLAT),
    Case("NCA", {"solver": "lbfgs"}),
    Case("LMNN", **_ALL),
    Case("LMNN", _FLAT, most_rows=1000),
    Case("LMNN", {"n_passes": 3}, most_rows=14_000, most_features=20),
    Case("MLKR", kinds=("real",), **_ALL),
    Case("MLKR", _FLAT, kinds=("real",)),
    Case("Covariance", **_WIDE),
    Case("LFDA", **_WIDE),
    Case("LFDA", _FLAT),
    Case("RCA", **_WIDE),
    Case("RCA", _FLAT),
    Case("RCA_Supervised"),
    *_with_supervised("ITML", 2),
    *_with_supervised("MMC", 2),
    *_with_supervised("SDML", 2),
    *_with_supervised("KISSME", 2),
    *_with_supervised("GMML", 2),
    *_with_supervised("LSML", 4),
    *_with_supervised("SCML", 3, most_rows=1000),
    *_with_supervised("SchultzJoachims", 3, **_SLOW),
    *_with_supervised("OASIS", 3, **_SLOW),
    *_with_supervised("HDSL", 3, most_rows=200, most_features=20),
    Case("TripletEmbedding", feed=3, most_rows=1000),
    Case("GBLMNN", **_SLOW),
    Case("MultiMetricLMNN", most_rows=1000),
    Case("LMkNN", kinds=("labels",), **_WIDE),
    Case("InfoNCE", kinds=("matches",), **_ALL),
    Case("InfoNCE", {"n_components": 64}, kinds=("matches",), **_ALL),
    Case("InfoNCE_Supervised", most_rows=4000, most_features=400),
    Case("RFMClassifier", most_rows=3000),
    Case("RFMClassifier", _FLAT, **_SLOW),
    Case("RFMRegressor", kinds=("real",), **_ALL),
    Case("cluster.ConstrainedClustering", feed="answers", most_rows=1000),
    Case("model_selection.BestMetricCV", most_rows=200, most_features=20),
]


def prefer(folder):
    """Have this process use the package in `folder`."""
    sys.path.insert(0, folder)
    import metric_learn

    assert metric_learn.__file__.startswith(folder)


def _draw(y, anchors, same, rng):
    """Return for each anchor a random row of its own class, or of another."""
    return [rng.choice(np.flatnonzero((y == y[i]) == same)) for i in anchors]


def _arguments(feed, data, rng):
    """Return the positional and the keyword arguments of `fit`."""
    X, y = data.X, data.y
    if data.kind == "matches":
        return [np.stack([X, y], axis=1)], {}
    if feed == "rows":
        return [X, y], {}
    if feed == "answers":
        pairs = np.array([rng.choice(len(X), 2, False) for _ in range(_ANSWERS)])
        return [X], {"pairs": pairs, "pair_y": np.equal(*y[pairs.T])}
    a = rng.integers(len(X), size=_TUPLES)
    near, far = _draw(y, a, True, rng), _draw(y, a, False, rng)
    if feed == 2:
        signs = np.repeat([1, -1], _TUPLES)
        return [X[np.c_[np.r_[a, a], near + far]], signs], {}
    return [X[np.c_[a, near, far] if feed == 3 else np.c_[a, near, a, far]]], {}


def _map_at_r(model, X, y):
    """Let some of the rows query the others."""
    sizes, own = np.bincount(y), y[:_MOST_QUERIES]
    found = model.search(X[:_MOST_QUERIES], X, sizes.max())[1][:, 1:]
    ranks, r = np.arange(1, sizes.max()), np.maximum(sizes[own] - 1, 1)
    hits = (y[found] == own[:, None]) & (ranks <= r[:, None])
    return np.mean(np.sum(hits * hits.cumsum(axis=1) / ranks, axis=1) / r)


def _scores(model, case, data, is_embedding):
    if case.feed == "answers":
        return {"ARI": adjusted_rand_score(data.y, model.labels_)}
    if data.kind == "matches":
        table = model.pairwise_score(data.X_test, data.y_test)
        return {"MRR": np.mean(1 / np.sum(table >= np.diag(table)[:, None], axis=1))}
    if case.feed == "rows" and hasattr(model, "predict"):
        name = "R2" if data.kind == "real" else "accuracy"
        return {name: model.score(data.X_test, data.y_test)}
    if hasattr(model, "search"):
        near = data.y[model.search(data.X_test, data.X, 5)[1]]
    else:
        Z, Z_test = model.transform(data.X), model.transform(data.X_test)
        near = data.y[np.argsort(np.sum((Z_test[:, None] - Z) ** 2, axis=2))[:, :5]]
    if data.kind == "real":
        return {"R2": r2_score(data.y_test, near.mean(axis=1))}
    if data.kind == "labels":
        return {"F1": f1_score(data.y_test, near.mean(axis=1) > 0.5, average="micro")}
    # Three neighbours vote, and a tie goes to the nearest.
    votes = np.where(near[:, 1] == near[:, 2], near[:, 1], near[:, 0])
    found = {"accuracy": np.mean(votes == data.y_test)}
    if is_embedding:
        found["MAP@R"] = _map_at_r(model, data.X_test, data.y_test)
    return found


def run(case, kind, name, seed):
    """Return the scores and the CPU seconds of a fit, or why there are none."""
    import metric_learn

    warnings.simplefilter("ignore")
    data = split(kind, name, seed, case.most_rows)
    given, keywords = _arguments(case.feed, data, np.random.default_rng(seed))
    try:
        model = attrgetter(case.path)(metric_learn)(**case.settings)
    except (AttributeError, TypeError):
        return {"absent": True}
    wanted = {"random_state": seed, "n_clusters": len(np.unique(data.y))}
    model.set_params(**{k: v for k, v in wanted.items() if k in model.get_params()})
    start = time.process_time()
    try:
        model.fit(*given, **keywords)
    except ValueError as error:
        return {"error": str(error)}
    seconds, scores = time.process_time() - start, {}
    for score, value in _scores(model, case, data, "minilm" in name).items():
        scores[score] = 100 * float(value)
    return {"scores": scores, "seconds": seconds}
