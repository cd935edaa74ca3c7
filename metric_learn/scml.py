"""Sparse Compositional Metric Learning (Shi et al., 2014).

``M = Σ w_k b_k b_kᵀ`` over fixed unit vectors b_k. Minimise the mean of
``[1 + d²(a, b) - d²(a, c)]₊`` plus ``β |w|₁`` over w >= 0.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _TripletsClassifierMixin
from ._fitting.from_labels import neighbor_triplets
from ._fitting.solver import Solver
from ._fitting.stream import Stream, snapshot
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import TILE_SIZE, Array, row_dots, scatter, slices, squared_norms
from ._numerics.bases import local_discriminant_bases, triplet_bases, unit_rows
from ._numerics.blocks import CACHE_BYTES
from ._numerics.classes import Classes
from ._numerics.distances import PairGraph
from ._numerics.draws import random_triplets
from ._numerics.labelled import Labelled
from ._numerics.linalg import square_root_of
from ._numerics.rows import Rows
from ._numerics.threads import parallel_map
from ._numerics.tuples import Tuples
from ._numerics.units import point_units, tuple_units
from ._solvers import Result, progress_bar
from ._solvers.dual_averaging import DualAveraging, dual_averaging
from ._typing import Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.limits import check_n_basis
from ._util.supervision import labelled
from ._util.training import Accepts, Batching
from ._util.values import check_basis
from .base_metric import MahalanobisMixin

#: Triplets on which the iterates are compared, at most.
_CHECK_SIZE = 4000
#: Points among which SCML_Supervised seeks neighbours, at most.
_MAX_POINTS = 20_000
#: The step length times gamma.
_STEP = 0.05
#: Below this squared difference a coordinate, a fixed beta would outweigh the loss.
_SMALL_UNIT = 0.01
#: If a smaller share of the bases helps, neighbours would give a metric of tiny rank.
_LEAST_USEFUL = 0.02
#: The default number of bases for each feature. Those from LDA are each worth more.
_TRIPLET_BASES, _LDA_BASES = 80, 20

_TRIPLETS, _POINTS = Accepts(3), Accepts()
#: Of more points than it uses, a callable is asked only for the sample.
_SAMPLING = Batching("auto", max_points=_MAX_POINTS)
_RULES = {
    "beta": params.NON_NEGATIVE,
    "basis": params.one_of("triplet_diffs") | params.ARRAY,
    "n_basis": params.COUNT | params.NONE,
    "gamma": params.POSITIVE,
    "output_iter": params.COUNT,
    "batch_size": params.COUNT,
}


def _components(basis: Array, weights: Array) -> Array:
    used = weights > 0
    return square_root_of(np.sqrt(weights[used])[:, None] * basis[used])


def _hinge_sum(differences: tuple[Array, Array, Array], L: Array) -> float:
    near, far, weights = differences
    margins = squared_norms(far @ L.T) - squared_norms(near @ L.T)
    return weights @ np.maximum(1 - margins, 0)


def _squares_sum(differences: tuple[Array, Array, Array], units: Array) -> float:
    near, far, weights = differences
    return weights @ (squared_norms(near * units) + squared_norms(far * units))


def _gain_matrix(near: Array, far: Array, weights: Array) -> Array:
    return scatter(far, weights) - scatter(near, weights)


def _mean_gains(triplets: Tuples, basis: Array | None) -> Array:
    """Return what each basis, or else each best direction, adds to the mean margin."""
    sample = triplets.sample(np.random.default_rng(0), _CHECK_SIZE).with_total(1)
    G = sample.map_differences(_gain_matrix).reduce()
    return np.linalg.eigvalsh(G) if basis is None else row_dots(basis @ G, basis)


def _keep(*block: Array) -> tuple[Array, ...]:
    return block


def _gains(basis: Array, sums: Array, differences: Array, rows: slice) -> Array:
    """Return what a unit weight on each basis adds to each triplet's margin."""
    # far² - near², as a product, takes one pass less over the large matrix.
    gains = sums[rows] @ basis
    gains *= differences[rows] @ basis
    return gains


