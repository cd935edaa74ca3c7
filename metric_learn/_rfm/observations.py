"""From weighted rows to a sample that is the same however they were listed.

Equal rows are merged, so a weight of 2 is a repetition. Whether they are also two
*observations* matters to a leave-one-out error. A copy that stays in would vouch for
the row that is left out; but in a table of a few categories, new rows will find their
equals too. So equal rows count apart only as far as chance explains them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data.copies import expected_repeats, merge_copies
from .._data.labelled import Labelled
from .._data.moments import Moments
from .._data.rows import Rows
from .._data.units import point_units
from .._fitting.bunches import warn_of_bunches
from .._fitting.holdout import held_together
from .._numerics.arrays import Array, pick
from .._util.messages import warn
from .ridge import Sample

#: A column's unit is at least this share of its range, or a rare flag would be huge.
_LEAST_UNIT = 1 / 6
#: The targets that may speak for a faint column.
_WITNESSES = 8


@dataclass(frozen=True)
class Table:
    """Distinct rows of `X` and `y`, in sorted order, with their summed `weights`.

    `y` holds a class number for each row, or a row of real targets. Rows of different
    `groups` are kept apart.
    """

    X: Array
    y: Array
    weights: Array
    groups: Array | None

    @classmethod
    def of(cls, X: Array, y: Array, weights: Array, groups: Array | None) -> Table:
        """Merge equal rows, and leave out those of weight 0."""
        kept = weights > 0
        numbers = np.zeros(len(X)) if groups is None else groups
        joined = np.column_stack([X, y, numbers])[kept]
        rows, places = np.unique(joined, axis=0, return_inverse=True)
        X, targets, numbers = np.hsplit(rows, [X.shape[1], -1])
        if not np.ptp(X, axis=0).any():
            raise ValueError(
                f"The points of the {kept.sum()} sample(s) of non-zero weight are all "
                "identical, so there is no distance to learn."
            )
        targets = targets.astype(y.dtype).reshape(-1, *y.shape[1:])
        sums = np.bincount(places.ravel(), weights[kept])
        return cls(X, targets, sums, None if groups is None else numbers[:, 0])


def weighted_spread(X: Array, weights: Array) -> Moments:
    """Measure each column. A constant one has exactly no spread."""
    centred = X - X[0]
    shift = np.average(centred, axis=0, weights=weights)
    variances = np.average((centred - shift) ** 2, axis=0, weights=weights)
    return Moments(len(X), X[0] + shift, len(X) * variances)


def column_scales(table: Table, spread: Moments) -> Array:
    """Return the factors that standardise the columns; 0 for a constant or dead one."""
    variances = spread.scatter / spread.count
    targets = [table.y] if table.y.ndim == 1 else list(table.y.T[:_WITNESSES])
    heard = [point_units(Labelled(Rows(table.X), y), variances) > 0 for y in targets]
    units = np.maximum(np.sqrt(variances), _LEAST_UNIT * np.ptp(table.X, axis=0))
    live = np.any(heard, axis=0) & (variances > 0)
    return np.divide(1, units, out=np.zeros_like(units), where=live)


def read_table(X: Array, y: Array, weights: Array, groups: Array | None) -> Table:
    """Return the table in which near copies have been made equal."""
    table = Table.of(X, y, weights, groups)
    scales = column_scales(table, weighted_spread(table.X, table.weights))
    distinct, numbers = merge_copies(Rows(table.X), scales)
    if len(distinct) < len(table.X):
        table = Table.of(distinct.read()[numbers], table.y, table.weights, table.groups)
    if groups is None:
        rows, first = Rows(table.X), table.y.reshape(len(table.X), -1)[:, 0]
        warn_of_bunches(Labelled(rows, first))
    elif y.ndim == 1 and len(np.unique(np.c_[y, groups], axis=0)) == len(np.unique(y)):
        warn(
            "Each class lies within one group, so no class of a new group can be "
            "predicted, and the model will know nothing. Use finer groups."
        )
    return table


def observations(
    table: Table, points: Array, targets: Array, emphasis: Array | float
) -> tuple[Sample, Array]:
    """Return the sample, and the place in it of each row of the table.

    `points` and `targets` stand for those of the table. `emphasis` multiplies its
    weights, but makes no further observations.
    """
    is_new = np.r_[True, (table.X[1:] != table.X[:-1]).any(axis=1)]
    distinct = np.cumsum(is_new) - 1
    total_weights = np.bincount(distinct, table.weights)[distinct]
    counts = np.ones(len(distinct))
    if total_weights.max() > 1:
        expected = np.minimum(expected_repeats(table.X, table.weights), total_weights)
        apart = expected >= 2
        counts[apart] = np.maximum(expected * table.weights / total_weights, 1)[apart]
        is_new |= apart
    places, weights = np.cumsum(is_new) - 1, table.weights * emphasis
    sums = np.bincount(places, weights)
    means = sparse.csr_array(
        (weights / sums[places], (places, np.arange(len(distinct))))
    )
    counts = counts[is_new]
    sums *= counts.sum() / sums.sum()
    groups = None if table.groups is None else held_together(places, table.groups)
    sample = Sample(points[is_new], means @ targets, sums, counts, pick(groups, is_new))
    return sample, places
