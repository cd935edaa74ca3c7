"""L-BFGS on lower bounds that are exact where they were made."""

from collections.abc import Callable

from .._numerics.arrays import Array, Objective
from .lbfgs import Descent, has_settled
from .result import Report, Result, ignore

TAIL=0.1
WINDOW=5
MEM=10
def working_set_lbfgs(
    bound_at: Callable[[Array], Objective],
    start: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report = ignore,
) -> Result:
    """Minimise the objective that ``bound_at(x)`` bounds from below, tightly at x.

    The bound is renewed often while that reveals much that was missed, and ever
    more rarely otherwise. The solver only stops on a renewed bound.
    """
    descent = Descent(bound_at(start), start, MEM)
    history: list[float] = []
    interval, age, anchor = 2, 0, descent.loss
    for _ in range(max_iter):
        moved = descent.step()
        age += 1
        settled = not moved or has_settled([*history, descent.loss], TAIL * tol, window=WINDOW)
        if settled or age >= interval:
            believed = descent.loss
            descent.replace_objective(bound_at(descent.x))
            missed = descent.loss - believed
            settled &= missed <= TAIL * tol * believed
            interval = interval * 2 if missed <= 0.1 * (anchor - believed) else max(1, interval // 2)
            age, anchor = 0, descent.loss
        history.append(float(descent.loss))
        report(descent.loss)
        if settled:
            return Result(descent.x, history, converged=True)
    return Result(descent.x, history, converged=False)
