"""Clustering that is steered by answers of "same" and "different".

The clusters are Gaussians that share one covariance C, and the metric is C⁻¹. An answer
multiplies the likelihood by ``1 - noise`` if the clusters keep it, else by ``noise``.
Each row's neighbours under the metric then vote on its cluster.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._cluster.constraints import Answers
from ._cluster.fit import ClusteringProblem, fit_clusters
from ._cluster.init import one_hot
from ._cluster.inputs import (
    check_answers,
    possible_clusters,
    refuse_pairs_as_target,
    warn_of_other_rows,
)
from ._cluster.queries import suggest
from ._cluster.voting import Assigner
from ._data.strays import without_strays
from ._fitting.solver import Solver
from ._numerics.arrays import Array
from ._numerics.threads import threaded
from ._typing import ClusterMixin, Preprocessor, Seed, Self
from ._util import params
from ._util.fitting import atomic
from ._util.messages import warn
from ._util.training import Accepts
from .base_metric import MahalanobisMixin

__all__ = ["ConstrainedClustering"]

#: What ``n_init='auto'`` means, without and with an earlier model to start from.
_COLD_STARTS, _WARM_STARTS = 10, 3
#: Among more clusters a start's luck evens out, so their number falls, to one a kind.
_MANY_CLUSTERS, _LEAST_STARTS = 100, 4

_NOISE = params.Rule(
    "a number in [0, 0.5)", lambda v: params.FRACTION.accepts(v) and v < 0.5, float
)


class ConstrainedClustering(ClusterMixin, MahalanobisMixin):
    """Cluster with must-link and cannot-link pairs, and suggest what to ask next.

    The clusters and the metric are learned together, from the answers and from all
    the rows. See :ref:`clustering`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    noise : float, default=0.0
        The fraction of the answers that may be wrong, below 0.5. At 0 they are binding,
        and answers that contradict each other are an error.
    n_init : int or 'auto', default='auto'
        The number of random starts. More starts take longer, and are less likely to end
        in a poor clustering. 'auto' is 10, falling to 4 for hundreds of clusters, or 3
        with `warm_start`. If there are answers, standardised columns are tried too.
    n_neighbors : int, default=10
        The maximum number of neighbours that vote on a row's cluster, which allows
        curved boundaries. With 0 the model is a plain Gaussian mixture, and stores no
        rows.
    max_iter : int, default=300
        The maximum number of expectation-maximisation rounds for each start.
    tol : float, default=1e-3
        Stop when at most this fraction of the rows changes cluster in a round.
    warm_start : bool, default=False
        Use the previous fit as one of the starts, and keep its cluster numbers. If
        `n_clusters` changed, it starts afresh.
    verbose : bool, default=False
        Show a progress bar with the objective.
    preprocessor : array-like or callable, default=None
        Lets you pass row numbers or keys (indicators) instead of points. Either an
        array-like that is indexed by position, or a callable from a 1D array of keys to
        a 2D array of points. See :ref:`preprocessor`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The mean of each cluster's rows, in the space of `X`.
    components_ : ndarray of shape (n_features, n_features)
        The learned linear map L, after which clusters are round. Its first rows are
        the directions that separate them best.
    violated_ : ndarray of shape (n_pairs,)
        True for each answer that `labels_` contradicts.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they came from a DataFrame.

    Examples
    --------
    >>> from metric_learn.cluster import ConstrainedClustering
    >>> X = [[0, 0], [0, 5], [0, 9], [1, 0], [1, 5], [1, 9]]
    >>> model = ConstrainedClustering(2, random_state=0)
    >>> labels = model.fit_predict(X, pairs=[[0, 2], [0, 3]], pair_y=[True, False])
    >>> labels == labels[0]
    array([ True,  True,  True, False, False, False])
    >>> model.suggest_pairs(X, 2).shape
    (2, 2)
    """

    labels_: Array
    cluster_centers_: Array
    violated_: Array
    _rules = {
        "max_iter": params.COUNT,
        "n_clusters": params.COUNT,
        "n_init": params.COUNT | params.AUTO,
        "n_neighbors": params.integer(0),
        "noise": _NOISE,
    }
    #: The fields of an `Assigner` and of `Answers`, so that a pickle names neither.
    _assigner_: dict[str, Any]
    _answers_: dict[str, Any]

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        noise: float = 0.0,
        n_init: int | Literal["auto"] = "auto",
        n_neighbors: int = 10,
        max_iter: int = 300,
        tol: float = 1e-3,
        warm_start: bool = False,
        verbose: bool = False,
        preprocessor: Preprocessor = None,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.noise = noise
        self.n_init = n_init
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.preprocessor = preprocessor
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        pairs: ArrayLike | None = None,
        pair_y: ArrayLike | None = None,
    ) -> Self:
        """Learn the clusters and the metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : None
            Ignored. Pass the answers as `pairs` and `pair_y`.
        pairs : array-like of shape (n_pairs, 2), optional
            The positions in `X` of the rows that were asked about. Give all the
            answers so far, also with `warm_start`.
        pair_y : array-like of shape (n_pairs,), optional
            +1 or True for a must-link pair; -1, 0 or False for a cannot-link pair.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        refuse_pairs_as_target(y, pairs)
        warm = self.warm_start and self._has_model()
        points = self._read(X, Accepts(), warm=warm).read()
        answers = check_answers(pairs, pair_y, points, self.noise)
        n_clusters = possible_clusters(self.n_clusters, points, answers)
        earlier = None
        if warm and len(self.cluster_centers_) == n_clusters:
            earlier = Assigner(**self._assigner_).probabilities(points).T
        cold = np.clip(
            _COLD_STARTS * _MANY_CLUSTERS // n_clusters, _LEAST_STARTS, _COLD_STARTS
        )
        auto = int(cold) if earlier is None else _WARM_STARTS
        n_init = auto if self.n_init == "auto" else self.n_init
        problem = ClusteringProblem(n_clusters, n_init, self.n_neighbors)
        solver = Solver.of(self, self.tol, self.random_state)
        result = fit_clusters(problem, points, answers, solver, earlier)
        found = result.solution
        violated = answers.broken_by(found.labels)
        if violated.any() and not self.noise:
            warn(
                f"{violated.sum()} answer(s) of 'different' could not be kept in "
                f"{n_clusters} cluster(s); violated_ marks them. Raise n_clusters, or "
                "set noise if some answers may be wrong."
            )
        members = one_hot(found.labels, n_clusters)
        self.labels_, self.violated_ = found.labels, violated
        self.cluster_centers_ = members @ points / members.sum(axis=1, keepdims=True)
        self.components_ = found.components
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self._assigner_, self._answers_ = vars(found.assigner), vars(answers)
        self._responsibilities_ = found.responsibilities
        return self

    def fit_predict(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        pairs: ArrayLike | None = None,
        pair_y: ArrayLike | None = None,
    ) -> Array:
        """Learn the clusters and the metric, and return the cluster of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.
        y : None
            Ignored. Pass the answers as `pairs` and `pair_y`.
        pairs : array-like of shape (n_pairs, 2), optional
            The positions in `X` of the rows that were asked about. Give all the
            answers so far, also with `warm_start`.
        pair_y : array-like of shape (n_pairs,), optional
            +1 or True for a must-link pair; -1, 0 or False for a cannot-link pair.

        Returns
        -------
        ndarray of shape (n_samples,)
            `labels_`.
        """
        return self.fit(X, y, pairs=pairs, pair_y=pair_y).labels_

    @threaded
    def predict_proba(self, X: ArrayLike) -> Array:
        """Estimate the probability of each cluster, from a row's features alone.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            The probabilities. Lazy for a Dask array.
        """
        rows, model = self._input(X), Assigner(**self._assigner_)
        return rows.map(model.probabilities).stack((len(model.linear),))

    def predict(self, X: ArrayLike) -> Array:
        """Return each row's likeliest cluster, from its features alone.

        For a training row, prefer `labels_`, which also uses the answers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points, or 1D indicators if there is a preprocessor.

        Returns
        -------
        ndarray of shape (n_samples,)
            The clusters. Lazy for a Dask array.
        """
        return self.predict_proba(X).argmax(axis=1)

    @threaded
    def suggest_pairs(self, X: ArrayLike, n_pairs: int = 10) -> Array:
        """Choose the pairs that are most worth asking about next.

        It skips pairs that were already answered, and pairs whose answer follows from
        earlier answers, apart from those in `violated_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            What was given to `fit`, in the same order.
        n_pairs : int, default=10
            How many to choose.

        Returns
        -------
        ndarray of shape (n_pairs, 2)
            Positions in `X`, the best pairs first. There are fewer only when no more
            questions are open.
        """
        n_pairs = params.integer(0).check("n_pairs", n_pairs)
        rows = without_strays(self._local_points(X, "X"))
        if len(rows) != len(self.labels_):
            raise ValueError(
                f"X must be the {len(self.labels_)} rows that were given to fit, which "
                f"the answers refer to, but has {len(rows)}."
            )
        model = Assigner(**self._assigner_)
        Z = rows.map(model.embed).stack((model.space.shape[1],))
        warn_of_other_rows(Z, self.labels_, model.embed(self.cluster_centers_))
        answers = Answers(**self._answers_)
        return suggest(Z, self._responsibilities_, self.labels_, answers, n_pairs)
