"""RecordSimilarity on real tables and corpora, and on 100,000 made-up records.

It reads ``records/<name>/{left,right,pairs}.csv.gz`` and two archives from the folder
that ``METRIC_LEARN_DATA`` names.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

from metric_learn import RecordSimilarity
from metric_learn._numerics.threads import threaded
from metric_learn._records.candidates import RecordIndex
from metric_learn._records.linking import DEPTH
from metric_learn.metrics import retrieval_scores
from metric_learn.neighbors import MetricNearestNeighbors

from .data import archive
from .measure import best_time, measure
from .results import RESULTS, write_table

COMMAND = "make bench-records"
FOLDER = Path(os.environ.get("METRIC_LEARN_DATA", "data"), "records")
NAMES = ["abt_buy", "amazon_google", "dblp_acm"]


def load(name):
    parts = ("left", "right", "pairs")
    return [pd.read_csv(FOLDER / name / f"{part}.csv.gz") for part in parts]


def numbered(left, pairs):
    return np.column_stack([pairs.left, len(left) + pairs.right])


def from_matches(left, right, pairs, n=None):
    """Fit on the matches of two thirds of the left records. Also return the others."""
    known = pairs[pairs.match == 1]
    train, test = known[known.left % 3 > 0], known[known.left % 3 == 0]
    model = RecordSimilarity(preprocessor=[left, right], random_state=0)
    model.fit(numbered(left, train.sample(frac=1, random_state=0)[:n]))
    return model, np.unique(test.left), set(zip(test.left, test.right, strict=True))


def tf_idf_table(left, right):
    texts = [
        side.astype(object).fillna("").astype(str).agg(" ".join, axis=1)
        for side in (left, right)
    ]
    vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True
    )
    A, B = map(vectorizer.fit(pd.concat(texts)).transform, texts)
    return (A @ B.T).toarray()


def hits(queries, found, truth):
    return np.mean([pair in truth for pair in zip(queries, found, strict=True)])


def link_f1(queries, found, truth):
    right = sum((queries[i], j) in truth for i, j in found)
    return 2 * right / (len(found) + len(truth))


def splink_links(left, right, matches, queries):
    """Run splink in its own environment, and return the best link of each query."""
    python = os.environ.get("SPLINK_PYTHON", ".venv-splink/bin/python")
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in {"left": left, "right": right, "matches": matches}.items():
            frame.to_csv(Path(folder, f"{name}.csv"), index_label="unique_id")
        script = Path(__file__).with_name("splink_peer.py")
        subprocess.run([python, script, folder], check=True)
        found = pd.read_csv(Path(folder, "links.csv"))
    best = found.sort_values("match_weight").groupby("unique_id_l").unique_id_r.last()
    return best.reindex(queries, fill_value=-1)


def labelled():
    rows = []
    for name in NAMES:
        left, right, pairs = load(name)
        by_left = np.array(["train"] * 3 + ["valid", "test"])[pairs.left % 5]
        row, index = [name], numbered(left, pairs)
        for split in (pairs.split.to_numpy(), by_left):
            train, valid, test = (split == part for part in ("train", "valid", "test"))
            model, y = (
                RecordSimilarity(preprocessor=[left, right], random_state=0),
                pairs.match,
            )
            start = time.perf_counter()
            model.fit(index[train], y[train], pairs_val=index[valid], y_val=y[valid])
            seconds = time.perf_counter() - start
            row.append(f"{100 * f1_score(y[test], model.predict(index[test])):.1f}")
        rows.append([*row, f"{seconds:.1f}"])
    header = [
        "",
        "F1, DeepMatcher's split",
        "F1, no left record recurs",
        "seconds to fit",
    ]
    write_table("records", header, rows, COMMAND)


def unlabelled():
    rows = []
    for name in NAMES:
        left, right, pairs = load(name)
        model, queries, truth = from_matches(left, right, pairs)
        asked, known = (
            left.iloc[queries],
            pairs[(pairs.match == 1) & (pairs.left % 3 > 0)],
        )
        firsts = [
            tf_idf_table(left, right)[queries].argmax(axis=1),
            splink_links(left, right, known, queries),
            model.search(asked, right, 1)[1][:, 0],
        ]
        found = [hits(queries, first, truth) for first in firsts]
        found.append(
            link_f1(queries, model.link(asked, right, one_to_one=True)[0], truth)
        )
        entity = model.deduplicate([left, right])
        found.append(np.mean([entity[i] == entity[len(left) + j] for i, j in truth]))
        of_left = entity[: len(left)]
        found.append(np.mean(np.bincount(of_left)[of_left] > 1))
        rows.append([name, *(f"{v:.3f}" for v in found), np.bincount(entity).max()])
    header = ["", "first hit: TF-IDF", "splink", "ours", "F1 of ``link``"]
    header += [
        "``deduplicate``: matches joined",
        "left records merged",
        "largest entity",
    ]
    write_table("records_matches", header, rows, COMMAND)


def curve():
    figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    sizes = [5, 20, 100, 600]
    for name in NAMES:
        left, right, pairs = load(name)
        found = []
        for n in sizes:
            model, queries, truth = from_matches(left, right, pairs, n)
            found.append(
                hits(
                    queries, model.search(left.iloc[queries], right, 1)[1][:, 0], truth
                )
            )
        plain = hits(queries, tf_idf_table(left, right)[queries].argmax(axis=1), truth)
        print(name, round(plain, 3), np.round(found, 3), flush=True)
        (line,) = ax.plot(sizes, found, marker=".", label=name)
        ax.axhline(plain, color=line.get_color(), linestyle="--", linewidth=1)
    ax.set(
        xscale="log", xlabel="known matches", ylabel="first hit right (dashed: TF-IDF)"
    )
    ax.legend()
    figure.savefig(RESULTS / "records.png", dpi=100)


def hybrid():
    rows = []
    for name in ("sec10k", "conala"):
        data = archive(f"{name}_minilm")
        queries = pd.DataFrame(
            {"text": data["query_texts"], "vector": list(data["queries"])}
        )
        documents = pd.DataFrame(
            {"text": data["document_texts"], "vector": list(data["documents"])}
        )
        train = (data["split"] == "train")[data["relevant"][:, 0]]
        model = RecordSimilarity(preprocessor=[queries, documents], random_state=0)
        model.fit(data["relevant"][train] + [0, len(queries)])
        i, j = data["relevant"][~train].T
        stored = np.flatnonzero(
            data.get("document_split", np.full(len(documents), "test")) == "test"
        )
        relevant = np.column_stack(
            [np.unique(i, return_inverse=True)[1], stored.searchsorted(j)]
        )
        asked, gallery = queries.iloc[np.unique(i)], documents.iloc[stored]
        words = TfidfVectorizer(token_pattern=r"[^\W_]+", sublinear_tf=True)
        words.fit([*queries.text, *documents.text])
        found = [
            retrieval_scores(m, read(asked), gallery=read(gallery), relevant=relevant)[
                "ndcg_at_10"
            ]
            for m, read in [
                (None, lambda side: normalize(np.stack(side.vector))),
                (words, lambda side: side.text),
                (model, lambda side: side),
            ]
        ]
        rows.append([name, *(f"{value:.3f}" for value in found)])
    header = ["nDCG at 10", "cosine of vectors", "TF-IDF of words", "RecordSimilarity"]
    write_table("records_hybrid", header, rows, COMMAND)


def corrupted(real, n):
    """Return two tables of `n` papers. Each mixes real ones; its copy has errors."""
    rng = np.random.default_rng(0)
    titles = [title.split() for title in real.title]
    left = real.sample(n, replace=True, random_state=0).reset_index(drop=True)
    halves = rng.integers(len(titles), size=(n, 2))
    left["title"] = [" ".join(titles[a][:4] + titles[b][-4:]) for a, b in halves]

    def misspelt(text):
        return "".join(np.array(list(text))[rng.random(len(text)) > 0.04])

    authors = left.authors.fillna("?").map(misspelt).mask(rng.random(n) < 0.2)
    return left, left.assign(title=left.title.map(misspelt), authors=authors)


def scale():
    real, rows = load("dblp_acm")[0], []
    known = np.arange(1000).reshape(2, -1).T
    model = RecordSimilarity(preprocessor=corrupted(real, 500), random_state=0).fit(
        known
    )
    for n in (10_000, 100_000):
        left, right = corrupted(real, n)
        links = []
        seconds, megabytes = measure(lambda: links.append(model.link(left, right)[0]))  # noqa: B023
        f1 = 2 * np.equal(*links[0].T).sum() / (n + len(links[0]))
        index = MetricNearestNeighbors(FrozenEstimator(model)).fit(right)
        latency = best_time(lambda: index.kneighbors(left[:1]))  # noqa: B023
        score = model._geometry()
        postings = RecordIndex(score.encoder, index._points_, score.view_weights())
        found = threaded(postings.candidates)(model._packed(left[:2000], "left"), DEPTH)
        recall = np.equal(*found.T).sum() / 2000
        figures = f"{seconds:.0f}", f"{megabytes:.0f}", f"{recall:.3f}", f"{f1:.3f}"
        rows.append([f"{n:,}", *figures, f"{1000 * latency:.0f}"])
    header = [
        "records a side",
        "seconds to link",
        "MB added",
        "recall of candidates",
        "F1",
    ]
    write_table("records_scale", [*header, "ms for one query"], rows, COMMAND)


if __name__ == "__main__":
    parts = {f.__name__: f for f in (labelled, unlabelled, curve, hybrid, scale)}
    for name in (sys.argv[1:] or parts) if FOLDER.exists() else ():
        parts[name]()
