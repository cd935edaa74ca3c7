"""Guards for the two promises: public signatures stay, and old pickles open.

Running this file adds new signatures, and writes the pickles of a new version.
"""

import importlib
import inspect
import pickle
import warnings
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from learners import (
    LEARNERS,
    arguments,
    assert_close,
    blobs,
    index_tuples,
    make,
    scores,
)
from sklearn.exceptions import InconsistentVersionWarning

import metric_learn
from metric_learn._rfm import corrections, ridge
from metric_learn._rfm import fit as rfm_fit
from metric_learn.cluster import ConstrainedClustering
from metric_learn.model_selection import BestMetricCV
from metric_learn.neighbors import (
    MetricKNeighborsClassifier,
    MetricNearestNeighbors,
    OpenSetClassifier,
)
from metric_learn.preprocessing import TupleTransformer

FOLDER = Path(__file__).with_name("promises")
MODULES = ["", "._util", ".base_metric", ".constraints", ".exceptions"]
MODULES += [f".{tool}" for tool in metric_learn._TOOLS]
OF_ITEMS = metric_learn.RecordSimilarity, metric_learn.TripletEmbedding
METHODS = ["transform", "pair_score", "predict", "predict_proba", "kneighbors"]


def plain(func):
    """Return a signature without its annotations."""
    parameters = inspect.signature(func).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def own_methods(cls):
    """Yield the methods that this library defines, and that `cls` offers."""
    owner = cls() if cls in (*LEARNERS, *OF_ITEMS) else cls
    for name in dir(cls):
        member = getattr(owner, name, None) if name[0] != "_" else None
        if callable(member) and member.__module__.startswith("metric_learn"):
            yield name, member


def signatures():
    lines = set()
    for suffix in MODULES:
        module = importlib.import_module(f"metric_learn{suffix}")
        for member in filter(callable, map(vars(module).get, module.__all__)):
            name = f"{member.__module__}.{member.__name__}"
            is_error = inspect.isclass(member) and issubclass(member, Exception)
            lines.add(f"{module.__name__}: {name}{'' if is_error else plain(member)}")
            if inspect.isclass(member) and not is_error:
                lines |= {f"{name}.{n}{plain(f)}" for n, f in own_methods(member)}
    return lines


def test_public_signatures_are_those_promised():
    promised = set((FOLDER / "signatures.txt").read_text().splitlines())
    assert not promised - signatures(), (
        "edit these by hand, and only to add an optional argument"
    )
    assert not signatures() - promised, "run this file to promise these too"


def outputs(model, X, given):
    if isinstance(given[0], dict):
        left, right = pd.DataFrame(given[0])[:45], pd.DataFrame(given[0])[45:]
        return {
            "pairwise_score": model.pairwise_score(left, right),
            "link": np.column_stack(model.link(left, right)),
        }
    inputs = {"transform": X, "pair_score": np.stack([X[:-1], X[1:]], axis=1)}
    if isinstance(model, OF_ITEMS):
        inputs = {"transform": given[0][:, 0], "pair_score": given[0][:, :2]}
    return {
        name: getattr(model, name)(inputs.get(name, given[0]))
        for name in METHODS
        if hasattr(model, name)
    }


def with_every_part(X, y):
    """Return estimators with the parts that small, easy data does not call for."""
    points = np.random.default_rng(0).uniform(-1, 1, size=(400, 3))
    with (
        patch.multiple(ridge, MAX_EXACT=200, N_CENTRES=30),
        patch.multiple(rfm_fit, MAX_EXACT=200),
        patch.multiple(corrections, _LOCAL_ROWS=200),
    ):
        regressor = metric_learn.RFMRegressor(random_state=0)
        regressor.fit(points, np.sin(3 * points).sum(axis=1))
    assert regressor._predictor_["corrections"] is not None
    pairs = np.stack([X[:, ::-1], X], axis=1)
    adapter = metric_learn.InfoNCE(sides="separate", random_state=0).partial_fit(pairs)
    assert adapter.improved_
    search = BestMetricCV([metric_learn.LFDA()], random_state=0)
    assert search.fit(X + 30 * X[:, 2:], y).best_index_ == 2
    return [(regressor, (points[:45],)), (adapter, (pairs,)), (search, (X,))]


