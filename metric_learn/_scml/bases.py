"""Directions from which a metric can be composed."""

import numpy as np
from numpy.random import Generator

from .._data.moments import centre, centre_groups
from .._data.tuples import Tuples
from .._fitting.kmeans import lloyd
from .._numerics.arrays import Array, ranks_within, squared_norms
from .._numerics.linalg import eigh, inverse_spread
from .._numerics.threads import parallel_map

#: The points of each class in a small and in a large neighbourhood.
_NEIGHBORHOODS = (10, 20)
#: The classes that one neighbourhood tells apart, at most.
_LOCAL_CLASSES = 30
#: Groups of triplets in a row that may yield no direction, before the search ends.
_PATIENCE = 20
#: Centres only need to spread over the data: these points each, and rounds, will do.
_POINTS_PER_CENTRE, _KMEANS_ROUNDS = 50, 5
#: This much of each column's own variance keeps a few points' scatter invertible.
_RIDGE = 1e-3


def unit_rows(vectors: Array) -> Array:
    """Scale each row to length 1."""
    return vectors / np.sqrt(squared_norms(vectors))[:, None]


def triplet_bases(
    triplets: Tuples, units: Array, n_basis: int, rng: Generator
) -> Array:
    """Return directions along which random groups of triplets are well ordered."""
    size = min(max(triplets.n_features, 2), max(1, len(triplets) // 2))
    found, count, misses = [], 0, 0
    while count < n_basis and misses < _PATIENCE:
        a, b, c = triplets.sample(rng, size).rows.read()
        V = np.vstack([a - c, a - b]) * units
        # Few triplets in many dimensions: the eigenvectors lie in their span.
        span = np.linalg.qr(V.T)[0]
        far, near = np.split(V @ span, 2)
        values, vectors = eigh(far.T @ far - near.T @ near)
        found.append((span @ vectors[:, values > 1e-10 * np.abs(values).max()]).T)
        count += len(found[-1])
        misses = 0 if len(found[-1]) else misses + 1
        if len(found) >= 4 * len(triplets) + _PATIENCE:
            break
    if not count:
        raise ValueError(
            "In no direction is the third point of a triplet farther than the second. "
            "Check their order, and that the points are not all identical."
        )
    return np.vstack(found)[:n_basis] * units


def _solve_ridge(C: Array, ridge: Array, B: Array) -> Array:
    """Solve ``(CᵀC + diag(ridge)) X = B``, in the rows of `C` if those are fewer."""
    if len(C) >= len(ridge):
        return np.linalg.solve(C.T @ C + np.diag(ridge), B)
    root = ridge[:, None] ** -0.5
    C, B = C * root.T, B * root
    return root * (B - C.T @ np.linalg.solve(C @ C.T + np.eye(len(C)), C @ B))


def _fisher_directions(X: Array, labels: Array, ridge: Array) -> Array:
    """Return the discriminant directions of a few points, sorted by class."""
    counts, means, centred = centre_groups(X, labels)
    between = (means - counts @ means / len(X)) * np.sqrt(counts)[:, None]
    solved = _solve_ridge(centred, len(X) * ridge, between.T)
    values, vectors = eigh(between @ solved)
    return (solved @ vectors[:, values > 1e-9 * values[0]]).T


def local_discriminant_bases(
    X: Array, labels: Array, n_basis: int, rng: Generator
) -> Array:
    """Return Fisher's directions around k-means centres, for `X` sorted by class."""
    _, X = centre(X)
    scale = inverse_spread(X.var(axis=0))
    ridge = _RIDGE / np.where(scale > 0, scale, scale[scale > 0].min()) ** 2
    sizes, norms = np.bincount(labels), squared_norms(X)
    ranks, starts = ranks_within(sizes), (np.cumsum(sizes) - sizes)[sizes > 0]
    each = len(_NEIGHBORHOODS) * min(len(starts) - 1, _LOCAL_CLASSES - 1, X.shape[1])

    def around(point: Array) -> Array:
        order = np.lexsort((distances := norms - X @ (2 * point), labels))
        nearest = np.argsort(distances[order[starts]])[:_LOCAL_CLASSES]
        local = np.isin(labels, labels[starts[nearest]])
        groups = (order[local & (ranks < size)] for size in _NEIGHBORHOODS)
        return np.vstack([_fisher_directions(X[g], labels[g], ridge) for g in groups])

    n_centres = min(-(-n_basis // each), len(X))
    sample = X[rng.permutation(len(X))[: _POINTS_PER_CENTRE * n_centres]]
    centres, _ = lloyd(sample, sample[:n_centres], _KMEANS_ROUNDS)
    bases = np.vstack(list(parallel_map(around, list(centres))))[:n_basis]
    if not len(bases):
        raise ValueError(
            "The classes have the same points, so no direction parts them."
        )
    return unit_rows(bases)
