"""Preconditioned momentum steps of a set length, and the mean of their iterates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array, Objective
from .result import Report, Result, ignore

#: The decay of the direction. Steps are few, so it must forget quickly.
_MOMENTUM = 0.7
#: The decay of the mean squared gradient that the steps are divided by.
_NORM_DECAY = 0.9
#: A smaller gradient is only rounding, and must not be blown up to a full step.
_SILENT = 1e-8
#: The steps that count as one iteration of `momentum_descent`.
ROUND = 4


@dataclass(frozen=True)
class Momentum:
    """A point `x` of a stochastic descent, and the `mean` that is its better estimate.

    One length serves the whole matrix. Unlike Adam's length for each entry, that keeps
    weak directions slow, which is what keeps them from fitting the noise.
    """

    x: Array
    mean: Array
    direction: Array | float = 0.0
    square: float = 0.0
    count: int = 0
    brake: float = 1.0

    @classmethod
    def at(cls, start: Array) -> Momentum:
        """Begin at `start`."""
        return cls(start, start)

    def braked(self) -> Momentum:
        """Return to the mean, to go on from there with steps of half the length."""
        return replace(self, x=self.mean, direction=0.0, brake=self.brake / 2)

    def step(self, gradient: Array, preconditioned: Array, length: float) -> Momentum:
        """Move by about `length`, in the norm that the preconditioner inverts."""
        count, norm = self.count + 1, float(np.vdot(gradient, preconditioned))
        direction = _MOMENTUM * self.direction + (1 - _MOMENTUM) * preconditioned
        square = _NORM_DECAY * self.square + (1 - _NORM_DECAY) * max(norm, 0)
        typical = (square / (1 - _NORM_DECAY**count)) ** 0.5 * (1 - _MOMENTUM**count)
        x = (
            self.x - float(self.brake * length / typical) * direction
            if typical > _SILENT
            else self.x
        )
        # Later iterates count for more, as the square of their number.
        mean = self.mean + 3 / (count + 2) * (x - self.mean)
        return Momentum(x, mean, direction, square, count, self.brake)


def momentum_descent(
    draw: Callable[[Array], Objective],
    penalty: Objective,
    start: Array,
    scaling: Array,
    *,
    first_length: float,
    n_rounds: int,
    max_iter: int,
    report: Report = ignore,
) -> Result[Array]:
    """Descend on the batches that `draw` gives, by steps that shrink to nothing.

    That takes `n_rounds` iterations, or `max_iter` if those are fewer. The first step
    is `first_length` times as long as the parameters. `scaling` multiplies the
    gradient. The `penalty` changes slowly, so it is evaluated once an iteration.
    """
    state, history = Momentum.at(start), []
    n_steps = ROUND * min(n_rounds, max_iter)
    while state.count < n_steps:
        (value, pull), losses = penalty(state.x), []
        for _ in range(ROUND):
            loss, gradient = draw(state.x)(state.x)
            gradient = gradient + pull
            share = first_length * (1 - state.count / n_steps)
            length = share * np.sqrt(np.sum(state.x**2 / scaling))
            state = state.step(gradient, gradient * scaling, length)
            losses.append(loss)
        history.append(float(np.mean(losses) + value))
        report(history[-1])
    return Result(state.x, history, converged=n_rounds <= max_iter)
