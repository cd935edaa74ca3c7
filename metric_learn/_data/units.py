"""Units for the columns that are out of all proportion to the others.

A learner works on ``X * units``. An ordinary column has the unit 1. One that is far
wider or fainter than is typical is brought to the typical spread, since it would
drown the others or be drowned. But a faint column may be *dead*, like those of an
embedding that hold only rounding: unless the supervision speaks for it, it gets 0.
"""

from collections.abc import Callable
from math import ceil
from typing import TypeAlias

import numpy as np
from scipy.stats import iqr, rankdata

from .._numerics.arrays import Array
from .classes import Classes
from .draws import distinct_pairs
from .labelled import Labelled
from .moments import column_spread
from .rows import Rows
from .tuples import SIDES, Tuples

#: How much closer similar points are in each column than dissimilar ones, as a share,
#: and the standard error of that.
Evidence: TypeAlias = tuple[Array, float]

#: Spreads within this factor of the typical one are ordinary, as those of real tables
#: are. The unit of such a column is the user's choice, and is respected.
_ORDINARY = 1e4
#: A column whose spread is this many times its interquartile range is wide through a
#: few outliers, which is nobody's choice. It is ordinary only within the second factor.
_HEAVY_TAIL, _ORDINARY_IF_HEAVY = 15, 10
#: This share of a column's values, at each end, may be strays.
_STRAYS = 0.005
#: A signal counts from this many standard errors, plus this much, on.
_SIGNIFICANCE, _LEAST_SIGNAL = 3, 0.02
#: The dead columns of an embedding are not quite silent, but hold less than this share
#: of all the signal; and what holds less is not worth magnifying noise for.
_MATERIAL_SHARE = 0.02
#: The points and the pairs of each sign that are asked: enough for an error of 0.02.
_WITNESSES, _PAIRS = 1024, 4000
#: The ordinary columns that are asked, at most.
_COLUMNS = 64
#: Of very wide tuples fewer are asked, to stay within this many values a place.
_MOST_VALUES = 2**20
#: The bins of a real target, within which points count as similar.
_TARGET_BINS = 8


