"""Find the items' positions, with settings that held-out answers choose.

The positions are ``offsets + features @ slopes``, and the penalty is the sum of squares
of both parts. The larger the features are scaled, the cheaper it is to use them.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import expit

from .._fitting.holdout import deal_folds
from .._fitting.solver import Solver
from .._numerics.arrays import TILE_SIZE, Array, Objective, slices, squared_norms
from .._numerics.linalg import eigh, fix_signs
from .._numerics.threads import parallel_map
from .._solvers import Report, Result, ignore, lbfgs
from .study import Study

#: Added to a squared distance, so that its root has no kink at 0.
_SOFTNESS = 0.1
#: A fit begins in this many dimensions, where there are hardly any local minima.
_WIDE = 16
#: The penalty that the search starts from, its factor, and the most steps either way.
_FIRST_ALPHA, _ALPHA_STEP, _MOST_STEPS = 0.3, 2.0, 5
#: Likewise for the scale of the features.
_FIRST_TRUST, _TRUST_STEP = 1.0, 3.0
#: Questions are held out in up to this many folds, until there are this many.
_N_FOLDS, _ENOUGH_HELD = 5, 4000
#: A smaller share of the held-out loss is worth neither a step nor a dimension.
_LEAST_GAIN = 1e-3
#: The log-likelihood that further axes can gain by luck.
_LUCK = 2.0
#: The penalties among which leave-one-out chooses, for the map of new items.
_RIDGES = np.logspace(-5, 2, 15)
#: Settings are compared at this many times `tol`.
_ROUGHNESS = 5


@dataclass(frozen=True)
class Settings:
    """The dimension, the weight of the penalty, and the scale of the features."""

    n_components: int
    alpha: float
    trust: float = _FIRST_TRUST


@dataclass(frozen=True)
class Layout:
    """The items' `offsets`, and the `slopes` of their standardised features."""

    offsets: Array
    slopes: Array

    def positions(self, features: Array) -> Array:
        """Return where the items lie."""
        return self.offsets + features @ self.slopes

    def on_axes(self, features: Array, k: int) -> Layout:
        """Centre it, and keep its first `k` principal axes, each with a fixed sign."""
        mean = self.positions(features).mean(axis=0)
        E = self.positions(features) - mean
        axes = eigh(E.T @ E)[1][:, :k]
        axes = axes * np.where(np.sum(fix_signs(E @ axes) * (E @ axes), 0) < 0, -1, 1)
        return Layout((self.offsets - mean) @ axes, self.slopes @ axes)


def soften(squared: Array) -> Array:
    """Return the distances that the chance of an answer depends on."""
    return np.sqrt(squared + _SOFTNESS)


