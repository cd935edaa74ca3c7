"""The shortcuts for many rows or features give what the plain way gives."""

import numpy as np
import pytest
import references as ref
from learners import (
    assert_close,
    blobs,
    index_tuples,
    make,
    may_overfit,
    neighbor_accuracy,
)
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from metric_learn import (
    GBLMNN,
    ITML,
    LMNN,
    LSML,
    MLKR,
    NCA,
    SCML,
    GMML_Supervised,
    ITML_Supervised,
    MultiMetricLMNN,
    SCML_Supervised,
    gblmnn,
    multi_metric_lmnn,
)
from metric_learn._neighborhood.partition import partition
from metric_learn._neighborhood.trees import fit_tree, predict_tree
from metric_learn._scml.bases import _solve_ridge
from metric_learn._solvers.momentum import momentum_descent
from metric_learn.multi_metric_lmnn import _PartlyOwnedDistance

ON_LOCAL_BATCHES = pytest.mark.parametrize("cls", [NCA, LMNN, MLKR])


def loud(n, d=8, seed=0):
    X, y = blobs(n, d, seed=seed, spread=3)
    X[:, 2:] *= 6
    return X, y


def change(first, second):
    """Return the distance between two models' metrics, each of norm 1."""
    a, b = (model.get_mahalanobis_matrix() for model in (first, second))
    return np.linalg.norm(a / np.linalg.norm(a) - b / np.linalg.norm(b))


@ON_LOCAL_BATCHES
@pytest.mark.parametrize(("alpha", "solver"), [("auto", "sgd"), (0.5, "lbfgs")])
def test_auto_takes_batches_unless_alpha_is_a_number(cls, alpha, solver):
    model, named = (
        make(cls, alpha=alpha, solver=s).fit(*loud(600)) for s in ("auto", solver)
    )
    assert np.array_equal(model.components_, named.components_)


@pytest.mark.parametrize("cls", [NCA, LMNN])
@pytest.mark.parametrize("n", [100, 256, 500])
def test_one_more_row_moves_the_metric_little(cls, n):
    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    assert change(*(cls().fit(X[:m], y[:m]) for m in (n, n + 1))) < 0.3


@ON_LOCAL_BATCHES
def test_a_tiny_alpha_lies_near_the_published_problem(cls):
    assert change(*(cls(alpha=a).fit(*loud(600)) for a in (0, 1e-12))) < 0.01


@pytest.mark.parametrize(("cls", "name"), [(NCA, "tol"), (LMNN, "convergence_tol")])
def test_a_smaller_tolerance_reads_more_rows(cls, name):
    X, y = loud(31_000)
    counts = []

    def fetch(rows):
        counts[-1] += len(rows)
        return X[rows]

    for tol in (0.05, 5e-5):
        counts.append(0)
        cls(preprocessor=fetch, batch_size=128, max_iter=1000, **{name: tol}).fit(
            np.arange(len(X)), y
        )
    assert counts[1] > 2 * counts[0]


@pytest.mark.parametrize("cls", [NCA, LMNN])
def test_a_plane_is_found_among_noise_that_no_class_mean_shows(cls):
    X = np.random.default_rng(0).uniform(0, 4, size=(2500, 6))
    y = np.floor(X[:, :2]).sum(axis=1).astype(int) % 2
    model = cls(n_components=2).fit(X[:2000], y[:2000])
    assert model.feature_importances_[:2].sum() > 0.95


@ON_LOCAL_BATCHES
def test_the_first_batch_of_a_stream_is_fitted_as_by_fit(cls):
    X, y = loud(200)
    assert change(make(cls).fit(X, y), make(cls).partial_fit(X, y)) < 1e-3


@ON_LOCAL_BATCHES
@pytest.mark.usefixtures("two_threads")
def test_a_default_fit_on_batches_ignores_order_threads_and_global_seed(cls):
    X, y = loud(3300)
    with threadpool_limits(1):
        expected = cls().fit(X, y).components_
    order = np.random.default_rng(0).permutation(len(X))
    assert np.array_equal(cls().fit(X[order], y[order]).components_, expected)
    assert not np.array_equal(cls(random_state=1).fit(X, y).components_, expected)


@ON_LOCAL_BATCHES
@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (1, 1e8)])
def test_batches_learn_in_any_unit(cls, scale, offset):
    (X, y), (X_test, y_test) = loud(900), loud(300, seed=1)
    model = cls().fit(scale * X + offset, y)
    assert neighbor_accuracy(model, scale * X_test + offset, y_test) > 0.9


