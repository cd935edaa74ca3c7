"""Read the rows that a learner is fitted on, as far as it can take them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.moments import Moments, column_spread
from .._data.rows import Rows
from .._data.strays import without_strays
from .._numerics.arrays import has_unit_rows
from .._typing import SolverName
from .features import check_features, record_features, refuse_other_columns
from .frames import column_names
from .inputs import TUPLE_NAMES, check_rows, is_sparse, refuse_dask
from .limits import check_width
from .preprocessor import REQUEST_SIZE, load

#: Above these sizes, a pass over all the data costs more than a stochastic fit.
SGD_POINTS, _SGD_TUPLES = 30_000, 500_000
#: The rows whose lengths are measured.
_LENGTHS = 32


@dataclass(frozen=True)
class Accepts:
    """What a learner can fit, besides dense rows of moderate width in memory.

    `tuple_size` is None for points. A `wide` learner builds no dense d x d matrix.
    """

    tuple_size: int | None = None
    sparse: bool = False
    dask: bool = False
    wide: bool = False


@dataclass(frozen=True)
class Batching:
    """When a learner reads its rows a batch at a time, and how many make a batch.

    A `pooled` learner fetches many batches at once, which a Dask array can afford.
    """

    solver: SolverName = "lbfgs"
    size: int = REQUEST_SIZE
    max_points: int = SGD_POINTS
    pooled: bool = False

    def applies_to(self, rows: Rows) -> bool:
        """Tell whether these rows are read a batch at a time."""
        if rows.is_remote and self.solver == "sgd" and not self.pooled:
            raise ValueError(
                "solver='sgd' cannot run on a Dask array, as every batch would travel. "
                "Use solver='lbfgs', or call partial_fit on one block at a time."
            )
        limit = self.max_points if len(rows.shape) == 2 else _SGD_TUPLES
        if self.solver == "auto":
            return len(rows) > limit and not rows.is_remote
        return self.solver == "sgd"


NO_BATCHES = Batching()


def _are_unit_rows(rows: Rows) -> bool | None:
    """Tell whether the points were normalised, if they are at hand to be measured."""
    if not isinstance(rows.data, np.ndarray):
        return None
    some = rows.select(slice(None, None, max(1, len(rows) // _LENGTHS))).read()
    return has_unit_rows(np.vstack(some) if isinstance(some, tuple) else some)


def read_training(
    learner: Any,
    X: ArrayLike,
    accepts: Accepts,
    batching: Batching = NO_BATCHES,
    *,
    resume: bool = False,
    name: str | None = None,
) -> Rows:
    """Validate training rows, and record their features on the learner.

    With `resume`, they are held to the features of an earlier fit, if there was one.
    """
    size, owner = accepts.tuple_size, type(learner).__name__
    name = name or TUPLE_NAMES[size]
    expected = getattr(learner, "n_features_in_", None) if resume else None
    if expected is not None and size is None:
        refuse_other_columns(learner, column_names(X))
    rows, columns = check_rows(X, name, learner.preprocessor, size, batching.size)
    if is_sparse(rows) and not accepts.sparse:
        raise TypeError(
            f"{owner} needs dense data, but {name} is sparse. Reduce it with "
            "TruncatedSVD, call toarray(), or use HDSL, OASIS, SchultzJoachims or "
            "their _Supervised versions."
        )
    if not accepts.dask:
        refuse_dask(rows.data, owner)
    if not accepts.wide:
        check_width(rows.n_features, owner)
    if expected is None:
        record_features(learner, rows, columns)
    else:
        check_features(learner, rows, columns, expected)
    rows = rows if batching.applies_to(rows) else load(rows)
    if expected is None:
        learner._unit_rows_ = _are_unit_rows(rows)
    return without_strays(rows)


def measure_spread(rows: Rows, earlier: Moments | None = None) -> Moments:
    """Return the spread of the columns so far, and refuse points that have none."""
    spread = column_spread(rows) if earlier is None else earlier + column_spread(rows)
    if spread.count >= len(rows) and not spread.scatter.any():
        raise ValueError(
            f"The points of the {len(rows)} sample(s) are all identical, so there is "
            "no distance to learn."
        )
    return spread
