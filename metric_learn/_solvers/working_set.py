"""L-BFGS on lower bounds that are exact where they were made."""

from collections.abc import Callable

from .._numerics.arrays import Array, Objective
from .lbfgs import Descent, has_settled
from .result import Report, Result, ignore

#: The share of `tol` that the last iterations may gain, for the end to be within `tol`.
_TAIL = 0.15
#: Iterations on the first bound: the start moves most, so it soon goes stale.
_FIRST_INTERVAL = 2
#: A bound is reliable if what it missed is under this share of what it gained.
_RELIABLE = 0.1
#: A smaller relative miss is only the rounding of a float32 kernel.
_ROUNDING = 1e-6


def working_set_lbfgs(
    objective: Objective,
    bound_at: Callable[[Array], Objective],
    start: Array,
    *,
    max_iter: int,
    tol: float,
    floor: float,
    window: int,
    report: Report = ignore,
) -> Result[Array]:
    """Minimise `objective`, which ``bound_at(x)`` bounds from below, tightly at x.

    The bound is renewed often while that reveals much that was missed, and ever
    more rarely otherwise. The solver only stops on a renewed bound, and judges its
    progress over `window` iterations.
    """
    descent = Descent(bound_at(start), start)
    history: list[float] = []
    trusted: list[float] = []  # the values since the last bound that was off
    interval, age, setbacks, lowest = _FIRST_INTERVAL, 0, 0, descent.loss
    for _ in range(max_iter):
        moved = descent.step()
        trusted.append(descent.loss)
        age += 1
        settled = not moved or has_settled(trusted, _TAIL * tol, floor, window)
        if settled or age >= interval:
            believed = descent.loss
            descent.replace_objective(bound_at(descent.x))
            missed = descent.loss - believed
            reliable = missed <= _RELIABLE * (lowest - believed)
            interval = 2 * interval if reliable else max(1, interval // 2)
            if missed > max(_TAIL * tol, _ROUNDING) * max(believed, floor):
                settled, trusted = False, [descent.loss]
                if descent.loss >= lowest:
                    # Bounds can lead in circles: do without, each time for longer.
                    setbacks += 1
                    interval = 2**setbacks
                    descent.replace_objective(objective)
            age, lowest = 0, min(lowest, descent.loss)
        history.append(float(descent.loss))
        report(descent.loss)
        if settled:
            return Result(descent.x, history, converged=True)
    return Result(descent.x, history, converged=False)
