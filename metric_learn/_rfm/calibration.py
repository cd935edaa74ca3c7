"""Classes as the targets of a regression, and its predictions as probabilities."""

from __future__ import annotations

from math import ceil
from typing import TypedDict

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from .._numerics.arrays import Array, unit_length
from .fit import Model

#: Up to this many classes each have a column. More share that many, as random codes.
_MOST_COLUMNS = 128
#: Below this score, its logarithm gives way to a curve that also takes negative ones.
_KNEE = 0.02
#: The scores that the scaling is fitted on, at most.
_MOST_SCORES = 2**19
#: The shares of the corrections that are compared.
_SHARES = 1.0, 0.5, 0.0


class SoftmaxScaling(TypedDict):
    """A class's logit is its bias, plus `slopes` times its score and the log of that.

    The score is the product of a prediction with the class's row of the `codebook`.
    """

    codebook: Array
    slopes: Array
    biases: Array


def make_codebook(codes: Array) -> Array:
    """Return a target of length 1 for each class, whatever its name."""
    _, first = np.unique(codes, return_index=True)
    if len(first) <= _MOST_COLUMNS:
        return np.eye(len(first))
    drawn = np.random.default_rng(0).standard_normal((len(first), _MOST_COLUMNS))
    return unit_length(drawn)[0][np.argsort(np.argsort(first))]


def _features(predictions: Array, codebook: Array) -> Array:
    scores = predictions @ codebook.T
    return np.stack([scores, np.arcsinh(scores / (2 * _KNEE))], axis=-1)


def fit_softmax_scaling(
    predictions: Array, codes: Array, weights: Array, codebook: Array
) -> tuple[SoftmaxScaling, float]:
    """Minimise the log loss of predictions made without the row. Also return that."""
    n_classes = len(codebook)
    some = slice(None, None, ceil(len(codes) * n_classes / _MOST_SCORES))
    features, weights = _features(predictions[some], codebook), weights[some, None]
    # One observation's worth of doubt keeps the slopes finite where no row is wrong.
    size = weights.sum() + 1
    wanted = np.full(features.shape[:2], 1 / (size * n_classes))
    wanted[np.arange(len(wanted)), codes[some]] += 1 - 1 / size

    def objective(theta: Array) -> tuple[float, Array]:
        slopes, biases = theta[:2], theta[2:]
        logs = log_softmax(features @ slopes + biases, axis=1)
        excess = weights * (np.exp(logs) - wanted)
        loss = biases @ biases / 2 - np.vdot(weights * wanted, logs)
        gradient = np.r_[np.tensordot(excess, features), excess.sum(axis=0) + biases]
        return loss / size, gradient / size

    start = np.r_[1.0, 1.0, np.zeros(n_classes)]
    bounds = [(0, None)] * 2 + [(None, None)] * n_classes
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds)
    scaling = SoftmaxScaling(codebook=codebook, slopes=best.x[:2], biases=best.x[2:])
    return scaling, best.fun


def probabilities(scaling: SoftmaxScaling, predictions: Array) -> Array:
    """Return the probability of each class."""
    features = _features(predictions, scaling["codebook"])
    return softmax(features @ scaling["slopes"] + scaling["biases"], axis=1)


def calibrated(
    model: Model, codes: Array, codebook: Array
) -> tuple[Model, SoftmaxScaling]:
    """Return the model with the share of its corrections that suits the classes best.

    They lower the squared error, yet may only blur which class is ahead.
    """
    shares = (1.0,) if model.corrected is None else _SHARES
    fits = [
        fit_softmax_scaling(
            model.with_share(share).unseen, codes, model.weights, codebook
        )
        for share in shares
    ]
    best = int(np.argmin([loss for _, loss in fits]))
    return model.with_share(shares[best]), fits[best][0]
