"""The tiled kernel of InfoNCE: each query's softmax over a batch of documents."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from .._data.blocks import total
from .._numerics.arrays import Array, decay, row_dots, slices, unit_length
from .._numerics.threads import parallel_map

#: The rows of a tile: enough for a matrix product to run at full speed.
TILE_ROWS = 256
#: ``temperature='auto'`` is this share of how far a match's cosine stands above the
#: others'. Where matches hardly stand out, it is the second share of their spread.
_GAP_SHARE, _SPREAD_SHARE = 0.125, 0.3
#: A softer softmax spends the map on negatives that are no threat.
_HOTTEST = 0.07
#: Known mismatches lie close to the matches, and take a sharper softmax to tell apart.
_COOLING = 0.6
#: Below this, float32 cosines would decide the softmax by their rounding.
_COLDEST = 1e-4
#: The queries on which those are measured.
_PROBES = 64
#: The weight of the logistic loss. More would trade the ranking for the threshold.
_LOGISTIC_WEIGHT = 0.1


@dataclass(frozen=True)
class Batch:
    """The numbers of some `queries` and `documents`, and what is known of them.

    `pairs` and `ignored` have a row for each entry of their table, sorted by query.
    Each of the `pairs` has a weight, and is `similar` or not. What is neither similar
    nor `ignored` competes with a query's matches.
    """

    queries: Array
    documents: Array
    pairs: Array
    weights: Array
    similar: Array
    ignored: Array


class Embedded:
    """Points under a map and of unit length, and the way back for a gradient."""

    def __init__(self, read: Callable[[slice], Array], n: int, L: Array | None) -> None:
        """Embed ``read(rows) @ L``, a tile at a time; None is the identity."""

        def embed(rows: slice) -> tuple[Array, Array, Array]:
            X = read(rows)
            return X, *unit_length(X if L is None else X @ L)

        self._parts = slices(n, TILE_ROWS)
        self._tiles = list(parallel_map(embed, self._parts))
        self.U = np.concatenate([U for _, U, _ in self._tiles])

    def pull_back(self, slopes: Array) -> Array:
        """Return the gradient by the map, given that by the rows of `U`."""

        def of_tile(number: int) -> Array:
            (X, U, factors), G = self._tiles[number], slopes[self._parts[number]]
            return X.T @ ((G - row_dots(G, U)[:, None] * U) * factors)

        return total(parallel_map(of_tile, range(len(self._parts))))


def auto_temperature(U: Array, V: Array, batch: Batch) -> float:
    """Return a temperature that suits the cosines between these rows."""
    matches = batch.pairs[batch.similar]
    if not len(matches):
        return _HOTTEST
    i, j = matches[:: ceil(len(matches) / _PROBES)].T
    cosines = U[i] @ V.T
    gap = cosines[np.arange(len(i)), j].mean() - cosines.mean()
    suited = max(_GAP_SHARE * gap, _SPREAD_SHARE * cosines.std(axis=1).mean())
    cooling = 1 if batch.similar.all() else _COOLING
    return cooling * float(np.clip(suited, _COLDEST, _HOTTEST))


def _logistic(logits: Array, similar: Array, weights: Array) -> tuple[Array, Array]:
    """Return each pair's loss and slope, at the best threshold that all of them share.

    Each sign weighs as much as the similar pairs do.
    """
    balanced = weights * np.where(
        similar, 1, weights[similar].sum() / weights[~similar].sum()
    )
    signs = np.where(similar, 1, -1)

    def slopes(threshold: float) -> Array:
        return -signs * balanced * expit(signs * (threshold - logits))

    best = brentq(lambda t: slopes(t).sum(), logits.min() - 1, logits.max() + 1)
    return balanced * np.logaddexp(0, signs * (best - logits)), slopes(best)


def entries(places: Array, rows: slice) -> tuple[slice, tuple[Array, Array]]:
    """Return which of the sorted `places` lie in a tile, and where in it."""
    part = slice(*places[:, 0].searchsorted([rows.start, rows.stop]))
    return part, (places[part, 0] - rows.start, places[part, 1])


def infonce(
    U: Array, V: Array, batch: Batch, temperature: float
) -> tuple[float, Array, Array]:
    """Return the loss, and its gradient by U and by V.

    With s the cosines over the temperature, a similar pair costs its weight times
    ``log(1 + Σ exp(s_negative - s_match))``. Dissimilar pairs add a logistic loss,
    which makes the scores of different queries comparable.
    """
    scaled, weights = U / U.dtype.type(temperature), batch.weights
    losses, extra = np.zeros(len(weights)), np.zeros(len(weights))
    if batch.similar.any() and not batch.similar.all():
        logits = row_dots(scaled[batch.pairs[:, 0]], V[batch.pairs[:, 1]]).astype(float)
        losses, extra = _logistic(logits, batch.similar, _LOGISTIC_WEIGHT * weights)
    by_U = np.empty_like(U)

    def evaluate(rows: slice) -> Array:
        tile, (part, (i, j)) = scaled[rows] @ V.T, entries(batch.pairs, rows)
        similar, own = batch.similar[part], tile[i, j]
        left_out = entries(batch.ignored, rows)[1], (i[similar], j[similar])
        for places in left_out:
            tile[places] = -2 / temperature
        top = tile.max(axis=1)
        tile -= top[:, None]
        decay(tile)
        for places in left_out:
            tile[places] = 0
        sums = tile.sum(axis=1, dtype=float).clip(np.finfo(float).tiny)
        odds = (top + np.log(sums))[i] - own
        losses[part] += similar * weights[part] * np.logaddexp(0, odds)
        pulls = similar * weights[part] * expit(odds)
        tile *= (np.bincount(i, pulls, len(tile)) / sums).astype(tile.dtype)[:, None]
        tile[i, j] += extra[part] - pulls
        by_U[rows] = tile @ V / U.dtype.type(temperature)
        return tile.T @ scaled[rows]

    by_V = total(parallel_map(evaluate, slices(len(U), TILE_ROWS)))
    return losses.sum(), by_U, by_V