@pytest.mark.slow
def test_batches_work_in_the_span_of_very_wide_data():
    X, y = blobs(170, 10_001, spread=60)
    model = NCA(n_components=2).fit(X, y)
    assert model.components_.shape == (2, 10_001)
    assert neighbor_accuracy(model, *blobs(90, 10_001, seed=1, spread=60)) > 0.9


def test_a_given_alpha_holds_batches_near_the_start():
    X, y = loud(900)
    free, held = (
        NCA("identity", alpha=a, solver="sgd", tol=0.01).fit(X, y) for a in (0, 1e4)
    )
    shares = [model.feature_importances_[:2].sum() for model in (free, held)]
    assert shares[0] > 0.7 > 0.2 > shares[1]


def test_batches_cut_short_still_learn_and_say_so():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = NCA("identity", max_iter=2).fit(*loud(900))
    assert (model.n_iter_, model.converged_) == (2, False)
    assert neighbor_accuracy(model, *loud(300, seed=1)) > 0.9


def test_momentum_descent_finds_the_penalised_minimum_through_noise():
    rng, goal = np.random.default_rng(0), np.full((2, 2), 300.0)

    def objective(x):
        return np.sum((x - goal) ** 2), 2 * (x - goal) + rng.normal(size=x.shape)

    result = momentum_descent(
        lambda x: objective,
        lambda x: (0.5 * np.sum(x**2), x),
        np.eye(2),
        np.ones(2),
        first_length=0.2,
        n_rounds=60,
        max_iter=99,
    )
    assert (result.n_iter, result.converged) == (60, True)
    assert_close(result.solution, goal * 2 / 3, 0.02)


def test_a_partition_keeps_neighbours_together():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    L = np.eye(2, 6)
    parts = partition(X, L, 200, np.random.default_rng(0))
    assert [len(part) for part in parts] == [200] * 10
    assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(2000))
    nearest = np.ravel(ref.targets(X @ L.T, np.zeros(2000), 1))
    assert np.mean([np.isin(nearest[part], part) for part in parts]) > 0.9
    uneven = partition(X[:450], L, 200, np.random.default_rng(0))
    assert [len(np.unique(part)) for part in uneven] == [200] * 3
    assert np.array_equal(np.unique(uneven), np.arange(450))


@pytest.mark.parametrize(("cls", "size"), [(ITML, 2), (LSML, 4), (SCML, 3)])
@may_overfit
def test_shared_points_give_the_model_of_formed_tuples(cls, size):
    X, y = blobs(120, 80)
    X += 1e6
    index, labels = index_tuples(y, size, 700)
    options = {"n_basis": 90} if cls is SCML else {"tol": 1e-8}
    formed = make(cls, **options).fit(X[index], *labels)
    shared = make(cls, preprocessor=X, **options).fit(index, *labels)
    assert_close(shared.get_mahalanobis_matrix(), formed.get_mahalanobis_matrix(), 2e-3)


@pytest.mark.slow
def test_lsml_on_few_quadruplets_ends_where_a_plain_descent_does():
    X, y = loud(90, 30)
    quadruplets = 10 * X[index_tuples(y, 4, 100)[0]]

    def objective(model):
        M = model.get_mahalanobis_matrix()
        return ref.divergence(M, np.eye(30)) + ref.lsml_loss(M, quadruplets, [1] * 100)

    model = LSML().fit(quadruplets)
    found, steps = objective(model), model.n_iter_
    model.set_params(warm_start=True, tol=1e-9, max_iter=10_000).fit(quadruplets)
    assert found == pytest.approx(objective(model), rel=2e-3)
    with pytest.warns(ConvergenceWarning):
        assert LSML(max_iter=steps // 2).fit(quadruplets).n_iter_ == steps // 2


def test_the_default_pairs_of_itml_leave_little_to_luck():
    X, y = loud(600)

    def spread(**options):
        models = [
            ITML_Supervised(random_state=s, **options).fit(X, y) for s in range(6)
        ]
        return np.std(
            [model.get_mahalanobis_matrix() for model in models], axis=0
        ).sum()

    assert spread() < 0.6 * spread(n_constraints=20 * 3**2)


def test_a_ridge_solve_in_the_rows_is_the_plain_one():
    rng = np.random.default_rng(0)
    C, B, ridge = rng.normal(size=(4, 9)), rng.normal(size=(9, 2)), rng.random(9)
    assert_close((C.T @ C + np.diag(ridge)) @ _solve_ridge(C, ridge, B), B)


def test_a_tree_on_many_outputs_predicts_the_means_of_its_leaves():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)).astype(np.float32)
    Y = np.outer(X[:, 3] > 0, rng.normal(size=50)) + 0.1 * rng.normal(size=(200, 50))
    predicted = predict_tree(fit_tree(X, Y, 1, rng), X)
    for side in (X[:, 3] > 0, X[:, 3] < 0):
        assert_close(predicted[side], np.tile(Y[side].mean(axis=0), (side.sum(), 1)))


