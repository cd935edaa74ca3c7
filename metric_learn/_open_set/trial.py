"""Score a metric's own training rows by a second metric that has not seen them."""

from collections.abc import Callable

import numpy as np

from .._data.copies import merge_copies
from .._data.labelled import Labelled
from .._fitting.holdout import deal_folds, held_together
from .._numerics.arrays import Array
from .embedding import Embedded, Kind
from .prototypes import Prototypes
from .threshold import MOST_SCORES, Evidence, one_shot_scores

#: The share of the classes that is held out, and of the other classes' rows.
_HELD_OUT = 0.2
#: With fewer classes than this, none is held out whole.
_FEWEST_CLASSES = 10


def _held_out(data: Labelled) -> tuple[Array, Array]:
    """Mask the rows of some whole classes, and some rows of the others."""
    rng, codes = np.random.default_rng(0), data.target
    n_classes = codes.max() + 1
    n_new = int(_HELD_OUT * n_classes) if n_classes >= _FEWEST_CLASSES else 0
    is_new = (rng.permutation(n_classes) < n_new)[codes]
    together = held_together(merge_copies(data.points)[1], data.groups)
    held = ~is_new & (deal_folds(together, codes, _HELD_OUT * len(codes), rng) == 0)
    return is_new, held & np.isin(codes, codes[~held])


def _scale(kind: Kind, points: Embedded) -> float:
    """Return the unit of the scores, which differs from fit to fit."""
    spreads = [np.sqrt(Z.var(axis=0).sum()) for Z in (points.queries, points.examples)]
    unit = {"cosine": 1, "distance": spreads[0], "product": spreads[0] * spreads[1]}
    return float(unit[kind]) or 1.0


def trial_evidence(
    refit: Callable[[Array], Embedded], data: Labelled, final: Embedded, kind: Kind
) -> Evidence:
    """Return how new examples will score, on the scale of the `final` embedding.

    `refit` fits a metric on some of the rows, and embeds them all. A class's number is
    its slot.
    """
    codes, (is_new, held) = data.target, _held_out(data)
    try:
        points = refit(np.flatnonzero(~is_new & ~held))
    except ValueError:  # too little is left to learn from, and so to overfit on
        points = final
    factor = _scale(kind, final) / _scale(kind, points)
    rest = Prototypes.empty(kind).with_examples(points.examples[~held], codes[~held])
    asked = np.random.default_rng(0).permutation(np.flatnonzero(held))[:MOST_SCORES]
    unseen = is_new if is_new.any() else held
    return Evidence(
        factor * rest.best(points.queries[asked])[0],
        codes[asked],
        factor * one_shot_scores(kind, points[unseen], codes[unseen]),
    )
