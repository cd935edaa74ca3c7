"""Validated points, together with what is known of each."""

from __future__ import annotations

from dataclasses import dataclass

from .._numerics.arrays import Array, pick
from .rows import Rows


@dataclass(frozen=True)
class Labelled:
    """Points with a target and, for the learners that take them, weights and groups.

    The target is real, or else a class number from 0, with -1 for no class.
    """

    points: Rows
    target: Array
    weights: Array | None = None
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.points)

    def select(self, which: Array | slice) -> Labelled:
        """Pick points by position."""
        return Labelled(
            self.points.select(which),
            self.target[which],
            pick(self.weights, which),
            pick(self.groups, which),
        )

    @property
    def has_classes(self) -> bool:
        """Whether the target holds class numbers."""
        return self.target.dtype.kind != "f"
