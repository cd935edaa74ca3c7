"""Local corrections to a kernel regression that has fewer centres than rows.

The space is cut into regions. Each gets an exact regression of the residuals, on its
own rows and the nearest of the others, so the cost is linear in the number of rows.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from .._data.sampling import distinct_rows
from .._numerics.arrays import Array, squared_norms
from .._numerics.threads import parallel_map
from .._search.brute import nearest_centre
from .kernels import Kernel
from .ridge import (
    MAX_EXACT,
    Ridge,
    Sample,
    fit_ridge,
    fit_with_likely_ridge,
)

#: The mean rows of a region, which keeps half of a regression for its surroundings.
_REGION_SIZE = MAX_EXACT // 2
_ROWS_PER_ANCHOR = 200
_KERNELS = Kernel("laplace", 1.0), Kernel("cauchy", 0.4)
#: The regions on which a kernel is tried, and the share of the error that it must save.
_TRIALS, _LEAST_GAIN = 3, 0.01


class Corrections(TypedDict):
    """The corrections, as plain containers, since a model stores them.

    A point belongs to its nearest anchor, for which there are the `rows` of `points`
    that are centres, and their `coefficients`.
    """

    kernel: tuple
    anchors: Array
    points: Array
    rows: list[Array]
    coefficients: list[Array]


def _regions(Z: Array) -> tuple[Array, Array, list[Array]]:
    """Return the anchors, each row's region, and the rows of each regression."""
    from sklearn.cluster import KMeans

    distinct = distinct_rows(Z)
    n_regions = -(-len(distinct) // _REGION_SIZE)
    some = Z[distinct[: _ROWS_PER_ANCHOR * n_regions]]
    anchors = KMeans(n_regions, max_iter=20, random_state=0).fit(some).cluster_centers_
    regions, halves = nearest_centre(Z, anchors), squared_norms(anchors) / 2
    own = halves[regions] - np.einsum("ij,ij->i", Z, anchors[regions])

    def members(region: int) -> Array:
        beyond = np.where(
            regions == region, 0, halves[region] - Z @ anchors[region] - own
        )
        return np.argpartition(beyond, MAX_EXACT)[:MAX_EXACT].copy()

    return anchors, regions, list(parallel_map(members, range(n_regions)))


def fit_corrections(sample: Sample, overall: Ridge) -> tuple[Corrections | None, Array]:
    """Return the corrections, if they help, and the leave-one-out residuals after."""
    anchors, regions, rows = _regions(sample.points)
    rest = replace(sample, targets=overall.residuals)

    def correct(
        kernel: Kernel, ridge: float, region: int
    ) -> tuple[Array, Array, Array]:
        """Return a region's coefficients, its own rows, and their residuals."""
        fit = fit_ridge(rest[rows[region]], kernel, ridge)
        inside = regions[rows[region]] == region
        own = rows[region][inside]
        optimism = overall.left_out[own] - overall.residuals[own]
        return fit.coefficients, own, fit.left_out[inside] + optimism

    tried = np.argsort(-np.bincount(regions), kind="stable")[:_TRIALS].tolist()

    def trial(kernel: Kernel) -> tuple[float, Kernel, float]:
        ridge = fit_with_likely_ridge(rest[rows[tried[0]]], kernel).next_ridge
        _, owns, residuals = zip(
            *parallel_map(partial(correct, kernel, ridge), tried), strict=True
        )
        own = np.concatenate(owns)
        judge = sample[own].mean_square
        allowed = (1 - _LEAST_GAIN) * judge(overall.left_out[own])
        return judge(np.vstack(residuals)) - allowed, kernel, ridge

    excess, kernel, ridge = min(map(trial, _KERNELS), key=lambda found: found[0])
    if excess >= 0:
        return None, overall.left_out
    left_out, coefficients = overall.left_out.copy(), []
    fits = parallel_map(partial(correct, kernel, ridge), range(len(anchors)))
    for found, own, residuals in fits:
        coefficients.append(found)
        left_out[own] = residuals
    corrections = Corrections(
        kernel=(kernel.name, kernel.bandwidth),
        anchors=anchors,
        points=sample.points,
        rows=rows,
        coefficients=coefficients,
    )
    return corrections, left_out


def add_corrections(corrections: Corrections, Z: Array, predictions: Array) -> None:
    """Add to the predictions for embedded points the corrections of their regions."""
    kernel, regions = (
        Kernel(*corrections["kernel"]),
        nearest_centre(Z, corrections["anchors"]),
    )
    for region in np.unique(regions):
        inside, centres = (
            regions == region,
            corrections["points"][corrections["rows"][region]],
        )
        coefficients = corrections["coefficients"][region]
        predictions[inside] += kernel.expand(Z[inside], centres, coefficients)
