"""Find the points that are copies of each other, exactly or but for rounding.

An encoder gives one text slightly other vectors in two batches. Such near copies lie
far closer than distinct points do, and are found in a sketch of a few dimensions.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._numerics.arrays import Array, Matrix, as_dense, slices
from .._numerics.graphs import components
from .._numerics.threads import parallel_map
from .rows import Rows
from .sampling import projection_keys

#: Enough that distinct points never meet by chance, and few enough for a k-d tree.
_SKETCH_WIDTH = 8
#: The points on which the columns' spreads and the points' spacing are measured.
_SAMPLE = 256
#: A column's spread counts as at least this share of the usual one; it may be jitter.
_LEAST_SPREAD = 0.1
#: The spacing is the distance to this neighbour. To find it, points that agree to the
#: second share of the spread count as one, or many copies would pass for a crowd.
_NEIGHBOR, _RESOLUTION = 32, 1e-4
#: Copies lie within this share of the spacing. Where points are crowded in a line or a
#: plane, it is less: a point has a neighbour that near by chance once in a thousand.
_REACH, _CHANCE = 1 / 30, 1e-3
#: Each point is linked to this many of its copies, which is enough to join them all.
_LINKS = 4
#: The sketch is searched this many points at a time, to bound the memory.
_BLOCK = 2**15
#: The observations that a distinct row is taken to stand for on average, at most.
_MOST_REPEATS = 100


def _keys(units: Array, origin: Array, X: Matrix) -> Array:
    return projection_keys(X if sparse.issparse(X) else (X - origin) * units)


def _project(origin: Array, directions: Array, X: Matrix) -> Array:
    return (X if sparse.issparse(X) else X - origin) @ directions


def _in_used_columns(points: Rows) -> Rows:
    """Give sparse columns one scale, and drop the empty ones, which may be millions."""
    X = points.data
    used, columns = np.unique(X.indices, return_inverse=True)
    shape = X.shape[0], max(len(used), 1)
    sizes = np.zeros(len(used))
    np.maximum.at(sizes, columns, np.abs(X.data.astype(float)))
    values = X.data / np.where(sizes > 0, sizes, 1)[columns]
    return Rows(sparse.csr_array((values, columns, X.indptr), shape), points.index)


def _some(n: int) -> slice:
    return slice(None, None, max(1, n // _SAMPLE))


def _sketch(points: Rows, sample: Matrix, units: Array) -> Array:
    """Project the standardised points at random, to a typical length of about 1."""
    origin, factors = np.zeros(len(units)), units
    if not sparse.issparse(sample):
        origin = np.median(sample, axis=0)
        spreads = np.abs(sample - origin).mean(axis=0) * units
        if spreads.any():
            least = _LEAST_SPREAD * np.median(spreads[spreads > 0])
            factors = units / np.maximum(spreads, least)
    directions = np.random.default_rng(0).standard_normal((len(units), _SKETCH_WIDTH))
    project = partial(_project, origin, factors[:, None] * directions)
    length = np.linalg.norm(project(sample), axis=1).mean() or 1.0
    return np.asarray(points.map(project).stack((_SKETCH_WIDTH,))) / length


def _radius(sketch: Array) -> float:
    """Return the distance within which two points of the sketch are copies."""
    parts = slices(len(sketch), _BLOCK)
    cells = np.hstack(
        [projection_keys(np.rint(sketch[p] / _RESOLUTION)) for p in parts]
    )
    apart = sketch[np.unique(cells, return_index=True)[1]]
    k = min(_NEIGHBOR, (len(apart) - 1) // 2)
    if not k:
        return _REACH * _RESOLUTION
    tree = KDTree(apart, balanced_tree=False, compact_nodes=False)
    distances, _ = tree.query(apart[_some(len(apart))], [k + 1, 2 * k + 1])
    spacing, farther = np.median(distances, axis=0)
    # Twice the neighbours lie 2 ** (1 / dimension) times as far.
    inverse_dimension = min(np.log2(farther / spacing), 1)
    return spacing * min(_REACH, (_CHANCE / k) ** inverse_dimension)


def _near_copies(sketch: Array) -> Array:
    """Return a number for each point, which its near copies share."""
    radius = _radius(sketch)
    tree = KDTree(sketch, balanced_tree=False)

    def links(part: slice) -> Array:
        # In the tree's order, one search leaves the next what it needs in the cache.
        own = tree.indices[part]
        _, found = tree.query(sketch[own], _LINKS + 1, distance_upper_bound=radius)
        rows, ranks = np.nonzero((found < len(sketch)) & (found != own[:, None]))
        return np.column_stack([own[rows], found[rows, ranks]])

    edges = list(parallel_map(links, slices(len(sketch), _BLOCK)))
    return components(np.vstack(edges), len(sketch))


def merge_copies(points: Rows, units: Array | None = None) -> tuple[Rows, Array]:
    """Return the distinct points, and the number of each of those given.

    Neither depends on the order of the points, nor on how often each is listed.
    """
    rows = _in_used_columns(points) if sparse.issparse(points.data) else points
    units = np.ones(rows.n_features) if units is None or rows is not points else units
    keys = partial(_keys, units, as_dense(rows.select(slice(1)).read())[0])
    _, first, exact = np.unique(
        np.asarray(rows.map(keys).stack()), return_index=True, return_inverse=True
    )
    sample = rows.select(first[_some(len(first))]).read()
    near = _near_copies(_sketch(rows, sample, units)[first])
    _, leaders = np.unique(near, return_index=True)
    return points.select(first[leaders]), near[exact]


def expected_repeats(X: Array, weights: Array) -> Array:
    """Return how often chance would bring each row, were the columns independent.

    In a table of a few categories, equal rows are separate observations, and new rows
    will find their equals too. `weights` count how often each row was seen.
    """
    log_chance = np.zeros(len(X))
    for column in X.T:
        _, values = np.unique(column, return_inverse=True)
        log_chance += np.log(np.bincount(values, weights) / weights.sum())[values]
    return min(weights.sum(), _MOST_REPEATS * len(X)) * np.exp(log_chance)


def observation_numbers(points: Rows, units: Array | None = None) -> Array:
    """Return a number for each point, which copies share unless they are by chance."""
    distinct, numbers = merge_copies(points, units)
    if len(distinct) == len(points) or sparse.issparse(points.data):
        return numbers
    is_common = expected_repeats(distinct.read(), np.bincount(numbers)) >= 2
    return np.where(is_common[numbers], len(distinct) + np.arange(len(points)), numbers)
