"""Compare packed records, either row by row or each with each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._numerics.arrays import Array, Matrix, row_dots, slices
from .._numerics.geometry import Geometry
from .encoder import FIRST_TEXT, Encoder, look_up
from .tokens import BITS

#: The pairs of a tile whose features are formed at once.
_TILE = 2**15
#: Two numbers are near at these shares of their column's spread, or of their own size.
_SCALES = 0.03, 0.3, 2.0


def _rows(X: Matrix) -> Array:
    return np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))


def _with_values(X: Matrix, values: Array) -> Matrix:
    return sparse.csr_array((values, X.indices, X.indptr), X.shape)


def _view_sums(X: Matrix, n_views: int) -> Array:
    """Sum each row within each view."""
    places = (X.indices >> BITS) * np.intp(X.shape[0]) + _rows(X)
    return np.bincount(places, X.data, n_views * X.shape[0]).reshape(n_views, -1)


@dataclass(frozen=True)
class Unpacked:
    """The three parts of some rows, and for each view of text which rows have any."""

    dense: Array
    words: Matrix
    text: Matrix
    has_text: Array

    @classmethod
    def of(cls, encoder: Encoder, X: Matrix) -> Unpacked:
        """Cut the rows apart."""
        words = X[:, 2**BITS : 2**BITS + len(encoder.words)]
        text = X[:, FIRST_TEXT << BITS :]
        has_text = (
            _view_sums(text, encoder.n_texts) > 0
            if text.shape[1]
            else np.zeros((0, X.shape[0]), bool)
        )
        return cls(X[:, : encoder.n_dense].toarray(), words, text, has_text)


def _overlaps(
    dot: Callable[[Matrix, Matrix], Array], A: Matrix, B: Matrix
) -> list[Array]:
    """Return the cosine, and the share of each side's weight that the other has."""
    return [
        dot(_with_values(A, A.data**p), _with_values(B, B.data ** (2 - p)))
        for p in (1, 2, 0)
    ]


def _paired_overlaps(A: Matrix, B: Matrix, n_views: int) -> list[Array]:
    return _overlaps(
        lambda a, b: _view_sums(sparse.csr_array(a.multiply(b)), n_views), A, B
    )


def _crossed_overlaps(A: Matrix, B: Matrix, n_views: int) -> list[Array]:
    """Give each view of `A` rows of its own, and keep only the columns that it uses."""
    (n, _), m = A.shape, B.shape[0]
    used, columns = np.unique(A.indices, return_inverse=True)
    rows = (A.indices >> BITS) * n + _rows(A)
    left = sparse.csr_array((A.data, (rows, columns)), (n_views * n, len(used)))
    places = look_up(used, B.indices)
    kept = places >= 0
    right = sparse.csr_array(
        (B.data[kept], (places[kept], _rows(B)[kept])), (len(used), m)
    )
    return _overlaps(lambda a, b: (a @ b).toarray().reshape(n_views, n, m), left, right)


def comparisons(
    encoder: Encoder, A: Unpacked, B: Unpacked, *, crossed: bool = False
) -> Iterator[tuple[Array, bool]]:
    """Yield each feature of the pairs, and whether it is a plain cosine.

    A feature lies between 0 and 1, and is 0 where either value is missing.
    """

    def left(values: Array) -> Array:
        return values[:, None] if crossed else values

    if encoder.n_texts:
        overlaps = _crossed_overlaps if crossed else _paired_overlaps
        found = zip(*overlaps(A.text, B.text, encoder.n_texts), strict=True)
        for view, (cosine, first, second) in enumerate(found):
            yield cosine, view < 2
            yield np.minimum(first, second), False
            yield np.maximum(first, second), False
            yield np.sqrt(np.maximum(first, second)), False
            yield left(A.has_text[view]) & B.has_text[view], False
    for number, spread in enumerate(encoder.spreads):
        (a, a_rest, has_a), (b, b_rest, has_b) = (
            side.dense[:, 3 * number : 3 * number + 3].T for side in (A, B)
        )
        both = left(has_a) * has_b
        gap = np.abs(left(a + a_rest) - (b + b_rest))
        size = np.maximum(
            np.maximum(left(np.abs(a)), np.abs(b)), np.finfo(np.float32).tiny
        )
        yield both, False
        yield both * (gap == 0), False
        for scale in _SCALES:
            yield both / (1 + gap / (scale * spread)), False
            yield both / (1 + gap / (scale * size)), False
    for U, V in zip(vectors(encoder, A.dense), vectors(encoder, B.dense), strict=True):
        yield U @ V.T if crossed else row_dots(U, V), True


