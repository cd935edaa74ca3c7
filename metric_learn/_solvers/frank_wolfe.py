"""Frank-Wolfe with away steps, for a smoothed hinge over a convex hull of atoms."""

from collections.abc import Callable, Hashable, Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from .._numerics.arrays import Array
from .lbfgs import has_settled

#: Atoms are proposed at random, so a few fruitless steps prove nothing.
_WINDOW = 50


def _slopes(margins: Array) -> Array:
    return np.clip(1 - margins, 0, 1)


def smoothed_hinge(margins: Array) -> Array:
    """Return 0 from 1 up, ``½ - m`` below 0, and ``½ (1 - m)²`` between."""
    return _slopes(margins) ** 2 / 2 - np.minimum(margins, 0)


def _line_search(
    margins: Array, direction: Array, weights: Array, limit: float
) -> float:
    pull = weights * direction

    def gain(step: float) -> float:
        return pull @ _slopes(margins + step * direction)

    if gain(0) <= 0:
        return 0.0
    return limit if gain(limit) >= 0 else brentq(gain, 0, limit, rtol=1e-6, disp=False)


def frank_wolfe(
    propose: Callable[[Array], Hashable],
    margins_of: Callable[[Hashable], Array],
    weights: Array,
    tol: float,
) -> Iterator[tuple[dict, float]]:
    """Yield the share of each atom in use, and the loss, step after step.

    `propose` picks an atom with large margins under the given weights. The steps end
    once the loss has settled to a relative `tol`.
    """
    atoms = [propose(weights)]
    margins, shares = margins_of(atoms[0]), np.ones(1)
    table = sparse.csr_array(margins[None])
    history: list[float] = []
    while True:
        history.append(float(weights @ smoothed_hinge(margins)))
        yield dict(zip(atoms, shares, strict=True)), history[-1]
        if not history[-1] or has_settled(history, tol, window=_WINDOW):
            return
        urgency = weights * _slopes(margins)
        atom, worst = propose(urgency), int(np.argmin(table @ urgency))
        toward = margins_of(atom) - margins
        away = margins - table[[worst]].toarray()[0]
        if urgency @ toward >= urgency @ away or shares[worst] >= 1:
            step = _line_search(margins, toward, weights, 1.0)
            if step and atom not in atoms:
                atoms, shares = [*atoms, atom], np.append(shares, 0)
                row = sparse.csr_array(margins_of(atom)[None])
                table = sparse.vstack([table, row], format="csr")
            margins, shares = margins + step * toward, shares * (1 - step)
            if step:
                shares[atoms.index(atom)] += step
        else:
            limit = shares[worst] / (1 - shares[worst])
            step = _line_search(margins, away, weights, limit)
            margins, shares = margins + step * away, shares * (1 + step)
            shares[worst] = 0 if step == limit else max(shares[worst] - step, 0)
        if not shares.all():
            used = np.flatnonzero(shares)
            atoms, shares, table = [atoms[i] for i in used], shares[used], table[used]