class TripletLoss:
    """``Σ w log(1 + exp(d(a, b) - d(a, c)))``, which measures each pair only once."""

    def __init__(self, study: Study) -> None:
        self.weights, (self._graph, self._places) = study.weights, study.pairs()
        self._heads = np.repeat(np.arange(study.n_items), np.diff(self._graph.indptr))
        #: The weight of the answers that each item is part of.
        self.degrees = np.bincount(
            study.triplets.ravel(), self.weights.repeat(3), study.n_items
        )

    def _distances(self, E: Array) -> Array:
        def of_tile(part: slice) -> Array:
            V = E.take(self._heads[part], axis=0)
            V -= E.take(self._graph.indices[part], axis=0)
            return soften(squared_norms(V))

        parts = slices(len(self._heads), TILE_SIZE // (2 * E.shape[1]))
        return np.concatenate(list(parallel_map(of_tile, parts)))

    def margins(self, E: Array) -> Array:
        """Return by how much each answer is right."""
        near, far = self._distances(E).take(self._places)
        return far - near

    def __call__(self, E: Array) -> tuple[float, Array]:
        """Return the loss, and its gradient by the positions."""
        distances, graph = self._distances(E), self._graph
        near, far = distances.take(self._places)
        right = expit(far - near).clip(1e-300)
        pulls = self.weights * (1 - right)
        pulled, pushed = (np.bincount(p, pulls, len(distances)) for p in self._places)
        entries = (pulled - pushed) / distances, graph.indices, graph.indptr
        W, extended = sparse.csr_array(entries, graph.shape), np.c_[E, np.ones(len(E))]
        sums = W @ extended + W.T @ extended
        return -self.weights @ np.log(right), sums[:, -1:] * E - sums[:, :-1]


def penalised_loss(
    loss: TripletLoss, features: Array, settings: Settings, scales: Array
) -> Objective:
    """Return the objective of the offsets above the slopes, divided by `scales`."""
    n = len(features)
    weights = (
        settings.alpha * np.r_[np.ones(n), [settings.trust**-2] * features.shape[1]]
    )

    def objective(parameters: Array) -> tuple[float, Array]:
        both = scales * parameters
        value, gradient = loss(Layout(both[:n], both[n:]).positions(features))
        gradient = np.vstack([gradient, features.T @ gradient])
        gradient += 2 * weights[:, None] * both
        return value + weights @ squared_norms(both), scales * gradient

    return objective


def _solve(
    loss: TripletLoss,
    features: Array,
    settings: Settings,
    start: Layout,
    *,
    max_iter: int,
    tol: float,
    report: Report = ignore,
) -> Result[Layout]:
    # Items that are asked about often, and the slopes, need shorter steps.
    degrees = np.r_[loss.degrees, loss.degrees @ features**2]
    scales = (degrees + loss.degrees.mean())[:, None] ** -0.5
    result = lbfgs(
        penalised_loss(loss, features, settings, scales),
        np.vstack([start.offsets, start.slopes]) / scales,
        max_iter=max_iter,
        tol=tol,
        report=report,
    )
    return result.with_solution(
        Layout(*np.split(scales * result.solution, [len(features)]))
    )


def _roughly(
    loss: TripletLoss,
    features: Array,
    settings: Settings,
    start: Layout,
    solver: Solver,
) -> Layout:
    tol = _ROUGHNESS * solver.tol
    return _solve(
        loss, features, settings, start, max_iter=solver.max_iter, tol=tol
    ).solution


def _judge(held: list[TripletLoss], positions: list[Array]) -> tuple[float, float]:
    """Return the held-out log loss at the best factor on the margins, and that."""
    margins = np.concatenate(
        [h.margins(E) for h, E in zip(held, positions, strict=True)]
    )
    weights = np.concatenate([h.weights for h in held])
    unit = np.sqrt(np.mean(margins**2)) or 1.0

    def log_loss(factor: float) -> float:
        # One wrong answer's worth of doubt keeps the factor finite.
        doubt = np.logaddexp(0, factor)
        return weights @ np.logaddexp(0, -factor / unit * margins) + doubt

    best = minimize_scalar(log_loss, bounds=(0, 100), options={"xatol": 0.01})
    return best.fun, best.x / unit


@dataclass(frozen=True)
class _Trial:
    """Some settings, the layout of each fold, their held-out loss and best factor."""

    settings: Settings
    layouts: list[Layout]
    loss: float
    sharpness: float


def _folds(study: Study, rng: Generator) -> list[Array]:
    """Return masks of held-out answers. All those to one question stay together."""
    n = len(study.weights)
    size = min(n / _N_FOLDS, max(_ENOUGH_HELD, n / 20))
    folds = deal_folds(study.questions(), np.zeros(n, np.intp), size, rng)
    n_folds = min(folds.max() + 1, int(np.ceil(_ENOUGH_HELD / size)))
    return [folds == fold for fold in range(n_folds)] if folds.any() else []


def _search(
    losses: list[TripletLoss],
    features: Array,
    first: Settings,
    steps: dict[str, float],
    start: Layout,
    held: list[TripletLoss],
    solver: Solver,
) -> _Trial:
    """Multiply or divide each setting by its step, for as long as that helps."""

    def trial(settings: Settings, starts: list[Layout]) -> _Trial:
        def solve(loss: TripletLoss, start: Layout) -> Layout:
            start = start.on_axes(features, settings.n_components)
            return _roughly(loss, features, settings, start, solver)

        layouts = list(map(solve, losses, starts))
        positions = [layout.positions(features) for layout in layouts]
        return _Trial(settings, layouts, *_judge(held, positions))

    best = trial(
        replace(first, n_components=start.offsets.shape[1]), [start] * len(held)
    )
    if first.n_components < best.settings.n_components:
        best = trial(first, best.layouts)
    for name, step in steps.items():
        for factor in (step, 1 / step):
            before = best
            for _ in range(_MOST_STEPS):
                value = factor * asdict(best.settings)[name]
                other = trial(replace(best.settings, **{name: value}), best.layouts)
                if other.loss > (1 - _LEAST_GAIN) * best.loss:
                    break
                best = other
            if best is not before:
                break
    return best


def _fewest_dimensions(held: list[TripletLoss], features: Array, best: _Trial) -> int:
    """Return how many principal axes predict the held-out answers as well as any."""
    widest = best.settings.n_components
    full = [each.on_axes(features, widest).positions(features) for each in best.layouts]
    losses = np.array(
        [_judge(held, [E[:, : k + 1] for E in full])[0] for k in range(widest)]
    )
    return int(np.argmax(losses <= (1 + _LEAST_GAIN) * losses.min() + _LUCK)) + 1


def fit_layout(
    study: Study,
    features: Array,
    n_components: int | Literal["auto"],
    alpha: float | Literal["auto"],
    solver: Solver,
) -> tuple[Result[Layout], Settings, float]:
    """Return the layout, its settings, and the factor from margins to log-odds.

    The `features` are standardised, and may have no columns.
    """
    rng, sharpness = solver.rng(), 1.0
    settings = Settings(
        _WIDE if n_components == "auto" else n_components,
        _FIRST_ALPHA if alpha == "auto" else alpha,
    )
    width, loss = max(settings.n_components, _WIDE), TripletLoss(study)
    start = Layout(
        rng.normal(0, 0.1, (study.n_items, width)), np.zeros((features.shape[1], width))
    )
    steps = {"trust": _TRUST_STEP} if features.size else {}
    steps |= {"alpha": _ALPHA_STEP} if alpha == "auto" else {}
    masks = _folds(study, rng) if steps or n_components == "auto" else []
    if masks:
        training = [TripletLoss(study.select(~mask)) for mask in masks]
        held = [TripletLoss(study.select(mask)) for mask in masks]
        best = _search(training, features, settings, steps, start, held, solver)
        settings, sharpness, start = best.settings, best.sharpness, best.layouts[0]
        if n_components == "auto":
            fewest = _fewest_dimensions(held, features, best)
            settings = replace(settings, n_components=fewest)
    elif settings.n_components < width:
        start = _roughly(loss, features, settings, start, solver)
    start = start.on_axes(features, settings.n_components)
    result = solver.run(_solve, loss, features, settings, start, tol=solver.tol)
    layout = result.solution.on_axes(features, settings.n_components)
    return result.with_solution(layout), settings, sharpness


def placement(features: Array, positions: Array) -> Array:
    """Return the linear map that best places new items, from centred `features`.

    The layout's own slopes serve the known items, and leave too much to their offsets.
    """
    from sklearn.linear_model import RidgeCV

    shape = positions.shape[1], features.shape[1]
    if not features.size:
        return np.empty(shape)
    return RidgeCV(_RIDGES).fit(features, positions).coef_.reshape(shape)
