"""Online Algorithm for Scalable Image Similarity (Chechik et al., 2010).

The similarity is ``pᵀWq``, from W = I. For each triplet in turn,
``loss = [1 - pᵀW(p⁺ - p⁻)]₊``, ``V = p (p⁺ - p⁻)ᵀ`` and
``W += min(C, loss / |V|²_F) V``.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from ._families.iterative import IterativeLearner
from ._families.supervised import TripletsFromLabels
from ._numerics.arrays import Array, Matrix, as_dense, row_dots, slices, squared_norms
from ._numerics.tuples import Tuples
from ._solvers import Report, Result, progress_bar
from ._util import params
from ._util.docs import documented
from .base_metric import BilinearMixin, _TripletsClassifierMixin

_BLOCK = 128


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
) -> Result:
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


class _BaseOASIS(IterativeLearner, BilinearMixin):
    _rules = {"C": params.POSITIVE, "shuffle": params.FLAG}
    _accepts_sparse = True

    def _start(self) -> Array:
        earlier = getattr(self, "bilinear_matrix_", None)
        return np.eye(self.n_features_in_) if earlier is None else earlier.copy()

    def _fit_tuples(self, triplets: Tuples) -> None:
        if not triplets.rows.map(_count_usable).reduce():
            raise ValueError("In every triplet, a is zero or b and c are identical.")
        rng = params.check_rng(self.random_state) if self.shuffle else None
        args = self._start(), triplets, self.C, rng
        self.bilinear_matrix_ = self._solve(_passes, *args, tol=self.tol)

    def _partial_fit_tuples(self, triplets: Tuples) -> None:
        self.bilinear_matrix_ = self._start()
        with progress_bar(type(self).__name__, self.verbose) as report:
            loss = oasis_pass(self.bilinear_matrix_, triplets, self.C)
            report(loss)
        self._record_update(1, loss)


_documented = documented(
    steps="""
C : float, default=0.1
    The largest step that one triplet may cause.
max_iter : int, default=100
    The most passes over the triplets in `fit`. `partial_fit` makes one, in order.
tol : float, default=0.05
    Stop once a pass lowers the mean loss by less than this share of the first's.
shuffle : bool, default=True
    Take the triplets in a new random order in each pass of `fit`.""",
    fitted="""
bilinear_matrix_ : ndarray of shape (n_features, n_features)
    The matrix W.
$iterations_
$features_""",
)


@_documented
class OASIS(_TripletsClassifierMixin, _BaseOASIS):
    """A bilinear similarity, learned online from triplets, dense or sparse.

    The margin of 1 suits rows of about unit length. See :ref:`oasis`.

    Parameters
    ----------
    $steps
    $common
    $warm_start

    Attributes
    ----------
    $fitted

    Examples
    --------
    >>> from metric_learn import OASIS
    >>> OASIS().partial_fit([[[1, 0], [0, 1], [1, 0]]]).get_bilinear_matrix()
    array([[0.9, 0.1],
           [0. , 1. ]])
    """

    def __init__(
        self,
        *,
        C: float = 0.1,
        max_iter: int = 100,
        tol: float = 0.05,
        shuffle: bool = True,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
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


@_documented
class OASIS_Supervised(TripletsFromLabels, _BaseOASIS):
    """OASIS on random triplets that are drawn from class labels.

    Parameters
    ----------
    $steps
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
        C: float = 0.1,
        max_iter: int = 100,
        tol: float = 0.05,
        shuffle: bool = True,
        n_triplets: int | None = None,
        verbose: bool = False,
        preprocessor: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        unlabeled: Any = "auto",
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
