"""Cross-validation of tuples that does not leak points between the folds."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import BaseCrossValidator

from ._numerics.arrays import Array
from ._typing import Seed
from ._util import params
from ._util.inputs import distinct_points, refuse_dask
from ._util.labels import check_vector, factorize
from ._util.preprocessor import check_positions
from ._util.values import as_array, as_keys

__all__ = ["DisjointTupleKFold"]


def _components(first: Array, second: Array, n: int) -> Array:
    """Label the connected components of the graph with the given edges."""
    # SciPy 1.11.1's csgraph takes no 64-bit indices.
    ends = first.ravel().astype(np.int32), second.ravel().astype(np.int32)
    graph = sparse.coo_array((np.ones(first.size), ends), (n, n))
    return connected_components(graph, directed=False)[1]


def _deal(units: Array, labels: Array, n_splits: int, rng: Generator) -> Array:
    """Give each unit (a point, or a group of them) a fold."""
    n_units = units.max() + 1
    component = _components(units[:, :-1], units[:, 1:], n_units)
    sizes = np.bincount(component)
    # A component that fits in a fold stays whole, so that it loses no tuple.
    whole = sizes[component] <= -(-n_units // n_splits)
    _, piece = factorize(np.where(whole, component, len(sizes) + np.arange(n_units)))
    # Dealing the pieces in order of size and label balances the folds in both.
    n_pieces = piece.max() + 1
    kind = np.bincount(piece[units[:, 0]], labels * whole[units[:, 0]], n_pieces)
    order = np.lexsort((rng.random(n_pieces), kind, -np.bincount(piece)))
    return (np.argsort(order) % n_splits)[piece]


def _groups_at(point_groups: Any, tuples: Array) -> Array:
    """Return the group at each place of each tuple."""
    if np.shape(point_groups) == tuples.shape[:2]:
        return as_keys(point_groups, "point_groups")
    if tuples.ndim == 2 and isinstance(point_groups, Mapping):
        try:
            return np.vectorize(point_groups.__getitem__, [object])(tuples)
        except KeyError as error:
            raise ValueError(f"point_groups has no entry for {error}.") from None
    if tuples.ndim == 2 and np.ndim(point_groups) == 1:
        groups = as_keys(point_groups, "point_groups")
        return groups[check_positions(tuples, len(groups), "X")]
    raise ValueError(
        f"point_groups must have shape {tuples.shape[:2]}, or for index tuples "
        f"(n_points,), got {np.shape(point_groups)}."
    )


class DisjointTupleKFold(BaseCrossValidator):
    """K-fold splits of tuples in which no point is on both sides.

    Ordinary folds put one point in both a training and a test tuple, so a learner
    scores well by recognising it. Here the points are split instead. A tuple is
    tested if all its points are in the fold, trained on if none is, and otherwise
    left out of that split.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds. Fewer folds leave out fewer tuples.
    point_groups : array-like or mapping, default=None
        Keep whole groups of points, such as the pictures of a person, on one side.
        Either the group of each indicator, or an array of shape (n_tuples, size)
        with the group of each place in each tuple.
    shuffle : bool, default=False
        Draw the folds from `random_state`. Otherwise they are always the same.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the folds if `shuffle` is set.

    Examples
    --------
    >>> from metric_learn.model_selection import DisjointTupleKFold
    >>> pairs = [[0, 1], [1, 2], [3, 4], [4, 5]]
    >>> sorted(test.tolist() for _, test in DisjointTupleKFold(2).split(pairs))
    [[0, 1], [2, 3]]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        point_groups: ArrayLike | Mapping[Any, Hashable] | None = None,
        shuffle: bool = False,
        random_state: Seed = None,
    ) -> None:
        n_splits = params.integer(2).check("n_splits", n_splits)
        params.FLAG.check("shuffle", shuffle)
        params.SEED.check("random_state", random_state)
        if random_state is not None and not shuffle:
            raise ValueError("random_state has no effect unless shuffle=True.")
        self.n_splits = n_splits
        self.point_groups = point_groups
        self.shuffle = shuffle
        self.random_state = random_state

    def _units(self, X: ArrayLike) -> Array:
        """Return what must stay on one side, numbered, at each place of each tuple."""
        tuples = as_array(X, "X")
        refuse_dask(tuples, "DisjointTupleKFold")
        if (
            tuples.ndim not in (2, 3)
            or tuples.shape[1] not in (2, 3, 4)
            or not tuples.size
        ):
            raise ValueError(
                "X must hold pairs, triplets or quadruplets, as (n_tuples, size) or "
                f"(n_tuples, size, n_features), got shape {tuples.shape}."
            )
        if tuples.ndim == 2:
            tuples = as_keys(X, "X")
        _, points = distinct_points(tuples)
        if self.point_groups is None:
            return points
        groups = _groups_at(self.point_groups, tuples)
        groups = factorize(groups.ravel())[1] + points.max() + 1
        return _components(points, groups, groups.max() + 1)[points]

    def split(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the training and test tuples of each split.

        Parameters
        ----------
        X : array-like of shape (n_tuples, size) or (n_tuples, size, n_features)
            Tuples of indicators, or of points; equal points are the same point.
        y : array-like of shape (n_tuples,), optional
            The labels of pairs. Both must occur on both sides of every split.
        groups : None
            Groups belong to points rather than tuples: see `point_groups`.

        Yields
        ------
        train, test : ndarray
            Positions in `X`.
        """
        if groups is not None:
            raise ValueError("Pass the groups to DisjointTupleKFold as point_groups.")
        units = self._units(X)
        labels = np.zeros(len(units), np.intp)
        if y is not None:
            _, labels = factorize(check_vector(y, len(units)))
        rng = params.check_rng(self.random_state if self.shuffle else 0)
        folds = _deal(units, labels, self.n_splits, rng)[units]
        splits = [
            (np.flatnonzero((folds != k).all(1)), np.flatnonzero((folds == k).all(1)))
            for k in range(self.n_splits)
        ]
        for k, sides in enumerate(splits):
            for name, side in zip(("training", "test"), sides, strict=True):
                if not len(side) or (labels.any() and not np.ptp(labels[side])):
                    fault = "hold only one class" if len(side) else "be empty"
                    raise ValueError(
                        f"The {name} part of fold {k} would {fault}, since few tuples "
                        "keep to one side. Lower n_splits, or supply more tuples."
                    )
        yield from splits

    def get_n_splits(
        self, X: object = None, y: object = None, groups: object = None
    ) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : ignored
            Accepted for the sake of scikit-learn.

        Returns
        -------
        int
            `n_splits`.
        """
        return self.n_splits
