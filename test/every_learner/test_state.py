"""Parameters, refits, failures, copies and progress, for every learner."""

import copy
import inspect
import io
import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from learners import (
    arguments,
    assert_close,
    blobs,
    each,
    falls_back_on_the_cosine,
    fit,
    fitted,
    indicators,
    learned,
    make,
    offers,
    scores,
    size_of,
    takes,
    telling_blobs,
)
from scipy.linalg import toeplitz
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_info, threadpool_limits

from metric_learn import ITML, LFDA, LMNN, NCA, Constraints, InfoNCE_Supervised
from metric_learn._numerics.threads import parallel_map, threaded
from metric_learn.base_metric import (
    BilinearMixin,
    MahalanobisMixin,
    _PairsClassifierMixin,
)
from metric_learn.neighbors import MetricKNeighborsClassifier
from metric_learn.preprocessing import TupleTransformer

X, y = blobs(spread=1.5)
OLD_SPELLINGS = {
    "num_constraints": ("n_constraints", 30),
    "num_chunks": ("n_chunks", 12),
    "convergence_threshold": ("tol", 0.5),
    "k": ("n_neighbors", 1),
}


def defaults(cls):
    return {name: p.default for name, p in inspect.signature(cls).parameters.items()}


def old_spellings(cls):
    return [name for name, default in defaults(cls).items() if default == "deprecated"]


@each()
def test_every_argument_is_stored_as_given_and_checked_at_fit(cls):
    for name in set(defaults(cls)) - set(old_spellings(cls)):
        for bad in ({"not": "valid"}, -3.5, "nonsense", np.nan):
            if name == "unlabeled" and np.isscalar(bad):
                continue
            model = cls(**{name: bad})
            assert model.get_params()[name] is bad
            assert repr(
                clone(cls().set_params(**{name: bad})).get_params()[name]
            ) == repr(bad)
            with pytest.raises(
                ValueError, match=f"'{name}' parameter of {cls.__name__} must be"
            ):
                model.fit(*arguments(cls, X, y))


#: A value that must change the model. A new argument needs one, or a test of its own.
CHANGES = {
    "C": 1e-3,
    "alpha": 50.0,
    "balance_param": 1e-5,
    "basis": np.eye(4) + 1,
    "beta": 0.05,
    "chunk_size": 3,
    "class_weight": {0: 9},
    "diagonal": True,
    "embedding_type": "plain",
    "gamma": 0.1,
    "init": np.diag([1.0, 9, 2, 5]),
    "k": 2,
    "k_genuine": 1,
    "k_impostor": 2,
    "loss": "errors",
    "n_basis": 5,
    "n_chunks": 8,
    "n_components": 1,
    "n_constraints": 25,
    "n_neighbors": 1,
    "n_passes": 2,
    "n_triplets": 50,
    "output_iter": 7,
    "prior": np.diag([1.0, 9, 2, 5]),
    "regularization": 0.9,
    "scale": 0.01,
    "shrinkage": 0.5,
    "shuffle": False,
    "sides": "query",
    "solver": "sgd",
    "temperature": 0.5,
    "sparsity_param": 0.5,
    "strength": 0.4,
    "t": 0.2,
    "weights": np.arange(180),
    "diagonal_c": 3.0,
    "batch_size": 16,
    "learning_rate": 0.5,
    "max_depth": 1,
    "validation_fraction": 0.4,
}
TESTED_APART = {
    "convergence_tol",
    "tol",
    "early_stopping",
    "max_iter",
    "new_classes",
    "preprocessor",
    "random_state",
    "unlabeled",
    "verbose",
    "warm_start",
}
WITHOUT_EFFECT = {"learn_rate": 1.0, "max_proj": 1, "min_iter": 0}


