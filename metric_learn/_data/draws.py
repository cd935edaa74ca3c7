"""Draw pairs, triplets, quadruplets and chunks of rows from their classes."""

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array, ranks_within
from .classes import Classes


def _all_pairs(classes: Classes, similar: bool) -> tuple[Array, Array]:
    positions = np.arange(len(classes))
    class_ends = (classes.starts + classes.sizes)[classes.labels]
    starts, stops = (
        (positions + 1, class_ends) if similar else (class_ends, len(classes))
    )
    counts = stops - starts
    return np.repeat(positions, counts), np.repeat(starts, counts) + ranks_within(
        counts
    )


def distinct_pairs(classes: Classes, n: int, rng: Generator, *, similar: bool) -> Array:
    """Draw `n` pairs of rows, or all that exist, none twice in either order.

    Each pair starts from a random point, so that the largest class, which has most
    of the pairs, does not take over.
    """
    if classes.n_pairs[not similar] <= 4 * n:
        return classes.order[rng.permutation(np.c_[_all_pairs(classes, similar)])[:n]]
    draw = classes.draw_similar if similar else classes.draw_dissimilar
    pairs = np.empty((0, 2), np.intp)
    while len(pairs) < n:
        pairs = np.vstack([pairs, np.c_[draw(n + n // 10 + 8, rng)]])
        first, second = pairs.T
        keys = np.minimum(first, second) * len(classes) + np.maximum(first, second)
        pairs = pairs[np.sort(np.unique(keys, return_index=True)[1])]
    return classes.order[pairs[:n]]


def random_pairs(classes: Classes, n: int, rng: Generator) -> tuple[Array, Array]:
    """Draw `n` pairs of rows, half of them similar. Return them and which are."""
    n_similar = (n + int(rng.integers(2))) // 2
    near = np.c_[classes.draw_similar(n_similar, rng)]
    far = np.c_[classes.draw_dissimilar(n - n_similar, rng)]
    order = rng.permutation(n)
    return classes.order[np.vstack([near, far])[order]], order < n_similar


def random_triplets(classes: Classes, n: int, rng: Generator) -> Array:
    """Draw `n` rows, each with one of its own class and one of another."""
    anchors, positives = classes.draw_similar(n, rng)
    return classes.order[
        np.c_[anchors, positives, classes.draw_negatives(anchors, rng)]
    ]


def random_quadruplets(classes: Classes, n: int, rng: Generator) -> Array:
    """Draw `n` similar pairs of rows, each followed by a dissimilar pair."""
    places = classes.draw_similar(n, rng) + classes.draw_dissimilar(n, rng)
    return classes.order[np.c_[places]]


def random_chunks(
    codes: Array, n_chunks: int | None, size: int, rng: Generator
) -> Array:
    """Give each row a chunk of its own class, or -1. The classes take turns."""
    classes = Classes(codes, rng)
    capacity = classes.sizes // size
    if capacity.sum() < (n_chunks or 1):
        raise ValueError(
            f"The labels allow only {capacity.sum()} chunks of {size} points, but "
            f"{n_chunks or 1} are needed. Lower n_chunks or chunk_size."
        )
    turns = ranks_within(capacity)
    chosen = np.argsort(turns + rng.random(len(turns)))[:n_chunks]
    starts = (np.repeat(classes.starts, capacity) + size * turns)[chosen]
    chunks = np.full(len(codes), -1)
    members = classes.order[starts[:, None] + np.arange(size)]
    chunks[members] = np.arange(len(chosen))[:, None]
    return chunks
