"""Keep M near a prior, by ``tr(M M₀⁻¹) - logdet(M M₀⁻¹) + loss``: ITML and LSML."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from .._data.blocks import penalised, sum_objectives, total
from .._data.tuples import Tuples, TupleStream
from .._numerics.arrays import Array, Objective, scatter
from .._numerics.linalg import eigh, log_det_gram, range_basis, triangular
from .._solvers import TAIL, Adam, Result, lbfgs, sgd
from .._typing import Prior
from .._util.inputs import refuse_dask
from .._util.matrices import prior_root
from .solver import SGD_TOL, Solver
from .stream import Progress, descend
from .tuple_losses import DifferenceLoss, DistanceLoss, PairGraph


@dataclass(frozen=True)
class PriorCoordinates:
    """Coordinates in which the objective is about equally curved in every direction.

    The solver's square matrix A acts on ``x @ root.T @ axes * shrink``. The `axes`
    are orthonormal, and outside their span the metric stays the prior.
    """

    root: Array
    axes: Array
    shrink: Array

    @property
    def basis(self) -> Array:
        """The map from the input to these coordinates."""
        return self.root.T @ (self.axes * self.shrink)

    def divergence(self, A: Array) -> tuple[float, Array]:
        """Return ``tr(M M₀⁻¹) - logdet(M M₀⁻¹)`` and its gradient by A."""
        log_det, log_det_gradient = log_det_gram(A)
        scaled = A * self.shrink**2
        constant = len(self.root) - len(A) - 2 * np.log(self.shrink).sum()
        return np.vdot(A, scaled) - log_det + constant, 2 * scaled - log_det_gradient

    def components(self, A: Array) -> Array:
        """Return the map L that A stands for."""
        change = A * self.shrink - np.eye(len(A))
        return self.root + self.axes @ (change @ (self.axes.T @ self.root))

    def start(self, components: Array | None) -> Array:
        """Return the A that stands for `components`, or else a generic one."""
        if components is None:
            return np.eye(len(self.shrink))
        directions = np.linalg.solve(self.root, self.axes / self.shrink)
        return triangular(components @ directions)


@dataclass(frozen=True)
class PriorProblem:
    """A root of the prior, and the loss of the tuples' squared distances.

    `stiffness` takes the tuples' labels and weights, and returns the weight of each
    one's first difference in the curvature of the loss.
    """

    root: Array
    of_distances: DistanceLoss
    stiffness: Callable[..., Array]

    def coordinates(self, tuples: Tuples, *, span: bool) -> PriorCoordinates:
        """Make coordinates for these tuples; with `span`, for their span only."""
        graph = PairGraph.if_cheaper(tuples)
        if graph:
            graph = graph.mapped(self.root.T)
            stiff = graph.scatter(self.stiffness(*graph.aligned)[None], graph.X)
            overall = graph.scatter(np.ones(graph.heads.shape), graph.X)
        else:
            scatters = partial(_scatters, self.root, self.stiffness)
            stiff, overall = tuples.map_differences(scatters).reduce()
        axes = range_basis(overall) if span else np.eye(len(self.root))
        values, rotation = eigh(axes.T @ stiff @ axes)
        shrink = (1 + np.maximum(values, 0)) ** -0.5
        return PriorCoordinates(self.root, axes @ rotation, shrink)

    def loss(self, coordinates: PriorCoordinates, tuples: Tuples) -> Objective:
        """Return the loss of the tuples alone."""
        graph = PairGraph.if_cheaper(tuples)
        if graph:
            return partial(graph.mapped(coordinates.basis).evaluate, self.of_distances)
        make_loss = partial(_in_coordinates, self.of_distances, coordinates.basis)
        return partial(sum_objectives, tuples.map_differences(make_loss).persist())

    def objective(self, coordinates: PriorCoordinates, tuples: Tuples) -> Objective:
        """Return their loss plus the divergence from the prior."""
        return penalised(self.loss(coordinates, tuples), coordinates.divergence)


def _scatters(root: Array, stiffness: Callable, *block: Array) -> tuple[Array, Array]:
    sides = [V @ root.T for V in block if V.ndim == 2]
    weights = stiffness(*block[len(sides) :])
    return scatter(sides[0], weights), total(V.T @ V for V in sides)


def _in_coordinates(loss: DistanceLoss, basis: Array, *block: Array) -> Objective:
    sides = [V @ basis for V in block if V.ndim == 2]
    return DifferenceLoss(loss, sides, list(block[len(sides) :]))


def stream_if_large(tuples: Tuples, solver: Solver) -> Tuples | TupleStream:
    """Return the tuples, as a stream if the solver reads them a batch at a time."""
    if not solver.batching.applies_to(tuples.rows):
        return tuples
    rng = solver.rng()
    train, held_out = tuples.split(rng)
    return TupleStream.of(partial(train.sample, rng), tuples.total, held_out)


def sample_of(tuples: Tuples | TupleStream) -> Tuples:
    """Return all the tuples, or a sample that stands for a stream of them."""
    return tuples if isinstance(tuples, Tuples) else tuples.sample


def fit_near_prior(
    problem: PriorProblem,
    tuples: Tuples | TupleStream,
    solver: Solver,
    earlier: Array | None,
) -> Result[Array]:
    """Return the components, from the `earlier` ones if there are any."""
    # A stream's later batches may leave the span of its sample.
    coordinates = problem.coordinates(
        sample_of(tuples), span=isinstance(tuples, Tuples)
    )
    objective = partial(problem.objective, coordinates)
    start = coordinates.start(earlier)
    if isinstance(tuples, Tuples):
        result = solver.run(lbfgs, objective(tuples), start, tol=TAIL * solver.tol)
    else:
        result = solver.run(
            sgd,
            lambda: objective(
                tuples.draw(solver.batching.size).with_total(tuples.total)
            ),
            objective(tuples.held_out),
            start,
            tol=max(solver.tol, SGD_TOL),
        )
    return result.with_solution(coordinates.components(result.solution))


def stream_root(
    prior: Prior, batch: Tuples, progress: Progress[PriorCoordinates], rng: Generator
) -> Array:
    """Return the root of a stream's prior, which its first batch fixes."""
    refuse_dask(batch.rows.data, "partial_fit")
    if progress.coordinates is None:
        return prior_root(prior, batch, rng)
    return progress.coordinates.root


def update_near_prior(
    problem: PriorProblem,
    batch: Tuples,
    solver: Solver,
    earlier: Array | None,
    progress: Progress[PriorCoordinates],
    rng: Generator,
) -> tuple[Result[Array], Progress[PriorCoordinates]]:
    """Return the components after one more batch of a stream, and its progress."""
    # The batch stands for all the tuples so far, so the prior's pull fades.
    seen = progress.seen + batch.total
    coordinates = progress.coordinates or problem.coordinates(
        batch.with_total(seen), span=False
    )

    def draw() -> Objective:
        tuples = batch.sample(rng, solver.batching.size).with_total(seen)
        return problem.objective(coordinates, tuples)

    start = progress.adam or Adam(coordinates.start(earlier))
    result = descend(draw, len(batch), start, solver)
    components = coordinates.components(result.solution.x)
    return result.with_solution(components), Progress(
        seen, coordinates, result.solution
    )
