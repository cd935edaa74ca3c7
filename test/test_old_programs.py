"""What programs and pickles that were written for metric-learn 0.7.0 rely on."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from learners import (
    arguments,
    assert_close,
    blobs,
    each,
    fit,
    fitted,
    make,
    scores,
    takes,
)
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from metric_learn import LFDA, LMNN, NCA, SCML, Constraints, SCML_Supervised
from metric_learn._util import ArrayIndexer
from metric_learn.exceptions import NonPSDError
from metric_learn.metrics import retrieval_scores

X, y = blobs()
STORED = (Path(__file__).with_name("legacy") / "0.7.0.pickle").read_bytes()


@pytest.mark.parametrize("number", range(34))
@pytest.mark.filterwarnings("ignore:Only .* pairs exist")
def test_its_pickles_open_whole(number):
    stored = pickle.loads(STORED)
    case, X = stored["cases"][number], stored["X"]
    model, given = pickle.loads(pickle.dumps(case["model"])), case["given"]
    assert_close(model.transform(X), case["outputs"]["transform"])
    if "predict" in case["outputs"]:
        # The pair that set the threshold lies on it, up to rounding.
        assert np.sum(model.predict(given[0]) != case["outputs"]["predict"]) <= 1
        assert model.classes_.tolist() == [-1, 1]
    assert model.n_features_in_ == 5
    assert type(model).__name__ in repr(model)
    if hasattr(model, "partial_fit"):
        with pytest.raises(ValueError, match=r"0\.7\.0.*Call fit"):
            model.partial_fit(*given)
    expected = scores(clone(model).fit(*given), X)
    if takes(type(model), "warm_start"):
        warm = pickle.loads(pickle.dumps(model)).set_params(warm_start=True)
        assert np.corrcoef(scores(warm.fit(*given), X), expected)[0, 1] > 0.9
    assert_close(scores(model.fit(*given), X), expected)


def test_its_other_pickles_open():
    stored = pickle.loads(STORED)
    assert len(stored["cases"]) == 34
    assert stored["unfitted"].fit(X, y).components_.shape == (2, 4)
    a, b, c, d = stored["constraints"].positive_negative_pairs(2)
    assert {*a, *b} == {0, 1, 3, 4} >= {*c, *d}
    assert_close(ArrayIndexer(X)([2, 0]), X[[2, 0]])


@pytest.mark.parametrize("cls", [NCA, LFDA])
@pytest.mark.parametrize("labels", [0 * y, np.arange(60)], ids=["one", "singletons"])
@pytest.mark.parametrize("n_components", [None, 2])
def test_labels_that_teach_nothing_give_a_model_and_a_warning(
    cls, labels, n_components
):
    with pytest.warns(UserWarning, match="labels were not used"):
        model = cls(n_components=n_components).fit(X, labels)
    assert np.linalg.matrix_rank(model.components_) == (n_components or 4)


@each(lambda cls: hasattr(cls, "get_mahalanobis_matrix"))
def test_a_model_can_be_rebuilt_from_its_components(cls):
    model = cls()
    model.components_, model.preprocessor_ = np.diag([1.0, 2, 3, 4]), None
    assert_close(model.transform(X), X * [1, 2, 3, 4])
    model.preprocessor_ = X.__getitem__
    assert_close(model.transform([5]), X[[5]] * [1, 2, 3, 4])

    model.components_ = row = np.array([1.0, 0, -2, 0])
    assert_close(model.transform(X), X @ row)
    assert_close(model.get_mahalanobis_matrix(), np.outer(row, row))
    assert_close(-scores(model, X), np.abs(np.diff(X @ row)))
    assert model.get_metric()(X[0], X[1]) == pytest.approx(abs((X[0] - X[1]) @ row))


@each()
def test_whole_floats_serve_as_integers(cls):
    integers = {n: v for n, v in make(cls).get_params().items() if type(v) is int}
    integers |= {
        n: 2 for n in ("n_components", "k") if takes(cls, n) and cls is not LMNN
    }
    integers.pop("random_state", None)
    floats = {name: float(value) for name, value in integers.items()}
    model = fit(cls, X, y, **floats)
    assert all(model.get_params()[name] is value for name, value in floats.items())
    assert np.array_equal(scores(model, X), scores(fit(cls, X, y, **integers), X))
    assert model.search(X, X, 2.0)[1].shape == (60, 2)


def test_whole_floats_serve_the_tools_too():
    assert len(Constraints(y).positive_negative_pairs(1e1)[0]) == 10
    assert Constraints(y).chunks(4.0, 2.0).max() == 3
    assert len(Constraints(y).generate_knntriplets(X, 1.0, 2.0)) == 120
    assert "recall_at_3" in retrieval_scores(None, X, y, k=3.0)


@each(lambda cls: takes(cls, "max_iter"))
def test_no_iterations_give_the_start(cls):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = fit(cls, X, y, max_iter=0)
    assert model.n_iter_ <= 1
    assert np.ptp(scores(model, X)) > 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_given_start_comes_back_unchanged():
    start = np.arange(8.0).reshape(2, 4)
    assert_close(NCA(init=start, max_iter=0).fit(X, y).components_, start)


@pytest.mark.parametrize("cls", [SCML, SCML_Supervised])
@pytest.mark.parametrize("seed", range(5))
def test_scml_makes_something_of_a_single_step(cls, seed):
    model = fit(cls, X, y, max_iter=1, batch_size=1, random_state=seed)
    assert model.weights_.max() > 0


@each(lambda cls: takes(cls, "random_state"))
def test_numpys_own_module_is_a_seed(cls):
    found = []
    for seed in (np.random, None):
        np.random.seed(1)  # noqa: NPY002
        found.append(make(cls, random_state=seed).fit(*arguments(cls, X, y)))
    assert np.array_equal(*(scores(model, X) for model in found))


@each()
def test_the_metric_passes_for_a_numpy_function(cls):
    metric = fitted(cls).get_metric()
    assert metric.__name__ == "metric_fun"
    for u, v in (X[:2], X[:2].tolist()):
        assert type(metric(u, v)) is np.float64


def test_the_error_for_an_indefinite_matrix_has_a_text():
    assert "positive semi-definite" in str(NonPSDError())
    assert str(pickle.loads(pickle.dumps(NonPSDError("mine")))) == "mine"


def test_cutting_the_neighbours_of_triplets_warns():
    with pytest.warns(UserWarning, match="3 class.*k_genuine=20.*19"):
        Constraints(y).generate_knntriplets(X, 20, 1)
    with pytest.warns(UserWarning, match="k_impostor=41.*40"):
        Constraints(y).generate_knntriplets(X, 1, 41)
