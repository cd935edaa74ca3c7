"""A few rounds of k-means, for callers that run it many times over.

scikit-learn's `KMeans` would start threads of its own, and warn of duplicates.
"""

import numpy as np

from .._numerics.arrays import Array, group_sums
from .._search.brute import nearest_centre


def lloyd(X: Array, centres: Array, n_rounds: int) -> tuple[Array, Array]:
    """Return the moved centres, and the rows' clusters. An empty one stays put."""
    labels = np.full(len(X), -1)
    for _ in range(n_rounds):
        before, labels = labels, nearest_centre(X, centres)
        if np.array_equal(before, labels):
            break
        sizes = np.bincount(labels, minlength=len(centres))[:, None]
        means = group_sums(X, labels, len(centres)) / np.maximum(sizes, 1)
        centres = np.where(sizes > 0, means, centres)
    return centres, labels
