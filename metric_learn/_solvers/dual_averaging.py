"""Regularised dual averaging with AdaGrad steps, for a hinge loss on weights >= 0."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil

import numpy as np

from .._numerics.arrays import Array
from .result import Report, Result, ignore

#: Progress is judged over at least this many checks, and this many steps.
_CHECKS, _STEPS = 2, 1000


@dataclass
class DualAveraging:
    """Minimise the mean of ``[1 - gains @ w]₊`` plus ``beta * sum(w)``.

    The arrays are float32. Gains are divided by `unit` and weights multiplied by it,
    so the unit sets the length of the steps.
    """

    unit: float
    start: Array
    weights: Array
    gain: Array
    noise: Array

    @classmethod
    def at(cls, weights: Array, unit: float) -> DualAveraging:
        """Begin at the given weights."""
        start = (weights * unit).astype(np.float32)
        zeros = np.zeros_like(start)
        return cls(float(unit), start, start, zeros, zeros + np.float32(1e-20))

    # Some BLAS kernels raise this flag on the unused lanes of a tiny product.
    @np.errstate(invalid="ignore")
    def advance(self, batches: Iterable[Array], cost: float) -> Array:
        """Step on each batch of gains, and return the mean of the iterates.

        `cost` is beta times the size of a batch.
        """
        weights, gain, noise = self.weights, self.gain.copy(), self.noise.copy()
        # Whole arrays are faster operands than scalars, and this loop is all overhead.
        costs = np.full_like(gain, min(cost / self.unit, 1e20))
        zeros = np.zeros_like(gain)
        mean, count, warm = zeros.copy(), 0, self.start.any()
        for gains in batches:
            pull = (gains.dot(weights) < 1).dot(gains)
            gain += pull
            gain -= costs
            pull *= pull
            noise += pull
            weights = gain / np.sqrt(noise)
            if warm:
                weights += self.start
            mean += np.maximum(weights, zeros, out=weights)
            count += 1
        self.weights, self.gain, self.noise = weights, gain, noise
        return mean.astype(float) / (count * self.unit)


def dual_averaging(
    state: DualAveraging,
    batches: Callable[[int], Iterable[Array]],
    objective: Callable[[Array], float],
    cost: float,
    *,
    max_iter: int,
    every: int,
    tol: float = 0.0,
    report: Report = ignore,
) -> Result[Array]:
    """Return the best of the iterates that are checked on the way.

    It stops before `max_iter` steps once the last checks have gained less than `tol`.
    """
    best, history = state.start.astype(float) / state.unit, []
    window = max(_CHECKS, ceil(_STEPS / every))
    for done in range(0, max_iter, every):
        weights = state.advance(batches(min(every, max_iter - done)), cost)
        history.append(float(objective(weights)))
        report(history[-1])
        if history[-1] <= min(history):
            best = weights
        if min(history[:-window], default=np.inf) - min(history) < tol:
            return Result(best, history, True, steps=min(done + every, max_iter))
    return Result(best, history, converged=True, steps=max_iter)
