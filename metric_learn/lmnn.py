"""Large Margin Nearest Neighbour (Weinberger and Saul, 2009).

Minimise ``μ Σ d²(i, j) + (1 - μ) Σ [1 + d²(i, j) - d²(i, l)]₊`` over each point i, its
target neighbours j (the nearest of its class) and all points l of other classes.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._data.blocks import penalised
from ._data.labelled import Labelled
from ._data.rows import Rows
from ._data.units import point_units
from ._fitting.solver import Solver
from ._fitting.stream import Progress, Stream
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._neighborhood.coordinates import Coordinates
from ._neighborhood.fit import (
    StreamState,
    fit_stochastic,
    is_stochastic,
    update_neighborhood,
)
from ._neighborhood.hinge import LMNNLoss, local_loss
from ._neighborhood.margins import target_neighbors
from ._neighborhood.old_streams import old_lmnn_loss
from ._neighborhood.problem import LOSS_FLOOR, NeighborhoodProblem, Shrinkage
from ._neighborhood.setup import load_sorted, starting_point
from ._numerics.arrays import Array, Objective, as_float
from ._solvers import Result
from ._solvers.working_set import working_set_lbfgs
from ._typing import Deprecated, Init, Preprocessor, Seed, Self, SolverName
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import classified
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: With few points each kink matters, and progress comes in spurts. So it is judged
#: over iterations that together see this many points, within bounds.
_WINDOW_POINTS, _LEAST_WINDOW, _MOST_WINDOW = 3000, 5, 20
#: The weight of ``alpha='auto'``; a point has many hinges, so it exceeds NCA's.
_AUTO_ALPHA = 10.0
#: On local batches, the loss of a point beyond which it counts as an outlier.
_CUSHION = 50.0
_DEFAULT_TOL = 1e-3
_ACCEPTS = Accepts(dask=True, wide=True)


@dataclass(frozen=True)
class LMNNProblem:
    """The number of targets, the weight μ of the pull, and what NCA needs too."""

    n_neighbors: int
    mu: float
    init: Init
    n_components: int | None
    shrinkage: Shrinkage

    def loss(
        self, guide: Array | None, coordinates: Coordinates, X: Array, labels: Array
    ) -> LMNNLoss:
        """Return the loss, with the targets chosen under the map `guide`, if any."""
        Z = X * point_units(Labelled(Rows(X), labels)) if guide is None else X @ guide.T
        targets = target_neighbors(Z, labels, self.n_neighbors)
        return LMNNLoss(coordinates.project(X), labels, targets, self.mu)

    def batch_loss(self, W: Array, labels: Array) -> Objective:
        """Return the loss, with the targets chosen under the very map that it is given.

        A batch lacks a point's true neighbours anyway, and its Euclidean ones are so
        far off that pulling them in would flatten the metric.
        """
        k = min(self.n_neighbors, len(W))

        def loss(L: Array) -> tuple[float, Array]:
            Z = W @ L.T.astype(W.dtype)
            value, slopes = local_loss(Z, Z, labels, k, self.mu, _CUSHION)
            return value, as_float(slopes.T @ W)

        return loss

    def on_batches(self) -> NeighborhoodProblem:
        """Return the problem in the form that the shared solvers take."""
        return NeighborhoodProblem(
            self.batch_loss, self.init, self.n_components, self.shrinkage, _DEFAULT_TOL
        )


def _fit_pass(
    problem: LMNNProblem,
    data: Labelled,
    solver: Solver,
    earlier: Array | None,
    guide: Array | None,
) -> Result[Array]:
    coordinates, X, labels = load_sorted(problem.on_batches(), data, solver)
    loss = problem.loss(guide, coordinates, X, labels)
    penalty = problem.shrinkage.penalty(coordinates, len(X))
    result = solver.run(
        working_set_lbfgs,
        penalised(loss, penalty),
        lambda A: penalised(loss.near(A), penalty),
        starting_point(coordinates, earlier),
        tol=solver.tol,
        floor=LOSS_FLOOR * len(X),
        window=min(max(_LEAST_WINDOW, _WINDOW_POINTS // len(X)), _MOST_WINDOW),
    )
    return result.with_solution(coordinates.components(result.solution))


def fit_lmnn(
    problem: LMNNProblem,
    data: Labelled,
    solver: Solver,
    earlier: Array | None,
    n_passes: int,
) -> Result[Array]:
    """Return the components. Each later pass chooses its targets under the last's."""
    shared = problem.on_batches()
    if is_stochastic(shared, data, solver):
        # Every step chooses the targets again, so passes are simply more effort.
        longer = replace(solver, tol=solver.tol / n_passes**4)
        return fit_stochastic(shared, data, longer, earlier)
    passes = [_fit_pass(problem, data, solver, earlier, guide=None)]
    for _ in range(n_passes - 1):
        last = passes[-1].solution
        passes.append(_fit_pass(problem, data, solver, last, guide=last))
    history = [loss for result in passes for loss in result.history]
    return Result(passes[-1].solution, history, all(p.converged for p in passes))