def needed_for(cls, name):
    """Return the other settings without which `name` has nothing to act on."""
    if name == "diagonal_c":
        return {"diagonal": True}
    if name == "batch_size" and takes(cls, "solver"):
        return {"solver": "sgd"}
    if name == "prior" and takes(cls, "t"):
        return {"regularization": 50.0}
    if name == "solver":
        return {"batch_size": 8} | ({"alpha": 1.0} if takes(cls, "alpha") else {})
    if takes(cls, "validation_fraction"):
        return {"validation_fraction": None, "max_iter": 5}
    return {}


@each()
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_argument_has_its_effect(cls):
    X, y = telling_blobs(cls)
    for name in set(defaults(cls)) - TESTED_APART - set(old_spellings(cls)):
        base = needed_for(cls, name)
        changed = base | {name: (CHANGES | WITHOUT_EFFECT)[name]}
        before, after = (scores(fit(cls, X, y, **p), X) for p in (base, changed))
        change = np.abs(after - before).max() / np.abs(before).max()
        assert change == 0 if name in WITHOUT_EFFECT else change > 1e-3, (name, change)


@each(lambda cls: takes(cls, "tol") or takes(cls, "convergence_tol"))
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_looser_tolerance_stops_sooner_and_higher(cls):
    name, options = "tol" if takes(cls, "tol") else "convergence_tol", strict(cls)
    data = X, y
    if takes(cls, "early_stopping"):  # few features are solved within its first steps
        options, data = (
            {"early_stopping": False, "max_iter": 99, "scale": 1.0},
            blobs(d=30),
        )
    if takes(cls, "output_iter"):  # it judges its progress over 1,000 steps
        options = {"max_iter": 9000, "output_iter": 500}
    if takes(cls, "shuffle") or takes(cls, "temperature") or "RFM" in cls.__name__:
        # These need not gain with every step, so they get much to gain.
        points, labels = blobs(300, 12, n_classes=6, spread=4)
        data = points * np.r_[1, 1, [3] * 10], labels
    loose, tight = (fit(cls, *data, **options | {name: tol}) for tol in (1e3, 1e-9))
    assert loose.n_iter_ < tight.n_iter_
    assert loose.loss_curve_[-1] > tight.loss_curve_[-1]


@each(old_spellings)
def test_old_spellings_warn_at_fit_and_take_effect(cls):
    for old in old_spellings(cls):
        new, value = OLD_SPELLINGS[old]
        model = clone(make(cls).set_params(**{old: value}))
        with pytest.warns(FutureWarning, match=f"'{old}'.*'{new}'"):
            model.fit(*arguments(cls, X, y))
        assert model.get_params()[new] == defaults(cls)[new]
        assert_close(scores(model, X), scores(fit(cls, X, y, **{new: value}), X))


def test_old_spellings_of_constraints():
    with pytest.warns(FutureWarning, match="n_constraints"):
        assert len(Constraints(y).positive_negative_pairs(num_constraints=4)[0]) == 4
    with pytest.warns(FutureWarning, match="n_chunks"):
        assert Constraints(y).chunks(num_chunks=4).max() == 3


@each()
def test_no_argument_is_modified(cls):
    def frozen(value):
        array = np.array(value, float)
        array.flags.writeable = False
        return array

    options = {
        n: frozen(np.eye(4) + 0.1) for n in ("init", "prior", "basis") if takes(cls, n)
    }
    ones = np.ones(120 if size_of(cls) else 60)
    extras = {"bounds": [0, 20], "weights": ones, "sample_weight": ones}
    extras = {
        n: frozen(v)
        for n, v in extras.items()
        if n in inspect.signature(cls.fit).parameters
    }
    model = make(cls, **options)
    before = model.get_params()
    model.fit(*map(frozen, arguments(cls, X, y)), **extras)
    assert all(model.get_params()[name] is value for name, value in before.items())


