"""Learners that keep M close to a prior: ``tr(M M₀⁻¹) - logdet(M M₀⁻¹) + loss``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array, Objective, scatter
from .._numerics.blocks import penalised, sum_objectives, total
from .._numerics.linalg import eigh, log_det_gram, range_basis, triangular
from .._numerics.tuples import STREAM_SAMPLE_SIZE, Tuples, TupleStream
from .._solvers import TAIL, lbfgs, sgd
from .._util.inputs import refuse_dask
from .._util.matrices import PRIOR, prior_root
from .._util.params import check_rng
from ..base_metric import MahalanobisMixin
from .iterative import SGD_TOL, StochasticLearner


@dataclass(frozen=True)
class PriorFrame:
    """Coordinates in which the objective is about equally curved in every direction.

    The solver's square matrix A acts on ``x @ root.T @ axes * shrink``. The `axes`
    are orthonormal, and outside their span the metric stays the prior.
    """

    root: Array
    axes: Array
    shrink: Array

    @property
    def basis(self) -> Array:
        """The map from the input to these coordinates."""
        return self.root.T @ (self.axes * self.shrink)

    def divergence(self, A: Array) -> tuple[float, Array]:
        """Return ``tr(M M₀⁻¹) - logdet(M M₀⁻¹)`` and its gradient by A."""
        log_det, log_det_gradient = log_det_gram(A)
        scaled = A * self.shrink**2
        constant = len(self.root) - len(A) - 2 * np.log(self.shrink).sum()
        return np.vdot(A, scaled) - log_det + constant, 2 * scaled - log_det_gradient

    def components(self, A: Array) -> Array:
        """Return the map L that A stands for."""
        change = A * self.shrink - np.eye(len(A))
        return self.root + self.axes @ (change @ (self.axes.T @ self.root))

    def start(self, components: Array | None) -> Array:
        """Return the A that stands for `components`, or else a generic one."""
        if components is None:
            return np.eye(len(self.shrink))
        directions = np.linalg.solve(self.root, self.axes / self.shrink)
        return triangular(components @ directions)


def _scatters(root: Array, stiffness: Callable, *block: Array) -> tuple[Array, Array]:
    sides = [V @ root.T for V in block if V.ndim == 2]
    return scatter(sides[0], stiffness(*block)), total(V.T @ V for V in sides)


def _in_frame(make_loss: Callable, basis: Array, *block: Array) -> Objective:
    return make_loss(*(part @ basis if part.ndim == 2 else part for part in block))


class PriorLearner(StochasticLearner, MahalanobisMixin):
    """Fit ITML or LSML, which differ only in their loss on a block of tuples."""

    _rules = {"prior": PRIOR}

    def _prepare(self, tuples: Tuples, root: Array) -> None:
        """Fix whatever the loss needs to know of the data."""

    def _block_loss(self) -> Callable[..., Objective]:
        """Return what makes an objective of a block of differences."""
        raise NotImplementedError

    def _stiffness(self) -> Callable[..., Array]:
        """Return what weighs a block's first differences in the loss's curvature."""
        raise NotImplementedError

    def _frame(self, tuples: Tuples, rng: Generator, *, span: bool) -> PriorFrame:
        root = prior_root(self.prior, tuples.rows, rng)
        self._prepare(tuples, root)
        stiff, overall = tuples.map_differences(
            partial(_scatters, root, self._stiffness())
        ).reduce()
        # A stream's later batches may leave the span of these tuples.
        axes = range_basis(overall) if span else np.eye(len(root))
        values, rotation = eigh(axes.T @ stiff @ axes)
        return PriorFrame(root, axes @ rotation, (1 + np.maximum(values, 0)) ** -0.5)

    def _loss(self, frame: PriorFrame, tuples: Tuples) -> Objective:
        make_loss = partial(_in_frame, self._block_loss(), frame.basis)
        return partial(sum_objectives, tuples.map_differences(make_loss).persist())

    def _objective(self, frame: PriorFrame, tuples: Tuples) -> Objective:
        return penalised(self._loss(frame, tuples), frame.divergence)

    def _minimise(self, frame: PriorFrame, tuples: Tuples, start: Array) -> Array:
        objective = self._objective(frame, tuples)
        return self._solve(lbfgs, objective, start, tol=TAIL * self.tol)

    def _fit_tuples(self, tuples: Tuples) -> None:
        rng = check_rng(self.random_state)
        if self._is_stochastic(tuples.rows):
            return self._fit_stream(TupleStream.of(tuples, rng))
        frame = self._frame(tuples, rng, span=True)
        solution = self._minimise(
            frame, tuples, frame.start(self._earlier_components())
        )
        self.components_ = frame.components(solution)
        self._total_weight_ = float(tuples.weights.sum())
        return None

    def _draw_objective(self, frame: PriorFrame, stream: TupleStream) -> Objective:
        batch = stream.draw(self.batch_size).with_total(stream.total)
        return self._objective(frame, batch)

    def _fit_stream(self, stream: TupleStream) -> None:
        sample = stream.draw(STREAM_SAMPLE_SIZE).with_total(stream.total)
        frame = self._frame(sample, check_rng(self.random_state), span=False)
        solution = self._solve(
            sgd,
            partial(self._draw_objective, frame, stream),
            self._objective(frame, stream.held_out.with_total(stream.total)),
            frame.start(self._earlier_components()),
            tol=max(self.tol, SGD_TOL),
        )
        self.components_ = frame.components(solution)
        self._total_weight_ = float(stream.total)

    def _partial_fit_tuples(self, tuples: Tuples) -> None:
        refuse_dask(tuples.rows.data, "partial_fit")
        rng = check_rng(self.random_state)
        # The batch stands for all the tuples so far, so the prior's pull fades.
        seen = getattr(self, "_total_weight_", 0.0) + float(tuples.weights.sum())
        if not hasattr(self, "_frame_"):
            self._frame_ = vars(self._frame(tuples.with_total(seen), rng, span=False))
        frame = PriorFrame(**self._frame_)
        stream = TupleStream(partial(tuples.sample, rng), tuples, seen)
        start = frame.start(self._earlier_components())
        draw = partial(self._draw_objective, frame, stream)
        self.components_ = frame.components(self._descend(draw, len(tuples), start))
        self._total_weight_ = seen
