"""What some learners offer besides their metric."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import Tags

from ._numerics.arrays import Array
from ._solvers import Result
from ._typing import BaseEstimator, Self


class _SupervisedMixin(BaseEstimator):
    """Tell scikit-learn that `fit` needs a target."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _IterativeMixin:
    """The record of how a solver went."""

    n_iter_: int
    converged_: bool
    loss_curve_: Array

    def _record(self, result: Result[Any]) -> Self:
        """Record a run, in place of earlier ones."""
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self.loss_curve_ = np.array(result.history)
        return self

    def _record_batch(self, result: Result[Any]) -> Self:
        """Extend the record by one call of `partial_fit`."""
        self.n_iter_ = getattr(self, "n_iter_", 0) + result.n_iter
        self.converged_ = False
        self.loss_curve_ = np.append(getattr(self, "loss_curve_", []), result.history)
        return self
