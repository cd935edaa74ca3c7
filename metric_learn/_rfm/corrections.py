"""Local corrections to a kernel regression that has fewer centres than rows.

The space is cut into regions. Each gets an exact regression of the residuals, on its
own rows and the nearest of the others, so the cost is linear in the number of rows.
What is left to explain often lies in other columns, so they have a metric of their own.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from math import ceil
from typing import TypedDict

import numpy as np

from .._data.blocks import total
from .._data.sampling import distinct_rows
from .._numerics.arrays import Array, squared_norms
from .._numerics.threads import parallel_map
from .._search.brute import nearest_centre
from .kernels import Kernel
from .metric import ROUGH, Machine, embed, gradient_scatter, normalised
from .ridge import Sample, fit_ridge, left_out_of_both

#: The rows of a local regression. On average, half of them are its region's own.
_LOCAL_ROWS = 1024
_ROWS_PER_ANCHOR = 100
#: The kernels and ridges that are tried, on this many regions: for a target with sharp
#: detail, for a noisy one, and for a smooth one. The first also learns the metric.
_CHOICES = (ROUGH, 0.05), (ROUGH, 0.4), (Kernel("matern", 0.25), 0.02)
_TRIALS = 2
#: The patches of a round of the metric, the most rounds, and the share of the error on
#: new patches that a round must save.
_PATCHES, _MOST_ROUNDS, _LEAST_GAIN = 3, 8, 0.02


class Corrections(TypedDict):
    """The corrections, as plain containers, since a model stores them.

    After the map `components`, a point belongs to its nearest anchor, for which there
    are the `rows` of `points` that are centres, and their `coefficients`.
    """

    components: Array
    kernel: tuple
    anchors: Array
    points: Array
    rows: list[Array]
    coefficients: list[Array]


def _least(costs: Array) -> Array:
    return np.argpartition(costs, _LOCAL_ROWS)[:_LOCAL_ROWS].copy()


def _regions(Z: Array) -> tuple[Array, Array, list[Array]]:
    """Return the anchors, each row's region, and the rows of each regression."""
    from sklearn.cluster import KMeans

    distinct = distinct_rows(Z)
    n_regions = ceil(2 * len(distinct) / _LOCAL_ROWS)
    some = Z[distinct[: _ROWS_PER_ANCHOR * n_regions]]
    anchors = KMeans(n_regions, max_iter=20, random_state=0).fit(some).cluster_centers_
    regions, halves = nearest_centre(Z, anchors), squared_norms(anchors) / 2
    own = halves[regions] - np.einsum("ij,ij->i", Z, anchors[regions])

    def members(region: int) -> Array:
        beyond = halves[region] - Z @ anchors[region] - own
        return _least(np.where(regions == region, 0, beyond))

    return anchors, regions, list(parallel_map(members, range(n_regions)))


def _local_machine(L: Array, patch: Sample) -> Machine:
    return Machine(L, fit_ridge(patch.at(embed(patch.points, L)), *_CHOICES[0]))


def finer_map(rest: Sample, L: Array) -> Array:
    """Rescale the columns of `L` for as long as that explains the residuals better.

    Fine structure shows only where rows are dense, so a round sees a few patches of
    near rows. The next round's patches then judge it.
    """
    best = L
    for first in range(0, _PATCHES * _MOST_ROUNDS, _PATCHES):
        Z = embed(rest.points, best)
        seeds = Z[first : first + _PATCHES]
        patches = [rest[_least(squared_norms(Z - seed))] for seed in seeds]
        machines = list(parallel_map(partial(_local_machine, L), patches))
        if L is not best:
            before = parallel_map(partial(_local_machine, best), patches)
            gain = 1 - np.mean(
                [a.loss / (b.loss or 1) for a, b in zip(machines, before, strict=True)]
            )
            if gain < _LEAST_GAIN:
                break
        best = L
        scatter = total(
            map(partial(gradient_scatter, diagonal=True), patches, machines)
        )
        weights = L**2 if L.ndim == 1 else squared_norms(L.T)
        if not np.any(scatter * weights):
            break
        L = normalised(rest, L * np.sqrt(scatter / np.where(weights, weights, 1)))[0]
    return best


def fit_corrections(
    sample: Sample, machine: Machine, L: Array, scales: Array
) -> tuple[Corrections | None, Array]:
    """Return the corrections under the map `L`, and the leave-one-out residuals after.

    `scales` are what the raw columns were multiplied by. If nothing helps, it is None.
    """
    overall = machine.fit
    rest = replace(sample, points=embed(sample.points, L), targets=overall.residuals)
    anchors, regions, rows = _regions(rest.points)

    def features_of(region: int) -> Array:
        return overall.features(embed(sample.points[rows[region]], machine.L))

    def correct(choice: tuple, region: int, features: Array) -> tuple[Array, ...]:
        """Return the coefficients, the region's own rows, and what those gain."""
        near, own = rows[region], regions[rows[region]] == region
        local = fit_ridge(rest[near], *choice, keep_root=True)
        before = overall.left_out[near]
        after = left_out_of_both(rest[near], local, features, before)
        return local.coefficients, near[own], (before - after)[own]

    def shrunk(fits: Iterable[tuple[Array, ...]]) -> tuple[float, Array, list[Array]]:
        """Scale the corrections to the least error. Return that, and the residuals."""
        coefficients, owns, found = zip(*fits, strict=True)
        own, gains = np.concatenate(owns), np.vstack(found)
        weighted, left_out = sample.weights[own, None] * gains, overall.left_out.copy()
        best = np.vdot(weighted, left_out[own]) / (np.vdot(weighted, gains) or 1)
        share = np.clip(best, 0, 1)
        left_out[own] -= share * gains
        return sample.mean_square(left_out), left_out, [share * c for c in coefficients]

    tried = np.argsort(-np.bincount(regions), kind="stable")[:_TRIALS].tolist()
    known = [(region, features_of(region)) for region in tried]

    def trial(choice: tuple) -> float:
        return shrunk(parallel_map(lambda item: correct(choice, *item), known))[0]

    kernel, _ = choice = min(_CHOICES, key=trial)
    fits = parallel_map(lambda r: correct(choice, r, features_of(r)), range(len(rows)))
    error, left_out, coefficients = shrunk(fits)
    if error >= overall.error:
        return None, overall.left_out
    corrections = Corrections(
        components=L * scales,
        kernel=(kernel.name, kernel.bandwidth),
        anchors=anchors,
        points=rest.points,
        rows=rows,
        coefficients=coefficients,
    )
    return corrections, left_out


def add_corrections(corrections: Corrections, X: Array, predictions: Array) -> None:
    """Add to the predictions for centred points the corrections of their regions."""
    kernel, Z = Kernel(*corrections["kernel"]), embed(X, corrections["components"])
    regions = nearest_centre(Z, corrections["anchors"])
    for region in np.unique(regions):
        inside = regions == region
        centres = corrections["points"][corrections["rows"][region]]
        coefficients = corrections["coefficients"][region]
        predictions[inside] += kernel.expand(Z[inside], centres, coefficients)
