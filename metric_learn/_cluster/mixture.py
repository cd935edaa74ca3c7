"""A mixture of Gaussians that share one covariance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._data.moments import centre
from .._numerics.arrays import Array, as_float, row_dots
from .._numerics.linalg import RANK_TOLERANCE, eigh, fix_signs

#: The ridge of the covariance, as a share of the mean variance: the first, plus the
#: second times the squared number of features for each row.
_LEAST_RIDGE, _WIDE_RIDGE = 0.003, 5.0
#: A larger table of clusters against rows is bound by memory, so it is float32.
_MOST_DOUBLE = 2**19

#: For each cluster, a slope for each column and then an offset.
Linear: TypeAlias = Array


def linear_logits(linear: Linear, X: Array) -> Array:
    """Return the logit of each cluster for each row."""
    return linear[:, :-1] @ X.T + linear[:, -1:]


@dataclass(frozen=True)
class Whitened:
    """Centred rows `Z`, whose covariance plus a ridge is the identity.

    ``Z = (X - mean) @ basis``, and ``Z * spreads`` are the principal components of
    ``X * units``. The rows count for their `weights`, whose mean is 1.
    """

    Z: Array
    mean: Array
    basis: Array
    spreads: Array
    units: Array
    weights: Array

    @classmethod
    def of(cls, X: Array, units: Array, weights: Array) -> Whitened:
        """Whiten the directions in which the rows vary."""
        mean, X = centre(X)
        shift = weights @ X / len(X)
        X = (X - shift) * units
        weighted = X * np.sqrt(weights)[:, None]
        if len(X) < X.shape[1]:
            _, singular, rows = np.linalg.svd(weighted, full_matrices=False)
            scatters, axes = singular**2, fix_signs(rows.T)
        else:
            scatters, axes = eigh(weighted.T @ weighted)
        varies = scatters > RANK_TOLERANCE * scatters[0]
        variances = scatters[varies] / len(X)
        ridge = _LEAST_RIDGE + _WIDE_RIDGE * (len(variances) / len(X)) ** 2
        spreads = np.sqrt(variances + ridge * variances.mean())
        basis = axes[:, varies] / spreads
        return cls(
            X @ basis, mean + shift, units[:, None] * basis, spreads, units, weights
        )

    def mixture(self, responsibilities: Array) -> Mixture:
        """Estimate the clusters from their responsibility for each row."""
        return Mixture.of(self.Z, responsibilities, self.weights)

    def logits(self, linear: Linear) -> Array:
        """Return the logit of each cluster for each row."""
        dtype = np.float32 if len(linear) * len(self.Z) > _MOST_DOUBLE else float
        rows = np.column_stack([self.Z, np.ones(len(self.Z))])
        return linear.astype(dtype) @ rows.T.astype(dtype)

    def principal(self) -> Array:
        """Return the rows at their Euclidean distances."""
        return self.Z * self.spreads


@dataclass(frozen=True)
class Mixture:
    """The `weights` and `means` of clusters of whitened rows.

    The covariance within them is the identity less that of the means, which has a low
    rank. So no step costs more than a product of the rows with the means.
    """

    weights: Array
    means: Array

    @classmethod
    def of(cls, Z: Array, responsibilities: Array, weights: Array) -> Mixture:
        """Estimate the clusters from their responsibility for each weighted row."""
        rows = np.column_stack([Z * weights[:, None], weights])
        sums = as_float(responsibilities @ rows.astype(responsibilities.dtype))
        sizes = sums[:, -1] + 1e-9
        return cls(sizes / len(Z), sums[:, :-1] / sizes[:, None])

    def linear(self) -> Linear:
        """Return what gives the log of each cluster's chance, less a constant."""
        (k, d), weighted = self.means.shape, self.means.T * self.weights
        if k <= d:
            slopes = np.linalg.solve(np.eye(k) - self.means @ weighted, self.means)
        else:
            slopes = np.linalg.solve(np.eye(d) - weighted @ self.means, self.means.T).T
        offsets = np.log(self.weights) - row_dots(slopes, self.means) / 2
        return np.column_stack([slopes, offsets])

    def logits(self, Z: Array) -> Array:
        """Return those for each row."""
        return linear_logits(self.linear(), Z)

    def root(self) -> Array:
        """Return L with ``L.T @ L`` the inverse covariance, its best rows first."""
        between, axes = eigh((self.means.T * self.weights) @ self.means)
        return (axes / np.sqrt(1 - between)).T
