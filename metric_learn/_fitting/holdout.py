"""Decide what is held out together, for whatever judges a model on unseen data.

A row whose copy, or whose subject's other rows, stay in training is not unseen.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.random import Generator

from .._data.classes import Classes
from .._data.copies import observation_numbers
from .._data.labelled import Labelled
from .._data.rows import Rows
from .._data.sampling import canonical_classes
from .._data.units import point_units
from .._numerics.arrays import Array, pick, ranks_within
from .._numerics.geometry import Geometry
from .._numerics.graphs import components
from .._search.exact import nearest
from .._util.labels import factorize
from .._util.messages import warn
from .bunches import warn_of_bunches

#: The neighbours whose classes make the validation error.
_JUDGES = 3
#: At most this many held-out points are asked, which keeps the cost linear.
_MOST_QUERIES = 2000
_FEWEST_CLASSES = 4


def _links(numbers: Array) -> Array:
    """Join each row to the first that has its number."""
    _, first, places = np.unique(numbers, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(numbers)), first[places]])


def held_together(copies: Array, groups: Array | None = None) -> Array:
    """Return a number for each row, which those that are held out together share.

    `copies` and `groups` both number the rows. The result follows their order alone.
    """
    n = len(copies)
    links = [_links(values) for values in (copies, groups) if values is not None]
    together = components(np.vstack(links), n)
    if groups is not None and 3 * np.bincount(together).max() > n:
        # Copies that chain so many groups are commonplace: new groups will have them.
        return held_together(groups)
    return together


def whole_classes(codes: Array, groups: Array | None) -> Array:
    """Return groups that hold each class whole, to judge a model on new classes."""
    n_classes = np.count_nonzero(np.bincount(codes) > 1)
    if n_classes < _FEWEST_CLASSES:
        raise ValueError(
            f"new_classes=True needs at least {_FEWEST_CLASSES} classes of two or more "
            f"points, to train on two and to hold two out, but y has {n_classes}. With "
            "so few, use the plain cosine for new classes."
        )
    return codes if groups is None else held_together(groups, codes)


def deal_folds(together: Array, strata: Array, size: float, rng: Generator) -> Array:
    """Give each row a fold of about `size` rows, with a fair share of each stratum."""
    _, first, numbers = np.unique(together, return_index=True, return_inverse=True)
    classes = Classes(strata[first], rng)
    # The random offset gives small strata their turn.
    offsets = rng.random(len(classes.sizes))[classes.labels]
    turns = (ranks_within(classes.sizes) + offsets) / classes.sizes[classes.labels]
    order = classes.order[np.argsort(turns, kind="stable")]
    sizes, folds = np.bincount(numbers)[order], np.empty(len(first), np.intp)
    # Going by its middle gives a fold of its own to one that is most of the rows.
    middles = np.cumsum(sizes) - (sizes + 1) // 2
    folds[order] = np.unique(middles // size, return_inverse=True)[1]
    return folds[numbers]


def disjoint_splits(
    units: Array, labels: Array, n_splits: int, rng: Generator
) -> list[tuple[Array, Array]]:
    """Return training and test tuples that share none of their `units`.

    Those number the point, or its group, at each place of each tuple.
    """
    n_units = units.max() + 1
    edges = np.column_stack([units[:, :-1].ravel(), units[:, 1:].ravel()])
    component = components(edges, n_units)
    sizes = np.bincount(component)
    # A component that fits in a fold stays whole, so that it loses no tuple.
    whole = sizes[component] <= ceil(n_units / n_splits)
    _, piece = factorize(np.where(whole, component, len(sizes) + np.arange(n_units)))
    # Dealing the pieces in order of size and label balances the folds in both.
    n_pieces = piece.max() + 1
    kind = np.bincount(piece[units[:, 0]], labels * whole[units[:, 0]], n_pieces)
    order = np.lexsort((rng.random(n_pieces), kind, -np.bincount(piece)))
    folds = (np.argsort(order) % n_splits)[piece][units]
    return [
        (np.flatnonzero((folds != k).all(1)), np.flatnonzero((folds == k).all(1)))
        for k in range(n_splits)
    ]


def _spare_rows(together: Array, labels: Array, share: float, rng: Generator) -> Array:
    """Mask about a `share` of the rows, which are sorted by class."""
    turns = deal_folds(together, labels, 1, rng)
    by_turn, sizes = np.lexsort((turns, labels)), np.bincount(labels)
    ends = np.cumsum(sizes)
    needed = by_turn[np.r_[ends - 1, ends[sizes.argmax()] - 2]]
    spare = np.flatnonzero(~np.isin(together, together[needed]))
    first = spare[np.argsort(turns[spare])][: int(np.ceil(share * len(labels)))]
    return np.isin(together, together[first])


@dataclass(frozen=True)
class Holdout:
    """An `order` that sorts rows by class, their `labels`, and a split of those.

    `train` and `held` are positions in that order.
    """

    order: Array
    labels: Array
    train: Array
    held: Array

    @classmethod
    def of(cls, data: Labelled, share: float | None, rng: Generator) -> Holdout:
        """Hold out a `share` of each class, but leave it a point, and one class two."""
        X = data.points.read()
        order, labels = canonical_classes(X, data.target)
        held = np.zeros(len(X), bool)
        if share is not None:
            copies = observation_numbers(Rows(X[order]), point_units(data))
            together = held_together(copies, pick(data.groups, order))
            held = _spare_rows(together, labels, share, rng)
            if data.groups is None:
                warn_of_bunches(data)
            elif not held.any():
                warn(
                    "No group can be held out without taking a whole class along, so "
                    "nothing guards against overfitting. Use finer groups."
                )
        return cls(order, labels, np.flatnonzero(~held), np.flatnonzero(held))

    def training(self, X: Array) -> tuple[Array, Array]:
        """Return the points to train on, and their classes."""
        return X[self.order[self.train]], self.labels[self.train]

    def error(self, geometry: Geometry, queries: Array, gallery: Array) -> float:
        """Return the share of held-out points' neighbours that are of another class.

        That varies less than the error of their vote.
        """
        k = min(_JUDGES, len(gallery))
        some = slice(None, None, ceil(len(queries) / _MOST_QUERIES))
        _, found = nearest(geometry, Rows(queries[some]), Rows(gallery), k)
        wrong = self.labels[self.train][found] != self.labels[self.held[some], None]
        return float(wrong.mean())
