"""Search for the clusters, and the metric, that best predict a few answers."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._numerics.arrays import Array, squared_norms
from .._solvers import Report, Result
from .constraints import Answers, Graph
from .mixture import Mixture, Whitened

#: The most weight that a row gains, and that all gain together for each row there is.
_MOST_EXTRA, _EXTRA_SHARE = 10, 0.5
#: The rounds after which starts are compared.
_TRIAL_ROUNDS = 20
#: Rounds without a new low in the share of rows that move, after which they only swing.
_PATIENCE = 10
#: Gaussians are too sure of real data, so they are judged at the best of these scales.
_TEMPERINGS = 0.5 ** np.arange(5)
#: Few answers cannot tell starts apart, so k-means' objective counts too: 2 % of it
#: for as much as a unit of their log-likelihood.
_COMPACTNESS = 50.0
#: Questions probe the faults of the model that asked them and of no other, so only
#: this share of its log loss is held against it.
_HEAD_START = 0.85


def row_weights(graph: Graph, n: int) -> Array:
    """Return weights of mean 1, which are higher for rows in large groups.

    Such a group shows where its cluster is, but would be drowned by the other rows.
    """
    extra = np.zeros(n)
    extra[graph.rows] = np.clip(
        np.bincount(graph.group)[graph.group] - 2, 0, _MOST_EXTRA
    )
    weights = 1 + extra / max(1, extra.sum() / (_EXTRA_SHARE * n))
    return weights / weights.mean()


def expectation_maximisation(
    data: Whitened, graph: Graph, responsibilities: Array, *, max_iter: int, tol: float
) -> Result[Array]:
    """Improve the responsibilities. The history has the share of rows that moved."""
    messages = None
    moved: list[float] = []
    for _ in range(max_iter):
        before = responsibilities
        logits = data.logits(data.mixture(responsibilities).linear())
        responsibilities, messages = graph.responsibilities(logits, messages)
        moved.append(float(np.abs(responsibilities - before).sum()) / (2 * len(data.Z)))
        if moved[-1] <= tol or len(moved) - np.argmin(moved) > _PATIENCE:
            return Result(responsibilities, moved, converged=True)
    return Result(responsibilities, moved, converged=False)


def tempered_log_loss(logits: Array, answers: Answers) -> float:
    """Return how badly the logits predict the answers, at the scale that suits them."""
    first, second = (logits.take(rows, axis=1) for rows in answers.pairs.T)
    return min(answers.log_loss(t * first, t * second)[0] for t in _TEMPERINGS)


def _looseness(X: Array, responsibilities: Array) -> float:
    """Return the log of the share of centred rows' variance that is within clusters."""
    clusters = Mixture.of(X, responsibilities, np.ones(len(X)))
    between = clusters.weights @ squared_norms(clusters.means)
    return np.log(max(1 - between / squared_norms(X).mean(), 1e-9))


def best_start(
    guesses: Iterable[tuple[Whitened, Array, bool]],
    plain: Array,
    answers: Answers,
    graph: Graph,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[tuple[Whitened, Array]]:
    """Improve each guess a little, and the best of them until it settles.

    Each comes with the rows in some units, and whether it stems from an earlier model.
    Compactness is judged in the units of `plain`.
    """
    least = np.inf
    for data, guess, is_earlier in guesses:
        trial = expectation_maximisation(
            data, graph, guess, max_iter=min(max_iter, _TRIAL_ROUNDS), tol=tol
        )
        loss = tempered_log_loss(
            data.logits(data.mixture(trial.solution).linear()), answers
        )
        loss *= _HEAD_START if is_earlier else 1
        loss += _COMPACTNESS * _looseness(plain, trial.solution)
        # Among many clusters, giving some up is an easy way to fit wrong answers.
        loss += len(guess) - len(np.unique(trial.solution.argmax(axis=0)))
        if loss < least:
            space, best, least = data, trial, loss
        report(least)
    if not best.converged:
        rest = expectation_maximisation(
            space, graph, best.solution, max_iter=max_iter - best.n_iter, tol=tol
        )
        best = Result(rest.solution, best.history + rest.history, rest.converged)
    return best.with_solution((space, best.solution))