def _shared_gains(along: Array, index: Array) -> Array:
    """Return the same, given each point's place `along` each basis."""
    a, near, far = (along.take(place, axis=0) for place in index.T)
    near -= a
    far -= a
    return np.subtract(np.square(far, out=far), np.square(near, out=near), out=far)


def _places(triplets: Tuples, basis: Array) -> tuple[Array, Array] | None:
    """Return each point's place along each basis and the triplets, if that pays."""
    graph = PairGraph.if_cheaper(triplets) if len(basis) > basis.shape[1] else None
    if graph is None or 4 * len(graph.X) * len(basis) > CACHE_BYTES:
        return None
    along = Rows(graph.X).map(lambda X: X @ basis.T).stack((len(basis),), np.float32)
    return along, np.vstack([graph.heads[:1], graph.tails]).T


class _Batches:
    """Random batches of triplets, and the objective on a fixed sample of them."""

    def __init__(
        self,
        triplets: Tuples,
        basis: Array,
        units: Array,
        beta: float,
        size: int,
        rng: Generator,
    ) -> None:
        self.triplets, self.basis, self.size, self.rng = triplets, basis, size, rng
        sample = triplets.sample(rng, _CHECK_SIZE).with_total(1)
        self._checked = sample.map_differences(_keep).persist()
        #: The mean squared difference in one coordinate.
        self.unit = self._checked.map(_squares_sum, units).reduce() / (
            2 * basis.shape[1]
        )
        self.beta = beta * min(1, self.unit / _SMALL_UNIT)
        self._shared = _places(triplets, basis / np.sqrt(self.unit or 1))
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

    def gains(self, unit: float, n: int) -> Iterator[Array]:
        """Yield the gains of `n` batches, in `unit`."""
        if self._shared is None:
            yield from self._mapped_gains(unit, n)
            return
        along, index = self._shared
        for drawn in self._draw(n * self.size).reshape(n, -1):
            gains = _shared_gains(along, index[drawn])
            gains *= np.float32(self.unit / unit)
            yield gains

    def _mapped_gains(self, unit: float, n: int) -> Iterator[Array]:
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


@dataclass(frozen=True)
class SCMLProblem:
    """The arguments that `SCML` and its twin share, as they document them."""

    beta: float
    basis: str | ArrayLike
    n_basis: int | None
    gamma: float
    output_iter: int
    batch_size: int


@dataclass(frozen=True)
class Mixture:
    """Bases, as rows of unit length, and their weights."""

    basis: Array
    weights: Array

    @classmethod
    def empty(cls, basis: Array) -> Mixture:
        """Give every basis a weight of 0."""
        return cls(basis, np.zeros(len(basis)))

    def attributes(self) -> tuple[Array, Array, Array]:
        """Return the components, the bases and the weights."""
        return _components(self.basis, self.weights), self.basis, self.weights


def _problem(model: SCML | SCML_Supervised) -> SCMLProblem:
    return SCMLProblem(
        model.beta,
        model.basis,
        model.n_basis,
        model.gamma,
        model.output_iter,
        model.batch_size,
    )


def _warm_start(model: SCML | SCML_Supervised) -> Mixture | None:
    """Return the mixture for `fit` to go on from, unless the bases have changed."""
    stream = model._stream_
    same = not stream.changed(basis=model.basis, n_basis=model.n_basis)
    if model.warm_start and model._has_model() and stream.resumable and same:
        return Mixture(model.basis_, model.weights_)
    return None


def _prepare(
    problem: SCMLProblem,
    triplets: Tuples,
    rng: Generator,
    start: Mixture | None,
    state: DualAveraging | None = None,
) -> tuple[_Batches, DualAveraging]:
    """Return the batches, and a state that the solver may change."""
    d, named = triplets.n_features, isinstance(problem.basis, str)
    units = tuple_units(triplets) if named else np.ones(d)
    if start is None and named:
        n_basis = check_n_basis(problem.n_basis or 0, d) or _TRIPLET_BASES * d
        start = Mixture.empty(triplet_bases(triplets, units, n_basis, rng))
    elif start is None:
        start = Mixture.empty(unit_rows(check_basis(problem.basis, d)))
    batches = _Batches(
        triplets, start.basis, units, problem.beta, problem.batch_size, rng
    )
    if state is not None:
        return batches, replace(state)
    if not batches.unit:
        raise ValueError("The points of every triplet are all identical.")
    # Steps are relative to the weights that put a typical pair at distance 1.
    step = _STEP / problem.gamma / np.sqrt(start.basis.size)
    return batches, DualAveraging.at(start.weights, batches.unit / step)


