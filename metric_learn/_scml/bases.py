"""Directions from which a metric can be composed."""

from itertools import chain
from math import ceil

import numpy as np
from numpy.random import Generator

from .._data.moments import centre
from .._data.tuples import Tuples
from .._fitting.kmeans import lloyd
from .._numerics.arrays import Array, narrow, ranks_within, slices, squared_norms
from .._numerics.linalg import eigh, fix_signs, inverse_spread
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
#: The neighbourhoods that are solved in one call, which saves its overhead.
_STACK = 8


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
    """Solve stacks of ``(CᵀC + diag(ridge)) X = B``, in the rows of `C` if fewer."""
    n = C.shape[-2]
    if n >= len(ridge):
        return np.linalg.solve(C.swapaxes(-1, -2) @ C + np.diag(ridge), B)
    root = ridge[:, None] ** -0.5
    C, B = C * root.T, B * root
    Ct = C.swapaxes(-1, -2)
    return root * (B - Ct @ np.linalg.solve(C @ Ct + np.eye(n), C @ B))


def _fisher_directions(X: Array, counts: Array, ridge: Array) -> list[Array]:
    """Return the discriminant directions of each of a stack of neighbourhoods.

    Each is sorted by class, and has the same `counts` of its classes.
    """
    means = np.add.reduceat(X, np.cumsum(counts) - counts, axis=1) / counts[:, None]
    centred, n = X - np.repeat(means, counts, axis=1), counts.sum()
    means -= means[:, :1].copy()
    between = (means - (counts @ means)[:, None] / n) * np.sqrt(counts)[:, None]
    solved = _solve_ridge(centred, n * ridge, between.swapaxes(1, 2))
    values, vectors = np.linalg.eigh(between @ solved)
    useful = values > 1e-9 * values[:, -1:]
    return [V.T[keep][::-1] for V, keep in zip(solved @ vectors, useful, strict=True)]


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

    def neighborhoods(point: Array) -> list[Array]:
        distances = norms - X @ (2 * point)
        order = np.argsort(distances, kind="stable")
        order = order[np.argsort(narrow(labels)[order], kind="stable")]
        nearest = np.argsort(distances[order[starts]])[:_LOCAL_CLASSES]
        local = np.bincount(labels[starts[nearest]], minlength=len(sizes))[labels] > 0
        return [order[local & (ranks < size)] for size in _NEIGHBORHOODS]

    def around(points: Array) -> Array:
        by_size = [
            _fisher_directions(
                X[np.array(rows)],
                np.unique(labels[rows[0]], return_counts=True)[1],
                ridge,
            )
            for rows in zip(*map(neighborhoods, points), strict=True)
        ]
        return np.vstack(list(chain(*zip(*by_size, strict=True))))

    n_centres = min(ceil(n_basis / each), len(X))
    sample = X[rng.permutation(len(X))[: _POINTS_PER_CENTRE * n_centres]]
    centres, _ = lloyd(sample, sample[:n_centres], _KMEANS_ROUNDS)
    # Neighbourhoods that hold all the classes have one shape, and are solved together.
    stacks = slices(n_centres, _STACK if len(starts) <= _LOCAL_CLASSES else 1)
    bases = np.vstack(list(parallel_map(lambda part: around(centres[part]), stacks)))
    if not len(bases):
        raise ValueError(
            "The classes have the same points, so no direction parts them."
        )
    return unit_rows(fix_signs(bases[:n_basis].T).T)
