"""Minimise the loss on local batches: the one loop of `fit` and `partial_fit`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
from numpy.random import Generator

from .._data.labelled import Labelled
from .._fitting.solver import Solver
from .._numerics.arrays import Array
from .._solvers import Result
from .._solvers.momentum import ROUND, momentum_descent
from .._solvers.result import Report, ignore
from .coordinates import Coordinates
from .init import Start, choose_start, leading_rows, softened
from .local_batches import LocalBatches, draw_rows, groups_of
from .partition import is_flat
from .problem import NeighborhoodProblem
from .setup import checked_init, starting_point

#: The points that the start is made from: this many a feature, within bounds.
_SETUP_PER_FEATURE, _LEAST_SETUP, _MOST_SETUP = 20, 2048, 12_000
#: The usual effort is this many passes over the data, within bounds on the iterations.
_PASSES, _LEAST_ROUNDS, _MOST_ROUNDS = 8, 8, 32
#: The loss is computed in float32, which resolves no smaller tolerance.
_LEAST_TOL = 1e-7
#: The local batches of a full step. Their cost is quadratic, so several beat one.
_PER_STEP = 4
#: Fewer points have no neighbours to speak of, and more pairs would fill the memory.
_LEAST_SIZE, _MOST_SIZE = 16, 1024
#: The first step on one feature, as a share of the parameters' length.
_FIRST_LENGTH = 0.22
#: Steps that fall as the root of the rows seen would be too slow to mend a poor start.
_STREAM_POWER = 0.35
#: A map to fewer dimensions has poor local minima, so it starts from one of this many.
_WIDER = 16


@dataclass(frozen=True)
class Descent:
    """The rows `seen` so far, and the solver's `parameters` in their `coordinates`."""

    seen: float
    coordinates: Coordinates
    parameters: Array

    def components(self) -> Array:
        """Return the map that the parameters stand for."""
        return self.coordinates.components(self.parameters)


@dataclass(frozen=True)
class Plan:
    """The iterations, a step's local batches, and the length of the first step."""

    n_rounds: int
    size: int
    per_step: int
    first_length: float

    @classmethod
    def of(cls, shape: tuple[int, ...], solver: Solver, effort: float) -> Plan:
        """Plan for `effort` times the usual steps, shorter and on larger batches."""
        n, d, batch_size = shape[0], min(shape), solver.batching.size
        size = np.clip(batch_size // _PER_STEP, _LEAST_SIZE, _MOST_SIZE)
        n_local = _PASSES * n / size
        per_step = np.clip(
            n_local // (_LEAST_ROUNDS * ROUND), 1, max(batch_size // size, 1)
        )
        n_rounds = np.clip(n_local / (per_step * ROUND), _LEAST_ROUNDS, _MOST_ROUNDS)
        care = np.clip(solver.max_iter / n_rounds, 1, max(effort, 1)) ** 0.5
        return cls(
            ceil(effort * n_rounds),
            int(min(size * care, _MOST_SIZE)),
            int(per_step),
            # With more features, more of a batch's gradient is noise.
            _FIRST_LENGTH * d**-0.25 / care,
        )

    def scaled(self, number: float, length: float) -> Plan:
        """Multiply the number of the steps, and their length."""
        return replace(
            self,
            n_rounds=ceil(number * self.n_rounds),
            first_length=length * self.first_length,
        )


def plan_for(
    problem: NeighborhoodProblem, data: Labelled, state: Descent, solver: Solver
) -> Plan:
    """Return the plan. A sixteenth of the tolerance doubles the effort."""
    effort = (problem.default_tol / max(solver.tol, _LEAST_TOL)) ** 0.25
    plan = Plan.of(data.points.shape, solver, effort)
    # A flat map has few parameters to overfit with, and more local minima to leave.
    if is_flat(state.parameters):
        plan = plan.scaled(2, 2)
    # A stream's batch moves the map less, the more rows came before it.
    share = len(data) / state.seen
    return plan.scaled(share**1.5, share**_STREAM_POWER)


def descend(
    problem: NeighborhoodProblem,
    data: Labelled,
    state: Descent,
    plan: Plan,
    rng: Generator,
    *,
    max_iter: int,
    report: Report = ignore,
) -> Result[Descent]:
    """Follow the plan on `data`, whose rows stand for all that were seen."""
    coordinates = state.coordinates
    batches = LocalBatches(
        problem.loss, coordinates, data, plan.size, plan.per_step, rng
    )
    result = momentum_descent(
        partial(batches.draw, n_rows=state.seen),
        problem.shrinkage.penalty(coordinates, state.seen),
        state.parameters,
        # Whitening alone would hurry the weak directions, which hold mostly noise.
        np.sqrt(coordinates.spreads()),
        first_length=plan.first_length,
        n_rounds=plan.n_rounds,
        max_iter=max_iter,
        report=report,
    )
    return result.with_solution(replace(state, parameters=result.solution))


def begin(
    problem: NeighborhoodProblem,
    data: Labelled,
    solver: Solver,
    earlier: Array | None,
    rng: Generator,
    *,
    span: bool,
) -> Descent:
    """Choose the coordinates and the start, from a sample of the rows.

    With `span`, data of more features than rows is confined to its span.
    """
    n, d = data.points.shape
    n_sample = min(max(_SETUP_PER_FEATURE * d, _LEAST_SETUP), _MOST_SETUP)
    span = span and d > min(n, n_sample)
    init, n_components = checked_init(problem, (n, d), solver.name, span=span)
    groups = groups_of(data.target, rng)
    rows = draw_rows(groups, data.target, n if span else n_sample, rng)
    X, y = data.points.select(rows).read(), data.target[rows]

    def at(start: Start) -> Descent:
        # A sample underrates the least variances.
        damping = problem.shrinkage.damping(n) + len(start.variances) / len(X)
        coordinates = Coordinates.around(start, damping)
        return Descent(n, coordinates, starting_point(coordinates, earlier))

    fresh, wider = earlier is None and solver.max_iter > 0, min(_WIDER, d)
    if fresh and isinstance(init, str) and init == "auto" and n_components < wider:
        state = at(choose_start(X, y, init, wider, rng, span=span))
        plan = plan_for(problem, data, state, solver)
        wide = descend(problem, data, state, plan, rng, max_iter=solver.max_iter)
        init = leading_rows(wide.solution.components(), X, n_components)
    if fresh and not isinstance(init, str):
        # It may be so sharp that its gradient is all noise.
        init = softened(init, X)
    return at(choose_start(X, y, init, n_components, rng, span=span))
