"""Fit a loss that compares each point with its neighbours: NCA, MLKR and LMNN.

One loss serves all the points at once, random batches, Dask blocks and streams.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Literal, TypeAlias

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array, Objective, slices
from .._numerics.blocks import penalised, sum_objectives, total
from .._numerics.cells import is_flat
from .._numerics.classes import Classes
from .._numerics.coordinates import Coordinates
from .._numerics.labelled import Labelled
from .._numerics.linalg import triangular
from .._numerics.rows import Rows
from .._numerics.sampling import canonical_classes, canonical_order
from .._numerics.starts import choose_start
from .._solvers import Adam, Result, lbfgs
from .._solvers.momentum import ROUND, cooled_descent
from .._typing import Init
from .._util.inputs import refuse_dask
from .._util.limits import check_width
from .._util.matrices import check_init
from .cell_batches import CellBatches, Loss, groups_of
from .solver import Solver
from .stream import Progress, descend

#: Makes an objective of coordinates, and of raw points and targets sorted by class.
LossMaker: TypeAlias = Callable[[Coordinates, Array, Array], Objective]

#: The `tol` of None: these losses overfit, so solving them closely does harm.
DEFAULT_TOL = 0.05
#: A loss that tends to zero is resolved only down to this much for each point.
LOSS_FLOOR = 0.01
#: Denser data wants a sharper metric, so from this size on the default alpha falls.
_AUTO_ALPHA_ROWS = 5000
#: At the default alpha, the penalty is about as curved as the loss of this many points.
_DAMPING = 100
#: Without a penalty, this keeps whitening from blowing up directions of no variance.
_LEAST_DAMPING = 1e-4
#: The fewest points from which a start is chosen, however small the batches.
_START_SAMPLE = 256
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

_IN_MEMORY = (
    "Reduce them first with PCA or TruncatedSVD. Or, with fewer rows than features, "
    "set n_components and call fit with solver='lbfgs' on an array in memory."
)


@dataclass(frozen=True)
class Shrinkage:
    """The pull toward the start. The loss grows with n, and this penalty does not.

    `auto` is the weight that ``alpha='auto'`` stands for. With `free_scale`, the
    overall scale of the metric costs nothing. Where a descent goes without the
    penalty, this share of the start is mixed into its result: the `blend`.
    """

    alpha: float | Literal["auto"]
    auto: float
    free_scale: bool = False
    blend: float = 0.0

    def weight(self, n_rows: float) -> float:
        """Return the weight against the loss of `n_rows` points."""
        if self.alpha == "auto":
            return self.auto * min(1, _AUTO_ALPHA_ROWS / n_rows)
        return self.alpha

    def penalty(self, coordinates: Coordinates, n_rows: float) -> Objective:
        """Return the penalty as an objective."""
        return partial(coordinates.shrinkage, self.weight(n_rows), self.free_scale)

    def blended(self, A: Array, start: Array, points: Array, n_rows: float) -> Array:
        """Mix in the `start`, scaled so that it spreads the `points` as far as `A`."""
        if not self.blend or len(A) < A.shape[1]:
            return A
        share = self.blend * self.weight(n_rows) / self.auto
        scale = np.linalg.norm(points @ A.T) / np.linalg.norm(points @ start.T)
        both = np.vstack([A, np.sqrt(share) * scale * start])
        return triangular(both) / np.sqrt(1 + share)

    def damping(self, n_rows: float) -> float:
        """Return its curvature, as a share of the data's mean variance."""
        return _LEAST_DAMPING + _DAMPING * self.weight(n_rows) / self.auto / n_rows


@dataclass(frozen=True)
class NeighborhoodProblem:
    """A loss, the map to start it from, and the pull back toward that.

    `exact` takes the place of the loss under L-BFGS, if that needs the raw points.
    """

    loss: Loss
    init: Init
    n_components: int | None
    shrinkage: Shrinkage
    exact: LossMaker | None = None

    def make_loss(self, coordinates: Coordinates, X: Array, y: Array) -> Objective:
        """Return the loss of raw points."""
        if self.exact is not None:
            return self.exact(coordinates, X, y)
        return self.loss(coordinates.project(X), y)


def is_stochastic(data: Labelled, shrinkage: Shrinkage, solver: Solver) -> bool:
    """Tell whether these points are fitted on random batches."""
    if shrinkage.alpha == 0:  # which asks for the published optimum, if affordable
        return solver.batching.applies_to(data.points)
    n, d = data.points.shape
    most = _EXACT_POINTS if n * min(n, d) <= _EXACT_VALUES else 0
    return replace(solver.batching, max_points=most).applies_to(data.points)


