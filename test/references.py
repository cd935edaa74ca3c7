"""The objectives as plain loops, sharing no code with the library."""

import numpy as np
from scipy.optimize import minimize_scalar


def squared(M, u, v):
    return (u - v) @ M @ (u - v)


def finite_differences(func, x, step=1e-6):
    gradient = np.zeros_like(x)
    for place in np.ndindex(x.shape):
        shift = np.zeros_like(x)
        shift[place] = step
        gradient[place] = (func(x + shift) - func(x - shift)) / (2 * step)
    return gradient


def divergence(M, prior):
    relative = M @ np.linalg.inv(prior)
    return np.trace(relative) - np.linalg.slogdet(relative)[1]


def itml_slack(M, pairs, y, bounds, weights):
    total = 0.0
    for (u, v), label, weight in zip(pairs, y, weights, strict=True):
        r = squared(M, u, v) / (bounds[0] if label == 1 else bounds[1])
        if (r > 1) if label == 1 else (r < 1):
            total += weight * (r - np.log(r) - 1)
    return total


def lsml_loss(M, quadruplets, weights):
    return sum(
        weight * max(squared(M, a, b) ** 0.5 - squared(M, c, d) ** 0.5, 0) ** 2
        for (a, b, c, d), weight in zip(quadruplets, weights, strict=True)
    )


def triplet_hinges(M, triplets):
    return np.array(
        [max(1 + squared(M, a, b) - squared(M, a, c), 0) for a, b, c in triplets]
    )


def neighbor_probabilities(L, X):
    P = np.zeros((len(X), len(X)))
    for i in range(len(X)):
        distances = np.sum(((X - X[i]) @ L.T) ** 2, axis=1)
        distances[i] = np.inf
        P[i] = np.exp(distances.min() - distances)
        P[i] /= P[i].sum()
    return P


def nca_errors(L, X, y):
    P = neighbor_probabilities(L, X)
    return len(X) - sum(P[i, y == y[i]].sum() for i in range(len(X)))


def mlkr_error(L, X, y):
    return np.sum((y - neighbor_probabilities(L, X) @ y) ** 2)


def targets(X, y, k):
    """Return a list of each point's nearest others of its class."""
    found = []
    for i in range(len(X)):
        others = np.flatnonzero((y == y[i]) & (np.arange(len(X)) != i))
        found.append(others[np.argsort(np.sum((X[others] - X[i]) ** 2, axis=1))[:k]])
    return found


def lmnn_loss(distances_from, y, targets, mu):
    """`distances_from(i)` gives the squared distance from point i to every point."""
    total = 0.0
    for i, own in enumerate(targets):
        distances = distances_from(i)
        for j in own:
            push = np.maximum(1 + distances[j] - distances[y != y[i]], 0).sum()
            total += mu * distances[j] + (1 - mu) * push
    return total


def embedded(Z):
    return lambda i: np.sum((Z - Z[i]) ** 2, axis=1)


def lfda_scatters(X, y, k):
    n, d = X.shape
    sigma = [
        np.linalg.norm(X[i] - X[own[-1]]) if len(own) else 0
        for i, own in enumerate(targets(X, y, k))
    ]
    within, between = np.zeros((d, d)), np.zeros((d, d))
    for i, j in np.ndindex(n, n):
        v, size = X[i] - X[j], np.sum(y == y[i])
        if y[i] == y[j]:
            scale = sigma[i] * sigma[j]
            affinity = np.exp(-v @ v / scale) if scale else 0
            within += affinity / size * np.outer(v, v) / 2
            between += affinity * (1 / n - 1 / size) * np.outer(v, v) / 2
        else:
            between += np.outer(v, v) / n / 2
    return within, between


def pair_scatter(pairs):
    return sum(np.outer(u - v, u - v) for u, v in pairs)


def matrix_power(P, power):
    values, vectors = np.linalg.eigh(P)
    return (vectors * values**power) @ vectors.T


def infonce(logits, pairs, weights, similar, documents=None):
    """Return the mean loss of the matches, given the logit of every two points."""
    matched = {tuple(pair) for pair in np.r_[pairs[similar], pairs[similar, ::-1]]}
    total, documents = 0.0, set(pairs[:, 1]) if documents is None else documents
    for (q, d), weight in zip(pairs[similar], weights[similar], strict=True):
        negatives = [r for r in documents if r != q and (q, r) not in matched]
        total -= weight * np.log(
            np.exp(logits[q, d]) / np.exp(logits[q, [d, *negatives]]).sum()
        )
    if not similar.all():
        signs, own = np.where(similar, 1, -1), logits[tuple(pairs.T)]
        balanced = weights * np.where(
            similar, 1, weights[similar].sum() / weights[~similar].sum()
        )
        total += (
            0.1
            * minimize_scalar(
                lambda t: balanced @ np.log1p(np.exp(signs * (t - own)))
            ).fun
        )
    return total / weights[similar].sum()
