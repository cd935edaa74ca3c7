"""Answers about items of any label type, in a form that ignores their order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._data.tuples import Tuples
from .._data.units import tuple_units
from .._numerics.arrays import Array
from .._numerics.graphs import components
from .._numerics.linalg import inverse_spread
from .._util.labels import factorize, in_sorted_order
from .._util.messages import brief, warn
from .._util.values import as_keys, is_missing


@dataclass(frozen=True)
class Study:
    """Distinct `triplets` of item numbers, and how often each was the answer."""

    triplets: Array
    weights: Array
    n_items: int

    def select(self, which: Array) -> Study:
        """Pick some of the answers."""
        return replace(self, triplets=self.triplets[which], weights=self.weights[which])

    def questions(self) -> Array:
        """Give one number to the two answers to a question."""
        anchors, options = self.triplets[:, 0], np.sort(self.triplets[:, 1:])
        return _row_numbers(np.column_stack([anchors, options]))

    def pairs(self) -> tuple[sparse.csr_array, Array]:
        """Return the distinct pairs that are compared, and each triplet's two."""
        n, anchors, options = self.n_items, self.triplets[:, :1], self.triplets[:, 1:]
        keys = np.minimum(anchors, options) * n + np.maximum(anchors, options)
        distinct, places = np.unique(keys.T.ravel(), return_inverse=True)
        starts = distinct.searchsorted(n * np.arange(n + 1))
        graph = sparse.csr_array((np.ones(len(distinct)), distinct % n, starts), (n, n))
        return graph, places.reshape(2, -1)


def _row_numbers(triplets: Array) -> Array:
    """Give the distinct rows numbers, in sorted order."""
    n = triplets.max() + 1
    firsts = np.unique(triplets[:, 0] * n + triplets[:, 1], return_inverse=True)[1]
    return np.unique(firsts * n + triplets[:, 2], return_inverse=True)[1]


def read_items(X: Any, name: str, size: int | None) -> tuple[Array, Array]:
    """Return the sorted items of a vector or of tuples, and it as their numbers."""
    keys = as_keys(X, name)
    if (
        not keys.size
        or keys.shape[1:] != (() if size is None else (size,))
        or not keys.ndim
    ):
        expected = "(n_items,)" if size is None else f"(n_tuples, {size})"
        raise ValueError(
            f"{name} must hold items, in shape {expected}, got shape {keys.shape}."
        )
    items, codes = factorize(keys.ravel())
    if any(map(is_missing, items)):
        raise ValueError(
            f"{name} contains a missing item. Drop the rows that have one."
        )
    items, codes = in_sorted_order(items, codes)
    return items, codes.reshape(keys.shape)


def read_study(triplets: Array, weights: Array) -> tuple[Study, Array]:
    """Merge repeated answers. Also return which items are left, in their order."""
    kept = weights > 0
    repeats = kept & (triplets == np.roll(triplets, 1, axis=1)).any(axis=1)
    kept &= ~repeats
    if not kept.any():
        raise ValueError("Every triplet names an item twice, so none says anything.")
    if repeats.any():
        warn(f"{repeats.sum()} triplet(s) that name an item twice were left out.")
    used, numbers = np.unique(triplets[kept].ravel(), return_inverse=True)
    triplets = numbers.reshape(-1, 3)
    rows = _row_numbers(triplets)
    distinct = np.empty((rows.max() + 1, 3), np.intp)
    distinct[rows] = triplets
    return Study(distinct, np.bincount(rows, weights[kept]), len(used)), used


def warn_if_disconnected(study: Study, items: Array) -> None:
    """Warn of sets of items that no triplet connects."""
    edges = np.vstack([study.triplets[:, :2], study.triplets[:, ::2]])
    _, first = np.unique(components(edges, study.n_items), return_index=True)
    if len(first) > 1:
        a, b = (brief(item) for item in items[first[:2]].tolist())
        warn(
            f"The items fall into {len(first)} sets that no triplet connects, such as "
            f"those of {a} and of {b}. Distances between the sets mean nothing. Ask "
            "about triplets that span them."
        )


def feature_scales(study: Study, centred: Array) -> Array:
    """Return factors that give live columns one spread, and a total variance of 1."""
    units = tuple_units(Tuples(Rows(centred, study.triplets), study.weights))
    scales = units * inverse_spread(np.mean((centred * units) ** 2, axis=0))
    return scales / np.sqrt(np.count_nonzero(scales))
