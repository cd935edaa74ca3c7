"""First guesses at the clusters, each as every row's share in every cluster."""

import numpy as np
from numpy.random import Generator
from sklearn.cluster import kmeans_plusplus

from .._numerics.answers import Answers
from .._numerics.arrays import Array, squared_norms
from .._numerics.kmeans import lloyd
from .._numerics.mixture import Linear, Whitened, linear_logits
from .._numerics.moments import centre
from .._numerics.units import answer_units
from .._solvers import lbfgs

#: Columns whose spreads are within this factor are as good as standardised.
_EVEN = 3
_KMEANS_ROUNDS = 20
_REGRESSION_STEPS = 25
#: The regression starts from a ridge fit to this logit for a row's own cluster.
_CONFIDENCE, _START_RIDGE = 3.0, 0.1


def column_scalings(X: Array, answers: Answers) -> list[Array]:
    """Return the user's units, and standard ones too if answers can choose."""
    variances = squared_norms(centre(X)[1].T) / len(X)
    units = answer_units(X, variances, answers.pairs, answers.same)
    spreads = np.sqrt(variances) * units
    live = spreads > 0
    if not len(answers) or spreads.max() <= _EVEN * spreads[live].min():
        return [units]
    return [units, np.divide(units, spreads, out=np.zeros_like(units), where=live)]


def one_hot(labels: Array, n_clusters: int) -> Array:
    """Give each row all its share in its own cluster."""
    return (labels == np.arange(n_clusters)[:, None]).astype(float)


def k_means(X: Array, n_clusters: int, rng: Generator) -> Array:
    """Run k-means once."""
    centres, _ = kmeans_plusplus(X, n_clusters, random_state=int(rng.integers(2**31)))
    return one_hot(lloyd(X, centres, _KMEANS_ROUNDS)[1], n_clusters)


def regression(data: Whitened, answers: Answers, shares: Array) -> Linear:
    """Move the borders of the clusters to where they predict the answers best.

    This is a logistic regression whose only labels are the answers. Its penalty is
    that of half-whitened rows, which lets a faint direction count if they insist.
    """
    scale = np.sqrt(data.spreads / np.mean(data.Z**2 * data.spreads))
    X = np.column_stack([data.Z * scale, np.ones(len(data.Z))])
    # The columns are orthogonal, so a ridge regression is one division.
    start = _CONFIDENCE * shares @ X / (squared_norms(X.T) + _START_RIDGE * len(X))
    first, second = X[answers.pairs.T]

    def objective(W: Array) -> tuple[float, Array]:
        loss, by_first, by_second = answers.surprise(W @ first.T, W @ second.T)
        return loss + np.sum(W**2) / 2, by_first @ first + by_second @ second + W

    W = lbfgs(objective, start, max_iter=_REGRESSION_STEPS, tol=1e-3).solution
    return np.column_stack([W[:, :-1] * scale, W[:, -1]])


def steer(data: Whitened, answers: Answers, shares: Array) -> Array:
    """Return the clusters of that regression, if there are answers."""
    if not len(answers):
        return shares
    logits = linear_logits(regression(data, answers, shares), data.Z)
    return one_hot(logits.argmax(axis=0), len(shares))
