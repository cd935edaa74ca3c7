"""The learners inside scikit-learn's checks, pipelines and searches."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from learners import (
    LEARNERS,
    assert_close,
    blobs,
    each,
    few_steps,
    index_tuples,
    is_slow,
    make,
    may_not_converge,
    size_of,
    takes,
)
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from metric_learn import ITML, LFDA, NCA, RCA
from metric_learn.model_selection import BestMetricCV
from metric_learn.neighbors import (
    MetricKNeighborsClassifier,
    MetricNearestNeighbors,
    OpenSetClassifier,
)
from metric_learn.preprocessing import TupleTransformer

X, y = blobs(90, spread=3)
FORMS = pytest.mark.parametrize("formed", [True, False], ids=["formed", "indices"])


def small(cls):
    """Return settings at which a fit takes next to no time."""
    sizes = {"n_triplets": 100, "n_constraints": 100}
    if takes(cls, "output_iter"):
        sizes |= {"max_iter": 200, "output_iter": 100, "n_basis": 20}
    return few_steps(cls) | {name: n for name, n in sizes.items() if takes(cls, name)}


def expected_failures(estimator):
    if type(estimator) is RCA:
        return {
            "check_fit_score_takes_y": "the second argument has always been `chunks`"
        }
    if type(estimator) is OpenSetClassifier and estimator.unknown_label == "auto":
        return {
            "check_classifiers_classes": "-1 is the label of a refusal",
            "check_classifiers_train": "a refused point gets no class",
        }
    return {}


def small_learners(slow):
    chosen = (cls for cls in LEARNERS if not size_of(cls) and is_slow(cls) == slow)
    return [cls(**small(cls)) for cls in chosen]


@parametrize_with_checks(
    [
        *small_learners(slow=False),
        MetricKNeighborsClassifier(LFDA()),
        MetricNearestNeighbors(LFDA()),
        OpenSetClassifier(),
        OpenSetClassifier(LFDA(), false_reject_rate=0, unknown_label=-9),
        BestMetricCV([RCA()], cv=2),
        TupleTransformer(StandardScaler()),
    ],
    expected_failed_checks=expected_failures,
)
# Some checks fit on a handful of points with random labels.
@pytest.mark.filterwarnings("ignore:No direction helps")
@pytest.mark.filterwarnings("ignore:No learner beats")
@pytest.mark.filterwarnings("ignore:Only .* pairs exist")
@may_not_converge
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.filterwarnings("ignore:.*labels were not used")
def test_estimator_checks(estimator, check):
    check(estimator)


@parametrize_with_checks(small_learners(slow=True))
@pytest.mark.filterwarnings("ignore:No direction helps")
@may_not_converge
@pytest.mark.slow
def test_estimator_checks_of_the_slow_learners(estimator, check):
    check(estimator)


@each(lambda cls: not size_of(cls))
@pytest.mark.filterwarnings("ignore:No direction helps")
def test_column_names_are_checked_as_in_scikit_learn(cls):
    check_dataframe_column_names_consistency(cls.__name__, make(cls))
    with pytest.warns(UserWarning, match="fitted without feature names"):
        make(cls).fit(X, y).pairwise_score(pd.DataFrame(X, columns=list("abcd")))


def tuple_task(cls, formed):
    index, labels = index_tuples(y, size_of(cls))
    model = make(cls, preprocessor=None if formed else X)
    return model, X[index] if formed else index, labels[0] if labels else None


@each(size_of)
@FORMS
def test_tuple_learners_in_a_pipeline_and_cross_validation(cls, formed):
    model, tuples, labels = tuple_task(cls, formed)
    assert is_classifier(model)
    pipeline = make_pipeline(model).fit(tuples, labels)
    assert set(pipeline.predict(tuples)) <= set(pipeline.classes_) == {-1, 1}
    assert model.n_features_in_ == 4
    assert not hasattr(model, "fit_transform")
    assert (
        cross_val_score(pipeline, tuples, labels, cv=2, error_score="raise").mean()
        > 0.85
    )


@each(lambda cls: size_of(cls) == 2)
@pytest.mark.parametrize(("formed", "negative"), [(True, -1), (False, 0)])
def test_pair_learners_in_meta_estimators(cls, formed, negative):
    model, pairs, labels = tuple_task(cls, formed)
    labels = np.where(labels == 1, 1, negative)
    grid = {"preprocessor": [model.preprocessor]}
    for scoring in ("roc_auc", "accuracy", "f1"):
        search = GridSearchCV(model, grid, scoring=scoring, cv=2, error_score="raise")
        assert search.fit(pairs, labels).best_score_ > 0.8
    for meta in (CalibratedClassifierCV, TunedThresholdClassifierCV):
        assert meta(model, cv=2).fit(pairs, labels).score(pairs, labels) > 0.8


def test_metadata_routing_offers_weights_but_not_the_tuples():
    model, pairs, labels = tuple_task(ITML, formed=True)
    assert "pairs" not in model.get_metadata_routing().fit.requests
    weights = np.arange(len(pairs)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(make(ITML).set_fit_request(sample_weight=True))
        routed.fit(pairs, labels, sample_weight=weights)
    direct = model.fit(pairs=pairs, y=labels, sample_weight=weights)
    assert_close(routed[0].components_, direct.components_)


@pytest.mark.slow
def test_grid_search_in_processes():
    pipeline = make_pipeline(NCA(preprocessor=X), KNeighborsClassifier())
    grid = {"nca__n_components": [1, 2]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=n).fit(np.arange(90), y)
        for n in (1, 2)
    )
    assert parallel.best_params_ == {"nca__n_components": 2}
    assert_close(
        parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"]
    )


def test_feature_importances_select_features_whatever_their_unit():
    units = np.array([1e-3, 1, 1e3, 5])
    assert_close(
        RCA().fit(X * units, y).feature_importances_,
        RCA().fit(X, y).feature_importances_,
    )
    assert SelectFromModel(NCA()).fit(X * units, y).get_support().tolist() == [
        True,
        True,
        False,
        False,
    ]
