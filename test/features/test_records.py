"""RecordSimilarity: scoring, searching, linking and deduplicating raw records."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import references as ref
from learners import assert_close
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from test_infonce import task

from metric_learn import RecordSimilarity
from metric_learn._records import candidates
from metric_learn._records.comparisons import pair_features
from metric_learn._records.linking import best_assignment, entities
from metric_learn._records.weights import Examples, pair_loss
from metric_learn.constraints import hard_negatives
from metric_learn.inspection import explain_distance
from metric_learn.metrics import make_retrieval_scorer, retrieval_scores
from metric_learn.model_selection import DisjointTupleKFold
from metric_learn.neighbors import MetricNearestNeighbors, OpenSetClassifier

WORDS = [
    "".join(w) for w in np.random.default_rng(0).choice(list("abcdeghiklmnop"), (90, 6))
]


def shops(n, seed=0):
    """Return two lists of the same products. Every other one is the last's upgrade."""
    rng = np.random.default_rng(seed)
    names = [
        " ".join(rng.choice(WORDS, 3)) + f" x{rng.integers(999)}" for _ in range(n)
    ]
    names = [names[i - i % 2] + " upgrade" * (i % 2) for i in range(n)]
    price = rng.lognormal(4, 1, n // 2).repeat(2).round(2)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        rng.integers(900, size=n // 2).repeat(2), "D"
    )
    left = pd.DataFrame({"name": names, "price": price, "day": day})
    noisy = [f"{rng.choice(WORDS)} {name[1:]}".replace(" x", " x-") for name in names]
    right = left.assign(name=noisy, price=np.where(rng.random(n) < 0.2, np.nan, price))
    return tuple(side.assign(note=rng.choice(WORDS, n)) for side in (left, right))


def matches(n):
    return np.column_stack([np.arange(n), n + np.arange(n)])


LEFT, RIGHT = shops(120)
TABLE, (NEW_LEFT, NEW_RIGHT) = pd.concat([LEFT, RIGHT]), shops(80, 1)
PAIRS = np.r_[matches(120), matches(120) ^ [0, 1]]
SIGNS = np.repeat([1, 0], 120)


def fit(table=TABLE, pairs=PAIRS[:120], y=None, **options):
    return RecordSimilarity(preprocessor=table, random_state=0, **options).fit(pairs, y)


@cache
def shared(labelled=False):
    return fit(TABLE, PAIRS, SIGNS) if labelled else fit()


def new_scores(model, left=NEW_LEFT, right=NEW_RIGHT):
    return model.pairwise_score(left[:12], right[:12])


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("one_to_one", [False, True])
def test_new_tables_are_linked(labelled, one_to_one):
    pairs, chances = shared(labelled).link(
        NEW_LEFT[:60], NEW_RIGHT[20:], one_to_one=one_to_one
    )
    assert pairs.tolist() == [[i + 20, i] for i in range(40)]
    assert np.all((chances > 0.5) & (chances <= 1))


def test_a_person_can_see_why():
    model = shared(labelled=True)
    assert model.fields_ == {
        "name": "text",
        "price": "number",
        "day": "date",
        "note": "text",
    }
    assert max(model.field_weights_, key=model.field_weights_.get) == "name"
    assert sum(model.field_weights_.values()) == pytest.approx(1)
    assert model.word_weights_["word"][0] == "upgrade"
    assert model.word_weights_["one"][0] < 0
    first = NEW_LEFT[:1]
    parts = explain_distance(model, first, first.assign(price=9999.0))
    assert parts.columns[(parts != 0).any()].tolist() == ["price"]


