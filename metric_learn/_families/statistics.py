"""Learners that see their pairs only through two scatter matrices."""

from .._numerics.arrays import Array
from .._numerics.blocks import add
from .._numerics.tuples import Tuples, pair_scatters
from .._util.labels import require_both_signs
from .._util.matrices import PRIOR, prior_root
from .._util.params import check_rng
from ..base_metric import MahalanobisMixin


class ScatterLearner(MahalanobisMixin):
    """Sum the scatters, which makes `partial_fit` and Dask equal to `fit`."""

    _rules = {"prior": PRIOR}
    _runs_on_dask = True
    _needs_both_signs = False
    _scatters_: tuple

    def _fit_scatters(
        self, similar: Array, dissimilar: Array, n_similar: float, n_dissimilar: float
    ) -> Array:
        """Return the components, given the sums of vvᵀ and of the weights."""
        raise NotImplementedError

    def _fit_tuples(self, tuples: Tuples) -> None:
        if self._needs_both_signs and not hasattr(self, "_scatters_"):
            require_both_signs(tuples.similar, type(self).__name__)
        scatters = tuples.map_differences(pair_scatters).reduce()
        if hasattr(self, "_scatters_"):
            scatters = add(self._scatters_, scatters)
        elif hasattr(self, "prior"):
            # A random or covariance prior is fixed by the first batch.
            rng = check_rng(self.random_state)
            self._prior_root_ = prior_root(self.prior, tuples.rows, rng)
        self._scatters_ = scatters
        self.components_ = self._fit_scatters(*scatters)

    _partial_fit_tuples = _fit_tuples
