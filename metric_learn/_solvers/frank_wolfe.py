"""Frank-Wolfe with away steps, for a smoothed hinge over a convex hull of atoms."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq

from .._numerics.arrays import Array
from .lbfgs import has_settled

#: Atoms are proposed at random, so a few fruitless steps prove nothing.
_WINDOW = 50
#: A survey costs as much as many steps, and its ranking changes slowly.
_SURVEY_EVERY = 24
#: Gains that differ by less are tied.
_TIE = 1e-9

#: The weighted margins of the atoms in use, and a function that proposes an atom with
#: large margins under given weights, which are much like those of the survey.
Survey: TypeAlias = tuple[Array, Callable[[Array], Hashable]]


def _slopes(margins: Array) -> Array:
    return (1 - margins).clip(0, 1)


def smoothed_hinge(margins: Array) -> Array:
    """Return 0 from 1 up, ``½ - m`` below 0, and ``½ (1 - m)²`` between."""
    return _slopes(margins) ** 2 / 2 - np.minimum(margins, 0)


def _line_search(
    margins: Array, direction: Array, weights: Array, limit: float
) -> float:
    # Only the margins that are below 1 somewhere on the way have a say.
    used = np.flatnonzero(np.minimum(margins, margins + limit * direction) < 1)
    margins, direction = margins.take(used), direction.take(used)
    pull = weights.take(used) * direction

    @cache  # brentq asks for the ends again
    def gain(step: float) -> float:
        return pull @ _slopes(margins + step * direction)

    if gain(0) <= 0:
        return 0.0
    return limit if gain(limit) >= 0 else brentq(gain, 0, limit, rtol=1e-3, disp=False)


def frank_wolfe(
    survey: Callable[[list, Array], Survey],
    margins_of: Callable[[Hashable], Array],
    weights: Array,
    tol: float,
) -> Iterator[tuple[dict, float]]:
    """Yield the coefficient of each atom in use, and the loss, step after step.

    `survey` takes the atoms in use and a weight for each margin. The steps end once the
    loss has settled to a relative `tol`.
    """
    first = survey([], weights)[1](weights)
    margins, coefficients = margins_of(first), {first: 1.0}
    history: list[float] = []
    weakest: list = []
    while True:
        history.append(float(weights @ smoothed_hinge(margins)))
        yield coefficients, history[-1]
        if not history[-1] or has_settled(history, tol, window=_WINDOW):
            return
        urgency = weights * _slopes(margins)
        if not weakest or len(history) % _SURVEY_EVERY == 0:
            gains, propose = survey(atoms := list(coefficients), urgency)
            # A line search leaves atoms tied, and rounding must not part them.
            levels = np.round(gains / (np.abs(gains).max() or 1) / _TIE)
            weakest = [atoms[i] for i in np.argsort(-levels, kind="stable")]
        atom, worst = propose(urgency), weakest[-1]
        toward, away = margins_of(atom) - margins, margins - margins_of(worst)
        if urgency @ (away - toward) <= _TIE or coefficients[worst] >= 1:
            step = _line_search(margins, toward, weights, 1.0)
            margins = margins + step * toward
            coefficients = {a: c * (1 - step) for a, c in coefficients.items()}
            coefficients[atom] = coefficients.get(atom, 0.0) + step
        else:
            limit = coefficients[worst] / (1 - coefficients[worst])
            step = _line_search(margins, away, weights, limit)
            margins = margins + step * away
            coefficients = {a: c * (1 + step) for a, c in coefficients.items()}
            coefficients[weakest.pop()] -= (
                coefficients[worst] if step == limit else step
            )
        coefficients = {a: c for a, c in coefficients.items() if c > 0}
        weakest = [a for a in weakest if a in coefficients]
