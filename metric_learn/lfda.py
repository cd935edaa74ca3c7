"""Local Fisher Discriminant Analysis (Sugiyama, 2007).

Within a class of n_c points, ``A_ij = exp(-|x_i - x_j|² / (s_i s_j))``, where s_i is
the distance to the k-th neighbour. With ``S(W) = ½ Σ W_ij (x_i - x_j)(x_i - x_j)ᵀ``,
the within scatter has weights ``A_ij / n_c``, and the between scatter has
``A_ij (1/n - 1/n_c)`` in a class and ``1/n`` across classes. The components solve
``S_b v = λ S_w v``.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._data.blocks import total
from ._data.classes import Classes
from ._data.labelled import Labelled
from ._data.moments import Moments, centre
from ._data.units import in_units, point_units
from ._mixins import _SupervisedMixin
from ._numerics.arrays import Array, decay, tiles
from ._numerics.linalg import (
    fix_signs,
    shrinkage_share,
    shrunk,
    with_rows,
    within_whitening,
)
from ._numerics.threads import parallel_map
from ._search.brute import distance_factors
from ._typing import Preprocessor, Self
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import classified
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: The neighbour that sets a point's scale, as in the paper.
_DEFAULT_K = 7
#: Below this power of the eigenvalues, the worst directions would count too much.
_LEAST_POWER = 0.25


def _local_scatter(X: Array, k: int) -> Array:
    """Return S(A) for the centred points of one class."""
    left, right = distance_factors(X)
    parts = tiles(len(X), len(X))
    k = min(k, len(X) - 1)

    def kth_distance(rows: slice) -> Array:
        # The point itself comes first, so position k is its k-th neighbour.
        return np.partition(left[rows] @ right, k)[:, k].copy()

    squared = np.concatenate(list(parallel_map(kth_distance, parts)))
    # Duplicates are at distance zero, up to the rounding of the product.
    apart = squared > 1e-13 * left[:, -2]
    inverse = np.where(apart, squared, np.inf) ** -0.5
    left, right = -inverse[:, None] * left, right * inverse
    extended = np.column_stack([X, np.ones(len(X))]) * apart[:, None]

    def tile_scatter(rows: slice) -> Array:
        sums = decay(left[rows] @ right) @ extended
        return extended[rows, :-1].T @ (sums[:, -1:] * X[rows] - sums[:, :-1])

    local = total(parallel_map(tile_scatter, parts))
    return (local + local.T) / 2


def lfda_scatters(data: Labelled, k: int) -> tuple[Array, Array, Array]:
    """Return the local within and between scatter, and the units that they are in.

    It reads one class at a time.
    """
    n, points, classes = len(data), data.points, Classes(data.target)
    overall = points.map(Moments.of).reduce().scatter
    units = point_units(data, np.diag(overall) / n)

    def of_class(label: int) -> tuple[Array, Array]:
        start, size = classes.starts[label], classes.sizes[label]
        _, X = centre(points.select(classes.order[start : start + size]).read())
        X *= units
        local = _local_scatter(X, k)
        return local / size, local * (1 / n - 1 / size) - X.T @ X * (size / n)

    labels = np.flatnonzero(classes.sizes > 1).tolist()
    if not labels:
        return np.zeros_like(overall), in_units(overall, units), units
    # Threads take whole classes, unless there are too few to share out.
    run = parallel_map if classes.sizes.max() < n / 3 else map
    within, between = total(run(of_class, labels))
    return within, between + in_units(overall, units), units


def fit_lfda(
    data: Labelled,
    n_components: int | None,
    k: int,
    embedding_type: str,
    shrinkage: float | str | None,
) -> Array:
    """Return the components."""
    n_components = params.check_n_components(n_components, data.points.n_features)
    within, between, units = lfda_scatters(data, k)
    n_classes, power = data.target.max() + 1, 1.0
    if shrinkage == "auto":
        # From few points the eigenvalues come out too far apart, so they are evened.
        trust = 1 - shrinkage_share(within, len(data) - n_classes)
        power = max(trust**3, _LEAST_POWER)
    within = shrunk(within, shrinkage, len(data) - n_classes)
    vectors = within_whitening(within, within + between)[1][:, :n_components]
    # With one class every eigenvalue is zero, which would leave no metric.
    if embedding_type == "weighted" and n_classes > 1:
        values = np.einsum("ij,ij->j", vectors, between @ vectors)
        vectors = vectors * np.maximum(values, 0) ** (power / 2)
    elif embedding_type == "orthonormalized":
        vectors = fix_signs(np.linalg.qr(vectors)[0])
    return with_rows(vectors.T * units, n_components)


class LFDA(_SupervisedMixin, MahalanobisMixin):
    """Local Fisher Discriminant Analysis: LDA for classes with several modes.

    Parameters
    ----------
    n_components : int, default=None
        The dimension of the embedding. None keeps `n_features`.
    k : int, default=None
        Each point's scale is the distance to this neighbour in its class, or to the
        farthest in a small class. None means 7.
    embedding_type : {'weighted', 'orthonormalized', 'plain'}, default='weighted'
        Scale each direction by the root of its eigenvalue, orthonormalise the
        directions, or leave them with unit local variance.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    unlabeled : label, 'auto' or None, default='auto'
        The value of `y` that marks a row as unlabelled; such rows are left out. With
        'auto' or None, every value is a class, but 'auto' warns of a -1 that looks like
        a marker.
    shrinkage : float, 'auto' or None, default=None
        How far to shrink each covariance toward a multiple of the identity, from 0 to
        1. 'auto' shrinks more when there are few samples per feature. See
        :ref:`shrinkage`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from metric_learn import LFDA
    >>> LFDA(n_components=2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    _rules = {
        "k": params.COUNT | params.NONE,
        "embedding_type": params.one_of("weighted", "orthonormalized", "plain"),
    }

    def __init__(
        self,
        n_components: int | None = None,
        k: int | None = None,
        embedding_type: Literal["weighted", "orthonormalized", "plain"] = "weighted",
        preprocessor: Preprocessor = None,
        *,
        unlabeled: Hashable = "auto",
        shrinkage: float | Literal["auto"] | None = None,
    ) -> None:
        self.n_components = n_components
        self.k = k
        self.embedding_type = embedding_type
        self.preprocessor = preprocessor
        self.unlabeled = unlabeled
        self.shrinkage = shrinkage

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,)
            The class of each point.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        points, k = self._read(X, Accepts()), self.k or _DEFAULT_K
        data = classified(points, y, self.unlabeled, lenient=True)
        self.components_ = fit_lfda(
            data, self.n_components, k, self.embedding_type, self.shrinkage
        )
        return self
