"""The published objectives, written plainly, to judge any library's result by."""

import numpy as np
from scipy.special import softmax
from sklearn.metrics import pairwise_distances_chunked

from metric_learn import Constraints


def _sum_over_rows(Z, func):
    def reduce(squared, start):
        rows = np.arange(start, start + len(squared))
        squared[rows - start, rows] = np.inf
        return func(rows, squared)

    options = {"metric": "euclidean", "squared": True, "working_memory": 64}
    return sum(
        map(np.sum, pairwise_distances_chunked(Z, reduce_func=reduce, **options))
    )


def nca(L, X, y, **_):
    def errors(rows, squared):
        return np.sum(softmax(-squared, axis=1) * (y[rows, None] != y), axis=1)

    return _sum_over_rows(X @ L.T, errors)


def mlkr(L, X, y, **_):
    return _sum_over_rows(X @ L.T, lambda i, d: (y[i] - softmax(-d, axis=1) @ y) ** 2)


def lmnn(L, X, y, **_):
    Z = X @ L.T
    triplets = Constraints(y).generate_knntriplets(X, 3, 1)
    targets = triplets[np.argsort(triplets[:, 0], kind="stable"), 1].reshape(-1, 3)
    pull = np.sum((Z[:, None] - Z[targets]) ** 2, axis=2)

    def push(rows, squared):
        squared[y[rows, None] == y] = np.inf
        return sum(np.maximum(1 + d[:, None] - squared, 0).sum(1) for d in pull[rows].T)

    return (pull.sum() + _sum_over_rows(Z, push)) / 2


def scml(L, X, y, **_):
    a, b, c = (X @ L.T)[Constraints(y).generate_knntriplets(X, 3, 10).T]
    margins = np.sum((a - c) ** 2, axis=1) - np.sum((a - b) ** 2, axis=1)
    return np.maximum(1 - margins, 0).mean() + 1e-5 * np.sum(L**2)


def mmc(L, pairs, signs, **_):
    """Return minus the dissimilar pairs' distances, with the constraint made tight."""
    V = pairs[:, 0] - pairs[:, 1]
    squared = np.sum((V @ L.T) ** 2, axis=1)
    scale = np.sum(V[signs == 1] ** 2) / 100 / squared[signs == 1].sum()
    return -np.sqrt(scale * squared[signs == -1]).sum()


OBJECTIVES = {
    "NCA": nca,
    "MLKR": mlkr,
    "LMNN": lmnn,
    "SCML_Supervised": scml,
    "MMC_Supervised": mmc,
}
