"""Train an adapter while held-out queries gain, and tell if it beats the cosine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from math import ceil
from typing import Literal

import numpy as np
from numpy.random import Generator

from .._data.blocks import total
from .._data.labelled import Labelled
from .._data.tuples import Tuples
from .._data.units import point_units, tuple_units
from .._fitting.solver import Solver
from .._numerics.arrays import Array
from .._solvers import Result, progress_bar
from .._solvers.momentum import Momentum
from .._typing import Sides
from .blend import Strength, blends, choices
from .corpus import Corpus, Loaded, MatchMoments, class_corpus, pair_corpus
from .descent import AdapterDescent, ridge
from .early_stopping import Trial, descend_until_stale
from .space import Space
from .span import Span
from .validation import validation_batch, validation_folds
from .verdict import Verdict

#: It ends with this share of further steps that include the held-out queries. Those
#: make up half of the weighted mean of the iterates.
_FINISH_SHARE = 1 / 4
#: They cannot make up for more than this share of the queries, so it then begins again.
_MOST_MISSED = 0.15
#: In those steps, the held-out queries join this many times as many others.
_COMPANY = 2
#: The fewest steps on one batch of a stream.
_LEAST_STEPS = 3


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
    strength: Strength


def _verdict(
    problem: AdapterProblem,
    moments: MatchMoments,
    space: Space,
    maps: Array,
    held_out: Loaded,
    groups: Array | None = None,
) -> Verdict:
    tried = blends(maps, space.means, moments, problem.sides, choices(problem.strength))
    return Verdict.of(space, tried, held_out, groups)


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
    for held, held_out in validation_folds(
        corpus, problem.validation_fraction, validation, rng
    ):
        train = corpus.select(~held)
        moments = train.moments(units, rng)
        descent = AdapterDescent.of(moments, problem.sides, units, corpus.n_omitted)
        trials.append(
            Trial(
                moments, descent, train.batches(problem.batch_size, rng), held, held_out
            )
        )
    if not trials:
        moments = corpus.moments(units, rng)
        descent = AdapterDescent.of(moments, problem.sides, units, corpus.n_omitted)
        untested = Adapter(
            units, moments, descent.space.means, descent.maps(), 0, Verdict()
        )
        return Result(untested, [], converged=True)
    starts = [
        Momentum.at(earlier.maps if earlier else trial.descent.maps())
        for trial in trials
    ]
    result = solver.run(
        descend_until_stale, trials, starts, problem.temperature, tol=solver.tol
    )
    groups = (validation or corpus).groups
    verdict = total(
        _verdict(problem, t.moments, t.descent.space, state.mean, t.held_out, groups)
        for t, state in zip(trials, result.solution, strict=True)
    )
    moments, descent, held = trials[0].moments, trials[0].descent, trials[0].held
    state = result.solution[0]
    if held.mean() > _MOST_MISSED:
        moments = corpus.moments(units, rng)
        descent = AdapterDescent.of(moments, problem.sides, units, corpus.n_omitted)
        steps = islice(corpus.batches(problem.batch_size, rng), state.count)
        start = Momentum.at(earlier.maps if earlier else descent.maps())
        state = (
            descent.advance(start, steps, problem.temperature)[0]
            if state.count
            else start
        )
    elif state.count and held.any():
        batches = _mixed_batches(corpus, held, problem.batch_size, rng)
        n = int(np.ceil(_FINISH_SHARE * state.count))
        state, _ = descent.advance(state, islice(batches, n), problem.temperature)
    return result.with_solution(
        Adapter(
            units,
            moments,
            descent.space.means,
            state.mean,
            state.count,
            verdict,
        )
    )


def _lifted(adapter: Adapter, span: Span, units: Array) -> Adapter:
    """Return an adapter of all the features. Outside the span it stays at its start."""
    outside = ridge(adapter.moments.queries.count, len(units)) ** -0.5
    return replace(
        adapter,
        units=units,
        moments=span.moments(adapter.moments),
        means=adapter.means @ span.axes.T,
        maps=span.matrices(adapter.maps, outside),
    )


def update_adapter(
    problem: AdapterProblem, batch: Corpus, solver: Solver, earlier: Adapter
) -> Result[Adapter | None]:
    """Return the adapter after about one pass over a batch, which first tests it."""
    if not batch.matches.n_matched:
        return Result(earlier, [], converged=False)
    rng, units = solver.rng(), earlier.units
    before = AdapterDescent.of(earlier.moments, problem.sides, units)
    held_out = validation_batch(batch, batch.matches, batch.matches, rng)
    verdict = _verdict(problem, earlier.moments, before.space, earlier.maps, held_out)

    moments = earlier.moments + batch.moments(units, rng)
    descent = AdapterDescent.of(moments, problem.sides, units)
    n = max(_LEAST_STEPS, ceil(len(batch.matches) / problem.batch_size))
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


def learn_adapter(
    problem: AdapterProblem,
    data: Tuples | Labelled,
    solver: Solver,
    earlier: Adapter | None,
    validation: Tuples | None = None,
    *,
    streaming: bool = False,
) -> tuple[Result[Adapter | None], Corpus]:
    """Fit or update the adapter. Also return the distinct points and their matches."""
    if earlier and not streaming and earlier.verdict.best is None:
        # A rejected map has seen these held-out queries, and would now pass on them.
        earlier = None
    if isinstance(data, Tuples):
        units = earlier.units if earlier else tuple_units(data)
        corpus = pair_corpus(data, units)
    else:
        units = earlier.units if earlier else point_units(data)
        corpus = class_corpus(data, units)
    if streaming and earlier:
        return update_adapter(problem, corpus, solver, earlier), corpus
    if len(corpus.points) < 2:
        raise ValueError(
            "The points are all identical, so there is no distance to learn."
        )
    if problem.sides == "query":  # the documents stay as they are, in their own units
        units = np.ones_like(units)
    judge = None if validation is None else pair_corpus(validation, units)
    # An earlier map may lead out of the span.
    span = None if earlier else Span.of([corpus, judge] if judge else [corpus], units)
    if span is None:
        return fit_adapter(problem, corpus, units, solver, judge, earlier), corpus
    judge = judge and span.project(judge)
    result = fit_adapter(problem, span.project(corpus), span.units, solver, judge)
    adapter = result.solution and _lifted(result.solution, span, units)
    return result.with_solution(adapter), corpus
