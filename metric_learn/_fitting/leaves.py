"""Local corrections to a kernel regression that has fewer centres than rows.

The space is cut into cells. Each gets an exact regression of the residuals, on its own
rows and the nearest of the others, so the cost is linear in the number of rows.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from .._numerics.arrays import Array, squared_norms
from .._numerics.kernels import Kernel
from .._numerics.kmeans import nearest_centre
from .._numerics.ridge import (
    MAX_EXACT,
    Ridge,
    Sample,
    distinct_rows,
    fit_ridge,
    fit_with_likely_ridge,
)
from .._numerics.threads import parallel_map

#: The mean number of rows in a cell, which leaves half of a leaf for its surroundings.
_CELL = MAX_EXACT // 2
_ROWS_PER_ANCHOR = 200
_KERNELS = Kernel("laplace", 1.0), Kernel("cauchy", 0.4)
#: The leaves on which a kernel is tried, and the share of the error that it must save.
_TRIALS, _LEAST_GAIN = 3, 0.01


class Leaves(TypedDict):
    """The corrections, as plain containers, since a model stores them.

    A point belongs to its nearest anchor, for which there are the `rows` of `points`
    that are centres, and their `coefficients`.
    """

    kernel: tuple
    anchors: Array
    points: Array
    rows: list[Array]
    coefficients: list[Array]


def _cells(Z: Array) -> tuple[Array, Array, list[Array]]:
    """Return the anchors, each row's cell, and the rows of each leaf."""
    from sklearn.cluster import KMeans

    distinct = distinct_rows(Z)
    n_cells = -(-len(distinct) // _CELL)
    some = Z[distinct[: _ROWS_PER_ANCHOR * n_cells]]
    anchors = KMeans(n_cells, max_iter=20, random_state=0).fit(some).cluster_centers_
    cells, halves = nearest_centre(Z, anchors), squared_norms(anchors) / 2
    own = halves[cells] - np.einsum("ij,ij->i", Z, anchors[cells])

    def members(cell: int) -> Array:
        beyond = np.where(cells == cell, 0, halves[cell] - Z @ anchors[cell] - own)
        return np.argpartition(beyond, MAX_EXACT)[:MAX_EXACT].copy()

    return anchors, cells, list(parallel_map(members, range(n_cells)))


def fit_leaves(sample: Sample, overall: Ridge) -> tuple[Leaves | None, Array]:
    """Return the corrections, if they help, and the leave-one-out residuals after."""
    anchors, cells, rows = _cells(sample.points)
    rest = replace(sample, targets=overall.residuals)

    def correct(kernel: Kernel, ridge: float, cell: int) -> tuple[Array, Array, Array]:
        """Return a leaf's coefficients, its own rows, and their residuals."""
        fit = fit_ridge(rest[rows[cell]], kernel, ridge)
        inside = cells[rows[cell]] == cell
        own = rows[cell][inside]
        optimism = overall.left_out[own] - overall.residuals[own]
        return fit.coefficients, own, fit.left_out[inside] + optimism

    tried = np.argsort(-np.bincount(cells), kind="stable")[:_TRIALS].tolist()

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
    leaves = Leaves(
        kernel=(kernel.name, kernel.bandwidth),
        anchors=anchors,
        points=sample.points,
        rows=rows,
        coefficients=coefficients,
    )
    return leaves, left_out


def add_corrections(leaves: Leaves, Z: Array, predictions: Array) -> None:
    """Add to the predictions for embedded points what their leaves say."""
    kernel, cells = Kernel(*leaves["kernel"]), nearest_centre(Z, leaves["anchors"])
    for cell in np.unique(cells):
        inside, centres = cells == cell, leaves["points"][leaves["rows"][cell]]
        coefficients = leaves["coefficients"][cell]
        predictions[inside] += kernel.expand(Z[inside], centres, coefficients)
