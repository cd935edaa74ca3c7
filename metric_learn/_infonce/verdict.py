"""Test on held-out queries whether a map beats the cosine, and at which strength."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.special import stdtrit

from .._data.blocks import add
from .._numerics.arrays import Array
from .corpus import Loaded
from .ranks import log_ranks, matched_queries, top_precisions
from .space import Space

#: How often chance may pass the test. The round and the strength are chosen on the same
#: queries, so it passes a few times as often as this says.
_LEVEL = 0.01


@dataclass(frozen=True)
class Verdict:
    """Sums over `count` queries or groups, with an entry for each strength.

    `gain` is in the log rank of matches, over the cosine, and `square` its sum of
    squares. `top_gain` is in the precision of the first results.
    """

    count: int = 0
    gain: Array | float = 0.0
    square: Array | float = 0.0
    top_gain: Array | float = 0.0

    @classmethod
    def of(
        cls,
        space: Space,
        blends: Iterable[tuple[Array, Array]],
        held_out: Loaded,
        groups: Array | None = None,
    ) -> Verdict:
        """Rank the held-out queries' matches under each blend, and under the cosine."""
        batch = held_out.batch

        def measure(space: Space, maps: Array | None) -> Array:
            U, V = space.embed(maps, held_out)
            return np.array([-log_ranks(U, V, batch), top_precisions(U, V, batch)])

        found = [measure(replace(space, means=means), maps) for maps, means in blends]
        gains = np.array(found) - measure(space.plain(), None)
        if groups is not None:  # the queries of a group rise and fall together
            queries = batch.queries[matched_queries(batch)[0]]
            members = groups[queries, None] == np.unique(groups[queries])
            gains = gains @ members / np.sqrt(members.sum(axis=0))
        gain, top_gain = gains.sum(axis=2).T
        return cls(gains.shape[2], gain, np.sum(gains[:, 0] ** 2, axis=1), top_gain)

    def __add__(self, other: Verdict) -> Verdict:
        return Verdict(*add(astuple(self), astuple(other)))

    @property
    def best(self) -> int | None:
        """The strength that gains most, of those that gain by more than chance."""
        n = self.count
        if n < 2:
            return None
        # The 1 keeps a few equal gains from passing for certainty.
        variance = (self.square - self.gain**2 / n) * n / (n - 1) + 1
        is_better = self.gain > stdtrit(n - 1, 1 - _LEVEL) * np.sqrt(variance)
        # A map can gather a large class, and yet mix up the neighbours of a rare one.
        # So the first results may be worse by one query's worth at most.
        passes = is_better & (self.top_gain >= -1)
        return (
            int(np.argmax(np.where(passes, self.gain, 0))) if np.any(passes) else None
        )
