"""Learn from labels: directly, or by turning them into tuples first."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._numerics import draws
from .._numerics.classes import Classes
from .._numerics.rows import Rows
from .._numerics.tuples import STREAM_SAMPLE_SIZE, Tuples, TupleStream
from .._util import params
from .._util.docs import documented
from .._util.fitting import atomic
from .._util.inputs import drop_unusable
from .._util.labels import check_classes
from .._util.preprocessor import load
from .._util.values import check_weights
from ..base_metric import BaseMetricLearner, _is_online
from ..constraints import _sample_pairs

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_CONSTRAINTS = 50_000


class SupervisedLearner(BaseMetricLearner):
    """A learner whose `fit` takes points and a target."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@documented()
class TuplesFromLabels(SupervisedLearner):
    """The `_Supervised` twin of a tuple learner: it draws the tuples itself."""

    _rules = {"unlabeled": params.LABEL}

    def _make_tuples(self, points: Rows, classes: Classes, rng: Generator) -> Tuples:
        raise NotImplementedError

    def _labelled(self, X: Any, y: Any) -> tuple[Rows, Classes, Generator]:
        points = self._fit_input(X)
        classes = Classes(check_classes(y, len(points), unlabeled=self.unlabeled))
        return points, classes, params.check_rng(self.random_state)

    def _tuples(self, points: Rows, classes: Classes, rng: Generator) -> Tuples:
        tuples = self._make_tuples(points, classes, rng)
        # The user did not pick these pairs, so there is nothing to warn about.
        tuples = Tuples(load(tuples.rows), tuples.weights, tuples.similar)
        return drop_unusable(tuples, quietly=True)

    def _fit_labels(self, points: Rows, classes: Classes, rng: Generator) -> None:
        self._fit_tuples(self._tuples(points, classes, rng))

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Draw tuples from the labels, and learn the metric from them.

        Parameters
        ----------
        $X
        $y

        $self
        """
        self._fit_labels(*self._labelled(X, y))
        return self

    @available_if(_is_online)
    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Update the metric with tuples drawn from one batch of labelled points.

        Parameters
        ----------
        $X
        $y

        $self
        """
        self._partial_fit_tuples(self._tuples(*self._labelled(X, y)))
        return self


class _ConstraintsFromLabels(TuplesFromLabels):
    """Tuples made of `n_constraints` similar and as many dissimilar pairs."""

    _rules = {"n_constraints": params.COUNT | params.NONE}
    _tuples_per_constraint: int

    def _draw(self, points: Rows, classes: Classes, n: int, rng: Generator) -> Tuples:
        """Draw `n` tuples independently, for a batch of stochastic descent."""
        raise NotImplementedError

    def _n_wanted(self, classes: Classes) -> int:
        return self.n_constraints or min(20 * len(classes.sizes) ** 2, _MAX_CONSTRAINTS)

    def _pairs(self, classes: Classes, rng: Generator, same_length: bool) -> tuple:
        quietly = self.n_constraints is None
        return _sample_pairs(
            classes, self._n_wanted(classes), rng, same_length, quietly
        )

    def _fit_labels(self, points: Rows, classes: Classes, rng: Generator) -> None:
        total = self._tuples_per_constraint * self._n_wanted(classes)
        stand_in = points.select(np.broadcast_to(0, (total, 2)))
        if (
            not self._is_stochastic(stand_in)
            or getattr(self, "weights", None) is not None
        ):
            return super()._fit_labels(points, classes, rng)

        def draw(n: int) -> Tuples:
            return self._draw(points, classes, n, rng)

        return self._fit_stream(TupleStream(draw, draw(STREAM_SAMPLE_SIZE), total))


class PairsFromLabels(_ConstraintsFromLabels):
    """Turn labels into pairs."""

    _tuples_per_constraint = 2

    def _make_tuples(self, points: Rows, classes: Classes, rng: Generator) -> Tuples:
        near, far = self._pairs(classes, rng, same_length=False)
        similar = np.repeat([True, False], [len(near), len(far)])
        return Tuples.unweighted(points.select(np.vstack([near, far])), similar)

    def _draw(self, points: Rows, classes: Classes, n: int, rng: Generator) -> Tuples:
        pairs, similar = draws.random_pairs(classes, n, rng)
        return Tuples.unweighted(points.select(pairs), similar)


class QuadrupletsFromLabels(_ConstraintsFromLabels):
    """Turn labels into quadruplets."""

    _rules = {"weights": params.ARRAY | params.NONE}
    _tuples_per_constraint = 1

    def _make_tuples(self, points: Rows, classes: Classes, rng: Generator) -> Tuples:
        rows = points.select(np.hstack(self._pairs(classes, rng, same_length=True)))
        return Tuples(rows, check_weights(self.weights, len(rows), "weights"))

    def _draw(self, points: Rows, classes: Classes, n: int, rng: Generator) -> Tuples:
        return Tuples.unweighted(
            points.select(draws.random_quadruplets(classes, n, rng))
        )


class TripletsFromLabels(TuplesFromLabels):
    """Turn labels into random triplets."""

    _rules = {"n_triplets": params.COUNT | params.NONE}
    _max_triplets = 200_000

    def _make_tuples(self, points: Rows, classes: Classes, rng: Generator) -> Tuples:
        n = self.n_triplets or min(max(20 * len(classes), 2_000), self._max_triplets)
        return Tuples.unweighted(points.select(draws.random_triplets(classes, n, rng)))
