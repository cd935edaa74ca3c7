"""The graphical lasso, by ADMM.

scikit-learn's `graphical_lasso` gives up more often under an ill-conditioned prior
(``python -m bench.glasso`` counts how often).
"""

import numpy as np

from .._numerics.arrays import Array
from .._numerics.linalg import spectrum
from .result import Report, Result, ignore

#: The step size changes by at most this factor at a time, or it would oscillate.
_MOST_CHANGE = 5
#: It adapts at each of the first iterations, then rarely, so that ADMM can converge.
_ADAPTING, _ADAPT_EVERY = 20, 10


class UnboundedError(ArithmeticError):
    """The objective has no minimum."""


def _log_det(matrix: Array) -> float:
    try:
        return 2 * np.log(np.diag(np.linalg.cholesky(matrix))).sum()
    except np.linalg.LinAlgError:
        return -np.inf


def _start(A: Array, limits: Array) -> Array:
    """Invert A, shrunk toward its diagonal as far as the penalty allows."""
    shrunk = (
        A - np.clip(share * A, -limits, limits) for share in (1, 0.1, 0.01, 1e-4, 0)
    )
    best = max(shrunk, key=_log_det)
    return np.linalg.inv(best) if _log_det(best) > -np.inf else np.eye(len(A))


def graphical_lasso(
    A: Array,
    penalty: float,
    start: Array | None = None,
    *,
    max_iter: int,
    tol: float,
    report: Report = ignore,
) -> Result[Array]:
    """Minimise ``tr(AM) - logdet M + penalty * |M|₁`` (off the diagonal) over M.

    It stops once the duality gap is at most `tol` times the dimension.
    """
    if np.diag(A).min() <= 0:
        raise UnboundedError
    # With a unit diagonal, one step size suits every entry.
    spread = np.sqrt(np.diag(A))
    scale, offset = np.outer(spread, spread), 2 * np.log(spread).sum()
    A, limits = A / scale, penalty / scale * (1 - np.eye(len(A)))
    sparse = _start(A, limits) if start is None else start * scale
    dual = np.clip(np.linalg.inv(sparse) - A, -limits, limits)
    rho = len(A) / np.vdot(sparse, sparse)
    best, lowest, history = np.eye(len(A)), float(len(A)), []
    for _ in range(max_iter):
        values, vectors = spectrum(rho * sparse - dual - A)
        root = np.sqrt(values**2 + 4 * rho)
        values = np.where(
            values > 0, (values + root) / (2 * rho), 2 / (root + abs(values))
        )
        dense = (vectors * values) @ vectors.T
        previous, shifted = sparse, rho * dense + dual
        dual = np.clip(shifted, -limits, limits)
        sparse = (shifted - dual) / rho

        # Before the sparse iterate is positive definite, the dense one must do.
        log_det = _log_det(sparse)
        M, log_det = (
            (sparse, log_det) if log_det > -np.inf else (dense, np.log(values).sum())
        )
        linear = np.vdot(A, M) + np.vdot(limits, np.abs(M))
        if linear <= 0:
            raise UnboundedError
        if linear - log_det < lowest:
            best, lowest = M, linear - log_det
        history.append(lowest + offset)
        report(history[-1])
        if lowest - _log_det(A + dual) - len(A) <= tol * len(A):
            return Result(best / scale, history, converged=True)

        # Balance the primal and dual residuals, each relative to its own variable.
        primal = np.linalg.norm(dense - sparse) / np.linalg.norm(dense)
        change = rho * np.linalg.norm(sparse - previous) / (np.linalg.norm(dual) or 1)
        if primal and (len(history) < _ADAPTING or len(history) % _ADAPT_EVERY == 0):
            factor = np.sqrt(primal / (change or 1))
            rho *= np.clip(factor, 1 / _MOST_CHANGE, _MOST_CHANGE)
    if _log_det(A + dual) == _log_det(A) == -np.inf:
        raise UnboundedError
    return Result(best / scale, history, converged=False)
