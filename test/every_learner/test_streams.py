"""Thresholds over many batches, and arguments that change between them."""

import numpy as np
import pytest
from learners import (
    arguments,
    assert_close,
    blobs,
    each,
    fit,
    index_tuples,
    make,
    offers,
    scores,
    size_of,
    takes,
    telling_blobs,
)
from sklearn.base import clone
from sklearn.model_selection import learning_curve
from sklearn.pipeline import make_pipeline
from test_state import CHANGES, WITHOUT_EFFECT, needed_for, old_spellings

from metric_learn import ITML, KISSME, LSML, SCML, SCML_Supervised
from metric_learn._data.rows import Rows
from metric_learn._data.tuples import Tuples
from metric_learn._fitting.calibration import PairHistory

X, y = blobs(300, spread=1.5)
INDEX, (SIGNS,) = index_tuples(y, 2, 3000)
PAIRS = X[INDEX]


def streams(cls):
    return offers(cls, "partial_fit")


def accuracy(model):
    return np.mean(model.predict(PAIRS) == SIGNS)


@each(lambda cls: streams(cls) and size_of(cls) == 2)
@pytest.mark.parametrize("first", [1, -1])
def test_a_stream_sorted_by_label_is_calibrated_on_all_of_it(cls, first):
    # The closed forms need both signs to begin with.
    order = np.r_[0, 1, 2 + np.argsort(-first * SIGNS[2:], kind="stable")]
    model = make(cls)
    for batch in np.array_split(order, 10):
        model.partial_fit(PAIRS[batch], SIGNS[batch])
    streamed, probabilities = accuracy(model), model.predict_proba(PAIRS)
    model.calibrate_threshold(PAIRS, SIGNS)
    assert streamed > accuracy(model) - 0.01
    assert_close(probabilities, model.predict_proba(PAIRS), 0.04)


def test_a_small_batch_does_not_undo_the_calibration_of_a_fit():
    model = KISSME().fit(PAIRS, SIGNS)
    before, odd = accuracy(model), np.argsort(SIGNS * model.pair_score(PAIRS))[:4]
    assert accuracy(model.partial_fit(PAIRS[odd], SIGNS[odd])) > before - 0.02


def test_the_pairs_that_are_kept_stand_for_all_by_weight():
    def estimate(seed):
        rng, history, exact = np.random.default_rng(seed), PairHistory(), 0
        for batch in range(20):
            points = batch + rng.random((500, 2, 1))
            weights = rng.exponential(1 + batch, 500)
            history = history.after(Tuples(Rows(points), weights, np.ones(500, bool)))
            exact += weights @ points[:, 0, 0]
        kept = history.similar.pairs(True)
        assert len(kept) == 1000
        return kept.weights @ kept.rows.read()[0][:, 0] / exact

    # The priorities are always drawn alike, so the error of 3 % does not average out.
    assert [estimate(seed) for seed in range(3)] == pytest.approx([1] * 3, 0.1)


@each(streams)
def test_a_changed_argument_takes_effect_or_is_an_error(cls):
    batches = [arguments(cls, *telling_blobs(cls, seed)) for seed in (0, 1)]
    # These steer only `fit`.
    idle = {
        "solver",
        "n_passes",
        "output_iter",
        "shuffle",
        "validation_fraction",
        *WITHOUT_EFFECT,
    }
    changes = CHANGES | {"random_state": 5} if takes(cls, "unlabeled") else CHANGES
    if takes(cls, "t"):  # which is in the unit of a scatter
        changes = changes | {"regularization": 500.0}
    for name, value in changes.items():
        if not takes(cls, name) or name in idle or name in old_spellings(cls):
            continue
        options = needed_for(cls, name) | (
            {"batch_size": 128} if takes(cls, "solver") else {}
        )
        same, changed = (make(cls, **options).partial_fit(*batches[0]) for _ in "ab")
        try:
            changed.set_params(**{name: value}).partial_fit(*batches[1])
        except ValueError as error:
            assert f"{name} cannot change" in str(error)
        else:
            before, after = scores(same.partial_fit(*batches[1]), X), scores(changed, X)
            assert np.abs(after - before).max() > 1e-3 * np.abs(before).max(), name


@pytest.mark.parametrize("cls", [SCML, SCML_Supervised])
@pytest.mark.parametrize("change", [{"basis": np.eye(4)}, {"n_basis": 5}])
def test_other_bases_take_effect_under_a_warm_start(cls, change):
    model = fit(cls, X, y, warm_start=True).set_params(**change)
    expected = clone(model).fit(*arguments(cls, X, y))
    assert_close(model.fit(*arguments(cls, X, y)).components_, expected.components_)


@each(lambda cls: streams(cls) and size_of(cls))
def test_a_learning_curve_can_be_incremental(cls):
    tuples, *labels = arguments(cls, *blobs(spread=3))
    _, _, held_out = learning_curve(
        make(cls),
        tuples,
        labels[0] if labels else np.ones(len(tuples)),
        cv=2,
        train_sizes=[0.5, 1],
        exploit_incremental_learning=True,
        error_score="raise",
    )
    assert held_out.min() > 0.8


def test_classes_name_the_label_that_a_first_batch_lacks():
    model = ITML().partial_fit(PAIRS[SIGNS == 1], SIGNS[SIGNS == 1], classes=[0, 1])
    assert set(model.predict(PAIRS)) == {0, 1}
    with pytest.raises(ValueError, match="classes must label"):
        model.partial_fit(PAIRS, SIGNS, classes=[3, 4])


@pytest.mark.parametrize("labels", [None, np.ones(120)])
def test_lsml_is_weighted_in_a_pipeline(labels):
    (quadruplets,), weights = arguments(LSML, X, y), np.arange(120) % 4
    pipeline = make_pipeline(LSML()).fit(
        quadruplets, labels, lsml__sample_weight=weights
    )
    assert_close(pipeline[0].components_, LSML().fit(quadruplets, weights).components_)
