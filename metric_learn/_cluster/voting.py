"""The votes of neighbours, which bend the flat borders between Gaussian clusters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import sparse

from .._numerics.arrays import Array, Matrix, as_dense, as_float, squared_norms
from .._search.brute import nearest_rows
from .constraints import Answers, Graph, softmax
from .em import tempered_log_loss
from .init import regression
from .mixture import Linear, Mixture, Whitened, linear_logits

#: Every cluster has this share of a vote, so that none is ruled out.
_FREE_VOTE = 0.02
#: How far the log of the votes counts. Above 1, agreement spreads.
_VOTE_WEIGHT = 1.3
#: The most rows that vote, which keeps the search for neighbours linear.
_MOST_VOTERS = 5000
_VOTING_ROUNDS = 20
#: Where the clusters are not Gaussian, how far the Gaussians count beside the votes,
#: and how far a regression on the answers.
_GAUSSIAN_WEIGHT, _REGRESSION_WEIGHT = 0.01, 0.2


def ballots(
    points: Array, voters: Array, n_neighbors: int, places: Array | None = None
) -> sparse.csr_array:
    """Return the matrix that averages over each point's nearest voters.

    Given the voters' `places` among the points, no point votes for itself.
    """
    own = np.full(len(points), -1)
    if places is not None:
        own[places] = np.arange(len(voters))
    found, _ = nearest_rows(points, voters, n_neighbors, own)
    starts = np.arange(len(points) + 1) * n_neighbors
    weights = np.full(found.size, 1 / n_neighbors)
    return sparse.csr_array(
        (weights, found.ravel(), starts), (len(points), len(voters))
    )


def vote_logits(ballot: sparse.csr_array, votes: Array) -> Array:
    """Return what the voters say of the points, given their responsibilities."""
    support = np.ascontiguousarray((ballot.astype(votes.dtype) @ votes.T).T)
    # Votes are divided by their cluster's size, lest the largest swallow the others.
    sizes = (votes.sum(axis=1, keepdims=True) + 1) / votes.shape[1]
    return _VOTE_WEIGHT * np.log(support + _FREE_VOTE) - np.log(sizes)


@dataclass(frozen=True)
class Assigner:
    """Places rows in clusters, by a `linear` model and the `votes` of some `voters`.

    Both take rows less their `mean`, and the voters are stored after the map `space`.
    The names of the fields are part of the pickle format.
    """

    mean: Array
    linear: Linear
    space: Array
    voters: Array
    votes: Array
    n_neighbors: int

    def embed(self, X: Matrix) -> Array:
        """Return the rows in the space of the voters."""
        return (as_dense(X) - self.mean) @ self.space

    def logits(self, X: Matrix) -> Array:
        """Return the log of each cluster's chance for each row, less a constant."""
        logits = linear_logits(self.linear, as_dense(X) - self.mean)
        if self.n_neighbors:
            ballot = ballots(self.embed(X), self.voters, self.n_neighbors)
            logits += vote_logits(ballot, self.votes)
        return logits

    def probabilities(self, X: Matrix) -> Array:
        """Return each row's chance of each cluster, with the rows first."""
        return softmax(self.logits(X)).T


def _neighbor_space(data: Whitened, mixture: Mixture) -> Array:
    """Return a map of whitened rows to equal parts of learned and Euclidean distance.

    The first alone would magnify faint directions, which mostly hold noise.
    """
    root = mixture.root()
    variances = squared_norms(data.Z.T)
    plain = data.spreads**2
    plain *= (squared_norms(root.T) @ variances) / (plain @ variances)
    return np.linalg.cholesky(root.T @ root + np.diag(plain))


def consult_neighbors(
    data: Whitened,
    answers: Answers,
    graph: Graph,
    responsibilities: Array,
    n_neighbors: int,
    rng: Generator,
) -> Assigner:
    """Return the final model, given the responsibilities of the Gaussians alone."""
    mixture = data.mixture(responsibilities)
    linear, space = mixture.linear(), _neighbor_space(data, mixture)
    voters = np.sort(rng.permutation(len(data.Z))[:_MOST_VOTERS])
    # A cluster must be able to hold a row's neighbours.
    n_neighbors = min(n_neighbors, len(voters) // (2 * len(responsibilities)))

    def vote(linear: Linear) -> tuple[Array, float]:
        own, found, messages = data.logits(linear), responsibilities, None
        for _ in range(_VOTING_ROUNDS):
            logits = own + vote_logits(ballot, found.take(voters, axis=1))
            found, messages = graph.responsibilities(logits, messages)
        return found, tempered_log_loss(logits, answers)

    embedded, final = data.Z @ space, responsibilities
    if n_neighbors:
        ballot = ballots(embedded, embedded[voters], n_neighbors, voters)
        final, loss = vote(linear)
        if len(answers):
            humble = _REGRESSION_WEIGHT * regression(data, answers, responsibilities)
            humble += _GAUSSIAN_WEIGHT * linear
            if (outcome := vote(humble))[1] < loss:
                linear, final = humble, outcome[0]
    else:
        voters = voters[:0]
    return Assigner(
        mean=data.mean,
        linear=np.column_stack([linear[:, :-1] @ data.basis.T, linear[:, -1]]),
        space=data.basis @ space,
        voters=embedded[voters],
        votes=as_float(final[:, voters]),
        n_neighbors=n_neighbors,
    )
