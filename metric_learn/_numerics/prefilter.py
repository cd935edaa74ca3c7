"""Lower bounds on all the costs of a search, from one float32 matrix product.

Only what passes this prefilter needs its exact cost. The bound of a pair allows for the
rounding of that pair alone, so an outlier loosens no other.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .arrays import Array, squared_norms, typical_row

_EPS = float(np.finfo(np.float32).eps)
#: More than float32 can lose to underflow in a cost.
_UNDERFLOW = 1e-30
#: A longer row could overflow, so it gets no bound: it always passes.
_LONGEST = 1e15


def _typical_length(X: Array) -> float:
    lengths = np.sqrt(squared_norms(X))
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0


@dataclass(frozen=True)
class Prefilter:
    """Features are taken from `origin` and divided by `unit`, to suit float32.

    With `distances`, a cost is ``|q - g|²``, and otherwise ``-q . g``.
    """

    origin: Array | float
    unit: float
    distances: bool

    @classmethod
    def for_distances(cls, sample: Array) -> Prefilter:
        """Suit squared distances among features like these."""
        origin = typical_row(sample)
        return cls(origin, _typical_length(sample - origin), distances=True)

    @classmethod
    def for_products(cls, sample: Array) -> Prefilter:
        """Suit inner products with features like these."""
        return cls(0.0, _typical_length(sample), distances=False)

    def _single(self, X: Array) -> tuple[Array, Array, float]:
        """Return the rows with a spare column, their squared lengths, and the error."""
        out = np.empty((len(X), X.shape[1] + 1), np.float32)
        with np.errstate(over="ignore"):
            np.multiply(
                X - self.origin, 1 / self.unit, out=out[:, :-1], casting="same_kind"
            )
            squares = squared_norms(out[:, :-1]).astype(float)
        out[~(squares < _LONGEST**2)] = np.nan
        # The worst case of a dot product, and of each length.
        return out, squares, (X.shape[1] + 4) * _EPS

    def gallery(self, X: Array) -> Array:
        """Return one factor of the bounds. A row of NaN passes every prefilter."""
        out, squares, error = self._single(X)
        out[:, -1] = (
            (1 - 2 * error) * squares if self.distances else -error * squares**0.5
        )
        return out

    def queries(self, X: Array) -> tuple[Array, Array]:
        """Return the other factor, as columns, and what to add to its products."""
        out, squares, error = self._single(X)
        out[:, :-1] *= -2 if self.distances else -1
        out[:, -1] = 1 if self.distances else squares**0.5
        rest = (1 - 2 * error) * squares if self.distances else np.zeros(len(X))
        return np.ascontiguousarray(out.T), np.nan_to_num(rest, posinf=0)

    def limits(self, costs: Array, rest: Array) -> Array:
        """Return what a product may be at most, for a cost to be within `costs`."""
        with np.errstate(over="ignore"):
            limits = (costs / self.unit**2 - rest + _UNDERFLOW).astype(np.float32)
        return np.nextafter(limits, np.float32(np.inf))
