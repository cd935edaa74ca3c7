"""From a trained adapter to the distance that the estimator offers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .._data.units import invertible
from .._numerics.arrays import Array
from .._numerics.geometry import UnitDistance
from .._numerics.linalg import eigh
from .._typing import Sides
from .corpus import Corpus
from .fit import Adapter

#: The points of each side whose embedding orders the components, at most.
_ORDER_SAMPLE = 2048


def adapter_distance(
    adapter: Adapter | None, sides: Sides, n_features: int
) -> UnitDistance:
    """Return the adapter's distance, or the cosine's if it does not beat that."""
    identity, zero = np.eye(n_features), np.zeros(n_features)
    if adapter is None or not adapter.verdict.is_better:
        return UnitDistance(identity, zero, identity, zero)
    maps = adapter.maps.transpose(0, 2, 1) * adapter.units
    means = adapter.means / invertible(adapter.units)
    L = identity if sides == "query" else maps[-1]
    return UnitDistance(L, means[1], maps[0], means[0])


def order_components(
    model: UnitDistance, corpus: Corpus, n_components: int
) -> UnitDistance:
    """Rotate the output to the axes that matches share most, and keep the first."""
    pairs, _ = corpus.matches.sample_matches(_ORDER_SAMPLE, np.random.default_rng(0))
    if not len(pairs):
        pairs = np.tile(np.arange(len(corpus.points))[:_ORDER_SAMPLE, None], 2)
    axes = eigh(
        corpus.points.select(pairs).map(partial(_output_scatter, model)).reduce()
    )[1]
    top = axes[:, :n_components].T
    return replace(
        model,
        components=top @ model.components,
        query_components=top @ model.query_components,
    )


def _output_scatter(model: UnitDistance, pair: tuple[Array, Array]) -> Array:
    U, V = model.encode_queries(pair[0]), model.encode_gallery(pair[1])
    return (U + V).T @ (U + V)
