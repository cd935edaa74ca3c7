"""Embed a batch under the maps, to rank it or to differentiate its loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._numerics.arrays import Array
from .._typing import Sides
from .corpus import Loaded
from .loss import Embedded, auto_temperature, infonce

#: Documents that cannot be whitened lie closer together, and need a sharper softmax.
_QUERY_COOLING = 0.55


@dataclass(frozen=True)
class Space:
    """How points reach the maps: ``(x * units - means[side]) * scale``.

    Maps are stacked, and act from the right: the queries' first, then the documents' if
    they have their own.
    """

    sides: Sides
    units: Array
    means: Array
    scale: float

    def _embed(self, X: Array, side: int, L: Array | None) -> Embedded:
        def read(rows: slice) -> Array:
            # In float64, where an offset cancels, and alike for any stored type.
            points = X[rows] * (self.units * self.scale)
            points -= self.means[side] * self.scale
            return points.astype(np.float32)

        return Embedded(read, len(X), L)

    def _embed_batch(
        self, maps: Array | None, loaded: Loaded
    ) -> tuple[list[Embedded], Array, Array]:
        """Return what each map embeds, and the rows of the two sides."""
        queries, documents = loaded.sides
        if maps is None or self.sides == "shared":
            both = self._embed(loaded.points, 0, None if maps is None else maps[0])
            return [both], both.U[queries], both.U[documents]
        first = self._embed(loaded.points[queries], 0, maps[0])
        second = self._embed(
            loaded.points[documents], 1, maps[1] if len(maps) > 1 else None
        )
        return [first, second][: len(maps)], first.U, second.U

    def embed(self, maps: Array | None, loaded: Loaded) -> tuple[Array, Array]:
        """Return the queries and the documents, under the maps if any."""
        return self._embed_batch(maps, loaded)[1:]

    def plain(self) -> Space:
        """Return the space in which no map gives the cosine of the raw points."""
        scale = self.scale * self.units.min(initial=1, where=self.units > 0)
        return Space(self.sides, np.ones_like(self.units), 0 * self.means, scale)

    def loss(
        self, maps: Array, loaded: Loaded, temperature: float | Literal["auto"]
    ) -> tuple[float, Array, float]:
        """Return the mean loss of a batch, its gradient, and the temperature."""
        (embedded, U, V), batch = self._embed_batch(maps, loaded), loaded.batch
        if temperature == "auto":
            cooling = _QUERY_COOLING if self.sides == "query" else 1
            temperature = cooling * auto_temperature(U, V, batch)
        loss, by_U, by_V = infonce(U, V, batch, temperature)
        slopes = [by_U, by_V]
        if self.sides == "shared":
            same = batch.documents is batch.queries
            slopes = [by_U + by_V if same else np.concatenate(slopes)]
        gradient = np.stack(
            [e.pull_back(G) for e, G in zip(embedded, slopes, strict=False)]
        )
        weight = float(batch.weights[batch.similar].sum()) or 1.0
        return loss / weight, gradient / weight, temperature
