"""Local Fisher Discriminant Analysis (Sugiyama, 2007).

Within a class of n_c points, ``A_ij = exp(-|x_i - x_j|² / (s_i s_j))``, where s_i is
the distance to the k-th neighbour. With ``S(W) = ½ Σ W_ij (x_i - x_j)(x_i - x_j)ᵀ``,
the within scatter has weights ``A_ij / n_c``, and the between scatter has
``A_ij (1/n - 1/n_c)`` in a class and ``1/n`` across classes. The components solve
``S_b v = λ S_w v``.
"""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._mixins import _SupervisedMixin
from ._numerics.arrays import Array, tiles
from ._numerics.blocks import total
from ._numerics.classes import Classes, distance_factors
from ._numerics.labelled import Labelled
from ._numerics.linalg import fix_signs, with_rows, within_whitening
from ._numerics.moments import Moments, centre
from ._numerics.rows import Rows
from ._numerics.threads import parallel_map
from ._typing import Preprocessor, Self
from ._util import params
from ._util.fitting import atomic
from ._util.supervision import labelled
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

#: The neighbour that sets a point's scale, as in the paper.
_DEFAULT_K = 7
#: Smaller exponents add nothing, and lead to subnormal numbers, which are very slow.
_LOWEST_EXPONENT = -200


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
        tile = left[rows] @ right
        sums = np.exp(tile.clip(_LOWEST_EXPONENT, 0, out=tile), out=tile) @ extended
        return extended[rows, :-1].T @ (sums[:, -1:] * X[rows] - sums[:, :-1])

    local = total(parallel_map(tile_scatter, parts))
    return (local + local.T) / 2


def lfda_scatters(points: Rows, classes: Classes, k: int) -> tuple[Array, Array]:
    """Return the local within and between scatter, reading one class at a time."""
    n = len(classes)

    def of_class(label: int) -> tuple[Array, Array]:
        start, size = classes.starts[label], classes.sizes[label]
        _, X = centre(points.select(classes.order[start : start + size]).read())
        local = _local_scatter(X, k)
        return local / size, local * (1 / n - 1 / size) - X.T @ X * (size / n)

    labels = np.flatnonzero(classes.sizes > 1).tolist()
    # Threads take whole classes, unless there are too few to share out.
    run = parallel_map if classes.sizes.max() < n / 3 else map
    within, between = total(run(of_class, labels))
    return within, between + points.map(Moments.of).reduce().scatter


def fit_lfda(
    data: Labelled, n_components: int | None, k: int, embedding_type: str
) -> Array:
    """Return the components."""
    n_components = params.check_n_components(n_components, data.points.n_features)
    within, between = lfda_scatters(data.points, Classes(data.target), k)
    vectors = within_whitening(within, within + between)[1][:, :n_components]
    if embedding_type == "weighted":
        values = np.einsum("ij,ij->j", vectors, between @ vectors)
        vectors = vectors * np.sqrt(np.maximum(values, 0))
    elif embedding_type == "orthonormalized":
        vectors = fix_signs(np.linalg.qr(vectors)[0])
    return with_rows(vectors.T, n_components)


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
        Turns indicators into points: an array-like indexed by position, or a callable
        from a 1D array of indicators to a 2D array. See :ref:`preprocessor`.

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
    ) -> None:
        self.n_components = n_components
        self.k = k
        self.embedding_type = embedding_type
        self.preprocessor = preprocessor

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
        data, k = labelled(self._read(X, Accepts()), y), self.k or _DEFAULT_K
        self.components_ = fit_lfda(data, self.n_components, k, self.embedding_type)
        return self
