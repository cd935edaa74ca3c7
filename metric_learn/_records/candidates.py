"""Find for each record the few others that are worth scoring."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._numerics.arrays import Array, Matrix, as_float, ranks_within, row_dots, slices
from .._numerics.geometry import Euclidean
from .._numerics.threads import parallel_map, threaded
from .._search.exact import Search, nearest_in
from .._search.gallery import Gallery
from .comparisons import RecordScore, vectors
from .encoder import FIRST_TEXT, Encoder
from .tokens import BITS

#: A query follows its rarest tokens to at most this many records, so its cost is fixed.
_BUDGET = 20_000
#: This many more than are wanted are then compared by all their tokens.
_SHORTLIST = 50
#: The pairs that are shortlisted at once, and the queries that are scored at once.
_BLOCK, _QUERIES = 8192, 1024
#: Up to this size a gallery is scored whole. Beyond it, this many candidates at least.
EXACT_GALLERY, _SEARCH_DEPTH = 5000, 100


def _tokens(encoder: Encoder, X: Matrix) -> Matrix:
    """Return the words, n-grams and codes of all the text."""
    return X[:, FIRST_TEXT << BITS : (FIRST_TEXT + min(encoder.n_texts, 3)) << BITS]


def _points(encoder: Encoder, X: Matrix) -> list[Array]:
    """Return the spaces in which near records are sought, besides the tokens."""
    dense = X[:, : encoder.n_dense].toarray()
    spaces, n = vectors(encoder, dense), len(encoder.spreads)
    if n and "text" not in encoder.fields.values():
        spaces.append(dense[:, : 3 * n : 3] / encoder.spreads)
    return spaces


def best_in_rows(rows: Array, scores: Array, k: int) -> Array:
    """Return the places of the `k` highest scores of each row, row by row."""
    order = np.lexsort((-scores, rows))
    return order[ranks_within(np.bincount(rows)) < k]


class RecordIndex:
    """An inverted index of some records' tokens, and galleries of their vectors.

    A shortlist is ranked by the cosines of the views, under `view_weights`; by default
    by those of all the text.
    """

    def __init__(
        self, encoder: Encoder, X: Matrix, view_weights: Array | None = None
    ) -> None:
        self._encoder, self.X = encoder, X
        weights = (
            np.arange(encoder.n_texts) < 3 if view_weights is None else view_weights
        )
        self._view_weights = np.r_[np.zeros(FIRST_TEXT), weights].astype(np.float32)
        postings = sparse.csr_array(_tokens(encoder, X).T)
        self._lengths = np.diff(postings.indptr)
        if self._lengths.max(initial=0) > _BUDGET:
            postings.data[ranks_within(self._lengths) >= _BUDGET] = 0
            postings.eliminate_zeros()
        self._postings = postings
        self._galleries = [
            Gallery(Euclidean(Z.shape[1]), Rows(Z), keep=True)
            for Z in _points(encoder, X)
        ]

    def _by_tokens(self, X: Matrix, k: int) -> Array:
        rare, weighted = _tokens(self._encoder, X), X.copy()
        weighted.data *= self._view_weights[X.indices >> BITS]
        weighted.eliminate_zeros()
        sizes = np.diff(rare.indptr)
        lengths = np.minimum(self._lengths[rare.indices], _BUDGET)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        order = np.lexsort((lengths, rows))
        spent = np.r_[0, np.cumsum(lengths[order])]
        rare.data[order[spent[1:] - spent[rare.indptr[rows]] > _BUDGET]] = 0
        rare.eliminate_zeros()
        found, depth, shortlist = rare @ self._postings, _SHORTLIST + k, []
        for start, stop in pairwise(found.indptr):
            kept = np.argpartition(
                -found.data[start:stop], min(depth, stop - start) - 1
            )
            shortlist.append(found.indices[start + kept[:depth]])
        rows = np.repeat(np.arange(len(sizes)), [len(part) for part in shortlist])
        columns = np.concatenate(shortlist)
        best = best_in_rows(rows, row_dots(weighted[rows], self.X[columns]), k)
        return np.column_stack([rows[best], columns[best]])

    def candidates(self, X: Matrix, k: int) -> Array:
        """Return distinct pairs of a row of `X` and a record: `k` from each space."""
        n, k = X.shape[0], min(k, self.X.shape[0])
        found = [np.zeros((0, 2), np.intp)]

        def by_tokens(part: slice) -> Array:
            pairs = self._by_tokens(X[part], k)
            return pairs + np.array([part.start, 0])

        if self._encoder.n_texts:
            found += parallel_map(by_tokens, slices(n, _BLOCK // (_SHORTLIST + k)))
        for gallery, Z in zip(self._galleries, _points(self._encoder, X), strict=True):
            nearest = nearest_in(gallery, Rows(Z), k)[1]
            found.append(np.column_stack([np.arange(n).repeat(k), nearest.ravel()]))
        return distinct_pairs(np.vstack(found))


def distinct_pairs(pairs: Array) -> Array:
    """Sort pairs of numbers, and drop the repeated ones."""
    width = int(pairs.max(initial=0)) + 1
    return np.column_stack(np.divmod(np.unique(pairs @ np.array([width, 1])), width))


def score_candidates(
    score: RecordScore, first: Matrix, second: Matrix, pairs: Array
) -> Array:
    """Score pairs of a row of `first` and a row of `second`."""

    def of_part(part: slice) -> Array:
        i, j = pairs[part].T
        return score.pair_scores((as_float(first[i]), as_float(second[j])))

    return np.concatenate([[], *parallel_map(of_part, slices(len(pairs), 4096))])


@threaded
def search_index(
    score: RecordScore, index: RecordIndex, X: Matrix, k: int
) -> tuple[Array, Array]:
    """Return the `k` best scores among each query's candidates, and their records."""
    n, scores, found = X.shape[0], [], []
    for part in slices(n, _QUERIES):
        queries, size = X[part], part.stop - part.start
        # The first records fill up for a query that shares nothing with any.
        filling = np.column_stack(
            [np.arange(size).repeat(k), np.tile(np.arange(k), size)]
        )
        pairs = index.candidates(queries, max(_SEARCH_DEPTH, 2 * k))
        pairs = distinct_pairs(np.vstack([pairs, filling]))
        values = score_candidates(score, queries, index.X, pairs)
        best = best_in_rows(pairs[:, 0], values, k)
        scores.append(values[best])
        found.append(pairs[best, 1])
    return np.concatenate(scores).reshape(n, k), np.concatenate(found).reshape(n, k)


@threaded
def searcher(score: RecordScore, records: Rows) -> Search:
    """Prepare a gallery, and return the function that finds queries' best in it."""
    if len(records) <= EXACT_GALLERY:
        return partial(nearest_in, Gallery(score, records, keep=True))
    index = RecordIndex(
        score.encoder, records.astype(np.float32).read(), score.view_weights()
    )
    return lambda queries, k: search_index(
        score, index, queries.astype(np.float32).read(), k
    )
