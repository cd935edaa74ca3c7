"""Choose the pairs whose answers would teach a clustering most.

Each cluster has a *hub*: the most central row of its largest group of rows that are
known to be the same. A question sets a row against a hub, so that "same" labels it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from .._numerics.arrays import Array, slices, squared_norms
from .._numerics.graphs import components
from .._search.brute import distance_factors
from .constraints import Answers, two_sides

#: The rows that compete for a question, and how many of them get one.
_POOL, _PICKS = 1000, 100
#: A row speaks for about this many of the pool.
_REACH = 20
#: The doubt that remains of a row of which the model is sure, as it may be wrong.
_LEAST_DOUBT = 1.0
#: From this size on, a group is asked about before any single row.
_LARGE = 4


class _Knowledge:
    """The groups of rows that are the same, and the pairs of them that are answered."""

    def __init__(self, group: Array, pairs: Array) -> None:
        self.group = group
        self._answered = set(map(frozenset, group[pairs].tolist()))

    def is_open(self, i: int, j: int) -> bool:
        """Tell whether nothing is known of two rows."""
        ends = frozenset([self.group[i], self.group[j]])
        return len(ends) == 2 and ends not in self._answered

    def ask(self, i: int, j: int) -> bool:
        """Do the same, and count the two as answered from now on."""
        was_open = self.is_open(i, j)
        self._answered.add(frozenset([self.group[i], self.group[j]]))
        return was_open


def _hubs(group: Array, labels: Array, remoteness: Array) -> Array:
    order = np.lexsort((remoteness, -np.bincount(group)[group], labels))
    return order[np.unique(labels[order], return_index=True)[1]]


def _by_elimination(group: Array, apart: Array, hubs: Array) -> Array:
    """Join the groups for which all clusters but the same one are ruled out."""
    k, n = len(hubs), group.max() + 1
    if k == 2:
        return two_sides(group, apart)
    cluster = np.full(n, k)
    cluster[group[hubs]] = np.arange(k)
    ruled_out = np.zeros((n, k + 1), bool)
    ruled_out[group[apart], cluster[group[apart[:, ::-1]]]] = True
    ruled_out = ruled_out[:, :k]
    if ruled_out[group[hubs]].sum() < k * (k - 1):
        return group  # two hubs may yet be the same
    left = np.flatnonzero(ruled_out.sum(axis=1) == k - 1)
    home = group[hubs][ruled_out[left].argmin(axis=1)]
    return components(np.column_stack([left, home]), n)[group]


def _representatives(Z: Array, doubt: Array, settled: Array) -> Iterator[int]:
    """Yield, greedily, the row that is near most doubt that no other is near yet."""
    left, right = distance_factors(np.vstack([Z, settled]).astype(np.float32))
    squares = np.maximum(left @ right[:, : len(Z)], 0)
    reach = min(_REACH, len(Z) - 1)
    width = np.median(np.partition(squares[: len(Z)], reach)[:, reach]) or 1.0
    nearness = (width / (width + squares)) ** 2
    nearness, covered = nearness[: len(Z)], nearness[len(Z) :].max(axis=0)
    weights, appeal = doubt.astype(np.float32), np.sqrt(doubt)
    for _ in range(min(_PICKS, len(Z))):
        gains = np.maximum(nearness - covered, 0) @ weights
        best = int(np.argmax((gains + 1e-9) * appeal))
        appeal[best], covered = 0, np.maximum(covered, nearness[best])
        yield best


def _rows_to_ask(
    Z: Array, doubt: Array, group: Array, hubs: Array, asked: Array, rng: Generator
) -> Iterator[int]:
    """Yield a row of each group that has no hub, the most telling ones first."""
    is_settled = np.isin(group, group[hubs])
    settled = np.r_[hubs, rng.permutation(np.flatnonzero(is_settled))[:_POOL]]
    rows = rng.permutation(np.flatnonzero(~is_settled))
    # Rows with an answer that did not place them are few, and must not be missed.
    first = np.flatnonzero(np.isin(rows, asked))[: _POOL // 4]
    rows = np.r_[rows[first], np.delete(rows, first)]
    picks = (
        rows[pool][i]
        for pool in slices(len(rows), _POOL)
        for i in _representatives(Z[rows[pool]], doubt[rows[pool]], Z[settled])
    )
    seen = set()
    for row in chain(picks, rows[np.argsort(-doubt[rows], kind="stable")]):
        if group[row] not in seen:
            seen.add(group[row])
            yield row


def suggest(
    Z: Array, responsibilities: Array, labels: Array, answers: Answers, n_pairs: int
) -> Array:
    """Return up to `n_pairs` open questions about centred, embedded rows.

    `responsibilities` holds each row's chance of each cluster, `labels` its own.
    """
    rng, k = np.random.default_rng(len(answers)), len(responsibilities)
    centres = np.array([Z[labels == c].mean(axis=0) for c in range(k)])
    remoteness = squared_norms(Z - centres[labels])
    kept = answers.select(~answers.broken_by(labels))
    group = components(kept.pairs[kept.same], len(Z))
    n_groups = np.inf
    while not answers.noise and 1 < k <= group.max() < n_groups:
        n_groups, hubs = group.max(), _hubs(group, labels, remoteness)
        group = _by_elimination(group, kept.pairs[~kept.same], hubs)
    hubs, known = _hubs(group, labels, remoteness), _Knowledge(group, answers.pairs)

    def splits_and_merges() -> Iterator[tuple[int, int]]:
        # A cluster with a second large group may be two,
        _, rows, sizes = np.unique(group, return_index=True, return_counts=True)
        for row in rows[np.argsort(-sizes, kind="stable")[: np.sum(sizes >= _LARGE)]]:
            if known.is_open(row, hub := hubs[labels[row]]):
                yield row, hub
        # and two neighbouring clusters may be halves of one.
        gaps = cdist(centres, centres) + np.diag(np.full(k, np.inf))
        for c in np.argsort(gaps.min(axis=1), kind="stable"):
            if known.is_open(hubs[c], nearest := hubs[gaps[c].argmin()]):
                yield hubs[c], nearest

    def placements() -> Iterator[tuple[int, int]]:
        doubt = 1 - responsibilities[labels, np.arange(len(Z))] + _LEAST_DOUBT
        for row in _rows_to_ask(Z, doubt, group, hubs, answers.pairs, rng):
            likeliest = hubs[np.argsort(-responsibilities[:, row], kind="stable")]
            yield from islice(((row, h) for h in likeliest if known.is_open(row, h)), 1)

    def others() -> Iterator[tuple[int, int]]:
        rows = np.r_[hubs, np.unique(group, return_index=True)[1]]
        yield from combinations(rows, 2)

    questions = chain(islice(splits_and_merges(), n_pairs // 2), placements(), others())
    found = islice((pair for pair in questions if known.ask(*pair)), n_pairs)
    return np.array(list(found), np.intp).reshape(-1, 2)