def test_all_the_methods_agree():
    model = pickle.loads(pickle.dumps(shared(labelled=True)))
    table = model.pairwise_score(LEFT, RIGHT)
    assert_close(table[PAIRS[:, 0], PAIRS[:, 1] - 120], model.pair_score(PAIRS))
    assert_close(model.pairwise_score([125, 3], [3, 7])[0], table[[3, 7], 5])
    scores, found = model.search(LEFT[:9], RIGHT, 3)
    assert np.array_equal(found, np.argsort(-table[:9])[:, :3])
    assert_close(scores, np.take_along_axis(table[:9], found, 1))
    records = LEFT.iloc[2].to_dict(), RIGHT.iloc[3].to_dict()
    assert model.get_metric()(*records) == pytest.approx(table[2, 3])
    assert np.mean(model.predict(PAIRS) == SIGNS) > 0.97
    assert np.mean(model.predict_proba(PAIRS).argmax(axis=1) == SIGNS) > 0.97
    assert (
        retrieval_scores(model, LEFT, gallery=RIGHT, relevant=matches(120) % 120)["mrr"]
        > 0.97
    )
    mistaken = hard_negatives(TABLE, matches(120), estimator=model)
    assert np.mean(mistaken[:, 2] == mistaken[:, 1] ^ 1) > 0.9
    assert (
        model.calibrate_threshold(PAIRS[:120], SIGNS[:120]).predict(PAIRS[:120]).all()
    )
    with pytest.raises(TypeError, match="no embedding"):
        OpenSetClassifier(FrozenEstimator(model)).fit(LEFT, np.arange(120) // 2)


def test_an_indexed_gallery_gives_the_best_records(monkeypatch):
    scores, found = shared().search(NEW_LEFT, NEW_RIGHT, 2)
    monkeypatch.setattr(candidates, "EXACT_GALLERY", 10)
    monkeypatch.setattr(candidates, "_SEARCH_DEPTH", 5)
    monkeypatch.setattr(candidates, "_BUDGET", 30)
    index = MetricNearestNeighbors(FrozenEstimator(shared()), 2).fit(NEW_RIGHT)
    distances, rows = pickle.loads(pickle.dumps(index)).kneighbors(NEW_LEFT)
    assert np.array_equal(rows, found)
    assert_close(-distances, scores)
    assert index.kneighbors(NEW_LEFT[:1].assign(name="", note=None))[1].shape == (1, 2)


def test_the_first_comparison_is_the_cosine_of_tf_idf():
    texts = [*LEFT.name, *RIGHT.name]
    model = fit(texts)
    X = model._input(texts).read()
    found = pair_features(model._geometry().encoder, X[:120], X[120:])[0]
    T = (
        TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
        .fit_transform(texts)
        .toarray()
    )
    A, B = T[:120], T[120:]
    contained = np.c_[np.sum(A**2 * (B > 0), axis=1), np.sum(B**2 * (A > 0), axis=1)]
    assert_close(found[:, :3], np.c_[np.sum(A * B, axis=1), np.sort(contained)], 1e-5)


def test_the_loss_and_its_gradient_are_their_formulas():
    rng = np.random.default_rng(0)
    similar, weights = np.arange(12) % 3 == 0, rng.random(12)
    contests, theta = np.arange(12) // 6, rng.normal(size=13)
    examples = Examples(
        np.eye(12), sparse.csr_array((12, 0)), similar, weights, contests
    )

    def reference(theta):
        scores, loss = theta[:-1], 0
        for s, match, w, contest in zip(
            scores, similar, weights, contests, strict=True
        ):
            loss += 0.3 * w * np.log1p(np.exp((1 - 2 * match) * (s + theta[-1])))
            others = scores[(contests == contest) & ~similar]
            loss += match * w * np.log1p(np.exp(others - s).sum())
        return loss

    loss, slopes, last = pair_loss(examples, theta[:-1], theta[-1])
    assert loss == pytest.approx(reference(theta))
    assert_close(np.r_[slopes, last], ref.finite_differences(reference, theta), 1e-5)


def test_the_assignment_is_the_best():
    gains = np.random.default_rng(0).normal(size=(9, 7))
    chosen = best_assignment(np.argwhere(gains < 99), gains.ravel())
    best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
    assert gains.ravel()[chosen].sum() == pytest.approx(best)


def test_one_wrong_pair_joins_no_entities():
    pairs = np.array([[0, 1], [1, 2], [0, 2], [3, 4], [2, 3]])
    found = entities(pairs, np.array([4, 4, 3, 4, 2.0]), 6)
    assert pd.factorize(found)[0].tolist() == [0, 0, 0, 1, 1, 2]


def test_duplicates_are_numbered_and_empty_records_match_nothing():
    empty = pd.DataFrame(
        {"name": ["", None], "price": np.nan, "day": None, "note": None}
    )
    table = [NEW_LEFT[::2], NEW_RIGHT[::2], NEW_LEFT[:1], empty]
    found = shared().deduplicate(table)
    assert found[:40].tolist() == list(range(40))
    assert np.sum(found[40:80] == found[:40]) >= 38
    assert found[80] == 0
    assert np.bincount(found)[found[81:]].tolist() == [1, 1]
    assert not len(shared().link(empty, table)[0])


def test_huge_and_repeated_records_take_linear_work():
    copies = NEW_LEFT.iloc[np.zeros(10_000, int)]
    assert not shared().deduplicate(copies).any()
    with pytest.warns(UserWarning, match="match about 100 others or more"):
        assert len(shared().link(copies[:3], copies[:500])[0]) == 300
    long = NEW_LEFT[:1].assign(name=" ".join(WORDS) * 1600)
    assert shared().search(long, [NEW_LEFT, long], 1)[1] == 80


def test_spelling_and_containers_change_nothing():
    expected = new_scores(shared())
    wide = str.maketrans("0123456789", "０１２３４５６７８９")  # noqa: RUF001
    loud = [
        f"  {name.upper().translate(wide)} ".replace("E", "É") for name in NEW_LEFT.name
    ]
    for left in (
        NEW_LEFT.assign(name=loud),
        NEW_LEFT.assign(price=[f"${p:,.2f}" for p in NEW_LEFT.price]),
        NEW_LEFT.assign(day=NEW_LEFT.day.dt.strftime("%Y-%m-%d"), extra=1).iloc[
            :, ::-1
        ],
        NEW_LEFT.astype({"note": "category"}).set_axis(range(80, 0, -1)),
        pl.from_pandas(NEW_LEFT),
    ):
        assert_close(new_scores(shared(), left), expected)
    ids = [f"row-{i}" for i in range(240)]
    for table in (
        [pl.from_pandas(LEFT), RIGHT.iloc[:, ::-1]],
        TABLE.assign(id=range(240), key=ids, void=None),
    ):
        assert_close(new_scores(fit(table)), expected)


@pytest.mark.parametrize("pairs", [[[0, 120]], [[120, 0]], [[0, 120], [121, 1]]])
def test_a_match_or_two_suffice_to_search(pairs):
    found = fit(TABLE, pairs).search(NEW_LEFT, NEW_RIGHT, 1)[1][:, 0]
    assert np.mean(found // 2 == np.arange(80) // 2) > 0.95


def test_kinds_can_be_named_and_codes_keep_their_zeros():
    zips = np.random.default_rng(0).integers(1000, 1030, 120)
    table = [LEFT.assign(zip=zips), RIGHT.assign(zip=[f"0{z}" for z in zips])]
    model = fit(table, fields=dict.fromkeys(LEFT) | {"zip": "category"})
    scores = model.pairwise_score(*table)
    assert scores[zips[:, None] == zips].min() > scores[zips[:, None] != zips].max()


def test_text_without_spaces_and_tables_without_text_are_matched():
    rng = np.random.default_rng(0)
    names = ["".join(map(chr, rng.integers(0x4E00, 0x4F00, 8))) for _ in range(60)]
    numbers = rng.normal(size=(60, 3))
    for left, right in [
        (names, [name[2:] + name[0] for name in names]),
        (
            pd.DataFrame(numbers),
            pd.DataFrame(numbers + 0.01 * rng.normal(size=(60, 3))),
        ),
    ]:
        table = left + right if isinstance(left, list) else [left, right]
        model = fit(table, matches(60)[:30])
        assert model.link(left[30:], right[30:])[0].tolist() == [
            [i, i] for i in range(30)
        ]


@pytest.mark.slow
def test_words_and_vectors_are_searched_together():
    vectors, tags = task(400, noise=(0.9, 3)), [f"topic{i % 20}" for i in range(400)]
    queries, documents = (
        pd.DataFrame({"text": tags, "vector": list(V)})
        for V in vectors.transpose(1, 0, 2)
    )

    def mrr(**fields):
        model = fit([queries, documents], matches(400)[:300], fields=fields)
        return make_retrieval_scorer("mrr")(model, matches(400)[300:])

    assert mrr() > max(mrr(text=None), mrr(vector=None)) + 0.02


def test_it_is_searched_weighted_and_validated_like_any_pair_learner():
    model = RecordSimilarity(preprocessor=TABLE, random_state=0)
    grid = {"fields": [{"name": None}, None]}
    search = GridSearchCV(model, grid, cv=DisjointTupleKFold(2)).fit(PAIRS, SIGNS)
    assert search.best_params_ == {"fields": None}
    weights = np.arange(240) % 5 > 0
    weighted = clone(model).fit(
        PAIRS, SIGNS, sample_weight=weights, groups=PAIRS[:, 0] // 10
    )
    assert_close(
        new_scores(weighted), new_scores(fit(TABLE, PAIRS[weights], SIGNS[weights]))
    )
    model.fit(
        PAIRS[weights], SIGNS[weights], pairs_val=PAIRS[~weights], y_val=SIGNS[~weights]
    )
    threshold = model.threshold_
    assert (
        model.calibrate_threshold(PAIRS[~weights], SIGNS[~weights], "f_beta").threshold_
        == threshold
    )


def test_bad_input_is_named_and_the_model_kept():
    model = pickle.loads(pickle.dumps(shared()))
    vectors = TABLE.assign(v=[[1.0] * (1 + i % 2) for i in range(240)])
    for call, message in [
        (lambda: model.fit([[0, 240]]), r"pairs\[0, 1\] is 240"),
        (lambda: model.fit([["a", "b"]]), "must hold row numbers"),
        (lambda: model.fit(PAIRS, 0 * SIGNS), "no pair as a match"),
        (lambda: model.fit(PAIRS, y_val=SIGNS), "without pairs_val"),
        (lambda: model.link(LEFT.drop(columns="price"), RIGHT), r"left lacks.*'price'"),
        (lambda: model.search(LEFT[:0], RIGHT), "0 records"),
        (lambda: model.search(PAIRS, RIGHT), "1D array of row numbers"),
        (lambda: fit(None), "the table of records"),
        (lambda: fit(np.eye(240)), "DataFrame or a list of strings"),
        (lambda: fit(fields={"title": "text"}), r"fields names \['title'\]"),
        (lambda: fit(fields={"name": "words"}), "'fields' parameter"),
        (lambda: fit([None] * 240), "No column"),
        (lambda: fit(vectors), "Column 'v' must hold vectors of 1"),
        (lambda: fit(["a", "b"], [[0, 1]]), "Every record matches"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert np.array_equal(new_scores(model), new_scores(shared()))
    with pytest.warns(UserWarning, match="Column 'price'.*'ask us'.*fields"):
        new_scores(model, NEW_LEFT.assign(price="ask us"))


@pytest.mark.parametrize("n_left", [40, 120])
def test_positions_in_each_of_two_frames_get_a_warning(n_left):
    frames, positions = [LEFT[:n_left], RIGHT], np.arange(40).repeat(2).reshape(-1, 2)
    shifted = positions + np.array([0, 1])
    with pytest.warns(UserWarning, match=f"add {n_left} to a position in the second"):
        fit(frames, shifted)
    # Numbered through both, they may come in either order, or within one frame too.
    numbered = positions + np.array([0, n_left])
    for pairs in (numbered, numbered[:, ::-1], [[0, 1], [39, n_left + 119]]):
        fit(frames, pairs)
