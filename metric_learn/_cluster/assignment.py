"""From the logits of rows to clusters that keep the answers: a graph colouring."""

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array
from .._numerics.graphs import adjacency
from .constraints import Graph, softmax

_SWEEPS = 20
#: Colouring is NP-hard, so the search gives up after this many moves without a gain.
_PATIENCE = 2000
#: The clashing groups that are considered for a move, which bounds its cost.
_CANDIDATES = 64
#: A group does not return to a cluster for a random number of moves, up to this.
_TENURE = 12


class _Colouring:
    """A cluster for each group, and how many of its opponents each cluster holds."""

    def __init__(self, edges: Array, labels: Array, n_clusters: int) -> None:
        self._graph = adjacency(edges, len(labels))
        self.labels = labels.copy()
        self.opponents = (self._graph @ np.eye(n_clusters)[labels]).astype(np.intp)
        #: The opponents in each group's own cluster.
        self.clashes = self.opponents[np.arange(len(labels)), labels]

    def move(self, group: int, cluster: int) -> None:
        first, last = self._graph.indptr[group : group + 2]
        others = self._graph.indices[first:last]
        self.opponents[others, self.labels[group]] -= 1
        self.opponents[others, cluster] += 1
        self.labels[group] = cluster
        self.clashes[others] = self.opponents[others, self.labels[others]]
        self.clashes[group] = self.opponents[group, cluster]


def _tabu_search(state: _Colouring, regret: Array, rng: Generator) -> Array:
    """Return the labels with the fewest clashes that were found."""
    barred_until = np.zeros(regret.shape, np.intp)
    best, fewest, step, last_gain = state.labels.copy(), state.clashes.sum(), 0, 0
    while fewest and step < last_gain + _PATIENCE:
        step += 1
        groups = rng.permutation(np.flatnonzero(state.clashes))[:_CANDIDATES]
        cost = state.opponents[groups] - state.clashes[groups, None] + regret[groups]
        cost[barred_until[groups] > step] = np.inf
        cost[np.arange(len(groups)), state.labels[groups]] = np.inf
        place, cluster = divmod(int(cost.argmin()), cost.shape[1])
        if cost[place, cluster] < np.inf:
            group = groups[place]
            tenure = 2 + len(groups) // 2 + rng.integers(_TENURE)
            barred_until[group, state.labels[group]] = step + tenure
            state.move(group, cluster)
        n_clashes = state.clashes.sum()
        if n_clashes < fewest:
            best, fewest, last_gain = state.labels.copy(), n_clashes, step
    return best


def separate(edges: Array, labels: Array, logits: Array, rng: Generator) -> Array:
    """Change the labels until few edges, or none, are within a cluster.

    Among moves that gain alike, those that the `logits` prefer are taken.
    """
    if not np.equal(*labels[edges.T]).any():
        return labels
    gaps = (logits.max(axis=0) - logits).T
    regret = gaps / (2 * gaps.max() + 1)  # less than any clash
    labels = _tabu_search(_Colouring(edges, labels, len(logits)), regret, rng)
    # The search leaves groups where they no longer need to be.
    state = _Colouring(edges, labels, len(logits))
    while len(groups := np.flatnonzero(_can_gain(state, regret))):
        for group in groups.tolist():
            state.move(group, int(np.argmin(state.opponents[group] + regret[group])))
    return state.labels


def _can_gain(state: _Colouring, regret: Array) -> Array:
    cost = state.opponents + regret
    return cost.min(axis=1) < cost[np.arange(len(cost)), state.labels]


def assign(logits: Array, graph: Graph, rng: Generator) -> tuple[Array, Array]:
    """Return each row's cluster, leaving none empty, and its chance of each."""
    messages = None
    for _ in range(_SWEEPS):
        beliefs, messages = graph.propagate(logits, messages)
    chosen = beliefs.argmax(axis=0)
    if not graph.between.noise:
        chosen = separate(graph.between.pairs, chosen, graph.pooled(logits), rng)
    # From here on, a row that was not asked about is a group of its own.
    free = np.setdiff1d(np.arange(logits.shape[1]), graph.rows)
    beliefs = np.hstack([beliefs, logits[:, free]])
    chosen = np.r_[chosen, logits[:, free].argmax(axis=0)]
    for empty in np.setdiff1d(np.arange(len(logits)), chosen):
        loss = beliefs[chosen, np.arange(len(chosen))] - beliefs[empty]
        chosen[np.where(np.bincount(chosen)[chosen] > 1, loss, np.inf).argmin()] = empty
    group = np.empty(logits.shape[1], np.intp)
    group[graph.rows] = graph.group
    group[free] = np.arange(len(chosen) - len(free), len(chosen))
    return chosen[group], softmax(beliefs)[:, group]
