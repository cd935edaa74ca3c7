"""Online Algorithm for Scalable Image Similarity (Chechik et al., 2010).

The similarity is ``pᵀWq``, from W = I. For each triplet in turn,
``loss = [1 - pᵀW(p⁺ - p⁻)]₊``, ``V = p (p⁺ - p⁻)ᵀ`` and
``W += min(C, loss / |V|²_F) V``.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _TripletsClassifierMixin
from ._data.tuples import Tuples
from ._fitting.from_labels import draw_triplets
from ._fitting.solver import Solver
from ._fitting.stream import Stream
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array, Matrix, as_dense, row_dots, slices, squared_norms
from ._solvers import Report, Result, progress_bar
from ._typing import Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import labelled, warn_of_wide_columns
from ._util.training import Accepts, read_training
from .base_metric import BilinearMixin

#: Triplets that update W at once. Their Gram matrix costs the square of this.
_BLOCK = 128

_TRIPLETS, _POINTS = Accepts(3, sparse=True), Accepts(sparse=True)
_RULES = {"C": params.POSITIVE, "shuffle": params.FLAG}


def _update_block(W: Array, P: Matrix, D: Matrix, limits: Array) -> Array:
    """Apply the updates of a few triplets to W, in place, and return their losses.

    An update changes later margins through the Gram matrix of the V's. The sequence
    is therefore run on that, and W is touched once, with the same result.
    """
    losses = 1 - row_dots(P @ W, D)
    gram = as_dense(P @ P.T) * as_dense(D @ D.T)
    steps = np.zeros(len(limits))
    for i, (size, limit) in enumerate(zip(gram.diagonal(), limits, strict=True)):
        if losses[i] > 0 and size > 0:
            steps[i] = min(limit, losses[i] / size)
            losses[i + 1 :] -= steps[i] * gram[i, i + 1 :]
    if sparse.issparse(P):
        change = ((P.T * steps) @ D).tocoo()
        W[change.row, change.col] += change.data
    else:
        used = steps > 0
        W += (P[used].T * steps[used]) @ D[used]
    return np.maximum(losses, 0)


def oasis_pass(W: Array, triplets: Tuples, C: float) -> float:
    """Update W in place with each triplet in turn. Return their mean loss."""
    loss = 0.0
    for part in slices(len(triplets), _BLOCK):
        block = triplets.select(part)
        p, closer, farther = block.rows.read()
        # Repeating a triplet at once is the same as raising its limit.
        loss += block.weights @ _update_block(W, p, closer - farther, C * block.weights)
    return loss / triplets.weights.sum()


def _count_usable(places: tuple) -> int:
    p, closer, farther = places
    return int(np.count_nonzero(squared_norms(p) * squared_norms(closer - farther)))


def _passes(
    W: Array,
    triplets: Tuples,
    C: float,
    rng: Generator | None,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[Array]:
    history: list[float] = []
    for _ in range(max_iter):
        ordered = (
            triplets if rng is None else triplets.select(rng.permutation(len(triplets)))
        )
        history.append(oasis_pass(W, ordered, C))
        report(history[-1])
        if len(history) > 1 and history[-2] - history[-1] <= tol * history[0]:
            return Result(W, history, converged=True)
    return Result(W, history, converged=False)


def _start(triplets: Tuples, earlier: Array | None) -> Array:
    return np.eye(triplets.n_features) if earlier is None else earlier.copy()


def fit_oasis(
    triplets: Tuples, C: float, shuffle: bool, solver: Solver, earlier: Array | None
) -> Result[Array]:
    """Return W, from the `earlier` one if there is any."""
    if not triplets.rows.map(_count_usable).reduce():
        raise ValueError("In every triplet, a is zero or b and c are identical.")
    warn_of_wide_columns(triplets, solver.name)
    rng = solver.rng() if shuffle else None
    return solver.run(
        _passes, _start(triplets, earlier), triplets, C, rng, tol=solver.tol
    )


def update_oasis(
    batch: Tuples, C: float, solver: Solver, earlier: Array | None
) -> Result[Array]:
    """Return W after one pass over a batch, in order."""
    if earlier is None:
        warn_of_wide_columns(batch, solver.name)
    W = _start(batch, earlier)
    with progress_bar(solver.name, solver.verbose) as report:
        report(loss := oasis_pass(W, batch, C))
    return Result(W, [loss], converged=False)


class OASIS(_TripletsClassifierMixin, _IterativeMixin, BilinearMixin):
    """A bilinear similarity, learned online from triplets, dense or sparse.

    The margin of 1 suits rows of about unit length. See :ref:`oasis`.

    Parameters
    ----------
    C : float, default=0.1
        The largest step that one triplet may cause.
    max_iter : int, default=100
        The maximum number of passes over the triplets in `fit`. `partial_fit` makes
        one, in order.
    tol : float, default=0.05
        Stop once a pass lowers the mean loss by less than this fraction of the first
        pass's loss.
    shuffle : bool, default=True
        Take the triplets in a new random order in each pass of `fit`.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.

    Attributes
    ----------
    bilinear_matrix_ : ndarray of shape (n_features, n_features)
        The matrix W.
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
    >>> from metric_learn import OASIS
    >>> OASIS().partial_fit([[[1, 0], [0, 1], [1, 0]]]).get_bilinear_matrix()
    array([[0.9, 0.1],
           [0. , 1. ]])
    """

    _rules = _RULES
    __metadata_request__fit = {"triplets": UNUSED}
    __metadata_request__partial_fit = {"triplets": UNUSED}

    def __init__(
        self,
        *,
        C: float = 0.1,
        max_iter: int = 100,
        tol: float = 0.05,
        shuffle: bool = True,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.warm_start = warm_start

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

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
        earlier = (
            self.bilinear_matrix_ if self.warm_start and self._has_model() else None
        )
        rows = read_training(self, triplets, _TRIPLETS, resume=self.warm_start)
        data = self._compare(rows, y, sample_weight)
        solver = Solver.of(self, self.tol, self.random_state)
        result = fit_oasis(data, self.C, self.shuffle, solver, earlier)
        self.bilinear_matrix_ = result.solution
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
            Present for compatibility with pipelines. It must be None or all +1.
        sample_weight : array-like of shape (n_tuples,), optional
            A weight of 0 removes a tuple, and a weight of 2 repeats it.
        classes : ignored
            Ignored. Present for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        earlier = self.bilinear_matrix_ if self._has_model() else None
        rows = read_training(self, triplets, _TRIPLETS, resume=True)
        batch = self._compare(rows, y, sample_weight)
        result = update_oasis(batch, self.C, Solver.of(self), earlier)
        self.bilinear_matrix_ = result.solution
        return self._record_batch(result)


class OASIS_Supervised(_SupervisedMixin, _IterativeMixin, BilinearMixin):
    """OASIS on random triplets that are drawn from class labels.

    Parameters
    ----------
    C : float, default=0.1
        The largest step that one triplet may cause.
    max_iter : int, default=100
        The maximum number of passes over the triplets in `fit`. `partial_fit` makes
        one, in order.
    tol : float, default=0.05
        Stop once a pass lowers the mean loss by less than this fraction of the first
        pass's loss.
    shuffle : bool, default=True
        Take the triplets in a new random order in each pass of `fit`.
    n_triplets : int, default=None
        How many random triplets to draw. None means 20 for each point, from 2,000 up
        to 200,000.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled. With 'auto', negative integers
        do, with a warning, unless the labels are exactly -1 and +1. With None, every
        value is a class.

    Attributes
    ----------
    bilinear_matrix_ : ndarray of shape (n_features, n_features)
        The matrix W.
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
    _stream_: Stream[None] = Stream(None)

    def __init__(
        self,
        *,
        C: float = 0.1,
        max_iter: int = 100,
        tol: float = 0.05,
        shuffle: bool = True,
        n_triplets: int | None = None,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.C = C
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.n_triplets = n_triplets
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.warm_start = warm_start
        self.unlabeled = unlabeled

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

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
        earlier = (
            self.bilinear_matrix_ if self.warm_start and self._has_model() else None
        )
        points = read_training(self, X, _POINTS, resume=self.warm_start)
        data = labelled(points, y, unlabeled=self.unlabeled)
        triplets = draw_triplets(data, self.n_triplets, self.random_state)
        solver = Solver.of(self, self.tol, self.random_state)
        result = fit_oasis(triplets, self.C, self.shuffle, solver, earlier)
        self.bilinear_matrix_, self._stream_ = result.solution, Stream(None)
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
        stream = self._stream_.resume(self.random_state)
        earlier = self.bilinear_matrix_ if self._has_model() else None
        points = read_training(self, X, _POINTS, resume=True)
        data = labelled(points, y, unlabeled=self.unlabeled)
        batch = draw_triplets(data, self.n_triplets, stream.seed)
        result = update_oasis(batch, self.C, Solver.of(self), earlier)
        self.bilinear_matrix_, self._stream_ = result.solution, stream.then(None)
        return self._record_batch(result)
