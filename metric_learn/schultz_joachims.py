"""Feature weights from relative comparisons (Schultz and Joachims, 2003).

``M = A diag(w) Aᵀ``, with w >= 0. Minimise
``½ |M|²_F + C Σ [1 + d²(a, b) - d²(a, c)]₊``.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from ._classifiers import _TripletsClassifierMixin
from ._data.blocks import Blocks
from ._data.tuples import Tuples
from ._data.units import invertible, tuple_units
from ._fitting.from_labels import draw_triplets
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin, _SupervisedMixin
from ._numerics.arrays import Array, Matrix, squared_norms
from ._numerics.linalg import square_root_of
from ._solvers import TAIL, Report, Result, bounded_lbfgs
from ._typing import Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.inputs import is_sparse
from ._util.limits import MAX_DENSE_FEATURES, check_width
from ._util.messages import warn
from ._util.supervision import labelled
from ._util.training import Accepts
from ._util.values import check_basis
from .base_metric import MahalanobisMixin

#: The hinge's corner is first rounded over this share of the margin: wide enough for
#: L-BFGS to see a smooth function.
_FIRST_WIDTH = 0.3
#: Each stage narrows it by this factor, which leaves the last solution a good start.
_SHARPENING = 8

_TRIPLETS = Accepts(3, sparse=True, wide=True)
_POINTS = Accepts(sparse=True, wide=True)
_RULES = {"C": params.AUTO | params.POSITIVE, "basis": params.ARRAY | params.NONE}


@dataclass(frozen=True)
class Margins:
    """What a unit weight on each direction adds to the margin of each triplet."""

    gains: Matrix
    weights: Array

    @classmethod
    def of(
        cls, basis: Array | None, near: Matrix, far: Matrix, weights: Array
    ) -> Margins:
        """Measure a block of differences along the rows of `basis`, or the axes."""
        if basis is not None:
            near, far = near @ basis.T, far @ basis.T
        return cls(far * far - near * near, weights)

    def energy(self) -> tuple[Array, Array]:
        """Return each direction's sum of squared gains, and of triplets it helps."""
        return self.weights @ (self.gains * self.gains), self.weights @ (self.gains > 0)

    def along(self, directions: Array) -> Margins:
        """Keep some of the directions."""
        return Margins(self.gains[:, directions], self.weights)

    def hinge(self, w: Array, width: float) -> tuple[float, Array, float]:
        """Return the hinge rounded over `width`, its gradient, and the true hinge."""
        excess = np.maximum(1 - self.gains @ w, 0)
        slopes = np.minimum(excess / width, 1)
        rounded = self.weights @ (slopes * (excess - slopes * width / 2))
        return rounded, -((self.weights * slopes) @ self.gains), self.weights @ excess