def _mixture(batches: _Batches, weights: Array) -> Mixture:
    """Return the mixture; if too few steps left it empty, the steepest way out."""
    if weights.any():
        return Mixture(batches.basis, weights)
    gains = _mean_gains(batches.triplets, batches.basis)
    if gains.max() <= 0:
        raise ValueError(
            "Along no basis is the third point of a triplet farther than the second, "
            "on average. Check their order, or try other bases."
        )
    if gains.max() <= batches.beta:
        raise ValueError(
            f"Every basis got zero weight: none gains more than {gains.max():.3g}, "
            "which is less than beta costs. Lower beta."
        )
    weights = np.maximum(gains - batches.beta, 0)
    return Mixture(batches.basis, weights / (weights @ gains))


def fit_scml(
    problem: SCMLProblem, triplets: Tuples, solver: Solver, start: Mixture | None = None
) -> Result[Mixture]:
    """Weigh the bases of `start`, or else those that the problem asks for."""
    batches, state = _prepare(problem, triplets, solver.rng(), start)
    result = solver.run(
        dual_averaging,
        state,
        partial(batches.gains, state.unit),
        batches.objective,
        batches.beta * problem.batch_size,
        every=problem.output_iter,
        tol=solver.tol,
    )
    return result.with_solution(_mixture(batches, result.solution))


