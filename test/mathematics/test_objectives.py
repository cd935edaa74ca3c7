"""Each loss is its formula, and each gradient is that formula's derivative."""

from functools import partial

import numpy as np
import pytest
import references as ref
from learners import assert_close, blobs, index_tuples
from scipy import sparse
from scipy.linalg import block_diag

from metric_learn._data.blocks import LocalBlocks
from metric_learn._fitting.itml import itml_slack
from metric_learn._fitting.prior import PriorCoordinates
from metric_learn._fitting.tuple_losses import DifferenceLoss
from metric_learn._neighborhood.coordinates import Coordinates
from metric_learn._neighborhood.hinge import LMNNLoss, embedding_loss, local_loss
from metric_learn._neighborhood.init import choose_start
from metric_learn._neighborhood.margins import target_neighbors
from metric_learn._neighborhood.multi_metric import MultiMetricLoss
from metric_learn._numerics.threads import threaded
from metric_learn.hdsl import SparseTriplets
from metric_learn.lmknn import LMkNNObjective
from metric_learn.lsml import lsml_residuals
from metric_learn.mlkr import mlkr_loss
from metric_learn.mmc import DistanceSum, mmc_objective
from metric_learn.nca import nca_loss
from metric_learn.schultz_joachims import Margins


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def sorted_points(sizes, d=5):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return normal(len(y), d, seed=2) + 0.3 * (y % 4)[:, None], y


def assert_is(objective, reference, x):
    loss, gradient = objective(x)
    assert loss == pytest.approx(reference(x), rel=1e-9)
    assert_close(gradient, ref.finite_differences(reference, x), 1e-5)


X, y = blobs(30)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 40)
# Lone points, classes within a tile, and a class across tiles.
LAYOUTS = pytest.mark.parametrize("sizes", [(1, 2, 9, 14), (290, 1, 3)])
RANKS = pytest.mark.parametrize("rank", [2, 5])


def test_itml():
    index, (signs,) = index_tuples(y, 2, 40)
    pairs, bounds = X[index], np.array([3.0, 30.0])
    loss = DifferenceLoss(
        partial(itml_slack, bounds, 2.0),
        [pairs[:, 0] - pairs[:, 1]],
        [signs == 1, WEIGHTS],
    )
    assert_is(
        loss,
        lambda L: 2 * ref.itml_slack(L.T @ L, pairs, signs, bounds, WEIGHTS),
        normal(4, 4),
    )


def test_lsml():
    q = X[index_tuples(y, 4, 40)[0]]
    loss = DifferenceLoss(
        lsml_residuals, [q[:, 0] - q[:, 1], q[:, 2] - q[:, 3]], [WEIGHTS]
    )
    assert_is(loss, lambda L: ref.lsml_loss(L.T @ L, q, WEIGHTS), normal(4, 4))


@pytest.mark.parametrize("rank", [2, 4])
def test_divergence_from_the_prior(rank):
    root, axes = normal(4, 4), np.linalg.qr(normal(4, rank, seed=3))[0]
    coordinates = PriorCoordinates(root, axes, np.linspace(0.2, 1, rank))

    def reference(A):
        L = coordinates.components(A)
        return ref.divergence(L.T @ L, root.T @ root)

    assert_is(coordinates.divergence, reference, normal(rank, rank, seed=4))


@pytest.mark.parametrize("shape", [(4,), (4, 4)])
def test_mmc(shape):
    V = normal(40, 4, seed=5)
    blocks = LocalBlocks([lambda: DistanceSum(V, WEIGHTS)], [40], 0)

    def reference(L):
        L = 3 * (np.diag(L) if L.ndim == 1 else L) / np.linalg.norm(L)
        return -sum(w * np.linalg.norm(L @ v) for v, w in zip(V, WEIGHTS, strict=True))

    assert_is(lambda L: mmc_objective(blocks, 3, L), reference, normal(*shape))


@LAYOUTS
@RANKS
def test_nca(sizes, rank):
    X, y = sorted_points(sizes)
    assert_is(nca_loss(X, y), lambda L: ref.nca_errors(L, X, y), normal(rank, 5))