@each(lambda cls: takes(cls, "prior") or takes(cls, "init"))
def test_bad_matrices_are_named(cls):
    name = "prior" if takes(cls, "prior") else "init"
    faults = [(np.eye(3), "shape"), (np.eye(4) * np.nan, "NaN")]
    if takes(cls, "alpha"):
        faults += [
            (np.zeros((2, 4)), "all the points to one"),
            (np.ones((5, 4)), "at most"),
        ]
    else:
        faults += [(np.triu(np.ones((4, 4))), "symmetric"), (-np.eye(4), "definite")]
        faults += [(np.zeros((4, 4)), "definite|all zero")]
    for matrix, message in faults:
        with pytest.raises(ValueError, match=f"{name}.*({message})"):
            fit(cls, X, y, **{name: matrix})


@each(lambda cls: takes(cls, "prior") or takes(cls, "init"))
def test_every_named_start_learns(cls):
    name = "prior" if takes(cls, "prior") else "init"
    if takes(cls, "alpha"):
        starts = ["auto", "pca", "identity", "random"] + ["lda"] * (
            cls.__name__ != "MLKR"
        )
        settings = [{name: s, "n_components": k} for s in starts for k in (2, None)]
    else:
        starts = [None, "covariance", "random"] + ["auto"] * (name == "init")
        settings = [{name: start} for start in starts]
    points, same = np.c_[X, np.ones(60)], y[:, None] == y
    for options in settings:
        model = fit(cls, points, y, **options)
        assert len(model.components_) == (options.get("n_components") or 5)
        table = model.pairwise_distance(points)
        assert table[~same].mean() > 1.15 * table[same].mean()


@each(lambda cls: takes(cls, "n_components"))
def test_more_components_than_features_is_an_error(cls):
    with pytest.raises(ValueError, match="n_components=5 exceeds n_features=4"):
        fit(cls, X, y, n_components=5)


@each()
def test_a_failed_or_interrupted_fit_changes_nothing(cls, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    fresh, model = make(cls), fitted(cls)
    before = pickle.dumps(model)
    monkeypatch.setattr(cls, "_check_model", interrupt)
    for learner in (fresh, model):
        with pytest.raises(KeyboardInterrupt):
            learner.fit(*arguments(cls, *blobs(d=6)))
        with pytest.raises(ValueError, match="NaN"):
            learner.fit(*arguments(cls, X * np.nan, y))
        if hasattr(learner, "partial_fit"):
            with pytest.raises(KeyboardInterrupt):
                learner.partial_fit(*arguments(cls, X[::-1], y[::-1]))
    assert pickle.dumps(model) == before
    for use in (check_is_fitted, cls.get_metric, lambda m: scores(m, X)):
        with pytest.raises(NotFittedError):
            use(fresh)
    assert not hasattr(fresh, "preprocessor_")


@each()
def test_a_refit_leaves_nothing_stale(cls):
    X, y = telling_blobs(cls)
    model = make(cls, preprocessor=pd.DataFrame(blobs(d=6)[0], columns=list("abcdef")))
    getattr(model, "partial_fit", model.fit)(*indicators(cls, y))
    model.set_params(preprocessor=None).fit(*arguments(cls, X, y))
    expected = fitted(cls)
    assert vars(model).keys() == vars(expected).keys()
    assert np.array_equal(scores(model, X), scores(expected, X))


def through_joblib(model):
    file = io.BytesIO()
    joblib.dump(model, file)
    return joblib.load(io.BytesIO(file.getvalue()))


def through_skops(model):
    data = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=data)
    assert not [name for name in trusted if name.startswith("metric_learn._")]
    return skops.io.loads(data, trusted=trusted)


@each()
def test_saving(cls):
    X, y = telling_blobs(cls)
    model = learned(make(cls, preprocessor=X).fit(*indicators(cls, y)))
    expected = scores(model, X)
    assert_close(model.preprocessor_([2, 0]), X[[2, 0]])
    for restore in (
        lambda m: pickle.loads(pickle.dumps(m)),
        through_joblib,
        through_skops,
    ):
        restored = restore(model)
        assert np.array_equal(scores(restored, X), expected)
        assert np.array_equal(
            scores(clone(restored).fit(*indicators(cls, y)), X), expected
        )
    assert clone(model).preprocessor is X

    stored = pickle.dumps(model.set_params(preprocessor=None))
    assert np.array_equal(scores(pickle.loads(stored), X), expected)
    # A nearest-neighbour classifier is its training data.
    assert any(value.tobytes() in stored for value in X.flat) == hasattr(
        model, "kneighbors"
    )


