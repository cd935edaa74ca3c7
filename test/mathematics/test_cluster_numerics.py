"""The parts of ConstrainedClustering, against brute force and textbook formulas."""

from itertools import combinations, product

import numpy as np
import pytest
from learners import assert_close, blobs
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import multivariate_normal

from metric_learn._cluster.assignment import assign, separate
from metric_learn._cluster.constraints import Answers, Graph
from metric_learn._cluster.mixture import Whitened
from metric_learn._cluster.voting import ballots

TREE = np.array([[0, 1], [1, 2], [3, 1], [3, 4], [5, 4]])
SAME = np.array([True, False, False, True, False])


def enumerated(logits, answers):
    """Return each row's chance of each cluster, by summing over all clusterings."""
    k, n = logits.shape
    labels = np.array(list(product(range(k), repeat=n)))
    kept = (labels[:, answers.pairs[:, 0]] == labels[:, answers.pairs[:, 1]]) == SAME
    with np.errstate(divide="ignore"):
        rewards = np.log(np.where(kept, 1 - answers.noise, answers.noise)).sum(axis=1)
    chances = softmax(logits[labels, np.arange(n)].sum(axis=1) + rewards)
    return np.array([chances @ (labels == c) for c in range(k)])


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("sureness", [1, 100])
def test_belief_propagation_is_exact_on_a_tree(noise, k, sureness):
    answers = Answers(TREE, SAME, noise)
    graph = Graph.of(answers, k)
    for seed in range(5):
        logits = sureness * np.random.default_rng(seed).normal(size=(k, 7))
        messages = None
        for _ in range(40):
            responsibilities, messages = graph.responsibilities(logits, messages)
        assert_close(responsibilities, enumerated(logits, answers), 1e-4)


def test_the_log_loss_of_the_answers_and_its_gradient():
    answers = Answers(TREE, SAME, 0.1)
    logits = np.random.default_rng(0).normal(size=(2, 3, 5))
    together = np.prod(softmax(logits, axis=1), axis=0).sum(axis=0)
    right = np.where(SAME, together, 1 - together)
    loss, *gradient = answers.log_loss(*logits)
    assert loss == pytest.approx(-np.log(0.9 * right + 0.1 * (1 - right)).sum())
    slopes = approx_fprime(
        logits.ravel(), lambda flat: answers.log_loss(*flat.reshape(2, 3, 5))[0]
    )
    assert_close(np.ravel(gradient), slopes, 1e-5)


@pytest.mark.parametrize(("n", "d"), [(60, 4), (12, 20)])
def test_the_mixture_is_that_of_the_textbook(n, d):
    X = blobs(n, d)[0] * np.arange(1, d + 1) + 50
    responsibilities = softmax(3 * np.random.default_rng(0).normal(size=(3, n)), axis=0)
    weights = np.resize([0.5, 1.5], n)
    responsibilities *= weights
    means = responsibilities @ X / responsibilities.sum(axis=1, keepdims=True)
    variance = np.trace(np.cov(X.T, aweights=weights, bias=True))
    rank = min(d, n - 1)
    ridge = (0.003 + 5 * (rank / n) ** 2) * variance / rank
    covariance = ridge * np.eye(d)
    for share, mean in zip(responsibilities, means, strict=True):
        covariance += (share * (X - mean).T) @ (X - mean) / n
    densities = [multivariate_normal(mean, covariance).logpdf(X) for mean in means]
    expected = softmax(
        densities + np.log(responsibilities.mean(axis=1))[:, None], axis=0
    )

    data = Whitened.of(X, np.ones(d), weights)
    mixture = data.mixture(responsibilities / weights)
    assert_close(softmax(mixture.logits(data.Z), axis=0), expected)
    steps, L = X[1:] - X[0], mixture.root() @ data.basis.T
    assert_close(
        steps @ L.T @ L @ steps.T, steps @ np.linalg.solve(covariance, steps.T)
    )


def test_a_ballot_averages_the_nearest_other_voters():
    X, places = blobs(40)[0], np.arange(0, 40, 2)
    distances = np.linalg.norm(X[:, None] - X[places], axis=2)
    distances[places, np.arange(20)] = np.inf
    nearest = distances <= np.sort(distances)[:, [2]]
    assert_close(ballots(X, X[places], 3, places).toarray(), nearest / 3)


@pytest.mark.parametrize("seed", range(5))
def test_a_hidden_colouring_is_found_from_a_start_that_breaks_everything(seed):
    rng = np.random.default_rng(seed)
    hidden, edges = rng.integers(4, size=100), rng.integers(100, size=(400, 2))
    edges = np.unique(np.sort(edges[np.not_equal(*hidden[edges.T])]), axis=0)
    logits = np.eye(4)[np.zeros(100, int)].T
    labels = separate(edges, logits.argmax(axis=0), logits, rng)
    assert np.not_equal(*labels[edges.T]).all()
    # No group is kept from its favourite cluster without need.
    blocked = np.union1d(*(edges[labels[edges[:, i]] == 0, 1 - i] for i in (0, 1)))
    assert np.array_equal(blocked, np.flatnonzero(labels))


def test_no_more_answers_are_broken_than_must_be():
    pairs = np.array(list(combinations(range(7), 2)))
    answers, rng = Answers(pairs, np.zeros(21, bool)), np.random.default_rng(0)
    labels, _ = assign(10 * rng.normal(size=(3, 7)), Graph.of(answers, 3), rng)
    assert answers.broken_by(labels).sum() == 3 + 1 + 1


def test_an_empty_cluster_gets_the_row_that_loses_least():
    logits = np.array([[5.0, 5, 5, 0], [0, 0, 0, 5], [0, 3, 0, 4]])
    graph = Graph.of(Answers(np.empty((0, 2), int), np.empty(0, bool)), 3)
    assert assign(logits, graph, np.random.default_rng(0))[0].tolist() == [0, 2, 0, 1]
