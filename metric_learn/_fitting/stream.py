"""What `partial_fit` resumes from, and the stochastic steps that it takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import ceil
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np

from .._numerics.arrays import Objective, as_dense
from .._solvers import Adam, Result, progress_bar
from .._typing import Seed
from .._util.params import check_rng
from .solver import Solver

State = TypeVar("State")

#: The fewest steps on one batch, so that a small one is not wasted.
_MIN_STEPS = 5


def snapshot(**arguments: Any) -> dict[str, Any]:
    """Return copies of the arguments that compare, and pickle, as NumPy's do."""
    return {
        name: value
        if value is None or np.isscalar(value)
        else np.array(as_dense(value))
        for name, value in arguments.items()
    }


@dataclass(frozen=True)
class Stream(Generic[State]):
    """A learner's own `state` after the batches so far, and the `seed` of the next.

    `fixed` holds the arguments that the state was built on. A model that is not
    `resumable` came without the state that it should have.
    """

    state: State
    seed: Seed = None
    fixed: dict[str, Any] = field(default_factory=dict)
    resumable: bool = True

    def changed(self, **arguments: Any) -> list[str]:
        """Return which of the arguments differ from those that were recorded."""
        return [
            name
            for name, value in snapshot(**arguments).items()
            if name in self.fixed and not np.array_equal(self.fixed[name], value)
        ]

    def resume(self, random_state: Seed = None, **arguments: Any) -> Stream[State]:
        """Take up the stream, given the arguments that can no longer have an effect."""
        if not self.resumable:
            raise ValueError(
                "This model was fitted by metric-learn 0.7.0, which kept nothing for "
                "partial_fit to go on from. Call fit, or start from a clone."
            )
        changed = self.changed(**arguments)
        if changed:
            raise ValueError(
                f"{' and '.join(changed)} cannot change once a stream has begun. Set "
                "it back, call fit, or start from a clone."
            )
        number = random_state if isinstance(random_state, Integral) else None
        afresh = self.seed is None or self.changed(random_state=number)
        fixed = snapshot(random_state=number, **arguments)
        return Stream(self.state, random_state if afresh else self.seed, fixed)

    def then(self, state: State) -> Stream[State]:
        """Follow a batch. Each draws afresh, and a pickle resumes where it was."""
        seed = int(check_rng(self.seed).integers(2**32))
        return replace(self, state=state, seed=seed)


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
    n_steps = max(_MIN_STEPS, ceil(n_rows / solver.batching.size))
    with progress_bar(solver.name, solver.verbose) as report:
        for _ in range(n_steps):
            losses.append(adam.step(draw()))
            report(losses[-1])
    return Result(adam, [float(np.mean(losses))], converged=False, steps=n_steps)