def update_scml(
    problem: SCMLProblem,
    batch: Tuples,
    solver: Solver,
    start: Mixture | None,
    state: DualAveraging | None,
) -> tuple[Result[Mixture], DualAveraging]:
    """Return the same after about one pass over a batch, and the solver's state."""
    batches, state = _prepare(problem, batch, solver.rng(), start, state)
    n_steps = -(-len(batch) // problem.batch_size)
    with progress_bar(solver.name, solver.verbose) as report:
        gains = batches.gains(state.unit, n_steps)
        weights = state.advance(gains, batches.beta * problem.batch_size)
        report(loss := batches.objective(weights))
    mixture = _mixture(batches, weights)
    return Result(mixture, [loss], converged=False, steps=n_steps), state


def _from_neighborhoods(
    problem: SCMLProblem,
    data: Labelled,
    ks: tuple[int, int],
    seed: Seed,
    start: Mixture | None,
) -> tuple[Tuples, Mixture | None]:
    """Return triplets of neighbours, and the start, which 'lda' makes if need be."""
    rng = params.check_rng(seed)
    rows, labels = Classes(data.target).sample(_MAX_POINTS, rng)
    X = data.points.select(rows).read()
    units, classes = point_units(Labelled(Rows(X), labels)), Classes(labels)
    scaled = X if np.all(units == 1) else X * units  # no copy, as a rule
    if start is None and isinstance(problem.basis, str) and problem.basis == "lda":
        d = X.shape[1]
        n_basis = check_n_basis(problem.n_basis or 0, d) or _LDA_BASES * d
        basis = local_discriminant_bases(scaled, labels, n_basis, rng)
        start = Mixture.empty(basis * units)
    triplets = Tuples.unweighted(Rows(X, neighbor_triplets(Rows(scaled), classes, *ks)))
    gains = _mean_gains(triplets, None if start is None else start.basis)
    if np.mean(gains > 0) < _LEAST_USEFUL:
        # Among many small classes, the nearest strangers are nearer in every direction.
        index = random_triplets(classes, len(triplets), rng)
        triplets = Tuples.unweighted(Rows(X, index))
    return triplets, start


class SCML(_TripletsClassifierMixin, _IterativeMixin, MahalanobisMixin):
    """Sparse Compositional Metric Learning, from triplets.

    The metric is a sparse, non-negative mix of many rank-one metrics.
    See :ref:`scml`.

    Parameters
    ----------
    beta : float, default=1e-5
        The weight of the L1 penalty, in the unit of a squared distance. It is scaled
        down with the data, where differences are below 0.1 a coordinate.
    basis : 'triplet_diffs' or array-like, default='triplet_diffs'
        The directions to mix: those that best order random groups of the triplets,
        or the rows of an (n_basis, n_features) array.
    n_basis : int, default=None
        How many to generate. None means ``80 * n_features``.
    gamma : float, default=5e-3
        The larger, the shorter the solver's steps.
    max_iter : int, default=10000
        The most stochastic steps.
    output_iter : int, default=500
        The objective is checked every so many steps, and the best iterate is kept.
    batch_size : int, default=10
        The triplets in each step.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Turns indicators into points: an array-like indexed by position, or a callable
        from a 1D array of indicators to a 2D array. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds whatever is drawn at random. An int makes the fit reproducible.
    tol : float, default=0.0
        Stop once 1,000 steps, and two checks, lower the objective by less than this.
        That of an empty model is 1.
    warm_start : bool, default=False
        Start `fit` from the model of the previous one.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    basis_ : ndarray of shape (n_basis, n_features)
        The bases, of unit length.
    weights_ : ndarray of shape (n_basis,)
        Their weights, many of them zero.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver stopped by its own rule rather than at `max_iter`.
    loss_curve_ : ndarray
        The objective as the solver went on; a stochastic solver estimates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from metric_learn import SCML
    >>> triplets = [[[0, 0], [0, 3], [2, 0]], [[5, 4], [5, 1], [3, 4]]]
    >>> SCML(random_state=0).fit(triplets).score(triplets)
    1.0
    """

    basis_: Array
    weights_: Array
    _rules = _RULES
    _stream_: Stream[DualAveraging | None] = Stream(None)
    __metadata_request__fit = {"triplets": UNUSED}
    __metadata_request__partial_fit = {"triplets": UNUSED}

    def __init__(
        self,
        beta: float = 1e-5,
        basis: Literal["triplet_diffs"] | ArrayLike = "triplet_diffs",
        n_basis: int | None = None,
        gamma: float = 5e-3,
        max_iter: int = 10000,
        output_iter: int = 500,
        batch_size: int = 10,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        *,
        tol: float = 0.0,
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
        self.tol = tol
        self.warm_start = warm_start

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
            Accepted for the sake of pipelines; it must be None or all +1.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        start = _warm_start(self)
        rows = self._read(triplets, _TRIPLETS, warm=self.warm_start)
        data = self._compare(rows, y, sample_weight)
        result = fit_scml(
            _problem(self), data, Solver.of(self, self.tol, self.random_state), start
        )
        self.components_, self.basis_, self.weights_ = result.solution.attributes()
        self._stream_ = Stream(
            None, fixed=snapshot(basis=self.basis, n_basis=self.n_basis)
        )
        return self._record(result)

    @atomic
    def partial_fit(
        self,
        triplets: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        classes: object = None,
    ) -> Self:
        """Update the metric with a batch of triplets.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            In each (a, b, c), a is closer to b than to c. With a preprocessor,
            (n_triplets, 3) indicators.
        y : array-like, optional
            Accepted for the sake of pipelines; it must be None or all +1.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.
        classes : ignored
            Accepted for the sake of scikit-learn's tools.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        stream = self._stream_.resume(
            self.random_state, basis=self.basis, n_basis=self.n_basis, gamma=self.gamma
        )
        start = Mixture(self.basis_, self.weights_) if self._has_model() else None
        batch = self._compare(self._read_batch(triplets, _TRIPLETS), y, sample_weight)
        result, state = update_scml(
            _problem(self),
            batch,
            Solver.of(self, seed=stream.seed),
            start,
            stream.state,
        )
        self.components_, self.basis_, self.weights_ = result.solution.attributes()
        self._stream_ = stream.then(state)
        return self._record_batch(result)


class SCML_Supervised(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """SCML on triplets of each point's nearest neighbours.

    Above 20,000 points, the triplets come from a random sample of that size. Where
    hardly any basis orders the neighbours rightly, random triplets take their place.

    Parameters
    ----------
    k_genuine : int, default=3
        The neighbours of the same class that each point forms triplets with.
    k_impostor : int, default=10
        The neighbours of other classes.
    beta : float, default=1e-5
        The weight of the L1 penalty, in the unit of a squared distance. It is scaled
        down with the data, where differences are below 0.1 a coordinate.
    basis : {'lda', 'triplet_diffs'} or array-like, default='lda'
        The directions to mix: Fisher's directions in the neighbourhoods of k-means
        centres, those that best order random groups of the triplets, or the rows of
        an (n_basis, n_features) array.
    n_basis : int, default=None
        How many to generate. None means ``20 * n_features`` for 'lda', and
        ``80 * n_features`` for 'triplet_diffs'.
    gamma : float, default=5e-3
        The larger, the shorter the solver's steps.
    max_iter : int, default=10000
        The most stochastic steps.
    output_iter : int, default=500
        The objective is checked every so many steps, and the best iterate is kept.
    batch_size : int, default=10
        The triplets in each step.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Turns indicators into points: an array-like indexed by position, or a callable
        from a 1D array of indicators to a 2D array. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds whatever is drawn at random. An int makes the fit reproducible.
    tol : float, default=0.01
        Stop once 1,000 steps, and two checks, lower the objective by less than this.
        That of an empty model is 1.
    warm_start : bool, default=False
        Start `fit` from the model of the previous one.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled. With 'auto', negative integers
        do, with a warning, unless the labels are exactly -1 and +1. With None, every
        value is a class.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    basis_ : ndarray of shape (n_basis, n_features)
        The bases, of unit length.
    weights_ : ndarray of shape (n_basis,)
        Their weights, many of them zero.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver stopped by its own rule rather than at `max_iter`.
    loss_curve_ : ndarray
        The objective as the solver went on; a stochastic solver estimates it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.
    """

    basis_: Array
    weights_: Array
    _rules = _RULES | {
        "k_genuine": params.COUNT,
        "k_impostor": params.COUNT,
        "basis": params.one_of("lda", "triplet_diffs") | params.ARRAY,
    }
    _stream_: Stream[DualAveraging | None] = Stream(None)

    def __init__(
        self,
        k_genuine: int = 3,
        k_impostor: int = 10,
        beta: float = 1e-5,
        basis: Literal["lda", "triplet_diffs"] | ArrayLike = "lda",
        n_basis: int | None = None,
        gamma: float = 5e-3,
        max_iter: int = 10000,
        output_iter: int = 500,
        batch_size: int = 10,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        *,
        tol: float = 0.01,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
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
        self.tol = tol
        self.warm_start = warm_start
        self.unlabeled = unlabeled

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
        start = _warm_start(self)
        points = self._read(X, _POINTS, _SAMPLING, warm=self.warm_start)
        data = labelled(points, y, unlabeled=self.unlabeled)
        problem, ks = _problem(self), (self.k_genuine, self.k_impostor)
        triplets, start = _from_neighborhoods(
            problem, data, ks, self.random_state, start
        )
        result = fit_scml(
            problem, triplets, Solver.of(self, self.tol, self.random_state), start
        )
        self.components_, self.basis_, self.weights_ = result.solution.attributes()
        self._stream_ = Stream(
            None, fixed=snapshot(basis=self.basis, n_basis=self.n_basis)
        )
        return self._record(result)

    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Update the metric with tuples drawn from one batch of labelled points.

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
        stream = self._stream_.resume(
            self.random_state, basis=self.basis, n_basis=self.n_basis, gamma=self.gamma
        )
        start = Mixture(self.basis_, self.weights_) if self._has_model() else None
        points = self._read_batch(X, _POINTS, _SAMPLING)
        data = labelled(points, y, unlabeled=self.unlabeled)
        problem, ks = _problem(self), (self.k_genuine, self.k_impostor)
        batch, start = _from_neighborhoods(problem, data, ks, stream.seed, start)
        result, state = update_scml(
            problem, batch, Solver.of(self, seed=stream.seed), start, stream.state
        )
        self.components_, self.basis_, self.weights_ = result.solution.attributes()
        self._stream_ = stream.then(state)
        return self._record_batch(result)
