"""Limited-memory BFGS.

SciPy's serves where there are bounds. The unconstrained solver is our own because
it must step back from an infinite log-determinant, cross the kinks of a hinge loss
(which takes a weak Wolfe search), and keep its memory when a working set changes.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from .._numerics.arrays import Array, Objective
from .result import Report, Result, ignore

#: What remains to gain may be many times what the last iterations gained. To end
#: within `tol` of a convex optimum, stop once they gain this share of `tol`.
TAIL = 0.02

#: Steps whose curvature is remembered; more rarely saves an evaluation.
_MEMORY = 10
#: Iterations over which progress is judged, since a single one can stall at a kink.
_WINDOW = 5
#: While curvature is unknown, a step moves by this share of the parameters.
_FIRST_STEP = 0.3
#: Wolfe's conditions, at their textbook values for quasi-Newton methods.
_DECREASE, _CURVATURE = 1e-4, 0.9
#: A step that is too short grows by this factor, up to this length.
_GROWTH, _LONGEST_STEP = 4, 64
#: One that is too long shrinks to between these shares, however poor the parabola.
_LEAST_SHRINK, _MOST_SHRINK = 0.1, 0.5
#: Trials of one search: enough to shrink a step below what the loss can resolve.
_MAX_TRIALS = 25
#: A smaller relative gain is lost in the rounding of the loss.
_RESOLUTION = 1e-14
#: SciPy's line search needs more than its default of 20 trials to cross a hinge.
_BOUNDED_TRIALS = 50


class Descent:
    """The state of L-BFGS, advanced one iteration at a time."""

    def __init__(self, objective: Objective, start: Array, memory: int = _MEMORY):
        self.x = start
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
        self.replace_objective(objective)

    def replace_objective(self, objective: Objective) -> None:
        """Go on with a similar objective, keeping the curvature seen so far."""
        self._objective = objective
        self.loss, self._gradient = objective(self.x)

    def step(self) -> bool:
        """Take one step. Return False if no step lowers the objective."""
        if self._search(self._direction()):
            return True
        if not self._pairs:
            return False
        self._pairs.clear()
        return self._search(self._direction())

    def _direction(self) -> Array:
        q = -self._gradient.ravel()
        if not self._pairs:
            q *= _FIRST_STEP * (np.linalg.norm(self.x) or 1) / (np.linalg.norm(q) or 1)
            return q.reshape(self.x.shape)
        weights = []
        for s, y, rho in reversed(self._pairs):
            weights.append(rho * s.dot(q))
            q -= weights[-1] * y
        _, y, rho = self._pairs[-1]
        q /= rho * y.dot(y)
        for s, y, rho in self._pairs:
            q += (weights.pop() - rho * y.dot(q)) * s
        return q.reshape(self.x.shape)

    def _search(self, direction: Array) -> bool:
        slope = np.vdot(self._gradient, direction)
        low, high, size = 0.0, np.inf, 1.0
        accepted = None
        for _ in range(_MAX_TRIALS):
            if not -size * slope > _RESOLUTION * abs(self.loss):
                break
            x = self.x + size * direction
            loss, gradient = self._objective(x)
            if loss <= self.loss + _DECREASE * size * slope:
                accepted = x, loss, gradient
                if (
                    np.vdot(gradient, direction) >= _CURVATURE * slope
                    or low >= _LONGEST_STEP
                ):
                    break
                low = size
            else:
                high = size
            if high == np.inf:
                size *= _GROWTH
            elif low:
                size = (low + high) / 2
            else:
                # The minimum of the parabola through what is known, within bounds.
                excess = loss - self.loss - size * slope
                share = -size * slope / (2 * excess) if excess < np.inf else 0.0
                size *= min(max(share, _LEAST_SHRINK), _MOST_SHRINK)
        if accepted is not None:
            self._accept(*accepted)
        return accepted is not None

    def _accept(self, x: Array, loss: float, gradient: Array) -> None:
        s, y = (x - self.x).ravel(), (gradient - self._gradient).ravel()
        curvature = s.dot(y)
        if curvature > 0:
            self._pairs.append((s, y, 1 / curvature))
        self.x, self.loss, self._gradient = x, loss, gradient


def has_settled(
    history: list[float], tol: float, floor: float = 0.0, window: int = _WINDOW
) -> bool:
    """Tell whether the last iterations gained under `tol` times the objective.

    `floor` stands in for an objective that tends to zero.
    """
    if len(history) <= window:
        return False
    return history[-1 - window] - history[-1] <= tol * max(abs(history[-1]), floor)


def iterates(
    objective: Objective, start: Array, tol: float
) -> Iterator[tuple[Array, float]]:
    """Yield the start and each iterate, with its loss, until that has settled."""
    descent = Descent(objective, start)
    history: list[float] = []
    yield start, descent.loss
    while not has_settled(history, tol) and descent.step():
        history.append(descent.loss)
        yield descent.x, descent.loss


def lbfgs(
    objective: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    floor: float = 0.0,
    report: Report = ignore,
) -> Result[Array]:
    """Minimise `objective` until it has settled to a relative `tol`."""
    descent = Descent(objective, start)
    history = []
    for _ in range(max_iter):
        moved = descent.step()
        history.append(float(descent.loss))
        report(descent.loss)
        if not moved or has_settled(history, tol, floor):
            return Result(descent.x, history, converged=True)
    return Result(descent.x, history, converged=False)


def bounded_lbfgs(
    objective: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    report: Report = ignore,
) -> Result[Array]:
    """Minimise `objective` over non-negative vectors, with the same stopping rule."""
    history: list[float] = []

    def record(intermediate_result: OptimizeResult) -> None:
        history.append(float(intermediate_result.fun))
        report(history[-1])
        if has_settled(history, tol):
            raise StopIteration

    found = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(0, np.inf),
        callback=record,
        options={"maxiter": max_iter, "ftol": 0, "gtol": 0, "maxls": _BOUNDED_TRIALS},
    )
    converged = len(history) < max_iter or has_settled(history, tol)
    return Result(found.x, history or [float(found.fun)], converged)
