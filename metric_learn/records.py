"""A similarity of raw records (Bilenko and Mooney, 2003; Fellegi and Sunter, 1969).

The score is linear in comparisons of two records: overlaps of the words, character
n-grams and codes in each text column and in all of them, differences of numbers and
dates, cosines of vectors, and which particular words both or only one of them has.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from ._classifiers import _PairsClassifierMixin
from ._data.rows import Rows
from ._data.sampling import projection_keys
from ._data.tuples import Tuples
from ._fitting.calibration import Scored, fit_sigmoid
from ._fitting.solver import Solver
from ._mixins import _IterativeMixin
from ._numerics.arrays import Array, Matrix, pick
from ._numerics.threads import threaded
from ._records.candidates import searcher
from ._records.comparisons import RecordScore
from ._records.encoder import Encoder
from ._records.fields import Kind, infer_fields
from ._records.fit import Labels, field_weights, fit_records
from ._records.linking import (
    best_assignment,
    context_logits,
    entities,
    fit_context,
    scored_candidates,
)
from ._records.table import (
    check_pairs,
    n_records,
    read_table,
    row_numbers,
    warn_if_not_offset,
    with_columns,
)
from ._typing import Seed, Self
from ._util import params
from ._util.calibration import check_calibration
from ._util.fitting import atomic
from ._util.labels import check_groups, check_pair_labels, factorize
from ._util.preprocessor import check_positions
from ._util.report import ResultsTable
from ._util.values import check_weights
from .infonce import InfoNCE

#: The folds on which the threshold is set, unless `calibration_params` says otherwise.
_N_FOLDS = 3
#: From fewer matches than this, no map of vectors is learned.
_FEWEST_MATCHES = 20

_FIELDS = params.Rule(
    f"a dict from columns to {', '.join(map(repr, get_args(Kind)))} or None",
    lambda v: (
        isinstance(v, Mapping)
        and all(kind in (*get_args(Kind), None) for kind in v.values())
    ),
)


def _fit_map(seed: int, pairs: Array, groups: Array | None) -> tuple[Array, Array]:
    if len(pairs) < _FEWEST_MATCHES or not np.ptp(pairs, axis=(0, 1)).any():
        return np.eye(pairs.shape[2]), np.zeros(pairs.shape[2])
    groups = groups if groups is not None and np.ptp(groups) else None
    model = InfoNCE(random_state=seed).fit(pairs, groups=groups)
    return model.components_, model.mean_


def _or_matches(y: ArrayLike | None, n: int) -> ArrayLike:
    return np.ones(n, int) if y is None else y


def _score_two(model: RecordSimilarity, first: Any, second: Any) -> float:
    sides = (
        [record] if isinstance(record, str) else record for record in (first, second)
    )
    return float(model.pairwise_score(*sides)[0, 0])


class RecordSimilarity(_PairsClassifierMixin, _IterativeMixin):
    """Learn from pairs how alike two raw records are, to link, deduplicate or search.

    The records are the rows of a frame, with text, categories, numbers, dates or
    vectors, and missing values. Wherever a method takes points, it takes such a frame,
    whose columns are matched by name, or row numbers of `preprocessor`. See
    :ref:`records`.

    Parameters
    ----------
    fields : dict, default=None
        The kind of some columns: 'text', 'category', 'number', 'date', 'vector', or
        None to ignore one. That of the others is inferred from their values.
    preprocessor : DataFrame, list of DataFrame or list of str, default=None
        The records that pairs refer to by row number. The rows of several frames are
        numbered one after the other. A pickle of the model includes them.
    max_iter : int, default=500
        The maximum number of iterations.
    tol : float, default=1e-5
        Stop once the last few iterations lower the objective by less than this
        fraction.
    verbose : bool, default=False
        Show progress bars, in `fit`, `link` and `deduplicate`.
    random_state : int, RandomState, Generator or None, default=None
        Controls the randomness. Pass an int for reproducible results.

    Attributes
    ----------
    fields_ : dict
        The kind of each column. It is None for one that is empty or an identifier.
    field_weights_ : dict
        The importance of each column, measured by how much the scores of matches fall
        when that column is shuffled. The values sum to 1.
    word_weights_ : dict of ndarray
        For each `word`, what it adds to a score if `both` records have it, and if only
        `one` has it. The most important words come first. It prints as a table, and
        ``pandas.DataFrame`` takes it.
    threshold_ : float
        A pair is predicted to match if its score is at least ``-threshold_``.
    classes_ : ndarray of shape (2,)
        The labels of a dissimilar and of a similar pair.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the solver converged before it reached `max_iter`.
    loss_curve_ : ndarray
        The objective during training.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from metric_learn import RecordSimilarity
    >>> names = ["Acme Ltd", "Bolt Inc", "Cog Co", "ACME Ltd.", "Bolt, Inc", "cog co"]
    >>> model = RecordSimilarity(preprocessor=names).fit([[0, 3], [1, 4], [2, 5]])
    >>> model.deduplicate(["Delta Ltd", "Echo Inc", "DELTA, Ltd."])
    array([0, 1, 0])
    """

    __metadata_request__fit = {"pairs": UNUSED, "groups": True}
    _rules = {
        "fields": _FIELDS | params.NONE,
        "preprocessor": params.Rule(
            "the table of records", lambda v: np.iterable(v) or hasattr(v, "shape")
        ),
    }
    #: The fields of an `Encoder`, so that a pickle does not name it.
    _encoder_: dict[str, Any]

    def __init__(
        self,
        fields: Mapping[Any, Kind | None] | None = None,
        *,
        preprocessor: ArrayLike | None = None,
        max_iter: int = 500,
        tol: float = 1e-5,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.fields = fields
        self.preprocessor = preprocessor
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _geometry(self) -> RecordScore:
        return RecordScore(Encoder(**self._encoder_), self._weights_, self._floor_)

    def _input(
        self, X: ArrayLike, size: int | None = None, name: str | None = None
    ) -> Rows:
        """Encode records, or the pairs of them that row numbers stand for."""
        check_is_fitted(self)
        name, index = name or ("pairs" if size else "X"), None
        numbers = check_pairs(X, name) if size else row_numbers(X, name)
        if numbers is None:
            table = read_table(X, name)
        elif size or numbers.ndim == 1:
            rows, index = np.unique(numbers, return_inverse=True)
            table = read_table(self.preprocessor, "preprocessor", rows)
            index = index.reshape(numbers.shape)
        else:
            raise ValueError(
                f"{name} must be a DataFrame, a list of strings or a 1D array of row "
                f"numbers, got numbers in shape {numbers.shape}."
            )
        compared = [column for column, kind in self.fields_.items() if kind]
        return Rows(
            self._geometry().encoder.encode(with_columns(table, compared, name)), index
        )

    def _both_sides(
        self, X: ArrayLike, Y: ArrayLike, names: tuple[str, str]
    ) -> tuple[Rows, Rows]:
        return self._input(X, name=names[0]), self._input(Y, name=names[1])

    def _packed(self, X: ArrayLike, name: str) -> Matrix:
        return self._input(X, name=name).astype(np.float32).read()

    @atomic
    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        pairs_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        calibration_params: dict[str, Any] | None = None,
    ) -> Self:
        """Learn the score from pairs, then calibrate the threshold on held-out ones.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2)
            Row numbers of `preprocessor`, as (left, right) or (query, document).
        y : array-like of shape (n_pairs,), optional
            +1 or True for a match; -1, 0 or False for a known mismatch. By default all
            match, and the records most like each left one are used as mismatches.
        sample_weight : array-like of shape (n_pairs,), optional
            A weight of 0 removes a pair, and a weight of 2 counts it twice.
        groups : array-like of shape (n_pairs,), optional
            The document, topic or site of each pair. Each group is held out as a whole,
            so that the model is validated on new groups. See :ref:`groups`.
        pairs_val : array-like of shape (n_held_out, 2), optional
            Pairs that are never trained on. If they have both labels, the threshold is
            calibrated on them rather than on folds of the training pairs.
        y_val : array-like of shape (n_held_out,), optional
            Their labels, as for `y`.
        calibration_params : dict, optional
            Arguments of `calibrate_threshold`, and 'cv' for the number of folds. By
            default there are three, and the threshold gives the best F1.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        calibration = check_calibration(calibration_params)
        if "strategy" not in (calibration_params or {}):
            calibration = replace(calibration, strategy="f_beta")
        if pairs_val is None and y_val is not None:
            raise ValueError("y_val was given without pairs_val.")
        table = read_table(self.preprocessor, "preprocessor")
        index = check_positions(check_pairs(pairs, "pairs"), n_records(table), "pairs")
        similar, self.classes_ = check_pair_labels(
            _or_matches(y, len(index)), len(index)
        )
        weights = check_weights(sample_weight, len(index), "sample_weight")
        numbers, kept = check_groups(groups, len(index)), weights > 0
        labels = Labels(index[kept], similar[kept], weights[kept], pick(numbers, kept))
        matches = labels.pairs[labels.similar]
        if not len(matches):
            raise ValueError(
                "y marks no pair as a match, so there is nothing to learn."
            )
        warn_if_not_offset(matches, self.preprocessor)

        self.fields_ = infer_fields(table, self.fields, matches)
        seed = int(params.check_rng(self.random_state).integers(2**31))
        solver = Solver.of(self, self.tol, seed)
        n_folds = calibration.n_folds or _N_FOLDS
        result = fit_records(
            table, self.fields_, labels, n_folds, partial(_fit_map, seed), solver
        )
        score, scored = result.solution.score, result.solution.held_out
        self._encoder_, self._weights_ = vars(score.encoder), score.weights
        self._floor_: float = score.floor
        self.field_weights_ = field_weights(score, table, matches)
        self.n_features_in_ = len(table)
        self._context_: Array = fit_context(
            result.solution.pairs, scored, all_matched=len(matches) == len(labels.pairs)
        )

        if pairs_val is not None:
            rows = self._input(pairs_val, 2, "pairs_val")
            signs, _ = check_pair_labels(
                _or_matches(y_val, len(rows)), len(rows), name="y_val"
            )
            given = Scored.of(score, Tuples.unweighted(rows, signs))
            scored = given if len(np.unique(signs)) == 2 else scored + given
        self.threshold_ = scored.threshold(calibration)
        beyond = -scored.scores[-scored.scores > self.threshold_]
        if pairs_val is None and len(beyond):  # few matches leave a wide gap
            self.threshold_ = (self.threshold_ + float(beyond.min())) / 2
        self._sigmoid_ = fit_sigmoid(scored.scores, scored.similar, scored.weights)
        return self._record(result)

    @property
    def word_weights_(self) -> dict[str, Array]:
        """The learned weight of each word."""
        check_is_fitted(self)
        words = self._encoder_["words"]
        weights = self._weights_[len(self._weights_) - 2 * len(words) :].reshape(
            2, len(words)
        )
        order = np.argsort(-np.abs(weights).max(axis=0), kind="stable")
        both, one = weights[:, order]
        return ResultsTable({"word": words[order], "both": both, "one": one})

    def get_metric(self) -> Callable[..., float]:
        """Return the learned function of two records, independent of the estimator.

        Returns
        -------
        callable
            It gives the score of two strings, or of two dicts from columns to values.
        """
        check_is_fitted(self)
        return partial(
            _score_two, copy.deepcopy(copy.copy(self).set_params(preprocessor=None))
        )

    def search(
        self, queries: ArrayLike, gallery: ArrayLike, n_neighbors: int = 5
    ) -> tuple[Array, Array]:
        """Find the gallery's records that score best.

        A gallery of up to 5,000 records is scored in full. In a larger one, only a
        shortlist is scored, of the records with the most similar text or vectors.

        Parameters
        ----------
        queries : DataFrame, list of str or array-like of row numbers
            The records to search for.
        gallery : DataFrame, list of str or array-like of row numbers
            The records to search among.
        n_neighbors : int, default=5
            How many to find for each query.

        Returns
        -------
        scores : ndarray of shape (n_queries, n_neighbors)
            Their scores, the best first.
        indices : ndarray of shape (n_queries, n_neighbors)
            Their positions in `gallery`.
        """
        wanted, stored = self._both_sides(queries, gallery, ("queries", "gallery"))
        k = params.check_n_neighbors(n_neighbors, len(stored))
        return searcher(self._geometry(), stored)(wanted, k)

    @threaded
    def link(
        self, left: ArrayLike, right: ArrayLike, *, one_to_one: bool = False
    ) -> tuple[Array, Array]:
        """Find the matches between two tables, without forming all pairs.

        A pair becomes less likely if one of its records has a better match. So this is
        more accurate than `predict`, and does not use `threshold_`.

        Parameters
        ----------
        left, right : DataFrame, list of str or array-like of row numbers
            The records.
        one_to_one : bool, default=False
            Give each record one match at most, choosing the best assignment overall.

        Returns
        -------
        pairs : ndarray of shape (n_matches, 2)
            Positions in `left` and in `right`, sorted.
        probabilities : ndarray of shape (n_matches,)
            How likely each is to be a match; at least one half.
        """
        params.FLAG.check("one_to_one", one_to_one)
        first, second = self._packed(left, "left"), self._packed(right, "right")
        score, context = self._geometry(), self._context_
        pairs, scores = scored_candidates(
            score, first, second, -self.threshold_, self.verbose
        )
        if one_to_one:
            logits = context[0] + context[1] * scores
            chosen = best_assignment(pairs, logits)
        else:
            logits = context_logits(context, pairs, scores)
            chosen = np.flatnonzero(logits > 0)
        chosen = chosen[np.lexsort(pairs[chosen].T[::-1])]
        return pairs[chosen], expit(logits[chosen])

    @threaded
    def deduplicate(self, X: ArrayLike) -> Array:
        """Tell which records of one table stand for the same entity.

        Two sets of records are joined if their pairs reach the threshold on average.

        Parameters
        ----------
        X : DataFrame, list of str or array-like of row numbers
            The records.

        Returns
        -------
        ndarray of shape (n_records,)
            The entity of each record, numbered from 0 in order of appearance.
        """
        packed, score = self._packed(X, "X"), self._geometry()
        # Equal records are compared once, but empty ones say nothing of each other.
        is_empty = np.diff(packed.indptr) == 0
        keys = projection_keys(packed) + 1j * is_empty * np.arange(1, len(is_empty) + 1)
        _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
        distinct = packed[first]
        pairs, scores = scored_candidates(
            score, distinct, distinct, -self.threshold_, self.verbose
        )
        is_other = pairs[:, 0] != pairs[:, 1]
        found = entities(
            pairs[is_other], scores[is_other] + self.threshold_, len(first)
        )
        return factorize(found[copies])[1]
