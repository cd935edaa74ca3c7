"""Run a solver on behalf of an estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._numerics.arrays import Array, Objective
from .._numerics.rows import Rows
from .._solvers import Adam, Result, progress_bar
from .._util import params
from .._util.messages import warn
from ..base_metric import BaseMetricLearner

_SGD_POINTS = 30_000
_SGD_TUPLES = 500_000
#: A round of stochastic descent is too noisy to resolve a smaller relative gain.
SGD_TOL = 1e-3
#: The fewest steps that one call of `partial_fit` takes.
_MIN_STEPS = 5


class IterativeLearner(BaseMetricLearner):
    """A learner with a progress bar, a loss curve and a convergence warning."""

    _rules = {
        "max_iter": params.COUNT,
        "tol": params.NON_NEGATIVE,
        "verbose": params.FLAG | params.integer(0),
        "warm_start": params.FLAG,
    }

    def _solve(self, solver: Callable[..., Result], *args: Any, **options: Any) -> Any:
        """Run `solver`, record how it went, and return its solution."""
        name = type(self).__name__
        with progress_bar(name, self.verbose) as report:
            result = solver(*args, max_iter=self.max_iter, report=report, **options)
        if not result.converged:
            reason = result.reason or f"it reached max_iter={self.max_iter}. Raise that"
            warn(f"{name} did not converge: {reason}.", ConvergenceWarning)
        self.n_iter_ = result.n_iter
        self.converged_ = result.converged
        self.loss_curve_ = np.array(result.history)
        return result.solution

    def _record_update(self, n_steps: int, loss: float) -> None:
        """Extend the record by one call of `partial_fit`."""
        self.n_iter_ = getattr(self, "n_iter_", 0) + n_steps
        self.converged_ = False
        self.loss_curve_ = np.append(getattr(self, "loss_curve_", []), loss)

    def _earlier_components(self) -> Array | None:
        """Return the map to resume from, in a warm start or in `partial_fit`."""
        return getattr(self, "components_", None)


class StochasticLearner(IterativeLearner):
    """A learner whose objective serves both L-BFGS and stochastic descent."""

    _rules = {
        "solver": params.one_of("auto", "lbfgs", "sgd"),
        "batch_size": params.integer(8),
    }
    _runs_on_dask = True

    def _is_stochastic(self, rows: Rows) -> bool:
        limit = _SGD_POINTS if len(rows.shape) == 2 else _SGD_TUPLES
        if rows.is_remote and self.solver == "sgd":
            raise ValueError(
                "solver='sgd' cannot run on a Dask array, as every batch would travel. "
                "Use solver='lbfgs', or call partial_fit on one block at a time."
            )
        if self.solver == "auto":
            return len(rows) > limit and not rows.is_remote
        return self.solver == "sgd"

    def _descend(
        self, draw: Callable[[], Objective], n_rows: int, start: Array
    ) -> Array:
        """Take about one pass of steps over `n_rows`, going on from earlier calls."""
        adam = Adam(**getattr(self, "_adam_", {"x": start}))
        n_steps = max(_MIN_STEPS, -(-n_rows // self.batch_size))
        losses = []
        with progress_bar(type(self).__name__, self.verbose) as report:
            for _ in range(n_steps):
                losses.append(adam.step(draw()))
                report(losses[-1])
        self._record_update(n_steps, float(np.mean(losses)))
        # Plain containers, so that a pickle names no private class.
        self._adam_ = vars(adam)
        return adam.x
