"""Factors of symmetric matrices, and the one rule for those that lack rank."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .arrays import Array

#: An eigenvalue of a correlation matrix below this share of the largest is zero.
RANK_TOLERANCE = 1e-11
#: A column whose spread is below this share of the largest holds only rounding.
_CONSTANT_TOLERANCE = 1e-14
#: How far a singular within-group scatter is shrunk toward a diagonal.
_SHRINKAGE = 0.1
#: From this width on, looking for a low rank first costs less than it can save.
_WIDE = 200
#: A variance this many times the median is taken to be in another unit.
_WIDER = 10


def fix_signs(vectors: Array) -> Array:
    """Flip each column so that its first large entry is positive."""
    size = np.abs(vectors)
    # "The largest" would be decided by rounding where two entries are alike.
    leading = np.argmax(size >= 0.9 * size.max(axis=0), axis=0)
    return np.where(vectors[leading, np.arange(len(leading))] < 0, -vectors, vectors)


def spectrum(matrix: Array) -> tuple[Array, Array]:
    """Return the eigenvalues of a symmetric matrix, smallest first, and its vectors."""
    try:
        return np.linalg.eigh(matrix)
    except np.linalg.LinAlgError:
        # Hundreds of tied eigenvalues can defeat divide and conquer, but not QR.
        return linalg.eigh(matrix, driver="ev")


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the eigenvalues, largest first, and eigenvectors of fixed sign."""
    values, vectors = spectrum(matrix)
    return values[::-1], fix_signs(vectors[:, ::-1])


def inverse_spread(variances: Array) -> Array:
    """Return ``1 / sqrt(variances)``, and 0 for the constant columns."""
    spread = np.sqrt(variances)
    if not spread.max() > 0:
        raise ValueError(
            "The training points are all identical, so there is no distance to "
            "learn. If they only differ by under 1e-150, rescale them."
        )
    varies = spread > _CONSTANT_TOLERANCE * spread.max()
    return np.divide(1, spread, out=np.zeros_like(spread), where=varies)


def _correlation_axes(scatter: Array) -> tuple[Array, Array, Array]:
    """Return column scales and the non-zero eigenpairs of the scaled matrix."""
    scale = inverse_spread(np.diag(scatter))
    correlation = scale[:, None] * scatter * scale
    root = _thin_root(correlation) if len(scatter) > _WIDE else None
    if root is None:
        values, vectors = eigh(correlation)
    else:
        vectors, singular, _ = np.linalg.svd(root, full_matrices=False)
        values, vectors = singular**2, fix_signs(vectors)
    keep = values > RANK_TOLERANCE * values[0]
    return scale, values[keep], vectors[:, keep]


def _thin_root(matrix: Array) -> Array | None:
    """Factor a matrix of low rank r in O(d r²); return None if the rank is high."""
    triangle, pivots, rank, _ = lapack.dpstrf(matrix, tol=RANK_TOLERANCE, lower=True)
    if 2 * rank > len(matrix):
        return None
    return np.tril(triangle[:, :rank])[np.argsort(pivots)]


def whitening(scatter: Array) -> Array:
    """Return W, of shape (d, rank), with ``W.T @ scatter @ W`` the identity.

    The rank is judged on the correlations, so no column's unit affects it.
    """
    scale, values, vectors = _correlation_axes(scatter)
    return scale[:, None] * vectors / np.sqrt(values)


def range_basis(scatter: Array) -> Array:
    """Return orthonormal columns that span the range of `scatter`."""
    return _range_of(scatter, _correlation_axes(scatter)[2])


def _range_of(scatter: Array, vectors: Array) -> Array:
    if vectors.shape[1] == len(scatter):
        return np.eye(len(scatter))
    return np.linalg.qr(np.sqrt(np.diag(scatter))[:, None] * vectors)[0]


