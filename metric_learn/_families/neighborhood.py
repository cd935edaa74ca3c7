"""Learners whose loss compares each point with its neighbours: NCA, MLKR, LMNN."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._numerics.arrays import Array, Objective, single_if_safe, slices
from .._numerics.blocks import penalised, sum_objectives, total
from .._numerics.classes import Classes
from .._numerics.rows import Rows
from .._numerics.sampling import canonical_order
from .._numerics.starts import Frame, make_frame
from .._solvers import lbfgs, sgd
from .._util import params
from .._util.docs import documented
from .._util.fitting import atomic
from .._util.inputs import refuse_dask
from .._util.labels import check_classes
from .._util.values import check_array, check_width
from ..base_metric import MahalanobisMixin
from .iterative import SGD_TOL, StochasticLearner
from .supervised import SupervisedLearner

if TYPE_CHECKING:
    from typing_extensions import Self

#: Makes an objective of a frame, and of points and targets that are sorted by target.
LossMaker: TypeAlias = Callable[[Frame, Array, Array], Objective]

_HELD_OUT_BATCHES = 8
#: At the default alpha, the penalty is about as curved as the loss of this many points.
_DAMPING = 100
#: Denser data wants a sharper metric, so from this size on the default alpha falls.
_AUTO_ALPHA_ROWS = 5000


def working_points(frame: Frame, X: Array) -> Array:
    """Express points in the frame, in float32 where that is precise enough."""
    W = frame.project(X)
    return single_if_safe(W, W @ frame.start.T)


def _sorted_loss(make_loss: LossMaker, frame: Frame, X: Array, y: Array) -> Objective:
    order = np.argsort(y, kind="stable")
    return make_loss(frame, X[order], y[order])


class _BatchedLoss:
    """The loss of a Dask block, with neighbours taken within each batch of it."""

    def __init__(self, make_loss: Callable, size: int, X: Array, y: Array) -> None:
        self._losses = [make_loss(X[part], y[part]) for part in slices(len(X), size)]

    def __call__(self, A: Array) -> tuple[float, Array]:
        return total(loss(A) for loss in self._losses)


@documented()
class NeighborhoodLearner(StochasticLearner, SupervisedLearner, MahalanobisMixin):
    """Fit one loss on all the points, on random batches, or on Dask blocks."""

    _rules = {
        "init": params.one_of("auto", "pca", "lda", "identity", "random")
        | params.ARRAY,
        "alpha": params.AUTO | params.NON_NEGATIVE,
    }
    _needs_square_matrix = False
    _has_classes = True
    #: The weight of ``alpha='auto'``; the loss grows with n, and the penalty does not.
    _auto_alpha: float
    #: Whether the penalty leaves the overall scale of the metric free.
    _free_scale = False

    def _loss_maker(self) -> LossMaker:
        raise NotImplementedError

    def _batch_loss_maker(self) -> LossMaker:
        """Return the same for a random batch, which serves a single step."""
        return self._loss_maker()

    def _tolerance(self) -> float:
        raise NotImplementedError

    def _check_target(self, y: Any, n: int) -> Array:
        return check_classes(y, n)

    def _alpha(self, n_rows: int) -> float:
        if self.alpha == "auto":
            return self._auto_alpha * min(1, _AUTO_ALPHA_ROWS / n_rows)
        return self.alpha

    def _check_init(self, n_features: int) -> tuple[str | Array, int]:
        if isinstance(self.init, str):
            return self.init, self.n_components or n_features
        init = check_array(self.init, "init", (self.n_components, n_features))
        if len(init) > n_features:
            raise ValueError(
                f"init has shape {init.shape}, but may have at most n_features rows."
            )
        return init, len(init)

    def _frame(self, X: Array, y: Array, n_rows: int, *, span: bool) -> Frame:
        """Make the frame for `n_rows` points from those given, sorted by class."""
        init, n_components = self._check_init(X.shape[1])
        if not span or max(n_components, min(X.shape)) == X.shape[1]:
            check_width(X.shape[1], type(self).__name__)
        # The penalty is stiffest where the data has least variance.
        damping = 1e-4 + _DAMPING * self._alpha(n_rows) / self._auto_alpha / n_rows
        if not span:  # and a sample underrates the least variances
            damping += X.shape[1] / len(X)
        return make_frame(
            X,
            y,
            init,
            n_components,
            params.check_rng(self.random_state),
            classes=self._has_classes,
            damping=damping,
            span=span,
        )

    def _start(self, frame: Frame) -> Array:
        earlier = self._earlier_components()
        if earlier is None:
            return frame.start
        if len(earlier) != len(frame.mix):
            raise ValueError(
                f"The model to go on from has {len(earlier)} components, but "
                f"n_components now asks for {len(frame.mix)}. Start from a clone."
            )
        return frame.parameters(earlier)

    def _penalty(self, frame: Frame, n_rows: int) -> Objective:
        return partial(frame.shrinkage, self._alpha(n_rows), self._free_scale)

    def _minimise(self, loss: Objective, frame: Frame, start: Array, n: int) -> Array:
        objective = penalised(loss, self._penalty(frame, n))
        return self._solve(
            lbfgs, objective, start, tol=self._tolerance(), floor=n / 100
        )

    def _fit_sorted(self, frame: Frame, X: Array, y: Array) -> Array:
        loss = self._loss_maker()(frame, X, y)
        return self._minimise(loss, frame, self._start(frame), len(X))

    def _fit_in_memory(self, points: Rows, y: Array) -> None:
        X = points.read()
        # One order of summation, so that shuffled rows give the very same model.
        order = canonical_order(X, y, classes=self._has_classes)
        X, y = X[order], y[order]
        if self._has_classes:
            y = np.cumsum(np.r_[0, y[1:] != y[:-1]])
        frame = self._frame(X, y, len(X), span=True)
        self.components_ = frame.components(self._fit_sorted(frame, X, y))

    def _groups(self, y: Array, rng: Generator, part: Array | None = None) -> Classes:
        """Lay out the rows to draw batches from: all, or those in `part`."""
        codes = y if self._has_classes else np.zeros(len(y), np.intp)
        return Classes(codes if part is None else np.where(part, codes, -1), rng)

    def _frame_from_batch(
        self, points: Rows, y: Array, groups: Classes, rng: Generator, n_rows: int
    ) -> Frame:
        rows = groups.draw_batch(max(self.batch_size, 256), rng)
        return self._frame(points.select(rows).read(), y[rows], n_rows, span=False)

    def _batch_objective(
        self,
        frame: Frame,
        points: Rows,
        y: Array,
        groups: Classes,
        rng: Generator,
        n_rows: int,
    ) -> Objective:
        """Draw a batch, and weigh its loss so that it stands for `n_rows`."""
        rows = groups.draw_batch(self.batch_size, rng)
        loss = self._batch_loss_maker()(frame, points.select(rows).read(), y[rows])
        return penalised(loss, self._penalty(frame, n_rows), n_rows / len(rows))

    def _fit_stochastic(self, points: Rows, y: Array, rng: Generator) -> None:
        n = len(points)
        groups = held_groups = self._groups(y, rng)
        frame = self._frame_from_batch(points, y, groups, rng, n)
        n_held = min(n // 10, _HELD_OUT_BATCHES * self.batch_size)
        if n_held >= 200:
            held = np.zeros(n, bool)
            held[groups.draw_batch(n_held, rng)] = True
            groups, held_groups = (
                self._groups(y, rng, ~held),
                self._groups(y, rng, held),
            )
        draw = partial(self._batch_objective, frame, points, y)
        n_batches = min(-(-len(held_groups) // self.batch_size), _HELD_OUT_BATCHES)
        watched = [draw(held_groups, rng, n) for _ in range(n_batches)]

        def held_out(A: Array) -> tuple[float, Array]:
            loss, gradient = total(objective(A) for objective in watched)
            return loss / n_batches, gradient / n_batches

        tol = max(self._tolerance(), SGD_TOL)
        batches = partial(draw, groups, rng, n)
        solution = self._solve(sgd, batches, held_out, self._start(frame), tol=tol)
        self.components_ = frame.components(solution)

    def _fit_remote(self, points: Rows, y: Array, rng: Generator) -> None:
        groups = self._groups(y, rng)
        frame = self._frame_from_batch(points, y, groups, rng, len(points))
        # Blocks as stored may each hold a single class, so they are mixed first.
        order = groups.mixed_order(rng)
        make_loss = partial(_sorted_loss, self._loss_maker(), frame)
        make_block = partial(_BatchedLoss, make_loss, self.batch_size)
        blocks = points.select(order).map(make_block, y[order]).persist()
        loss = partial(sum_objectives, blocks)
        solution = self._minimise(loss, frame, self._start(frame), len(points))
        self.components_ = frame.components(solution)

    def _fit_points(self, points: Rows, y: Array) -> None:
        if self._is_stochastic(points):
            self._fit_stochastic(points, y, params.check_rng(self.random_state))
        elif points.is_remote:
            self._fit_remote(points, y, params.check_rng(self.random_state))
        else:
            self._fit_in_memory(points, y)
        self._n_seen_ = len(points)

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The class of each point; for MLKR, its real-valued target.

        $self
        """
        points = self._fit_input(X)
        self._fit_points(points, self._check_target(y, len(points)))
        return self

    @atomic
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Update the metric with one batch, in which the neighbours are sought.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The class of each point; for MLKR, its real-valued target.

        $self
        """
        points = self._fit_input(X)
        refuse_dask(points.data, "partial_fit")
        target = self._check_target(y, len(points))
        rng = params.check_rng(self.random_state)
        groups = self._groups(target, rng)
        self._n_seen_ = n = getattr(self, "_n_seen_", 0) + len(points)
        if not hasattr(self, "_frame_"):
            self._frame_ = vars(self._frame_from_batch(points, target, groups, rng, n))
        frame = Frame(**self._frame_)
        draw = partial(self._batch_objective, frame, points, target, groups, rng, n)
        solution = self._descend(draw, len(points), self._start(frame))
        self.components_ = frame.components(solution)
        return self
