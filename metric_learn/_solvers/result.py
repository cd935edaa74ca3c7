"""What every solver returns, and how it tells of its progress."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

Solution = TypeVar("Solution")
Other = TypeVar("Other")

#: Called once an iteration, with the objective.
Report: TypeAlias = Callable[[float], None]


def ignore(loss: float) -> None:
    """Report to no one."""


@dataclass(frozen=True)
class Result(Generic[Solution]):
    """A solution, the objective after each iteration, and why the solver stopped.

    `converged` is false if it ran out of iterations, or for the `reason` given.
    `steps` counts the iterations where the objective is not recorded at each.
    """

    solution: Solution
    history: list[float]
    converged: bool
    reason: str | None = None
    steps: int | None = None

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return len(self.history) if self.steps is None else self.steps

    def with_solution(self, solution: Other) -> "Result[Other]":
        """Keep the record, but give the solution in another form."""
        return Result(solution, self.history, self.converged, self.reason, self.steps)