def _typical(spreads: Array) -> float:
    """Return the lower median, which sides with a lone column against a timestamp."""
    return np.sort(spreads)[(len(spreads) - 1) // 2]


def faint_columns(variances: Array, typical: float = 0.0) -> Array:
    """Tell which columns vary, but far less than most, or than a `typical` spread."""
    spreads = np.sqrt(variances)
    if not spreads.any():
        return spreads > 0
    typical = max(typical, _typical(spreads[spreads > 0]))
    return (spreads > 0) & (_ORDINARY * spreads < typical)


def _dead(variances: Array, signal: Array, error: float) -> Array:
    heard = (variances > 0) & (signal > _SIGNIFICANCE * error + _LEAST_SIGNAL)
    # Where most columns are dead, the informative ones still show what is typical.
    typical = _typical(np.sqrt(variances[heard])) if heard.any() else 0.0
    faint, signal = faint_columns(variances, typical), signal * heard
    if signal[faint].sum() >= _MATERIAL_SHARE * signal.sum():
        return faint & ~heard
    return faint & (signal <= signal[~faint].max())


def column_units(variances: Array, ask: Callable[[], Evidence] | None = None) -> Array:
    """Return the units. Only if there are odd columns does it `ask` the supervision."""
    spreads, units = np.sqrt(variances), np.ones(len(variances))
    varies = spreads > 0
    if not varies.any() or spreads.max() <= _ORDINARY * spreads[varies].min():
        return units
    if ask is not None:
        units[_dead(variances, *ask())] = 0
    live = varies & (units > 0)
    typical = _typical(spreads[live])
    odd = live & ((spreads > _ORDINARY * typical) | (_ORDINARY * spreads < typical))
    units[odd] = typical / spreads[odd]
    return units


def invertible(units: Array) -> Array:
    """Leave dead columns in their own unit, like constant ones, to keep full rank."""
    return np.where(units > 0, units, 1)


def in_units(scatter: Array, units: Array) -> Array:
    """Return the scatter of ``X * units``, given that of X."""
    return units[:, None] * scatter * units


def _tame_tails(units: Array, variances: Array, read: Callable[[], Array]) -> Array:
    """Also bring in the heavy-tailed columns, given a way to `read` some points."""
    spreads = np.sqrt(variances) * units
    typical = _typical(spreads[spreads > 0]) if spreads.any() else 0.0
    wide = np.flatnonzero(spreads > _ORDINARY_IF_HEAVY * typical)
    if len(wide):
        X = read()[:, wide] * units[wide]
        ranges = iqr(X, axis=0)
        # A column that is mostly one value, such as a flag, has no tail to speak of.
        heavy = (spreads[wide] > _HEAVY_TAIL * ranges) & (ranges > 0)
        # Nor has one with a stray value or two, and shrinking it would lose the rest.
        bulk = X.clip(*np.quantile(X, [_STRAYS, 1 - _STRAYS], axis=0, method="nearest"))
        heavy = wide[heavy & (bulk.std(axis=0) > _ORDINARY_IF_HEAVY * typical)]
        units[heavy] *= typical / spreads[heavy]
    return units


def contrast(near: Array, far: Array) -> Array:
    """Return the share by which each of `near` is below `far`; 0 where that is 0."""
    return np.divide(far - near, far, out=np.zeros_like(far), where=far > 0)


def _rank_evidence(X: Array, variances: Array, near: Array, far: Array) -> Evidence:
    """Weigh each column, given similar and dissimilar index pairs.

    Gaps in rank show any difference between two distributions, however heavy-tailed.
    """
    if not (len(near) and len(far)):
        return np.zeros(X.shape[1]), np.inf
    # Ranking is dear, so an ordinary column may answer for those of like spread.
    order = np.argsort(variances)
    n_faint = np.count_nonzero(_ORDINARY**2 * variances < variances.max())
    asked = np.union1d(
        np.arange(n_faint), np.linspace(n_faint, len(order) - 1, _COLUMNS).astype(int)
    )
    ranks = rankdata(X[:, order[asked]], axis=0).astype(np.float32)
    gaps = [np.abs(ranks[p[:, 0]] - ranks[p[:, 1]]).mean(axis=0) for p in (near, far)]
    # The gap between two uniform ranks has a variance of half its squared mean.
    signal = contrast(*gaps)[asked.searchsorted(np.argsort(order))]
    return signal, np.sqrt((1 / len(near) + 1 / len(far)) / 2)


def point_units(data: Labelled, variances: Array | None = None) -> Array:
    """Return the units of labelled points; the `variances` spare it measuring them."""
    if variances is None:
        spread = column_spread(data.points)
        variances = spread.scatter / spread.count

    def ask() -> Evidence:
        rng, codes = np.random.default_rng(0), data.target
        if not data.has_classes:
            codes = (
                (rankdata(codes, "min") - 1).astype(int) * _TARGET_BINS // len(codes)
            )
        rows, labels = Classes(codes).sample(_WITNESSES, rng)
        pairs = (
            distinct_pairs(Classes(labels), _PAIRS, rng, similar=s)
            for s in (True, False)
        )
        return _rank_evidence(data.points.select(rows).read(), variances, *pairs)

    some = data.points.select(slice(None, None, ceil(len(data) / _WITNESSES)))
    return _tame_tails(column_units(variances, ask), variances, some.read)


def tuple_units(tuples: Tuples) -> Array:
    """Return the units of the points of dense tuples, from a sample of them."""
    rng = np.random.default_rng(0)
    sample = tuples.sample(rng, min(_WITNESSES, _MOST_VALUES // tuples.n_features + 1))
    X = np.vstack(sample.rows.read())
    variances = column_spread(Rows(X)).scatter / len(X)

    def ask() -> Evidence:
        index = np.arange(len(X)).reshape(-1, len(sample)).T
        if sample.similar is None:
            return _rank_evidence(
                X, variances, *(index[:, side] for side in SIDES[index.shape[1]])
            )
        random = np.column_stack([index[:, 0], rng.permutation(index[:, 1])])
        sides = index[sample.similar], index[~sample.similar]
        return _rank_evidence(
            X, variances, *(side if len(side) else random for side in sides)
        )

    return _tame_tails(column_units(variances, ask), variances, lambda: X)


def answer_units(X: Array, variances: Array, pairs: Array, similar: Array) -> Array:
    """Return the units of rows, of which a few index `pairs`, or none, are labelled."""
    rng = np.random.default_rng(0)

    def ask() -> Evidence:
        near = pairs[similar][:_PAIRS]
        far = rng.integers(len(X), size=(_PAIRS, 2))
        rows, index = np.unique(np.vstack([near, far]).ravel(), return_inverse=True)
        sides = np.split(index.reshape(-1, 2), [len(near)])
        return _rank_evidence(X[rows], variances, *sides)

    return _tame_tails(column_units(variances, ask), variances, lambda: X)
