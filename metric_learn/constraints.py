"""Turn class labels into pairs, triplets, quadruplets and chunks."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._data import draws
from ._data.classes import Classes
from ._data.copies import merge_copies
from ._data.rows import Rows
from ._fitting.from_labels import neighbor_triplets, sample_pairs
from ._infonce.batches import PairMatches
from ._numerics.arrays import Array, as_dense
from ._numerics.geometry import Geometry
from ._numerics.threads import threaded
from ._search.exact import iter_nearest_to_depths
from ._search.gallery import Gallery
from ._typing import BaseEstimator, Deprecated, Seed
from ._util.inputs import check_rows, is_sparse, refuse_dask
from ._util.labels import check_class_codes, check_vector, encode_labels
from ._util.limits import check_n_tuples
from ._util.messages import warn
from ._util.params import COUNT, LABEL, NONE, check_rng, respell, warn_of_old_spelling
from ._util.preprocessor import check_positions
from ._util.values import as_array, as_keys

__all__ = ["Constraints", "hard_negatives", "wrap_pairs"]


def _signed_pairs(*args: Any) -> tuple[Array, Array]:
    pairs, similar = draws.random_pairs(*args)
    return pairs, np.where(similar, 1, -1)


class Constraints:
    """Draw tuples of row indices from labels, some of which may be unknown.

    Parameters
    ----------
    partial_labels : array-like of shape (n_samples,)
        The class of each row.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled. With 'auto', negative integers
        do, with a warning, unless the labels are exactly -1 and +1. With None, every
        value is a class.

    Examples
    --------
    >>> from metric_learn import Constraints
    >>> constraints = Constraints(["cat", "cat", "dog"])
    >>> a, b, c, d = constraints.positive_negative_pairs(1, random_state=0)
    >>> a, b
    (array([0]), array([1]))
    """

    def __init__(
        self, partial_labels: ArrayLike, *, unlabeled: Hashable = "auto"
    ) -> None:
        LABEL.check("unlabeled", unlabeled)
        self.partial_labels = check_vector(partial_labels, None, "partial_labels")
        self.unlabeled = unlabeled
        _, self._codes = encode_labels(
            self.partial_labels, None, unlabeled=unlabeled, name="partial_labels"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_codes" not in state:  # metric-learn 0.7.0 kept only its integer labels
            labels = state["partial_labels"]
            _, codes = encode_labels(np.maximum(labels, -1), None, unlabeled=-1)
            state = state | {"unlabeled": "auto", "_codes": codes}
        self.__dict__ = state

    def _classes(self) -> Classes:
        return Classes(check_class_codes(self._codes))

    def positive_negative_pairs(
        self,
        n_constraints: int | None = None,
        same_length: bool = False,
        random_state: Seed = None,
        num_constraints: int | Deprecated = "deprecated",
    ) -> tuple[Array, Array, Array, Array]:
        """Draw similar and dissimilar pairs. None repeats, mirrored or not.

        Parameters
        ----------
        n_constraints : int
            How many of each kind. If fewer exist, all are returned, with a warning.
        same_length : bool, default=False
            Return equally many of both kinds even then.
        random_state : int, RandomState, Generator or None, default=None
            Controls the randomness. Pass an int for reproducible results.
        num_constraints : int, default='deprecated'
            A deprecated name for `n_constraints`.

        Returns
        -------
        a, b, c, d : ndarray
            Row indices: each ``(a[i], b[i])`` is similar, each ``(c[i], d[i])`` not.
        """
        warn_of_old_spelling("num_constraints", num_constraints)
        n = COUNT.check("n_constraints", respell(num_constraints, n_constraints))
        rng = check_rng(random_state)
        near, far = sample_pairs(self._classes(), n, rng, same_length, quietly=False)
        return near[:, 0], near[:, 1], far[:, 0], far[:, 1]

    def generate_knntriplets(
        self, X: ArrayLike, k_genuine: int, k_impostor: int
    ) -> Array:
        """Form triplets from each point's neighbours in its own and other classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points.
        k_genuine : int
            The neighbours of the same class; a small class gives fewer, with a warning.
        k_impostor : int
            The neighbours of other classes.

        Returns
        -------
        ndarray of shape (n_triplets, 3)
            Row indices of a point, a genuine neighbour and an impostor.
        """
        k_genuine = COUNT.check("k_genuine", k_genuine)
        k_impostor = COUNT.check("k_impostor", k_impostor)
        points, _ = check_rows(X, "X")
        refuse_dask(points.data, "generate_knntriplets")
        if is_sparse(points):
            raise TypeError(
                "X is sparse. Reduce it with TruncatedSVD, or call toarray()."
            )
        check_vector(self._codes, len(points), "partial_labels")
        classes = self._classes()
        for name, k, available in [
            ("k_genuine", k_genuine, classes.sizes - 1),
            ("k_impostor", k_impostor, len(classes) - classes.sizes),
        ]:
            short = np.count_nonzero(available < k)
            if short:
                warn(
                    f"{short} class(es) have too few points for {name}={k}, which is "
                    f"cut for them to as little as {available.min()}."
                )
        return neighbor_triplets(points, classes, k_genuine, k_impostor)

    def chunks(
        self,
        n_chunks: int | None = 100,
        chunk_size: int = 2,
        random_state: Seed = None,
        num_chunks: int | Deprecated = "deprecated",
    ) -> Array:
        """Draw disjoint groups of points of one class. The classes take turns.

        Parameters
        ----------
        n_chunks : int or None, default=100
            How many chunks. None takes as many as the labels allow.
        chunk_size : int, default=2
            The points in each.
        random_state : int, RandomState, Generator or None, default=None
            Controls the randomness. Pass an int for reproducible results.
        num_chunks : int, default='deprecated'
            A deprecated name for `n_chunks`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The chunk of each point, or -1.
        """
        warn_of_old_spelling("num_chunks", num_chunks)
        n_chunks = (COUNT | NONE).check("n_chunks", respell(num_chunks, n_chunks))
        chunk_size = COUNT.check("chunk_size", chunk_size)
        rng = check_rng(random_state)
        return draws.random_chunks(self._codes, n_chunks, chunk_size, rng)

    def _batches(
        self, draw: Callable, batch_size: int, n_batches: int | None, random_state: Seed
    ) -> Iterator[Any]:
        batch_size = check_n_tuples(COUNT.check("batch_size", batch_size), "batch_size")
        n_batches = (COUNT | NONE).check("n_batches", n_batches)
        classes, rng = self._classes(), check_rng(random_state)
        turns = count() if n_batches is None else range(n_batches)
        return (draw(classes, batch_size, rng) for _ in turns)

    def iter_pairs(
        self,
        batch_size: int = 1024,
        *,
        n_batches: int | None = None,
        random_state: Seed = None,
    ) -> Iterator[tuple[Array, Array]]:
        """Yield batches of random pairs, half of them similar.

        Parameters
        ----------
        batch_size : int, default=1024
            The tuples in each batch. They are drawn independently, so they may repeat.
        n_batches : int, default=None
            How many batches to yield. None never stops.
        random_state : int, RandomState, Generator or None, default=None
            Controls the randomness. Pass an int for reproducible results.

        Yields
        ------
        pairs : ndarray of shape (batch_size, 2)
            Row indices.
        y : ndarray of shape (batch_size,)
            +1 for a similar pair, -1 for a dissimilar one.
        """
        return self._batches(_signed_pairs, batch_size, n_batches, random_state)

    def iter_triplets(
        self,
        batch_size: int = 1024,
        *,
        n_batches: int | None = None,
        random_state: Seed = None,
    ) -> Iterator[Array]:
        """Yield batches of a point, one of its class and one of another.

        Parameters
        ----------
        batch_size : int, default=1024
            The tuples in each batch. They are drawn independently, so they may repeat.
        n_batches : int, default=None
            How many batches to yield. None never stops.
        random_state : int, RandomState, Generator or None, default=None
            Controls the randomness. Pass an int for reproducible results.

        Yields
        ------
        ndarray of shape (batch_size, 3)
            Row indices.
        """
        return self._batches(draws.random_triplets, batch_size, n_batches, random_state)

    def iter_quadruplets(
        self,
        batch_size: int = 1024,
        *,
        n_batches: int | None = None,
        random_state: Seed = None,
    ) -> Iterator[Array]:
        """Yield batches of a similar pair followed by a dissimilar one.

        Parameters
        ----------
        batch_size : int, default=1024
            The tuples in each batch. They are drawn independently, so they may repeat.
        n_batches : int, default=None
            How many batches to yield. None never stops.
        random_state : int, RandomState, Generator or None, default=None
            Controls the randomness. Pass an int for reproducible results.

        Yields
        ------
        ndarray of shape (batch_size, 4)
            Row indices.
        """
        draw = draws.random_quadruplets
        return self._batches(draw, batch_size, n_batches, random_state)


def wrap_pairs(X: ArrayLike, constraints: Sequence[ArrayLike]) -> tuple[Array, Array]:
    """Form the labelled pairs that `Constraints.positive_negative_pairs` drew.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_samples,)
        The points, or their indicators.
    constraints : tuple of four array-likes
        Row indices ``(a, b, c, d)``: a and b are similar, c and d are not.

    Returns
    -------
    pairs : ndarray of shape (n_pairs, 2, n_features) or (n_pairs, 2)
        The similar pairs, then the dissimilar ones.
    y : ndarray of shape (n_pairs,)
        Their labels, +1 and -1.
    """
    lengths = [np.size(indices) for indices in constraints]
    if len(lengths) != 4 or lengths[::2] != lengths[1::2]:
        raise ValueError(
            "constraints must be four arrays (a, b, c, d), a as long as b and c as "
            f"long as d, got lengths {lengths}."
        )
    points = np.asarray(as_dense(as_array(X, "X")))
    if points.ndim == 1:
        points = as_keys(X, "X")
    a, b, c, d = constraints
    pairs = np.vstack([np.column_stack([a, b]), np.column_stack([c, d])])
    pairs = check_positions(pairs, len(points), "constraints")
    return points[pairs], np.repeat([1, -1], lengths[::2])


@threaded
def _nearest_negatives(
    geometry: Geometry, points: Rows, pairs: Array, n_negatives: int
) -> Array:
    """Return for each pair the rows of the nearest documents that its query lacks."""
    _, numbers = merge_copies(points)
    ones = np.ones(len(pairs))
    known = PairMatches.of(numbers[pairs], ones, ones > 0, numbers.max() + 1).known
    # One row stands for all its copies.
    documents, queries = np.unique(pairs[:, 1]), np.unique(pairs[:, 0])
    documents = np.sort(documents[np.unique(numbers[documents], return_index=True)[1]])
    depths = n_negatives + np.diff(known.indptr)[numbers[queries]]
    gallery = Gallery(geometry, points.select(documents))
    negatives = np.empty((len(queries), n_negatives), np.intp)
    for chosen, found in iter_nearest_to_depths(
        gallery, points.select(queries), depths
    ):
        rows = np.repeat(numbers[queries[chosen]], found.shape[1])
        matches = np.asarray(known[rows, numbers[documents[found]].ravel()]).reshape(
            found.shape
        )
        available = np.count_nonzero(~matches, axis=1)
        if available.min() < n_negatives:
            raise ValueError(
                f"n_negatives={n_negatives} is too many: for the query in row "
                f"{queries[chosen[available.argmin()]]}, only {available.min()} "
                "document(s) are not its matches."
            )
        first = np.argsort(matches, axis=1, kind="stable")[:, :n_negatives]
        negatives[chosen] = documents[np.take_along_axis(found, first, axis=1)]
    return negatives[queries.searchsorted(pairs[:, 0])]


def hard_negatives(
    X: ArrayLike,
    pairs: ArrayLike,
    *,
    estimator: BaseEstimator | None = None,
    n_negatives: int = 1,
) -> Array:
    """Find the wrong documents that rank highest for each query.

    The documents are the second points of the pairs. A query's known matches, the query
    itself, and duplicates of these are never returned.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The queries and the documents.
    pairs : array-like of shape (n_pairs, 2)
        The rows of a query and of a document that matches it.
    estimator : estimator, optional
        A fitted learner, transformer or Pipeline that says what is near. By default the
        Euclidean distance does, which for rows of unit length ranks as the cosine.
    n_negatives : int, default=1
        How many to find for each pair.

    Returns
    -------
    ndarray of shape (n_pairs * n_negatives, 3)
        The rows of a query, its match and a negative; pair after pair, nearest first.

    Examples
    --------
    >>> from metric_learn.constraints import hard_negatives
    >>> hard_negatives([[0], [1], [5], [4], [9], [8]], [[0, 1], [2, 3], [4, 5]])[:, 2]
    array([3, 5, 3])
    """
    from ._ranking import comparable  # which needs more of scikit-learn

    n_negatives = COUNT.check("n_negatives", n_negatives)
    index = as_keys(pairs, "pairs")
    if index.shape[1:] != (2,) or not len(index):
        raise ValueError(f"pairs must have shape (n_pairs, 2), got {index.shape}.")
    check_n_tuples(len(index) * n_negatives, "n_negatives")
    geometry, points = comparable(estimator, X, "X")
    index = check_positions(index, len(points), "pairs")
    negatives = _nearest_negatives(geometry, points, index, n_negatives)
    return np.column_stack([np.repeat(index, n_negatives, axis=0), negatives.ravel()])
