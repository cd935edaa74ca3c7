"""Draw in the stray values of a column, such as a 999 that stands for "missing".

One such value is enough to set a column's scale, and so to silence all its others.
"""

from dataclasses import replace

import numpy as np

from .._numerics.arrays import Array, slices
from .rows import Rows
from .sampling import distinct_rows, projection_keys

#: A stray lies farther from the other values than this many times their range; more, if
#: they are few and so show little of it.
_GAP = 1
#: At each end of a column, one value may be a stray, or this share of them.
_SHARE = 0.005
#: Fewer points than this do not show what is usual.
_FEWEST = 20
#: The rows that tell which columns to look at, and the values that are sorted at once.
_SAMPLE, _BLOCK_VALUES = 256, 2**22
#: NumPy reduces long rows far faster than short ones, so this many rows are joined.
_RUN = 32


def _upper_bounds(ordered: Array) -> Array:
    """Return where to clip each sorted column from above; inf if it has no stray."""
    n = len(ordered)
    k = max(1, int(_SHARE * n))
    below, above = ordered[-k - 1 : -1], ordered[-k:]
    reach = below + (_GAP + _FEWEST / n) * (below - ordered[k])
    # In a column that is nearly constant, the rare values are all that it has to say.
    varies = ordered[n // _FEWEST] < ordered[-1 - n // _FEWEST]
    return np.where(varies & (above > reach), reach, np.inf).min(axis=0)


def _extremes(block: Array | tuple) -> Array:
    X = np.vstack(block) if isinstance(block, tuple) else block
    whole = len(X) - len(X) % _RUN
    if whole:
        runs = X[:whole].reshape(whole // _RUN, -1)
        X = np.r_[runs.min(axis=0), runs.max(axis=0), X[whole:].ravel()].reshape(
            -1, X.shape[1]
        )
    return np.array([X.min(axis=0), X.max(axis=0)])


def _widest_gap(points: Rows, column: int) -> float:
    values = points.data[slice(None) if points.index is None else points.index, column]
    return np.diff(np.sort(values.astype(float))).max()


def _suspects(rows: Rows) -> Array:
    """Return a few columns that include all those with strays."""
    some = rows.select(slice(None, None, max(1, len(rows) // _SAMPLE))).read()
    some = np.vstack(some) if isinstance(some, tuple) else some
    ordered = np.sort(some[distinct_rows(some)], axis=0)
    # Far more than the strays that the sample can be expected to hold.
    skipped = min(len(ordered) // 4, 2 + len(ordered) // 40)
    low, high = ordered[skipped], ordered[-1 - skipped]
    if rows.index is not None:
        rows = replace(rows, index=np.unique(rows.index))
    least, most = rows.map(_extremes).reduce(lambda *found: _extremes(found))
    far = np.maximum(low - least, most - high) > _GAP * (high - low)
    rare = len(ordered) // 100
    found = np.flatnonzero(far & (ordered[rare] < ordered[-1 - rare]))
    points = rows.points() if len(rows.shape) == 3 else rows
    return found[
        [_widest_gap(points, j) > _GAP * (high[j] - low[j]) for j in found.tolist()]
    ]


def without_strays(rows: Rows) -> Rows:
    """Have the strays of a NumPy array read as if they lay at the limit of the gap."""
    if not isinstance(rows.data, np.ndarray):
        return rows
    suspects = _suspects(rows)
    if not len(suspects):
        return rows
    points = rows.points() if len(rows.shape) == 3 else rows
    # A point counts once, however often it is listed.
    _, distinct = np.unique(points.map(projection_keys).stack(), return_index=True)
    if len(distinct) < _FEWEST:
        return rows
    places = distinct if points.index is None else points.index[distinct]
    bounds = np.repeat([[-np.inf], [np.inf]], rows.n_features, axis=1)
    for part in slices(len(suspects), _BLOCK_VALUES // len(places)):
        columns = suspects[part]
        ordered = np.sort(points.data[np.ix_(places, columns)].astype(float), axis=0)
        bounds[:, columns] = -_upper_bounds(-ordered[::-1]), _upper_bounds(ordered)
    return replace(rows, bounds=bounds) if np.isfinite(bounds).any() else rows
