"""Must-link ("same") and cannot-link ("different") answers about rows, as a graph.

Tables of clusters against rows have the clusters first, since NumPy reduces over a
short first axis several times faster than over a short last one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._numerics.arrays import Array, decay
from .._numerics.graphs import components

#: No model predicts every answer, so in judging one, this share may be wrong.
_LEAST_NOISE = 0.005
#: The share of a message that a sweep keeps, without which loops oscillate.
_DAMPING = 0.3
_FIRST_SWEEPS = 3
#: The log-odds against breaking a binding answer.
_BINDING = 1e3


def softmax(logits: Array) -> Array:
    """Turn each column into probabilities."""
    powers = decay(logits - logits.max(axis=0))
    powers /= powers.sum(axis=0)
    return powers


def two_sides(group: Array, apart: Array) -> Array:
    """Join the groups that differ from the same one, as in two clusters they must.

    `apart` holds pairs of rows. Where they need a third cluster, nothing is joined.
    """
    n, ends = group.max() + 1, group[apart]
    # Node g + n stands for the cluster that group g is not in.
    edges = np.vstack([ends, ends[:, ::-1]]) + np.array([0, n])
    sides = components(edges, 2 * n)
    joined = np.where(sides[:n] == sides[n:], 2 * n + np.arange(n), sides[:n])
    return np.unique(joined, return_inverse=True)[1][group]


@dataclass(frozen=True)
class Answers:
    """Pairs of row numbers, whether each is the `same`, and the share that is wrong."""

    pairs: Array
    same: Array
    noise: float = 0.0

    def __len__(self) -> int:
        return len(self.pairs)

    def select(self, which: Array) -> Answers:
        """Pick answers by position, or by a mask."""
        return Answers(self.pairs[which], self.same[which], self.noise)

    def among(self, rows: Array) -> Answers:
        """Refer to places in `rows`, which is sorted and has all that were asked."""
        return Answers(rows.searchsorted(self.pairs), self.same, self.noise)

    def broken_by(self, labels: Array) -> Array:
        """Tell which answers the clusters contradict."""
        return np.equal(*labels[self.pairs.T]) != self.same

    def log_loss(self, first: Array, second: Array) -> tuple[float, Array, Array]:
        """Return minus the log-likelihood of the answers, given their rows' logits.

        Also return its gradients by the logits of the first and of the second rows.
        """
        noise = max(self.noise, _LEAST_NOISE)
        P, Q = softmax(first), softmax(second)
        both = P * Q
        together = both.sum(axis=0)
        slope = np.where(self.same, 1 - 2 * noise, 2 * noise - 1)
        chance = 0.5 + slope * (together - 0.5)
        slope /= chance
        loss = -float(np.log(chance).sum())
        return loss, slope * (P * together - both), slope * (Q * together - both)


@dataclass(frozen=True)
class Graph:
    """The rows that were asked about, in groups, and the answers between the groups.

    Binding answers of "same" make the groups. With noise, each row is a group.
    `members` sums the rows of a group, and `arrivals` the messages that reach it:
    one along each answer from its first end, then one from its second.
    """

    rows: Array
    group: Array
    between: Answers
    members: sparse.csr_array
    arrivals: sparse.csr_array

    @classmethod
    def of(cls, answers: Answers, n_clusters: int) -> Graph:
        """Gather answers that, if they are binding, do not contradict each other."""
        rows = np.unique(answers.pairs)
        between = answers.among(rows).select(np.not_equal(*answers.pairs.T))
        group = np.arange(len(rows))
        if len(rows) and not answers.noise:
            group = components(between.pairs[between.same], len(rows))
            apart = between.pairs[~between.same]
            if n_clusters == 2:
                group = two_sides(group, apart)
            edges = np.unique(np.sort(group[apart]), axis=0)
            between = Answers(edges, np.zeros(len(edges), bool))
        n_groups = group.max(initial=-1) + 1
        sums = (_sums(to, n_groups) for to in (group, between.pairs.T[::-1].ravel()))
        return cls(rows, group, between, *sums)

    def pooled(self, logits: Array) -> Array:
        """Sum the logits of each group's rows."""
        return np.ascontiguousarray((self.members @ logits.take(self.rows, axis=1).T).T)

    def propagate(
        self, logits: Array, messages: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the logits of the groups given the answers, by belief propagation.

        Also return the messages, from which a call with similar logits can go on.
        """
        own, m = self.pooled(logits), len(self.between)
        sweeps = _FIRST_SWEEPS if messages is None else 1
        if messages is None:
            messages = np.zeros((len(logits), 2 * m), logits.dtype)
        for _ in range(sweeps):
            beliefs = own + (self.arrivals @ messages.T).T
            # A group tells another all that it knows, but for what that one told it.
            senders = beliefs.take(self.between.pairs.T.ravel(), axis=1)
            news = self._messages(senders - np.roll(messages, m, axis=1))
            messages = _DAMPING * messages + (1 - _DAMPING) * news
        return own + (self.arrivals @ messages.T).T, messages

    def _messages(self, logits: Array) -> Array:
        """Return the log-likelihood of each answer, for each cluster of its far end."""
        responsibilities, noise = softmax(logits), self.between.noise
        if noise:
            agrees = np.where(
                np.tile(self.between.same, 2), responsibilities, 1 - responsibilities
            )
            return np.log(noise + (1 - 2 * noise) * agrees)
        # Where 1 - share rounds to zero, the runner-up's logit tells what it is.
        gaps = logits - logits.max(axis=0)
        runner_up = np.where(gaps < 0, gaps, -_BINDING).max(axis=0, initial=-_BINDING)
        rest = 1 - responsibilities
        return np.where(rest > 1e-12, np.log(np.maximum(rest, 1e-12)), runner_up)

    def responsibilities(
        self, logits: Array, messages: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each row's chance of each cluster given the answers, and messages."""
        beliefs, messages = self.propagate(logits, messages)
        responsibilities = softmax(logits)
        responsibilities[:, self.rows] = softmax(beliefs).take(self.group, axis=1)
        return responsibilities, messages


def _sums(targets: Array, n: int) -> sparse.csr_array:
    """Return the matrix that adds each item to its one of `n` targets."""
    m = len(targets)
    return sparse.csr_array((np.ones(m, np.float32), (targets, np.arange(m))), (n, m))
