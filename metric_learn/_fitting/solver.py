"""The settings of an iterative fit, and running a minimiser under them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from numpy.random import Generator
from sklearn.exceptions import ConvergenceWarning

from .._solvers import Result, progress_bar
from .._solvers.result import Solution
from .._typing import Seed, SolverName
from .._util.messages import warn
from .._util.params import check_rng
from .._util.training import NO_BATCHES, Batching

#: A round of stochastic descent is too noisy to resolve a smaller relative gain.
SGD_TOL = 1e-3


class _Iterates(Protocol):
    max_iter: int
    verbose: bool


class _TakesBatches(_Iterates, Protocol):
    solver: SolverName
    batch_size: int


@dataclass(frozen=True)
class Solver:
    """How long to iterate, on how much data, and whose `name` to do it in."""

    name: str
    max_iter: int
    tol: float = 0.0
    random_state: Seed = None
    verbose: bool = False
    batching: Batching = NO_BATCHES

    @classmethod
    def of(cls, learner: _Iterates, tol: float = 0.0, seed: Seed = None) -> Solver:
        """Take the settings that every iterative learner spells alike."""
        return cls(type(learner).__name__, learner.max_iter, tol, seed, learner.verbose)

    @classmethod
    def batched(
        cls, learner: _TakesBatches, tol: float, seed: Seed, *, pooled: bool = False
    ) -> Solver:
        """Take `solver` and `batch_size` too."""
        batching = Batching(learner.solver, learner.batch_size, pooled=pooled)
        return replace(cls.of(learner, tol, seed), batching=batching)

    def rng(self) -> Generator:
        """Return a generator; from an integer seed, the same one each time."""
        return check_rng(self.random_state)

    def run(
        self, minimise: Callable[..., Result[Solution]], *args: Any, **options: Any
    ) -> Result[Solution]:
        """Call `minimise` with a progress bar, and warn if it did not converge."""
        with progress_bar(self.name, self.verbose) as report:
            result = minimise(*args, max_iter=self.max_iter, report=report, **options)
        if not result.converged:
            reason = result.reason or f"it reached max_iter={self.max_iter}. Raise that"
            warn(f"{self.name} did not converge: {reason}.", ConvergenceWarning)
        return result