def fit_neighborhood(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver, earlier: Array | None
) -> Result[Array]:
    """Return the components, from the `earlier` ones if there are any."""
    if is_stochastic(data, problem.shrinkage, solver):
        return _fit_stochastic(problem, data, solver, earlier)
    if data.points.is_remote:
        coordinates, loss = _remote_loss(problem, data, solver)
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
    coordinates = progress.coordinates or _sampled_coordinates(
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


def _sorted(data: Labelled) -> tuple[Array, Array]:
    """Return all the points and targets in a canonical order.

    With one order of summation, shuffled rows give the very same model.
    """
    X = data.points.read()
    if data.has_classes:
        order, y = canonical_classes(X, data.target)
        return X[order], y
    order = canonical_order(X, data.target)
    return X[order], data.target[order]


def load_sorted(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver
) -> tuple[Coordinates, Array, Array]:
    """Return the coordinates, and all the points and targets in a canonical order."""
    X, y = _sorted(data)
    return _coordinates(problem, X, y, solver, len(X), span=True), X, y


def starting_point(coordinates: Coordinates, earlier: Array | None) -> Array:
    """Return the solver's start: the `earlier` components, if there are any."""
    if earlier is None:
        return coordinates.start
    if len(earlier) != len(coordinates.mix):
        raise ValueError(
            f"The model to go on from has {len(earlier)} components, but "
            f"n_components now asks for {len(coordinates.mix)}. Start from a clone."
        )
    return coordinates.parameters(earlier)


def _coordinates(
    problem: NeighborhoodProblem,
    X: Array,
    y: Array,
    solver: Solver,
    n_rows: float,
    *,
    span: bool,
) -> Coordinates:
    """Make the coordinates for `n_rows` points from those given, sorted by class."""
    init, n_components = check_init(problem.init, problem.n_components, X.shape[1])
    if not span:
        check_width(X.shape[1], f"{solver.name} on batches", _IN_MEMORY)
    elif max(n_components, min(X.shape)) == X.shape[1]:
        check_width(X.shape[1], solver.name, _IN_MEMORY)
    # The penalty is stiffest where the data has least variance.
    damping = problem.shrinkage.damping(n_rows)
    if not span:  # and a sample underrates the least variances
        damping += X.shape[1] / len(X)
    start = choose_start(X, y, init, n_components, solver.rng(), span=span)
    return Coordinates.around(start, damping)


def _sampled_coordinates(
    problem: NeighborhoodProblem,
    data: Labelled,
    groups: Classes,
    solver: Solver,
    rng: Generator,
    n_rows: float,
) -> Coordinates:
    rows = groups.draw_batch(max(solver.batching.size, _START_SAMPLE), rng)
    X, y = data.points.select(rows).read(), data.target[rows]
    return _coordinates(problem, X, y, solver, n_rows, span=False)


def _fit_stochastic(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver, earlier: Array | None
) -> Result[Array]:
    n, rng = len(data), solver.rng()
    if loaded := not solver.batching.applies_to(data.points):
        # Up to here a default fit is repeatable, whatever the seed and the order.
        X, y = _sorted(data)
        data = Labelled(Rows(X), y)
        rng = np.random.default_rng(0) if solver.random_state is None else rng
    groups = groups_of(data.target, rng)
    d = data.points.n_features
    sample = min(max(_SETUP_PER_FEATURE * d, _LEAST_SETUP), _MOST_SETUP)
    wide = loaded and d > min(n, sample)
    rows = groups.draw_batch(n if wide else sample, rng)
    X, y = data.points.select(rows).read(), data.target[rows]
    coordinates = _coordinates(problem, X, y, solver, n, span=wide)
    size = min(most := solver.batching.size, ceil(_BATCH_SHARE * n))
    batches = CellBatches(problem.loss, coordinates, data, groups, size, most, rng)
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


class _BlockLoss:
    """The loss of a Dask block, with neighbours taken within each batch of it."""

    def __init__(self, make_loss: Callable, size: int, X: Array, y: Array) -> None:
        self._losses = []
        for part in slices(len(X), size):
            rows = part.start + np.argsort(y[part], kind="stable")
            self._losses.append(make_loss(X[rows], y[rows]))

    def __call__(self, A: Array) -> tuple[float, Array]:
        return total(loss(A) for loss in self._losses)


def _remote_loss(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver
) -> tuple[Coordinates, Objective]:
    rng = solver.rng()
    groups = groups_of(data.target, rng)
    coordinates = _sampled_coordinates(problem, data, groups, solver, rng, len(data))
    # Blocks as stored may each hold a single class, so they are mixed first.
    order = groups.mixed_order(rng)
    make_loss = partial(problem.make_loss, coordinates)
    make_block = partial(_BlockLoss, make_loss, solver.batching.size)
    blocks = data.points.select(order).map(make_block, data.target[order]).persist()
    return coordinates, partial(sum_objectives, blocks)
