"""The class that the neighbours of a row vote for."""

import numpy as np

from .._numerics.arrays import Array


def vote(neighbor_codes: Array, n_classes: int) -> Array:
    """Return the share of each class among each row's neighbours."""
    n, k = neighbor_codes.shape
    bins = neighbor_codes + n_classes * np.arange(n)[:, None]
    return np.bincount(bins.ravel(), minlength=n * n_classes).reshape(n, -1) / k


def majority(neighbor_codes: Array) -> Array:
    """Return each row's commonest class; a tie goes to the nearer neighbour."""
    support = np.zeros(neighbor_codes.shape, np.intp)
    for voter in neighbor_codes.T:
        support += neighbor_codes == voter[:, None]
    return neighbor_codes[np.arange(len(support)), support.argmax(axis=1)]
