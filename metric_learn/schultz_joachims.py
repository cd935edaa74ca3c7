"""Feature weights from relative comparisons (Schultz and Joachims, 2003).

``M = A diag(w) Aᵀ``, with w >= 0. Minimise
``½ |M|²_F + C Σ [1 + d²(a, b) - d²(a, c)]₊``.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ._families.iterative import IterativeLearner
from ._families.supervised import TripletsFromLabels
from ._numerics.arrays import Array, Matrix, squared_norms
from ._numerics.blocks import Blocks
from ._numerics.linalg import square_root_of
from ._numerics.tuples import Tuples
from ._solvers import TAIL, Report, Result, bounded_lbfgs
from ._util import params
from ._util.docs import documented
from ._util.inputs import is_sparse
from ._util.messages import warn
from ._util.values import MAX_DENSE_FEATURES, check_basis, check_width
from .base_metric import MahalanobisMixin, _TripletsClassifierMixin


@dataclass(frozen=True)
class Margins:
    """What a unit weight on each direction adds to the margin of each triplet."""

    gains: Matrix
    weights: Array

    @classmethod
    def of(
        cls, basis: Array | None, near: Matrix, far: Matrix, weights: Array
    ) -> "Margins":
        """Measure a block of differences along the rows of `basis`, or the axes."""
        if basis is not None:
            near, far = near @ basis.T, far @ basis.T
        return cls(far * far - near * near, weights)

    def energy(self) -> tuple[Array, Array]:
        """Return each direction's sum of squared gains, and of triplets it helps."""
        return self.weights @ (self.gains * self.gains), self.weights @ (self.gains > 0)

    def along(self, directions: Array) -> "Margins":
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
    gram: Array | None,
    C: float,
    scale: Array,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result:
    """Sharpen the hinge's corner until it no longer matters.

    It works on ``w / scale`` and on the objective over C, which have no unit.
    """

    def evaluate(width: float, x: Array) -> tuple[float, Array, float]:
        w = scale * x
        rounded, gradient, exact = blocks.map(Margins.hinge, w, width).reduce()
        pull = (w if gram is None else gram @ w) / C
        return w @ pull / 2 + rounded, scale * (pull + gradient), exact - rounded

    x, width = start / scale, 0.3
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
        width /= 8
    return Result(scale * x, history, converged=False)


class _BaseSchultzJoachims(IterativeLearner, MahalanobisMixin):
    _rules = {"C": params.AUTO | params.POSITIVE, "basis": params.ARRAY | params.NONE}
    _accepts_sparse = True
    _needs_square_matrix = False

    def _fit_tuples(self, triplets: Tuples) -> None:
        d, basis = triplets.n_features, None
        if self.basis is not None:
            check_width(d, f"{type(self).__name__} with a basis")
            basis = check_basis(self.basis, d)
        blocks = triplets.map_differences(partial(Margins.of, basis))
        energy, helped = blocks.map(Margins.energy).reduce()
        # A direction that widens no margin gets no weight, as most sparse ones do.
        useful = np.flatnonzero(helped)
        if not len(useful):
            raise ValueError(
                "In no direction is the third point of a triplet farther than the "
                "second. Check their order."
            )
        stiffness, gram = np.ones(len(energy)), None
        if basis is not None:
            stiffness, gram = (
                squared_norms(basis) ** 2,
                (basis[useful] @ basis[useful].T) ** 2,
            )
        C = self.C
        if C == "auto":
            C = triplets.weights.sum() / np.sum(energy / stiffness)
        scale = (stiffness / C + energy)[useful] ** -0.5  # for unit curvature
        w = np.zeros(len(energy))
        start = self.weights_ if len(getattr(self, "weights_", ())) == len(w) else w
        blocks = blocks.map(Margins.along, useful).persist()
        w[useful] = self._solve(
            _minimise, blocks, gram, C, scale, start[useful], tol=self.tol
        )
        if not w.any():
            warn("No direction helps to order the triplets, so all get equal weight.")
            w[:] = scale.min()
        self.weights_: Array = w
        self.C_ = float(C)
        if basis is not None:
            self.components_ = square_root_of(np.sqrt(w)[:, None] * basis)
        elif is_sparse(triplets.rows) or d > MAX_DENSE_FEATURES:
            self.components_ = sparse.dia_array((np.sqrt(w), 0), (d, d)).tocsr()
        else:
            self.components_ = np.diag(np.sqrt(w))


_documented = documented(
    problem="""
C : float or 'auto', default='auto'
    The weight of the violated triplets. 'auto' is one over their mean squared
    gradient, which makes the result independent of the data's scale.
basis : array-like of shape (n_basis, n_features), default=None
    The directions to weigh, as rows. None weighs the features.
$max_iter
$tol""",
    fitted="""
components_ : ndarray or sparse array of shape (n_features, n_features)
    The learned map. It is sparse if the input was, or over 10,000 features wide.
weights_ : ndarray of shape (n_basis,)
    The weight of each direction.
C_ : float
    The value of `C` that was used.
$iterations_
$features_""",
)


@_documented
class SchultzJoachims(_TripletsClassifierMixin, _BaseSchultzJoachims):
    """A weight for each feature, from triplets. It takes sparse, very wide input.

    See :ref:`schultz_joachims`.

    Parameters
    ----------
    $problem
    $verbose
    $preprocessor
    $warm_start

    Attributes
    ----------
    $fitted

    Examples
    --------
    >>> from metric_learn import SchultzJoachims
    >>> triplets = [[[0, 0], [0, 3], [2, 0]], [[5, 4], [5, 1], [3, 4]]]
    >>> SchultzJoachims().fit(triplets).feature_importances_
    array([1., 0.])
    """

    def __init__(
        self,
        *,
        C: float | str = "auto",
        basis: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        preprocessor: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.basis = basis
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.warm_start = warm_start


@_documented
class SchultzJoachims_Supervised(TripletsFromLabels, _BaseSchultzJoachims):
    """SchultzJoachims on random triplets that are drawn from class labels.

    Parameters
    ----------
    $problem
    $n_triplets
    $common
    $warm_start
    $unlabeled

    Attributes
    ----------
    $fitted
    """

    def __init__(
        self,
        *,
        C: float | str = "auto",
        basis: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_triplets: int | None = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        unlabeled: Any = "auto",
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
