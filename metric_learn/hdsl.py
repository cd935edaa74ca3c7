"""High-Dimensional Similarity Learning (Liu and Bellet, 2019).

The similarity is ``xᵀMx'``, with M a convex combination of the atoms
``λ (e_i ± e_j)(e_i ± e_j)ᵀ``. Minimise the mean smoothed hinge of the margin
``m = xᵀM(x⁺ - x⁻)``: 0 from 1 up, ``½ - m`` below 0, and ``½ (1 - m)²`` between.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _TripletsClassifierMixin
from ._data.copies import merge_copies
from ._data.rows import Rows
from ._data.tuples import Tuples
from ._fitting.from_labels import draw_triplets
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import TILE_SIZE, Array, Matrix, as_float, row_dots, slices
from ._numerics.geometry import Geometry, InnerProduct
from ._solvers import Report, Result
from ._solvers.early_stopping import early_stopping, follow
from ._solvers.frank_wolfe import Survey, frank_wolfe
from ._typing import Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import labelled, warn_of_wide_columns
from ._util.training import Accepts, read_training
from .base_metric import BilinearMixin, _EmbeddingMixin

#: The vector ``e_i + sign * e_j``, as (i, j, sign).
Atom: TypeAlias = tuple[int, int, int]

#: The candidates for λ, over the mean square of the data's non-zero entries.
_SCALES = (1.0, 10.0, 100.0, 1000.0)
#: The share of points held out, and the fewest triplets that make a verdict of that.
_HELD_OUT_SHARE, _MIN_HELD_OUT = 0.25, 30
#: One atom changes little, so the error is checked every few steps, and for long.
_CHECK_EVERY, _PATIENCE = 10, 100
#: From this share of non-zero entries on, dense products are faster.
_DENSE_SHARE = 0.25
#: Every step goes through all the triplets, hence this default.
_MAX_TRIPLETS = 20_000

_TRIPLETS = Accepts(3, sparse=True, wide=True)
_POINTS = Accepts(sparse=True, wide=True)
_RULES = {"scale": params.AUTO | params.POSITIVE, "early_stopping": params.FLAG}


class SparseTriplets:
    """Triplets of the rows of a sparse matrix, and the margins that atoms give them."""

    def __init__(self, points: Matrix, index: Array, weights: Array) -> None:
        self.points, self.index, self.weights = points, index, weights / weights.sum()
        self._columns = as_float(points.T)
        self._a, self._b, self._c = np.array(index.T, np.intp, order="C")

    def select(self, chosen: Array) -> SparseTriplets:
        """Keep some of the triplets."""
        return SparseTriplets(self.points, self.index[chosen], self.weights[chosen])

    def _column(self, i: int) -> Array:
        if isinstance(self._columns, np.ndarray):
            return self._columns[i]
        stored = slice(*self._columns.indptr[i : i + 2])
        column = np.zeros(self.points.shape[0])
        column[self._columns.indices[stored]] = self._columns.data[stored]
        return column

    def margins(self, scale: float, atom: Any) -> Array:
        """Return each triplet's margin under one atom."""
        z = self._column(atom[0]) + atom[2] * self._column(atom[1])
        return (scale * z).take(self._a) * (z.take(self._b) - z.take(self._c))

    def _embed(self, coefficients: dict[Atom, float]) -> Matrix:
        d = self.points.shape[1]
        return as_float((_factor(coefficients, np.arange(d), d) @ self._columns).T)

    def gains(self, Z: Matrix, urgency: Array) -> Array:
        """Return the weighted sum of the margins that each column of `Z` gives."""
        used, n = np.flatnonzero(urgency), Z.shape[0]
        u, a, b, c = urgency[used], self._a[used], self._b[used], self._c[used]
        W = sparse.csr_array((np.r_[u, -u], (np.r_[a, a], np.r_[b, c])), (n, n))
        return row_dots(Z.T, (W @ Z).T)

    def survey(self, rng: Generator, atoms: list, urgency: Array) -> Survey:
        """Return the gain of each atom, and a way to propose better ones."""
        Z = self._embed(dict.fromkeys(atoms, 1.0))
        alone = self.gains(self.points, urgency)
        return self.gains(Z, urgency), partial(self.propose, rng, alone)

    def propose(self, rng: Generator, alone: Array, urgency: Array) -> Atom:
        """Take a random feature, its best partner, and then that one's best partner.

        `alone` holds the `gains` of the single features.
        """
        n, d = self.points.shape
        if d == 1:
            return 0, 0, 0
        j = int(rng.integers(d))
        used = np.flatnonzero(urgency > 0)
        u, a, b, c = (v.take(used) for v in (urgency, self._a, self._b, self._c))
        for _ in range(2):
            i, z = j, self._column(j)
            anchored = u * z.take(a)
            per_point = np.bincount(a, u * (z.take(b) - z.take(c)), n)
            per_point += np.bincount(b, anchored, n) - np.bincount(c, anchored, n)
            together = self._columns @ per_point
            merit = alone + np.abs(together)
            merit[i] = -np.inf
            j = int(merit.argmax())
        return min(i, j), max(i, j), 1 if together[j] > 0 else -1

    def error(self, coefficients: dict[Atom, float]) -> float:
        """Return the share of triplets in the wrong order; a tie counts as half."""
        Z = self._embed(coefficients)
        margins = np.concatenate(
            [
                row_dots(Z[self._a[part]], Z[self._b[part]] - Z[self._c[part]])
                for part in slices(
                    len(self.index), TILE_SIZE * Z.shape[0] // (8 * Z.size + 1)
                )
            ]
        )
        return self.weights @ (1 - np.sign(margins)) / 2


