"""Validate the matrices that users give as a metric or as a prior."""

from contextlib import suppress

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._data.moments import Moments
from .._data.sampling import sample_distinct_points
from .._data.tuples import Tuples
from .._data.units import in_units, invertible, tuple_units
from .._numerics.arrays import Array
from .._numerics.linalg import definite_inverse_root, psd_root, triangular
from .._typing import Init, Prior
from ..exceptions import NonPSDError
from .params import NON_NEGATIVE, NONE, check_n_components
from .values import check_array

#: Distinct points whose covariance makes a prior, unless the features need more.
_COVARIANCE_SAMPLE = 20_000
#: The error of an eigenvalue, for each feature, as a share of the largest.
_ROUNDING = 10 * np.finfo(float).eps


def _is_singular(metric: Array, spread: Array) -> bool:
    """Judge on a unit diagonal, so that the units of the columns do not matter."""
    values = np.linalg.eigvalsh(metric / np.outer(spread, spread))
    return values[0] <= _ROUNDING * len(metric) * values[-1]


def _metric_root(metric: Array, name: str, tol: float | None, definite: bool) -> Array:
    spread = np.sqrt(np.abs(np.diag(metric)))
    slack = 1e-6 * np.outer(spread, spread) + 1e-14 * np.abs(metric).max()
    if (np.abs(metric - metric.T) > slack).any():
        raise ValueError(f"{name} must be symmetric; use (M + M.T) / 2.")
    # Cholesky passes a singular matrix about half the time, thanks to rounding.
    if np.diag(metric).min() > 0 and not (definite and _is_singular(metric, spread)):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(metric).T
    values = np.linalg.eigvalsh(metric)
    if tol is None:
        tol = _ROUNDING * len(metric) * np.abs(values).max()
    if definite or values[0] < -tol:
        found = "singular" if values[0] >= -tol else "not"
        raise NonPSDError(
            f"{name} must be positive {'' if definite else 'semi-'}definite, but is "
            f"{found}: its smallest eigenvalue is {values[0]:.3g}. Add a multiple of "
            "the identity."
        )
    if np.count_nonzero(metric) == np.count_nonzero(np.diag(metric)):
        return np.sqrt(np.maximum(metric, 0))
    return psd_root(metric)


def components_from_metric(metric: ArrayLike, tol: float | None = None) -> Array:
    """Factor a Mahalanobis matrix M as ``L.T @ L``.

    Parameters
    ----------
    metric : array-like of shape (n_features, n_features)
        A symmetric, positive semi-definite matrix.
    tol : float, optional
        Eigenvalues down to ``-tol`` count as zero. By default, rounding error.

    Returns
    -------
    ndarray of shape (n_features, n_features)
        The matrix L.

    Raises
    ------
    NonPSDError
        If an eigenvalue is below ``-tol``.
    """
    (NON_NEGATIVE | NONE).check("tol", tol)
    matrix = check_array(metric, "metric", (None, None))
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"metric must be square, got shape {matrix.shape}.")
    return _metric_root(matrix, "metric", tol, definite=False)


def prior_root(
    prior: Prior,
    tuples: Tuples,
    rng: Generator,
    name: str = "prior",
    definite: bool = True,
) -> Array:
    """Return a square L with ``L.T @ L`` the metric that `prior` stands for.

    A matrix is taken as it is; a name is understood in the units of the columns.
    """
    d = tuples.n_features
    if prior is not None and not isinstance(prior, str):
        return _metric_root(check_array(prior, name, (d, d)), name, None, definite)
    units = tuple_units(tuples)
    if prior == "covariance":
        points = sample_distinct_points(tuples.rows, max(_COVARIANCE_SAMPLE, 2 * d))
        scatter = in_units(Moments.of(points).scatter, units)
        root = definite_inverse_root(scatter / max(len(points) - 1, 1))
    elif prior == "random":
        # Twice as many rows as columns keep the matrix well conditioned.
        root = triangular(rng.standard_normal((2 * d, d))) / np.sqrt(2 * d)
    else:
        root = np.eye(d)
    return root * invertible(units)


def check_init(
    init: Init, n_components: int | None, n_features: int
) -> tuple[str | Array, int]:
    """Return a starting map or its name, and the dimension of the embedding."""
    n_rows = check_n_components(n_components, n_features)
    if isinstance(init, str):
        return init, n_rows
    start = check_array(init, "init", (n_components, n_features))
    if len(start) > n_features:
        raise ValueError(
            f"init has shape {start.shape}, but may have at most n_features rows."
        )
    return start, len(start)