def with_every_field(names, pairs, X):
    """Return a RecordSimilarity and its columns; a stored frame may not open later."""
    vectors = np.r_[X, X + 0.1 * X[:, ::-1]]
    columns = {
        "text": names,
        "category": [name[-1] for name in names],
        "number": vectors[:, 0].tolist(),
        "date": [f"2020-01-{1 + i % 45 % 28:02}" for i in range(90)],
        "vector": list(vectors),
    }
    model = metric_learn.RecordSimilarity(
        {kind: kind for kind in columns},
        preprocessor=pd.DataFrame(columns),
        random_state=0,
    )
    return model.fit(pairs).set_params(preprocessor=None), (columns,)


def record():
    """Return fitted estimators of every class, each with its input and its outputs."""
    X, y = blobs(45, 3, spread=1)
    cases = []
    for cls in LEARNERS:
        options = (
            {"validation_fraction": None, "max_iter": 3}
            if cls is metric_learn.GBLMNN
            else {}
        )
        given = tuple(argument[:45] for argument in arguments(cls, X, y))
        cases.append((make(cls, **options).fit(*given), given))
        if hasattr(cls(), "partial_fit"):
            cases.append((make(cls).partial_fit(*given), given))
    cases.append((MetricKNeighborsClassifier(metric_learn.LFDA()).fit(X, y), (X, y)))
    cases.append((TupleTransformer(metric_learn.Covariance()).fit(X), (X,)))
    cases.append((MetricNearestNeighbors(metric_learn.LFDA()).fit(X, y), (X, y)))
    cases.append(
        (BestMetricCV([metric_learn.LFDA()], random_state=0).fit(X, y), (X, y))
    )
    cases.append(
        (OpenSetClassifier(metric_learn.LFDA()).fit(X, y).enroll(X[:4], [7] * 4), (X,))
    )
    pairs, (same,) = index_tuples(y, 2, 20)
    clustering = ConstrainedClustering(3, noise=0.1, random_state=0)
    cases.append((clustering.fit(X, pairs=pairs, pair_y=same), (X,)))
    cases += with_every_part(X, y)
    names = [f"item {i} of kind {i % 7}" for i in range(45)]
    pairs = np.column_stack([np.arange(45), 45 + np.arange(45)])
    table = names + [name.replace("of kind ", "k") for name in names]
    cases.append(
        (metric_learn.RecordSimilarity(preprocessor=table).fit(pairs), (pairs,))
    )
    cases.append(with_every_field(table, pairs, X))
    triplets = np.arange(40)[:, None] + [0, 1, 5]
    for features in (None, X):
        model = metric_learn.TripletEmbedding(preprocessor=features, random_state=0)
        cases.append((model.fit(triplets), (triplets,)))
    return [
        {
            "model": model,
            "metric": model.get_metric()
            if type(model) in (*LEARNERS, ConstrainedClustering)
            else None,
            "X": X,
            "given": given,
            "outputs": outputs(model, X, given),
        }
        for model, given in cases
    ]


class Unpickler(pickle.Unpickler):
    """Reads the arrays of NumPy 2, which wrote the files, on NumPy 1 too."""

    def find_class(self, module, name):
        if np.__version__.startswith("1."):
            module = module.replace("numpy._core", "numpy.core")
        return super().find_class(module, name)


def load(path):
    with path.open("rb") as file, warnings.catch_warnings():
        # BestMetricCV may have chosen a transformer of scikit-learn's.
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        return Unpickler(file).load()


