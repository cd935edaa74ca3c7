"""Points as vectors that can be averaged, and their scores against such means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from .._data.rows import Rows
from .._numerics.arrays import Array, as_dense, row_dots, squared_norms, unit_length
from .._numerics.geometry import Distance, Geometry, InnerProduct, UnitDistance

Kind: TypeAlias = Literal["cosine", "distance", "product"]


@dataclass(frozen=True)
class Embedded:
    """Some points, as `queries` and as `examples`, which a class's mean is made of."""

    queries: Array
    examples: Array

    def __getitem__(self, rows: Array) -> Embedded:
        return Embedded(self.queries[rows], self.examples[rows])

    def __add__(self, other: Embedded) -> Embedded:
        return Embedded(
            np.vstack([self.queries, other.queries]),
            np.vstack([self.examples, other.examples]),
        )


def kind_of(geometry: Geometry | None) -> Kind:
    """Return how the vectors of a geometry are compared; None is the cosine."""
    if geometry is None or isinstance(geometry, UnitDistance):
        return "cosine"
    if not isinstance(geometry, (Distance, InnerProduct)):
        raise TypeError("This learner has no embedding, so a class has no mean in it.")
    return "distance" if isinstance(geometry, Distance) else "product"


def embed(geometry: Geometry | None, points: Rows) -> Embedded:
    """Read and embed the points."""
    X = points.read()
    if geometry is None:
        unit = unit_length(np.array(as_dense(X)))[0]
        return Embedded(unit, unit)
    queries = as_dense(geometry.encode_queries(X))
    if geometry.is_symmetric:
        return Embedded(queries, queries)
    examples = as_dense(geometry.encode_gallery(X))
    if examples.shape != queries.shape:
        raise TypeError(
            "This learner has a metric for each class, so a new class would have none. "
            "Use one with a single metric."
        )
    return Embedded(queries, examples)


def score_table(kind: Kind, queries: Array, means: Array) -> Array:
    """Score every query against every mean."""
    if kind == "cosine":
        lengths = np.sqrt(squared_norms(means))
        return queries @ means.T / np.where(lengths > 0, lengths, 1)
    if kind == "product":
        return queries @ means.T
    # From one of the means, since an offset would swamp the expanded square.
    queries, means = queries - means[0], means - means[0]
    squares = squared_norms(queries)[:, None] - 2 * queries @ means.T
    return -np.sqrt(np.maximum(squares + squared_norms(means), 0))


def paired_scores(kind: Kind, queries: Array, means: Array) -> Array:
    """Score each query against the mean in its row."""
    if kind == "distance":
        return -np.sqrt(squared_norms(queries - means))
    return row_dots(
        queries, unit_length(means.copy())[0] if kind == "cosine" else means
    )
