"""Learn a metric and a kernel in turns with a kernel ridge regression.

Every choice is made by the leave-one-out error. That flatters a metric which has seen
the target, so a metric is charged for what it could have learned by chance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil

import numpy as np

from .._data.blocks import total
from .._numerics.arrays import Array, group_sums, slices, squared_norms
from .._numerics.linalg import RANK_TOLERANCE, eigh
from .._numerics.threads import parallel_map
from .._solvers import Report, Result
from .kernels import Kernel, gradients
from .ridge import Ridge, Sample, fit_ridge, fit_with_likely_ridge

#: Bandwidths are in root-mean-square distances. The first kernel suits any target
#: fairly well, so the metric is learned with it; the others suit smooth ones better.
ROUGH = Kernel("laplace", 1.0)
_SMOOTH = Kernel("matern", 2 / 3), Kernel("gaussian", 1.6), Kernel("cauchy", 0.4)
#: The share of the error that the best of them must save, having won among several.
_SMOOTH_MARGIN = 0.03
#: M is a power of the gradients' scatter. At 1, a weak direction is soon lost.
_DIAGONAL_POWER, _FULL_POWER = 0.8, 0.6
#: The share of its diagonal in a full scatter, which lets a lost direction return.
_DIAGONAL_SHARE = 0.05
#: By how many times n_features / n_samples a metric lowers the logarithm of the
#: leave-one-out error without predicting better, and the share of that in each round.
_DIAGONAL_CHARGE, _FULL_CHARGE, _CHARGE_RATE = 1.0, 6.5, 0.55
#: From this charge on, a diagonal metric's grows only as the cube root of the features,
#: since it must choose among them. That is what pure noise shows.
_DIAGONAL_BEND = 0.5
#: A round that saves this share of the error is followed by another, even if it does
#: not yet earn its charge: a few features among thousands take two rounds to stand out.
_PROMISING = 0.2
#: The targets on which the dependence within groups is measured.
_MOST_TARGETS = 8
#: The rows whose gradients are summed: as many as hold this many values, within limits.
_GRADIENT_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**18, 512, 4096
#: A loss below this share of the target's variance is not worth more rounds.
_NEGLIGIBLE = 1e-3
#: Whitening lifts no direction above one with this share of the mean variance.
_FAINTEST = 0.01
_BLOCK = 256


def embed(X: Array, L: Array) -> Array:
    """Apply a map, which is a vector if it is diagonal."""
    return X * L if L.ndim == 1 else X @ L.T


@dataclass(frozen=True)
class Machine:
    """A map `L`, the regression after it, and the `charge` for having learned it."""

    L: Array
    fit: Ridge
    charge: float = 0.0

    @property
    def loss(self) -> float:
        """The error to expect on new rows, as a share of the target's variance."""
        return self.fit.error * float(np.exp(self.charge))


def _best(*machines: Machine) -> Machine:
    return min(machines, key=lambda machine: machine.loss)


def normalised(sample: Sample, L: Array) -> tuple[Array, Sample]:
    """Scale `L` to a mean squared distance of 1. Also return the sample after it."""
    Z = embed(sample.points, L)
    scale = np.sqrt(2 * sample.mean_square(Z))
    return L / scale, sample.at(Z / scale)


