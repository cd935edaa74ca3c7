"""Score pairs by metrics that never saw them, and notice when that is needed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from .._data.blocks import total
from .._data.copies import merge_copies
from .._data.tuples import Tuples
from .._numerics.arrays import Array
from .._numerics.geometry import Euclidean, Geometry
from .._search.scores import pair_scores
from .._util.messages import warn
from .calibration import Scored
from .holdout import disjoint_splits

#: The random pairs on which the scales of two metrics are compared.
_REFERENCE = 2000
#: A metric can learn its pairs by heart if it has this many features, and an entry for
#: every second pair. With fewer pairs than the third number, no AUC shows it.
_MANY_FEATURES, _PAIRS_PER_ENTRY, _FEWEST_PAIRS = 20, 2, 100
#: It has, if it leaves this share of the plain distance's errors, and those were many.
_ERRORS_LEFT, _MANY_ERRORS = 0.2, 0.05


def _splits(pairs: Tuples, n_folds: int) -> list[tuple[Array, Array]]:
    if pairs.groups is None:
        units = merge_copies(pairs.rows.points())[1].reshape(-1, 2)
    else:
        units = np.unique(pairs.groups, return_inverse=True)[1][:, None].repeat(2, 1)
    similar = np.asarray(pairs.similar)
    found = disjoint_splits(units, similar, n_folds, np.random.default_rng(0))
    n_signs = len(np.unique(similar))
    tested = np.concatenate([test for _, test in found])
    parts = [tested, *(train for train, _ in found)]
    if any(len(np.unique(similar[part])) < n_signs for part in parts):
        raise ValueError(
            f"calibration_params asks for cv={n_folds} folds that share no point, but "
            f"the {len(pairs)} pairs are too few. Supply more, or leave cv out."
        )
    return [(train, test) for train, test in found if len(test)]


def out_of_fold(
    fit: Callable[[Tuples], Geometry], final: Geometry, pairs: Tuples, n_folds: int
) -> Scored:
    """Score each fold by a metric from the others, on the scale of the `final` metric.

    Metrics differ in scale, but each treats random pairs as it would treat new ones.
    """
    rng, points = np.random.default_rng(0), pairs.rows.points()
    random = points.select(rng.integers(len(points), size=(_REFERENCE, 2)))
    wanted = np.asarray(pair_scores(final, random))

    def score(train: Array, test: Array) -> Scored:
        geometry = fit(pairs.select(train))
        found = np.asarray(pair_scores(geometry, random))
        scored = Scored.of(geometry, pairs.select(test))
        standard = (scored.scores - found.mean()) / (found.std() or 1)
        return replace(scored, scores=wanted.mean() + wanted.std() * standard)

    return total(score(*split) for split in _splits(pairs, n_folds))


def _misordered(scores: Array, similar: Array) -> float:
    """Return one minus the area under the ROC curve."""
    n_similar, n_dissimilar = similar.sum(), (~similar).sum()
    below = rankdata(-scores)[similar].sum() - n_similar * (n_similar + 1) / 2
    return float(below / (n_similar * n_dissimilar))


def warn_of_overfitting(pairs: Tuples, scored: Scored, owner: str) -> None:
    """Ask for folds, if a metric of many entries separates few pairs all too well."""
    d, n = pairs.n_features, len(pairs)
    can_memorise = d >= _MANY_FEATURES and n <= _PAIRS_PER_ENTRY * d * (d + 1) / 2
    if not can_memorise or n < _FEWEST_PAIRS or len(np.unique(scored.similar)) < 2:
        return
    learned = _misordered(scored.scores, scored.similar)
    if learned > _ERRORS_LEFT / 2:
        return
    plain = _misordered(Scored.of(Euclidean(d), pairs).scores, scored.similar)
    if plain > _MANY_ERRORS and learned < _ERRORS_LEFT * plain:
        warn(
            f"{owner} separates its {n} training pairs of {d} features with an AUC of "
            f"{1 - learned:.3f}, which new pairs will not reach, so predict and "
            "predict_proba will be too sure. Pass calibration_params={'cv': 4} to fit, "
            "or {'cv': None} if you need only the metric."
        )
