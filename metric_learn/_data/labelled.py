"""Validated points, together with what is known of each."""

from dataclasses import dataclass

from .._numerics.arrays import Array
from .rows import Rows


@dataclass(frozen=True)
class Labelled:
    """Points with a target and, for the learners that take them, weights.

    The target is real, or else a class number from 0, with -1 for no class.
    """

    points: Rows
    target: Array
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.points)

    @property
    def has_classes(self) -> bool:
        """Whether the target holds class numbers."""
        return self.target.dtype.kind != "f"
