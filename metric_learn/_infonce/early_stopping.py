"""Descend for as long as the validation sets gain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from .._numerics.arrays import Array
from .._solvers import Report, Result
from .._solvers.momentum import Momentum
from .corpus import Loaded, MatchMoments
from .descent import AdapterDescent
from .ranks import log_ranks

#: A round takes this share of the steps so far, within bounds. So a long run, which
#: improves slowly, is judged over more of them.
_ROUND_SHARE, _LEAST_ROUND, _MOST_ROUND = 0.25, 5, 40
#: A round that loses ground may have overshot, and is retried with shorter steps. This
#: many in a row show overfitting instead.
_PATIENCE = 2


@dataclass(frozen=True)
class Trial:
    """A descent on some of the queries, and the others as its validation set."""

    moments: MatchMoments
    descent: AdapterDescent
    batches: Iterator[Loaded]
    held: Array
    held_out: Loaded


def descend_until_stale(
    trials: list[Trial],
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
            log_ranks(*t.descent.space.embed(state.mean, t.held_out), t.held_out.batch)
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
