"""Cluster the rows: try several starts, let the neighbours vote, and assign."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from .._data.moments import centre
from .._fitting.solver import Solver
from .._numerics.arrays import Array
from .._numerics.linalg import with_rows
from .._solvers import Result
from .assignment import assign
from .constraints import Answers, Graph, softmax
from .em import best_start, expectation_maximisation, row_weights
from .init import column_scalings, k_means, one_hot, steer, under_itml
from .mixture import Whitened
from .voting import Assigner, consult_neighbors

#: The rows on which starts are tried, besides those that were asked about.
_SEARCH_ROWS = 10_000


@dataclass(frozen=True)
class ClusteringProblem:
    """The number of clusters, of new starts, and of neighbours that vote."""

    n_clusters: int
    n_init: int
    n_neighbors: int


@dataclass(frozen=True)
class Clusters:
    """The rows' clusters and chances of each, the metric, and the rule for new rows."""

    labels: Array
    responsibilities: Array
    components: Array
    assigner: Assigner


def _starts(
    data: Whitened,
    answers: Answers,
    problem: ClusteringProblem,
    earlier: Array | None,
    rng: Generator,
) -> Iterator[tuple[Whitened, Array, bool]]:
    """Yield guesses of several kinds, as no one kind suits all data."""
    plain = data.principal()
    guided = under_itml(plain, answers)
    if earlier is not None:
        yield data, earlier, True
        yield data, steer(data, answers, earlier), True
    for i in range(problem.n_init):
        guess = k_means(plain if i % 4 == 3 else guided, problem.n_clusters, rng)
        yield data, steer(data, answers, guess) if i % 2 else guess, False


def fit_clusters(
    problem: ClusteringProblem,
    X: Array,
    answers: Answers,
    solver: Solver,
    earlier: Array | None = None,
) -> Result[Clusters]:
    """Cluster the rows; `earlier` holds their chances under an earlier model."""
    rng, graph = solver.rng(), Graph.of(answers, problem.n_clusters)
    rows = np.arange(len(X))
    if len(X) > _SEARCH_ROWS:
        # The extremes see to it that the sample varies wherever the rows do.
        kept = np.r_[graph.rows, X.argmin(axis=0), X.argmax(axis=0)]
        rows = np.union1d(kept, rng.choice(len(X), _SEARCH_ROWS, replace=False))
    among, start = answers.among(rows), None if earlier is None else earlier[:, rows]
    links = Graph.of(among, problem.n_clusters)
    weights = row_weights(links, len(rows))
    spaces = [
        Whitened.of(X[rows], units, weights) for units in column_scalings(X, answers)
    ]
    guesses = chain(*(_starts(space, among, problem, start, rng) for space in spaces))
    plain = centre(spaces[-1].principal())[1]
    result = solver.run(best_start, guesses, plain, among, links, tol=solver.tol)
    data, responsibilities = result.solution
    if len(rows) < len(X):
        logits = data.mixture(responsibilities).logits((X - data.mean) @ data.basis)
        data = Whitened.of(X, data.units, row_weights(graph, len(X)))
        responsibilities = expectation_maximisation(
            data, graph, softmax(logits), max_iter=solver.max_iter, tol=solver.tol
        ).solution
    if earlier is not None:
        # Each cluster takes the number of the earlier one that it is most like.
        responsibilities = responsibilities[
            linear_sum_assignment(earlier @ responsibilities.T, maximize=True)[1]
        ]
    model = consult_neighbors(
        data, answers, graph, responsibilities, problem.n_neighbors, rng
    )
    labels, responsibilities = assign(model.logits(X), graph, rng)
    root = data.mixture(one_hot(labels, problem.n_clusters)).root()
    components = with_rows(root @ data.basis.T, X.shape[1])
    return result.with_solution(Clusters(labels, responsibilities, components, model))