def _factor(
    coefficients: dict[Atom, float], features: Array, n_features: int
) -> Matrix:
    """Return the sparse L for which LᵀL is the weighted sum of the atoms."""
    atoms = np.array(list(coefficients), int).reshape(-1, 3)
    roots = np.sqrt(list(coefficients.values()))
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
        points, index = replace(rows, index=used).read(), index.reshape(-1, 3)
    else:
        points = np.vstack(rows.read())
        index = np.arange(3 * len(rows)).reshape(3, -1).T
    points = sparse.csr_array(points, copy=True)
    points.sum_duplicates()
    points.eliminate_zeros()
    features, columns = np.unique(points.indices, return_inverse=True)
    shape = points.shape[0], len(features)
    points = sparse.csr_array((points.data, columns, points.indptr), shape)
    # Held-out points must be new ones.
    distinct, numbers = merge_copies(Rows(points))
    return distinct.read(), numbers[index], features


def _hold_out(triplets: SparseTriplets, rng: Generator) -> tuple[Array, Array]:
    """Choose triplets to train on, and others whose first point is in none of them."""
    held = (rng.random(triplets.points.shape[0]) < _HELD_OUT_SHARE)[triplets.index]
    return np.flatnonzero(~held.any(axis=1)), np.flatnonzero(held[:, 0])


