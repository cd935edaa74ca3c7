"""Notice rows that look like repeated measurements of a few subjects."""

from math import ceil

import numpy as np

from .._data.copies import merge_copies
from .._data.labelled import Labelled
from .._data.units import point_units
from .._numerics.arrays import Array, squared_norms
from .._search.brute import nearest_rows
from .._util.messages import warn

#: The rows that are searched, which are the first ones, since a subject's rows are
#: mostly listed together; and those of them whose neighbours are looked at.
_SEARCHED, _ASKED = 10_000, 200
#: There are at least this many bunches, of at most this many rows.
_FEWEST_BUNCHES, _LARGEST_BUNCH = 12, 100
#: A bunch ends where the next neighbour is this many times as far as the last.
_GAP = 1.15
#: As a share of what random rows differ by: the most that the targets differ within a
#: bunch, and the least that they differ from the next bunch's.
_WITHIN, _BEYOND = 0.1, 0.25
#: The standard errors by which those two must differ.
_SIGNIFICANCE = 5


def _differences(data: Labelled, first: Array, second: Array) -> Array:
    a, b = data.target[first], data.target[second]
    return (a != b).astype(float) if data.has_classes else (a - b) ** 2


def bunch_size(data: Labelled) -> int:
    """Return the size of the tight bunches of one target that hold most rows, or 0."""
    data = data.select(slice(_SEARCHED))
    units = point_units(data)
    _, numbers = merge_copies(data.points, units)
    data = data.select(np.unique(numbers, return_index=True)[1])
    k = min(_LARGEST_BUNCH, len(data) // _FEWEST_BUNCHES)
    if k < 4:
        return 0
    X = data.points.read() * units
    X -= X.mean(axis=0)
    spreads = X.std(axis=0)
    X /= np.where(spreads > 0, spreads, 1)

    asked = np.arange(0, len(X), ceil(len(X) / _ASKED))
    found, costs = nearest_rows(X[asked], X, k, own=asked)
    found = np.take_along_axis(found, costs.argsort(axis=1), axis=1)
    squares = np.sort(costs, axis=1) + squared_norms(X[asked])[:, None]
    gaps = np.diff(np.log(squares.clip(np.finfo(float).tiny)), axis=1) / 2
    n_mates = gaps.argmax(axis=1) + 1
    is_tight = gaps.max(axis=1) >= np.log(_GAP)
    if data.has_classes:  # a class that is one bunch is merely easy
        is_tight &= np.bincount(data.target)[data.target[asked]] > 2 * (n_mates + 1)
    if is_tight.mean() < 0.5:
        return 0

    asked, found, n_mates = asked[is_tight], found[is_tight], n_mates[is_tight]
    each, anyone = np.arange(len(asked)), np.random.default_rng(0).permutation(len(X))
    chance = _differences(data, np.arange(len(X)), anyone).mean()
    within = _differences(data, asked, found[each, n_mates - 1])
    beyond = _differences(data, asked, found[each, n_mates])
    error = np.std(beyond - within) / np.sqrt(len(asked))
    is_plain = (
        within.mean() <= _WITHIN * chance
        and beyond.mean() > _BEYOND * chance
        and np.mean(beyond - within) > _SIGNIFICANCE * error
    )
    return int(np.median(n_mates)) + 1 if is_plain else 0


def warn_of_bunches(data: Labelled) -> None:
    """Ask for groups, if the rows plainly come in them."""
    size = bunch_size(data)
    if size:
        warn(
            f"The rows come in tight bunches of about {size} that share their target, "
            "as repeated measurements of one subject do. If new rows will be of other "
            "subjects, the model overrates itself: pass the subjects to fit as groups. "
            "If not, pass groups=range(len(y)) to silence this."
        )
