"""The two scatter matrices through which MMC, KISSME, GMML and SDML see their pairs.

They are sums, which makes `partial_fit` and Dask equal to `fit`.
"""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace

import numpy as np

from .._data.blocks import add
from .._data.tuples import Tuples
from .._data.units import column_units, contrast, in_units
from .._numerics.arrays import Array, scatter
from .._typing import Prior, Seed
from .._util.labels import require_both_signs
from .._util.matrices import prior_root
from .._util.params import check_rng


def _block_scatters(
    V: Array, similar: Array, weights: Array
) -> tuple[Array, Array, float, float]:
    near, far = weights[similar], weights[~similar]
    return scatter(V[similar], near), scatter(V[~similar], far), near.sum(), far.sum()


@dataclass(frozen=True)
class PairScatters:
    """The sums of vvᵀ, and of the weights, over the similar and dissimilar pairs."""

    similar: Array
    dissimilar: Array
    n_similar: float
    n_dissimilar: float

    @classmethod
    def of(cls, pairs: Tuples, earlier: PairScatters | None = None) -> PairScatters:
        """Sum over the pairs, and add the `earlier` sums if there are any."""
        sums = pairs.map_differences(_block_scatters).reduce()
        return cls(*(sums if earlier is None else add(astuple(earlier), sums)))

    def means(self) -> tuple[Array, Array]:
        """Return the mean of vvᵀ for each kind of pair; zero if there is none."""
        return self.similar / (self.n_similar or 1), self.dissimilar / (
            self.n_dissimilar or 1
        )

    def units(self) -> Array:
        """Return the units of the columns, as all the pairs so far show them."""
        near, far = map(np.diag, self.means())
        n = min(self.n_similar, self.n_dissimilar)
        # A mean of n squared Gaussians has a relative variance of 2 / n.
        return column_units(
            near + far, (lambda: (contrast(near, far), 2 / np.sqrt(n))) if n else None
        )

    def in_units(self, units: Array) -> PairScatters:
        """Return the sums that ``X * units`` would have given."""
        return replace(
            self,
            similar=in_units(self.similar, units),
            dissimilar=in_units(self.dissimilar, units),
        )

    def require_both_signs(self, owner: str) -> None:
        """Raise an error unless there have been similar and dissimilar pairs."""
        seen = np.array([True, False])[[self.n_similar > 0, self.n_dissimilar > 0]]
        require_both_signs(seen, owner)


@dataclass(frozen=True)
class ScattersAndPrior:
    """The scatters so far, and a root of the prior, which the first pairs fixed."""

    scatters: PairScatters
    root: Array


def sum_with_prior(
    pairs: Tuples, prior: Prior, seed: Seed, earlier: ScattersAndPrior | None = None
) -> ScattersAndPrior:
    """Add the pairs to the `earlier` ones, or else begin with them."""
    if earlier is not None:
        return ScattersAndPrior(PairScatters.of(pairs, earlier.scatters), earlier.root)
    root = prior_root(prior, pairs, check_rng(seed))
    return ScattersAndPrior(PairScatters.of(pairs), root)