@each()
def test_the_metric_is_picklable_and_independent(cls):
    model = fitted(cls)
    metric, expected = model.get_metric(), model.score_pairs(X[None, :2])[0]
    for name in ("components_", "bilinear_matrix_"):
        if hasattr(model, name):
            getattr(model, name).__imul__(0)
    stored = pickle.dumps(metric)
    assert pickle.loads(stored)(X[0], X[1]) == pytest.approx(expected)
    assert b"random_state" not in stored


@each(lambda cls: takes(cls, "verbose"))
def test_progress_is_shown_only_on_request(cls, capfd):
    model = fit(cls, X, y)
    assert capfd.readouterr() == ("", "")
    assert model.converged_
    assert 1 <= len(model.loss_curve_) <= model.n_iter_
    fit(cls, X, y, verbose=True)
    assert f"{cls.__name__}: " in (shown := capfd.readouterr().err)
    assert "objective=" in shown


def strict(cls):
    """SDML's start is often within its tolerance already, so ask it for more."""
    return (
        {"tol": 1e-12, "prior": toeplitz([2, 1, 0, 0])}
        if takes(cls, "sparsity_param")
        else {}
    )


@each(lambda cls: takes(cls, "max_iter") and not takes(cls, "output_iter"))
def test_stopping_at_max_iter_warns(cls):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = fit(cls, X, y, max_iter=1, **strict(cls))
    assert (model.n_iter_, model.converged_) == (1, False)


@each(lambda cls: takes(cls, "warm_start") and not falls_back_on_the_cosine(cls))
@pytest.mark.slow
def test_a_warm_start_goes_on_from_the_last_model(cls):
    for options in [{}] + [{"diagonal": True}] * takes(cls, "diagonal"):
        model = fit(cls, X, y, **options, **strict(cls))
        cold = copy.deepcopy(model).set_params(max_iter=1)
        warm = copy.deepcopy(cold).set_params(warm_start=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for learner in (cold, warm):
                learner.fit(*arguments(cls, X, y))
        assert warm.loss_curve_[0] < cold.loss_curve_[0]
    with pytest.raises(ValueError, match="expecting 4 features"):
        warm.fit(*arguments(cls, *blobs(d=5)))


def test_a_warm_start_cannot_change_the_dimension():
    with pytest.raises(ValueError, match="has 4 components"):
        NCA(warm_start=True).fit(X, y).set_params(n_components=2).fit(X, y)


@each(lambda cls: takes(cls, "random_state"))
def test_any_kind_of_seed_is_reproducible(cls):
    X, y = telling_blobs(cls)
    for seed in (np.random.RandomState, np.random.default_rng):
        first, second = (
            scores(learned(fit(cls, X, y, random_state=seed(1))), X) for _ in range(2)
        )
        assert np.array_equal(first, second)


def blas_limits():
    return [pool["num_threads"] for pool in threadpool_info()]


@each()
@pytest.mark.usefixtures("two_threads")
def test_fits_in_threads_do_not_disturb_each_other(cls):
    tasks, before = [telling_blobs(cls, seed) for seed in range(2)], blas_limits()
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda task: fit(cls, *task), tasks))
    assert blas_limits() == before
    for model, task in zip(models, tasks, strict=True):
        assert np.array_equal(scores(learned(model), X), scores(fit(cls, *task), X))


@pytest.mark.parametrize("cls", [NCA, LMNN, InfoNCE_Supervised])
@pytest.mark.usefixtures("two_threads")
def test_the_number_of_threads_changes_nothing(cls):
    data = blobs(900)
    with threadpool_limits(1):
        single = learned(fit(cls, *data))
    assert np.array_equal(single.components_, fit(cls, *data).components_)


