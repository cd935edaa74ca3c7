"""Search for the clusters, and the metric, that best predict a few answers."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from .._numerics.answers import Answers, Graph
from .._numerics.arrays import Array
from .._numerics.mixture import Mixture, Whitened
from .._numerics.votes import Assigner, ballots, vote_logits
from .._solvers import Report, Result

#: The rounds after which starts are compared.
_TRIAL_ROUNDS = 20
#: Rounds without a new low in the share of rows that move, after which they only swing.
_PATIENCE = 10
#: Gaussians are too sure of real data, so they are judged at the best of these scales.
_TEMPERINGS = 0.5 ** np.arange(5)
#: In judging a start, all the rows together count for this many answers.
_ROWS_WORTH = 3.0
#: The most rows that vote, which keeps the search for neighbours linear.
_MOST_VOTERS = 5000
_VOTING_ROUNDS = 20
#: How far the Gaussians may count beside the votes. Without answers, the first holds.
_TRUSTS = (1.0, 0.15, 0.02)


def expectation_maximisation(
    Z: Array, graph: Graph, shares: Array, *, max_iter: int, tol: float
) -> Result[Array]:
    """Improve each row's shares. The history has the share of the rows that moved."""
    messages = None
    moved: list[float] = []
    for _ in range(max_iter):
        logits, before = Mixture.of(Z, shares).logits(Z), shares
        shares, messages = graph.memberships(logits, messages)
        moved.append(np.abs(shares - before).sum() / (2 * len(Z)))
        if moved[-1] <= tol or len(moved) - np.argmin(moved) > _PATIENCE:
            return Result(shares, moved, converged=True)
    return Result(shares, moved, converged=False)


def surprise(logits: Array, answers: Answers) -> float:
    """Return how badly the logits predict the answers, at the scale that suits them."""
    first, second = (logits.take(rows, axis=1) for rows in answers.pairs.T)
    return min(answers.surprise(t * first, t * second)[0] for t in _TEMPERINGS)


def search(
    guesses: Iterable[tuple[Whitened, Array]],
    answers: Answers,
    n_clusters: int,
    *,
    max_iter: int,
    tol: float,
    report: Report,
) -> Result[tuple[Whitened, Array]]:
    """Improve each guess a little, and the best of them until it settles."""
    graph, least = Graph.of(answers, n_clusters), np.inf
    for data, guess in guesses:
        trial = expectation_maximisation(
            data.Z, graph, guess, max_iter=min(max_iter, _TRIAL_ROUNDS), tol=tol
        )
        mixture = Mixture.of(data.Z, trial.solution)
        loss = surprise(mixture.logits(data.Z), answers)
        loss -= _ROWS_WORTH * mixture.log_likelihood()
        if loss < least:
            space, best, least = data, trial, loss
        report(least)
    if not best.converged:
        rest = expectation_maximisation(
            space.Z, graph, best.solution, max_iter=max_iter - best.n_iter, tol=tol
        )
        best = Result(rest.solution, best.history + rest.history, rest.converged)
    return best.with_solution((space, best.solution))


def _consult_neighbors(
    Z: Array,
    answers: Answers,
    graph: Graph,
    shares: Array,
    voters: Array,
    n_neighbors: int,
) -> tuple[Array, float]:
    """Let neighbours correct the shares. Also return how far the Gaussians count."""
    mixture = Mixture.of(Z, shares)
    embedded, gaussian = Z @ mixture.root().T, mixture.logits(Z)
    ballot = ballots(embedded, embedded[voters], n_neighbors, voters)
    outcomes = []
    for trust in _TRUSTS if len(answers) else _TRUSTS[:1]:
        found, messages = shares, None
        for _ in range(_VOTING_ROUNDS):
            logits = trust * gaussian + vote_logits(ballot, found[:, voters])
            found, messages = graph.memberships(logits, messages)
        outcomes.append((surprise(logits, answers), found, trust))
    return min(outcomes, key=lambda outcome: outcome[0])[1:]


def refine(
    data: Whitened,
    answers: Answers,
    graph: Graph,
    shares: Array,
    n_neighbors: int,
    rng: Generator,
) -> Assigner:
    """Return the final model, given the shares that the Gaussians alone arrive at."""
    n_clusters, n = shares.shape
    voters = np.sort(rng.permutation(n)[:_MOST_VOTERS])
    # A cluster must be able to hold a row's neighbours.
    n_neighbors = min(n_neighbors, len(voters) // (2 * n_clusters))
    if n_neighbors:
        shares, trust = _consult_neighbors(
            data.Z, answers, graph, shares, voters, n_neighbors
        )
    else:
        voters, trust = voters[:0], 1.0
    mixture = Mixture.of(data.Z, shares)
    root = mixture.root()
    return Assigner(
        mean=data.mean,
        components=root @ data.basis.T,
        centres=mixture.means @ root.T,
        weights=mixture.weights,
        trust=trust,
        voters=data.Z[voters] @ root.T,
        votes=shares[:, voters],
        n_neighbors=n_neighbors,
    )
