"""From a trained adapter to the distance that the estimator offers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from .._data.rows import Rows
from .._data.units import invertible
from .._numerics.arrays import Array
from .._numerics.geometry import UnitDistance
from .._numerics.linalg import eigh, fix_signs
from .blend import blends, choices
from .corpus import Corpus
from .fit import Adapter, AdapterProblem
from .verdict import Verdict

#: The points of each side whose embedding orders the components, at most.
_ORDER_SAMPLE = 2048
#: An output of full width is judged as if it were cut by this factor.
_TRUNCATION = 6


def adapter_distance(
    adapter: Adapter | None, problem: AdapterProblem, corpus: Corpus, n_components: int
) -> tuple[UnitDistance, float]:
    """Return the best blend's distance and strength; the cosine's if none beats it."""
    n_features, sides = corpus.points.n_features, problem.sides
    if adapter is None or adapter.verdict.best is None:
        identity, zero = np.eye(n_features), np.zeros(n_features)
        model, strength = UnitDistance(identity, zero, identity, zero), 0.0
    else:
        strength = choices(problem.strength)[adapter.verdict.best]
        maps, means = next(
            blends(adapter.maps, adapter.means, adapter.moments, sides, (strength,))
        )
        maps = maps.transpose(0, 2, 1) * adapter.units
        means = means / invertible(adapter.units)
        L = np.eye(n_features) if sides == "query" else maps[-1]
        model = UnitDistance(L, means[1], maps[0], means[0])
    if sides == "query":
        return model, strength
    pairs = _some_matches(corpus)
    if strength or _axes_beat_columns(model, pairs, n_components):
        top = _axes(model, pairs)[:n_components]
    else:
        top = np.eye(n_components, n_features)
    return _projected(model, top), strength


def _some_matches(corpus: Corpus) -> Rows:
    pairs, _ = corpus.matches.sample_matches(_ORDER_SAMPLE, np.random.default_rng(0))
    if not len(pairs):
        pairs = np.tile(np.arange(len(corpus.points))[:_ORDER_SAMPLE, None], 2)
    return corpus.points.select(pairs)


def _axes(model: UnitDistance, pairs: Rows) -> Array:
    """Return as rows the axes of the output, first those that matches share most."""
    n = len(pairs)
    if n >= pairs.n_features:
        return eigh(pairs.map(partial(_output_scatter, model)).reduce())[1].T
    axes, triangle = np.linalg.qr(_output_sums(model, pairs.read()).T, mode="complete")
    axes[:, :n] = axes[:, :n] @ eigh(triangle[:n] @ triangle[:n].T)[1]
    return fix_signs(axes).T


def _projected(model: UnitDistance, axes: Array) -> UnitDistance:
    L, query_L = axes @ model.components, axes @ model.query_components
    return replace(model, components=L, query_components=query_L)


def _axes_beat_columns(cosine: UnitDistance, pairs: Rows, n_components: int) -> bool:
    """Tell whether the axes of half the pairs serve the rest better than raw columns.

    Few pairs give poor axes, and some encoders put their best columns first.
    """
    n, d = len(pairs), pairs.n_features
    if n < 4:
        return False
    width = n_components if n_components < d else ceil(d / _TRUNCATION)
    order = np.random.default_rng(0).permutation(n)
    held = pairs.select(np.sort(order[: n // 2])).read()

    def log_ranks(axes: Array) -> Array:
        model = _projected(cosine, axes[:width])
        table = model.encode_queries(held[0]) @ model.encode_gallery(held[1]).T
        return np.log(np.sum(table >= np.diag(table)[:, None], axis=1))

    axes = _axes(cosine, pairs.select(np.sort(order[n // 2 :])))
    gains = log_ranks(np.eye(d)) - log_ranks(axes)
    return Verdict(len(gains), gains.sum(), gains @ gains).best is not None


def _output_sums(model: UnitDistance, pair: tuple[Array, Array]) -> Array:
    return model.encode_queries(pair[0]) + model.encode_gallery(pair[1])


def _output_scatter(model: UnitDistance, pair: tuple[Array, Array]) -> Array:
    sums = _output_sums(model, pair)
    return sums.T @ sums
