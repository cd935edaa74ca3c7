"""Where NCA, MLKR and LMNN start."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .._data.labelled import Labelled
from .._data.moments import centre, centre_groups
from .._data.rows import Rows
from .._data.units import invertible, point_units
from .._numerics.arrays import Array, squared_norms
from .._numerics.linalg import (
    eigh,
    fix_signs,
    inverse_spread,
    psd_root,
    with_rows,
    within_whitening,
)
from .._search.brute import nearest_rows

#: Points whose neighbourhoods judge a start, and the neighbours of each.
_PROBES, _NEIGHBORS = 400, 10
#: The squared distance that a named start puts between the first and last of them.
#: A softer start generalises better and converges sooner than a sharper one.
_SHARPNESS = 0.6
#: The variance of the Euclidean part of a soft LDA start, relative to the rest.
_EUCLIDEAN_SHARE = 0.3
#: A start is judged more sharply than it begins, like the k-NN that it will serve.
_JUDGING_SHARPNESS = 3
#: Columns whose spreads are within this factor count as standardised already.
_EVEN_SPREAD = 1.1
#: The points that LDA needs for each feature, for its directions to be worth a try.
_LDA_POINTS = 10
#: And in all, so that a third can be spared as probes.
_LDA_LEAST = 500
#: A soft LDA start has spent the easy gains already, so it must lead by this factor.
_LDA_HANDICAP = 1.2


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


def _probes(n: int) -> Array:
    count = min(n if n <= _LDA_LEAST else n // 3, _PROBES)
    return np.linspace(0, n - 1, count).astype(int)


def _probe(Z: Array, target: Array) -> tuple[float, float]:
    """Return a scale at which a softmax spans a few neighbours, and its error."""
    probes = _probes(len(Z))
    k = min(_NEIGHBORS, len(Z) - 1)
    norms = squared_norms(Z)
    neighbors, gaps = nearest_rows(Z[probes], Z, k, own=probes)
    gaps -= gaps.min(axis=1, keepdims=True)
    # Duplicate points leave no gap between neighbours, other than rounding.
    widths = gaps.max(axis=1)
    widths = widths[widths > 1e-12 * norms[probes]]
    width = np.median(widths) if len(widths) else norms.mean()
    if not width > 0:  # this start maps all the points to one
        return 1.0, np.inf
    weights = np.exp(-_JUDGING_SHARPNESS * gaps / width)
    weights /= weights.sum(axis=1, keepdims=True)
    if target.dtype.kind != "f":
        error = np.sum(weights * (target[neighbors] != target[probes, None]))
    else:
        error = np.sum((np.sum(weights * target[neighbors], 1) - target[probes]) ** 2)
    return width**-0.5, error


def _principal_axes(U: Array, span: bool) -> tuple[Array, Array]:
    """Return variances and axes; with `span`, only those that wide data occupies."""
    if span and len(U) < U.shape[1]:
        _, singular, axes = np.linalg.svd(U, full_matrices=False)
        keep = singular > 1e-6 * singular[0]
        return singular[keep] ** 2 / len(U), fix_signs(axes[keep].T)
    variances, axes = eigh(U.T @ U / len(U))
    return np.maximum(variances, 0), axes


def _discriminants(X: Array, labels: Array) -> tuple[Array, Array]:
    """Return Fisher's directions as rows, and the share of variance between classes."""
    (_, X), (_, _, within) = centre(X), centre_groups(X, labels)
    n, d = X.shape
    # Rotated data hides its constant directions in rounding, so a ridge is a must.
    ridge = np.eye(d) * np.vdot(X, X) / n
    ratios, directions = within_whitening(within.T @ within + ridge, X.T @ X + ridge)
    return directions.T, np.maximum(1 - 1 / ratios, 0)


def _soft_discriminants(X: Array, labels: Array) -> Array:
    """Weigh each of Fisher's directions by how much of its variance classes explain."""
    # The probes are left out, so that they judge this start as new points would.
    others = np.delete(np.arange(len(X)), _probes(len(X)))
    directions, explained = _discriminants(X[others], labels[others])
    L = np.sqrt(explained)[:, None] * directions
    # Some Euclidean distance stays, for the structure that class means do not show.
    plain = _EUCLIDEAN_SHARE * np.sum((X @ L.T) ** 2) / np.vdot(X, X)
    return psd_root(L.T @ L + plain * np.eye(len(L.T)))


def _named_start(
    init: str,
    X: Array,
    column_scale: Array,
    target: Array,
    k: int,
    span: bool,
    rng: Generator,
) -> tuple[Array, Array, Array, float]:
    """Return the axes, variances and matrix of a start, and its error."""
    U = X * column_scale
    variances, axes = _principal_axes(U, span)
    U = U @ axes
    if init == "identity":
        start = axes[:k]
    elif init == "pca":
        start = np.eye(k, len(variances))
    elif init == "lda":
        start = with_rows(_discriminants(U, target)[0], k)
    elif init == "soft lda":
        start = with_rows(_soft_discriminants(U, target), k)
    else:
        start = rng.standard_normal((k, len(variances)))
        start = np.linalg.qr(start.T)[0].T if k <= len(variances) else start
    Z = U if k == X.shape[1] and init in ("identity", "pca") else U @ start.T
    scale, error = _probe(Z, target)
    error *= _LDA_HANDICAP if init == "soft lda" else 1
    return column_scale[:, None] * axes, variances, scale * start, error


def _standard_scale(X: Array) -> Array:
    """Return factors that give the columns one spread, and 1 if constant."""
    inverse = inverse_spread(np.einsum("ij,ij->j", X, X))
    return np.maximum(inverse / inverse[inverse > 0].min(), 1)


def _auto_starts(X: Array, classes: bool, k: int) -> list[tuple[str, Array]]:
    """Return the starts that are worth comparing, each with its column scales."""
    (n, d), standard = X.shape, _standard_scale(X)
    names = ["identity"] if k == d else ["pca", "lda"] if classes else ["pca"]
    starts = [(name, standard if name == "lda" else np.ones(d)) for name in names]
    if standard.max() > _EVEN_SPREAD:
        starts.append((names[0], standard))
    if classes and n > max(_LDA_LEAST, _LDA_POINTS * d):
        starts.append(("soft lda", standard))
    return starts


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
    starts = [(init, _standard_scale(X) if init == "lda" else ones)]
    if init == "auto":
        starts = _auto_starts(X, target.dtype.kind != "f", n_components)
    args = target, n_components, span, rng
    candidates = (_named_start(name, X, scale, *args) for name, scale in starts)
    axes, variances, matrix, _ = min(candidates, key=lambda candidate: candidate[-1])
    axes = invertible(units)[:, None] * axes
    return Start(mean, axes, variances, np.sqrt(_SHARPNESS) * matrix)
