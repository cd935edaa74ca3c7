"""RFMRegressor's prediction intervals, and the routes to them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from learners import assert_close
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from test_promises import FOLDER, load

from metric_learn import RFMRegressor
from metric_learn.inspection import explain_distance, predict_interval
from metric_learn.neighbors import MetricNearestNeighbors
from metric_learn.preprocessing import make_table_pipeline


def uneven(n, seed):
    """Return a target whose noise grows along the first column."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    noise = (0.03 + X[:, 0] ** 2) * rng.normal(size=n)
    return X, 3 * X[:, 0] + np.sin(4 * X[:, 1]) + noise


def coverage(ends, y):
    return np.mean((ends[..., 0] <= y) & (y <= ends[..., 1]), axis=0)


(X, y), (X_test, y_test) = uneven(1000, 0), uneven(3000, 1)


@pytest.fixture(scope="module")
def model():
    return RFMRegressor().fit(X, y)


@pytest.mark.parametrize("confidence", [0.5, 0.9])
def test_they_cover_as_asked(model, confidence):
    ends = model.predict_interval(X_test, confidence=confidence)
    assert coverage(ends, y_test) == pytest.approx(confidence, abs=0.04)


def test_they_are_wider_where_less_is_known_and_narrower_on_average(model):
    widths = np.diff(model.predict_interval(X_test))[:, 0]
    calm = X_test[:, 0] < 0.3
    assert widths[X_test[:, 0] > 0.7].mean() > 2 * widths[calm].mean()
    assert widths.mean() < 2 * np.quantile(np.abs(model.predict(X_test) - y_test), 0.9)
    far = np.diff(model.predict_interval(X_test[calm] - [3, 0, 0]))
    assert far.mean() > 1.2 * widths[calm].mean()


@pytest.mark.slow
@pytest.mark.parametrize("n", [2100, 3200])
def test_they_cover_beyond_the_exact_size(n):
    points = np.random.default_rng(0).normal(size=(n + 2000, 60))
    target = np.sin(2 * points[:, :4]).sum(axis=1) + np.abs(points[:, 4])
    fitted = RFMRegressor(random_state=0).fit(points[:n], target[:n])
    found = coverage(fitted.predict_interval(points[n:]), target[n:])
    # With many features, the charge for the metric errs on the safe side.
    assert 0.87 < found < 0.96


def test_each_target_has_its_own():
    both = RFMRegressor().fit(X, np.c_[y, 100 * uneven(1000, 5)[1]])
    ends = both.predict_interval(X_test)
    assert ends.shape == (3000, 2, 2)
    found = coverage(ends, np.c_[y_test, 100 * uneven(3000, 6)[1]])
    assert found == pytest.approx([0.9, 0.9], abs=0.04)


def test_a_weight_of_two_is_a_repetition():
    weights = np.arange(150) % 3
    weighted = RFMRegressor().fit(X[:150], y[:150], weights)
    repeated = RFMRegressor().fit(X[:150].repeat(weights, 0), y[:150].repeat(weights))
    assert_close(weighted.predict_interval(X_test), repeated.predict_interval(X_test))


def test_with_groups_they_hold_for_new_subjects():
    def subjects(n, seed):
        rng = np.random.default_rng(seed)
        centres, who = rng.normal(size=(n, 5)), np.arange(n).repeat(6)
        target = (centres[:, 0] + rng.normal(size=n))[who]
        return centres[who] + 0.05 * rng.normal(size=(6 * n, 5)), target, who

    (points, target, who), (new, truth, _) = subjects(100, 0), subjects(400, 1)
    ends = RFMRegressor().fit(points, target, groups=who).predict_interval(new)
    assert coverage(ends, truth) == pytest.approx(0.9, abs=0.06)


def test_a_target_that_is_never_negative_is_not_predicted_to_be():
    positive = np.maximum(y - 2, 0) ** 2
    fitted = RFMRegressor().fit(X, positive)
    assert fitted.predict(X_test).min() == 0 == fitted.predict_interval(X_test).min()
    assert RFMRegressor().fit(X, positive - 1e-3).predict(X_test).min() < -1e-3


@pytest.mark.parametrize("outside", [True, False])
@pytest.mark.parametrize("sign", [1, -1])
def test_everything_works_through_a_transformed_target(outside, sign):
    def wrapped(regressor):
        return TransformedTargetRegressor(
            regressor,
            func=lambda v: sign * np.log(v),
            inverse_func=lambda v: np.exp(sign * v),
        )

    past, new = (pd.DataFrame(A, columns=list("abc")) for A in (X[:400], X_test))
    inner = make_table_pipeline(RFMRegressor())
    outer = wrapped(inner) if outside else make_table_pipeline(wrapped(RFMRegressor()))
    outer.fit(past, np.exp(y[:400]))
    inner.fit(past, sign * y[:400])
    expected = np.sort(np.exp(sign * predict_interval(inner, new)))
    assert_close(predict_interval(outer, new), expected, 1e-3)
    near = [
        MetricNearestNeighbors(FrozenEstimator(m)).fit(past).kneighbors(new[:3])[0]
        for m in (outer, inner)
    ]
    assert_close(*near, 1e-3)
    why = [explain_distance(m, new[:1], past[:4]).to_numpy() for m in (outer, inner)]
    assert_close(*why, 1e-3)


def test_bad_requests_are_named(model):
    for confidence in (0, 1, 90, "high"):
        with pytest.raises((ValueError, TypeError), match="confidence"):
            model.predict_interval(X, confidence=confidence)
    with pytest.raises(TypeError, match="Only RFMRegressor"):
        predict_interval(Ridge().fit(X, y), X)
    models = [case["model"] for case in load(FOLDER / "1.1.0.pickle")]
    old = next(m for m in models if isinstance(m, RFMRegressor))
    with pytest.raises(ValueError, match="Call fit again"):
        old.predict_interval(X)


def test_they_survive_pickling(model):
    restored = pickle.loads(pickle.dumps(model))
    assert np.array_equal(restored.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
def test_an_explanation_takes_three_transforms_however_many_columns(kind):
    points, calls = kind(np.random.default_rng(0).normal(size=(60, 30))), []
    counter = FunctionTransformer(lambda rows: calls.append(len(rows)) or rows)
    pipeline = make_pipeline(counter, RFMRegressor()).fit(points, y[:60])
    calls.clear()
    explain_distance(pipeline, points[:1], points[1:6])
    assert calls == [5, 5, 150]
