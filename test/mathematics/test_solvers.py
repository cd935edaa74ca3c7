"""Each minimiser, on a problem whose answer is known by other means."""

from functools import partial

import numpy as np
import pytest
from learners import assert_close
from scipy import optimize
from sklearn.covariance import graphical_lasso as reference_glasso

from metric_learn._solvers import bounded_lbfgs, lbfgs, sgd
from metric_learn._solvers.dual_averaging import DualAveraging, dual_averaging
from metric_learn._solvers.early_stopping import early_stopping, follow
from metric_learn._solvers.frank_wolfe import frank_wolfe
from metric_learn._solvers.glasso import UnboundedError, graphical_lasso
from metric_learn._solvers.working_set import working_set_lbfgs

rng = np.random.default_rng(0)
A = rng.normal(size=(400, 6))
b = A @ [1, -2, 3, -1, 0.5, 2] + rng.normal(size=400)
EXACT = {"max_iter": 1000, "tol": 1e-12}


def least_squares(x, rows=slice(None)):
    residuals = A[rows] @ x - b[rows]
    return np.mean(residuals**2) / 2, residuals @ A[rows] / len(residuals)


def hinges(x, rows=slice(None)):
    excess = b[rows] - A[rows] @ x
    return 5 * x @ x + np.maximum(excess, 0).sum(), 10 * x - (excess > 0) @ A[rows]


def least_hinges():
    """Solve the dual of `hinges`, which is smooth within a box."""

    def dual(a):
        x = a @ A / 10
        return 5 * x @ x - a @ b, A @ x - b

    options = {"jac": True, "bounds": [(0, 1)] * len(b), "tol": 1e-14}
    return -optimize.minimize(dual, np.zeros(len(b)), **options).fun


def test_lbfgs_follows_rosenbrocks_valley():
    def valley(x):
        return optimize.rosen(x), optimize.rosen_der(x)

    result = lbfgs(valley, np.array([-1.2, 1, -1.2, 1]), **EXACT)
    assert result.converged
    assert result.n_iter < 100
    assert_close(result.solution, np.ones(4))
    assert np.all(np.diff(result.history) <= 0)


def test_lbfgs_steps_back_from_a_barrier():
    slopes = np.array([1, 100, 1e4])

    def barrier(x):
        value = slopes @ x - np.log(x).sum() if x.min() > 0 else np.inf
        return value, slopes - 1 / x

    assert_close(lbfgs(barrier, np.ones(3), **EXACT).solution * slopes, np.ones(3))


def test_lbfgs_crosses_kinks():
    found = lbfgs(hinges, np.zeros(6), **EXACT).history[-1]
    assert found == pytest.approx(least_hinges(), rel=1e-5)


def test_lbfgs_reports_each_iteration_and_running_out():
    seen = []
    result = lbfgs(least_squares, np.zeros(6), max_iter=2, tol=0, report=seen.append)
    assert (result.converged, result.n_iter, seen) == (False, 2, result.history)


def test_bounded_lbfgs_is_non_negative_least_squares():
    expected = optimize.nnls(A, b)[0]
    assert (expected == 0).any()
    assert_close(bounded_lbfgs(least_squares, np.ones(6), **EXACT).solution, expected)


def test_a_working_set_that_misses_terms_still_ends_at_the_optimum():
    def bound_at(x):
        return partial(hinges, rows=b - A @ x > -0.05)

    options = {"max_iter": 1000, "tol": 1e-6, "floor": 0, "window": 10}
    result = working_set_lbfgs(hinges, bound_at, np.zeros(6), **options)
    assert result.converged
    assert hinges(result.solution)[0] == pytest.approx(least_hinges(), rel=1e-5)


def test_sgd_finds_the_least_squares_solution_from_small_batches():
    rng = np.random.default_rng(0)

    def draw():
        return partial(least_squares, rows=rng.integers(len(b), size=32))

    result = sgd(draw, least_squares, np.ones(6), max_iter=200, tol=1e-4)
    assert result.converged
    assert_close(result.solution, np.linalg.lstsq(A, b, rcond=None)[0], 0.01)


@pytest.mark.parametrize("penalty", [0.02, 0.2])
def test_the_graphical_lasso_agrees_with_scikit_learn(penalty):
    S = np.cov((A + A[:, ::-1] / 2 + A[:, :1]).T)
    expected = reference_glasso(S, penalty, mode="lars", tol=1e-10)[1]
    found = graphical_lasso(S, penalty, **EXACT).solution
    assert_close(found, expected, 1e-4)
    assert np.array_equal(found == 0, np.abs(expected) < 1e-9)


def test_the_graphical_lasso_tells_indefinite_from_unbounded():
    # The inverse of the solution is the matrix, with the penalty off each corner.
    S = np.array([[1, 1.2], [1.2, 1]])
    found = graphical_lasso(S, 0.7, **EXACT).solution
    assert_close(found, np.linalg.inv([[1, 0.5], [0.5, 1]]), 1e-5)
    with pytest.raises(UnboundedError):
        graphical_lasso(S, 0.1, **EXACT)


def test_dual_averaging_approaches_the_linear_program():
    rng, gains, beta = np.random.default_rng(0), A + np.linspace(-0.5, 1, 6), 0.01
    n = len(gains)
    costs = np.r_[np.full(6, beta), np.full(n, 1 / n)]
    best = optimize.linprog(costs, -np.c_[gains, np.eye(n)], -np.ones(n)).fun

    def batches(count):
        return gains[rng.integers(n, size=(count, 10))].astype(np.float32)

    def objective(w):
        return np.maximum(1 - gains @ w, 0).mean() + beta * w.sum()

    state, options = DualAveraging.at(np.zeros(6), 1), {"max_iter": 5000, "every": 1000}
    result = dual_averaging(state, batches, objective, 10 * beta, **options)
    assert objective(result.solution) == pytest.approx(best, rel=5e-3)


def test_frank_wolfe_finds_the_best_mixture_and_drops_useless_atoms():
    # With margins w and 1 - w, ¾ (1 - w)² + ¼ w² is least at w = ¾.
    atoms = np.array([[1, 0], [0, 1], [0.8, 0.1]])
    first = iter([2])

    def propose(urgency):
        return next(first, int(np.argmax(atoms @ urgency)))

    def survey(used, urgency):
        return atoms[used] @ urgency, propose

    *_, (shares, loss) = frank_wolfe(survey, atoms.__getitem__, np.r_[0.75, 0.25], 0)
    assert shares == pytest.approx({0: 0.75, 1: 0.25}, abs=1e-5)
    assert loss == pytest.approx(3 / 32)


def test_early_stopping_returns_the_best_step_and_waits_no_longer_than_told():
    def models():
        return ((step, 1 / (1 + step)) for step in range(1000))

    result = early_stopping(models(), lambda m: (m - 6) ** 2, max_iter=99, patience=4)
    assert (result.solution, result.n_iter, result.converged) == ((6, 0), 10, True)
    result = early_stopping(models(), lambda m: -m, max_iter=7, patience=4, every=3)
    assert (result.solution, result.converged) == ((7, -7), False)
    assert follow(models(), 6, True, lambda loss: None).solution == 6
