"""Metrics for classes that training does not have, and pairs that it has not seen."""

from itertools import pairwise

import numpy as np
import pytest
from learners import arguments, assert_close, blobs, each, make, size_of
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from test_infonce import PAIRS, TEST, mrr, unit

from metric_learn import ITML, KISSME, LFDA, InfoNCE, InfoNCE_Supervised
from metric_learn.export import to_faiss
from metric_learn.metrics import retrieval_scores, verification_scores
from metric_learn.model_selection import BestMetricCV
from metric_learn.preprocessing import TupleTransformer


def people(n, size, seed=0, d=24, nuisance=4.0):
    """Return classes that share a few directions of loud noise, and their labels."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(n), size)
    noise = np.r_[np.full(4, nuisance), np.full(d - 4, 0.6)]
    return rng.normal(size=(n, d))[y] + noise * rng.normal(size=(n * size, d)), y


def map_at_r(model, X, y):
    return retrieval_scores(model, X if model else unit(X), y)["map_at_r"]


def test_what_carries_over_to_new_classes_is_used():
    model = InfoNCE_Supervised(new_classes=True, random_state=0).fit(*people(40, 8))
    assert model.strength_ >= 0.5
    assert map_at_r(model, *people(40, 8, 1)) > map_at_r(None, *people(40, 8, 1)) + 0.3


def test_what_does_not_carry_over_is_left():
    (X, y), new = (people(n, 25, n, d=48, nuisance=0.6) for n in (9, 30))
    X, new = (Z + np.random.default_rng(5).normal(size=Z.shape) for Z in (X, new[0]))
    plain = map_at_r(None, new, np.arange(750) // 25)
    for new_classes, groups in [(False, None), (True, None), (False, y)]:
        model = InfoNCE_Supervised(new_classes=new_classes, random_state=0)
        loss = plain - map_at_r(
            model.fit(X, y, groups=groups), new, np.arange(750) // 25
        )
        assert loss < 0.01 if new_classes or groups is not None else loss > 0.05


@pytest.mark.parametrize("sides", ["shared", "query", "separate"])
def test_strength_leads_from_the_cosine_to_the_map(sides):
    models = [
        InfoNCE(sides=sides, strength=s, random_state=0).fit(PAIRS) for s in (0, 0.5, 1)
    ]
    assert [model.strength_ for model in models] == [0, 0.5, 1]
    none, half, whole = (mrr(model, TEST) for model in models)
    assert none == pytest.approx(mrr(None, TEST))
    assert none + 0.05 < half < whole - 0.05


def test_what_new_classes_cannot_do_is_said():
    model, (X, y) = InfoNCE_Supervised(new_classes=True), people(6, 5)
    with pytest.raises(ValueError, match=r"at least 4 classes.*y has 3"):
        model.fit(X, y % 3)
    with pytest.raises(ValueError, match="partial_fit cannot"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="needs a validation_fraction"):
        model.set_params(validation_fraction=None).fit(X, y)
    with pytest.raises(ValueError, match="strength cannot change"):
        InfoNCE_Supervised().fit(X, y).set_params(strength=0.5).partial_fit(X, y)
    with pytest.raises(ValueError, match="needs points with their classes"):
        BestMetricCV(new_classes=True).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="keep each class on one side"):
        BestMetricCV(new_classes=True, cv=list(KFold(4).split(X))).fit(X, y)


def test_best_metric_tells_which_learner_carries_over():
    X, y = people(24, 6)
    search = BestMetricCV(new_classes=True, cv=2, random_state=0).fit(X, y)
    names = search.results_["name"].tolist()
    assert {"cosine", "InfoNCE_Supervised", "ITML_Supervised", "NCA"} <= set(names)
    assert search.best_index_ > names.index("cosine")
    assert map_at_r(search, *people(40, 8, 1)) > map_at_r(None, *people(40, 8, 1)) + 0.2


def test_best_metric_judges_by_retrieval_among_the_held_out_classes():
    X, y = people(9, 12, nuisance=0.6)
    X = X * np.random.default_rng(0).lognormal(size=(108, 1))
    search = BestMetricCV([LFDA(2)], new_classes=True, cv=GroupKFold(3))
    with pytest.warns(UserWarning, match="No learner beats the cosine"):
        search.fit(X, y)
    folds = GroupKFold(3).split(X, y, y)
    expected = np.mean([map_at_r(None, X[test], y[test]) for _, test in folds])
    assert search.best_score_ == pytest.approx(expected)
    index = to_faiss(search)
    index.add(X)
    assert np.array_equal(
        index.search(X, 3)[1], np.argsort(-unit(X) @ unit(X).T)[:, :3]
    )


def photos(n, seed):
    """Return pairs of wide points, of which every other one shows the same person."""
    pairs = np.random.default_rng(seed).normal(size=(n, 2, 30))
    pairs[::2, 1] = 0.3 * pairs[::2, 0] + 0.95 * pairs[::2, 1]
    return pairs, np.tile([1, -1], n // 2)


@pytest.mark.parametrize("cls", [ITML, KISSME])
def test_probabilities_from_folds_hold_on_new_pairs(cls):
    given, (new, signs) = photos(300, 0), photos(2000, 1)
    with pytest.warns(UserWarning, match="too sure.*'cv': 4"):
        sure = cls().fit(*given)
    quiet = cls().fit(*given, calibration_params={"cv": None})
    honest = cls().fit(*given, calibration_params={"cv": 4})
    assert np.array_equal(quiet.predict_proba(new), sure.predict_proba(new))
    assert np.array_equal(honest.components_, sure.components_)
    assert log_loss(signs, honest.predict_proba(new)) < np.log(2)
    assert log_loss(signs, sure.predict_proba(new)) > 0.8


@each(lambda cls: size_of(cls) == 2)
def test_every_pair_learner_calibrates_on_folds(cls):
    pairs, signs = arguments(cls, *blobs(300, spread=3))
    options = {"cv": 2, "strategy": "f_beta"}
    model = make(cls).fit(pairs, signs, calibration_params=options)
    assert np.mean(model.predict(pairs) == signs) > 0.85
    assert model.threshold_ != make(cls).fit(pairs, signs).threshold_
    with pytest.raises(ValueError, match="cv must be an integer >= 2"):
        model.fit(pairs, signs, calibration_params={"cv": 1})
    if hasattr(model, "partial_fit"):
        with pytest.raises(ValueError, match="takes no cv"):
            model.partial_fit(pairs, signs, calibration_params=options)


def test_too_few_pairs_for_folds_are_named():
    with pytest.raises(ValueError, match="2 pairs are too few"):
        ITML().fit(*photos(2, 0), calibration_params={"cv": 4})


def test_verification_scores_equal_a_loop_with_ties():
    rng = np.random.default_rng(0)
    same = rng.random(400) < 0.4
    distances = rng.integers(12, size=400) + 4 * ~same
    pairs = np.stack([0 * distances, distances], axis=1)[..., None]
    found = verification_scores(None, pairs, same, false_accept_rates=(0.3, 0.01, 1e-5))
    near, far = distances[same], distances[~same]
    wins = [(a < b) + (a == b) / 2 for a in near for b in far]
    assert found["roc_auc"] == pytest.approx(np.mean(wins))
    curve = [(np.mean(far <= t), np.mean(near <= t)) for t in range(-1, 16)]
    for rate in (0.3, 0.01):
        assert found[f"tar_at_far_{rate}"] == max(b for a, b in curve if a <= rate)
    assert np.isnan(found["tar_at_far_0.00001"])
    fine = np.vstack([np.linspace(p, q, 2000) for p, q in pairwise(curve)])
    equal = fine[np.abs(fine.sum(axis=1) - 1).argmin(), 0]
    assert found["eer"] == pytest.approx(equal, abs=1e-4)


def test_verification_scores_take_learners_transformers_and_pipelines():
    X, y = blobs()
    pairs, signs = arguments(ITML, X, y)
    for model in (
        ITML().fit(pairs, signs),
        make_pipeline(TupleTransformer(PCA(2)), ITML()).fit(pairs, signs),
    ):
        found = verification_scores(model, pairs, signs)
        assert_close(found["roc_auc"], model.score(pairs, signs))
    whole = verification_scores(PCA().fit(X), pairs, signs)["eer"]
    assert whole == pytest.approx(verification_scores(None, pairs, signs)["eer"])
    for given, options, message in [
        ((pairs, signs**2), {}, "both similar and dissimilar"),
        ((X, y), {}, r"shape \(n_tuples, 2"),
        ((pairs, signs), {"false_accept_rates": [0]}, "false_accept_rates must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            verification_scores(None, *given, **options)
