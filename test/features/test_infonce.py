"""InfoNCE: its loss, its two sides, and its promise not to fall below the cosine."""

import dask.array as da
import numpy as np
import pytest
import references as ref
from learners import assert_close, blobs
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from test_large_data import peak_memory

from metric_learn import InfoNCE, InfoNCE_Supervised
from metric_learn._data.rows import Rows
from metric_learn._infonce.batches import ClassMatches, PairMatches
from metric_learn._infonce.corpus import Corpus
from metric_learn._infonce.space import Space
from metric_learn._infonce.span import Span
from metric_learn.constraints import hard_negatives
from metric_learn.metrics import make_retrieval_scorer, retrieval_scores
from metric_learn.neighbors import MetricKNeighborsClassifier

SIDES = pytest.mark.parametrize("sides", ["shared", "query", "separate"])


def task(n, seed=0, noise=(0.2, 3), d=16):
    """Return matches that agree closely in half of their directions."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(np.random.default_rng(9).normal(size=(d, d)))[0]
    documents = rng.normal(size=(n, d))
    queries = documents + rng.normal(size=(n, d)) * np.repeat(noise, d // 2)
    return np.stack([queries, documents], axis=1) @ rotation


def unit(X):
    return X / np.linalg.norm(X, axis=-1, keepdims=True)


def mrr(model, pairs):
    queries, documents = (pairs if model else unit(pairs)).transpose(1, 0, 2)
    relevant = np.tile(np.arange(len(pairs))[:, None], 2)
    return retrieval_scores(model, queries, gallery=documents, relevant=relevant)["mrr"]


PAIRS, TEST = task(600), task(1000, seed=1)


def assert_loss(sides, matches, points, reference):
    maps = np.eye(3) + 0.3 * np.random.default_rng(1).normal(
        size=(1 + (sides == "separate"), 3, 3)
    )
    space = Space(sides, np.ones(3), np.zeros((2, 3)), 1.0)
    batch = next(Corpus(Rows(points), matches).batches(1000, np.random.default_rng(0)))

    def of_maps(maps):
        documents = points if sides == "query" else points @ maps[-1]
        return reference(unit(points @ maps[0]) @ unit(documents).T / 0.2)

    loss, gradient, _ = space.loss(maps.astype(np.float32), batch, 0.2)
    assert loss == pytest.approx(of_maps(maps), rel=1e-4)
    assert_close(gradient, ref.finite_differences(of_maps, maps), 1e-3)


@SIDES
@pytest.mark.parametrize("share", [1, 0.6], ids=["matches", "mismatches too"])
@pytest.mark.slow
def test_the_loss_of_pairs_is_its_formula(sides, share):
    rng = np.random.default_rng(0)
    points, pairs = (
        rng.normal(size=(400, 3)),
        np.unique(rng.integers(400, size=(500, 2)), axis=0),
    )
    weights, similar = rng.uniform(0.5, 2, len(pairs)), rng.random(len(pairs)) < share
    matches = PairMatches.of(pairs, weights, similar, 400)
    assert len(matches) > 256  # more than a tile
    assert_loss(
        sides, matches, points, lambda S: ref.infonce(S, pairs, weights, similar)
    )


def test_the_loss_of_classes_is_that_of_their_pairs():
    points, labels = blobs(30, 3)
    labels[0], weights = 3, np.linspace(1, 2, 30)
    same = (labels[:, None] == labels) & ~np.eye(30, dtype=bool)
    pairs = np.argwhere(same)
    shares = (weights / same.sum(axis=1).clip(1))[pairs[:, 0]]

    def reference(S):
        return ref.infonce(S, pairs, shares, shares > 0, documents=range(30))

    assert_loss(
        "shared", ClassMatches.of(np.arange(30), labels, weights), points, reference
    )


@SIDES
def test_it_beats_the_cosine_and_every_tool_respects_its_sides(sides):
    model = InfoNCE(sides=sides, random_state=0).fit(PAIRS)
    assert model.improved_
    assert mrr(model, TEST) > mrr(None, TEST) + 0.2
    queries, documents = TEST[:40, 0], TEST[:, 1]
    U, V = model.transform_queries(queries), model.transform(documents)
    assert_close(np.linalg.norm(np.r_[U, V], axis=1), np.ones(1040))
    assert np.allclose(U, model.transform(queries)) == (sides == "shared")
    assert np.allclose(V, unit(documents)) == (sides == "query")

    table, best = -np.sqrt(2 - 2 * U @ V.T), np.argsort(-U @ V.T)[:, :3]
    assert_close(model.pairwise_score(queries, documents), table)
    assert_close(model.pair_score(TEST[:40]), np.diag(table))
    assert model.get_metric()(*TEST[0]) == pytest.approx(-table[0, 0])
    assert np.array_equal(model.search(queries, documents, 3)[1], best)
    voter = MetricKNeighborsClassifier(FrozenEstimator(model)).fit(
        documents, np.arange(1000) % 2
    )
    assert np.array_equal(voter.kneighbors(queries)[1], best)


@SIDES
def test_training_in_the_span_of_few_points_gives_the_same_map(sides, monkeypatch):
    pairs = task(100, noise=(0.1, 1.2), d=8) @ np.random.default_rng(0).normal(
        size=(8, 240)
    )
    pairs[..., 0] *= 1e9
    reduced = InfoNCE(sides=sides, random_state=0).fit(pairs)
    monkeypatch.setattr(Span, "of", lambda *args: None)
    whole = InfoNCE(sides=sides, random_state=0).fit(pairs)
    new = np.random.default_rng(1).normal(size=(50, 2, 240)) * pairs.std(axis=0)
    assert whole.improved_
    assert_close(reduced.pair_score(new), whole.pair_score(new), 1e-2)
    for model in (reduced, whole):
        model.partial_fit(pairs[:50] + 0.1 * new)
    assert_close(reduced.pair_score(new), whole.pair_score(new), 1e-2)


def test_a_learned_map_ignores_an_offset():
    plain, moved = (InfoNCE(random_state=0).fit(PAIRS + shift) for shift in (0, 1e8))
    assert_close(moved.pair_score(TEST + 1e8), plain.pair_score(TEST), 1e-2)


@pytest.mark.slow
def test_a_warm_start_goes_on_from_the_last_model():
    turned = np.stack([PAIRS[:, 0, ::-1], PAIRS[:, 1]], axis=1)
    for model, given in [
        (InfoNCE(sides="query"), [turned]),
        (InfoNCE_Supervised(), blobs(1500, 30, n_classes=20, spread=6)),
    ]:
        cold = model.set_params(random_state=0, warm_start=True).fit(*given).loss_curve_
        assert model.fit(*given).loss_curve_[0] < cold[1]


def test_separate_maps_bridge_two_spaces():
    turned, test = PAIRS.copy(), TEST.copy()
    turned[:, 0], test[:, 0] = turned[:, 0, ::-1], test[:, 0, ::-1]
    assert mrr(InfoNCE(sides="separate", random_state=0).fit(turned), test) > 0.4


@SIDES
@pytest.mark.parametrize("n", [1, 2, 5, 20, 100, 500])
@pytest.mark.slow
def test_it_never_falls_below_a_cosine_that_is_already_right(sides, n):
    test = task(1000, 1, noise=(1.5, 1.5), d=48)
    for seed in range(3):
        pairs = task(n, 2 + seed, noise=(1.5, 1.5), d=48)
        model = InfoNCE(sides=sides, random_state=seed).fit(pairs)
        assert mrr(model, test) > mrr(None, test) - 0.005


@pytest.mark.slow
def test_pairs_that_teach_nothing_leave_the_cosine_exactly():
    assert not InfoNCE().fit(PAIRS, np.zeros(600)).improved_
    models = []
    for seed, pairs in enumerate(
        np.random.default_rng(0).normal(size=(10, 600, 2, 16))
    ):
        models += [InfoNCE(random_state=seed).fit(pairs), InfoNCE(random_state=seed)]
        for batch in np.split(pairs, 6):
            models[-1].partial_fit(batch)
    # The verdict is a test of significance, so chance passes it now and then.
    unchanged = [model for model in models if not model.improved_]
    assert len(unchanged) >= 19
    for model in unchanged:
        Z = model.transform(TEST[:99, 1])
        assert_close(Z @ Z.T, unit(TEST[:99, 1]) @ unit(TEST[:99, 1]).T)


def test_a_warm_start_does_not_talk_a_rejected_map_into_use():
    noise = np.random.default_rng(0).normal(size=(600, 2, 16))
    model = InfoNCE(warm_start=True, random_state=0)
    assert not any(model.fit(noise).improved_ for _ in range(3))


def test_the_first_columns_are_the_smaller_model():
    full, small = (InfoNCE(k, random_state=0).fit(PAIRS) for k in (None, 8))
    assert_close(unit(full.transform(TEST[:, 0])[:, :8]), small.transform(TEST[:, 0]))
    assert mrr(small, TEST) > mrr(full, TEST) - 0.03
    with pytest.raises(ValueError, match="documents keep their 16 features"):
        InfoNCE(8, sides="query").fit(PAIRS)


@pytest.mark.slow
def test_mismatches_teach_what_random_negatives_cannot():
    def records(n, seed):
        """Near misses differ from a match only in a faint first column."""
        rng = np.random.default_rng(seed)
        queries = rng.normal(size=(n, 24)) * np.r_[0.05, np.ones(23)]
        matches, misses = (
            queries + rng.normal(size=(2, n, 24)) * np.r_[0.01, np.full(23, 0.2)]
        )
        misses[:, 0] *= -1
        return np.stack([np.r_[queries, queries], np.r_[matches, misses]], axis=1)

    pairs, signs = records(400, 0), np.repeat([1, -1], 400)
    alone = InfoNCE(random_state=0).fit(pairs[:400]).score(records(400, 1), signs)
    both = InfoNCE(random_state=0).fit(pairs, signs).score(records(400, 1), signs)
    assert both > alone + 0.1


def test_given_validation_pairs_judge_and_calibrate():
    signs = np.tile([1, -1], 500)
    held = TEST.copy()
    held[1::2, 1] = held[1::2, 1][::-1]
    model = InfoNCE(random_state=0).fit(PAIRS, pairs_val=held, y_val=signs)
    assert model.improved_
    assert model.threshold_ == model.calibrate_threshold(held, signs).threshold_
    contrary = task(500, 2, noise=(3, 0.2))
    assert not InfoNCE(random_state=0).fit(PAIRS, pairs_val=contrary).improved_
    for options, message in [
        ({"y_val": signs}, "without pairs_val"),
        ({"pairs_val": held, "y_val": 0 * signs}, "no pair as a match"),
        ({"pairs_val": held[..., :3]}, "expecting 16 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(PAIRS, **options)


@SIDES
def test_a_stream_comes_close_to_a_fit(sides):
    model = InfoNCE(sides=sides, random_state=0)
    for batch in np.split(PAIRS, 12):
        model.partial_fit(batch)
    assert (
        mrr(model, TEST)
        > mrr(InfoNCE(sides=sides, random_state=0).fit(PAIRS), TEST) - 0.08
    )


@pytest.mark.slow
def test_a_grid_search_scores_pairs_by_retrieval():
    scorer, points = make_retrieval_scorer("mrr"), PAIRS.reshape(-1, 16)
    for preprocessor, pairs in [
        (None, PAIRS),
        (points, np.arange(1200).reshape(-1, 2)),
    ]:
        model = InfoNCE(preprocessor=preprocessor, random_state=0)
        search = GridSearchCV(model, {"n_components": [2, 8]}, scoring=scorer, cv=2)
        assert search.fit(pairs).best_params_ == {"n_components": 8}
        assert search.score(pairs) == mrr(search.best_estimator_, PAIRS)


@pytest.mark.slow
def test_dask_gives_the_in_memory_result_of_a_model_that_learned():
    lazy = InfoNCE(random_state=0).fit(da.from_array(PAIRS, (200, 2, 16)))
    assert_close(
        lazy.pair_score(TEST), InfoNCE(random_state=0).fit(PAIRS).pair_score(TEST)
    )


@pytest.mark.slow
def test_a_float16_memmap_is_never_copied(tmp_path):
    np.save(
        tmp_path / "pairs.npy",
        np.tile(task(30_000, d=256).astype(np.float16), (4, 1, 1)),
    )
    pairs, model = (
        np.load(tmp_path / "pairs.npy", mmap_mode="r"),
        InfoNCE(tol=0.5, random_state=0),
    )
    assert peak_memory(lambda: model.fit(pairs)) < pairs.nbytes / 1.5


def test_weights_of_points_remove_and_repeat():
    (X, y), counts = (
        blobs(300, 8),
        np.arange(300) % 3 * (np.arange(300) % 7 > 0) + np.arange(300) % 2,
    )
    weighted = InfoNCE_Supervised(random_state=0).fit(X, y, sample_weight=counts)
    rows = np.repeat(np.arange(300), counts)
    assert weighted.improved_
    assert_close(
        weighted.pairwise_score(X),
        InfoNCE_Supervised(random_state=0).fit(X[rows], y[rows]).pairwise_score(X),
        1e-4,
    )


@pytest.mark.parametrize("learned", [False, True])
def test_hard_negatives_equal_a_loop(learned):
    X = PAIRS[:150].reshape(-1, 16).copy()
    X[3] = X[1]  # a copy of a match is no negative
    pairs = np.r_[
        np.arange(300).reshape(-1, 2), [[0, j] for j in range(5, 99, 2)], [[7, 9]]
    ]
    model = InfoNCE(sides="separate", random_state=0).fit(PAIRS) if learned else None
    table = (
        model.pairwise_distance(X)
        if learned
        else np.linalg.norm(X[:, None] - X, axis=2)
    )
    same = (X[:, None] == X).all(axis=2)
    expected = []
    for query, match in pairs:
        own = np.r_[
            query,
            pairs[same[query, pairs[:, 0]], 1],
            pairs[same[query, pairs[:, 1]], 0],
        ]
        others = [j for j in range(1, 300, 2) if j != 3 and not same[j, own].any()]
        expected += [
            [query, match, j] for j in sorted(others, key=table[query].__getitem__)[:3]
        ]
    assert hard_negatives(X, pairs, estimator=model, n_negatives=3).tolist() == expected


@pytest.mark.parametrize(
    ("pairs", "n", "message"),
    [
        ([[0, 1], [2, 3]], 2, "only 1 document"),
        ([0, 1], 1, "shape"),
        ([[0, 9]], 1, "is 9"),
        ([[0, 1]], 0, "n_negatives must"),
    ],
)
def test_bad_requests_for_negatives_are_named(pairs, n, message):
    with pytest.raises(ValueError, match=message):
        hard_negatives(np.eye(4), pairs, n_negatives=n)


def test_a_score_without_labels_names_the_scorer():
    with pytest.raises(ValueError, match="make_retrieval_scorer"):
        InfoNCE(random_state=0).fit(PAIRS).score(PAIRS)


def test_a_rejected_map_is_cut_to_the_better_of_its_axes_and_the_first_columns():
    rng = np.random.default_rng(0)
    few = rng.normal(size=(20, 1, 60)) + 0.3 * rng.normal(size=(20, 2, 60))
    model = InfoNCE(30, random_state=0).fit(few)
    assert not model.improved_
    assert_close(model.transform(few[:, 1]), unit(few[:, 1, :30]))
    many = rng.normal(size=(300, 1, 16)) * np.repeat([0.01, 1], 8)
    many = many + 0.01 * rng.normal(size=(300, 2, 16))
    model = InfoNCE(8, random_state=0).fit(many)
    assert not model.improved_
    assert mrr(model, many) > 0.99


def test_after_unit_rows_the_length_of_a_new_one_does_not_matter():
    model, test = InfoNCE(random_state=0).fit(unit(PAIRS + 2)), unit(TEST + 2)
    assert model.improved_ and model.normalize_
    assert_close(model.pair_score(test * [[0.1], [7]]), model.pair_score(test))
    assert not model.partial_fit(PAIRS[:50] + 2).normalize_
