"""Pictures of a fitted learner, in the style of scikit-learn's displays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ._numerics.arrays import Array, as_dense
from ._numerics.linalg import fix_signs, with_rows
from ._typing import Axes, BaseEstimator, Self
from ._util import params
from ._util.extras import import_extra
from ._util.frames import column_names, row_labels
from ._util.inputs import check_rows
from ._util.labels import check_pair_labels, check_vector
from ._util.preprocessor import load
from ._util.values import check_array
from ._wrapped import unwrap
from .inspection import explain_distance
from .triplet_embedding import TripletEmbedding

__all__ = [
    "DistanceExplanationDisplay",
    "EmbeddingDisplay",
    "ItemMapDisplay",
    "LossCurveDisplay",
    "MetricMatrixDisplay",
    "PairDistanceDisplay",
]

#: Beyond these, a legend, tick labels and a heat map can no longer be read.
_MAX_LEGEND, _MAX_TICKS, _MAX_MATRIX = 20, 40, 2000
#: Beyond this many, the bars of single pairs cannot be told apart.
_MAX_PAIRS = 10
#: Beyond this many, the names of items hide the map.
_MAX_NAMES = 100


def _axes(ax: Any, n: int = 1) -> Any:
    if ax is not None:
        if np.size(ax) != n:
            raise ValueError(f"ax must hold {n} Axes, got {np.size(ax)}.")
        return ax
    plt = import_extra("matplotlib.pyplot", "plot")
    return plt.subplots(1, n, figsize=(1 + 4.5 * n, 4.2), layout="constrained")[1]


def _learner(
    estimator: BaseEstimator, *attributes: str, X: Any = None
) -> tuple[Any, Any]:
    """Return the fitted learner inside, if it has any of the attributes."""
    check_is_fitted(estimator)
    learner, X = unwrap(estimator, X)
    if not any(hasattr(learner, name) for name in attributes):
        raise TypeError(f"{type(learner).__name__} has no {attributes[0]} to plot.")
    return learner, X


def _plane(Z: Any) -> Array:
    """Project on the two principal components."""
    Z = np.asarray(as_dense(Z), dtype=float)
    Z = Z - Z.mean(axis=0)
    axes = fix_signs(np.linalg.svd(Z, full_matrices=False)[2][:2].T)
    return Z @ with_rows(axes.T, 2).T


class EmbeddingDisplay:
    """The points before and after a learner, each on its principal components.

    Parameters
    ----------
    before, after : ndarray of shape (n_samples, 2)
        The coordinates.
    y : ndarray of shape (n_samples,), optional
        Classes or real values to colour the points by.
    name : str, default='Learned metric'
        The title of the second panel.
    """

    def __init__(
        self,
        before: Array,
        after: Array,
        y: ArrayLike | None = None,
        name: str = "Learned metric",
    ) -> None:
        self.before, self.after, self.y, self.name = before, after, y, name

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        ax: Sequence[Axes] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw `X` as the learner receives it, and as it transforms it.

        Parameters
        ----------
        estimator : estimator
            A fitted learner, or a Pipeline that ends in one.
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : array-like of shape (n_samples,), optional
            Classes or real values to colour the points by.
        ax : two matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to `scatter`.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        learner, X = _learner(estimator, "transform", X=X)
        if isinstance(learner, TripletEmbedding) and not len(learner.mean_):
            raise TypeError(
                "Items without features have no 'before'. Use ItemMapDisplay."
            )
        after = learner.transform(X)
        before = load(check_rows(X, "X", getattr(learner, "preprocessor", None))[0])
        y = None if y is None else check_vector(y, len(before))
        display = cls(_plane(before.read()), _plane(after), y, type(learner).__name__)
        return display.plot(ax, **kwargs)

    def plot(self, ax: Sequence[Axes] | None = None, **kwargs: Any) -> Self:
        """Draw the two panels.

        Parameters
        ----------
        ax : two matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to `scatter`.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        self.ax_ = np.ravel(_axes(ax, 2))
        self.figure_ = self.ax_[0].figure
        style: dict[str, Any] = {"s": 14, "linewidths": 0}
        names, codes = np.unique([] if self.y is None else self.y, return_inverse=True)
        if 0 < len(names) <= _MAX_LEGEND:
            n = 10 if len(names) <= 10 else 20
            style |= {"c": codes, "cmap": f"tab{n}", "vmin": -0.5, "vmax": n - 0.5}
        elif len(names):
            style["c"] = self.y if names.dtype.kind in "iuf" else codes
        panels = {"Euclidean": self.before, f"After {self.name}": self.after}
        for axes, (title, Z) in zip(self.ax_, panels.items(), strict=True):
            points = axes.scatter(*Z.T, **style | kwargs)
            axes.set(title=title, xticks=[], yticks=[])
            axes.set_aspect("equal", adjustable="datalim")
        if 0 < len(names) <= _MAX_LEGEND:
            handles = points.legend_elements(num=None)[0]
            axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))
        elif len(names):
            self.figure_.colorbar(points, ax=axes)
        return self


