"""ITML's objective and its fit, which also guides the starts of the clustering."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from .._data.blocks import penalised
from .._data.rows import Rows
from .._data.sampling import sample_distinct_points
from .._data.tuples import Tuples, TupleStream
from .._numerics.arrays import Array, Objective
from .._solvers import TAIL, Report, Result, lbfgs
from .._typing import Prior
from .._util.matrices import prior_root
from .prior import (
    PriorCoordinates,
    PriorProblem,
    fit_near_prior,
    sample_of,
    stream_root,
    update_near_prior,
)
from .solver import Solver
from .stream import Progress

#: Distinct points whose distances give the default bounds.
_BOUNDS_SAMPLE = 400
#: The weights of the slack that lead to hard bounds. Higher ones defeat float64.
_HARDENING = 10.0 ** np.arange(9)
#: Bounds count as met once the slack is this share of what `tol` allows.
_SLACK_SHARE = 0.1


def itml_slack(
    bounds: Array, gamma: float, squared: Array, similar: Array, weights: Array
) -> tuple[float, Array]:
    """Return the slack term, and its derivative by each squared distance."""
    bound = np.where(similar, *bounds)
    r = squared / bound
    # A ratio of 1 costs nothing. Identical points drawn as dissimilar get it too.
    r[((r > 1) != similar) | (r == 0)] = 1
    weights = gamma * weights
    return float(np.sum(weights * (r - np.log(r) - 1))), weights * (1 - 1 / r) / bound


def _stiffness(scale: float, similar: Array, weights: Array) -> Array:
    return scale * weights * similar


def _default_bounds(pairs: Rows, root: Array) -> Array:
    points = sample_distinct_points(pairs, _BOUNDS_SAMPLE)
    if len(points) < 2:
        raise ValueError("The points of the pairs are all identical.")
    return np.percentile(pdist((points - points[0]) @ root.T, "sqeuclidean"), [5, 95])


def _enforce_bounds(
    loss: Objective,
    divergence: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[Array]:
    """Raise the weight of the slack until next to none is left."""
    history: list[float] = []
    for weight in _HARDENING:
        result = lbfgs(
            penalised(loss, divergence, weight),
            start,
            max_iter=max_iter - len(history),
            tol=TAIL**2 * tol,
            report=report,
        )
        start, history = result.solution, history + result.history
        # The slack term also estimates how far the objective is below its limit.
        feasible = weight * loss(start)[0] <= _SLACK_SHARE * tol * divergence(start)[0]
        if feasible or len(history) == max_iter:
            return Result(start, history, feasible)
    reason = "no metric was found that meets every bound. Use a finite gamma"
    return Result(start, history, converged=False, reason=reason)


@dataclass(frozen=True)
class ITMLProblem:
    """The weight of the slack, the prior, and the bounds; None takes the default."""

    gamma: float = 1.0
    prior: Prior = "identity"
    bounds: Array | None = None

    def pose(self, pairs: Tuples, root: Array) -> tuple[PriorProblem, Array]:
        """Return the problem for a root of the prior, and the bounds that it uses."""
        bounds = (
            _default_bounds(pairs.rows, root) if self.bounds is None else self.bounds
        )
        gamma = 1.0 if self.gamma == np.inf else self.gamma  # see _enforce_bounds
        loss = partial(itml_slack, bounds, gamma)
        return PriorProblem(root, loss, partial(_stiffness, gamma / bounds[0])), bounds

    def refuse_hard_bounds(self) -> None:
        """Raise an error for what batches cannot enforce."""
        if self.gamma == np.inf:
            raise ValueError(
                "gamma=inf cannot be met batch by batch. Use a finite gamma, or fit "
                "with solver='lbfgs'."
            )


def fit_itml(
    problem: ITMLProblem,
    pairs: Tuples | TupleStream,
    solver: Solver,
    earlier: Array | None = None,
) -> tuple[Result[Array], Array]:
    """Return the components, and the bounds that were used."""
    if isinstance(pairs, TupleStream):
        problem.refuse_hard_bounds()
    sample = sample_of(pairs)
    root = prior_root(problem.prior, sample, solver.rng())
    posed, bounds = problem.pose(sample, root)
    if problem.gamma < np.inf:
        return fit_near_prior(posed, pairs, solver, earlier), bounds
    coordinates = posed.coordinates(sample, span=True)
    loss, start = posed.loss(coordinates, sample), coordinates.start(earlier)
    result = solver.run(
        _enforce_bounds, loss, coordinates.divergence, start, tol=solver.tol
    )
    return result.with_solution(coordinates.components(result.solution)), bounds


def update_itml(
    problem: ITMLProblem,
    batch: Tuples,
    solver: Solver,
    earlier: Array | None,
    progress: Progress[PriorCoordinates],
) -> tuple[Result[Array], Array, Progress[PriorCoordinates]]:
    """Return the same after one more batch of a stream, and its progress."""
    problem.refuse_hard_bounds()
    rng = solver.rng()
    posed, bounds = problem.pose(
        batch, stream_root(problem.prior, batch, progress, rng)
    )
    result, progress = update_near_prior(posed, batch, solver, earlier, progress, rng)
    return result, bounds, progress
