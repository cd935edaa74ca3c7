"""The best cut-off between similar and dissimilar pairs."""

import numpy as np

from .._numerics.arrays import Array


def best_threshold(
    distances: Array,
    similar: Array,
    weights: Array,
    strategy: str = "accuracy",
    min_rate: float | None = None,
    beta: float = 1.0,
) -> float:
    """Return the distance of the last pair to accept; the least among equals."""
    order = np.argsort(distances)
    distances, similar, weights = distances[order], similar[order], weights[order]
    # A cut can only fall after the last of a run of tied distances.
    cuts = np.flatnonzero(np.r_[distances[1:] > distances[:-1], True])
    thresholds = np.r_[np.nextafter(distances[0], -np.inf), distances[cuts]]
    true_positives = np.r_[0, np.cumsum(weights * similar)[cuts]]
    false_positives = np.r_[0, np.cumsum(weights * ~similar)[cuts]]
    positives, negatives = true_positives[-1], false_positives[-1]
    true_negatives = negatives - false_positives

    if strategy == "accuracy":
        merit = true_positives + true_negatives
    elif strategy == "f_beta":
        size = beta**2 * positives + true_positives + false_positives
        merit = true_positives / np.where(size > 0, size, 1)
    elif strategy == "max_tpr":
        merit = np.where(true_negatives / negatives >= min_rate, true_positives, -1)
    else:
        merit = np.where(true_positives / positives >= min_rate, true_negatives, -1)
    return float(thresholds[np.argmax(merit >= merit.max() * (1 - 1e-12))])
