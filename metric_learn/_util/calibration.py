"""Turn the distances of labelled pairs into a threshold and into probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from .._numerics.arrays import Array
from .._numerics.thresholds import STRATEGIES
from .._solvers import lbfgs
from .messages import brief
from .params import FRACTION, NON_NEGATIVE, one_of


def check_calibration(params: Any, other_spelling: Any = None) -> dict[str, Any]:
    """Return the checked arguments of `calibrate_threshold`, defaults included."""
    if params is None:
        params = {} if other_spelling is None else other_spelling
    elif other_spelling is not None:
        raise ValueError("Pass calibration_params or threshold_params, not both.")
    defaults = {"strategy": "accuracy", "min_rate": None, "beta": 1.0}
    if not isinstance(params, Mapping) or not params.keys() <= defaults.keys():
        raise ValueError(
            f"calibration_params must be a dict with keys among {list(defaults)}, got "
            f"{brief(params)}."
        )
    checked = defaults | dict(params)
    one_of(*STRATEGIES).check("strategy", checked["strategy"])
    if checked["strategy"] in ("max_tpr", "max_tnr"):
        FRACTION.check("min_rate", checked["min_rate"])
    if checked["strategy"] == "f_beta":
        NON_NEGATIVE.check("beta", checked["beta"])
    return checked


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
