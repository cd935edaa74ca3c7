"""Where NCA, MLKR and LMNN start, and the coordinates in which they are solved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .arrays import Array, slices, squared_norms
from .linalg import (
    eigh,
    fix_signs,
    inverse_spread,
    log_det_gram,
    psd_root,
    triangular,
    with_rows,
    within_whitening,
)
from .moments import centre, centre_groups

#: Points whose neighbourhoods judge a start, and the neighbours of each.
_PROBES, _NEIGHBORS = 400, 10
#: The squared distance that a named start puts between the first and last of them.
#: A softer start generalises better and converges sooner than a sharper one.
_SHARPNESS = 0.6
#: The variance of the Euclidean part of a soft LDA start, relative to the rest.
_EUCLIDEAN_SHARE = 0.3


@dataclass(frozen=True)
class Frame:
    """The solver's matrix A acts on ``(x - mean) @ basis``, and L is ``mix A basisᵀ``.

    ``A @ relative`` is A as seen from the start: the start itself gives ``[I 0]``.
    """

    mean: Array
    basis: Array
    mix: Array
    start: Array
    relative: Array

    def project(self, X: Array) -> Array:
        """Express points in these coordinates."""
        return (X - self.mean) @ self.basis

    def components(self, A: Array) -> Array:
        """Return the map L that A stands for."""
        return self.mix @ (A @ self.basis.T)

    def parameters(self, components: Array) -> Array:
        """Return the A that comes closest to the distances of `components`."""
        A = np.linalg.lstsq(self.basis, components.T, rcond=None)[0].T
        A = triangular(A)[: len(self.start)]
        # Of all the rotations of A, take the one nearest to the start.
        left, _, right = np.linalg.svd(self.start @ A.T)
        return left @ right @ A

    def shrinkage(
        self, weight: float, free_scale: bool, A: Array
    ) -> tuple[float, Array]:
        """Return a weighted divergence from the start, and its gradient.

        For a square map it is ``tr M - logdet M - d``, with M relative to the start,
        or with `free_scale` its minimum over scales, ``d log(tr M / d) - logdet M``.
        For a map with fewer rows, the determinant is taken on the start's row space.
        """
        if not weight:
            return 0.0, np.zeros_like(A)
        k, B = len(A), A @ self.relative
        log_det, log_det_gradient = log_det_gram(B[:, :k])
        trace = np.vdot(B, B)
        value = k * np.log(trace / k) if free_scale else trace - k
        gradient = 2 * B * (k / trace if free_scale else 1)
        gradient[:, :k] -= log_det_gradient
        return weight * (value - log_det), weight * gradient @ self.relative.T


def _probes(n: int) -> Array:
    return np.linspace(0, n - 1, min(n, _PROBES)).astype(int)


def _probe(Z: Array, target: Array, classes: bool) -> tuple[float, float]:
    """Return a scale at which a softmax spans a few neighbours, and its error."""
    probes = _probes(len(Z))
    k = min(_NEIGHBORS, len(Z) - 1)
    norms = squared_norms(Z)
    found, distances = [], []
    for part in slices(len(probes), 64):
        rows = probes[part]
        tile = (-2 * Z[rows]) @ Z.T
        tile += norms
        tile[np.arange(len(rows)), rows] = np.inf
        found.append(np.argpartition(tile, k - 1)[:, :k].copy())
        distances.append(np.take_along_axis(tile, found[-1], axis=1))
    neighbors, gaps = np.vstack(found), np.vstack(distances)
    gaps -= gaps.min(axis=1, keepdims=True)
    # Duplicate points leave no gap between neighbours, other than rounding.
    widths = gaps.max(axis=1)
    widths = widths[widths > 1e-12 * norms[probes]]
    width = np.median(widths) if len(widths) else norms.mean()
    if not width > 0:  # this start maps all the points to one
        return 1.0, np.inf
    # Judged more sharply than it starts, like the k-NN that it will serve.
    weights = np.exp(-3 * gaps / width)
    weights /= weights.sum(axis=1, keepdims=True)
    if classes:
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
    directions, shares = _discriminants(X[others], labels[others])
    L = np.sqrt(shares)[:, None] * directions
    # Some Euclidean distance stays, for the structure that class means do not show.
    plain = _EUCLIDEAN_SHARE * np.sum((X @ L.T) ** 2) / np.vdot(X, X)
    return psd_root(L.T @ L + plain * np.eye(len(L.T)))


@dataclass(frozen=True)
class _Candidate:
    """A start, given on the principal axes of the data with rescaled columns."""

    axes: Array
    variances: Array
    start: Array
    error: float = 0.0


def _named_start(
    init: str,
    X: Array,
    column_scale: Array,
    target: Array,
    classes: bool,
    k: int,
    span: bool,
    rng: Generator,
) -> _Candidate:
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
    scale, error = _probe(Z, target, classes)
    return _Candidate(column_scale[:, None] * axes, variances, scale * start, error)


def _standard_scale(X: Array) -> Array:
    """Return factors that give the columns one spread, and 1 if constant."""
    inverse = inverse_spread(np.einsum("ij,ij->j", X, X))
    return np.maximum(inverse / inverse[inverse > 0].min(), 1)


def _auto_starts(X: Array, classes: bool, k: int) -> list[tuple[str, Array]]:
    """Return the starts that are worth comparing, each with its column scales."""
    (n, d), standard = X.shape, _standard_scale(X)
    names = ["identity"] if k == d else ["pca", "lda"] if classes else ["pca"]
    starts = [(name, standard if name == "lda" else np.ones(d)) for name in names]
    if standard.max() > 1.1:
        starts.append((names[0], standard))
    if classes and n >= max(3 * _PROBES, 10 * d):
        starts.append(("soft lda", standard))
    return starts


def make_frame(
    X: Array,
    target: Array,
    init: str | Array,
    n_components: int,
    rng: Generator,
    *,
    classes: bool,
    damping: float,
    span: bool,
) -> Frame:
    """Choose the start and the coordinates from points that are sorted by class.

    The coordinates are whitened, except that `damping` times the mean variance is added
    to each variance. With `span`, wide data is solved in its own span.
    """
    mean, X = centre(X)
    ones = np.ones(X.shape[1])
    if isinstance(init, str):
        starts = [(init, _standard_scale(X) if init == "lda" else ones)]
        if init == "auto":
            starts = _auto_starts(X, classes, n_components)
        args = target, classes, n_components, span, rng
        candidates = (_named_start(name, X, scale, *args) for name, scale in starts)
        best = min(candidates, key=lambda candidate: candidate.error)
        axes, variances = best.axes, best.variances
        start = np.sqrt(_SHARPNESS) * best.start
    else:
        # Columns are scaled as the start scales them, if it uses them all.
        lengths = np.linalg.norm(init, axis=0)
        scale = lengths if lengths.all() else ones
        variances, axes = _principal_axes(X * scale, span)
        axes, start = scale[:, None] * axes, (init / scale) @ axes

    mix, singular, rows = np.linalg.svd(
        start, full_matrices=len(start) < len(variances)
    )
    rank = np.count_nonzero(singular > 1e-12 * singular[0])
    if not rank or not np.any(start * variances):
        raise ValueError("init maps all the points to one. Choose another start.")
    # The start is the yardstick on its own row space, and its mean scale elsewhere.
    lengths = np.full(len(rows), np.sqrt(np.mean(singular[:rank] ** 2)))
    lengths[:rank] = singular[:rank]
    spread = np.sqrt(variances + damping * variances.mean())
    return Frame(
        mean,
        basis=axes / spread,
        mix=mix[:, :rank],
        start=singular[:rank, None] * rows[:rank] * spread,
        relative=rows.T / lengths / spread[:, None],
    )
