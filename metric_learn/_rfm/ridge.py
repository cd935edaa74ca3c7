"""Kernel ridge regression, with its leave-one-out residuals in closed form.

Minimise ``Σ w_i |y_i - f(x_i)|² + ridge |f|²`` over the sums f of kernels around some
centres: all the points if they are few, and otherwise a fixed number of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import cholesky, get_lapack_funcs

from .._data.sampling import distinct_rows
from .._numerics.arrays import Array, pick, row_dots, slices, squared_norms
from .._numerics.threads import parallel_map
from .groups import without_groups, without_groups_by_features
from .kernels import Kernel

#: Up to this many points are all centres, and of more points this many are.
MAX_EXACT, N_CENTRES = 2048, 512
MIN_RIDGE, MAX_RIDGE = 1e-6, 1e3
#: What is added to a diagonal at least, as a share of it: more than its rounding.
_JITTER = 1e-9
#: float32 pays from this many points on, and is safe with this much ridge for each.
_SINGLE_PAYS, _SINGLE_RIDGE = 300, 2e-7
#: The points that a first ridge is estimated from, in how many steps, and from where.
_PILOT, _PILOT_STEPS, _FIRST_RIDGE = 400, 3, 0.1
_BLOCK = 2048


@dataclass(frozen=True)
class Sample:
    """Points with their `targets`, one column for each, and their `weights`.

    A point stands for `counts` observations, which share its weight and are left out
    one at a time, or else with all of their group. The points are in random order, if
    they exceed `MAX_EXACT`.
    """

    points: Array
    targets: Array
    weights: Array
    counts: Array
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Array | slice) -> Sample:
        columns = self.points, self.targets, self.weights, self.counts
        points, targets, weights, counts = (values[rows] for values in columns)
        return Sample(points, targets, weights, counts, pick(self.groups, rows))

    def at(self, points: Array) -> Sample:
        """Return the same, in other coordinates."""
        return replace(self, points=points)

    def mean_square(self, residuals: Array) -> float:
        """Return the weighted mean of the squared lengths of the rows."""
        return float(self.weights @ squared_norms(residuals) / self.weights.sum())


@dataclass(frozen=True)
class Ridge:
    """A fitted function, and how it did on its sample.

    `left_out` holds each residual as it would be without that observation or its
    group, `error` their mean square, and `next_ridge` a penalty that the data make
    more likely. `root` is the inverse Cholesky factor of the system that was solved.
    It is large, so it is empty unless it was asked for.
    """

    kernel: Kernel
    ridge: float
    centres: Array
    coefficients: Array
    residuals: Array
    left_out: Array
    error: float
    next_ridge: float
    root: Array

    def features(self, points: Array) -> Array:
        """Return rows whose products make the hat matrix, if the centres are few."""
        features = self.kernel.matrix(points, self.centres) @ self.root.T
        return features.astype(np.float32)


def n_centres(sample: Sample) -> int:
    """Return the centres for a large sample. Many classes have more borders."""
    return N_CENTRES * (2 if sample.targets.shape[1] > 2 else 1)


def _inverse_cholesky(matrix: Array) -> Array:
    """Return the triangular R with ``R.T @ R`` the inverse of a symmetric matrix.

    Only the upper triangle of `matrix` is read, and it is overwritten.
    """
    root = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return get_lapack_funcs("trtri", [root])(root, lower=True, overwrite_c=True)[0]


def _noise(sample: Sample, ridge: float) -> tuple[Array, DTypeLike]:
    """Return what the ridge adds for each point, and the precision that it needs."""
    n, noise = len(sample), np.clip(ridge / sample.weights, 100 * _JITTER, 1 / _JITTER)
    single = n >= _SINGLE_PAYS and noise.min() >= _SINGLE_RIDGE * n
    return noise, np.float32 if single else np.float64


def _exact(sample: Sample, kernel: Kernel, ridge: float) -> tuple[Array, ...]:
    """Return the coefficients, the residuals, one minus each leverage, and the root."""
    noise, dtype = _noise(sample, ridge)
    system = kernel.upper_triangle(sample.points, dtype)
    np.fill_diagonal(system, 1 + noise)
    R = _inverse_cholesky(system)
    coefficients = R.T @ (R @ sample.targets.astype(dtype))
    return coefficients, noise[:, None] * coefficients, noise * squared_norms(R.T), R


def _through_centres(
    sample: Sample, centres: Array, kernel: Kernel, ridge: float
) -> tuple[Array, ...]:
    """Do the same in two passes over the sample, for a few `centres` (Nyström)."""
    blocks = [sample[rows] for rows in slices(len(sample), _BLOCK)]
    dtype = _noise(blocks[0], ridge)[1]

    def equations(block: Sample) -> Array:
        K = np.hstack([kernel.matrix(block.points, centres, dtype), block.targets])
        K *= np.sqrt(block.weights)[:, None]
        return K.T @ K

    m, total = len(centres), np.asarray(sum(parallel_map(equations, blocks)))
    system = total[:m, :m] + ridge * kernel.matrix(centres, centres)
    system[np.diag_indices(m)] += _JITTER * (system.trace() / m**2 + ridge)
    R = _inverse_cholesky(system)
    coefficients = R.T @ (R @ total[:m, m:])

    def judge(block: Sample) -> tuple[Array, Array]:
        K, root = kernel.matrix(block.points, centres, dtype), R.astype(dtype)
        # R is triangular, so its upper half needs only half of the columns.
        spread = squared_norms(K[:, : m // 2] @ root[: m // 2, : m // 2].T)
        spread += squared_norms(K @ root[m // 2 :].T)
        return block.targets - K @ coefficients, 1 - block.weights * spread

    residuals, slack = zip(*parallel_map(judge, blocks), strict=True)
    return coefficients, np.vstack(residuals), np.maximum(np.hstack(slack), _JITTER), R


def fit_ridge(
    sample: Sample, kernel: Kernel, ridge: float, *, keep_root: bool = False
) -> Ridge:
    """Fit the function. Time and memory grow only linearly beyond `MAX_EXACT`."""
    if len(sample) <= MAX_EXACT:
        centres = sample.points
        coefficients, residuals, slack, R = _exact(sample, kernel, ridge)
    else:
        centres = sample.points[distinct_rows(sample.points)[: n_centres(sample)]]
        coefficients, residuals, slack, R = _through_centres(
            sample, centres, kernel, ridge
        )
    if sample.groups is None:
        left_out = residuals * (sample.counts / (sample.counts - 1 + slack))[:, None]
    elif len(sample) <= MAX_EXACT:
        left_out = without_groups(sample.groups, R, coefficients)
    else:
        roots = np.sqrt(sample.weights)[:, None]

        def features(rows: Array) -> Array:
            return roots[rows] * kernel.matrix(sample.points[rows], centres) @ R.T

        left_out = without_groups_by_features(
            sample.groups, features, roots * residuals
        )
        left_out /= roots
    # MacKay's update: the ratio of the noise's variance to the signal's.
    weighted = sample.weights[:, None] * residuals
    noise = np.vdot(weighted, residuals) / np.sum(sample.counts - 1 + slack)
    norm = np.vdot(weighted, sample.targets - residuals) / ridge
    likelier = noise * np.sum(1 - slack) / norm if norm > 0 else MAX_RIDGE
    return Ridge(
        kernel,
        ridge,
        centres,
        coefficients,
        residuals,
        left_out,
        sample.mean_square(left_out),
        float(np.clip(likelier, MIN_RIDGE, MAX_RIDGE)),
        R if keep_root else np.empty((0, 0)),
    )


def left_out_of_both(
    rest: Sample, local: Ridge, features: Array, left_out: Array
) -> Array:
    """Return the residuals of an exact fit to residuals, with neither seeing the row.

    The first regression has these `features` and `left_out` residuals. Without a row,
    its residuals at the others shift, and those are the targets of the `local` one.
    """
    R, pulls = local.root, (rest.weights / rest.counts)[:, None] * left_out
    solved = R.T @ (R @ features.astype(R.dtype))
    if rest.groups is not None:
        together = (rest.groups[:, None] == rest.groups) * rest.counts
        shift = (solved @ features.T * together) @ pulls
        return local.left_out + without_groups(rest.groups, R, shift)
    noise = _noise(rest, local.ridge)[0]
    factor = noise * rest.counts / (rest.counts - 1 + noise * squared_norms(R.T))
    return local.left_out + (factor * row_dots(solved, features))[:, None] * pulls


def fit_with_likely_ridge(sample: Sample, kernel: Kernel) -> Ridge:
    """Fit the function, with a penalty that is estimated from part of the sample."""
    pilot, ridge = sample[:: ceil(len(sample) / _PILOT)], _FIRST_RIDGE
    for _ in range(_PILOT_STEPS):
        ridge = fit_ridge(replace(pilot, groups=None), kernel, ridge).next_ridge
    return fit_ridge(sample, kernel, ridge)
