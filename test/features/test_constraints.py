import numpy as np
import pytest
from learners import assert_close, blobs
from scipy import sparse

from metric_learn import ITML, Constraints, ITML_Supervised
from metric_learn.constraints import wrap_pairs

X, y = blobs()


def test_a_twin_is_its_learner_on_the_same_constraints():
    drawn = Constraints(y).positive_negative_pairs(180, random_state=3)
    pairs, signs = wrap_pairs(X, drawn)
    assert_close(pairs[180], X[[drawn[2][0], drawn[3][0]]])
    assert_close(
        ITML_Supervised(n_constraints=180, random_state=3).fit(X, y).components_,
        ITML().fit(pairs, signs).components_,
    )


def test_asking_for_more_pairs_than_exist_warns():
    with pytest.warns(UserWarning, match="Only 1 similar and 2 dissimilar"):
        Constraints([0, 0, 1]).positive_negative_pairs(5)


def test_a_large_class_does_not_take_over_the_pairs():
    labels = np.r_[np.zeros(1000), 1 + np.arange(1000) // 20]
    first = Constraints(labels).positive_negative_pairs(1000, random_state=0)[0]
    assert np.mean(first < 1000) == pytest.approx(0.5, abs=0.06)


def test_chunks_are_pure_and_favour_no_class():
    totals = np.zeros(3)
    for seed in range(90):
        chunks = Constraints(y).chunks(4, 3, seed)
        assert np.bincount(chunks + 1).tolist() == [48, 3, 3, 3, 3]
        assert all(len(set(y[chunks == c])) == 1 for c in range(4))
        totals += np.bincount(y[chunks >= 0])
    assert_close(totals, [360] * 3, 0.1)
    assert Constraints(y).chunks(None, 7).max() == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Constraints(y).chunks(31), "only 30 chunks"),
        (lambda: Constraints(y).positive_negative_pairs(0), "n_constraints must be"),
        (
            lambda: Constraints(y).positive_negative_pairs(1, random_state=-1),
            "random_state must be",
        ),
        (lambda: Constraints([1, 1]).positive_negative_pairs(1), "one class"),
        (lambda: Constraints(y).iter_pairs(0), "batch_size must be"),
        (lambda: Constraints(y).generate_knntriplets(X[1:], 1, 1), "60 values for 59"),
        (
            lambda: Constraints(y).generate_knntriplets(sparse.csr_array(X), 1, 1),
            "TruncatedSVD",
        ),
        (lambda: wrap_pairs(X, ([0], [1, 2], [], [])), "as long as"),
        (lambda: wrap_pairs(X, ([0], [-1], [], [])), "is -1"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