def pseudo_inverse_root(scatter: Array) -> Array:
    """Return L, of shape (rank, d), with ``L.T @ L`` the Moore-Penrose inverse."""
    scale, values, vectors = _correlation_axes(scatter)
    root = (scale[:, None] * vectors / np.sqrt(values)).T
    if len(root) == np.count_nonzero(root.any(axis=0)):
        return root
    basis = _range_of(scatter, vectors)
    return root @ basis @ basis.T


def definite_inverse_root(scatter: Array) -> Array:
    """Return a square root of the inverse; null directions get the least weight."""
    root = pseudo_inverse_root(scatter)
    null = np.linalg.qr(root.T, mode="complete")[0][:, len(root) :]
    return np.vstack([root, null.T / np.sqrt(np.trace(scatter))])


def within_whitening(within: Array, overall: Array) -> tuple[Array, Array]:
    """Whiten `within` on the range of `overall`, of which it is a part.

    Where the groups do not vary at all but the data does, dropping the direction
    would discard a perfect feature and inverting would give it infinite weight.
    A singular `within` is therefore shrunk toward the diagonal of `overall`.

    Returns the ratios of overall to within variance, largest first, and the
    matching directions as columns.
    """
    basis = whitening(overall)
    fractions, vectors = spectrum(basis.T @ within @ basis)
    if fractions[0] <= RANK_TOLERANCE:
        variances = np.diag(overall)
        varies = basis.any(axis=1)
        typical = np.mean(np.diag(within)[varies] / variances[varies]) or 1.0
        shrunk = (1 - _SHRINKAGE) * within + _SHRINKAGE * typical * np.diag(variances)
        fractions, vectors = spectrum(basis.T @ shrunk @ basis)
    return 1 / fractions, fix_signs(basis @ vectors / np.sqrt(fractions))


def psd_root(matrix: Array) -> Array:
    """Return L with ``L.T @ L`` the nearest positive semi-definite matrix."""
    values, vectors = eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def with_rows(L: Array, n_rows: int) -> Array:
    """Keep the first `n_rows` rows of `L`, or add rows of zeros to reach them."""
    out = np.zeros((n_rows, L.shape[1]))
    out[: len(L)] = L[:n_rows]
    return out


def triangular(L: Array) -> Array:
    """Return a triangular map, no taller than wide, with the same distances as `L`."""
    return np.asarray(np.linalg.qr(L, mode="r"))


def square_root_of(L: Array) -> Array:
    """Return a square matrix that gives the same distances as `L`."""
    n_features = L.shape[1]
    if len(L) > n_features:
        L = triangular(L)
    return with_rows(L, n_features)


def log_det_gram(A: Array) -> tuple[float, Array]:
    """Return ``logdet(A.T @ A)`` and its gradient, for a square `A`."""
    factors, pivots, singular = lapack.dgetrf(A)
    if singular:
        return -np.inf, np.zeros_like(A)
    value = 2 * np.log(np.abs(factors.diagonal())).sum()
    workspace = int(lapack.dgetri_lwork(len(A))[0])
    return value, 2 * lapack.dgetri(factors, pivots, lwork=workspace)[0].T


def shrinkage_share(covariance: Array, n_samples: float) -> float:
    """Return the share by which 'auto' shrinks."""
    n_varying = np.count_nonzero(np.diag(covariance) > 0)
    return float(n_varying / (n_varying + n_samples or 1))


def shrunk(covariance: Array, shrinkage: float | str | None, n_samples: float) -> Array:
    """Shrink by a share toward a multiple of the identity, as scikit-learn does.

    With 'auto', that target counts for as many samples as there are features. So that
    it does not swamp the others, a far wider column keeps its own variance in it.
    """
    variances = np.diag(covariance)
    if not shrinkage or not variances.any():
        return covariance
    if not isinstance(shrinkage, str):
        return (1 - shrinkage) * covariance + shrinkage * variances.mean() * np.eye(
            len(variances)
        )
    varying = variances[variances > 0]
    cap = _WIDER * np.median(varying)
    target = np.minimum(varying, cap).mean() * np.maximum(variances / cap, 1)
    share = shrinkage_share(covariance, n_samples)
    return (1 - share) * covariance + share * np.diag(target)
