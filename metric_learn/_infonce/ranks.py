"""How well a batch's queries rank their matches.

Unlike the loss, ranks do not rise when a model is only too sure of itself.
"""

import numpy as np

from .._numerics.arrays import Array, ranks_within, slices
from .._numerics.threads import parallel_map
from .loss import TILE_ROWS, Batch, entries

#: The matches of one query that are ranked.
_MOST_RANKED = 4
#: The first results, which are all that a vote of neighbours sees.
_TOP = 10


def matched_queries(batch: Batch) -> tuple[Array, Array, Array]:
    """Return the queries that have matches, their first among those, and how many."""
    return np.unique(
        batch.pairs[batch.similar, 0], return_index=True, return_counts=True
    )


def log_ranks(U: Array, V: Array, batch: Batch) -> Array:
    """Return for each query the mean log of its matches' ranks among its negatives.

    If there are dissimilar pairs, the log of the rank among all of those is added.
    """
    matches, mismatches = batch.pairs[batch.similar], batch.pairs[~batch.similar]
    queries, starts, sizes = matched_queries(batch)
    counts = np.minimum(sizes, _MOST_RANKED)
    owners = np.repeat(np.arange(len(queries)), counts)
    # Each query begins elsewhere, or a few documents would stand for their whole class.
    steps = queries[owners] + ranks_within(counts) * (sizes // counts)[owners]
    chosen = matches[starts[owners] + steps % sizes[owners]]

    def of_tile(rows: slice) -> tuple[Array, Array, Array]:
        tile, (i, j) = U[rows] @ V.T, entries(chosen, rows)[1]
        own, others = tile[i, j], tile[entries(mismatches, rows)[1]]
        for places in (matches, batch.ignored):
            tile[entries(places, rows)[1]] = -np.inf
        return np.count_nonzero(tile[i] >= own[:, None], axis=1), own, others

    found = parallel_map(of_tile, slices(len(U), TILE_ROWS))
    ahead, own, others = map(np.concatenate, zip(*found, strict=True))
    logs = np.log1p(ahead) + np.log1p(len(others) - np.sort(others).searchsorted(own))
    return np.bincount(owners, logs, len(queries)) / counts


def top_precisions(U: Array, V: Array, batch: Batch) -> Array:
    """Return for each query the share of matches among its first few results."""
    matches, k = batch.pairs[batch.similar], min(_TOP, len(V))
    queries, _, sizes = matched_queries(batch)

    def of_tile(rows: slice) -> Array:
        tile, (i, j) = U[rows] @ V.T, entries(matches, rows)[1]
        tile[entries(batch.ignored, rows)[1]] = -np.inf
        least = np.partition(tile, -k, axis=1)[:, -k]
        return np.bincount(i, tile[i, j] >= least[i], len(tile))

    hits = np.concatenate(list(parallel_map(of_tile, slices(len(U), TILE_ROWS))))
    return np.minimum(hits[queries] / np.minimum(sizes, k), 1)