@pytest.mark.usefixtures("two_threads")
def test_the_users_thread_limit_is_respected():
    @threaded
    def workers():
        return set(parallel_map(lambda _: threading.get_ident(), range(8)))

    with threadpool_limits(1):
        assert workers() == {threading.get_ident()}


@each()
def test_a_learner_offers_only_what_it_can_do(cls):
    model = fitted(cls)
    assert offers(cls, "pair_distance") == offers(cls, "pairwise_distance")
    assert not (offers(cls, "get_bilinear_matrix") and offers(cls, "pair_distance"))
    assert offers(cls, "predict_proba") == (
        size_of(cls) == 2 or takes(cls, "class_weight")
    )
    assert cls.__name__ in model._repr_html_()


def test_a_users_subclass_needs_only_fit():
    class Scaled(MahalanobisMixin):
        def fit(self, X, y=None):
            self.components_ = np.diag([1.0, 2, 0, 0])
            return self

    model = Scaled().fit(X)
    assert_close(model.fit_transform(X), X * [1, 2, 0, 0])
    assert model.pair_distance([[[0, 0, 0, 0], [3, 2, 9, 9]]]) == [5]
    assert_close(model.feature_importances_, [0.2, 0.8, 0, 0])


@each()
def test_a_subclass_keeps_its_own_arguments_and_attributes(cls):
    X, y = telling_blobs(cls)
    foreign = {"solver", "batch_size", "n_components", "warm_start", "random_state"}
    foreign = dict.fromkeys(foreign - set(defaults(cls)), "mine")

    class Mine(cls):
        def __init__(self, lambda_=3):
            super().__init__()
            vars(self).update(make(cls).get_params(), lambda_=lambda_, **foreign)

        def fit(self, *args):
            self.scaler_ = StandardScaler()
            return super().fit(*args)

    model = Mine()
    with pytest.raises(NotFittedError):
        model.get_metric()
    model.fit(*arguments(cls, X, y)).fit(*arguments(cls, X, y))
    assert isinstance(model.scaler_, StandardScaler)
    assert vars(model).items() >= (foreign | {"lambda_": 3}).items()
    assert np.array_equal(scores(model, X), scores(fitted(cls), X))


def test_a_subclass_may_give_one_of_our_names_another_meaning():
    class Mine(LFDA):
        def __init__(self, solver="mine", random_state="mine"):
            super().__init__()
            self.solver, self.random_state = solver, random_state

    assert_close(Mine().fit(X, y).components_, LFDA().fit(X, y).components_)


@pytest.mark.parametrize("wrap", [TupleTransformer, MetricKNeighborsClassifier])
def test_a_wrapped_estimator_runs_on_the_users_threads(wrap):
    seen = []

    class Watching(FunctionTransformer):
        def fit(self, X, y=None):
            seen.append(blas_limits())
            return self

        def transform(self, X):
            return self.fit(X) and X

    with threadpool_limits(2):
        model = wrap(Watching()).fit(X, y)
        getattr(model, "predict", getattr(model, "transform", None))(X)
        assert len(seen) >= 2
        assert all(limits == blas_limits() for limits in seen)


def test_pair_thresholds_work_through_a_similarity():
    class Dot(_PairsClassifierMixin, BilinearMixin):
        def fit(self, pairs, y):
            self.bilinear_matrix_ = np.eye(1)
            return self

    pairs, labels = [[[1], [3]], [[1], [2]], [[1], [-1]]], [1, 1, -1]
    model = Dot().fit(pairs, labels)
    with pytest.raises(NotFittedError, match="calibrate_threshold"):
        model.predict(pairs)
    assert model.calibrate_threshold(pairs, labels).predict(pairs).tolist() == labels
    assert model.threshold_ == -2


def test_bad_bounds_are_named():
    for bounds, message in [
        ([1, -1], "positive"),
        ([1, 2, 3], "shape"),
        ([1, np.nan], "NaN"),
    ]:
        with pytest.raises(ValueError, match=f"bounds.*{message}"):
            ITML().fit(*arguments(ITML, X, y), bounds=bounds)