def vectors(encoder: Encoder, dense: Array) -> list[Array]:
    """Return each column of vectors as it was given, and then under its map."""
    widths = [len(mean) for _, mean in encoder.maps for _ in range(2)]
    return np.hsplit(dense, np.cumsum([3 * len(encoder.spreads), *widths]))[1:-1]


def pair_features(
    encoder: Encoder, first: Matrix, second: Matrix
) -> tuple[Array, Matrix, Array]:
    """Return the comparisons; which words both have, and only one; and the cosines."""
    A, B = Unpacked.of(encoder, first), Unpacked.of(encoder, second)
    features, are_cosines = zip(*comparisons(encoder, A, B), strict=True)
    shared = A.words.multiply(B.words)
    words = sparse.hstack([shared, A.words + B.words - 2 * shared], format="csr")
    return np.column_stack(features), sparse.csr_array(words), np.array(are_cosines)


@dataclass(eq=False)
class RecordScore(Geometry):
    """The learned score, of which `weights` are the comparisons', and then the words'.

    A record without any value scores `floor` with every other.
    """

    encoder: Encoder
    weights: Array
    floor: float

    def __post_init__(self) -> None:
        self.n_features = (FIRST_TEXT + self.encoder.n_texts) << BITS

    @property
    def is_symmetric(self) -> bool:
        return True

    @property
    def linear_part(self) -> Array:
        return self.weights

    def encode_queries(self, X: Matrix) -> Matrix:
        return X

    def view_weights(self) -> Array:
        """Return what it is worth that two records agree in each view of text."""
        n = self.encoder.n_texts
        return self.weights[: 5 * n].reshape(n, 5)[:, :4].sum(axis=1)

    def _costs(self, A: Unpacked, B: Unpacked, crossed: bool) -> Array:
        n_words = len(self.encoder.words)
        shared, lone = self.weights[len(self.weights) - 2 * n_words :].reshape(
            2, n_words
        )
        found = zip(
            comparisons(self.encoder, A, B, crossed=crossed), self.weights, strict=False
        )
        scores = sum(weight * feature for (feature, _), weight in found)
        scaled = _with_values(A.words, (shared - 2 * lone)[A.words.indices])
        own = [side.words @ lone for side in (A, B)]
        filled: list[Any] = [
            side.has_text.any(axis=0) | side.dense.any(axis=1) for side in (A, B)
        ]
        if crossed:
            scores += (scaled @ B.words.T).toarray() + np.add.outer(*own)
            return -np.where(np.outer(*filled), scores, self.floor)
        scores += row_dots(scaled, B.words) + own[0] + own[1]
        return -np.where(filled[0] & filled[1], scores, self.floor)

    def paired(self, queries: Matrix, gallery: Matrix) -> Array:
        A, B = (Unpacked.of(self.encoder, X) for X in (queries, gallery))
        return self._costs(A, B, crossed=False)

    def refine(
        self, queries: Matrix, gallery: Matrix, rows: Array, columns: Array
    ) -> Array:
        costs = np.empty(len(rows))
        for part in slices(len(rows), 2048):
            costs[part] = self.paired(queries[rows[part]], gallery[columns[part]])
        return costs

    def tile(self, queries: Matrix, gallery: Matrix) -> tuple[Array, Array]:
        costs = np.empty((queries.shape[0], gallery.shape[0]))
        A = Unpacked.of(self.encoder, queries)
        for part in slices(gallery.shape[0], _TILE // queries.shape[0]):
            costs[:, part] = self._costs(
                A, Unpacked.of(self.encoder, gallery[part]), True
            )
        return costs, np.full(costs.shape, 1e-12)

    def prefilter(self, sample: Array) -> None:
        return None

    def scores(self, costs: Array) -> Array:
        return -costs

    def __call__(self, u: ArrayLike, v: ArrayLike) -> float:
        """Return the score of two packed records."""
        return float(self.pair_scores((u, v))[0])
