"""Fit a loss that compares each point with its neighbours: NCA, MLKR and LMNN.

One loss serves all the points at once, random batches, Dask blocks and streams.
"""

from .._data.blocks import penalised
from .._data.labelled import Labelled
from .._fitting.solver import Solver
from .._fitting.stream import Progress, descend
from .._numerics.arrays import Array, Objective
from .._solvers import Adam, Result, lbfgs
from .._util.inputs import refuse_dask
from .coordinates import Coordinates
from .local_batches import groups_of
from .problem import LOSS_FLOOR, NeighborhoodProblem
from .remote import remote_loss
from .setup import load_sorted, sampled_coordinates, starting_point
from .stochastic import fit_stochastic, is_stochastic


def fit_neighborhood(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver, earlier: Array | None
) -> Result[Array]:
    """Return the components, from the `earlier` ones if there are any."""
    if is_stochastic(data, problem.shrinkage, solver):
        return fit_stochastic(problem, data, solver, earlier)
    if data.points.is_remote:
        coordinates, loss = remote_loss(problem, data, solver)
    else:
        coordinates, X, y = load_sorted(problem, data, solver)
        loss = problem.make_loss(coordinates, X, y)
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
    progress: Progress[Coordinates],
) -> tuple[Result[Array], Progress[Coordinates]]:
    """Return the components after one more batch of a stream, and its progress."""
    refuse_dask(batch.points.data, "partial_fit")
    rng, seen = solver.rng(), progress.seen + len(batch)
    groups = groups_of(batch.target, rng)
    coordinates = progress.coordinates or sampled_coordinates(
        problem, batch, groups, solver, rng, seen
    )
    penalty = problem.shrinkage.penalty(coordinates, seen)

    def draw() -> Objective:
        rows = groups.draw_batch(solver.batching.size, rng)
        X, y = batch.points.select(rows).read(), batch.target[rows]
        # Its points stand for all that were seen.
        return penalised(
            problem.make_loss(coordinates, X, y), penalty, seen / len(rows)
        )

    start = progress.adam or Adam(starting_point(coordinates, earlier))
    result = descend(draw, len(batch), start, solver)
    components = coordinates.components(result.solution.x)
    return result.with_solution(components), Progress(
        seen, coordinates, result.solution
    )
