"""Sparse Compositional Metric Learning (Shi et al., 2014).

``M = Σ w_k b_k b_kᵀ`` over fixed unit vectors b_k. Minimise the mean of
``[1 + d²(a, b) - d²(a, c)]₊`` plus ``β |w|₁`` over w >= 0.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from ._families.iterative import IterativeLearner
from ._families.supervised import TuplesFromLabels
from ._numerics.arrays import TILE_SIZE, Array, slices, squared_norms
from ._numerics.bases import local_discriminant_bases, triplet_bases, unit_rows
from ._numerics.classes import Classes
from ._numerics.draws import knn_triplets
from ._numerics.linalg import square_root_of
from ._numerics.rows import Rows
from ._numerics.threads import parallel_map
from ._numerics.tuples import Tuples
from ._solvers import progress_bar
from ._solvers.dual_averaging import DualAveraging, dual_averaging
from ._util import params
from ._util.docs import documented
from ._util.values import check_basis
from .base_metric import MahalanobisMixin, _TripletsClassifierMixin

#: Triplets on which the iterates are compared, at most.
_CHECK_SIZE = 10_000
#: Points among which SCML_Supervised seeks neighbours, at most.
_MAX_POINTS = 20_000
#: The step length times gamma.
_STEP = 0.05
#: Below this squared difference a coordinate, a fixed beta would outweigh the loss.
_SMALL_UNIT = 0.01


def _components(basis: Array, weights: Array) -> Array:
    used = weights > 0
    return square_root_of(np.sqrt(weights[used])[:, None] * basis[used])


def _hinge_sum(differences: tuple[Array, Array, Array], L: Array) -> float:
    near, far, weights = differences
    margins = squared_norms(far @ L.T) - squared_norms(near @ L.T)
    return weights @ np.maximum(1 - margins, 0)


def _squares_sum(differences: tuple[Array, Array, Array]) -> float:
    near, far, weights = differences
    return weights @ (squared_norms(near) + squared_norms(far))


def _keep(*block: Array) -> tuple[Array, ...]:
    return block


def _gains(basis: Array, sums: Array, differences: Array, rows: slice) -> Array:
    """Return what a unit weight on each basis adds to each triplet's margin."""
    # far² - near², as a product, takes one pass less over the large matrix.
    gains = sums[rows] @ basis
    gains *= differences[rows] @ basis
    return gains