class ItemMapDisplay:
    """The items of a :class:`~metric_learn.TripletEmbedding`, with their names.

    Parameters
    ----------
    positions : ndarray of shape (n_items, 2)
        The coordinates.
    names : array-like of shape (n_items,), optional
        What to write beside the items.
    """

    def __init__(self, positions: Array, names: ArrayLike | None = None) -> None:
        self.positions, self.names = positions, names

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        names: ArrayLike | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the first two axes of the map.

        Parameters
        ----------
        estimator : estimator
            A fitted TripletEmbedding.
        names : array-like of shape (n_items,), optional
            A name for each of `items_`. By default their labels, for up to 100 items.
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to `scatter`.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        learner, _ = _learner(estimator, "items_")
        items = learner.items_
        if names is not None:
            names = check_vector(names, len(items), "names")
        elif items.ndim == 1 and len(items) <= _MAX_NAMES:
            names = items
        return cls(with_rows(learner.embedding_.T[:2], 2).T, names).plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the map.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to `scatter`.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        self.ax_ = ax = _axes(ax)
        self.figure_ = ax.figure
        ax.scatter(*self.positions.T, **{"s": 14} | kwargs)
        style = {"xytext": (3, 3), "textcoords": "offset points", "fontsize": "small"}
        if self.names is not None:
            for name, place in zip(np.asarray(self.names), self.positions, strict=True):
                ax.annotate(str(name), place, **style)
        ax.set(xticks=[], yticks=[], xmargin=0.15, ymargin=0.1)  # room for the names
        ax.set_aspect("equal", adjustable="datalim")
        return self


class PairDistanceDisplay:
    """Histograms of the distances of similar and of dissimilar pairs.

    Parameters
    ----------
    distances : ndarray of shape (n_pairs,)
        The distances; for a similarity, minus the scores.
    similar : ndarray of bool of shape (n_pairs,)
        Which pairs are similar.
    threshold : float, optional
        Where to draw the line between them.
    """

    def __init__(
        self, distances: Array, similar: Array, threshold: float | None = None
    ) -> None:
        self.distances, self.similar, self.threshold = distances, similar, threshold

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        pairs: ArrayLike,
        y: ArrayLike,
        *,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the learner's distances, and its threshold if it has one.

        Parameters
        ----------
        estimator : estimator
            A fitted learner, or a Pipeline that ends in one.
        pairs : array-like of shape (n_pairs, 2, n_features)
            The pairs, or (n_pairs, 2) indicators if there is a preprocessor.
        y : array-like of shape (n_pairs,)
            +1 or True for a similar pair; -1, 0 or False for a dissimilar one.
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to the matplotlib call that draws the data.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        learner, pairs = _learner(estimator, "pair_score", X=pairs)
        distances = -np.asarray(learner.pair_score(pairs))
        similar, _ = check_pair_labels(y, len(distances))
        threshold = getattr(learner, "threshold_", None)
        return cls(distances, similar, threshold).plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the histograms.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to the matplotlib call that draws the data.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        self.ax_ = ax = _axes(ax)
        self.figure_ = ax.figure
        style = {"bins": np.histogram_bin_edges(self.distances, 40), "alpha": 0.6}
        for label, chosen in (("similar", self.similar), ("dissimilar", ~self.similar)):
            ax.hist(self.distances[chosen], **{"label": label} | style | kwargs)
        if self.threshold is not None:
            ax.axvline(self.threshold, color="k", linestyle="--", label="threshold")
        name = "distance" if self.distances.min() >= 0 else "minus similarity"
        ax.set(xlabel=name, ylabel="pairs")
        ax.legend()
        return self


class MetricMatrixDisplay:
    """The Mahalanobis or bilinear matrix as a heat map.

    Parameters
    ----------
    matrix : ndarray of shape (n_features, n_features)
        The matrix.
    feature_names : array-like of str, optional
        The labels of its rows and columns, shown for up to 40 features.
    """

    def __init__(self, matrix: Array, feature_names: ArrayLike | None = None) -> None:
        self.matrix, self.feature_names = matrix, feature_names

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        feature_names: ArrayLike | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the learner's matrix.

        Parameters
        ----------
        estimator : estimator
            A fitted learner, or a Pipeline that ends in one.
        feature_names : array-like of str, optional
            By default, those that the learner saw in `fit`.
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to the matplotlib call that draws the data.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        getters = "get_mahalanobis_matrix", "get_bilinear_matrix"
        learner, _ = _learner(estimator, *getters)
        n = learner._geometry().n_features
        if n > _MAX_MATRIX:
            raise ValueError(
                f"{n} features are too many to plot; the limit is {_MAX_MATRIX}."
            )
        if feature_names is None:
            feature_names = getattr(learner, "feature_names_in_", None)
        else:
            check_vector(feature_names, n, "feature_names")
        matrix = next(getattr(learner, g) for g in getters if hasattr(learner, g))()
        return cls(as_dense(matrix), feature_names).plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to the matplotlib call that draws the data.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        self.ax_ = ax = _axes(ax)
        self.figure_ = ax.figure
        limit = np.abs(self.matrix).max()
        style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        self.figure_.colorbar(ax.imshow(self.matrix, **style | kwargs), ax=ax)
        if len(self.matrix) <= _MAX_TICKS:
            ticks = np.arange(len(self.matrix))
            names = ticks if self.feature_names is None else self.feature_names
            ax.set_xticks(ticks, names, rotation=90, fontsize="small")
            ax.set_yticks(ticks, names, fontsize="small")
        return self


