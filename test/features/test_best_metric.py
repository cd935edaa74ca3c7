"""Choosing among the learners and the plain distances."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_backend
from learners import assert_close, blobs, index_tuples, may_overfit
from scipy import sparse
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from metric_learn import ITML, KISSME, LFDA, MLKR, RCA, OASIS_Supervised
from metric_learn._selection.candidates import default_learners, read_task
from metric_learn._selection.choice import simplest_within_noise
from metric_learn.metrics import make_retrieval_scorer
from metric_learn.model_selection import BestMetricCV
from metric_learn.neighbors import MetricNearestNeighbors

EASY, y = blobs(120, spread=3)
#: Loud noise in every column, which only a full metric can take out.
X = EASY + 30 * np.random.default_rng(1).normal(size=(120, 1))
undecided = pytest.mark.filterwarnings("ignore:No learner beats")


def search(*learners, **options):
    return BestMetricCV(
        list(learners) or None, **{"cv": 3, "random_state": 0} | options
    )


def test_the_results_are_scikit_learns_cross_validation():
    folds = KFold(4, shuffle=True, random_state=0)
    model = search(RCA(), cv=folds.split(X), scoring="f1_macro", n_jobs=2)
    with parallel_backend("threading"):
        model.fit(X, y)
    table = pd.DataFrame(model.results_).set_index("name")
    steps = {"plain": None, "standardised": StandardScaler(), "RCA": RCA()}
    for name, step in steps.items():
        pipeline = make_pipeline(step, KNeighborsClassifier(3))
        scores = cross_val_score(pipeline, X, y, cv=folds, scoring="f1_macro")
        assert table.mean_score[name] == pytest.approx(scores.mean())
        assert table.standard_error[name] == pytest.approx(scores.std(ddof=1) / 2)
    assert table.chosen.tolist() == [False, False, True]
    assert (model.best_index_, model.best_score_) == (2, table.mean_score["RCA"])
    assert (table.fit_time > 0).all()
    assert_close(model.transform(X), RCA().fit_transform(X, y))
    assert model.get_feature_names_out()[0] == "rca0"


def test_the_results_read_as_a_table_and_are_stored_as_plain_containers():
    model = BestMetricCV({"a<b": RCA(), "plain": LFDA()}).fit(X, y)
    lines = repr(model.results_).splitlines()
    assert lines[0].split() == list(model.results_)
    assert lines[3].split()[:2] == ["a<b", f"{model.results_['mean_score'][2]:.4f}"]
    assert lines[4].startswith("plain 2")
    assert "<td>a&lt;b</td>" in model.results_._repr_html_()
    assert b"metric_learn._" not in pickle.dumps(model)


def test_a_difference_within_the_noise_goes_to_the_simpler():
    base, wobble = np.array([0.5, 0.6, 0.7, 0.8]), np.array([0.1, -0.1, 0.1, -0.08])
    assert simplest_within_noise(np.array([base, base + wobble])) == 0
    assert simplest_within_noise(np.array([base, base + 0.01])) == 1
    scores = np.array([base - 0.2, base * np.nan, base, base + wobble])
    assert simplest_within_noise(scores) == 2


@pytest.mark.parametrize(("name", "unit"), [("plain", 1), ("standardised", 100)])
def test_a_plain_distance_is_kept_with_a_warning(name, unit):
    points = blobs(120, spread=9)[0] * [1, 1, 1, unit]
    with pytest.warns(UserWarning, match=f"No learner beats the {name} distance"):
        model = search(RCA()).fit(points, y)
    expected = points if unit == 1 else StandardScaler().fit_transform(points)
    assert_close(model.transform(points), expected)


@pytest.mark.parametrize("kind", ["classes", "real", "targets", "pairs"])
def test_the_default_learners_suit_the_supervision(kind):
    pairs, (signs,) = index_tuples(y, 2, 900)
    data = {
        "classes": (X, np.array(["a", "b", "c"], object)[y]),
        "real": (X, EASY[:, 0] - EASY[:, 1]),
        "targets": (X, EASY[:, :2] - EASY[:, 2:]),
        "pairs": (X[pairs], signs == 1),
    }[kind]
    model = search().fit(*data)
    # Five of 80 neighbours are too far apart to resolve two targets well.
    least = 0.6 if kind == "targets" else 0.85
    assert model.best_score_ > max(least, model.results_["mean_score"][0] + 0.1)
    assert model.transform(X).shape == (120, 4)
    assert_close(model.transform(X[pairs]), model.transform(X)[pairs])


def test_the_default_learners_suit_the_size():
    def defaults(n, d, target):
        labels = np.arange(n) % 2 if target == "classes" else np.arange(n) / 2
        return default_learners(read_task(np.ones((n, d)), labels, None, "auto"), 0)

    assert LFDA in map(type, defaults(100, 3, "classes"))
    assert LFDA not in map(type, defaults(20_000, 3, "classes"))
    for target in ("classes", "real"):
        assert all(m.n_components == 50 for m in defaults(30, 20_000, target))
    wide = read_task(np.ones((4, 2, 2000)), [1, -1] * 2, None, "auto")
    assert [type(m).__name__ for m in default_learners(wide, 0)] == ["InfoNCE"]


@undecided
def test_sparse_data():
    points = sparse.csr_array(EASY)
    assert search().fit(points, y).results_["name"][2] == "SchultzJoachims_Supervised"
    with pytest.raises(TypeError, match="TruncatedSVD"):
        search().fit(points, X[:, 0])


@undecided
@may_overfit
def test_folds_of_pairs_do_not_leak():
    rng, labels = np.random.default_rng(0), np.arange(60) % 6
    noise, (pairs, (signs,)) = rng.normal(size=(60, 40)), index_tuples(labels, 2, 1500)
    leaky, sound = (
        search(KISSME(), cv=cv).fit(noise[pairs], signs).results_["mean_score"][2]
        for cv in (KFold(3), 3)
    )
    assert sound < 0.65 < 0.8 < leaky


@undecided
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.filterwarnings("ignore:The rows come in tight bunches")
def test_groups_stay_on_one_side(real):
    points, groups = np.tile(X[:30], (4, 1)), np.arange(120) % 30
    points += 0.05 * np.random.default_rng(1).normal(size=points.shape)
    target = np.random.default_rng(0).normal(size=30)[groups]
    target = target if real else target > 0
    leaky, sound = (
        search(StandardScaler(), cv=5).fit(points, target, given).best_score_
        for given in (None, groups)
    )
    assert sound < leaky - 0.2


@undecided
def test_classes_and_real_targets_are_told_apart():
    expected = search(LFDA()).fit(X, y).results_["mean_score"]
    for labels in (y / 2, y * 1.0, [[1, "1", 1.5][c] for c in y], pd.Categorical(y)):
        assert_close(search(LFDA()).fit(X, labels).results_["mean_score"], expected)
    prices = np.round(100 * X[:, 0]).astype(int)
    with pytest.raises(ValueError, match="Set target_type"):
        search(MLKR()).fit(X, prices)
    assert search(MLKR(), target_type="real").fit(X, prices).best_score_ > 0.9


def test_a_learner_that_fails_is_passed_over():
    with pytest.warns(FitFailedWarning, match="RCA failed.*n_components=9"):
        model = search(RCA(n_components=9), RCA()).fit(X, y)
    assert np.isnan(model.results_["mean_score"][2])
    assert model.results_["name"][model.best_index_] == "RCA 2"


def test_similarities_pipelines_and_retrieval_scorers_compete():
    learners = OASIS_Supervised(n_triplets=50), make_pipeline(StandardScaler(), RCA())
    chooser = search(*learners, scoring=make_retrieval_scorer("map_at_r"))
    frame = pd.DataFrame(X, columns=list("abcd"))
    index = MetricNearestNeighbors(chooser).fit(frame, y)
    assert index.estimator_.results_["name"][index.estimator_.best_index_] == "RCA"
    assert np.mean(y[index.kneighbors()[1]] == y[:, None]) > 0.9


def test_bad_input_is_named():
    for model, data, message in [
        (search(ITML(preprocessor=X)), (X, y), r"X\[pairs\]"),
        (search(scoring="best"), (X, y), "scoring"),
        (search(scoring=lambda *_: np.nan), (X, y), "no finite score"),
        (search(cv=1), (X, y), "'cv' parameter"),
        (BestMetricCV(FunctionTransformer()), (X, y), "list or dict"),
        (search(), (X * np.nan, y), "make_table_pipeline"),
        (search(), (X, y * 0), "one class"),
        (search(), (X.reshape(40, 3, 4), None), r"\(n_tuples, 2, n_features\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*data)


def test_index_pairs_get_a_warning_and_no_labels_an_error():
    points, labels = blobs()
    pairs, (signs,) = index_tuples(labels, 2)
    search = BestMetricCV([LFDA()], cv=2, random_state=0)
    with pytest.warns(UserWarning) as caught:
        search.fit(pairs, signs)
    assert "pairs of row numbers" in str(caught[0].message)
    with pytest.raises(ValueError, match="y is None"):
        search.fit(points[pairs])