def gradient_scatter(sample: Sample, machine: Machine, diagonal: bool) -> Array:
    """Sum the outer products of the predictor's gradients, or only their diagonals."""
    L, fit = machine.L, machine.fit
    per_row = fit.coefficients.shape[1] * len(L)
    n_rows = np.clip(_GRADIENT_VALUES // per_row, _FEWEST_ROWS, _MOST_ROWS)
    some = sample[:: ceil(len(sample) / n_rows)]

    def scatter(block: Sample, found: Array) -> Array:
        found *= np.sqrt(block.weights)[:, None, None]
        G = embed(found.reshape(-1, len(L)), L.T)
        return squared_norms(G.T) if diagonal else G.T @ G

    def block_scatter(rows: slice) -> Array:
        block = some[rows]
        Z = embed(block.points, L)
        found = gradients(fit.kernel, Z, fit.centres, fit.coefficients)
        return total(map(partial(scatter, block), found))

    return total(parallel_map(block_scatter, slices(len(some), _BLOCK)))


def _design_effect(sample: Sample, residuals: Array) -> float:
    """Return how many rows of a group say no more than one row alone would."""
    if sample.groups is None:
        return 1.0
    groups = np.unique(sample.groups, return_inverse=True)[1]
    n_groups, clustered, plain = groups.max() + 1, 0.0, 0.0
    # The variance of a slope when groups are independent, over that when rows are.
    for residual in residuals.T[:_MOST_TARGETS]:
        scores = sample.points * (sample.weights * residual)[:, None]
        scores -= scores.mean(axis=0)
        clustered += np.sum(group_sums(scores, groups, n_groups) ** 2)
        plain += np.sum(scores**2)
    return max(clustered / (plain or 1), 1.0)


def _full_charge(sample: Sample, fit: Ridge, diagonal: bool) -> float:
    """Return the charge that many rounds of one kind would add up to."""
    spreads = np.sqrt(sample.weights @ sample.points**2)
    # A rare flag, whose spread is small, counts for less than a whole feature.
    ratio = spreads.sum() ** 2 / (spreads @ spreads) / sample.counts.sum()
    ratio *= _design_effect(sample, fit.left_out)
    if diagonal:
        charge = _DIAGONAL_CHARGE * ratio
        return min(charge, _DIAGONAL_BEND * np.cbrt(charge / _DIAGONAL_BEND))
    # Several targets have independent noise, which averages out.
    return _FULL_CHARGE * ratio / np.cbrt(max(sample.targets.shape[1] - 1, 1))


def _next_metric(
    sample: Sample, machine: Machine, diagonal: bool, rank: int | None
) -> Machine:
    """Set the metric from the gradients of the predictor, and fit that again."""
    scatter, fit = gradient_scatter(sample, machine, diagonal), machine.fit
    if not scatter.any():  # the predictor is flat, and favours no direction
        spreads = squared_norms(sample.points.T)
        scatter = spreads if diagonal else np.diag(spreads)
    if diagonal:
        L = scatter ** (_DIAGONAL_POWER / 2)
    else:
        values, vectors = eigh(scatter + _DIAGONAL_SHARE * np.diag(scatter.diagonal()))
        L = (vectors * np.maximum(values, 0) ** (_FULL_POWER / 2)).T[:rank]
    L, embedded = normalised(sample, L)
    gap = _full_charge(sample, fit, diagonal) - machine.charge
    charge = machine.charge + _CHARGE_RATE * gap
    return Machine(L, fit_ridge(embedded, fit.kernel, fit.next_ridge), charge)


def _whitened(sample: Sample, machine: Machine) -> Machine:
    """Undo the correlations of the columns, which can hide all that they differ in."""
    Z = embed(sample.points, machine.L)
    values, vectors = eigh((Z.T * sample.weights) @ Z)
    varies = values > RANK_TOLERANCE * values[0]
    root = vectors * varies / np.sqrt(values + _FAINTEST * values.mean())
    L, embedded = normalised(sample, root.T * machine.L)
    return Machine(L, fit_with_likely_ridge(embedded, ROUGH), machine.charge)


def _next_kernel(sample: Sample, machine: Machine) -> Machine:
    """Try the smooth kernels, and for the best of them other bandwidths."""
    embedded = sample.at(embed(sample.points, machine.L))

    def trial(kernel: Kernel) -> Machine:
        return replace(machine, fit=fit_with_likely_ridge(embedded, kernel))

    best = reduce(_best, parallel_map(trial, _SMOOTH))
    kernel = best.fit.kernel
    for factor in (2, 0.5):
        if best.loss < machine.loss and best.fit.kernel == kernel:
            other = replace(kernel, bandwidth=factor * kernel.bandwidth)
            best = _best(best, trial(other))
    return best if best.loss < (1 - _SMOOTH_MARGIN) * machine.loss else machine


def learn_machine(
    sample: Sample, rank: int | None, *, tol: float, max_iter: int, report: Report
) -> Result[Machine]:
    """Learn a map of `rank` rows, or a square one, for centred and scaled points."""
    history: list[float] = []
    settled: list[bool] = []

    def rounds(machine: Machine, diagonal: bool) -> Machine:
        latest = machine
        while len(history) < max_iter:
            before, error = machine.loss, latest.fit.error
            latest = _next_metric(sample, latest, diagonal, rank)
            machine = _best(machine, latest)
            history.append(machine.loss)
            report(machine.loss)
            saved = (error - latest.fit.error) / max(error, _NEGLIGIBLE)
            gained = before - machine.loss > tol * max(before, _NEGLIGIBLE)
            if not (gained or (diagonal and saved > max(tol, _PROMISING))):
                settled.append(True)
                return machine
        settled.append(False)
        return machine

    n_features = sample.points.shape[1]
    L, embedded = normalised(sample, np.ones(n_features))
    machine = rounds(Machine(L, fit_with_likely_ridge(embedded, ROUGH)), True)
    may_be_full = n_features < len(sample)  # or it could never earn its charge
    if may_be_full:
        machine = _best(machine, _whitened(sample, machine))
    if rank is not None:
        # The directions to keep are found first, since a round cannot turn them.
        wider = _best(machine, _next_metric(sample, machine, False, None))
        machine = _next_metric(sample, wider, False, rank)
    if may_be_full:
        machine = rounds(machine, False)
    machine = _next_kernel(sample, machine)
    if machine.fit.kernel != ROUGH:
        machine = rounds(machine, machine.L.ndim == 1)
    return Result(machine, history, all(settled))
