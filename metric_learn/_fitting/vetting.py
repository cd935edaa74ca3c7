"""Train an adapter while held-out queries gain, and tell if it beats the cosine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array
from .._numerics.blocks import total
from .._solvers import Report, Result, progress_bar
from .._solvers.momentum import Momentum
from .._typing import Sides
from .adapter import AdapterDescent, Corpus, Loaded, MatchMoments, Space
from .solver import Solver

#: Held-out queries: fewer give no verdict, so more folds are run; more only cost time.
_LEAST_HELD, _MOST_HELD, _MOST_FOLDS = 200, 1000, 10
#: The other documents that held-out queries are ranked against.
_RIVALS = 1024
#: A round takes this share of the steps so far, within bounds. So a long run, which
#: improves slowly, is judged over more of them.
_ROUND_SHARE, _LEAST_ROUND, _MOST_ROUND = 0.25, 5, 40
#: A round that loses ground may have overshot, and is retried with shorter steps. This
#: many in a row show overfitting instead.
_PATIENCE = 2
#: It ends with this share of further steps that include the held-out queries. Those
#: make up half of the weighted mean of the iterates.
_FINISH_SHARE = 1 / 4
#: In those steps, the held-out queries join this many times as many others.
_COMPANY = 2
#: The standard errors by which a map must beat the cosine to replace it.
_SIGNIFICANCE = 2
#: The fewest steps on one batch of a stream.
_LEAST_STEPS = 3


@dataclass(frozen=True)
class Verdict:
    """The count, sum and sum of squares of the gains in log rank over the cosine."""

    count: int = 0
    gain: float = 0.0
    square: float = 0.0

    @classmethod
    def of(cls, space: Space, maps: Array, exam: Loaded) -> Verdict:
        """Rank a match of each query of the `exam`, under the maps and the cosine."""
        ones = np.ones_like(space.units)
        cosine = Space(
            space.sides,
            ones,
            0 * space.means,
            space.scale * space.units.min(initial=1, where=space.units > 0),
        )
        gains = cosine.log_ranks(None, exam) - space.log_ranks(maps, exam)
        return cls(len(gains), float(gains.sum()), float(gains @ gains))

    def __add__(self, other: Verdict) -> Verdict:
        return Verdict(
            self.count + other.count, self.gain + other.gain, self.square + other.square
        )

    @property
    def is_better(self) -> bool:
        """Whether the gain is more than chance."""
        # The 1 keeps a few equal gains from passing for certainty.
        variance = self.square - self.gain**2 / max(self.count, 1) + 1
        return self.gain > _SIGNIFICANCE * variance**0.5


@dataclass(frozen=True)
class Adapter:
    """All that is known after some pairs: enough to give the maps, or to go on."""

    units: Array
    moments: MatchMoments
    means: Array
    maps: Array
    n_steps: int
    verdict: Verdict


@dataclass(frozen=True)
class AdapterProblem:
    """The arguments of `InfoNCE` that shape its training, as it documents them."""

    sides: Sides
    temperature: float | Literal["auto"]
    validation_fraction: float | None
    batch_size: int


@dataclass(frozen=True)
class _Trial:
    """A descent on some of the queries, and the others as its `exam`."""

    moments: MatchMoments
    descent: AdapterDescent
    batches: Iterator[Loaded]
    held: Array
    exam: Loaded


def _exam(corpus: Corpus, held: Any, others: Any, rng: Generator) -> Loaded:
    if len(held) > _MOST_HELD:
        held = held.select(rng.permutation(len(held)) < _MOST_HELD)
    return next(corpus.load([held.exam(others, _RIVALS, rng)]))


def _folds(
    corpus: Corpus, share: float | None, validation: Corpus | None, rng: Generator
) -> Iterator[tuple[Array, Loaded]]:
    """Yield masks of held-out queries with their exams, until there are enough."""
    matches, n = corpus.matches, len(corpus.matches)
    if validation is not None or share is None:
        judge = validation or corpus
        yield np.zeros(n, bool), _exam(judge, judge.matches, judge.matches, rng)
        return
    size = int(np.clip(share * n, 1, _MOST_HELD))
    folds, n_held = rng.permutation(n) // size, 0
    for fold in range(min(n // size, _MOST_FOLDS)):
        train = matches.select(folds != fold)
        if train.n_matched:
            exam = _exam(corpus, matches.select(folds == fold), train, rng)
            if matched := len(np.unique(exam.batch.pairs[exam.batch.similar, 0])):
                yield folds == fold, exam
            if (n_held := n_held + matched) >= _LEAST_HELD:
                return


def _mixed_batches(
    corpus: Corpus, held: Array, size: int, rng: Generator
) -> Iterator[Loaded]:
    """Yield batches in which the held-out queries make up for what they missed."""
    share = max(_COMPANY * held.sum(), size - held.sum()) / (~held).sum()
    own = np.random.default_rng(rng.integers(2**32))
    parts = (
        corpus.matches.select(held | (own.random(len(held)) < share)) for _ in count()
    )
    return corpus.load(next(part.batches(size, own)) for part in parts)


def _descend(
    trials: list[_Trial],
    states: list[Momentum],
    temperature: float | Literal["auto"],
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[list[Momentum]]:
    """Advance the trials in step, and return their states where they did best."""

    def held_out_loss() -> float:
        losses = [
            t.descent.space.log_ranks(state.mean, t.exam)
            for t, state in zip(trials, states, strict=True)
        ]
        return float(np.concatenate(losses).mean())

    best, lowest, setbacks = states, held_out_loss(), 0
    history: list[float] = []
    for _ in range(max_iter):
        n = int(np.clip(_ROUND_SHARE * states[0].count, _LEAST_ROUND, _MOST_ROUND))
        n *= 1 if history else 2  # the direction takes a few steps to build up
        states = [
            t.descent.advance(state, islice(t.batches, n), temperature)[0]
            for t, state in zip(trials, states, strict=True)
        ]
        history.append(loss := held_out_loss())
        report(loss)
        gain, setbacks = lowest - loss, 0 if loss < lowest else setbacks + 1
        if gain > 0:
            best, lowest = states, loss
        else:
            best = states = [state.braked() for state in best]
        if abs(gain) <= tol or setbacks == _PATIENCE:
            return Result(best, history, converged=True)
    return Result(best, history, converged=False)


def fit_adapter(
    problem: AdapterProblem,
    corpus: Corpus,
    units: Array,
    solver: Solver,
    validation: Corpus | None = None,
    earlier: Adapter | None = None,
) -> Result[Adapter | None]:
    """Return the adapter, from the `earlier` one; None if no two points match."""
    if not corpus.matches.n_matched:
        return Result(None, [], converged=True)
    rng, trials = solver.rng(), []
    for held, exam in _folds(corpus, problem.validation_fraction, validation, rng):
        train = corpus.select(~held)
        moments = train.moments(units, rng)
        descent = AdapterDescent.of(moments, problem.sides, units)
        trials.append(
            _Trial(moments, descent, train.batches(problem.batch_size, rng), held, exam)
        )
    if not trials:
        moments = corpus.moments(units, rng)
        descent = AdapterDescent.of(moments, problem.sides, units)
        untested = Adapter(
            units, moments, descent.space.means, descent.maps(), 0, Verdict()
        )
        return Result(untested, [], converged=True)
    starts = [
        Momentum.at(earlier.maps if earlier else trial.descent.maps())
        for trial in trials
    ]
    result = solver.run(_descend, trials, starts, problem.temperature, tol=solver.tol)
    verdict = total(
        Verdict.of(trial.descent.space, state.mean, trial.exam)
        for trial, state in zip(trials, result.solution, strict=True)
    )
    descent, state = trials[0].descent, result.solution[0]
    if state.count and (held := trials[0].held).any():
        batches = _mixed_batches(corpus, held, problem.batch_size, rng)
        n = int(np.ceil(_FINISH_SHARE * state.count))
        state, _ = descent.advance(state, islice(batches, n), problem.temperature)
    return result.with_solution(
        Adapter(
            units,
            trials[0].moments,
            descent.space.means,
            state.mean,
            state.count,
            verdict,
        )
    )


def update_adapter(
    problem: AdapterProblem, batch: Corpus, solver: Solver, earlier: Adapter
) -> Result[Adapter | None]:
    """Return the adapter after about one pass over a batch, which first tests it."""
    if not batch.matches.n_matched:
        return Result(earlier, [], converged=False)
    rng, units = solver.rng(), earlier.units
    before = AdapterDescent.of(earlier.moments, problem.sides, units)
    exam = _exam(batch, batch.matches, batch.matches, rng)
    verdict = Verdict.of(before.space, earlier.maps, exam)

    moments = earlier.moments + batch.moments(units, rng)
    descent = AdapterDescent.of(moments, problem.sides, units)
    n = max(_LEAST_STEPS, -(-len(batch.matches) // problem.batch_size))
    # A small batch says less than a full one, so it moves the map less.
    share = min(
        1, batch.matches.n_matched / min(problem.batch_size, moments.queries.count)
    )
    descent = replace(descent, size=descent.size * np.sqrt(share))
    state = Momentum.at(descent.maps(before.correction(earlier.maps)))
    with progress_bar(solver.name, solver.verbose) as report:
        batches = islice(batch.batches(problem.batch_size, rng), n)
        state, loss = descent.advance(
            state, batches, problem.temperature, earlier.n_steps
        )
        report(loss)
    means, n_steps = descent.space.means, earlier.n_steps + n
    adapter = Adapter(
        units, moments, means, state.mean, n_steps, earlier.verdict + verdict
    )
    return Result(adapter, [loss], converged=False)
