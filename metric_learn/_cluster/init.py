"""First guesses at the clusters, each as the responsibilities for every row."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import pdist
from sklearn.cluster import kmeans_plusplus

from .._data.moments import centre
from .._data.rows import Rows
from .._data.sampling import sample_distinct_points
from .._data.tuples import Tuples
from .._data.units import answer_units
from .._fitting.itml import ITMLProblem, fit_itml
from .._fitting.kmeans import lloyd
from .._fitting.solver import Solver
from .._numerics.arrays import Array, squared_norms
from .._numerics.linalg import RANK_TOLERANCE
from .._solvers import lbfgs
from .constraints import Answers
from .mixture import Linear, Whitened, linear_logits

#: Columns whose spreads are within this factor are as good as standardised.
_EVEN = 3
_KMEANS_ROUNDS = 20
_REGRESSION_STEPS = 25
#: The regression starts from a ridge fit to this logit for a row's own cluster.
_CONFIDENCE, _START_RIDGE = 3.0, 0.1
#: The rows whose distances give ITML's bounds.
_BOUNDS_SAMPLE = 200
#: ITML only guides the starts, so it need not be accurate.
_GUIDE = Solver("ITML", max_iter=1000, tol=0.01)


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
    """Make each row's own cluster wholly responsible for it."""
    return (labels == np.arange(n_clusters)[:, None]).astype(float)


def k_means(X: Array, n_clusters: int, rng: Generator) -> Array:
    """Run k-means once."""
    centres, _ = kmeans_plusplus(X, n_clusters, random_state=int(rng.integers(2**31)))
    return one_hot(lloyd(X, centres, _KMEANS_ROUNDS)[1], n_clusters)


def regression(data: Whitened, answers: Answers, responsibilities: Array) -> Linear:
    """Move the borders of the clusters to where they predict the answers best.

    This is a logistic regression whose only labels are the answers. Its penalty is
    that of half-whitened rows, which lets a faint direction count if they insist.
    """
    scale = np.sqrt(data.spreads / np.mean(data.Z**2 * data.spreads))
    X = np.column_stack([data.Z * scale, np.ones(len(data.Z))])
    # The columns are orthogonal, so a ridge regression is one division.
    start = (
        _CONFIDENCE
        * responsibilities
        @ X
        / (squared_norms(X.T) + _START_RIDGE * len(X))
    )
    first, second = X[answers.pairs.T]

    def objective(W: Array) -> tuple[float, Array]:
        loss, by_first, by_second = answers.log_loss(W @ first.T, W @ second.T)
        return loss + np.sum(W**2) / 2, by_first @ first + by_second @ second + W

    W = lbfgs(objective, start, max_iter=_REGRESSION_STEPS, tol=1e-3).solution
    return np.column_stack([W[:, :-1] * scale, W[:, -1]])


def steer(data: Whitened, answers: Answers, responsibilities: Array) -> Array:
    """Return the clusters of that regression, if there are answers."""
    if not len(answers):
        return responsibilities
    logits = linear_logits(regression(data, answers, responsibilities), data.Z)
    return one_hot(logits.argmax(axis=0), len(responsibilities))


def under_itml(X: Array, answers: Answers) -> Array:
    """Return the rows in the metric that the answers alone suggest."""
    gaps = squared_norms(np.subtract(*X[answers.pairs.T]))
    answers = answers.select(gaps > RANK_TOLERANCE * squared_norms(X).mean())
    if not len(answers):
        return X
    rows = Rows(X, np.arange(len(X))[:, None])
    squares = pdist(sample_distinct_points(rows, _BOUNDS_SAMPLE), "sqeuclidean")
    problem = ITMLProblem(bounds=np.percentile(squares, [5, 95]))
    pairs = Tuples.unweighted(Rows(X, answers.pairs), answers.same)
    return X @ fit_itml(problem, pairs, _GUIDE)[0].solution.T