class _Problem:
    """Random batches of triplets, and the objective on a fixed sample of them."""

    def __init__(
        self, triplets: Tuples, basis: Array, beta: float, size: int, rng: Generator
    ) -> None:
        self.triplets, self.basis, self.size, self.rng = triplets, basis, size, rng
        sample = triplets.sample(rng, _CHECK_SIZE).with_total(1)
        self._checked = sample.map_differences(_keep).persist()
        #: The mean squared difference in one coordinate.
        self.unit = self._checked.map(_squares_sum).reduce() / (2 * basis.shape[1])
        self.beta = beta * min(1, self.unit / _SMALL_UNIT)
        self._cumulative = (
            np.cumsum(triplets.weights) if np.ptp(triplets.weights) else None
        )

    def _draw(self, n: int) -> Array:
        draws = self.rng.random(n)
        if self._cumulative is None:
            return (draws * len(self.triplets)).astype(np.intp)
        return self._cumulative.searchsorted(draws * self._cumulative[-1], side="right")

    def objective(self, weights: Array) -> float:
        L = _components(self.basis, weights)
        return self._checked.map(_hinge_sum, L).reduce() + self.beta * weights.sum()

    def batches(self, unit: float, n: int) -> Iterator[Array]:
        """Yield the gains of `n` batches, in `unit`, a few batches' worth at a time."""
        basis = np.ascontiguousarray(self.basis.T, np.float32)
        per_tile = max(1, TILE_SIZE // (self.size * basis.shape[1]))
        for part in slices(n, 8 * per_tile):
            count = part.stop - part.start
            a, b, c = self.triplets.rows.select(self._draw(count * self.size)).read()
            sums, differences = (
                (V / np.sqrt(unit)).astype(np.float32)
                for V in ((a - c) + (a - b), b - c)
            )
            runs = [
                slice(self.size * s.start, self.size * s.stop)
                for s in slices(count, per_tile)
            ]
            for gains in list(
                parallel_map(partial(_gains, basis, sums, differences), runs)
            ):
                yield from gains.reshape(-1, self.size, basis.shape[1])


class _BaseSCML(IterativeLearner, MahalanobisMixin):
    _rules = {
        "beta": params.NON_NEGATIVE,
        "basis": params.one_of("triplet_diffs") | params.ARRAY,
        "n_basis": params.COUNT | params.NONE,
        "gamma": params.POSITIVE,
        "output_iter": params.COUNT,
        "batch_size": params.COUNT,
    }

    def _make_basis(self, triplets: Tuples, rng: Generator) -> Array:
        d = triplets.n_features
        if isinstance(self.basis, str):
            return triplet_bases(triplets, self.n_basis or 80 * d, rng)
        return unit_rows(check_basis(self.basis, d))

    def _prepare(self, triplets: Tuples) -> tuple[_Problem, DualAveraging]:
        rng = params.check_rng(self.random_state)
        if not hasattr(self, "basis_"):
            self.basis_ = self._make_basis(triplets, rng)
        problem = _Problem(triplets, self.basis_, self.beta, self.batch_size, rng)
        if hasattr(self, "_state_"):
            return problem, DualAveraging(**self._state_)
        if not problem.unit:
            raise ValueError("The points of every triplet are all identical.")
        # Steps are relative to the weights that put a typical pair at distance 1.
        step = _STEP / self.gamma / np.sqrt(self.basis_.size)
        start = getattr(self, "weights_", np.zeros(len(self.basis_)))
        return problem, DualAveraging.at(start, problem.unit / step)

    def _adopt(self, weights: Array) -> None:
        if not weights.any():
            raise ValueError(
                f"Every basis got zero weight: none gains more than beta={self.beta} "
                "costs. Lower beta, or check that the triplets do not contradict each "
                "other."
            )
        self.weights_ = weights
        self.components_ = _components(self.basis_, weights)

    def _fit_tuples(self, triplets: Tuples) -> None:
        problem, state = self._prepare(triplets)
        batches = partial(problem.batches, state.unit)
        args = state, batches, problem.objective, problem.beta * self.batch_size
        self._adopt(self._solve(dual_averaging, *args, every=self.output_iter))

    def _partial_fit_tuples(self, triplets: Tuples) -> None:
        problem, state = self._prepare(triplets)
        n_steps = -(-len(triplets) // self.batch_size)
        with progress_bar(type(self).__name__, self.verbose) as report:
            batches = problem.batches(state.unit, n_steps)
            self._adopt(state.advance(batches, problem.beta * self.batch_size))
            self._record_update(n_steps, problem.objective(self.weights_))
            report(self.loss_curve_[-1])
        self._state_: dict = vars(state)


_documented = documented(
    beta="""
beta : float, default=1e-5
    The weight of the L1 penalty, in the unit of a squared distance. It is scaled down
    with the data, where differences are below 0.1 a coordinate.""",
    steps="""
gamma : float, default=5e-3
    The larger, the shorter the solver's steps.
max_iter : int, default=10000
    The number of stochastic steps. All are taken.
output_iter : int, default=500
    The objective is checked every so many steps, and the best iterate is kept.
batch_size : int, default=10
    The triplets in each step.""",
    weights_="""
basis_ : ndarray of shape (n_basis, n_features)
    The bases, of unit length.
weights_ : ndarray of shape (n_basis,)
    Their weights, many of them zero.""",
)


@_documented
class SCML(_TripletsClassifierMixin, _BaseSCML):
    """Sparse Compositional Metric Learning, from triplets.

    The metric is a sparse, non-negative mix of many rank-one metrics.
    See :ref:`scml`.

    Parameters
    ----------
    $beta
    basis : 'triplet_diffs' or array-like, default='triplet_diffs'
        The directions to mix: those that best order random groups of the triplets,
        or the rows of an (n_basis, n_features) array.
    n_basis : int, default=None
        How many to generate. None means ``80 * n_features``.
    $steps
    $common
    $warm_start

    Attributes
    ----------
    $components_
    $weights_
    $iterations_
    $features_

    Examples
    --------
    >>> from metric_learn import SCML
    >>> triplets = [[[0, 0], [0, 3], [2, 0]], [[5, 4], [5, 1], [3, 4]]]
    >>> SCML(random_state=0).fit(triplets).score(triplets)
    1.0
    """

    def __init__(
        self,
        beta: float = 1e-5,
        basis: Any = "triplet_diffs",
        n_basis: int | None = None,
        gamma: float = 5e-3,
        max_iter: int = 10000,
        output_iter: int = 500,
        batch_size: int = 10,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        *,
        warm_start: bool = False,
    ) -> None:
        self.beta = beta
        self.basis = basis
        self.n_basis = n_basis
        self.gamma = gamma
        self.max_iter = max_iter
        self.output_iter = output_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.warm_start = warm_start


@_documented
class SCML_Supervised(TuplesFromLabels, _BaseSCML):
    """SCML on triplets of each point's nearest neighbours.

    Above 20,000 points, the triplets come from a random sample of that size.

    Parameters
    ----------
    k_genuine : int, default=3
        The neighbours of the same class that each point forms triplets with.
    k_impostor : int, default=10
        The neighbours of other classes.
    $beta
    basis : {'lda', 'triplet_diffs'} or array-like, default='lda'
        The directions to mix: Fisher's directions in the neighbourhoods of k-means
        centres, those that best order random groups of the triplets, or the rows of
        an (n_basis, n_features) array.
    n_basis : int, default=None
        How many to generate. None means ``20 * n_features`` for 'lda', and
        ``80 * n_features`` for 'triplet_diffs'.
    $steps
    $common
    $warm_start
    $unlabeled

    Attributes
    ----------
    $components_
    $weights_
    $iterations_
    $features_
    """

    _rules = {
        "k_genuine": params.COUNT,
        "k_impostor": params.COUNT,
        "basis": params.one_of("lda", "triplet_diffs") | params.ARRAY,
    }

    def __init__(
        self,
        k_genuine: int = 3,
        k_impostor: int = 10,
        beta: float = 1e-5,
        basis: Any = "lda",
        n_basis: int | None = None,
        gamma: float = 5e-3,
        max_iter: int = 10000,
        output_iter: int = 500,
        batch_size: int = 10,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        *,
        warm_start: bool = False,
        unlabeled: Any = "auto",
    ) -> None:
        self.k_genuine = k_genuine
        self.k_impostor = k_impostor
        self.beta = beta
        self.basis = basis
        self.n_basis = n_basis
        self.gamma = gamma
        self.max_iter = max_iter
        self.output_iter = output_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    def _is_stochastic(self, rows: Rows) -> bool:
        return len(rows) > _MAX_POINTS

    def _make_tuples(self, points: Rows, classes: Classes, rng: Generator) -> Tuples:
        rows, labels = classes.sample(_MAX_POINTS, rng)
        X = points.select(rows).read()
        if (
            isinstance(self.basis, str)
            and self.basis == "lda"
            and not hasattr(self, "basis_")
        ):
            n_basis = self.n_basis or 20 * points.n_features
            self.basis_ = local_discriminant_bases(X, labels, n_basis, rng)
        triplets = knn_triplets(
            Rows(X), Classes(labels), self.k_genuine, self.k_impostor
        )
        return Tuples.unweighted(Rows(X, triplets))
