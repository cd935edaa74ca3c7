"""Minimise the loss on local batches."""

from dataclasses import replace
from math import ceil

import numpy as np

from .._data.blocks import penalised
from .._data.labelled import Labelled
from .._data.rows import Rows
from .._fitting.solver import Solver
from .._numerics.arrays import Array, Objective
from .._solvers import Result
from .._solvers.momentum import ROUND, cooled_descent
from .local_batches import LocalBatches, groups_of
from .partition import is_flat
from .problem import LOSS_FLOOR, NeighborhoodProblem, Shrinkage
from .setup import make_coordinates, read_sorted, starting_point

#: With more points or values, batches are faster than L-BFGS, and overfit less.
_EXACT_POINTS, _EXACT_VALUES = 500, 25_000
#: The points that set up a fit on batches: enough to judge LDA's start.
_SETUP_PER_FEATURE, _LEAST_SETUP, _MOST_SETUP = 20, 2048, 12_000
#: Its steps cool down over this many passes over the data, within bounds on the rounds.
_PASSES, _LEAST_ROUNDS, _MOST_ROUNDS = 10, 4, 16
#: A batch is at most this share of the data.
_BATCH_SHARE = 1 / 3
#: The factors that are tried on a start of the user's.
_SCALES = 3.0 ** np.arange(-10, 5)


def is_stochastic(data: Labelled, shrinkage: Shrinkage, solver: Solver) -> bool:
    """Tell whether these points are fitted on random batches."""
    if shrinkage.alpha == 0:  # which asks for the published optimum, if affordable
        return solver.batching.applies_to(data.points)
    n, d = data.points.shape
    most = _EXACT_POINTS if n * min(n, d) <= _EXACT_VALUES else 0
    return replace(solver.batching, max_points=most).applies_to(data.points)


def fit_stochastic(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver, earlier: Array | None
) -> Result[Array]:
    n, rng = len(data), solver.rng()
    if loaded := not solver.batching.applies_to(data.points):
        # Up to here a default fit is repeatable, whatever the seed and the order.
        X, y = read_sorted(data)
        data = Labelled(Rows(X), y)
        rng = np.random.default_rng(0) if solver.random_state is None else rng
    groups = groups_of(data.target, rng)
    d = data.points.n_features
    sample = min(max(_SETUP_PER_FEATURE * d, _LEAST_SETUP), _MOST_SETUP)
    wide = loaded and d > min(n, sample)
    rows = groups.draw_batch(n if wide else sample, rng)
    X, y = data.points.select(rows).read(), data.target[rows]
    coordinates = make_coordinates(problem, X, y, solver, n, span=wide)
    size = min(most := solver.batching.size, ceil(_BATCH_SHARE * n))
    batches = LocalBatches(problem.loss, coordinates, data, groups, size, most, rng)
    penalty = problem.shrinkage.penalty(coordinates, n)
    # One short descent stays near its start unasked, and the penalty costs d³ a step.
    free = problem.shrinkage.alpha == "auto" and earlier is None

    def draw(A: Array) -> Objective:
        return batches.draw(A) if free else penalised(batches.draw(A), penalty)

    start = starting_point(coordinates, earlier)
    if solver.max_iter and earlier is None and not isinstance(problem.init, str):
        # A given start may be so sharp that its gradient is all noise.
        first = draw(start)
        start = min((scale * start for scale in _SCALES), key=lambda A: first(A)[0])
    # A flat map has few parameters to overfit with, and more local minima to leave.
    rounds = round(_PASSES * n / (size * ROUND)) * (1 + 2 * is_flat(start))
    result = solver.run(
        cooled_descent,
        draw,
        start,
        coordinates.spreads(),
        n_rounds=min(max(rounds, _LEAST_ROUNDS), _MOST_ROUNDS),
        tol=solver.tol,
        floor=LOSS_FLOOR * n,
    )
    A = result.solution
    if free and solver.max_iter:
        A = problem.shrinkage.blended(A, start, coordinates.project(X[::4]), n)
    return result.with_solution(coordinates.components(A))
