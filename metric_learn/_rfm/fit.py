"""Fit the metric and the predictor of a recursive feature machine, and apply that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import TypedDict

import numpy as np

from .._data.moments import Moments
from .._fitting.holdout import deal_folds
from .._fitting.solver import Solver
from .._numerics.arrays import Array, Matrix, as_dense
from .._solvers import Result, ignore
from .._util.params import check_n_components
from .corrections import Corrections, add_corrections, finer_map, fit_corrections
from .kernels import Kernel
from .metric import Machine, embed, learn_machine
from .observations import Table, column_scales, observations, weighted_spread
from .ridge import MAX_EXACT, Sample, fit_ridge, n_centres

#: The rows that choose the metric and the kernel. The predictor is fitted on all.
_MOST_SEARCHED = 10_000
#: The further fits that tell how it does on new groups.
_N_FOLDS = 5
#: The updates that adapt an exact search's ridge to a few centres.
_RIDGE_STEPS = 3


class Predictor(TypedDict):
    """A function of raw points, as plain containers, since a model stores it.

    A point is clipped to the `bounds`, as the training rows were, taken from `origin`
    and embedded. The sum of kernels around `centres` and the `corrections` give a
    target that has lost its `mean` and its `scale`.
    """

    bounds: Array | None
    origin: Array
    kernel: tuple
    centres: Array
    coefficients: Array
    corrections: Corrections | None
    mean: Array
    scale: Array


@dataclass(frozen=True)
class Model:
    """A metric, its predictor, and what that would say of each row if it were new.

    `weights` are those of the rows, and add up to the number of observations. Rows
    with one number in `together` were left out at once. `corrected` is the part of
    `unseen` that is due to the corrections, where that is known.
    """

    components: Array
    predictor: Predictor
    spread: Moments
    unseen: Array
    weights: Array
    together: Array
    corrected: Array | None

    def with_share(self, share: float) -> Model:
        """Keep only this share of the corrections."""
        found = self.predictor["corrections"]
        if found is None or self.corrected is None:
            return self
        found, predictor = found.copy(), self.predictor.copy()
        found["coefficients"] = [share * each for each in found["coefficients"]]
        predictor["corrections"] = found if share else None
        unseen = self.unseen - (1 - share) * self.corrected
        return replace(self, predictor=predictor, unseen=unseen)


def _standardised(sample: Sample, alike: bool) -> tuple[Sample, Array, Array]:
    """Give the targets a total variance of 1. Also return their mean and scale."""
    spread = weighted_spread(sample.targets, sample.weights)
    variances = spread.scatter / spread.count
    scale = np.sqrt(variances.sum() if alike else variances * len(variances))
    targets = (sample.targets - spread.mean) / np.where(scale > 0, scale, 1)
    return replace(sample, targets=targets), spread.mean, np.asarray(scale)


def _out_of_fold(
    sample: Sample, groups: Array, learn: Callable[..., Result[Machine]], max_iter: int
) -> Array:
    """Return the residuals of machines that never saw the row's group.

    Leaving a group out of the regression is not enough, since a metric that has seen a
    few subjects can tell their targets by any feature at all.
    """
    strata, size = sample.targets.argmax(axis=1), ceil(len(sample) / _N_FOLDS)
    folds = deal_folds(groups, strata, size, np.random.default_rng(0))
    residuals = sample.targets.copy()
    for fold in range(folds.max() + 1):
        train, held = sample[folds != fold][:_MOST_SEARCHED], folds == fold
        if np.ptp(train.points, axis=0).any():
            machine = learn(train, max_iter=max_iter, report=ignore).solution
            Z, fit = embed(sample.points[held], machine.L), machine.fit
            residuals[held] -= fit.kernel.expand(Z, fit.centres, fit.coefficients)
    return residuals


def fit_model(
    table: Table,
    targets: Array,
    emphasis: Array | float,
    n_components: int | None,
    solver: Solver,
    bounds: Array | None,
) -> Result[Model]:
    """Learn to predict `targets`, one row for each of the table."""
    n_features = table.X.shape[1]
    rank = check_n_components(n_components, n_features)
    weights = table.weights * emphasis
    spread = weighted_spread(table.X, weights)
    scales = column_scales(table, spread)
    sample, places = observations(
        table, (table.X - spread.mean) * scales, targets, emphasis
    )
    sample, mean, scale = _standardised(sample, alike=table.y.ndim == 1)
    if len(sample) > MAX_EXACT:
        order = solver.rng().permutation(len(sample))
        sample, places = sample[order], np.argsort(order)[places]

    learn = partial(
        learn_machine, rank=rank if rank < n_features else None, tol=solver.tol
    )
    # An exact search of most of the rows sees more than a coarse one of them all.
    searched = sample[: MAX_EXACT if len(sample) < 1.5 * MAX_EXACT else _MOST_SEARCHED]
    result = solver.run(learn, searched)
    of_new_groups = None
    if sample.groups is not None and np.ptp(sample.groups):
        of_new_groups = _out_of_fold(sample, sample.groups, learn, solver.max_iter)
    machine = result.solution
    L, fit = machine.L, machine.fit
    if len(sample) > MAX_EXACT:
        embedded, ridge = sample.at(embed(sample.points, L)), fit.ridge
        # Few centres miss more than an exact fit does, so they need their own ridge.
        for _ in range(_RIDGE_STEPS if len(searched) <= MAX_EXACT else 0):
            ridge = fit_ridge(embedded, fit.kernel, ridge).next_ridge
        fit = fit_ridge(embedded, fit.kernel, ridge, keep_root=True)
    corrections, left_out = None, fit.left_out
    if len(sample) > MAX_EXACT and len(fit.centres) == n_centres(sample):
        rest = replace(sample, targets=left_out)
        # With fewer components, the predictor must see only those.
        finer = finer_map(rest, L) if rank == n_features else L
        corrections, left_out = fit_corrections(sample, Machine(L, fit), finer, scales)

    predictor = Predictor(
        bounds=bounds,
        origin=spread.mean,
        kernel=(fit.kernel.name, fit.kernel.bandwidth),
        centres=fit.centres,
        coefficients=fit.coefficients,
        corrections=corrections,
        mean=mean,
        scale=scale,
    )
    # A row's own target drew the metric toward it, which shrank its residual.
    charge = machine.charge * len(searched) / len(sample)
    residuals = (
        left_out * np.exp(charge / 2) if of_new_groups is None else of_new_groups
    )
    unseen = mean + scale * (sample.targets - residuals)
    weights *= sample.counts.sum() / weights.sum()
    components = np.diag(L * scales) if L.ndim == 1 else L * scales
    together = places if sample.groups is None else sample.groups[places]
    corrected = None
    if corrections is not None and of_new_groups is None:
        corrected = (scale * (fit.left_out - left_out) * np.exp(charge / 2))[places]
    model = Model(
        components, predictor, spread, unseen[places], weights, together, corrected
    )
    return result.with_solution(model)


def centred(predictor: Predictor, X: Matrix) -> Array:
    """Return points as the predictor takes them."""
    X, bounds = as_dense(X), predictor["bounds"]
    return (X if bounds is None else X.clip(*bounds)) - predictor["origin"]


def predict_targets(predictor: Predictor, components: Array, X: Matrix) -> Array:
    """Return the predictions for a block of points, one column for each target."""
    X, kernel = centred(predictor, X), Kernel(*predictor["kernel"])
    found = kernel.expand(
        X @ components.T, predictor["centres"], predictor["coefficients"]
    )
    if predictor["corrections"] is not None:
        add_corrections(predictor["corrections"], X, found)
    return predictor["mean"] + predictor["scale"] * found