def _search(
    triplets: SparseTriplets,
    scales: list[float],
    stop_early: bool,
    rng: Generator,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[tuple[float, dict[Atom, float]]]:
    """Choose λ and the number of steps on held-out points, then train on all."""

    def steps(part: SparseTriplets, scale: float) -> Iterator[tuple[dict, float]]:
        survey, margins = partial(part.survey, rng), partial(part.margins, scale)
        return frank_wolfe(survey, margins, part.weights, tol)

    scale, n_steps, converged = scales[len(scales) // 3], max_iter, False
    train, held = _hold_out(triplets, rng)
    if min(len(train), len(held)) >= _MIN_HELD_OUT and (len(scales) > 1 or stop_early):
        part, error = triplets.select(train), triplets.select(held).error
        options = {"max_iter": max_iter, "patience": _PATIENCE, "every": _CHECK_EVERY}
        trials = {
            s: early_stopping(steps(part, s), error, report=report, **options)
            for s in scales
        }
        scale = min(trials, key=lambda s: trials[s].solution[1])
        if stop_early:
            best = trials[scale].solution[0]
            n_steps = min(round(best / (1 - _HELD_OUT_SHARE)), max_iter)
            converged = trials[scale].converged
    final = follow(steps(triplets, scale), n_steps, converged, report)
    return final.with_solution((scale, final.solution))


def fit_hdsl(
    triplets: Tuples, scale: float | Literal["auto"], stop_early: bool, solver: Solver
) -> tuple[Result[Matrix], float]:
    """Return the sparse components, and the scale λ that was used."""
    warn_of_wide_columns(triplets, solver.name)
    points, index, features = _compact(triplets.rows)
    if np.array_equal(index[:, 1], index[:, 2]):
        raise ValueError("In every triplet, b and c are identical.")
    unit = np.mean(points.data**2)
    if points.nnz > _DENSE_SHARE * np.prod(points.shape):
        points = points.toarray()
    problem = SparseTriplets(points, index, triplets.weights)
    scales = [s / unit for s in _SCALES] if scale == "auto" else [scale]
    result = solver.run(
        _search, problem, scales, stop_early, solver.rng(), tol=solver.tol
    )
    used, coefficients = result.solution
    L = np.sqrt(used) * _factor(coefficients, features, triplets.n_features)
    return result.with_solution(L), float(used)


class HDSL(_TripletsClassifierMixin, _IterativeMixin, _EmbeddingMixin, BilinearMixin):
    """A sparse similarity for very many features, from triplets.

    The features should be on one scale, e.g. from `MaxAbsScaler`. See :ref:`hdsl`.

    Parameters
    ----------
    scale : float or 'auto', default='auto'
        The overall size λ of the similarity matrix. 'auto' tries powers of ten on
        held-out points.
    early_stopping : bool, default=True
        Choose the number of steps, and so the sparsity, on held-out points.
    max_iter : int, default=5000
        The maximum number of steps. Each adds at most two features.
    tol : float, default=1e-3
        Stop once 50 steps lower the loss by less than this fraction.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.

    Attributes
    ----------
    bilinear_matrix_ : sparse array of shape (n_features, n_features)
        The matrix M.
    components_ : sparse array of shape (n_atoms, n_features)
        A factor of it: dot products after `transform` are the similarities.
    scale_ : float
        The λ that was used.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The objective during training. A stochastic solver only estimates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from metric_learn import HDSL
    >>> triplets = [[[1, 0, 1], [0, 1, 0], [0, 0, 1]]]
    >>> HDSL(random_state=0).fit(triplets).score(triplets)
    1.0
    """

    _rules = _RULES
    __metadata_request__fit = {"triplets": UNUSED}

    def __init__(
        self,
        *,
        scale: float | Literal["auto"] = "auto",
        early_stopping: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
    ) -> None:
        self.scale = scale
        self.early_stopping = early_stopping
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _geometry(self) -> Geometry:
        factor = self.components_.T
        return InnerProduct(factor, factor)

    @atomic
    def fit(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric from triplets.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            In each (a, b, c), a is closer to b than to c. With a preprocessor,
            (n_triplets, 3) indicators.
        y : array-like, optional
            Present for compatibility with pipelines. It must be None or all +1.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        data = self._compare(read_training(self, triplets, _TRIPLETS), y, sample_weight)
        solver = Solver.of(self, self.tol, self.random_state)
        result, self.scale_ = fit_hdsl(data, self.scale, self.early_stopping, solver)
        self.components_ = L = result.solution
        self.bilinear_matrix_ = (L.T @ L).tocsr()
        return self._record(result)


class HDSL_Supervised(
    _SupervisedMixin, _IterativeMixin, _EmbeddingMixin, BilinearMixin
):
    """HDSL on random triplets that are drawn from class labels.

    Parameters
    ----------
    scale : float or 'auto', default='auto'
        The overall size λ of the similarity matrix. 'auto' tries powers of ten on
        held-out points.
    early_stopping : bool, default=True
        Choose the number of steps, and so the sparsity, on held-out points.
    max_iter : int, default=5000
        The maximum number of steps. Each adds at most two features.
    tol : float, default=1e-3
        Stop once 50 steps lower the loss by less than this fraction.
    n_triplets : int, default=None
        How many random triplets to draw. None means 20 for each point, from 2,000 up
        to 20,000.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled. With 'auto', negative integers
        do, with a warning, unless the labels are exactly -1 and +1. With None, every
        value is a class.

    Attributes
    ----------
    bilinear_matrix_ : sparse array of shape (n_features, n_features)
        The matrix M.
    components_ : sparse array of shape (n_atoms, n_features)
        A factor of it: dot products after `transform` are the similarities.
    scale_ : float
        The λ that was used.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The objective during training. A stochastic solver only estimates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.
    """

    _rules = _RULES

    def __init__(
        self,
        *,
        scale: float | Literal["auto"] = "auto",
        early_stopping: bool = True,
        max_iter: int = 5000,
        tol: float = 1e-3,
        n_triplets: int | None = None,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        unlabeled: Hashable = "auto",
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _geometry(self) -> Geometry:
        factor = self.components_.T
        return InnerProduct(factor, factor)

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Draw triplets from the labels, and learn the metric from them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        data = labelled(read_training(self, X, _POINTS), y, unlabeled=self.unlabeled)
        triplets = draw_triplets(
            data, self.n_triplets, self.random_state, _MAX_TRIPLETS
        )
        solver = Solver.of(self, self.tol, self.random_state)
        result, self.scale_ = fit_hdsl(
            triplets, self.scale, self.early_stopping, solver
        )
        self.components_ = L = result.solution
        self.bilinear_matrix_ = (L.T @ L).tocsr()
        return self._record(result)
