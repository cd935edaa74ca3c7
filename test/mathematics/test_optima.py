"""At its default tolerance, each convex solver ends within 0.1 % of cvxpy's optimum."""

import cvxpy as cp
import numpy as np
import pytest
import references as ref
from learners import blobs, index_tuples
from sklearn.datasets import make_multilabel_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from metric_learn import HDSL, ITML, LMNN, LSML, MMC, SCML, SDML, LMkNN, SchultzJoachims

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.fixture(
    params=[(0, 3, 1), (1, 5, 1), (2, 6, 5)], ids=["small", "wider", "skewed"]
)
def data(request):
    seed, d, skew = request.param
    X, y = blobs(45, d, seed=seed, spread=1.5)
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(d, d)))[0]
    return X @ rotation * np.geomspace(1 / skew, skew, d), y


def pairs_of(X, y, n=60):
    index, (signs,) = index_tuples(y, 2, n)
    return X[index], signs


def lengths(M, V):
    """Return the squared length of each row of V, as a linear function of M."""
    return np.einsum("ij,ik->ijk", V, V).reshape(len(V), -1) @ cp.vec(M, order="C")


def minimum(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    try:
        problem.solve(solver=cp.CLARABEL)
    except cp.SolverError:
        problem.solve(solver=cp.SCS, eps=1e-6)
    assert problem.status.startswith("optimal")
    return problem.value


def psd(X):
    return cp.Variable((X.shape[-1],) * 2, PSD=True)


def divergence(M, prior):
    inverse = np.linalg.inv(prior)
    return cp.trace(M @ inverse) - cp.log_det(M) - np.linalg.slogdet(inverse)[1]


@pytest.mark.parametrize("gamma", [0.1, 1, 30])
def test_itml(data, gamma):
    pairs, y = pairs_of(*data)
    prior = np.diag(np.linspace(1, 2, pairs.shape[2]))
    model = ITML(gamma=gamma, prior=prior).fit(pairs, y)
    # The paper's form, with a slack variable for each pair.
    M, slack = psd(pairs), cp.Variable(len(y))
    ratio = slack / np.where(y == 1, *model.bounds_)
    best = minimum(
        divergence(M, prior) + gamma * cp.sum(ratio - cp.log(ratio) - 1),
        [cp.multiply(y, lengths(M, pairs[:, 0] - pairs[:, 1]) - slack) <= 0],
    )
    found = model.get_mahalanobis_matrix()
    slack = ref.itml_slack(found, pairs, y, model.bounds_, np.ones(len(y)))
    assert ref.divergence(found, prior) + gamma * slack == pytest.approx(best, rel=1e-3)
    assert model.loss_curve_[-1] == pytest.approx(best, rel=1e-3)


def test_itml_with_hard_bounds():
    pairs, y = pairs_of(*blobs(45, 5, spread=4), n=20)
    V, bounds, M = pairs[:, 0] - pairs[:, 1], np.array([5.0, 20.0]), psd(pairs)
    limits = np.where(y == 1, *bounds)
    best = minimum(
        divergence(M, np.eye(5)), [cp.multiply(y, lengths(M, V) - limits) <= 0]
    )
    model = ITML(gamma=np.inf).fit(pairs, y, bounds)
    assert ref.divergence(model.get_mahalanobis_matrix(), np.eye(5)) == pytest.approx(
        best, rel=1e-3
    )
    assert np.all(y * (model.pair_distance(pairs) ** 2 / limits - 1) < 2e-3)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        ITML(gamma=np.inf, max_iter=3).fit(pairs, y, bounds)
    with pytest.warns(ConvergenceWarning, match="finite gamma"):
        ITML(gamma=np.inf).fit(np.r_[pairs, pairs], np.r_[y, -y], bounds)


def test_lsml(data):
    X, y = data
    q = X[index_tuples(y, 4, 60)[0]]
    weights, prior = np.linspace(0.5, 8, 60), np.diag(np.linspace(1, 2, X.shape[1]))
    M, shrunk = psd(X), cp.Variable(60)
    near, far = lengths(M, q[:, 0] - q[:, 1]), lengths(M, q[:, 2] - q[:, 3])
    # [√a - √b]₊² is the least (√a - √c)² = a + c - 2√(ac) over c <= b.
    roots = cp.hstack([cp.geo_mean(cp.hstack([near[i], shrunk[i]])) for i in range(60)])
    best = minimum(
        divergence(M, prior) + weights @ (near + shrunk - 2 * roots), [shrunk <= far]
    )
    found = LSML(prior=prior).fit(q, weights).get_mahalanobis_matrix()
    value = ref.divergence(found, prior) + ref.lsml_loss(found, q, weights)
    assert value == pytest.approx(best, rel=1e-3)


def test_mmc(data):
    pairs, y = pairs_of(*data)
    V, M = pairs[:, 0] - pairs[:, 1], psd(pairs)
    budget = np.sum(V[y == 1] ** 2) / 100
    best = -minimum(
        -cp.sum(cp.sqrt(lengths(M, V[y == -1]))),
        [cp.sum(lengths(M, V[y == 1])) <= budget],
    )
    distances = MMC().fit(pairs, y).pair_distance(pairs)
    assert np.sum(distances[y == 1] ** 2) == pytest.approx(budget)
    assert distances[y == -1].sum() == pytest.approx(best, rel=1e-3)


def test_diagonal_mmc(data):
    pairs, y = pairs_of(*data)
    squares = (pairs[:, 0] - pairs[:, 1]) ** 2
    w = cp.Variable(pairs.shape[2], nonneg=True)
    objective = cp.sum(squares[y == 1] @ w) - 3 * cp.log(
        cp.sum(cp.sqrt(squares[y == -1] @ w))
    )
    best = minimum(objective)
    found = MMC(diagonal=True, diagonal_c=3).fit(pairs, y).A_
    w.value = np.diag(found)
    assert np.array_equal(found, np.diag(w.value))
    assert objective.value == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(
    ("share", "sparsity"), [(None, 0.01), (None, 0.2), (0.9, 0), (1.001, 2)]
)
def test_sdml(data, share, sparsity):
    pairs, y = pairs_of(*data)
    signed = ref.pair_scatter(pairs[y == 1]) - ref.pair_scatter(pairs[y == -1])
    limit = -1 / np.linalg.eigvalsh(signed)[0]
    model = SDML("auto" if share is None else share * limit, sparsity).fit(pairs, y)
    assert model.balance_param_ == pytest.approx((share or 0.5) * limit)
    M, identity = psd(pairs), np.eye(len(signed))
    objective = cp.trace((identity + model.balance_param_ * signed) @ M) - cp.log_det(M)
    objective += sparsity * cp.sum(cp.abs(cp.multiply(1 - identity, M)))
    best = minimum(objective)
    M.value = model.get_mahalanobis_matrix()
    assert objective.value == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("mu", [0.2, 0.5])
def test_lmnn(data, mu):
    X, y = data
    targets, M = ref.targets(X, y, 3), psd(X)
    i, j = np.array([(i, j) for i, own in enumerate(targets) for j in own]).T
    pair, other = np.nonzero(y[i, None] != y)
    pull = lengths(M, X[i] - X[j])
    push = cp.pos(1 + pull[pair] - lengths(M, X[i[pair]] - X[other]))
    best = minimum(mu * cp.sum(pull) + (1 - mu) * cp.sum(push))
    model = LMNN(regularization=mu, alpha=0).fit(X, y)
    value = ref.lmnn_loss(ref.embedded(model.transform(X)), y, targets, mu)
    assert value == pytest.approx(best, rel=1e-3)
    assert model.loss_curve_[-1] == pytest.approx(value)


def test_lmnn_on_a_working_set():
    X, y = blobs(1200, 4, n_classes=4, spread=4)
    model, targets, M = LMNN(alpha=0).fit(X, y), ref.targets(X, y, 3), psd(X)
    distances_from = ref.embedded(model.transform(X))
    value = ref.lmnn_loss(distances_from, y, targets, 0.5)
    # Leaving out hinges, here those far from active, bounds the optimum from below.
    table = np.array([distances_from(i) for i in range(len(X))])
    i, j = np.array([(i, j) for i, own in enumerate(targets) for j in own]).T
    close = table[i] < 1.5 * (1 + table[i, j, None])
    pair, other = np.nonzero(close & (y[i, None] != y))
    pull = lengths(M, X[i] - X[j])
    push = cp.pos(1 + pull[pair] - lengths(M, X[i[pair]] - X[other]))
    assert value == pytest.approx(minimum(cp.sum(pull) + cp.sum(push)) / 2, rel=1e-3)
    assert model.loss_curve_[-1] == pytest.approx(value, rel=1e-4)


def gains(triplets, basis):
    a, b, c = (triplets @ basis.T).transpose(1, 0, 2)
    return (a - c) ** 2 - (a - b) ** 2


@pytest.mark.parametrize("beta", [1e-5, 1e-2])
def test_scml_comes_within_five_per_cent(data, beta):
    X, y = data
    triplets = X[index_tuples(y, 3, 150)[0]]
    model = SCML(beta=beta, n_basis=20, max_iter=30_000, random_state=0).fit(triplets)
    np.testing.assert_allclose(np.linalg.norm(model.basis_, axis=1), 1)
    w = cp.Variable(20, nonneg=True)
    best = minimum(
        cp.mean(cp.pos(1 - gains(triplets, model.basis_) @ w)) + beta * cp.sum(w)
    )
    M = model.get_mahalanobis_matrix()
    assert ref.triplet_hinges(M, triplets).mean() + beta * np.trace(M) == pytest.approx(
        best, rel=0.05
    )


@pytest.mark.parametrize("C", ["auto", 1.0])
@pytest.mark.parametrize("rotated", [False, True])
def test_schultz_joachims(data, C, rotated):
    X, y = data
    triplets, d = X[index_tuples(y, 3, 80)[0]], X.shape[1]
    basis = np.random.default_rng(0).normal(size=(8, d)) if rotated else np.eye(d)
    model = SchultzJoachims(C=C, basis=basis if rotated else None).fit(triplets)
    w = cp.Variable(len(basis), nonneg=True)
    hinge = cp.sum(cp.pos(1 - gains(triplets, basis) @ w))
    best = model.C_ * minimum(
        cp.sum_squares(basis.T @ cp.diag(w) @ basis) / 2 / model.C_ + hinge
    )
    M = model.get_mahalanobis_matrix()
    value = np.sum(M**2) / 2 + model.C_ * ref.triplet_hinges(M, triplets).sum()
    assert value == pytest.approx(best, rel=1e-3)


def test_hdsl_comes_within_one_per_cent(data):
    X, y = data
    triplets, eye = X[index_tuples(y, 3, 80)[0]], np.eye(X.shape[1])
    atoms = np.array(
        [u + s * v for k, u in enumerate(eye) for v in eye[:k] for s in (1, -1)]
    )
    a, b, c = triplets.transpose(1, 0, 2)
    shares = cp.Variable(len(atoms), nonneg=True)
    margins = 0.5 * ((a @ atoms.T) * ((b - c) @ atoms.T)) @ shares
    best = minimum(cp.mean(cp.huber(cp.pos(1 - margins))) / 2, [cp.sum(shares) == 1])
    model = HDSL(scale=0.5, early_stopping=False, random_state=0).fit(triplets)
    M = model.get_bilinear_matrix().toarray()
    found = np.einsum("ij,jk,ik->i", a, M, b - c)
    value = np.mean(
        [0 if m >= 1 else 0.5 - m if m < 0 else (1 - m) ** 2 / 2 for m in found]
    )
    assert np.trace(M) == pytest.approx(1)
    assert value == pytest.approx(best, rel=1e-2)
    assert model.loss_curve_[-1] == pytest.approx(value)


@pytest.mark.parametrize("seed", range(3))
def test_lmknn(seed):
    X, Y = make_multilabel_classification(60, 8, n_classes=4, random_state=seed)
    X = X + np.random.default_rng(0).normal(0, 0.1, X.shape)
    model = LMkNN(n_neighbors=5).fit(X, Y)
    ridge, Q = Ridge(model.ridge_alpha_).fit(X, Y), psd(Y)
    predictions, neighbors = ridge.predict(X), np.array(ref.targets(X, np.zeros(60), 5))
    margins = [
        np.abs(Y - Y[j]).sum(1)
        + lengths(Q, predictions - Y)
        - lengths(Q, predictions - Y[j])
        for j in neighbors.T
    ]
    objective = cp.trace(Q) / 2 + 10 * cp.sum_squares(cp.maximum(0, *margins)) / 60
    best = minimum(objective)
    Q.value = model.label_metric_
    assert objective.value == pytest.approx(best, rel=1e-3)
    np.testing.assert_allclose(
        model.get_mahalanobis_matrix(), ridge.coef_.T @ Q.value @ ridge.coef_, atol=1e-9
    )
