"""The learners that need no solver, or a fixed sequence of steps, against loops."""

import numpy as np
import pytest
import references as ref
from learners import assert_close, blobs, index_tuples
from scipy import linalg, sparse
from scipy.spatial.distance import pdist

from metric_learn import GMML, ITML, KISSME, LFDA, OASIS, RCA, SDML, Covariance
from metric_learn._util import components_from_metric
from metric_learn.exceptions import NonPSDError

X, y = blobs(45)
index, (signs,) = index_tuples(y, 2)
pairs = X[index]
S, D = ref.pair_scatter(pairs[signs == 1]), ref.pair_scatter(pairs[signs == -1])


@pytest.mark.parametrize(
    "points",
    [
        X,
        np.c_[X, X[:, 0] - 3 * X[:, 1], np.full(45, 0.1)],
        blobs(10, 30)[0],
        blobs(20, 250)[0],
        blobs(300, 210)[0],
    ],
    ids=["full rank", "dependent", "wide", "very wide", "large"],
)
def test_covariance_is_the_pseudo_inverse(points):
    expected = np.linalg.pinv(np.cov(points.T), rcond=1e-10)
    assert_close(Covariance().fit(points).get_mahalanobis_matrix(), expected)


@pytest.mark.parametrize("n", [45, 200_000])
def test_rca(n):
    # At the larger size, chunks run across the blocks in which the rows are read.
    X, chunks = blobs(n, n_classes=3)
    chunks[:7] = -1
    used = X[chunks >= 0]
    C = sum(
        np.cov(X[chunks == c].T, ddof=0) * np.sum(chunks == c) for c in range(3)
    ) / len(used)
    assert_close(RCA().fit(X, chunks).get_mahalanobis_matrix(), np.linalg.inv(C))
    top = linalg.eigh(np.cov(used.T), C)[1][:, -2:]
    assert_close(
        RCA(n_components=2).fit(X, chunks).get_mahalanobis_matrix(), top @ top.T
    )


def test_rca_keeps_a_feature_that_is_constant_within_chunks():
    model = RCA().fit(np.c_[X[:, 2:], y], y)
    assert model.feature_importances_.argmax() == 2


@pytest.mark.parametrize("embedding", ["weighted", "plain", "orthonormalized"])
@pytest.mark.parametrize("k", [None, 2])
def test_lfda(embedding, k):
    points, labels = X.copy(), y.copy()
    labels[:4] = [3, 4, 4, 4]
    points[[9, 12]] = points[6]
    values, vectors = linalg.eigh(*ref.lfda_scatters(points, labels, k or 7)[::-1])
    values, vectors = values[-3:], vectors[:, -3:]
    if embedding == "weighted":
        vectors = vectors * np.sqrt(values)
    elif embedding == "orthonormalized":
        vectors = np.linalg.qr(vectors)[0]
    model = LFDA(3, k, embedding).fit(points, labels)
    assert_close(model.get_mahalanobis_matrix(), vectors @ vectors.T)


def test_kissme():
    values, vectors = np.linalg.eigh(np.linalg.inv(S / 60) - np.linalg.inv(D / 60))
    assert values.min() < 0
    expected = (vectors * np.maximum(values, 0)) @ vectors.T
    assert_close(KISSME().fit(pairs, signs).get_mahalanobis_matrix(), expected)


@pytest.mark.parametrize(("t", "weight"), [(0.5, 0), (0.2, 30), (1, 30)])
def test_gmml(t, weight):
    prior = np.diag([1.0, 2, 3, 4])
    P, Q = np.linalg.inv(S + weight * np.linalg.inv(prior)), D + weight * prior
    root, inverse_root = ref.matrix_power(P, 0.5), ref.matrix_power(P, -0.5)
    expected = root @ ref.matrix_power(inverse_root @ Q @ inverse_root, t) @ root
    model = GMML(t=t, regularization=weight, prior=prior).fit(pairs, signs)
    assert_close(model.get_mahalanobis_matrix(), expected)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_oasis_equals_one_update_after_another(container):
    points = np.where(np.abs(X) > 0.5, X, 0) / 3
    triplets, W = index_tuples(y, 3, 300)[0], np.eye(4)
    for p, closer, farther in points[triplets]:
        V = np.outer(p, closer - farther)
        if V.any():
            W += min(0.1, max(1 - p @ W @ (closer - farther), 0) / np.sum(V**2)) * V
    model = OASIS(preprocessor=container(points)).partial_fit(triplets)
    assert_close(model.get_bilinear_matrix(), W)
    assert_close(model.pair_score(index), [u @ W @ v for u, v in points[index]])


def test_itml_bounds_are_percentiles_of_squared_distances_under_the_prior():
    distinct = X[np.unique(index)]
    expected = np.percentile(pdist(distinct, "mahalanobis") ** 2, [5, 95])
    assert_close(ITML(prior="covariance").fit(pairs, signs).bounds_, expected)


def test_itml_bounds_from_a_sample_are_close_and_ignore_the_order():
    X, y = blobs(3000)
    index, (signs,) = index_tuples(y, 2, 4000)
    bounds = ITML().fit(X[index], signs).bounds_
    np.testing.assert_allclose(bounds, np.percentile(pdist(X) ** 2, [5, 95]), rtol=0.15)
    assert_close(ITML().fit(X[index[::-1, ::-1]], signs[::-1]).bounds_, bounds)


@pytest.mark.parametrize("caught", [ValueError, RuntimeError])
@pytest.mark.parametrize("excess", [1.2, 1000])
def test_sdml_states_the_largest_safe_balance(caught, excess):
    limit = -1 / np.linalg.eigvalsh(S - D)[0]
    with pytest.raises(caught, match=f"below {limit:.4g}"):
        SDML(balance_param=excess * limit).fit(pairs, signs)


@pytest.mark.parametrize("M", [S, np.diag([2.0, 0, 1]), np.outer([1, 2, 3], [1, 2, 3])])
def test_components_from_metric(M):
    L = components_from_metric(M)
    assert_close(L.T @ L, M, 1e-12)


def test_components_from_metric_refuses_what_is_no_metric():
    with pytest.raises(NonPSDError, match=r"-0\.001"):
        components_from_metric(np.diag([1, -1e-3]))
    assert_close(
        components_from_metric(np.diag([1, -1e-3]), tol=1e-2), np.diag([1.0, 0])
    )
    with pytest.raises(ValueError, match="symmetric"):
        components_from_metric([[1, 1], [0, 1]])
    with pytest.raises(ValueError, match="square"):
        components_from_metric(np.ones((2, 3)))
