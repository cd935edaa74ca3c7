"""Blend a learned map with the identity, which carries it over to what is new."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from .._numerics.arrays import Array
from .._typing import Sides
from .corpus import MatchMoments

Strength: TypeAlias = float | Literal["auto"]

_CHOICES = (0.15, 0.3, 0.5, 0.75, 0.9, 1.0)
#: Centring helps at any strength, so it fades toward the cosine only below this.
_CENTRED = 0.1


def choices(strength: Strength) -> tuple[float, ...]:
    """Return the strengths to judge."""
    return _CHOICES if strength == "auto" else (strength,)


def blends(
    maps: Array,
    means: Array,
    moments: MatchMoments,
    sides: Sides,
    strengths: tuple[float, ...],
) -> Iterator[tuple[Array, Array]]:
    """Yield the maps and the means at each strength.

    The identity is scaled to give the training points the length that a map gives them.
    """
    scatters = moments.about_means(sides)[1]
    scales = [
        np.sqrt(np.vdot(L, scatter @ L) / (np.trace(scatter) or 1))
        for L, scatter in zip(maps, scatters, strict=True)
    ]
    identities = np.multiply.outer(scales, np.eye(maps.shape[1])).astype(maps.dtype)
    for share in strengths:
        yield share * maps + (1 - share) * identities, min(share / _CENTRED, 1) * means
