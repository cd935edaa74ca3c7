"""What `partial_fit` resumes from, and the stochastic steps that it takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from .._numerics.arrays import Objective
from .._solvers import Adam, Result, progress_bar
from .._typing import Seed
from .._util.params import check_rng
from .solver import Solver

State = TypeVar("State")

#: The fewest steps on one batch, so that a small one is not wasted.
_MIN_STEPS = 5


@dataclass(frozen=True)
class Stream(Generic[State]):
    """A learner's own `state` after the batches so far, and the seed of the next."""

    state: State
    next_seed: int | None = None

    @classmethod
    def after(cls, state: State, seed: Seed) -> Stream[State]:
        """Follow a batch that was drawn from `seed`.

        Each batch thus draws afresh, and a pickle resumes where the stream was.
        """
        return cls(state, int(check_rng(seed).integers(2**32)))

    def seed(self, random_state: Seed) -> Seed:
        """Return the seed of the next batch."""
        return random_state if self.next_seed is None else self.next_seed


@dataclass(frozen=True)
class Progress(Generic[State]):
    """How much data has been `seen`, and where stochastic descent stands, if begun."""

    seen: float = 0.0
    coordinates: State | None = None
    adam: Adam | None = None


def descend(
    draw: Callable[[], Objective], n_rows: int, start: Adam, solver: Solver
) -> Result[Adam]:
    """Take about one pass of steps over `n_rows`, and leave `start` as it was."""
    adam, losses = replace(start), []
    n_steps = max(_MIN_STEPS, -(-n_rows // solver.batching.size))
    with progress_bar(solver.name, solver.verbose) as report:
        for _ in range(n_steps):
            losses.append(adam.step(draw()))
            report(losses[-1])
    return Result(adam, [float(np.mean(losses))], converged=False, steps=n_steps)