def test_maps_of_the_first_columns_leave_the_rest_plain():
    rng = np.random.default_rng(0)
    maps, queries, points = (rng.normal(size=s) for s in [(2, 3, 3), (4, 5), (4, 5)])
    owners = np.array([1, 0, 0, 1])
    V = queries[:, None] - points
    expected = np.sum(np.einsum("gij,qgj->qgi", maps[owners], V[..., :3]) ** 2, axis=2)
    expected += np.sum(V[..., 3:] ** 2, axis=2)
    geometry, gallery = _PartlyOwnedDistance(maps), np.c_[points, owners]
    assert_close(geometry.tile(queries, gallery)[0], expected)
    assert_close(geometry.paired(queries, gallery), expected.diagonal())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", [MultiMetricLMNN, GBLMNN])
def test_refinements_of_lmnn_lower_their_loss_on_wide_data(cls):
    X, y = blobs(600, 70, spread=3)
    model = make(cls, validation_fraction=None, max_iter=6).fit(X, y)
    assert model.loss_curve_[-1] < 0.95 * model.loss_curve_[0]
    assert neighbor_accuracy(model, *blobs(150, 70, seed=1, spread=3)) > 0.9


@pytest.mark.parametrize("cls", [NCA, MLKR])
def test_batches_recover_from_a_start_that_is_far_too_sharp(cls):
    model = cls(init=300 * np.eye(8)).fit(*loud(900))
    assert neighbor_accuracy(model, *loud(300, seed=1)) > 0.9


def test_warm_starts_on_batches_do_not_drift():
    X, y = blobs(600, 8, spread=1)
    model = NCA(warm_start=True)
    sizes = [np.linalg.norm(model.fit(X, y).components_) for _ in range(8)]
    optimum = NCA(solver="lbfgs", tol=1e-4, max_iter=1000).fit(X, y).components_
    assert sizes[-1] < 1.5 * np.linalg.norm(optimum)


def test_a_stray_value_does_not_cost_its_column():
    X, y = blobs(600, spread=3)
    X[5, 0] = 1000
    weights = np.diag(NCA().fit(X, y).get_mahalanobis_matrix())
    assert weights[0] > 0.3 * weights[1]


def test_frequent_checks_do_not_stop_scml_sooner():
    model = SCML_Supervised(output_iter=5, n_basis=20, random_state=0).fit(*blobs())
    assert 1000 < model.n_iter_ < model.max_iter


def test_lmnn_on_batches_keeps_some_of_every_direction():
    X, y = blobs(900, 8, spread=3)
    mixed, pure = (
        LMNN("identity", alpha=a, solver="sgd").fit(X, y) for a in ("auto", 0)
    )
    least = [np.linalg.svd(model.components_)[1] for model in (mixed, pure)]
    assert least[0][-1] / least[0][0] > 2 * least[1][-1] / least[1][0]


def test_a_fit_survives_an_eigensolver_that_gives_up(monkeypatch):
    def give_up(matrix):
        raise np.linalg.LinAlgError("Eigenvalues did not converge")

    expected = make(GMML_Supervised).fit(*blobs()).get_mahalanobis_matrix()
    monkeypatch.setattr(np.linalg, "eigh", give_up)
    assert_close(make(GMML_Supervised).fit(*blobs()).get_mahalanobis_matrix(), expected)


@pytest.mark.parametrize("module", [gblmnn, multi_metric_lmnn])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_refinements_learn_within_regions(module, monkeypatch):
    X, y = blobs(400, 4, n_classes=8, spread=2)
    cls = GBLMNN if module is gblmnn else MultiMetricLMNN
    monkeypatch.setattr(module, "_REGION_SIZE", 90)
    curve = make(cls, validation_fraction=None, max_iter=8).fit(X, y).loss_curve_
    assert curve[-1] < 0.95 * curve[0]