def resumed(cases):
    """Return the scores of each stream once it has taken two more batches."""
    found = {}
    for number, case in enumerate(cases):
        model, given = case["model"], case["given"]
        if hasattr(model, "partial_fit"):
            model.partial_fit(*(argument[15:] for argument in given))
            model.partial_fit(*(argument[:30] for argument in given))
            found[f"{number} {type(model).__name__}"] = scores(model, case["X"])
    return found


def tolerance(version, case):
    """Return how closely a stored model must resume its record.

    After `fit`, three learners of 1.0.0 and 1.1.0 chose a stream's coordinates by an
    SVD with ties, which each processor broke in its own way.
    """
    model = case["model"]
    loose = {"NCA": 0.05, "MLKR": 0.05, "LMNN": 0.1}.get(type(model).__name__)
    return (
        loose if loose and version in ("1.0.0", "1.1.0") and model.converged_ else 1e-4
    )


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem
)
def test_released_pickles_open_and_give_their_outputs(path):
    cases = load(path)
    for case in cases:
        model, X = case["model"], case["X"]
        found = outputs(model, X, case["given"])
        if hasattr(model, "threshold_") and {"predict", "pair_score"} <= set(found):
            # One pair lies on the threshold, and the processor's rounding decides it.
            distances = -model.pair_score(case["given"][0])
            on_it = np.isclose(distances, model.threshold_, rtol=1e-12, atol=0)
            found["predict"][on_it] = case["outputs"]["predict"][on_it]
        for name, expected in case["outputs"].items():
            assert_close(found[name], expected)
        if case["metric"]:
            assert case["metric"](X[0], X[1]) == pytest.approx(
                model.score_pairs(X[None, :2])[0]
            )
        assert (
            model.get_params(deep=False).keys()
            == inspect.signature(type(model)).parameters.keys()
        )
    tolerances = [tolerance(path.stem, case) for case in cases]
    with np.load(path.with_suffix(".resumed.npz")) as expected:
        found = resumed(cases)
        assert found.keys() == set(expected)
        for name, value in found.items():
            assert_close(value, expected[name], tolerances[int(name.split()[0])])


@pytest.mark.parametrize(
    "cls", [metric_learn.NCA, metric_learn.MLKR, metric_learn.LMNN]
)
def test_a_stream_after_fit_does_not_depend_on_how_ties_are_broken(cls):
    X, y = blobs(45, 3, spread=1)
    model, svd = make(cls).fit(X, y), np.linalg.svd

    def other_svd(matrix, **options):
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
        left, values, right = svd(matrix @ rotation, **options)
        return left, values, right @ rotation.T

    expected = scores(deepcopy(model).partial_fit(X[15:], y[15:]), X)
    with patch.object(np.linalg, "svd", other_svd):
        assert_close(scores(model.partial_fit(X[15:], y[15:]), X), expected, 1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_what_a_release_would_store_opens_and_resumes():
    cases = record()
    for case in pickle.loads(pickle.dumps(cases)):
        found = outputs(case["model"], case["X"], case["given"])
        for name, expected in case["outputs"].items():
            assert_close(found[name], expected)
    assert np.isfinite(list(resumed(cases).values())).all()


def test_this_version_has_a_pickle_of_every_learner():
    path = FOLDER / f"{metric_learn.__version__}.pickle"
    if not metric_learn.__version__.endswith(".dev0"):
        assert {type(case["model"]) for case in load(path)} >= {*LEARNERS, *OF_ITEMS}
    else:  # a release writes its file, and no sooner, as that is never rewritten
        assert not path.exists()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    listed, stored = (
        FOLDER / "signatures.txt",
        FOLDER / f"{metric_learn.__version__}.pickle",
    )
    earlier = set(listed.read_text().splitlines()) if listed.exists() else set()
    listed.write_text("\n".join(sorted(earlier | signatures())) + "\n")
    if not stored.exists() and not metric_learn.__version__.endswith(".dev0"):
        stored.write_bytes(pickle.dumps(record(), protocol=4))
        np.savez_compressed(stored.with_suffix(".resumed.npz"), **resumed(load(stored)))
