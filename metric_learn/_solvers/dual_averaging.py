"""Regularised dual averaging with AdaGrad steps, for a hinge loss on weights >= 0."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .result import Report, Result, ignore


@dataclass
class DualAveraging:
    """Minimise the mean of ``[1 - gains @ w]₊`` plus ``beta * sum(w)``.

    The arrays are float32 and measured in `unit`: gains are divided by it, and
    weights multiplied.
    """

    unit: float
    step: float
    beta: float
    start: Array
    weights: Array
    gain: Array
    noise: Array

    @classmethod
    def at(cls, weights: Array, unit: float, step: float, beta: float) -> DualAveraging:
        """Begin at the given weights."""
        start = (weights * unit).astype(np.float32)
        zeros = np.zeros_like(start)
        return cls(float(unit), float(step), beta / float(unit), start, start, zeros, zeros + 1e-12)

    def advance(self, batches: Iterable[Array]) -> Array:
        """Take a step on each batch of gains, and return the mean of the iterates."""
        weights, gain, noise = self.weights, self.gain.copy(), self.noise.copy()
        mean, count = np.zeros(len(weights)), 0
        for gains in batches:
            pull = (gains.dot(weights) < 1).astype(np.float32).dot(gains)
            gain += pull
            gain -= self.beta * len(gains)
            noise += pull * pull
            weights = gain / np.sqrt(noise)
            weights *= self.step
            weights += self.start
            np.maximum(weights, 0, out=weights)
            mean += weights
            count += 1
        self.weights, self.gain, self.noise = weights, gain, noise
        return mean / (count * self.unit)


def dual_averaging(
    state: DualAveraging,
    batches: Callable[[int], Iterable[Array]],
    objective: Callable[[Array], float],
    *,
    max_iter: int,
    every: int,
    report: Report = ignore,
) -> Result:
    """Take `max_iter` steps, and return the best of the iterates checked on the way."""
    best, history = None, []
    for done in range(0, max_iter, every):
        weights = state.advance(batches(min(every, max_iter - done)))
        history.append(float(objective(weights)))
        report(history[-1])
        if history[-1] <= min(history):
            best = weights
    return Result(best, history, converged=True, steps=max_iter)