@LAYOUTS
@pytest.mark.parametrize("cushion", [0.3, 1e-10])
def test_nca_with_a_logarithm(sizes, cushion):
    X, y = sorted_points(sizes)

    def reference(L):
        P = ref.neighbor_probabilities(L, X)
        right = [P[i, y == y[i]].sum() for i in range(len(X)) if sum(y == y[i]) > 1]
        return -(1 + cushion) * np.log(np.add(right, cushion) / (1 + cushion)).sum()

    assert_is(nca_loss(X, y, cushion), reference, 0.5 * normal(5, 5))


def test_lmnn_with_a_cushion():
    Z, y = sorted_points((1, 2, 9, 14))

    def reference(Z):
        own = list(enumerate(ref.targets(Z, y, 3)))
        each = [
            ref.lmnn_loss(ref.embedded(Z), y, [[]] * i + [targets], 0.3)
            for i, targets in own
        ]
        return 5 * np.log1p(np.array(each) / 5).sum()

    assert_is(lambda Z: local_loss(Z, Z, y, 3, 0.3, cushion=5), reference, Z)


def test_lmnn_on_a_local_batch():
    Z, y = sorted_points((1, 2, 9, 14))
    assert_is(
        lambda Z: local_loss(Z, Z, y, 3, 0.3),
        lambda Z: ref.lmnn_loss(ref.embedded(Z), y, ref.targets(Z, y, 3), 0.3),
        Z,
    )


@LAYOUTS
@RANKS
def test_mlkr(sizes, rank):
    X, _ = sorted_points(sizes)
    y = np.sin(X[:, 0])
    assert_is(mlkr_loss(X, y), lambda L: ref.mlkr_error(L, X, y), normal(rank, 5))


@LAYOUTS
@RANKS
def test_lmnn(sizes, rank):
    X, y = sorted_points(sizes)
    loss, targets = LMNNLoss(X, y, target_neighbors(X, y, 3), 0.3), ref.targets(X, y, 3)
    assert_is(
        loss,
        lambda L: ref.lmnn_loss(ref.embedded(X @ L.T), y, targets, 0.3),
        normal(rank, 5),
    )


def test_lmnn_working_set_is_a_tight_lower_bound():
    X, y = blobs(1500, spread=3)
    X, y = X[np.argsort(y)], np.sort(y)
    loss, L = LMNNLoss(X, y, target_neighbors(X, y, 3), 0.5), 2 * np.eye(4)
    bound = loss.near(L)
    assert bound(L)[0] == pytest.approx(loss(L)[0])
    assert_close(bound(L)[1], loss(L)[1])
    assert bound(normal(4, 4))[0] < loss(normal(4, 4))[0]


@pytest.mark.parametrize(
    "make_loss",
    [
        nca_loss,
        mlkr_loss,
        lambda X, y: LMNNLoss(X, y, target_neighbors(X.astype(float), y, 3), 0.5),
    ],
)
@pytest.mark.parametrize("scale", [0.1, 1, 5])
def test_float32_on_threads_agrees_with_float64(make_loss, scale):
    X, y = sorted_points((400, 300, 7, 193))
    X, L = X.astype(np.float32), scale * normal(5, 5)
    single = threaded(make_loss(X, y))(L)
    double = make_loss(X.astype(float), y)(L)
    assert single[0] == pytest.approx(double[0], rel=1e-4)
    assert_close(single[1], double[1], 5e-3)


@pytest.mark.parametrize("free_scale", [False, True])
@RANKS
def test_shrinkage_is_zero_at_the_start_only(free_scale, rank):
    X, y = sorted_points((10, 10))
    init = normal(rank, 5)
    coordinates = Coordinates.around(
        choose_start(X, y, init, rank, None, span=True), 0.1
    )
    assert_close(coordinates.components(coordinates.start), init)
    assert coordinates.shrinkage(2, free_scale, coordinates.start)[0] == pytest.approx(
        0, abs=1e-10
    )

    A = normal(rank, 5, seed=7)
    value, gradient = coordinates.shrinkage(2, free_scale, A)
    assert value > 0
    assert_close(
        gradient,
        ref.finite_differences(lambda A: coordinates.shrinkage(2, free_scale, A)[0], A),
    )
    if rank == 5:
        relative = coordinates.components(A) @ np.linalg.inv(init)
        M = relative.T @ relative
        size = 5 * np.log(np.trace(M) / 5) if free_scale else np.trace(M) - 5
        assert value == pytest.approx(2 * (size - np.linalg.slogdet(M)[1]))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.slow
