"""Stochastic descent of InfoNCE's loss, from a closed form.

A map is ``start @ correction``. The start whitens the differences of matches, and so
improves with every pair that is seen; the descent finds the correction.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._numerics.arrays import Array
from .._numerics.linalg import spectrum
from .._solvers.momentum import Momentum
from .._typing import Sides
from .corpus import Loaded, MatchMoments
from .space import Space

#: The ridge on each covariance, as a share of its mean eigenvalue, beside d / n. It is
#: large, as the faint directions of an embedding hold mostly noise.
_RIDGE = 0.3
#: A step moves the map by this share of its size at first, and shrinks as one over the
#: root of the steps, counted in runs of the second.
_FIRST_RATE, _RATE_STEPS = 0.11, 16


def ridge(n: int, d: int) -> float:
    """Return the ridge for `n` matches of `d` features."""
    return _RIDGE + d / n


def _ridged(scatter: Array, n: int, d: int) -> Array:
    """Scale a scatter of `d` features to a mean eigenvalue of 1; add the ridge."""
    return scatter * (d / (np.trace(scatter) or 1)) + ridge(n, d) * np.eye(len(scatter))


def _symmetric_roots(matrix: Array) -> tuple[Array, Array]:
    """Return the inverse of the symmetric root, and that root."""
    values, vectors = spectrum(matrix)
    return (vectors * values**-0.5) @ vectors.T, (vectors * values**0.5) @ vectors.T


@dataclass(frozen=True)
class AdapterDescent:
    """The start that some moments give, and steps that are shaped by those."""

    space: Space
    start: Array
    inverse_start: Array
    left: Array
    right: Array | None
    size: float

    @classmethod
    def of(
        cls, moments: MatchMoments, sides: Sides, units: Array, n_omitted: int = 0
    ) -> AdapterDescent:
        """Derive the space, the start and the preconditioners."""
        means, scatters = moments.about_means(sides)
        n, d = moments.queries.count, len(units) + n_omitted
        start, inverse_start = _symmetric_roots(_ridged(moments.differences, n, d))
        curvatures = np.array([_ridged(scatter, n, d) for scatter in scatters])
        # The start's squared length in the norm of the steps, and that of one feature
        # in which nothing varies.
        pulled, idle, right = curvatures[0] @ start, 1.0, None
        if sides == "query":
            documents = _ridged(moments.documents.scatter, n, d)
            right, inverse_right = _symmetric_roots(documents)
            pulled, idle = pulled @ inverse_right, ridge(n, d) ** 0.5
        squared = np.vdot(start, pulled) + n_omitted * idle
        # Few pairs span few directions, which must not get the whole length of a step.
        size = np.sqrt(squared * len(scatters) * min(1, n / d))
        space = Space(sides, units, means, (np.trace(scatters[0]) / n or 1) ** -0.5)
        left = np.linalg.inv(curvatures).astype(np.float32)
        return cls(
            space,
            start,
            inverse_start,
            left,
            None if right is None else right.astype(np.float32),
            size,
        )

    def maps(self, correction: Array | None = None) -> Array:
        """Return the maps that a correction stands for; None leaves the start."""
        maps = self.start if correction is None else self.start @ correction
        return np.broadcast_to(maps, self.left.shape).astype(np.float32)

    def correction(self, maps: Array) -> Array:
        """Return the correction that the maps stand for."""
        return self.inverse_start @ maps

    def advance(
        self,
        state: Momentum,
        batches: Iterable[Loaded],
        temperature: float | Literal["auto"],
        n_earlier: int = 0,
    ) -> tuple[Momentum, float]:
        """Step on each batch, after `n_earlier` steps, and give their mean loss."""
        losses = []
        for loaded in batches:
            # The first batch settles an automatic temperature for the others.
            loss, gradient, temperature = self.space.loss(state.x, loaded, temperature)
            shaped = (
                self.left @ gradient
                if self.right is None
                else self.left @ gradient @ self.right
            )
            rate = _FIRST_RATE / np.sqrt(1 + (n_earlier + state.count) / _RATE_STEPS)
            state = state.step(gradient, shaped, rate * self.size)
            losses.append(loss)
        return state, float(np.mean(losses))
