"""Fit a loss that compares each point with its neighbours: NCA, MLKR and LMNN."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from .._data.blocks import penalised
from .._data.labelled import Labelled
from .._data.rows import Rows
from .._fitting.solver import Solver
from .._fitting.stream import Progress
from .._numerics.arrays import Array
from .._solvers import Result, lbfgs, progress_bar
from .._solvers.momentum import ROUND
from .._util.inputs import refuse_dask
from .._util.training import SGD_POINTS
from .coordinates import Coordinates
from .old_streams import update_old_stream
from .problem import LOSS_FLOOR, NeighborhoodProblem
from .setup import load_sorted, read_sorted, starting_point
from .stochastic import Descent, begin, descend, plan_for

#: What a stream goes on from: a descent, the number of rows that `fit` saw, or what an
#: earlier release stored.
StreamState: TypeAlias = Descent | int | Progress[Coordinates]


def is_stochastic(problem: NeighborhoodProblem, data: Labelled, solver: Solver) -> bool:
    """Tell whether these points are fitted on local batches."""
    choice = solver.batching.solver
    if len(data) > SGD_POINTS:
        return choice != "lbfgs" or data.points.is_remote
    # A number for alpha states a problem, and asks for its optimum.
    return choice == "sgd" or (choice == "auto" and problem.shrinkage.alpha == "auto")


def _batch_rng(solver: Solver) -> Generator:
    """Return the generator; without a seed a fixed one, so that fits repeat."""
    return np.random.default_rng(0) if solver.random_state is None else solver.rng()


def fit_stochastic(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver, earlier: Array | None
) -> Result[Array]:
    """Return the components, by momentum steps on local batches."""
    is_small = len(data) <= SGD_POINTS
    if is_small:
        X, y = read_sorted(data)
        data = Labelled(Rows(X), y)
    rng = _batch_rng(solver)
    state = begin(problem, data, solver, earlier, rng, span=is_small)
    plan = plan_for(problem, data, state, solver)
    result = solver.run(descend, problem, data, state, plan, rng)
    return result.with_solution(result.solution.components())


def fit_neighborhood(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver, earlier: Array | None
) -> Result[Array]:
    """Return the components, from the `earlier` ones if there are any."""
    if is_stochastic(problem, data, solver):
        return fit_stochastic(problem, data, solver, earlier)
    coordinates, X, y = load_sorted(problem, data, solver)
    loss = problem.loss(coordinates.project(X), y)
    result = solver.run(
        lbfgs,
        penalised(loss, problem.shrinkage.penalty(coordinates, len(data))),
        starting_point(coordinates, earlier),
        tol=solver.tol,
        floor=LOSS_FLOOR * len(data),
    )
    return result.with_solution(coordinates.components(result.solution))


def update_neighborhood(
    problem: NeighborhoodProblem,
    batch: Labelled,
    solver: Solver,
    earlier: Array | None,
    state: StreamState,
) -> tuple[Result[Array], StreamState]:
    """Return the components after one more batch of a stream, and its new state."""
    refuse_dask(batch.points.data, "partial_fit")
    if isinstance(state, Progress):
        return update_old_stream(problem, batch, solver, earlier, state)
    rng = _batch_rng(solver)
    if not isinstance(state, Descent):
        if earlier is not None and len(earlier) == (
            problem.n_components or earlier.shape[1]
        ):
            problem = replace(problem, init=earlier)  # the penalty then remembers it
        fresh = begin(problem, batch, solver, earlier, rng, span=False)
        state = replace(fresh, seen=state)
    state = replace(state, seen=state.seen + len(batch))
    plan = plan_for(problem, batch, state, solver)
    with progress_bar(solver.name, solver.verbose) as report:
        result = descend(
            problem, batch, state, plan, rng, max_iter=plan.n_rounds, report=report
        )
    loss, n_steps = float(np.mean(result.history)), ROUND * plan.n_rounds
    record = Result(result.solution.components(), [loss], False, steps=n_steps)
    return record, result.solution
