"""Weigh SCML's bases by dual averaging."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._data.classes import Classes
from .._data.draws import random_triplets
from .._data.labelled import Labelled
from .._data.rows import Rows
from .._data.tuples import Tuples
from .._data.units import point_units, tuple_units
from .._fitting.from_labels import neighbor_triplets
from .._fitting.solver import Solver
from .._numerics.arrays import Array
from .._solvers import Result, progress_bar
from .._solvers.dual_averaging import DualAveraging, dual_averaging
from .._typing import Seed
from .._util import params
from .._util.limits import check_n_basis
from .._util.values import check_basis
from .bases import local_discriminant_bases, triplet_bases, unit_rows
from .batches import Batches, mean_gains, weighted_components

#: Points among which SCML_Supervised seeks neighbours, at most.
MAX_POINTS = 20_000
#: The step length times gamma.
_STEP = 0.05
#: If a smaller share of the bases helps, neighbours would give a metric of tiny rank.
_LEAST_USEFUL = 0.02
#: The default number of bases for each feature. Those from LDA are each worth more.
_TRIPLET_BASES, _LDA_BASES = 80, 20


@dataclass(frozen=True)
class SCMLProblem:
    """The arguments of `SCML` and `SCML_Supervised`, as they document them."""

    beta: float
    basis: str | ArrayLike
    n_basis: int | None
    gamma: float
    output_iter: int
    batch_size: int


@dataclass(frozen=True)
class WeightedBases:
    """Bases, as rows of unit length, and their weights."""

    basis: Array
    weights: Array

    @classmethod
    def empty(cls, basis: Array) -> WeightedBases:
        """Give every basis a weight of 0."""
        return cls(basis, np.zeros(len(basis)))

    def attributes(self) -> tuple[Array, Array, Array]:
        """Return the components, the bases and the weights."""
        return weighted_components(self.basis, self.weights), self.basis, self.weights


def _prepare(
    problem: SCMLProblem,
    triplets: Tuples,
    rng: Generator,
    start: WeightedBases | None,
    state: DualAveraging | None = None,
) -> tuple[Batches, DualAveraging]:
    """Return the batches, and a state that the solver may change."""
    d, named = triplets.n_features, isinstance(problem.basis, str)
    units = tuple_units(triplets) if named else np.ones(d)
    if start is None and named:
        n_basis = check_n_basis(problem.n_basis or 0, d) or _TRIPLET_BASES * d
        start = WeightedBases.empty(triplet_bases(triplets, units, n_basis, rng))
    elif start is None:
        start = WeightedBases.empty(unit_rows(check_basis(problem.basis, d)))
    batches = Batches(
        triplets, start.basis, units, problem.beta, problem.batch_size, rng
    )
    if state is not None:
        return batches, replace(state)
    if not batches.unit:
        raise ValueError("The points of every triplet are all identical.")
    # Steps are relative to the weights that put a typical pair at distance 1.
    step = _STEP / problem.gamma / np.sqrt(start.basis.size)
    return batches, DualAveraging.at(start.weights, batches.unit / step)


def _weighted_bases(batches: Batches, weights: Array) -> WeightedBases:
    """Return the bases; if too few steps left all at 0, the steepest way out."""
    if weights.any():
        return WeightedBases(batches.basis, weights)
    gains = mean_gains(batches.triplets, batches.basis)
    if gains.max() <= 0:
        raise ValueError(
            "Along no basis is the third point of a triplet farther than the second, "
            "on average. Check their order, or try other bases."
        )
    if gains.max() <= batches.beta:
        raise ValueError(
            f"Every basis got zero weight: none gains more than {gains.max():.3g}, "
            "which is less than beta costs. Lower beta."
        )
    weights = np.maximum(gains - batches.beta, 0)
    return WeightedBases(batches.basis, weights / (weights @ gains))


def fit_scml(
    problem: SCMLProblem,
    triplets: Tuples,
    solver: Solver,
    start: WeightedBases | None = None,
) -> Result[WeightedBases]:
    """Weigh the bases of `start`, or else those that the problem asks for."""
    batches, state = _prepare(problem, triplets, solver.rng(), start)
    result = solver.run(
        dual_averaging,
        state,
        partial(batches.gains, state.unit),
        batches.objective,
        batches.beta * problem.batch_size,
        every=problem.output_iter,
        tol=solver.tol,
    )
    return result.with_solution(_weighted_bases(batches, result.solution))


def update_scml(
    problem: SCMLProblem,
    batch: Tuples,
    solver: Solver,
    start: WeightedBases | None,
    state: DualAveraging | None,
) -> tuple[Result[WeightedBases], DualAveraging]:
    """Return the same after about one pass over a batch, and the solver's state."""
    batches, state = _prepare(problem, batch, solver.rng(), start, state)
    n_steps = ceil(len(batch) / problem.batch_size)
    with progress_bar(solver.name, solver.verbose) as report:
        gains = batches.gains(state.unit, n_steps)
        weights = state.advance(gains, batches.beta * problem.batch_size)
        report(loss := batches.objective(weights))
    bases = _weighted_bases(batches, weights)
    return Result(bases, [loss], converged=False, steps=n_steps), state


def from_neighborhoods(
    problem: SCMLProblem,
    data: Labelled,
    ks: tuple[int, int],
    seed: Seed,
    start: WeightedBases | None,
) -> tuple[Tuples, WeightedBases | None]:
    """Return triplets of neighbours, and the start, which 'lda' makes if need be."""
    rng = params.check_rng(seed)
    rows, labels = Classes(data.target).sample(MAX_POINTS, rng)
    X = data.points.select(rows).read()
    units, classes = point_units(Labelled(Rows(X), labels)), Classes(labels)
    scaled = X if np.all(units == 1) else X * units  # no copy, as a rule
    if start is None and isinstance(problem.basis, str) and problem.basis == "lda":
        d = X.shape[1]
        n_basis = check_n_basis(problem.n_basis or 0, d) or _LDA_BASES * d
        basis = local_discriminant_bases(scaled, labels, n_basis, rng)
        start = WeightedBases.empty(basis * units)
    triplets = Tuples.unweighted(Rows(X, neighbor_triplets(Rows(scaled), classes, *ks)))
    gains = mean_gains(triplets, None if start is None else start.basis)
    if np.mean(gains > 0) < _LEAST_USEFUL:
        # Among many small classes, the nearest negatives are nearer in every direction.
        index = random_triplets(classes, len(triplets), rng)
        triplets = Tuples.unweighted(Rows(X, index))
    return triplets, start
