"""High-Dimensional Similarity Learning (Liu and Bellet, 2019).

The similarity is ``xᵀMx'``, with M a convex combination of the atoms
``λ (e_i ± e_j)(e_i ± e_j)ᵀ``. Minimise the mean smoothed hinge of the margin
``m = xᵀM(x⁺ - x⁻)``: 0 from 1 up, ``½ - m`` below 0, and ``½ (1 - m)²`` between.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy import sparse

from ._families.iterative import IterativeLearner
from ._families.supervised import TripletsFromLabels
from ._numerics.arrays import Array, Matrix, row_dots, slices
from ._numerics.geometry import Geometry, InnerProduct
from ._numerics.rows import Rows
from ._numerics.tuples import Tuples
from ._solvers import Report, Result
from ._solvers.early_stopping import early_stopping, follow
from ._solvers.frank_wolfe import frank_wolfe
from ._util import params
from ._util.docs import documented
from .base_metric import BilinearMixin, _EmbeddingMixin, _TripletsClassifierMixin

#: The vector ``e_i + sign * e_j``, as (i, j, sign).
Atom: TypeAlias = tuple[int, int, int]

#: The candidates for λ, over the mean square of the data's non-zero entries.
_SCALES = (1.0, 10.0, 100.0, 1000.0)
_HELD_OUT_SHARE, _MIN_HELD_OUT, _PATIENCE = 0.25, 30, 100


class SparseTriplets:
    """Triplets of the rows of a sparse matrix, and the margins that atoms give them."""

    def __init__(self, points: Matrix, index: Array, weights: Array) -> None:
        self.points, self.index, self.weights = points, index, weights / weights.sum()
        self._columns = points.tocsc()
        self._a, self._b, self._c = np.array(index.T)
        self._diagonal = sparse.vstack(
            [
                points[self._a[part]] * (points[self._b[part]] - points[self._c[part]])
                for part in slices(len(index), 10_000)
            ]
        ).T.tocsr()

    def select(self, chosen: Array) -> "SparseTriplets":
        """Keep some of the triplets."""
        return SparseTriplets(self.points, self.index[chosen], self.weights[chosen])

    def _column(self, i: int) -> Array:
        stored = slice(*self._columns.indptr[i : i + 2])
        column = np.zeros(self.points.shape[0])
        column[self._columns.indices[stored]] = self._columns.data[stored]
        return column

    def margins(self, scale: float, atom: Any) -> Array:
        """Return each triplet's margin under one atom."""
        z = self._column(atom[0]) + atom[2] * self._column(atom[1])
        return scale * z[self._a] * (z[self._b] - z[self._c])

    def propose(self, rng: Generator, urgency: Array) -> Atom:
        """Take a random feature, its best partner, and then that one's best partner."""
        n, d = self.points.shape
        if d == 1:
            return 0, 0, 0
        alone, j = self._diagonal @ urgency, int(rng.integers(d))
        for _ in range(2):
            i, z = j, self._column(j)
            anchored = urgency * z[self._a]
            per_point = np.bincount(self._a, urgency * (z[self._b] - z[self._c]), n)
            per_point += np.bincount(self._b, anchored, n) - np.bincount(
                self._c, anchored, n
            )
            together = self._columns.T @ per_point
            merit = alone + np.abs(together)
            merit[i] = -np.inf
            j = int(merit.argmax())
        return min(i, j), max(i, j), 1 if together[j] > 0 else -1

    def error(self, shares: dict[Atom, float]) -> float:
        """Return the share of triplets in the wrong order; a tie counts as half."""
        Z = (
            self.points
            @ _factor(shares, np.arange(self.points.shape[1]), self.points.shape[1]).T
        )
        margins = row_dots(Z[self._a], Z[self._b] - Z[self._c])
        return self.weights @ (1 - np.sign(margins)) / 2


def _factor(shares: dict[Atom, float], features: Array, n_features: int) -> Matrix:
    """Return the sparse L for which LᵀL is the weighted sum of the atoms."""
    atoms, roots = np.array(list(shares)), np.sqrt(list(shares.values()))
    rows = np.tile(np.arange(len(atoms)), 2)
    entries = (
        np.r_[roots, roots * atoms[:, 2]],
        (rows, features[atoms[:, :2].T.ravel()]),
    )
    return sparse.csr_array(entries, (len(atoms), n_features))


def _compact(rows: Rows) -> tuple[Matrix, Array, Array]:
    """Return the points and the triplets on the features in use, and those."""
    if rows.index is not None and rows.index.ndim == 2:
        used, index = np.unique(rows.index, return_inverse=True)
        points, index = Rows(rows.data, used).read(), index.reshape(-1, 3)
    else:
        points, index = (
            np.vstack(rows.read()),
            np.arange(3 * len(rows)).reshape(3, -1).T,
        )
    points = sparse.csr_array(points, copy=True)
    points.sum_duplicates()
    points.eliminate_zeros()
    features, columns = np.unique(points.indices, return_inverse=True)
    shape = points.shape[0], len(features)
    points = sparse.csr_array((points.data, columns, points.indptr), shape)
    # Held-out points must be new ones, so copies are merged, by two projections.
    keys = points @ np.random.default_rng(0).random((len(features), 2)) @ [1, 1j]
    _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
    return points[first], merged[index], features


