"""Turn the distances of labelled pairs into a threshold and into probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, get_args

import numpy as np
from scipy.special import expit

from .._numerics.arrays import Array
from .._solvers import lbfgs
from .._typing import Strategy
from .messages import brief
from .params import FRACTION, NON_NEGATIVE, one_of


@dataclass(frozen=True)
class Calibration:
    """What a threshold maximises: the arguments of `calibrate_threshold`."""

    strategy: Strategy = "accuracy"
    min_rate: float | None = None
    beta: float = 1.0

    def __post_init__(self) -> None:
        one_of(*get_args(Strategy)).check("strategy", self.strategy)
        if self.bounds_a_rate:
            FRACTION.check("min_rate", self.min_rate)
        if self.strategy == "f_beta":
            NON_NEGATIVE.check("beta", self.beta)

    @property
    def bounds_a_rate(self) -> bool:
        """Whether the strategy keeps one rate above `min_rate`."""
        return self.strategy in ("max_tpr", "max_tnr")


def check_calibration(params: Any, other_spelling: Any = None) -> Calibration:
    """Return what a dict of arguments to `calibrate_threshold` asks for."""
    if params is None:
        params = {} if other_spelling is None else other_spelling
    elif other_spelling is not None:
        raise ValueError("Pass calibration_params or threshold_params, not both.")
    names = [field.name for field in fields(Calibration)]
    if not isinstance(params, Mapping) or not params.keys() <= set(names):
        raise ValueError(
            f"calibration_params must be a dict with keys among {names}, got "
            f"{brief(params)}."
        )
    return Calibration(**params)


def fit_sigmoid(scores: Array, similar: Array, weights: Array) -> Array:
    """Return the slope and intercept of Platt's sigmoid, which never decreases."""
    positives, negatives = weights @ similar, weights @ ~similar
    # Platt's softened targets keep the slope finite on separable pairs.
    targets = np.where(similar, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = weights / weights.sum()
    mean = weights @ scores
    spread = np.sqrt(weights @ (scores - mean) ** 2)
    z = (scores - mean) / (spread or 1.0)
    prior = np.log(weights @ targets / (weights @ (1 - targets)))
    if not np.ptp(scores) > 0 or weights @ (z * targets) < 1e-12:
        return np.array([0.0, prior])

    def log_loss(line: Array) -> tuple[float, Array]:
        logits = line[0] * z + line[1]
        residuals = weights * (expit(logits) - targets)
        loss = weights @ (np.logaddexp(0, logits) - targets * logits)
        return loss, np.array([residuals @ z, residuals.sum()])

    start = np.array([1.0, prior])
    slope, intercept = lbfgs(log_loss, start, max_iter=100, tol=1e-6).solution
    return np.array([slope / spread, intercept - slope * mean / spread])