class LMNN(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """Large Margin Nearest Neighbour, from class labels.

    It pulls each point's nearest neighbours of its class closer, and pushes the other
    classes out by a margin. See :ref:`lmnn`.

    Parameters
    ----------
    init : {'auto', 'pca', 'lda', 'identity', 'random'} or array-like, default='auto'
        The starting map. 'auto' combines the Euclidean distance with the directions
        that separate the classes: see :ref:`starts`. An array has the shape
        (n_components, n_features). The start is rescaled to suit the data, except for
        an array with 'lbfgs'.
    n_neighbors : int, default=3
        The number of same-class neighbours that each point is pulled toward. A small
        class gives fewer.
    min_iter : int, default=50
        Has no effect. It is kept for compatibility with metric-learn 0.7.0.
    max_iter : int, default=1000
        The maximum number of iterations in each pass.
    learn_rate : float, default=1e-7
        Has no effect. It is kept for compatibility with metric-learn 0.7.0.
    regularization : float, default=0.5
        The weight of pulling neighbours closer, relative to pushing other classes away,
        between 0 and 1.
    convergence_tol : float, default=1e-3
        Lower it to train for longer. With 'sgd', dividing it by 16 doubles the number
        of steps. With 'lbfgs', it is the relative accuracy of the objective.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the batches and a random start. With None, `fit` draws its batches from a
        fixed seed, so pass different ints to get different models.
    k : int, default='deprecated'
        A deprecated name for `n_neighbors`.
    n_passes : int, default=1
        Each pass after the first chooses the targets again, under the learned metric.
        'sgd' already does that in every batch, so there it multiplies the number of
        steps.
    alpha : float or 'auto', default='auto'
        The strength of the regularisation toward the initial metric. 0 gives the
        published objective. 'auto' gets weaker as the data grows. A number also changes
        the default `solver`.
    solver : {'auto', 'lbfgs', 'sgd'}, default='auto'
        'lbfgs' compares all pairs of points at each iteration, and 'sgd' only those in
        a few batches of near points. 'auto' is 'lbfgs' if `alpha` is a number and
        there are at most 30,000 points, and otherwise 'sgd'. See :ref:`large_data`.
    batch_size : int, default=1024
        The number of points or tuples in each step of 'sgd' and `partial_fit`.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled; such rows are left out. With
        'auto' or None, every value is a class, but 'auto' warns of a -1 that looks like
        a marker.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    labels_ : ndarray of shape (n_classes,)
        The classes, numbered from 0.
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
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import LMNN
    >>> LMNN(n_components=2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    _rules = {
        "min_iter": params.integer(0),
        "learn_rate": params.POSITIVE,
        "convergence_tol": params.NON_NEGATIVE,
        "k": params.COUNT | params.DEPRECATED,
        "n_passes": params.COUNT,
    }
    _stream_: Stream[StreamState] = Stream(0)

    def __init__(
        self,
        init: Init = "auto",
        n_neighbors: int = 3,
        min_iter: int = 50,
        max_iter: int = 1000,
        learn_rate: float = 1e-7,
        regularization: float = 0.5,
        convergence_tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        n_components: int | None = None,
        random_state: Seed = None,
        k: int | Deprecated = "deprecated",
        *,
        n_passes: int = 1,
        alpha: float | Literal["auto"] = "auto",
        solver: SolverName = "auto",
        batch_size: int = 1024,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.init = init
        self.n_neighbors = n_neighbors
        self.min_iter = min_iter
        self.max_iter = max_iter
        self.learn_rate = learn_rate
        self.regularization = regularization
        self.convergence_tol = convergence_tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.n_components = n_components
        self.random_state = random_state
        self.k = k
        self.n_passes = n_passes
        self.alpha = alpha
        self.solver = solver
        self.batch_size = batch_size
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    def _settings(self, seed: Seed) -> tuple[LMNNProblem, Solver]:
        k = params.respell(self.k, self.n_neighbors)
        shrinkage = Shrinkage(self.alpha, _AUTO_ALPHA, free_scale=True)
        problem = LMNNProblem(
            k, self.regularization, self.init, self.n_components, shrinkage
        )
        return problem, Solver.batched(self, self.convergence_tol, seed, pooled=True)

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric.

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
        problem, solver = self._settings(self.random_state)
        points = self._read(X, _ACCEPTS, solver.batching, warm=self.warm_start)
        data = classified(points, y, self.unlabeled)
        earlier = self._earlier(self.warm_start)
        result = fit_lmnn(problem, data, solver, earlier, self.n_passes)
        self.components_ = result.solution
        self.labels_ = np.arange(data.target.max() + 1)
        self._stream_ = Stream(len(data))
        return self._record(result)

    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Update the metric with one batch, in which the neighbours are sought.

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
            self.random_state, init=self.init, n_components=self.n_components
        )
        problem, solver = self._settings(stream.seed)
        points = self._read_batch(X, _ACCEPTS, solver.batching)
        batch = classified(points, y, self.unlabeled)
        shared = problem.on_batches()
        if isinstance(stream.state, Progress):
            shared = replace(
                shared, loss=partial(old_lmnn_loss, problem.n_neighbors, problem.mu)
            )
        result, state = update_neighborhood(
            shared, batch, solver, self._earlier(), stream.state
        )
        self.components_ = result.solution
        self.labels_ = np.arange(batch.target.max() + 1)
        self._stream_ = stream.then(state)
        return self._record_batch(result)
