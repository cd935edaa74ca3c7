"""Where NCA, MLKR and LMNN start."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from .._data.labelled import Labelled
from .._data.moments import centre, centre_groups
from .._data.rows import Rows
from .._data.units import invertible, point_units
from .._numerics.arrays import Array, squared_norms
from .._numerics.linalg import (
    eigh,
    fix_signs,
    inverse_spread,
    with_rows,
    within_whitening,
)
from .._search.brute import nearest_rows

#: Points whose neighbourhoods judge a start, and the neighbours of each.
_PROBES, _NEIGHBORS = 400, 10
#: The squared distance that a named start puts between the first and last of them.
#: A softer start generalises better and converges sooner than a sharper one.
_SHARPNESS = 0.6
#: A start is judged more sharply than it begins, like the k-NN that it will serve.
_JUDGING_SHARPNESS = 5
#: Errors that differ by less, in the sum of their squares, are tied.
_TIE = 1e-6
#: The variance for each feature that the plain distance adds to the classes' own.
_EUCLIDEAN_SHARE = 0.3
#: Columns whose spreads are within this factor count as standardised already.
_EVEN_SPREAD = 1.1


@dataclass(frozen=True)
class Start:
    """The map ``matrix @ axes.T``, of points that have their `mean` removed.

    The `axes` are the principal ones of the data with rescaled columns, and the data
    has the given `variances` along them.
    """

    mean: Array
    axes: Array
    variances: Array
    matrix: Array


def _neighborhoods(Z: Array) -> tuple[float, Array, Array, Array]:
    """Return the factor that makes a softmax span a few neighbours of these points.

    Also return the points that were probed, their neighbours, and by how much the
    squared distance of each exceeds the nearest one's after scaling.
    """
    probes = np.linspace(0, len(Z) - 1, min(len(Z), _PROBES)).astype(int)
    k, norms = min(_NEIGHBORS, len(Z) - 1), squared_norms(Z)
    neighbors, gaps = nearest_rows(Z[probes], Z, k, own=probes)
    gaps -= gaps.min(axis=1, keepdims=True)
    # Duplicate points leave no gap between neighbours, other than rounding.
    widths = gaps.max(axis=1)
    widths = widths[widths > 1e-12 * norms[probes]]
    width = np.median(widths) if len(widths) else norms.mean()
    factor = _SHARPNESS / width if width > 0 else 1.0
    return factor**0.5, probes, neighbors, factor * gaps


def softened(L: Array, X: Array) -> Array:
    """Return the map `L`, scaled as the named starts are."""
    return _neighborhoods(centre(X)[1] @ L.T)[0] * L


def leading_rows(L: Array, X: Array, k: int) -> Array:
    """Return the map to the first `k` principal axes of the points under `L`."""
    Z = centre(X)[1] @ L.T
    return eigh(Z.T @ Z)[1][:, :k].T @ L


def _judged(Z: Array, target: Array) -> tuple[float, Array]:
    """Return the factor for these points, and the leave-one-out error of each probe."""
    factor, probes, neighbors, gaps = _neighborhoods(Z)
    weights = np.exp(-_JUDGING_SHARPNESS * gaps)
    weights /= weights.sum(axis=1, keepdims=True)
    if target.dtype.kind != "f":
        return factor, np.sum(weights * (target[neighbors] != target[probes, None]), 1)
    return factor, (np.sum(weights * target[neighbors], 1) - target[probes]) ** 2


def _standard_scale(X: Array) -> Array:
    """Return factors that give the columns one spread, and 1 if constant."""
    inverse = inverse_spread(np.einsum("ij,ij->j", X, X))
    return np.maximum(inverse / inverse[inverse > 0].min(), 1)


def _blended_scale(X: Array, target: Array) -> Array:
    """Return factors between the columns as given and standardised.

    Each of the two counts by the chance that its neighbours predict better. Picking
    the winner would make the model jump when they are close.
    """
    standard = _standard_scale(X)
    if standard.max() <= _EVEN_SPREAD:
        return np.ones(len(standard))
    (a, errors_a), (b, errors_b) = _judged(X, target), _judged(X * standard, target)
    lead = errors_a - errors_b
    z = lead.sum() / np.sqrt(lead @ lead + _TIE)
    return np.sqrt(ndtr(-z) + ndtr(z) * (b / a * standard) ** 2)


def _principal_axes(U: Array, span: bool) -> tuple[Array, Array]:
    """Return variances and axes; with `span`, only those that wide data occupies."""
    if span and len(U) < U.shape[1]:
        _, singular, axes = np.linalg.svd(U, full_matrices=False)
        keep = singular > 1e-6 * singular[0]
        return singular[keep] ** 2 / len(U), fix_signs(axes[keep].T)
    variances, axes = eigh(U.T @ U / len(U))
    return np.maximum(variances, 0), axes


def _class_scatters(U: Array, labels: Array, variances: Array) -> tuple[Array, Array]:
    """Return the covariance within the classes, and overall, on principal axes."""
    within = centre_groups(U, labels)[2]
    # Rotated data hides its constant directions in rounding, so a ridge is a must.
    ridge = np.eye(len(variances)) * variances.sum() / len(U)
    return within.T @ within / len(U) + ridge, np.diag(variances) + ridge


def _class_aware(U: Array, labels: Array, variances: Array, n_features: int) -> Array:
    """Return a root of the plain metric plus Fisher's directions.

    Each of those counts by the share of its variance that the classes explain, which
    is what the difference of the two inverse covariances amounts to.
    """
    within, overall = _class_scatters(U, labels, variances)
    plain = _EUCLIDEAN_SHARE * n_features / variances.sum()
    metric = np.linalg.inv(within) + np.diag(plain - 1 / np.diag(overall))
    return np.linalg.cholesky(metric).T


def _named_start(
    init: str,
    U: Array,
    target: Array,
    variances: Array,
    axes: Array,
    k: int,
    rng: Generator,
) -> Array:
    """Return the `k` rows of a map of `U`, the points on their principal `axes`."""
    n_features, rank = axes.shape
    if init == "auto" and target.dtype.kind != "f":
        L = _class_aware(U, target, variances, n_features)
        return leading_rows(L, U, k) if k < rank else with_rows(L, k)
    if init == "lda":
        return with_rows(
            within_whitening(*_class_scatters(U, target, variances))[1].T, k
        )
    if init == "random":
        L = rng.standard_normal((k, rank))
        return np.linalg.qr(L.T)[0].T if k <= rank else L
    if init == "identity" or (init == "auto" and k == n_features):
        return axes[:k]
    return np.eye(k, rank)


def choose_start(
    X: Array,
    target: Array,
    init: str | Array,
    n_components: int,
    rng: Generator,
    *,
    span: bool,
) -> Start:
    """Choose the start from points with a real target, or sorted by class number.

    A named start is understood in the units of the columns. With `span`, wide data
    gets axes for its own span only.
    """
    mean, X = centre(X)
    ones = np.ones(X.shape[1])
    if not isinstance(init, str):
        # Columns are scaled as the start scales them, if it uses them all.
        lengths = np.linalg.norm(init, axis=0)
        scale = lengths if lengths.all() else ones
        variances, axes = _principal_axes(X * scale, span)
        return Start(mean, scale[:, None] * axes, variances, (init / scale) @ axes)
    units = point_units(Labelled(Rows(X), target))
    X *= units
    if init == "auto":
        scale = _blended_scale(X, target)
    else:
        scale = _standard_scale(X) if init == "lda" else ones
    X *= scale
    variances, axes = _principal_axes(X, span)
    U = X @ axes
    matrix = _named_start(init, U, target, variances, axes, n_components, rng)
    axes = (invertible(units) * scale)[:, None] * axes
    return Start(mean, axes, variances, softened(matrix, U))