def test_multi_metric_lmnn(rank):
    X, y = sorted_points((1, 2, 9, 14), d=3)
    owners = np.array([2, 2, 0, 1])[y]

    def reference(maps):
        def distances(i):
            return np.array(
                [
                    np.sum((block_diag(maps[m], np.eye(3 - rank)) @ (X[i] - x)) ** 2)
                    for x, m in zip(X, owners, strict=True)
                ]
            )

        return ref.lmnn_loss(distances, y, ref.targets(X, y, 2), 0.3)

    assert_is(
        MultiMetricLoss(X, y, owners, target_neighbors(X, y, 2), 0.3, rank),
        reference,
        normal(3, rank, rank),
    )


def test_gblmnn():
    Z, y = sorted_points((1, 2, 9, 14), d=3)
    targets, found = ref.targets(Z, y, 3), target_neighbors(Z, y, 3)
    assert_is(
        lambda Z: embedding_loss(y, found, 0.3, Z),
        lambda Z: ref.lmnn_loss(ref.embedded(Z), y, targets, 0.3),
        Z,
    )


def test_lmknn():
    Y, predictions = (normal(20, 3) > 0).astype(float), normal(20, 3, seed=2)
    neighbors = (np.arange(20)[:, None] + [1, 2, 5]) % 20

    def reference(A):
        Q, total = A.T @ A, 0
        for p, own, others in zip(predictions, Y, neighbors, strict=True):
            margins = [
                np.abs(own - rival).sum()
                + ref.squared(Q, p, own)
                - ref.squared(Q, p, rival)
                for rival in Y[others]
            ]
            total += max(0, *margins) ** 2
        return np.trace(Q) / 2 + 4 * total / 20

    assert_is(LMkNNObjective(predictions, Y, neighbors, 4), reference, normal(3, 3))


def test_schultz_joachims():
    t, basis = X[index_tuples(y, 3, 40)[0]], normal(6, 4)
    block = Margins.of(basis, t[:, 0] - t[:, 1], t[:, 0] - t[:, 2], WEIGHTS)

    def reference(w):
        return WEIGHTS @ ref.triplet_hinges(basis.T @ np.diag(w) @ basis, t)

    w = 0.1 * np.abs(normal(6))
    assert (
        block.hinge(w, 0.5)[0] < block.hinge(w, 0.5)[2] == pytest.approx(reference(w))
    )
    assert_is(lambda w: block.hinge(w, 1e-12)[:2], reference, w)


@pytest.mark.parametrize("form", [sparse.csr_array, np.array])
def test_hdsl_proposes_a_feature_with_its_best_partner(form):
    index, _ = index_tuples(y, 3, 40)
    triplets = SparseTriplets(form(X), index, WEIGHTS)

    def margins(i, j, sign):
        v = np.eye(4)[i] + sign * np.eye(4)[j]
        return np.array([a @ np.outer(v, v) @ (b - c) for a, b, c in X[index]])

    known = [(0, 2, 1), (1, 3, -1)]
    gains, propose = triplets.survey(np.random.default_rng(0), known, WEIGHTS)
    assert_close(gains, [WEIGHTS @ margins(*atom) for atom in known])
    i, j, sign = atom = propose(WEIGHTS)
    assert_close(triplets.margins(2.0, atom), 2 * margins(*atom))
    best = [
        max(WEIGHTS @ margins(f, g, s) for g in range(4) for s in (1, -1) if g != f)
        for f in (i, j)
    ]
    assert WEIGHTS @ margins(i, j, sign) == pytest.approx(min(best))