def _hold_out(triplets: SparseTriplets, rng: Generator) -> tuple[Array, Array]:
    """Choose triplets to train on, and others whose first point is in none of them."""
    held = (rng.random(triplets.points.shape[0]) < _HELD_OUT_SHARE)[triplets.index]
    return np.flatnonzero(~held.any(axis=1)), np.flatnonzero(held[:, 0])


class _BaseHDSL(IterativeLearner, _EmbeddingMixin, BilinearMixin):
    _rules = {"scale": params.AUTO | params.POSITIVE, "early_stopping": params.FLAG}
    _accepts_sparse = True
    _needs_square_matrix = False

    def _geometry(self) -> Geometry:
        return InnerProduct(self.components_.T, self.components_.T)

    def _steps(
        self, triplets: SparseTriplets, scale: float, rng: Generator
    ) -> Iterator:
        propose, margins = (
            partial(triplets.propose, rng),
            partial(triplets.margins, scale),
        )
        return frank_wolfe(propose, margins, triplets.weights, self.tol)

    def _search(
        self, triplets: SparseTriplets, rng: Generator, *, max_iter: int, report: Report
    ) -> Result:
        """Choose λ and the number of steps on held-out points, then train on all."""
        scales = [self.scale]
        if self.scale == "auto":
            scales = list(np.array(_SCALES) / np.mean(triplets.points.data**2))
        scale, n_steps, converged = scales[len(scales) // 3], max_iter, False
        train, held = _hold_out(triplets, rng)
        if min(len(train), len(held)) >= _MIN_HELD_OUT and (
            len(scales) > 1 or self.early_stopping
        ):
            part, error = triplets.select(train), triplets.select(held).error
            options = {"max_iter": max_iter, "patience": _PATIENCE, "every": 10}
            trials = {
                s: early_stopping(
                    self._steps(part, s, rng), error, report=report, **options
                )
                for s in scales
            }
            scale = min(trials, key=lambda s: trials[s].solution[1])
            if self.early_stopping:
                n_steps = min(
                    round(trials[scale].solution[0] / (1 - _HELD_OUT_SHARE)), max_iter
                )
                converged = trials[scale].converged
        final = follow(self._steps(triplets, scale, rng), n_steps, converged, report)
        return replace(final, solution=(scale, final.solution))

    def _fit_tuples(self, triplets: Tuples) -> None:
        points, index, features = _compact(triplets.rows)
        if np.array_equal(index[:, 1], index[:, 2]):
            raise ValueError("In every triplet, b and c are identical.")
        problem = SparseTriplets(points, index, triplets.weights)
        scale, shares = self._solve(
            self._search, problem, params.check_rng(self.random_state)
        )
        self.scale_ = float(scale)
        self.components_ = np.sqrt(scale) * _factor(
            shares, features, triplets.n_features
        )
        self.bilinear_matrix_ = (self.components_.T @ self.components_).tocsr()


_documented = documented(
    problem="""
scale : float or 'auto', default='auto'
    The size λ of the atoms. 'auto' tries powers of ten on held-out points.
early_stopping : bool, default=True
    Choose the number of steps, and so the sparsity, on held-out points.
max_iter : int, default=5000
    The most steps; each adds at most two features.
tol : float, default=1e-3
    Stop once 50 steps lower the loss by less than this share of it.""",
    fitted="""
bilinear_matrix_ : sparse array of shape (n_features, n_features)
    The matrix M.
components_ : sparse array of shape (n_atoms, n_features)
    A factor of it: dot products after `transform` are the similarities.
scale_ : float
    The λ that was used.
$iterations_
$features_""",
)


@_documented
class HDSL(_TripletsClassifierMixin, _BaseHDSL):
    """A sparse similarity for very many features, from triplets.

    The features should be on one scale, e.g. from `MaxAbsScaler`. See :ref:`hdsl`.

    Parameters
    ----------
    $problem
    $common

    Attributes
    ----------
    $fitted

    Examples
    --------
    >>> from metric_learn import HDSL
    >>> triplets = [[[1, 0, 1], [0, 1, 0], [0, 0, 1]]]
    >>> HDSL(random_state=0).fit(triplets).score(triplets)
    1.0
    """

    def __init__(
        self,
        *,
        scale: float | str = "auto",
        early_stopping: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.scale = scale
        self.early_stopping = early_stopping
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state


@_documented
class HDSL_Supervised(TripletsFromLabels, _BaseHDSL):
    """HDSL on random triplets that are drawn from class labels.

    Parameters
    ----------
    $problem
    n_triplets : int, default=None
        How many random triplets to draw. None means 20 for each point, from 2,000 up
        to 30,000.
    $common
    $unlabeled

    Attributes
    ----------
    $fitted
    """

    # The solver keeps a margin for each triplet and each atom in use.
    _max_triplets = 30_000

    def __init__(
        self,
        *,
        scale: float | str = "auto",
        early_stopping: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        n_triplets: int | None = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        unlabeled: Any = "auto",
    ) -> None:
        self.scale = scale
        self.early_stopping = early_stopping
        self.max_iter = max_iter
        self.tol = tol
        self.n_triplets = n_triplets
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.unlabeled = unlabeled
