"""Prediction intervals, by normalised conformal prediction.

Each training row has the error that it would have had as a new row. A point's expected
error follows from those of its neighbours, and from how far off they are. A quantile of
the rows' errors, each divided by its expected one, turns that into an interval.
"""

from __future__ import annotations

from typing import TypedDict

import numpy as np
from scipy.optimize import lsq_linear

from .._numerics.arrays import Array, tiles
from .._numerics.threads import parallel_map
from .._search.brute import distance_factors

#: The most rows that are kept, those of them that set the quantile, and the most
#: neighbours that are asked.
_MOST_ROWS, _MOST_JUDGED, _NEIGHBORS = 10_000, 4000, 100
#: This share of the mean error, or distance, is added to each before its logarithm.
_FLOOR = 0.1
#: The bounds on the powers of the two. Far from the data, an interval must widen.
_POWERS = [0.0, 0.1], [1.5, 1.5]
#: Intervals that follow the expected error less than fully are shorter on average.
_SHRINKAGE = 0.8


class Errors(TypedDict):
    """What is known of the errors, as plain containers, since a model stores it.

    The embedded `points` have `weights`, and for each target the `sizes` of their
    errors. The expected error is a product of two cues, each plus its `floors` and to
    its `powers`. The `ratios` to it are sorted, and `levels` has their confidence.
    """

    points: Array
    weights: Array
    sizes: Array
    floors: Array
    powers: Array
    ratios: Array
    levels: Array


def _cues(
    Z: Array, points: Array, weights: Array, sizes: Array, groups: Array | None = None
) -> Array:
    """Return for each target the neighbours' mean error, and their mean distance.

    With `groups`, `Z` is the first points, and their own groups are passed over.
    """
    left, right = distance_factors(Z)[0], distance_factors(points)[1]
    outside = len(points) - (0 if groups is None else np.bincount(groups).max())
    k = int(np.clip(outside // 4, 1, _NEIGHBORS))

    def of_tile(rows: slice) -> Array:
        tile = left[rows] @ right
        if groups is not None and outside:
            tile[groups[: len(Z)][rows, None] == groups] = np.inf
        near = tile.argpartition(k - 1)[:, :k]
        shares = weights[near] / weights[near].sum(axis=1, keepdims=True)
        distances = np.sqrt(np.maximum(np.take_along_axis(tile, near, axis=1), 0))
        errors = np.einsum("ij,ijt->it", shares, sizes[near])
        reach = np.sum(shares * distances, axis=1, keepdims=True)
        return np.stack(np.broadcast_arrays(errors, reach), axis=-1)

    return np.concatenate(list(parallel_map(of_tile, tiles(len(Z), len(points)))))


def _expected(cues: Array, floors: Array, powers: Array) -> Array:
    return np.prod((cues / floors + 1) ** powers, axis=-1)


def fit_errors(Z: Array, residuals: Array, weights: Array, groups: Array) -> Errors:
    """Learn from residuals that were found without the row's whole group."""
    kept = np.random.default_rng(0).permutation(len(Z))[:_MOST_ROWS]
    stored = Z[kept], weights[kept], np.abs(residuals[kept])
    Z, weights, sizes = (values[:_MOST_JUDGED] for values in stored)
    cues = _cues(Z, *stored, np.unique(groups[kept], return_inverse=True)[1])
    floors = _FLOOR * np.average(cues, axis=0, weights=weights)
    floors[floors == 0] = 1
    powers, roots = np.empty_like(floors), np.sqrt(weights)[:, None]
    for target, floor in enumerate(floors):
        logs = np.log1p(np.c_[cues[:, target] / floor, sizes[:, target] / floor[0]])
        logs = roots * (logs - np.average(logs, axis=0, weights=weights))
        powers[target] = _SHRINKAGE * lsq_linear(logs[:, :2], logs[:, 2], _POWERS).x
    ratios = sizes / _expected(cues, floors, powers)
    order = np.argsort(ratios, axis=0)
    return Errors(
        points=stored[0],
        weights=stored[1],
        sizes=stored[2],
        floors=floors,
        powers=powers,
        ratios=np.take_along_axis(ratios, order, axis=0),
        # The new point counts as one more row, whose error may be the largest.
        levels=np.cumsum(weights[order], axis=0) / (weights.sum() + weights.mean()),
    )


def half_widths(errors: Errors, Z: Array, confidence: float) -> Array:
    """Return them for embedded points, with a column for each target."""
    ratios = errors["ratios"]
    places = np.minimum(np.sum(errors["levels"] < confidence, axis=0), len(ratios) - 1)
    cues = _cues(Z, errors["points"], errors["weights"], errors["sizes"])
    factors = ratios[places, np.arange(ratios.shape[1])]
    return factors * _expected(cues, errors["floors"], errors["powers"])
