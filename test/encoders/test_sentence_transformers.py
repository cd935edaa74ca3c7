"""The export to sentence-transformers, on all-MiniLM-L6-v2, which is downloaded."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from learners import assert_close, blobs
from sentence_transformers import SentenceTransformer

from metric_learn import RCA, InfoNCE, OASIS_Supervised, RFMClassifier
from metric_learn.export import to_sentence_transformer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
THINGS = ["card", "parcel", "invoice", "account", "booking", "printer", "ticket", "key"]
TROUBLES = [
    "lost",
    "late",
    "wrong",
    "locked",
    "cancelled",
    "broken",
    "expired",
    "stolen",
]
QUERIES = [f"my {thing} is {trouble}" for thing in THINGS for trouble in TROUBLES]
#: No encoder knows these codes, so the cosine is easily beaten.
DOCUMENTS = [f"form {b} for office {a}" for a in THINGS[::-1] for b in TROUBLES]
LOAD = """
import sys
sys.modules["metric_learn"] = None  # so that importing it fails
import numpy as np
from sentence_transformers import SentenceTransformer
folder, *texts = sys.argv[1:]
np.save(f"{folder}/output.npy", SentenceTransformer(folder, device="cpu").encode(texts))
"""


@pytest.fixture(scope="module")
def encoder():
    return SentenceTransformer(NAME, device="cpu")


@pytest.fixture(scope="module")
def pairs(encoder):
    return np.stack([encoder.encode(QUERIES), encoder.encode(DOCUMENTS)], axis=1)


def test_a_saved_export_runs_without_this_library(encoder, pairs, tmp_path):
    model = InfoNCE(32, sides="separate", random_state=0).fit(pairs)
    assert model.improved_
    to_sentence_transformer(model, encoder, side="queries").save(str(tmp_path))
    assert "metric_learn" not in (tmp_path / "modules.json").read_text()
    subprocess.run([sys.executable, "-c", LOAD, tmp_path, *QUERIES], check=True)
    expected = model.transform_queries(pairs[:, 0])
    assert_close(np.load(tmp_path / "output.npy"), expected, 1e-4)
    assert_close(encoder.encode(QUERIES), pairs[:, 0])


@pytest.mark.parametrize("sides", ["shared", "query", "separate"])
def test_each_side_is_exported(encoder, pairs, sides):
    model = InfoNCE(sides=sides, random_state=0).fit(pairs)
    queries = to_sentence_transformer(model, encoder, side="queries").encode(QUERIES)
    documents = to_sentence_transformer(model, encoder).encode(DOCUMENTS)
    assert_close(queries, model.transform_queries(pairs[:, 0]), 1e-4)
    assert_close(documents, model.transform(pairs[:, 1]), 1e-4)


@pytest.mark.parametrize(
    "model", [RCA(5, shrinkage="auto"), OASIS_Supervised(random_state=0)]
)
def test_the_similarity_of_the_export_is_the_models_score(encoder, pairs, model):
    model.fit(pairs[:, 0], np.arange(64) // 8)
    asking = to_sentence_transformer(model, encoder, side="queries")
    documents = to_sentence_transformer(model, encoder).encode(DOCUMENTS)
    found = asking.similarity(asking.encode(QUERIES), documents).numpy()
    assert_close(found, model.pairwise_score(pairs[:, 0], pairs[:, 1]), 1e-3)


def test_an_encoder_that_truncates_is_matched(encoder, pairs):
    model = RCA(shrinkage=0.5).fit(pairs[:, 0, :20], np.arange(64) // 8)
    with pytest.raises(ValueError, match="gives 384 features, but the model takes 20"):
        to_sentence_transformer(model, encoder)
    with pytest.raises(TypeError, match="must be a SentenceTransformer"):
        to_sentence_transformer(model, NAME)
    short = SentenceTransformer(NAME, device="cpu", truncate_dim=20)
    found = to_sentence_transformer(model, short).encode(QUERIES)
    assert_close(found, model.transform(short.encode(QUERIES)), 1e-4)


def test_the_example_goes_from_texts_to_a_better_index():
    example = Path(__file__).parents[2] / "examples" / "text_search.py"
    names = runpy.run_path(str(example))
    assert names["after"]["mrr"] > names["before"]["mrr"] + 0.1
    expected = names["model"].search(names["asked"], names["stored"], 1)[1]
    assert np.array_equal(names["index"].search(names["asked"], 1)[1], expected)


@pytest.mark.parametrize("sides", ["query", "separate"])
def test_one_export_holds_both_sides(encoder, pairs, sides, tmp_path):
    model = InfoNCE(sides=sides, random_state=0).fit(pairs)
    assert model.improved_
    to_sentence_transformer(model, encoder).save(str(tmp_path))
    loaded = SentenceTransformer(str(tmp_path), device="cpu")
    assert_close(
        loaded.encode_query(QUERIES), model.transform_queries(pairs[:, 0]), 1e-4
    )
    assert_close(loaded.encode_document(DOCUMENTS), model.transform(pairs[:, 1]), 1e-4)


def test_the_export_normalises_if_the_training_rows_were(encoder, pairs):
    bare = SentenceTransformer(modules=list(encoder)[:2], device="cpu")
    labels = np.arange(64) // 8
    for model in (
        InfoNCE(random_state=0).fit(pairs),
        RCA(shrinkage=0.5).fit(pairs[:, 0], labels),
    ):
        found = to_sentence_transformer(model, bare).encode(DOCUMENTS)
        assert_close(found, model.transform(pairs[:, 1]), 1e-4)
    with pytest.warns(UserWarning, match="fitted on others"):
        to_sentence_transformer(model.fit(bare.encode(QUERIES), labels), encoder)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_give_the_result_of_their_values(dtype):
    X, y = blobs()
    X, y, w = (torch.tensor(a, dtype=dtype) for a in (X, y, 1 + y % 2))
    plain = [a.double().numpy() for a in (X, y, w)]
    expected = RFMClassifier().fit(*plain)
    for labels in (y, y.clone().requires_grad_(), list(y)):
        model = RFMClassifier().fit(X.clone().requires_grad_(), labels, w)
        assert model.classes_.tolist() == [0, 1, 2]
        assert_close(model.predict_proba(X), expected.predict_proba(plain[0]))
    with pytest.raises(TypeError, match=r"X cannot be read.*X.detach"):
        model.predict(X.to_sparse())
