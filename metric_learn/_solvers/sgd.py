"""Stochastic descent that needs no learning rate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, Objective
from .result import Report, Result, ignore

#: A step moves each parameter by about this share of their typical size, at first.
_FIRST_RATE = 0.05
#: Steps between two looks at the held-out loss; they count as one iteration.
_STEPS_PER_ROUND = 25
#: Rounds without gain before the rate is cut; a single one may be bad luck.
_PATIENCE = 2
#: The rate is cut this often, by this factor, after which steps hardly move the loss.
_RATE_CUTS, _CUT = 3, 3
#: The decay of Adam's two averages. The second is short, as fits are short.
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99
#: Without this floor, a gradient that is only rounding would take full steps.
_NOISE_FLOOR = 1e-4


@dataclass
class Adam:
    """Adam, with steps relative to the size of the parameters."""

    x: Array
    mean: Array | float = 0.0
    square: Array | float = 0.0
    count: int = 0

    def step(self, objective: Objective, rate: float | None = None) -> float:
        """Step on one batch and return its loss. The default rate decays slowly."""
        if rate is None:
            rate = _FIRST_RATE / np.sqrt(1 + self.count / _STEPS_PER_ROUND)
        loss, gradient = objective(self.x)
        self.count += 1
        self.mean = _MEAN_DECAY * self.mean + (1 - _MEAN_DECAY) * gradient
        self.square = _SQUARE_DECAY * self.square + (1 - _SQUARE_DECAY) * gradient**2
        noise = np.sqrt(self.square / (1 - _SQUARE_DECAY**self.count))
        noise += _NOISE_FLOOR * noise.mean() + np.finfo(float).tiny
        size = rate * np.sqrt(np.mean(self.x**2)) / (1 - _MEAN_DECAY**self.count)
        self.x = self.x - size * self.mean / noise
        return float(loss)


def sgd(
    draw: Callable[[], Objective],
    held_out: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report = ignore,
) -> Result[Array]:
    """Descend on the batches that `draw` gives until the held-out loss settles.

    Each round is judged by the mean of its iterates, which is far less noisy than
    the last. The rate is cut whenever rounds stop gaining a relative `tol`.
    """
    adam, rate = Adam(start), _FIRST_RATE
    best, lowest = start, held_out(start)[0]
    history: list[float] = []
    idle = cuts = 0
    for _ in range(max_iter):
        mean = np.zeros_like(start)
        for _ in range(_STEPS_PER_ROUND):
            adam.step(draw(), rate)
            mean += adam.x / _STEPS_PER_ROUND
        loss = float(held_out(mean)[0])
        history.append(loss)
        report(loss)
        idle = 0 if loss < lowest - tol * abs(lowest) else idle + 1
        if loss < lowest:
            best, lowest = mean, loss
        if idle == _PATIENCE:
            if cuts == _RATE_CUTS:
                return Result(best, history, converged=True)
            idle, cuts, rate = 0, cuts + 1, rate / _CUT
    return Result(best, history, converged=False)
