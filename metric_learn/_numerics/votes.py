"""The votes of neighbours, which bend the flat borders between Gaussian clusters."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .answers import softmax
from .arrays import Array, Matrix, as_dense, squared_norms, tiles
from .mixture import Linear, linear_logits
from .threads import parallel_map

#: Every cluster has this share of a vote, so that none is ruled out.
_FREE_VOTE = 0.02
#: How far the log of the votes counts. Above 1, agreement spreads.
_VOTE_WEIGHT = 1.3


def ballots(
    points: Array, voters: Array, n_neighbors: int, places: Array | None = None
) -> sparse.csr_array:
    """Return the matrix that averages over each point's nearest voters.

    Given the voters' `places` among the points, no point votes for itself.
    """
    # Ties need no order here, which makes this several times faster than `nearest`.
    offsets = squared_norms(voters) / 2

    def closest(rows: slice) -> Array:
        tile = points[rows] @ voters.T
        np.subtract(offsets, tile, out=tile)
        if places is not None:
            own = np.flatnonzero((places >= rows.start) & (places < rows.stop))
            tile[places[own] - rows.start, own] = np.inf
        return tile.argpartition(n_neighbors - 1)[:, :n_neighbors].copy()

    found = np.vstack(list(parallel_map(closest, tiles(len(points), len(voters)))))
    starts = np.arange(len(points) + 1) * n_neighbors
    shares = np.full(found.size, 1 / n_neighbors)
    return sparse.csr_array((shares, found.ravel(), starts), (len(points), len(voters)))


def vote_logits(ballot: sparse.csr_array, votes: Array) -> Array:
    """Return what the voters, each with a share in each cluster, say of the points."""
    shares = np.ascontiguousarray((ballot @ votes.T).T)
    # Votes are divided by their cluster's size, lest the largest swallow the others.
    sizes = (votes.sum(axis=1, keepdims=True) + 1) / votes.shape[1]
    return _VOTE_WEIGHT * np.log(shares + _FREE_VOTE) - np.log(sizes)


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
