"""Go on with a stream that version 1.0.0 or 1.1.0 stored, as that version would have.

Those took Adam's steps on random batches, and their state serves no other solver.
"""

from .._data.blocks import penalised
from .._data.labelled import Labelled
from .._fitting.solver import Solver
from .._fitting.stream import Progress, descend
from .._numerics.arrays import Array, Objective, as_float
from .._solvers import Adam, Result
from .coordinates import Coordinates
from .hinge import local_loss
from .local_batches import groups_of
from .partition import is_flat
from .problem import NeighborhoodProblem
from .setup import starting_point
from .stochastic import begin


def old_lmnn_loss(n_neighbors: int, mu: float, W: Array, labels: Array) -> Objective:
    """Return LMNN's loss on a batch, which had no cushion."""

    def loss(L: Array) -> tuple[float, Array]:
        Z = W @ L.T.astype(W.dtype)
        guide = W if is_flat(L) else Z
        value, slopes = local_loss(Z, guide, labels, min(n_neighbors, len(W)), mu)
        return value, as_float(slopes.T @ W)

    return loss


def update_old_stream(
    problem: NeighborhoodProblem,
    batch: Labelled,
    solver: Solver,
    earlier: Array | None,
    progress: Progress[Coordinates],
) -> tuple[Result[Array], Progress[Coordinates]]:
    """Return the components after one more batch, and the new progress."""
    rng, seen = solver.rng(), progress.seen + len(batch)
    groups = groups_of(batch.target, rng)
    coordinates = progress.coordinates
    if coordinates is None:
        coordinates = begin(
            problem, batch, solver, earlier, rng, span=False
        ).coordinates
    penalty = problem.shrinkage.penalty(coordinates, seen)

    def draw() -> Objective:
        rows = groups.draw_batch(solver.batching.size, rng)
        X, y = batch.points.select(rows).read(), batch.target[rows]
        loss = problem.loss(coordinates.project(X), y)
        return penalised(loss, penalty, seen / len(rows))

    start = progress.adam or Adam(starting_point(coordinates, earlier))
    result = descend(draw, len(batch), start, solver)
    components = coordinates.components(result.solution.x)
    progress = Progress(seen, coordinates, result.solution)
    return result.with_solution(components), progress