def _minimise(
    blocks: Blocks,
    gram: Array,
    C: float,
    scale: Array,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[Array]:
    """Sharpen the hinge's corner until it no longer matters.

    The ridge is ``½ w gram w``, where a vector stands for a diagonal matrix. It works
    on ``w / scale`` and on the objective over C, which have no unit.
    """

    def evaluate(width: float, x: Array) -> tuple[float, Array, float]:
        w = scale * x
        rounded, gradient, exact = blocks.map(Margins.hinge, w, width).reduce()
        pull = (gram * w if gram.ndim == 1 else gram @ w) / C
        return w @ pull / 2 + rounded, scale * (pull + gradient), exact - rounded

    x, width = start / scale, _FIRST_WIDTH
    history: list[float] = []
    while len(history) < max_iter:
        result = bounded_lbfgs(
            lambda x, width=width: evaluate(width, x)[:2],  # type: ignore[misc]
            x,
            max_iter=max_iter - len(history),
            tol=TAIL * tol,
            report=lambda value: report(C * value),
        )
        x = result.solution
        # The rounded hinge is the lower one, so their gap bounds what it costs.
        value, _, gap = evaluate(width, x)
        history += [C * v for v in (*result.history[:-1], value + gap)]
        if result.converged and gap <= tol * value / 2:
            return Result(scale * x, history, converged=True)
        width /= _SHARPENING
    return Result(scale * x, history, converged=False)


def _components(w: Array, basis: Array | None, triplets: Tuples) -> Matrix:
    if basis is not None:
        return square_root_of(np.sqrt(w)[:, None] * basis)
    if is_sparse(triplets.rows) or len(w) > MAX_DENSE_FEATURES:
        return sparse.dia_array((np.sqrt(w), 0), (len(w), len(w))).tocsr()
    return np.diag(np.sqrt(w))


def fit_schultz_joachims(
    triplets: Tuples,
    C: float | Literal["auto"],
    directions: ArrayLike | None,
    solver: Solver,
    earlier: Array | None = None,
) -> Result[tuple[Matrix, Array, float]]:
    """Return the components, the weights w, and the value of `C` that was used."""
    basis = None
    if directions is not None:
        check_width(triplets.n_features, f"{solver.name} with a basis")
        basis = check_basis(directions, triplets.n_features)
    blocks = triplets.map_differences(partial(Margins.of, basis))
    energy, helped = blocks.map(Margins.energy).reduce()
    # A direction that widens no margin gets no weight, as most sparse ones do.
    by_column = basis is None and not is_sparse(triplets.rows)
    units = tuple_units(triplets) if by_column else np.ones(len(energy))
    useful = np.flatnonzero(helped * units)
    if not len(useful):
        raise ValueError(
            "In no direction is the third point of a triplet farther than the second. "
            "Check their order."
        )
    if basis is None:
        stiffness = invertible(units) ** -4
        gram = stiffness[useful]
    else:
        stiffness = squared_norms(basis) ** 2
        gram = (basis[useful] @ basis[useful].T) ** 2
    if C == "auto":
        C = float(triplets.total / np.sum(energy / stiffness))
    scale = (stiffness / C + energy)[useful] ** -0.5  # for unit curvature
    w = np.zeros(len(energy))
    start = earlier if earlier is not None and len(earlier) == len(w) else w
    blocks = blocks.map(Margins.along, useful).persist()
    result = solver.run(
        _minimise, blocks, gram, C, scale, start[useful], tol=solver.tol
    )
    w[useful] = result.solution
    if not w.any():
        if solver.max_iter:
            warn("No direction helps to order the triplets, so all get equal weight.")
        w = np.min(scale / units[useful] ** 2) * units**2
    return result.with_solution((_components(w, basis, triplets), w, float(C)))


class SchultzJoachims(_TripletsClassifierMixin, _IterativeMixin, MahalanobisMixin):
    """A weight for each feature, from triplets. It takes sparse, very wide input.

    See :ref:`schultz_joachims`.

    Parameters
    ----------
    C : float or 'auto', default='auto'
        The weight of the violated triplets. 'auto' is one over their mean squared
        gradient, which makes the result independent of the data's scale.
    basis : array-like of shape (n_basis, n_features), default=None
        The directions to weigh, as rows. None weighs the features.
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    warm_start : bool, default=False
        Continue from the previous fit instead of starting again.

    Attributes
    ----------
    components_ : ndarray or sparse array of shape (n_features, n_features)
        The learned map. It is sparse if the input was, or over 10,000 features wide.
    weights_ : ndarray of shape (n_basis,)
        The weight of each direction.
    C_ : float
        The value of `C` that was used.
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
    >>> from metric_learn import SchultzJoachims
    >>> triplets = [[[0, 0], [0, 3], [2, 0]], [[5, 4], [5, 1], [3, 4]]]
    >>> SchultzJoachims().fit(triplets).feature_importances_
    array([1., 0.])
    """

    weights_: Array
    _rules = _RULES
    __metadata_request__fit = {"triplets": UNUSED}

    def __init__(
        self,
        *,
        C: float | Literal["auto"] = "auto",
        basis: ArrayLike | None = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.basis = basis
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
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
        earlier = self.weights_ if self.warm_start and self._has_model() else None
        rows = self._read(triplets, _TRIPLETS, warm=self.warm_start)
        data = self._compare(rows, y, sample_weight)
        solver = Solver.of(self, self.tol)
        result = fit_schultz_joachims(data, self.C, self.basis, solver, earlier)
        self.components_, self.weights_, self.C_ = result.solution
        return self._record(result)


class SchultzJoachims_Supervised(_SupervisedMixin, _IterativeMixin, MahalanobisMixin):
    """SchultzJoachims on random triplets that are drawn from class labels.

    Parameters
    ----------
    C : float or 'auto', default='auto'
        The weight of the violated triplets. 'auto' is one over their mean squared
        gradient, which makes the result independent of the data's scale.
    basis : array-like of shape (n_basis, n_features), default=None
        The directions to weigh, as rows. None weighs the features.
    max_iter : int, default=1000
        The maximum number of iterations.
    tol : float, default=1e-3
        The relative accuracy to which the objective is minimised.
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
    components_ : ndarray or sparse array of shape (n_features, n_features)
        The learned map. It is sparse if the input was, or over 10,000 features wide.
    weights_ : ndarray of shape (n_basis,)
        The weight of each direction.
    C_ : float
        The value of `C` that was used.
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

    weights_: Array
    _rules = _RULES

    def __init__(
        self,
        *,
        C: float | Literal["auto"] = "auto",
        basis: ArrayLike | None = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_triplets: int | None = None,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
        warm_start: bool = False,
        unlabeled: Hashable = "auto",
    ) -> None:
        self.C = C
        self.basis = basis
        self.max_iter = max_iter
        self.tol = tol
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
        earlier = self.weights_ if self.warm_start and self._has_model() else None
        points = self._read(X, _POINTS, warm=self.warm_start)
        data = labelled(points, y, unlabeled=self.unlabeled)
        triplets = draw_triplets(data, self.n_triplets, self.random_state)
        solver = Solver.of(self, self.tol)
        result = fit_schultz_joachims(triplets, self.C, self.basis, solver, earlier)
        self.components_, self.weights_, self.C_ = result.solution
        return self._record(result)
