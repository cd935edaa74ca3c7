"""The loss of a Dask array, as a sum over its blocks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._data.blocks import sum_objectives, total
from .._data.labelled import Labelled
from .._fitting.solver import Solver
from .._numerics.arrays import Array, Objective, slices
from .coordinates import Coordinates
from .local_batches import groups_of
from .problem import NeighborhoodProblem
from .setup import sampled_coordinates


class _BlockLoss:
    """The loss of a Dask block, with neighbours taken within each batch of it."""

    def __init__(self, make_loss: Callable, size: int, X: Array, y: Array) -> None:
        self._losses = []
        for part in slices(len(X), size):
            rows = part.start + np.argsort(y[part], kind="stable")
            self._losses.append(make_loss(X[rows], y[rows]))

    def __call__(self, A: Array) -> tuple[float, Array]:
        return total(loss(A) for loss in self._losses)


def remote_loss(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver
) -> tuple[Coordinates, Objective]:
    rng = solver.rng()
    groups = groups_of(data.target, rng)
    coordinates = sampled_coordinates(problem, data, groups, solver, rng, len(data))
    # Blocks as stored may each hold a single class, so they are mixed first.
    order = groups.mixed_order(rng)
    make_loss = partial(problem.make_loss, coordinates)
    make_block = partial(_BlockLoss, make_loss, solver.batching.size)
    blocks = data.points.select(order).map(make_block, data.target[order]).persist()
    return coordinates, partial(sum_objectives, blocks)