class LossCurveDisplay:
    """The objective of an iterative learner during training.

    Parameters
    ----------
    loss_curve : ndarray
        The recorded values.
    name : str, optional
        The label of the curve.
    """

    def __init__(self, loss_curve: Array, name: str | None = None) -> None:
        self.loss_curve, self.name = loss_curve, name

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, *, ax: Axes | None = None, **kwargs: Any
    ) -> Self:
        """Draw the learner's `loss_curve_`.

        Parameters
        ----------
        estimator : estimator
            A fitted learner, or a Pipeline that ends in one.
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to the matplotlib call that draws the data.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        learner, _ = _learner(estimator, "loss_curve_")
        return cls(learner.loss_curve_, type(learner).__name__).plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to the matplotlib call that draws the data.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        self.ax_ = ax = _axes(ax)
        self.figure_ = ax.figure
        steps = np.arange(1, len(self.loss_curve) + 1)
        style = {"label": self.name, "marker": "."}
        (line,) = ax.plot(steps, self.loss_curve, **style | kwargs)
        ax.set(xlabel="iteration", ylabel="objective")
        ax.locator_params(axis="x", integer=True)
        if not line.get_label().startswith("_"):
            ax.legend()
        return self


class DistanceExplanationDisplay:
    """The columns that separate pairs of rows, as bars.

    Each pair has a bar for each column. Of more than 10 pairs, the mean is drawn.

    Parameters
    ----------
    explanation : DataFrame or array-like of shape (n_pairs, n_columns)
        What :func:`~metric_learn.inspection.explain_distance` returned.
    feature_names : array-like of str, optional
        The labels of the columns; by default those of a DataFrame.
    """

    def __init__(
        self, explanation: ArrayLike, feature_names: ArrayLike | None = None
    ) -> None:
        self.explanation, self.feature_names = explanation, feature_names

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        A: ArrayLike,
        B: ArrayLike,
        *,
        feature_names: ArrayLike | None = None,
        max_columns: int = 10,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw how much nearer the rows would be if they agreed in each column.

        Parameters
        ----------
        estimator : estimator
            A fitted learner, a Pipeline that ends in one, or a fitted
            :class:`~metric_learn.neighbors.MetricNearestNeighbors`.
        A, B : DataFrame or array-like of shape (n_pairs, n_columns)
            Row i of each makes a pair. A single row is paired with each of the other's.
        feature_names : array-like of str, optional
            The labels of the columns; by default those of a DataFrame.
        max_columns : int, default=10
            How many columns to show, those that matter most on top.
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed on to the matplotlib call that draws the data.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        display = cls(explain_distance(estimator, A, B), feature_names)
        return display.plot(ax, max_columns=max_columns, **kwargs)

    def plot(
        self, ax: Axes | None = None, *, max_columns: int = 10, **kwargs: Any
    ) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default in a new figure.
        max_columns : int, default=10
            How many columns to show, those that matter most on top.
        **kwargs : dict
            Passed on to the matplotlib call that draws the data.

        Returns
        -------
        display : object
            The display, with `figure_` and `ax_`.
        """
        max_columns = params.COUNT.check("max_columns", max_columns)
        values = check_array(self.explanation, "explanation", (None, None))
        n_pairs, n_columns = values.shape
        names: Any = column_names(self.explanation) or range(n_columns)
        if self.feature_names is not None:
            names = check_vector(self.feature_names, n_columns, "feature_names")
        shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:max_columns]
        index = row_labels(self.explanation) or range(n_pairs)
        labels = [f"row {label}" for label in index]
        if n_pairs > _MAX_PAIRS:
            values, labels = values.mean(axis=0)[None], [f"mean of {n_pairs} pairs"]

        self.ax_ = ax = _axes(ax)
        self.figure_ = ax.figure
        ticks, height = np.arange(len(shown)), 0.8 / len(values)
        for i, (label, row) in enumerate(zip(labels, values, strict=True)):
            style = {"height": height, "align": "edge", "label": label}
            ax.barh(ticks - 0.4 + i * height, row[shown], **style | kwargs)
        ax.axvline(0, color="k", linewidth=0.8)
        ax.set_yticks(ticks, [str(names[j]) for j in shown])
        ax.set(xlabel="nearer by, if they agreed", ylim=(len(shown) - 0.5, -0.5))
        ax.legend()
        return self
